//! Where a database is and how to log in to it, found as `psql` finds them: from the URL, the `PG*` variables and
//! `~/.pgpass`.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::tls_verifier::Verify;
use crate::{Secret, Tls};

/// sqlx would log any other parameter with its value, and go on without it; even a misspelt `sslmode`.
const PARAMETERS: [&str; 10] =
    ["application_name", "dbname", "host", "password", "port", "sslcert", "sslkey", "sslmode", "sslrootcert", "user"];

#[derive(Debug)]
pub(crate) struct Address {
    /// A name, an address, or the folder of a Unix socket.
    pub(super) host: String,
    pub(super) port: u16,
    pub user: String,
    pub(super) password: Option<Secret>,
    pub database: String,
    pub(super) application: String,
    /// None never asks for TLS.
    pub(super) tls: Option<(Tls, Verify)>,
    pub(super) requires_tls: bool,
}

impl Address {
    /// No error quotes the URL.
    pub fn of_url(text: &str) -> Result<Address, String> {
        let invalid = |cause: &dyn fmt::Display| {
            format!("the URL is not valid ({cause}); in a password, percent-encode / ? # and %")
        };
        let url = Url::parse(text).map_err(|error| invalid(&error))?;
        // Such a character in a password ends the host early, which would put the password where messages quote it.
        if url.path().contains('@') || url.fragment().is_some() {
            return Err(invalid(&"a stray @ or #"));
        }
        if url.query_pairs().any(|(name, _)| !PARAMETERS.contains(&&*name)) {
            return Err(format!("a postgres: URL takes no parameter but {}", PARAMETERS.join(", ")));
        }
        let options = PgConnectOptions::from_url(&url).map_err(|error| invalid(&error))?;
        let setting = |parameter: &str, variable: &str| {
            let given = url.query_pairs().find(|(name, _)| name == parameter).map(|(_, value)| value.into_owned());
            given.or_else(|| std::env::var(variable).ok()).map(PathBuf::from)
        };
        let tls = Tls {
            ca: setting("sslrootcert", "PGSSLROOTCERT").filter(|ca| ca.as_os_str() != "system"),
            certificate: setting("sslcert", "PGSSLCERT"),
            private_key: setting("sslkey", "PGSSLKEY"),
        };
        let (verify, requires_tls) = match options.get_ssl_mode() {
            PgSslMode::Disable => (None, false),
            PgSslMode::Allow | PgSslMode::Prefer => (Some(Verify::Nothing), false),
            PgSslMode::Require if tls.ca.is_none() => (Some(Verify::Nothing), true),
            PgSslMode::Require | PgSslMode::VerifyCa => (Some(Verify::Issuer), true),
            PgSslMode::VerifyFull => (Some(Verify::IssuerAndName), true),
        };
        let host = options.get_socket().map_or(options.get_host().into(), |folder| folder.to_string_lossy());
        Ok(Address {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: options.get_port(),
            user: options.get_username().to_owned(),
            database: options.get_database().unwrap_or(options.get_username()).to_owned(),
            application: options.get_application_name().unwrap_or("ziplake").to_owned(),
            tls: verify.map(|verify| (tls, verify)),
            requires_tls,
            password: password_of(options),
        })
    }

    /// With `tls`, the server must have a certificate for its name. Without it, TLS is used if the server offers it.
    pub fn of_parts(
        (host, port): (&str, Option<u16>),
        user: &str,
        password: Option<Secret>,
        database: &str,
        tls: Option<Tls>,
    ) -> Result<Address, String> {
        // It is not quoted, since it may be a URL with a password.
        if host.is_empty() || host.contains('@') || host.contains('/') && !host.starts_with('/') {
            return Err("host must be a name, an address or a socket's folder, without a scheme or a user".to_owned());
        }
        tls.iter().try_for_each(Tls::check)?;
        let [host, user, database] = [host, user, database].map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
        let port = port.unwrap_or(5432);
        let found = Address::of_url(&format!("postgres://?host={host}&port={port}&user={user}&dbname={database}"))?;
        Ok(Address {
            password: password.or(found.password),
            requires_tls: tls.is_some() || found.requires_tls,
            tls: tls.map(|tls| (tls, Verify::IssuerAndName)).or(found.tls),
            ..found
        })
    }
}

/// sqlx shows the password that it has found only as part of a URL.
fn password_of(options: PgConnectOptions) -> Option<Secret> {
    let url = options.username("user").socket("socket").to_url_lossy();
    Some(Secret::given(percent_decode_str(url.password()?).decode_utf8_lossy().into_owned()))
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "PostgreSQL at {}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_decoded_and_never_shown() {
        let address = Address::of_url("postgres://a%20b:hunter2%2F%25@[::1]:6/shop?sslmode=verify-full").unwrap();
        assert_eq!((&address.host[..], address.port, &address.user[..]), ("::1", 6, "a b"));
        assert_eq!(address.password.as_ref().map(Secret::expose), Some("hunter2/%"));
        assert!(address.requires_tls && !format!("{address} {address:?}").contains("hunter2"));
        for url in [
            "postgres://ann:hunter2/x@127.0.0.1/shop",
            "postgres://127.0.0.1:1/hunter2@127.0.0.1/shop",
            "postgres://127.0.0.1:1?hunter2@127.0.0.1/shop",
            "postgres://127.0.0.1:1#hunter2@127.0.0.1/shop",
            "postgres://127.0.0.1/shop?sslpassword=hunter2",
        ] {
            assert!(!Address::of_url(url).unwrap_err().contains("hunter2"), "{url}");
        }
    }
}

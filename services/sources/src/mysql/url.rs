//! A server and a database given as a URL. No message quotes any part of it, since a mistake can put a password there.

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::ssl::SslMode;

const FORM: &str = "mysql://USER[:PASSWORD]@HOST[:PORT]/DATABASE, with any @ / ? # or % in a part percent-encoded";

pub(super) struct DatabaseUrl {
    pub host: String,
    pub port: Option<u16>,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub ssl_mode: SslMode,
    pub ssl_ca: Option<String>,
}

impl DatabaseUrl {
    pub fn parse(text: &str) -> Result<DatabaseUrl, String> {
        let malformed = || format!("the URL must be {FORM}");
        let decoded = |part| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| malformed());
        let url = Url::parse(text).map_err(|_| malformed())?;
        let database = url.path().strip_prefix('/').filter(|name| !name.is_empty() && !name.contains(['/', '@']));
        if !matches!(url.scheme(), "mysql" | "mariadb") || url.username().is_empty() || url.fragment().is_some() {
            return Err(malformed());
        }
        let (mut ssl_mode, mut ssl_ca) = (None, None);
        // Not as a form's fields, in which a plus is a space.
        for option in url.query().unwrap_or_default().split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("ssl-mode", mode)) => ssl_mode = Some(SslMode::try_from(decoded(mode)?)?),
                Some(("ssl-ca", path)) => ssl_ca = Some(decoded(path)?),
                _ => return Err("the URL's only options are ssl-mode and ssl-ca".to_owned()),
            }
        }
        Ok(DatabaseUrl {
            host: match url.host().ok_or_else(malformed)? {
                Host::Ipv6(address) => address.to_string(),
                host => host.to_string(),
            },
            port: url.port(),
            user: decoded(url.username())?,
            password: url.password().map(decoded).transpose()?,
            database: decoded(database.ok_or_else(malformed)?)?,
            // As the mysql client has it.
            ssl_mode: ssl_mode.unwrap_or(if ssl_ca.is_some() { SslMode::VerifyCa } else { SslMode::Preferred }),
            ssl_ca,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_is_decoded() {
        let url = DatabaseUrl::parse("mariadb://a%40b:p%2F:@w@[::1]:3307/my%20shop?ssl-ca=/a+b.pem").unwrap();
        assert_eq!([url.user, url.password.unwrap(), url.host, url.database], ["a@b", "p/:@w", "::1", "my shop"]);
        assert_eq!((url.port, url.ssl_mode, url.ssl_ca.unwrap()), (Some(3307), SslMode::VerifyCa, "/a+b.pem".into()));
        let mode = |options| DatabaseUrl::parse(&format!("mysql://u@h/d{options}")).unwrap().ssl_mode;
        assert_eq!([mode(""), mode("?ssl-mode=verify_identity")], [SslMode::Preferred, SslMode::VerifyIdentity]);
    }

    #[test]
    fn a_mistake_is_refused_without_being_quoted() {
        for url in [
            "postgres://u:hunter2@h/d",
            "mysql://u:hunter2@h",
            "mysql://u:hunter2/d",
            "mysql://u:12/hunter2@h/d",
            "mysql://u:a@b/hunter2@h",
            "mysql://u:a@b/c#hunter2@h/d",
            "mysql://u:hunter2%ff@h/d",
            "mysql://u@h/d?password=hunter2",
            "mysql://u@h/d?ssl-mode=hunter2",
        ] {
            assert!(DatabaseUrl::parse(url).is_err_and(|error| !error.contains("hunter2")), "{url}");
        }
    }
}

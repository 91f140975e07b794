//! Whether a connection is encrypted, and how far the server's certificate is checked.

use mysql_async::{ClientIdentity, DriverError, Error, SslOpts};
use serde::Deserialize;

use crate::Tls;

/// As the mysql client's `--ssl-mode`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum SslMode {
    Disabled,
    /// Encrypted if the server can. Its certificate is not checked.
    Preferred,
    Required,
    /// The certificate must be signed by a trusted authority, for any name.
    VerifyCa,
    VerifyIdentity,
}

impl TryFrom<String> for SslMode {
    type Error = String;

    fn try_from(name: String) -> Result<SslMode, String> {
        Ok(match name.to_uppercase().as_str() {
            "DISABLED" => SslMode::Disabled,
            "PREFERRED" => SslMode::Preferred,
            "REQUIRED" => SslMode::Required,
            "VERIFY_CA" => SslMode::VerifyCa,
            "VERIFY_IDENTITY" => SslMode::VerifyIdentity,
            _ => return Err("ssl-mode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY".to_owned()),
        })
    }
}

impl SslMode {
    pub(super) fn options(self, tls: Option<&Tls>) -> Result<Option<SslOpts>, String> {
        // The client builds its own configuration, and its messages would name no file.
        tls.iter().try_for_each(|tls| tls.check())?;
        let tls = tls.cloned().unwrap_or_default();
        let options = match self {
            SslMode::Disabled => return Ok(None),
            SslMode::Preferred | SslMode::Required => SslOpts::default().with_danger_accept_invalid_certs(true),
            SslMode::VerifyCa | SslMode::VerifyIdentity => SslOpts::default()
                .with_disable_built_in_roots(true)
                .with_root_certs(tls.roots()?.iter().map(|root| root.to_vec().into()).collect())
                .with_danger_skip_domain_validation(self == SslMode::VerifyCa),
        };
        let identity = tls.certificate.zip(tls.private_key);
        let identity = identity.map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into()));
        Ok(Some(options.with_client_identity(identity)))
    }

    /// The options to try next, if the mode allows what made the `first` ones fail.
    pub(super) fn second_attempt(self, first: Option<SslOpts>, error: &Error) -> Option<Option<SslOpts>> {
        match self {
            SslMode::Preferred if matches!(error, Error::Driver(DriverError::NoClientSslFlagFromServer)) => Some(None),
            // The client forgives a wrong name only if the error's text has this word, which rustls no longer writes.
            // But it does write the name that was expected, and only after the chain of signatures has passed.
            SslMode::VerifyCa if error.to_string().contains("not valid for name") => {
                Some(first.map(|options| options.with_danger_tls_hostname_override(Some("NotValidForName"))))
            }
            _ => None,
        }
    }
}

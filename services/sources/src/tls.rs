//! The `tls` setting of a source: whom to trust, and who we are.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use serde::Deserialize;

use crate::tls_verifier::{PartialVerifier, Verify};

/// PEM files. They are read at each connection, so a renewed certificate needs no restart.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Tls {
    /// By default, the system's roots.
    pub ca: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub private_key: Option<PathBuf>,
}

impl Tls {
    /// Reads the files, to see that they can be used.
    pub fn check(&self) -> Result<(), String> {
        self.client_config().map(drop)
    }

    pub fn roots(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let mut roots = match &self.ca {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        roots.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
        match roots.is_empty() {
            true => Err("there is no root certificate to trust; name a PEM file of them with tls.ca".to_owned()),
            false => Ok(roots),
        }
    }

    pub fn client_config(&self) -> Result<Arc<ClientConfig>, String> {
        self.verifying(Verify::IssuerAndName)
    }

    pub fn verifying(&self, verify: Verify) -> Result<Arc<ClientConfig>, String> {
        let mut roots = RootCertStore::empty();
        if verify != Verify::Nothing {
            roots.add_parsable_certificates(self.roots()?);
        }
        #[expect(deprecated, reason = "ring keeps the build lean")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let builder = match verify {
            Verify::IssuerAndName => builder.with_root_certificates(roots),
            _ => builder.dangerous().with_custom_certificate_verifier(Arc::new(PartialVerifier {
                verify,
                roots,
                algorithms,
            })),
        };
        Ok(Arc::new(match (&self.certificate, &self.private_key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let private = PrivateKeyDer::from_pem_file(key);
                let private = private.map_err(|error| unreadable(key, "unencrypted private key", &error))?;
                builder
                    .with_client_auth_cert(certificates(certificate)?, private)
                    .map_err(|error| format!("cannot use {} with {}: {error}", certificate.display(), key.display()))?
            }
            _ => return Err("tls.certificate and tls.private-key must be set together".to_owned()),
        }))
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) });
    found.map_err(|error| unreadable(path, "certificate", &error))
}

/// The parser's own messages quote the file, which may hold a key.
fn unreadable(path: &Path, wanted: &str, error: &pem::Error) -> String {
    match error {
        pem::Error::Io(error) => format!("cannot read {}: {error}", path.display()),
        _ => format!("{} holds no {wanted} in PEM", path.display()),
    }
}

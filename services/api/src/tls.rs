//! The server's certificate, for HTTP and for PostgreSQL's protocol.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use ring::digest;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use x509_certificate::{SignatureAlgorithm, X509Certificate};

use crate::error::Error;

/// The first byte of a record of TLS's handshake.
const HANDSHAKE: u8 = 0x16;

pub(crate) struct Tls {
    pub http: TlsAcceptor,
    pub postgres: TlsAcceptor,
    /// The certificate's hash, which ties a login to this server (RFC 5929). Not every kind of certificate has one.
    pub end_point: Option<Vec<u8>>,
}

impl Tls {
    pub fn read(chain_file: &Path, key_file: &Path) -> Result<Tls, Error> {
        let no_chain = |cause: &dyn Display| {
            Error::Invalid(format!("--tls-cert: cannot read a certificate from {}: {cause}", chain_file.display()))
        };
        let chain = CertificateDer::pem_file_iter(chain_file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.map_err(|error| no_chain(&error))?;
        let end_point = end_point(chain.first().ok_or_else(|| no_chain(&"it has none in PEM"))?);

        let no_key = |cause: &dyn Display| {
            Error::Invalid(format!("--tls-key: cannot read a private key from {}: {cause}", key_file.display()))
        };
        let pem = std::fs::read(key_file).map_err(|error| no_key(&error))?;
        // The parser's own message may quote the file.
        let key =
            PrivateKeyDer::from_pem_slice(&pem).map_err(|_| no_key(&"it has none in PEM without a passphrase"))?;

        #[allow(deprecated, reason = "ring needs no cmake and no system library")]
        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| Error::Invalid(format!("--tls-cert and --tls-key cannot be used together: {error}")))?;
        let acceptor = |protocols: &[&str]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
            TlsAcceptor::from(Arc::new(config))
        };
        Ok(Tls { http: acceptor(&["http/1.1", "http/1.0"]), postgres: acceptor(&["postgresql"]), end_point })
    }
}

fn end_point(certificate: &CertificateDer) -> Option<Vec<u8>> {
    use SignatureAlgorithm::{EcdsaSha256, EcdsaSha384, RsaSha1, RsaSha256, RsaSha384, RsaSha512};
    let algorithm = match X509Certificate::from_der(certificate).ok()?.signature_algorithm()? {
        RsaSha1 | RsaSha256 | EcdsaSha256 => &digest::SHA256,
        RsaSha384 | EcdsaSha384 => &digest::SHA384,
        RsaSha512 => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(algorithm, certificate).as_ref().to_vec())
}

/// Waits for the client's first byte, and leaves it unread.
pub(crate) async fn starts_with_tls(stream: &TcpStream) -> io::Result<bool> {
    let mut first = [0];
    stream.peek(&mut first).await?;
    Ok(first == [HANDSHAKE])
}

//! HTTP over TLS.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;
use ziplake_api::{Server, Tokens};

use crate::harness::{Service, args, rest};

/// The files of a new self-signed certificate for 127.0.0.1 and of its key, in `folder`.
fn certificate_and_key(folder: &TempDir) -> [String; 2] {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    [("certificate.pem", made.cert.pem()), ("key.pem", made.signing_key.serialize_pem())].map(|(name, text)| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    })
}

fn secured(stream: TcpStream, certificate: &str) -> impl Read + Write + use<> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(certificate).unwrap()).unwrap();
    #[allow(deprecated, reason = "ring is the only provider, and so the default")]
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    StreamOwned::new(ClientConnection::new(Arc::new(config), "127.0.0.1".try_into().unwrap()).unwrap(), stream)
}

#[test]
fn with_a_certificate_only_tls_is_answered() {
    let folder = TempDir::new().unwrap();
    let [certificate, key] = &certificate_and_key(&folder);
    let service = Service::quiet(&["--tls-cert", certificate, "--tls-key", key]);
    let mut stream = secured(service.connect(""), certificate);
    stream.write_all(b"GET /api/v1/tables HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200") && reply.ends_with(r#"[{"table":"shop.users"}]"#), "{reply}");
    service.get("/api/v1/tables").refused(400, "https://");
}

#[test]
fn a_handshake_that_stalls_is_closed() {
    let folder = TempDir::new().unwrap();
    let [certificate, key] = &certificate_and_key(&folder);
    let service = Service::quiet(&["--tls-cert", certificate, "--tls-key", key, "--timeout", "100ms"]);
    assert_eq!(rest(service.connect("\x16\x03")), "");
}

#[test]
fn a_wrong_file_is_named_and_not_quoted() {
    let folder = TempDir::new().unwrap();
    let [certificate, key] = &certificate_and_key(&folder);
    let service = Service::quiet(&[]);
    for (certificate, key, flag) in [(key, key, "--tls-cert"), (certificate, certificate, "--tls-key")] {
        let flags = args(&["--tls-cert", certificate, "--tls-key", key]);
        let error = Server::start(service.elsewhere(), flags, Tokens::default()).err().unwrap().to_string();
        assert!(error.starts_with(flag) && error.contains(".pem") && !error.contains("BEGIN"), "{error}");
    }
}

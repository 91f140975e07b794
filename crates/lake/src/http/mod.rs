//! What every client of an outside service shares: TLS, and words for a failure that hold no secret.

pub mod aws;
pub mod oauth;
pub mod transport;

use std::error::Error;
use std::time::Duration;
use std::{io, iter};

use reqwest::{Certificate, redirect};
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes ring the process's TLS provider, unless the program that embeds us has chosen one. rustls panics without.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but the provider that has needs cmake")]
fn install_tls() {
    _ = rustls::crypto::ring::default_provider().install_default();
}

/// A client that trusts `roots`, and the system's or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`. It follows no
/// redirect, which would take its credentials to an address that nobody configured.
pub fn client(roots: Vec<Certificate>) -> Result<reqwest::Client, String> {
    install_tls();
    // A machine without root certificates can still use plain HTTP, or its own.
    let client = builder().tls_certs_merge(roots.clone()).build().or_else(|_| builder().tls_certs_only(roots).build());
    client.map_err(|error| root_cause(&error))
}

/// As [`client`], with all of TLS settled by the caller.
pub fn client_with(tls: rustls::ClientConfig) -> Result<reqwest::Client, String> {
    builder().tls_backend_preconfigured(tls).build().map_err(|error| root_cause(&error))
}

fn builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("ziplake/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirect::Policy::none())
}

/// The certificates in a PEM file.
pub fn roots(path: &str) -> Result<Vec<Certificate>, String> {
    let pem = std::fs::read(path).map_err(|error| error.to_string())?;
    let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
    roots.ok_or_else(|| "it holds no PEM certificate".to_owned())
}

/// Each part is escaped, and so stays one part.
pub fn below(url: &Url, parts: &[&str]) -> Url {
    let mut url = url.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(parts);
    }
    url
}

/// None unless it is an http(s): URL without a user or a password, which messages could otherwise show.
pub fn plain_url(text: &str) -> Option<Url> {
    let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none();
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url))
}

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn is_true(value: Option<String>) -> bool {
    value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// The innermost cause, such as "Connection refused". The outer ones say little, and may quote a URL's secrets.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// Whether the server's certificate was refused, which asking again will not mend.
pub(crate) fn is_untrusted(error: &(dyn Error + 'static)) -> bool {
    causes(error).any(|cause| matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))))
}

/// The `source` of an I/O error would skip the error that it wraps.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped as &(dyn Error + 'static)),
        None => error.source(),
    })
}

//! What every client of an outside service shares: TLS, and words for a failure that hold no secret.

use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes ring the process's TLS provider, unless the program that embeds us has chosen one. rustls panics without.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but the provider that has needs cmake")]
pub fn install_tls() {
    _ = rustls::crypto::ring::default_provider().install_default();
}

/// A client that trusts the system's roots, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
pub fn client() -> reqwest::ClientBuilder {
    install_tls();
    reqwest::Client::builder()
        .user_agent(concat!("ziplake/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
}

/// The innermost cause, such as "Connection refused". The outer ones say little, and may quote a URL's secrets.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

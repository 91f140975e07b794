//! Why a server cannot start.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("cannot listen on {address}: {cause}; choose another address with {flag}")]
    Listen { address: String, flag: &'static str, cause: io::Error },
    #[error("cannot start the server: {0}")]
    Start(#[from] io::Error),
}

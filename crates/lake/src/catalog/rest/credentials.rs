//! The bearer token for a REST catalog: a fixed one, or one that OAuth2's client credentials grant renews. Secrets come
//! from the environment alone.

use url::Url;

use crate::http::oauth::Grant;
use crate::http::transport::Transport;
use crate::{Error, Result};

pub(super) const TOKEN: &str = "ZIPLAKE_CATALOG_TOKEN";
/// `CLIENT_ID:SECRET`, or the secret alone.
pub(super) const CREDENTIAL: &str = "ZIPLAKE_CATALOG_CREDENTIAL";

pub(super) enum Credentials {
    None,
    Token(String),
    Client(Box<Grant>),
}

impl Credentials {
    pub fn from_environment(server: Url, scope: String) -> Result<Credentials> {
        let read = |name| Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty());
        match (read(TOKEN), read(CREDENTIAL)) {
            (Some(_), Some(_)) => Err(Error::Invalid(format!("set {TOKEN} or {CREDENTIAL}, not both"))),
            (Some(token), None) if !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(Error::Invalid(format!("{TOKEN} holds a character that is not allowed in a token")))
            }
            (Some(token), None) => Ok(Credentials::Token(token)),
            (None, Some(credential)) => {
                let (id, secret) =
                    credential.split_once(':').map_or((None, &*credential), |(id, rest)| (Some(id), rest));
                let (id, secret) = (id.map(str::to_owned), secret.to_owned());
                Ok(Credentials::Client(Box::new(Grant::new(server, scope, id, secret, CREDENTIAL))))
            }
            (None, None) => Ok(Credentials::None),
        }
    }

    /// The token to send. `refused` is one that the catalog has just turned down.
    pub fn token(&self, transport: &Transport, refused: Option<&str>) -> Result<Option<String>> {
        match self {
            Credentials::None => Ok(None),
            Credentials::Token(token) => Ok(Some(token.clone())),
            Credentials::Client(grant) => grant.token(transport, refused).map(Some),
        }
    }

    pub fn can_renew(&self) -> bool {
        matches!(self, Credentials::Client(_))
    }

    /// What must be cut out of a server's words.
    pub fn secrets(&self) -> Vec<String> {
        match self {
            Credentials::None => Vec::new(),
            Credentials::Token(token) => vec![token.clone()],
            Credentials::Client(grant) => grant.secrets(),
        }
    }

    pub fn advice(&self) -> String {
        match self {
            Credentials::None => format!("set {TOKEN} or {CREDENTIAL}"),
            Credentials::Token(_) => format!("check {TOKEN}"),
            Credentials::Client(_) => format!("check {CREDENTIAL}, and the URL's scope"),
        }
    }
}

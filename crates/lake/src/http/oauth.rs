//! OAuth2's client credentials grant: a token for a client's id and secret, renewed before it expires.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::Deserialize;
use url::Url;

use super::transport::{Repeat, Transport};
use crate::{Error, Result};

pub struct Grant {
    server: Url,
    /// None is sent if it is empty.
    scope: String,
    id: Option<String>,
    secret: String,
    /// Whether the id and the secret go in the `Authorization` header, as Kafka's clients send them, and not in the form.
    pub uses_basic_auth: bool,
    /// What to look at if the server refuses.
    setting: &'static str,
    issued: Mutex<Option<Issued>>,
}

#[derive(Clone)]
pub struct Issued {
    pub token: String,
    asked: Instant,
    /// None if the server did not say.
    pub lifetime: Option<Duration>,
}

impl Grant {
    pub fn new(server: Url, scope: String, id: Option<String>, secret: String, setting: &'static str) -> Grant {
        Grant { server, scope, id, secret, uses_basic_auth: false, setting, issued: Mutex::default() }
    }

    fn issued(&self) -> MutexGuard<'_, Option<Issued>> {
        self.issued.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What must be cut out of a server's words.
    pub fn secrets(&self) -> Vec<String> {
        self.issued().iter().map(|issued| issued.token.clone()).chain(self.own_secret()).collect()
    }

    fn own_secret(&self) -> Vec<String> {
        Some(self.secret.clone()).filter(|secret| !secret.is_empty()).into_iter().collect()
    }

    /// The token to send. `refused` is one that has just been turned down.
    ///
    /// Holds the lock while it asks, so that many threads cause one request.
    pub fn token(&self, transport: &Transport, refused: Option<&str>) -> Result<String> {
        let mut issued = self.issued();
        let is_young = |issued: &Issued| issued.lifetime.is_none_or(|whole| issued.asked.elapsed() < whole / 10 * 9);
        match &*issued {
            Some(issued) if Some(&*issued.token) != refused && is_young(issued) => Ok(issued.token.clone()),
            _ => Ok(issued.insert(self.request(transport)?).token.clone()),
        }
    }

    /// A new token.
    pub fn request(&self, transport: &Transport) -> Result<Issued> {
        #[derive(Deserialize)]
        struct Granted {
            access_token: String,
            #[serde(default)]
            expires_in: serde_json::Value,
        }
        let build = || {
            let mut request = transport.http.post(self.server.clone());
            let mut form = vec![("grant_type", "client_credentials")];
            if self.uses_basic_auth {
                request = request.basic_auth(self.id.as_deref().unwrap_or_default(), Some(&self.secret));
            } else {
                form.push(("client_secret", &self.secret));
                form.extend(self.id.as_deref().map(|id| ("client_id", id)));
            }
            form.extend(Some(("scope", &*self.scope)).filter(|_| !self.scope.is_empty()));
            request.form(&form)
        };

        let (asked, server) = (Instant::now(), &self.server[..url::Position::AfterPath]);
        let unsigned = transport.unsigned();
        let response = unsigned
            .send(Repeat::Freely, build)
            .map_err(|unanswered| Error::unavailable(format!("{}, asking {server} for a token", unanswered.error)))?;
        let Some(granted) = response.json::<Granted>().ok().filter(|_| response.status.is_success()) else {
            let complaint = response.complaint(&self.own_secret());
            let message = format!("{server} gave no token: {complaint}; check {}", self.setting);
            return Err(Error::unavailable(transport.about(message)));
        };
        // Some servers quote the number.
        let seconds = granted.expires_in.as_u64().or_else(|| granted.expires_in.as_str()?.parse().ok());
        Ok(Issued { token: granted.access_token, asked, lifetime: seconds.map(Duration::from_secs) })
    }
}

//! The `oauth` setting of a broker's or a registry's sign-in: an OpenID Connect provider's client credentials grant.

use std::time::Duration;

use serde::Deserialize;
use ziplake_lake::http::oauth::Grant;
use ziplake_lake::http::transport::Transport;
use ziplake_lake::http::{self, plain_url};

use crate::{Secret, Tls};

/// Of a request. The source asks again by itself, and must not be kept from stopping.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct OAuth {
    token_url: String,
    client_id: String,
    client_secret: Secret,
    #[serde(default)]
    scope: String,
    tls: Option<Tls>,
}

/// What asks for tokens.
pub(super) struct Provider {
    pub grant: Grant,
    pub transport: Transport,
}

impl OAuth {
    pub(super) fn provider(&self) -> Result<Provider, String> {
        let url = plain_url(&self.token_url).ok_or("oauth.token-url must be an http(s): URL without a user")?;
        let (id, secret) = (Some(self.client_id.clone()), self.client_secret.expose().to_owned());
        let mut grant = Grant::new(url, self.scope.clone(), id, secret, "oauth.client-id, client-secret and scope");
        grant.uses_basic_auth = true;
        Ok(Provider { grant, transport: transport("the OAuth provider".to_owned(), self.tls.as_ref())? })
    }
}

/// For a service beside the brokers.
pub(super) fn transport(name: String, tls: Option<&Tls>) -> Result<Transport, String> {
    let client = match tls {
        Some(tls) => http::client_with(rustls::ClientConfig::clone(&*tls.client_config()?)),
        None => http::client(Vec::new()),
    };
    let mut transport = Transport::new(name, client?);
    (transport.timeout, transport.retries) = (TIMEOUT, 1);
    Ok(transport)
}

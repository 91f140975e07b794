//! Connects to a REST catalog, and knows its addresses: the prefix and the namespace separator that it asks for.

use serde::Deserialize;
use url::Url;
use ziplake_wording::option;

use super::client::Client;
use super::credentials::Credentials;
use super::settings::Settings;
use crate::catalog::log_store::FLUSHES_ON_LOAD;
use crate::http::transport::Transport;
use crate::http::{self, below, plain_url};
use crate::{Error, Result, TableName};

pub(super) struct Routes {
    /// Ends in `/v1`, or in the prefix after it.
    root: Url,
    pub separator: String,
    /// Whether the server says that it flushes a log before it hands it out.
    pub flushes_on_load: bool,
}

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    defaults: Settings,
    #[serde(default)]
    overrides: Settings,
}

pub(super) fn connect(url: &Url) -> Result<(Client, Routes, Settings)> {
    let given = Settings::of_url(url)?;
    let mut base = url.clone();
    base.set_query(None);

    let roots = |file| http::roots(file).map_err(|cause| Error::Invalid(format!("the CA file {file}: {cause}")));
    let http = http::client(given.get("ca-file").map(roots).transpose()?.unwrap_or_default());
    let http = http.map_err(|cause| Error::Invalid(format!("{catalog}: {cause}", catalog = option("catalog"))))?;
    let mut transport = Transport::new(format!("the REST catalog at {}", base.as_str().trim_end_matches('/')), http);
    transport.signer = given.signer(&given)?;
    let mut client = Client { transport, credentials: credentials(&base, &given)?, headers: given.headers() };

    let mut config_url = below(&base, &["v1", "config"]);
    if let Some(warehouse) = given.get("warehouse") {
        config_url.query_pairs_mut().append_pair("warehouse", warehouse);
    }
    let config: Config = client.read(&client.get(&config_url)?)?;
    let settings = config.defaults.overridden_by(&given).overridden_by(&config.overrides);

    let first_base = base.clone();
    if let Some(uri) = config.overrides.get("uri") {
        base = followed(&first_base, uri).ok_or_else(|| unfollowed(&client, "uri"))?;
    }
    let server = settings.get("oauth2-server-uri").filter(|&server| Some(server) != given.get("oauth2-server-uri"));
    if server.is_some_and(|server| followed(&first_base, server).is_none()) && client.credentials.can_renew() {
        return Err(unfollowed(&client, "oauth2-server-uri"));
    }
    let has_changed = |name| settings.get(name) != given.get(name);
    if client.credentials.can_renew() && (has_changed("oauth2-server-uri") || has_changed("scope")) {
        client.credentials = credentials(&base, &settings)?;
    }
    if ["rest.sigv4-enabled", "rest.signing-name", "rest.signing-region"].into_iter().any(has_changed) {
        client.transport.signer = settings.signer(&given)?;
    }
    client.headers = settings.headers();
    Ok((client, Routes::new(&base, &settings), settings))
}

/// An address that the server names. The credentials go there too, so it must not give up TLS.
fn followed(from: &Url, to: &str) -> Option<Url> {
    plain_url(to).filter(|to| to.scheme() == "https" || from.scheme() == "http")
}

fn unfollowed(client: &Client, setting: &str) -> Error {
    Error::Invalid(client.transport.about(format_args!("the {setting} in its configuration is not an https: URL")))
}

fn credentials(base: &Url, settings: &Settings) -> Result<Credentials> {
    let invalid = || Error::Invalid("oauth2-server-uri must be an http(s): URL without a user".to_owned());
    let server = match settings.get("oauth2-server-uri") {
        Some(text) => plain_url(text).ok_or_else(invalid)?,
        None => below(base, &["v1", "oauth", "tokens"]),
    };
    Credentials::from_environment(server, settings.get("scope").unwrap_or("catalog").to_owned())
}

impl Routes {
    fn new(base: &Url, settings: &Settings) -> Routes {
        let mut root = below(base, &["v1"]);
        // Both come encoded for a URL, and a prefix may have several parts.
        if let Some(prefix) = settings.get("prefix") {
            root.set_path(&format!("{}/{}", root.path(), prefix.trim_matches('/')));
        }
        let separator = settings.get("namespace-separator").unwrap_or_default();
        let separator = url::form_urlencoded::parse(separator.as_bytes()).next();
        let separator = separator.map_or("\x1f".to_owned(), |(text, _)| text.into_owned());
        Routes { root, separator, flushes_on_load: settings.get(FLUSHES_ON_LOAD) == Some("true") }
    }

    pub fn uses_tls(&self) -> bool {
        self.root.scheme() == "https"
    }

    pub fn at(&self, parts: &[&str]) -> Url {
        below(&self.root, parts)
    }

    /// A namespace, whose levels are joined by dots, or something in it.
    pub fn namespace(&self, namespace: &str, parts: &[&str]) -> Url {
        self.at(&[&["namespaces", &namespace.replace('.', &self.separator)], parts].concat())
    }

    pub fn table(&self, table: &TableName) -> Url {
        self.namespace(table.namespace(), &["tables", table.table()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_the_server_names_cannot_give_up_tls() {
        let is_followed = |from, to| followed(&Url::parse(from).unwrap(), to).is_some();
        assert!(!is_followed("https://a.test", "http://b.test"));
        assert!(is_followed("https://a.test", "https://b.test"));
        assert!(is_followed("http://a.test", "http://b.test"));
    }
}

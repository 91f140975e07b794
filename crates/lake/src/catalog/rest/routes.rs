//! Connects to a REST catalog, and knows its addresses: the prefix and the namespace separator that it asks for.

use std::collections::HashMap;

use serde::Deserialize;
use url::Url;

use super::client::Client;
use super::credentials::{CREDENTIAL, Credentials, TOKEN};
use crate::catalog::log_store::FLUSHES_ON_LOAD;
use crate::catalog::rest::transport::Transport;
use crate::{Error, Result, TableName};

const PARAMETERS: [&str; 4] = ["warehouse", "oauth2-server-uri", "scope", "ca-file"];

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
    defaults: HashMap<String, serde_json::Value>,
    #[serde(default)]
    overrides: HashMap<String, serde_json::Value>,
}

pub(super) fn connect(url: &Url) -> Result<(Client, Routes)> {
    let given: HashMap<String, String> = url.query_pairs().into_owned().collect();
    if has_user(url) || given.keys().any(|name| !PARAMETERS.contains(&name.as_str())) {
        return Err(Error::Invalid(format!(
            "a REST catalog's URL takes no user, and no parameter but {}; secrets go in {TOKEN} or {CREDENTIAL}",
            PARAMETERS.join(", ")
        )));
    }
    let mut base = url.clone();
    base.set_query(None);
    let mut root = below(&base, &["v1"]);

    let invalid = || Error::Invalid("oauth2-server-uri must be an http(s): URL without a user".to_owned());
    let token_server = match given.get("oauth2-server-uri") {
        Some(text) => Url::parse(text).ok().filter(|url| url.has_host() && !has_user(url)).ok_or_else(invalid)?,
        None => below(&root, &["oauth", "tokens"]),
    };
    let scope = given.get("scope").map_or("catalog", String::as_str).to_owned();
    let credentials = Credentials::from_environment(token_server, scope)?;
    let client = Client::new(Transport::new(&base, given.get("ca-file").map(String::as_str))?, credentials);

    let mut config_url = below(&root, &["config"]);
    if let Some(warehouse) = given.get("warehouse") {
        config_url.query_pairs_mut().append_pair("warehouse", warehouse);
    }
    let config: Config = client.read(&client.get(&config_url)?)?;
    let setting = |name| config.overrides.get(name).or(config.defaults.get(name))?.as_str();
    // Both come encoded for a URL, and a prefix may have several parts.
    if let Some(prefix) = setting("prefix") {
        root.set_path(&format!("{}/{}", root.path(), prefix.trim_matches('/')));
    }
    let separator = url::form_urlencoded::parse(setting("namespace-separator").unwrap_or_default().as_bytes()).next();
    let separator = separator.map_or("\x1f".to_owned(), |(text, _)| text.into_owned());
    let flushes_on_load = setting(FLUSHES_ON_LOAD) == Some("true");
    Ok((client, Routes { root, separator, flushes_on_load }))
}

fn has_user(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

/// Each part is escaped, and so stays one part.
fn below(url: &Url, parts: &[&str]) -> Url {
    let mut url = url.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(parts);
    }
    url
}

impl Routes {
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

//! What a REST catalog gives with a table besides its metadata: a token for its commits, and credentials for its files.

use std::time::{Duration, SystemTime};

use serde::Deserialize;

use super::settings::Settings;
use crate::store::{Access, Vended};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Granted {
    config: Settings,
    storage_credentials: Option<Vec<StorageCredential>>,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    config: Settings,
}

impl Granted {
    pub fn token(&self) -> Option<String> {
        self.config.get("token").filter(|token| !token.is_empty()).map(str::to_owned)
    }

    /// For the files below `location`. What is given for the longest prefix of it outranks the table's settings, and
    /// those the catalog's. `over_tls` says how the catalog itself is reached.
    pub fn access(&self, catalog: &Settings, location: &str, over_tls: bool) -> Access {
        let folder = format!("{}/", location.trim_end_matches('/'));
        let matching = self.storage_credentials.iter().flatten().filter(|given| folder.starts_with(&given.prefix));
        let mut settings = catalog.overridden_by(&self.config);
        if let Some(given) = matching.max_by_key(|given| given.prefix.len()) {
            settings = settings.overridden_by(&given.config);
        }
        let text = |name| settings.get(name).filter(|value| !value.is_empty()).map(str::to_owned);
        let vended = || {
            let millis = settings.get("s3.session-token-expires-at-ms").and_then(|millis| millis.parse().ok());
            Some(Vended {
                key_id: text("s3.access-key-id")?,
                secret: text("s3.secret-access-key")?,
                session_token: text("s3.session-token"),
                given: SystemTime::now(),
                ends: millis.and_then(|millis| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis))),
            })
        };
        let vended = vended().filter(|_| catalog.takes_vended_credentials());
        // The process's own credentials do not follow a catalog out of TLS.
        let needs_tls = over_tls && vended.is_none();
        Access {
            endpoint: text("s3.endpoint").filter(|endpoint| !needs_tls || endpoint.starts_with("https:")),
            region: text("s3.region").or_else(|| text("client.region")),
            vended,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn endpoint(config: &Value, over_tls: bool) -> Option<String> {
        let granted: Granted = serde_json::from_value(json!({"config": config})).unwrap();
        granted.access(&Settings::default(), "s3://lake/users", over_tls).endpoint
    }

    #[test]
    fn only_vended_credentials_follow_a_catalog_out_of_tls() {
        let (plain, secure) = ("http://s3.test", "https://s3.test");
        assert_eq!(endpoint(&json!({"s3.endpoint": plain}), true), None);
        assert_eq!(endpoint(&json!({"s3.endpoint": plain}), false).unwrap(), plain);
        assert_eq!(endpoint(&json!({"s3.endpoint": secure}), true).unwrap(), secure);
        let vended = json!({"s3.endpoint": plain, "s3.access-key-id": "key", "s3.secret-access-key": "secret"});
        assert_eq!(endpoint(&vended, true).unwrap(), plain);
    }
}

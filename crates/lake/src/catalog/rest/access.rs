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
    /// those the catalog's.
    pub fn access(&self, catalog: &Settings, location: &str) -> Access {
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
        Access {
            endpoint: text("s3.endpoint"),
            region: text("s3.region").or_else(|| text("client.region")),
            vended: vended().filter(|_| catalog.takes_vended_credentials()),
        }
    }
}

//! A REST catalog's settings, under Iceberg's names: the server's defaults, then the URL's, then the server's overrides.

use std::collections::HashMap;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::credentials::{CREDENTIAL, TOKEN};
use crate::http::aws::{self, Signer};
use crate::{Error, Result};

/// Each parameter of the URL, with the setting that it gives.
const PARAMETERS: [(&str, &str); 7] = [
    ("warehouse", "warehouse"),
    ("oauth2-server-uri", "oauth2-server-uri"),
    ("scope", "scope"),
    ("ca-file", "ca-file"),
    ("signing-name", SIGNING_NAME),
    ("signing-region", SIGNING_REGION),
    ("access-delegation", ACCESS_DELEGATION),
];
const SIGNING_NAME: &str = "rest.signing-name";
const SIGNING_REGION: &str = "rest.signing-region";
const ACCESS_DELEGATION: &str = "access-delegation";

/// The headers that no setting replaces. Glue's configuration names a content type that is not that of the requests.
const OWN_HEADERS: [&str; 5] =
    ["authorization", "content-length", "content-type", "host", "x-iceberg-access-delegation"];

/// Some servers send numbers and booleans where the protocol has text.
#[derive(Default, Clone, Deserialize)]
#[serde(from = "Option<HashMap<String, Value>>")]
pub(super) struct Settings(HashMap<String, String>);

impl From<Option<HashMap<String, Value>>> for Settings {
    fn from(values: Option<HashMap<String, Value>>) -> Settings {
        let text = |(name, value)| match value {
            Value::Null => None,
            Value::String(text) => Some((name, text)),
            other => Some((name, other.to_string())),
        };
        Settings(values.into_iter().flatten().filter_map(text).collect())
    }
}

impl Settings {
    pub fn of_url(url: &Url) -> Result<Settings> {
        let setting = |(name, value): (String, String)| {
            PARAMETERS.iter().find(|(parameter, _)| *parameter == name).map(|&(_, name)| (name.to_owned(), value))
        };
        let given: Option<_> = url.query_pairs().into_owned().map(setting).collect();
        let mut settings = given.filter(|_| url.username().is_empty() && url.password().is_none()).map(Settings).ok_or_else(|| {
            Error::Invalid(format!(
                "a REST catalog's URL takes no user, and no parameter but {}; secrets go in {TOKEN} or {CREDENTIAL}",
                PARAMETERS.map(|(parameter, _)| parameter).join(", ")
            ))
        })?;
        if !matches!(settings.get(ACCESS_DELEGATION), None | Some("vended-credentials" | "none")) {
            return Err(Error::Invalid(format!("{ACCESS_DELEGATION} must be vended-credentials or none")));
        }
        if let [service @ ("glue" | "s3tables"), region, "amazonaws", "com", ref rest @ ..] =
            url.host_str().unwrap_or_default().split('.').collect::<Vec<_>>()[..]
            && matches!(rest, [] | ["cn"])
        {
            settings.0.entry(SIGNING_NAME.to_owned()).or_insert_with(|| service.to_owned());
            settings.0.entry(SIGNING_REGION.to_owned()).or_insert_with(|| region.to_owned());
        }
        Ok(settings)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn overridden_by(&self, others: &Settings) -> Settings {
        Settings(self.0.iter().chain(&others.0).map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    pub fn takes_vended_credentials(&self) -> bool {
        self.get(ACCESS_DELEGATION) != Some("none")
    }

    /// None unless the requests are to be signed. `given` are the URL's own, which switch signing on by naming a service.
    pub fn signer(&self, given: &Settings) -> Result<Option<Signer>> {
        if given.get(SIGNING_NAME).is_none() && self.get("rest.sigv4-enabled") != Some("true") {
            return match given.get(SIGNING_REGION) {
                Some(_) => {
                    Err(Error::Invalid("signing-region needs signing-name, such as glue or s3tables".to_owned()))
                }
                None => Ok(None),
            };
        }
        let region =
            self.get(SIGNING_REGION).map(str::to_owned).or_else(aws::region).filter(|name| aws::is_region(name));
        let region = region.ok_or_else(|| {
            Error::Invalid("signing needs a region such as eu-west-1, in signing-region or AWS_REGION".to_owned())
        })?;
        Signer::new(self.get(SIGNING_NAME).unwrap_or("execute-api"), &region).map(Some)
    }

    /// Those that the settings `header.NAME` give.
    pub fn headers(&self) -> HeaderMap {
        let header = |(name, value): (&String, &String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name.strip_prefix("header.")?).ok()?, value))
        };
        self.0.iter().filter_map(header).filter(|(name, _)| !OWN_HEADERS.contains(&name.as_str())).collect()
    }
}

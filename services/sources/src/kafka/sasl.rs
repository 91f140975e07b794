//! Signing in to a broker: with a name and a password, with a token from OAuth, or with AWS's IAM.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rdkafka::ClientConfig;
use serde::Deserialize;
use ziplake_lake::http::aws::{self, Presigned};

use super::oauth::{OAuth, Provider};
use crate::Secret;

/// The longest that MSK takes; and assumed for a token whose provider does not say.
const TOKEN_LIFETIME: Duration = Duration::from_secs(15 * 60);

#[derive(Debug, Deserialize)]
#[serde(try_from = "Section")]
pub(crate) enum Sasl {
    Password { mechanism: String, username: String, password: Secret },
    OAuth(OAuth),
    MskIam { region: Option<String> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    mechanism: Mechanism,
    username: Option<String>,
    password: Option<Secret>,
    oauth: Option<OAuth>,
    region: Option<String>,
}

#[derive(Deserialize)]
enum Mechanism {
    #[serde(rename = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512")]
    ScramSha512,
    #[serde(rename = "OAUTHBEARER")]
    OAuthBearer,
    #[serde(rename = "AWS_MSK_IAM")]
    MskIam,
}

impl TryFrom<Section> for Sasl {
    type Error = String;

    fn try_from(Section { mechanism, username, password, oauth, region }: Section) -> Result<Sasl, String> {
        let has_password = username.is_some() || password.is_some();
        let mechanism = match (mechanism, &oauth, &region) {
            (Mechanism::OAuthBearer, Some(oauth), None) if !has_password => return Ok(Sasl::OAuth(oauth.clone())),
            (Mechanism::OAuthBearer, ..) => return Err("OAUTHBEARER takes oauth, and nothing else".to_owned()),
            (Mechanism::MskIam, None, _) if !has_password => return Ok(Sasl::MskIam { region }),
            (Mechanism::MskIam, ..) => return Err("AWS_MSK_IAM takes at most a region".to_owned()),
            (Mechanism::Plain, ..) => "PLAIN",
            (Mechanism::ScramSha256, ..) => "SCRAM-SHA-256",
            (Mechanism::ScramSha512, ..) => "SCRAM-SHA-512",
        };
        match (username, password, oauth, region) {
            (Some(username), Some(password), None, None) => {
                Ok(Sasl::Password { mechanism: mechanism.to_owned(), username, password })
            }
            _ => Err(format!("{mechanism} takes a username and a password, and nothing else")),
        }
    }
}

/// Where the tokens for `OAUTHBEARER` come from.
pub(super) enum Tokens {
    OAuth(Box<Provider>),
    Msk { credentials: aws::Credentials, region: String },
}

impl Sasl {
    pub(super) fn check(&self, brokers: &[String], has_tls: bool) -> Result<(), String> {
        if matches!(self, Sasl::MskIam { .. }) && !has_tls {
            return Err("AWS_MSK_IAM needs tls; `tls = {}` will do".to_owned());
        }
        self.tokens(brokers).map(drop)
    }

    pub(super) fn configure(&self, client: &mut ClientConfig) {
        match self {
            Sasl::Password { mechanism, username, password } => client
                .set("sasl.mechanism", mechanism)
                .set("sasl.username", username)
                .set("sasl.password", password.expose()),
            Sasl::OAuth(_) | Sasl::MskIam { .. } => client.set("sasl.mechanism", "OAUTHBEARER"),
        };
    }

    pub(super) fn password(&self) -> Option<String> {
        if let Sasl::Password { password, .. } = self { Some(password.expose().to_owned()) } else { None }
    }

    /// None for a password.
    pub(super) fn tokens(&self, brokers: &[String]) -> Result<Option<Tokens>, String> {
        Ok(Some(match self {
            Sasl::Password { .. } => return Ok(None),
            Sasl::OAuth(oauth) => Tokens::OAuth(Box::new(oauth.provider()?)),
            Sasl::MskIam { region } => {
                let region =
                    region.clone().or_else(|| brokers.iter().find_map(|at| region_of(at))).or_else(aws::region);
                let region = region.filter(|name| aws::is_region(name));
                let region =
                    region.ok_or("AWS_MSK_IAM needs a region such as eu-west-1, in sasl.region or AWS_REGION")?;
                Tokens::Msk { credentials: aws::Credentials::new().map_err(|error| error.to_string())?, region }
            }
        }))
    }
}

/// MSK's brokers have names such as `b-1.shop.c2.kafka.eu-west-1.amazonaws.com`.
fn region_of(broker: &str) -> Option<String> {
    Some(broker.split_once(".amazonaws.com")?.0.rsplit_once('.')?.1.to_owned())
}

impl Tokens {
    /// A new token, and when it ends.
    pub fn issue(&self) -> Result<(String, SystemTime), String> {
        match self {
            Tokens::OAuth(provider) => {
                let asked = SystemTime::now();
                let issued = provider.grant.request(&provider.transport).map_err(|error| error.to_string())?;
                let lifetime = issued.lifetime.unwrap_or(TOKEN_LIFETIME).min(100 * TOKEN_LIFETIME);
                Ok((issued.token, asked + lifetime))
            }
            // The token is a presigned URL, which the broker has IAM check.
            Tokens::Msk { credentials, region } => {
                let host = format!("kafka.{region}.amazonaws.com");
                let request =
                    Presigned { host: &host, action: "kafka-cluster:Connect", service: "kafka-cluster", region };
                let (query, end) =
                    credentials.presign(&request, TOKEN_LIFETIME).map_err(|error| format!("MSK: {error}"))?;
                Ok((BASE64_URL_SAFE_NO_PAD.encode(format!("https://{host}/?{query}&User-Agent=ziplake")), end))
            }
        }
    }
}

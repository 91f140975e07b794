//! A schema registry with Confluent's API, which Apicurio, Karapace and Redpanda have too.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use url::Url;
use uuid::Uuid;
use ziplake_engine::source::{Reference, WriterSchema};
use ziplake_lake::http::transport::{Repeat, Response, Transport};
use ziplake_lake::http::{below, plain_url};

use super::oauth::{self, OAuth, Provider};
use crate::{Secret, Tls};

/// Of one schema, with those that its references have in turn.
const MAX_REFERENCES: usize = 1000;
/// Any other 404 may be that of a wrong URL, or of a proxy.
const SCHEMA_NOT_FOUND: i64 = 40403;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    url: String,
    username: Option<String>,
    password: Option<Secret>,
    token: Option<Secret>,
    oauth: Option<OAuth>,
    tls: Option<Tls>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SchemaId::Number(number) => number.fmt(out),
            SchemaId::Guid(guid) => guid.fmt(out),
        }
    }
}

/// What a registry has under an id.
#[derive(Clone)]
pub(super) enum Registered {
    Binary(Arc<WriterSchema>),
    /// A JSON Schema, whose records are read as any JSON is.
    Json,
    Nothing,
}

pub(super) struct Registry<'a> {
    config: &'a Config,
    url: Url,
    transport: Transport,
    provider: Option<Provider>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Schema {
    schema: String,
    /// Avro's is left out.
    schema_type: Option<String>,
    references: Option<Vec<Link>>,
}

#[derive(Deserialize, Clone, PartialEq, Eq, Hash)]
struct Link {
    name: String,
    subject: String,
    version: i64,
}

impl<'a> Registry<'a> {
    /// Makes no request.
    pub fn new(config: &'a Config) -> Result<Registry<'a>, String> {
        let url = plain_url(&config.url).filter(|url| url.query().is_none());
        let url = url.ok_or("schema-registry.url must be an http(s): URL without a user or a query")?;
        let ways = [config.username.is_some(), config.token.is_some(), config.oauth.is_some()];
        if ways.into_iter().filter(|&given| given).count() > 1 || config.username.is_some() != config.password.is_some()
        {
            return Err("schema-registry takes a username with a password, or a token, or oauth".to_owned());
        }
        let name = format!("the schema registry at {}", url.as_str().trim_end_matches('/'));
        let provider = config.oauth.as_ref().map(OAuth::provider).transpose()?;
        Ok(Registry { config, url, transport: oauth::transport(name, config.tls.as_ref())?, provider })
    }

    pub fn about(&self, cause: impl fmt::Display) -> String {
        self.transport.about(cause)
    }

    /// Fails if the registry gives no clear answer, or a schema that cannot be read. Neither is a record's fault.
    pub fn fetch(&self, id: SchemaId) -> Result<Registered, String> {
        let kind = if matches!(id, SchemaId::Number(_)) { "ids" } else { "guids" };
        let response = self.get(&["schemas", kind, &id.to_string()])?;
        // Older registries have no route for GUIDs, and a binary key may look like one.
        let lacks_guid = matches!(id, SchemaId::Guid(_)) && response.status == 404;
        if lacks_guid || response.json::<serde_json::Value>().is_ok_and(|body| body["error_code"] == SCHEMA_NOT_FOUND) {
            return Ok(Registered::Nothing);
        }
        let schema = self.read(&response)?;
        let parse = match schema.schema_type.as_deref() {
            None | Some("AVRO") => WriterSchema::avro,
            Some("PROTOBUF") => WriterSchema::protobuf,
            Some("JSON") => return Ok(Registered::Json),
            Some(other) => return Err(self.about(format_args!("its schema {id} has the unknown type {other:?}"))),
        };
        let mut references = Vec::new();
        self.follow(&schema, &mut HashSet::new(), &mut references)?;
        let schema = parse(&schema.schema, &references);
        match schema.failure() {
            Some(cause) => Err(self.about(format_args!("for the id {id}, {cause}"))),
            None => Ok(Registered::Binary(Arc::new(schema))),
        }
    }

    /// Adds the schemas that `schema` refers to, each after those that it refers to itself.
    fn follow(&self, schema: &Schema, seen: &mut HashSet<Link>, found: &mut Vec<Reference>) -> Result<(), String> {
        for link in schema.references.iter().flatten() {
            if !seen.insert(link.clone()) {
                continue;
            }
            if seen.len() > MAX_REFERENCES {
                return Err(self.about(format_args!("a schema has more than the limit of {MAX_REFERENCES} references")));
            }
            // A subject that was deleted softly still serves the schemas that refer to it.
            let mut url = below(&self.url, &["subjects", &link.subject, "versions", &link.version.to_string()]);
            url.set_query(Some("deleted=true"));
            let referred = self.read(&self.send(&url)?)?;
            self.follow(&referred, seen, found)?;
            found.push(Reference { name: link.name.clone(), text: referred.schema });
        }
        Ok(())
    }

    fn get(&self, path: &[&str]) -> Result<Response, String> {
        self.send(&below(&self.url, path))
    }

    fn send(&self, url: &Url) -> Result<Response, String> {
        let token = match &self.provider {
            Some(Provider { grant, transport }) => {
                Some(grant.token(transport, None).map_err(|error| error.to_string())?)
            }
            None => self.config.token.as_ref().map(|token| token.expose().to_owned()),
        };
        let build = || {
            let request = self.transport.http.get(url.clone());
            match (&token, &self.config.username) {
                (Some(token), _) => request.bearer_auth(token),
                (None, Some(username)) => {
                    request.basic_auth(username, self.config.password.as_ref().map(Secret::expose))
                }
                (None, None) => request,
            }
        };
        self.transport.send(Repeat::Freely, build).map_err(|unanswered| unanswered.error.to_string())
    }

    fn read(&self, response: &Response) -> Result<Schema, String> {
        if response.status.is_success() {
            return response.json().map_err(|error| self.about(format_args!("its answer cannot be read: {error}")));
        }
        let given =
            [&self.config.password, &self.config.token].into_iter().flatten().map(|secret| secret.expose().to_owned());
        let issued = self.provider.iter().flat_map(|provider| provider.grant.secrets());
        let secrets: Vec<String> = given.chain(issued).filter(|secret| !secret.is_empty()).collect();
        let advice = match response.status.as_u16() {
            401 | 403 => "; check the username and password, the token or the oauth of schema-registry",
            404 => "; check schema-registry.url",
            _ => "",
        };
        Err(self.about(format_args!("{}{advice}", response.complaint(&secrets))))
    }
}

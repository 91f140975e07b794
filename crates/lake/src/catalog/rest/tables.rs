//! Loads and commits the tables of a REST catalog, and remembers each as it was last seen.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Instant;

use reqwest::header::IF_NONE_MATCH;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use url::Url;

use super::access::Granted;
use super::client::{Client, is_unauthorized};
use super::requests;
use super::routes::{self, Routes};
use super::settings::Settings;
use crate::catalog::interface::CommitOutcome;
use crate::error::Result;
use crate::http::transport::{Repeat, Response, Unanswered};
use crate::name::TableName;
use crate::store::TableLocations;
use crate::table::Table;

/// The property of a [placeholder](super::placeholder).
pub(super) const PLACEHOLDER: &str = "ziplake.state.placeholder";

pub(crate) struct Rest {
    pub(super) client: Client,
    pub(super) routes: Routes,
    settings: Settings,
    seen: Mutex<HashMap<TableName, Seen>>,
    pub next_poll: Mutex<Instant>,
    pub locations: Arc<TableLocations>,
    asks_for_credentials: AtomicBool,
}

/// A table as it was last loaded or committed.
#[derive(Clone)]
pub(super) struct Seen {
    pub table: Table,
    etag: Option<String>,
    /// For its commits.
    token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Loaded {
    pub metadata_location: String,
    metadata: Box<RawValue>,
}

impl Loaded {
    /// Reads only the properties, so that a table whose metadata is damaged is still listed.
    pub fn is_placeholder(&self) -> bool {
        #[derive(Deserialize)]
        struct Metadata {
            properties: HashMap<String, IgnoredAny>,
        }
        serde_json::from_str(self.metadata.get())
            .is_ok_and(|Metadata { properties }| properties.contains_key(PLACEHOLDER))
    }
}

pub(super) fn is_placeholder(table: &Table) -> bool {
    table.text(PLACEHOLDER).is_some()
}

impl Rest {
    pub fn open(url: &Url) -> Result<Arc<Rest>> {
        let (client, routes, settings) = routes::connect(url)?;
        Ok(Arc::new_cyclic(|rest: &Weak<Rest>| {
            let rest = rest.clone();
            let renew = move |name: &TableName| rest.upgrade().map_or(Ok(()), |rest| rest.renew_access(name));
            Rest {
                client,
                routes,
                asks_for_credentials: settings.takes_vended_credentials().into(),
                settings,
                seen: Mutex::default(),
                next_poll: Mutex::new(Instant::now()),
                locations: Arc::new(TableLocations::new(renew)),
            }
        }))
    }

    pub(super) fn seen(&self) -> MutexGuard<'_, HashMap<TableName, Seen>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn last_seen(&self, name: &TableName) -> Option<Table> {
        self.seen().get(name).map(|seen| seen.table.clone())
    }

    pub fn find(&self, name: &TableName) -> Result<Option<Table>> {
        self.load(name, &[StatusCode::NOT_FOUND])
    }

    /// None if the answer's status is one of `absent`.
    pub fn load(&self, name: &TableName, absent: &[StatusCode]) -> Result<Option<Table>> {
        Ok(self.load_any(name, absent)?.filter(|table| !is_placeholder(table)))
    }

    /// As [`Rest::load`], but gives a placeholder too.
    pub(super) fn load_any(&self, name: &TableName, absent: &[StatusCode]) -> Result<Option<Table>> {
        let known = self.seen().get(name).cloned();
        let etag = known.as_ref().and_then(|known| known.etag.as_ref());
        let response = self.delegated(Method::GET, &self.routes.table(name), |request| {
            etag.iter().fold(request, |request, etag| request.header(IF_NONE_MATCH, *etag))
        })?;
        match response.status {
            StatusCode::NOT_MODIFIED if etag.is_some() => Ok(known.map(|known| known.table)),
            status if absent.contains(&status) => {
                self.seen().remove(name);
                Ok(None)
            }
            _ => {
                let table = self.remember(name, &response)?;
                self.note_access(name, table.metadata.location(), &response);
                Ok(Some(table))
            }
        }
    }

    /// Sends a request that may be repeated, and asks for credentials for the table's files with it. A catalog may refuse
    /// those to a client that has its own, and is then not asked again.
    pub(super) fn delegated(
        &self,
        method: Method,
        url: &Url,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let plain = || self.client.send(method.clone(), url, Repeat::Freely, &finish);
        if !self.asks_for_credentials.load(Relaxed) {
            return Ok(plain()?);
        }
        let asking = |request| finish(request).header("X-Iceberg-Access-Delegation", "vended-credentials");
        let mut response = self.client.send(method.clone(), url, Repeat::Freely, asking)?;
        if matches!(response.status.as_u16(), 400 | 403) {
            response = plain()?;
            if response.status.is_success() && !self.locations.has_vended_credentials() {
                self.asks_for_credentials.store(false, Relaxed);
            }
        }
        Ok(response)
    }

    /// Takes the token and the credentials from the answer to a load or a staging.
    pub(super) fn note_access(&self, name: &TableName, location: &str, response: &Response) {
        let granted: Granted = response.json().unwrap_or_default();
        self.locations.note(name, location, granted.access(&self.settings, location, self.routes.uses_tls()));
        if let Some(seen) = self.seen().get_mut(name) {
            seen.token = granted.token();
        }
    }

    /// Loads the table whole, which brings a new token and new credentials.
    fn renew_access(&self, name: &TableName) -> Result<()> {
        if let Some(seen) = self.seen().get_mut(name) {
            seen.etag = None;
        }
        if self.load_any(name, &[StatusCode::NOT_FOUND])?.is_some() {
            return Ok(());
        }
        // A long first load outlasts the credentials of its staging.
        let Some(location) = self.locations.location_of(name) else { return Ok(()) };
        let (url, request) =
            (self.routes.namespace(name.namespace(), &["tables"]), requests::stage(name, Some(&location)));
        let response = self.delegated(Method::POST, &url, |builder| builder.json(&request))?;
        self.client.accept(&response).map(|()| self.note_access(name, &location, &response))
    }

    /// The table in the answer to a load or a commit.
    pub(super) fn remember(&self, name: &TableName, response: &Response) -> Result<Table> {
        let Loaded { metadata_location: pointer, metadata } = self.client.read(response)?;
        let known = self.last_seen(name).filter(|table| table.pointer == pointer);
        let parse = || {
            let metadata = serde_json::from_str(metadata.get()).map_err(|error| crate::Error::damaged(&pointer, error));
            metadata.map(|metadata| Table {
                name: name.clone(),
                pointer: pointer.clone(),
                metadata: Arc::new(metadata),
            })
        };
        let table = known.map_or_else(parse, Ok)?;
        let mut seen = self.seen();
        let token = seen.remove(name).and_then(|seen| seen.token);
        seen.insert(name.clone(), Seen { table: table.clone(), etag: response.etag.clone(), token });
        Ok(table)
    }

    pub fn has_moved(&self, base: &Table) -> Result<bool> {
        Ok(self.find(&base.name)?.is_none_or(|now| now.pointer != base.pointer))
    }

    fn post_commit(&self, name: &TableName, request: &serde_json::Value) -> std::result::Result<Response, Unanswered> {
        let url = self.routes.table(name);
        let post = || {
            let token = self.seen().get(name).and_then(|seen| seen.token.clone());
            match &token {
                Some(token) => self.client.commit_as(token, &url, request),
                None => self.client.post(&url, Repeat::IfUndone, request),
            }
            .map(|response| (response, token.is_some()))
        };
        match post()? {
            (response, true) if is_unauthorized(&response) => {
                self.renew_access(name).map_err(|error| Unanswered { error, sent: false })?;
                Ok(post()?.0)
            }
            (response, _) => Ok(response),
        }
    }

    pub fn commit_once(&self, base: &Table, request: &serde_json::Value) -> Result<CommitOutcome> {
        let response = match self.post_commit(&base.name, request) {
            Ok(response) => response,
            Err(Unanswered { error, sent: true }) => return Ok(CommitOutcome::Unknown(error)),
            Err(unsent) => return Err(unsent.into()),
        };
        match response.status.as_u16() {
            200..300 => {
                Ok(self.remember(&base.name, &response).map_or_else(CommitOutcome::Unknown, CommitOutcome::Committed))
            }
            409 => Ok(CommitOutcome::Conflicted),
            // Some servers call a sequence number that was taken meanwhile a bad request.
            400 | 404 if self.has_moved(base)? => Ok(CommitOutcome::Conflicted),
            408 | 500.. => Ok(CommitOutcome::Unknown(self.client.refusal(&response))),
            _ => Err(self.client.refusal(&response)),
        }
    }

    pub(super) fn delete(&self, url: &Url) -> Result<Response> {
        // A second try could hit a successor of the same name.
        Ok(self.client.send(Method::DELETE, url, Repeat::IfUndone, |request| request)?)
    }
}

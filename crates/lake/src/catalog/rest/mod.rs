//! An outside Iceberg REST catalog.

mod access;
mod client;
mod create;
mod credentials;
mod namespaces;
mod parallel;
mod placeholder;
pub(super) mod requests;
mod routes;
mod settings;
mod tables;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use reqwest::StatusCode;
use serde_json::json;

pub(super) use self::tables::Rest;
use self::tables::{Loaded, is_placeholder};
use crate::catalog::interface::{Catalog, Current, Proposal, Site, Staged};
use crate::catalog::rest::create::{create_all, stage_table, unregister};
use crate::catalog::rest::namespaces::{all_namespaces, all_tables, ensure_namespace, properties, set_properties};
use crate::catalog::rest::parallel::in_parallel;
use crate::http::transport::Repeat;
use crate::store::TableLocations;
use crate::{CommitOutcome, Error, Result, Table, TableName};

/// The protocol has no list of versions, so a poll costs a request for each table. Polls within this time of the last
/// get its result again; and a large catalog is left alone for `PAUSE_FACTOR` times as long as it took to ask.
const LEAST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_FACTOR: u32 = 4;
const COMMIT_ATTEMPTS: u32 = 3;

impl Catalog for Rest {
    fn writes_metadata(&self) -> bool {
        true
    }

    fn shows_every_event(&self) -> bool {
        self.routes.flushes_on_load
    }

    fn pointers(&self) -> Result<BTreeMap<TableName, String>> {
        let pointer = |name: &TableName| {
            // `snapshots=refs` would shorten the answer, but Iceberg's server fails it if an old snapshot has statistics.
            match self.client.get(&self.routes.table(name))? {
                response if matches!(response.status.as_u16(), 403 | 404) => Ok(None),
                response => {
                    let loaded: Loaded = self.client.read(&response)?;
                    Ok((!loaded.is_placeholder()).then(|| (name.clone(), loaded.metadata_location)))
                }
            }
        };
        Ok(in_parallel(&all_tables(self)?, pointer)?.into_iter().flatten().collect())
    }

    fn poll(&self, suffix: &str) -> Result<BTreeMap<TableName, String>> {
        let mut next_poll = self.next_poll.lock().unwrap_or_else(PoisonError::into_inner);
        let began = Instant::now();
        if began >= *next_poll {
            let known = self.seen().keys().cloned().collect_vec();
            let listed: HashSet<_> = all_tables(self)?.into_iter().collect();
            let pairs = listed.iter().map(|name| [name.clone(), name.with_suffix(suffix)]);
            // A listing in pages can miss a table while others are dropped, so what was known is asked for by name.
            let missed = known.into_iter().filter(|name| !listed.contains(name));
            let wanted = pairs.filter(|[_, other]| listed.contains(other)).flatten().chain(missed).collect_vec();
            in_parallel(&wanted, |name| match self.load(name, &[StatusCode::FORBIDDEN, StatusCode::NOT_FOUND]) {
                // One table that cannot be read must not hide the commits to all others.
                Err(error @ (Error::Corrupt(_) | Error::Damaged { .. })) => {
                    tracing::warn!(table = %name, %error, "cannot watch a table");
                    Ok(())
                }
                loaded => loaded.map(drop),
            })?;
            *next_poll = Instant::now() + LEAST_PAUSE.max(began.elapsed() * PAUSE_FACTOR);
        }
        let seen = self.seen();
        let tables = seen.values().map(|seen| &seen.table).filter(|table| !is_placeholder(table));
        Ok(tables.map(|table| (table.name.clone(), table.pointer.clone())).collect())
    }

    fn current(&self, table: &TableName) -> Result<Option<Current>> {
        Ok(self.find(table)?.map(|table| Current { pointer: table.pointer, metadata: Some(table.metadata) }))
    }

    fn stage(&self, table: &TableName, wish: Option<&str>) -> Result<Staged> {
        stage_table(self, table, wish)
    }

    fn reserve(&self, table: &TableName, wish: &str) -> Result<Option<Site>> {
        placeholder::reserve(self, table, wish)
    }

    fn is_reserved(&self, table: &TableName) -> Result<bool> {
        Ok(self.load_any(table, &[StatusCode::NOT_FOUND])?.as_ref().is_some_and(is_placeholder))
    }

    fn locations(&self) -> Option<Arc<TableLocations>> {
        Some(self.locations.clone())
    }

    fn register(&self, tables: &mut [Table]) -> Result<bool> {
        create_all(self, tables)
    }

    fn commit(&self, proposal: &Proposal) -> Result<CommitOutcome> {
        let (base, mut request) = (proposal.base, requests::commit(proposal)?);
        let mut outcome = match self.commit_once(base, &request) {
            Err(Error::Invalid(_)) if requests::keep_old_shapes(&mut request) => self.commit_once(base, &request)?,
            outcome => outcome?,
        };
        for attempt in 1..COMMIT_ATTEMPTS {
            if !matches!(outcome, CommitOutcome::Unknown(_)) {
                break;
            }
            thread::sleep(Duration::from_millis(200) * attempt);
            // Should the first try still arrive, the requirements let only one of the two add its snapshot. So a
            // refusal now says nothing about the first.
            if self.has_moved(base).unwrap_or(true) {
                break;
            }
            if let Ok(committed @ CommitOutcome::Committed(_)) = self.commit_once(base, &request) {
                outcome = committed;
            }
        }
        Ok(outcome)
    }

    fn rename(&self, from: &TableName, to: &TableName) -> Result<bool> {
        ensure_namespace(self, to.namespace())?;
        let request = json!({"source": requests::identifier(from), "destination": requests::identifier(to)});
        let response = self.client.post(&self.routes.at(&["tables", "rename"]), Repeat::IfUndone, &request)?;
        self.seen().remove(from);
        if matches!(response.status.as_u16(), 404 | 409) {
            Ok(false)
        } else {
            self.client.accept(&response).map(|()| true)
        }
    }

    fn unregister(&self, tables: &[TableName]) -> Result<()> {
        unregister(self, tables)
    }

    fn namespaces(&self) -> Result<Vec<String>> {
        all_namespaces(self)
    }

    fn namespace(&self, namespace: &str) -> Result<Option<HashMap<String, String>>> {
        properties(self, namespace)
    }

    fn put_namespace(&self, namespace: &str, properties: &HashMap<String, String>) -> Result<()> {
        set_properties(self, namespace, properties)
    }

    fn drop_namespace(&self, namespace: &str) -> Result<bool> {
        match self.delete(&self.routes.namespace(namespace, &[]))? {
            response if response.status == StatusCode::CONFLICT => Ok(false),
            response => self.client.accept(&response).map(|()| true),
        }
    }
}

//! The publication, which says whose changes the server sends. ziplake alters only one that it has created.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use itertools::Itertools;
use serde::Deserialize;

use super::catalog::OUR_COMMENT;
use super::client::{Failure, quoted};
use super::definition::Definition;
use super::server::Server;
use crate::Result;
use crate::database::{Plan, Readiness, SourceTable};
use crate::running::lock;

const LOCK_NOT_AVAILABLE: &str = "55P03";
/// Changing a publication waits for a vacuum or a migration of the table, though not for its readers and writers.
const IMPATIENT: &str = "SET LOCAL lock_timeout = '100ms'; SET LOCAL synchronous_commit = local";
/// An automatic vacuum gives way only to who has waited for `deadlock_timeout`, a second by default.
const PATIENT: &str = "SET LOCAL lock_timeout = '1500ms'; SET LOCAL synchronous_commit = local";

/// It starts empty: `FOR ALL TABLES` needs a superuser, and makes updates fail on every table that has no key.
pub(super) fn create(server: &Server) -> Result<()> {
    let name = quoted(&server.publication);
    let generated = if server.facts.version >= 180_000 { ", publish_generated_columns = stored" } else { "" };
    tracing::info!("creating the publication {name}");
    let create = format!("CREATE PUBLICATION {name} WITH (publish_via_partition_root = true{generated})");
    server.query(&format!("{create}; COMMENT ON PUBLICATION {name} IS '{OUR_COMMENT}'")).map(drop)
}

/// Takes out the tables that are not `kept`. Among them may be one that has lost its key, whose updates fail until then.
pub(super) fn release_all_but(
    server: &Server,
    tables: &[Arc<SourceTable<Definition>>],
    kept: &HashSet<&str>,
) -> Result<()> {
    for table in tables.iter().filter(|table| table.definition.membership.is_some() && !kept.contains(&table.id[..])) {
        let (publication, rows) = (quoted(&server.publication), table.definition.rows_sql());
        match server.try_query(&format!("{IMPATIENT}; ALTER PUBLICATION {publication} DROP TABLE {rows}")) {
            Ok(_) => tracing::info!("took {} out of the publication", table.full_name()),
            Err(refusal @ Failure::Server { .. }) => {
                tracing::warn!("{} stays in the publication for now: {refusal}", table.full_name())
            }
            Err(failure) => return Err(server.failed(failure)),
        }
    }
    Ok(())
}

/// Publishes tables, and waits out the transactions that were writing to them by then.
///
/// The log lacks what such a transaction had already written, and a snapshot lacks it until it has committed.
#[derive(Default)]
pub(super) struct Publisher {
    /// For each published table, by its membership: the transactions that it still waits for.
    awaited: Mutex<HashMap<(String, u32), HashSet<String>>>,
}

#[derive(Deserialize)]
struct Writer {
    /// None where the server cannot tell which tables it writes to.
    relation: Option<u32>,
    transaction: String,
}

impl Publisher {
    pub fn prepare(&self, server: &Server, plans: &[Plan<Definition>]) -> Result<Vec<Readiness>> {
        let (mut awaited, mut lock_timeout) = (lock(&self.awaited), PATIENT);
        let writers = writers(server)?;
        let mut readiness = Vec::new();
        for Plan { source, .. } in plans {
            let Some(membership) = source.definition.membership else {
                let added = add(server, &source.definition, lock_timeout)?;
                // Only the first table that is locked may hold the log up for long.
                lock_timeout = if added.is_ok() { lock_timeout } else { IMPATIENT };
                readiness.push(added.map_or_else(
                    |readiness| readiness,
                    |()| Readiness::Waiting("PostgreSQL's catalog to show the table in the publication".to_owned()),
                ));
                continue;
            };
            let table = &source.definition.present;
            let writes_to_it = |oid: u32| oid == table.oid || table.leaves.iter().any(|leaf| leaf.oid == oid);
            let now = writers
                .iter()
                .filter(|writer| writer.relation.is_none_or(writes_to_it))
                .map(|writer| &writer.transaction);
            let awaited =
                awaited.entry((source.id.clone(), membership)).or_insert_with(|| now.clone().cloned().collect());
            *awaited = now.filter(|transaction| awaited.contains(*transaction)).cloned().collect();
            readiness.push(match awaited.iter().sorted().next() {
                Some(transaction) => Readiness::Waiting(format!("the transaction of {transaction} to end")),
                None => Readiness::Ready,
            });
        }
        Ok(readiness)
    }
}

fn add(server: &Server, table: &Definition, lock_timeout: &str) -> Result<std::result::Result<(), Readiness>> {
    let add =
        format!("{lock_timeout}; ALTER PUBLICATION {} ADD TABLE {}", quoted(&server.publication), table.rows_sql());
    match server.try_query(&add) {
        Ok(_) => Ok(Ok(())),
        Err(failure) if failure.code() == LOCK_NOT_AVAILABLE => {
            Ok(Err(Readiness::Waiting("a vacuum or a migration to end".to_owned())))
        }
        Err(refusal @ Failure::Server { .. }) => {
            Ok(Err(Readiness::Refused(format!("it cannot be published: {refusal}"))))
        }
        Err(failure) => Err(server.failed(failure)),
    }
}

/// A standby knows only which of its primary's transactions may be running: those from its snapshot's `xmin` on.
fn writers(server: &Server) -> Result<Vec<Writer>> {
    server.records(if server.facts.is_standby {
        "SELECT NULL AS relation, 'xid ' || xid AS transaction FROM pg_current_snapshot() s, \
         generate_series(pg_snapshot_xmin(s)::text::int8, least(pg_snapshot_xmax(s)::text::int8, pg_snapshot_xmin(s)::text::int8 + 100000) - 1) xid"
    } else {
        "SELECT relation::int8, coalesce('process ' || pid, 'a prepared commit') || ' (' || virtualtransaction || ')' AS transaction \
         FROM pg_locks WHERE mode = 'RowExclusiveLock' AND granted \
         AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    })
}

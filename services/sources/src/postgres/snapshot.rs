//! One state of the database, which several connections read at once, each a range of a table's pages.
//!
//! It is an ordinary exported snapshot, and not one of a new slot: that would need a second slot, and would wait for
//! every running transaction. The log's transactions are held against it by their ids.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::catalog::CatalogReader;
use super::client::{Connection, Failure, literal, quoted};
use super::copy::{CopiedRows, Interruption, expression};
use super::definition::Definition;
use super::lsn::{Lsn, Transaction, WalPosition};
use super::server::{NOW, Now, Server, as_json};
use super::values::Kind;
use crate::database::{Chunk, Plan, Snapshot, Spool, Stamp, in_parallel};
use crate::running::lock;
use crate::{Error, Result};

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const MOST_READERS: usize = 4;
/// A smaller range is not worth a connection.
const LEAST_RANGE_BYTES: u64 = 4 << 20;
/// For each range. Rows beyond this wait in a temporary file.
const RANGE_MEMORY: usize = 32 << 20;
/// The SQLSTATEs for a table, a schema and a column that do not exist.
const UNDEFINED: [&str; 3] = ["42P01", "3F000", "42703"];

#[derive(Deserialize)]
struct Exported {
    name: String,
    /// Of the transactions: all before `xmin` had ended, none from `xmax` on had, and of those between all but `running`.
    xmin: u64,
    xmax: u64,
    running: Vec<u64>,
    #[serde(flatten)]
    now: Now,
}

pub(super) struct PostgresSnapshot<'a, 's> {
    server: &'a Server<'s>,
    catalog: &'a CatalogReader,
    exported: Exported,
    /// How far a standby had replayed before. It shows transactions in the order of the log.
    replayed: Lsn,
    end: WalPosition,
    /// The snapshot lasts as long as this one's transaction.
    _holder: Mutex<Connection<'s>>,
    idle: Mutex<Vec<Connection<'s>>>,
}

/// Where a table's next chunk starts.
#[derive(Serialize, Deserialize)]
struct Rest {
    page: u64,
    /// Pages mean nothing in other files.
    files: BTreeMap<u32, u32>,
    /// Of the snapshot under which the pages before were read.
    snapshot: String,
    xmin: u64,
}

#[derive(Deserialize)]
struct Size {
    pages: u64,
    page_bytes: u64,
    /// Of the values that are stored apart from their rows.
    large_bytes: u64,
}

impl<'a, 's> PostgresSnapshot<'a, 's> {
    pub fn take(server: &'a Server<'s>, catalog: &'a CatalogReader) -> Result<Self> {
        let replayed = Lsn(server.record::<Now>(NOW)?.flushed);
        let query = as_json(&format!(
            "{NOW}, pg_export_snapshot() AS name, pg_snapshot_xmin(s)::text::int8 AS xmin, pg_snapshot_xmax(s)::text::int8 AS xmax, \
             ARRAY(SELECT pg_snapshot_xip(s)::text::int8) AS running FROM pg_current_snapshot() s"
        ));
        let mut holder = server.connect(false).map_err(|failure| server.failed(failure))?;
        let rows = holder.query(&format!("{BEGIN}; {query}")).map_err(|failure| server.failed(failure))?;
        let exported: Exported = server.parse(rows)?.pop().ok_or_else(|| server.error("it gave no snapshot"))?;
        let end = server.end_of_log(&exported.now, true)?;
        Ok(PostgresSnapshot {
            server,
            catalog,
            exported,
            replayed,
            end,
            _holder: Mutex::new(holder),
            idle: Mutex::default(),
        })
    }

    /// Runs `work` under the snapshot, with the table locked against migrations. None if one has come before.
    ///
    /// The lock is taken for each piece of work, so a migration waits no longer than that. But an old snapshot finds no
    /// rows in a table that has since been rewritten or truncated, which only the present catalog can tell.
    fn with_table<T>(
        &self,
        plan: &Plan<Definition>,
        work: impl FnOnce(&mut Connection) -> std::result::Result<T, Failure>,
    ) -> Result<Option<T>> {
        let (server, planned) = (self.server, &plan.source.definition);
        let idle = lock(&self.idle).pop();
        let mut connection =
            idle.map_or_else(|| server.connect(false), Ok).map_err(|failure| server.failed(failure))?;
        let (name, rows) = (literal(&self.exported.name), planned.rows_sql());
        // Unlike LOCK TABLE, a query needs only the right to read some column.
        match connection.query(&format!("{BEGIN}; SET TRANSACTION SNAPSHOT {name}; SELECT FROM {rows} LIMIT 0")) {
            Err(failure) if UNDEFINED.contains(&failure.code()) => return Ok(None),
            locked => locked.map_err(|failure| server.refused(failure))?,
        };
        let catalog = self.catalog.read(server)?;
        if !catalog.table(planned.present.oid).is_some_and(|now| reads_alike(planned, &now.definition)) {
            return Ok(None);
        }
        let done = work(&mut connection).map_err(|failure| server.refused(failure))?;
        if connection.query("COMMIT").is_ok() {
            lock(&self.idle).push(connection);
        }
        Ok(Some(done))
    }

    /// Of the table, or of each of its partitions.
    fn sizes(&self, plan: &Plan<Definition>) -> Result<Option<Vec<Size>>> {
        let oids = plan.source.definition.files.keys().join(",");
        let query = as_json(&format!(
            "SELECT coalesce(pg_relation_size(oid), 0) / page_bytes AS pages, page_bytes, \
             coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0) AS large_bytes \
             FROM pg_class, CAST(current_setting('block_size') AS int8) page_bytes WHERE oid = ANY ('{{{oids}}}')"
        ));
        self.with_table(plan, |connection| connection.query(&query))?.map(|rows| self.server.parse(rows)).transpose()
    }

    fn read_where(&self, plan: &Plan<Definition>, condition: &str, stamp: Stamp) -> Result<Chunk> {
        let (definition, destination) = (&plan.source.definition, &plan.destination);
        let stored = definition.columns.iter().filter(|column| !destination.excludes(&column.name));
        let columns: Vec<(String, Kind)> = stored
            .map(|column| (column.name.clone(), column.present.kind.or_text(destination.wants_text(&column.name))))
            .collect();
        let list = columns.iter().map(|(name, kind)| expression(name, *kind)).join(", ");
        let copy =
            format!("COPY (SELECT {list} FROM {} WHERE {condition}) TO STDOUT (FORMAT binary)", definition.rows_sql());

        let (mut rows, mut interruption) = (CopiedRows::new(&columns, stamp, Spool::within(RANGE_MEMORY)), None);
        let copied = self.with_table(plan, |connection| {
            connection.copy_out(&copy, |piece| rows.push(piece).map_err(|cause| interruption = Some(cause)).is_ok())
        });
        match interruption {
            Some(Interruption::NeedsText(column)) => Ok(Chunk::NeedsText(column)),
            Some(Interruption::Failed(error)) => Err(error),
            None if copied?.is_none() => Ok(Chunk::Altered),
            None => Ok(Chunk::Rows { rows: rows.rows, spool: rows.finish()?, rest: None, share: 1.0 }),
        }
    }
}

/// Whether a query that was made for one definition gives the same rows under the other.
fn reads_alike(planned: &Definition, now: &Definition) -> bool {
    let has_column = |column: &super::definition::Column| {
        now.column(column.number).is_some_and(|now| (&now.name, now.type_oid) == (&column.name, column.type_oid))
    };
    planned.present.sql_name == now.present.sql_name
        && planned.files.iter().all(|(oid, file)| now.files.get(oid) == Some(file))
        && planned.columns.iter().all(has_column)
}

/// A range of pages applies to each partition, so the rows are found in any order of their columns.
fn within(pages: Range<u64>) -> String {
    format!("ctid >= '({},0)' AND ctid < '({},0)'", pages.start, pages.end)
}

impl Snapshot<WalPosition, Definition> for PostgresSnapshot<'_, '_> {
    fn time(&self) -> i64 {
        self.exported.now.time
    }

    fn end(&self) -> &WalPosition {
        &self.end
    }

    fn shows(&self, transaction: &Transaction) -> bool {
        let Exported { xmax, running, now, .. } = &self.exported;
        if now.is_standby {
            return transaction.commit < self.replayed;
        }
        // The log has only the low half of an id.
        let is_older = transaction.xid.wrapping_sub(*xmax as u32).cast_signed() < 0;
        is_older && !running.iter().any(|&xid| xid as u32 == transaction.xid)
    }

    fn has_duplicates(&self, plan: &Plan<Definition>) -> Result<bool> {
        let key = plan.destination.key.iter().map(|column| quoted(column)).join(", ");
        let rows = plan.source.definition.rows_sql();
        let query = format!("SELECT FROM {rows} WHERE num_nulls({key}) = 0 GROUP BY {key} HAVING count(*) > 1 LIMIT 1");
        Ok(self.with_table(plan, |connection| connection.query(&query))?.is_some_and(|rows| !rows.is_empty()))
    }

    fn read(&self, plan: &Plan<Definition>, after: Option<&str>, bytes: u64, stamp: Stamp) -> Result<Chunk> {
        let Some(sizes) = self.sizes(plan)? else { return Ok(Chunk::Altered) };
        let files = &plan.source.definition.files;
        let after =
            after.and_then(|text| serde_json::from_str::<Rest>(text).ok()).filter(|after| after.files == *files);
        let (first, all) =
            (after.as_ref().map_or(0, |after| after.page), sizes.iter().map(|size| size.pages).max().unwrap_or(0));
        // What a page of every partition that has it stands for, with its share of the large values.
        let of_page = |size: &Size| size.page_bytes + size.large_bytes / size.pages;
        let step_bytes = sizes.iter().filter(|size| size.pages > first).map(of_page).sum::<u64>().max(1);
        let end = first.saturating_add((bytes / step_bytes).max(1)).min(all.max(first));

        let readers = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_READERS);
        let ranges = ((end - first) * step_bytes / LEAST_RANGE_BYTES).clamp(1, readers as u64);
        let boundary = |range: u64| first + (end - first) * range / ranges;
        let mut conditions = (0..ranges).map(|range| within(boundary(range)..boundary(range + 1))).collect_vec();
        // Between two snapshots, an update may have moved a row from the unread pages to those that were read. The log
        // has it, but without the large values that it left alone.
        if let Some(earlier) = after.filter(|after| after.snapshot != self.exported.name)
            && sizes.iter().any(|size| size.large_bytes > 0)
        {
            conditions.push(format!("{} AND age(xmin) <= age('{}'::xid)", within(0..first), earlier.xmin as u32));
        }

        let (mut all_rows, mut count) = (Spool::default(), 0);
        for chunk in in_parallel(conditions, readers, |condition| self.read_where(plan, &condition, stamp)) {
            match chunk? {
                Chunk::Rows { spool, rows, .. } => {
                    all_rows.extend(spool);
                    count += rows;
                }
                interrupted => return Ok(interrupted),
            }
        }
        let rest =
            Rest { page: end, files: files.clone(), snapshot: self.exported.name.clone(), xmin: self.exported.xmin };
        let rest = (end < all)
            .then(|| serde_json::to_string(&rest))
            .transpose()
            .map_err(|error| Error::Failed(error.to_string()))?;
        let pages_before = |page: u64| sizes.iter().map(|size| size.pages.min(page)).sum::<u64>().max(1) as f64;
        Ok(Chunk::Rows { spool: all_rows, rows: count, rest, share: pages_before(end) / pages_before(all) })
    }
}

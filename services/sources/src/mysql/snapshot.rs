//! One state of all the tables that are to be loaded, read in one transaction.

use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use ziplake_engine::source::{LoggedChange, Op};

use super::cursor::{Cursor, LoggedTransaction};
use super::definition::Definition;
use super::pages::PageKey;
use super::position::Position;
use super::schema::Schema;
use super::server::Server;
use super::stored_shape::{BATCH_BYTES, StoredRows};
use super::transaction::{ReadTransaction, hold_writers};
use crate::database::{Chunk, Plan, Snapshot, Spool, Stamp};
use crate::running::lock;
use crate::{Error, Result};

/// A transaction is in the binlog a moment before snapshots show it.
const ATTEMPTS: u32 = 600;
const ATTEMPT_PAUSE: Duration = Duration::from_millis(50);
/// A chunk's pages start small, as the size of its rows is not known yet, and double.
const FIRST_PAGE_ROWS: u64 = 500;
const MOST_PAGE_ROWS: u64 = 100_000;
const CHUNK_MEMORY: usize = 32 << 20;

pub(super) struct MysqlSnapshot<'a> {
    reading: Mutex<ReadTransaction<'a>>,
    /// It shows every transaction on its tables before this.
    shown: Position,
    end: Cursor,
    time: i64,
    /// Called when a table is found altered.
    on_altered: Box<dyn Fn() + Send + Sync + 'a>,
}

/// Where a table's next chunk starts.
#[derive(Default, Serialize, Deserialize)]
struct Rest {
    after: Vec<Vec<u8>>,
    rows_before: u64,
}

impl<'a> MysqlSnapshot<'a> {
    /// It shows all that has been `read` from the binlog.
    pub fn take(
        (server, schema): (&'a Server, &'a Schema),
        plans: &[Plan<Definition>],
        read: Option<&Position>,
        on_altered: impl Fn() + Send + Sync + 'a,
    ) -> Result<MysqlSnapshot<'a>> {
        let (mut reading, mut outside) = (ReadTransaction::connect(server, schema)?, server.connect()?);
        for _ in 0..ATTEMPTS {
            // MySQL does not say where a snapshot stands, only what has surely committed before it.
            let committed = match (server.settings.is_mariadb, server.settings.has_gtids) {
                (true, _) => Position::default(),
                (false, true) => Position { gtids: server.end(&mut outside)?.gtids, ..Position::default() },
                (false, false) => {
                    let logged = server.end(&mut outside)?;
                    for plan in plans {
                        // A lock that was to be had just now may still time out, which is no fault of its table.
                        hold_writers(server, schema, &mut outside, &plan.source.name)
                            .map_err(|error| Error::Failed(error.to_string()))?;
                    }
                    server.run(&mut outside, "UNLOCK TABLES").map(|()| logged)?
                }
            };
            let exact = reading.begin()?;
            let end = exact.clone().map_or_else(|| server.end(&mut outside), Ok)?;
            let shown = exact.unwrap_or(committed);
            if read.is_none_or(|read| shown.includes(read) || read.gtids.is_none() && shown.gtids.is_some()) {
                let (time, on_altered) = (server.now(&mut outside)?, Box::new(on_altered));
                server.close(outside)?;
                return Ok(MysqlSnapshot { reading: Mutex::new(reading), shown, end: end.into(), time, on_altered });
            }
            server.pause(ATTEMPT_PAUSE)?;
        }
        Err(server.failure("its snapshots stay behind its binlog position, even after several attempts"))
    }

    /// Runs `work` while the table is locked against migrations. None if one has come since it was planned.
    fn with_table<T>(
        &self,
        plan: &Plan<Definition>,
        work: impl FnOnce(&mut ReadTransaction) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut reading = lock(&self.reading);
        let is_as_planned =
            reading.lock(&plan.source.name)?.is_some_and(|now| now.signature() == plan.source.definition.signature);
        let done = is_as_planned.then(|| work(&mut reading)).transpose();
        reading.unlock()?;
        if !is_as_planned {
            (self.on_altered)();
        }
        done
    }
}

impl Snapshot<Cursor, Definition> for MysqlSnapshot<'_> {
    fn time(&self) -> i64 {
        self.time
    }

    fn end(&self) -> &Cursor {
        &self.end
    }

    fn shows(&self, logged: &LoggedTransaction) -> bool {
        self.shown.includes_transaction(&logged.server, &logged.transaction)
    }

    fn has_duplicates(&self, plan: &Plan<Definition>) -> Result<bool> {
        Ok(self.with_table(plan, |reading| reading.has_duplicates(&plan.source.name, &plan.destination.key))?
            == Some(true))
    }

    fn read(&self, plan: &Plan<Definition>, after: Option<&str>, bytes: u64, stamp: Stamp) -> Result<Chunk> {
        let table = &plan.source.definition.table;
        let (mut rows, mut expressions) = StoredRows::of_query(table, &plan.destination)?;
        let page_key = PageKey::of(table, &plan.destination);
        expressions.extend(page_key.iter().flat_map(PageKey::expressions));
        let Rest { mut after, rows_before } =
            after.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();

        let (mut spool, mut count, mut read_bytes) = (Spool::within(CHUNK_MEMORY), 0, 0);
        let mut page_rows = FIRST_PAGE_ROWS;
        let is_last = loop {
            let clauses = page_key.as_ref().map(|key| key.clauses(&after, page_rows)).unwrap_or_default();
            let count_before = count;
            let take = |mut row| {
                if let Some(key) = &page_key {
                    after = key.values_in(&mut row);
                }
                count += 1;
                read_bytes += rows.push(LoggedChange::new(Op::Upsert, stamp.time, stamp.position), row) as u64;
                if rows.bytes >= BATCH_BYTES { spool.push(rows.take_batch()?) } else { Ok(()) }
            };
            if self.with_table(plan, |reading| reading.select(&table.name, (&expressions, &clauses), take))?.is_none() {
                return Ok(Chunk::Altered);
            }
            let is_last = page_key.is_none() || count - count_before < page_rows;
            if is_last || read_bytes >= bytes {
                break is_last;
            }
            let rows_left = (bytes - read_bytes) / (read_bytes / count).max(1) + 1;
            page_rows = MOST_PAGE_ROWS.min(2 * page_rows).min(rows_left);
        };
        spool.push(rows.take_batch()?)?;

        let rest = Rest { after, rows_before: rows_before + count };
        let share = if is_last { 1.0 } else { (rest.rows_before as f64 / table.estimated_rows as f64).min(0.99) };
        let rest = (!is_last).then(|| serde_json::to_string(&rest)).transpose().map_err(|error| error.to_string())?;
        Ok(Chunk::Rows { spool, rows: count, rest, share })
    }
}

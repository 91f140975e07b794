//! The log store: rows in the catalog's database, which hold a log's newest events until a commit flushes them to it.
//!
//! A row is inserted and read only while its log is at a known version, and is deleted by the commit that flushes it.
//! So each event is in the log or in the log store, and never in both or in neither.

use std::collections::BTreeMap;

use crate::{Result, Table, TableName};

/// On a log that has used the log store: [`OPEN`] or [`CLOSED`].
pub const STATE: &str = "ziplake.state.log-store";
/// The log store may take events for this log.
pub const OPEN: &str = "open";
/// It takes no more, but may still hold some.
pub const CLOSED: &str = "closed";
/// On the log: the arrival of the last row that was flushed.
pub const FLUSHED: &str = "ziplake.state.flushed";

/// In the configuration of a REST catalog that flushes a log whenever a ziplake loads it.
pub const FLUSHES_ON_LOAD: &str = "ziplake.flushes-on-load";

/// Some events of one log.
#[derive(Debug, Clone)]
pub struct Row {
    /// That of the first event. It identifies the row, and orders the rows of a log.
    pub arrival: i64,
    pub content: Vec<u8>,
}

/// The rows of all logs, as a catalog keeps them.
pub trait LogRows: Send + Sync {
    /// Must come before the first insert.
    fn set_up(&self) -> Result<()>;

    /// Inserts a row for each log, durably. Inserts none, and returns false, if a log is no longer at the version that
    /// is given, or has a row with that arrival. After an error, either all rows or none are there.
    fn insert(&self, rows: &[(&Table, Row)]) -> Result<bool>;

    /// The log's rows after an arrival, in order. None if the log is no longer at this version.
    fn rows_after(&self, log: &Table, arrival: i64) -> Result<Option<Vec<Row>>>;

    /// For each log that has rows, the arrival of the last.
    fn last_arrivals(&self) -> Result<BTreeMap<TableName, i64>>;
}

/// The arrival up to which a log's rows must be deleted, in one transaction with its commit from `base` to `next`.
pub fn rows_to_delete(base: &Table, next: &Table) -> Option<i64> {
    // Rows that are there before a log first opens are those of a namesake, which another engine has dropped.
    if base.text(STATE).is_none() && next.text(STATE).is_some() {
        return Some(i64::MAX);
    }
    next.text(FLUSHED).filter(|&flushed| Some(flushed) != base.text(FLUSHED))?.parse().ok()
}

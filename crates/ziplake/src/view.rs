//! Reading a table.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use ziplake_engine::{Changes, Found, Join, Key, Sink, Time};
use ziplake_sql::Scan;

use crate::error::{Error, Result};
use crate::input::Input;

/// One consistent state of a table: its history, with the events that are not zipped yet folded in.
///
/// It never changes, and never asks the catalog. Cheap to clone.
#[derive(Clone)]
pub struct View {
    pub(crate) inner: ziplake_engine::View,
}

/// One version.
#[derive(Debug, Clone)]
pub struct Row(ziplake_engine::Row);

impl Row {
    /// The version where it lies, without a copy: a batch with the columns of [`View::schema`], and its
    /// row there. The batch's other rows mean nothing.
    pub fn in_place(&self) -> (&RecordBatch, usize) {
        self.0.in_place()
    }

    /// The version as a batch of one row.
    pub fn to_batch(&self) -> RecordBatch {
        self.0.to_batch()
    }

    /// As [`write_json`](crate::write_json) writes it, without the line's end.
    pub fn to_json(&self) -> Result<String> {
        self.0.to_json().map_err(Error)
    }
}

impl View {
    /// The source's columns, the two of validity, and `is_deleted` if deletes are flagged.
    pub fn schema(&self) -> SchemaRef {
        self.inner.schema()
    }

    /// The names of the columns that identify a row, in the order that [`View::key`] takes their values.
    pub fn key_columns(&self) -> Vec<String> {
        self.inner.key_columns()
    }

    /// The names that `valid_from` and `valid_to` have in this table.
    pub fn valid_columns(&self) -> [String; 2] {
        self.inner.valid_columns()
    }

    /// Reads RFC 3339, `2025-03-01 08:00:00` or `2025-03-01`; without an offset, in the table's time zone.
    pub fn time(&self, text: &str) -> Result<Time> {
        self.inner.time(text).map_err(Error)
    }

    /// Reads one value for each key column; binary ones as hex.
    pub fn key(&self, parts: &[&str]) -> Result<Key> {
        self.inner.key(parts).map_err(Error)
    }

    /// The same state, read without the sidecars.
    pub fn without_index(&self) -> View {
        View { inner: self.inner.without_index() }
    }

    /// The same state as it was known at a time: every read gives the history of only the events that were committed
    /// by then, under the table's present columns and rules. The counts, the watermark and the latest event stay those
    /// of the stored table.
    ///
    /// Fails if `ziplake.retain.changes` has taken away what that needs. Such a view cannot scan a snapshot.
    pub fn known_at(&self, time: Time) -> Result<View> {
        Ok(View { inner: self.inner.known_at(time).map_err(Error)? })
    }

    /// The key's version at a time, or its open version.
    pub fn get(&self, key: &Key, at: Option<Time>) -> Result<Option<Row>> {
        Ok(self.inner.get(key, at).map_err(Error)?.map(Row))
    }

    /// Every version of a key, oldest first, with the pieces of a monthly rollover joined.
    pub fn history(&self, key: &Key) -> Result<RecordBatch> {
        self.inner.history(key).map_err(Error)
    }

    /// Many lookups at once: one array for each key column, and one of times. Any type that converts will do, text
    /// too. A null time, or none, asks for the open version.
    pub fn lookup(&self, keys: &[ArrayRef], at: Option<&ArrayRef>) -> Result<Found> {
        self.inner.lookup(keys, at).map_err(Error)
    }

    /// Gives `sink` the rows, in no particular order.
    pub fn scan(&self, scan: &Scan, sink: &mut dyn Sink) -> Result<()> {
        ziplake_sql::scan(&self.inner, scan, sink).map_err(Error)
    }

    /// A row for each key that differs between two times, in key order, with `_change`: `insert`, `update` or `delete`.
    pub fn diff(&self, from: Time, to: Time, sink: &mut dyn Sink) -> Result<()> {
        self.inner.diff(from, to, sink).map_err(Error)
    }

    /// About `limit` events that were committed after the cursor `after`; 0 is the start of the log.
    pub fn changes(&self, after: u64, limit: usize) -> Result<Changes> {
        self.inner.changes(after, limit).map_err(Error)
    }

    /// How many data files a read may have to consider: the history's, and the log's that are not zipped yet.
    pub fn files(&self) -> u64 {
        self.inner.files()
    }

    /// How many events of the log are not zipped yet.
    pub fn pending_events(&self) -> u64 {
        self.inner.pending_events()
    }

    /// How many of the zipped events were put in the order of their source's log, against their times.
    pub fn reordered_events(&self) -> u64 {
        self.inner.reordered_events()
    }

    /// The time up to which the zipped history is taken to be complete.
    pub fn watermark(&self) -> Option<Time> {
        self.inner.watermark()
    }

    /// The time of the latest event that is zipped.
    pub fn latest_event(&self) -> Option<Time> {
        self.inner.latest_event()
    }
}

/// Joins.
impl View {
    /// Gives `sink` the facts in their order, each with its columns and then the table's other than the key. Where a
    /// name is taken, the table's column gets the table's name before its own.
    pub fn join(&self, facts: &[Input], join: &Join, sink: &mut dyn Sink) -> Result<()> {
        ziplake_engine::join(&self.inner, &Input::inner(facts), join, sink).map_err(Error)
    }
}

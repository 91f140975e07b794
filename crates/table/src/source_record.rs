//! How far a source with many tables has come, as a whole.
//!
//! The record is a property of an Iceberg table without rows, `NAMESPACE.SOURCE__source`. It commits after the tables
//! that took events, so the tables that took none need no commit to be known as complete.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use ziplake_lake::{Error, Lake, Result, Table, TableName};

use crate::{View, Zipper, property};

pub const SOURCE_SUFFIX: &str = "__source";
/// Starts the reason why a table is behind, if a fault has parked it. A colon and the cause follow.
pub const PARKED: &str = "parked";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceRecord {
    pub source: String,
    /// For people.
    pub position: String,
    /// The tables in `current` have every transaction up to this time, in microseconds. Later ones get later times.
    pub complete_through: Option<i64>,
    /// How much of its log the database keeps for this source, if it keeps any.
    pub retained_bytes: Option<u64>,
    pub current: BTreeSet<String>,
    /// The source's other tables, each with the reason why it is not current.
    pub behind: BTreeMap<String, String>,
    /// By table: the columns that the source leaves out. No input has them, so the table's own rules do not name them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub excluded_columns: BTreeMap<String, Vec<String>>,
    /// What the source needs in order to go on.
    pub progress: serde_json::Value,
}

impl SourceRecord {
    pub fn of(table: &Table) -> Result<Option<SourceRecord>> {
        let record = table.text(property::SOURCE_RECORD).map(serde_json::from_str).transpose();
        record.map_err(|error| Error::damaged(&table.pointer, error))
    }

    pub fn find(lake: &Lake, name: &TableName) -> Result<Option<SourceRecord>> {
        lake.find(name)?.map_or(Ok(None), |table| SourceRecord::of(&table))
    }

    /// The record of the source that last wrote to a table's log.
    pub fn behind(lake: &Lake, log: &Table) -> Result<Option<SourceRecord>> {
        log.text(property::FOLLOWS).map_or(Ok(None), |name| SourceRecord::find(lake, &name.parse()?))
    }

    /// The tables that a fault has parked, each with its cause.
    pub fn parked(&self) -> impl Iterator<Item = (&str, &str)> {
        self.behind
            .iter()
            .filter_map(|(table, reason)| Some((&table[..], reason.strip_prefix(PARKED)?.strip_prefix(": ")?)))
    }

    pub fn is_detached(&self) -> bool {
        self.progress["is_detached"] == true
    }

    /// The time through which one of the source's tables has every transaction, unless it is behind. A source that is
    /// detached says nothing of what its tables have taken since.
    pub fn complete_for(&self, table: &str) -> Option<i64> {
        self.complete_through.filter(|_| self.current.contains(table) && !self.is_detached())
    }

    /// The watermark of one of the source's tables, whose `view` must be no older than this record.
    pub fn watermark(&self, view: &View) -> Result<Option<i64>> {
        let zipper = view.zipper();
        let complete = self.complete_through.filter(|_| self.current.contains(&zipper.name().to_string()));
        let before_pending = view.pending().iter().map(|file| file.span.0.saturating_sub(1));
        let zipped = complete.map(|complete| before_pending.fold(complete, i64::min));
        let lateness = SourceRecord::lateness(zipper)?;
        Ok(zipped.map(|zipped| zipped.saturating_sub(lateness)).max(zipper.watermark()?))
    }

    /// The source knows that nothing earlier is to come, so only a lateness that the user has set counts.
    pub fn lateness(zipper: &Zipper) -> Result<i64> {
        if zipper.history.text(property::LATENESS).is_some() { zipper.lateness() } else { Ok(0) }
    }
}

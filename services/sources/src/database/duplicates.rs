//! Notices two rows under one key, where the key is a configured one that the database does not enforce.
//!
//! The history holds one row for each key, so the second would silently replace the first, and the delete of either
//! would end both.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::row::{RowConverter, SortField};
use ziplake_engine::View;
use ziplake_engine::source::{self, Kind, LoggedColumns, Op};

/// Beyond so many keys between two commits, the database is asked instead.
const MOST_KEYS: usize = 2_000_000;

/// Counts the rows under each key that has changed since the table's last commit.
pub(super) struct RowCounts {
    committed: View,
    counts: HashMap<Box<[u8]>, i64>,
    /// Whether the table has been emptied since.
    is_truncated: bool,
    /// The keys that have got a second row in the latest transaction, which may yet take one away, and its time.
    shared: Vec<Box<[u8]>>,
    time: i64,
    has_duplicates: bool,
}

impl RowCounts {
    /// None if the table keeps deleted rows open, so that it cannot tell which keys have a row.
    pub fn after(committed: View) -> Option<RowCounts> {
        let (counts, shared) = (HashMap::new(), Vec::new());
        (source::rule(&committed, "on-delete") != "ignore").then_some(RowCounts {
            committed,
            counts,
            is_truncated: false,
            shared,
            time: 0,
            has_duplicates: false,
        })
    }

    /// Inserts and key changes must have their kinds.
    pub fn push(&mut self, batch: &RecordBatch, key: &[String]) {
        // What cannot be counted is left to the database's own check too.
        if self.has_duplicates || self.counts.len() > MOST_KEYS || self.count(batch, key).is_none() {
            self.has_duplicates = true;
        }
    }

    fn count(&mut self, batch: &RecordBatch, key: &[String]) -> Option<()> {
        let changes = LoggedColumns::of(batch)?;
        let Some(columns) = key.iter().map(|name| batch.column_by_name(name).cloned()).collect::<Option<Vec<_>>>()
        else {
            // Only a truncate comes without the key.
            self.truncate();
            return Some(());
        };
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
        let keys = RowConverter::new(fields).ok()?.convert_columns(&columns).ok()?;
        let had_row = self.has_committed_row(&columns)?;
        for (row, key) in keys.iter().enumerate() {
            if changes.times.value(row) != self.time {
                self.end_transaction();
                self.time = changes.times.value(row);
            }
            let step = match changes.op(row) {
                Op::Upsert => i64::from(changes.kind(row).is_some_and(Kind::brings_row)),
                Op::Delete => -1,
                Op::Truncate | Op::Retract => {
                    self.truncate();
                    continue;
                }
            };
            let count = self.counts.entry(key.data().into()).or_insert(i64::from(had_row[row] && !self.is_truncated));
            *count += step;
            if *count > 1 {
                self.shared.push(key.data().into());
            }
        }
        Some(())
    }

    fn has_committed_row(&self, keys: &[ArrayRef]) -> Option<Vec<bool>> {
        let found = self.committed.lookup(keys, None).ok()?;
        let flags =
            found.rows.column_by_name("is_deleted").filter(|_| source::rule(&self.committed, "on-delete") == "flag");
        let is_flagged = |row| flags.is_some_and(|flags| flags.is_valid(row) && flags.as_boolean().value(row));
        Some(found.found.iter().enumerate().map(|(row, &found)| found && !is_flagged(row)).collect())
    }

    fn truncate(&mut self) {
        self.counts.clear();
        self.is_truncated = true;
    }

    fn end_transaction(&mut self) {
        self.has_duplicates |= self.shared.drain(..).any(|key| self.counts.get(&key) > Some(&1));
    }

    /// Whether a transaction may have left two rows under one key.
    pub fn finish(mut self) -> bool {
        self.end_transaction();
        self.has_duplicates
    }
}

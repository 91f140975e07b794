//! One key's history as what changed: a row for each column that took another value.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use itertools::Itertools;
use ziplake_history::{Cells, Instant, version};
use ziplake_lake::Result;
use ziplake_table::{Validity, Zipper};

use crate::text::format_column;
use crate::view::{Key, View};

/// An insert, an update or a delete, with the rows of the versions before and after it.
struct Change {
    at: Instant,
    old: Option<usize>,
    new: Option<usize>,
}

impl Change {
    fn name(&self) -> &'static str {
        match (self.old, self.new) {
            (None, _) => "insert",
            (_, None) => "delete",
            _ => "update",
        }
    }
}

/// The columns are `changed_at`, `change` (`insert`, `update` or `delete`), `column`, and its `old` and `new` value as
/// text. An insert or a delete lists the columns that have a value, or else has one row without a column.
pub fn column_changes(view: &View, key: &Key) -> Result<RecordBatch> {
    let (zipper, versions) = (view.inner.zipper(), view.history(key)?);
    let (rules, values) = (&zipper.rules, &versions.columns()[..zipper.source.len()]);
    let (cells, ends) = (Cells::new(values, &[])?, zipper.validity(&versions)?.ends);
    // A version has only the last value of an untracked column, so nothing says when that changed.
    let tracked = (0..values.len()).filter(|column| !rules.key.contains(column) && !rules.untracked.contains(column));
    let is_blanked = |column: usize, row: usize| {
        zipper.retention.columns.iter().any(|&(blanked, horizon)| blanked == column && ends[row] < horizon)
    };
    let has_changed = |change: &Change, column: usize| match (change.old, change.new) {
        (Some(old), Some(new)) => !is_blanked(column, old) && !cells.same(old as u32, new as u32, column..column + 1),
        (old, new) => old.or(new).is_some_and(|row| values[column].is_valid(row)),
    };

    let changes = changes(zipper, &versions)?;
    let mut rows: Vec<(&Change, Option<usize>)> = Vec::new();
    for change in &changes {
        let columns = tracked.clone().filter(|&column| has_changed(change, column)).collect_vec();
        if columns.is_empty() && (change.old.is_none() || change.new.is_none()) {
            rows.push((change, None));
        }
        rows.extend(columns.into_iter().map(|column| (change, Some(column))));
    }

    let texts: Vec<_> = values.iter().map(format_column).try_collect()?;
    let text = |column: Option<usize>, row: Option<usize>| texts[column?][row?].as_deref();
    let column = |values: StringArray| Arc::new(values) as ArrayRef;
    let name = |column: Option<usize>| column.map(|column| zipper.source[column].name());
    Ok(RecordBatch::try_from_iter_with_nullable([
        ("changed_at", version::column(rows.iter().map(|(change, _)| change.at).collect(), rules.grain), false),
        ("change", column(rows.iter().map(|(change, _)| Some(change.name())).collect()), false),
        ("column", column(rows.iter().map(|&(_, column)| name(column)).collect()), true),
        ("old", column(rows.iter().map(|&(change, column)| text(column, change.old)).collect()), true),
        ("new", column(rows.iter().map(|&(change, column)| text(column, change.new)).collect()), true),
    ])?)
}

/// `versions` are one key's, oldest first. One that is flagged as deleted counts as none.
fn changes(zipper: &Zipper, versions: &RecordBatch) -> Result<Vec<Change>> {
    let Validity { starts, ends } = zipper.validity(versions)?;
    let flags = zipper.deleted_flag().map(|flag| versions.column(flag).as_boolean());
    let is_live = |row: usize| row < versions.num_rows() && !flags.is_some_and(|flags| flags.value(row));
    let is_continued = |row: usize| is_live(row) && is_live(row + 1) && ends[row] == starts[row + 1];
    let mut changes = Vec::new();
    for row in (0..versions.num_rows()).filter(|&row| is_live(row)) {
        let old = row.checked_sub(1).filter(|&before| is_continued(before));
        changes.push(Change { at: starts[row], old, new: Some(row) });
        if !is_continued(row) && ends[row] != zipper.rules.open_end() {
            changes.push(Change { at: ends[row], old: Some(row), new: None });
        }
    }
    Ok(changes)
}

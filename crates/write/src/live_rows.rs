//! The rows that a table has at one instant.

use std::ops::ControlFlow;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use itertools::Itertools;
use ziplake_history::Instant;
use ziplake_lake::Result;
use ziplake_read::{Scan, When, scan};
use ziplake_table::View;

/// Gives `take` these `columns` of the versions that are valid at `at`, but for those that are flagged as deleted.
pub(crate) fn scan_live_rows(
    view: &View,
    at: Instant,
    columns: &[usize],
    mut take: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let flag = view.zipper().deleted_flag();
    let with_flag = columns.iter().copied().chain(flag).collect_vec();
    let mut take_live = |mut rows: RecordBatch| -> Result<()> {
        if flag.is_some() {
            let is_deleted = rows.remove_column(columns.len());
            rows = filter_record_batch(&rows, &not(is_deleted.as_boolean())?)?;
        }
        take(rows)
    };
    let mut taken = Ok(());
    scan(view, &Scan { when: When::At(at), filter: None, columns: &with_flag }, &mut |rows| {
        taken = take_live(rows);
        if taken.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    taken
}

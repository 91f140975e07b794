//! The versions of some keys, with their pending events folded in.

use std::collections::HashSet;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use itertools::Itertools;
use ziplake_history::{Instant, Keys};
use ziplake_lake::Result;
use ziplake_table::{Side, View, origins};

use crate::fetch::fetch_rows;
use crate::refold::refold_keys;

/// The versions of the sorted, distinct `keys`, in no order: at least those that are valid at some time from
/// `first` to `last`, which are given per key.
pub(crate) fn versions_of(
    view: &View,
    keys: &Keys,
    times: impl Fn(usize) -> (Instant, Instant) + Sync,
) -> Result<Vec<RecordBatch>> {
    let schema = &view.zipper().versions;
    let files = view.files(Side::History).iter().collect_vec();
    let stored =
        fetch_rows(view, &files, keys, |file, key| file.span.1 > times(key).0 && file.first_start <= times(key).1)?;
    let step = refold_keys(view, keys)?;
    let removed: HashSet<_> =
        step.iter().flat_map(|step| &step.removed).map(|origin| (origin.file, origin.row)).collect();
    let mut batches = step.into_iter().map(|step| step.added).collect_vec();
    for batch in stored {
        let mut rows = batch.project(&(0..schema.fields().len()).collect_vec())?;
        if !removed.is_empty() {
            let stays =
                (0..batch.num_rows()).map(origins(&batch)).map(|at| Some(!removed.contains(&(at.file, at.row))));
            rows = filter_record_batch(&rows, &stays.collect::<BooleanArray>())?;
        }
        batches.push(rows);
    }
    Ok(batches)
}

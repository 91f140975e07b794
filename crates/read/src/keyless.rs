//! The rows of the log that belong to no key: truncates, dumps and retractions, and those that are no valid events.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, filter_record_batch};
use ziplake_lake::file::{Role, batch_bytes};
use ziplake_lake::{Part, Result};
use ziplake_table::{TableFile, View};

use crate::log::all_keyed;
use crate::stream::read_stored;

/// What a whole file of the log holds besides events with a key, at whatever time it is known.
pub(crate) struct Keyless {
    pub events: RecordBatch,
    /// Rows that are no valid events.
    pub skipped: u64,
}

pub(crate) fn must_read_keyless(view: &View, file: &TableFile) -> bool {
    !all_keyed(view, file) && !view.reader.lake.cache.holds(file.id, Part::TableWide(view.shape()))
}

/// None, without a read, for the many files whose manifest entry shows that every row is an event with a key.
pub(crate) fn read_keyless(view: &View, file: &TableFile) -> Result<Option<Arc<Keyless>>> {
    let (zipper, entry) = (view.zipper(), file.entry());
    if all_keyed(view, file) {
        return Ok(None);
    }
    let load = || {
        let mut rows = view.live_rows(file, None)?;
        let is_sorted = file.role != Role::Foreign && entry.rows_in_memory().is_none();
        if let Some(nulls) = entry.nulls(zipper.key_ids[0]).filter(|_| is_sorted) {
            // Events without a key sort first.
            rows = view.live_rows(file, Some(&(0..nulls as u32).collect()))?;
        }
        let (mut skipped, mut found) = (rows.iter().map(|rows| rows.len() as u64).sum::<u64>(), Vec::new());
        for batch in read_stored(view, file, rows)? {
            let batch = batch?;
            skipped -= batch.num_rows() as u64;
            found.push(filter_record_batch(&batch, &arrow::compute::is_null(batch.column(zipper.rules.key[0]))?)?);
        }
        let events = concat_batches(&zipper.events, &found)?;
        let bytes = batch_bytes(&events);
        Ok((Keyless { events, skipped }, bytes))
    };
    view.reader.cached(file.id, Part::TableWide(view.shape()), load).map(Some)
}

/// How many rows of these log files the fold skips: a null key, an unknown op, a missing or impossible time.
pub fn skipped_events(view: &View, files: &[TableFile]) -> Result<u64> {
    let foreign = files.iter().filter(|file| file.role == Role::Foreign);
    foreign.map(|file| Ok(read_keyless(view, file)?.map_or(0, |keyless| keyless.skipped))).sum()
}

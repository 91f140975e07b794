//! Tells the events that a view as known at an earlier time leaves out, the later ones, from the others.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use roaring::RoaringBitmap;
use ziplake_history::event::{EventColumn, Events};
use ziplake_lake::Result;
use ziplake_table::{Later, TableFile, View, ranges};

use crate::committed::commit_times;

/// Those of `events`, which have their true commit times, that the view knows.
pub(crate) fn known_events(view: &View, events: &RecordBatch) -> Result<RecordBatch> {
    let Some(time) = view.known_time() else { return Ok(events.clone()) };
    filter_by_commit_time(events, |committed| committed <= Some(time))
}

/// The others.
pub(crate) fn later_events(view: &View, events: &RecordBatch) -> Result<RecordBatch> {
    let time = view.known_time().unwrap_or(i64::MAX);
    filter_by_commit_time(events, |committed| committed > Some(time))
}

/// An event without a commit time is known from the start, and None is less than any time.
fn filter_by_commit_time(events: &RecordBatch, keep: impl Fn(Option<i64>) -> bool) -> Result<RecordBatch> {
    let kept: BooleanArray = Events::of(events)?.committed.iter().map(|committed| Some(keep(committed))).collect();
    Ok(filter_record_batch(events, &kept)?)
}

/// The live rows of a log file that the view knows.
pub(crate) fn known_rows(view: &View, file: &TableFile) -> Result<Vec<Range<u32>>> {
    match view.later(file) {
        Later::None => view.live_rows(file, None),
        Later::Some => {
            let all: RoaringBitmap = (0..file.entry().rows() as u32).collect();
            view.live_rows(file, Some(&(all - find_later_rows(view, file)?)))
        }
        Later::All => Ok(Vec::new()),
    }
}

/// The other live rows.
pub(crate) fn later_rows(view: &View, file: &TableFile) -> Result<Vec<Range<u32>>> {
    match view.later(file) {
        Later::None => Ok(Vec::new()),
        Later::Some => Ok(ranges(find_later_rows(view, file)?)),
        Later::All => view.live_rows(file, None),
    }
}

/// Among the live rows. It reads only the two columns that a commit time follows from.
fn find_later_rows(view: &View, file: &TableFile) -> Result<RoaringBitmap> {
    let (schema, time) = (&view.zipper().events, view.known_time().unwrap_or(i64::MAX));
    let columns = [EventColumn::Arrival, EventColumn::Committed].map(|column| column.index(schema));
    let live = view.live_rows(file, None)?;
    let (mut rows, mut later) = (live.iter().cloned().flatten(), RoaringBitmap::new());
    for batch in view.reader.read(file.entry(), &Arc::new(schema.project(&columns)?), &live)? {
        let batch = view.reader.cancel.check().and(batch)?;
        let times = commit_times(view, file, batch.column(0).as_primitive(), batch.column(1).as_primitive());
        let rows = times.iter().zip(rows.by_ref());
        later.extend(rows.filter(|&(committed, _)| committed > Some(time)).map(|(_, row)| row));
    }
    Ok(later)
}

//! Refolds one key whose past does not fit in memory, a window of time after another.
//!
//! A fold can start at any cut, given the version that reaches it. So each window is an ordinary fold from its own
//! start, and hands the next one the version that is open at its end.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::{concat_batches, filter, filter_record_batch, is_not_null, max, min};
use itertools::Itertools;
use ziplake_history::event::{Events, Kind};
use ziplake_history::{Cut, Instant, Keys, Scope, Stamp, version};
use ziplake_lake::Result;
use ziplake_sort::{Chunk, Keyed, Sorter};
use ziplake_table::{Origin, Side, TableFile, Validity, View, origins, ranges, with_origins};

use super::keys::{Step, reaches, run_fold};
use crate::fetch::probe;
use crate::stream::read_stored;
use crate::tail::{cut_at, tail};

/// The sorter's two inputs.
const EVENTS: usize = 0;
const VERSIONS: usize = 1;

/// The origin of a version that an earlier window made, and that is not stored yet.
const UNSTORED: Origin = Origin { file: u32::MAX, row: 0 };

/// `pending` holds the key's pending events. None if a version cannot stand for its state, or its events do not follow
/// their times: all of it must then be folded at once.
pub(super) fn refold_in_windows<'a>(
    view: &'a View,
    pending: &RecordBatch,
) -> Result<Option<impl Iterator<Item = Result<Step>> + Send + use<'a>>> {
    let (rules, table_wide) = (&view.zipper().rules, &tail(view)?.table_wide);
    let key = Keys::of(&pending.slice(0, 1), &rules.key)?;
    let earliest = min(Events::of(pending)?.times).unwrap_or(i64::MIN);
    let cut = cut_at(view, table_wide, rules.instant(earliest));
    let has_connector_truncates = table_wide.truncates.iter().any(|truncate| truncate.kind.is_some());
    if cut.replay || rules.late_events_replay() || has_connector_truncates || !follows_its_times(view, &key)? {
        return Ok(None);
    }

    let mut sorter = Sorter::new(view.reader.memory / 2);
    sorter.push(EVENTS, events_by_instant(view, pending, cut)?)?;
    for file in view.zipped().iter().chain(view.files(Side::History)).filter(|file| reaches(view, file, cut)) {
        for rows in rows_of_key(view, file, &key)? {
            match file.side {
                Side::Log => sorter.push(EVENTS, events_by_instant(view, &rows?, cut)?)?,
                Side::History => sorter.push(VERSIONS, versions_by_start(view, &rows?, cut)?)?,
            }
        }
    }

    let open = RecordBatch::new_empty(view.read_schema(Side::History));
    let mut windows = Windows { view, key, start: cut.instant, open, events: pending.num_rows() as u64 };
    // No instant is in two chunks. An empty chunk closes the last window.
    let chunks = sorter.chunks().chain([Ok(Chunk::default())]);
    Ok(Some(chunks.map(move |chunk| windows.fold_next(chunk?))))
}

fn rows_of_key<'a>(
    view: &'a View,
    file: &'a TableFile,
    key: &Keys,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<'a>> {
    let rows = ranges(probe(view, file, key, |_| true)?.into_iter().map(|(row, _)| row));
    Ok((!rows.is_empty()).then(|| read_stored(view, file, rows)).transpose()?.into_iter().flatten())
}

fn events_by_instant(view: &View, events: &RecordBatch, cut: Cut) -> Result<Keyed> {
    let instants: Int64Array = Events::of(events)?.times.unary(|time| view.zipper().rules.instant(time));
    keyed(events, &instants, instants.values().iter().map(|&instant| instant >= cut.instant))
}

/// The version that reaches the cut from before goes into the first window.
fn versions_by_start(view: &View, versions: &RecordBatch, cut: Cut) -> Result<Keyed> {
    let Validity { starts, ends } = view.zipper().validity(versions)?;
    let starts = Int64Array::from_iter_values(starts.iter().map(|&start| start.max(cut.instant)));
    keyed(versions, &starts, ends.iter().map(|&end| end >= cut.instant))
}

fn keyed(rows: &RecordBatch, instants: &Int64Array, kept: impl Iterator<Item = bool>) -> Result<Keyed> {
    let kept: BooleanArray = kept.map(Some).collect();
    Ok(Keyed { keys: Keys::encode(&[filter(instants, &kept)?])?, batch: filter_record_batch(rows, &kept)? })
}

/// Whether the times and the positions of the key's events from a connector agree, so that any instant parts them.
fn follows_its_times(view: &View, key: &Keys) -> Result<bool> {
    let mut sorter = Sorter::new(view.reader.memory / 2);
    for file in view.files(Side::Log).iter().filter(|file| file.may_have_connector_events()) {
        for batch in rows_of_key(view, file, key)? {
            let batch = batch?;
            let batch = filter_record_batch(&batch, &is_not_null(Events::of(&batch)?.kinds)?)?;
            let Events { times, positions, .. } = Events::of(&batch)?;
            if positions.null_count() > 0 {
                return Ok(false);
            }
            let keys = Keys::encode(&[Arc::new(times.clone()), Arc::new(positions.clone())])?;
            sorter.push(EVENTS, Keyed { keys, batch })?;
        }
    }
    let (mut last, mut snapshot_arrival) = (None::<(Stamp, Option<i64>)>, i64::MIN);
    for batch in sorter.sorted() {
        let batch = batch?;
        let events = Events::of(&batch)?;
        for row in 0..batch.num_rows() {
            let (stamp, server) = (Stamp::of(&events, row), events.server(row));
            let is_snapshot = matches!(events.kind(row), Some(Kind::Snapshot | Kind::Load));
            let Some((before, server_before)) = last.replace((stamp, server)) else {
                snapshot_arrival = if is_snapshot { stamp.arrival } else { i64::MIN };
                continue;
            };
            // Only a snapshot row that came first in every way stays in its place.
            let is_in_place = !is_snapshot && stamp.arrival > snapshot_arrival;
            let is_in_order = stamp.time == before.time || stamp.position > before.position;
            if !is_in_place || !is_in_order || server != server_before {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

struct Windows<'a> {
    view: &'a View,
    key: Keys,
    /// Of the next window.
    start: Instant,
    /// The true version that reaches that start, if there is one, with its origin.
    open: RecordBatch,
    /// The pending events that no step has counted yet.
    events: u64,
}

impl Windows<'_> {
    fn fold_next(&mut self, mut chunk: Chunk) -> Result<Step> {
        let (zipper, schema) = (self.view.zipper(), self.open.schema());
        let (events, stored) = (chunk.unsorted(EVENTS, &zipper.events)?, chunk.unsorted(VERSIONS, &schema)?);
        let last_event = max(Events::of(&events)?.times).map(|time| zipper.rules.instant(time));
        let last_start = zipper.validity(&stored)?.starts.iter().copied().max();
        let end = last_event.max(last_start).map_or(Instant::MAX, |last| last.max(self.start) + 1);
        let stored = concat_batches(&schema, [&self.open, &stored])?;

        // The fold sees no event after the window, so it is shown the version that goes on beyond it as open.
        let stored_ends = zipper.validity(&stored)?.ends;
        let shown_ends = stored_ends.iter().map(|&to| if to >= end { zipper.rules.open_end() } else { to });
        let mut shown = stored.columns().to_vec();
        shown[zipper.valid_to()] = version::column(shown_ends.collect(), zipper.rules.grain);
        let cut = [Cut { instant: self.start, replay: false }];
        let mut step =
            run_fold(self.view, &events, &RecordBatch::try_new(schema.clone(), shown)?, Scope::Keys(&self.key, &cut))?;

        // What is true now: the given versions that stay, and the new ones. A truncate or a new month may have added
        // some beyond the window, which a later one will find again.
        let origin = origins(&stored);
        let removed: HashSet<Origin> = step.removed.iter().copied().collect();
        let stays = |row: usize| !removed.contains(&origin(row));
        let needs_a_look = |row: usize| stays(row) && (origin(row) == UNSTORED || stored_ends[row] >= end);
        let staying =
            filter_record_batch(&stored, &(0..stored.num_rows()).map(|row| Some(needs_a_look(row))).collect())?;
        let added = with_origins(&step.added, std::iter::repeat_n(UNSTORED, step.added.num_rows()), &schema)?;
        let versions = concat_batches(&schema, [&staying, &added])?;
        let Validity { starts, ends } = zipper.validity(&versions)?;
        let those = |test: &dyn Fn(usize) -> bool| {
            filter_record_batch(&versions, &(0..versions.num_rows()).map(|row| Some(test(row))).collect())
        };
        self.open = those(&|row| starts[row] < end && ends[row] >= end)?;
        self.start = end;

        step.added = those(&|row| ends[row] < end)?.project(&(0..zipper.versions.fields().len()).collect_vec())?;
        step.removed.retain(|&origin| origin != UNSTORED);
        step.events = std::mem::take(&mut self.events);
        Ok(step)
    }
}

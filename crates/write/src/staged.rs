//! Reads a log together with files that an append has written and not yet committed.

use std::collections::{HashMap, HashSet};

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, filter_record_batch};
use itertools::Itertools;
use ziplake_history::Keys;
use ziplake_history::event::{Events, Op};
use ziplake_history::key_change::is_incomplete;
use ziplake_lake::Result;
use ziplake_read::{fetch_rows, read_all};
use ziplake_table::{Side, View};

/// An event's time and position.
pub(crate) type Place = (i64, Option<i128>);

/// All the events of some keys, which are sorted and distinct.
pub(crate) fn events_of(view: &View, keys: &Keys) -> Result<RecordBatch> {
    let found = fetch_rows(view, &view.files(Side::Log).iter().collect_vec(), keys, |_, _| true)?;
    Ok(concat_batches(&view.zipper().events, &found)?)
}

/// The key changes with a position, within some spans of time, that lack columns and have not been completed.
pub(crate) fn incomplete_key_changes(view: &View, spans: &[(i64, i64)]) -> Result<RecordBatch> {
    let overlaps = |(first, last): (i64, i64)| spans.iter().any(|span| span.0 <= last && first <= span.1);
    let (zipper, mut incomplete, mut settled) = (view.zipper(), Vec::new(), HashSet::new());
    for file in view.files(Side::Log).iter().filter(|file| overlaps(file.span)) {
        for batch in read_all(view, file)? {
            let batch = batch?;
            let (events, keys) = (Events::of(&batch)?, Keys::of(&batch, &zipper.rules.key)?);
            let mut lacks_columns = vec![false; batch.num_rows()];
            for row in (0..batch.num_rows()).filter(|&row| events.op(row) == Some(Op::Upsert)) {
                let time = events.times.value(row);
                match events.position(row).filter(|_| overlaps((time, time))) {
                    Some(_) if is_incomplete(&events, row) => lacks_columns[row] = true,
                    Some(position) => _ = settled.insert((keys.get(row).to_vec(), time, Some(position))),
                    None => {}
                }
            }
            incomplete.push(filter_record_batch(&batch, &lacks_columns.into())?);
        }
    }
    // A completion, like a replay, has the key, time and position of its original.
    let incomplete = concat_batches(&zipper.events, &incomplete)?;
    let (events, keys) = (Events::of(&incomplete)?, Keys::of(&incomplete, &zipper.rules.key)?);
    let is_waiting =
        |row| Some(settled.insert((keys.get(row).to_vec(), events.times.value(row), events.position(row))));
    Ok(filter_record_batch(&incomplete, &(0..incomplete.num_rows()).map(is_waiting).collect())?)
}

/// The key and the arrival of a delete at each of `places` that has one. The newest files are read first.
pub(crate) fn deletes_at(view: &View, mut places: HashSet<Place>) -> Result<HashMap<Place, (Vec<u8>, i64)>> {
    let mut found = HashMap::new();
    for file in view.files(Side::Log).iter().rev() {
        if !places.iter().any(|(time, _)| (file.span.0..=file.span.1).contains(time)) {
            continue;
        }
        for batch in read_all(view, file)? {
            let batch = batch?;
            let (events, keys) = (Events::of(&batch)?, Keys::of(&batch, &view.zipper().rules.key)?);
            for row in (0..batch.num_rows()).filter(|&row| events.op(row) == Some(Op::Delete)) {
                let place = places.take(&(events.times.value(row), events.position(row)));
                found.extend(place.map(|place| (place, (keys.get(row).to_vec(), events.arrivals.value(row)))));
            }
        }
    }
    Ok(found)
}

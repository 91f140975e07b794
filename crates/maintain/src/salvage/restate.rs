//! Makes events from the stored versions that a log no longer gives.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch, TimestampMicrosecondArray};
use arrow::compute::{filter_record_batch, nullif};
use itertools::Itertools;
use roaring::RoaringBitmap;
use ziplake_history::dumps::plain_events;
use ziplake_history::event::{EventColumn, Op, UTC};
use ziplake_history::{Instant, Keys, Order, Stamp};
use ziplake_lake::file::Role;
use ziplake_lake::{Entry, Result, Staging};
use ziplake_read::{Extent, lookup, read_rows, refold};
use ziplake_table::{Side, View, ranges};
use ziplake_write::{SortingWriter, table_writer};

/// Writes log files with an upsert at the start of each such version, and a delete at its end if nothing follows it.
///
/// `without` is `view` with only the sound ones of its zipped files. The events count as zipped, and as committed at
/// `committed`.
pub(super) fn versions_not_in(
    view: &View,
    without: &View,
    staging: &Staging,
    committed: Option<i64>,
) -> Result<Vec<Entry>> {
    let zipper = view.zipper();
    // Their positions went with the files.
    if zipper.rules.order == Order::Position {
        return Ok(Vec::new());
    }
    let mut rows = BTreeMap::<u32, RoaringBitmap>::new();
    for step in refold(without, Extent::Everything)? {
        step?.add_removed_to(&mut rows);
    }

    // After every zipped event, so that they settle their instants, and before every other.
    let last_arrival = view.pending_from() - 1;
    let restater = Restater { history: without.with_log(Vec::new()), arrival: last_arrival, committed };
    let mut writer = SortingWriter::new(table_writer(staging, zipper, Role::Compact)?, zipper, view.reader.memory / 2);
    for (file, rows) in rows {
        for versions in read_rows(without, &without.files(Side::History)[file as usize], ranges(rows))? {
            restater.events(&versions?)?.into_iter().try_for_each(|events| writer.push(events))?;
        }
    }
    Ok(writer.finish(drop)?.into_iter().map(|file| file.at_sequence(zipper.position.cursor)).collect())
}

struct Restater {
    /// The stored versions alone.
    history: View,
    arrival: i64,
    committed: Option<i64>,
}

impl Restater {
    /// Those at the versions' starts, and those at their ends.
    fn events(&self, versions: &RecordBatch) -> Result<[RecordBatch; 2]> {
        let zipper = self.history.zipper();
        let (validity, keys) = (zipper.validity(versions)?, Keys::of(versions, &zipper.rules.key)?);
        let flags = zipper.deleted_flag().map(|flag| versions.column(flag).as_boolean());
        let opening = validity.starts.iter().enumerate().map(|(row, &start)| {
            Some((if flags.is_some_and(|flags| flags.value(row)) { Op::Delete } else { Op::Upsert }, start))
        });

        let ends = validity.ends.iter().map(|&end| (end < zipper.rules.open_end()).then_some(end)).collect_vec();
        let next = lookup(&self.history, &keys, &ends, &[zipper.valid_from()])?;
        let closing = ends
            .iter()
            .enumerate()
            .map(|(row, end)| end.filter(|_| next.column(0).is_null(row)).map(|end| (Op::Delete, end)));
        Ok([self.of(versions, opening.collect())?, self.of(versions, closing.collect())?])
    }

    /// An event for each version that has an op and an instant beside it.
    fn of(&self, versions: &RecordBatch, wanted: Vec<Option<(Op, Instant)>>) -> Result<RecordBatch> {
        let zipper = self.history.zipper();
        let stamped = |(op, instant): (Op, Instant)| {
            // The last moment of the instant, which may be a day.
            let time = zipper.rules.start_of(instant + 1) - 1;
            // Before the horizon, the history is not folded again.
            (Some(time) >= zipper.frozen).then_some((op, Stamp { time, position: None, arrival: self.arrival }))
        };
        let stamps = wanted.into_iter().map(|event| event.and_then(stamped)).collect_vec();
        let chosen: BooleanArray = stamps.iter().map(|stamp| Some(stamp.is_some())).collect();
        let stamps = stamps.into_iter().flatten().collect_vec();

        let is_delete: BooleanArray = stamps.iter().map(|(op, _)| Some(*op == Op::Delete)).collect();
        let mut values = filter_record_batch(versions, &chosen)?.columns()[..zipper.source.len()].to_vec();
        for (_, values) in values.iter_mut().enumerate().filter(|(column, _)| !zipper.rules.key.contains(column)) {
            *values = nullif(values, &is_delete)?;
        }
        let committed = TimestampMicrosecondArray::from(vec![self.committed; stamps.len()]).with_timezone(UTC);
        Ok(EventColumn::Committed.replace(plain_events(&zipper.events, values, &stamps)?, Arc::new(committed))?)
    }
}

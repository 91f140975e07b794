//! What the log's rows mean: their true arrivals, which of them are no events at all, and which bear on every key.

use std::sync::Arc;

use arrow::array::{Array, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::{filter_record_batch, nullif};
use ziplake_history::Order;
use ziplake_history::event::{ARRIVAL_ID, EventColumn, Events, FUTURE, LAST_COMMIT, Op, commit_of};
use ziplake_lake::file::Role;
use ziplake_lake::{Error, Result};
use ziplake_table::{TableFile, View, property};

use crate::committed::{commit_times, foreign_commit_time};

/// Fills in the arrivals and commit times of `batch`, which holds `rows` of `file`, and leaves out what is not a
/// valid event.
pub(crate) fn valid_events(view: &View, file: &TableFile, batch: &RecordBatch, rows: &[u32]) -> Result<RecordBatch> {
    only_valid(complete_events(view, file, batch, rows)?)
}

pub(crate) fn only_valid((batch, valid): (RecordBatch, Option<BooleanArray>)) -> Result<RecordBatch> {
    match valid {
        Some(valid) => Ok(filter_record_batch(&batch, &valid)?),
        None => Ok(batch),
    }
}

/// As [`valid_events`], but keeps every row. For another engine's file, it also says which are valid.
pub(crate) fn complete_events(
    view: &View,
    file: &TableFile,
    batch: &RecordBatch,
    rows: &[u32],
) -> Result<(RecordBatch, Option<BooleanArray>)> {
    let zipper = view.zipper();
    if file.live.sequence() > LAST_COMMIT {
        return Err(Error::Invalid(format!(
            "{} was added to {} beyond the limit of {LAST_COMMIT} commits",
            file.entry().path(),
            zipper.log.name
        )));
    }
    let events = Events::of(batch)?;
    let arrivals =
        Int64Array::from_iter_values(events.arrivals.iter().zip(rows).map(|(at, &row)| file.arrival(at, row)));
    let mut columns = batch.columns().to_vec();
    columns[EventColumn::Arrival.index(&zipper.events)] = Arc::new(arrivals.clone());
    columns[EventColumn::Committed.index(&zipper.events)] =
        Arc::new(commit_times(view, file, events.arrivals, events.committed));
    if file.role != Role::Foreign {
        return Ok((RecordBatch::try_new(batch.schema(), columns)?, None));
    }

    let (latest, frozen_after) =
        (foreign_commit_time(view, file) + FUTURE, zipper.log.property(property::FROZEN_SEQUENCE)?);
    let is_valid = |row: usize| {
        let (Some(op), true) = (events.op(row), events.times.is_valid(row)) else { return false };
        let time = events.times.value(row);
        let too_old = Some(time) < zipper.frozen && Some(commit_of(arrivals.value(row))) > frozen_after;
        let placed = events.positions.is_valid(row) || zipper.rules.order == Order::Time && op != Op::Retract;
        let keyed = !op.has_key() || zipper.rules.key.iter().all(|&column| batch.column(column).is_valid(row));
        (ziplake_history::event::EARLIEST..=latest).contains(&time) && !too_old && placed && keyed
    };
    let rows = 0..batch.num_rows();
    let keyless: BooleanArray = rows.clone().map(|row| Some(!events.op(row).is_some_and(Op::has_key))).collect();
    for &column in &zipper.rules.key {
        columns[column] = nullif(&columns[column], &keyless)?;
    }
    let valid: BooleanArray = rows.map(|row| Some(is_valid(row))).collect();
    Ok((RecordBatch::try_new(batch.schema(), columns)?, Some(valid)))
}

pub(crate) fn all_keyed(view: &View, file: &TableFile) -> bool {
    view.zipper().key_ids.iter().chain(&[ARRIVAL_ID]).all(|&id| file.entry().nulls(id) == Some(0))
}

//! Gives events their arrivals and their commit time.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, TimestampMicrosecondArray};
use ziplake_history::event::{EventColumn, LAST_COMMIT, UTC};
use ziplake_lake::{Error, Result, Table};

/// `events`, arriving in their order from `first_arrival` on.
pub(crate) fn numbered(events: &RecordBatch, first_arrival: i64, committed: i64) -> Result<RecordBatch> {
    let (schema, rows, mut columns) = (events.schema(), events.num_rows(), events.columns().to_vec());
    columns[EventColumn::Committed.index(&schema)] =
        Arc::new(TimestampMicrosecondArray::from_value(committed, rows).with_timezone(UTC));
    columns[EventColumn::Arrival.index(&schema)] = Arc::new(Int64Array::from_iter_values((first_arrival..).take(rows)));
    Ok(RecordBatch::try_new(schema, columns)?)
}

/// An arrival has room for only so many commits.
pub(crate) fn check_commit_limit(log: &Table) -> Result<()> {
    match log.metadata.next_sequence_number() > LAST_COMMIT {
        true => Err(Error::Invalid(format!(
            "the log {} has reached the limit of {LAST_COMMIT} commits; continue in a new table",
            log.name
        ))),
        false => Ok(()),
    }
}

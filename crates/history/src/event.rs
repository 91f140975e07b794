//! Events as Arrow batches: the source's columns, then the five `_event_` columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int64Array, ListArray, RecordBatch};
use arrow::array::{StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use arrow::error::ArrowError;

/// The Arrow metadata key that holds a field's Iceberg id.
pub const FIELD_ID: &str = "PARQUET:field_id";
/// The time zone of every zoned Arrow timestamp. Iceberg's month transform follows it.
pub const UTC: &str = "+00:00";

pub const OP: &str = "_event_op";
pub const TIME: &str = "_event_time";
pub const POSITION: &str = "_event_position";
pub const ARRIVAL: &str = "_event_arrival";
pub const UNCHANGED: &str = "_event_unchanged";

pub const OP_ID: i32 = 1;
pub const TIME_ID: i32 = 2;
pub const POSITION_ID: i32 = 3;
pub const ARRIVAL_ID: i32 = 4;

/// How far ahead of the clock an event's time may be: two days, in microseconds.
pub const FUTURE: i64 = 2 * 86_400_000_000;
/// The earliest time that an event may have: the start of the year 1.
pub const EARLIEST: i64 = -62_135_596_800_000_000;

/// Field ids up to this one belong to ziplake's own columns, in the log and the history alike.
pub const LAST_RESERVED_ID: i32 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Op {
    Upsert,
    Delete,
    /// Deletes every key.
    Truncate,
    /// Voids the earlier arrivals from its time up to its position, which holds the window's end.
    Retract,
}

impl Op {
    pub fn name(self) -> &'static str {
        match self {
            Op::Upsert => "upsert",
            Op::Delete => "delete",
            Op::Truncate => "truncate",
            Op::Retract => "retract",
        }
    }

    pub fn from_name(name: &str) -> Option<Op> {
        match name {
            "upsert" => Some(Op::Upsert),
            "delete" => Some(Op::Delete),
            "truncate" => Some(Op::Truncate),
            "retract" => Some(Op::Retract),
            _ => None,
        }
    }

    pub fn has_key(self) -> bool {
        matches!(self, Op::Upsert | Op::Delete)
    }
}

pub fn timestamptz() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()))
}

/// Wide enough for a pair of log sequence numbers, or a 35-digit change sequence.
pub const POSITION_TYPE: DataType = DataType::Decimal128(38, 0);

pub fn with_id(field: Field, id: i32) -> FieldRef {
    Arc::new(field.with_metadata(HashMap::from([(FIELD_ID.to_owned(), id.to_string())])))
}

pub fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(FIELD_ID)?.parse().ok()
}

/// The element of [`UNCHANGED`]: the field id of a column that the event leaves out.
///
/// A negative entry `-n` leaves out every field id above `n`. It stands for the columns that the table
/// gains later, so that an event means the same whether it arrives before or after they are added.
pub fn unchanged_element() -> FieldRef {
    with_id(Field::new("element", DataType::Int32, false), 6)
}

/// The columns that follow the source's in a batch of events.
pub fn event_fields() -> [FieldRef; 5] {
    [
        with_id(Field::new(OP, DataType::Utf8, true), OP_ID),
        with_id(Field::new(TIME, timestamptz(), true), TIME_ID),
        with_id(Field::new(POSITION, POSITION_TYPE, true), POSITION_ID),
        with_id(Field::new(ARRIVAL, DataType::Int64, true), ARRIVAL_ID),
        with_id(Field::new(UNCHANGED, DataType::List(unchanged_element()), true), 5),
    ]
}

/// An event's arrival: the sequence number of its commit to the log, then its place in that commit.
pub fn arrival(commit: i64, place: u32) -> i64 {
    commit << 32 | i64::from(place)
}

/// The commit that an [`arrival`] names.
pub fn commit_of(arrival: i64) -> i64 {
    arrival >> 32
}

/// The `_event_` columns of a batch, typed.
#[derive(Clone, Copy)]
pub struct Events<'a> {
    pub ops: &'a StringArray,
    pub times: &'a TimestampMicrosecondArray,
    pub positions: &'a Decimal128Array,
    pub arrivals: &'a Int64Array,
    pub unchanged: &'a ListArray,
}

impl<'a> Events<'a> {
    pub fn of(batch: &'a RecordBatch) -> Result<Self, ArrowError> {
        let typed = |columns: &'a [ArrayRef]| {
            let [ops, times, positions, arrivals, unchanged] = columns.last_chunk()?;
            Some(Events {
                ops: ops.as_string_opt()?,
                times: times.as_primitive_opt()?,
                positions: positions.as_primitive_opt()?,
                arrivals: arrivals.as_primitive_opt()?,
                unchanged: unchanged.as_list_opt()?,
            })
        };
        typed(batch.columns()).ok_or_else(|| ArrowError::SchemaError("a batch lacks the _event_ columns".into()))
    }

    pub fn op(&self, row: usize) -> Option<Op> {
        self.ops.is_valid(row).then(|| Op::from_name(self.ops.value(row)))?
    }

    pub fn position(&self, row: usize) -> Option<i128> {
        self.positions.is_valid(row).then(|| self.positions.value(row))
    }
}

//! Events as Arrow batches: the source's columns, then ziplake's own `_event_` columns.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Int64Array, ListArray, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use arrow::datatypes::{DataType, Field, FieldRef, Int32Type, Schema, TimeUnit};
use arrow::error::ArrowError;

/// The Arrow metadata key that holds a field's Iceberg id.
const FIELD_ID: &str = "PARQUET:field_id";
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
pub const KIND_ID: i32 = 1_000_000;
pub const COMMITTED_ID: i32 = 999_997;

/// How far ahead of the clock an event's time may be: two days, in microseconds.
pub const FUTURE: i64 = 2 * 86_400_000_000;
/// The earliest time that an event may have: the start of the year 1.
pub const EARLIEST: i64 = -62_135_596_800_000_000;

/// The last commit that an [`arrival`] can name.
pub const LAST_COMMIT: i64 = i32::MAX as i64;

/// Field ids up to this one belong to ziplake's own columns, in the log and the history alike.
pub const LAST_RESERVED_ID: i32 = 6;
/// So do these, since format version 2. Tables of version 1 had given the ids after the first six to the source.
///
/// They are taken from the top down. So from the start, a table's highest id is the last of the range, and no engine
/// that adds a column can take one of them.
pub const MORE_RESERVED_IDS: RangeInclusive<i32> = 999_001..=KIND_ID;

/// Whether a field id is that of one of the source's columns.
pub fn is_source_id(id: i32) -> bool {
    id > LAST_RESERVED_ID && !MORE_RESERVED_IDS.contains(&id)
}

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

/// What a connector's event is in the source's log. Plain rows have no kind, and go by their times alone.
///
/// Only the names of snapshot rows sort from [`Kind::Load`]'s on, so a file's bounds tell whether it may have any.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Change,
    Insert,
    /// A delete with the whole old row, from a database that lets two rows share a key until their statement or
    /// transaction ends. Only a table that logs whole rows can have such a key.
    FullDelete,
    /// Either half of an update that changed the key: the delete of the old one, or the upsert of the new.
    KeyChange,
    /// A [`Kind::Change`] in the first transaction that a PostgreSQL connector sends. It may have been written before
    /// the snapshot and committed after it, so its position does not compare with a snapshot row's.
    FirstChange,
    /// The same for a [`Kind::Insert`].
    FirstInsert,
    /// The same for a [`Kind::FullDelete`].
    FirstFullDelete,
    /// A row of a snapshot, whose time may be later than the state that it shows.
    Snapshot,
    /// A snapshot row from a file of its own, which may arrive after the changes that followed it.
    Load,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Change => "change",
            Kind::Insert => "insert",
            Kind::KeyChange => "key-change",
            Kind::FirstChange => "first-change",
            Kind::FirstInsert => "first-insert",
            Kind::FullDelete => "full-delete",
            Kind::FirstFullDelete => "first-full-delete",
            Kind::Snapshot => "snapshot",
            Kind::Load => "load",
        }
    }

    pub fn from_name(name: &str) -> Option<Kind> {
        use Kind::*;
        [Change, Insert, Snapshot, KeyChange, Load, FullDelete, FirstChange, FirstInsert, FirstFullDelete]
            .into_iter()
            .find(|kind| kind.name() == name)
    }

    pub fn is_snapshot(self) -> bool {
        matches!(self, Kind::Snapshot | Kind::Load)
    }

    pub(crate) fn is_in_first_transaction(self) -> bool {
        matches!(self, Kind::FirstChange | Kind::FirstInsert | Kind::FirstFullDelete)
    }

    /// Whether a delete of this kind may be of a row that another has already joined under its key.
    pub(crate) fn may_leave_a_shared_key(self) -> bool {
        matches!(self, Kind::KeyChange | Kind::FullDelete | Kind::FirstFullDelete)
    }

    /// Whether an upsert of this kind brings another row to its key, and does not update the one that is there.
    pub fn brings_row(self) -> bool {
        matches!(self, Kind::Insert | Kind::FirstInsert | Kind::KeyChange)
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

/// The columns that follow the source's in a batch of events, in their order.
/// `docs/reference/tables.md` describes them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventColumn {
    Op,
    Time,
    Position,
    Arrival,
    Unchanged,
    Kind,
    Server,
    Shard,
    Committed,
}

impl EventColumn {
    pub const ALL: [EventColumn; 9] = {
        use EventColumn::*;
        [Op, Time, Position, Arrival, Unchanged, Kind, Server, Shard, Committed]
    };

    pub fn field(self) -> FieldRef {
        let (name, data_type, id) = match self {
            EventColumn::Op => (OP, DataType::Utf8, OP_ID),
            EventColumn::Time => (TIME, timestamptz(), TIME_ID),
            EventColumn::Position => (POSITION, POSITION_TYPE, POSITION_ID),
            EventColumn::Arrival => (ARRIVAL, DataType::Int64, ARRIVAL_ID),
            EventColumn::Unchanged => (UNCHANGED, DataType::List(unchanged_element()), 5),
            EventColumn::Kind => ("_event_kind", DataType::Utf8, KIND_ID),
            EventColumn::Server => ("_event_server", DataType::Int64, 999_999),
            EventColumn::Shard => ("_event_shard", DataType::Utf8, 999_998),
            EventColumn::Committed => ("_event_committed", timestamptz(), COMMITTED_ID),
        };
        with_id(Field::new(name, data_type, true), id)
    }

    /// Its index in a schema of events.
    pub fn index(self, schema: &Schema) -> usize {
        source_width(schema) + self as usize
    }

    /// The batch with these values in this column.
    pub fn replace(self, batch: RecordBatch, values: ArrayRef) -> Result<RecordBatch, ArrowError> {
        let (schema, mut columns, _) = batch.into_parts();
        columns[self.index(&schema)] = values;
        RecordBatch::try_new(schema, columns)
    }
}

/// How many of the columns in a schema of events are the source's.
pub fn source_width(schema: &Schema) -> usize {
    schema.fields().len().saturating_sub(EventColumn::ALL.len())
}

/// The schema of a source's events.
///
/// A source may have a column with the name of one that format version 2 added. Ours then gains an underscore.
pub fn event_schema(source: &[FieldRef]) -> Schema {
    let is_taken = |name: &str| source.iter().any(|field| field.name().eq_ignore_ascii_case(name));
    let own = EventColumn::ALL.into_iter().map(|column| {
        let mut field = column.field();
        while field_id(&field) > Some(LAST_RESERVED_ID) && is_taken(field.name()) {
            field = Arc::new(Field::clone(&field).with_name(format!("{}_", field.name())));
        }
        field
    });
    Schema::new(source.iter().cloned().chain(own).collect::<Vec<_>>())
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
    pub kinds: &'a StringArray,
    pub servers: &'a Int64Array,
    pub shards: &'a StringArray,
    pub committed: &'a TimestampMicrosecondArray,
}

impl<'a> Events<'a> {
    pub fn of(batch: &'a RecordBatch) -> Result<Self, ArrowError> {
        let typed = |columns: &'a [ArrayRef]| {
            let [ops, times, positions, arrivals, unchanged, kinds, servers, shards, committed] =
                columns.last_chunk()?;
            Some(Events {
                ops: ops.as_string_opt()?,
                times: times.as_primitive_opt()?,
                positions: positions.as_primitive_opt()?,
                arrivals: arrivals.as_primitive_opt()?,
                unchanged: unchanged.as_list_opt()?,
                kinds: kinds.as_string_opt()?,
                servers: servers.as_primitive_opt()?,
                shards: shards.as_string_opt()?,
                committed: committed.as_primitive_opt()?,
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

    /// The entries of a row's [`UNCHANGED`].
    #[inline]
    pub fn left_out(&self, row: usize) -> &'a [i32] {
        if self.unchanged.is_null(row) {
            return &[];
        }
        let ends = &self.unchanged.value_offsets()[row..];
        let all = self.unchanged.values().as_primitive_opt::<Int32Type>();
        all.map_or(&[], |all| &all.values()[ends[0] as usize..ends[1] as usize])
    }

    /// None for a plain row, and for a kind that is unknown.
    pub fn kind(&self, row: usize) -> Option<Kind> {
        self.kinds.is_valid(row).then(|| Kind::from_name(self.kinds.value(row)))?
    }

    pub fn server(&self, row: usize) -> Option<i64> {
        self.servers.is_valid(row).then(|| self.servers.value(row))
    }

    pub fn shard(&self, row: usize) -> Option<&'a str> {
        self.shards.is_valid(row).then(|| self.shards.value(row))
    }

    pub fn committed(&self, row: usize) -> Option<i64> {
        self.committed.is_valid(row).then(|| self.committed.value(row))
    }
}

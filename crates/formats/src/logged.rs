//! Changes that a live source has read from a database's log, as Arrow batches: the source's columns, and then columns
//! that say what each change is. Those are known by their place, so a source's column may have any name.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayBuilder, ArrayRef, AsArray, Decimal128Array, Decimal128Builder, Int32Builder, Int64Array, Int64Builder,
    ListArray, ListBuilder, RecordBatch, StringArray, StringBuilder,
};
use arrow::datatypes::{Field, Int32Type, Schema};
use arrow::error::ArrowError;
use ziplake_history::event::{Kind, Op};

/// The key in a schema's metadata that marks such batches.
const MARK: &str = "ziplake.logged";
const NAMES: [&str; 6] = ["_op", "_time", "_position", "_kind", "_unchanged", "_fault"];

/// One change, without its values. The row is whole: a column of the table that the batch lacks is null.
#[derive(Debug, Clone, Copy)]
pub struct LoggedChange<'a> {
    pub op: Op,
    /// In microseconds.
    pub time: i64,
    pub position: i128,
    /// Only needed where rows move between keys.
    pub kind: Option<Kind>,
    /// The places of the columns whose values the log leaves out, since they did not change.
    pub unchanged: &'a [usize],
    /// Why the row is a bad record, if the source could not read one of its values.
    pub fault: Option<&'a str>,
}

impl LoggedChange<'_> {
    pub fn new(op: Op, time: i64, position: i128) -> Self {
        LoggedChange { op, time, position, kind: None, unchanged: &[], fault: None }
    }
}

/// Collects changes, to be joined with their values.
#[derive(Default)]
pub struct LoggedChanges {
    ops: StringBuilder,
    times: Int64Builder,
    positions: Decimal128Builder,
    kinds: StringBuilder,
    unchanged: ListBuilder<Int32Builder>,
    faults: StringBuilder,
}

impl LoggedChanges {
    pub fn push(&mut self, change: LoggedChange) {
        self.ops.append_value(change.op.name());
        self.times.append_value(change.time);
        self.positions.append_value(change.position);
        self.kinds.append_option(change.kind.map(Kind::name));
        self.unchanged.append_value(change.unchanged.iter().map(|&place| i32::try_from(place).ok()));
        self.faults.append_option(change.fault);
    }

    pub fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    /// `columns` has the names and the values of the source's columns, with a row for each change.
    pub fn finish(mut self, columns: Vec<(String, ArrayRef)>) -> Result<RecordBatch, ArrowError> {
        let own: [ArrayRef; 6] = [
            Arc::new(self.ops.finish()),
            Arc::new(self.times.finish()),
            Arc::new(self.positions.finish()),
            Arc::new(self.kinds.finish()),
            Arc::new(self.unchanged.finish()),
            Arc::new(self.faults.finish()),
        ];
        let all = columns.into_iter().chain(NAMES.map(str::to_owned).into_iter().zip(own));
        let (fields, arrays): (Vec<_>, Vec<_>) =
            all.map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array)).unzip();
        let metadata = HashMap::from([(MARK.to_owned(), String::new())]);
        RecordBatch::try_new(Arc::new(Schema::new_with_metadata(fields, metadata)), arrays)
    }
}

/// How many of the columns are the source's. None if the schema is not one of logged changes.
pub fn logged_width(schema: &Schema) -> Option<usize> {
    schema.fields().len().checked_sub(NAMES.len()).filter(|_| schema.metadata().contains_key(MARK))
}

/// What a batch from [`LoggedChanges::finish`] says of its changes.
#[derive(Clone, Copy)]
pub struct LoggedColumns<'a> {
    ops: &'a StringArray,
    pub times: &'a Int64Array,
    pub positions: &'a Decimal128Array,
    kinds: &'a StringArray,
    unchanged: &'a ListArray,
    faults: &'a StringArray,
}

impl<'a> LoggedColumns<'a> {
    /// None for any other batch.
    pub fn of(batch: &'a RecordBatch) -> Option<Self> {
        logged_width(batch.schema_ref())?;
        let [ops, times, positions, kinds, unchanged, faults] = batch.columns().last_chunk()?;
        Some(LoggedColumns {
            ops: ops.as_string_opt()?,
            times: times.as_primitive_opt()?,
            positions: positions.as_primitive_opt()?,
            kinds: kinds.as_string_opt()?,
            unchanged: unchanged.as_list_opt()?,
            faults: faults.as_string_opt()?,
        })
    }

    pub fn op(&self, row: usize) -> Op {
        Op::from_name(self.ops.value(row)).unwrap_or(Op::Upsert)
    }

    pub fn kind(&self, row: usize) -> Option<Kind> {
        self.kinds.is_valid(row).then(|| Kind::from_name(self.kinds.value(row)))?
    }

    pub(crate) fn unchanged(&self, row: usize) -> impl Iterator<Item = usize> + use<'a> {
        let (all, ends) = (self.unchanged.values().as_primitive::<Int32Type>(), &self.unchanged.value_offsets()[row..]);
        all.values()[ends[0] as usize..ends[1] as usize].iter().map(|&place| place as usize)
    }

    pub(crate) fn first_fault(&self) -> Option<&'a str> {
        (self.faults.null_count() < self.faults.len()).then(|| self.faults.iter().flatten().next())?
    }
}

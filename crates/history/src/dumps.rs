//! Full dumps in the log.
//!
//! A dump is a truncate whose `_event_unchanged` is an empty list, and the upserts of the same commit. Most rows of
//! a daily dump repeat the day before's, so compaction stores a dump as its difference from the dump that arrived
//! before it: upserts for new and changed rows, deletes for missing ones, and a truncate whose `_event_unchanged`
//! names the key. The fold reads such a dump as if it were whole, so nothing that arrives later can tell.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Decimal128Array, Int32Builder, Int64Array, ListBuilder, RecordBatch, StringArray,
    TimestampMicrosecondArray, UInt32Array, new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;

use crate::cells::{Cells, NULLS, Row};
use crate::event::{EventColumn, Events, Op, POSITION_TYPE, UTC, field_id, source_width, unchanged_element};
use crate::stamp::Stamp;
use crate::{Keys, Result, TableWide};

/// What a dump says of one key.
#[derive(Clone, Copy, Default)]
pub(crate) struct DumpRow {
    pub row: Option<Row>,
    /// Whether the row stands in an earlier dump only.
    pub inherited: bool,
}

/// Fills `found` with each dump's row for the key whose events are `rows`.
pub(crate) fn resolve(table_wide: &TableWide, events: &Events, rows: &[Row], found: &mut Vec<DumpRow>) {
    found.clear();
    found.extend(table_wide.dumps.iter().map(|dump| DumpRow { row: None, inherited: dump.shrunk }));
    for &row in rows {
        let stamp = Stamp::of(events, row as usize);
        if let Some(dump) = table_wide.dump_of(stamp)
            && found[dump].row.is_none_or(|other| events.arrivals.value(other as usize) < stamp.arrival)
        {
            found[dump] =
                DumpRow { row: (events.op(row as usize) == Some(Op::Upsert)).then_some(row), inherited: false };
        }
    }
    for dump in 1..found.len() {
        if found[dump].inherited {
            found[dump].row = found[dump - 1].row;
        }
    }
}

/// The truncate that starts a dump, or a retract: a single event without a key.
pub fn marker(schema: &SchemaRef, op: Op, time: i64, position: Option<i128>) -> Result<RecordBatch> {
    let nulls = schema.fields()[..source_width(schema)].iter().map(|field| new_null_array(field.data_type(), 1));
    let event = plain_events(schema, nulls.collect(), &[(op, Stamp { time, position, arrival: 0 })])?;
    EventColumn::Unchanged.replace(event, lists([(op == Op::Truncate).then(Vec::new)]))
}

/// Leaves out the events that are `dropped` at `horizon`, and shrinks every dump that is left, but for the first, which
/// becomes whole.
///
/// For each key that it holds, `batch` must hold its rows in every dump.
pub fn shrink(
    batch: &RecordBatch,
    key: &[usize],
    table_wide: &TableWide,
    horizon: i64,
    dropped: &[bool],
) -> Result<RecordBatch> {
    let events = Events::of(batch)?;
    let width = source_width(batch.schema_ref());
    let mut cells = Cells::new(&batch.columns()[..width], &[])?;
    // What a row leaves out matters where deletes are ignored, as its key then lives through the truncate.
    let left_out = Cells::new(&[Arc::new(events.unchanged.clone())], &[])?;
    let keys = Keys::of(batch, key)?;
    let kept: Vec<usize> =
        (0..table_wide.dumps.len()).filter(|&dump| table_wide.dumps[dump].stamp.time >= horizon).collect();
    let key_ids: Vec<i32> = key.iter().filter_map(|&column| field_id(batch.schema_ref().field(column))).collect();

    // `unchanged` indexes the batch's own lists, then the two that a dump's truncate may have.
    let (whole, shrunk) = (batch.num_rows() as u32, batch.num_rows() as u32 + 1);
    let (mut values, mut stamps, mut unchanged, mut found) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    // For each event that is written: the row that it copies, unless it is part of a dump's difference, and when it
    // was committed.
    let (mut copied, mut committed) = (Vec::new(), Vec::new());
    for rows in keys.groups(&keys.order()) {
        for &row in rows {
            let mut stamp = Stamp::of(&events, row as usize);
            let Some(op) = events.op(row as usize).filter(|_| !dropped[row as usize]) else { continue };
            if op == Op::Retract {
                stamp.time = stamp.time.max(horizon);
            }
            let list = match table_wide.dump_of(stamp) {
                Some(_) if op.has_key() => continue,
                Some(dump) if op == Op::Truncate => {
                    if kept.first() == Some(&dump) {
                        whole
                    } else {
                        shrunk
                    }
                }
                _ => row,
            };
            values.push(row);
            stamps.push((op, stamp));
            unchanged.push(Some(list));
            copied.push(Some(row));
            committed.push(events.committed(row as usize));
        }
        if keys.get(rows[0] as usize).is_empty() {
            continue;
        }
        resolve(table_wide, &events, rows, &mut found);
        let mut before = None;
        for &dump in &kept {
            let (op, row) = match (std::mem::replace(&mut before, found[dump].row), found[dump].row) {
                (Some(old), None) => (Op::Delete, cells.patch(NULLS, old, |column| key.contains(&column))),
                (old, Some(new))
                    if old.is_none_or(|old| !cells.same(old, new, 0..width) || !left_out.same(old, new, 0..1)) =>
                {
                    (Op::Upsert, new)
                }
                _ => continue,
            };
            let stamp = table_wide.dumps[dump].stamp;
            values.push(row);
            stamps.push((op, Stamp { arrival: stamp.arrival + 1, ..stamp }));
            unchanged.push((op == Op::Upsert).then_some(row));
            copied.push(None);
            committed.push(table_wide.dumps[dump].committed);
        }
    }

    let all_lists = arrow::compute::concat(&[events.unchanged, &lists([Some(Vec::new()), Some(key_ids)])])?;
    let mut shrunk = plain_events(batch.schema_ref(), cells.take(&values)?, &stamps)?;
    shrunk = EventColumn::Unchanged.replace(shrunk, take(&all_lists, &UInt32Array::from(unchanged), None)?)?;
    let copied = UInt32Array::from(copied);
    for column in [EventColumn::Kind, EventColumn::Server, EventColumn::Shard] {
        shrunk = column.replace(shrunk, take(batch.column(column.index(batch.schema_ref())), &copied, None)?)?;
    }
    EventColumn::Committed.replace(shrunk, Arc::new(TimestampMicrosecondArray::from(committed).with_timezone(UTC)))
}

/// Events without a position, each a row of `values` with an op and a time. Their arrivals count up from 0.
pub fn events_of(schema: &SchemaRef, values: &[ArrayRef], events: &[(u32, Op, i64)]) -> Result<RecordBatch> {
    let stamped =
        events.iter().zip(0..).map(|(&(row, op, time), arrival)| (row, (op, Stamp { time, position: None, arrival })));
    let (rows, stamps): (Vec<u32>, Vec<_>) = stamped.unzip();
    plain_events(schema, Cells::new(values, &[])?.take(&rows)?, &stamps)
}

/// Whole rows with these values in the source's columns, and with nothing but an op and a stamp in ziplake's own.
pub fn plain_events(schema: &SchemaRef, mut columns: Vec<ArrayRef>, events: &[(Op, Stamp)]) -> Result<RecordBatch> {
    let stamps = || events.iter().map(|(_, stamp)| stamp);
    columns.extend(EventColumn::ALL.map(|column| -> ArrayRef {
        match column {
            EventColumn::Op => Arc::new(StringArray::from_iter_values(events.iter().map(|(op, _)| op.name()))),
            EventColumn::Time => Arc::new(
                TimestampMicrosecondArray::from_iter_values(stamps().map(|stamp| stamp.time)).with_timezone(UTC),
            ),
            EventColumn::Position => Arc::new(
                stamps().map(|stamp| stamp.position).collect::<Decimal128Array>().with_data_type(POSITION_TYPE),
            ),
            EventColumn::Arrival => Arc::new(Int64Array::from_iter_values(stamps().map(|stamp| stamp.arrival))),
            other => new_null_array(other.field().data_type(), events.len()),
        }
    }));
    RecordBatch::try_new(schema.clone(), columns)
}

fn lists(lists: impl IntoIterator<Item = Option<Vec<i32>>>) -> ArrayRef {
    let mut builder = ListBuilder::new(Int32Builder::new()).with_field(unchanged_element());
    builder.extend(lists.into_iter().map(|ids| ids.map(|ids| ids.into_iter().map(Some))));
    Arc::new(builder.finish())
}

//! What a comparison found, and the commit that mends it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Decimal128Type, DecimalType};
use uuid::Uuid;
use ziplake_history::Stamp;
use ziplake_history::dumps::plain_events;
use ziplake_history::event::{EARLIEST, Events, FUTURE, Op, source_width};
use ziplake_lake::file::conform;
use ziplake_lake::{Error, Result, Staging};
use ziplake_sort::Spool;
use ziplake_table::{View, Zipper, property};

use crate::append::{Appender, Taking};
use crate::destination::Destination;
use crate::layout::Properties;

const MOST_EXAMPLES: usize = 5;

/// How a table differs from a snapshot of its source.
pub struct Comparison {
    /// The snapshot's rows, without the unreadable ones.
    pub rows: u64,
    /// Keys that only the source has.
    pub missing: u64,
    /// Keys that only the table has.
    pub extra: u64,
    /// Keys that both have, with other values.
    pub different: u64,
    /// The snapshot's rows beyond the first of their key. The table is right if it has any one of a key's rows.
    pub duplicates: u64,
    /// The snapshot's bad records, under quarantine.
    pub unreadable: u64,
    /// Keys that differ, but were changed while the snapshot was read. They are in none of the other counts of keys.
    pub changed_meanwhile: u64,
    /// The first few missing, extra and different keys. They name keys and columns, and hold no other value.
    pub examples: Vec<String>,
    /// Events, yet without their time and position.
    mends: Spool,
    identity: Identity,
}

/// Of a log. While it stays the same, events that were made for the log still fit it.
type Identity = (Uuid, Option<String>);

fn identity(zipper: &Zipper) -> Identity {
    (zipper.log.metadata.uuid(), zipper.log.text(property::GENERATION).map(str::to_owned))
}

impl Comparison {
    pub(super) fn new(zipper: &Zipper, memory: usize) -> Comparison {
        Comparison {
            rows: 0,
            missing: 0,
            extra: 0,
            different: 0,
            duplicates: 0,
            unreadable: 0,
            changed_meanwhile: 0,
            examples: Vec::new(),
            mends: Spool::new(memory),
            identity: identity(zipper),
        }
    }

    pub(super) fn add_example(&mut self, example: impl FnOnce() -> String) {
        if self.examples.len() < MOST_EXAMPLES {
            self.examples.push(example());
        }
    }

    /// `values` has the source's columns, with a row for each of `ops`.
    pub(super) fn add_mends(&mut self, zipper: &Zipper, values: Vec<ArrayRef>, ops: Vec<Op>) -> Result<()> {
        let unstamped = Stamp { time: 0, position: None, arrival: 0 };
        let stamps: Vec<_> = ops.into_iter().map(|op| (op, unstamped)).collect();
        self.mends.push(plain_events(&zipper.events, values, &stamps)?)
    }
}

impl fmt::Debug for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Comparison")
            .field("rows", &self.rows)
            .field("missing", &self.missing)
            .field("extra", &self.extra)
            .field("different", &self.different)
            .field("duplicates", &self.duplicates)
            .field("unreadable", &self.unreadable)
            .field("changed_meanwhile", &self.changed_meanwhile)
            .field("examples", &self.examples)
            .finish_non_exhaustive()
    }
}

/// Appends the events that make the table agree with the snapshot, in one commit, and returns their number.
pub fn repair(view: &View, comparison: Comparison, time: i64, position: i128) -> Result<u64> {
    let (reader, zipper) = (&view.reader, view.zipper());
    if comparison.identity != identity(zipper) {
        return Err(Error::Conflict(format!(
            "{} was replaced, rebuilt or retyped after the comparison",
            zipper.name()
        )));
    }
    check_stamp(view, time, position)?;
    let destination = Destination::existing(zipper, None, &[], Properties::new())?;
    let (schema, staging) = (&destination.zipper.events, Staging::new(&reader.lake, &destination.zipper.log));
    let mut appender = Appender::new(reader, &destination, &staging)?;
    for mends in comparison.mends.into_batches() {
        reader.cancel.check()?;
        // Columns may have been added, widened or renamed since the comparison.
        let mends: ArrayRef = Arc::new(StructArray::from(mends?));
        let mends = RecordBatch::from(conform(&mends, &DataType::Struct(schema.fields().clone()))?.as_struct());
        appender.push(&stamped(&mends, time, position)?)?;
    }
    let count = u64::from(appender.events);
    if count > 0 {
        appender.commit(&Taking::default(), drop, || Ok(()))?;
    }
    Ok(count)
}

fn check_stamp(view: &View, time: i64, position: i128) -> Result<()> {
    let (earliest, latest) = (view.zipper().frozen.unwrap_or(EARLIEST), view.reader.lake.clock.now() + FUTURE);
    if !(earliest..=latest).contains(&time) {
        let cause = "a repair's time must lie between the start of the log and two days from now";
        return Err(Error::Invalid(cause.to_owned()));
    }
    match Decimal128Type::is_valid_decimal_precision(position, Decimal128Type::MAX_PRECISION) {
        true => Ok(()),
        false => Err(Error::Invalid(format!("the position {position} has over 38 digits"))),
    }
}

fn stamped(mends: &RecordBatch, time: i64, position: i128) -> Result<RecordBatch> {
    let (events, stamp) = (Events::of(mends)?, Stamp { time, position: Some(position), arrival: 0 });
    let stamps: Vec<_> = (0..mends.num_rows()).filter_map(|row| Some((events.op(row)?, stamp))).collect();
    let values = mends.columns()[..source_width(mends.schema_ref())].to_vec();
    Ok(plain_events(mends.schema_ref(), values, &stamps)?)
}

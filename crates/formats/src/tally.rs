//! Counts the values that records stand for, before any memory is spent on them.
//!
//! A row takes a slot in every column, and an object in a list one in every field. So a block of short records can
//! outgrow a batch, and a single record the machine.

use arrow::datatypes::DataType;

use crate::batch::{Builder, Layout};
use crate::change::{Change, Consumer};
use crate::error::Fault;
use crate::limits::{BATCH_CELLS, MAX_RECORD_VALUES};
use crate::text::json::{Kind, Node, Tape};
use crate::value::Dialect;
use crate::value::cell::Value;
use crate::value::types::leaf_count;

/// Parts are cut so that only records of several rows or objects each can get here.
const FULL: usize = 2 * BATCH_CELLS;

pub(crate) struct Tally<'a> {
    pub builder: Builder<'a>,
    layout: &'a Layout<'a>,
    width: usize,
    /// The columns with objects in lists, and the [`listed_width`] of each.
    listing: Vec<(usize, usize)>,
    /// Whether one record may go beyond a full batch. Only one batch at a time is given that much memory.
    may_overflow: bool,
    before_record: usize,
    in_record: usize,
}

impl<'a> Tally<'a> {
    pub fn new(layout: &'a Layout<'a>, may_overflow: bool) -> Self {
        let widths = layout.target.fields.iter().map(|field| listed_width(field.data_type()));
        let listing = widths.enumerate().filter(|&(_, width)| width > 0).collect();
        let (builder, width) = (Builder::new(layout), layout.target.width());
        Tally { builder, layout, width, listing, may_overflow, before_record: 0, in_record: 0 }
    }
}

impl Consumer for Tally<'_> {
    fn begin(&mut self, line: u64) {
        self.before_record += std::mem::take(&mut self.in_record);
        self.builder.begin(line);
    }

    #[inline]
    fn take(&mut self, table: Option<&str>, change: &Change, dialect: &Dialect) -> Result<(), Fault> {
        self.in_record += self.width;
        for &(column, width) in &self.listing {
            let cells = change.row.iter().chain(change.old).filter(|cell| self.layout.names.means(cell.name, column));
            self.in_record += cells.map(|cell| listed_values(&cell.value, width)).sum::<usize>();
        }
        if self.is_full() {
            return Err("the batch is full".into());
        }
        check_record(self.in_record)?;
        self.builder.take(table, change, dialect)
    }

    fn undo(&mut self) {
        self.in_record = 0;
        self.builder.undo();
    }

    fn is_full(&self) -> bool {
        self.before_record + self.in_record > FULL && !(self.may_overflow && self.before_record == 0)
    }
}

#[inline]
pub(crate) fn check_record(values: usize) -> Result<(), Fault> {
    if values <= MAX_RECORD_VALUES {
        return Ok(());
    }
    Err(Fault::Bad(format!(
        "counting the columns and fields that it leaves out, the record has more than the limit of \
         {MAX_RECORD_VALUES} values; split its rows over several records"
    )))
}

/// The fields of the widest struct within a list or map of this type, or 0 if there is none.
pub(crate) fn listed_width(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| listed_width(field.data_type())).max().unwrap_or(0),
        DataType::List(item) | DataType::Map(item, _) => match item.data_type() {
            object @ DataType::Struct(_) => leaf_count(object),
            other => listed_width(other),
        },
        _ => 0,
    }
}

/// At most so many slots go to the objects in a value, in a column of this [`listed_width`].
pub(crate) fn listed_values(value: &Value, width: usize) -> usize {
    match value {
        _ if width == 0 => 0,
        Value::Nested(node) => width * objects(*node),
        _ => value.as_str().map_or(0, |json| width * Tape::default().parse_one(json).map_or(0, objects)),
    }
}

/// A null in an array may stand for an object too.
fn objects(node: Node) -> usize {
    let within = node.elements().map(|element| if element.kind() == Kind::Null { 1 } else { objects(element) });
    usize::from(node.is_object()) + within.chain(node.members().map(|member| objects(member.1))).sum::<usize>()
}

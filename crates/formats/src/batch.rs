//! Collects changes as a batch of events in a table's columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Decimal128Array, Int32Array, Int64Array, ListArray, RecordBatch, StringArray, TimestampMicrosecondArray,
    new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use ziplake_history::event::{self, EventColumn, Kind, Op};

use crate::change::{Change, Consumer, null_key, repeated_column, unknown_column};
use crate::error::Fault;
use crate::findings::Findings;
use crate::image::OldKey;
use crate::mask::redact::REDACTED;
use crate::mask::{HashKey, hash_value, is_listed};
use crate::names::Names;
use crate::omits::Omits;
use crate::value::cell::Value;
use crate::value::column::Column;
use crate::value::declared::{Cell, Declared};
use crate::value::guess::Guess;
use crate::value::shape::Shape;
use crate::value::types::widens;
use crate::value::{Dialect, infinity};
use crate::{ColumnsSeen, Options, Target, Warnings, image};

/// What all batches of one call share.
pub(crate) struct Layout<'a> {
    pub target: &'a Target,
    pub names: Names,
    pub quarantine: bool,
    rows_only: bool,
    dump: bool,
    /// Empty where the rows are not events.
    pub key: &'a [usize],
    pub ids: Vec<i32>,
    /// For each column, what it has held, if its type was guessed.
    pub guesses: Vec<Option<Guess>>,
    /// For each column, whether it is hashed.
    pub hashed: Vec<bool>,
    hash_key: Option<HashKey>,
    /// The entry of `_event_unchanged` for the columns that the table gains later.
    pub later_columns: Option<i32>,
    pub schema: SchemaRef,
}

impl<'a> Layout<'a> {
    pub fn new(target: &'a Target, options: &Options) -> Self {
        let ids: Vec<i32> = target.fields.iter().map(|field| event::field_id(field).unwrap_or(0)).collect();
        Layout {
            target,
            guesses: (0..ids.len()).map(|column| target.guesses.get(&column).copied()).collect(),
            hashed: target.fields.iter().map(|field| options.masks.hashes(field.name())).collect(),
            hash_key: options.masks.key.clone(),
            names: Names::of(target),
            quarantine: options.quarantine,
            rows_only: options.rows_only,
            dump: options.dump,
            key: if options.rows_only { &[] } else { &target.key },
            later_columns: ids.iter().max().map(|highest| -highest),
            ids,
            schema: Arc::new(event::event_schema(&target.fields)),
        }
    }

    /// One that has seen no row yet.
    pub fn columns_seen(&self) -> ColumnsSeen {
        ColumnsSeen::new(self.ids.len(), self.dump)
    }

    pub fn hash_key(&self) -> Result<&HashKey, Fault> {
        self.hash_key.as_ref().ok_or_else(|| "there is no key to hash with".into())
    }

    /// Refuses a name that means no column of the table, unless the table excludes it.
    pub fn pass_over(&self, name: &str) -> Result<(), Fault> {
        if is_listed(&self.target.excluded, name) { Ok(()) } else { Err(unknown_column(name)) }
    }

    /// A cell as a message may quote it.
    fn shown<'c>(&self, cell: &Cell<'c>) -> Cell<'c> {
        let is_hashed = self.names.find(cell.name).is_some_and(|column| self.hashed[column]);
        if is_hashed { Cell { value: Value::Text(REDACTED.into()), ..*cell } } else { cell.clone() }
    }

    fn is_key(&self, cell: &Cell) -> bool {
        self.key.iter().any(|&column| self.names.means(cell.name, column))
    }

    pub fn batch(&self, mut columns: Vec<ArrayRef>, stamps: Stamps) -> Result<RecordBatch, ArrowError> {
        let rows = stamps.ops.len();
        let offsets = OffsetBuffer::<i32>::from_lengths(stamps.unchanged_counts.iter().copied());
        let listed = NullBuffer::from_iter(stamps.unchanged_counts.iter().map(|&count| count > 0));
        let unchanged = Arc::new(Int32Array::from(stamps.unchanged));
        columns.extend([
            Arc::new(StringArray::from_iter_values(stamps.ops.iter().map(|op| op.name()))) as ArrayRef,
            Arc::new(TimestampMicrosecondArray::from(stamps.times).with_data_type(event::timestamptz())),
            Arc::new(Decimal128Array::from(stamps.positions).with_data_type(event::POSITION_TYPE)),
            Arc::new(Int64Array::new_null(rows)),
            Arc::new(ListArray::try_new(event::unchanged_element(), offsets, unchanged, Some(listed))?),
        ]);
        if stamps.origins.is_empty() {
            let unset = [EventColumn::Kind, EventColumn::Server, EventColumn::Shard];
            columns.extend(unset.map(|column| new_null_array(column.field().data_type(), rows)));
        } else {
            let origins = || (0..rows).map(|row| stamps.origins.get(row));
            columns.extend([
                Arc::new(StringArray::from_iter(origins().map(|origin| origin?.kind.map(Kind::name)))) as ArrayRef,
                Arc::new(Int64Array::from_iter(origins().map(|origin| origin?.server))),
                Arc::new(StringArray::from_iter(origins().map(|origin| origin?.shard.as_deref()))),
            ]);
        }
        columns.push(new_null_array(EventColumn::Committed.field().data_type(), rows));
        RecordBatch::try_new(self.schema.clone(), columns)
    }

    /// Under quarantine, only a value that the table can grow to hold is worth a survey.
    pub fn misfit(&self, column: usize, needs: impl FnOnce() -> Shape, cause: String) -> Fault {
        let held = self.target.fields[column].data_type();
        let can_widen = |wider| wider != *held && widens(held, &wider);
        let can_grow = || self.guesses[column].is_some() || can_widen(needs().resolve(Some(held)));
        if !self.quarantine || can_grow() { Fault::Outgrown(cause) } else { Fault::Bad(cause) }
    }

    /// For a value that a column's guess does not admit.
    #[cold]
    pub fn outgrown_guess(&self, column: usize) -> Fault {
        Fault::Outgrown(format!("column {}: its type was guessed from other values", self.target.fields[column].name()))
    }
}

/// The `_event_` columns.
#[derive(Default)]
pub(crate) struct Stamps {
    pub ops: Vec<Op>,
    pub times: Vec<i64>,
    pub positions: Vec<Option<i128>>,
    /// The field ids that each event leaves out, one event after the other, and how many each has.
    pub unchanged: Vec<i32>,
    pub unchanged_counts: Vec<usize>,
    /// Up to the last event that has one, so that plain rows cost nothing here.
    origins: Vec<Origin>,
}

/// Where a connector's event is from.
#[derive(Default)]
pub(crate) struct Origin {
    pub kind: Option<Kind>,
    pub server: Option<i64>,
    pub shard: Option<Box<str>>,
}

impl Stamps {
    pub fn push(&mut self, op: Op, time: i64, position: Option<i128>, unchanged: &[i32]) {
        self.ops.push(op);
        self.times.push(time);
        self.positions.push(position);
        self.unchanged.extend_from_slice(unchanged);
        self.unchanged_counts.push(unchanged.len());
    }

    /// Of the event that was pushed last.
    pub fn set_origin(&mut self, origin: Origin) {
        self.origins.resize_with(self.ops.len().saturating_sub(1), Origin::default);
        self.origins.push(origin);
    }

    fn truncate(&mut self, rows: usize) {
        self.origins.truncate(rows);
        self.ops.truncate(rows);
        self.times.truncate(rows);
        self.positions.truncate(rows);
        let dropped: usize = self.unchanged_counts.drain(rows..).sum();
        self.unchanged.truncate(self.unchanged.len() - dropped);
    }
}

pub(crate) struct Builder<'a> {
    layout: &'a Layout<'a>,
    names: Names,
    columns: Vec<Column>,
    /// For the columns with parts that have held only nulls, one that takes no value in those parts.
    trials: HashMap<usize, Column>,
    stamps: Stamps,
    rows_before_record: usize,
    line: u64,
    /// Of the present event: the columns that it names as unchanged, and those that it does not name.
    withheld: Vec<usize>,
    absent: Vec<usize>,
    unchanged: Vec<i32>,
    seen: ColumnsSeen,
    warnings: Warnings,
}

impl<'a> Builder<'a> {
    pub fn new(layout: &'a Layout<'a>) -> Self {
        Builder {
            layout,
            names: layout.names.clone(),
            columns: layout.target.fields.iter().map(|field| Column::new(field.data_type())).collect(),
            trials: layout.target.with_null_parts.iter().map(|(&column, held)| (column, Column::new(held))).collect(),
            stamps: Stamps::default(),
            rows_before_record: 0,
            line: 0,
            withheld: Vec::new(),
            absent: Vec::new(),
            unchanged: Vec::new(),
            seen: layout.columns_seen(),
            warnings: Warnings::default(),
        }
    }

    /// Adds to `findings` what the events showed besides their values.
    pub fn finish(self, findings: &mut Findings) -> Result<RecordBatch, ArrowError> {
        findings.warnings.merge(self.warnings);
        for (_, field) in self.columns.iter().zip(&self.layout.target.fields).filter(|pair| pair.0.took_infinity()) {
            findings.warnings.add(|| infinity::warning(field.name()));
        }
        findings.columns = self.seen;
        let columns = self.columns.into_iter().map(Column::finish).collect::<Result<_, _>>()?;
        self.layout.batch(columns, self.stamps)
    }

    /// The cell of `cells` that belongs in a column, unless it is null.
    fn find<'c>(&self, cells: &'c [Cell<'c>], column: usize) -> Option<&'c Cell<'c>> {
        let cell = cells.iter().find(|cell| self.names.means(cell.name, column))?;
        (!cell.value.is_null()).then_some(cell)
    }

    fn is_set(&self, column: usize) -> bool {
        self.columns[column].len() > self.stamps.ops.len()
    }

    #[inline]
    fn set(&mut self, column: usize, cell: &Cell, dialect: &Dialect) -> Result<(), Fault> {
        if self.layout.hashed[column] {
            return self.set_hash(column, cell, dialect);
        }
        if self.layout.guesses[column].is_some_and(|guess| !self.keeps_guess(guess, column, cell, dialect)) {
            return Err(self.layout.outgrown_guess(column));
        }
        let pushed = match cell.declared {
            declared if declared.leaves_as_is(&cell.value) => self.columns[column].push(&cell.value, declared, dialect),
            declared => self.columns[column].push(&declared.read(cell.value.clone()), declared, dialect),
        };
        pushed.ok_or_else(|| self.refusal(column, cell, dialect))
    }

    /// Hashing comes last, so that all which judges a change, such as the search for fillers, sees its true values.
    #[inline(never)]
    fn set_hash(&mut self, column: usize, cell: &Cell, dialect: &Dialect) -> Result<(), Fault> {
        let hash = hash_value(self.layout.hash_key()?, &cell.declared.read(cell.value.clone()));
        let hash = hash.map_or(Value::Null, |hash| Value::Text(hash.into()));
        let pushed = self.columns[column].push(&hash, &Declared::Any, dialect);
        pushed.ok_or_else(|| format!("column {}: it is hashed, but is not a string", cell.name).into())
    }

    #[inline]
    fn keeps_guess(&mut self, guess: Guess, column: usize, cell: &Cell, dialect: &Dialect) -> bool {
        let held = self.layout.target.fields[column].data_type();
        let keeps_null_parts = |trial: &mut Column| {
            trial.truncate(0);
            trial.push(&cell.declared.read(cell.value.clone()), cell.declared, dialect).is_some()
        };
        guess.admits(held, cell, dialect)
            && (!held.is_nested() || self.trials.get_mut(&column).is_none_or(keeps_null_parts))
    }

    #[cold]
    fn refusal(&self, column: usize, cell: &Cell, dialect: &Dialect) -> Fault {
        let value = cell.declared.read(cell.value.clone());
        let field = &self.layout.target.fields[column];
        let held = field.data_type();
        let cause = format!("column {}: {}", field.name(), value.misfit(held, dialect));
        match value.doubt(held, dialect) {
            Some(_) => Fault::Bad(cause),
            None => self.layout.misfit(column, || Shape::of(&value, cell.declared, Some(held), dialect), cause),
        }
    }

    /// Sets the key columns that are not set yet from `first`, or else from `second`.
    fn set_key(
        &mut self,
        [first, second]: [&[Cell]; 2],
        dialect: &Dialect,
        lacking: fn(&str) -> Fault,
    ) -> Result<(), Fault> {
        for &column in self.layout.key {
            if !self.is_set(column)
                && let Some(cell) = self.find(first, column).or_else(|| self.find(second, column))
            {
                self.set(column, cell, dialect)?;
            }
            if !self.is_set(column) || self.columns[column].ends_with_null() {
                return Err(lacking(self.layout.target.fields[column].name()));
            }
        }
        Ok(())
    }

    /// Gives each column that is not set a null, and lists those of them that keep their value.
    fn fill_row(&mut self, op: Op, change: &Change) {
        let (row, layout, partial) = (self.stamps.ops.len(), self.layout, change.partial && op == Op::Upsert);
        for (index, column) in self.columns.iter_mut().enumerate().filter(|(_, column)| column.len() == row) {
            column.push_null();
            let is_withheld = self.withheld.binary_search(&index).is_ok();
            if is_withheld || partial && change.omits.covers(layout.target.fields[index].data_type()) {
                self.unchanged.push(layout.ids[index]);
            }
            if !is_withheld {
                self.absent.push(index);
            }
        }
        self.unchanged.extend(layout.later_columns.filter(|_| partial));
        if op == Op::Upsert && (!partial || change.omits == Omits::LargeValues || layout.dump) {
            self.seen.add_row(&self.absent);
        }
        self.withheld.clear();
        self.absent.clear();
    }

    fn end_event(&mut self, op: Op, change: &Change) {
        self.fill_row(op, change);
        let position = if self.layout.rows_only { Some(self.line.into()) } else { change.position };
        self.stamps.push(op, change.time.unwrap_or_default(), position, &self.unchanged);
        if change.kind.is_some() {
            self.stamps.set_origin(Origin {
                kind: change.kind,
                server: change.server,
                shard: change.shard.map(Box::from),
            });
        }
        self.unchanged.clear();
    }

    fn changes_key(&self, change: &Change) -> bool {
        let key = self.layout.key;
        let differs = |&column: &usize| match (self.find(change.old, column), self.find(change.row, column)) {
            (Some(old), Some(new)) => old.value.to_text() != new.value.to_text(),
            _ => false,
        };
        !change.old.is_empty() && key.iter().any(differs)
    }

    /// Warns if an update does not show for certain which key its row had.
    fn check_old_key(&mut self, change: &Change, moved: bool) {
        let layout = self.layout;
        if let Some(defaults) = change.fillers.filter(|_| moved) {
            let is_suspect = |cell: &&Cell| layout.is_key(cell) && image::may_be_filler(cell, defaults);
            if let Some(cell) = change.old.iter().find(is_suspect) {
                self.warnings.add(|| image::doubtful_key_warning(&layout.shown(cell)));
            }
        }
        // Here the old row is the replica identity.
        if change.omits == Omits::LargeValues
            && let Some(&column) = layout.key.iter().find(|&&column| self.find(change.old, column).is_none())
        {
            self.warnings.add(|| image::unlogged_key_warning(layout.target.fields[column].name()));
        }
    }

    fn upsert(&mut self, change: &Change, dialect: &Dialect) -> Result<(), Fault> {
        let moved = self.changes_key(change);
        let is_full = change.partial && image::is_full(change, |cell| self.layout.is_key(cell));
        // A new key has no values to keep, so it takes those that the message has of the old row.
        let takes_old_values = is_full || moved && change.partial;
        let kind = change.kind.map(|kind| if moved { Kind::KeyChange } else { kind });
        let change = &Change { kind, partial: change.partial && !is_full, ..*change };
        if moved {
            self.set_key([change.old, change.row], dialect, null_key)?;
            self.end_event(Op::Delete, change);
        }
        for (place, cell) in change.row.iter().enumerate() {
            match self.names.find_at(place, cell.name) {
                None => self.layout.pass_over(cell.name)?,
                Some(column) if self.is_set(column) => return Err(repeated_column(cell.name)),
                Some(column) => self.set(column, cell, dialect)?,
            }
        }
        for cell in change.old.iter().filter(|_| takes_old_values) {
            if let Some(column) = self.names.find(cell.name).filter(|&column| !self.is_set(column)) {
                self.set(column, cell, dialect)?;
            }
        }
        self.set_key([change.old, &[]], dialect, null_key)?;
        for cell in change.withheld {
            let Some(column) = self.names.find(cell.name) else {
                self.layout.pass_over(cell.name)?;
                continue;
            };
            if self.layout.guesses[column] == Some(Guess::Nulls) {
                return Err(self.layout.outgrown_guess(column));
            }
            self.withheld.push(column);
        }
        self.withheld.sort_unstable();
        if !change.old.is_empty() {
            self.check_old_key(change, moved);
        }
        self.end_event(Op::Upsert, change);
        Ok(())
    }

    /// Takes only the key. Sources fill a delete's other columns with anything from the old values to zeros.
    fn delete(&mut self, change: &Change, dialect: &Dialect) -> Result<(), Fault> {
        let lacking = if change.kind.is_some() { image::delete_lacks_key } else { null_key };
        self.set_key([change.row, change.old], dialect, lacking)?;
        let layout = self.layout;
        match change.fillers.map(|defaults| image::old_key(change.row, defaults, |cell| layout.is_key(cell))) {
            Some(OldKey::Filled(cell)) => return Err(image::delete_has_filler(&layout.shown(cell))),
            Some(OldKey::Doubtful(cell)) => self.warnings.add(|| image::doubtful_key_warning(&layout.shown(cell))),
            Some(OldKey::Logged) | None => {}
        }
        let is_all_key = layout.key.len() == layout.ids.len() && layout.target.excluded.is_empty();
        let kind = image::kind_of_delete(change, |cell| layout.is_key(cell), is_all_key);
        self.end_event(Op::Delete, &Change { kind, ..*change });
        Ok(())
    }
}

impl Consumer for Builder<'_> {
    fn begin(&mut self, line: u64) {
        (self.rows_before_record, self.line) = (self.stamps.ops.len(), line);
    }

    fn take(&mut self, _table: Option<&str>, change: &Change, dialect: &Dialect) -> Result<(), Fault> {
        match change.op {
            Op::Upsert => self.upsert(change, dialect)?,
            Op::Delete => self.delete(change, dialect)?,
            Op::Truncate | Op::Retract => self.end_event(change.op, change),
        }
        Ok(())
    }

    fn undo(&mut self) {
        self.columns.iter_mut().for_each(|column| column.truncate(self.rows_before_record));
        self.stamps.truncate(self.rows_before_record);
        self.withheld.clear();
    }
}

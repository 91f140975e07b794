//! What the values seen so far need of one table's columns, and the types that follow from it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use ziplake_history::event::Op;

use crate::change::{Change, NO_NAME, repeated_column};
use crate::error::{Fault, excerpt};
use crate::limits::{MAX_COLUMNS, MAX_TYPE_NESTING};
use crate::names::Names;
use crate::tally::{check_record, listed_values, listed_width};
use crate::value::column::Column;
use crate::value::shape::Shape;
use crate::value::types::{leaf_count, nesting, widens};
use crate::value::{Cell, Dialect};
use crate::{Error, Input, SourceTable, Target};

/// What is known so far of one source table.
pub(crate) struct Table {
    pub name: Option<String>,
    key: Option<Vec<String>>,
    pub target: Option<Arc<Target>>,
    names: Names,
    pub needs: Vec<Need>,
    rows: u64,
}

/// What one column needs.
pub(crate) struct Need {
    name: String,
    pub held: Option<DataType>,
    shape: Shape,
    /// Where the first value lies that `held` cannot hold, or that is in doubt, and why.
    note: Option<String>,
    /// Tries values against `held`.
    trial: Option<Column>,
    listed_width: usize,
    last_row: u64,
}

impl Need {
    fn new(name: &str, held: Option<&DataType>) -> Need {
        let listed_width = held.map_or(0, listed_width);
        Need {
            name: name.into(),
            held: held.cloned(),
            shape: Shape::Unknown,
            note: None,
            trial: None,
            listed_width,
            last_row: 0,
        }
    }

    /// Whether the column can take on `shape` without a rewrite.
    pub fn can_grow(&self, shape: &Shape) -> bool {
        self.held.as_ref().is_none_or(|held| widens(held, &shape.resolve(Some(held))))
    }

    pub fn add(&mut self, shape: Shape, note: impl FnOnce() -> String) {
        let notable = self.held.is_some() || matches!(shape, Shape::Doubtful(_));
        if self.note.is_none() && notable && !matches!(shape, Shape::Unknown) {
            self.note = Some(note());
        }
        self.shape.merge(shape);
    }

    fn observe(&mut self, cell: &Cell, dialect: &Dialect, at: (&Input, u64), quarantine: bool) -> Result<(), Fault> {
        let place = || at.0.place(at.1);
        let Some(held) = self.held.clone() else {
            if !self.shape.is_text() {
                self.add(Shape::of(&cell.declared.read(cell.value.clone()), cell.declared, None, dialect), place);
            }
            return Ok(());
        };
        let value = cell.declared.read(cell.value.clone());
        check_record(listed_values(&value, self.listed_width))?;
        let trial = self.trial.get_or_insert_with(|| Column::new(&held));
        trial.truncate(0);
        if trial.push(&value, cell.declared, dialect).is_some() {
            return Ok(());
        }
        let shape = Shape::of(&value, cell.declared, Some(&held), dialect);
        // No type is proposed for a value that lacks an option, or that is wrong in its own type.
        if value.doubt(&held, dialect).is_some() || shape.resolve(Some(&held)) == held {
            return Err(format!("column {}: {}", self.name, value.misfit(&held, dialect)).into());
        }
        if !quarantine || self.can_grow(&shape) {
            self.add(shape, || format!("{}: {}", place(), value.misfit(&held, dialect)));
        }
        Ok(())
    }
}

impl Table {
    pub fn new(name: Option<String>, target: Option<Arc<Target>>) -> Table {
        let fields = target.iter().flat_map(|target| &target.fields);
        let needs = fields.map(|field| Need::new(field.name(), Some(field.data_type()))).collect();
        Table { name, key: None, names: target.as_deref().map(Names::of).unwrap_or_default(), target, needs, rows: 0 }
    }

    /// `at` is the change's input and line.
    pub fn observe(
        &mut self,
        change: &Change,
        dialect: &Dialect,
        at: (&Input, u64),
        quarantine: bool,
    ) -> Result<(), Fault> {
        if self.key.is_none() && !change.key.is_empty() {
            self.key = Some(change.key.iter().map(|&name| name.to_owned()).collect());
        }
        // Of a delete or an old row, an existing table takes only the key, unless the key moved.
        let is_whole = change.op == Op::Upsert || self.target.is_none();
        let images =
            [(change.row, is_whole), (change.withheld, true), (change.old, self.target.is_none() || change.partial)];
        for (cells, is_whole) in images.into_iter().filter(|_| change.op.has_key()) {
            self.rows += 1;
            for (place, cell) in cells.iter().enumerate() {
                let is_key =
                    |target: &Arc<Target>| self.names.find(cell.name).is_some_and(|at| target.key.contains(&at));
                if !is_whole && !self.target.as_ref().is_some_and(is_key) {
                    continue;
                }
                let column = self.column(place, cell.name)?;
                let need = &mut self.needs[column];
                if std::mem::replace(&mut need.last_row, self.rows) == self.rows {
                    return Err(repeated_column(cell.name));
                }
                need.observe(cell, dialect, at, quarantine)?;
            }
        }
        Ok(())
    }

    /// The index of the column that the name at `place` in a row means, which is added if it is new.
    pub fn column(&mut self, place: usize, name: &str) -> Result<usize, String> {
        if let Some(column) = self.names.find_at(place, name) {
            return Ok(column);
        }
        if name.trim().is_empty() {
            return Err(NO_NAME.into());
        }
        if self.needs.len() >= MAX_COLUMNS {
            return Err(format!("the column {} is beyond the limit of {MAX_COLUMNS} columns", excerpt(name)));
        }
        self.names.add(name.trim(), self.needs.len());
        self.needs.push(Need::new(name.trim(), None));
        Ok(self.needs.len() - 1)
    }

    pub fn merge(&mut self, later: Table) -> Result<(), Error> {
        self.key = self.key.take().or(later.key);
        for (place, need) in later.needs.into_iter().enumerate() {
            let column = self.column(place, &need.name).map_err(Error::Invalid)?;
            self.needs[column].add(need.shape, || need.note.unwrap_or_default());
        }
        Ok(())
    }

    pub fn finish(self) -> Result<SourceTable, Error> {
        let (mut fields, mut misfits) = (Vec::new(), HashMap::new());
        let existing = self.target.iter().flat_map(|target| &target.fields).map(Some).chain(std::iter::repeat(None));
        for (Need { name, held, shape, note, .. }, existing) in self.needs.into_iter().zip(existing) {
            let (mut data_type, note) = (shape.resolve(held.as_ref()), note.unwrap_or_default());
            if nesting(&data_type) > MAX_TYPE_NESTING.max(held.as_ref().map_or(0, nesting)) {
                data_type = DataType::Utf8;
            }
            if let (Shape::Doubtful(doubt), None) = (&shape, existing) {
                let way_out = "if it is text, create the table first with this column as a string";
                return Err(Error::invalid(note, format_args!("column {name}: {} ({way_out})", doubt.cause)));
            }
            if held.is_some_and(|held| held != data_type) {
                misfits.insert(name.clone(), note);
            }
            fields.push(match existing {
                Some(field) => Field::clone(field).with_data_type(data_type),
                None => Field::new(name, data_type, true),
            });
        }
        let width: usize = fields.iter().map(|field| leaf_count(field.data_type())).sum();
        if width > MAX_COLUMNS.max(self.target.as_deref().map_or(0, Target::width)) {
            let widest = fields.iter().max_by_key(|field| leaf_count(field.data_type()));
            return Err(Error::Invalid(format!(
                "the input needs {width} columns, with the fields of nested ones, and the limit is {MAX_COLUMNS}; \
                 make the widest, {}, a string in the table",
                widest.map_or("", |field| field.name())
            )));
        }
        Ok(SourceTable { name: self.name, key: self.key, fields, misfits })
    }
}

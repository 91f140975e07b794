//! What the values seen so far need of one table's columns, and the types that follow from it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use ziplake_history::event::Op;
use ziplake_wording::operation;

use crate::change::{Change, NO_NAME, repeated_column};
use crate::error::{Fault, excerpt};
use crate::letter_case::{fold, same};
use crate::limits::MAX_COLUMNS;
use crate::names::Names;
use crate::need::Need;
use crate::value::Dialect;
use crate::value::shape::{Shape, nulls_as_text};
use crate::value::types::{leaf_count, widens};
use crate::{Error, Guess, Input, Masks, Options, Target};

/// What is known so far of one source table.
pub(crate) struct Table {
    pub name: Option<String>,
    key: Option<Vec<String>>,
    pub target: Option<Arc<Target>>,
    names: Names,
    masks: Masks,
    pub needs: Vec<Need>,
    rows: u64,
}

impl Table {
    pub fn new(name: Option<String>, target: Option<Arc<Target>>, options: &Options) -> Table {
        let names = target.as_deref().map_or_else(|| Names::of_new_table(options), Names::of);
        let guess = |column| target.as_ref()?.guesses.get(&column).copied();
        let fields = target.iter().flat_map(|target| &target.fields).enumerate();
        let need = |(column, field): (usize, &FieldRef)| {
            if options.masks.hashes(field.name()) {
                return Need::masked(field.name());
            }
            let with_null_parts = target.as_ref().and_then(|target| target.with_null_parts.get(&column));
            Need::new(field.name(), Some(with_null_parts.unwrap_or(field.data_type())), guess(column))
        };
        let needs = fields.map(need).collect();
        Table { name, key: None, names, masks: options.masks.clone(), target, needs, rows: 0 }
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
        let images = [
            (change.row, is_whole, false),
            (change.withheld, true, true),
            (change.old, self.target.is_none() || change.partial, false),
        ];
        for (cells, is_whole, is_withheld) in images.into_iter().filter(|_| change.op.has_key()) {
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
                need.has_values |= is_withheld;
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
        let name = name.trim();
        self.needs.push(if self.masks.covers(name) { Need::masked(name) } else { Need::new(name, None, None) });
        Ok(self.needs.len() - 1)
    }

    pub fn merge(&mut self, later: Table) -> Result<(), Error> {
        self.key = self.key.take().or(later.key);
        for (place, need) in later.needs.into_iter().enumerate() {
            let column = self.column(place, &need.name).map_err(Error::Invalid)?;
            self.needs[column].merge(need);
        }
        Ok(())
    }

    /// Gives the new columns the names under which they are to be stored. Those that then share a name are one.
    fn rename_new_columns(&mut self, options: &Options) {
        let known = self.target.as_ref().map_or(0, |target| target.fields.len());
        let stored = self.target.iter().flat_map(|target| &target.aliases);
        let renames = Vec::from_iter(options.renames.iter().map(|(source, column)| (source, column)).chain(stored));
        let new = self.needs.split_off(known);
        // Letter case counts only where the input has the very spelling of a rename.
        let inexact = Vec::from_iter(renames.iter().filter(|(source, _)| new.iter().all(|need| need.name != **source)));
        let mut places = HashMap::new();
        for mut need in new {
            let exact = renames.iter().find(|(source, _)| need.name == **source);
            if let Some((_, column)) =
                exact.or_else(|| inexact.iter().copied().find(|(source, _)| same(source, &need.name)))
            {
                need.name.clone_from(column);
            }
            let place = *places.entry(fold(&need.name)).or_insert(self.needs.len());
            match self.needs.get_mut(place) {
                Some(namesake) => namesake.merge(need),
                None => self.needs.push(need),
            }
        }
    }

    pub fn finish(mut self, options: &Options) -> Result<SourceTable, Error> {
        self.rename_new_columns(options);
        let mut found = SourceTable { name: self.name, key: self.key, ..SourceTable::default() };
        let existing = self.target.iter().flat_map(|target| &target.fields).map(Some).chain(std::iter::repeat(None));
        for (need, existing) in self.needs.into_iter().zip(existing) {
            if existing.is_none() && self.masks.excludes(&need.name) {
                found.excluded.push(need.name);
                continue;
            }
            let (name, with_nulls, note) = (&need.name, need.data_type(), need.note.clone().unwrap_or_default());
            let data_type = nulls_as_text(&with_nulls);
            if let (Shape::Doubtful(doubt), None) = (&need.shape, &need.held) {
                let way_out = match existing {
                    Some(_) => format!(
                        "if it is text, say so with {}",
                        operation("alter", None, &[("retype", &format!("{name}=string"))])
                    ),
                    None => "if it is text, create the table first with this column as a string".to_owned(),
                };
                return Err(Error::invalid(note, format_args!("column {name}: {} ({way_out})", doubt.cause)));
            }
            if let Some(held) = existing.map(|field| field.data_type()).filter(|held| **held != data_type) {
                found.misfits.insert(name.clone(), note);
                if !widens(held, &data_type) && need.gives_way(&with_nulls) {
                    found.giving_way.insert(name.clone(), need.exact_type());
                }
            }
            if data_type.is_nested() && data_type != with_nulls {
                found.with_null_parts.insert(name.clone(), with_nulls);
            }
            found.guesses.extend(need.next_guess().map(|guess| (name.clone(), guess)));
            found.fields.push(match existing {
                Some(field) => Field::clone(field).with_data_type(data_type),
                None => Field::new(name, data_type, true),
            });
        }
        let fields = &found.fields;
        let width: usize = fields.iter().map(|field| leaf_count(field.data_type())).sum();
        if width > MAX_COLUMNS.max(self.target.as_deref().map_or(0, Target::width)) {
            let widest = fields.iter().max_by_key(|field| leaf_count(field.data_type()));
            return Err(Error::Invalid(format!(
                "the input needs {width} columns, with the fields of nested ones, and the limit is {MAX_COLUMNS}; \
                 make the widest, {}, a string in the table",
                widest.map_or("", |field| field.name())
            )));
        }
        Ok(found)
    }
}

#[derive(Debug, Clone, Default)]
pub struct SourceTable {
    /// As `Options::source_table` takes it, such as `shop.orders` or `app.public.users`. `None` for plain rows.
    pub name: Option<String>,
    /// The key's columns, if the messages name them.
    pub key: Option<Vec<String>>,
    /// The target's columns, each in a type that also holds the input's values; then the new ones, in input order.
    pub fields: Vec<Field>,
    /// The input's excluded columns, which are not among `fields`.
    pub excluded: Vec<String>,
    /// For each of the target's columns whose type had to change, the first value that it cannot hold, and where.
    pub misfits: HashMap<String, String>,
    /// Those of the misfits whose type was only guessed, and may be replaced. With each, a second type to try if the
    /// one in `fields` cannot hold what is stored.
    pub giving_way: HashMap<String, Option<DataType>>,
    /// The columns whose type is a guess, once they have the input's values.
    pub guesses: HashMap<String, Guess>,
    /// The nested columns with parts that have held only nulls: their types, with `Null` for those parts.
    pub with_null_parts: HashMap<String, DataType>,
}

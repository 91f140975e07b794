//! The slow path: reads everything once to learn which tables an input holds, and which columns they need.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, PoisonError, RwLock};

use arrow::datatypes::{DataType, Field};
use ziplake_history::event::Op;

use crate::change::{Change, Consumer, repeated_column};
use crate::error::Fault;
use crate::names::Names;
use crate::options::MAX_COLUMNS;
use crate::parts::{Part, Parts};
use crate::value::column::Column;
use crate::value::shape::Shape;
use crate::value::types::widens;
use crate::value::{Cell, Dialect};
use crate::{Error, Input, Options, Target};

#[derive(Debug, Clone)]
pub struct SourceTable {
    /// As `Options::source_table` takes it, such as `shop.orders` or `app.public.users`. `None` for plain rows.
    pub name: Option<String>,
    /// The key's columns, if the messages name them.
    pub key: Option<Vec<String>>,
    /// The target's columns, each in a type that also holds the input's values; then the new ones, in input order.
    pub fields: Vec<Field>,
    /// For each of the target's columns whose type had to change, the first value that it cannot hold, and where.
    pub misfits: HashMap<String, String>,
}

type Name = Option<String>;
type Targets = HashMap<Name, Option<Arc<Target>>>;

/// The source tables of `inputs`, in order of first appearance.
///
/// `target` gives the existing table that a source table would go to. Its name is `None` for plain rows.
pub fn survey(
    inputs: &[Input],
    options: &Options,
    target: &dyn Fn(Option<&str>) -> Option<Target>,
) -> Result<Vec<SourceTable>, Error> {
    let targets = RwLock::new(Targets::new());
    let known = || targets.read().unwrap_or_else(PoisonError::into_inner);
    let target_of = |name: &Name| {
        let cached = known().get(name).cloned();
        cached.unwrap_or_else(|| {
            let found = target(name.as_deref()).map(Arc::new);
            targets.write().unwrap_or_else(PoisonError::into_inner).insert(name.clone(), found.clone());
            found
        })
    };
    let work = |part: &Part| Surveyor::run(part, known().clone(), options);
    let (mut tables, mut places) = (Vec::<Table>::new(), HashMap::new());
    let plain_target = || target_of(&None).map(Arc::unwrap_or_clone);
    Parts::new(inputs, options, &plain_target).process(work, |part, mut result, _| {
        // Only this thread may ask for targets, so a part that met a table before its target was known is redone.
        while result.0.iter().filter(|table| table.target.is_none() && target_of(&table.name).is_some()).count() > 0 {
            result = work(part);
        }
        result.1.map_or(Ok(()), Err)?;
        for table in result.0 {
            match places.get(&table.name) {
                Some(&place) => Table::merge(&mut tables[place], table)?,
                None => {
                    places.insert(table.name.clone(), tables.len());
                    tables.push(table);
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    tables.into_iter().map(Table::finish).collect()
}

/// What is known so far of one source table.
pub(crate) struct Table {
    name: Name,
    key: Option<Vec<String>>,
    target: Option<Arc<Target>>,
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
    last_row: u64,
}

impl Need {
    fn new(name: &str, held: Option<&DataType>) -> Need {
        Need { name: name.into(), held: held.cloned(), shape: Shape::Unknown, note: None, trial: None, last_row: 0 }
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
    fn new(name: Name, target: Option<Arc<Target>>) -> Table {
        let fields = target.iter().flat_map(|target| &target.fields);
        let needs = fields.map(|field| Need::new(field.name(), Some(field.data_type()))).collect();
        Table { name, key: None, names: target.as_deref().map(Names::of).unwrap_or_default(), target, needs, rows: 0 }
    }

    /// The index of the column that the name at `place` in a row means, which is added if it is new.
    pub fn column(&mut self, place: usize, name: &str) -> Result<usize, String> {
        if let Some(column) = self.names.find_at(place, name) {
            return Ok(column);
        }
        if name.trim().is_empty() {
            return Err("a column has no name".into());
        }
        if self.needs.len() >= MAX_COLUMNS {
            return Err(format!("the column {name} is beyond the limit of {MAX_COLUMNS} columns"));
        }
        self.names.add(name.trim(), self.needs.len());
        self.needs.push(Need::new(name.trim(), None));
        Ok(self.needs.len() - 1)
    }

    fn merge(&mut self, later: Table) -> Result<(), Error> {
        self.key = self.key.take().or(later.key);
        for (place, need) in later.needs.into_iter().enumerate() {
            let column = self.column(place, &need.name).map_err(Error::Invalid)?;
            self.needs[column].add(need.shape, || need.note.unwrap_or_default());
        }
        Ok(())
    }

    fn finish(self) -> Result<SourceTable, Error> {
        let (mut fields, mut misfits) = (Vec::new(), HashMap::new());
        let existing = self.target.iter().flat_map(|target| &target.fields).map(Some).chain(std::iter::repeat(None));
        for (Need { name, held, shape, note, .. }, existing) in self.needs.into_iter().zip(existing) {
            let (data_type, note) = (shape.resolve(held.as_ref()), note.unwrap_or_default());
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
        Ok(SourceTable { name: self.name, key: self.key, fields, misfits })
    }
}

/// Surveys one part.
struct Surveyor<'a> {
    input: &'a Input,
    line: u64,
    quarantine: bool,
    targets: Targets,
    tables: Vec<Table>,
}

impl Surveyor<'_> {
    fn run(part: &Part, targets: Targets, options: &Options) -> (Vec<Table>, Option<Error>) {
        match part {
            Part::Parquet(file, slice) => {
                let mut table = Table::new(None, targets.get(&None).cloned().flatten());
                let failure = file.survey(slice, &mut table, options).err();
                (vec![table], failure)
            }
            Part::Text(reader, block) => {
                let (file, quarantine) = (reader.file(), options.quarantine);
                let mut surveyor = Surveyor { input: &reader.input, line: 0, quarantine, targets, tables: Vec::new() };
                // A header gives a table its columns even if no row follows.
                let header = reader.stored_columns().enumerate();
                let added = header.map(|(place, name)| surveyor.table(None).column(place, name)).find_map(Result::err);
                let failure = added.map(|cause| Error::invalid(file, cause));
                let failure = failure.or_else(|| reader.read(block, options, &mut surveyor).failure);
                (surveyor.tables, failure)
            }
            Part::Messages(reader, range) => {
                let (is_new, quarantine) = (targets.get(&None).is_none_or(Option::is_none), options.quarantine);
                let mut surveyor = Surveyor { input: &reader.input, line: 0, quarantine, targets, tables: Vec::new() };
                let failure = reader.read(range.clone(), options, &mut surveyor, is_new).failure;
                (surveyor.tables, failure)
            }
        }
    }

    fn table(&mut self, name: Option<&str>) -> &mut Table {
        let place = self.tables.iter().position(|table| table.name.as_deref() == name).unwrap_or_else(|| {
            let name = name.map(str::to_owned);
            let target = self.targets.get(&name).cloned().flatten();
            self.tables.push(Table::new(name, target));
            self.tables.len() - 1
        });
        &mut self.tables[place]
    }
}

impl Consumer for Surveyor<'_> {
    fn begin(&mut self, line: u64) {
        self.line = line;
    }

    fn take(&mut self, table: Option<&str>, change: &Change, dialect: &Dialect) -> Result<(), Fault> {
        let (at, quarantine) = ((self.input, self.line), self.quarantine);
        let table = self.table(table);
        if table.key.is_none() && !change.key.is_empty() {
            table.key = Some(change.key.iter().map(|&name| name.to_owned()).collect());
        }
        // Of a delete or an old row, an existing table takes only the key, unless the key moved.
        let is_whole = change.op == Op::Upsert || table.target.is_none();
        let images =
            [(change.row, is_whole), (change.withheld, true), (change.old, table.target.is_none() || change.partial)];
        for (cells, is_whole) in images.into_iter().filter(|_| change.op.has_key()) {
            table.rows += 1;
            for (place, cell) in cells.iter().enumerate() {
                let is_key =
                    |target: &Arc<Target>| table.names.find(cell.name).is_some_and(|at| target.key.contains(&at));
                if !is_whole && !table.target.as_ref().is_some_and(is_key) {
                    continue;
                }
                let column = table.column(place, cell.name)?;
                let need = &mut table.needs[column];
                if std::mem::replace(&mut need.last_row, table.rows) == table.rows {
                    return Err(repeated_column(cell.name));
                }
                need.observe(cell, dialect, at, quarantine)?;
            }
        }
        Ok(())
    }

    /// What a bad record showed before its fault can only make a type wider than it need be.
    fn undo(&mut self) {}
}

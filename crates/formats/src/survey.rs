//! The slow path: reads everything once to learn which tables an input holds, and which columns they need.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, PoisonError, RwLock};

use crate::change::{Change, Consumer};
use crate::error::Fault;
use crate::format::parquet::survey_slice;
use crate::limits::MAX_TABLES;
use crate::needs::{SourceTable, Table};
use crate::parts::{Part, Parts};
use crate::value::Dialect;
use crate::{Error, Input, Options, Target};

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
        let new = result.0.iter().filter(|table| !places.contains_key(&table.name)).count();
        if tables.len() + new > MAX_TABLES {
            return Err(Error::too_many_tables(part.input().name()));
        }
        // Only this thread may ask for targets, so a part that met a table before its target was known is redone.
        // Counting asks for all of them, where stopping at the first would redo the part once for each table.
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
    tables.into_iter().map(|table| table.finish(options)).collect()
}

/// Surveys one part.
struct Surveyor<'a> {
    input: &'a Input,
    line: u64,
    options: &'a Options,
    targets: Targets,
    tables: Vec<Table>,
    places: HashMap<Name, usize>,
    /// The place of the latest change's table.
    latest: usize,
}

impl Surveyor<'_> {
    fn run(part: &Part, targets: Targets, options: &Options) -> (Vec<Table>, Option<Error>) {
        let (input, (tables, places)) = (part.input(), Default::default());
        let mut surveyor = Surveyor { input, line: 0, options, targets, tables, places, latest: 0 };
        let failure = match part {
            Part::Columns(file, slice) => survey_slice(file, slice, surveyor.table(None), options).err(),
            Part::Text(reader, block) => {
                // A header gives a table its columns even if no row follows.
                let header = reader.stored_columns().enumerate();
                let added = header.map(|(place, name)| surveyor.table(None).column(place, name)).find_map(Result::err);
                let failure = added.map(|cause| Error::invalid(input.name(), cause));
                failure.or_else(|| reader.read(block, 0, options, &mut surveyor).failure)
            }
            Part::Messages(reader, range) => {
                let is_new = surveyor.targets.get(&None).is_none_or(Option::is_none);
                reader.read(range.clone(), options, &mut surveyor, is_new).failure
            }
        };
        (surveyor.tables, failure)
    }

    fn table(&mut self, name: Option<&str>) -> &mut Table {
        if self.tables.get(self.latest).is_none_or(|table| table.name.as_deref() != name) {
            self.latest = *self.places.entry(name.map(str::to_owned)).or_insert_with_key(|name| {
                self.tables.push(Table::new(name.clone(), self.targets.get(name).cloned().flatten(), self.options));
                self.tables.len() - 1
            });
        }
        &mut self.tables[self.latest]
    }
}

impl Consumer for Surveyor<'_> {
    fn begin(&mut self, line: u64) {
        self.line = line;
    }

    fn take(&mut self, table: Option<&str>, change: &Change, dialect: &Dialect) -> Result<(), Fault> {
        let (at, quarantine) = ((self.input, self.line), self.options.quarantine);
        self.table(table).observe(change, dialect, at, quarantine)
    }

    /// What a bad record showed before its fault can only make a type wider than it need be.
    fn undo(&mut self) {}
}

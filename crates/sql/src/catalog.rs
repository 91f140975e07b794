//! The tables as a query sees them: one state of each, and those of a database source at one instant.
//!
//! A table is opened when it is first named, and keeps that state. Queries share a catalog until something commits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use itertools::Itertools;
use ziplake_engine::Engine;
use ziplake_engine::access::{Access, Hidden};
use ziplake_history::Instant;
use ziplake_table::{SourceRecord, View, property};

use crate::error::{Error, ErrorKind, Result};
use crate::shapes::Shapes;

pub(crate) const HISTORY_SUFFIX: &str = "__history";

pub(crate) struct Catalog {
    pub engine: Engine,
    /// A table that it may not read does not exist here.
    pub access: Arc<Access>,
    /// These outlast the catalog.
    pub shapes: Arc<Shapes>,
    names: Remembered<Arc<[String]>>,
    tables: Remembered<TableState>,
    sources: Remembered<Option<SourceRecord>>,
}

#[derive(Clone)]
pub(crate) struct TableState {
    pub view: View,
    pub hidden: Hidden,
    /// Set if the table has events after the instant through which all of its source's tables are complete. Reads stop
    /// there, so that they show whole transactions.
    pub complete_through: Option<Instant>,
}

impl TableState {
    /// Those of `columns` that a query may name.
    pub fn visible(&self, columns: impl IntoIterator<Item = usize>) -> Vec<usize> {
        columns.into_iter().filter(|&column| !self.hidden.contains(column)).collect()
    }

    /// Where a time in microseconds lies on the history's time line. None stands for the present.
    pub fn instant(&self, time: Option<i64>) -> Instant {
        let rules = &self.view.zipper().rules;
        let last = self.complete_through.unwrap_or(rules.open_end() - 1);
        time.map_or(last, |time| rules.instant(time).min(last))
    }
}

impl Catalog {
    pub fn new(engine: Engine, access: Arc<Access>, shapes: Arc<Shapes>) -> Catalog {
        Catalog {
            engine,
            access,
            shapes,
            names: Remembered::default(),
            tables: Remembered::default(),
            sources: Remembered::default(),
        }
    }

    /// Of the zipper tables, in order.
    pub fn names(&self) -> Result<Arc<[String]>> {
        self.names.get("", || Ok(self.engine.tables()?.into_iter().filter(|name| self.access.may_read(name)).collect()))
    }

    /// By its exact name; or else the only table with that name in another letter case or, if it has no namespace, in
    /// any namespace.
    pub fn find(&self, name: &str) -> Result<TableState> {
        self.tables.get(name, || match self.open(name) {
            Err(error) if error.kind == ErrorKind::UnknownTable => {
                let full_name = self.only_table_like(name)?;
                self.tables.get(&full_name, || self.open(&full_name))
            }
            Ok(state) if !name.contains('.') => self.tables.get(&state.view.zipper().name().to_string(), || Ok(state)),
            opened => opened,
        })
    }

    fn only_table_like(&self, name: &str) -> Result<String> {
        let (names, lower) = (self.names()?, name.to_lowercase());
        let is_alike = |table: &&String| {
            let table = table.to_lowercase();
            table == lower || table.rsplit_once('.').is_some_and(|(_, bare)| bare == lower)
        };
        match names.iter().filter(is_alike).at_most_one() {
            Ok(Some(table)) => Ok(table.clone()),
            Ok(None) => Err(unknown_table(name)),
            Err(several) => Err(Error::invalid(format!("{name} could mean {}", several.take(5).join(" or ")))),
        }
    }

    fn open(&self, name: &str) -> Result<TableState> {
        if !self.access.may_read(&ziplake_engine::source::full_name(name)?) {
            return Err(unknown_table(name));
        }
        let table = self.engine.table(name)?;
        let source = table.last_view().state().zipper().log.text(property::FOLLOWS).map(str::to_owned);
        let load =
            |source: &str| self.sources.get(source, || Ok(ziplake_engine::source::record(&self.engine, source)?));
        let record = source.as_deref().map(load).transpose()?.flatten();
        // After the record, which commits after the tables: this state has all that the record calls complete.
        let view = table.view()?.state().clone();
        let complete = record.and_then(|record| record.complete_for(&table.name()));
        let latest = view.pending().iter().map(|file| file.span.1).chain(view.zipper().position.latest).max();
        let complete_through = complete.filter(|&complete| latest > Some(complete));
        let complete_through = complete_through.map(|time| view.zipper().rules.instant(time));
        let hidden = self.access.hidden(view.zipper());
        let hidden = hidden.map_err(|cause| Error::new(ErrorKind::Forbidden, cause.to_string()))?;
        Ok(TableState { complete_through, hidden, view })
    }
}

fn unknown_table(name: &str) -> Error {
    Error::new(ErrorKind::UnknownTable, format!("there is no table {name}; SHOW TABLES lists them"))
}

/// Values by name, of which the first that is loaded stays. No lock is held while one loads.
struct Remembered<T>(Mutex<HashMap<String, T>>);

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Remembered(Mutex::default())
    }
}

impl<T: Clone> Remembered<T> {
    fn get(&self, name: &str, load: impl FnOnce() -> Result<T>) -> Result<T> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = known().get(name) {
            return Ok(value.clone());
        }
        let loaded = load()?;
        Ok(known().entry(name.to_owned()).or_insert(loaded).clone())
    }
}

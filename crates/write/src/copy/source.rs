//! One state of the tables that are to be copied.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rayon::prelude::*;
use ziplake_formats::matches_pattern;
use ziplake_lake::catalog::log_store::{Row, STATE};
use ziplake_lake::{Error, Lake, Result, Table, TableName};
use ziplake_table::{LOG_SUFFIX, REJECTS_SUFFIX, SOURCE_SUFFIX, property, zipper_name};
use ziplake_wording::operation;

use crate::log_store::check_reachable;

#[derive(Default)]
pub(super) struct Source {
    pub tables: BTreeMap<TableName, SourceTable>,
    /// Of all the warehouse's tables, chosen or not.
    pub names: BTreeSet<TableName>,
}

#[derive(Clone)]
pub(super) struct SourceTable {
    pub table: Table,
    /// In the log store.
    pub rows: Vec<Row>,
}

impl SourceTable {
    /// Changes whenever the table does.
    pub fn version(&self) -> String {
        format!("{} {}", self.table.pointer, self.rows.last().map_or(0, |row| row.arrival))
    }
}

impl Source {
    /// Takes the present state. Under a stream a metadata file is soon deleted, so only those that are new are read again.
    pub fn read(&mut self, lake: &Lake, patterns: &[String]) -> Result<()> {
        match lake.catalog.state()? {
            Some(mut state) => {
                self.names = state.keys().cloned().collect();
                let mut wanted = self.chosen(patterns)?;
                // First the tables, which name their sources' checkpoints, and then those.
                for _ in 0..2 {
                    let states = wanted.iter().filter_map(|name| state.remove_entry(name)).collect_vec();
                    self.load_all(lake, states)?;
                    wanted.extend(self.checkpoints(&wanted));
                }
                self.tables.retain(|name, _| wanted.contains(name));
                Ok(())
            }
            None => self.read_in_turn(lake, patterns),
        }
    }

    fn load_all(&mut self, lake: &Lake, states: Vec<(TableName, (String, Vec<Row>))>) -> Result<()> {
        let load = |(name, (pointer, rows)): (TableName, (String, Vec<Row>))| {
            let known = self.tables.get(&name).map(|known| &known.table).filter(|known| known.pointer == pointer);
            (known.cloned().map_or_else(|| lake.load_at(&name, &pointer), Ok), name, rows)
        };
        let loaded: Vec<_> = lake.store.overlap(|| states.into_par_iter().map(load).collect());
        let mut failure = None;
        for (table, name, rows) in loaded {
            match table {
                // Rows beside a log that has never used the log store are those of a namesake that was dropped.
                Ok(table) if table.text(STATE).is_none() => {
                    _ = self.tables.insert(name, SourceTable { table, rows: Vec::new() })
                }
                Ok(table) => _ = self.tables.insert(name, SourceTable { table, rows }),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(()), Err)
    }

    /// Each is read after all that commit after it, so it has all that those rely on.
    fn read_in_turn(&mut self, lake: &Lake, patterns: &[String]) -> Result<()> {
        self.names = lake.catalog.pointers()?.into_keys().collect();
        let mut wanted = self.chosen(patterns)?;
        let checkpoints = self.names.iter().filter(|name| name.table().ends_with(SOURCE_SUFFIX));
        let turn = |name: &TableName| match name.table() {
            checkpoint if checkpoint.ends_with(SOURCE_SUFFIX) => 0,
            log if log.ends_with(LOG_SUFFIX) => 2,
            rejects if rejects.ends_with(REJECTS_SUFFIX) => 3,
            _ => 1,
        };
        self.tables.clear();
        for name in wanted.iter().chain(checkpoints).unique().sorted_by_key(|name| turn(name)) {
            if let Some(table) = lake.find(name)? {
                check_reachable(lake, &table)?;
                self.tables.insert(name.clone(), SourceTable { table, rows: Vec::new() });
            }
        }
        wanted.extend(self.checkpoints(&wanted));
        self.tables.retain(|name, _| wanted.contains(name));
        Ok(())
    }

    /// The tables that the patterns name, with their logs and rejects.
    fn chosen(&self, patterns: &[String]) -> Result<BTreeSet<TableName>> {
        let mut chosen = if patterns.is_empty() { self.names.clone() } else { BTreeSet::new() };
        for pattern in patterns {
            let pattern = if pattern.contains(['.', '*']) { pattern.clone() } else { format!("default.{pattern}") };
            let named = self.names.iter().filter(|name| matches_pattern(&pattern, &zipper_name(name).to_string()));
            let named = named.cloned().collect_vec();
            if named.is_empty() {
                return Err(Error::NotFound(format!(
                    "there is no table {pattern}; {} lists them",
                    operation("tables", None, &[])
                )));
            }
            chosen.extend(named);
        }
        Ok(chosen)
    }

    /// Of the sources that write to these tables.
    fn checkpoints(&self, tables: &BTreeSet<TableName>) -> Vec<TableName> {
        let names = tables.iter().filter_map(|name| self.tables.get(name)?.table.text(property::FOLLOWS)?.parse().ok());
        names.filter(|name| self.names.contains(name)).collect()
    }
}

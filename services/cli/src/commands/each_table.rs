//! Runs a command on one table, or on each of `namespace.*` or `*`.

use ziplake_engine::source::{full_name, matches_pattern};
use ziplake_engine::{Engine, Error};

use crate::args::TablesArg;
use crate::failure::{Exit, Result};
use crate::messages;

/// What the command gave for each table on which it succeeded.
pub struct Outcomes<T> {
    pub done: Vec<(String, T)>,
    pub exit: Exit,
}

/// In a namespace, a table that fails is reported, and keeps none of the others from their turn.
pub fn each_table<T>(
    given: &TablesArg,
    warehouse: &Engine,
    mut run: impl FnMut(&str) -> Result<T>,
) -> Result<Outcomes<T>> {
    let name = if matches!(&given.name[..], "*" | "*.*") { "*".to_owned() } else { full_name(&given.name)? };
    if !given.is_namespace() {
        return Ok(Outcomes { done: vec![(name.clone(), run(&name)?)], exit: Exit::Done });
    }
    let mut tables = warehouse.tables()?;
    tables.retain(|table| matches_pattern(&name, table));
    if tables.is_empty() {
        return Err(Error::NotFound(format!("no table matches {name}; `ziplake tables` lists them")).into());
    }
    let mut outcomes = Outcomes { done: Vec::new(), exit: Exit::Done };
    for table in tables {
        match run(&table) {
            Ok(outcome) => outcomes.done.push((table, outcome)),
            Err(failure) => {
                messages::error(&format!("{table}: {failure}"));
                outcomes.exit = Exit::Failed;
            }
        }
    }
    Ok(outcomes)
}

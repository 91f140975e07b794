//! How far a live source has been read. It is a property of the log, and moves in the same commit as the events, and
//! only from the place where they were read: so neither a crash nor a second reader loses or repeats any.

use ziplake_lake::{Error, Lake, Result, Table, TableName};
use ziplake_table::LOG_SUFFIX;
use ziplake_table::property::FOLLOWS;

const PREFIX: &str = "ziplake.state.source.";

/// The step that a batch takes in its source. Positions are the source's own text.
#[derive(Debug, Clone, Default)]
pub struct Checkpoint {
    pub source: String,
    /// None if the table has taken nothing from this source.
    pub from: Option<String>,
    pub to: String,
    /// A time, in microseconds, up to which the source has given all its events.
    pub heartbeat: Option<i64>,
    /// The table with the source's own record, if it keeps one.
    pub record: Option<String>,
}

impl Checkpoint {
    /// Fails unless the table, which has no log if it is new, stands where the batch was read from.
    pub(crate) fn check(&self, name: &TableName, log: Option<&Table>) -> Result<()> {
        match log.and_then(|log| log.text(&property(&self.source))) == self.from.as_deref() {
            true => Ok(()),
            false => Err(Error::Conflict(format!(
                "the position of the source {} in {name} is no longer the one that it read from",
                self.source
            ))),
        }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (String, String)> {
        let follows = self.record.clone().map(|record| (FOLLOWS.to_owned(), record));
        follows.into_iter().chain([(property(&self.source), self.to.clone())])
    }
}

fn property(source: &str) -> String {
    format!("{PREFIX}{source}")
}

/// None if there is no such table, or it has taken nothing from the source.
pub fn source_position(lake: &Lake, table: &TableName, source: &str) -> Result<Option<String>> {
    let log = lake.find(&table.with_suffix(LOG_SUFFIX))?;
    Ok(log.and_then(|log| log.text(&property(source)).map(str::to_owned)))
}

/// Of the sources that have a position in a log.
pub fn source_names(log: &Table) -> Vec<String> {
    let names = log.metadata.properties().keys().filter_map(|name| name.strip_prefix(PREFIX));
    names.filter(|name| !name.contains('/')).map(str::to_owned).collect()
}

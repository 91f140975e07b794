//! What the readers of live sources need besides [`Engine::ingest_from_source`].

use std::collections::BTreeMap;

pub use ziplake_formats::{
    CONTEXT, LoggedChange, LoggedChanges, LoggedColumns, Message, Messages, Routes, logged_width, matches_pattern,
    type_name,
};
pub use ziplake_history::event::{Kind, Op};
use ziplake_lake::{Clock, Result, SystemClock, TableName};
pub use ziplake_write::Checkpoint;
use ziplake_write::input_error;

use crate::engine::Engine;
use crate::options::Ingest;

/// The full name of a table; `namespace.*` stays as it is.
pub fn full_name(table: &str) -> Result<String> {
    match table.strip_suffix(".*") {
        Some(namespace) => Ok(TableName::check_namespace(namespace).map(|()| table.to_owned())?),
        None => Ok(table.parse::<TableName>()?.to_string()),
    }
}

/// Refuses the options that no input could make right.
pub fn check(options: &Ingest) -> Result<()> {
    options.request(&SystemClock)?.choices.check()
}

/// The source's position in a table, or in each table of `namespace.*`, that has one.
pub fn positions(engine: &Engine, table: &str, source: &str) -> Result<BTreeMap<String, String>> {
    let tables = match table.strip_suffix(".*") {
        Some(namespace) => {
            let is_within = |table: &String| table.rsplit_once('.').is_some_and(|(own, _)| own == namespace);
            engine.tables()?.into_iter().filter(is_within).collect()
        }
        None => vec![full_name(table)?],
    };
    let mut positions = BTreeMap::new();
    for table in tables {
        let position = ziplake_write::source_position(engine.lake(), &table.parse()?, source)?;
        positions.extend(position.map(|position| (table, position)));
    }
    Ok(positions)
}

/// Sorts messages by their source table.
pub fn route(messages: &Messages, options: &Ingest) -> Result<Routes> {
    ziplake_formats::route(messages, &reading(options)?).map_err(input_error)
}

/// The source table that the messages would give to a single table. None if they name none.
pub fn source_table(messages: &Messages, options: &Ingest) -> Result<Option<String>> {
    ziplake_formats::source_table(messages, &reading(options)?).map_err(input_error)
}

/// Whether any tombstone among the messages would delete a key.
pub fn has_deleting_tombstone(messages: &Messages, options: &Ingest) -> Result<bool> {
    ziplake_formats::has_deleting_tombstone(messages, &reading(options)?).map_err(input_error)
}

fn reading(options: &Ingest) -> Result<ziplake_formats::Options> {
    let latest = Some(SystemClock.now() + ziplake_history::event::FUTURE);
    Ok(ziplake_formats::Options { latest, ..options.request(&SystemClock)?.options })
}

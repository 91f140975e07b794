//! What the readers of live sources need besides [`Engine::ingest_from_source`].

use std::collections::BTreeMap;

use arrow::datatypes::FieldRef;
pub use ziplake_formats::{
    CONTEXT, LoggedChange, LoggedChanges, LoggedColumns, Message, Messages, Reference, Routes, WriterSchema,
    logged_width, matches_pattern, type_name,
};
pub use ziplake_history::event::{Kind, Op};
use ziplake_lake::{Clock, Result, SystemClock, TableName};
use ziplake_table::{LOG_SUFFIX, Side, property};
pub use ziplake_table::{PARKED, SOURCE_SUFFIX, SourceRecord};
pub use ziplake_write::Checkpoint;
use ziplake_write::input_error;

use crate::engine::Engine;
use crate::options::Ingest;
use crate::view::View;

/// The full name of a table; `namespace.*` stays as it is.
pub fn full_name(table: &str) -> Result<String> {
    match table.strip_suffix(".*") {
        Some(namespace) => Ok(TableName::check_namespace(namespace).map(|()| table.to_owned())?),
        None => Ok(table.parse::<TableName>()?.to_string()),
    }
}

/// Refuses the options that no input could make right.
pub fn check(options: &Ingest) -> Result<()> {
    let request = options.request(&SystemClock)?;
    ziplake_formats::named_encoding(&request.options).map_err(input_error)?;
    request.choices.check()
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

/// Where the warehouse was before it was first moved, as these tables know it, or else where it is.
pub fn first_place<'a>(engine: &Engine, tables: impl IntoIterator<Item = &'a String>) -> Result<String> {
    for table in tables {
        let log = engine.lake().find(&table.parse::<TableName>()?.with_suffix(LOG_SUFFIX))?;
        if let Some(place) = log.as_ref().and_then(|log| log.text(property::FIRST_PLACE)) {
            return Ok(place.to_owned());
        }
    }
    Ok(engine.lake().store.root().to_owned())
}

/// Of the sources that have written to a table.
pub fn names(engine: &Engine, table: &str) -> Result<Vec<String>> {
    Ok(ziplake_write::source_names(&engine.table(table)?.last_view().inner.zipper().log))
}

/// `name` is that of the table which holds the record.
pub fn record(engine: &Engine, name: &str) -> Result<Option<SourceRecord>> {
    SourceRecord::find(engine.lake(), &name.parse()?)
}

/// Fails with a conflict unless the stored record is `from`.
pub fn save_record(engine: &Engine, name: &str, from: Option<&SourceRecord>, to: &SourceRecord) -> Result<()> {
    ziplake_write::save_source_record(engine.lake(), &name.parse()?, from, to)
}

/// The table's column for one of the source's, which may have another name or letter case.
pub fn stored_column(view: &View, name: &str) -> Option<FieldRef> {
    let zipper = view.inner.zipper();
    zipper.source.get(zipper.column(name).ok()?).cloned()
}

/// Whether the table's log has no event.
pub fn is_empty(view: &View) -> bool {
    view.inner.files(Side::Log).is_empty() && view.inner.zipper().frozen.is_none()
}

/// The value of one of the table's rules, by its option's name, such as `on-delete`.
pub fn rule(view: &View, name: &str) -> String {
    view.inner.zipper().log.text(&format!("ziplake.{name}")).unwrap_or_default().to_owned()
}

/// A time as `--at` takes it, in microseconds. Without an offset it is in `zone`, or else in UTC.
pub fn parse_time(text: &str, zone: Option<&str>) -> std::result::Result<i64, String> {
    let named = |name| ziplake_formats::zone_named(name).ok_or_else(|| format!("{name:?} is not a time zone"));
    ziplake_formats::parse_time(text, zone.map(named).transpose()?.unwrap_or_default())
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

//! Sorts messages by their source table, for a reader that gives each table its own commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{MessageReader, key};
use crate::selection::{bare, is_wanted, is_wanted_topic, taken_as};
use crate::{Error, Format, Input, Messages, Options};

#[derive(Debug, Default)]
pub struct Routes {
    /// By the source table's name: the one in the messages, or else the topic's. For tombstones and bad records, which
    /// may spell it otherwise than the rows do, it has no qualifiers.
    pub tables: BTreeMap<String, Route>,
    pub heartbeat: Option<i64>,
}

#[derive(Debug, Default)]
pub struct Route {
    /// Indices in [`Messages::all`], in no order. A message that changes several tables is in the route of each.
    pub chosen: Vec<usize>,
    /// Whether they name their key's columns.
    pub names_key: bool,
    /// Whether any is more than a tombstone or a nameless bad record, so that the name is the table's own.
    pub is_named: bool,
    /// Whether any is a record that names no table, in a topic that other tables use too. It may be of any of them.
    pub has_strays: bool,
}

/// Leaves out the tables that the options exclude.
pub fn route(messages: &Messages, options: &Options) -> Result<Routes, Error> {
    // A column that one table's rows lack is that table's fault alone, which shows when they are decoded.
    let unnamed =
        Options { op_column: None, time_column: None, sequence_column: None, deleted_column: None, ..options.clone() };
    let (reader, topic) = (reader(messages, &unnamed)?, &messages.topic);
    let (mut routes, mut parser, mut keys) = (Routes::default(), reader.syntax.parser(), key::Parser::default());
    let (mut nameless, mut is_shared) =
        (Vec::new(), reader.sampled_tables.iter().any(|name| !reader.is_topics_own(name)));
    for &index in &messages.chosen {
        let message = &messages.all[index];
        if message.content().is_none() {
            match reader.tombstone(index, &mut parser).map(|tombstone| reader.table_of(&tombstone, &mut keys)) {
                Some(Ok(table)) if is_wanted_topic(options, &table) => _ = routes.add(bare(&table), index),
                Some(Err(_)) => nameless.push(index),
                _ => {}
            }
            continue;
        }
        let preview = reader.preview(message, &mut parser);
        routes.heartbeat = routes.heartbeat.max(preview.heartbeat);
        is_shared |= preview.tables.iter().any(|table| !reader.is_topics_own(table));
        if preview.tables.is_empty() && preview.is_bad {
            nameless.push(index);
            continue;
        }
        let is_plain_row = preview.tables.is_empty() && preview.last.is_some();
        let named = preview.tables.iter().filter(|table| is_wanted(options, table));
        for table in named.chain(Some(topic).filter(|topic| is_plain_row && is_wanted_topic(options, topic))) {
            let route = routes.add(table, index);
            route.is_named = true;
            route.names_key = route.names_key
                || !preview.naming_key.is_empty()
                || reader.has_row_keys() && keys.parse(message).is_ok_and(|key| !key.fields().is_empty());
        }
    }
    if is_shared || is_wanted_topic(options, topic) {
        nameless.into_iter().for_each(|index| routes.add(bare(topic), index).has_strays = is_shared);
    }
    Ok(routes)
}

impl Routes {
    fn add(&mut self, table: &str, index: usize) -> &mut Route {
        let route = self.tables.entry(table.to_owned()).or_default();
        route.chosen.push(index);
        route
    }
}

/// The first source table that the messages name and the options select, or the pattern of its shards. Decoding
/// refuses a second beside it.
pub fn source_table(messages: &Messages, options: &Options) -> Result<Option<String>, Error> {
    let reader = reader(messages, options)?;
    if reader.stream().is_none_or(|stream| stream.format == Format::Jsonl) {
        return Ok(None);
    }
    let mut parser = reader.syntax.parser();
    let rows = messages.chosen.iter().map(|&index| &messages.all[index]).filter(|message| message.content().is_some());
    let named = rows.flat_map(|message| reader.preview(message, &mut parser).tables);
    Ok(reader.sampled_tables.iter().cloned().chain(named).find_map(|table| taken_as(options, &table)))
}

/// Whether any tombstone among the messages would delete a key of a table that the options select.
pub fn has_deleting_tombstone(messages: &Messages, options: &Options) -> Result<bool, Error> {
    let reader = reader(messages, options)?;
    let (mut parser, mut keys) = (reader.syntax.parser(), key::Parser::default());
    let tombstones = messages.chosen.iter().filter(|&&index| messages.all[index].content().is_none());
    let mut deleting = tombstones.filter_map(|&index| reader.tombstone(index, &mut parser));
    Ok(deleting.any(|tombstone| reader.is_wanted(&tombstone, options, &mut keys).unwrap_or(false)))
}

fn reader(messages: &Messages, options: &Options) -> Result<MessageReader, Error> {
    MessageReader::open(&Input::messages(messages.clone()), &Arc::new(messages.clone()), options, None)
}

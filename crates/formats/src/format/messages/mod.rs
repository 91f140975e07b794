//! Reads a topic's messages. Each value goes to its format's module, as a file's record would; the message adds a
//! time for rows without one, and a key.

mod key;
mod route;
mod tombstone;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::Encoding;
use itertools::Itertools;
use key::{Key, KeyColumns, Keyed};
pub use route::{Route, Routes, has_deleting_tombstone, route, source_table};
use twox_hash::XxHash3_64;
use ziplake_history::event::Op;

use super::{Parser, Syntax, as_text, csv, detect, read_binary};
use crate::change::{Change, Changes, Consumer};
use crate::error::Fault;
use crate::findings::Findings;
use crate::format::json_stream::JsonStream;
use crate::format::messages::tombstone::Tombstone;
use crate::letter_case::same;
use crate::limits::{MAX_RECORD_BYTES, RECORD_TOO_LONG};
use crate::preview::Preview;
use crate::reject_context::{Context, Envelope};
use crate::selection::{bare, is_wanted_topic, taken_as};
use crate::text::{named_encoding, validate};
use crate::value::Dialect;
use crate::{Error, Format, Input, Message, Messages, Options, Target};

/// From the start of the chosen messages, and again from before them.
const SAMPLED: usize = 16;

pub(crate) struct MessageReader {
    pub input: Input,
    messages: Arc<Messages>,
    /// A number that stands for their topic and partition.
    partition_id: i64,
    syntax: Syntax,
    dialect: Dialect,
    encoding: Option<&'static Encoding>,
    columns: KeyColumns,
    /// For looking at a message without taking it.
    lenient: Options,
    /// The source tables that the sampled messages name.
    sampled_tables: Vec<String>,
}

impl MessageReader {
    pub fn open(
        input: &Input,
        messages: &Arc<Messages>,
        options: &Options,
        target: Option<Target>,
    ) -> Result<MessageReader, Error> {
        let earlier = (0..messages.chosen.first().copied().unwrap_or(0)).rev();
        let with_value = |index: usize| Some(&messages.all[index]).filter(|message| message.content().is_some());
        let sample = messages.chosen.iter().copied().filter_map(with_value).take(SAMPLED);
        let sample = sample.chain(earlier.filter_map(with_value).take(SAMPLED)).collect_vec();

        // With some time, since rows need none of their own here.
        let timed = Options { at: Some(0), ..options.clone() };
        let (syntax, connector) = if options.format == Some(Format::Csv) {
            (Syntax::Csv(csv::Layout::of_columns(input, &timed, target.as_ref())?), false)
        } else {
            let mut stream = detect::stream_of(
                input,
                sample.iter().filter_map(|message| value_text(message)).filter(|value| value.len() <= MAX_RECORD_BYTES),
                &timed,
            )?;
            stream.roles.keep_columns_of(|| target.clone());
            let connector = stream.format != Format::Jsonl;
            (Syntax::Json(stream), connector)
        };
        let mut reader = MessageReader {
            input: input.clone(),
            partition_id: XxHash3_64::oneshot(format!("{}/{}", messages.topic, messages.partition).as_bytes())
                .cast_signed(),
            messages: messages.clone(),
            syntax,
            dialect: Dialect { connector, ..Dialect::of(options) },
            encoding: named_encoding(options)?,
            columns: KeyColumns::of(target, &messages.key),
            lenient: Options {
                source_table: None,
                excluded_tables: Vec::new(),
                needs_position: false,
                ..options.clone()
            },
            sampled_tables: Vec::new(),
        };
        let mut parser = reader.syntax.parser();
        let tables = sample.into_iter().flat_map(|message| reader.preview(message, &mut parser).tables);
        reader.sampled_tables = tables.unique().collect();
        Ok(reader)
    }

    pub fn len(&self) -> usize {
        self.messages.chosen.len()
    }

    /// What to keep with the bad message at this offset.
    pub fn context(&self, offset: u64, options: &Options) -> Context {
        let context = self.syntax.context(options);
        let all = &self.messages.all;
        let Some(message) = all.get(all.partition_point(|message| message.offset.unsigned_abs() < offset)) else {
            return context;
        };
        // Which of a key's values are masked cannot always be told.
        let key = key_text(message).filter(|_| options.masks.is_empty());
        let envelope = Envelope {
            topic: self.messages.topic.clone(),
            partition: self.messages.partition,
            time: message.time,
            key: key.and_then(|key| String::from_utf8(key.into_owned()).ok()),
            is_tombstone: message.content().is_none(),
        };
        Context { message: Some(envelope), encoding: options.encoding.clone(), ..context }
    }

    fn stream(&self) -> Option<&JsonStream> {
        if let Syntax::Json(stream) = &self.syntax { Some(stream) } else { None }
    }

    /// Reads a range of the chosen messages. `consumer` is told no table's name, since a tombstone has none.
    ///
    /// With `shapes_new_table`, tombstones are left out: they have nothing to delete, and too few columns to make one.
    pub fn read(
        &self,
        range: Range<usize>,
        options: &Options,
        consumer: &mut dyn Consumer,
        shapes_new_table: bool,
    ) -> Findings {
        // The earlier messages count too, or a topic of many tables could pass for one of a single table, batch by batch.
        let tables = self.sampled_tables.iter().filter_map(|table| taken_as(options, table)).collect();
        let mut findings = Findings { tables, ..Findings::default() };
        let (mut parser, mut keys) = (self.syntax.parser(), key::Parser::default());
        for place in range {
            let index = self.messages.chosen[place];
            let message = &self.messages.all[index];
            let line = message.offset.unsigned_abs();
            consumer.begin(line);
            let read = match message.content() {
                Some(_) => self.read_keyed(message, options, &mut parser, &mut keys, consumer, &mut findings),
                None if shapes_new_table => Ok(()),
                None => self.read_tombstone(index, options, &mut parser, &mut keys, consumer),
            };
            let Err(fault) = read else { continue };
            findings.rest = consumer.is_full().then_some(place);
            consumer.undo();
            if findings.rest.is_none() {
                let record = value_text(message).or_else(|| key_text(message)).unwrap_or_default();
                // A tombstone's key need not name its columns.
                let redact = |record: &str| message.content().and_then(|_| self.syntax.redact(record, &options.masks));
                findings.refuse(fault, (&self.input, line), &record, redact, options);
            }
            if findings.rest.is_some() || findings.failure.is_some() {
                break;
            }
        }
        findings.tables.extend(parser.selected.tables);
        findings.tables.dedup();
        findings
    }

    /// Whether the key of such a message is the row's own. Canal's, Maxwell's and the like are their own inventions.
    fn has_row_keys(&self) -> bool {
        self.stream().is_none_or(|stream| matches!(stream.format, Format::Debezium | Format::Jsonl))
    }

    fn read_keyed(
        &self,
        message: &Message,
        options: &Options,
        parser: &mut Parser,
        keys: &mut key::Parser,
        consumer: &mut dyn Consumer,
        findings: &mut Findings,
    ) -> Result<(), Fault> {
        // Debezium's envelope holds the whole row, so its key only matters to a table that is yet to be made.
        let is_whole = self.stream().is_some_and(|stream| stream.format == Format::Debezium && !stream.flattened);
        let is_needed = self.has_row_keys() && !(is_whole && self.columns.are_settled());
        let key = is_needed.then(|| keys.parse(message).ok()).flatten();
        let fields = key.map(Key::fields).unwrap_or_default();
        let mut keyed = Keyed { consumer, fields: &self.columns.keep(fields) };
        let mut changes = Changes::new(options, self.dialect, &mut keyed);
        changes.partition = Some(self.partition_id);
        changes.selected = std::mem::take(&mut parser.selected);
        let read = self.read_value(message, parser, &mut changes);
        findings.heartbeat = findings.heartbeat.max(changes.heartbeat);
        parser.selected = changes.selected;
        findings.warnings.merge(changes.warnings);
        read
    }

    fn read_value(&self, message: &Message, parser: &mut Parser, changes: &mut Changes) -> Result<(), Fault> {
        let value = message.content().unwrap_or_default();
        changes.at = message.time;
        if let Some(schema) = &message.value_schema {
            let stream = self.stream().ok_or("the value is in Avro or Protobuf, and not in CSV")?;
            return read_binary(stream, schema, value, parser, changes);
        }
        let text = self.text(value)?;
        match &self.syntax {
            Syntax::Csv(layout) => layout.read_all(&text, changes),
            Syntax::Json(stream) => crate::format::read_messages(stream, &text, parser, changes),
        }
    }

    fn text<'v>(&self, value: &'v [u8]) -> Result<Cow<'v, str>, Fault> {
        match (value, self.encoding) {
            _ if value.len() > MAX_RECORD_BYTES => Err(RECORD_TOO_LONG.into()),
            _ if value.trim_ascii().is_empty() => {
                Err("the value is empty, so it is neither a row nor a tombstone".into())
            }
            (_, Some(encoding)) => match encoding.decode_with_bom_removal(value) {
                (text, false) => Ok(text),
                (_, true) => Err(format!("the value is not valid {}", encoding.name()).into()),
            },
            (&[0, a, b, c, d, ..], _) => {
                let id = u32::from_be_bytes([a, b, c, d]);
                let what = "a schema registry's format, mostly Avro or Protobuf";
                Err(format!("the value is in {what} (schema id {id}); give the source its schema-registry").into())
            }
            ([b'O', b'b', b'j', 1, ..] | [0xc3, 1, ..], _) => {
                Err("the value is Avro, but not as a schema registry frames it, and so cannot be read".into())
            }
            _ => Ok(validate(value, false)?.trim_start_matches('\u{feff}').into()),
        }
    }

    fn preview(&self, message: &Message, parser: &mut Parser) -> Preview {
        Preview::of(&self.lenient, self.dialect, |changes| self.read_value(message, parser, changes))
    }

    /// None if the key's last record has deleted it already.
    fn tombstone(&self, index: usize, parser: &mut Parser) -> Option<Tombstone<'_>> {
        let [before, after] = self.messages.neighbours(index);
        if before.is_some_and(|before| before.content().is_none()) {
            return None;
        }
        let mut preview = |neighbour: Option<&Message>| {
            let neighbour = neighbour.filter(|neighbour| neighbour.content().is_some());
            neighbour.map(|neighbour| self.preview(neighbour, parser)).unwrap_or_default()
        };
        let before = preview(before);
        let is_spent = matches!(before.last, Some((Op::Delete, ..)));
        (!is_spent).then(|| Tombstone { message: &self.messages.all[index], before, after: preview(after) })
    }

    /// Whether the topic is named for this source table.
    fn is_topics_own(&self, table: &str) -> bool {
        same(bare(table), bare(&self.messages.topic))
    }

    /// A name that ends in the tombstone's source table.
    fn table_of(&self, tombstone: &Tombstone, keys: &mut key::Parser) -> Result<String, Fault> {
        let key = keys.parse(tombstone.message).ok();
        if let Some(table) = key.as_ref().and_then(key::Key::table) {
            return Ok(table.to_owned());
        }
        let topic = &self.messages.topic;
        let topics_own = self.sampled_tables.iter().find(|table| self.is_topics_own(table));
        match tombstone.before.tables.first().or(topics_own) {
            Some(table) => Ok(table.clone()),
            None if self.sampled_tables.is_empty() => Ok(topic.clone()),
            None => Err("neither this tombstone nor its topic's name tells which table it belongs to".into()),
        }
    }

    fn is_wanted(&self, tombstone: &Tombstone, options: &Options, keys: &mut key::Parser) -> Result<bool, Fault> {
        let takes_all = options.source_table.is_none() && options.excluded_tables.is_empty();
        Ok(takes_all || is_wanted_topic(options, &self.table_of(tombstone, keys)?))
    }

    fn read_tombstone(
        &self,
        index: usize,
        options: &Options,
        parser: &mut Parser,
        keys: &mut key::Parser,
        consumer: &mut dyn Consumer,
    ) -> Result<(), Fault> {
        let Some(tombstone) = self.tombstone(index, parser) else { return Ok(()) };
        if !self.is_wanted(&tombstone, options, keys)? {
            return Ok(());
        }
        let Some(row) = self.columns.row(keys.parse(tombstone.message)?)? else { return Ok(()) };
        let kind = self.dialect.connector.then_some(ziplake_history::event::Kind::Change);
        let mut changes = Changes::new(options, self.dialect, consumer);
        changes.partition = Some(self.partition_id);
        changes.emit(Change { kind, row: &row, ..tombstone.change(options) })
    }
}

fn value_text(message: &Message) -> Option<Cow<'_, [u8]>> {
    Some(as_text(message.content()?, message.value_schema.as_deref()))
}

fn key_text(message: &Message) -> Option<Cow<'_, [u8]>> {
    Some(as_text(message.key.as_deref()?, message.key_schema.as_deref()))
}

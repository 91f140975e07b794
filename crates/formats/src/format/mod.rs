//! A module per format, and the reader that drives them over a block of records.

mod avro;
mod canal;
pub(crate) mod connect;
pub(crate) mod csv;
mod debezium;
mod delta;
mod detect;
mod dms;
pub(crate) mod json_stream;
mod jsonl;
mod maxwell;
mod member;
pub(crate) mod messages;
mod ogg;
pub(crate) mod parquet;
mod roles;
mod sql_types;
pub(crate) mod stamp;
mod wal2json;

use std::borrow::Cow;
use std::sync::Arc;

use crate::binary::{SCHEMA_MEMBER, WriterSchema};
use crate::change::{Changes, Consumer, Selected};
use crate::error::{Fault, excerpt};
use crate::findings::Findings;
use crate::format::json_stream::JsonStream;
use crate::limits::{MAX_RECORD_BYTES, RECORD_TOO_LONG};
use crate::mask::{Masks, redact};
use crate::preview::Preview;
use crate::reject_context::{Context, Origin};
use crate::share::{Sample, Share};
use crate::text::framing::Framing;
use crate::text::json::{Kind, Node, Tape};
use crate::text::{Block, Record, Text};
use crate::value::Dialect;
use crate::{Error, Format, Input, Options, Target};

/// All that the start of a text input settles about the rest.
pub(crate) struct Reader {
    pub input: Input,
    dialect: Dialect,
    syntax: Syntax,
    /// Of the whole stream, if this reads one table's share of it.
    heartbeat: Option<i64>,
    /// Set if the records are those of an Avro file.
    pub writer_schema: Option<Arc<WriterSchema>>,
}

enum Syntax {
    Csv(csv::Layout),
    Json(JsonStream),
}

/// What is kept from one record of a part to the next.
#[derive(Default)]
struct Parser {
    tape: Tape,
    schemas: Schemas,
    avro: avro::Parser,
    /// For a topic, whose messages each have changes of their own.
    selected: Selected,
}

#[derive(Default)]
struct Schemas {
    debezium: debezium::Schemas,
    canal: canal::Schemas,
    wal2json: wal2json::Types,
}

impl Reader {
    /// Reads `text` up to its first record.
    pub fn open(
        input: &Input,
        text: &mut Text,
        options: &Options,
        target: &dyn Fn() -> Option<Target>,
    ) -> Result<(Reader, Framing), Error> {
        let mut dialect = Dialect::of(options);
        let (syntax, framing) = if detect::is_json(input, text, options)? {
            let (mut stream, framing) = detect::json_stream(input, text, options)?;
            stream.roles.keep_columns_of(target);
            dialect = Dialect { connector: stream.format != Format::Jsonl, ..dialect };
            (Syntax::Json(stream), framing)
        } else {
            let (layout, framing) = csv::Layout::open(input, text, options, target().as_ref(), &mut dialect)?;
            (Syntax::Csv(layout), framing)
        };
        Ok((Reader { input: input.clone(), dialect, syntax, heartbeat: None, writer_schema: None }, framing))
    }

    /// For one table's share of a stream that started with `sample`.
    pub fn of_share(
        input: &Input,
        share: &Share,
        sample: Arc<Sample>,
        options: &Options,
        target: &dyn Fn() -> Option<Target>,
    ) -> Result<Reader, Error> {
        let reader = Reader::of_stream(input, detect::stream_from(input, sample, options)?, options, target);
        Ok(Reader { heartbeat: share.stream.heartbeat, writer_schema: share.stream.writer_schema.clone(), ..reader })
    }

    /// For an Avro file that starts with the records of `first`.
    pub fn of_avro(
        input: &Input,
        schema: Arc<WriterSchema>,
        first: &Block,
        options: &Options,
        target: &dyn Fn() -> Option<Target>,
    ) -> Result<Reader, Error> {
        let records = first.records.iter().map(|record| schema.to_json(first.bytes(record)).unwrap_or_default());
        let reader = Reader::of_stream(input, detect::stream_of(input, records, options)?, options, target);
        Ok(Reader { writer_schema: Some(schema), ..reader })
    }

    fn of_stream(
        input: &Input,
        mut stream: JsonStream,
        options: &Options,
        target: &dyn Fn() -> Option<Target>,
    ) -> Reader {
        stream.roles.keep_columns_of(target);
        let dialect = Dialect { connector: stream.format != Format::Jsonl, ..Dialect::of(options) };
        Reader { input: input.clone(), dialect, syntax: Syntax::Json(stream), heartbeat: None, writer_schema: None }
    }

    /// For bad records that are read again.
    pub fn of_rejects(
        input: &Input,
        context: &Context,
        options: &Options,
        target: &dyn Fn() -> Option<Target>,
    ) -> Result<Reader, Error> {
        let dialect = Dialect::of(options);
        let mut dialect = Dialect { mark: dialect.mark.or(context.decimal_mark), ..dialect };
        let syntax = match &context.origin {
            Origin::Csv(shape) => Syntax::Csv(csv::Layout::of_shape(input, shape, options, target().as_ref())?),
            Origin::Json(sample) => {
                let mut stream = detect::stream_from(input, Arc::new(sample.clone()), options)?;
                stream.roles.keep_columns_of(target);
                dialect.connector = stream.format != Format::Jsonl;
                Syntax::Json(stream)
            }
            _ => return Err(Error::invalid(input.name(), "these records are not a file's")),
        };
        Ok(Reader { input: input.clone(), dialect, syntax, heartbeat: None, writer_schema: None })
    }

    /// What to keep with its bad records.
    pub fn context(&self, options: &Options) -> Context {
        Context { date_order: self.dialect.date_order, decimal_mark: self.dialect.mark, ..self.syntax.context(options) }
    }

    /// None for CSV.
    pub fn sample(&self) -> Option<&Arc<Sample>> {
        if let Syntax::Json(stream) = &self.syntax { Some(&stream.sample) } else { None }
    }

    /// Looks at each record of a block on its own, without taking it.
    pub fn previews<'a>(
        &'a self,
        block: &'a Block,
        options: &'a Options,
    ) -> impl Iterator<Item = (&'a Record, Preview)> {
        let mut parser = self.syntax.parser();
        block.records.iter().map(move |record| {
            let mut look = |names_only: bool| {
                Preview::of(options, self.dialect, |changes| {
                    changes.failed = names_only;
                    self.read_record(block, record, &mut parser, changes)
                })
            };
            // A fault in one table's change must not hide the other tables of its record. What is bad even when only the
            // names are read is the fault of no table.
            match look(false) {
                preview if preview.is_bad => (record, look(true)),
                preview => (record, preview),
            }
        })
    }

    #[inline]
    fn read_record(
        &self,
        block: &Block,
        record: &Record,
        parser: &mut Parser,
        changes: &mut Changes,
    ) -> Result<(), Fault> {
        if let (Some(schema), Syntax::Json(stream)) = (&self.writer_schema, &self.syntax) {
            return read_binary(stream, schema, block.bytes(record), parser, changes);
        }
        let text = block.text(record)?;
        match &self.syntax {
            Syntax::Csv(layout) => layout.read(text, changes),
            Syntax::Json(stream) => read_messages(stream, text, parser, changes),
        }
    }

    /// The source columns that a header names.
    pub fn stored_columns(&self) -> impl Iterator<Item = &str> {
        let layout = if let Syntax::Csv(layout) = &self.syntax { Some(layout) } else { None };
        layout.into_iter().flat_map(csv::Layout::stored_columns)
    }

    /// Reads a block's records from the one at `first` on.
    pub fn read(&self, block: &Block, first: usize, options: &Options, consumer: &mut dyn Consumer) -> Findings {
        let mut changes = Changes::new(options, self.dialect, consumer);
        let (mut findings, mut parser) = (Findings::default(), self.syntax.parser());
        for (index, record) in block.records.iter().enumerate().skip(first) {
            changes.consumer.begin(record.line);
            let Err(fault) = self.read_record(block, record, &mut parser, &mut changes) else { continue };
            let is_full = changes.consumer.is_full();
            changes.consumer.undo();
            if is_full {
                findings.rest = Some(index);
                break;
            }
            let redact = |record: &str| self.syntax.redact(record, &options.masks);
            let text = as_text(block.bytes(record), self.writer_schema.as_deref());
            findings.refuse(fault, (&self.input, record.line), &text, redact, options);
            // The true cause may be that the stream mixes tables, which only reading on can show.
            changes.failed = findings.failure.is_some();
            if changes.failed && changes.selected.tables.is_empty() {
                break;
            }
        }
        Findings {
            heartbeat: changes.heartbeat.max(self.heartbeat),
            tables: changes.selected.tables,
            warnings: changes.warnings,
            ..findings
        }
    }
}

impl Syntax {
    fn context(&self, options: &Options) -> Context {
        match self {
            Syntax::Csv(layout) => Context::new(options, Format::Csv, Origin::Csv(layout.shape.clone())),
            Syntax::Json(stream) => Context::of_json(options, stream.format, &stream.sample),
        }
    }

    /// A record without its masked values. None if it cannot be told which those are.
    fn redact(&self, record: &str, masks: &Masks) -> Option<String> {
        match self {
            Syntax::Csv(layout) => layout.shape.redact(record, masks),
            Syntax::Json(stream) => redact::json(record, masks, stream.format != Format::Jsonl),
        }
    }

    fn parser(&self) -> Parser {
        // Only in Debezium's messages is `schema` sure to be no column.
        let is_debezium = matches!(self, Syntax::Json(JsonStream { format: Format::Debezium, .. }));
        Parser {
            tape: Tape::skipping(if is_debezium { &connect::SCHEMA_MEMBERS } else { &[SCHEMA_MEMBER] }),
            ..Parser::default()
        }
    }
}

/// A record as JSON, if it is binary and fits its schema; otherwise as it is.
fn as_text<'a>(record: &'a [u8], schema: Option<&WriterSchema>) -> Cow<'a, [u8]> {
    schema.and_then(|schema| schema.to_json(record).ok()).map_or(record.into(), |json| json.into_bytes().into())
}

#[inline]
fn read_binary(
    stream: &JsonStream,
    schema: &WriterSchema,
    record: &[u8],
    parser: &mut Parser,
    changes: &mut Changes,
) -> Result<(), Fault> {
    if record.len() > MAX_RECORD_BYTES {
        return Err(RECORD_TOO_LONG.into());
    }
    match schema.as_avro() {
        Some(avro) if parser.avro.read(avro, record, stream, changes)? => Ok(()),
        _ => read_messages(stream, &schema.to_json(record)?, parser, changes),
    }
}

fn read_messages(stream: &JsonStream, text: &str, parser: &mut Parser, changes: &mut Changes) -> Result<(), Fault> {
    parser.tape.parse(text)?.try_for_each(|message| read_message(stream, message, &mut parser.schemas, changes))
}

fn read_message(stream: &JsonStream, message: Node, schemas: &mut Schemas, changes: &mut Changes) -> Result<(), Fault> {
    match (message.kind(), stream.format) {
        (Kind::Array, _) => message.elements().try_for_each(|message| read_message(stream, message, schemas, changes)),
        (Kind::Object | Kind::Null, Format::Debezium) => {
            debezium::read(message, stream, &mut schemas.debezium, changes)
        }
        (Kind::Null, _) => Ok(()),
        (Kind::Object, Format::Canal) => canal::read(message, &mut schemas.canal, changes),
        (Kind::Object, Format::Maxwell) => maxwell::read(message, changes),
        (Kind::Object, Format::Ogg) => ogg::read(message, changes),
        (Kind::Object, Format::Wal2json) => wal2json::read(message, &mut schemas.wal2json, changes),
        (Kind::Object, Format::Dms) => dms::read(message, changes),
        (Kind::Object, _) => jsonl::read(message, &stream.roles, &mut schemas.debezium.types, changes),
        _ => Err(Fault::Malformed {
            cause: "expected a JSON object".to_owned(),
            quoting: format!("expected a JSON object, but found {}", excerpt(message.text())),
        }),
    }
}

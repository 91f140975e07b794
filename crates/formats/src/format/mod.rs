//! A module per format, and the reader that drives them over a block of records.

mod canal;
mod connect;
mod csv;
mod debezium;
mod detect;
mod dms;
mod maxwell;
pub(crate) mod messages;
mod ogg;
pub(crate) mod parquet;
mod plain;
mod sql_types;
mod wal2json;

use std::fmt::Write;

use crate::change::{Changes, Consumer};
use crate::decode::Outcome;
use crate::error::{Fault, excerpt};
use crate::text::framing::Framing;
use crate::text::json::{Kind, Node, Tape};
use crate::text::{Block, Text};
use crate::value::Dialect;
use crate::{Error, Format, Input, Options, Reject, Target};
use plain::Roles;

/// All that the start of a text input settles about the rest.
pub(crate) struct Reader {
    pub input: Input,
    dialect: Dialect,
    syntax: Syntax,
}

enum Syntax {
    Csv(csv::Layout),
    Json(JsonStream),
}

pub(crate) struct JsonStream {
    format: Format,
    roles: Roles,
    /// Debezium rows without their envelope.
    flattened: bool,
    /// Flattened Debezium without `__deleted`, where a tombstone is all that is left of a delete.
    tombstones_delete: bool,
}

/// What the formats remember from one record of a block to the next.
#[derive(Default)]
struct Schemas {
    connect: connect::Schemas,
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
            let (stream, framing) = detect::json_stream(input, text, options)?;
            dialect = Dialect { connector: stream.format != Format::Jsonl, ..dialect };
            (Syntax::Json(stream), framing)
        } else {
            let (layout, framing) = csv::Layout::open(input, text, options, target().as_ref(), &mut dialect)?;
            (Syntax::Csv(layout), framing)
        };
        Ok((Reader { input: input.clone(), dialect, syntax }, framing))
    }

    pub fn file(&self) -> &str {
        self.input.name()
    }

    /// The source columns that a header names.
    pub fn stored_columns(&self) -> impl Iterator<Item = &str> {
        let layout = if let Syntax::Csv(layout) = &self.syntax { Some(layout) } else { None };
        layout.into_iter().flat_map(csv::Layout::stored_columns)
    }

    pub fn read(&self, block: &Block, options: &Options, consumer: &mut dyn Consumer) -> Outcome {
        let mut changes = Changes::new(options, self.dialect, consumer);
        let (mut outcome, mut schemas) = (Outcome::default(), Schemas::default());
        let mut tape = match &self.syntax {
            Syntax::Json(JsonStream { format: Format::Debezium, .. }) => Tape::skipping("schema"),
            _ => Tape::default(),
        };
        for record in &block.records {
            changes.consumer.begin(record.line);
            let read = block.text(record).map_err(Fault::from).and_then(|text| match &self.syntax {
                Syntax::Csv(layout) => layout.read(text, &mut changes),
                Syntax::Json(stream) => {
                    tape.parse(text)?.try_for_each(|value| stream.read(value, &mut schemas, &mut changes))
                }
            });
            let Err(fault) = read else { continue };
            changes.consumer.undo();
            match fault {
                _ if changes.failed => {}
                Fault::Bad(reason) if options.quarantine => {
                    let (file, line, record) = (self.file().to_owned(), record.line, legible(block.bytes(record)));
                    outcome.rejects.push(Reject { file, line, record, reason });
                }
                fault => {
                    outcome.failure = Some(fault.at(format_args!("{}:{}", self.file(), record.line)));
                    // The true cause may be that the stream mixes tables, which only reading on can show.
                    changes.failed = true;
                    if changes.tables.is_empty() {
                        break;
                    }
                }
            }
        }
        Outcome { heartbeat: changes.heartbeat, tables: changes.tables, ..outcome }
    }
}

impl JsonStream {
    fn read(&self, message: Node, schemas: &mut Schemas, changes: &mut Changes) -> Result<(), Fault> {
        match (message.kind(), self.format) {
            (Kind::Array, _) => message.elements().try_for_each(|message| self.read(message, schemas, changes)),
            (Kind::Object | Kind::Null, Format::Debezium) => {
                debezium::read(message, self, &mut schemas.connect, changes)
            }
            (Kind::Null, _) => Ok(()),
            (Kind::Object, Format::Canal) => canal::read(message, &mut schemas.canal, changes),
            (Kind::Object, Format::Maxwell) => maxwell::read(message, changes),
            (Kind::Object, Format::Ogg) => ogg::read(message, changes),
            (Kind::Object, Format::Wal2json) => wal2json::read(message, &mut schemas.wal2json, changes),
            (Kind::Object, Format::Dms) => dms::read(message, changes),
            (Kind::Object, _) => plain::read(message, &self.roles, changes),
            _ => Err(format!("expected a JSON object, but found {}", excerpt(message.text())).into()),
        }
    }
}

fn not_a(format: Format, member: &str) -> Fault {
    format!("this is not a {format} message: it has no \"{member}\"; if the format is another, name it with --format")
        .into()
}

fn unknown_op(member: &str, value: &str) -> Fault {
    format!("unknown {member} \"{}\"", excerpt(value)).into()
}

/// The row that a member holds, if it is present.
fn object<'a>(member: &str, value: Option<Node<'a>>) -> Result<Option<Node<'a>>, Fault> {
    match value {
        Some(value) if !value.is_object() => {
            Err(format!("\"{member}\" is not an object: {}", excerpt(value.text())).into())
        }
        _ => Ok(value),
    }
}

/// A count of `unit` microseconds since 1970.
fn epoch(member: &str, value: Option<Node>, unit: i64) -> Result<Option<i64>, Fault> {
    let micros = |value: Node| {
        let micros = value.as_i64().and_then(|count| count.checked_mul(unit));
        micros.ok_or_else(|| Fault::from(format!("\"{member}\" is not a time: {}", excerpt(value.text()))))
    };
    value.map(micros).transpose()
}

fn legible(bytes: &[u8]) -> String {
    bytes.utf8_chunks().fold(String::new(), |mut text, chunk| {
        let _ = write!(text, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
        text
    })
}

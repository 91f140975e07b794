//! What can be done with a bad record after it was stored: reading it again, finding its key, and taking values out.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use bytes::Bytes;
use chrono_tz::Tz;
use ziplake_wording::option;

use crate::format::csv::Shape;
use crate::input::Input;
use crate::mask::Masks;
use crate::mask::redact::{self, REDACTED, WITHHELD};
use crate::message::{Message, Messages};
use crate::options::{Format, Options};
use crate::reject_context::{Context, Envelope, Origin, Rejects};
use crate::reject_keys::{self, KeyColumn};
use crate::share::Sample;
use crate::text::json::{Kind, Node, Tape};
use crate::value::number::Mark;

/// How the reason starts for a record that is not in its input's encoding.
const NOT_TEXT: &str = "the text is not";

/// A row of a table's rejects.
#[derive(Debug, Clone, Copy)]
pub struct StoredReject<'a> {
    /// None once it is erased.
    pub record: Option<&'a str>,
    pub reason: &'a str,
    /// None if it was stored in format version 1.
    pub context: Option<&'a str>,
}

/// Bad records that are read in one way. The line of each is its index among those that were given.
pub struct Replay {
    pub input: Input,
    pub options: Options,
    pub indices: Vec<usize>,
}

/// Gathers the records that were read alike, and says of each that cannot be read again why not. Options that are
/// `given` outrank those of the first reading.
pub fn replays(name: &str, rejects: &[StoredReject], given: &Options, masks: &Masks) -> (Vec<Replay>, Vec<String>) {
    let (mut groups, mut places, mut obstacles) = (Vec::<(Context, Vec<_>)>::new(), HashMap::new(), Vec::new());
    for (index, reject) in rejects.iter().enumerate() {
        match reject.readable(given, masks) {
            Err(why) => obstacles.push(why),
            Ok((record, mut context)) => {
                let own = context.message.as_mut().map(|envelope| {
                    let shared = Envelope {
                        topic: envelope.topic.clone(),
                        partition: envelope.partition,
                        ..Envelope::default()
                    };
                    std::mem::replace(envelope, shared)
                });
                let place = *places.entry(context.to_json()).or_insert(groups.len());
                if place == groups.len() {
                    groups.push((context, Vec::new()));
                }
                groups[place].1.push((index, record, own.unwrap_or_default()));
            }
        }
    }
    let replay = |(context, members): (Context, Vec<(usize, &str, Envelope)>)| Replay {
        options: options_for(&context, given),
        indices: members.iter().map(|&(index, ..)| index).collect(),
        input: input_of(name, context, members),
    };
    (groups.into_iter().map(replay).collect(), obstacles)
}

fn input_of(name: &str, context: Context, members: Vec<(usize, &str, Envelope)>) -> Input {
    let Some(Envelope { topic, partition, .. }) = context.message.clone() else {
        let records = members.into_iter().map(|(index, record, _)| (index as u64, record.to_owned())).collect();
        return Input::rejects(name, Rejects { context, records });
    };
    let message = |(index, record, own): (usize, &str, Envelope)| Message {
        offset: index as i64,
        time: own.time,
        key: own.key.map(Bytes::from),
        value: (!own.is_tombstone).then(|| Bytes::copy_from_slice(record.as_bytes())),
        ..Message::default()
    };
    let chosen = (0..members.len()).collect();
    Input::messages(Messages {
        topic,
        partition,
        all: members.into_iter().map(message).collect(),
        chosen,
        key: Vec::new(),
    })
}

fn options_for(context: &Context, given: &Options) -> Options {
    let or = |given: &Option<String>, then: &Option<String>| given.clone().or_else(|| then.clone());
    let shape = if let Origin::Csv(shape) = &context.origin { Some(shape) } else { None };
    Options {
        format: given.format.or(Some(context.format)),
        encoding: context.encoding.clone(),
        columns: shape.map(|shape| shape.names().to_vec()),
        delimiter: shape.map(Shape::delimiter),
        date_order: given.date_order.or(context.date_order),
        decimal_comma: given.decimal_comma || context.decimal_mark == Some(Mark::Comma),
        at: context.at,
        op_column: or(&given.op_column, &context.op_column),
        time_column: or(&given.time_column, &context.time_column),
        sequence_column: or(&given.sequence_column, &context.sequence_column),
        deleted_column: or(&given.deleted_column, &context.deleted_column),
        source_table: context.source_table.clone(),
        excluded_tables: context.excluded_tables.clone(),
        separate_tables: context.separate_tables,
        listed_table: context.listed_table.clone(),
        quarantine: true,
        ..Options::default()
    }
}

impl<'a> StoredReject<'a> {
    fn context(&self) -> Option<Context> {
        Context::from_json(self.context?)
    }

    /// Its text and how to read it, or why that cannot be done.
    fn readable(&self, given: &Options, masks: &Masks) -> Result<(&'a str, Context), String> {
        let record = self.record.ok_or("it was erased")?;
        let mut context = self.context().map_or_else(|| self.context_from(given), Ok)?;
        if let (Origin::Csv(_), Some(shape)) = (&context.origin, Shape::of(given)) {
            context.origin = Origin::Csv(shape);
        }
        if let Origin::Lost(why) = context.origin {
            return Err(why);
        }
        // The values of an excluded column would be passed over anyway.
        let mut lacks_values = record == WITHHELD;
        if record.contains(REDACTED) {
            let is_lacking = |name: &str, value: &str| value == REDACTED && !masks.excludes(name);
            lacks_values |= any_field(record, &context.origin, &is_lacking).unwrap_or(true);
        }
        match lacks_values {
            true => Err("its masked values were not kept; ingest its file again".to_owned()),
            false => Ok((record, context)),
        }
    }

    /// For a record that was stored without one. A guess could take its op or its time for a column like any other.
    fn context_from(&self, given: &Options) -> Result<Context, String> {
        let unknown = |what| {
            format!(
                "an earlier release did not record how it was read; give the same {} as for the original ingest",
                option(what)
            )
        };
        let format = given.format.ok_or_else(|| unknown("format"))?;
        let origin = match format {
            _ if self.reason.starts_with(NOT_TEXT) => return Ok(Context::of_inexact_record(given)),
            Format::Csv => Origin::Csv(Shape::of(given).ok_or_else(|| unknown("columns"))?),
            _ => Origin::Json(Sample::default()),
        };
        Ok(Context::new(given, format, origin))
    }

    /// The key of a topic's message.
    pub fn message_key(&self) -> Option<String> {
        self.context()?.message?.key
    }

    /// The key of each row in the record, as one array for each of the key's columns. None if any cannot be read.
    pub fn keys(&self, columns: &[KeyColumn], zone: Tz) -> Option<Vec<ArrayRef>> {
        reject_keys::read(self.record?, &self.context()?, columns, zone)
    }

    /// Its record, reason and context, without the values of the masked columns.
    pub fn redacted(&self, masks: &Masks) -> (Option<String>, String, Option<String>) {
        let mut context = self.context();
        let redact = |record: &str| match &context {
            Some(Context { message: Some(Envelope { is_tombstone: true, .. }), .. }) => None,
            Some(Context { origin: Origin::Csv(shape), .. }) => shape.redact(record, masks),
            context => {
                redact::json(record, masks, context.as_ref().is_none_or(|context| context.format != Format::Jsonl))
            }
        };
        let record = self.record.map(|record| redact(record).unwrap_or_else(|| WITHHELD.to_owned()));
        // A reason quotes a value of the column that it starts with, or else perhaps any of the record.
        let column = self.reason.strip_prefix("column ").and_then(|rest| Some(rest.split_once(": ")?.0));
        let keeps_reason = self.record.is_none() || column.is_some_and(|column| !masks.redacts(column));
        context.iter_mut().filter_map(|context| context.message.as_mut()).for_each(|envelope| envelope.key = None);
        (record, if keeps_reason { self.reason } else { WITHHELD }.to_owned(), context.as_ref().map(Context::to_json))
    }
}

/// Whether any field meets `test`, which gets its column's name and its text. None if the record cannot be taken apart.
fn any_field(record: &str, origin: &Origin, test: &dyn Fn(&str, &str) -> bool) -> Option<bool> {
    if let Origin::Csv(shape) = origin {
        return Some(shape.fields(record)?.iter().any(|(name, value, _)| test(name, value)));
    }
    Some(Tape::default().parse(record).ok()?.any(|message| any_member("", message, test)))
}

fn any_member(name: &str, node: Node, test: &dyn Fn(&str, &str) -> bool) -> bool {
    match node.kind() {
        Kind::Object => node.members().any(|(name, value)| any_member(name, value, test)),
        Kind::Array => node.elements().any(|element| any_member(name, element, test)),
        Kind::Null => false,
        _ => test(name, node.text()),
    }
}

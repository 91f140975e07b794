//! Tells from the start of a text whether it is JSON, how its messages are laid out, and who wrote them.

use std::sync::Arc;

use memchr::memmem;
use ziplake_wording::{option, option_with};

use super::roles::Roles;
use crate::format::json_stream::JsonStream;
use crate::share::Sample;
use crate::text::Text;
use crate::text::framing::{Framing, newline_of};
use crate::text::json::{Kind, Node, Tape};
use crate::{Error, Format, Input, Options};

/// Enough to see past a few broken or unusual messages.
const SAMPLED_RECORDS: usize = 32;

/// Where the text starts after spaces and a `/* licence */` block.
fn preamble(head: &[u8]) -> usize {
    let mut rest = head.trim_ascii_start();
    if rest.starts_with(b"/*") {
        rest = memmem::find(rest, b"*/").map_or(rest, |end| rest[end + 2..].trim_ascii_start());
    }
    head.len() - rest.len()
}

pub(super) fn is_json(input: &Input, text: &Text, options: &Options) -> Result<bool, Error> {
    let (head, _) = text.head();
    if head.iter().take(4).any(|&byte| byte == 0) {
        let cause = format!(
            "the file has NUL bytes; if it is text, name its encoding with {encoding}, such as utf-16le",
            encoding = option("encoding")
        );
        return Err(Error::invalid(input.place(1), cause));
    }
    let head = &head[preamble(head)..];
    let is_message = |line: &[u8]| line.starts_with(b"{\"") && line.trim_ascii_end().ends_with(b"}");
    Ok(match (options.format, head) {
        (Some(Format::Csv), _) => false,
        (Some(format), _) if format != Format::Dms => true,
        (_, [] | [b'{', ..]) => true,
        // A CSV header may start with a bracket too: [id],[name].
        (_, [b'[', rest @ ..]) => {
            matches!(rest.trim_ascii_start(), [] | [b'{' | b']' | b'[', ..] | [b'n', b'u', b'l', b'l', ..])
        }
        // A stream can start with a tombstone, or with the end of a line that was cut.
        _ => head.split(|&byte| byte == b'\n').take(SAMPLED_RECORDS).any(is_message) && options.delimiter.is_none(),
    })
}

pub(super) fn json_stream(input: &Input, text: &mut Text, options: &Options) -> Result<(JsonStream, Framing), Error> {
    text.skip(preamble(text.head().0), b'\n');
    while !text.head().1 && (Framing::Values { in_array: false }).records(text.head().0, false).next().is_none() {
        if memchr::memchr(b'\n', text.head().0).is_some() && framing_of(text.head().0).is_lines() {
            break;
        }
        text.read_more()?;
    }
    let (head, ended) = text.head();
    let framing = framing_of(head);
    Ok((stream_of(input, framing.records(head, ended).map(|span| &head[span]), options)?, framing))
}

/// What the first of `records` show of them all.
pub(super) fn stream_of(
    input: &Input,
    records: impl Iterator<Item = impl AsRef<[u8]>>,
    options: &Options,
) -> Result<JsonStream, Error> {
    let mut sample = Sample::default();
    let mut tape = Tape::default();
    for record in records.take(SAMPLED_RECORDS) {
        let record = String::from_utf8_lossy(record.as_ref());
        tape.parse(&record)
            .into_iter()
            .flatten()
            .take(SAMPLED_RECORDS)
            .for_each(|message| add_to_sample(&mut sample, message));
    }
    stream_from(input, Arc::new(sample), options)
}

pub(super) fn stream_from(input: &Input, sample: Arc<Sample>, options: &Options) -> Result<JsonStream, Error> {
    let told = sample.format.filter(|_| !options.rows_only);
    let format = options.format.or(told).unwrap_or(Format::Jsonl);
    // Flattening adds no member unless it is told to, so only the option tells such rows from plain ones.
    let flattened = sample.flattened || format == Format::Debezium && sample.has_plain_rows && !sample.has_envelopes;
    let mut roles = Roles::new(options, false);
    if format != Format::Jsonl && !flattened && roles.any_named() && sample.format.is_some() {
        return Err(Error::invalid(
            input.name(),
            format_args!(
                "{format} messages carry their own op, time and position; leave out {op_column}, {time_column}, \
                 {sequence_column} and {deleted_column}, or pass {jsonl} to read them as plain rows",
                op_column = option("op-column"),
                time_column = option("time-column"),
                sequence_column = option("sequence-column"),
                deleted_column = option("deleted-column"),
                jsonl = option_with("format", "jsonl")
            ),
        ));
    }
    if format == Format::Jsonl && !sample.names.is_empty() {
        roles.learn(sample.names.iter().map(String::as_str)).map_err(|cause| Error::invalid(input.name(), cause))?;
    }
    Ok(JsonStream { format, roles, flattened, tombstones_delete: flattened && !sample.marks_deletes, sample })
}

/// Lines, unless the first value is an array or goes on over several of them.
fn framing_of(head: &[u8]) -> Framing {
    let (values, newline) = (Framing::Values { in_array: false }, newline_of(head));
    let first_line = head.split(|&byte| byte == newline).next().unwrap_or_default().trim_ascii();
    let first_value = values.records(head, false).next().map(|span| &head[span]);
    let is_json = |value: &[u8]| Tape::default().parse(&String::from_utf8_lossy(value)).is_ok();
    let spans_lines = first_value.is_some_and(|value| value.contains(&newline) && is_json(value));
    let is_one_line = first_line.len() == head.len() && head.starts_with(b"{") && first_value.is_some();
    if head.starts_with(b"[") || first_line == b"{" || spans_lines || is_one_line {
        values
    } else {
        Framing::Lines { newline }
    }
}

fn add_to_sample(sample: &mut Sample, message: Node) {
    if message.kind() == Kind::Array {
        return message.elements().take(SAMPLED_RECORDS).for_each(|message| add_to_sample(sample, message));
    }
    let decoded = super::connect::decoded(message);
    sample.names.extend(decoded.unwrap_or(message).members().map(|member| member.0.to_owned()));
    let payload = super::connect::payload(message);
    let row = payload.unwrap_or(message);
    let is_envelope = is_debezium(row);
    // Kafka Connect names the records that it writes. Those of other producers are plain rows.
    let is_connects = |schema: Node| schema.has("fields") && (decoded.is_none() || schema.has("name"));
    let has_schema = payload.is_some() && super::connect::schema(message).is_some_and(is_connects);
    if !is_envelope && (row.has("__op") || row.has("__deleted") || (has_schema && row.is_object())) {
        sample.flattened = true;
        sample.marks_deletes |= row.has("__deleted");
    }
    let format = (is_envelope || sample.flattened).then_some(Format::Debezium).or_else(|| author(message));
    sample.has_plain_rows |= format.is_none() && row.is_object();
    sample.has_envelopes |= ["op", "before", "after"].iter().filter(|name| row.has(name)).count() > 1;
    sample.format = sample.format.or(format);
}

fn is_debezium(message: Node) -> bool {
    let has_source = message.get("source").is_some_and(Node::is_object);
    let is_row = |name| message.get(name).is_some_and(Node::is_object);
    let is_timed =
        has_source && message.has("ts_ms") || message.get("source").is_some_and(|source| source.has("ts_ms"));
    let is_change = message.has("op") && (is_row("before") || is_row("after") || is_timed);
    is_change || super::debezium::is_notice(message)
}

fn author(message: Node) -> Option<Format> {
    let has_all = |names: &[&str]| names.iter().all(|name| message.has(name));
    let is = |name, kind| message.get(name).is_some_and(|value| value.kind() == kind);
    let only = |names: &[&str]| message.members().all(|member| names.contains(&member.0));
    let is_wal2json = match message.get_str("action") {
        Some("B" | "C") => only(&["action", "xid", "timestamp", "lsn", "nextlsn", "origin"]),
        Some("I" | "U" | "D") => is("columns", Kind::Array) || is("identity", Kind::Array),
        Some("T") => only(&["action", "xid", "timestamp", "lsn", "origin", "schema", "table"]),
        _ => is("change", Kind::Array) && only(&["change", "xid", "timestamp", "nextlsn", "origin"]),
    };
    let is_canal = has_all(&["type", "isDdl"]) || (has_all(&["type", "table", "es"]) && is("data", Kind::Array));
    if is_canal || super::canal::is_flinks(message) {
        Some(Format::Canal)
    } else if has_all(&["type", "database", "ts"]) && (is("data", Kind::Object) || message.has("sql")) {
        Some(Format::Maxwell)
    } else if message.has("op_type")
        && (is("before", Kind::Object) || is("after", Kind::Object) || only(super::ogg::METADATA))
    {
        Some(Format::Ogg)
    } else if message.get("metadata").is_some_and(|metadata| metadata.has("record-type")) {
        Some(Format::Dms)
    } else {
        is_wal2json.then_some(Format::Wal2json)
    }
}

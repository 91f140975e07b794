//! A schema, a line break, and a record in Avro or Protobuf, which is read as a message's value and as its key. A schema
//! in JSON is Avro's. After it come those that it refers to, each as a tab, a name, `=` and its text.

use std::sync::Arc;

use bytes::Bytes;
use ziplake_formats::{Input, Message, Messages, Options, Reference, WriterSchema};

use super::changes::check_quarantine;

pub fn check(data: &[u8]) {
    let Some(end) = data.iter().position(|&byte| byte == b'\n') else { return };
    let schema = Some(Arc::new(schema(&String::from_utf8_lossy(&data[..end]))));
    let record = Some(Bytes::copy_from_slice(&data[end + 1..]));
    let blank = Message { time: Some(0), ..Message::default() };
    check_messages(vec![Message { value: record.clone(), value_schema: schema.clone(), ..blank.clone() }]);

    let keyed = Message { key: record, key_schema: schema, ..blank };
    let row = Message { value: Some(Bytes::from_static(br#"{"count":1}"#)), ..keyed.clone() };
    let tombstone = Message { offset: 1, ..keyed };
    check_messages(vec![row, tombstone]);
}

fn schema(line: &str) -> WriterSchema {
    let (text, others) = line.split_once('\t').unwrap_or((line, ""));
    let named = others.split('\t').filter_map(|other| other.split_once('='));
    let references = Vec::from_iter(named.map(|(name, text)| Reference { name: name.into(), text: text.into() }));
    let parse = if text.starts_with(['{', '[', '"']) { WriterSchema::avro } else { WriterSchema::protobuf };
    parse(text, &references)
}

fn check_messages(all: Vec<Message>) {
    let chosen = (0..all.len()).collect();
    let input = Input::messages(Messages { topic: "users".into(), all: all.into(), chosen, ..Messages::default() });
    check_quarantine(&input, &Options::default());
}

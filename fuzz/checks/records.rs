//! A schema, a line break, and a record in Avro or Protobuf. A schema in JSON is Avro's.

use std::sync::Arc;

use ziplake_formats::{Input, Message, Messages, Options, WriterSchema};

use super::changes::load;

pub fn check(data: &[u8]) {
    let Some(end) = data.iter().position(|&byte| byte == b'\n') else { return };
    let (text, record) = (String::from_utf8_lossy(&data[..end]), &data[end + 1..]);
    let parse = if text.starts_with(['{', '[', '"']) { WriterSchema::avro } else { WriterSchema::protobuf };
    let (value, value_schema) = (Some(record.to_vec().into()), Some(Arc::new(parse(&text, &[]))));
    let all = [Message { time: Some(0), value, value_schema, ..Message::default() }].into();
    let input = Input::messages(Messages { topic: "users".into(), all, chosen: vec![0], ..Messages::default() });
    let strict = load(&input, &Options::default(), None);
    let lenient = load(&input, &Options { quarantine: true, ..Options::default() }, None);
    assert!(strict.is_none() || strict == lenient, "quarantine changes a sound record");
}

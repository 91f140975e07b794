//! A Kafka partition's messages from a file, which has an Avro schema or nothing and then each value, after their lengths.

use std::sync::Arc;
use std::time::Instant;

use bytes::{Buf, Bytes};
use serde_json::{Value, json};
use ziplake_formats::{Input, Message, Messages, WriterSchema};

use crate::Result;

fn read(file: &str) -> Result<(String, Vec<Bytes>)> {
    let (mut rest, mut values) = (Bytes::from(std::fs::read(file)?), Vec::new());
    while let Ok(length) = rest.try_get_u32() {
        values.push(rest.copy_to_bytes(length as usize));
    }
    Ok((String::from_utf8(values.remove(0).into())?, values))
}

pub fn input(file: &str) -> Result<Input> {
    let (schema, values) = read(file)?;
    let schema = (!schema.is_empty()).then(|| Arc::new(WriterSchema::avro(&schema, &[])));
    let message =
        |(value, offset)| Message { offset, value: Some(value), value_schema: schema.clone(), ..Message::default() };
    let (chosen, all) = ((0..values.len()).collect(), values.into_iter().zip(0..).map(message).collect());
    Ok(Input::messages(Messages { topic: "users".to_owned(), all, chosen, ..Messages::default() }))
}

/// What a general library takes for the same messages, before any of their values is in a column.
pub fn decode_with_apache_avro(file: &str) -> Result<Value> {
    let (schema, values) = read(file)?;
    let (schema, began) = (apache_avro::Schema::parse_str(&schema)?, Instant::now());
    for value in &values {
        apache_avro::from_avro_datum(&schema, &mut &value[..], None)?;
    }
    Ok(json!({ "seconds": began.elapsed().as_secs_f64() }))
}

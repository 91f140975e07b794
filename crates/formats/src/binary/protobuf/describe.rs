//! A Protobuf message type as Kafka Connect's schema.

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use serde_json::{Value as Json, json};

use super::known::Known;
use crate::binary::connect::{DATE, Expansion, INSTANT, MICRO_TIME, decimal, logical};

type Named = Expansion<MessageDescriptor>;

pub(super) fn describe(message: &MessageDescriptor) -> Result<Json, String> {
    of_message(message, None, &mut Expansion::new())
}

fn of_message(message: &MessageDescriptor, field: Option<&FieldDescriptor>, named: &mut Named) -> Result<Json, String> {
    Ok(match Known::of(message, field) {
        Some(Known::Timestamp) => logical("string", INSTANT),
        Some(Known::Date) => logical("string", DATE),
        Some(Known::TimeOfDay) => logical("string", MICRO_TIME),
        Some(Known::Decimal(precision, Some(scale))) => decimal(precision, scale),
        Some(Known::Decimal(_, None)) => logical("struct", "io.debezium.data.VariableScaleDecimal"),
        Some(Known::Wrapper(value)) => of_field(&value, named)?,
        None => named.record(message.clone(), |named| {
            message.fields().map(|field| Ok((field.name().to_owned(), of_field(&field, named)?))).collect()
        })?,
    })
}

fn of_field(field: &FieldDescriptor, named: &mut Named) -> Result<Json, String> {
    let plain = |name: &str| json!({"type": name});
    let one = match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            let (keys, values) = (entry.map_entry_key_field(), entry.map_entry_value_field());
            return Ok(json!({"type": "map", "keys": of_field(&keys, named)?, "values": of_field(&values, named)?}));
        }
        Kind::Message(message) => of_message(&message, Some(field), named)?,
        Kind::Bool => plain("boolean"),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => plain("int32"),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => plain("int64"),
        Kind::Uint64 | Kind::Fixed64 => decimal(Some(20), 0),
        Kind::Float => plain("float"),
        Kind::Double => plain("double"),
        Kind::String | Kind::Enum(_) => plain("string"),
        Kind::Bytes => plain("bytes"),
    };
    Ok(if field.is_list() { json!({"type": "array", "items": one}) } else { one })
}

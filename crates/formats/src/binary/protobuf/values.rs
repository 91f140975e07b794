//! A Protobuf message as JSON, in the types that `describe` gives it.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, ReflectMessage, Value as Proto};

use super::known::Known;
use crate::binary::connect::{separate, write_float, write_name, write_scalar};
use crate::limits::{MAX_RECORD_BYTES, RECORD_TOO_LONG};
use crate::text::json::quote;
use crate::value::declared::unpack_decimal;
use crate::value::time::{clock_text, timestamp_text};

const NANOS_IN_SECOND: i128 = 1_000_000_000;

/// `field` is the one that holds the message. A field that is not set is null if Protobuf can tell so, and otherwise
/// has its type's zero.
pub(super) fn write_message(
    message: &DynamicMessage,
    field: Option<&FieldDescriptor>,
    out: &mut String,
) -> Result<(), String> {
    let descriptor = message.descriptor();
    if let Some(known) = Known::of(&descriptor, field) {
        return write_known(message, known, out);
    }
    out.push('{');
    for field in descriptor.fields() {
        write_name(field.name(), out);
        match field.supports_presence() && !message.has_field(&field) {
            true => out.push_str("null"),
            false => write_value(&message.get_field(&field), &field, out)?,
        }
    }
    out.push('}');
    Ok(())
}

fn write_known(message: &DynamicMessage, known: Known, out: &mut String) -> Result<(), String> {
    let number = |field| {
        let value = message.get_field_by_number(field);
        i128::from(value.and_then(|value| value.as_i64().or(value.as_i32().map(i64::from))).unwrap_or(0))
    };
    let text = match known {
        Known::Timestamp => timestamp_text(number(1) * NANOS_IN_SECOND + number(2), true),
        Known::Date => format!("{:04}-{:02}-{:02}", number(1), number(2), number(3)),
        Known::TimeOfDay => clock_text(((number(1) * 60 + number(2)) * 60 + number(3)) * NANOS_IN_SECOND + number(4)),
        Known::Wrapper(field) => return write_value(&message.get_field(&field), &field, out),
        Known::Decimal(_, of_field) => {
            let value = message.get_field_by_number(1);
            let bytes = value.as_ref().and_then(|value| value.as_bytes()).filter(|bytes| !bytes.is_empty());
            let (bytes, scale) = (bytes.map_or(&[0][..], |bytes| bytes), i16::try_from(number(3)).ok());
            let decimal =
                scale.and_then(|scale| unpack_decimal(bytes, scale)).ok_or("a decimal has too many digits")?;
            match of_field {
                Some(_) => write_scalar(&decimal, out),
                None => _ = write!(out, r#"{{"scale":{},"value":"{}"}}"#, number(3), BASE64_STANDARD.encode(bytes)),
            }
            return Ok(());
        }
    };
    out.push_str(&quote(&text));
    Ok(())
}

fn write_value(value: &Proto, field: &FieldDescriptor, out: &mut String) -> Result<(), String> {
    if out.len() > MAX_RECORD_BYTES {
        return Err(RECORD_TOO_LONG.to_owned());
    }
    match value {
        Proto::Bool(value) => _ = write!(out, "{value}"),
        Proto::I32(value) => _ = write!(out, "{value}"),
        Proto::I64(value) => _ = write!(out, "{value}"),
        Proto::U32(value) => _ = write!(out, "{value}"),
        Proto::U64(value) => _ = write!(out, "{value}"),
        Proto::F32(value) => write_float((*value).into(), value, out),
        Proto::F64(value) => write_float(*value, value, out),
        Proto::String(text) => out.push_str(&quote(text)),
        Proto::Bytes(bytes) => out.push_str(&quote(&BASE64_STANDARD.encode(bytes))),
        Proto::EnumNumber(number) => {
            let symbol = field.kind().as_enum().and_then(|symbols| symbols.get_value(*number));
            out.push_str(&quote(&symbol.map_or_else(|| number.to_string(), |symbol| symbol.name().to_owned())));
        }
        Proto::Message(message) => write_message(message, Some(field), out)?,
        Proto::List(items) => {
            out.push('[');
            for item in items {
                separate(out);
                write_value(item, field, out)?;
            }
            out.push(']');
        }
        Proto::Map(entries) => {
            let Kind::Message(entry) = field.kind() else { return Err("a map has no type".to_owned()) };
            let (key_field, value_field) = (entry.map_entry_key_field(), entry.map_entry_value_field());
            out.push('[');
            // In one order, or an unchanged map would look like a change.
            for (key, value) in entries.iter().sorted_by_key(|(key, _)| *key) {
                separate(out);
                out.push('[');
                write_value(&key.clone().into(), &key_field, out)?;
                out.push(',');
                write_value(value, &value_field, out)?;
                out.push(']');
            }
            out.push(']');
        }
    }
    Ok(())
}

//! Kafka Connect's `{schema, payload}` envelope, with Debezium's logical types.

use std::collections::HashMap;

use crate::error::Fault;
use crate::text::json::{Kind, Node, Tape};
use crate::value::declared::{Declared, MICROS, MILLIS, NANOS, Spelling};

/// What an envelope wraps, which is null in a tombstone.
pub(super) fn payload(message: Node<'_>) -> Option<Node<'_>> {
    let mut payload = None;
    for (name, value) in message.members() {
        match name {
            "payload" => payload = Some(value),
            "schema" => {}
            _ => return None,
        }
    }
    payload
}

/// The schemas of a block, by their number on its tape. Each is parsed once, however many messages repeat it.
#[derive(Default)]
pub(super) struct Schemas(HashMap<u32, Declared>);

impl Schemas {
    pub fn of(&mut self, message: Node) -> Result<&Declared, Fault> {
        let Some(schema) = message.get("schema") else { return Ok(&Declared::Any) };
        match schema.kind() {
            Kind::Repeated(number) => Ok(self
                .0
                .entry(number)
                .or_insert_with(|| Tape::default().parse_one(schema.text()).map_or(Declared::Any, declared))),
            // The tape numbers only so many schemas, and none inside an array.
            Kind::Object => Ok(self.0.entry(u32::MAX).insert_entry(declared(schema)).into_mut()),
            _ => Err("\"schema\" is not an object".into()),
        }
    }
}

fn declared(schema: Node) -> Declared {
    let child = |name| Box::new(schema.get(name).map_or(Declared::Any, declared));
    let logical = schema.get_str("name").unwrap_or_default();
    match logical.strip_prefix("io.debezium.").or(logical.strip_prefix("org.apache.kafka.connect.")) {
        Some("data.Decimal") => return decimal(schema),
        Some("data.VariableScaleDecimal") => return Declared::VariableDecimal,
        Some("data.Uuid") => return Declared::Uuid,
        Some("data.Date" | "time.Date" | "time.IsoDate") => return Declared::Date,
        Some("data.Time" | "time.Time" | "time.IsoTime") => return Declared::Time(MILLIS),
        Some("time.MicroTime") => return Declared::Time(MICROS),
        Some("time.NanoTime") => return Declared::Time(NANOS),
        Some("data.Timestamp" | "time.Timestamp" | "time.IsoTimestamp") => return Declared::Timestamp(MILLIS),
        Some("time.MicroTimestamp") => return Declared::Timestamp(MICROS),
        Some("time.NanoTimestamp") => return Declared::Timestamp(NANOS),
        Some("time.ZonedTimestamp") => return Declared::Instant,
        _ => {}
    }
    match schema.get_str("type").unwrap_or_default() {
        "boolean" => Declared::Boolean,
        "int8" | "int16" | "int32" => Declared::Int,
        "int64" => Declared::Long,
        "float" | "float32" => Declared::Float,
        "double" | "float64" => Declared::Double,
        "string" => Declared::Text,
        "bytes" => Declared::Binary(Spelling::Base64),
        "array" => Declared::List(child("items")),
        "map" => Declared::Map(child("keys"), child("values")),
        "struct" => {
            let fields = schema.get("fields").into_iter().flat_map(Node::elements);
            Declared::Struct(
                fields.filter_map(|field| Some((field.get_str("field")?.to_owned(), declared(field)))).collect(),
            )
        }
        _ => Declared::Any,
    }
}

fn decimal(schema: Node) -> Declared {
    let parameter = |name| schema.get("parameters")?.get(name).map(Node::text);
    let scale = parameter("scale").and_then(|scale| scale.parse().ok()).unwrap_or(0);
    // Without a precision, a scale of 0 is most often BIGINT UNSIGNED. Longer values widen the column.
    let assumed = if scale == 0 { 20 } else { 38 };
    let precision = parameter("connect.decimal.precision").and_then(|precision| precision.parse().ok());
    Declared::Decimal { precision: precision.unwrap_or(assumed), scale, packed: true }
}

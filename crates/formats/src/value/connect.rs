//! What a schema of Kafka Connect declares, with Debezium's logical types.

use crate::omits::Defaults;
use crate::text::json::Node;
use crate::value::declared::{Declared, MICROS, MILLIS, NANOS, Spelling};

pub(crate) fn declared(schema: Node) -> Declared {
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

/// From the schema of an envelope, or of a flattened row.
pub(crate) fn defaults(schema: Node) -> Defaults {
    fn fields(schema: Node<'_>) -> impl Iterator<Item = Node<'_>> {
        schema.get("fields").into_iter().flat_map(Node::elements)
    }
    let before = fields(schema).find(|field| field.get_str("field") == Some("before") && field.has("fields"));
    let default = |field: Node| Some((field.get_str("field")?.to_owned(), field.get("default")?.text().to_owned()));
    fields(before.unwrap_or(schema)).filter_map(default).collect()
}

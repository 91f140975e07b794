//! Writes types and values as Kafka Connect's JSON has them.

use std::fmt::Write;

use serde_json::{Value as Json, json};

use crate::limits::{MAX_COLUMNS, MAX_NESTED_RECORDS, MAX_SCHEMA_BYTES};
use crate::text::json::quote;
use crate::value::cell::Value;

/// The member in which such JSON has its types. Kafka Connect's own is `schema`, which plain rows may have as a column.
pub(crate) const SCHEMA_MEMBER: &str = "_ziplake_schema";

pub(super) const DATE: &str = "io.debezium.time.Date";
pub(super) const MICRO_TIME: &str = "io.debezium.time.MicroTime";
pub(super) const INSTANT: &str = "io.debezium.time.ZonedTimestamp";

/// A type that has a meaning beside its encoding.
pub(super) fn logical(encoding: &str, name: &str) -> Json {
    json!({"type": encoding, "name": name})
}

pub(super) fn decimal(precision: Option<u64>, scale: i16) -> Json {
    let parameters = json!({"scale": scale, "connect.decimal.precision": precision});
    json!({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": parameters})
}

/// A record's JSON up to its value. The value comes first, so that the start of a bad record tells which one it is.
pub(super) const OPENING: &str = "{\"payload\":";

/// A record's JSON after its value.
pub(super) fn closing(types: &Json) -> String {
    format!(",\"{SCHEMA_MEMBER}\":{types}}}")
}

/// Spells out named types wherever they are used, and keeps that within bounds.
pub(super) struct Expansion<K> {
    /// The named types that are being spelled out, from the outermost.
    open: Vec<K>,
    fields: usize,
    bytes: usize,
}

impl<K: PartialEq> Expansion<K> {
    pub fn new() -> Expansion<K> {
        Expansion { open: Vec::new(), fields: 0, bytes: 0 }
    }

    /// Counts text that the spelled-out schema gains.
    pub fn add_bytes(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes;
        if self.bytes > MAX_SCHEMA_BYTES {
            return Err("with its named types spelled out, it is longer than the limit of 8 MiB".to_owned());
        }
        Ok(())
    }

    /// A struct of the fields that `fields` gives. No Iceberg type can hold itself, so within itself it is text.
    pub fn record(
        &mut self,
        name: K,
        fields: impl FnOnce(&mut Self) -> Result<Vec<(String, Json)>, String>,
    ) -> Result<Json, String> {
        if self.open.contains(&name) {
            return Ok(json!({"type": "string"}));
        }
        if self.open.len() >= MAX_NESTED_RECORDS {
            return Err(format!("its records are nested too deeply; the limit is {MAX_NESTED_RECORDS} levels"));
        }
        self.open.push(name);
        let fields = fields(self)?;
        self.open.pop();
        self.add_bytes(fields.iter().map(|(name, _)| name.len()).sum())?;
        // A change has its row twice.
        self.fields += fields.len() + 1;
        if self.fields > 3 * MAX_COLUMNS {
            return Err(format!("it has more than the limit of {MAX_COLUMNS} columns"));
        }
        let named = |(name, mut field): (String, Json)| {
            field["field"] = name.into();
            field
        };
        Ok(json!({"type": "struct", "fields": Vec::from_iter(fields.into_iter().map(named))}))
    }
}

/// A value that has no parts.
pub(super) fn write_scalar(value: &Value, out: &mut String) {
    match value {
        Value::Null => out.push_str("null"),
        Value::Float(float) => write_float(*float, float, out),
        Value::Boolean(_) | Value::Integer(_) | Value::Number(_) | Value::Decimal(..) => {
            out.push_str(&value.to_text().unwrap_or_default());
        }
        _ => out.push_str(&quote(&value.to_text().unwrap_or_default())),
    }
}

/// `spelled` is the same number in its own width. Our JSON parser takes the names of those that are not finite.
pub(super) fn write_float(float: f64, spelled: &dyn std::fmt::Debug, out: &mut String) {
    match float {
        f64::INFINITY => out.push_str("Infinity"),
        f64::NEG_INFINITY => out.push_str("-Infinity"),
        _ => _ = write!(out, "{spelled:?}"),
    }
}

/// Puts a comma before any but the first member of an object or an array.
pub(super) fn separate(out: &mut String) {
    if !out.ends_with(['{', '[']) {
        out.push(',');
    }
}

pub(super) fn write_name(name: &str, out: &mut String) {
    separate(out);
    out.push_str(&quote(name));
    out.push(':');
}

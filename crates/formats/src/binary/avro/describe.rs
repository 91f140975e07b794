//! An Avro type as Kafka Connect's schema, with all its parts.

use serde_json::{Value as Json, json};

use super::types::{Encoding, Field, Type};
use crate::binary::connect::Expansion;
use crate::limits::{MAX_AVRO_NESTING, MAX_NESTING};
use crate::value::declared::unpack_decimal;

/// About what the JSON around one type takes.
const PUNCTUATION_BYTES: usize = 64;

pub(super) fn describe(records: &[Vec<Field>], kind: &Type) -> Result<Json, String> {
    Describer { records }.describe(kind, &mut Expansion::new(), 0)
}

struct Describer<'a> {
    records: &'a [Vec<Field>],
}

/// A record or a union, by the address of its fields.
type Named = Expansion<*const Field>;

impl Describer<'_> {
    fn describe(&self, kind: &Type, named: &mut Named, depth: usize) -> Result<Json, String> {
        if depth >= MAX_NESTING {
            return Err(types_too_deep());
        }
        named.add_bytes(PUNCTUATION_BYTES + kind.meaning.to_string().len())?;
        let mut part = |kind: &Type| self.describe(kind, named, depth + 1);
        Ok(match &kind.encoding {
            Encoding::Array(items) => json!({"type": "array", "items": part(items)?}),
            Encoding::Map(values) => json!({"type": "map", "keys": {"type": "string"}, "values": part(values)?}),
            &Encoding::Pairs(entry) => {
                let pair = &self.records[entry];
                json!({"type": "map", "keys": part(&pair[0].kind)?, "values": part(&pair[1].kind)?})
            }
            &Encoding::Record(place) => {
                let mut record = self.fields(&self.records[place], false, named, depth)?;
                if kind.meaning["name"].is_string() {
                    record["name"] = kind.meaning["name"].clone();
                }
                record
            }
            Encoding::Union(branches) => self.fields(branches, true, named, depth)?,
            _ => Json::clone(&kind.meaning),
        })
    }

    fn fields(&self, fields: &[Field], is_union: bool, named: &mut Named, depth: usize) -> Result<Json, String> {
        named.record(fields.as_ptr(), |named| {
            let describe = |field: &Field| {
                let mut described = self.describe(&field.kind, named, depth + 1)?;
                if let Some(default) = default(field) {
                    named.add_bytes(default.to_string().len())?;
                    described["default"] = default;
                }
                Ok((field.name.clone(), described))
            };
            let is_member = |field: &&Field| !is_union || !matches!(field.kind.encoding, Encoding::Null);
            fields.iter().filter(is_member).map(describe).collect()
        })
    }
}

/// Debezium puts a column's default where the database did not log the value, so it must be known by its text.
fn default(field: &Field) -> Option<Json> {
    match (&field.kind.encoding, &field.default) {
        (&Encoding::Decimal(_, scale), Json::String(bytes)) => {
            let bytes: Vec<u8> = bytes.chars().map(|byte| byte as u8).collect();
            Some(unpack_decimal(&bytes, scale)?.to_text()?.into())
        }
        (Encoding::Bytes(_), _) | (_, Json::Null | Json::Array(_) | Json::Object(_)) => None,
        (_, default) => Some(default.clone()),
    }
}

pub(super) fn types_too_deep() -> String {
    format!("its types are nested too deeply; the limit is {MAX_AVRO_NESTING} levels")
}

//! A writer's Avro schema, made ready for reading its records.

use serde_json::Value as Json;

use super::decode::Decoder;
use super::describe::{describe, types_too_deep};
use super::types::{Encoding, Field, Type, Types};
use crate::binary::connect::{OPENING, closing};
use crate::binary::reference::Reference;
use crate::omits::Defaults;
use crate::text::json::Tape;
use crate::value::connect;
use crate::value::declared::Declared;

pub(crate) struct Schema {
    records: Vec<Vec<Field>>,
    pub root: Type,
    /// How each record's JSON ends.
    closing: String,
    pub declared: Declared,
    pub defaults: Defaults,
}

impl Schema {
    pub(in crate::binary) fn parse(text: &str, references: &[Reference]) -> Result<Schema, String> {
        let mut types = Types::default();
        let mut parse = |text: &str| {
            types.parse(&serde_json::from_str::<Json>(text).map_err(|error| format!("it is not JSON: {error}"))?, "")
        };
        references.iter().try_for_each(|other| parse(&other.text).map(drop))?;
        let root = parse(text)?;

        let described = describe(&types.records, &root)?;
        let (text, mut tape) = (described.to_string(), Tape::default());
        let node = tape.parse_one(&text).ok_or_else(types_too_deep)?;
        let (declared, defaults) = (connect::declared(node), connect::defaults(node));
        Ok(Schema { records: types.records, root, closing: closing(&described), declared, defaults })
    }

    pub fn decoder<'a>(&'a self, bytes: &'a [u8]) -> Decoder<'a> {
        Decoder::new(&self.records, bytes)
    }

    /// None unless the type is a record.
    #[inline]
    pub fn fields(&self, kind: &Type) -> Option<&[Field]> {
        if let Encoding::Record(place) = kind.encoding { Some(&self.records[place]) } else { None }
    }

    pub(in crate::binary) fn to_json(&self, record: &[u8]) -> ziplake_avro::Result<String> {
        let (mut json, mut decoder) = (OPENING.to_owned(), self.decoder(record));
        decoder.write_json(&self.root, 0, &mut json)?;
        json.push_str(&self.closing);
        decoder.finish().map(|()| json)
    }
}

//! Kafka Connect's `{schema, payload}` envelope, in which Avro and Protobuf records are spelled too.

use std::collections::HashMap;

use crate::binary::SCHEMA_MEMBER;
use crate::error::Fault;
use crate::text::json::{Kind, Node, Tape};
use crate::value::connect::declared;
use crate::value::declared::Declared;

/// The members whose objects repeat from message to message.
pub(super) const SCHEMA_MEMBERS: [&str; 2] = [SCHEMA_MEMBER, "schema"];

pub(super) fn schema(message: Node<'_>) -> Option<Node<'_>> {
    message.pick(SCHEMA_MEMBERS).into_iter().flatten().next()
}

/// The value of an Avro or Protobuf record. None for any other message.
#[inline]
pub(crate) fn decoded(message: Node<'_>) -> Option<Node<'_>> {
    payload(message).filter(|_| message.has(SCHEMA_MEMBER))
}

/// What an envelope wraps, which is null in a tombstone.
pub(super) fn payload(message: Node<'_>) -> Option<Node<'_>> {
    let mut payload = None;
    for (name, value) in message.members() {
        match name {
            "payload" => payload = Some(value),
            "schema" | SCHEMA_MEMBER => {}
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
        let Some(schema) = schema(message) else { return Ok(&Declared::Any) };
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

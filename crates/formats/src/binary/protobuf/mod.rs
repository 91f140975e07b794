//! Records in Protobuf, by the `.proto` file that a schema registry has for them. protox compiles it, and prost-reflect
//! decodes.

mod compile;
mod describe;
mod known;
mod values;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor};
use ziplake_avro::Cursor;

use super::connect::{OPENING, closing};
use super::reference::Reference;

pub(super) struct Schema {
    file: FileDescriptor,
    /// How the JSON of each message type ends, by its name.
    closings: Mutex<HashMap<String, Arc<str>>>,
}

impl Schema {
    pub fn parse(text: &str, references: &[Reference]) -> Result<Schema, String> {
        Ok(Schema { file: compile::compile(text, references)?, closings: Mutex::default() })
    }

    pub fn to_json(&self, record: &[u8]) -> Result<String, String> {
        let mut rest = Cursor(record);
        let descriptor =
            self.message_type(&mut rest).ok_or("the record names no message type of its Protobuf schema")?;
        let (mut json, closing) = (OPENING.to_owned(), self.closing(&descriptor)?);
        let message = DynamicMessage::decode(descriptor, rest.0)
            .map_err(|error| format!("the record does not fit its Protobuf schema: {error}"))?;
        values::write_message(&message, None, &mut json)?;
        json.push_str(&closing);
        Ok(json)
    }

    /// A record starts with the way to its type: a count, and then a place at each level of nesting, in Avro's numbers.
    /// No way at all leads to the first type.
    fn message_type(&self, record: &mut Cursor) -> Option<MessageDescriptor> {
        let levels = record.count().ok()?;
        let outermost = self.file.messages().nth(if levels == 0 { 0 } else { record.count().ok()? })?;
        (1..levels).try_fold(outermost, |outer, _| outer.child_messages().nth(record.count().ok()?))
    }

    fn closing(&self, descriptor: &MessageDescriptor) -> Result<Arc<str>, String> {
        let mut closings = self.closings.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = closings.get(descriptor.full_name()) {
            return Ok(known.clone());
        }
        let types =
            describe::describe(descriptor).map_err(|cause| format!("its Protobuf schema cannot be read: {cause}"))?;
        Ok(closings.entry(descriptor.full_name().to_owned()).or_insert(closing(&types).into()).clone())
    }
}

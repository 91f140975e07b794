//! Finds the schemas of a record's key and value, whose ids stand before their bytes or in the record's headers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rdkafka::message::{BorrowedMessage, Headers, Message as _};
use uuid::Uuid;
use ziplake_engine::source::{Message, WriterSchema};

use super::partition::Place;
use super::registry::{Registered, Registry, SchemaId};

/// For so long, an id that the registry lacks is not asked for again.
const ABSENCE_KEPT: Duration = Duration::from_secs(10);
/// Keys that are binary numbers look like ids, of which there is then no end.
const MAX_ABSENT: usize = 10_000;

pub(super) struct Schemas<'a> {
    registry: Registry<'a>,
    known: HashMap<SchemaId, Registered>,
    absent: HashMap<SchemaId, Instant>,
    /// The topics of which the registry has known a value's schema.
    served_topics: HashSet<String>,
    /// The others that have a record with an unknown id, each with what to say. The registry may be the wrong one.
    held_topics: BTreeMap<String, String>,
}

enum Unframed {
    Read(Bytes, Option<Arc<WriterSchema>>),
    /// It names no schema.
    Plain,
    Unknown(SchemaId),
}

/// The record as it is.
pub(super) fn message(record: &BorrowedMessage) -> Message {
    Message {
        offset: record.offset(),
        time: record.timestamp().to_millis().filter(|&millis| millis >= 0).map(|millis| millis.saturating_mul(1000)),
        key: record.key().map(Bytes::copy_from_slice),
        value: record.payload().map(Bytes::copy_from_slice),
        ..Message::default()
    }
}

/// A byte says what kind of id follows. Gives the id, and the bytes after it.
fn split_id(framed: &[u8]) -> Option<(SchemaId, &[u8])> {
    match framed.split_first()? {
        (0, rest) => {
            let (id, rest) = rest.split_first_chunk()?;
            // No registry gives out a negative id.
            Some((SchemaId::Number(i32::from_be_bytes(*id).try_into().ok()?), rest))
        }
        (1, rest) => rest.split_first_chunk().map(|(id, rest)| (SchemaId::Guid(Uuid::from_bytes(*id)), rest)),
        _ => None,
    }
}

fn header<'r>(record: &'r BorrowedMessage, name: &str) -> Option<&'r [u8]> {
    let last = || record.headers()?.iter().filter(|header| header.key == name).last()?.value;
    // rdkafka panics at a header whose name is not UTF-8.
    catch_unwind(AssertUnwindSafe(last)).ok()?
}

impl<'a> Schemas<'a> {
    pub fn new(registry: Registry<'a>) -> Schemas<'a> {
        let (known, absent, served_topics, held_topics) = Default::default();
        Schemas { registry, known, absent, served_topics, held_topics }
    }

    /// The topics whose records must not be taken yet, each with the reason.
    pub fn held_topics(&self) -> &BTreeMap<String, String> {
        &self.held_topics
    }

    /// The record with its schemas. Fails if the registry does not answer, which is not the record's fault.
    /// `is_taken` says that the record is only read again as context.
    pub fn message(&mut self, record: &BorrowedMessage, is_taken: bool) -> Result<Message, String> {
        let mut message = message(record);
        // A key of which the registry knows nothing stays as it is: a binary number starts with a zero too.
        if let Unframed::Read(key, schema) = self.unframe(message.key.as_ref(), header(record, "__key_schema_id"))? {
            (message.key, message.key_schema) = (Some(key), schema);
        }
        let is_served = self.served_topics.contains(record.topic());
        match self.unframe(message.value.as_ref(), header(record, "__value_schema_id"))? {
            Unframed::Plain => {}
            Unframed::Read(value, schema) => {
                (message.value, message.value_schema) = (Some(value), schema);
                if !is_served {
                    self.served_topics.insert(record.topic().to_owned());
                    self.held_topics.remove(record.topic());
                }
            }
            Unframed::Unknown(id) => {
                let cause = self.registry.about(format_args!("it has no schema {id}"));
                if !is_served && !is_taken {
                    let place = Place { topic: record.topic().to_owned(), index: record.partition() };
                    self.held_topics.entry(place.topic.clone()).or_insert_with(|| {
                        format!(
                            "{place}, offset {}: {cause}, nor any other of this topic's; is it the one that the \
                             producer uses?",
                            record.offset()
                        )
                    });
                }
                message.value_schema = Some(Arc::new(WriterSchema::unreadable(cause)));
            }
        }
        Ok(message)
    }

    fn unframe(&mut self, bytes: Option<&Bytes>, header: Option<&[u8]>) -> Result<Unframed, String> {
        let Some(bytes) = bytes else { return Ok(Unframed::Plain) };
        let (id, record) = match header.and_then(split_id) {
            Some((id, [])) => (id, bytes.clone()),
            // Protobuf's way to its message type comes with the id, wherever that is.
            Some((id, rest)) => (id, [rest, bytes].concat().into()),
            None if let Some((id, rest)) = split_id(bytes) => (id, bytes.slice_ref(rest)),
            None => return Ok(Unframed::Plain),
        };
        Ok(match self.find(id)? {
            Registered::Binary(schema) => Unframed::Read(record, Some(schema)),
            Registered::Json => Unframed::Read(record, None),
            Registered::Nothing => Unframed::Unknown(id),
        })
    }

    fn find(&mut self, id: SchemaId) -> Result<Registered, String> {
        if let Some(known) = self.known.get(&id) {
            return Ok(known.clone());
        }
        if self.absent.get(&id).is_some_and(|asked| asked.elapsed() < ABSENCE_KEPT) {
            return Ok(Registered::Nothing);
        }
        let found = self.registry.fetch(id)?;
        if let Registered::Nothing = found {
            if self.absent.len() == MAX_ABSENT {
                self.absent.clear();
            }
            self.absent.insert(id, Instant::now());
        } else {
            self.known.insert(id, found.clone());
        }
        Ok(found)
    }
}

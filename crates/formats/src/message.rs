//! A run of one partition's messages, as an input. Unlike a file's records, each has a key and a time of its own.

use std::sync::Arc;

use bytes::Bytes;

use crate::binary::WriterSchema;

/// How many messages away a tombstone looks for its key's other records. A reader keeps as many from batch to batch.
pub const CONTEXT: usize = 64;

#[derive(Debug, Clone, Default)]
pub struct Message {
    pub offset: i64,
    /// In microseconds. It is the time of rows that carry none.
    pub time: Option<i64>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// Set for a key or a value in Avro or Protobuf, which is then without the id of its schema.
    pub key_schema: Option<Arc<WriterSchema>>,
    pub value_schema: Option<Arc<WriterSchema>>,
}

#[derive(Debug, Clone, Default)]
pub struct Messages {
    pub topic: String,
    pub partition: i32,
    /// In the partition's order. Those that are not chosen only help to understand the others.
    pub all: Arc<[Message]>,
    /// Rising indices in `all`.
    pub chosen: Vec<usize>,
    /// The key that a new table is to get, if it is not that of the messages.
    pub key: Vec<String>,
}

impl Message {
    pub fn size(&self) -> usize {
        size_of::<Message>() + [&self.key, &self.value].into_iter().flatten().map(Bytes::len).sum::<usize>()
    }

    /// None for a tombstone, which some converters write as JSON's null.
    pub(crate) fn content(&self) -> Option<&[u8]> {
        let is_null = |value: &[u8]| {
            let packed = || value.iter().filter(|byte| !byte.is_ascii_whitespace());
            value.len() < 64 && (packed().eq(b"null") || packed().eq(br#"{"schema":null,"payload":null}"#))
        };
        self.value.as_deref().filter(|value| self.value_schema.is_some() || !is_null(value))
    }
}

impl Messages {
    pub fn name(&self) -> String {
        format!("topic {}, partition {}", self.topic, self.partition)
    }

    /// Whether any of the chosen is more than a tombstone.
    pub fn has_values(&self) -> bool {
        self.chosen.iter().any(|&index| self.all[index].content().is_some())
    }

    /// The nearest messages before and after one that have its key.
    pub(crate) fn neighbours(&self, index: usize) -> [Option<&Message>; 2] {
        let same_key = |other: &&Message| other.key == self.all[index].key;
        let (before, after) = (self.all[..index].iter().rev(), self.all[index + 1..].iter());
        [before.take(CONTEXT).find(same_key), after.take(CONTEXT).find(same_key)]
    }
}

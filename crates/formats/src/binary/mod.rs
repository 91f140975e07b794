//! Avro and Protobuf, whose records mean something only with the schema that they were written with.
//!
//! Any such record can be spelled as Kafka Connect's JSON converter would have written it, with its types beside it.
//! It is then read as JSON is, and so gives the same columns and values; and a bad record is kept in that form, which
//! needs no registry to be read again. For speed, Avro's changes and rows go straight to cells instead (`avro::row`).

pub(crate) mod avro;
mod connect;
mod protobuf;
mod reference;

use std::fmt;

pub(crate) use connect::SCHEMA_MEMBER;
pub use reference::Reference;

use crate::error::Fault;
use crate::limits::MAX_SCHEMA_BYTES;

/// The schema that a record was written with.
pub struct WriterSchema(Result<Parsed, String>);

enum Parsed {
    Avro(avro::Schema),
    Protobuf(protobuf::Schema),
}

impl WriterSchema {
    /// Each of `references` comes after those that it refers to itself.
    pub fn avro(text: &str, references: &[Reference]) -> WriterSchema {
        WriterSchema::parse("Avro", text, references, |text, others| {
            avro::Schema::parse(text, others).map(Parsed::Avro)
        })
    }

    /// Its records start with the place of their message type in the file, as a schema registry frames them.
    pub fn protobuf(text: &str, references: &[Reference]) -> WriterSchema {
        let parse = |text: &str, others: &[Reference]| protobuf::Schema::parse(text, others).map(Parsed::Protobuf);
        WriterSchema::parse("Protobuf", text, references, parse)
    }

    /// Makes each of its records a bad one, for this reason.
    pub fn unreadable(cause: String) -> WriterSchema {
        WriterSchema(Err(cause))
    }

    fn parse(
        format: &str,
        text: &str,
        references: &[Reference],
        parse: impl FnOnce(&str, &[Reference]) -> Result<Parsed, String>,
    ) -> WriterSchema {
        let parsed = match text.len() + references.iter().map(|other| other.text.len()).sum::<usize>() {
            ..=MAX_SCHEMA_BYTES => parse(text, references),
            _ => Err("it is longer than the limit of 8 MiB".to_owned()),
        };
        WriterSchema(parsed.map_err(|cause| format!("its {format} schema cannot be read: {cause}")))
    }

    pub(crate) fn as_avro(&self) -> Option<&avro::Schema> {
        if let Ok(Parsed::Avro(schema)) = &self.0 { Some(schema) } else { None }
    }

    /// Why none of its records can be read.
    pub fn failure(&self) -> Option<&str> {
        self.0.as_ref().err().map(String::as_str)
    }

    /// A record as JSON: its value as `payload`, and its types under [`SCHEMA_MEMBER`].
    pub(crate) fn to_json(&self, record: &[u8]) -> Result<String, Fault> {
        match self.0.as_ref().map_err(|cause| Fault::from(cause.as_str()))? {
            Parsed::Avro(schema) => schema.to_json(record).map_err(avro::misfit),
            Parsed::Protobuf(schema) => Ok(schema.to_json(record)?),
        }
    }
}

impl fmt::Debug for WriterSchema {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self.0 {
            Ok(Parsed::Avro(_)) => "an Avro schema",
            Ok(Parsed::Protobuf(_)) => "a Protobuf schema",
            Err(_) => "an unreadable schema",
        })
    }
}

//! The crate through its public API, on messages and files written for these tests.
#![allow(clippy::unwrap_used)]

mod avro;
mod connectors;
mod csv;
mod debezium;
mod evolution;
mod files;
mod harness;
mod images;
mod infinity;
mod jsonl;
mod limits;
mod logged;
mod messages;
mod parquet;
mod protobuf;
mod soft_deletes;
mod values;

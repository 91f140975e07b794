//! Avro's binary encoding and its container files, without a schema's meaning. Iceberg's manifests and users' records
//! are both read through this.
//!
//! The general Avro libraries build a tree of named values for each record, or whole columns in which one bad record
//! spoils the rest. docs/reference/performance.md has what the first costs.
//!
//! Internal to ziplake; its API may change in any release.

mod container;
mod cursor;

pub use container::{Block, Container, MAGIC};
pub use cursor::Cursor;

/// Fails with what is wrong with the bytes.
pub type Result<T> = std::result::Result<T, std::borrow::Cow<'static, str>>;

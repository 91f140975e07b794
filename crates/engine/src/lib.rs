//! Open tables and their owners. The `ziplake` crate and the services are both built on this.
//!
//! An [`Engine`] has one owner for each open table. The owner holds the table's latest state and the queue of its
//! commits, so all work in this process starts from that state and commits in turn. A [`Table`] is a handle on an
//! owner, and a [`View`] is one state to read from.
//!
//! Internal to ziplake; its API may change in any release. The types that the `ziplake` crate exports as they are
//! belong to its stable API.

pub mod access;
mod carried_catalog;
mod column_changes;
mod config;
mod engine;
mod events;
pub mod failures;
mod group_commit;
pub mod health;
mod join;
pub mod key_lists;
mod log_store;
mod lookups;
mod namespace;
mod options;
mod owner;
mod owners;
mod report;
pub mod schedule;
mod sink;
pub mod source;
pub mod spelling;
mod table;
mod text;
mod timeline;
mod versions;
mod view;
mod zip_inline;

pub use column_changes::column_changes;
pub use config::Config;
pub use engine::Engine;
pub use events::Events;
pub use join::{join, versions_of_facts};
pub use log_store::{LogStore, Push, Stored};
pub use lookups::Lookups;
pub use options::{Diff, Ingest, Join, Maintain, Reading, Rules, Scan, Time};
pub use report::{Counters, Ingested, Zipped};
pub use sink::Sink;
pub use table::Table;
pub use text::{format_column, write_json};
pub use timeline::{Marks, Timeline};
pub use versions::Versions;
pub use view::{Changes, Found, Key, Row, View};
pub use ziplake_formats::{Batches, Input};
pub use ziplake_lake::{Error, ErrorKind, Lease, Result};
pub use ziplake_maintain::advice::{Advice, ColumnAdvice};
pub use ziplake_maintain::{Column, Fault, Job, Maintained, Partition, Salvaged, SourceStatus, Status};
pub use ziplake_read::Filter;
pub use ziplake_table::{Backlog, LOG_SUFFIX};
pub use ziplake_write::namespace::Share;
pub use ziplake_write::rejects::Replayed;
pub use ziplake_write::{Alter, Comparison, Copied, CopyOptions, Erase, Erased, Progress, Relocated, input_error};

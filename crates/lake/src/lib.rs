//! Iceberg tables: the catalog, the store, snapshots and commits, and Parquet files.
//!
//! Everything here blocks. The libraries that are async run on a private runtime, so that callers can use plain
//! threads and iterators, and no CPU work ever lands on a server's async threads.
//!
//! Internal to ziplake; its API may change in any release.

mod cache;
mod cancel;
pub mod catalog;
mod change;
pub mod checksummed;
mod clock;
mod entry;
mod error;
pub mod file;
mod folders;
pub mod http;
mod lake;
mod latest;
mod lease;
pub mod manifest;
mod name;
mod name_mapping;
mod next_snapshot;
mod next_vectors;
mod publish;
mod queue;
mod reservation;
mod restart;
mod runtime;
mod snapshot;
mod staging;
pub mod store;
mod table;
pub mod transfer;
mod updates;

pub use cache::{Cache, FileId, Part, Pinned};
pub use cancel::Cancel;
pub use change::Change;
pub use clock::{Clock, SystemClock};
pub use entry::{Entries, Entry};
pub use error::{Error, ErrorKind, Result};
pub use lake::Lake;
pub use lease::Lease;
pub use name::TableName;
pub use next_snapshot::{manifests_to_merge, time_of_snapshot_id};
pub use publish::update_table;
pub use queue::Queue;
pub use restart::restarted_as;
pub use snapshot::{Files, LiveFile};
pub use staging::{GRACE, Staging, grace};
pub use table::{FENCE, RESTARTED, Table};

pub use crate::catalog::interface::CommitOutcome;

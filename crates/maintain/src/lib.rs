//! Keeps a table fast and small: a pure policy decides what is due, and jobs do it. All that either needs is in the
//! two tables' metadata, so any process may run them at any time.
//!
//! Internal to ziplake; its API may change in any release.

pub mod advice;
mod compact;
mod curve;
mod expire;
mod garbage;
pub mod index;
mod job;
mod partitions;
mod policy;
mod rejects;
mod retain;
mod rewrite;
mod run;
mod salvage;
mod shrink;
pub mod statistics;
mod status;
mod unreadable;
mod verify;
mod zip_timing;

pub use job::Job;
pub use run::{LOOK_AGAIN, Maintained, Options, flush, is_overgrown, maintain, trim_log, zip_if_due};
pub use salvage::{Loss, Salvaged, salvage};
pub use status::{Column, Partition, SourceStatus, Status, source_status, status};
pub use verify::{Fault, verify};

//! Reading a zipper table: lookups, scans and diffs over the history with the log's tail folded in, and the one
//! refold that reads, zip and `verify` share.
//!
//! Internal to ziplake; its API may change in any release.

mod arrivals;
pub mod committed;
mod connector_files;
mod diff;
mod feed;
mod fetch;
pub mod filter;
mod join;
mod key_versions;
mod keyless;
mod known_at;
mod later;
mod log;
mod log_scan;
mod lookup;
mod page;
mod pending;
mod probe;
mod reach;
mod refold;
mod scan;
mod spans;
mod stream;
mod sweep;
mod tail;
mod timelines;
pub mod usage;

pub use arrivals::{Arrival, arrivals};
pub use diff::{Diff, diff};
pub use feed::changes;
pub use fetch::{fetch_rows, probe, probe_stored};
pub use filter::Filter;
pub use join::{Facts, Join, Joined, JoinedTable};
pub use known_at::known_at;
pub use log_scan::scan_log_file;
pub use lookup::{Row, get, history, lookup, lookup_within};
pub use probe::{read_keys, read_whole};
pub use reach::files_before;
pub use refold::{Extent, Step, refold};
pub use scan::{Scan, ScanPart, Sink, When, plan_lookups, plan_scan, scan};
pub use stream::{in_turn, read_all, read_rows, sort_by_key};
pub use tail::{latest_event, table_wide};

pub use crate::keyless::skipped_events;

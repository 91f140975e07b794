//! How every table of a warehouse is doing, the worst first. [`Monitor`] reads the figures, and `judge` says what is
//! wrong with them.

mod judge;
mod monitor;

use serde::Serialize;
use ziplake_maintain::SourceStatus;

pub use self::judge::{Overview, WITHHELD, withhold_cause};
pub use self::monitor::Monitor;
use crate::failures::Failure;
use crate::options::Time;

/// The lease that one of a warehouse's workers holds for as long as it runs, so that others can tell that one does.
pub const WORKER_LEASE: &str = "worker";

/// In rising order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Ok,
    /// Worth knowing, and nothing to act on. A table with only such problems is `Ok`.
    Note,
    Warning,
    Failing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Worker {
    Running,
    None,
    /// The catalog has no leases.
    Unknown,
}

#[derive(Debug, Clone, Serialize)]
pub struct Problem {
    pub severity: Severity,
    /// `unreadable`, `job`, `source`, `parked`, `loading`, `lag`, `no-worker`, `erasure`, `rejects` or `reordered`.
    pub kind: &'static str,
    pub message: String,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct TableHealth {
    pub table: String,
    pub severity: Severity,
    /// The worst first.
    pub problems: Vec<Problem>,
    pub failure: Option<Failure>,
    pub versions: u64,
    pub bytes: u64,
    pub pending_events: u64,
    /// When the oldest of those was committed.
    pub pending_since: Option<Time>,
    pub rejected: u64,
    pub reordered_events: u64,
    pub last_commit: Option<Time>,
    pub watermark: Option<Time>,
    pub source: Option<SourceStatus>,
}

/// A table's health before it is judged, with what else that takes.
#[derive(Clone, Default)]
struct Figures {
    health: TableHealth,
    /// Why the table cannot be read.
    error: Option<String>,
    /// How long its settings let events wait for a zip.
    usual_lag: std::time::Duration,
    has_unfinished_erasure: bool,
    /// Whether its source has been detached, and so is not expected to get on.
    is_detached: bool,
    /// None if it cannot be read.
    log: Option<ziplake_lake::Table>,
}

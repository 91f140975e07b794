//! What a source shows of itself to operators.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde::{Serialize, Serializer};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Starting,
    Running,
    /// A table has too many pending events.
    Throttled,
    /// Another server holds the lease.
    Standby,
    /// It stays so, while it is tried again, until it gets on.
    Failed,
}

impl Phase {
    pub const ALL: [Phase; 5] = [Phase::Starting, Phase::Running, Phase::Throttled, Phase::Standby, Phase::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Phase::Starting => "starting",
            Phase::Running => "running",
            Phase::Throttled => "throttled",
            Phase::Standby => "standby",
            Phase::Failed => "failed",
        }
    }
}

impl Serialize for Phase {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Status {
    pub source: String,
    pub kind: &'static str,
    pub table: String,
    pub state: Phase,
    /// Why it is not running.
    pub cause: Option<String>,
    pub position: Option<String>,
    pub lag_records: Option<u64>,
    pub lag_seconds: Option<f64>,
    /// The lag as it was last measured, kept while the source is failed.
    #[serde(skip)]
    pub last_lag: Option<LastLag>,
    /// Totals since this process started.
    pub events: u64,
    pub rejected: u64,
    pub failures: u64,
    /// Only for a source that follows a database.
    #[serde(flatten)]
    pub database: Option<DatabaseStatus>,
}

impl Status {
    /// In records and in seconds. A failed source reads nothing, so its last lag grows with the time since.
    pub fn lag_for_alerts(&self) -> (Option<u64>, Option<f64>) {
        match self.last_lag.filter(|_| self.state == Phase::Failed && self.lag_seconds.is_none()) {
            Some(last) => (last.records, Some(last.seconds + last.failed_at.elapsed().as_secs_f64())),
            None => (self.lag_records, self.lag_seconds),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct LastLag {
    pub records: Option<u64>,
    pub seconds: f64,
    pub failed_at: Instant,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct DatabaseStatus {
    /// How many it takes, and how many of those have every transaction up to `complete_through`.
    pub tables: u64,
    pub current_tables: u64,
    pub complete_through: Option<DateTime<Utc>>,
    pub loading: Vec<Loading>,
    pub parked: Vec<Parked>,
    /// The WAL that PostgreSQL keeps for its slot.
    pub retained_bytes: Option<u64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Loading {
    pub table: String,
    pub rows: u64,
    /// About how much of it has been read, from 0 to 1.
    pub share: f64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Parked {
    pub table: String,
    pub cause: String,
}

/// Where a running source stands.
#[derive(Debug, Default)]
pub(crate) struct Standing {
    /// For people.
    pub position: String,
    pub lag_records: Option<u64>,
    pub lag: Option<Duration>,
}

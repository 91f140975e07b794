//! What a source shows of itself to operators.

use std::time::Duration;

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
    /// Totals since this process started.
    pub events: u64,
    pub rejected: u64,
    pub failures: u64,
}

/// Where a running source stands.
#[derive(Debug, Default)]
pub(crate) struct Standing {
    /// For people.
    pub position: String,
    pub lag_records: Option<u64>,
    pub lag: Option<Duration>,
}

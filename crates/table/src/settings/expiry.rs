//! How long snapshots are kept.

use ziplake_lake::catalog::log_store::FLUSHED;
use ziplake_lake::{Error, Result, Table};

use crate::property::MAX_SNAPSHOTS;
use crate::settings::maintenance::count;

/// How long the files of a snapshot that expired by count stay for its readers.
const READERS_TIME_MS: i64 = 3_600_000;
/// How much of a log another engine's stream needs, to outlast a restart.
pub const STREAM_READERS_TIME_MS: i64 = 15 * 60_000;
/// Each commit writes all snapshots again. So many cover that time at a commit interval of one second.
const MOST_SNAPSHOTS_FOR_STREAMS: usize = 1500;

pub struct Expiry {
    pub max_age_ms: i64,
    /// For the tags and branches that set none of their own.
    pub max_ref_age_ms: Option<i64>,
    pub min_snapshots: usize,
    pub max_snapshots: usize,
}

impl Expiry {
    pub fn of(table: &Table) -> Result<Expiry> {
        let age = |name| Ok::<_, Error>(table.property::<u64>(name)?.map(|age| age.min(1 << 60) as i64));
        Ok(Expiry {
            max_age_ms: age("history.expire.max-snapshot-age-ms")?.unwrap_or(86_400_000),
            max_ref_age_ms: age("history.expire.max-ref-age-ms")?,
            min_snapshots: count(table, "history.expire.min-snapshots-to-keep", 1)?,
            max_snapshots: count(table, MAX_SNAPSHOTS, snapshots_for_streams(table).max(100))?,
        })
    }

    /// How long a read may go on after its snapshot has stopped being current.
    pub fn readers_time_ms(&self) -> i64 {
        self.max_age_ms.min(READERS_TIME_MS)
    }
}

/// How many snapshots cover [`STREAM_READERS_TIME_MS`], if the table is a log that commits at an interval.
fn snapshots_for_streams(table: &Table) -> usize {
    // A flush may be followed by a few commits of maintenance.
    const RECENT: usize = 8;
    if !table.ancestry().take(RECENT).any(|snapshot| snapshot.summary().additional_properties.contains_key(FLUSHED)) {
        return 0;
    }
    let since = table.metadata.last_updated_ms() - STREAM_READERS_TIME_MS;
    let within = table.ancestry().take_while(|snapshot| snapshot.timestamp_ms() > since).count();
    // And the one that was current as that time began.
    MOST_SNAPSHOTS_FOR_STREAMS.min(within + 1)
}

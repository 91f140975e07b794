//! What a database source shows of its tables and its progress.

use std::time::Duration;

use chrono::DateTime;
use itertools::Itertools;

use super::standing::Standing;
use crate::status::Parked;
use crate::{Feed, Phase};

/// So many parked tables are named in the cause. `parked` lists them all.
const MOST_NAMED: usize = 5;

pub(super) struct Report<'a> {
    pub standings: Vec<(&'a str, &'a Standing)>,
    pub position: String,
    pub complete_through: Option<i64>,
    pub lag: Option<Duration>,
    pub retained_bytes: Option<u64>,
    /// What a load waits for.
    pub waits_for: Option<&'a str>,
}

impl Report<'_> {
    pub fn publish(self, feed: &Feed) {
        let parked = self.standings.iter().filter_map(|&(table, standing)| match standing {
            Standing::Parked(cause) => Some(Parked { table: table.to_owned(), cause: cause.clone() }),
            _ => None,
        });
        let parked = parked.sorted_by(|one, other| one.table.cmp(&other.table)).collect_vec();
        let causes =
            parked.iter().take(MOST_NAMED).map(|Parked { table, cause }| format!("{table} is parked: {cause}"));
        let more = (parked.len() > MOST_NAMED).then(|| format!("{} tables are parked in all", parked.len()));
        let cause = Some(causes.chain(more).chain(self.waits_for.map(str::to_owned)).join("\n"))
            .filter(|cause| !cause.is_empty());
        let phase = match self.complete_through {
            _ if !parked.is_empty() && parked.len() == self.standings.len() => Phase::Failed,
            None => Phase::Starting,
            Some(_) => Phase::Running,
        };

        feed.clear_failure();
        let mut status = feed.status();
        // A load that waits for the worker has said so, and will take it back.
        if status.state != Phase::Throttled {
            if status.state != phase && phase == Phase::Running {
                tracing::info!("the source is running");
            }
            (status.state, status.cause) = (phase, cause);
        }
        (status.position, status.lag_seconds) = (Some(self.position), self.lag.map(|lag| lag.as_secs_f64()));
        let database = status.database.get_or_insert_default();
        database.tables = self.standings.len() as u64;
        database.current_tables =
            self.standings.iter().filter(|(_, standing)| **standing == Standing::Following).count() as u64;
        database.complete_through = self.complete_through.and_then(DateTime::from_timestamp_micros);
        (database.parked, database.retained_bytes) = (parked, self.retained_bytes);
    }
}

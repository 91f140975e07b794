//! Which table gets which task when. Pure: every time is handed in, as the span since the worker started.
//!
//! Each table has two lanes. *Maintain* does all that is due, zipping included. *Zip* opens only while the table's
//! maintenance is slow to start or to end, so that no compaction, its own or another table's, holds up its events.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// The pause between two passes over one table, which lets a steady stream's commits gather.
const REST: Duration = Duration::from_millis(100);
/// How long maintenance may keep events waiting, and the pause between two zips on the side.
const ZIP_PAUSE: Duration = Duration::from_secs(1);
/// The pause before a table that another worker has is asked for again.
const LEASE_PAUSE: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Maintain,
    Zip,
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Kind::Maintain => "maintenance",
            Kind::Zip => "zip",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Task {
    pub table: String,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy)]
pub enum Outcome {
    /// `next` is how long until more falls due without any commit.
    Done {
        next: Option<Duration>,
    },
    /// Another worker has the table. The task stays wanted: that worker may die, or have begun before the last commit.
    Leased,
    Failed,
}

#[derive(Default)]
struct Lane {
    /// From when a run is called for.
    wanted: Option<Duration>,
    not_before: Duration,
    running_since: Option<Duration>,
    failures: u32,
}

impl Lane {
    fn want(&mut self, at: Duration) {
        self.wanted = Some(self.wanted.map_or(at, |earlier| earlier.min(at)));
    }

    fn ready_at(&self) -> Option<Duration> {
        self.wanted.filter(|_| self.running_since.is_none()).map(|at| at.max(self.not_before))
    }
}

#[derive(Default)]
struct Entry {
    /// `None` once the table is dropped. The entry stays until its tasks have ended, in case the name comes back.
    token: Option<String>,
    maintain: Lane,
    zip: Lane,
}

impl Entry {
    fn lane(&mut self, kind: Kind) -> &mut Lane {
        match kind {
            Kind::Maintain => &mut self.maintain,
            Kind::Zip => &mut self.zip,
        }
    }

    fn is_running(&self, kind: Kind) -> bool {
        match kind {
            Kind::Maintain => self.maintain.running_since.is_some(),
            Kind::Zip => self.zip.running_since.is_some(),
        }
    }

    fn is_needed(&self) -> bool {
        self.token.is_some() || self.is_running(Kind::Maintain) || self.is_running(Kind::Zip)
    }

    fn ready_at(&self, kind: Kind) -> Option<Duration> {
        self.token.as_ref()?;
        match kind {
            // Maintenance begins with a zip, which would only race the one under way.
            Kind::Maintain => self.maintain.ready_at().filter(|_| !self.is_running(Kind::Zip)),
            Kind::Zip => {
                let held_since = self.maintain.running_since.or(self.maintain.wanted)?;
                Some(self.zip.ready_at()?.max(held_since.saturating_add(ZIP_PAUSE)))
            }
        }
    }
}

pub struct Schedule {
    tables: BTreeMap<String, Entry>,
    /// Of each kind of task.
    concurrency: usize,
}

impl Schedule {
    pub fn new(concurrency: usize) -> Schedule {
        Schedule { tables: BTreeMap::new(), concurrency: concurrency.max(1) }
    }

    /// Takes the catalog's tables, each with a token that changes with every commit.
    pub fn observe(&mut self, tokens: &BTreeMap<String, String>, now: Duration) {
        self.tables.retain(|table, entry| {
            entry.token.take_if(|_| !tokens.contains_key(table));
            entry.is_needed()
        });
        for (table, token) in tokens {
            let entry = self.tables.entry(table.clone()).or_default();
            if entry.token.as_ref() != Some(token) {
                entry.token = Some(token.clone());
                entry.maintain.want(now);
                entry.zip.want(now);
            }
        }
    }

    /// Ends the pauses after failures, whose cause is likely gone.
    pub fn forgive(&mut self) {
        for lane in self.tables.values_mut().flat_map(|entry| [&mut entry.maintain, &mut entry.zip]) {
            if std::mem::take(&mut lane.failures) > 0 {
                lane.not_before = Duration::ZERO;
            }
        }
    }

    /// Marks one task as running, if any may start now: the one that has waited longest.
    pub fn start(&mut self, now: Duration) -> Option<Task> {
        let (table, kind) = [Kind::Maintain, Kind::Zip].into_iter().find_map(|kind| {
            self.first(kind).filter(|&(at, _)| at <= now).map(|(_, table)| (table.to_owned(), kind))
        })?;
        let entry = self.tables.get_mut(&table)?;
        entry.zip.wanted = None;
        let lane = entry.lane(kind);
        lane.wanted = None;
        lane.running_since = Some(now);
        Some(Task { table, kind })
    }

    /// Records a task's end. After a failure, gives the pause before it is tried again.
    pub fn finish(&mut self, task: &Task, outcome: Outcome, now: Duration) -> Option<Duration> {
        let entry = self.tables.get_mut(&task.table)?;
        let lane = entry.lane(task.kind);
        lane.running_since = None;
        let (pause, next) = match (outcome, task.kind) {
            (Outcome::Done { next }, Kind::Maintain) => (REST, next),
            (Outcome::Done { next }, Kind::Zip) => (ZIP_PAUSE, next),
            (Outcome::Leased, _) => (LEASE_PAUSE, Some(Duration::ZERO)),
            (Outcome::Failed, _) => {
                (FIRST_RETRY.saturating_mul(2u32.saturating_pow(lane.failures)).min(LAST_RETRY), Some(Duration::ZERO))
            }
        };
        let failed = matches!(outcome, Outcome::Failed);
        lane.failures = if failed { lane.failures.saturating_add(1) } else { 0 };
        lane.not_before = now.saturating_add(pause);
        if let Some(next) = next {
            lane.want(now.saturating_add(next));
        }
        if !entry.is_needed() {
            self.tables.remove(&task.table);
            return None;
        }
        failed.then_some(pause)
    }

    /// When a task can next start, if no commit comes and no task ends before that.
    pub fn wake(&self) -> Option<Duration> {
        [Kind::Maintain, Kind::Zip].into_iter().filter_map(|kind| Some(self.first(kind)?.0)).min()
    }

    fn first(&self, kind: Kind) -> Option<(Duration, &str)> {
        if self.tables.values().filter(|entry| entry.is_running(kind)).count() >= self.concurrency {
            return None;
        }
        self.tables.iter().filter_map(|(table, entry)| Some((entry.ready_at(kind)?, table.as_str()))).min()
    }
}

//! Says what is wrong with each table, and puts the worst first. Pure: the time and the failures are handed in.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use ziplake_table::{PARKED, SourceRecord};
use ziplake_wording::operation;

use super::{Figures, Problem, Severity, TableHealth, Worker};
use crate::access::Access;
use crate::failures::{Failure, SOURCE};
use crate::options::Time;

/// Events may wait so much longer than their table's settings say, before that is worth a warning.
const SLACK: Duration = Duration::from_secs(60);
/// A source that runs moves its checkpoint more often than this, even while its database is idle.
const SOURCE_PATIENCE: Duration = Duration::from_secs(300);
/// Stands for a cause that may quote a value which the caller must not see.
pub const WITHHELD: &str = "this token may not see the cause, which can quote values";

fn age(since: Time, now: Time) -> Duration {
    Duration::from_secs((now - since).num_seconds().max(0) as u64)
}

/// In its largest unit.
fn roughly(span: Duration) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|&(length, _)| span.as_secs() >= 2 * length).unwrap_or((1, "second"));
    counted(span.as_secs() / length, unit)
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// What a reading of the warehouse found. [`Overview::tables`] judges it.
#[derive(Clone)]
pub struct Overview {
    /// When the reading began.
    pub as_of: Time,
    pub worker: Worker,
    /// Of the sources that follow databases, by their names.
    pub sources: BTreeMap<String, SourceRecord>,
    pub(super) figures: Vec<Figures>,
    pub(super) failures_elsewhere: Vec<Failure>,
}

impl Overview {
    /// Those of the other processes, as they were read, and `own`.
    pub fn failures<'a>(&'a self, own: &'a [Failure]) -> impl Iterator<Item = &'a Failure> {
        own.iter().chain(&self.failures_elsewhere)
    }

    /// How a source that has not failed is doing, by when its tables were last complete.
    pub fn judge_source(&self, complete_through: Option<Time>) -> Severity {
        let is_stalled = complete_through.is_some_and(|through| age(through, self.as_of) > SOURCE_PATIENCE);
        if is_stalled { Severity::Warning } else { Severity::Ok }
    }

    /// The tables that `access` may read, the worst first. `own_failures` are this process's, as they are now.
    pub fn tables(&self, own_failures: &[Failure], access: &Access) -> Vec<TableHealth> {
        let failures = self.failures(own_failures).into_group_map_by(|failure| (failure.job == SOURCE, &failure.name));
        let oldest = |is_source: bool, name: &String| {
            failures.get(&(is_source, name))?.iter().copied().min_by_key(|failure| failure.since)
        };
        let judge = |figures: &Figures| {
            let mut health = figures.health.clone();
            health.failure = oldest(false, &health.table).cloned();
            let mut of_source = health.source.as_ref().and_then(|source| oldest(true, &source.name)).cloned();
            if figures.log.as_ref().map_or(!access.hide.is_empty(), |log| access.hides_text_of(log)) {
                health.failure.iter_mut().for_each(|failure| WITHHELD.clone_into(&mut failure.error));
            }
            // A source's messages may quote any of its tables.
            if !access.reads_everything() {
                of_source.iter_mut().for_each(|failure| WITHHELD.clone_into(&mut failure.error));
                let behind = health.source.iter_mut().filter_map(|source| source.behind.as_mut());
                behind.for_each(withhold_cause);
            }
            health.problems = self.problems(figures, &health, of_source.as_ref());
            health.problems.sort_by_key(|problem| Reverse(problem.severity));
            let worst = health.problems.first().map(|problem| problem.severity);
            health.severity = worst.filter(|&worst| worst > Severity::Note).unwrap_or_default();
            health
        };
        let readable = self.figures.iter().filter(|figures| access.may_read(&figures.health.table));
        let rank = |health: &TableHealth| {
            // Among the healthy, a lag that comes and goes must not shuffle the list.
            let waiting_since = health.pending_since.filter(|_| health.severity > Severity::Ok);
            (Reverse(health.severity), waiting_since.unwrap_or(Time::MAX_UTC))
        };
        readable.map(judge).sorted_by_key(rank).collect()
    }

    fn problems(&self, figures: &Figures, health: &TableHealth, of_source: Option<&Failure>) -> Vec<Problem> {
        use Severity::*;
        let mut problems = Vec::new();
        let mut add = |severity, kind, message| problems.push(Problem { severity, kind, message });
        let command = |verb| operation(verb, Some(&health.table), &[]);

        if let Some(error) = &figures.error {
            add(
                Failing,
                "unreadable",
                format!("It cannot be read: {error}. {} says how to fix it.", command("verify")),
            );
        }
        if let Some(Failure { job, error, attempts, .. }) = &health.failure {
            add(Failing, "job", format!("Its {job} has failed {}: {error}", counted(*attempts, "time")));
        }
        if let Some(source) = health.source.as_ref().filter(|_| !figures.is_detached) {
            let name = &source.name;
            match (of_source, source.complete_through) {
                (Some(failure), _) => {
                    add(Failing, "source", format!("Its source {name} has failed: {}", failure.error))
                }
                (None, Some(through)) if self.judge_source(Some(through)) == Warning => {
                    let span = roughly(age(through, self.as_of));
                    add(Warning, "source", format!("Its source {name} is {span} behind; is it running?"));
                }
                _ => {}
            }
            match &source.behind {
                Some(cause) if cause.starts_with(PARKED) => add(Failing, "parked", format!("It is {cause}")),
                Some(cause) => add(Note, "loading", format!("It is {cause}.")),
                None => {}
            }
        }
        if let Some(since) = health.pending_since {
            let (waited, events) = (age(since, self.as_of), counted(health.pending_events, "event"));
            if self.worker == Worker::None {
                add(Warning, "no-worker", format!("No worker is running to zip its {events}."));
            } else if waited > figures.usual_lag + SLACK {
                add(Warning, "lag", format!("The oldest of its {events} has waited {} for a zip.", roughly(waited)));
            }
        }
        if figures.has_unfinished_erasure {
            let message = format!(
                "An erasure has not finished. If it was interrupted, {} or a worker finishes it.",
                command("maintain")
            );
            add(Warning, "erasure", message);
        }
        if health.rejected > 0 {
            let records = counted(health.rejected, "bad record");
            add(Warning, "rejects", format!("It has set {records} aside; see {}.", command("rejects")));
        }
        if health.reordered_events > 0 {
            let events = counted(health.reordered_events, "event");
            add(
                Note,
                "reordered",
                format!(
                    "It has put {events} in the order of the source's log, although their timestamps say otherwise."
                ),
            );
        }
        problems
    }
}

/// Takes the cause out of the reason why a table is behind its source.
pub fn withhold_cause(behind: &mut String) {
    if behind.starts_with(PARKED) {
        *behind = format!("{PARKED}: {WITHHELD}");
    }
}

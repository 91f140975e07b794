//! A piece of maintenance: what it is and why it is due, and the work itself.

use serde::Serialize;
use ziplake_lake::{Change, Entry, Result, Table};
use ziplake_table::View;

/// A job that ran, or that is due.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Job {
    /// `flush`, `erase`, `zip`, `retain`, `shrink`, `compact`, `deletes`, `manifests`, `index`, `statistics`, `expire` or `sweep`.
    pub job: String,
    /// The history, its log or its rejects.
    pub table: String,
    pub partition: Option<String>,
    /// Why it ran.
    pub reason: String,
    /// Files replaced, indexed or deleted.
    pub files_in: u64,
    pub files_out: u64,
    /// Rows written; for a zip, events read.
    pub rows: u64,
    /// For a zip, the events that were put in the order of their source's log, against their times.
    pub reordered_events: u64,
    pub bytes_written: u64,
    pub seconds: f64,
}

impl Job {
    pub(crate) fn new(job: &str, table: &Table, reason: impl Into<String>) -> Job {
        Job { job: job.to_owned(), table: table.name.to_string(), reason: reason.into(), ..Job::default() }
    }

    pub(crate) fn count(&mut self, change: &Change) {
        (self.files_in, self.files_out) = (change.remove.len() as u64, change.add.len() as u64);
        self.rows = change.add.iter().map(Entry::rows).sum();
        self.bytes_written = change.add.iter().map(Entry::bytes).sum();
    }
}

/// `1 file`, `2 files`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Gets the view that it was planned on, and fills in its report. Returns whether it did anything.
type Run = Box<dyn FnOnce(&View, &mut Job) -> Result<bool>>;

pub(crate) struct Task {
    pub job: Job,
    work: Run,
}

impl Task {
    pub fn new(job: Job, run: impl FnOnce(&View, &mut Job) -> Result<bool> + 'static) -> Task {
        Task { job, work: Box::new(run) }
    }

    /// None if it turned out to have nothing to do.
    pub fn run(mut self, view: &View) -> Result<Option<Job>> {
        let (clock, began) = (&view.reader.lake.clock, view.reader.lake.clock.now());
        let worked = (self.work)(view, &mut self.job)?;
        Ok(worked.then(|| Job { seconds: clock.since(began).as_secs_f64(), ..self.job }))
    }
}

//! The latest jobs of this server's worker.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use serde::Serialize;
use ziplake_engine::access::zipper_name;
use ziplake_engine::{Job, Time};

/// Of each kind of job, so that the zips of a busy table do not crowd out its compactions.
const KEPT: usize = 10;

/// For each table, newest first.
#[derive(Default)]
pub(crate) struct RecentJobs(Mutex<HashMap<String, VecDeque<Finished>>>);

#[derive(Clone, Serialize)]
pub(crate) struct Finished {
    finished: Time,
    #[serde(flatten)]
    job: Job,
}

impl RecentJobs {
    pub fn of(&self, table: &str) -> VecDeque<Finished> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(table).cloned().unwrap_or_default()
    }

    pub fn record(&self, job: &Job) {
        let mut tables = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let jobs = tables
            .entry(job.table.parse().map_or_else(|_| job.table.clone(), |name| zipper_name(&name).to_string()))
            .or_default();
        jobs.push_front(Finished { finished: SystemTime::now().into(), job: job.clone() });
        let mut alike = 0;
        jobs.retain(|old| {
            alike += usize::from(old.job.job == job.job);
            old.job.job != job.job || alike <= KEPT
        });
    }
}

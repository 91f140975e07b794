//! The jobs and sources that are failing. Each has a small file in the warehouse, so that every process can show it.
//! The process that met the failure also keeps it in memory, since the store may be the very thing that fails.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;
use ziplake_lake::{Error, Lake, Result};

use crate::options::Time;

/// No namespace has a dot in its name.
pub(crate) const FOLDER: &str = "failures.d";
/// A file whose next try is overdue by so much was left by a process that has ended.
const OVERDUE: TimeDelta = TimeDelta::minutes(10);
/// The [`Failure::job`] of a source.
pub const SOURCE: &str = "source";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// A table's, or a source's.
    pub name: String,
    /// `maintenance`, `zip`, `flush` or [`SOURCE`].
    pub job: String,
    pub error: String,
    /// The first of the attempts that have failed in a row.
    pub since: Time,
    pub attempts: u64,
    pub next_try: Time,
}

pub struct Failures {
    lake: Arc<Lake>,
    /// This process's own, by the paths of their files.
    own: Mutex<BTreeMap<String, Failure>>,
    /// The files that earlier processes have left. None until they are listed.
    inherited: Mutex<Option<HashSet<String>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Failures {
    pub(crate) fn new(lake: Arc<Lake>) -> Failures {
        Failures { lake, own: Mutex::default(), inherited: Mutex::default() }
    }

    fn folder(&self) -> String {
        format!("{}/{FOLDER}", self.lake.store.root())
    }

    fn path(&self, name: &str, job: &str) -> String {
        format!("{}/{job}-{:032x}.json", self.folder(), XxHash3_128::oneshot(name.as_bytes()))
    }

    fn now(&self) -> Time {
        Time::from_timestamp_micros(self.lake.clock.now()).unwrap_or_default()
    }

    /// Notes an attempt that has failed, and that is tried again after `pause`.
    pub fn record(&self, name: &str, job: &str, error: &str, pause: Duration) {
        let (path, now) = (self.path(name, job), self.now());
        let mut own = lock(&self.own);
        let (since, attempts) = own.get(&path).map_or((now, 1), |earlier| (earlier.since, earlier.attempts + 1));
        let (name, job, error) = (name.to_owned(), job.to_owned(), error.to_owned());
        let failure = Failure { name, job, error, since, attempts, next_try: now + pause };
        let json = serde_json::to_vec(&failure).unwrap_or_default();
        own.insert(path.clone(), failure);
        drop(own);
        if let Err(error) = self.lake.store.put(&path, json.into()) {
            tracing::debug!(%error, "other processes cannot be told of a failure");
        }
    }

    /// Notes that the work has succeeded. Only the first call, and one that ends a failure, makes a request.
    pub fn clear(&self, name: &str, job: &str) {
        let path = self.path(name, job);
        if lock(&self.inherited).is_none() {
            *lock(&self.inherited) = self.lake.store.list(&self.folder()).ok().map(HashSet::from_iter);
        }
        let was_inherited = lock(&self.inherited).as_mut().is_some_and(|paths| paths.remove(&path));
        if lock(&self.own).remove(&path).is_some() || was_inherited {
            self.lake.discard(&[path]);
        }
    }

    /// Those that this process has met, without any I/O.
    pub fn own(&self) -> Vec<Failure> {
        lock(&self.own).values().cloned().collect()
    }

    /// One of the table's jobs that fails in this process, without any I/O.
    pub fn failing_job(&self, table: &str) -> Option<String> {
        let own = lock(&self.own);
        own.values().find(|failure| failure.name == table && failure.job != SOURCE).map(|failure| failure.job.clone())
    }

    /// Those of the other processes.
    pub(crate) fn of_others(&self) -> Result<Vec<Failure>> {
        let mut failures = Vec::new();
        for path in self.lake.store.list(&self.folder())? {
            if !path.ends_with(".json") || lock(&self.own).contains_key(&path) {
                continue;
            }
            match self.lake.store.read(&path) {
                // It has just been cleared.
                Err(Error::Missing(_)) => {}
                json => failures.extend(serde_json::from_slice::<Failure>(&json?).ok()),
            }
        }
        failures.retain(|failure| self.now() - failure.next_try < OVERDUE);
        Ok(failures)
    }
}

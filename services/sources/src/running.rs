//! What a source keeps from one run to the next: its declaration, its status, and the signal to stop.

use std::sync::atomic::AtomicBool;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ziplake_engine::{Backlog, Engine, Ingest, Lease};

use crate::status::{Phase, Status};

/// How long a dead server keeps a source from the others.
pub(crate) const LEASE: Duration = Duration::from_secs(15);

pub(crate) struct Running {
    pub name: String,
    /// `namespace.table` or `namespace.*`.
    pub table: String,
    pub options: Ingest,
    pub warehouse: Engine,
    pub backlog_limit: Backlog,
    pub stop: Stop,
    /// Set while a run that has ended waits for its threads.
    pub is_abandoning: AtomicBool,
    pub status: Mutex<Status>,
}

#[derive(Default)]
pub(crate) struct Stop(Mutex<bool>, Condvar);

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Stop {
    pub fn set(&self) {
        *lock(&self.0) = true;
        self.1.notify_all();
    }

    pub fn is_set(&self) -> bool {
        *lock(&self.0)
    }

    /// Sleeps for `time`, or until it is set.
    pub fn wait(&self, time: Duration) {
        drop(self.1.wait_timeout_while(lock(&self.0), time, |set| !*set));
    }
}

impl Running {
    /// None if another process has it.
    pub fn lease(&self) -> ziplake_engine::Result<Option<Lease>> {
        self.warehouse.lease(&format!("source/{}", self.name), LEASE)
    }

    pub fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }

    pub fn enter(&self, phase: Phase, cause: Option<String>) {
        let mut status = self.status();
        if status.state != phase && phase != Phase::Failed {
            tracing::info!(cause, "the source is {}", phase.name());
        }
        if phase == Phase::Standby {
            status.position = None;
        }
        if matches!(phase, Phase::Failed | Phase::Standby) {
            // Nobody measures it now, and the last figure would pass for the present one.
            (status.lag_records, status.lag_seconds) = (None, None);
        }
        (status.state, status.cause) = (phase, cause);
    }
}

//! What a source keeps from one run to the next: its declaration, its status, and the signal to stop.

use std::sync::atomic::AtomicBool;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ziplake_engine::failures::SOURCE;
use ziplake_engine::{Backlog, Engine, Ingest, Lease};

use crate::status::{LastLag, Phase, Status};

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
        if phase == Phase::Failed && (status.state != Phase::Failed || status.lag_seconds.is_some()) {
            let (records, seconds) = (status.lag_records, status.lag_seconds.unwrap_or_default());
            status.last_lag = Some(LastLag { records, seconds, failed_at: Instant::now() });
        }
        // A server that stands by must not take back the failure of the one that has the source.
        let has_recovered = phase == Phase::Running || status.state == Phase::Failed && phase != Phase::Failed;
        if phase == Phase::Standby {
            status.position = None;
        }
        if matches!(phase, Phase::Failed | Phase::Standby) {
            // Nobody measures it now, and the last figure would pass for the present one.
            (status.lag_records, status.lag_seconds) = (None, None);
        }
        (status.state, status.cause) = (phase, cause);
        drop(status);
        if has_recovered {
            self.clear_failure();
        }
    }

    /// Tells every process of the warehouse, for `status` and the console.
    pub fn fail(&self, cause: String, next_try_in: Duration) {
        self.status().failures += 1;
        self.enter(Phase::Failed, Some(cause.clone()));
        self.warehouse.failures().record(&self.name, SOURCE, &cause, next_try_in);
    }

    pub fn clear_failure(&self) {
        self.warehouse.failures().clear(&self.name, SOURCE);
    }
}

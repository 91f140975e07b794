//! Runs one task on one table, and tells of the jobs that it did.

use std::collections::HashMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ziplake_engine::schedule::{Kind, Outcome, Task};
use ziplake_engine::{Engine, Job, Maintain, Table};
use ziplake_wording::operation;

use crate::leases::Leases;

/// Called with each job that has finished, on the thread that ran it.
pub type OnJob = Arc<dyn Fn(&Job) + Send + Sync>;

pub(crate) struct Runner {
    pub warehouse: Engine,
    pub stop: Arc<AtomicBool>,
    on_job: Option<OnJob>,
    leases: Leases,
    /// A handle keeps its table's owner alive, and with it what is known of the table.
    tables: Mutex<HashMap<String, Table>>,
}

impl Runner {
    pub fn new(warehouse: Engine, on_job: Option<OnJob>, stop: Arc<AtomicBool>) -> Runner {
        Runner { warehouse, stop, on_job, leases: Leases::default(), tables: Mutex::default() }
    }

    pub fn forget_all_but(&self, keep: impl Fn(&str) -> bool) {
        self.tables().retain(|table, _| keep(table));
    }

    pub fn run(&self, task: &Task) -> Result<Outcome, String> {
        // A job changes a table only by an atomic commit, so a panic leaves nothing half done to be seen.
        let result = panic::catch_unwind(AssertUnwindSafe(|| self.attempt(task)));
        if !matches!(result, Ok(Ok(_))) {
            self.forget_all_but(|table| table != task.table);
        }
        let outcome = match result {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) if self.is_dropped(&task.table) => Outcome::Done { next: None },
            Ok(Err(error)) if error.is_damage() => {
                return Err(format!("{error}; {} says how to fix it", operation("verify", Some(&task.table), &[])));
            }
            Ok(Err(error)) => return Err(error.to_string()),
            Err(_) => return Err("it panicked".to_owned()),
        };
        if matches!(outcome, Outcome::Done { .. }) && !self.stop.load(Relaxed) {
            // Maintenance begins with a zip, so its success ends a failure of either.
            for kind in [Kind::Zip, task.kind] {
                self.warehouse.failures().clear(&task.table, &kind.to_string());
            }
        }
        Ok(outcome)
    }

    fn is_dropped(&self, table: &str) -> bool {
        self.warehouse.versions().is_ok_and(|tokens| !tokens.contains_key(table))
    }

    fn tables(&self) -> MutexGuard<'_, HashMap<String, Table>> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn table(&self, name: &str) -> ziplake_engine::Result<Table> {
        if let Some(table) = self.tables().get(name) {
            return Ok(table.clone());
        }
        // Opening reads files, so it happens outside the lock.
        let table = self.warehouse.table(name)?.cancelled_by(self.stop.clone());
        Ok(self.tables().entry(name.to_owned()).or_insert(table).clone())
    }

    fn attempt(&self, task: &Task) -> ziplake_engine::Result<Outcome> {
        let table = self.table(&task.table)?;
        let Some(_turn) = self.leases.take(&table) else {
            tracing::debug!(table = task.table, "another worker has the table");
            return Ok(Outcome::Leased);
        };
        let mut patient = Maintain::default();
        patient.patient = true;
        let maintained = match task.kind {
            Kind::Maintain => table.maintain(&patient)?,
            Kind::Zip => table.zip_if_due()?,
        };
        maintained.jobs.iter().for_each(|job| self.tell(job));
        Ok(Outcome::Done { next: maintained.next })
    }

    fn tell(&self, job: &Job) {
        tracing::info!(
            table = job.table,
            partition = job.partition,
            reason = job.reason,
            files_in = job.files_in,
            files_out = job.files_out,
            rows = job.rows,
            reordered_events = Some(job.reordered_events).filter(|&events| events > 0),
            bytes_written = job.bytes_written,
            seconds = (job.seconds * 1000.0).round() / 1000.0,
            "{}",
            job.job
        );
        if let Some(on_job) = &self.on_job {
            on_job(job);
        }
    }
}

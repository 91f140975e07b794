//! The maintenance daemon. Internal to ziplake: nothing here is a stable API.
//!
//! One thread watches the catalog for commits (`watch`), one decides what runs when (the engine's `schedule`, driven by
//! `dispatch`), and each task gets a thread of its own (`task`). What a table needs is decided by
//! [`ziplake_engine::Table::maintain`] from its metadata alone, so a worker may be killed, restarted or run twice. Workers that
//! share a catalog take a table's lease for each pass over it (`leases`), so that they do not do the same job.

mod dispatch;
mod leases;
mod task;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use ziplake_engine::Engine;

pub use crate::task::OnJob;

#[derive(Clone)]
pub struct Options {
    /// How many tables are maintained at once. As many again may be zipped on the side.
    pub concurrency: usize,
    pub on_job: Option<OnJob>,
}

impl Default for Options {
    fn default() -> Options {
        Options { concurrency: 2, on_job: None }
    }
}

/// Maintains every table of a warehouse in the background, until it is stopped or dropped.
#[must_use = "dropping a worker stops it"]
pub struct Worker {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn start(warehouse: Engine, options: Options) -> Worker {
        let stop = Arc::new(AtomicBool::new(false));
        let runner = task::Runner::new(warehouse, options.on_job, stop.clone());
        let thread = thread::spawn(move || dispatch::run(&runner, options.concurrency));
        Worker { stop, thread: Some(thread) }
    }

    /// Abandons the jobs under way, and returns once nothing runs any more.
    pub fn stop(self) {
        drop(self);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the worker had ended with a panic");
        }
    }
}

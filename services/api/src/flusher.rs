//! Moves each table's pushes from the log store into its log, when its interval has passed.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ziplake_engine::{ErrorKind, LogStore, Table};

use crate::app::App;

/// How often the tables are looked at, which is done in memory.
const TICK: Duration = Duration::from_millis(50);
/// A flush mostly waits for its store, and one that stalls must not hold up the other tables.
const THREADS: usize = 4;
const JOB: &str = "flush";

pub(crate) struct Flusher {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    app: Arc<App>,
    log_store: LogStore,
    /// The tables that a thread is flushing.
    taken: Mutex<HashSet<String>>,
}

impl Flusher {
    /// It runs until the server begins to stop.
    pub fn start(app: Arc<App>, log_store: LogStore) -> std::io::Result<Flusher> {
        let shared = Arc::new(Shared { app, log_store, taken: Mutex::default() });
        let start = |_| {
            let shared = shared.clone();
            thread::Builder::new().name("ziplake-flush".to_owned()).spawn(move || shared.run())
        };
        Ok(Flusher { threads: (0..THREADS).map(start).collect::<Result<_, _>>()?, shared })
    }

    /// Flushes what is left, once the last push has been answered. If the store or the catalog is down, the rest
    /// stays in the log store, for the next worker.
    pub fn finish(self) -> thread::Result<()> {
        self.threads.into_iter().try_for_each(JoinHandle::join)?;
        let left = self.shared.log_store.due(true);
        thread::scope(|scope| {
            for tables in left.chunks(left.len().div_ceil(THREADS).max(1)) {
                let is_down = |table| self.shared.flush(table) == Some(ErrorKind::Unavailable);
                scope.spawn(move || tables.iter().any(is_down));
            }
        });
        Ok(())
    }
}

impl Shared {
    fn run(&self) {
        let taken = || self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        while !*self.app.stopping.borrow() {
            // Under the lock, or a table could be chosen again just after another thread has flushed it.
            let mut others = taken();
            let next = self.log_store.due(false).into_iter().find(|table| others.insert(table.name()));
            drop(others);
            let Some(table) = next else {
                thread::sleep(TICK);
                continue;
            };
            self.flush(&table);
            taken().remove(&table.name());
        }
    }

    /// Gives the kind of its failure.
    fn flush(&self, table: &Table) -> Option<ErrorKind> {
        let flushed = self.log_store.flush(table);
        match &flushed {
            Ok(job) => {
                job.iter().for_each(|job| self.app.record_job(job));
                self.app.warehouse.failures().clear(&table.name(), JOB);
            }
            Err(error) => {
                tracing::error!(table = table.name(), %error, "a flush failed; its events stay in the log store");
                if !*self.app.stopping.borrow() {
                    self.app.warehouse.failures().record(&table.name(), JOB, &error.to_string(), LogStore::RETRY);
                }
            }
        }
        flushed.err().map(|error| error.kind())
    }
}

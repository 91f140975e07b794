//! Takes a table's lease for as long as a task runs on it. Whichever worker is free takes the next table that needs
//! work, so the load spreads by itself, and a dead worker holds up only what it was doing.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use ziplake_engine::health::WORKER_LEASE;
use ziplake_engine::{Engine, Lease, Table};

/// For so long, a worker that has died may still seem to run.
const PRESENCE: Duration = Duration::from_secs(30);
const STOP_POLL: Duration = Duration::from_millis(100);

/// Until `stop` is set, holds the lease by which `status` tells that a worker runs, or stands ready to take it over.
pub(crate) fn show_presence(warehouse: &Engine, stop: &AtomicBool) {
    let (mut lease, mut asked) = (None, None::<Instant>);
    while !stop.load(Relaxed) {
        if !lease.as_ref().is_some_and(Lease::is_held) && asked.is_none_or(|asked| asked.elapsed() > PRESENCE / 10) {
            drop(lease.take());
            lease = warehouse.lease(WORKER_LEASE, PRESENCE).ok().flatten();
            asked = Some(Instant::now());
        }
        std::thread::sleep(STOP_POLL);
    }
}

#[derive(Default)]
pub(crate) struct Leases {
    /// A table's two lanes share one lease.
    held: Mutex<HashMap<String, Weak<Lease>>>,
    failing: AtomicBool,
}

/// The right to work on a table, until it is dropped.
pub(crate) struct Turn {
    _lease: Option<Arc<Lease>>,
}

impl Leases {
    /// None if another worker has the table.
    pub fn take(&self, table: &Table) -> Option<Turn> {
        let name = table.name();
        let shared = self.held().get(&name).and_then(Weak::upgrade);
        if let Some(lease) = shared.filter(|lease| lease.is_held()) {
            return Some(Turn { _lease: Some(lease) });
        }
        let asked = table.maintenance_lease();
        let failed_before = self.failing.swap(asked.is_err(), Relaxed);
        match asked {
            Ok(lease) => {
                let lease = Arc::new(lease?);
                let mut held = self.held();
                held.retain(|_, lease| lease.strong_count() > 0);
                held.insert(name, Arc::downgrade(&lease));
                Some(Turn { _lease: Some(lease) })
            }
            // Without leases work may be done twice, which is better than never.
            Err(error) => {
                if !failed_before {
                    tracing::warn!(error = error.to_string(), "cannot take a lease; working without one");
                }
                Some(Turn { _lease: None })
            }
        }
    }

    fn held(&self) -> MutexGuard<'_, HashMap<String, Weak<Lease>>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

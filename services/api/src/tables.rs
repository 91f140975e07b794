//! The tables being served. Each has a cached view, which follows commits so that a lookup never asks the catalog.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use tokio::sync::watch;
use ziplake::{ErrorKind, Table, Time, View, Warehouse};

use crate::app::blocking;
use crate::failure::Reply;
use crate::push::{Group, Throttle};

/// How often the catalog is asked about the commits of other processes.
const POLL: Duration = Duration::from_millis(200);
/// A point read that takes longer than this has probably read a file.
const QUICK: Duration = Duration::from_millis(1);
/// So many quick reads in a row show that the caches are warm.
const WARM: u32 = 32;

pub(crate) struct Tables {
    warehouse: Warehouse,
    open: RwLock<HashMap<String, Arc<Served>>>,
}

pub(crate) struct Served {
    pub table: Table,
    pub group: Group,
    pub throttle: Throttle,
    /// Signalled after each refresh of the view.
    pub refreshed: watch::Sender<()>,
    /// The catalog's version of the table when the view last followed it.
    version: Mutex<Option<String>>,
    backlog: Mutex<Backlog>,
    quick_reads: AtomicU32,
}

/// The events that wait for a zip, as the last refresh saw them.
struct Backlog {
    events: u64,
    watermark: Option<Time>,
    since: Instant,
}

impl Tables {
    pub fn new(warehouse: Warehouse) -> Tables {
        Tables { warehouse, open: RwLock::default() }
    }

    pub async fn get(&self, name: &str) -> Reply<Arc<Served>> {
        if let Some(served) = self.cached(name) {
            return Ok(served);
        }
        let (warehouse, name) = (self.warehouse.clone(), name.to_owned());
        Ok(self.keep(blocking(move || Served::open(&warehouse, &name)).await?))
    }

    /// As [`Tables::get`], for callers that may block.
    pub fn open(&self, name: &str) -> Reply<Arc<Served>> {
        self.cached(name).map_or_else(|| Ok(self.keep(Served::open(&self.warehouse, name)?)), Ok)
    }

    /// The tables that have been asked for so far.
    pub fn opened(&self) -> Vec<(String, Arc<Served>)> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        open.iter().map(|(name, served)| (name.clone(), served.clone())).collect()
    }

    fn cached(&self, name: &str) -> Option<Arc<Served>> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        if name.contains('.') { open.get(name) } else { open.get(&format!("default.{name}")) }.cloned()
    }

    fn keep(&self, served: Served) -> Arc<Served> {
        let mut open = self.open.write().unwrap_or_else(PoisonError::into_inner);
        open.entry(served.table.name()).or_insert_with(|| Arc::new(served)).clone()
    }

    /// Waits for this process's next commit, or the next poll, and brings the views up to date. Takes and returns
    /// the count of commits seen.
    pub fn follow(&self, seen: u64) -> u64 {
        let seen = self.warehouse.await_commit(seen, POLL);
        let opened = self.opened();
        if opened.is_empty() {
            return seen;
        }
        match self.warehouse.versions() {
            Ok(versions) => opened.iter().for_each(|(name, served)| self.catch_up(name, served, versions.get(name))),
            Err(error) => {
                tracing::warn!(%error, "cannot watch the catalog; lookups may be stale");
                std::thread::sleep(5 * POLL);
            }
        }
        seen
    }

    fn catch_up(&self, name: &str, served: &Served, version: Option<&String>) {
        let mut known = served.version.lock().unwrap_or_else(PoisonError::into_inner);
        if version.is_some() && known.as_ref() == version {
            return;
        }
        match served.refresh() {
            Ok(_) => *known = version.cloned(),
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                tracing::warn!(table = name, %error, "cannot follow a commit; lookups are stale");
            }
            // Dropped or damaged. The next request finds that out, rather than getting old rows for ever.
            Err(error) => {
                tracing::debug!(table = name, %error, "no longer serving a table");
                self.open.write().unwrap_or_else(PoisonError::into_inner).remove(name);
                served.refreshed.send_replace(());
            }
        }
    }
}

impl Served {
    fn open(warehouse: &Warehouse, name: &str) -> Reply<Served> {
        let served = Served {
            table: warehouse.table(name)?,
            group: Group::default(),
            throttle: Throttle::default(),
            refreshed: watch::Sender::new(()),
            version: Mutex::default(),
            backlog: Mutex::new(Backlog { events: 0, watermark: None, since: Instant::now() }),
            quick_reads: AtomicU32::new(0),
        };
        served.refresh()?;
        Ok(served)
    }

    /// Asks the catalog, and wakes the readers of the feed.
    pub fn refresh(&self) -> ziplake::Result<View> {
        let mut backlog = self.backlog.lock().unwrap_or_else(PoisonError::into_inner);
        let view = self.table.view()?;
        let (events, watermark) = (view.pending_events(), view.watermark());
        let restarts = backlog.events == 0 || events < backlog.events || watermark != backlog.watermark;
        *backlog = Backlog { events, watermark, since: if restarts { Instant::now() } else { backlog.since } };
        self.refreshed.send_replace(());
        Ok(view)
    }

    /// How long events have been waiting without a zip.
    pub fn zip_lag(&self) -> Duration {
        let backlog = self.backlog.lock().unwrap_or_else(PoisonError::into_inner);
        if backlog.events == 0 { Duration::ZERO } else { backlog.since.elapsed() }
    }

    /// Reads from the cached view, off the async threads.
    pub async fn read<T: Send + 'static>(self: Arc<Self>, read: impl Read<T>) -> Reply<T> {
        blocking(move || self.read_here(read)).await
    }

    /// As [`Served::read`], for one key. Going to another thread and back costs more than a warm read itself, so
    /// while reads are quick they stay on this one; the first slow one sends those after it away again.
    pub async fn read_key<T: Send + 'static>(self: Arc<Self>, read: impl Read<T>) -> Reply<T> {
        let quick = self.quick_reads.load(Relaxed);
        let timed = move || {
            let start = Instant::now();
            let result = self.read_here(read);
            if start.elapsed() > QUICK {
                self.quick_reads.store(0, Relaxed);
            } else if quick < WARM {
                self.quick_reads.fetch_add(1, Relaxed);
            }
            result
        };
        if quick >= WARM { timed() } else { blocking(timed).await }
    }

    /// A file of the cached view may have expired since, so a fault that is not the caller's gets a fresh view.
    fn read_here<T>(&self, read: impl Read<T>) -> Reply<T> {
        match read(&self.table.last_view()) {
            Err(failure) if failure.status.is_server_error() || failure.status == StatusCode::CONFLICT => {
                read(&self.refresh()?)
            }
            result => result,
        }
    }
}

/// Work on a view, which can be done again on a newer one.
pub(crate) trait Read<T>: Fn(&View) -> Reply<T> + Send + 'static {}

impl<T, F: Fn(&View) -> Reply<T> + Send + 'static> Read<T> for F {}

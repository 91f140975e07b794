//! The tables being served. Each has a cached view, which follows commits so that a lookup never asks the catalog.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use tokio::sync::watch;
use ziplake_engine::{Engine, ErrorKind, Table, Time, View};

use crate::blocking::blocking;
use crate::failure::Reply;
use crate::throttle::Throttle;

/// How often the catalog is asked about the commits of other processes.
const POLL: Duration = Duration::from_millis(200);
/// Many busy tables make a listing both slow and frequent. The pause after one is so many times as long as it took.
const REST_FACTOR: u32 = 10;

pub(crate) struct Tables {
    warehouse: Engine,
    open: RwLock<HashMap<String, Arc<Served>>>,
    /// Set when a table is added, which may have missed a commit while it was being opened.
    has_new: AtomicBool,
    /// Held while [`Tables::open_all`] runs.
    opening_all: Arc<tokio::sync::Mutex<()>>,
}

/// What [`Tables::follow`] has brought the views up to.
#[derive(Default)]
pub(crate) struct Seen {
    commits: u64,
    versions: Option<ziplake_engine::Versions>,
}

pub(crate) struct Served {
    pub table: Table,
    pub throttle: Throttle,
    /// Signalled after each refresh of the view.
    pub refreshed: watch::Sender<()>,
    /// The catalog's version of the table when the view last followed it. It is locked while the view follows.
    version: Arc<tokio::sync::Mutex<Option<String>>>,
    waiting: Mutex<Waiting>,
}

/// The events that wait for a zip, as the last refresh saw them.
struct Waiting {
    events: u64,
    watermark: Option<Time>,
    since: Instant,
}

impl Tables {
    pub fn new(warehouse: Engine) -> Tables {
        Tables { warehouse, open: RwLock::default(), has_new: AtomicBool::new(false), opening_all: Arc::default() }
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

    /// Those of them that `namespace.*` stands for. Empty for the name of one table.
    pub fn opened_within(&self, name: &str) -> Vec<Arc<Served>> {
        let Some(namespace) = name.strip_suffix('*') else { return Vec::new() };
        self.opened().into_iter().filter(|(table, _)| table.starts_with(namespace)).map(|(_, served)| served).collect()
    }

    /// Opens the tables that nobody has asked for yet. The work goes on if the caller stops waiting, and never runs
    /// twice at once.
    pub async fn open_all(self: Arc<Self>) -> Reply<()> {
        let turn = self.opening_all.clone().lock_owned().await;
        blocking(move || {
            let _turn = turn;
            for table in self.warehouse.tables()? {
                if let Err(error) = self.open(&table) {
                    tracing::warn!(table, %error, "cannot read a table");
                }
            }
            Ok(())
        })
        .await
    }

    fn cached(&self, name: &str) -> Option<Arc<Served>> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        if name.contains('.') { open.get(name) } else { open.get(&format!("default.{name}")) }.cloned()
    }

    fn keep(&self, served: Served) -> Arc<Served> {
        let mut open = self.open.write().unwrap_or_else(PoisonError::into_inner);
        self.has_new.store(true, Relaxed);
        open.entry(served.table.name()).or_insert_with(|| Arc::new(served)).clone()
    }

    /// Waits for this process's next commit, or the next poll, and starts to bring the views up to date.
    pub fn follow(self: &Arc<Self>, seen: &mut Seen) {
        seen.commits = self.warehouse.await_commit(seen.commits, POLL);
        if self.open.read().unwrap_or_else(PoisonError::into_inner).is_empty() {
            return;
        }
        let (began, versions) = (Instant::now(), self.warehouse.versions());
        let took = began.elapsed();
        match versions {
            Ok(versions)
                if seen.versions.as_ref().is_some_and(|known| Arc::ptr_eq(known, &versions))
                    && !self.has_new.swap(false, Relaxed) => {}
            Ok(versions) => {
                let behind = self
                    .opened()
                    .iter()
                    .filter(|(name, served)| !self.is_up_to_date(name, served, versions.get(name)))
                    .count();
                seen.versions = (behind == 0).then_some(versions);
            }
            Err(error) => {
                tracing::warn!(%error, "cannot watch the catalog; lookups may be stale");
                std::thread::sleep(5 * POLL);
            }
        }
        std::thread::sleep(POLL.min(took * REST_FACTOR));
    }

    /// If it is not, it catches up on a thread of its own, so that a table whose files stall leaves no other stale.
    fn is_up_to_date(self: &Arc<Self>, name: &str, served: &Arc<Served>, version: Option<&String>) -> bool {
        let Ok(mut known) = served.version.clone().try_lock_owned() else { return false };
        if version.is_some() && known.as_ref() == version {
            return true;
        }
        // This process's own commits and pushes are in memory already.
        if version.is_some_and(|version| served.table.latest_view().has_reached(version)) {
            served.note_new_view();
            *known = version.cloned();
            return true;
        }
        let (tables, served, version) = (self.clone(), served.clone(), version.cloned());
        let started = std::thread::Builder::new().name("ziplake-follow".to_owned()).spawn(move || {
            if tables.catch_up(&served) {
                *known = version;
            }
        });
        if let Err(error) = started {
            tracing::warn!(table = name, %error, "cannot follow a commit; lookups are stale");
        }
        false
    }

    /// False if it failed.
    fn catch_up(&self, served: &Served) -> bool {
        let (Err(error), name) = (served.refresh(), served.table.name()) else { return true };
        if error.kind() == ErrorKind::Unavailable {
            tracing::warn!(table = name, %error, "cannot follow a commit; lookups are stale");
        } else {
            // Dropped or damaged. The next request finds that out, rather than getting old rows for ever.
            tracing::debug!(table = name, %error, "no longer serving a table");
            self.open.write().unwrap_or_else(PoisonError::into_inner).remove(&name);
            served.refreshed.send_replace(());
        }
        false
    }
}

impl Served {
    fn open(warehouse: &Engine, name: &str) -> Reply<Served> {
        let served = Served {
            table: warehouse.table(name)?,
            throttle: Throttle::default(),
            refreshed: watch::Sender::new(()),
            version: Arc::default(),
            waiting: Mutex::new(Waiting { events: 0, watermark: None, since: Instant::now() }),
        };
        served.refresh()?;
        Ok(served)
    }

    /// Asks the catalog.
    pub fn refresh(&self) -> ziplake_engine::Result<View> {
        self.table.view().inspect(|_| self.note_new_view())
    }

    /// Updates the lag from the table's latest view, and wakes the readers of the feed.
    pub fn note_new_view(&self) {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let view = self.table.latest_view();
        let (events, watermark) = (view.pending_events(), view.watermark());
        let restarts = waiting.events == 0 || events < waiting.events || watermark != waiting.watermark;
        *waiting = Waiting { events, watermark, since: if restarts { Instant::now() } else { waiting.since } };
        self.refreshed.send_replace(());
    }

    /// How long events have been waiting without a zip.
    pub fn zip_lag(&self) -> Duration {
        let waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        if waiting.events == 0 { Duration::ZERO } else { waiting.since.elapsed() }
    }

    /// Reads from the cached view, off the async threads.
    pub async fn read<T: Send + 'static>(self: Arc<Self>, read: impl Read<T>) -> Reply<T> {
        blocking(move || self.read_here(read)).await
    }

    /// As [`Served::read`], for one key. Going to another thread and back costs more than a warm read itself, so it is
    /// first tried on this one, from memory alone.
    pub async fn read_key<T: Send + 'static>(self: Arc<Self>, read: impl Read<T>) -> Reply<T> {
        match read(&self.table.last_view().cached_only()) {
            Err(failure) if failure.status.is_server_error() => self.read(read).await,
            answer => answer,
        }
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

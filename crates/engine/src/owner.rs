//! The owner of one table in this process: its latest state, and the queues in which its commits wait.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ziplake_lake::{Cancel, ErrorKind, Result, TableName};
use ziplake_maintain::LOOK_AGAIN;
use ziplake_table::{Reader, StoredEvents, View};

use crate::events::Events;
use crate::group_commit::GroupCommit;

const ORPHANS_EVERY: Duration = Duration::from_secs(3600);

/// It exists before its table does, so that the commit that creates the table goes through it too.
pub(crate) struct Owner {
    pub name: TableName,
    /// Every commit that is made through this reader's lake waits its turn in one queue.
    pub reader: Reader,
    pub appends: GroupCommit<Events, Result<()>>,
    latest: Mutex<LatestState>,
    looked_for_orphans: Mutex<Option<i64>>,
    /// The history's pointer as the last whole pass of maintenance began, and when that was.
    looked_after: Mutex<Option<(String, i64)>>,
}

#[derive(Default)]
struct LatestState {
    state: Option<View>,
    /// Refreshes are numbered as they begin. This is the one that gave `state`.
    refresh: u64,
    refreshes_begun: u64,
}

impl Owner {
    pub fn new(name: TableName, reader: Reader) -> Owner {
        Owner {
            name,
            reader,
            appends: GroupCommit::default(),
            latest: Mutex::default(),
            looked_for_orphans: Mutex::default(),
            looked_after: Mutex::default(),
        }
    }

    /// Its reader, for work that ends soon after `stop` is set.
    pub fn reader_until(&self, stop: Option<&Arc<AtomicBool>>) -> Reader {
        let mut reader = self.reader.clone();
        reader.cancel = Cancel::by(stop.cloned());
        reader
    }

    /// The latest state that any thread has seen, without any I/O.
    pub fn state(&self) -> Option<View> {
        self.latest().state.clone()
    }

    /// A state that has every commit made before the call. It reads only what has changed.
    ///
    /// No lock is held while it reads, so a store that stalls holds up only the threads that need it.
    pub fn refresh(&self) -> Result<View> {
        let own_number = {
            let mut latest = self.latest();
            latest.refreshes_begun += 1;
            latest.refreshes_begun
        };
        loop {
            let (known, known_number) = {
                let latest = self.latest();
                (latest.state.clone(), latest.refresh)
            };
            let fresh = match &known {
                Some(known) => known.refresh_with_unflushed(),
                None => View::load(&self.reader, &self.name).and_then(|state| state.catch_up_with_log_store()),
            };
            let fresh = fresh.inspect_err(|error| {
                // The table is dropped or damaged, and what was known of it is no base for its next state.
                if error.kind() != ErrorKind::Unavailable {
                    self.forget();
                }
            })?;
            if known.is_some_and(|known| known.is_same(&fresh)) {
                return Ok(fresh);
            }
            let mut latest = self.latest();
            if latest.refresh == known_number {
                // This process may have stored more events since the log store was read.
                let is_ahead = |state: &&View| is_same_log(state, &fresh) && last_stored(state) > last_stored(&fresh);
                let ahead = latest.state.as_ref().filter(is_ahead);
                let fresh =
                    ahead.map_or_else(|| fresh.clone(), |ahead| fresh.with_unflushed(ahead.unflushed().clone()));
                (latest.state, latest.refresh) = (Some(fresh.clone()), own_number);
                return Ok(fresh);
            }
            // Another thread has put in a state meanwhile, which may be newer or older than this one. It will do if
            // that thread began later.
            if let Some(state) = latest.state.as_ref().filter(|_| latest.refresh > own_number) {
                return Ok(state.clone());
            }
        }
    }

    /// Puts into the latest state some events that the log store has just taken, as the next after those of `base`.
    pub fn note_stored(&self, base: &View, events: StoredEvents) -> Result<()> {
        let mut latest = self.latest();
        let Some(state) = &latest.state else {
            drop(latest);
            return self.refresh().map(drop);
        };
        // Any other state was read after they were stored, and has them.
        if is_same_log(state, base) && last_stored(state) == last_stored(base) {
            let mut unflushed = state.unflushed().clone();
            unflushed.push(events)?;
            latest.state = Some(state.with_unflushed(unflushed));
        }
        Ok(())
    }

    /// Whether a whole pass of maintenance has lately begun on this very history.
    pub fn is_looked_after(&self, history: &str) -> bool {
        let looked = self.looked_after.lock().unwrap_or_else(PoisonError::into_inner);
        looked.as_ref().is_some_and(|(at, time)| at == history && self.reader.lake.clock.since(*time) < LOOK_AGAIN)
    }

    pub fn note_whole_pass(&self, history: String) {
        *self.looked_after.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((history, self.reader.lake.clock.now()));
    }

    /// Shows a commit to those who read without asking the catalog. The commit stands even if this fails.
    pub fn catch_up(&self) {
        if let Err(error) = self.refresh() {
            tracing::debug!(table = %self.name, %error, "a commit cannot be read yet");
        }
    }

    /// The next refresh loads the table afresh.
    pub fn forget(&self) {
        let mut latest = self.latest();
        // It counts as a refresh, so that none that is under way puts an older state back.
        latest.refreshes_begun += 1;
        (latest.state, latest.refresh) = (None, latest.refreshes_begun);
    }

    /// Whether an hour has passed since [`Owner::note_search_for_orphans`].
    pub fn is_due_for_orphans(&self) -> bool {
        let looked = *self.looked_for_orphans.lock().unwrap_or_else(PoisonError::into_inner);
        looked.is_none_or(|looked| self.reader.lake.clock.since(looked) >= ORPHANS_EVERY)
    }

    pub fn note_search_for_orphans(&self) {
        *self.looked_for_orphans.lock().unwrap_or_else(PoisonError::into_inner) = Some(self.reader.lake.clock.now());
    }

    /// Keeps the log's metadata small where no worker runs. The append before it stands even if this fails.
    pub fn trim_log(&self) {
        let trim = || {
            let log = self.reader.lake.load(&self.name.with_suffix(ziplake_table::LOG_SUFFIX))?;
            if ziplake_maintain::is_overgrown(&log)? { ziplake_maintain::trim_log(&self.refresh()?) } else { Ok(()) }
        };
        if let Err(error) = trim() {
            tracing::debug!(table = %self.name, %error, "the log keeps its old snapshots for now");
        }
    }

    fn latest(&self) -> MutexGuard<'_, LatestState> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_same_log(one: &View, other: &View) -> bool {
    one.zipper().log.pointer == other.zipper().log.pointer
}

fn last_stored(state: &View) -> Option<i64> {
    state.unflushed().last_arrival()
}

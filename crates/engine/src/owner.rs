//! The owner of one table in this process: its latest state, and the queues in which its commits wait.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ziplake_lake::{ErrorKind, Result, TableName};
use ziplake_table::{Reader, View};

use crate::group_commit::GroupCommit;

const ORPHANS_EVERY: Duration = Duration::from_secs(3600);

/// It exists before its table does, so that the commit that creates the table goes through it too.
pub(crate) struct Owner {
    pub name: TableName,
    /// Every commit that is made through this reader's lake waits its turn in one queue.
    pub reader: Reader,
    pub appends: GroupCommit,
    latest: Mutex<LatestState>,
    looked_for_orphans: Mutex<Option<i64>>,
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
        }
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
                Some(known) => known.refresh(),
                None => View::load(&self.reader, &self.name),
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

    /// Shows a commit to those who read without asking the catalog. The commit stands even if this fails.
    pub fn catch_up(&self) {
        if let Err(error) = self.refresh() {
            tracing::debug!(table = %self.name, %error, "a commit cannot be read yet");
        }
    }

    /// The next refresh loads the table afresh.
    pub fn forget(&self) {
        self.latest().state = None;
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

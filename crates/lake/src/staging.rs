//! Files that are written but not committed yet, and their optimistic commit: decide on a change against the table as
//! it is, try to publish it, and decide again if another writer was faster.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::catalog::interface::CommitOutcome;
use crate::change::Change;
use crate::entry::Entry;
use crate::publish::publish;
use crate::reservation::Reservation;
use crate::restart::restart_updates;
use crate::table::{FENCE, RESTARTED};
use crate::updates::updates_for;
use crate::{Error, Lake, Result, Table};

/// How long a file that nothing refers to is left alone, and so how long a writer may take.
pub const GRACE: &str = "ziplake.gc.grace";

pub fn grace(table: &Table) -> Result<Duration> {
    Ok(table.property::<humantime::Duration>(GRACE)?.map_or(Duration::from_secs(24 * 3600), Into::into))
}

/// How long a commit goes on losing races before it gives up.
const PATIENCE: Duration = Duration::from_secs(120);
/// After losing so many, a commit asks the other writers to wait for it.
const RACES_BEFORE_RESERVING: u32 = 8;

/// The files of one commit to come. They are deleted when this is dropped, unless the commit may have happened.
pub struct Staging {
    pub lake: Arc<Lake>,
    /// The version of the table whose schema and partitions the files have.
    pub table: Table,
    began: i64,
    paths: Mutex<Vec<String>>,
}

impl Staging {
    pub fn new(lake: &Arc<Lake>, table: &Table) -> Staging {
        Staging { lake: lake.clone(), table: table.clone(), began: lake.clock.now(), paths: Mutex::default() }
    }

    /// The full path for a new file in the table's folder.
    pub fn claim(&self, relative: &str) -> String {
        let path = self.table.path(relative);
        self.paths().push(path.clone());
        path
    }

    /// Takes over the files of another staging for the same table, to commit them with its own.
    pub fn absorb(&mut self, other: Staging) {
        self.began = self.began.min(other.began);
        self.paths().append(&mut other.paths());
    }

    /// Leaves the files where they are, for a caller that publishes them in another way.
    pub fn keep(self) {
        self.paths().clear();
    }

    /// Deletes staged files that will not be committed after all.
    pub fn discard(&self, files: &[Entry]) {
        let is_unwanted = |path: &mut String| files.iter().any(|file| file.path() == path);
        let unwanted: Vec<String> = self.paths().extract_if(.., is_unwanted).collect();
        self.lake.discard(&unwanted);
    }

    fn paths(&self) -> MutexGuard<'_, Vec<String>> {
        self.paths.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Checks that no clean-up can have removed the files, now that the table is at `current`.
    fn check(&self, current: &Table) -> Result<()> {
        let name = &current.name;
        if current.metadata.uuid() != self.table.metadata.uuid() || current.text(FENCE) != self.table.text(FENCE) {
            return Err(Error::Conflict(format!("{name} was replaced, or a key erased from it, during the write")));
        }
        // Half, so that a difference between clocks cannot matter. A commit that stalls after this check loses its
        // race with the sweep, which commits before it deletes.
        if !self.paths().is_empty() && self.lake.clock.since(self.began) > grace(current)? / 2 {
            return Err(Error::Invalid(format!(
                "the write to {name} took over half of {GRACE}; raise that property and try again"
            )));
        }
        Ok(())
    }

    /// Commits what `decide` returns for the table's current version, and returns the next version.
    ///
    /// `decide` is called again after each lost race. It checks that the change still makes sense, and ends the
    /// attempt with [`Error::Conflict`] if not. An empty change commits nothing.
    pub fn commit(&self, mut decide: impl FnMut(&Table) -> Result<Change>) -> Result<Table> {
        let clock = &self.lake.clock;
        let _turn = self.lake.commit_queue.wait(&self.table.name, &**clock);
        let (began, mut table) = (clock.now(), self.table.clone());
        let back_off = |attempt: u32| clock.sleep(Duration::from_micros(fastrand::u64(..1000 << attempt.min(7))));
        let (mut reservation, mut took) = (Reservation::new(&self.lake), Duration::ZERO);
        for attempt in 0.. {
            table = reservation.await_others(&table)?;
            if attempt >= RACES_BEFORE_RESERVING && clock.since(began) < PATIENCE {
                let Some(reserved) = reservation.take(table.clone(), took)? else {
                    back_off(attempt);
                    continue;
                };
                table = reserved;
            }
            let attempt_began = clock.now();
            self.check(&table)?;
            let change = decide(&table)?;
            let (updates, files) = updates_for(change, &self.lake, &table, &table)?;
            if updates.is_empty() {
                return Ok(table);
            }
            let written = self.paths().clone();
            match publish(&self.lake, &table, updates, files, &written)? {
                CommitOutcome::Conflicted if clock.since(began) < PATIENCE => {
                    took = clock.since(attempt_began);
                    back_off(attempt);
                }
                outcome => return self.conclude(outcome),
            }
        }
        self.conclude(CommitOutcome::Conflicted)
    }

    /// Puts the staged table, which is `base` [restarted](crate::restarted_as), in the place of `base` and all its
    /// snapshots, with `change` as its first commit.
    pub fn replace(&self, base: &Table, mut change: Change) -> Result<Table> {
        change.properties.insert(RESTARTED.to_owned(), self.lake.clock.now().to_string());
        let _turn = self.lake.commit_queue.wait(&base.name, &*self.lake.clock);
        let (first_commit, files) = updates_for(change, &self.lake, base, &self.table)?;
        let updates = [restart_updates(base, &self.table)?, first_commit].concat();
        let written = self.paths().clone();
        let outcome = publish(&self.lake, base, updates, files, &written)?;
        self.conclude(outcome)
    }

    fn conclude(&self, outcome: CommitOutcome) -> Result<Table> {
        let name = &self.table.name;
        let result = match outcome {
            CommitOutcome::Conflicted => {
                return Err(Error::Conflict(format!("other writers kept committing to {name} first")));
            }
            CommitOutcome::Committed(table) => Ok(table),
            CommitOutcome::Unknown(cause) => {
                Err(Error::CommitUnknown { table: name.to_string(), source: cause.into() })
            }
        };
        self.paths().clear();
        result
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.lake.discard(&self.paths());
    }
}

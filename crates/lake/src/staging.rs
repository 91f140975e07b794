//! Files that are written but not committed yet.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::{Error, Lake, Result, Table};

/// How long a file that nothing refers to is left alone, and so how long a writer may take.
pub const GRACE: &str = "ziplake.gc.grace";
/// Changed by whoever deletes unreferenced files without waiting out the grace: writers under way must start again.
pub const FENCE: &str = "ziplake.state.fence";
/// When the table last lost all its snapshots at once, in microseconds. Reads of those may still be under way.
pub const RESTARTED: &str = "ziplake.state.restarted";

pub fn grace(table: &Table) -> Result<Duration> {
    Ok(table.property::<humantime::Duration>(GRACE)?.map_or(Duration::from_secs(24 * 3600), Into::into))
}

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

    pub(crate) fn paths(&self) -> MutexGuard<'_, Vec<String>> {
        self.paths.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Checks that no clean-up can have removed the files, now that the table is at `current`.
    pub(crate) fn check(&self, current: &Table) -> Result<()> {
        let name = &current.name;
        if current.metadata.uuid() != self.table.metadata.uuid() || current.text(FENCE) != self.table.text(FENCE) {
            return Err(Error::Conflict(format!("{name} was replaced, or a key erased from it, during the write")));
        }
        // Half, so that a difference between clocks cannot matter. A commit that stalls after this check loses its
        // race with the sweep, which commits before it deletes.
        if !self.paths().is_empty() && self.lake.clock.since(self.began) > grace(current)? / 2 {
            return Err(Error::Invalid(format!("the write to {name} took over half of {GRACE}; raise that")));
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.lake.discard(&self.paths());
    }
}

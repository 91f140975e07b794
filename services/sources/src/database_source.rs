//! A source that follows a database, for tasks that end by themselves. They run on the caller's thread, and a failure
//! is the caller's to report.

use std::time::{Duration, Instant};

use crate::database::{Compared, Inspection, Outcome, Task};
use crate::running::{LEASE, Running};
use crate::{Error, Feed, Source, Status};

const LEASE_POLL: Duration = Duration::from_millis(250);
/// A commit is overtaken when one of the source's tables has been dropped here, or another reader is at work.
const ATTEMPTS: usize = 3;

pub struct DatabaseSource<'a> {
    pub(crate) running: &'a Running,
    pub(crate) reader: &'a dyn Source,
}

impl DatabaseSource<'_> {
    pub fn status(&self) -> Status {
        self.running.status().clone()
    }

    /// Changes nothing.
    pub fn inspect(&self) -> Result<Inspection, String> {
        match self.perform(Task::Inspect)? {
            Outcome::Inspected(inspection) => Ok(inspection),
            _ => Ok(Inspection::default()),
        }
    }

    /// Reads all that the database has committed by now, and gives the names of its tables here. Nothing is zipped.
    pub fn catch_up(&self) -> Result<Vec<String>, String> {
        let _lease = self.await_lease()?;
        match self.perform(Task::CatchUp)? {
            Outcome::CaughtUp(tables) => Ok(tables),
            _ => Ok(Vec::new()),
        }
    }

    /// It catches up first, or waits for the process that runs the source to do so.
    pub fn compare(&self, repairs: bool) -> Result<Vec<Compared>, String> {
        match self.perform(Task::Compare { repairs })? {
            Outcome::Compared(tables) => Ok(tables),
            _ => Ok(Vec::new()),
        }
    }

    /// Removes from the database what the source has created there, and says what that was.
    pub fn detach(&self) -> Result<Vec<String>, String> {
        let _lease = self.await_lease()?;
        match self.perform(Task::Detach)? {
            Outcome::Detached(removed) => Ok(removed),
            _ => Ok(Vec::new()),
        }
    }

    /// A process that has just been killed may seem to hold it for a while.
    fn await_lease(&self) -> Result<ziplake_engine::Lease, String> {
        let (began, name) = (Instant::now(), &self.running.name);
        let mut has_told = false;
        loop {
            match self.running.lease().map_err(|error| error.to_string())? {
                Some(lease) => return Ok(lease),
                None if began.elapsed() <= LEASE => {}
                None => return Err(format!("another process is running the source {name}; stop it first")),
            }
            if !has_told {
                let seconds = LEASE.as_secs();
                tracing::warn!("another process is running the source {name}; waiting up to {seconds}s for it to end");
                has_told = true;
            }
            self.running.stop.wait(LEASE_POLL);
        }
    }

    fn perform(&self, task: Task) -> Result<Outcome, String> {
        let attempt = || {
            let performed = self.reader.perform(task, &Feed::open(self.running, &|| true)?);
            performed.unwrap_or_else(|| {
                Err(format!("{} is not a database; `ziplake serve` reads it", self.running.name).into())
            })
        };
        let mut results = std::iter::repeat_with(attempt).take(ATTEMPTS - 1);
        let result = results.find(|result| !matches!(result, Err(Error::Overtaken(_))));
        result.unwrap_or_else(attempt).map_err(|error| error.to_string())
    }
}

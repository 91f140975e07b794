//! Keeps each source running on a thread of its own, on the one server that holds its lease, and starts it again,
//! after a growing pause, when it fails.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem};

use ziplake_engine::{Backlog, Engine, Lease};

use crate::config::Declared;
use crate::database_source::DatabaseSource;
use crate::running::{Running, Stop, lock};
use crate::source::Source;
use crate::{Config, Error, Feed, Phase, Status};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const STANDBY_POLL: Duration = Duration::from_secs(1);

/// The sources of one process.
pub struct Sources {
    all: Vec<Arc<Supervisor>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

struct Supervisor {
    source: Arc<Running>,
    reader: Arc<dyn Source>,
}

impl Sources {
    /// None of them runs yet. A source waits while one of its tables has reached `backlog_limit`.
    pub fn new(warehouse: &Engine, config: Config, backlog_limit: Backlog) -> Sources {
        let supervisor = |Declared { name, table, options, reader }| {
            let status = Status {
                source: String::clone(&name),
                kind: reader.kind(),
                table: String::clone(&table),
                ..Status::default()
            };
            let source = Arc::new(Running {
                name,
                table,
                options,
                warehouse: warehouse.clone(),
                backlog_limit,
                stop: Stop::default(),
                is_abandoning: AtomicBool::default(),
                status: Mutex::new(status),
            });
            Arc::new(Supervisor { source, reader: reader.into() })
        };
        Sources { all: config.sources.into_iter().map(supervisor).collect(), threads: Mutex::default() }
    }

    /// Runs each on a thread of its own, until [`Sources::stop`].
    pub fn start(&self) -> io::Result<()> {
        for supervisor in self.all.clone() {
            let thread =
                thread::Builder::new().name("ziplake-source".to_owned()).spawn(move || supervisor.supervise())?;
            lock(&self.threads).push(thread);
        }
        Ok(())
    }

    /// For tasks that end by themselves, in place of [`Sources::start`].
    pub fn databases(&self) -> impl Iterator<Item = DatabaseSource<'_>> {
        self.all.iter().map(|supervisor| DatabaseSource { running: &supervisor.source, reader: &*supervisor.reader })
    }

    /// In the order of their names.
    pub fn statuses(&self) -> Vec<Status> {
        self.all.iter().map(|supervisor| supervisor.source.status().clone()).collect()
    }

    /// Lets the commits under way finish. What was read but not committed is read again at the next start.
    pub fn stop(&self) {
        self.all.iter().for_each(|supervisor| supervisor.source.stop.set());
        for thread in mem::take(&mut *lock(&self.threads)) {
            if thread.join().is_err() {
                tracing::error!("the thread of a source had failed");
            }
        }
    }
}

impl Drop for Sources {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Supervisor {
    fn supervise(&self) {
        let _span = tracing::info_span!("source", name = self.source.name).entered();
        let mut pause = FIRST_PAUSE;
        while !self.source.stop.is_set() {
            let (began, mut advanced) = (Instant::now(), false);
            let ended = catch_unwind(AssertUnwindSafe(|| self.run(&mut advanced)));
            if advanced || began.elapsed() > 2 * LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            match ended.unwrap_or_else(|_| Err("the reader crashed; this is a bug in ziplake".to_owned().into())) {
                Ok(()) | Err(Error::Stopped | Error::Renamed) => continue,
                Err(Error::Overtaken(cause)) => tracing::info!(cause, "reading again from the committed position"),
                Err(error) => {
                    let cause = error.to_string();
                    tracing::error!("{cause} (trying again in {})", humantime::format_duration(pause));
                    self.source.fail(cause, pause);
                }
            }
            self.source.stop.wait(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    fn run(&self, advanced: &mut bool) -> crate::Result<()> {
        let lease = match self.source.lease() {
            Ok(Some(lease)) => Some(lease),
            Ok(None) => {
                self.source.enter(Phase::Standby, Some("another server is reading it".to_owned()));
                self.source.stop.wait(STANDBY_POLL);
                return Ok(());
            }
            // A lease only saves work: of two readers, one loses each commit.
            Err(error) => {
                tracing::warn!(%error, "reading without a lease");
                None
            }
        };
        if self.source.status().state == Phase::Standby {
            self.source.enter(Phase::Starting, None);
        }
        let is_held = || lease.as_ref().is_none_or(Lease::is_held);
        let mut feed = Feed::open(&self.source, &is_held)?;
        let events_before = self.source.status().events;
        let ended = self.reader.run(&mut feed);
        *advanced = feed.advanced || self.source.status().events > events_before;
        ended
    }
}

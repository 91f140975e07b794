//! What all requests share.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{Semaphore, watch};
use ziplake_engine::health::{Monitor, Overview};
use ziplake_engine::{Engine, Job, LogStore};
use ziplake_sources::Sources;

use crate::args::ServeArgs;
use crate::bodies::Bodies;
use crate::queries::Queries;
use crate::readings::Readings;
use crate::recent_jobs::RecentJobs;
use crate::recorder::Metrics;
use crate::tables::Tables;
use crate::tokens::Tokens;

pub(crate) struct App {
    pub warehouse: Engine,
    /// With `--commit-interval`.
    pub log_store: Option<LogStore>,
    pub args: ServeArgs,
    pub tokens: Tokens,
    pub tables: Arc<Tables>,
    pub bodies: Bodies,
    pub metrics: Arc<Metrics>,
    pub queries: Queries,
    pub jobs: RecentJobs,
    /// Of every table's health.
    pub overviews: Readings<Overview>,
    /// Of whether the catalog and the store answer.
    pub probes: Readings<()>,
    pub turns: Turns,
    pub sources: Sources,
    /// True from the start of a shutdown.
    pub stopping: watch::Sender<bool>,
}

impl App {
    pub fn new(
        warehouse: Engine,
        log_store: Option<LogStore>,
        args: ServeArgs,
        tokens: Tokens,
        sources: Sources,
    ) -> io::Result<App> {
        let metrics = Arc::new(Metrics::new());
        let (mut monitor, probed) = (Monitor::new(&warehouse), warehouse.clone());
        Ok(App {
            overviews: Readings::new(move || monitor.read()),
            probes: Readings::new(move || probed.probe()),
            tables: Arc::new(Tables::new(warehouse.clone())),
            bodies: Bodies::new(&args),
            queries: Queries::new(warehouse.clone(), args.sql_options(), metrics.clone()),
            metrics,
            jobs: RecentJobs::default(),
            turns: Turns::new()?,
            stopping: watch::Sender::new(false),
            warehouse,
            log_store,
            args,
            tokens,
            sources,
        })
    }

    pub fn record_job(&self, job: &Job) {
        self.metrics.job(job);
        self.jobs.record(job);
    }

    pub async fn stopped(&self) {
        // The sender is in `self`, so the wait cannot fail.
        let _ = self.stopping.subscribe().wait_for(|&stopping| stopping).await;
    }
}

/// Bounds the memory and the processors that pushes and large replies take from lookups.
pub(crate) struct Turns {
    pub decode: ThreadPool,
    /// One at a time: each may take the warehouse's whole memory budget, and two that create one table would race.
    pub ingest: Arc<Semaphore>,
    /// For replies in several parts, each of which holds one part until its client has read it.
    pub stream: Arc<Semaphore>,
    /// For parsing and planning SQL, which comes before a query takes its place among `--max-queries`.
    pub plan: Arc<Semaphore>,
}

impl Turns {
    fn new() -> io::Result<Turns> {
        let processors = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let turns = |count| Arc::new(Semaphore::new(count));
        let decode = ThreadPoolBuilder::new().num_threads(processors).thread_name(|_| "ziplake-decode".to_owned());
        // Without a handler, a panic would end the process. Its request gets a 500.
        let decode = decode.panic_handler(drop).build().map_err(io::Error::other)?;
        Ok(Turns { decode, ingest: turns(1), stream: turns(8), plan: turns(4 * processors) })
    }
}

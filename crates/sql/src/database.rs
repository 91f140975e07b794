//! A warehouse that answers SQL: the threads and the limits that all its sessions share.

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use thread_priority::{ThreadPriority, ThreadPriorityValue};
use tokio::runtime::{Handle, Runtime};
use tokio::sync::Semaphore;
use ziplake_engine::Engine;
use ziplake_engine::access::Access;

use crate::catalog::Catalog;
use crate::context::BUILT_IN;
use crate::error::{Error, ErrorKind, Result};
use crate::shapes::Shapes;

/// So many queries may wait for each one that may run.
const WAITING_PER_RUNNING: usize = 8;
/// DataFusion parses, plans and evaluates by recursion. Only the part that is used takes memory.
pub(crate) const STACK_BYTES: usize = 64 << 20;

#[derive(Debug, Clone)]
pub struct Options {
    /// Whether `FROM 'file'` is allowed.
    pub reads_files: bool,
    /// For a query, from its start until its last row is taken. A session may set a shorter one.
    pub timeout: Option<Duration>,
    /// How many queries run at once. Each may take the engine's memory for a job. Lookups by key do not count.
    pub max_queries: NonZeroUsize,
    /// Whether queries give way to the process's other threads.
    pub low_priority: bool,
}

impl Options {
    /// For a user's own process.
    pub fn local() -> Options {
        Options { reads_files: true, timeout: None, max_queries: NonZeroUsize::MIN, low_priority: false }
    }
}

/// Clones share everything.
#[derive(Clone)]
pub struct Database(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub engine: Engine,
    pub options: Options,
    pub threads: Handle,
    /// For the queries that run or wait.
    pub admitted: Arc<Semaphore>,
    pub running: Arc<Semaphore>,
    /// One for each kind of access that has asked, with the change token from just before they were made.
    last_catalogs: Mutex<(String, Vec<Arc<Catalog>>)>,
    shapes: Arc<Shapes>,
    runtime: Option<Runtime>,
}

impl Database {
    pub fn new(engine: Engine, options: Options) -> Result<Database> {
        let (cores, queries) =
            (std::thread::available_parallelism().map_or(1, NonZeroUsize::get), options.max_queries.get());
        // Scans block their threads while they read, which on an object store is most of the time.
        let scans = cores * if engine.lake().store.is_remote() { 4 } else { 1 };
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder
            .worker_threads((scans * queries).min(512) + 1)
            .thread_name("ziplake-sql")
            .thread_stack_size(STACK_BYTES);
        if options.low_priority {
            builder.on_thread_start(lower_priority);
        }
        let runtime = builder.enable_time().build();
        let runtime =
            runtime.map_err(|error| Error::new(ErrorKind::Internal, format!("cannot start threads: {error}")))?;
        // While the first query opens its tables.
        runtime.spawn(async { LazyLock::force(&BUILT_IN) });
        Ok(Database(Arc::new(Shared {
            threads: runtime.handle().clone(),
            admitted: Arc::new(Semaphore::new(
                queries.saturating_mul(1 + WAITING_PER_RUNNING).min(Semaphore::MAX_PERMITS),
            )),
            running: Arc::new(Semaphore::new(queries.min(Semaphore::MAX_PERMITS))),
            last_catalogs: Mutex::default(),
            shapes: Arc::default(),
            runtime: Some(runtime),
            engine,
            options,
        })))
    }
}

impl Shared {
    /// One that has every commit made before the call. While nothing commits, that takes one question to the catalog.
    pub fn catalog(&self, access: &Arc<Access>) -> Result<Arc<Catalog>> {
        let fresh = || Arc::new(Catalog::new(self.engine.clone(), access.clone(), self.shapes.clone()));
        let Some(token) = self.engine.lake().catalog.change_token()? else { return Ok(fresh()) };
        let mut last = self.last_catalogs.lock().unwrap_or_else(PoisonError::into_inner);
        if last.0 != token {
            *last = (token, Vec::new());
        }
        if let Some(known) = last.1.iter().find(|known| known.access == *access) {
            return Ok(known.clone());
        }
        let catalog = fresh();
        last.1.push(catalog.clone());
        Ok(catalog)
    }
}

/// The last handle may be dropped on another runtime's thread, which must not wait.
impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Has the calling thread, and on Linux those that it starts, give way to lookups.
pub fn lower_priority() {
    // On Linux, a niceness of 9.
    let low = ThreadPriorityValue::try_from(25_u8).map_or(ThreadPriority::Min, ThreadPriority::Crossplatform);
    if let Err(error) = low.set_for_current() {
        tracing::debug!(%error, "cannot lower a thread's priority below that of lookups");
    }
}

//! What SQL over HTTP and over PostgreSQL's protocol share: the database, and the account of each query.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use ziplake_engine::Engine;
use ziplake_engine::access::Access;
use ziplake_sql::{Database, Error, ErrorKind, Options, Session};

use crate::recorder::Metrics;

pub(crate) struct Queries {
    engine: Engine,
    options: Options,
    /// It has threads of its own, so it starts with the first session.
    database: Mutex<Option<Database>>,
    metrics: Arc<Metrics>,
}

impl Queries {
    pub fn new(engine: Engine, options: Options, metrics: Arc<Metrics>) -> Queries {
        Queries { engine, options, database: Mutex::default(), metrics }
    }

    pub fn session(&self, access: Arc<Access>) -> Result<Session, Error> {
        let mut database = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        let database = match &mut *database {
            Some(started) => started,
            none => none.insert(Database::new(self.engine.clone(), self.options.clone())?),
        };
        Ok(Session::with_access(database, access))
    }

    pub fn begin(&self, protocol: &'static str) -> Account {
        self.metrics.query_began();
        Account { metrics: self.metrics.clone(), protocol, start: Instant::now(), outcome: "cancelled" }
    }
}

/// Counts a query when it is dropped: as cancelled, unless it was told otherwise.
pub(crate) struct Account {
    metrics: Arc<Metrics>,
    protocol: &'static str,
    start: Instant,
    outcome: &'static str,
}

impl Account {
    pub fn succeeded(&mut self) {
        self.outcome = "ok";
    }

    /// Passes `result` on, and notes its error.
    pub fn check<T>(&mut self, result: Result<T, Error>) -> Result<T, Error> {
        result.inspect_err(|error| self.failed(error))
    }

    pub fn failed(&mut self, error: &Error) {
        use ErrorKind::*;
        // A message may quote the query.
        tracing::debug!(protocol = self.protocol, %error, "a query failed");
        self.outcome = match error.kind {
            Syntax | UnknownTable | UnknownColumn | Invalid | Forbidden | TooComplex => "invalid",
            OutOfMemory => "out_of_memory",
            Busy => "busy",
            TimedOut => "timed_out",
            Cancelled => "cancelled",
            Unavailable | Corrupt | Internal => {
                tracing::warn!(protocol = self.protocol, kind = ?error.kind, "the server could not answer a query");
                "failed"
            }
        };
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.metrics.query_ended(self.protocol, self.outcome, self.start.elapsed().as_secs_f64());
    }
}

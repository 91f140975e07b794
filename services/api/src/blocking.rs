//! Keeps work that may block off the async threads.

use std::sync::Arc;

use rayon::ThreadPool;
use tokio::sync::{Semaphore, oneshot};
use ziplake_sql::lower_priority;

use crate::failure::{Failure, Reply};

/// Runs work that reads or writes files off the async threads, within the request's span.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Reply<T> + Send + 'static) -> Reply<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await.map_err(Failure::internal)?
}

/// As [`blocking`], once one of the turns is free. The work keeps its turn even if the client hangs up.
pub(crate) async fn in_turn<T: Send + 'static>(
    turns: &Arc<Semaphore>,
    work: impl FnOnce() -> Reply<T> + Send + 'static,
) -> Reply<T> {
    let turn = turns.clone().acquire_owned().await.map_err(Failure::internal)?;
    blocking(move || {
        let _turn = turn;
        work()
    })
    .await
}

/// As [`in_turn`], with a turn for each thread of `pool`. Those go from one piece of work to the next without waiting
/// for the async threads, which matters where there are thousands a second.
pub(crate) async fn on_pool<T: Send + 'static>(
    pool: &ThreadPool,
    work: impl FnOnce() -> Reply<T> + Send + 'static,
) -> Reply<T> {
    let (span, (sender, outcome)) = (tracing::Span::current(), oneshot::channel());
    pool.spawn(move || {
        if !sender.is_closed() {
            _ = sender.send(span.in_scope(work));
        }
    });
    outcome.await.map_err(Failure::internal)?
}

/// Runs long work on a thread that gives way to lookups and small pushes. A thread cannot get its priority back, so it
/// is a new one.
pub(crate) fn at_low_priority<T: Send>(work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    let span = tracing::Span::current();
    let lowered = || {
        lower_priority();
        span.in_scope(work)
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("ziplake-bulk".to_owned()).spawn_scoped(scope, lowered)?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

//! Drives the schedule with real time and real threads.

use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use ziplake_engine::schedule::{Outcome, Schedule, Task};

use crate::leases::show_presence;
use crate::task::Runner;
use crate::watch::{self, News};

enum Event {
    News(News),
    Finished(Task, Result<Outcome, String>),
    Stop,
}

/// Returns when the stop flag is set and every thread that it started has ended.
pub(crate) fn run(runner: &Runner, concurrency: usize) {
    let (sender, events) = mpsc::channel();
    // `events` outlives every sender, so a send cannot fail.
    let send = &|event| drop(sender.send(event));
    let mut schedule = Schedule::new(concurrency);
    let started = Instant::now();

    thread::scope(|scope| {
        scope.spawn(|| show_presence(&runner.warehouse, &runner.stop));
        scope.spawn(|| {
            watch::run(&runner.warehouse, &runner.stop, |news| send(Event::News(news)));
            send(Event::Stop);
        });
        loop {
            while let Some(task) = schedule.start(started.elapsed()) {
                let own = task.clone();
                let work = move || send(Event::Finished(own.clone(), runner.run(&own)));
                if let Err(error) = thread::Builder::new().name("ziplake-worker".into()).spawn_scoped(scope, work) {
                    send(Event::Finished(task, Err(error.to_string())));
                }
            }
            let patience = schedule.wake().map_or(Duration::MAX, |at| at.saturating_sub(started.elapsed()));
            match events.recv_timeout(patience) {
                _ if runner.stop.load(Ordering::Relaxed) => break,
                Ok(Event::News(News::Recovered)) => schedule.forgive(),
                Ok(Event::News(News::Tokens(tokens))) => {
                    runner.forget_all_but(|table| tokens.contains_key(table));
                    schedule.observe(&tokens, started.elapsed());
                }
                Ok(Event::Finished(task, result)) => {
                    if let Some((error, pause)) = finish(&mut schedule, &task, result, started.elapsed()) {
                        // The store may be what has failed, and must not hold up the schedule.
                        let (failures, job) = (runner.warehouse.failures(), task.kind.to_string());
                        let record = move || failures.record(&task.table, &job, &error, pause);
                        drop(thread::Builder::new().name("ziplake-worker".into()).spawn_scoped(scope, record));
                    }
                }
                Ok(Event::Stop) => break,
                Err(_) => {}
            }
        }
    });
}

/// After a failure, gives its error and the pause before the next try.
fn finish(
    schedule: &mut Schedule,
    task: &Task,
    result: Result<Outcome, String>,
    now: Duration,
) -> Option<(String, Duration)> {
    let outcome = *result.as_ref().unwrap_or(&Outcome::Failed);
    // A task on a table that has been dropped is bound to fail, and gets no retry to announce.
    let (pause, error) = schedule.finish(task, outcome, now).zip(result.err())?;
    tracing::error!(table = task.table, error, retry_seconds = pause.as_secs(), "{} failed", task.kind);
    Some((error, pause))
}

//! Notices commits: at once those of this process and those that the catalog announces, others by asking it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use ziplake_engine::{Engine, Versions};

const POLL: Duration = Duration::from_millis(250);
/// A burst of commits costs one catalog query for each such span, not one for each commit.
const GATHER: Duration = Duration::from_millis(20);
/// Or for so many times as long as the query takes, as it may with many tables.
const REST_FACTOR: u32 = 10;
/// A cause whose text differs each time, as by a request's id, does not flood the log.
const WARNING_PAUSE: Duration = Duration::from_secs(10);

pub(crate) enum News {
    /// Every table's token, as one has changed.
    Tokens(Versions),
    /// The catalog answers again.
    Recovered,
}

/// Reports until `stop` is set.
pub(crate) fn run(warehouse: &Engine, stop: &AtomicBool, mut report: impl FnMut(News)) {
    let mut known = Versions::default();
    let mut commits = 0;
    // The last warning of an outage. Its first cause may be no more than a broken connection, so a new one is told too.
    let mut warned: Option<(String, Instant)> = None;
    while !stop.load(Ordering::Relaxed) {
        let (began, tokens) = (Instant::now(), warehouse.commit_versions());
        let pause = (began.elapsed() * REST_FACTOR).clamp(GATHER, POLL);
        match &tokens {
            Ok(_) if warned.take().is_some() => {
                tracing::info!("the catalog answers again");
                report(News::Recovered);
            }
            Ok(_) => {}
            Err(error) => {
                let error = error.to_string();
                if warned.as_ref().is_none_or(|(cause, at)| *cause != error && at.elapsed() >= WARNING_PAUSE) {
                    tracing::warn!(error, "cannot read the catalog; retrying");
                    warned = Some((error, Instant::now()));
                }
            }
        }
        if let Ok(tokens) = tokens {
            // While nothing commits they are one allocation, which `Arc` compares in no time.
            if std::mem::replace(&mut known, tokens.clone()) != tokens {
                report(News::Tokens(tokens));
            }
        }
        thread::sleep(pause);
        commits = warehouse.await_commit(commits, POLL - pause);
    }
}

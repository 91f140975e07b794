//! Notices commits: this process's at once, other processes' by asking the catalog.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use ziplake::Warehouse;

const POLL: Duration = Duration::from_millis(250);
/// A burst of commits in this process costs one catalog query for each such span, not one for each commit.
const GATHER: Duration = Duration::from_millis(20);

/// Reports every table's token whenever any has changed, until `stop` is set.
pub(crate) fn run(warehouse: &Warehouse, stop: &AtomicBool, mut report: impl FnMut(BTreeMap<String, String>)) {
    let mut known = BTreeMap::new();
    let mut commits = 0;
    let mut reachable = true;
    while !stop.load(Ordering::Relaxed) {
        let tokens = warehouse.versions();
        match &tokens {
            Ok(_) if !reachable => tracing::info!("the catalog answers again"),
            Err(error) if reachable => tracing::warn!(error = error.to_string(), "cannot read the catalog; retrying"),
            _ => {}
        }
        reachable = tokens.is_ok();
        if let Some(tokens) = tokens.ok().filter(|tokens| *tokens != known) {
            known.clone_from(&tokens);
            report(tokens);
        }
        thread::sleep(GATHER);
        commits = warehouse.await_commit(commits, POLL - GATHER);
    }
}

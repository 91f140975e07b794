//! Notices commits cheaply: the tables are listed again only when the catalog says that one has changed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use ziplake_lake::{Lake, Result};
use ziplake_table::{LOG_SUFFIX, REJECTS_SUFFIX, View};

/// For each zipper table, a token that changes with every commit to its log or history.
pub type Versions = Arc<BTreeMap<String, String>>;

/// Stands between the pointers in a token and what it says of the log store.
const LOG_STORE: &str = " unflushed=";

#[derive(Clone, Default)]
pub(crate) struct Listing {
    /// These also change with each push that the log store takes.
    pub of_events: Versions,
    /// These only tell whether it holds any.
    pub of_commits: Versions,
}

/// The last listing, with the catalog's change token from just before it.
#[derive(Default)]
pub(crate) struct LastListing(Mutex<Option<(String, Listing)>>);

impl LastListing {
    pub fn current(&self, lake: &Lake) -> Result<Listing> {
        let last = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(token) = lake.catalog.change_token()? else { return list(lake) };
        if let Some((_, listing)) = last().as_ref().filter(|(known, _)| *known == token) {
            return Ok(listing.clone());
        }
        let listing = list(lake)?;
        *last() = Some((token, listing.clone()));
        Ok(listing)
    }
}

fn list(lake: &Lake) -> Result<Listing> {
    // In this order: what a flush takes from the log store in between shows in the pointers.
    let stored = lake.catalog.log_store().map(|rows| rows.last_arrivals()).transpose()?.unwrap_or_default();
    let pointers = lake.catalog.poll(LOG_SUFFIX)?;
    let (mut of_events, mut of_commits) = (BTreeMap::new(), BTreeMap::new());
    for (name, history) in &pointers {
        let log = name.with_suffix(LOG_SUFFIX);
        let Some(commits) = pointers.get(&log).map(|log| format!("{history} {log}")) else { continue };
        let (exact, rough) = match stored.get(&log) {
            Some(last) => (format!("{commits}{LOG_STORE}{last}"), format!("{commits}{LOG_STORE}some")),
            None => (commits.clone(), commits),
        };
        of_events.insert(name.to_string(), exact);
        // A worker looks after the rejects too, which may commit alone.
        let rejects = pointers.get(&name.with_suffix(REJECTS_SUFFIX)).map_or("", String::as_str);
        of_commits.insert(name.to_string(), rough + rejects);
    }
    Ok(Listing { of_events: Arc::new(of_events), of_commits: Arc::new(of_commits) })
}

/// Whether a state is known to have all that a token of [`Listing::of_events`] stands for.
pub(crate) fn has_reached(state: &View, token: &str) -> bool {
    let (commits, last) =
        token.split_once(LOG_STORE).map_or((token, None), |(commits, last)| (commits, last.parse().ok()));
    let zipper = state.zipper();
    commits == format!("{} {}", zipper.history.pointer, zipper.log.pointer) && last <= state.unflushed().last_arrival()
}

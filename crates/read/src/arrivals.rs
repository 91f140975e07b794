//! When each of a key's changes reached the log, and whether it came late.

use std::collections::HashMap;

use itertools::Itertools;
use ziplake_history::event::{Events, commit_of};
use ziplake_history::{Instant, Keys};
use ziplake_lake::Result;
use ziplake_table::{Side, View};

use crate::fetch::fetch_rows;

/// How the event that settled one instant of a key's history reached the log.
#[derive(Debug, Clone, Copy, Default)]
pub struct Arrival {
    /// In microseconds. None for an event of format version 1.
    pub committed: Option<i64>,
    /// Whether an earlier commit had brought an event of the key with a later time.
    pub is_late: bool,
}

struct Event {
    arrival: i64,
    committed: Option<i64>,
    time: i64,
}

/// For each instant at which the one key in `key` has an event. Of repeats, the first to arrive counts.
pub fn arrivals(view: &View, key: &Keys) -> Result<HashMap<Instant, Arrival>> {
    let mut events = Vec::new();
    for batch in fetch_rows(view, &view.files(Side::Log).iter().collect_vec(), key, |_, _| true)? {
        let stored = Events::of(&batch)?;
        events.extend((0..batch.num_rows()).map(|row| Event {
            arrival: stored.arrivals.value(row),
            committed: stored.committed(row),
            time: stored.times.value(row),
        }));
    }
    events.retain(|event| view.known_time().is_none_or(|known| event.committed <= Some(known)));
    events.sort_unstable_by_key(|event| event.arrival);

    let (mut by_instant, mut latest_before) = (HashMap::<Instant, (i64, Arrival)>::new(), None);
    // Pushes in the log store arrive under one commit, but have commit times of their own.
    let commit = |event: &Event| (commit_of(event.arrival), event.committed);
    for together in events.chunk_by(|one, other| commit(one) == commit(other)) {
        for &Event { committed, time, .. } in together {
            let noted = (time, Arrival { committed, is_late: Some(time) < latest_before });
            let known = by_instant.entry(view.zipper().rules.instant(time)).or_insert(noted);
            // Where an instant is a day, its last event settles it.
            if time > known.0 {
                *known = noted;
            }
        }
        latest_before = latest_before.max(together.iter().map(|event| event.time).max());
    }
    Ok(by_instant.into_iter().map(|(instant, (_, arrival))| (instant, arrival)).collect())
}

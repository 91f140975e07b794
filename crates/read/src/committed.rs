//! When each event was committed, for as long as the event is kept.
//!
//! A snapshot's time is lost when it expires, so each kind of file has another witness:
//!
//! - An append's manifest entry names its snapshot for good, and ziplake's snapshot ids hold their time.
//! - For another engine's commit, a property of the log takes the time over before the first zip or expiry.
//! - A compaction stores each event's time in `_event_committed`.

use arrow::array::{Int64Array, TimestampMicrosecondArray};
use arrow::datatypes::TimestampMicrosecondType;
use ziplake_history::event::{ARRIVAL_ID, COMMITTED_ID, UTC};
use ziplake_lake::file::Role;
use ziplake_lake::{Result, Table, time_of_snapshot_id};
use ziplake_table::{TableFile, View, property};

/// In microseconds. Null for what was stored in format version 1, which counts as known from the start.
///
/// `arrivals` and `stored` are two columns of some rows, as the file has them.
pub(crate) fn commit_times(
    view: &View,
    file: &TableFile,
    arrivals: &Int64Array,
    stored: &TimestampMicrosecondArray,
) -> TimestampMicrosecondArray {
    let times = match file.role {
        Role::Append => {
            let committed = append_time(file);
            stored.unary::<_, TimestampMicrosecondType>(|_| committed)
        }
        // A row with an arrival is one of ours that the other engine has compacted.
        Role::Foreign => {
            let committed = Some(foreign_commit_time(view, file));
            let rows = arrivals.iter().zip(stored);
            rows.map(|(arrival, stored)| if arrival.is_some() { stored } else { committed }).collect()
        }
        _ => stored.clone(),
    };
    times.with_timezone(UTC)
}

/// Bounds on the commit times of a file, from its manifest entry. `i64::MIN` stands for the start.
pub fn commit_span(view: &View, file: &TableFile) -> (i64, i64) {
    let entry = file.entry();
    let stored = entry.span(COMMITTED_ID);
    match (file.role, stored) {
        (Role::Foreign, _) => {
            let committed = foreign_commit_time(view, file);
            match entry.nulls(ARRIVAL_ID) == Some(entry.rows()) {
                true => (committed, committed),
                false => (i64::MIN, stored.map_or(committed, |(_, last)| last.max(committed))),
            }
        }
        (_, None) => (i64::MIN, i64::MIN),
        (role, Some(stored)) => {
            let (first, last) = if role == Role::Append { (append_time(file), append_time(file)) } else { stored };
            (if entry.nulls(COMMITTED_ID) == Some(0) { first } else { i64::MIN }, last)
        }
    }
}

fn append_time(file: &TableFile) -> i64 {
    time_of_snapshot_id(file.entry().snapshot_id) * 1000
}

/// The last time at which one of the log's expired events may have been committed, in microseconds.
pub fn last_expired_commit(log: &Table) -> Result<Option<i64>> {
    let Some(horizon) = log.text(property::EXPIRED) else { return Ok(None) };
    let recorded = log.text(property::EXPIRED_COMMIT).and_then(|text| text.split_once(':'));
    if let Some(time) = recorded.filter(|&(other, _)| other == horizon).and_then(|(_, time)| time.parse().ok()) {
        return Ok(Some(time));
    }
    // A release that kept no record moved the horizon. No event from before it was taken after the log was frozen.
    let frozen_commit = log.property(property::FROZEN_SEQUENCE)?.unwrap_or(i64::MAX);
    Ok(Some(from_snapshots(log, frozen_commit).saturating_mul(1000)))
}

/// When another engine committed a file, in microseconds.
pub(crate) fn foreign_commit_time(view: &View, file: &TableFile) -> i64 {
    let (log, commit) = (&view.zipper().log, file.live.sequence());
    let recorded = recorded(log).find(|&(other, _)| other == commit).map(|(_, time)| time);
    recorded.unwrap_or_else(|| from_snapshots(log, commit)).saturating_mul(1000)
}

/// Commits by their sequence numbers, each with its time in milliseconds.
pub fn recorded(log: &Table) -> impl Iterator<Item = (i64, i64)> {
    let pairs = property::list(log.text(property::FOREIGN_COMMITS)).filter_map(|pair| pair.split_once(':'));
    pairs.filter_map(|(commit, time)| Some((commit.parse().ok()?, time.parse().ok()?)))
}

/// The time of a commit's snapshot or, if another engine has expired that, the soonest after it that is known.
pub fn from_snapshots(log: &Table, commit: i64) -> i64 {
    let later = log.metadata.snapshots().filter(|snapshot| snapshot.sequence_number() >= commit);
    later.map(|snapshot| snapshot.timestamp_ms()).min().unwrap_or(log.metadata.last_updated_ms())
}

/// When the oldest event that waits for a zip was committed, in microseconds. None if there is none.
pub fn pending_since(view: &View) -> Option<i64> {
    let log = &view.zipper().log;
    let since = |file: &TableFile| match commit_span(view, file) {
        // A history that is to be made again has waited since that was asked for, not since its events came.
        _ if view.zipper().stale => log.metadata.last_updated_ms().saturating_mul(1000),
        (i64::MIN, _) => from_snapshots(log, file.live.sequence()).saturating_mul(1000),
        (first, _) => first,
    };
    view.pending().iter().map(since).min()
}

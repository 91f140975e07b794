//! When a worker zips.
//!
//! A zip of a few scattered keys reads most pages of the open versions, as one of many keys does. Reads see pending events
//! anyway, so under a stream zips are spaced by what the last one cost.

use std::time::Duration;

use iceberg::spec::{Operation, SnapshotRef};
use itertools::Itertools;
use ziplake_lake::catalog::log_store::FLUSHED;
use ziplake_table::{View, ZipTiming, property};

/// The pause after a zip, as a multiple of the time that it took.
const REST_FACTOR: i64 = 50;
/// The least pause in an object store, where a zip and the jobs that follow it make some thirty requests.
const REMOTE_REST_MS: i64 = 30_000;
/// Commits that are further apart are no stream.
const LONGEST_GAP_MS: i64 = 10_000;
/// So many events keep a zip busy by themselves, and gain little from waiting for more.
const MANY_EVENTS: u64 = 100_000;
/// A process that makes one lookup opens a file for each pending commit.
const MANY_COMMITS: usize = 250;

/// What is pending, and how it came. Times are in milliseconds.
#[derive(Debug, Clone, Copy, Default)]
struct Waiting {
    commits: usize,
    events: u64,
    bytes: u64,
    first_commit: i64,
    last_commit: i64,
    /// The usual time between two commits; 0 if they are no stream.
    gap: i64,
    /// Whether the log store shows that more is to come.
    is_growing: bool,
    /// The end of the pause after the last zip.
    rested: i64,
}

/// How long the pending events should still wait.
pub(crate) fn time_until_zip(view: &View, timing: ZipTiming, now_ms: i64) -> Duration {
    let due = Waiting::of(view, now_ms).map_or(now_ms, |backlog| backlog.due(timing));
    Duration::from_millis(due.saturating_sub(now_ms).try_into().unwrap_or(0))
}

impl Waiting {
    /// None if there is none, or even its last snapshot has expired.
    fn of(view: &View, now_ms: i64) -> Option<Waiting> {
        let (zipper, pending) = (view.zipper(), view.pending_in_log());
        let snapshots = &zipper.log.metadata;
        let [first, last] = [pending.first()?, pending.last()?].map(|file| file.entry().snapshot_id);
        // A clock that is ahead must not hold the zip back.
        let time = |id| Some(snapshots.snapshot_by_id(id)?.timestamp_ms().min(now_ms));
        let first_commit = time(first).or_else(|| zipper.log.ancestry().last().map(|oldest| oldest.timestamp_ms()))?;

        let zip_time = |zip: &SnapshotRef| {
            let took: u32 = zip.summary().additional_properties.get(property::ZIP_MILLIS)?.parse().ok()?;
            Some((zip.timestamp_ms(), i64::from(took)))
        };
        let least_rest = if view.reader.lake.store.is_remote() { REMOTE_REST_MS } else { 0 };
        let last_zip = zipper.history.ancestry().find_map(zip_time).filter(|_| !zipper.stale);
        Some(Waiting {
            commits: pending.chunk_by(|a, b| a.live.sequence() == b.live.sequence()).count(),
            events: pending.iter().map(|file| file.entry().rows()).sum(),
            bytes: pending.iter().map(|file| file.entry().bytes()).sum(),
            first_commit,
            last_commit: time(last)?,
            gap: usual_gap(view),
            is_growing: view.unflushed().arrivals.is_some(),
            rested: last_zip.map_or(0, |(ended, took)| ended.saturating_add(least_rest.max(took * REST_FACTOR))),
        })
    }

    fn due(&self, timing: ZipTiming) -> i64 {
        let after = |time: i64, wait: Duration| time.saturating_add(wait.as_millis().try_into().unwrap_or(i64::MAX));
        if self.bytes >= timing.bytes {
            return self.first_commit;
        }
        let ready =
            if self.commits >= timing.commits { self.first_commit } else { after(self.first_commit, timing.delay) };
        if self.events >= MANY_EVENTS || self.commits >= MANY_COMMITS {
            return ready;
        }
        let paused = after(self.last_commit, timing.delay).max(self.last_commit + 2 * self.gap);
        let paused = if self.is_growing { i64::MAX } else { paused };
        ready.max(self.rested.min(paused).min(after(self.first_commit, timing.max_delay)))
    }
}

/// The middle one of the last few times between appends. After a flush it is the log store that tells of the stream.
fn usual_gap(view: &View) -> i64 {
    let appends = view.zipper().log.ancestry().filter(|commit| commit.summary().operation == Operation::Append);
    let appends = appends.take_while(|commit| !commit.summary().additional_properties.contains_key(FLUSHED));
    let times = appends.take(6).map(|commit| commit.timestamp_ms());
    let gaps = times.tuple_windows().map(|(later, earlier)| later - earlier);
    let gaps = gaps.take_while(|gap| (0..=LONGEST_GAP_MS).contains(gap)).sorted().collect_vec();
    gaps.get(gaps.len() / 2).copied().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMING: ZipTiming =
        ZipTiming { commits: 16, bytes: 32 << 20, delay: Duration::from_secs(1), max_delay: Duration::from_secs(60) };
    /// Ten commits a second for five seconds, after a zip that calls for a rest of twenty.
    const STREAM: Waiting = Waiting {
        commits: 50,
        events: 2500,
        bytes: 1 << 20,
        first_commit: 0,
        last_commit: 5_000,
        gap: 100,
        is_growing: false,
        rested: 20_000,
    };

    #[test]
    fn a_costly_zip_waits_for_its_rest_or_for_a_pause_in_the_stream() {
        assert_eq!(STREAM.due(TIMING), 6_000);
        assert_eq!(Waiting { last_commit: 19_900, ..STREAM }.due(TIMING), 20_000);
        assert_eq!(Waiting { gap: 3_000, ..STREAM }.due(TIMING), 11_000);
        assert_eq!(Waiting { is_growing: true, ..STREAM }.due(TIMING), 20_000);
    }

    #[test]
    fn no_event_waits_beyond_the_longest_delay() {
        let costly = Waiting { is_growing: true, rested: 500_000, ..STREAM };
        assert_eq!(costly.due(TIMING), 60_000);
        assert_eq!(costly.due(ZipTiming { max_delay: Duration::ZERO, ..TIMING }), 0);
    }

    #[test]
    fn a_cheap_zip_or_a_large_backlog_does_not_wait() {
        assert_eq!(Waiting { rested: 0, commits: 1, ..STREAM }.due(TIMING), 1_000);
        assert_eq!(Waiting { events: MANY_EVENTS, ..STREAM }.due(TIMING), 0);
        assert_eq!(Waiting { commits: MANY_COMMITS, ..STREAM }.due(TIMING), 0);
        assert_eq!(Waiting { commits: 1, bytes: TIMING.bytes, ..STREAM }.due(TIMING), 0);
    }
}

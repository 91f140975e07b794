//! Expires tags and branches by age, then the snapshots that the others do not keep, by age and by count. Their files go
//! to the trash.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use iceberg::TableUpdate;
use iceberg::spec::{MAIN_BRANCH, SnapshotReference, SnapshotRetention};
use itertools::Itertools;
use ziplake_lake::{Change, Error, Result, Staging, Table};
use ziplake_table::settings::STREAM_READERS_TIME_MS;
use ziplake_table::{Expiry, Reader, View, property, reachable};
use ziplake_wording::option_with;
use ziplake_write::record_foreign_commits;

use crate::garbage;
use crate::job::{Job, Task, counted};

/// What is due to expire.
struct Due {
    references: Vec<String>,
    snapshots: Vec<i64>,
    /// The latest time at which a read of one of the snapshots can have begun.
    last_read_ms: Option<i64>,
}

/// For each snapshot, when it stopped being current. Its age counts from then, so that a reader who began on it
/// has had the whole age to finish.
fn left_at(table: &Table) -> HashMap<i64, i64> {
    let mut left: HashMap<_, _> =
        table.metadata.snapshots().map(|snapshot| (snapshot.snapshot_id(), snapshot.timestamp_ms())).collect();
    let children =
        table.metadata.snapshots().filter_map(|child| Some((child.parent_snapshot_id()?, child.timestamp_ms())));
    let in_log = table.metadata.history().iter().tuple_windows().map(|(old, new)| (old.snapshot_id, new.timestamp_ms));
    for (snapshot, time) in children.chain(in_log) {
        left.entry(snapshot).and_modify(|left| *left = time.max(*left));
    }
    left
}

/// The last time at which a tag or branch is kept, if it has one. Its age is that of its snapshot.
fn end_of(expiry: &Expiry, table: &Table, name: &str, reference: &SnapshotReference) -> Option<i64> {
    let (SnapshotRetention::Tag { max_ref_age_ms } | SnapshotRetention::Branch { max_ref_age_ms, .. }) =
        reference.retention;
    let age = max_ref_age_ms.or(expiry.max_ref_age_ms).filter(|_| name != MAIN_BRANCH)?;
    Some(table.metadata.snapshot_by_id(reference.snapshot_id)?.timestamp_ms().saturating_add(age))
}

fn choose(expiry: &Expiry, table: &Table, now_ms: i64) -> Result<Due> {
    // While deletion is paused, nothing grows old. Snapshots beyond the cap still go, and their files wait in the trash:
    // each commit writes all snapshots again, so keeping them would take space as the square of the commits.
    let now_ms = if garbage::is_enabled(table) { now_ms } else { 0 };
    let mut references = table.references()?;
    let ended =
        references.extract_if(|name, reference| end_of(expiry, table, name, reference).is_some_and(|end| end < now_ms));
    let ended = ended.map(|(name, _)| name).sorted().collect_vec();
    let (snapshots, left): (Vec<_>, Vec<_>) = expiring_snapshots(expiry, table, references, now_ms).into_iter().unzip();
    // A tag or branch could be read until now, however old its snapshot is.
    let last_read_ms = left.into_iter().max().map(|left| if ended.is_empty() { left } else { now_ms });
    Ok(Due { references: ended, snapshots, last_read_ms })
}

/// The snapshots that expire if these tags and branches stay, each with the time at which it was left.
fn expiring_snapshots(
    expiry: &Expiry,
    table: &Table,
    references: HashMap<String, SnapshotReference>,
    now_ms: i64,
) -> Vec<(i64, i64)> {
    let (metadata, left) = (&table.metadata, left_at(table));
    // A quarter more are let in first, so that not every commit brings an expiry.
    let crowded = table.ancestry().count() > expiry.max_snapshots.saturating_add(expiry.max_snapshots / 4);
    let is_old = |snapshot: i64, age: i64| now_ms - left[&snapshot] >= age;
    let (mut kept, mut on_branch) = (HashSet::new(), HashSet::new());
    for (name, reference) in references {
        kept.insert(reference.snapshot_id);
        let SnapshotRetention::Branch { min_snapshots_to_keep, max_snapshot_age_ms, .. } = reference.retention else {
            continue;
        };
        let least = min_snapshots_to_keep.map_or(expiry.min_snapshots, |least| least as usize);
        let most = if crowded && name == MAIN_BRANCH { expiry.max_snapshots } else { usize::MAX };
        let parent = |&snapshot: &i64| metadata.snapshot_by_id(snapshot)?.parent_snapshot_id();
        let line = std::iter::successors(Some(reference.snapshot_id), parent)
            .take_while(|snapshot| left.contains_key(snapshot));
        for (depth, snapshot) in line.take(left.len()).enumerate() {
            on_branch.insert(snapshot);
            if depth < least || depth < most && !is_old(snapshot, max_snapshot_age_ms.unwrap_or(expiry.max_age_ms)) {
                kept.insert(snapshot);
            }
        }
    }
    let goes = |snapshot: &i64| {
        !kept.contains(snapshot) && (on_branch.contains(snapshot) || is_old(*snapshot, expiry.max_age_ms))
    };
    left.iter().filter(|(snapshot, _)| goes(snapshot)).map(|(&snapshot, &left)| (snapshot, left)).collect()
}

/// How soon the next snapshot, tag or branch may be old enough.
pub(crate) fn next(expiry: &Expiry, table: &Table, now_ms: i64) -> Option<Duration> {
    let (mut left, references) = (left_at(table), table.references().unwrap_or_default());
    left.retain(|&snapshot, _| Some(snapshot) != table.metadata.current_snapshot_id());
    let own_ages = references.values().filter_map(|reference| match reference.retention {
        SnapshotRetention::Branch { max_snapshot_age_ms, .. } => max_snapshot_age_ms,
        SnapshotRetention::Tag { .. } => None,
    });
    let ages = own_ages.chain([expiry.max_age_ms]).cartesian_product(left.values());
    let of_snapshots = ages.map(|(age, left)| left.saturating_add(age));
    let of_references = references.iter().filter_map(|(name, reference)| end_of(expiry, table, name, reference));
    let waits = of_snapshots.chain(of_references).filter_map(|end| u64::try_from(end.saturating_sub(now_ms)).ok());
    waits.min().map(|wait| Duration::from_millis(wait + 1))
}

fn describe(expiry: &Expiry, due: &Due) -> String {
    let snapshots = format!(
        "{} older than {}, or beyond the latest {}",
        counted(due.snapshots.len(), "snapshot"),
        humantime::format_duration(Duration::from_millis(expiry.max_age_ms as u64)),
        expiry.max_snapshots
    );
    let references = format!("{} past max-ref-age-ms", counted(due.references.len(), "ref"));
    [(due.references.len(), references), (due.snapshots.len(), snapshots)]
        .into_iter()
        .filter_map(|(count, text)| (count > 0).then_some(text))
        .join("; ")
}

/// Says so, once in a while, if the cap on their number leaves a log too few snapshots for another engine's stream.
fn warn_of_short_log(reader: &Reader, log: &Table, expiry: &Expiry, kept_ms: i64) -> Result<()> {
    const PAUSE: Duration = Duration::from_secs(3600);
    if kept_ms >= STREAM_READERS_TIME_MS.min(expiry.max_age_ms) {
        return Ok(());
    }
    let warn = || {
        tracing::warn!(
            table = %log.name,
            "the latest {} snapshots cover only {} s, so a Flink or Spark stream that falls further behind fails; \
             commit less often with {}, or raise {}",
            expiry.max_snapshots,
            kept_ms / 1000,
            option_with("commit-interval", "10s"),
            property::MAX_SNAPSHOTS,
        );
        Ok(())
    };
    reader.memo.get("the warning of a short log", PAUSE, &*reader.lake.clock, warn).map(drop)
}

/// A worker, which is `patient`, also warns if too few snapshots are left.
pub(crate) fn task(view: &View, table: &Table, now_ms: i64, patient: bool) -> Result<Option<Task>> {
    let is_log = table.name == view.zipper().log.name;
    let expiry = Expiry::of(table)?;
    let due = choose(&expiry, table, now_ms)?;
    if due.references.is_empty() && due.snapshots.is_empty() {
        return Ok(None);
    }
    if let Some(last_read) = due.last_read_ms.filter(|_| patient && is_log && due.references.is_empty()) {
        warn_of_short_log(&view.reader, table, &expiry, now_ms - last_read)?;
    }
    let (reason, planned) = (describe(&expiry, &due), table.clone());
    let run = move |view: &View, _: &mut Job| {
        let lake = &view.reader.lake;
        if is_log {
            record_foreign_commits(view)?;
        }
        expire(&view.reader, &lake.reload(&planned)?, &expiry, now_ms)?;
        Ok(true)
    };
    Ok(Some(Task::new(Job::new("expire", table, reason), run)))
}

/// Finding the files that are let go reads every snapshot, so it is done before the commit's turn, which appends wait
/// for. Later commits only add snapshots. If another has removed one or moved a tag, the work starts again.
fn expire(reader: &Reader, planned: &Table, expiry: &Expiry, now_ms: i64) -> Result<()> {
    let lake = &reader.lake;
    let Due { references, snapshots, last_read_ms } = choose(expiry, planned, now_ms)?;
    let staging = Staging::new(lake, planned);
    let updates = |table: &Table| {
        let references = references.iter().map(|name| TableUpdate::RemoveSnapshotRef { ref_name: name.clone() });
        references.chain(if snapshots.is_empty() { Vec::new() } else { table.removal(snapshots.clone()) }).collect_vec()
    };
    if let Some(last_read) = last_read_ms {
        let still_used = reachable::all(lake, &planned.with_updates(&updates(planned))?)?;
        let released = reachable::of_snapshots(lake, planned)?.into_iter().filter(|path| !still_used.contains(path));
        garbage::put_in_trash(reader, &staging, released, last_read + expiry.readers_time_ms())?;
    }
    staging.commit(|table| {
        let is_still_due = || {
            let due = choose(expiry, table, now_ms)?;
            let has_all =
                planned.metadata.snapshots().all(|old| table.metadata.snapshot_by_id(old.snapshot_id()).is_some());
            let due_snapshots: HashSet<i64> = due.snapshots.into_iter().collect();
            Ok::<_, Error>(
                has_all && due.references == references && snapshots.iter().all(|id| due_snapshots.contains(id)),
            )
        };
        match table.pointer == planned.pointer || is_still_due()? {
            true => Ok(Change { updates: updates(table), ..Change::default() }),
            false => Err(Error::Conflict(format!("the snapshots of {} changed during their expiry", table.name))),
        }
    })?;
    Ok(())
}

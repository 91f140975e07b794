//! Deletes the files that a table no longer needs. docs/internals/commits.md says why none in use can be among them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use uuid::Uuid;
use ziplake_lake::{Change, FileId, Lake, Part, RESTARTED, Result, Staging, Table, grace};
use ziplake_table::trash::{self, TRASH, listed};
use ziplake_table::{Expiry, Reader, View, reachable};

use crate::job::{Job, Task, counted};

/// Changed before orphans are deleted.
const SWEEP: &str = "ziplake.state.sweep";
/// How many files are deleted between two looks at whether to stop.
const BATCH: usize = 1000;

/// Iceberg's switch for tables that share their files with others.
pub(crate) fn is_enabled(table: &Table) -> bool {
    table.text("gc.enabled") != Some("false")
}

pub(crate) fn put_in_trash(
    reader: &Reader,
    staging: &Staging,
    mut paths: impl Iterator<Item = String>,
    due_ms: i64,
) -> Result<()> {
    let list = staging.claim(&format!("{TRASH}/{due_ms}-{}.txt", Uuid::new_v4()));
    reader.lake.store.write(vec![(list, paths.join("\n").into())])?;
    if first_due(reader, &staging.table)?.is_none_or(|first| due_ms < first) {
        reader.memo.forget(&staging.table.path(TRASH));
    }
    Ok(())
}

/// The time at which the first list in the trash is due. Lists that other processes have just put there may be missed.
fn first_due(reader: &Reader, table: &Table) -> Result<Option<i64>> {
    let list = || Ok(trash::lists(&reader.lake, table)?.into_iter().map(|(due, _)| due).min());
    Ok(*reader.listing(&table.path(TRASH), list)?)
}

/// How soon the next list in the trash is due.
pub(crate) fn next(reader: &Reader, table: &Table, now_ms: i64) -> Result<Option<Duration>> {
    let soonest = first_due(reader, table)?.filter(|_| is_enabled(table));
    Ok(soonest.map(|due| Duration::from_millis((due - now_ms).max(1000) as u64)))
}

/// A table that is made anew lets go of all its files at once, and they are on no list.
fn may_have_former_readers(table: &Table, now_ms: i64) -> Result<bool> {
    let readers_time_ms = Expiry::of(table)?.readers_time_ms();
    Ok(table.property::<i64>(RESTARTED)?.is_some_and(|restarted| now_ms - restarted / 1000 <= readers_time_ms))
}

/// A commit can stall, for any time, after its writer has checked the age of its files. Behind this one it fails.
fn overtake_stalled_commits(lake: &Arc<Lake>, table: &Table) -> Result<Table> {
    let change = Change { properties: [(SWEEP.to_owned(), Uuid::new_v4().to_string())].into(), ..Change::default() };
    Staging::new(lake, table).commit(|_| Ok(change.clone()))
}

/// Empties the trash that is due. With `orphans`, also looks for files that nothing refers to and that are older
/// than the grace: those of crashed writers, and sidecars of files that other engines have removed.
pub(crate) fn task(view: &View, table: &Table, now_ms: i64, orphans: bool) -> Result<Option<Task>> {
    let lake = &view.reader.lake;
    if !is_enabled(table) || !orphans && first_due(&view.reader, table)?.is_none_or(|due| due > now_ms) {
        return Ok(None);
    }
    view.reader.memo.forget(&table.path(TRASH));
    // In this order: a file that is listed, and then not reachable, was not committed in between; and an expiry
    // writes its list before it commits.
    let mut found = if orphans { reachable::dated(lake, table)? } else { Vec::new() };
    let table = lake.reload(table)?;
    if may_have_former_readers(&table, now_ms)? {
        found.clear();
    }
    let (due, waiting): (Vec<_>, Vec<_>) = trash::lists(lake, &table)?.into_iter().partition(|&(due, _)| due <= now_ms);
    let mut doomed = listed(lake, due.iter())?;
    let (expired, mut used, mut may_be_staged) = (doomed.len(), None, false);

    let oldest = (SystemTime::UNIX_EPOCH + Duration::from_millis(now_ms.max(0) as u64)).checked_sub(grace(&table)?);
    let old = found.into_iter().filter(|(_, written)| Some(*written) < oldest).map(|(path, _)| path).collect_vec();
    if !old.is_empty() {
        let (held, used) = (listed(lake, waiting.iter())?, used.insert(reachable::all(lake, &table)?));
        for path in old.into_iter().filter(|path| !used.contains(path) && !held.contains(path)) {
            may_be_staged |= !table.supersedes(&path) && !doomed.contains(&path);
            doomed.insert(path);
        }
    }
    if doomed.is_empty() && due.is_empty() {
        return Ok(None);
    }
    let reason =
        format!("{} of expired snapshots, and {}", counted(expired, "file"), counted(doomed.len() - expired, "orphan"));
    let (used, folder) = (
        used.map_or_else(|| reachable::all(lake, &table), Ok)?,
        lake.store.canonical(table.metadata.location())? + "/",
    );
    let doomed = doomed.into_iter().filter(|path| path.starts_with(&folder) && !used.contains(path)).collect_vec();
    Ok(Some(Task::new(Job::new("sweep", &table, reason), move |view, job| {
        let (lake, mut doomed) = (&view.reader.lake, doomed);
        if may_be_staged {
            let used = reachable::all(lake, &overtake_stalled_commits(lake, &table)?)?;
            doomed.retain(|path| !used.contains(path));
        }
        let store = &lake.store;
        doomed.iter().for_each(|path| lake.cache.remove(FileId::of(path), Part::Manifest));
        doomed.chunks(BATCH).try_for_each(|paths| view.reader.cancel.check().and_then(|()| store.delete_all(paths)))?;
        store.delete_all(&due.iter().map(|(_, list)| list.clone()).collect_vec())?;
        job.files_in = doomed.len() as u64;
        Ok(!doomed.is_empty())
    })))
}

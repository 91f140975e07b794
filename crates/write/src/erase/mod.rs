//! Erases a key for good: from the log, the history and the rejects, and then from every older snapshot and file.

mod rejects;
mod rows;

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::TableUpdate;
use itertools::Itertools;
use serde::Serialize;
use ziplake_history::Keys;
use ziplake_lake::file::Role;
use ziplake_lake::store::file_name;
use ziplake_lake::{Change, Error, Lake, Result, Staging, Table};
use ziplake_read::{Extent, probe};
use ziplake_table::{REJECTS_SUFFIX, Reader, Side, View, reachable};

use self::rejects::Search;
use self::rows::{fenced, remove_rows};
use crate::log_store;
use crate::retry::with_fresh_view;
use crate::zip::zip;

/// How often an erasure starts again because its key was written meanwhile.
const ROUNDS: usize = 10;

/// What an erasure removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Erased {
    /// Rows of the log.
    pub events: u64,
    /// Rows of the history.
    pub versions: u64,
    /// Rejected records that held the key, and have lost their text.
    pub rejects: u64,
}

/// Erases the one key in `key`, whose values read as `text`. If this is interrupted, running it again finishes the work.
pub fn erase(view: &View, key: &Keys, text: &[&str]) -> Result<Erased> {
    let view = &view.refresh()?;
    let rejects = view.reader.lake.find(&view.zipper().name().with_suffix(REJECTS_SUFFIX))?;
    for table in [&view.zipper().log, &view.zipper().history].into_iter().chain(&rejects) {
        if let Some(name) = table.references()?.into_keys().find(|name| name != "main") {
            return Err(Error::Invalid(format!(
                "the tag or branch {name} of {} would keep the key; drop it first",
                table.name
            )));
        }
    }
    log_store::check_reachable(&view.reader.lake, &view.zipper().log)?;
    log_store::flush(view)?;
    let mut erased = Erased::default();
    if let Some(rejects) = &rejects {
        erased.rejects = erase_from_rejects(&view.reader, rejects, &Search::new(view.zipper(), text)?)?;
    }
    for _ in 0..ROUNDS {
        zip(view, Extent::Pending, &|_, _| {})?;
        // The log first: a zip that starts after that cannot bring the key back, and one under way hits the fence.
        erased.events += erase_from(view, Side::Log, key)?;
        erased.versions += erase_from(view, Side::History, key)?;
        // New events of the key that were zipped in between have just lost their versions, so they must go too.
        let is_back = with_fresh_view(view, |view| is_zipped(view, key))?;
        view.reader.forget();
        if !is_back {
            return Ok(erased);
        }
    }
    let name = view.zipper().name();
    Err(Error::Conflict(format!("events of the key keep arriving in {name}; erase it again once they have stopped")))
}

fn is_zipped(view: &View, key: &Keys) -> Result<bool> {
    let holds_key = |file| Ok(!probe(view, file, key, |_| true)?.is_empty());
    view.zipped().iter().map(holds_key).process_results(|mut files| files.contains(&true))
}

fn erase_from(view: &View, side: Side, key: &Keys) -> Result<u64> {
    purge(&view.reader.lake, view.zipper().table(side), || with_fresh_view(view, |view| remove_rows(view, side, key)))
}

fn erase_from_rejects(reader: &Reader, table: &Table, search: &Search) -> Result<u64> {
    purge(&reader.lake, table, || {
        let staging = Staging::new(&reader.lake, &reader.lake.reload(table)?);
        let (change, records) = rejects::blank(reader, &staging, search)?;
        let change = fenced(change);
        Ok((staging.commit(|_| Ok(change.clone()))?, records))
    })
}

/// Runs `remove`, which makes a fenced commit and counts its rows, and then deletes all that the table held before.
fn purge(lake: &Arc<Lake>, table: &Table, remove: impl FnOnce() -> Result<(Table, u64)>) -> Result<u64> {
    // Listed before the fence goes up, so that none of ziplake's own among them can still be committed afterwards.
    let own = |path: &String| {
        let name = file_name(path);
        Role::of_name(name) != Role::Foreign || name.starts_with("manifest-") || path.contains("/_index/")
    };
    let mut doomed: HashSet<String> = reachable::stored(lake, table)?.into_iter().filter(own).collect();
    let (table, rows) = remove()?;

    // The commit's own manifests still hold the bounds of the files that it removed.
    let scrub = Change { same_rows: true, fresh_manifests: true, ..Change::default() };
    let table = Staging::new(lake, &table).commit(|_| Ok(scrub.clone()))?;
    let clean_from = table.sequence();
    let table = Staging::new(lake, &table).commit(|table| {
        doomed.extend(reachable::of_snapshots(lake, table)?);
        let older = table.metadata.snapshots().filter(|snapshot| snapshot.sequence_number() < clean_from);
        let mut updates = table.removal(older.map(|snapshot| snapshot.snapshot_id()).collect());
        updates.extend(
            table
                .metadata
                .statistics_iter()
                .map(|file| TableUpdate::RemoveStatistics { snapshot_id: file.snapshot_id }),
        );
        Ok(Change { updates, ..Change::default() })
    })?;
    let used = reachable::all(lake, &table)?;
    lake.store.delete_all(&doomed.into_iter().filter(|path| !used.contains(path)).collect_vec())?;
    lake.store.forget(table.metadata.location());
    Ok(rows)
}

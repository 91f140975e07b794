//! Deletes every older snapshot and file of a table at once, so that what a commit has removed is gone from the disk.

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::TableUpdate;
use itertools::Itertools;
use uuid::Uuid;
use ziplake_lake::file::Role;
use ziplake_lake::store::{file_name, is_kept_by_service};
use ziplake_lake::{Change, Error, FENCE, Lake, Result, Staging, Table};
use ziplake_table::{REJECTS_SUFFIX, View, reachable, trash};

use crate::log_store;

/// Makes every writer that began before this change start again.
pub(super) fn fenced(mut change: Change) -> Change {
    change.properties.insert(FENCE.to_owned(), Uuid::new_v4().to_string());
    change
}

/// Refuses a table from which `what` could not be removed for good.
pub(super) fn check_possible(view: &View, what: &str) -> Result<()> {
    let (lake, zipper) = (&view.reader.lake, view.zipper());
    let rejects = lake.find(&zipper.name().with_suffix(REJECTS_SUFFIX))?;
    for table in [&zipper.log, &zipper.history].into_iter().chain(&rejects) {
        if let Some(name) = table.references()?.into_keys().find(|name| name != "main") {
            let table = &table.name;
            return Err(Error::Invalid(format!(
                "the tag or branch {name} of {table} would keep {what}; drop it first"
            )));
        }
    }
    log_store::check_reachable(lake, &zipper.log)
}

/// Runs `remove`, which makes a fenced commit and counts its rows, and then deletes all that the table held before.
pub(super) fn purge(lake: &Arc<Lake>, table: &Table, remove: impl FnOnce() -> Result<(Table, u64)>) -> Result<u64> {
    // Listed before the fence goes up, so that none of ziplake's own among them can still be committed afterwards.
    let own = |path: &String| {
        let name = file_name(path);
        let is_ours =
            Role::of_name(name) != Role::Foreign || name.starts_with("manifest-") || name.starts_with("keys-");
        is_ours || path.contains("/_index/")
    };
    let mut doomed: HashSet<String> = reachable::stored(lake, table)?.into_iter().filter(own).collect();
    let (table, rows) = remove()?;
    if is_kept_by_service(table.metadata.location()) {
        tracing::warn!(
            table = %table.name,
            "S3 Tables lets no client delete a file, so the old files stay until its own removal of unreferenced \
             files deletes them"
        );
    }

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
    // What other engines wrote is known to be unused only once its snapshots have expired.
    let folder = lake.store.canonical(table.metadata.location())? + "/";
    let expired = trash::listed(lake, trash::lists(lake, &table)?.iter())?;
    doomed.extend(expired.into_iter().filter(|path| path.starts_with(&folder)));

    let used = reachable::all(lake, &table)?;
    lake.store.delete_all(&doomed.into_iter().filter(|path| !used.contains(path)).collect_vec())?;
    lake.store.forget(table.metadata.location());
    Ok(rows)
}

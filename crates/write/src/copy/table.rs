//! Copies one Iceberg table, with what ziplake keeps beside it: sidecars, digests, the bar, and the log store's events.

use iceberg::TableUpdate;
use itertools::Itertools;
use rayon::prelude::*;
use uuid::Uuid;
use ziplake_lake::catalog::log_store::STATE;
use ziplake_lake::transfer::Transfer;
use ziplake_lake::{Change, Error, FENCE, Result, Staging, Table};
use ziplake_table::{Erasure, Reader, Unflushed, Zipper, property, reachable, sidecar_path};

use super::destination::{Destination, Target};
use crate::foreign_commits::foreign_commits;
use crate::hash_key::path as hash_key_path;
use crate::log_store::{flush_change, write_flush};

/// Gives the copy, whose metadata file is written but in no catalog. `missed` are the files that earlier states lacked.
pub(super) fn copy(transfer: &Transfer, from: &Reader, target: &mut Target, missed: &[String]) -> Result<Table> {
    target.mark(transfer.to)?;
    let source = &target.source.table;
    let copy = transfer.table(source, &mut target.existing)?;
    copy_other_files(transfer, target, missed)?;

    let staging = Staging::new(transfer.to, &copy);
    let mut change = Change::default();
    if let Some(history) = target.history {
        let zipper = Zipper::new(source.clone(), history.clone())?;
        let unflushed = Unflushed::of_rows(&target.source.rows, &zipper)?;
        if let Some(last) = unflushed.last_arrival() {
            change = flush_change(&copy, &unflushed, last, &write_flush(&staging, &zipper, &unflushed, from.memory)?)?;
        }
        change.properties.extend(foreign_commits(transfer.from, source)?);
        // So the copy takes no push without a commit, by which the next copy tells that it was written to.
        change.updates.push(TableUpdate::RemoveProperties { removals: vec![STATE.to_owned()] });
    }
    // A copy is another warehouse, which must not take over its original's slot.
    change.updates.push(TableUpdate::RemoveProperties { removals: vec![property::FIRST_PLACE.to_owned()] });
    change.properties.insert(property::COPIED_FROM.to_owned(), target.source.version());
    // The files of a writer there would be deleted.
    change.properties.insert(FENCE.to_owned(), Uuid::new_v4().to_string());
    let copy = transfer.finish(&copy, change, target.old_pointer.as_deref().unwrap_or_default())?;
    staging.keep();
    Ok(copy)
}

fn copy_other_files(transfer: &Transfer, target: &Target, missed: &[String]) -> Result<()> {
    let (source, existing) = (&target.source.table, &target.existing);
    let files = transfer.from.files(source)?;
    let sidecars = files.data.iter().filter_map(|file| sidecar_path(&file.data));
    let sidecars = sidecars.filter(|path| transfer.from.store.canonical(path).is_ok());
    // A table can do without a sidecar or old digests. The keys of an erasure go when it is all but done, which this
    // state need not be, unless they were missing before it was taken.
    let erasures = Erasure::unfinished(source).into_iter().map(|erasure| source.path(&erasure.keys_file()));
    let bar = source.text(property::BARRED_FILE).map(|file| source.path(file));
    let needed = erasures.filter(|path| !missed.contains(path)).chain(bar).collect_vec();
    let copy = |path: String| {
        let new_path = transfer.path(&path)?;
        if target.believes_files && existing.paths.contains(&new_path) {
            return Ok(None);
        }
        let bytes = match transfer.from.store.read(&path) {
            Err(Error::Missing(_)) if !needed.contains(&path) => return Ok(None),
            bytes => bytes?,
        };
        transfer.meter.add_file();
        transfer.meter.add_bytes(bytes.len() as u64);
        transfer.to.store.put(&new_path, bytes).map(|()| Some(new_path))
    };
    let paths = sidecars.chain(reachable::named_in_properties(source)).collect_vec();
    let written: Result<Vec<_>> = transfer.overlap(|| paths.into_par_iter().map(copy).collect());
    transfer.to.store.settle(&written?.into_iter().flatten().collect_vec())
}

/// Without it, the copy's hashed columns and barred keys could not be matched with new events.
pub(super) fn copy_hash_key(transfer: &Transfer, destination: &Destination) -> Result<()> {
    if destination.targets.iter().all(|target| target.source.table.text(property::HASH_KEY).is_none()) {
        return Ok(());
    }
    let path = hash_key_path(transfer.from);
    let key = match transfer.from.store.read(&path) {
        // It comes from the environment.
        Err(Error::Missing(_)) => return Ok(()),
        key => key?,
    };
    let new_path = transfer.path(&path)?;
    transfer.to.store.put_if_absent(&new_path, key.clone())?;
    match transfer.to.store.read(&new_path)?.trim_ascii_end() == key.trim_ascii_end() {
        true => Ok(()),
        false => Err(Error::Invalid(format!(
            "{new_path} holds another hash key than the source's, and a warehouse can have only one"
        ))),
    }
}

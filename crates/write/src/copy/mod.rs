//! Copies one state of a warehouse to another, and adopts a warehouse that was moved.
//!
//! A copy only reads its source, so nothing there has to pause. It writes the files first, then gives all tables their new
//! pointers in one transaction, and only then deletes what the last copy needed. So the destination is always one whole
//! state, whenever a kill comes.

mod destination;
mod relocate;
mod source;
mod table;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
use ziplake_lake::catalog::Replacement;
use ziplake_lake::transfer::{Meter, Transfer};
use ziplake_lake::{Error, Lake, Lease, Result, TableName};
use ziplake_table::{Reader, zipper_name};

use self::destination::{Destination, Scope};
pub use self::relocate::{Relocated, relocate};
use self::source::Source;
use crate::request::Progress;

/// How often it takes a newer state, because files of the last one were deleted before they were read.
const ROUNDS: usize = 20;
const LEASE_TTL: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct CopyOptions {
    /// Names or patterns. With none, every table.
    pub tables: Vec<String>,
    /// Also replace the destination's tables that are no untouched copies of these, and check every file that is there.
    pub overwrite: bool,
    pub progress: Option<Progress>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Copied {
    /// A zipper table counts as one, with its log and its rejects.
    pub tables: u64,
    /// Those of them that the destination did not have as they are.
    pub changed_tables: u64,
    /// The data files, delete files and sidecars that were written.
    pub files: u64,
    pub bytes: u64,
    /// Other engines' tables that cannot be copied, each with the reason.
    pub skipped: Vec<String>,
    pub warnings: Vec<String>,
}

/// `publish` runs once the destination's catalog has the new state, and before any file of the old one is deleted.
pub fn copy(from: &Reader, to: &Arc<Lake>, request: &CopyOptions, publish: &dyn Fn() -> Result<()>) -> Result<Copied> {
    destination::check(&from.lake, to)?;
    let busy = || Error::Conflict(format!("another copy to {} is under way", to.store.root()));
    let _lease = Lease::acquire(to, "copy", LEASE_TTL)?.ok_or_else(busy)?;

    let (total, progress) = (Arc::new(AtomicU64::new(0)), request.progress.clone());
    let shown_total = total.clone();
    let meter = Meter::new(move |done| {
        progress.iter().for_each(|tell| tell("copying", done, shown_total.load(Relaxed).max(done)))
    });
    let transfer = Transfer { from: &from.lake, to, is_in_place: false, meter: &meter, cancel: &from.cancel };

    let scope = Scope { is_whole: request.tables.is_empty(), overwrite: request.overwrite };
    let (mut source, mut missed) = (Source::default(), Vec::new());
    for _ in 0..ROUNDS {
        let copied = source.read(&from.lake, &request.tables).and_then(|()| {
            let destination = Destination::plan(&transfer, &source, &scope)?;
            total.store(meter.bytes.load(Relaxed) + destination.bytes_to_copy, Relaxed);
            copy_state(&transfer, from, destination, &missed, publish)
        });
        match copied {
            // It has expired, or a key was erased from it. If a newer state still names it, it is lost.
            Err(Error::Missing(path)) if !missed.contains(&path) => missed.push(path),
            copied => {
                return Ok(Copied { files: meter.files.load(Relaxed), bytes: meter.bytes.load(Relaxed), ..copied? });
            }
        }
    }
    Err(Error::Conflict("the source's files expire faster than they can be copied".to_owned()))
}

fn copy_state(
    transfer: &Transfer,
    from: &Reader,
    mut destination: Destination,
    missed: &[String],
    publish: &dyn Fn() -> Result<()>,
) -> Result<Copied> {
    let (to, mut replacements) = (transfer.to, Vec::new());
    for target in destination.targets.iter_mut().filter(|target| !target.is_current) {
        let old = target.old_pointer.clone();
        let copy = table::copy(transfer, from, target, missed)?;
        replacements.push(Replacement {
            name: copy.name.clone(),
            old,
            new: Some(copy.pointer.clone()),
            keeps_rows: false,
        });
        target.copy = Some(copy);
    }
    let changed = replacements.iter().map(|replacement| zipper_name(&replacement.name)).unique().count();
    let removal = |(name, old): &(TableName, String)| Replacement {
        name: name.clone(),
        old: Some(old.clone()),
        new: None,
        keeps_rows: false,
    };
    replacements.extend(destination.obsolete.iter().map(removal));
    table::copy_hash_key(transfer, &destination)?;

    if !replacements.is_empty() && !to.catalog.replace_all(&replacements)? {
        return Err(Error::Conflict(format!("a table of {} changed during the copy", to.store.root())));
    }
    for namespace in replacements.iter().map(|replacement| replacement.name.namespace()).unique() {
        if let Some(properties) = transfer.from.catalog.namespace(namespace)?.filter(|all| !all.is_empty()) {
            to.catalog.put_namespace(namespace, &properties)?;
        }
    }
    publish()?;
    to.announce();
    destination.delete_unused(to)?;

    let tables = destination.targets.iter().map(|target| zipper_name(&target.source.table.name)).unique();
    Ok(Copied {
        tables: tables.count() as u64,
        changed_tables: changed as u64,
        skipped: destination.skipped,
        warnings: destination.warnings,
        ..Copied::default()
    })
}

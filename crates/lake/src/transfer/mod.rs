//! Makes an Iceberg table again in another warehouse, or under the new path of its own.
//!
//! Data files keep their bytes and their places within the warehouse. All that names a path is written anew: position
//! deletes, manifests and metadata. Sequence numbers and snapshot ids stay, since they order and date a log's events.

mod files;
mod metadata;

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::spec::{FormatVersion, SnapshotRef};
use itertools::Itertools;

pub use self::files::{Existing, Meter};
use crate::updates::updates_for;
use crate::{Cancel, Change, Error, Files, Lake, Result, Table};

pub struct Transfer<'a> {
    pub from: &'a Lake,
    pub to: &'a Arc<Lake>,
    /// Whether the data files are at their new paths already.
    pub is_in_place: bool,
    pub meter: &'a Meter,
    pub cancel: &'a Cancel,
}

impl Transfer<'_> {
    /// Where a file or a folder of the one warehouse is in the other.
    pub fn path(&self, path: &str) -> Result<String> {
        let canonical = self.from.store.canonical(path.trim_end_matches('/'))?;
        Ok(format!("{}{}", self.to.store.root(), &canonical[self.from.store.root().len()..]))
    }

    /// Runs parallel work with as many requests under way as the slower store is worth.
    pub fn overlap<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if self.to.store.is_remote() { &self.to.store } else { &self.from.store }.overlap(work)
    }

    /// The snapshots that are taken along, with their files: the current one, and those of tags and branches.
    pub fn snapshots(&self, table: &Table) -> Result<Vec<(SnapshotRef, Arc<Files>)>> {
        if table.metadata.format_version() != FormatVersion::V2 {
            return Err(Error::Invalid(format!("{} is not in Iceberg's format version 2", table.name)));
        }
        let tips: HashSet<i64> = table.references()?.into_values().map(|reference| reference.snapshot_id).collect();
        let snapshots = table.metadata.snapshots().filter(|snapshot| tips.contains(&snapshot.snapshot_id()));
        snapshots.map(|snapshot| Ok((snapshot.clone(), self.from.files_of(table, snapshot)?))).try_collect()
    }

    /// Writes all of the table's files but its metadata file, and gives the table that refers to them.
    pub fn table(&self, table: &Table, existing: &mut Existing) -> Result<Table> {
        let empty = metadata::at(table, self.path(table.metadata.location())?, &[])?;
        let mut snapshots = Vec::new();
        for (snapshot, files) in self.snapshots(table)? {
            let entries = self.files(&empty, &files, existing)?;
            snapshots.push(metadata::snapshot(self.to, &empty, &snapshot, entries)?);
        }
        metadata::at(table, empty.metadata.location().to_owned(), &snapshots)
    }

    /// Applies a change to a table that is in no catalog yet, and writes its metadata file. It follows `previous`.
    pub fn finish(&self, table: &Table, change: Change, previous: &str) -> Result<Table> {
        let written = change.add.iter().map(|file| file.path().to_owned()).collect_vec();
        let (updates, mut files) = updates_for(change, self.to, table, table)?;
        let mut table = table.with_updates(&updates)?;
        files.extend(self.to.metadata_file(previous, &mut table)?);
        self.to.write_durably(files, &written)?;
        Ok(table)
    }
}

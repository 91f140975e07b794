//! Makes an Iceberg table again in another warehouse, or under the new path of its own.
//!
//! Data files keep their bytes and their places within the warehouse. All that names a path is written anew: position
//! deletes, manifests and metadata. Sequence numbers and snapshot ids stay, since they order and date a log's events.

mod destination;
mod metadata;

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::spec::SnapshotRef;
use itertools::Itertools;
use rayon::prelude::*;
use twox_hash::XxHash3_128;
use uuid::Builder;

pub use self::destination::{Existing, Meter};
use crate::file::{ParquetFile, deletes, vector};
use crate::updates::updates_for;
use crate::{Cancel, Change, Entry, Files, Lake, LiveFile, Result, Table};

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
        Ok(format!("{}{}", self.to.store.root(), self.from.store.relative(path.trim_end_matches('/'))?))
    }

    /// Runs parallel work with as many requests under way as the slower store is worth.
    pub fn overlap<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if self.to.store.is_remote() { &self.to.store } else { &self.from.store }.overlap(work)
    }

    /// The snapshots that are taken along, with their files: the current one, and those of tags and branches.
    pub fn snapshots(&self, table: &Table) -> Result<Vec<(SnapshotRef, Arc<Files>)>> {
        table.check_writable()?;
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

    /// The entries of `files` at the destination, where `table` is.
    fn files(&self, table: &Table, files: &Files, existing: &mut Existing) -> Result<Vec<Arc<Entry>>> {
        let each = || files.data.par_iter().map(|file| self.file(table, file, existing)).collect::<Result<Vec<_>>>();
        let entries: Vec<Arc<Entry>> = self.overlap(each)?.into_iter().flatten().map(Arc::new).collect();

        let paths: Vec<String> = entries.iter().map(|entry| entry.path().to_owned()).collect();
        self.to.store.settle(&paths)?;
        existing.sound.extend(paths.iter().cloned().zip(entries.iter().cloned()));
        existing.paths.extend(paths);
        Ok(entries)
    }

    fn file(&self, table: &Table, file: &LiveFile, existing: &Existing) -> Result<Vec<Entry>> {
        self.cancel.check()?;
        let data = file.data.at_path(self.path(file.data.path())?)?;
        if self.is_in_place {
            // One that another engine has put outside the table's folder is not among those that were listed.
            if !existing.paths.contains(data.path()) {
                self.to.store.size(data.path())?;
            }
        } else if !self.has(&data, existing)? {
            self.copy_data(&file.data, data.path())?;
        }
        let mut entries = Vec::new();
        for source in &file.deletes {
            let path = path_of_deletes(source, &data);
            let written = match existing.sound(&path) {
                Some(known) => Entry::clone(known),
                None => {
                    let rows = deletes::read(&self.from.store, source, &file.data)?;
                    // Another engine's delete file may be about other files of the partition.
                    if rows.is_empty() {
                        continue;
                    }
                    let written = if source.is_vector() {
                        let (vector, content) = vector::encode(&data, &rows, |_| path)?;
                        self.to.store.write(vec![(vector.path().to_owned(), content)])?;
                        vector
                    } else {
                        deletes::write_at(&*self.to.store, table, path, &data, &rows)?
                    };
                    self.meter.add_file();
                    self.meter.add_bytes(written.bytes());
                    written
                }
            };
            entries.push(Entry { file: written.file, spec_id: written.spec_id, ..Entry::clone(source) });
        }
        entries.push(data);
        Ok(entries)
    }

    /// A file that an interrupted copy has left, or that a restore finds, is read through before it is believed.
    fn has(&self, data: &Entry, existing: &Existing) -> Result<bool> {
        let store = &*self.to.store;
        if existing.sound(data.path()).is_some() {
            return Ok(true);
        }
        if !existing.paths.contains(data.path()) || store.size(data.path())? != data.bytes() {
            return Ok(false);
        }
        match ParquetFile::read_through(store, data, |_| self.cancel.check()) {
            Err(error) if error.is_damage() => Ok(false),
            read => read.map(|()| true),
        }
    }

    fn copy_data(&self, source: &Entry, path: &str) -> Result<()> {
        let mut upload = self.to.store.upload(path)?;
        ParquetFile::read_through(&*self.from.store, source, |bytes| {
            self.cancel.check()?;
            self.meter.add_bytes(bytes.len() as u64);
            upload.write(bytes)
        })?;
        upload.finish().map(|()| self.meter.add_file())
    }
}

/// Beside its data file. The same deletes get the same name each time, so a later copy finds them.
fn path_of_deletes(source: &Entry, data: &Entry) -> String {
    let hash = XxHash3_128::oneshot(format!("{} {}", source.name(), data.path()).as_bytes());
    let folder = data.path().strip_suffix(data.name()).unwrap_or_default();
    let extension = if source.is_vector() { "puffin" } else { "parquet" };
    format!("{folder}deletes-{}.{extension}", Builder::from_random_bytes(hash.to_be_bytes()).into_uuid())
}

//! Copies a snapshot's data files, and writes its position deletes for their new paths.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use twox_hash::XxHash3_128;
use uuid::Builder;

use super::Transfer;
use crate::file::{ParquetFile, deletes};
use crate::{Entry, Files, LiveFile, Result, Table};

/// What the destination has in a table's folder.
#[derive(Default)]
pub struct Existing {
    pub paths: HashSet<String>,
    /// The files that are known to be whole, as those of an earlier copy are.
    pub sound: HashMap<String, Arc<Entry>>,
}

/// Counts what is copied.
pub struct Meter {
    pub files: AtomicU64,
    pub bytes: AtomicU64,
    /// Hears the bytes so far.
    pub progress: Box<dyn Fn(u64) + Send + Sync>,
}

impl Meter {
    pub fn new(progress: impl Fn(u64) + Send + Sync + 'static) -> Meter {
        Meter { files: AtomicU64::new(0), bytes: AtomicU64::new(0), progress: Box::new(progress) }
    }

    pub fn add_bytes(&self, bytes: u64) {
        (self.progress)(self.bytes.fetch_add(bytes, Relaxed) + bytes);
    }

    pub fn add_file(&self) {
        self.files.fetch_add(1, Relaxed);
    }
}

impl Existing {
    /// Unless it has been deleted since.
    pub fn sound(&self, path: &str) -> Option<&Arc<Entry>> {
        self.sound.get(path).filter(|_| self.paths.contains(path))
    }
}

impl Transfer<'_> {
    /// The entries of `files` at the destination, where `table` is.
    pub(super) fn files(&self, table: &Table, files: &Files, existing: &mut Existing) -> Result<Vec<Arc<Entry>>> {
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
                    let written = deletes::write_at(&*self.to.store, table, path, &data, &rows)?;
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
    format!("{folder}deletes-{}.parquet", Builder::from_random_bytes(hash.to_be_bytes()).into_uuid())
}

//! A catalog and a store together: loading, creating and updating tables.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use iceberg::spec::{ManifestFile, Snapshot, TableMetadata};
use itertools::Itertools;
use rayon::prelude::*;

use crate::cache::Cache;
use crate::catalog::interface::{Catalog, Current, Site};
use crate::entry::Entries;
use crate::folders::Folders;
use crate::latest::Latest;
use crate::queue::Queue;
use crate::snapshot::Files;
use crate::store::Store;
use crate::table::{FENCE, metadata_version};
use crate::{Clock, Error, Result, SystemClock, Table, TableName, checksummed, manifest};

pub struct Lake {
    pub store: Arc<dyn Store>,
    pub catalog: Arc<dyn Catalog>,
    pub clock: Arc<dyn Clock>,
    pub cache: Arc<Cache>,
    pub(crate) latest: Latest,
    pub(crate) commit_queue: Queue,
    commits: Arc<Commits>,
}

/// A count of commits that can be waited for.
#[derive(Default)]
struct Commits {
    count: Mutex<u64>,
    raised: Condvar,
    listening: OnceLock<()>,
}

impl Commits {
    fn raise(&self) {
        *self.count.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        self.raised.notify_all();
    }
}

impl Lake {
    pub fn new(store: Arc<dyn Store>, catalog: Arc<dyn Catalog>, cache_bytes: u64) -> Lake {
        Lake {
            store,
            catalog,
            clock: Arc::new(SystemClock),
            cache: Arc::new(Cache::new(cache_bytes)),
            latest: Latest::default(),
            commit_queue: Queue::default(),
            commits: Arc::default(),
        }
    }

    /// The same store, catalog and cache, with a queue of commits and a memory of tables of its own, for a table's owner.
    pub fn for_owner(&self) -> Lake {
        Lake {
            store: self.store.clone(),
            catalog: self.catalog.clone(),
            clock: self.clock.clone(),
            cache: self.cache.clone(),
            latest: Latest::default(),
            commit_queue: Queue::default(),
            commits: self.commits.clone(),
        }
    }

    /// The same store and catalog, with nothing of them in memory.
    pub fn uncached(&self) -> Lake {
        Lake { cache: Arc::new(Cache::new(self.cache.capacity)), ..self.for_owner() }
    }

    fn folders(&self) -> Folders<'_> {
        Folders { store: &*self.store, catalog: &*self.catalog }
    }

    /// The folder that is named after a table. It may be that of another, which had the name before.
    pub fn location(&self, name: &TableName) -> String {
        self.folders().by_name(name)
    }

    /// Where a new table goes: in a folder of the warehouse that no other table has.
    pub fn site(&self, name: &TableName) -> Result<Site> {
        self.folders().site(name)
    }

    pub fn find(&self, name: &TableName) -> Result<Option<Table>> {
        self.find_newer(name, None)
    }

    /// The version of a table that has this pointer.
    pub fn load_at(&self, name: &TableName, pointer: &str) -> Result<Table> {
        self.open(name, Current { pointer: pointer.to_owned(), metadata: None })
    }

    /// Two tables, of which the second is as new as the first. They are parsed side by side.
    pub fn find_both(&self, first: &TableName, second: &TableName) -> Result<(Option<Table>, Option<Table>)> {
        let open = |name, current: Option<Current>| current.map(|current| self.open(name, current)).transpose();
        let currents = (self.catalog.current(first)?, self.catalog.current(second)?);
        match rayon::join(|| open(first, currents.0), || open(second, currents.1)) {
            (Ok(first), Ok(second)) => Ok((first, second)),
            _ => Ok((self.find(first)?, self.find(second)?)),
        }
    }

    pub fn load(&self, name: &TableName) -> Result<Table> {
        self.find(name)?.ok_or_else(|| no_table(name))
    }

    /// The table's current version. Reads no file if that is still `table`.
    pub fn reload(&self, table: &Table) -> Result<Table> {
        self.find_newer(&table.name, Some(table))?.ok_or_else(|| no_table(&table.name))
    }

    fn find_newer(&self, name: &TableName, known: Option<&Table>) -> Result<Option<Table>> {
        let mut missing = None;
        loop {
            let Some(current) = self.catalog.current(name)? else { return Ok(None) };
            let pointer = current.pointer.clone();
            if let Some(known) = known.filter(|known| known.pointer == pointer) {
                return Ok(Some(known.clone()));
            }
            match self.open(name, current) {
                // Later commits may have trimmed the file since the pointer was read.
                Err(Error::Missing(_)) if missing.as_ref() != Some(&pointer) => missing = Some(pointer),
                table => return table.map(Some),
            }
        }
    }

    fn open(&self, name: &TableName, Current { pointer, metadata }: Current) -> Result<Table> {
        let known = metadata.or_else(|| self.latest.metadata(&pointer));
        let metadata = known.map_or_else(|| self.read_metadata(&pointer).map(Arc::new), Ok)?;
        let table = Table { name: name.clone(), metadata, pointer };
        self.latest.keep(&table);
        Ok(table)
    }

    pub fn read_metadata(&self, path: &str) -> Result<TableMetadata> {
        let mut json = checksummed::read(&*self.store, path)?;
        if path.ends_with(".gz.metadata.json") {
            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(&json[..]).read_to_end(&mut unpacked).map_err(|e| Error::damaged(path, e))?;
            json = unpacked.into();
        }
        serde_json::from_slice(&json).map_err(|error| Error::damaged(path, error))
    }

    pub fn manifest_list(&self, snapshot: &Snapshot) -> Result<Arc<Vec<ManifestFile>>> {
        manifest::load_list(&*self.store, &self.cache, snapshot.manifest_list())
    }

    /// The live entries of a manifest of `table`.
    pub fn manifest(&self, table: &Table, manifest: &ManifestFile) -> Result<Entries> {
        manifest::load(&*self.store, &self.cache, table, manifest)
    }

    /// The files of the table's current snapshot.
    pub fn files(&self, table: &Table) -> Result<Arc<Files>> {
        let Some(snapshot) = table.metadata.current_snapshot() else { return Ok(Arc::default()) };
        let files = self.files_of(table, snapshot)?;
        self.latest.keep_files(table, &files);
        Ok(files)
    }

    /// Reads only the manifests that the last version of the table did not have.
    pub fn files_of(&self, table: &Table, snapshot: &Snapshot) -> Result<Arc<Files>> {
        if let Some(erasure) = table.text(FENCE) {
            self.store.forget_once(table.metadata.location(), erasure);
        }
        let last = self.latest.files(&table.name);
        if let Some((version, files)) = &last
            && Arc::ptr_eq(&version.metadata, &table.metadata)
            && table.metadata.current_snapshot_id() == Some(snapshot.snapshot_id())
        {
            return Ok(files.clone());
        }
        let held = last.iter().flat_map(|(_, files)| &files.manifests);
        let held: HashMap<_, &Entries> =
            held.map(|(manifest, entries)| ((&manifest.manifest_path[..], manifest.first_row_id), entries)).collect();
        let with_entries =
            |manifest: &ManifestFile| match held.get(&(&manifest.manifest_path[..], manifest.first_row_id)) {
                Some(&entries) => Ok((manifest.clone(), entries.clone())),
                None => Ok((manifest.clone(), self.manifest(table, manifest)?)),
            };
        let list = self.manifest_list(snapshot)?;
        let manifests = self.store.overlap(|| list.par_iter().map(with_entries).collect::<Result<_>>())?;
        Files::new(table, manifests).map(Arc::new)
    }

    /// Puts all of the tables into the catalog; or fails with [`Error::Conflict`], if one is there already.
    pub fn register(&self, tables: &mut [Table]) -> Result<()> {
        self.folders().check_still_free(tables)?;
        let mut files = Vec::new();
        for table in tables.iter_mut() {
            files.extend(self.metadata_file("", table)?);
        }
        let paths = self.write_durably(files, &[])?;
        if !self.catalog.register(tables)? {
            self.discard(&paths);
            return Err(Error::Conflict(format!("the table {} exists already", tables[0].name)));
        }
        self.announce();
        Ok(())
    }

    /// Removes tables from the catalog, in order, and then their folders. Damaged tables can be dropped too.
    pub fn drop_tables(&self, names: &[TableName]) -> Result<()> {
        let folder = |name| self.folders().of_dropped(name, self.find(name).ok().flatten());
        let mut folders = names.iter().filter_map(folder).unique().collect_vec();
        // A renamed table may still live in one of these folders. Asked before the drop, which could not be run again
        // if this failed after it.
        let others = self.folders().occupants(names)?;
        folders.retain(|folder| !others.any_in(folder));
        self.catalog.unregister(names)?;
        self.announce();
        // And after it, since a rename may have taken the tables away just before.
        let left = self.folders().occupants(&[])?;
        folders.iter().filter(|folder| !left.any_in(folder)).try_for_each(|folder| self.folders().delete(folder))
    }

    /// Gives `table` the pointer that follows `previous`, and returns the file for it; unless that is the catalog's job.
    pub(crate) fn metadata_file(&self, previous: &str, table: &mut Table) -> Result<Option<(String, Bytes)>> {
        if self.catalog.writes_metadata() {
            return Ok(None);
        }
        let version = metadata_version(previous).map_or(0, |n| n + 1);
        let json = serde_json::to_vec(&*table.metadata).map_err(|error| Error::Invalid(error.to_string()))?;
        table.pointer = checksummed::path(&table.path(&format!("metadata/{version:05}-")), "metadata.json", &json);
        Ok(Some((table.pointer.clone(), json.into())))
    }

    pub(crate) fn write_durably(&self, files: Vec<(String, Bytes)>, written: &[String]) -> Result<Vec<String>> {
        let paths: Vec<String> = files.iter().map(|(path, _)| path.clone()).collect();
        let done = self.store.write(files).and_then(|()| self.store.settle(&[&paths, written].concat()));
        done.inspect_err(|_| self.discard(&paths))?;
        Ok(paths)
    }

    /// Deletes files that nothing refers to. What cannot be deleted now is swept up later.
    pub fn discard(&self, paths: &[String]) {
        if let Err(error) = self.store.discard(paths) {
            tracing::debug!(%error, "cannot delete an unused file now; a later cleanup will");
        }
    }

    /// Wakes those who wait for a commit, here and in other processes.
    pub fn announce(&self) {
        self.commits.raise();
        self.catalog.announce();
    }

    /// Waits until this process has made or heard of more than `seen` commits, or for `patience`; returns their number.
    pub fn await_commit(&self, seen: u64, patience: Duration) -> u64 {
        self.commits.listening.get_or_init(|| {
            let commits = self.commits.clone();
            self.catalog.listen(Box::new(move || commits.raise()));
        });
        let count = self.commits.count.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.commits.raised.wait_timeout_while(count, patience, |count| *count == seen);
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

fn no_table(name: &TableName) -> Error {
    Error::NotFound(format!("there is no table {name}"))
}

//! A catalog and a store together: loading, creating and updating tables.

use std::io::Read;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use iceberg::TableUpdate;
use iceberg::spec::TableMetadata;
use uuid::Uuid;

use crate::catalog::Catalog;
use crate::manifest::ManifestCache;
use crate::store::{Store, file_name};
use crate::{Error, Outcome, Result, Table, TableName};

const DELETE_OLD_METADATA: &str = "write.metadata.delete-after-commit.enabled";

pub struct Lake {
    pub store: Arc<dyn Store>,
    pub catalog: Arc<dyn Catalog>,
    pub(crate) manifests: ManifestCache,
    commits: Mutex<u64>,
    committed: Condvar,
}

impl Lake {
    pub fn new(store: Arc<dyn Store>, catalog: Arc<dyn Catalog>) -> Lake {
        Lake { store, catalog, manifests: ManifestCache::default(), commits: Mutex::new(0), committed: Condvar::new() }
    }

    /// The folder of a new table.
    pub fn location(&self, name: &TableName) -> String {
        format!("{}/{}/{}", self.store.root(), name.namespace(), name.table())
    }

    pub fn find(&self, name: &TableName) -> Result<Option<Table>> {
        self.find_newer(name, None)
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
            let Some(pointer) = self.catalog.pointer(name)? else { return Ok(None) };
            if let Some(known) = known.filter(|known| known.pointer == pointer) {
                return Ok(Some(known.clone()));
            }
            match self.read_metadata(&pointer) {
                // Later commits may have trimmed the file since the pointer was read.
                Err(Error::Missing(_)) if missing.as_ref() != Some(&pointer) => missing = Some(pointer),
                read => return Ok(Some(Table { name: name.clone(), metadata: Arc::new(read?), pointer })),
            }
        }
    }

    pub fn read_metadata(&self, path: &str) -> Result<TableMetadata> {
        let mut json = self.store.read(path)?;
        if path.ends_with(".gz.metadata.json") {
            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(&json[..]).read_to_end(&mut unpacked).map_err(|e| Error::damaged(path, e))?;
            json = unpacked.into();
        }
        serde_json::from_slice(&json).map_err(|error| Error::damaged(path, error))
    }

    /// Puts all of the tables into the catalog; or none, with [`Error::Conflict`], if one is there already.
    pub fn register(&self, tables: &mut [Table]) -> Result<()> {
        let mut files = Vec::new();
        for table in tables.iter_mut() {
            let (pointer, json) = metadata_file(&table.pointer, &table.metadata)?;
            table.pointer.clone_from(&pointer);
            files.push((pointer, json));
        }
        let pointers: Vec<_> = tables.iter().map(|table| (table.name.clone(), table.pointer.clone())).collect();
        let paths = self.write_durably(files, &[])?;
        if !self.catalog.register(&pointers)? {
            self.discard(&paths);
            return Err(Error::Conflict(format!("the table {} exists already", tables[0].name)));
        }
        self.announce();
        Ok(())
    }

    /// Applies updates to `base`, provided that it is still the table's current version.
    pub fn update(&self, base: &Table, updates: Vec<TableUpdate>) -> Result<Outcome> {
        self.publish(base, updates, Vec::new(), &[])
    }

    /// As [`Lake::update`], with the `files` that the updates name and that are not written yet, and the paths
    /// of those that are.
    pub(crate) fn publish(
        &self,
        base: &Table,
        updates: Vec<TableUpdate>,
        files: Vec<(String, Bytes)>,
        written: &[String],
    ) -> Result<Outcome> {
        let builder = TableMetadata::clone(&base.metadata).into_builder(Some(base.pointer.clone()));
        let built = updates.into_iter().try_fold(builder, |builder, update| update.apply(builder))?.build()?;
        let outcome = self.swap(base, built.metadata, files, written)?;
        if matches!(&outcome, Outcome::Committed(table) if table.text(DELETE_OLD_METADATA) == Some("true")) {
            let own_folder = base.path("");
            let trimmed = built.expired_metadata_logs.into_iter().map(|old| old.metadata_file);
            self.discard(&trimmed.filter(|path| path.starts_with(&own_folder)).collect::<Vec<_>>());
        }
        Ok(outcome)
    }

    /// Makes `metadata` the table's current version in place of `base`.
    pub(crate) fn swap(
        &self,
        base: &Table,
        metadata: TableMetadata,
        mut files: Vec<(String, Bytes)>,
        written: &[String],
    ) -> Result<Outcome> {
        let (pointer, json) = metadata_file(&base.pointer, &metadata)?;
        files.push((pointer.clone(), json));
        let paths = self.write_durably(files, written)?;
        let swapped = match self.catalog.swap(&base.name, &base.pointer, &pointer) {
            Ok(swapped) => swapped,
            // The reply may be all that was lost.
            Err(error) => match self.reload(base) {
                Ok(now) if now.pointer == pointer => true,
                Ok(now) if now.metadata.metadata_log().iter().any(|old| old.metadata_file == pointer) => true,
                _ => return Ok(Outcome::Unknown(error)),
            },
        };
        if !swapped {
            self.discard(&paths);
            return Ok(Outcome::Conflicted);
        }
        self.announce();
        Ok(Outcome::Committed(Table { name: base.name.clone(), pointer, metadata: Arc::new(metadata) }))
    }

    fn write_durably(&self, files: Vec<(String, Bytes)>, written: &[String]) -> Result<Vec<String>> {
        let paths: Vec<String> = files.iter().map(|(path, _)| path.clone()).collect();
        let done = self.store.write(files).and_then(|()| self.store.settle(&[&paths, written].concat()));
        done.inspect_err(|_| self.discard(&paths))?;
        Ok(paths)
    }

    /// Deletes files that nothing refers to. What cannot be deleted now is swept up later.
    pub fn discard(&self, paths: &[String]) {
        if let Err(error) = self.store.discard(paths) {
            tracing::debug!(%error, "an unused file stays");
        }
    }

    /// Wakes those who wait for a commit.
    pub fn announce(&self) {
        *self.commits.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        self.committed.notify_all();
    }

    /// Waits until this process has made more than `seen` commits, or for `patience`; returns their number.
    pub fn await_commit(&self, seen: u64, patience: Duration) -> u64 {
        let commits = self.commits.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.committed.wait_timeout_while(commits, patience, |commits| *commits == seen);
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

fn no_table(name: &TableName) -> Error {
    Error::NotFound(format!("there is no table {name}"))
}

/// The path and bytes of the metadata file that follows `previous`.
fn metadata_file(previous: &str, metadata: &TableMetadata) -> Result<(String, Bytes)> {
    let version = file_name(previous).split('-').next().and_then(|n| n.parse::<u64>().ok()).map_or(0, |n| n + 1);
    let path = format!("{}/metadata/{version:05}-{}.metadata.json", metadata.location(), Uuid::new_v4());
    let json = serde_json::to_vec(metadata).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok((path, json.into()))
}

//! A warehouse as one process has it open: its store, its catalog, its cache, and the owners of its tables.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ziplake_formats::Input;
use ziplake_lake::{Error, Lake, Lease, Result, TableName};
use ziplake_maintain::Fault;
use ziplake_table::{LOG_SUFFIX, Reader};
use ziplake_write::namespace::Share;
use ziplake_write::{Checkpoint, Copied, CopyOptions, Progress, Relocated, Request};

use crate::carried_catalog::CarriedCatalog;
use crate::config::Config;
use crate::failures::{self, Failures};
use crate::namespace;
use crate::options::{Ingest, Rules};
use crate::owner::Owner;
use crate::owners::Owners;
use crate::report::{Counters, Ingested};
use crate::sink::{Sink, with_at_least_one_batch};
use crate::table::Table;
use crate::versions::{LastListing, Versions};
use crate::zip_inline::finish;

/// So many Iceberg tables in a row must have lost their metadata before the whole warehouse counts as gone.
const PROBED_TABLES: usize = 8;

/// Clones share everything.
#[derive(Clone)]
pub struct Engine {
    reader: Reader,
    owners: Arc<Owners>,
    listing: Arc<LastListing>,
    failures: Arc<Failures>,
    carried_catalog: Option<Arc<CarriedCatalog>>,
}

impl Engine {
    /// `location` is a folder, or a URL such as `s3://bucket/folder`.
    pub fn open(location: impl AsRef<Path>, config: &Config) -> Result<Engine> {
        let location = location.as_ref();
        let lake = match location.to_str().and_then(|text| Some((text, text.split_once("://")?))) {
            Some((_, ("file", path))) => config.open_folder(Path::new(path)),
            Some((url, _)) => config.open_bucket(url),
            None => config.open_folder(location),
        };
        Ok(Engine::over(lake?, config))
    }

    /// As [`Engine::open`], for either end of a copy. A bucket for which no catalog is given carries its own.
    pub fn open_for_copy(location: &Path, config: &Config) -> Result<Engine> {
        let url = location.to_str().filter(|url| url.split_once("://").is_some_and(|(scheme, _)| scheme != "file"));
        let Some(url) = url.filter(|_| config.catalog.is_none()) else { return Engine::open(location, config) };
        let (lake, catalog) = CarriedCatalog::open(url, config)?;
        Ok(Engine { carried_catalog: Some(Arc::new(catalog)), ..Engine::over(lake, config) })
    }

    /// An engine on any store and catalog. Of `config`, only the memory and the row cache count.
    pub fn over(lake: Lake, config: &Config) -> Engine {
        let memory = usize::try_from(config.memory_bytes).unwrap_or(usize::MAX).min(1 << 40);
        let mut reader = Reader::new(Arc::new(lake), memory);
        reader.row_cache = Arc::new(config.row_cache());
        let failures = Arc::new(Failures::new(reader.lake.clone()));
        Engine {
            owners: Arc::new(Owners::new(reader.clone())),
            reader,
            listing: Arc::default(),
            failures,
            carried_catalog: None,
        }
    }

    /// For work on plain Iceberg tables. Zipper tables are reached through their owners.
    pub fn lake(&self) -> &Arc<Lake> {
        &self.reader.lake
    }

    /// Where workers and sources note what is failing.
    pub fn failures(&self) -> &Failures {
        &self.failures
    }

    /// About the most memory that one job should take.
    pub fn memory(&self) -> usize {
        self.reader.memory
    }

    fn owner(&self, name: &TableName) -> Arc<Owner> {
        self.owners.get(name)
    }

    /// A lease on `name`, or None if another holder has it.
    pub fn lease(&self, name: &str, ttl: Duration) -> Result<Option<Lease>> {
        Lease::acquire(self.lake(), name, ttl)
    }

    /// The names of the zipper tables, in order.
    pub fn tables(&self) -> Result<Vec<String>> {
        Ok(self.versions()?.keys().cloned().collect())
    }

    /// Cheap enough to poll. While nothing commits, an SQL catalog gives the same allocation each time.
    pub fn versions(&self) -> Result<Versions> {
        Ok(self.listing.current(self.lake())?.of_events)
    }

    /// As [`Engine::versions`], but of the pushes that the log store takes, only the first after a flush changes a token.
    pub fn commit_versions(&self) -> Result<Versions> {
        Ok(self.listing.current(self.lake())?.of_commits)
    }

    /// Fails unless the catalog and the store both answer.
    pub fn probe(&self) -> Result<()> {
        let store = &self.lake().store;
        // A folder that was moved or unmounted has none of these, while its catalog may still answer.
        let logs = self.lake().catalog.poll(LOG_SUFFIX)?;
        let is_gone = |pointer: &String| matches!(store.size(pointer), Err(Error::Missing(_)));
        if !logs.is_empty() && logs.values().take(PROBED_TABLES).all(is_gone) {
            return Err(Error::unavailable(format!("{} no longer has the tables' files", store.root())));
        }
        // Unlike a missing file, an empty listing shows that the bucket is there and may be read.
        store.list(&format!("{}/{}", store.root(), failures::FOLDER)).map(drop)
    }

    /// Waits until this process has made or heard of more than `seen` commits, or for `patience`; returns their number.
    pub fn await_commit(&self, seen: u64, patience: Duration) -> u64 {
        self.lake().await_commit(seen, patience)
    }

    pub fn table(&self, name: &str) -> Result<Table> {
        Table::open(self.owner(&name.parse()?))
    }

    /// Creates an empty table with columns such as `id bigint, price decimal(12,2)`.
    pub fn create(&self, name: &str, columns: &str, rules: &Rules) -> Result<Table> {
        let owner = self.owner(&name.parse()?);
        ziplake_write::create(&owner.reader.lake, &owner.name, columns, &rules.choices())?;
        Table::open(owner)
    }

    /// Appends the inputs' events to a table, or to each table of `namespace.*`, and zips them unless that is deferred.
    pub fn ingest(&self, name: &str, inputs: &[Input], options: &Ingest) -> Result<Vec<Ingested>> {
        let request = options.request(&*self.lake().clock)?;
        match name.strip_suffix(".*") {
            Some(namespace) => namespace::ingest(&self.owners, namespace, inputs, options, &request),
            None => Ok(vec![self.ingest_one(&name.parse()?, inputs, options, &request)?]),
        }
    }

    /// As [`Engine::ingest`] for one table, and moves a live source's position in the same commit.
    pub fn ingest_from_source(
        &self,
        name: &str,
        inputs: &[Input],
        options: &Ingest,
        checkpoint: Checkpoint,
    ) -> Result<Ingested> {
        let request = Request { checkpoint: Some(checkpoint), ..options.request(&*self.lake().clock)? };
        self.ingest_one(&name.parse()?, inputs, options, &request)
    }

    /// Follows a source that has renamed columns, each from the first name to the second and all at once, and moves
    /// its position in the same commit. The old names are free afterwards.
    pub fn rename_source_columns(
        &self,
        table: &str,
        renames: &[(String, String)],
        checkpoint: Checkpoint,
    ) -> Result<()> {
        let owner = self.owner(&table.parse()?);
        ziplake_write::rename_source_columns(&owner.refresh()?, renames, &checkpoint)?;
        owner.catch_up();
        Ok(())
    }

    fn ingest_one(&self, name: &TableName, inputs: &[Input], options: &Ingest, request: &Request) -> Result<Ingested> {
        let owner = self.owner(name);
        let appended = ziplake_write::ingest(&owner.reader_until(options.stop.as_ref()), name, inputs, request)?;
        Ok(finish(owner, self.reader.memory, appended, options))
    }

    /// Splits an input to `namespace.*` by its source tables, for [`Table::decode_share`](crate::Table::decode_share).
    pub fn split(&self, namespace: &str, input: &Input, options: &Ingest) -> Result<Vec<Share>> {
        let request = options.request(&*self.lake().clock)?;
        ziplake_write::namespace::split(
            self.lake(),
            namespace,
            std::slice::from_ref(input),
            &request,
            self.reader.memory / 4,
        )
    }

    /// Takes in an existing zipper table or dbt snapshot, whose versions are valid from one column to another.
    pub fn import(
        &self,
        name: &str,
        inputs: &[Input],
        from_column: &str,
        to_column: &str,
        options: &Ingest,
    ) -> Result<Ingested> {
        let request = options.request(&*self.lake().clock)?;
        let import = options.import(from_column, to_column)?;
        let owner = self.owner(&name.parse()?);
        let appended =
            ziplake_write::import(&owner.reader_until(options.stop.as_ref()), &owner.name, inputs, &import, &request)?;
        Ok(finish(owner, self.reader.memory, appended, options))
    }

    /// Gives `sink` the bad records that were set aside for a table.
    pub fn rejects(&self, name: &str, sink: &mut dyn Sink) -> Result<()> {
        let name = name.parse()?;
        with_at_least_one_batch(ziplake_write::rejects_schema(), sink, |sink| {
            ziplake_write::read_rejects(&self.reader, &name, sink)
        })
    }

    /// Removes a table's rejects, and says how many there were.
    pub fn clear_rejects(&self, name: &str) -> Result<u64> {
        ziplake_write::rejects::clear(self.lake(), &name.parse()?)
    }

    /// Copies one state of this warehouse, or of some of its tables, to another.
    pub fn copy_to(&self, destination: &Engine, options: &CopyOptions) -> Result<Copied> {
        let publish = || destination.carried_catalog.iter().try_for_each(|catalog| catalog.upload());
        ziplake_write::copy(&self.reader, destination.lake(), options, &publish)
    }

    /// Makes the tables of a warehouse that was moved here refer to this place.
    pub fn relocate(&self, progress: Option<&Progress>) -> Result<Relocated> {
        ziplake_write::relocate(&self.reader, progress)
    }

    /// As [`Table::verify`], also for a table that is too damaged to open.
    pub fn verify(&self, name: &str) -> Result<Vec<Fault>> {
        ziplake_maintain::verify(&self.reader, &name.parse()?)
    }

    /// Renames a table with its log and its rejects, and moves no file. A SQL catalog does so all at once. If a REST
    /// catalog is interrupted, the same call finishes the rename.
    pub fn rename_table(&self, from: &str, to: &str) -> Result<()> {
        let (old, new) = (self.owner(&from.parse()?), self.owner(&to.parse()?));
        // Even after an error, which may have come with the catalog's reply.
        let renamed = ziplake_write::rename_table(self.lake(), &old.name, &new.name);
        old.forget();
        new.forget();
        renamed.map(|()| new.catch_up())
    }

    /// Removes a table, its log and its rejects, with all their files.
    pub fn drop_table(&self, name: &str) -> Result<()> {
        let owner = self.owner(&name.parse()?);
        let dropped = ziplake_write::drop_table(&owner.reader.lake, &owner.name);
        owner.forget();
        dropped
    }

    /// How much has been read, and how well the cache and the indexes have done.
    pub fn counters(&self) -> Counters {
        let counters = &self.reader.counters;
        Counters {
            files_read: counters.files_read.load(Relaxed),
            bytes_read: self.lake().store.bytes_read(),
            cache_hits: counters.cache_hits.load(Relaxed),
            cache_misses: counters.cache_misses.load(Relaxed),
            bloom_checks: counters.bloom_checks.load(Relaxed),
            bloom_skips: counters.bloom_skips.load(Relaxed),
            cache_bytes: self.reader.cache_bytes(),
            row_cache_hits: counters.row_cache_hits.load(Relaxed),
            row_cache_bytes: self.reader.row_cache.bytes(),
        }
    }
}

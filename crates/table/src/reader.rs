//! Cached, counted access to a warehouse's files.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use rayon::prelude::*;
use roaring::RoaringBitmap;
use ziplake_lake::file::{Batches, ParquetFile, deletes};
use ziplake_lake::{Cancel, Entry, Error, FileId, Lake, LiveFile, Part, Result};

use crate::memo::Memo;
use crate::row_cache::RowCache;

/// For so long, maintenance may miss what other processes do to a folder in an object store.
const LISTINGS_KEPT: Duration = Duration::from_secs(600);

/// Totals since the warehouse was opened.
#[derive(Default)]
pub struct Counters {
    /// Data files whose footer was read.
    pub files_read: AtomicU64,
    pub cache_hits: AtomicU64,
    pub cache_misses: AtomicU64,
    /// Pages that were not in memory, and that the row cache had.
    pub row_cache_hits: AtomicU64,
    pub bloom_checks: AtomicU64,
    pub bloom_skips: AtomicU64,
}

#[derive(Clone)]
pub struct Reader {
    pub lake: Arc<Lake>,
    pub counters: Arc<Counters>,
    pub row_cache: Arc<RowCache>,
    /// About the most memory that one job should take.
    pub memory: usize,
    pub use_sidecars: bool,
    /// Whether a read that needs more than is in memory fails with [`Error::NotCached`], rather than wait for a file.
    pub cached_only: bool,
    /// Whether whole rows are read with their lineage, for a job that moves them to other files.
    pub with_lineage: bool,
    pub cancel: Cancel,
    /// How many more bytes of rows may be fetched by key, if there is a limit.
    allowance: Option<Arc<AtomicUsize>>,
    /// By `_index/` folder: hashes of the names of sidecars that passed every check, with what was then wanted of them.
    pub sound_sidecars: Arc<Mutex<HashMap<String, HashSet<u64>>>>,
    pub memo: Arc<Memo>,
    pub(crate) sidecars_changed: Arc<RwLock<Instant>>,
}

impl Reader {
    pub fn new(lake: Arc<Lake>, memory: usize) -> Reader {
        Reader {
            lake,
            counters: Arc::default(),
            row_cache: Arc::new(RowCache::none()),
            memory,
            use_sidecars: true,
            cached_only: false,
            with_lineage: false,
            cancel: Cancel::default(),
            allowance: None,
            sound_sidecars: Arc::default(),
            memo: Arc::default(),
            sidecars_changed: Arc::new(RwLock::new(Instant::now())),
        }
    }

    /// The same cache and counters, with all that belongs to one table's owner afresh.
    pub fn for_owner(&self) -> Reader {
        Reader {
            counters: self.counters.clone(),
            row_cache: self.row_cache.clone(),
            ..Reader::new(Arc::new(self.lake.for_owner()), self.memory)
        }
    }

    pub fn cache_bytes(&self) -> u64 {
        self.lake.cache.bytes()
    }

    /// Forgets all that was read, so that what is asked next comes from the files.
    pub fn forget(&self) {
        self.lake.cache.clear();
    }

    /// `load` gives the value and its size. Two threads may both run it; neither ever waits for the other.
    #[inline]
    pub fn cached<T: Any + Send + Sync>(
        &self,
        file: FileId,
        part: Part,
        load: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        if let Some(value) = self.lake.cache.get(file, part) {
            self.counters.cache_hits.fetch_add(1, Relaxed);
            return Ok(value);
        }
        self.check_may_read()?;
        self.counters.cache_misses.fetch_add(1, Relaxed);
        load().map(|(value, bytes)| self.lake.cache.put(file, part, value, bytes))
    }

    /// What `list` finds in a folder. An object store charges as much for a listing as for a write, so there the
    /// result is remembered under `key`, which this process must forget when it changes the folder.
    pub fn listing<T: Any + Send + Sync>(&self, key: &str, list: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        match self.lake.store.is_remote() {
            true => self.memo.get(key, LISTINGS_KEPT, &*self.lake.clock, list),
            false => list().map(Arc::new),
        }
    }

    /// From now on, this reader and its clones fetch at most so many bytes of rows by key.
    pub fn allow(&mut self, bytes: usize) {
        self.allowance = Some(Arc::new(AtomicUsize::new(bytes)));
    }

    /// Comes before so many rows of a file are fetched. Fails with [`Error::TooLarge`] beyond the allowance.
    pub fn spend(&self, file: &Entry, rows: usize) -> Result<()> {
        let Some(allowance) = &self.allowance else { return Ok(()) };
        let bytes = rows.saturating_mul(self.parquet(file)?.row_bytes());
        allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).map(drop).map_err(|_| Error::TooLarge)
    }

    /// Fails as [`Reader::spend`] would, but leaves the allowance as it is.
    pub fn afford(&self, file: &Entry, rows: usize) -> Result<()> {
        let Some(allowance) = &self.allowance else { return Ok(()) };
        let bytes = rows.saturating_mul(self.parquet(file)?.row_bytes());
        if bytes <= allowance.load(Relaxed) { Ok(()) } else { Err(Error::TooLarge) }
    }

    /// Comes before each step that reads a file or waits for other threads.
    pub fn check_may_read(&self) -> Result<()> {
        if self.cached_only { Err(Error::NotCached) } else { self.cancel.check() }
    }

    /// The columns of `schema` in `rows`, which are ascending and apart.
    pub fn read(&self, file: &Entry, schema: &SchemaRef, rows: &[Range<u32>]) -> Result<Batches> {
        self.check_may_read()?;
        Ok(Batches::new(&self.parquet(file)?, &self.lake.store, schema, rows))
    }

    pub fn parquet(&self, file: &Entry) -> Result<Arc<ParquetFile>> {
        self.cached(FileId::of(file.path()), Part::Footer, || {
            self.counters.files_read.fetch_add(1, Relaxed);
            let parquet = ParquetFile::open(&*self.lake.store, file)?;
            let bytes = parquet.memory();
            Ok((parquet, bytes))
        })
    }

    /// The rows of a data file that its delete files delete.
    pub fn deleted(&self, file: &LiveFile) -> Result<RoaringBitmap> {
        let target = FileId::of(file.data.path());
        let read = |delete: &Arc<Entry>| {
            self.cached(FileId::of(delete.path()), Part::Deleted(target), || {
                let rows = deletes::read(&self.lake.store, delete, &file.data)?;
                let bytes = rows.serialized_size();
                Ok((rows, bytes))
            })
        };
        // After a commit, one is new. A lookup must not queue for that one behind a compaction's tasks.
        let uncached = |delete: &&Arc<Entry>| !self.lake.cache.holds(FileId::of(delete.path()), Part::Deleted(target));
        let parts: Vec<_> = match file.deletes.iter().filter(uncached).nth(2) {
            Some(_) if !self.cached_only => file.deletes.par_iter().map(read).collect::<Result<_>>()?,
            _ => file.deletes.iter().map(read).collect::<Result<_>>()?,
        };
        Ok(roaring::MultiOps::union(parts.iter().map(|rows| &**rows)))
    }

    /// Makes this process see a sidecar that it has just written.
    pub fn sidecar_changed(&self) {
        *self.sidecars_changed.write().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }
}

/// Ascending rows as the runs that they form.
pub fn ranges(rows: impl IntoIterator<Item = u32>) -> Vec<Range<u32>> {
    let mut ranges: Vec<Range<u32>> = Vec::new();
    rows.into_iter().for_each(|row| match ranges.last_mut() {
        Some(last) if last.end == row => last.end += 1,
        _ => ranges.push(row..row + 1),
    });
    ranges
}

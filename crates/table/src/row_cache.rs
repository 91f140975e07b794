//! The row cache: copies of pages, row by row, on the local disk.
//!
//! A row of a Parquet file lies in a page of each column, and unpacking those takes a hundred times as long as a lookup
//! in memory. So a page that has fallen out of the cache in memory, and is needed again, is also written here, where a
//! row costs one small read. The files have no name: they end with their data file or their process.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, Weak};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, SortField};
use ziplake_history::Keys;
use ziplake_lake::Result;

use crate::row_blocks::{self, Blocks};

/// Each takes a file descriptor.
const MOST_FILES: usize = 128;
/// A file's copies give way to another's once they have not been read for so long.
const IDLE_MICROS: i64 = 600_000_000;

/// The bound on all copies of one process.
pub struct RowCache {
    folder: PathBuf,
    capacity: u64,
    used: Arc<AtomicU64>,
    files: Mutex<Vec<Weak<FileRows>>>,
    /// Set for good when the disk refuses a copy.
    has_failed: AtomicBool,
}

/// What the row cache knows of one data file.
#[derive(Default)]
pub struct FileRows {
    /// By its first row: how often a page was not in memory.
    misses: Mutex<HashMap<u32, u32>>,
    copies: RwLock<Option<Copies>>,
    last_used: AtomicI64,
}

struct Copies {
    /// That of the view whose columns the rows have.
    shape: u64,
    schema: SchemaRef,
    converter: Arc<RowConverter>,
    file: File,
    bytes: u64,
    /// By its first row: where a page's blocks start, and their index.
    pages: HashMap<u32, (u64, Blocks)>,
    used: Arc<AtomicU64>,
}

impl Drop for Copies {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}

impl RowCache {
    pub fn new(folder: PathBuf, capacity: u64) -> RowCache {
        RowCache { folder, capacity, used: Arc::default(), files: Mutex::default(), has_failed: AtomicBool::new(false) }
    }

    /// One that keeps nothing.
    pub fn none() -> RowCache {
        RowCache::new(PathBuf::new(), 0)
    }

    pub fn bytes(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// Whether a page of this file would be taken, whose copy has at most about so many bytes. Idle files make room.
    pub fn has_room_for(&self, file: &FileRows, shape: u64, bytes: u64, now: i64) -> bool {
        if cfg!(not(unix)) || self.capacity == 0 || self.has_failed.load(Relaxed) {
            return false;
        }
        file.last_used.store(now, Relaxed);
        // Copies with other columns can never be read again.
        let outdated = file.copies.write().unwrap_or_else(PoisonError::into_inner).take_if(|own| own.shape != shape);
        let (has_copies, mut files) = (file.has_copies(), self.files());
        if outdated.map(drop).is_some() {
            files.retain(|other| !std::ptr::eq(other.as_ptr(), file));
        }
        let has_room = |files: usize| self.bytes() + bytes <= self.capacity && (has_copies || files < MOST_FILES);
        if !has_room(files.len()) {
            files.retain(|other| other.upgrade().is_some_and(|other| other.stays(now)));
        }
        has_room(files.len())
    }

    /// Copies a page, whose `rows` have these `keys`. A failure is only logged, since a copy only saves time.
    pub fn put(&self, file: &Arc<FileRows>, first_row: u32, shape: u64, keys: &Keys, rows: &RecordBatch) {
        if let Err(error) = self.try_put(file, first_row, shape, keys, rows)
            && !self.has_failed.swap(true, Relaxed)
        {
            let folder = self.folder.display();
            tracing::warn!("cannot keep the row cache in {folder}, so lookups that miss the cache stay slow: {error}");
        }
    }

    fn try_put(
        &self,
        file: &Arc<FileRows>,
        first_row: u32,
        shape: u64,
        keys: &Keys,
        rows: &RecordBatch,
    ) -> io::Result<()> {
        let Some(converter) = self.converter(file, shape, rows.schema_ref())? else { return Ok(()) };
        let encoded = converter.convert_columns(rows.columns()).map_err(io::Error::other)?;
        let (bytes, blocks) = row_blocks::encode(keys, &encoded)?;

        let mut copies = file.copies.write().unwrap_or_else(PoisonError::into_inner);
        let is_wanted =
            |copies: &&mut Copies| Arc::ptr_eq(&copies.converter, &converter) && !copies.pages.contains_key(&first_row);
        if let Some(copies) = copies.as_mut().filter(is_wanted) {
            let take = |used: u64| Some(used + bytes.len() as u64).filter(|&used| used <= self.capacity);
            if self.used.fetch_update(Relaxed, Relaxed, take).is_ok() {
                let start = copies.bytes;
                copies.bytes += bytes.len() as u64;
                copies.file.seek(SeekFrom::Start(start))?;
                copies.file.write_all(&bytes)?;
                copies.pages.insert(first_row, (start, blocks));
            }
        }
        Ok(())
    }

    /// That of the file's copies, which begin anew if they have other columns. None if a type has no row format.
    fn converter(&self, file: &Arc<FileRows>, shape: u64, schema: &SchemaRef) -> io::Result<Option<Arc<RowConverter>>> {
        let mut copies = file.copies.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(copies) = copies.as_ref().filter(|copies| copies.shape == shape) {
            return Ok(Some(copies.converter.clone()));
        }
        let fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone()));
        let Ok(converter) = RowConverter::new(fields.collect()).map(Arc::new) else { return Ok(None) };
        std::fs::create_dir_all(&self.folder)?;
        let earlier = copies.replace(Copies {
            shape,
            schema: schema.clone(),
            converter: converter.clone(),
            file: tempfile::tempfile_in(&self.folder)?,
            bytes: 0,
            pages: HashMap::new(),
            used: self.used.clone(),
        });
        drop(copies);
        if earlier.is_none() {
            self.files().push(Arc::downgrade(file));
        }
        Ok(Some(converter))
    }

    fn files(&self) -> MutexGuard<'_, Vec<Weak<FileRows>>> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl FileRows {
    /// Counts that a page was not in memory, and gives how often that has happened.
    pub fn count_miss(&self, first_row: u32) -> u32 {
        let mut misses = self.misses.lock().unwrap_or_else(PoisonError::into_inner);
        *misses.entry(first_row).and_modify(|misses| *misses = misses.saturating_add(1)).or_insert(1)
    }

    /// Those of a page's rows that have one of `keys` and that `is_wanted`, in order: their numbers in the data file,
    /// and their values. None if there is no sound copy of the page.
    pub fn get<'a>(
        &self,
        first_row: u32,
        shape: u64,
        now: i64,
        keys: impl Iterator<Item = &'a [u8]>,
        is_wanted: impl Fn(u32) -> bool,
    ) -> Result<Option<(Vec<u32>, RecordBatch)>> {
        let copies = self.copies.read().unwrap_or_else(PoisonError::into_inner);
        let Some(copies) = copies.as_ref().filter(|copies| copies.shape == shape) else { return Ok(None) };
        let Some((start, blocks)) = copies.pages.get(&first_row) else { return Ok(None) };
        self.last_used.store(now, Relaxed);
        let mut found = Vec::new();
        for key in keys {
            let read = |block: &mut [u8], offset: u64| read_at(&copies.file, block, start + offset);
            if let Err(error) = blocks.find(key, read, |row, values| found.push((first_row + row, values.to_vec()))) {
                tracing::debug!(%error, "skipping an unusable copy in the row cache");
                return Ok(None);
            }
        }
        found.retain(|(row, _)| is_wanted(*row));
        found.sort_unstable_by_key(|(row, _)| *row);
        let parser = copies.converter.parser();
        let columns = copies.converter.convert_rows(found.iter().map(|(_, values)| parser.parse(values)))?;
        let rows = RecordBatch::try_new(copies.schema.clone(), columns)?;
        Ok(Some((found.into_iter().map(|(row, _)| row).collect(), rows)))
    }

    pub fn has_copies(&self) -> bool {
        self.copies.read().unwrap_or_else(PoisonError::into_inner).is_some()
    }

    /// Gives up the copies if they are idle.
    fn stays(&self, now: i64) -> bool {
        let is_idle = now - self.last_used.load(Relaxed) > IDLE_MICROS;
        if is_idle {
            *self.copies.write().unwrap_or_else(PoisonError::into_inner) = None;
        }
        !is_idle
    }
}

#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn read_at(_: &File, _: &mut [u8], _: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

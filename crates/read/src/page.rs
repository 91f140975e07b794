//! Takes the rows of a few keys from one page of a file, in the cheapest way that is at hand.
//!
//! 1. The page is in memory, decoded.
//! 2. The [row cache](ziplake_table::RowCache) has a copy of it on the local disk.
//! 3. It is decoded whole, and put into memory. If it has been there before, the row cache gets it too.
//! 4. Only the rows that are asked for are decoded: if they are long, or if neither cache has room for the page.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, RecordBatch};
use arrow::compute::concat_batches;
use itertools::Itertools;
use ziplake_history::{Instant, Keys, version};
use ziplake_lake::{Part, Result};
use ziplake_table::{TableFile, View, ranges};

use crate::probe::{PageKeys, read_keys, read_whole};

/// A page that would take more memory is never decoded whole for a lookup.
const LARGEST_PAGE: usize = 4 << 20;
/// Without room in the row cache, every so many misses bring a page into memory, in case it has become a busy one.
const MISSES_FOR_MEMORY: u32 = 16;

/// A decoded page.
struct Page {
    keys: PageKeys,
    /// Every column, as stored.
    rows: Arc<RecordBatch>,
}

/// Some live rows of a file.
pub(crate) struct Found {
    /// It may have other rows too.
    pub batch: Arc<RecordBatch>,
    /// Ascending: each row's number in the file, and its place in `batch`.
    pub rows: Vec<(u32, u32)>,
}

/// A search for some keys in the page of a file that has the rows `page`.
pub(crate) struct PageSearch<'a> {
    pub view: &'a View,
    pub file: &'a TableFile,
    pub page: &'a Range<u32>,
    /// Distinct.
    pub keys: &'a [&'a [u8]],
    /// Whether a bloom filter has passed the keys. If not, the page's keys are read before its other columns.
    pub likely: bool,
    /// Versions that are not valid at this instant may be left out.
    pub at: Option<Instant>,
}

impl PageSearch<'_> {
    /// None if no live row has one of the keys.
    #[inline]
    pub fn run(&self) -> Result<Option<Found>> {
        match page_in_memory(self.view, self.file, self.page) {
            Some(page) => self.in_page(&page),
            None => self.after_miss(),
        }
    }

    /// The first live row that is `wanted`, as a batch and a place in it. `wanted` is given those, and the row's number
    /// in the file. With the page in memory this allocates nothing, which a warm lookup would notice.
    #[inline]
    pub fn first(&self, wanted: impl Fn(&RecordBatch, u32, u32) -> bool) -> Result<Option<(Arc<RecordBatch>, u32)>> {
        let Some(page) = page_in_memory(self.view, self.file, self.page) else {
            let Some(Found { batch, rows }) = self.after_miss()? else { return Ok(None) };
            let first = rows.into_iter().find(|&(row, place)| wanted(&batch, place, row));
            return Ok(first.map(|(_, place)| (batch, place)));
        };
        for place in self.keys.iter().flat_map(|key| page.keys.find(key)) {
            let row = self.page.start + place;
            if !self.view.deleted(self.file)?.contains(row) && wanted(&page.rows, place, row) {
                return Ok(Some((page.rows.clone(), place)));
            }
        }
        Ok(None)
    }

    #[inline]
    fn in_page(&self, page: &Page) -> Result<Option<Found>> {
        let rows = self.live_rows(&page.keys)?.into_iter().map(|row| (row, row - self.page.start)).collect_vec();
        Ok((!rows.is_empty()).then(|| Found { batch: page.rows.clone(), rows }))
    }

    /// Ascending.
    #[inline]
    fn live_rows(&self, keys: &PageKeys) -> Result<Vec<u32>> {
        let mut rows = self.keys.iter().flat_map(|key| keys.find(key)).map(|row| self.page.start + row).collect_vec();
        if !rows.is_empty() {
            let deleted = self.view.deleted(self.file)?;
            rows.retain(|&row| !deleted.contains(row));
            rows.sort_unstable();
        }
        Ok(rows)
    }

    fn after_miss(&self) -> Result<Option<Found>> {
        let PageSearch { view, file, page, .. } = *self;
        let reader = &view.reader;
        if let Some(found) = self.in_row_cache()? {
            return Ok(Some(found).filter(|found| !found.rows.is_empty()));
        }
        let page_bytes = reader.parquet(file.entry())?.row_bytes().saturating_mul(page.len());
        let is_long = page_bytes > LARGEST_PAGE;
        // From an object store, a second round trip would cost more than the other columns.
        let keys_first = is_long || !self.likely && !reader.lake.store.is_remote();
        if keys_first && self.live_rows(&*keys_alone(view, file, page)?)?.is_empty() {
            return Ok(None);
        }
        if is_long {
            return self.long_rows();
        }
        reader.check_may_read()?;
        let known = file.row_cache.get_or_init(Arc::default);
        let misses = known.count_miss(page.start);
        let copies = misses > 1
            && reader.row_cache.has_room_for(known, view.shape(), page_bytes as u64, reader.lake.clock.now());
        if !copies && misses % MISSES_FOR_MEMORY != 1 && !reader.lake.store.is_remote() {
            let rows = self.live_rows(&*keys_alone(view, file, page)?)?;
            return (!rows.is_empty()).then(|| Ok(found(&rows, self.read(&rows)?))).transpose();
        }
        let decoded = whole_page(view, file, page)?;
        if copies {
            let keys = Keys::of(&decoded.rows, &view.zipper().rules.key)?;
            reader.row_cache.put(known, page.start, view.shape(), &keys, &decoded.rows);
        }
        self.in_page(&decoded)
    }

    fn in_row_cache(&self) -> Result<Option<Found>> {
        let PageSearch { view, file, page, keys, .. } = *self;
        let Some(known) = file.row_cache.get() else { return Ok(None) };
        view.reader.check_may_read()?;
        let (deleted, now) = (view.deleted(file)?, view.reader.lake.clock.now());
        let copied = known.get(page.start, view.shape(), now, keys.iter().copied(), |row| !deleted.contains(row))?;
        view.reader.counters.row_cache_hits.fetch_add(copied.is_some().into(), Relaxed);
        Ok(copied.map(|(rows, batch)| found(&rows, batch)))
    }

    /// Each is cached by itself.
    fn long_rows(&self) -> Result<Option<Found>> {
        let PageSearch { view, file, page, .. } = *self;
        let mut rows = self.live_rows(&*keys_alone(view, file, page)?)?;
        if let Some(at) = self.at.filter(|_| rows.len() > 1) {
            let zipper = view.zipper();
            let validity = Arc::new(zipper.versions.project(&[zipper.valid_from(), zipper.valid_to()])?);
            let validity = read_whole(view, file, &validity, &ranges(rows.iter().copied()))?;
            let (starts, ends) = (version::instants(validity.column(0))?, version::instants(validity.column(1))?);
            rows = (0..rows.len()).filter(|&row| (starts[row]..ends[row]).contains(&at)).map(|row| rows[row]).collect();
        }
        view.reader.afford(file.entry(), rows.len())?;
        let cached = |&row: &u32| {
            view.reader.cached(file.id, Part::Row(row, view.shape()), || with_its_size(self.read(&[row])?))
        };
        let batches: Vec<Arc<RecordBatch>> = rows.iter().map(cached).try_collect()?;
        let batch = concat_batches(view.zipper().schema(file.side), batches.iter().map(|batch| &**batch))?;
        Ok((!rows.is_empty()).then(|| found(&rows, batch)))
    }

    fn read(&self, rows: &[u32]) -> Result<RecordBatch> {
        read_whole(self.view, self.file, self.view.zipper().schema(self.file.side), &ranges(rows.iter().copied()))
    }
}

/// `batch` has just these rows.
fn found(rows: &[u32], batch: RecordBatch) -> Found {
    Found { batch: Arc::new(batch), rows: rows.iter().copied().zip(0..).collect() }
}

/// For the cache, without the room that its arrays had to grow in.
fn with_its_size(batch: RecordBatch) -> Result<(RecordBatch, usize)> {
    let (schema, mut columns, _) = batch.into_parts();
    columns.iter_mut().for_each(|column| column.shrink_to_fit());
    let batch = RecordBatch::try_new(schema, columns)?;
    let bytes = batch.get_array_memory_size();
    Ok((batch, bytes))
}

#[inline]
fn page_in_memory(view: &View, file: &TableFile, page: &Range<u32>) -> Option<Arc<Page>> {
    let found = view.reader.lake.cache.get(file.id, Part::Rows(page.start, view.shape()))?;
    view.reader.counters.cache_hits.fetch_add(1, Relaxed);
    Some(found)
}

/// Gives `search` the keys of a page, for which no other column is read.
pub(crate) fn with_keys<T>(
    view: &View,
    file: &TableFile,
    page: &Range<u32>,
    search: impl FnOnce(&PageKeys) -> T,
) -> Result<T> {
    match page_in_memory(view, file, page) {
        Some(page) => Ok(search(&page.keys)),
        None => Ok(search(&*keys_alone(view, file, page)?)),
    }
}

fn keys_alone(view: &View, file: &TableFile, page: &Range<u32>) -> Result<Arc<PageKeys>> {
    view.reader.cached(file.id, Part::Keys(page.start), || {
        let keys = PageKeys::new(Keys::encode(read_keys(view, file, std::slice::from_ref(page))?.columns())?, false);
        let bytes = keys.memory();
        Ok((keys, bytes))
    })
}

fn whole_page(view: &View, file: &TableFile, page: &Range<u32>) -> Result<Arc<Page>> {
    view.reader.cached(file.id, Part::Rows(page.start, view.shape()), || {
        let (rows, bytes) =
            with_its_size(read_whole(view, file, view.zipper().schema(file.side), std::slice::from_ref(page))?)?;
        let keys = PageKeys::new(Keys::of(&rows, &view.zipper().rules.key)?, false);
        let bytes = bytes + keys.memory();
        Ok((Page { keys, rows: Arc::new(rows) }, bytes))
    })
}

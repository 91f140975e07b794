//! Finds keys in a file: key range, bloom filter, page index, then the key column's pages.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use rayon::prelude::*;
use ziplake_history::Keys;
use ziplake_index::Bloom;
use ziplake_lake::Result;

use crate::bounds::{is_above, within};
use crate::cache::Part;
use crate::{Counters, Planned, View, ranges};

/// A probe that needs at most this many pages goes through the cache; a larger one would only flush it.
const CACHED_PAGES: usize = 64;
/// Longer pages, of other engines' files, are cached in pieces of this many rows.
const LONGEST_PAGE: u32 = 16 << 10;
const PAGES_PER_TASK: usize = 64;

/// The pages of a file's first key column.
pub(crate) struct KeyPages {
    pub rows: Vec<Range<u32>>,
    least: Keys,
    greatest: Keys,
    /// Whether both bounds are known and rise from page to page.
    ordered: bool,
}

impl KeyPages {
    /// The pages that may hold `key`.
    #[inline]
    pub fn of<'a>(&'a self, key: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        let all = 0..self.rows.len();
        let first = if self.ordered {
            self.greatest.partition_point(all.clone(), |greatest| is_above(key, greatest))
        } else {
            0
        };
        let reaches = move |page: &usize| Keys::compare(self.least.get(*page), key).is_le();
        let pages = (first..all.end).take_while(move |page| !self.ordered || reaches(page));
        pages.filter(move |page| self.ordered || reaches(page) && !is_above(key, self.greatest.get(*page)))
    }
}

/// One page's keys, in order, with the row of each.
pub(crate) struct PageKeys {
    keys: Keys,
    /// None if the page is sorted as it is.
    rows: Option<Vec<u32>>,
}

impl PageKeys {
    fn new(keys: Keys) -> PageKeys {
        if keys.is_sorted() {
            return PageKeys { keys, rows: None };
        }
        let rows = keys.order();
        PageKeys { keys: rows.iter().map(|&row| keys.get(row as usize)).collect(), rows: Some(rows) }
    }

    /// The rows of the page that hold `key`.
    #[inline]
    pub fn find(&self, key: &[u8]) -> impl Iterator<Item = u32> + '_ {
        self.keys.find(key).map(|at| self.rows.as_ref().map_or(at as u32, |rows| rows[at]))
    }
}

/// Counts on its own, and adds to the shared counters once, when it is dropped.
struct BloomChecks<'a> {
    counters: &'a Counters,
    checks: u64,
    skips: u64,
}

impl<'a> BloomChecks<'a> {
    fn new(counters: &'a Counters) -> Self {
        BloomChecks { counters, checks: 0, skips: 0 }
    }

    #[inline]
    fn passes(&mut self, bloom: &Bloom, hash: u64) -> bool {
        let passes = bloom.may_contain(hash);
        self.checks += 1;
        self.skips += u64::from(!passes);
        passes
    }
}

impl Drop for BloomChecks<'_> {
    fn drop(&mut self) {
        self.counters.bloom_checks.fetch_add(self.checks, Relaxed);
        self.counters.bloom_skips.fetch_add(self.skips, Relaxed);
    }
}

impl View {
    /// Those of `files` that may hold a key, by their key ranges and bloom filters.
    pub(crate) fn may_hold<'a>(
        &'a self,
        files: impl Iterator<Item = &'a Planned>,
        key: &'a [u8],
    ) -> impl Iterator<Item = &'a Planned> {
        let (hash, mut checks) = (ziplake_index::hash(key), BloomChecks::new(&self.reader.counters));
        files.filter(move |file| {
            Keys::compare(key, &file.keys.0).is_ge()
                && !is_above(key, &file.keys.1)
                && self.key_bloom(file).is_none_or(|bloom| checks.passes(&bloom, hash))
        })
    }

    /// Borrowed where it is pinned: a lookup may ask hundreds, and a count of references would cost more than the asking.
    #[inline]
    fn key_bloom<'a>(&self, file: &'a Planned) -> Option<Cow<'a, Arc<Bloom>>> {
        if let Some(pinned) = file.bloom.get().filter(|_| self.reader.use_sidecars) {
            return Some(Cow::Borrowed(&pinned.value));
        }
        let bloom: Arc<Bloom> = self.reader.blob(file.entry(), file.id, &self.zipper().key_ids)?;
        if let Some(pinned) = self.reader.cache.pin(&bloom, bloom.memory()) {
            _ = file.bloom.set(pinned);
        }
        Some(Cow::Owned(bloom))
    }

    pub(crate) fn key_pages(&self, file: &Planned) -> Result<Arc<KeyPages>> {
        self.reader.cached(file.id, Part::KeyPages, || {
            let zipper = self.zipper();
            let spans = self.reader.parquet(file.entry())?.spans(&zipper.source[zipper.rules.key[0]])?;
            let pieces = spans.rows.iter().enumerate().flat_map(|(page, rows)| {
                rows.clone()
                    .step_by(LONGEST_PAGE as usize)
                    .map(move |start| (page, start..rows.end.min(start + LONGEST_PAGE)))
            });
            let (pages, rows): (Vec<usize>, Vec<_>) = pieces.unzip();
            let known = spans.least.null_count() + spans.greatest.null_count() == 0;
            let (least, greatest) = (Keys::encode(&[spans.least])?, Keys::encode(&[spans.greatest])?);
            let [least, greatest] =
                [least, greatest].map(|bounds| pages.iter().map(|&page| bounds.get(page)).collect::<Keys>());
            let bytes = rows.len() * 24 + least.array().value_data().len() * 2;
            Ok((KeyPages { rows, ordered: known && least.is_sorted() && greatest.is_sorted(), least, greatest }, bytes))
        })
    }

    fn read_whole(&self, file: &Planned, schema: &SchemaRef, rows: &[Range<u32>]) -> Result<RecordBatch> {
        let batches: Vec<_> =
            self.reader.parquet(file.entry())?.read(&self.reader.lake.store, schema, rows).try_collect()?;
        Ok(concat_batches(schema, &batches)?)
    }

    fn read_keys(&self, file: &Planned, rows: &[Range<u32>]) -> Result<Keys> {
        let schema = Arc::new(self.zipper().events.project(&self.zipper().rules.key)?);
        Ok(Keys::encode(self.read_whole(file, &schema, rows)?.columns())?)
    }

    #[inline]
    pub(crate) fn page_keys(&self, file: &Planned, rows: &Range<u32>) -> Result<Arc<PageKeys>> {
        self.reader.cached(file.id, Part::Keys(rows.start), || {
            let keys = PageKeys::new(self.read_keys(file, std::slice::from_ref(rows))?);
            let bytes = keys.keys.array().get_array_memory_size() + keys.rows.as_ref().map_or(0, |rows| rows.len() * 4);
            Ok((keys, bytes))
        })
    }

    /// Every column of a page's rows, as stored.
    #[inline]
    pub(crate) fn page_rows(&self, file: &Planned, rows: &Range<u32>) -> Result<Arc<RecordBatch>> {
        self.reader.cached(file.id, Part::Rows(rows.start, self.shape()), || {
            let (schema, mut columns, _) =
                self.read_whole(file, self.zipper().schema(file.side), std::slice::from_ref(rows))?.into_parts();
            columns.iter_mut().for_each(|column| column.shrink_to_fit());
            let batch = RecordBatch::try_new(schema, columns)?;
            let bytes = batch.get_array_memory_size();
            Ok((batch, bytes))
        })
    }

    /// The live rows of a file that hold one of the sorted `keys` which `wanted` admits, in order, each with the
    /// index of its key.
    pub fn probe(&self, file: &Planned, keys: &Keys, wanted: impl Fn(usize) -> bool) -> Result<Vec<(u32, usize)>> {
        let mut found = self.probe_stored(file, keys, wanted)?;
        if !found.is_empty() {
            let deleted = self.deleted(file)?;
            found.retain(|&(row, _)| !deleted.contains(row));
        }
        Ok(found)
    }

    /// As [`View::probe`], but with the deleted rows too.
    pub fn probe_stored(
        &self,
        file: &Planned,
        keys: &Keys,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Vec<(u32, usize)>> {
        let mut candidates = within(keys, &file.keys.0, &file.keys.1).filter(|&key| wanted(key)).collect_vec();
        // With this many keys, every page has one anyway.
        if !candidates.is_empty()
            && candidates.len() as u64 <= 1 + file.entry().rows() / 64
            && let Some(bloom) = self.key_bloom(file)
        {
            let mut checks = BloomChecks::new(&self.reader.counters);
            candidates.retain(|&key| checks.passes(&bloom, ziplake_index::hash(keys.get(key))));
        }
        if candidates.is_empty() {
            return Ok(Vec::new());
        }
        let pages = self.key_pages(file)?;
        let in_page = |page: usize| {
            let range = within(keys, pages.least.get(page), pages.greatest.get(page));
            let [start, end] = [range.start, range.end].map(|end| candidates.partition_point(|&key| key < end));
            (start < end).then(|| (&pages.rows[page], &candidates[start..end]))
        };
        let needed = match candidates[..] {
            [only] => pages.of(keys.get(only)).filter_map(in_page).collect_vec(),
            _ => (0..pages.rows.len()).filter_map(in_page).collect_vec(),
        };
        let search = |page: &PageKeys, start: u32, candidates: &[usize], found: &mut Vec<(u32, usize)>| {
            if candidates.len() <= page.keys.len() {
                candidates.iter().for_each(|&key| found.extend(page.find(keys.get(key)).map(|row| (start + row, key))));
                return;
            }
            // The pages of an unsorted file each span most keys.
            for (at, key) in page.keys.iter().enumerate() {
                if let Ok(index) = candidates.binary_search_by(|&other| Keys::compare(keys.get(other), key)) {
                    found.push((start + page.rows.as_ref().map_or(at as u32, |rows| rows[at]), candidates[index]));
                }
            }
        };
        let mut found = Vec::new();
        if needed.len() <= CACHED_PAGES {
            for (rows, candidates) in needed {
                search(&*self.page_keys(file, rows)?, rows.start, candidates, &mut found);
            }
        } else {
            let task = |pages: &[(&Range<u32>, &[usize])]| {
                let read = self.read_keys(file, &pages.iter().map(|(rows, _)| (*rows).clone()).collect_vec())?;
                let (mut found, mut offset) = (Vec::new(), 0);
                for (rows, candidates) in pages {
                    search(&PageKeys::new(read.slice(offset..offset + rows.len())), rows.start, candidates, &mut found);
                    offset += rows.len();
                }
                Ok(found)
            };
            found = needed.par_chunks(PAGES_PER_TASK).map(task).collect::<Result<Vec<_>>>()?.concat();
        }
        found.sort_unstable();
        Ok(found)
    }

    /// The rows of `files` that hold one of `keys`, as [`View::read`] gives them; `wanted` narrows the keys per file.
    pub(crate) fn fetch(
        &self,
        files: &[&Planned],
        keys: &Keys,
        wanted: impl Fn(&Planned, usize) -> bool + Sync,
    ) -> Result<Vec<RecordBatch>> {
        let fetch = |&file: &&Planned| {
            let rows = self.probe(file, keys, |key| wanted(file, key))?.into_iter().map(|(row, _)| row).collect_vec();
            if rows.is_empty() {
                return Ok(Vec::new());
            }
            let pages = self.key_pages(file)?;
            let page_of = |row: &u32| pages.rows.partition_point(|rows| rows.end <= *row);
            if keys.len() > CACHED_PAGES || rows.iter().map(page_of).dedup().nth(CACHED_PAGES).is_some() {
                return self.read(file, ranges(rows))?.collect();
            }
            let from_cache = |rows: &[u32]| {
                let page = &pages.rows[page_of(&rows[0])];
                let offsets = UInt32Array::from_iter_values(rows.iter().map(|row| row - page.start));
                let batch = take_record_batch(&*self.page_rows(file, page)?, &offsets)?;
                self.finish(file, &batch, rows.to_vec(), &self.read_schema(file.side))
            };
            rows.chunk_by(|a, b| page_of(a) == page_of(b)).map(from_cache).collect()
        };
        let found: Result<Vec<Vec<_>>> = if keys.len() == 1 {
            files.iter().map(fetch).collect()
        } else {
            files.par_iter().with_max_len(1).map(fetch).collect()
        };
        Ok(found?.concat())
    }
}

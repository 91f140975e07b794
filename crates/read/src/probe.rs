//! What narrows the search for a key in a file, each cached: key range, bloom filter and page index.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use rayon::prelude::*;
use ziplake_history::Keys;
use ziplake_index::{Block, Bloom};
use ziplake_lake::file::FOOTER_READ;
use ziplake_lake::{Part, Result};
use ziplake_table::bounds::is_above;
use ziplake_table::{Counters, KeyPages, TableFile, View, sidecar};

/// One page's keys, in order, with the row of each.
pub(crate) struct PageKeys {
    keys: Keys,
    /// None if the page is sorted as it is.
    rows: Option<Vec<u32>>,
    /// The heads of the first and the last key.
    ends: [u64; 2],
}

impl PageKeys {
    pub fn new(mut keys: Keys, known_sorted: bool) -> PageKeys {
        let rows = (!known_sorted && !keys.is_sorted()).then(|| keys.order());
        if let Some(rows) = &rows {
            keys = rows.iter().map(|&row| keys.get(row as usize)).collect();
        }
        let ends = keys.len().checked_sub(1).map_or([0; 2], |last| [0, last].map(|at| Keys::head(keys.get(at))));
        PageKeys { keys, rows, ends }
    }

    pub fn memory(&self) -> usize {
        self.keys.memory() + self.rows.as_ref().map_or(0, |rows| rows.len() * 4)
    }

    /// The rows of the page that hold `key`.
    #[inline]
    pub fn find(&self, key: &[u8]) -> impl Iterator<Item = u32> + '_ {
        // Most keys are spread evenly enough to say where one lies, and each step of a bisection waits for memory.
        let [first, last] = self.ends;
        let share = Keys::head(key).saturating_sub(first) as f64 / (last.saturating_sub(first) as f64 + 1.0);
        self.keys.find(key, (share * self.keys.len() as f64) as usize).map(|at| self.row(at))
    }

    /// Gives `found` each row that holds one of the `chosen` of `keys`, and that key.
    pub fn find_all(&self, keys: &Keys, chosen: &[usize], mut found: impl FnMut(u32, usize)) {
        self.keys.matches(
            chosen.len(),
            |place| keys.get(chosen[place]),
            |at, place| found(self.row(at), chosen[place]),
        );
    }

    #[inline]
    fn row(&self, at: usize) -> u32 {
        self.rows.as_ref().map_or(at as u32, |rows| rows[at])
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

#[inline]
pub(crate) fn is_in_range(file: &TableFile, key: &[u8]) -> bool {
    Keys::compare(key, &file.keys.0).is_ge() && !is_above(key, &file.keys.1)
}

/// Those of `files` that their bloom filters do not rule out for a key, each with whether it has a filter.
pub(crate) fn may_hold<'a>(
    view: &View,
    files: impl Iterator<Item = &'a TableFile>,
    key: &[u8],
) -> impl Iterator<Item = (&'a TableFile, bool)> {
    let (hash, mut checks) = (ziplake_index::hash(key), BloomChecks::new(&view.reader.counters));
    files.filter_map(move |file| match key_bloom(view, file, hash) {
        Some(bloom) => checks.passes(&bloom, hash).then_some((file, true)),
        None => Some((file, false)),
    })
}

/// Leaves out of `chosen` those of `keys` that the file's bloom filter rules out. Tells whether there was one.
pub(crate) fn narrow_by_bloom(view: &View, file: &TableFile, keys: &Keys, chosen: &mut Vec<usize>) -> bool {
    // With more keys, every page has one anyway.
    let rows = file.entry().rows();
    if !(1..=1 + rows / 64).contains(&(chosen.len() as u64)) {
        return false;
    }
    let hashes = chosen.iter().map(|&key| (key, ziplake_index::hash(keys.get(key))));
    let by_block = hashes.into_group_map_by(|&(_, hash)| Block::of(hash, rows).map(|block| block.index));
    let passing = |values: Vec<(usize, u64)>| {
        let (bloom, mut checks) = (key_bloom(view, file, values[0].1)?, BloomChecks::new(&view.reader.counters));
        Some(values.into_iter().filter(|&(_, hash)| checks.passes(&bloom, hash)).map(|(key, _)| key).collect_vec())
    };
    let passed: Option<Vec<_>> = match by_block.len() {
        1 => by_block.into_values().map(passing).collect(),
        _ => view.reader.lake.store.overlap(|| by_block.into_par_iter().map(|(_, values)| passing(values)).collect()),
    };
    let Some(passed) = passed else { return false };
    *chosen = passed.into_iter().flatten().sorted_unstable().collect();
    true
}

/// The filter, or the block of it, that would have the key with this hash.
///
/// Borrowed where it is pinned: a lookup may ask hundreds, and a count of references would cost more than the asking.
#[inline]
fn key_bloom<'a>(view: &View, file: &'a TableFile, hash: u64) -> Option<Cow<'a, Arc<Bloom>>> {
    if let Some(pinned) = file.bloom.get().filter(|_| view.reader.use_sidecars) {
        return Some(Cow::Borrowed(&pinned.value));
    }
    // From an object store, the sidecar takes three requests and such a file one.
    if view.reader.lake.store.is_remote() && file.entry().bytes() <= FOOTER_READ {
        return None;
    }
    if file.row_cache.get().is_some_and(|rows| rows.has_copies()) {
        // Memory is short, and reading a filter would take longer than looking in the row cache.
        return sidecar::bloom_in_memory(&view.reader, file.entry(), file.id, &view.zipper().key_ids, hash)
            .map(Cow::Owned);
    }
    let bloom = sidecar::bloom(&view.reader, file.entry(), file.id, &view.zipper().key_ids, hash)?;
    let is_whole = Block::count(file.entry().rows()).is_none();
    if is_whole && let Some(pinned) = view.reader.lake.cache.pin_index(&bloom, bloom.memory()) {
        _ = file.bloom.set(pinned);
    }
    Some(Cow::Owned(bloom))
}

#[inline]
pub(crate) fn key_pages<'a>(view: &View, file: &'a TableFile) -> Result<Cow<'a, Arc<KeyPages>>> {
    if let Some(pinned) = file.pages.get() {
        return Ok(Cow::Borrowed(&pinned.value));
    }
    let pages = view.reader.cached(file.id, Part::KeyPages, || {
        let zipper = view.zipper();
        let pages = KeyPages::read(&*view.reader.parquet(file.entry())?, &zipper.source[zipper.rules.key[0]])?;
        let bytes = pages.memory();
        Ok((pages, bytes))
    })?;
    if let Some(pinned) = view.reader.lake.cache.pin_index(&pages, pages.memory()) {
        _ = file.pages.set(pinned);
    }
    Ok(Cow::Owned(pages))
}

pub fn read_whole(view: &View, file: &TableFile, schema: &SchemaRef, rows: &[Range<u32>]) -> Result<RecordBatch> {
    let batches: Vec<_> = view.reader.read(file.entry(), schema, rows)?.try_collect()?;
    Ok(concat_batches(schema, &batches)?)
}

/// The key's columns alone.
pub fn read_keys(view: &View, file: &TableFile, rows: &[Range<u32>]) -> Result<RecordBatch> {
    read_whole(view, file, &Arc::new(view.zipper().events.project(&view.zipper().rules.key)?), rows)
}

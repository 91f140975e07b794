//! Finds many keys in a file, and fetches their rows. A few pages go through the cache; more would only flush it, and
//! are read in large pieces on all cores.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{take, take_record_batch};
use itertools::Itertools;
use rayon::prelude::*;
use ziplake_history::Keys;
use ziplake_lake::Result;
use ziplake_table::bounds::within;
use ziplake_table::{TableFile, View, ranges};

use crate::page::{PageSearch, with_keys};
use crate::probe::{PageKeys, key_pages, narrow_by_bloom, read_keys, read_whole};
use crate::stream::complete_rows;

/// The most pages of one file that go through the cache, and the most keys whose rows do.
const CACHED: usize = 64;
const PAGES_PER_TASK: usize = 32;

/// A row of the file, and the index of the key that it holds.
type Match = (u32, usize);

/// A page that may hold some of the keys: its rows, and a range of [`Search::chosen`].
type Candidate = (Range<u32>, Range<usize>);

/// Where some sorted keys may be in one file.
struct Search<'a> {
    view: &'a View,
    file: &'a TableFile,
    keys: &'a Keys,
    /// Those of the keys that nothing has ruled out.
    chosen: Vec<usize>,
    /// Whether a bloom filter has passed them.
    likely: bool,
    pages: Vec<Candidate>,
}

impl<'a> Search<'a> {
    fn new(view: &'a View, file: &'a TableFile, keys: &'a Keys, wanted: impl Fn(usize) -> bool) -> Result<Search<'a>> {
        let mut chosen = within(keys, &file.keys.0, &file.keys.1).filter(|&key| wanted(key)).collect_vec();
        let (likely, mut pages) = (narrow_by_bloom(view, file, keys, &mut chosen), Vec::new());
        if !chosen.is_empty() {
            let all = key_pages(view, file)?;
            let needed = |page: usize| {
                let range = all.spanned(page, keys);
                let [start, end] = [range.start, range.end].map(|end| chosen.partition_point(|&key| key < end));
                (start < end).then(|| (all.rows[page].clone(), start..end))
            };
            match chosen.len() < all.rows.len() / 8 {
                true => {
                    let holding = chosen.iter().flat_map(|&key| all.of(keys.get(key)));
                    pages.extend(holding.sorted().dedup().filter_map(needed));
                }
                false => pages.extend((0..all.rows.len()).filter_map(needed)),
            }
        }
        Ok(Search { view, file, keys, chosen, likely, pages })
    }

    /// The matches in a page, in order.
    fn in_cached(&self, (rows, chosen): &Candidate) -> Result<Vec<Match>> {
        let mut found = Vec::new();
        let note = |row, key| found.push((rows.start + row, key));
        with_keys(self.view, self.file, rows, |keys| keys.find_all(self.keys, &self.chosen[chosen.clone()], note))?;
        found.sort_unstable();
        Ok(found)
    }

    /// The key columns of some pages, and the matches there in order, each with its place in those columns.
    fn in_read(&self, pages: &[Candidate]) -> Result<(RecordBatch, Vec<(Match, u32)>)> {
        let (view, file) = (self.view, self.file);
        let sorted = view.reader.parquet(file.entry())?.is_sorted_by(&view.zipper().key_ids);
        let columns = read_keys(view, file, &pages.iter().map(|(rows, _)| rows.clone()).collect_vec())?;
        let (mut found, mut offset) = (Vec::new(), 0);
        for (rows, chosen) in pages {
            let page = PageKeys::new(Keys::encode(columns.slice(offset, rows.len()).columns())?, sorted);
            let note = |row, key| found.push(((rows.start + row, key), offset as u32 + row));
            page.find_all(self.keys, &self.chosen[chosen.clone()], note);
            offset += rows.len();
        }
        found.sort_unstable();
        Ok((columns, found))
    }

    fn matches(&self) -> Result<Vec<Match>> {
        if self.pages.len() <= CACHED {
            return self.pages.iter().map(|page| self.in_cached(page)).flatten_ok().collect();
        }
        self.view.reader.check_may_read()?;
        let task = |pages| Ok(self.in_read(pages)?.1.into_iter().map(|(found, _)| found).collect_vec());
        Ok(self.pages.par_chunks(PAGES_PER_TASK).map(task).collect::<Result<Vec<_>>>()?.concat())
    }

    /// The live rows that match, as [`fetch_rows`] gives them.
    fn rows(&self) -> Result<Vec<RecordBatch>> {
        if self.pages.is_empty() {
            return Ok(Vec::new());
        }
        if self.keys.len() <= CACHED && self.pages.len() <= CACHED {
            return self.pages.iter().filter_map(|page| self.cached_rows(page).transpose()).collect();
        }
        self.view.reader.check_may_read()?;
        // Before the tasks start, or each of them would load it.
        self.view.deleted(self.file)?;
        let tasks = self.pages.par_chunks(PAGES_PER_TASK).with_max_len(1);
        tasks.filter_map(|pages| self.uncached_rows(pages).transpose()).collect()
    }

    fn cached_rows(&self, (page, chosen): &Candidate) -> Result<Option<RecordBatch>> {
        let (view, file) = (self.view, self.file);
        let keys = self.chosen[chosen.clone()].iter().map(|&key| self.keys.get(key)).collect_vec();
        let Some(found) = PageSearch { view, file, page, keys: &keys, likely: self.likely, at: None }.run()? else {
            return Ok(None);
        };
        view.reader.spend(file.entry(), found.rows.len())?;
        let (rows, places): (Vec<u32>, Vec<u32>) = found.rows.into_iter().unzip();
        let batch = take_record_batch(&found.batch, &UInt32Array::from(places))?;
        complete_rows(view, file, &batch, rows, &view.read_schema(file.side)).map(Some)
    }

    fn uncached_rows(&self, pages: &[Candidate]) -> Result<Option<RecordBatch>> {
        let (view, file, deleted) = (self.view, self.file, self.view.deleted(self.file)?);
        let (key_columns, found) = self.in_read(pages)?;
        let live = found.into_iter().map(|((row, _), place)| (row, place)).filter(|&(row, _)| !deleted.contains(row));
        let (rows, places): (Vec<u32>, Vec<u32>) = live.unzip();
        if rows.is_empty() {
            return Ok(None);
        }
        view.reader.spend(file.entry(), rows.len())?;
        let (schema, key) = (view.zipper().schema(file.side), &view.zipper().rules.key);
        let others = (0..schema.fields().len()).filter(|column| !key.contains(column)).collect_vec();
        let read = read_whole(view, file, &Arc::new(schema.project(&others)?), &ranges(rows.iter().copied()))?;
        let (mut columns, places) = (read.into_parts().1, UInt32Array::from(places));
        for (&column, values) in key.iter().zip(key_columns.columns()).sorted_by_key(|(column, _)| **column) {
            columns.insert(column, take(values, &places, None)?);
        }
        complete_rows(view, file, &RecordBatch::try_new(schema.clone(), columns)?, rows, &view.read_schema(file.side))
            .map(Some)
    }
}

/// The live rows of a file that hold one of the sorted, distinct `keys` which `wanted` admits, in order, each with
/// the index of its key.
pub fn probe(view: &View, file: &TableFile, keys: &Keys, wanted: impl Fn(usize) -> bool) -> Result<Vec<Match>> {
    let mut found = probe_stored(view, file, keys, wanted)?;
    if !found.is_empty() {
        let deleted = view.deleted(file)?;
        found.retain(|&(row, _)| !deleted.contains(row));
    }
    Ok(found)
}

/// As [`probe`], but with the deleted rows too.
pub fn probe_stored(view: &View, file: &TableFile, keys: &Keys, wanted: impl Fn(usize) -> bool) -> Result<Vec<Match>> {
    Search::new(view, file, keys, wanted)?.matches()
}

/// The rows of `files` that hold one of `keys`, as [`crate::read_rows`] gives them, but with the later events too;
/// `wanted` narrows the keys per file.
pub fn fetch_rows(
    view: &View,
    files: &[&TableFile],
    keys: &Keys,
    wanted: impl Fn(&TableFile, usize) -> bool + Sync,
) -> Result<Vec<RecordBatch>> {
    let fetch = |&file: &&TableFile| Search::new(view, file, keys, |key| wanted(file, key))?.rows();
    let (store, together) = (&view.reader.lake.store, || files.par_iter().with_max_len(1).map(fetch).collect());
    let found: Result<Vec<Vec<_>>> = match keys.len() {
        _ if files.len() < 2 || view.reader.cached_only => files.iter().map(fetch).collect(),
        1 if !store.is_remote() => files.iter().map(fetch).collect(),
        ..=CACHED => store.overlap(together),
        _ => together(),
    };
    Ok(found?.concat())
}

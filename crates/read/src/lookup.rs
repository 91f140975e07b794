//! Lookups by key: one version, a key's whole history, or many at once.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::{Date32Type, TimestampMicrosecondType};
use itertools::Itertools;
use rayon::prelude::*;
use ziplake_history::{Cells, Instant, Keys, Rollover, version};
use ziplake_lake::{Error, Part, Result};
use ziplake_table::{Origin, Side, TableFile, Validity, View};

use crate::key_versions::versions_of;
use crate::page::PageSearch;
use crate::probe::{is_in_range, key_pages, may_hold};
use crate::refold::refold_keys;
use crate::spans::Place;
use crate::timelines::Timelines;

/// One version, in the decoded page that holds it.
#[derive(Debug, Clone)]
pub struct Row {
    pub batch: Arc<RecordBatch>,
    pub row: usize,
}

/// Asks memory for all text of a row at once. Its reader would wait for each value in turn, which is much of a warm
/// lookup.
#[inline]
fn prefetch_text(batch: &RecordBatch, row: usize) {
    let texts = batch.columns().iter().take(32).filter_map(|column| column.as_string_opt::<i32>());
    let firsts = texts.filter_map(|texts| texts.value_data().get(texts.value_offsets()[row] as usize));
    std::hint::black_box(firsts.fold(0, |all, first| all | first));
}

/// The version of an encoded key that is valid at `at`.
pub fn get(view: &View, key: &[u8], at: Instant) -> Result<Option<Row>> {
    let (from, to) = (view.zipper().valid_from(), view.zipper().valid_to());
    let valid = |batch: &RecordBatch, row: usize| {
        let instant = |column: usize| match batch.column(column).as_primitive_opt::<TimestampMicrosecondType>() {
            Some(times) => times.value(row),
            None => batch.column(column).as_primitive::<Date32Type>().value(row).into(),
        };
        (instant(from)..instant(to)).contains(&at)
    };
    let mut removed = Vec::new();
    if view.needs_refold()
        && let Some(step) = refold_keys(view, &Keys::from_iter([key]))?
    {
        if let Some(row) = (0..step.added.num_rows()).find(|&row| valid(&step.added, row)) {
            return Ok(Some(Row { batch: Arc::new(step.added), row }));
        }
        removed = step.removed;
    }

    let in_time = |file: &&TableFile| (file.first_start..file.span.1).contains(&at);
    let files = view.files(Side::History).iter().filter(in_time).filter(|file| is_in_range(file, key));
    let search = |view: &View, (file, likely): (&TableFile, bool)| {
        let pages = key_pages(view, file)?;
        let wanted = |batch: &RecordBatch, place: u32, row: u32| {
            prefetch_text(batch, place as usize);
            valid(batch, place as usize) && !removed.contains(&Origin { file: file.index, row })
        };
        for page in pages.of(key).map(|page| &pages.rows[page]) {
            let search = PageSearch { view, file, page, keys: &[key], likely, at: Some(at) };
            if let Some((batch, place)) = search.first(wanted)? {
                return Ok(Some(Row { batch, row: place as usize }));
            }
        }
        Ok(None)
    };
    let in_turn = |view: &View| may_hold(view, files.clone(), key).find_map(|file| search(view, file).transpose());
    if !view.reader.lake.store.is_remote() || view.reader.cached_only {
        return in_turn(view).transpose();
    }
    match in_turn(&view.with_reader(|reader| reader.cached_only = true)) {
        Some(Err(Error::NotCached)) => {}
        answer => return answer.transpose(),
    }
    // All files at once, so that a lookup waits for the round trips of one.
    let files = files.collect_vec();
    if let [file] = files[..]
        && !view.reader.lake.cache.holds(file.id, Part::Footer)
    {
        // The first lookup in the only file most likely finds its key, and the filter would take three requests.
        return search(view, (file, false));
    }
    let search_one = |file| may_hold(view, std::iter::once(file), key).find_map(|file| search(view, file).transpose());
    let found: Vec<_> =
        view.reader.lake.store.overlap(|| files.into_par_iter().with_max_len(1).map(search_one).collect());
    found.into_iter().flatten().next().transpose()
}

/// Every version of the one key in `key`, oldest first, with the pieces of a monthly rollover joined.
pub fn history(view: &View, key: &Keys) -> Result<RecordBatch> {
    let (zipper, rules) = (view.zipper(), &view.zipper().rules);
    let pieces = concat_batches(&view.zipper().versions, &versions_of(view, key, |_| (Instant::MIN, Instant::MAX))?)?;
    let Validity { starts, ends } = zipper.validity(&pieces)?;
    let cells = Cells::new(pieces.columns(), &[])?;
    let values =
        || (0..pieces.num_columns()).filter(|column| ![zipper.valid_from(), zipper.valid_to()].contains(column));
    let order = (0..pieces.num_rows() as u32).sorted_by_key(|&row| starts[row as usize]).collect_vec();
    let joined = order.chunk_by(|&a, &b| {
        rules.rollover == Rollover::Monthly && ends[a as usize] == starts[b as usize] && cells.same(a, b, values())
    });
    let (firsts, ends): (Vec<u32>, Vec<_>) = joined.map(|rows| (rows[0], ends[rows[rows.len() - 1] as usize])).unzip();
    let (schema, mut columns, _) = take_record_batch(&pieces, &UInt32Array::from(firsts))?.into_parts();
    columns[zipper.valid_to()] = version::column(ends, rules.grain);
    Ok(RecordBatch::try_new(schema, columns)?)
}

/// For each key, these `columns` of its version at the instant beside it; nulls where there is none.
pub fn lookup(view: &View, probes: &Keys, at: &[Option<Instant>], columns: &[usize]) -> Result<RecordBatch> {
    let (timelines, found) = locate(view, probes, at)?;
    timelines.gather(found, columns)
}

/// As [`lookup`], but fails with [`Error::TooLarge`] if what it fetches, or what it gives, is over `bytes`.
pub fn lookup_within(
    view: &View,
    probes: &Keys,
    at: &[Option<Instant>],
    columns: &[usize],
    bytes: usize,
) -> Result<RecordBatch> {
    let (timelines, found) = locate_within(view, probes, at, bytes)?;
    timelines.gather(found, columns)
}

pub(crate) fn locate_within(
    view: &View,
    probes: &Keys,
    at: &[Option<Instant>],
    bytes: usize,
) -> Result<(Timelines, Vec<Option<Place>>)> {
    if probes.len() < 2 {
        return locate(view, probes, at);
    }
    let (timelines, found) = locate(&view.with_reader(|reader| reader.allow(bytes)), probes, at)?;
    // One row may be asked for many times.
    if timelines.bytes_of(&found) > bytes { Err(Error::TooLarge) } else { Ok((timelines, found)) }
}

/// Some versions, and for each key the row among them that is valid at the instant beside it.
pub(crate) fn locate(view: &View, probes: &Keys, at: &[Option<Instant>]) -> Result<(Timelines, Vec<Option<Place>>)> {
    let mut order = probes.order();
    order.retain(|&probe| at[probe as usize].is_some() && !probes.get(probe as usize).is_empty());
    let span = |group: &[u32]| group.iter().filter_map(|&probe| at[probe as usize]).minmax().into_option();
    let groups = probes.groups(&order);
    let (firsts, spans): (_, Vec<_>) = groups.map(|group| (group[0], span(group).unwrap_or_default())).unzip();
    let versions = versions_of(view, &probes.take(firsts)?, |key| spans[key])?;
    let timelines = Timelines::new(view.zipper(), (0..view.zipper().versions.fields().len()).collect(), versions)?;
    let found = timelines.find(probes, at);
    Ok((timelines, found))
}

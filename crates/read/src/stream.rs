//! Reads files of either table as batches: some rows of one, or many files whole and in key order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use ziplake_history::Keys;
use ziplake_lake::Result;
use ziplake_lake::file::lineage;
use ziplake_sort::{Keyed, Sorter, read_ahead};
use ziplake_table::bounds::is_above;
use ziplake_table::{Later, Origin, Side, TableFile, View, with_origin, with_origins};

use crate::later::{known_events, later_rows};
use crate::log::{complete_events, only_valid, valid_events};

/// Files below this size are read whole, several at a time.
const SMALL_FILE: u64 = 2 << 20;
/// The memory that streaming one sorted file takes.
const STREAM_BYTES: usize = 32 << 20;

/// The items that `open` gives for each file, in order. Small files are read ahead, on all cores.
pub fn in_turn<'a, T: Send + 'a, I: Iterator<Item = Result<T>> + Send + 'a>(
    files: Vec<&'a TableFile>,
    open: impl Fn(&'a TableFile) -> Result<I> + Send + Sync + 'a,
) -> impl Iterator<Item = Result<T>> + Send + 'a {
    read_ahead(files, |file| is_small(file), open)
}

/// Whether a file may be read whole, beside others.
pub(crate) fn is_small(file: &TableFile) -> bool {
    file.entry().bytes() < SMALL_FILE
}

/// Some rows of a file: versions with their [`Origin`], or the valid events that the view knows, with their true
/// arrivals and commit times.
pub fn read_rows<'a>(
    view: &'a View,
    file: &'a TableFile,
    rows: Vec<Range<u32>>,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + 'a> {
    let later = view.later(file);
    let batches = (later != Later::All).then(|| read_stored(view, file, rows)).transpose()?.into_iter().flatten();
    Ok(batches.map(move |batch| if later == Later::None { batch } else { known_events(view, &batch?) }))
}

/// The events of a log file that the view does not know.
pub(crate) fn read_later<'a>(
    view: &'a View,
    file: &'a TableFile,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + 'a> {
    read_stored(view, file, later_rows(view, file)?)
}

/// As [`read_rows`], but the same at whatever time the view is known. Only what is read so may be cached.
pub(crate) fn read_stored<'a>(
    view: &'a View,
    file: &'a TableFile,
    rows: Vec<Range<u32>>,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + 'a> {
    let (mut stored, mut schema) = (view.zipper().schema(file.side).clone(), view.read_schema(file.side));
    if view.reader.with_lineage {
        stored = Arc::new(Schema::new([&stored.fields()[..], &lineage::fields()].concat()));
        schema = if file.side == Side::History { with_origin(&stored) } else { stored.clone() };
    }
    let batches = view.reader.read(file.entry(), &stored, &rows)?;
    let mut rows = rows.into_iter().flatten();
    Ok(batches.map(move |batch| {
        view.reader.cancel.check()?;
        let batch = batch?;
        let complete = if view.reader.with_lineage { complete_with_lineage } else { complete_rows };
        complete(view, file, &batch, rows.by_ref().take(batch.num_rows()).collect(), &schema)
    }))
}

/// As [`complete_rows`], for a batch that ends with the lineage as it is stored.
fn complete_with_lineage(
    view: &View,
    file: &TableFile,
    batch: &RecordBatch,
    rows: Vec<u32>,
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let own_schema = view.zipper().schema(file.side);
    let width = own_schema.fields().len();
    let own = RecordBatch::try_new(own_schema.clone(), batch.columns()[..width].to_vec())?;
    let lineage = lineage::complete(file.entry(), &rows, [batch.column(width), batch.column(width + 1)]);
    let with_lineage = |own: &RecordBatch| RecordBatch::try_new(batch.schema(), [own.columns(), &lineage].concat());
    if file.side == Side::History {
        return complete_rows(view, file, &with_lineage(&own)?, rows, schema);
    }
    let (events, valid) = complete_events(view, file, &own, &rows)?;
    only_valid((with_lineage(&events)?, valid))
}

/// Every live row of a file, as [`read_rows`] gives them.
pub fn read_all<'a>(
    view: &'a View,
    file: &'a TableFile,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + 'a> {
    read_rows(view, file, view.live_rows(file, None)?)
}

pub(crate) fn complete_rows(
    view: &View,
    file: &TableFile,
    batch: &RecordBatch,
    rows: Vec<u32>,
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    if file.side == Side::Log {
        return valid_events(view, file, batch, &rows);
    }
    with_origins(batch, rows.into_iter().map(|row| Origin { file: file.index, row }), schema)
}

/// Gives `sorter` every live row of `files` by key, later events too. Large sorted files are merged as they are; the
/// rest is sorted.
pub fn sort_by_key<'a>(
    view: &'a View,
    sorter: &mut Sorter<'a>,
    input: usize,
    mut files: Vec<&'a TableFile>,
) -> Result<()> {
    let zipper = view.zipper();
    let keyed = |batch: Result<RecordBatch>| {
        let batch = batch?;
        Ok(Keyed { keys: Keys::of(&batch, &zipper.rules.key)?, batch })
    };
    let read = move |file: &'a TableFile| read_stored(view, file, view.live_rows(file, None)?);
    // A lane is files whose keys follow one another, so that only one of them is open at a time.
    let (mut lanes, mut rest) = (Vec::<Vec<&TableFile>>::new(), Vec::new());
    let most_lanes = (view.reader.memory / 4 / STREAM_BYTES).max(1);
    files.sort_by(|a, b| a.keys.0.cmp(&b.keys.0));
    for file in files {
        let sorted =
            file.entry().bytes() >= SMALL_FILE && view.reader.parquet(file.entry())?.is_sorted_by(&zipper.key_ids);
        let keyless = file.entry().nulls(zipper.key_ids[0]) != Some(0);
        let free = lanes
            .iter()
            .position(|lane| !keyless && lane.last().is_some_and(|last| is_above(&file.keys.0, &last.keys.1)));
        match free {
            Some(lane) if sorted => lanes[lane].push(file),
            None if sorted && lanes.len() < most_lanes => lanes.push(vec![file]),
            _ => rest.push(file),
        }
    }
    for lane in lanes {
        sorter.add_sorted(input, in_turn(lane, read).map(keyed));
    }
    in_turn(rest, move |file| Ok(read(file)?.map(keyed))).try_for_each(|rows| sorter.push(input, rows?))
}

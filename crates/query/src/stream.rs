//! Reads files of either table as batches: some rows of one, or many files whole and in key order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use itertools::{Either, Itertools};
use rayon::prelude::*;
use roaring::RoaringBitmap;
use ziplake_history::Keys;
use ziplake_lake::Result;

use crate::bounds::is_above;
use crate::{Keyed, Planned, Side, Sorter, View, ranges};

/// Files below this size are read whole, several at a time.
const SMALL_FILE: u64 = 2 << 20;
const FILES_AT_A_TIME: usize = 16;
/// The memory that streaming one sorted file takes.
const STREAM_BYTES: usize = 32 << 20;

/// Where a row is stored. Batches of versions carry it in a last column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    /// The file's [`Planned::index`].
    pub file: u32,
    pub row: u32,
}

/// The origins in a batch's last column.
pub fn origins(batch: &RecordBatch) -> impl Fn(usize) -> Origin + '_ {
    let origins = batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>().values();
    |row| Origin { file: (origins[row] >> 32) as u32, row: origins[row] as u32 }
}

pub(crate) fn with_origin(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new([&schema.fields()[..], &[Arc::new(Field::new("_origin", DataType::UInt64, false))]].concat()))
}

/// The items that `open` gives for each file, in order. Small files are read ahead, on all cores.
pub fn in_turn<'a, T: Send + 'a, I: Iterator<Item = Result<T>> + Send + 'a>(
    files: Vec<&'a Planned>,
    open: impl Fn(&'a Planned) -> Result<I> + Send + Sync + 'a,
) -> impl Iterator<Item = Result<T>> + Send + 'a {
    let small = |file: &Planned| file.entry().bytes() < SMALL_FILE;
    let groups =
        files.chunk_by(|a, b| small(a) && small(b)).flat_map(|run| run.chunks(FILES_AT_A_TIME)).map(<[_]>::to_vec);
    groups.collect_vec().into_iter().flat_map(move |group| match group[..] {
        [file] => Either::Left(std::iter::once(open(file)).flatten_ok().map(Result::flatten)),
        _ => {
            let read: Vec<Result<Vec<T>>> = group.par_iter().map(|&file| open(file)?.collect()).collect();
            Either::Right(read.into_iter().flatten_ok())
        }
    })
}

/// Gives `consume` each item while the next is being made, so that neither side's serial parts idle the other cores.
/// It ends early if `consume` returns false.
pub fn pipelined<T: Send>(
    mut items: impl Iterator<Item = Result<T>> + Send,
    mut consume: impl FnMut(T) -> Result<bool>,
) -> Result<()> {
    let mut next = items.next();
    while let Some(item) = next.take().transpose()? {
        let goes_on = rayon::in_place_scope(|scope| {
            scope.spawn(|_| next = items.next());
            consume(item)
        });
        if !goes_on? {
            break;
        }
    }
    Ok(())
}

impl View {
    /// The schema of what [`View::read`] gives.
    pub fn read_schema(&self, side: Side) -> SchemaRef {
        match side {
            Side::History => with_origin(&self.zipper().versions),
            Side::Log => self.zipper().events.clone(),
        }
    }

    /// The rows of `chosen`, or of the whole file, that are not deleted.
    pub fn live_rows(&self, file: &Planned, chosen: Option<&RoaringBitmap>) -> Result<Vec<Range<u32>>> {
        let (deleted, rows) = (self.deleted(file)?, file.entry().rows() as u32);
        if let Some(chosen) = chosen {
            return Ok(ranges(chosen - deleted));
        }
        let gaps = ranges(deleted.range(..rows)).into_iter().flat_map(|gap| [gap.start, gap.end]);
        Ok([0]
            .into_iter()
            .chain(gaps)
            .chain([rows])
            .tuples()
            .map(|(start, end)| start..end)
            .filter(|run| !run.is_empty())
            .collect())
    }

    /// Some rows of a file: versions with their [`Origin`], or the valid events with their true arrivals.
    pub fn read<'a>(
        &'a self,
        file: &'a Planned,
        rows: Vec<Range<u32>>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + 'a> {
        let batches =
            self.reader.parquet(file.entry())?.read(&self.reader.lake.store, self.zipper().schema(file.side), &rows);
        let (mut rows, schema) = (rows.into_iter().flatten(), self.read_schema(file.side));
        Ok(batches.map(move |batch| {
            let batch = batch?;
            self.finish(file, &batch, rows.by_ref().take(batch.num_rows()).collect(), &schema)
        }))
    }

    /// Every live row of a file.
    pub fn read_all<'a>(&'a self, file: &'a Planned) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + 'a> {
        self.read(file, self.live_rows(file, None)?)
    }

    pub(crate) fn finish(
        &self,
        file: &Planned,
        batch: &RecordBatch,
        rows: Vec<u32>,
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        if file.side == Side::Log {
            return self.valid_events(file, batch, &rows);
        }
        let origins = rows.into_iter().map(|row| u64::from(file.index) << 32 | u64::from(row));
        let origins: ArrayRef = Arc::new(UInt64Array::from_iter_values(origins));
        Ok(RecordBatch::try_new(schema.clone(), [batch.columns(), &[origins]].concat())?)
    }

    /// Gives `sorter` every live row of `files`, by key. Large sorted files are merged as they are; the rest is sorted.
    pub fn sort_by_key<'a>(&'a self, sorter: &mut Sorter<'a>, input: usize, mut files: Vec<&'a Planned>) -> Result<()> {
        let zipper = self.zipper();
        let keyed = |batch: Result<RecordBatch>| {
            let batch = batch?;
            Ok(Keyed { keys: Keys::of(&batch, &zipper.rules.key)?, batch })
        };
        // A lane is files whose keys follow one another, so that only one of them is open at a time.
        let (mut lanes, mut rest) = (Vec::<Vec<&Planned>>::new(), Vec::new());
        let most_lanes = (self.reader.memory / 4 / STREAM_BYTES).max(1);
        files.sort_by(|a, b| a.keys.0.cmp(&b.keys.0));
        for file in files {
            let sorted =
                file.entry().bytes() >= SMALL_FILE && self.reader.parquet(file.entry())?.is_sorted_by(&zipper.key_ids);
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
            sorter.add_sorted(input, in_turn(lane, |file| self.read_all(file)).map(keyed));
        }
        in_turn(rest, |file| Ok(self.read_all(file)?.map(keyed))).try_for_each(|rows| sorter.push(input, rows?))
    }
}

//! Decodes chosen rows and columns of a Parquet file, fetching only the pages that hold them.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{Field, SchemaRef};
use bytes::Bytes;
use itertools::{Either, Itertools};
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelection, RowSelectionPolicy};
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use rayon::prelude::*;

use super::reader::guarded;
use super::{ParquetFile, conform};
use crate::store::Store;
use crate::{Error, Result};

/// Ranges closer than this are fetched as one.
const GAP: u64 = 4 << 10;
const BATCH_BYTES: usize = 16 << 20;
/// Reads of fewer cells than this are not worth handing to other threads.
const PARALLEL_CELLS: usize = 100_000;

/// The batches of one read, in file order.
pub struct Batches {
    file: Arc<ParquetFile>,
    store: Arc<dyn Store>,
    schema: SchemaRef,
    /// For each column of the schema, the file's.
    columns: Vec<Option<usize>>,
    groups: std::vec::IntoIter<(usize, Vec<Range<usize>>)>,
    current: Option<Group>,
    /// If set, no other thread helps, and a batch has at most so many rows.
    small_batches: Option<usize>,
}

/// A row group that is being read.
struct Group {
    index: usize,
    /// Those that are left.
    rows: VecDeque<Range<usize>>,
    batch_rows: usize,
    shares: Vec<Share>,
    parallel: bool,
    /// Without it, each flat column fetches its own pages, on the thread that decodes them.
    fetched: Option<Fetched>,
}

/// The columns that one task decodes.
enum Share {
    Flat(usize),
    Library(Vec<usize>, ParquetRecordBatchReader),
}

/// Parts of the file, each with its place, in order.
struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    fn new(file: &ParquetFile, store: &dyn Store, ranges: impl Iterator<Item = Range<u64>>) -> Result<Fetched> {
        let near = |a: Range<u64>, b: Range<u64>| {
            if b.start <= a.end + GAP { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
        };
        let ranges = ranges.sorted_by_key(|range| range.start).coalesce(near).collect_vec();
        let pieces = if ranges.is_empty() { Vec::new() } else { file.fetch(store, &ranges)? };
        Ok(Fetched(ranges.iter().map(|range| range.start).zip(pieces).collect()))
    }

    fn get(&self, range: Range<u64>) -> Option<&[u8]> {
        let (start, bytes) = self.0[..self.0.partition_point(|(start, _)| *start <= range.start)].last()?;
        bytes.get((range.start - start) as usize..range.end.checked_sub(*start)? as usize)
    }
}

impl Batches {
    /// The columns of `schema` in `rows`, which are ascending and apart.
    pub fn new(file: &Arc<ParquetFile>, store: &Arc<dyn Store>, schema: &SchemaRef, rows: &[Range<u32>]) -> Batches {
        let mut rest = rows;
        let within = |(index, group): (usize, &Range<u32>)| {
            rest = &rest[rest.partition_point(|rows| rows.end <= group.start)..];
            let inside = rest.iter().take_while(|rows| rows.start < group.end).map(|rows| {
                (rows.start.max(group.start) - group.start) as usize..(rows.end.min(group.end) - group.start) as usize
            });
            Some((index, inside.filter(|rows| !rows.is_empty()).collect_vec())).filter(|(_, rows)| !rows.is_empty())
        };
        Batches {
            groups: file.groups.iter().enumerate().filter_map(within).collect_vec().into_iter(),
            columns: schema.fields().iter().map(|field| file.column(field)).collect(),
            file: file.clone(),
            store: store.clone(),
            schema: schema.clone(),
            current: None,
            small_batches: None,
        }
    }

    /// With `batch_rows`, for a caller that keeps the cores busy itself, and wants batches that stay in their caches.
    pub fn on_one_thread(self, batch_rows: Option<usize>) -> Batches {
        Batches { small_batches: batch_rows, ..self }
    }

    fn start_group(&self, index: usize, rows: Vec<Range<usize>>) -> Result<Group> {
        let file = &*self.file;
        let count: usize = rows.iter().map(Range::len).sum();
        let row_bytes = file.row_bytes_in(index).max(16 * self.columns.len());
        let batch_rows = (BATCH_BYTES / row_bytes.max(1)).min(self.small_batches.unwrap_or(count)).clamp(1, count);

        let columns = self.columns.iter().flatten().copied().sorted().dedup().collect_vec();
        let touched = rows.last().map_or(0, |last| last.end - rows[0].start).min(count * 64);
        let parallel = self.small_batches.is_none() && touched * columns.len() >= PARALLEL_CELLS;
        let (flat, others): (Vec<_>, Vec<_>) = columns.into_iter().partition(|&at| file.flat(index, at).is_some());
        let tasks = if parallel { 4 * rayon::current_num_threads() } else { 1 };
        let others = others.chunks(others.len().div_ceil(tasks).max(1));
        let plans: Vec<_> = others.clone().map(|share| self.plan(index, share, &rows, batch_rows)).try_collect()?;

        // All at once, which on an object store is one round trip.
        let ahead = !parallel || self.store.is_remote();
        let pages =
            flat.iter().filter(|_| ahead).filter_map(|&at| file.flat(index, at)).flat_map(|flat| flat.ranges(&rows));
        let fetched = Fetched::new(file, &*self.store, pages.chain(plans.iter().flat_map(|plan| plan.1.clone())))?;
        let mut shares = flat.into_iter().map(Share::Flat).collect_vec();
        for (share, (mut decoder, _)) in others.zip(plans) {
            let (ranges, pieces) =
                fetched.0.iter().map(|(at, bytes)| (*at..at + bytes.len() as u64, bytes.clone())).unzip();
            match decoder.push_ranges(ranges, pieces).and_then(|()| decoder.try_next_reader()) {
                Ok(DecodeResult::Data(reader)) => shares.push(Share::Library(share.to_vec(), reader)),
                Ok(_) => return Err(Error::damaged(&file.path, "its page index does not match its pages")),
                Err(error) => return Err(Error::damaged(&file.path, error)),
            }
        }
        Ok(Group { index, rows: rows.into(), batch_rows, shares, parallel, fetched: ahead.then_some(fetched) })
    }

    /// The library's decoder for some columns of a row group, and the bytes that it needs.
    fn plan(
        &self,
        group: usize,
        columns: &[usize],
        rows: &[Range<usize>],
        batch_rows: usize,
    ) -> Result<(ParquetPushDecoder, Vec<Range<u64>>)> {
        let (file, count) = (&self.file, rows.iter().map(Range::len).sum::<usize>());
        let total = file.groups[group].len();
        let mut builder = ParquetPushDecoderBuilder::new_with_metadata(file.metadata.clone())
            .with_row_groups(vec![group])
            .with_projection(ProjectionMask::roots(file.metadata.parquet_schema(), columns.iter().copied()))
            .with_batch_size(batch_rows);
        if count < total {
            let policy = if count < total / 8 { RowSelectionPolicy::Selectors } else { RowSelectionPolicy::default() };
            let selection = RowSelection::from_consecutive_ranges(rows.iter().cloned(), total);
            builder = builder.with_row_selection(selection).with_row_selection_policy(policy);
        }
        let damaged = |error| Error::damaged(&file.path, error);
        let mut decoder = builder.build().map_err(damaged)?;
        match decoder.try_next_reader().map_err(damaged)? {
            DecodeResult::NeedsData(ranges) => Ok((decoder, ranges)),
            _ => Err(Error::damaged(&file.path, "a row group is missing")),
        }
    }

    fn next_batch(&self, group: &mut Group) -> Result<RecordBatch> {
        let (file, store, path, (rows, count)) = (&*self.file, &*self.store, &self.file.path, group.take_rows());
        let decode = |share: &mut Share| match share {
            &mut Share::Flat(column) => {
                let unsound = || Error::damaged(path, "a page is not what the footer says");
                let flat = file.flat(group.index, column).ok_or_else(unsound)?;
                let fetched = match &group.fetched {
                    Some(fetched) => fetched,
                    None => &Fetched::new(file, store, flat.ranges(&rows))?,
                };
                Ok(vec![(column, flat.decode(&rows, &|range| fetched.get(range)).ok_or_else(unsound)?)])
            }
            Share::Library(columns, reader) => match reader.next() {
                Some(Ok(batch)) if batch.num_rows() == count => {
                    Ok(columns.iter().copied().zip(batch.into_parts().1).collect())
                }
                Some(Err(error)) => Err(Error::damaged(path, error)),
                _ => Err(Error::damaged(path, "a column is cut short")),
            },
        };
        let decoded: Vec<Vec<_>> = match group.parallel {
            true => group.shares.par_iter_mut().with_max_len(1).map(decode).collect::<Result<_>>()?,
            false => group.shares.iter_mut().map(decode).try_collect()?,
        };
        let decoded: HashMap<usize, ArrayRef> = decoded.into_iter().flatten().collect();
        let column = |(field, column): (&Arc<Field>, &Option<usize>)| match column.and_then(|at| decoded.get(&at)) {
            Some(array) => conform(array, field.data_type()),
            None => Ok(new_null_array(field.data_type(), count)),
        };
        let columns = self.schema.fields().iter().zip(&self.columns).map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options).map_err(|e| Error::damaged(path, e))
    }
}

impl Group {
    /// The rows of the next batch, and their number.
    fn take_rows(&mut self) -> (Vec<Range<usize>>, usize) {
        let (mut taken, mut count) = (Vec::new(), 0);
        while count < self.batch_rows
            && let Some(mut rows) = self.rows.pop_front()
        {
            let end = rows.start + self.batch_rows - count;
            if end < rows.end {
                self.rows.push_front(end..rows.end);
                rows.end = end;
            }
            count += rows.len();
            taken.push(rows);
        }
        (taken, count)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        let group = self.current.take().map(Either::Left).or_else(|| self.groups.next().map(Either::Right))?;
        let batch = guarded(&self.file.clone().path, || {
            let mut group = group.either(Ok, |(index, rows)| self.start_group(index, rows))?;
            let batch = self.next_batch(&mut group)?;
            self.current = Some(group).filter(|group| !group.rows.is_empty());
            Ok(batch)
        });
        if batch.is_err() {
            self.groups = Default::default();
        }
        Some(batch)
    }
}

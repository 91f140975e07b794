//! Decodes chosen rows and columns of a Parquet file, fetching only the pages that hold them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{Field, SchemaRef};
use itertools::Itertools;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelection, RowSelectionPolicy};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use rayon::prelude::*;

use super::reader::guarded;
use super::{ParquetFile, conform};
use crate::store::Store;
use crate::{Error, Result};

/// Ranges closer than this are fetched as one.
const GAP: u64 = 4 << 10;
const BATCH_BYTES: u64 = 16 << 20;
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
    /// The current row group's columns, shared out among readers so that they decode on all cores.
    readers: Vec<(Vec<usize>, ParquetRecordBatchReader)>,
    batch_rows: usize,
    rows_left: usize,
}

impl Batches {
    pub(super) fn new(
        file: &Arc<ParquetFile>,
        store: &Arc<dyn Store>,
        schema: &SchemaRef,
        rows: &[Range<u32>],
    ) -> Batches {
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
            readers: Vec::new(),
            batch_rows: 0,
            rows_left: 0,
        }
    }

    fn start_group(&mut self, group: usize, rows: Vec<Range<usize>>) -> Result<()> {
        let stored = self.file.metadata.metadata().row_group(group);
        let total = stored.num_rows() as usize;
        self.rows_left = rows.iter().map(Range::len).sum();
        // A dictionary hides a column's size in memory; count each value as 16 bytes at least.
        let row_bytes = (stored.total_byte_size() as u64 / total as u64).max(16 * self.columns.len() as u64).max(1);
        self.batch_rows = ((BATCH_BYTES / row_bytes) as usize).clamp(1, self.rows_left);

        let columns = self.columns.iter().flatten().copied().sorted().dedup().collect_vec();
        let touched = rows.last().map_or(0, |last| last.end - rows[0].start).min(self.rows_left * 64);
        let shares = if touched * columns.len() < PARALLEL_CELLS { 1 } else { 4 * rayon::current_num_threads() };
        let sparse = self.rows_left < total / 8;
        let selection =
            (self.rows_left < total).then(|| RowSelection::from_consecutive_ranges(rows.into_iter(), total));
        let (file, batch_rows) = (&self.file, self.batch_rows);
        let damaged = |error| Error::damaged(&file.path, error);
        let plan = |share: &[usize]| {
            let mut builder = ParquetPushDecoderBuilder::new_with_metadata(file.metadata.clone())
                .with_row_groups(vec![group])
                .with_projection(ProjectionMask::roots(file.metadata.parquet_schema(), share.iter().copied()))
                .with_batch_size(batch_rows);
            if let Some(selection) = &selection {
                let policy = if sparse { RowSelectionPolicy::Selectors } else { RowSelectionPolicy::default() };
                builder = builder.with_row_selection(selection.clone()).with_row_selection_policy(policy);
            }
            let mut decoder = builder.build().map_err(damaged)?;
            let near = |a: Range<u64>, b: Range<u64>| {
                if b.start <= a.end + GAP { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
            };
            match decoder.try_next_reader().map_err(damaged)? {
                DecodeResult::NeedsData(ranges) => {
                    Ok((decoder, ranges.into_iter().sorted_by_key(|range| range.start).coalesce(near).collect_vec()))
                }
                _ => Err(Error::damaged(&file.path, "a row group is missing")),
            }
        };
        let shares = columns.chunks(columns.len().div_ceil(shares).max(1)).collect_vec();
        let plans: Vec<_> = shares.iter().map(|share| plan(share)).try_collect()?;
        // All at once, which on an object store is one round trip.
        let ranges = plans.iter().flat_map(|(_, ranges)| ranges).cloned().collect_vec();
        let mut pieces = file.fetch(&*self.store, &ranges)?.into_iter();
        for (share, (mut decoder, ranges)) in shares.into_iter().zip(plans) {
            let own = pieces.by_ref().take(ranges.len()).collect();
            decoder.push_ranges(ranges, own).map_err(damaged)?;
            match decoder.try_next_reader().map_err(damaged)? {
                DecodeResult::Data(reader) => self.readers.push((share.to_vec(), reader)),
                _ => return Err(Error::damaged(&file.path, "its page index does not match its pages")),
            }
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Result<RecordBatch> {
        let (rows, path) = (self.batch_rows.min(self.rows_left), &self.file.path);
        self.rows_left -= rows;
        let decode = |(share, reader): &mut (Vec<usize>, ParquetRecordBatchReader)| match reader.next() {
            Some(Ok(batch)) if batch.num_rows() == rows => {
                Ok(share.iter().copied().zip(batch.into_parts().1).collect())
            }
            Some(Err(error)) => Err(Error::damaged(path, error)),
            _ => Err(Error::damaged(path, "a column is cut short")),
        };
        let decoded: Vec<Vec<_>> = self.readers.par_iter_mut().map(decode).collect::<Result<_>>()?;
        if self.rows_left == 0 {
            self.readers.clear();
        }
        let decoded: HashMap<usize, ArrayRef> = decoded.into_iter().flatten().collect();
        let column = |(field, column): (&Arc<Field>, &Option<usize>)| match column.and_then(|at| decoded.get(&at)) {
            Some(array) => conform(array, field.data_type()),
            None => Ok(new_null_array(field.data_type(), rows)),
        };
        let columns = self.schema.fields().iter().zip(&self.columns).map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options).map_err(|e| Error::damaged(path, e))
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        let (group, file) = (if self.rows_left == 0 { Some(self.groups.next()?) } else { None }, self.file.clone());
        let batch = guarded(&file.path, || {
            group.map_or(Ok(()), |(group, rows)| self.start_group(group, rows))?;
            self.next_batch()
        });
        if batch.is_err() {
            (self.rows_left, self.groups) = Default::default();
        }
        Some(batch)
    }
}

//! Reads chosen rows and columns of a Parquet file, fetching only the pages that hold them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{Field, SchemaRef};
use itertools::Itertools;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader};
use parquet::arrow::arrow_reader::{RowSelection, RowSelectionPolicy};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataPushDecoder};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use rayon::prelude::*;

use super::conform::{conform, field_id};
use crate::store::Store;
use crate::{Entry, Error, Result};

/// Enough for the footer and page index of most small files, so that they take one read.
const TAIL: u64 = 32 << 10;
/// Ranges closer than this are fetched as one.
const GAP: u64 = 4 << 10;
const BATCH_BYTES: u64 = 16 << 20;
/// Reads of fewer cells than this are not worth handing to other threads.
const PARALLEL_CELLS: usize = 100_000;

/// A file's footer and page index.
pub struct ParquetFile {
    path: String,
    metadata: ArrowReaderMetadata,
    by_id: HashMap<i32, usize>,
    /// The rows of each row group.
    pub groups: Vec<Range<u32>>,
}

/// Rows of a file, and the least and greatest value that a column has in each span of them.
pub struct Spans {
    pub rows: Vec<Range<u32>>,
    /// Null where the file does not say.
    pub least: ArrayRef,
    pub greatest: ArrayRef,
}

impl ParquetFile {
    pub fn open(store: &dyn Store, entry: &Entry) -> Result<ParquetFile> {
        let (path, size) = (entry.path(), entry.bytes());
        let damaged = |error| Error::damaged(path, error);
        let mut decoder = ParquetMetaDataPushDecoder::try_new(size)
            .map_err(damaged)?
            .with_page_index_policy(PageIndexPolicy::Optional);
        let mut wanted = Vec::from([size.saturating_sub(TAIL)..size; 1]);
        let metadata = loop {
            let pieces = fetch(store, path, &wanted)?;
            decoder.push_ranges(wanted, pieces).map_err(damaged)?;
            match decoder.try_decode().map_err(damaged)? {
                DecodeResult::NeedsData(ranges) if ranges.iter().all(|range| range.end <= size) => wanted = ranges,
                DecodeResult::Data(metadata) => break metadata,
                _ => return Err(Error::damaged(path, "its footer points outside it")),
            }
        };
        let ends = metadata.row_groups().iter().scan(0u64, |end, group| {
            *end = end.saturating_add(group.num_rows() as u64);
            Some(*end)
        });
        let ends: Vec<u64> = [0].into_iter().chain(ends).collect();
        if ends.last() != Some(&entry.rows()) || u32::try_from(entry.rows()).is_err() {
            return Err(Error::damaged(path, format!("its manifest says that it has {} rows", entry.rows())));
        }
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = ArrowReaderMetadata::try_new(Arc::new(metadata), options).map_err(damaged)?;
        let by_id =
            metadata.schema().fields().iter().zip(0..).filter_map(|(field, at)| Some((field_id(field)?, at))).collect();
        let groups = ends.into_iter().tuple_windows().map(|(start, end)| start as u32..end as u32).collect();
        Ok(ParquetFile { path: path.to_owned(), metadata, by_id, groups })
    }

    pub fn memory(&self) -> usize {
        self.metadata.metadata().memory_size()
    }

    /// Files that were added to the table from outside have no ids.
    fn column(&self, field: &Field) -> Option<usize> {
        match self.by_id.is_empty() {
            true => self.metadata.schema().index_of(field.name()).ok(),
            false => self.by_id.get(&field_id(field)?).copied(),
        }
    }

    /// Whether the file says that its rows are in the order of the columns with these ids.
    pub fn is_sorted_by(&self, ids: &[i32]) -> bool {
        let declared = self.metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let mut orders = declared.filter(|pair| pair.key == super::writer::SORTED_BY).map(|pair| &pair.value);
        orders.any(|order| order.as_deref() == Some(&ids.iter().join(",")))
    }

    /// The pages of a column, or its row groups if the file has no page index for it.
    pub fn spans(&self, field: &Field) -> Result<Spans> {
        let Some(column) = self.column(field).filter(|_| !field.data_type().is_nested()) else {
            let unknown = new_null_array(field.data_type(), self.groups.len());
            return Ok(Spans { rows: self.groups.clone(), least: unknown.clone(), greatest: unknown });
        };
        let (schema, parquet) = (self.metadata.schema(), self.metadata.metadata());
        let statistics =
            StatisticsConverter::try_new(schema.field(column).name(), schema, self.metadata.parquet_schema())?;
        let all: Vec<usize> = (0..self.groups.len()).collect();
        if let (Some(bounds), Some(offsets), Some(leaf)) =
            (parquet.column_index(), parquet.offset_index(), statistics.parquet_column_index())
        {
            let pages = self.groups.iter().zip(offsets).flat_map(|(group, offsets)| {
                let pages = offsets.get(leaf).into_iter().flat_map(|column| column.page_locations());
                let starts = pages.map(|page| group.start.saturating_add(page.first_row_index as u32));
                starts.chain([group.end]).tuple_windows().map(|(start, end)| start..end)
            });
            let indexed = |(group, offsets): (&Vec<_>, &Vec<_>)| {
                group.get(leaf).is_some_and(|index| !matches!(index, ColumnIndexMetaData::NONE)) && offsets.len() > leaf
            };
            if bounds.len() == all.len() && offsets.len() == all.len() && bounds.iter().zip(offsets).all(indexed) {
                let least = conform(&statistics.data_page_mins(bounds, offsets, &all)?, field.data_type())?;
                let greatest = conform(&statistics.data_page_maxes(bounds, offsets, &all)?, field.data_type())?;
                let rows: Vec<_> = pages.collect();
                if rows.len() == least.len() {
                    return Ok(Spans { rows, least, greatest });
                }
            }
        }
        Ok(Spans {
            rows: self.groups.clone(),
            least: conform(&statistics.row_group_mins(parquet.row_groups())?, field.data_type())?,
            greatest: conform(&statistics.row_group_maxes(parquet.row_groups())?, field.data_type())?,
        })
    }

    /// The columns of `schema` in `rows`, which are ascending and apart.
    pub fn read(self: &Arc<Self>, store: &Arc<dyn Store>, schema: &SchemaRef, rows: &[Range<u32>]) -> Batches {
        let mut rest = rows;
        let within = |(index, group): (usize, &Range<u32>)| {
            rest = &rest[rest.partition_point(|rows| rows.end <= group.start)..];
            let inside = rest.iter().take_while(|rows| rows.start < group.end).map(|rows| {
                (rows.start.max(group.start) - group.start) as usize..(rows.end.min(group.end) - group.start) as usize
            });
            Some((index, inside.filter(|rows| !rows.is_empty()).collect_vec())).filter(|(_, rows)| !rows.is_empty())
        };
        Batches {
            groups: self.groups.iter().enumerate().filter_map(within).collect_vec().into_iter(),
            columns: schema.fields().iter().map(|field| self.column(field)).collect(),
            file: self.clone(),
            store: store.clone(),
            schema: schema.clone(),
            readers: Vec::new(),
            batch_rows: 0,
            rows_left: 0,
        }
    }
}

fn fetch(store: &dyn Store, path: &str, ranges: &[Range<u64>]) -> Result<Vec<bytes::Bytes>> {
    let pieces = store.read_ranges(path, ranges)?;
    let whole = pieces.iter().map(|piece| piece.len() as u64).eq(ranges.iter().map(|range| range.end - range.start));
    if whole { Ok(pieces) } else { Err(Error::damaged(path, "it is cut short")) }
}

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
        let (file, store, batch_rows) = (&self.file, &*self.store, self.batch_rows);
        let open = |share: &[usize]| {
            let damaged = |error| Error::damaged(&file.path, error);
            let mut builder = ParquetPushDecoderBuilder::new_with_metadata(file.metadata.clone())
                .with_row_groups(vec![group])
                .with_projection(ProjectionMask::roots(file.metadata.parquet_schema(), share.iter().copied()))
                .with_batch_size(batch_rows);
            if let Some(selection) = &selection {
                let policy = if sparse { RowSelectionPolicy::Selectors } else { RowSelectionPolicy::default() };
                builder = builder.with_row_selection(selection.clone()).with_row_selection_policy(policy);
            }
            let mut decoder = builder.build().map_err(damaged)?;
            loop {
                match decoder.try_next_reader().map_err(damaged)? {
                    DecodeResult::Data(reader) => return Ok((share.to_vec(), reader)),
                    DecodeResult::Finished => return Err(Error::damaged(&file.path, "a row group is missing")),
                    DecodeResult::NeedsData(ranges) => {
                        let near = |a: Range<u64>, b: Range<u64>| {
                            if b.start <= a.end + GAP { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
                        };
                        let merged = ranges.into_iter().sorted_by_key(|range| range.start).coalesce(near).collect_vec();
                        let pieces = fetch(store, &file.path, &merged)?;
                        decoder.push_ranges(merged, pieces).map_err(damaged)?;
                    }
                }
            }
        };
        self.readers = columns.par_chunks(columns.len().div_ceil(shares).max(1)).map(open).collect::<Result<_>>()?;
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
        let started = match self.rows_left {
            0 => self.groups.next().map(|(group, rows)| self.start_group(group, rows))?,
            _ => Ok(()),
        };
        let batch = started.and_then(|()| self.next_batch());
        if batch.is_err() {
            (self.rows_left, self.groups) = Default::default();
        }
        Some(batch)
    }
}

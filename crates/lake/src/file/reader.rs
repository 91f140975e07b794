//! A Parquet file's footer and page index, and what they tell about its rows.

use std::collections::HashMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::{Field, Schema};
use bytes::Bytes;
use itertools::Itertools;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use ziplake_columns::{Chunk, Flat};

use super::checksums::Checksums;
use super::conform::{conform, field_id};
use super::{Encoded, in_memory};
use crate::name_mapping::Mapping;
use crate::store::Store;
use crate::{Entry, Error, Result};

/// Enough for the footer and page index of most small files, so that they take one read.
pub const FOOTER_READ: u64 = 32 << 10;

/// A file's footer and page index.
pub struct ParquetFile {
    pub(super) path: String,
    pub(super) metadata: ArrowReaderMetadata,
    checksums: Option<Checksums>,
    /// The whole file, if it is in no store.
    in_memory: Option<Bytes>,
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
        guarded(entry.path(), || ParquetFile::parse(store, entry))
    }

    fn parse(store: &dyn Store, entry: &Entry) -> Result<ParquetFile> {
        let in_memory = entry.in_memory.as_deref().map(in_memory::encoded).transpose()?;
        let (path, size) = (entry.path(), in_memory.as_ref().map_or(entry.bytes(), |bytes| bytes.len() as u64));
        let damaged = |error| Error::damaged(path, error);
        let bytes = in_memory.clone().unwrap_or_default();
        let mut tail = Tail { store, path, size, start: size - bytes.len() as u64, bytes };
        let start = Checksums::start(path, &tail.with_footer()?);
        let checksums = start.map(|start| Checksums::of(path, start, &tail.reach(start)?)).transpose()?;
        let decoder = ParquetMetaDataPushDecoder::try_new(size).map_err(damaged)?;
        let footer = tail.decode(decoder.with_page_index_policy(PageIndexPolicy::Skip))?;
        if checksums.is_none() {
            Checksums::check_absent(path, &footer)?;
        }
        let decoder = ParquetMetaDataPushDecoder::try_new_with_metadata(size, footer).map_err(damaged)?;
        let metadata = tail.decode(decoder.with_page_index_policy(PageIndexPolicy::Optional))?;
        let ends = metadata.row_groups().iter().scan(0u64, |end, group| {
            *end = end.saturating_add(group.num_rows() as u64);
            Some(*end)
        });
        let ends: Vec<u64> = [0].into_iter().chain(ends).collect();
        if ends.last() != Some(&entry.rows()) || u32::try_from(entry.rows()).is_err() {
            return Err(Error::damaged(path, format!("its manifest says that it has {} rows", entry.rows())));
        }
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut metadata = ArrowReaderMetadata::try_new(Arc::new(metadata), options.clone()).map_err(damaged)?;
        let fields = metadata.schema().fields();
        if let Some(table) = entry.table.as_ref().filter(|_| fields.iter().all(|field| field_id(field).is_none())) {
            let options = options.with_schema(Arc::new(Schema::new(Mapping::of(table)?.apply(fields))));
            metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), options).map_err(damaged)?;
        }
        let by_id =
            metadata.schema().fields().iter().zip(0..).filter_map(|(field, at)| Some((field_id(field)?, at))).collect();
        let groups = ends.into_iter().tuple_windows().map(|(start, end)| start as u32..end as u32).collect();
        Ok(ParquetFile { path: path.to_owned(), metadata, checksums, in_memory, by_id, groups })
    }

    /// About what a row takes once it is decoded, in the row group whose rows are widest.
    pub fn row_bytes(&self) -> usize {
        (0..self.groups.len()).map(|group| self.row_bytes_in(group)).max().unwrap_or_default()
    }

    pub(super) fn row_bytes_in(&self, group: usize) -> usize {
        let stored = self.metadata.metadata().row_group(group);
        let sizes = stored
            .columns()
            .iter()
            .map(|chunk| chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(chunk.uncompressed_size()));
        // A dictionary hides a column's size in memory, where the file does not give it; so count 16 bytes a value at least.
        (sizes.fold(0, i64::saturating_add) as usize / self.groups[group].len().max(1)).max(16 * stored.num_columns())
    }

    pub fn memory(&self) -> usize {
        let checksums = self.checksums.as_ref().map_or(0, Checksums::memory);
        self.metadata.metadata().memory_size() + checksums + self.in_memory.as_ref().map_or(0, Bytes::len)
    }

    /// A column without an id was not the table's when the file was opened, but may have become so since.
    pub(super) fn column(&self, field: &Field) -> Option<usize> {
        let stored = self.metadata.schema().fields();
        let by_name = || stored.iter().position(|stored| stored.name() == field.name() && field_id(stored).is_none());
        let by_id = field_id(field).and_then(|id| self.by_id.get(&id).copied());
        if self.by_id.len() == stored.len() { by_id } else { by_id.or_else(by_name) }
    }

    /// Whether the file says that its rows are in the order of the columns with these ids.
    pub fn is_sorted_by(&self, ids: &[i32]) -> bool {
        let declared = self.metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let mut orders = declared.filter(|pair| pair.key == super::layout::SORTED_BY).map(|pair| &pair.value);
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

    /// A row group's columns as they are stored, to go into another file of these `fields` unchanged. None for a field
    /// that the file lacks, or has under another name or type.
    pub fn encoded(&self, store: &dyn Store, group: usize, fields: &[&Field]) -> Result<Vec<Option<Encoded>>> {
        let (parquet, leaves) = (self.metadata.metadata(), self.metadata.parquet_schema());
        let mut by_column = (0..leaves.num_columns()).into_group_map_by(|&leaf| leaves.get_column_root_idx(leaf));
        let same = |field: &&Field| {
            let column = self.column(field).filter(|&column| self.metadata.schema().field(column) == *field)?;
            by_column.remove(&column)
        };
        let wanted = fields.iter().map(same).collect_vec();
        let stored = parquet.row_group(group);
        let ranges = wanted.iter().flatten().flatten().map(|&leaf| stored.column(leaf).byte_range());
        let mut pages = self.fetch(store, &ranges.map(|(at, size)| at..at + size).collect_vec())?.into_iter();
        let mut leaf = |leaf: usize| {
            // Offsets count from the start of the bytes that come with them.
            let (chunk, start) = (stored.column(leaf), stored.column(leaf).byte_range().0 as i64);
            let mut offset_index = parquet.offset_index().and_then(|index| index.get(group)?.get(leaf).cloned());
            offset_index.iter_mut().flat_map(|index| &mut index.page_locations).for_each(|page| page.offset -= start);
            let metadata = (chunk.clone().into_builder())
                .set_data_page_offset(chunk.data_page_offset() - start)
                .set_dictionary_page_offset(chunk.dictionary_page_offset().map(|offset| offset - start));
            let about = ColumnCloseResult {
                bytes_written: chunk.compressed_size() as u64,
                rows_written: stored.num_rows() as u64,
                metadata: metadata.build()?,
                bloom_filter: None,
                column_index: (parquet.column_index().and_then(|index| index.get(group)?.get(leaf).cloned()))
                    .filter(|index| !matches!(index, ColumnIndexMetaData::NONE)),
                offset_index,
            };
            Ok(Chunk { pages: pages.next().into_iter().collect(), about })
        };
        let mut column = |leaves: Vec<usize>| leaves.into_iter().map(&mut leaf).collect::<Result<Encoded>>();
        wanted.into_iter().map(|leaves| leaves.map(&mut column).transpose()).collect()
    }

    /// A flat column of a row group, if ziplake wrote the file.
    pub(super) fn flat(&self, group: usize, column: usize) -> Option<Flat<'_>> {
        let (parquet, leaves) = (self.metadata.metadata(), self.metadata.parquet_schema());
        let leaf = (column..leaves.num_columns()).find(|&leaf| leaves.get_column_root_idx(leaf) == column)?;
        let pages = self.checksums.as_ref().and(parquet.offset_index())?.get(group)?.get(leaf)?.page_locations();
        Flat::new(parquet.row_group(group).column(leaf), pages, self.metadata.schema().field(column).data_type())
    }

    /// Gives `take` all of a stored file's bytes in order, checked if it has checksums.
    pub fn read_through(store: &dyn Store, entry: &Entry, mut take: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
        const PIECE: u64 = 8 << 20;
        let (file, size) = (ParquetFile::open(store, entry)?, entry.bytes());
        let summed = file.checksums.as_ref().map_or(size, Checksums::end);
        for start in (0..summed).step_by(PIECE as usize) {
            let piece = start..summed.min(start + PIECE);
            file.fetch(store, &[piece])?.into_iter().try_for_each(&mut take)?;
        }
        let tail = summed..size;
        if tail.is_empty() { Ok(()) } else { fetch(store, &file.path, &[tail])?.into_iter().try_for_each(take) }
    }

    /// Bytes of the row groups, checked if the file has checksums.
    pub(super) fn fetch(&self, store: &dyn Store, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if let Some(bytes) = &self.in_memory {
            return Ok(ranges.iter().map(|range| bytes.slice(range.start as usize..range.end as usize)).collect());
        }
        let Some(checksums) = &self.checksums else { return fetch(store, &self.path, ranges) };
        let blocks = fetch(store, &self.path, &ranges.iter().map(|range| checksums.blocks(range)).collect_vec())?;
        ranges.iter().zip(blocks).map(|(range, blocks)| checksums.check(&self.path, range, blocks)).collect()
    }
}

/// The end of a file, read as far back as it is needed.
struct Tail<'a> {
    store: &'a dyn Store,
    path: &'a str,
    size: u64,
    start: u64,
    bytes: Bytes,
}

impl Tail<'_> {
    /// The file from `start` on.
    fn reach(&mut self, start: u64) -> Result<Bytes> {
        if start < self.start {
            self.bytes = fetch(self.store, self.path, std::slice::from_ref(&(start..self.size)))?.remove(0);
            self.start = start;
        }
        Ok(self.bytes.slice((start.min(self.size) - self.start) as usize..))
    }

    /// At least the footer, whose length stands before the file's last four bytes.
    fn with_footer(&mut self) -> Result<Bytes> {
        let length = match self.reach(self.size.saturating_sub(FOOTER_READ))?.last_chunk() {
            Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => Some(u64::from(u32::from_le_bytes([a, b, c, d]))),
            _ => None,
        };
        let start = length.and_then(|length| self.size.checked_sub(length + 8));
        self.reach(start.ok_or_else(|| Error::damaged(self.path, "it does not end in a footer"))?.min(self.start))
    }

    fn decode(&mut self, mut decoder: ParquetMetaDataPushDecoder) -> Result<ParquetMetaData> {
        let (path, size) = (self.path, self.size);
        loop {
            decoder.push_range(self.start..size, self.bytes.clone()).map_err(|error| Error::damaged(path, error))?;
            let start = match decoder.try_decode().map_err(|error| Error::damaged(path, error))? {
                DecodeResult::Data(metadata) => return Ok(metadata),
                DecodeResult::NeedsData(ranges) => ranges.iter().map(|range| range.start).min(),
                DecodeResult::Finished => None,
            };
            let start = start.filter(|&start| start < self.start);
            self.reach(start.ok_or_else(|| Error::damaged(path, "its footer points outside it"))?)?;
        }
    }
}

/// The Parquet library panics on some damage, which reaches it in files that have no checksums.
pub(super) fn guarded<T>(path: &str, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(Error::damaged(path, "it cannot be decoded")))
}

fn fetch(store: &dyn Store, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let pieces = store.read_ranges(path, ranges)?;
    let whole = pieces.iter().map(|piece| piece.len() as u64).eq(ranges.iter().map(|range| range.end - range.start));
    if whole { Ok(pieces) } else { Err(Error::damaged(path, "it is cut short")) }
}

//! Decodes chosen rows of one flat column of one row group, from the pages that hold them.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanBufferBuilder, NullBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use parquet::basic::Type;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;

use crate::page::{self, Kind};
use crate::picked::{Booleans, Numbers, Picked, Texts};
use crate::{is_flat, runs};

/// A column chunk that ziplake wrote. Rows are always given ascending and apart.
#[derive(Clone, Copy)]
pub struct Flat<'a> {
    chunk: &'a ColumnChunkMetaData,
    pages: &'a [PageLocation],
    data_type: &'a DataType,
}

/// A page's bytes and rows, and those of the chosen ranges of rows that reach into it.
type Touched<'a> = (Range<u64>, Range<usize>, &'a [Range<usize>]);

impl<'a> Flat<'a> {
    /// None if the column is not flat. `data_type` is the one that the file's schema gives it.
    pub fn new(chunk: &'a ColumnChunkMetaData, pages: &'a [PageLocation], data_type: &'a DataType) -> Option<Flat<'a>> {
        is_flat(data_type, chunk.compression()).then_some(Flat { chunk, pages, data_type })
    }

    /// The parts of the file that [`Flat::decode`] will ask for, in order.
    pub fn ranges(self, rows: &[Range<usize>]) -> impl Iterator<Item = Range<u64>> {
        self.dictionary().into_iter().chain(self.touched(rows).map(|(bytes, ..)| bytes))
    }

    fn dictionary(&self) -> Option<Range<u64>> {
        Some(self.chunk.dictionary_page_offset()? as u64..self.pages.first()?.offset as u64)
    }

    fn touched(self, mut rows: &[Range<usize>]) -> impl Iterator<Item = Touched<'_>> {
        let ends = self.pages.iter().skip(1).map(|page| page.first_row_index).chain([self.chunk.num_values()]);
        self.pages.iter().zip(ends).filter_map(move |(page, end)| {
            let (own, offset) = (page.first_row_index as usize..end as usize, page.offset as u64);
            rows = &rows[rows.iter().take_while(|rows| rows.end <= own.start).count()..];
            let inside = &rows[..rows.iter().take_while(|rows| rows.start < own.end).count()];
            (!inside.is_empty()).then(|| (offset..offset.saturating_add(page.compressed_page_size as u64), own, inside))
        })
    }

    /// None if the pages are not what the footer says.
    pub fn decode<'b>(self, rows: &[Range<usize>], bytes: &dyn Fn(Range<u64>) -> Option<&'b [u8]>) -> Option<ArrayRef> {
        let count: usize = rows.iter().map(Range::len).sum();
        match (self.chunk.column_type(), self.data_type) {
            (Type::BOOLEAN, _) => self.pick(Booleans::default(), rows, bytes),
            (Type::INT32, DataType::Decimal128(..)) => {
                self.pick(Numbers::new(count, |value| i128::from(i32::from_le_bytes(value))), rows, bytes)
            }
            (Type::INT64, DataType::Decimal128(..)) => {
                self.pick(Numbers::new(count, |value| i128::from(i64::from_le_bytes(value))), rows, bytes)
            }
            (Type::INT32 | Type::FLOAT, _) => self.pick(Numbers::new(count, u32::from_le_bytes), rows, bytes),
            (Type::INT64 | Type::DOUBLE, _) => self.pick(Numbers::new(count, u64::from_le_bytes), rows, bytes),
            (Type::BYTE_ARRAY, _) => {
                let all = self.chunk.unencoded_byte_array_data_bytes().unwrap_or(0) as f64;
                let share = count as f64 / self.chunk.num_values() as f64;
                self.pick(Texts::new(count, (all * (1.05 * share).min(1.0)) as usize), rows, bytes)
            }
            _ => None,
        }
    }

    fn pick<'b>(
        self,
        mut picked: impl Picked,
        rows: &[Range<usize>],
        bytes: &dyn Fn(Range<u64>) -> Option<&'b [u8]>,
    ) -> Option<ArrayRef> {
        let (codec, count) = (self.chunk.compression(), rows.iter().map(Range::len).sum());
        let most_bytes = usize::try_from(self.chunk.uncompressed_size()).ok()?;
        if let Some(range) = self.dictionary() {
            page::read(bytes(range)?, codec, most_bytes, |_, entries, body| picked.take_dictionary(body, entries))?;
        }
        let (mut nulls, mut valid) = (NullBufferBuilder::new(count), BooleanBufferBuilder::new(0));
        let (mut wanted, mut indices) = (Vec::new(), Vec::new());
        for (range, own, inside) in self.touched(rows) {
            wanted.clear();
            wanted.extend(
                inside.iter().map(|rows| rows.start.max(own.start) - own.start..rows.end.min(own.end) - own.start),
            );
            page::read(bytes(range)?, codec, most_bytes, |kind, page_rows, mut body| {
                (page_rows == own.len()).then_some(())?;
                if self.chunk.column_descr().max_def_level() > 0 {
                    runs::take_levels(&mut body, page_rows, &mut valid)?;
                }
                match valid.is_empty() {
                    true => nulls.append_n_non_nulls(wanted.iter().map(Range::len).sum()),
                    false => among_values(&mut wanted, &valid.finish_cloned(), &mut nulls),
                }
                if kind == Kind::Plain {
                    return picked.take_plain(body, &wanted);
                }
                indices.clear();
                runs::pick_indices(body, &wanted, &mut indices)?;
                picked.take_indexed(&indices)
            })?;
        }
        picked.finish(self.data_type, nulls.finish()).filter(|array| array.len() == count)
    }
}

/// Turns ranges of a page's rows into ranges of its values, and tells `nulls` of those rows.
fn among_values(wanted: &mut [Range<usize>], valid: &BooleanBuffer, nulls: &mut NullBufferBuilder) {
    let words = valid.bit_chunks().iter_padded();
    let counted = words.scan(0, |before, word| Some((std::mem::replace(before, *before + word.count_ones()), word)));
    let counted: Vec<(u32, u64)> = counted.collect();
    let values_before = |row: usize| {
        let (before, word) = counted[row / 64];
        (before + (word & !(u64::MAX << (row % 64))).count_ones()) as usize
    };
    for rows in wanted {
        match rows.len() {
            1 => nulls.append(valid.value(rows.start)),
            length => nulls.append_buffer(&valid.slice(rows.start, length).into()),
        }
        *rows = values_before(rows.start)..values_before(rows.end);
    }
}

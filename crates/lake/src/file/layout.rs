//! How a table's files are laid out, for point lookups as well as scans: small pages, a page index, and a bloom filter on
//! the key.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use itertools::Itertools;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;

use super::conform::field_id;
use crate::{Entry, Error, Result, Table};

const CODEC: &str = "write.parquet.compression-codec";
/// The codec of the open versions. Unless it is set, a load or a zip writes them for speed, and a compaction for size.
pub const OPEN_CODEC: &str = "ziplake.open-codec";
/// Files that start with fewer rows, and fewer cells, are too small for their unpacking to matter.
const LARGE_GROUP: (usize, usize) = (1 << 16, 1 << 21);
/// The bytes that snappy must save on each value.
const WORTH_PACKING: usize = 20;
/// A lookup takes values that are longer on average one by one, so their pages are smaller.
const LONG_VALUE: usize = 2 << 10;
const PAGE_OF_LONG_VALUES: usize = 32 << 10;
pub(crate) const SORTED_BY: &str = "ziplake.sorted-by";

/// The job that wrote a file. It starts the file's name, so that maintenance needs no state besides the manifests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Events as they were appended.
    Append,
    /// Events from the log store, which has given them their arrivals and commit times.
    Flush,
    Zip,
    Compact,
    /// The one compaction of a month that has ended.
    Seal,
    /// Clustered by the sort order with this fingerprint.
    Cluster(u32),
    /// Written by another engine.
    Foreign,
}

impl Role {
    pub fn of(entry: &Entry) -> Role {
        Role::of_name(entry.name())
    }

    pub fn of_name(name: &str) -> Role {
        match name.split('-').next().unwrap_or_default() {
            "append" => Role::Append,
            "flush" => Role::Flush,
            "zip" => Role::Zip,
            "compact" => Role::Compact,
            "seal" => Role::Seal,
            word => word.strip_prefix("cluster").and_then(|n| n.parse().ok()).map_or(Role::Foreign, Role::Cluster),
        }
    }

    /// Whether such a file of the log brings its events there, and so has none that an earlier file had.
    pub fn adds_events(self) -> bool {
        matches!(self, Role::Append | Role::Flush)
    }

    pub(crate) fn word(self) -> String {
        match self {
            Role::Cluster(order) => format!("cluster{order}"),
            other => format!("{other:?}").to_lowercase(),
        }
    }
}

pub fn target_size(table: &Table) -> Result<u64> {
    Ok(table.property::<std::num::NonZeroU64>("write.target-file-size-bytes")?.map_or(128 << 20, Into::into))
}

/// How a table's files are written.
#[derive(Clone)]
pub struct Layout {
    pub role: Role,
    /// The key's field ids.
    pub key: Vec<i32>,
    /// Whether rows arrive in key order.
    pub sorted: bool,
    pub target_bytes: u64,
    /// Whether every file gets the codec of the open versions, wherever it goes.
    pub as_open: bool,
    pub(crate) group_rows: usize,
    page_bytes: usize,
    /// None where the open versions get the table's usual codec.
    open_codec: Option<Compression>,
    properties: WriterPropertiesBuilder,
}

impl Layout {
    /// For rows in key order, with the table's `write.*` properties.
    pub fn new(table: &Table, role: Role, key: &[i32]) -> Result<Layout> {
        let count =
            |name, default| Ok::<_, Error>(table.property::<std::num::NonZeroUsize>(name)?.map_or(default, Into::into));
        let page_rows = count("write.parquet.page-row-limit", 2048)?;
        let page_bytes = count("write.parquet.page-size-bytes", 256 << 10)?;

        let properties = WriterProperties::builder()
            .set_compression(codec_of(table, CODEC)?)
            .set_data_page_row_count_limit(page_rows)
            .set_write_batch_size(page_rows.min(1024))
            .set_data_page_size_limit(page_bytes)
            .set_dictionary_page_size_limit(128 << 10);
        Ok(Layout {
            role,
            key: key.to_vec(),
            sorted: true,
            target_bytes: target_size(table)?,
            as_open: false,
            page_bytes,
            open_codec: match role {
                Role::Compact | Role::Seal | Role::Cluster(_) if table.text(OPEN_CODEC).is_none() => None,
                _ => Some(open_codec(table)?),
            },
            group_rows: count("write.parquet.row-group-limit", 128 << 10)?,
            properties,
        })
    }

    /// The properties of a file whose first row group has `rows` rows, of which `sample` are some.
    pub(crate) fn properties_for(
        &self,
        sample: &RecordBatch,
        rows: usize,
        open: bool,
        remote: bool,
    ) -> WriterProperties {
        let mut properties = self.properties.clone();
        let open_codec = self.open_codec.filter(|_| open || self.as_open);
        if let Some(codec) = open_codec {
            properties = properties.set_compression(codec);
        }
        let large = rows >= LARGE_GROUP.0 || rows * sample.num_columns() >= LARGE_GROUP.1;
        // From an object store, every byte costs more than its unpacking.
        let may_stay_unpacked = large && !remote && open_codec == Some(Compression::SNAPPY);
        for (field, column) in sample.schema_ref().fields().iter().zip(sample.columns()) {
            let path = || ColumnPath::from(field.name().as_str());
            if !field.data_type().is_nested() && !repeats(column) {
                properties = properties.set_column_dictionary_enabled(path(), false);
                if may_stay_unpacked && !packs_well(column) {
                    properties = properties.set_column_compression(path(), Compression::UNCOMPRESSED);
                }
            }
            if column_bytes(column) > LONG_VALUE * column.len() {
                properties =
                    properties.set_column_data_page_size_limit(path(), self.page_bytes.min(PAGE_OF_LONG_VALUES));
                // The `parquet` crate ends a page only between such batches.
                properties = properties.set_write_batch_size(1);
            }
            if field_id(field).is_some_and(|id| self.key.contains(&id)) {
                properties = properties.set_column_bloom_filter_fpp(path(), 0.05);
                properties = properties.set_column_bloom_filter_ndv(path(), rows as u64);
            }
        }
        let order = self.sorted.then(|| vec![KeyValue::new(SORTED_BY.to_owned(), self.key.iter().join(","))]);
        properties.set_key_value_metadata(order).build()
    }
}

fn open_codec(table: &Table) -> Result<Compression> {
    Ok(match (table.text(OPEN_CODEC), codec_of(table, CODEC)?) {
        (Some(_), _) => codec_of(table, OPEN_CODEC)?,
        (None, Compression::ZSTD(_)) => Compression::SNAPPY,
        (None, chosen) => chosen,
    })
}

/// Whether a compaction packs the open versions more tightly than a zip does.
pub fn compaction_packs_tighter(table: &Table) -> Result<bool> {
    Ok(table.text(OPEN_CODEC).is_none() && open_codec(table)? != codec_of(table, CODEC)?)
}

fn column_bytes(column: &ArrayRef) -> usize {
    column.to_data().get_slice_memory_size().unwrap_or_default()
}

/// Every zip reads all delete files of the open versions, so they are packed as those are.
pub(crate) fn codec_of_deletes(table: &Table, remote: bool) -> Result<Compression> {
    open_codec(table)
        .map(|codec| if codec == Compression::SNAPPY && !remote { Compression::UNCOMPRESSED } else { codec })
}

fn codec_of(table: &Table, property: &str) -> Result<Compression> {
    let level = table.property::<u8>("write.parquet.compression-level")?;
    let invalid = |error| Error::Invalid(format!("write.parquet.compression-level: {error}"));
    Ok(match table.text(property).unwrap_or("zstd").to_lowercase().as_str() {
        "zstd" => Compression::ZSTD(ZstdLevel::try_new(level.unwrap_or(1).into()).map_err(invalid)?),
        "gzip" => Compression::GZIP(GzipLevel::try_new(level.unwrap_or(6).into()).map_err(invalid)?),
        "snappy" => Compression::SNAPPY,
        "lz4" | "lz4_raw" => Compression::LZ4_RAW,
        "uncompressed" => Compression::UNCOMPRESSED,
        other => {
            return Err(Error::Invalid(format!(
                "{property} cannot be {other:?}: use zstd, gzip, snappy, lz4_raw or uncompressed"
            )));
        }
    })
}

/// Whether snappy pays on a column of open versions. It takes a step for every few bytes that it saves, which on ids,
/// amounts and short codes costs a zip more than all its other work.
fn packs_well(column: &ArrayRef) -> bool {
    let sample = column.slice(0, column.len().min(1024));
    let Some(texts) = sample.as_string_opt::<i32>() else { return sample.data_type() == &DataType::LargeBinary };
    let plain =
        texts.iter().flatten().flat_map(|text| (text.len() as u32).to_le_bytes().into_iter().chain(text.bytes()));
    let plain = plain.take(1 << 20).collect_vec();
    let packed = snap::raw::Encoder::new().compress_vec(&plain).map_or(0, |packed| packed.len());
    plain.len().saturating_sub(packed) >= WORTH_PACKING * (texts.len() - texts.null_count())
}

/// Whether a dictionary pays. A lookup must read the whole dictionary for one row, so it has to pay well.
fn repeats(column: &ArrayRef) -> bool {
    let sample = column.slice(0, column.len().min(1024));
    let rows = RowConverter::new(vec![SortField::new(sample.data_type().clone())])
        .and_then(|converter| converter.convert_columns(std::slice::from_ref(&sample)));
    let values = sample.len() - sample.null_count();
    rows.is_ok_and(|rows| rows.iter().collect::<HashSet<_>>().len() * 4 <= values * 3)
}

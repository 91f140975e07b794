//! A written file's manifest entry: counts and bounds, from its Parquet footer.

use std::collections::HashMap;

use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat, Datum, PrimitiveType, Schema, Struct};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;

use crate::{Entry, Error, Result};

/// Of a wide table, only so many of the source's columns get metrics, besides the key.
const COLUMNS_WITH_METRICS: usize = 100;
/// The columns that come last, and always get metrics, are the table's own.
const TRAILING_COLUMNS: usize = 9;

/// Describes a file in the partition `partition` of the spec `spec_id`.
pub(crate) fn describe(
    path: String,
    bytes: u64,
    footer: &ParquetMetaData,
    (spec_id, partition): (i32, &Struct),
) -> DataFileBuilder {
    let mut builder = DataFileBuilder::default();
    builder
        .content(DataContentType::Data)
        .file_path(path)
        .file_format(DataFileFormat::Parquet)
        .partition_spec_id(spec_id)
        .partition(partition.clone())
        .record_count(footer.file_metadata().num_rows() as u64)
        .file_size_in_bytes(bytes)
        .split_offsets(
            footer.row_groups().iter().map(|group| Some(group.columns().first()?.byte_range().0 as i64)).collect(),
        );
    builder
}

pub(crate) fn entry(builder: &DataFileBuilder, spec_id: i32) -> Result<Entry> {
    let file = builder.build().map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(Entry::new(file, spec_id))
}

/// Parquet shortens a long minimum, and rounds a long maximum up, so its statistics are true bounds as they are.
pub(crate) fn add_metrics(builder: &mut DataFileBuilder, footer: &ParquetMetaData, schema: &Schema, key: &[i32]) {
    let fields = schema.as_struct().fields();
    let chosen = fields.iter().enumerate().filter(|(index, field)| {
        *index < COLUMNS_WITH_METRICS || index + TRAILING_COLUMNS >= fields.len() || key.contains(&field.id)
    });
    let types: HashMap<i32, _> =
        chosen.filter_map(|(_, field)| Some((field.id, field.field_type.as_primitive_type()?))).collect();

    let (mut sizes, mut values, mut nulls) = (HashMap::new(), HashMap::new(), HashMap::new());
    let (mut lower, mut upper) = (HashMap::new(), HashMap::new());
    for (leaf, column) in footer.file_metadata().schema_descr().columns().iter().enumerate() {
        let info = column.self_type().get_basic_info();
        let Some((&id, data_type)) = info.has_id().then(|| types.get_key_value(&info.id())).flatten() else { continue };
        let chunks = || footer.row_groups().iter().map(|group| group.column(leaf));
        sizes.insert(id, chunks().map(|chunk| chunk.compressed_size() as u64).sum());
        values.insert(id, chunks().map(|chunk| chunk.num_values() as u64).sum());
        let null_count = |chunk: &parquet::file::metadata::ColumnChunkMetaData| chunk.statistics()?.null_count_opt();
        nulls.extend(chunks().map(null_count).sum::<Option<u64>>().map(|count| (id, count)));

        let filled = chunks().filter(|chunk| null_count(chunk) != Some(chunk.num_values() as u64));
        let spans: Option<Vec<_>> = filled.map(|chunk| bounds(chunk.statistics()?, data_type)).collect();
        let widest = spans.into_iter().flatten().reduce(|(low, high), (next_low, next_high)| {
            (if next_low < low { next_low } else { low }, if next_high > high { next_high } else { high })
        });
        if let Some((low, high)) = widest {
            lower.insert(id, low);
            upper.insert(id, high);
        }
    }
    builder.column_sizes(sizes).value_counts(values).null_value_counts(nulls).lower_bounds(lower).upper_bounds(upper);
}

fn bounds(statistics: &Statistics, data_type: &PrimitiveType) -> Option<(Datum, Datum)> {
    let datum = |bytes: &[u8]| {
        let mut bytes = bytes.to_vec();
        // Parquet keeps short decimals as little-endian integers, and Iceberg wants all of them big-endian.
        if matches!(
            (data_type, statistics),
            (PrimitiveType::Decimal { .. }, Statistics::Int32(_) | Statistics::Int64(_))
        ) {
            bytes.reverse();
        }
        Datum::try_from_bytes(&bytes, data_type.clone()).ok().filter(|datum| !datum.is_nan())
    };
    Some((datum(statistics.min_bytes_opt()?)?, datum(statistics.max_bytes_opt()?)?))
}

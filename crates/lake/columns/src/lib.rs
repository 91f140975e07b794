//! The inner loops of ingest, compaction and joins. Internal to ziplake: nothing here is a stable API.
//!
//! A zip replaces a few rows in every page of the open versions, and a compaction writes them all again. The `parquet`
//! crate does both a value at a time, with a level for each; here, columns of numbers, booleans and text go a page at
//! a time. The pages are Parquet's plainest (version 1, plain or with a dictionary). Footers, all other types and
//! codecs, and other engines' files are left to the `parquet` crate.

mod bounds;
mod copy;
mod decode;
mod dictionary;
mod encode;
mod gather;
mod page;
mod picked;
mod pieces;
mod runs;
#[cfg(test)]
mod tests;
mod value;
mod writer;

use std::sync::LazyLock;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, TimeUnit};
pub use decode::Flat;
pub use encode::Chunk;
pub use gather::gather;
use parquet::basic::Compression;
pub use writer::Writer;

/// The memory that a batch's own rows take, even if it is a slice of larger arrays.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    let bytes =
        |column: &ArrayRef| column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size());
    batch.columns().iter().map(bytes).sum()
}

/// `ZIPLAKE_PAGE_CODEC=parquet` leaves every page to the `parquet` crate. Each reads what the other wrote.
static IS_SWITCHED_OFF: LazyLock<bool> =
    LazyLock::new(|| std::env::var("ZIPLAKE_PAGE_CODEC").is_ok_and(|codec| codec.eq_ignore_ascii_case("parquet")));

/// Whether such a column is encoded and decoded here.
fn is_flat(data_type: &DataType, codec: Compression) -> bool {
    use DataType::*;
    let simple =
        matches!(data_type, Boolean | Int32 | Int64 | Float32 | Float64 | Date32 | Utf8 | Decimal128(..=18, _));
    let time = matches!(data_type, Timestamp(TimeUnit::Microsecond, _) | Time64(TimeUnit::Microsecond));
    let is_known = matches!(codec, Compression::UNCOMPRESSED | Compression::SNAPPY | Compression::ZSTD(_));
    (simple || time) && is_known && !*IS_SWITCHED_OFF
}

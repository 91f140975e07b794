//! Parquet data files and position-delete files.

mod batches;
mod checksums;
mod conform;
pub mod deletes;
mod layout;
mod metrics;
mod partitioned;
mod reader;
mod writer;

use arrow::array::{ArrayRef, RecordBatch};

pub use batches::Batches;
pub use conform::conform;
pub use layout::{Layout, OPEN_CODEC, Role, target_size};
pub use partitioned::TableWriter;
pub use reader::{ParquetFile, Spans};
pub use writer::Encoded;

/// How many columns of so many rows are worth handing to another thread.
pub fn columns_per_task(rows: usize) -> usize {
    1 + 20_000 / rows.max(1)
}

/// The memory that a batch's own rows take, even if it is a slice of larger arrays.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    let bytes =
        |column: &ArrayRef| column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size());
    batch.columns().iter().map(bytes).sum()
}

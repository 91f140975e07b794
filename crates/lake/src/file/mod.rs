//! Parquet data files and position-delete files.

mod conform;
pub mod deletes;
mod metrics;
mod partitioned;
mod reader;
mod writer;

use arrow::array::RecordBatch;

pub use conform::conform;
pub use partitioned::TableWriter;
pub use reader::{Batches, ParquetFile, Spans};
pub use writer::{Layout, Role, target_size};

/// The memory that a batch's own rows take, even if it is a slice of larger arrays.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    let bytes = |column: &arrow::array::ArrayRef| {
        column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size())
    };
    batch.columns().iter().map(bytes).sum()
}

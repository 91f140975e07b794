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

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use rayon::prelude::*;

use crate::Result;

pub use batches::Batches;
pub use conform::conform;
pub use layout::{Layout, OPEN_CODEC, Role, target_size};
pub use partitioned::TableWriter;
pub use reader::{ParquetFile, Spans};
pub use writer::Encoded;

/// Fewer cells than this are not worth handing to another thread.
const PARALLEL_CELLS: usize = 20_000;

/// Some rows of each column, on all cores. A null row gives nulls.
pub fn take_rows(columns: &[ArrayRef], rows: &UInt32Array) -> Result<Vec<ArrayRef>> {
    let columns = columns.par_iter().with_min_len(1 + PARALLEL_CELLS / rows.len().max(1)).with_max_len(1);
    columns.map(|column| Ok(take(column, rows, None)?)).collect()
}

/// The memory that a batch's own rows take, even if it is a slice of larger arrays.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    let bytes =
        |column: &ArrayRef| column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size());
    batch.columns().iter().map(bytes).sum()
}

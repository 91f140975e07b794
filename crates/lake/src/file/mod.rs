//! Parquet data files, position-delete files and deletion vectors.

mod batches;
mod checksums;
mod conform;
pub mod deletes;
mod in_memory;
mod layout;
pub mod lineage;
mod metrics;
mod partitioned;
mod reader;
mod staged_deletes;
pub mod vector;
mod writer;

pub use batches::Batches;
pub use conform::{conform, conform_batch};
pub use in_memory::in_memory;
pub use layout::{Layout, OPEN_CODEC, Role, compaction_packs_tighter, target_size};
pub use partitioned::TableWriter;
pub use reader::{FOOTER_READ, ParquetFile, Spans};
pub use staged_deletes::stage_deletes;
pub use writer::Encoded;
pub use ziplake_columns::{batch_bytes, gather};

/// How many columns of so many rows are worth handing to another thread.
pub fn columns_per_task(rows: usize) -> usize {
    1 + 20_000 / rows.max(1)
}

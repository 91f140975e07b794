//! What must hold for any bytes, a module for each of our parsers. A check panics where it does not.
//!
//! The fuzz targets feed these with coverage as their guide, and `cargo test` feeds them the seeds. `filters.rs` is not
//! among these modules, so that the engine's tests need not build DataFusion.

pub mod changes;
mod exact;
pub mod manifests;
pub mod pages;
pub mod parquet;
pub mod records;
pub mod rejects;
pub mod sidecars;
pub mod tables;
pub mod values;
pub mod vectors;

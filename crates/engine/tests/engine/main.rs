//! The crate's API, through real files.
#![allow(clippy::unwrap_used)]

mod bulk;
mod commit_times;
mod comparisons;
mod copies;
mod costs;
mod damage;
mod dropped_columns;
mod dumps;
mod erasures;
mod faults;
mod guessed_types;
mod history;
mod iceberg_v3;
mod imports;
mod known_at;
mod log_store;
mod lookup_costs;
mod maintenance;
mod masks;
mod model;
mod model_order;
mod model_reads;
mod namespaces;
mod order;
mod owner;
mod property;
mod rejects;
mod released;
mod reservations;
mod salvage;
mod schema;
mod shop;
mod simulated_source;
mod simulation;
mod source_renames;
mod sources;
mod streams;
mod table_renames;

/// The command's allocator. The simulation spends a fifth of its time in the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

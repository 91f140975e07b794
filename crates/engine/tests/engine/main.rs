//! The crate's API, through real files.
#![allow(clippy::unwrap_used)]

mod bulk;
mod commit_times;
mod comparisons;
mod costs;
mod damage;
mod dumps;
mod faults;
mod guessed_types;
mod history;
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
mod released;
mod reservations;
mod schema;
mod shop;
mod simulated_source;
mod simulation;
mod source_renames;
mod sources;
mod streams;
mod table_renames;

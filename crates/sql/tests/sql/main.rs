//! SQL against real tables in a temporary folder.
#![allow(clippy::unwrap_used)]

mod conditions;
mod dialect;
mod fuzz_seeds;
mod guards;
mod indexes;
mod joins;
mod prepared;
mod pushdown;
mod shop;
mod sources;
mod tables;

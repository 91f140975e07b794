//! SQL against real tables in a temporary folder.
#![allow(clippy::unwrap_used)]

mod fuzz_seeds;
mod indexes;

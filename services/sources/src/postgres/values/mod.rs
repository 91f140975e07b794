//! PostgreSQL's values as Arrow arrays.
//!
//! The log spells every value as text. A snapshot has numbers, times and the like in binary, and all else as the same
//! text. A type that Iceberg lacks is stored as that text, so that every value is kept exactly.

mod arrays;
mod builder;
mod kind;
mod numbers;
mod times;

pub(super) use builder::{Builder, Unfit};
pub(super) use kind::{Kind, TypeFacts, Types};

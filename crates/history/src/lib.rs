//! The rule: history as a pure function of the events received. No I/O, no clock, no Iceberg.
//!
//! Internal to ziplake; its API may change in any release.

mod cells;
pub mod dumps;
pub mod event;
mod fold;
mod keys;
mod rules;
mod search;
mod table_wide;
mod timeline;
pub mod version;

pub use cells::Cells;
pub use fold::{Cut, Difference, Fold, Retention, Scope, Tally};
pub use keys::Keys;
pub use rules::{Grain, Instant, OnDelete, Order, Rollover, Rules};
pub use table_wide::{Stamp, TableWide};

pub type Result<T> = std::result::Result<T, arrow::error::ArrowError>;

//! `get`, `history`, `scan`, `diff` and `join`: the commands that give rows.

mod diff;
mod join;
mod key;
mod scan;
mod shared;

pub use diff::Diff;
pub use join::Join;
pub use key::{Get, History};
pub use scan::Scan;

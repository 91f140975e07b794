//! Every setting of a table, read from its properties, with its default.

mod check;
mod compaction;
mod expiry;
mod indexes;
mod maintenance;
mod sort;

pub use check::{check, check_spelling};
pub use compaction::{Compaction, Trigger};
pub use expiry::{Expiry, STREAM_READERS_TIME_MS};
pub use indexes::IndexSettings;
pub use maintenance::{Settings, ZipTiming, max_deleted};
pub use sort::{MOST_DIMENSIONS, Sort};

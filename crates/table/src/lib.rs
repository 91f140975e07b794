//! A zipper table: what it is ([`Zipper`]), its settings, one state of its files ([`View`]), and the caches over them.
//!
//! Internal to ziplake; its API may change in any release.

pub mod bounds;
mod erasure;
mod file;
mod key_pages;
mod known_at;
mod memo;
mod origin;
mod pending;
pub mod property;
pub mod reachable;
mod reader;
mod row_blocks;
mod row_cache;
pub mod settings;
pub mod sidecar;
mod source_record;
mod tail;
pub mod trash;
mod unflushed;
mod view;
mod zipper;

pub use erasure::{ERASE_FOLDER, Erasure};
pub use file::TableFile;
pub use key_pages::KeyPages;
pub use known_at::Later;
pub use origin::{Origin, origins, with_origin, with_origins};
pub use pending::{PendingEvents, Run};
pub use reader::{Counters, Reader, ranges};
pub use row_cache::{FileRows, RowCache};
pub use settings::{
    Compaction, Expiry, IndexSettings, MOST_DIMENSIONS, Settings, Sort, Trigger, ZipTiming, max_deleted,
};
pub use sidecar::sidecar_path;
pub use source_record::{PARKED, SOURCE_SUFFIX, SourceRecord};
pub use tail::Tail;
pub use unflushed::{StoredEvents, Unflushed};
pub use view::{Backlog, View};
pub use zipper::{LOG_SUFFIX, REJECTS_SUFFIX, Side, Validity, ZipPosition, Zipper, zipper_name};

//! Writing a zipper table: creating and altering it, appending events to its log, and zipping them into its history.
//!
//! Internal to ziplake; its API may change in any release.

mod alter;
mod ambiguities;
mod append;
mod attempt;
mod checkpoint;
mod choices;
mod column_settings;
mod definition;
mod destination;
mod dump_guard;
mod erase;
mod first_load;
mod foreign_commits;
mod give_way;
mod guesses;
mod import;
mod ingest;
mod key_changes;
mod layout;
mod moves;
pub mod namespace;
mod rebuild;
mod rejects;
mod renamed;
mod request;
mod retry;
mod retype;
mod rewrite_log;
mod source_renames;
mod staged;
mod taken;
mod types;
mod writer;
mod zip;

pub use alter::{Alter, alter, drop_table};
pub use append::{append, decode};
pub use attempt::Appended;
pub use checkpoint::{Checkpoint, source_position};
pub use choices::Choices;
pub use destination::{create, warnings};
pub use erase::{Erased, erase};
pub use foreign_commits::record_foreign_commits;
pub use import::{Ends, Import, Overlaps, import};
pub use ingest::ingest;
pub use moves::Moves;
pub use rebuild::{rebuild, without_history};
pub use rejects::{REJECT_REASON, REJECT_RECORD, read_rejects, rejects_in, rejects_schema};
pub use request::{Progress, Request, input_error};
pub use retry::with_fresh_view;
pub use source_renames::rename_source_columns;
pub use writer::{SortingWriter, merge, table_writer};
pub use zip::{Zipped, definition_lags, zip};
pub use ziplake_formats::type_name;

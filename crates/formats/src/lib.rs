//! Bytes to Arrow events, a module per format. Internal to ziplake: nothing here is a stable API.
//!
//! An input is cut into parts that are read in parallel (`parts`). A format's module turns each record into changes
//! (`change`), which go to one of two consumers: [`survey`] works out the columns that they need, and [`decode`]
//! builds batches of a table's columns. Both judge a value by the same code (`value`), so that what the one
//! proposes, the other can fill. Parquet and Arrow bypass the changes and move whole columns.

mod batch;
mod batches;
mod binary;
mod change;
mod columns_seen;
mod decode;
mod error;
mod findings;
mod format;
mod image;
mod input;
mod letter_case;
mod limits;
mod logged;
mod mask;
mod message;
mod names;
mod need;
mod needs;
mod omits;
mod options;
mod parts;
mod placeholder;
mod plain_rows;
mod preview;
mod reject_context;
mod reject_keys;
mod selection;
mod share;
mod spill;
mod split;
mod stored_reject;
mod survey;
mod tally;
mod target;
mod text;
mod unnamed;
mod value;
mod warnings;

pub use batches::Batches;
pub use binary::{Reference, WriterSchema};
pub use columns_seen::{ColumnsSeen, Replacement};
pub use decode::{Decoded, decode};
pub use error::{Error, some_of};
pub use findings::Reject;
pub use format::messages::{Route, Routes, has_deleting_tombstone, route, source_table};
pub use input::Input;
pub use logged::{LoggedChange, LoggedChanges, LoggedColumns, logged_width};
pub use mask::{HashKey, Masks, hash_keys};
pub use message::{CONTEXT, Message, Messages};
pub use needs::SourceTable;
pub use options::{BinaryFormat, Format, Options};
pub use plain_rows::{PlainRows, first_line};
pub use reject_keys::KeyColumn;
pub use selection::matches_pattern;
pub use split::{TableShare, split_by_table};
pub use stored_reject::{Replay, StoredReject, replays};
pub use survey::survey;
pub use target::Target;
pub use text::named_encoding;
pub use value::convert::{convert, instants, parse_values};
pub use value::guess::{Guess, map_leaves};
pub use value::infinity::Infinity;
pub use value::time::{DateOrder, parse_date, parse_time, zone_named};
pub use value::types::{parse_columns, parse_type, type_name};
pub use warnings::Warnings;

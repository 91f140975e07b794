//! Quarantine: the table `TABLE__rejects`, which keeps each bad record with its place, its reason and how it was read.

mod quarantine;
mod replay;
mod stored;

pub(crate) use self::quarantine::Rejects;
pub use self::replay::{Replayed, replay};
pub(crate) use self::stored::{CONTEXT, REASON, RECORD, rows_of};
pub use self::stored::{clear, count, read_rejects, rejects_in, rejects_schema, staging, writer};

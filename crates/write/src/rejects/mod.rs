//! Quarantine: the table `TABLE__rejects`, which keeps each bad record with its place, its reason and how it was read.

mod quarantine;
mod replay;
mod stored;

use ziplake_formats::KeyColumn;
use ziplake_table::Zipper;

pub(crate) use self::quarantine::Rejects;
pub use self::replay::{Replayed, replay};
pub(crate) use self::stored::{CONTEXT, REASON, RECORD, rows_of};
pub use self::stored::{clear, count, read_rejects, rejects_in, rejects_schema, staging, writer};

/// The key's columns with their former names, by which a bad record's key is read.
pub(crate) fn key_with_aliases(zipper: &Zipper) -> Vec<KeyColumn> {
    let aliases = zipper.aliases();
    let column = |&column: &usize| {
        let field = zipper.source[column].clone();
        let former = aliases.iter().filter(|(_, column)| *column == field.name()).map(|(alias, _)| alias);
        KeyColumn { names: former.chain([field.name()]).cloned().collect(), field }
    };
    zipper.rules.key.iter().map(column).collect()
}

//! Quarantine: the table `TABLE__rejects`, which keeps each bad record with its place, its reason and how it was read.

mod quarantine;
mod replay;
mod stored;

pub(crate) use self::quarantine::Rejects;
pub use self::replay::{Replayed, replay};
pub(crate) use self::stored::{CONTEXT, REASON, RECORD, rows_of};
pub use self::stored::{clear, count, read_rejects, rejects_in, rejects_schema, staging, writer};

/// What it takes to read a bad record's key.
pub(crate) fn key_columns(zipper: &ziplake_table::Zipper) -> Vec<ziplake_formats::KeyColumn> {
    let aliases = zipper.aliases();
    let column = |&column: &usize| {
        let field = zipper.source[column].clone();
        let former = aliases.iter().filter(|(_, column)| *column == field.name()).map(|(alias, _)| alias);
        ziplake_formats::KeyColumn { names: former.chain([field.name()]).cloned().collect(), field }
    };
    zipper.rules.key.iter().map(column).collect()
}

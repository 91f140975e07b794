//! The indexes that a table asks for.

use ziplake_history::Keys;
use ziplake_index::Kind;
use ziplake_lake::{Error, Result};

use crate::property::{self, INDEX_AUTO, INDEX_BITMAP, INDEX_BLOOM};
use crate::zipper::Zipper;

/// The column of the history that `property` names, which must have values that can be compared.
pub(super) fn ordered_column(zipper: &Zipper, property: &str, name: &str) -> Result<usize> {
    let column = zipper.column(name).map_err(|why| Error::Invalid(format!("{property}: {why}")))?;
    match Keys::can_encode(zipper.versions.field(column).data_type()) {
        true => Ok(column),
        false => Err(Error::Invalid(format!("{property} cannot name {name:?}: it is a struct, a list or a map"))),
    }
}

pub struct IndexSettings {
    /// Columns of the history, each with the kind of index that a property gives it.
    pub named: Vec<(usize, Kind)>,
    /// Whether queries can earn a column an index.
    pub automatic: bool,
}

impl IndexSettings {
    pub fn of(zipper: &Zipper) -> Result<IndexSettings> {
        let mut named = Vec::new();
        for (list, kind) in [(INDEX_BLOOM, Kind::Bloom), (INDEX_BITMAP, Kind::Bitmap)] {
            for name in property::list(zipper.column_settings().text(list)) {
                named.push((ordered_column(zipper, list, name)?, kind));
            }
        }
        Ok(IndexSettings { named, automatic: zipper.history.property(INDEX_AUTO)?.unwrap_or(true) })
    }
}

//! Which of an input's columns are masked.

use super::key::HashKey;
use crate::letter_case::same;

/// What DMS puts before a column's name to name its old value.
pub(crate) const BEFORE_IMAGE: &str = "BI_";

/// The masked columns of an input, under every name that it may have for them.
#[derive(Debug, Clone, Default)]
pub struct Masks {
    /// A survey proposes no column for these. Decoding passes over those that the target excludes.
    pub excluded: Vec<String>,
    pub hashed: Vec<String>,
    /// Masked in other tables of the same stream. They are only kept out of bad records, which may be of any table.
    pub of_other_tables: Vec<String>,
    /// A survey needs none.
    pub key: Option<HashKey>,
}

impl Masks {
    /// Whether an input's text may be quoted and kept as it is.
    pub fn is_empty(&self) -> bool {
        self.excluded.is_empty() && self.hashed.is_empty() && self.of_other_tables.is_empty()
    }

    pub fn excludes(&self, column: &str) -> bool {
        is_listed(&self.excluded, column)
    }

    pub fn hashes(&self, column: &str) -> bool {
        is_listed(&self.hashed, column)
    }

    pub fn covers(&self, column: &str) -> bool {
        self.excludes(column) || self.hashes(column)
    }

    pub(crate) fn redacts(&self, column: &str) -> bool {
        self.covers(column) || is_listed(&self.of_other_tables, column)
    }
}

/// The column in which DMS sends the old values of a listed one counts as listed too.
pub(crate) fn is_listed(names: &[String], column: &str) -> bool {
    let is_old_value_of = |name: &str| column.strip_prefix(BEFORE_IMAGE).is_some_and(|column| same(column, name));
    names.iter().any(|name| same(name, column) || is_old_value_of(name))
}

//! Which tables a caller may read and write, and which of their columns are hidden from it.

use std::collections::HashSet;

use arrow::array::RecordBatch;
use itertools::Itertools;
use serde::Serialize;
use ziplake_formats::matches_pattern;
use ziplake_history::event::is_source_id;
use ziplake_lake::Table;
pub use ziplake_table::zipper_name;
use ziplake_table::{Zipper, property};

const EVERYTHING: &str = "*";

/// Lists of patterns, in which `*` stands for any text.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Access {
    /// Of `namespace.table`.
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// Of `namespace.table.column`, in any letter case.
    pub hide: Vec<String>,
}

/// The source's columns that a caller must not see, by their places, which are the same in the history and the log.
#[derive(Debug, Clone, Default)]
pub struct Hidden(Vec<usize>);

/// An entry of [`Access::hide`] names a table and none of its columns. What it was meant to hide cannot be told, so
/// nothing of that table may be shown.
#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "this token hides {0}, which is not a column; it cannot read that table until the server's configuration is fixed"
)]
pub struct UnknownHiddenColumn(String);

impl Access {
    pub fn to_everything() -> Access {
        Access { write: vec![EVERYTHING.to_owned()], ..Access::to_read_everything() }
    }

    pub fn to_read_everything() -> Access {
        Access { read: vec![EVERYTHING.to_owned()], ..Access::default() }
    }

    pub fn reads_everything(&self) -> bool {
        self.hide.is_empty() && self.may_read(EVERYTHING)
    }

    pub fn writes_everything(&self) -> bool {
        self.may_write(EVERYTHING)
    }

    /// `table` is a full name, or `namespace.*` for all the tables that a namespace can have.
    pub fn may_read(&self, table: &str) -> bool {
        self.read.iter().any(|pattern| matches_pattern(pattern, table))
    }

    /// As [`Access::may_read`].
    pub fn may_write(&self, table: &str) -> bool {
        self.write.iter().any(|pattern| matches_pattern(pattern, table))
    }

    /// Whether it may read some of the tables that a namespace can have.
    pub fn may_read_in(&self, namespace: &str) -> bool {
        let own_part =
            |pattern: &'_ String| pattern.rsplit_once('.').map_or(pattern.clone(), |(own, _)| own.to_owned());
        self.read.iter().any(|pattern| matches_pattern(&own_part(pattern), namespace))
    }

    /// The entries of `hide` that are about a table of this name.
    pub fn hiding_in(&self, table: &str) -> impl Iterator<Item = String> {
        let table = table.to_lowercase();
        let is_about =
            move |entry: &String| entry.match_indices('.').any(|(dot, _)| matches_pattern(&entry[..dot], &table));
        self.hide.iter().map(|entry| entry.to_lowercase()).filter(is_about)
    }

    /// Whether an entry of `hide` names a column that this log has, or had.
    pub fn is_column(entry: &str, log: &Table) -> bool {
        let (entry, columns) = (entry.to_lowercase(), namesakes(log).into_iter().flatten().collect_vec());
        let mut names = names_of(log).into_iter().cartesian_product(&columns);
        names.any(|(table, column)| matches_pattern(&entry, &format!("{}.{column}", table.to_lowercase())))
    }

    /// Whether text that may quote any value of the table, such as a bad record, must be kept from the caller.
    pub fn hides_text_of(&self, log: &Table) -> bool {
        !self.hide.is_empty() && names_of(log).iter().any(|name| self.hiding_in(name).next().is_some())
    }

    pub fn hidden(&self, zipper: &Zipper) -> Result<Hidden, UnknownHiddenColumn> {
        if self.hide.is_empty() {
            return Ok(Hidden::default());
        }
        let names = self.hidden_names(&zipper.log)?;
        Ok(Hidden(zipper.source.iter().positions(|field| names.contains(&field.name().to_lowercase())).collect()))
    }

    /// Whether any of the columns of a log, or of a plain Iceberg table, is hidden.
    pub fn hides_columns_of(&self, table: &Table) -> Result<bool, UnknownHiddenColumn> {
        let (names, schema) = (self.hidden_names(table)?, table.metadata.current_schema());
        Ok(schema.as_struct().fields().iter().any(|field| names.contains(&field.name.to_lowercase())))
    }

    /// In lower case. Renaming a column or its table must not uncover it, so every name that either has had counts.
    fn hidden_names(&self, log: &Table) -> Result<HashSet<String>, UnknownHiddenColumn> {
        let (namesakes, mut hidden) = (namesakes(log), HashSet::new());
        for table in names_of(log) {
            let prefix = format!("{}.", table.to_lowercase());
            for entry in self.hiding_in(&table) {
                let is_named = |column: &&String| matches_pattern(&entry, &format!("{prefix}{column}"));
                let named = namesakes.iter().flatten().filter(is_named).cloned().collect_vec();
                if named.is_empty() && !entry.contains('*') {
                    return Err(UnknownHiddenColumn(entry));
                }
                hidden.extend(named);
            }
        }
        // A change of type gives a column a new id, so its names may be linked through several ids.
        while let Some(linked) = namesakes.iter().find(|names| !names.is_disjoint(&hidden) && !names.is_subset(&hidden))
        {
            hidden.extend(linked.iter().cloned());
        }
        Ok(hidden)
    }
}

/// The table's name, and those that it had before.
fn names_of(log: &Table) -> Vec<String> {
    let former = property::list(log.text(property::FORMER_NAMES)).map(str::to_owned);
    former.chain([zipper_name(&log.name).to_string()]).collect()
}

/// Sets of names, in lower case, that have stood for one column.
fn namesakes(log: &Table) -> Vec<HashSet<String>> {
    let is_log = log.text(property::KEY).is_some();
    let fields = log.metadata.schemas_iter().flat_map(|schema| schema.as_struct().fields());
    let fields = fields.filter(|field| !is_log || is_source_id(field.id));
    let by_id = fields.map(|field| (field.id, field.name.to_lowercase())).into_grouping_map().collect::<HashSet<_>>();
    let aliases = log.metadata.properties().iter().filter_map(|(name, column)| {
        Some(HashSet::from([name.strip_prefix(property::ALIAS)?.to_lowercase(), column.to_lowercase()]))
    });
    let excluded = property::list(log.text(property::EXCLUDE_COLUMNS)).map(|name| HashSet::from([name.to_lowercase()]));
    by_id.into_values().chain(aliases).chain(excluded).collect()
}

impl Hidden {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, column: usize) -> bool {
        self.0.contains(&column)
    }

    /// Versions or events without these columns.
    pub fn remove_from(&self, mut rows: RecordBatch) -> RecordBatch {
        for &column in self.0.iter().rev() {
            rows.remove_column(column);
        }
        rows
    }
}

//! Which of a database's tables a source takes, what they are called here, and under which rules.
//!
//! A table's pattern is `TABLE` or `SCHEMA.TABLE`, and a column's is `COLUMN`, or a table's pattern, a dot and `COLUMN`.
//! In each part, `*` stands for any text.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use ziplake_engine::Ingest;
use ziplake_engine::source::{full_name, matches_pattern};

use crate::database::describe::SourceTable;
use crate::database::options::Options;

/// PostgreSQL's default schema, whose tables go to the source's own namespace.
const DEFAULT_SCHEMA: &str = "public";

/// What the source calls a table, or once did.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SourceName {
    pub schema: Option<String>,
    pub table: String,
}

impl SourceName {
    pub fn of<T>(table: &SourceTable<T>) -> SourceName {
        SourceName { schema: table.schema.clone(), table: table.name.clone() }
    }
}

pub(crate) struct Selection<'a> {
    options: &'a Options,
    /// The source's rules, for all its tables.
    common: Ingest,
    namespace: String,
    /// Set if the source has one table, and not a namespace.
    only_table: Option<String>,
    patterns: Vec<String>,
    folds_case: bool,
}

/// What the configuration says of one table.
#[derive(Clone)]
pub(crate) struct TableSettings {
    /// `namespace.table`, which may not be a valid name.
    pub name: String,
    /// Without the rules that name columns.
    pub options: Ingest,
    /// The key that overrides the table's own, and the one for a table that has none.
    key: Vec<String>,
    fallback_key: Vec<String>,
    pub untracked: ColumnPatterns,
    pub excluded: ColumnPatterns,
    pub hashed: ColumnPatterns,
    pub unmasked: ColumnPatterns,
    pub text_dates: ColumnPatterns,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ColumnPatterns(pub Vec<String>);

impl ColumnPatterns {
    pub fn matches(&self, column: &str) -> bool {
        self.0.iter().any(|pattern| matches_pattern(&pattern.to_lowercase(), &column.to_lowercase()))
    }
}

impl TableSettings {
    /// As the source spells its columns. Empty if it has none.
    pub fn key_of<T>(&self, table: &SourceTable<T>) -> Result<Vec<String>, String> {
        let column = |given: &String| {
            let renamed = self.options.rename.iter().find(|(_, stored)| stored == given);
            let name = renamed.map_or(given, |(source, _)| source).to_lowercase();
            let found = table.columns.iter().find(|column| column.name.to_lowercase() == name);
            found
                .map(|column| column.name.clone())
                .ok_or_else(|| format!("it has no column {given}, which `key` names"))
        };
        match (&self.key[..], &table.key[..]) {
            ([], []) => Ok(self.fallback_key.iter().map(column).try_collect().unwrap_or_default()),
            ([], own) => Ok(own.to_vec()),
            (configured, _) => configured.iter().map(column).collect(),
        }
    }
}

impl<'a> Selection<'a> {
    /// `target` is `namespace.table` or `namespace.*`.
    pub fn new(options: &'a Options, target: &str, common: Ingest, folds_case: bool) -> Selection<'a> {
        let (namespace, bare) = target.rsplit_once('.').unwrap_or(("default", target));
        Selection {
            options,
            common,
            namespace: namespace.to_owned(),
            only_table: (bare != "*").then(|| target.to_owned()),
            patterns: options.tables.clone().unwrap_or_else(|| vec![bare.to_owned()]),
            folds_case,
        }
    }

    /// Whether the configuration names the tables to take.
    pub fn lists_tables(&self) -> bool {
        self.options.tables.is_some() || self.only_table.is_some()
    }

    fn matches(&self, pattern: &str, name: &SourceName) -> bool {
        let matches_part = |pattern: &str, part: &str| match self.folds_case {
            true => matches_pattern(&pattern.to_lowercase(), &part.to_lowercase()),
            false => matches_pattern(pattern, part),
        };
        match (pattern.split_once('.'), &name.schema) {
            (Some((schema, table)), Some(own)) if matches_part(schema, own) && matches_part(table, &name.table) => true,
            _ => matches_part(pattern, &name.table),
        }
    }

    /// None if the table is not taken. It goes by its present name, and by `former` ones, so that a rename neither
    /// drops it from the selection nor frees it from its rules.
    pub fn settings(&self, name: &SourceName, former: &[SourceName]) -> Option<TableSettings> {
        let is_named = |pattern: &str| former.iter().chain([name]).any(|name| self.matches(pattern, name));
        let is_excluded = self.options.exclude.iter().any(|pattern| self.matches(pattern, name));
        if is_excluded || !self.patterns.iter().any(|pattern| is_named(pattern)) {
            return None;
        }
        let mut options = self.common.clone();
        let own_columns = |patterns: Option<Vec<String>>| {
            let own = patterns.into_iter().flatten().filter_map(|pattern| match pattern.rsplit_once('.') {
                Some((table, column)) => is_named(table).then(|| column.to_owned()),
                None => Some(pattern),
            });
            ColumnPatterns(own.collect())
        };
        let common_key = std::mem::take(&mut options.rules.key);
        let mut settings = TableSettings {
            name: self.only_table.clone().unwrap_or_else(|| format!("{}.{}", self.namespace_of(name), name.table)),
            key: if self.only_table.is_some() { common_key.clone() } else { Vec::new() },
            fallback_key: common_key,
            untracked: own_columns(options.rules.untracked.take()),
            excluded: own_columns(options.rules.exclude_columns.take()),
            hashed: own_columns(options.rules.hash_columns.take()),
            unmasked: own_columns(Some(self.options.unmasked_columns.clone())),
            text_dates: own_columns(Some(self.options.text_dates.clone())),
            options,
        };
        // A section for many tables comes first, so that one table's own has the last word.
        let sections = self.options.table_rules.iter().filter(|(pattern, _)| is_named(pattern));
        for (_, rules) in sections.sorted_by_key(|(pattern, _)| !pattern.contains('*')) {
            rules.apply_to(&mut settings.options);
            settings.key = rules.key.clone().unwrap_or(settings.key);
            settings.untracked.0.extend_from_slice(&rules.untracked);
            settings.excluded.0.extend_from_slice(&rules.exclude_columns);
            settings.hashed.0.extend_from_slice(&rules.hash_columns);
            if let Some(given) = &rules.name {
                settings.name =
                    if given.contains('.') { given.clone() } else { format!("{}.{given}", self.namespace_of(name)) };
            }
        }
        Some(settings)
    }

    fn namespace_of(&self, name: &SourceName) -> String {
        match name.schema.as_deref() {
            None | Some(DEFAULT_SCHEMA) => self.namespace.clone(),
            Some(schema) => format!("{}_{schema}", self.namespace),
        }
    }

    /// Adds the patterns that match something in `catalog` to `matched`, and says what is wrong with the others.
    ///
    /// A pattern that has once matched is no mistake, though its table or column has since been renamed or dropped.
    pub fn check<T>(&self, catalog: &[Arc<SourceTable<T>>], matched: &mut BTreeSet<String>) -> Vec<String> {
        let names = catalog.iter().map(|table| SourceName::of(table)).collect_vec();
        let has_table = |pattern: &str| names.iter().any(|name| self.matches(pattern, name));
        let has_column = |pattern: &str| {
            let (table, column) = pattern.rsplit_once('.').unwrap_or(("*", pattern));
            let column = ColumnPatterns(vec![column.to_owned()]);
            let mut tables = catalog.iter().zip(&names).filter(|(_, name)| self.matches(table, name));
            tables.any(|(table, _)| table.columns.iter().any(|own| column.matches(&own.name)))
        };
        let mut mistakes = Vec::new();
        let mut require = |option: &str, pattern: &str, is_found: bool, complaint: &str| {
            let entry = format!("{option} {pattern}");
            if is_found {
                matched.insert(entry);
            } else if !matched.contains(&entry) {
                mistakes.push(format!("`{option}` has {pattern}, {complaint}"));
            }
        };

        let may_be_unmatched = |pattern: &str| pattern.contains('*') && self.options.allows_unmatched_wildcards;
        let no_table = "which matches no table that the user may read";
        for pattern in self.patterns.iter().filter(|pattern| *pattern != "*" && !may_be_unmatched(pattern)) {
            require("tables", pattern, has_table(pattern), no_table);
        }
        for pattern in &self.options.exclude {
            // The working copies of tools such as gh-ost come and go.
            let is_for_working_copies = pattern.starts_with('_') && pattern.contains('*');
            if pattern.contains('.') && !has_table(pattern) && has_column(pattern) {
                require("exclude", pattern, false, "which is a column; list it under `exclude-columns`");
            } else if !is_for_working_copies && !may_be_unmatched(pattern) {
                require("exclude", pattern, has_table(pattern), no_table);
            }
        }
        let rules = &self.common.rules;
        let common = [&rules.untracked, &rules.exclude_columns, &rules.hash_columns];
        let mut columns = common.map(|patterns| patterns.clone().unwrap_or_default());
        for (table, rules) in &self.options.table_rules {
            require("tables", table, has_table(table), no_table);
            for (all, own) in columns.iter_mut().zip([&rules.untracked, &rules.exclude_columns, &rules.hash_columns]) {
                all.extend(own.iter().filter(|_| has_table(table)).map(|column| format!("{table}.{column}")));
            }
        }
        for (option, patterns) in ["untracked", "exclude-columns", "hash-columns"].into_iter().zip(columns) {
            patterns
                .iter()
                .for_each(|pattern| require(option, pattern, has_column(pattern), "which matches no column"));
        }
        for pattern in &self.options.text_dates {
            require("text-dates", pattern, has_column(pattern), "which matches no column");
        }
        mistakes
    }

    /// What [`Selection::check`] notes when all patterns for tables match. One that may mean a column is left out.
    pub fn table_patterns_as_matched(&self) -> BTreeSet<String> {
        let excluded = self.options.exclude.iter().filter(|pattern| !pattern.contains('.'));
        let tables = self.patterns.iter().map(|pattern| format!("tables {pattern}"));
        tables.chain(excluded.map(|pattern| format!("exclude {pattern}"))).collect()
    }
}

/// Why a source's table cannot be stored under the name that it would get.
pub(crate) fn name_obstacle<T>(table: &SourceTable<T>, settings: &TableSettings) -> Option<String> {
    let has_dot = table.name.contains('.') && settings.name.ends_with(&table.name);
    let cause = if has_dot {
        "a table's name cannot hold a dot".to_owned()
    } else {
        full_name(&settings.name).err()?.to_string()
    };
    Some(format!("{cause}; give it a `name` in its own section of the configuration, or exclude it"))
}

#[cfg(test)]
mod tests;

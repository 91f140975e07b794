//! The stored table that a source's table goes to: its rules, its types, and the commit that adds to it.

use std::collections::{BTreeMap, HashMap};

use arrow::datatypes::{DataType, Field};
use itertools::Itertools;
use ziplake_engine::source::{self, Checkpoint, type_name};
use ziplake_engine::{Alter, ErrorKind, Ingest, View};

use super::describe::{Column, SourceTable};
use super::selection::{ColumnPatterns, TableSettings};
use super::spool::Spool;
use super::types::common_type;
use crate::{Error, Feed, Result};

#[derive(Clone)]
pub(crate) struct Destination {
    pub(super) settings: TableSettings,
    /// As the source names its columns, like all names here.
    pub key: Vec<String>,
    /// Of the columns that the table has been seen to have.
    types: HashMap<String, DataType>,
    /// The columns of dates and timestamps that are configured to be stored as text.
    text_dates: Vec<String>,
}

impl Destination {
    pub(super) fn new(settings: TableSettings, key: Vec<String>) -> Destination {
        Destination { settings, key, types: HashMap::new(), text_dates: Vec::new() }
    }

    pub(super) fn of<T>(source: &SourceTable<T>, settings: TableSettings, key: Vec<String>) -> Destination {
        let has_dates = |column: &&Column| match &column.data_type {
            DataType::List(element) => element.data_type().is_temporal(),
            data_type => data_type.is_temporal(),
        };
        let dates = source.columns.iter().filter(has_dates).map(|column| &column.name);
        let text_dates = dates.filter(|name| settings.text_dates.matches(name)).cloned().collect();
        Destination { text_dates, ..Destination::new(settings, key) }
    }

    /// The same stored table under the latest settings.
    pub(super) fn update(&mut self, latest: Destination) {
        (self.settings, self.key, self.text_dates) = (latest.settings, latest.key, latest.text_dates);
    }

    /// After columns have been renamed, the types are no longer under the right names.
    pub(super) fn rename_types(&mut self, renames: &[(String, String)]) {
        let moved = renames.iter().map(|(old, new)| (new, self.types.remove(old))).collect_vec();
        for (new, data_type) in moved {
            self.types.remove(new);
            self.types.extend(data_type.map(|data_type| (new.clone(), data_type)));
        }
    }

    pub fn name(&self) -> &str {
        &self.settings.name
    }

    /// Such a column is not even asked of the database, where that can be helped.
    pub fn excludes(&self, column: &str) -> bool {
        self.settings.excluded.matches(column)
    }

    /// A column's name in the letter case in which it is known.
    pub(super) fn spelling_of(&self, column: String) -> String {
        let mut known = self.key.iter().chain(self.types.keys());
        known.find(|name| name.to_lowercase() == column.to_lowercase()).cloned().unwrap_or(column)
    }

    pub(super) fn has_types(&self) -> bool {
        !self.types.is_empty()
    }

    /// Its values must be stored nowhere in the clear.
    pub fn hides(&self, column: &str) -> bool {
        self.excludes(column) || self.settings.hashed.matches(column)
    }

    pub fn stored_type(&self, column: &str) -> Option<&DataType> {
        self.types.get(column)
    }

    /// Whether a column's values are wanted as the database spells them, whatever its type is there.
    pub fn wants_text(&self, column: &str) -> bool {
        self.stored_type(column) == Some(&DataType::Utf8)
            || self.settings.hashed.matches(column)
            || self.text_dates.iter().any(|name| name == column)
    }

    /// A column that is configured to be text, and is still stored as a date.
    pub(super) fn date_to_become_text(&self) -> Option<&String> {
        self.text_dates.iter().find(|name| self.stored_type(name).is_some_and(|stored| *stored != DataType::Utf8))
    }

    /// Those of a table's columns that are stored.
    pub(super) fn columns_of<T>(&self, table: &SourceTable<T>) -> Vec<Column> {
        let as_stored = |column: &Column| {
            let can_be_key = !column.data_type.is_floating() && !column.data_type.is_nested();
            let is_text = self.key.contains(&column.name) && !can_be_key || self.text_dates.contains(&column.name);
            Column {
                name: column.name.clone(),
                data_type: if is_text { DataType::Utf8 } else { column.data_type.clone() },
            }
        };
        table.columns.iter().filter(|column| !self.excludes(&column.name)).map(as_stored).collect()
    }

    /// None if the table does not exist.
    pub(super) fn view(&self, feed: &Feed) -> Result<Option<View>> {
        match feed.warehouse().table(self.name()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            table => Ok(Some(table.map_err(Error::of_commit)?.last_view())),
        }
    }

    /// Looks up the stored types of these columns.
    pub(super) fn learn_types<'a>(&mut self, view: &View, columns: impl Iterator<Item = &'a str>) {
        for name in columns {
            let stored = source::stored_column(view, name);
            self.types.extend(stored.map(|field| (name.to_owned(), field.data_type().clone())));
        }
    }

    /// The types to which [`Destination::widen`] would change the stored columns.
    pub(super) fn wider_types<'a>(
        &mut self,
        feed: &Feed,
        new: impl Iterator<Item = &'a Field>,
    ) -> Result<BTreeMap<String, DataType>> {
        let new = new.filter(|field| !self.settings.hashed.matches(field.name())).collect_vec();
        if self.needed_types(&new).is_empty() && new.iter().all(|field| self.types.contains_key(field.name())) {
            return Ok(BTreeMap::new());
        }
        let Some(view) = self.view(feed)? else { return Ok(BTreeMap::new()) };
        self.learn_types(&view, new.iter().map(|field| field.name().as_str()));
        Ok(self.needed_types(&new))
    }

    /// Gives the table's columns the types that hold both what they have and the new values.
    pub(super) fn widen<'a>(&mut self, feed: &Feed, new: impl Iterator<Item = &'a Field>) -> Result<()> {
        for (column, needed) in &self.wider_types(feed, new)? {
            let mut change = Alter::default();
            change.retype.push((column.clone(), type_name(needed)));
            tracing::info!(table = self.name(), "the column {column} becomes {}", type_name(needed));
            feed.warehouse().table(self.name()).and_then(|table| table.alter(&change)).map_err(Error::of_commit)?;
            self.types.insert(column.clone(), needed.clone());
        }
        Ok(())
    }

    /// The stored columns that cannot hold the new values, each with a type that can.
    fn needed_types(&self, new: &[&Field]) -> BTreeMap<String, DataType> {
        let mut needed = BTreeMap::new();
        for field in new {
            let Some(so_far) = needed.get(field.name()).or(self.types.get(field.name())) else { continue };
            let common = common_type(so_far, field.data_type());
            if type_name(&common) != type_name(so_far) {
                needed.insert(field.name().clone(), common);
            }
        }
        needed
    }

    /// For a table that has these columns, or has had them.
    pub(super) fn options(&self, columns: &[String]) -> Ingest {
        let (mut options, settings) = (self.settings.options.clone(), &self.settings);
        let matching =
            |patterns: &ColumnPatterns| columns.iter().filter(|column| patterns.matches(column)).cloned().collect_vec();
        let has_column = |name: &str| columns.iter().any(|column| column.eq_ignore_ascii_case(name));
        options.rename.retain(|(source, _)| has_column(source));
        options.rules.key.clone_from(&self.key);
        // A rule then applies to the columns that the table has or gains, and no name is missed when a column is gone.
        options.of_namespace_stream = true;
        // No batch has them, but the table refuses the rule if it has stored one of them before.
        let excluded = settings.excluded.0.iter().filter(|name| !name.contains('*')).cloned().collect_vec();
        options.rules.exclude_columns = Some(excluded).filter(|excluded| !excluded.is_empty());
        options.rules.hash_columns = Some(matching(&settings.hashed)).filter(|hashed| !hashed.is_empty());
        if !self.has_types() {
            let untracked = matching(&settings.untracked).into_iter().filter(|column| !self.key.contains(column));
            options.rules.untracked = Some(untracked.collect_vec()).filter(|untracked| !untracked.is_empty());
        }
        options
    }

    /// Commits the changes and the checkpoint together. The table must have been widened for them.
    pub(super) fn append(&mut self, feed: &Feed, spool: Spool, checkpoint: Checkpoint) -> Result<()> {
        let columns = spool.columns().map(|field| field.name().clone()).unique().collect_vec();
        let options = self.options(&columns);
        feed.commit(self.name(), &spool.into_inputs(self.name()), &options, checkpoint)?;
        if columns.iter().any(|column| !self.types.contains_key(column))
            && let Some(view) = self.view(feed)?
        {
            self.learn_types(&view, columns.iter().map(String::as_str));
        }
        Ok(())
    }
}

//! All of a source's tables, as the reader of its log sees them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use arrow::array::RecordBatch;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::mask_watch::MaskWatch;
use super::position::Position;
use super::spool::Spool;
use super::standing::Standing;
use super::table::Table;
use crate::{Feed, Result};

pub(crate) struct Tables<'a, P, T> {
    feed: &'a Feed<'a>,
    pub(super) all: Vec<Table<P, T>>,
    /// For each id in the log, the place in `all` of the table that takes its changes.
    routes: HashMap<String, usize>,
    /// Whether the present transaction may also be in a snapshot that has been loaded.
    pub overlaps_snapshot: bool,
    /// Set when the log shows something that the catalog had not.
    pub is_catalog_outdated: bool,
    /// How much has been spooled since the last commit.
    pub(super) spooled_bytes: usize,
}

impl<'a, P: Position, T: Serialize + DeserializeOwned> Tables<'a, P, T> {
    pub(super) fn new(feed: &'a Feed<'a>, all: Vec<Table<P, T>>) -> Self {
        let (routes, spooled_bytes) = (HashMap::new(), 0);
        let mut tables =
            Tables { feed, all, routes, overlaps_snapshot: false, is_catalog_outdated: true, spooled_bytes };
        tables.route();
        tables
    }

    /// To be called whenever a table has come, gone, or begun to take changes.
    pub(super) fn route(&mut self) {
        let following = self.all.iter().enumerate().filter(|(_, table)| table.standing.takes_changes());
        self.routes = following.filter_map(|(place, table)| Some((table.state.as_ref()?.id.clone(), place))).collect();
    }

    /// The table that takes the changes of the source's table `id`.
    pub fn following(&mut self, id: &str) -> Option<&mut Table<P, T>> {
        self.all.get_mut(*self.routes.get(id)?).filter(|table| table.standing.takes_changes())
    }

    /// As [`Tables::following`], unless the table has the transaction already.
    pub fn taking(&mut self, id: &str, transaction: &P::Transaction) -> Option<&mut Table<P, T>> {
        self.following(id)
            .filter(|table| table.state.as_ref().is_some_and(|state| !state.taken.includes_transaction(transaction)))
    }

    /// Adds a batch of logged changes to the spool of the table that follows `id`.
    pub fn push(&mut self, id: &str, batch: RecordBatch) -> Result<()> {
        // Changes that a snapshot shows already would look like second rows.
        let (feed, may_repeat) = (self.feed, self.overlaps_snapshot);
        self.spooled_bytes += batch.get_array_memory_size();
        let Some(table) = self.following(id) else { return Ok(()) };
        if !may_repeat && !table.is_loading() {
            table.count_rows(feed)?;
        }
        table.push(batch)
    }

    pub fn push_truncate(&mut self, id: &str, time: i64, position: i128) -> Result<()> {
        self.spooled_bytes += 1;
        self.following(id).map_or(Ok(()), |table| table.push_truncate(time, position))
    }

    /// From a time and a position on, a table has just the rows in `spool`, which come after those.
    pub fn replace_rows(&mut self, id: &str, spool: Spool, time: i64, position: i128) -> Result<()> {
        self.push_truncate(id, time, position)?;
        if let Some(table) = self.following(id) {
            table.spool.extend(spool);
        }
        Ok(())
    }

    pub fn followed_ids(&self) -> Vec<String> {
        self.routes.keys().cloned().collect()
    }

    /// Lets go of the dropped tables whose last changes have been committed.
    pub(super) fn forget_closed(&mut self) {
        if self.all.iter().any(|table| table.is_closing) {
            self.all.retain(|table| !table.is_closing);
            self.route();
        }
    }

    pub(super) fn named(&mut self, name: &str) -> Option<&mut Table<P, T>> {
        self.all.iter_mut().find(|table| table.name() == name)
    }

    /// What a checkpoint with the `saved` standings must learn before the tables commit.
    pub(super) fn amendments(&self, saved: &BTreeMap<String, Standing>) -> Vec<(String, Standing)> {
        let amendment = |table: &Table<P, T>| {
            let listed = saved.get(table.name());
            let under_former_name = || saved.get(&table.state.as_ref()?.stored_as);
            let needed = listed.or_else(under_former_name)?.before_commit_as(&table.standing);
            (listed != Some(&needed)).then(|| (table.name().to_owned(), needed))
        };
        self.all.iter().filter_map(amendment).collect()
    }

    pub(super) fn masks(&self) -> BTreeMap<String, MaskWatch> {
        let watched = self.all.iter().filter(|table| !table.masks.is_empty());
        watched.map(|table| (table.name().to_owned(), table.masks.clone())).collect()
    }

    /// Those that are parked for a cause that the catalog does not show.
    pub(super) fn failed(&self) -> BTreeSet<String> {
        let has_failed = |table: &&Table<P, T>| matches!(table.standing, Standing::Parked(_)) && !table.has_obstacle;
        self.all.iter().filter(has_failed).map(|table| table.name().to_owned()).collect()
    }

    pub(super) fn excluded_columns(&self) -> BTreeMap<String, Vec<String>> {
        let of_table = |table: &Table<P, T>| {
            let names = table.source.as_ref()?.columns.iter().map(|column| &column.name);
            let excluded = Vec::from_iter(names.filter(|name| table.destination.excludes(name)).cloned());
            (!excluded.is_empty()).then(|| (table.name().to_owned(), excluded))
        };
        self.all.iter().filter_map(of_table).collect()
    }

    pub(super) fn standings(&self) -> impl Iterator<Item = (&str, &Standing)> {
        self.all.iter().map(|table| (table.name(), &table.standing))
    }
}

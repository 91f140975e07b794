//! A source's one checkpoint: where to go on in the log, and how each table stands there.
//!
//! It commits after the tables, and only then may the database discard its log. So every table that takes changes
//! has all of them up to the checkpoint, whether or not it has committed lately. What a table's commit would hide from
//! a later run is stored before it: that the table must be read again, and that it has another name.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use ziplake_engine::source::{self, SOURCE_SUFFIX, SourceRecord};

use super::clock::Clock;
use super::mask_watch::MaskWatch;
use super::position::Position;
use super::standing::Standing;
use crate::{Error, Feed, Result};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Progress<P> {
    /// The kind of database and its name, so that a mistyped URL cannot write over another database's history.
    pub database: String,
    pub position: P,
    pub clock: Clock<P>,
    /// Whether all tables are still being loaded, as one state of the database. The log waits for that.
    pub is_loading_all: bool,
    /// Set by `--detach`: the next run loads all tables again.
    pub is_detached: bool,
    /// By table. Those that are [`Standing::Following`] are stored beside this, as a list of names.
    pub standings: BTreeMap<String, Standing>,
    /// The configuration's patterns that have matched a table or a column.
    pub matched_patterns: BTreeSet<String>,
    /// By table, for those that have something to watch.
    #[serde(default)]
    pub masks: BTreeMap<String, MaskWatch>,
    /// The parked tables whose cause the catalog does not show, so that only another attempt can find it mended.
    #[serde(default)]
    pub failed: BTreeSet<String>,
    /// By table. It is stored beside this, for `status`.
    #[serde(skip)]
    pub excluded_columns: BTreeMap<String, Vec<String>>,
}

/// The checkpoint as it is stored.
pub(super) struct Checkpoint {
    /// The table that holds it.
    pub name: String,
    record: Option<SourceRecord>,
}

impl Checkpoint {
    pub fn read(feed: &Feed) -> Result<Checkpoint> {
        let namespace = feed.table().rsplit_once('.').map_or("default", |(namespace, _)| namespace);
        let name = format!("{namespace}.{}{SOURCE_SUFFIX}", feed.name());
        Ok(Checkpoint { record: source::record(feed.warehouse(), &name)?, name })
    }

    pub fn exists(&self) -> bool {
        self.record.is_some()
    }

    pub fn complete_through(&self) -> Option<i64> {
        self.record.as_ref()?.complete_through
    }

    /// None if the source is new.
    pub fn progress<P: Position>(&self, database: &str) -> Result<Option<Progress<P>>> {
        let Some(record) = &self.record else { return Ok(None) };
        let (source, followed) = (&record.source, record.progress["database"].as_str().unwrap_or_default());
        if followed != database {
            return Err(Error::Failed(format!(
                "the source {source} follows {followed}, not {database}; give this one another namespace"
            )));
        }
        let mut progress = Progress::deserialize(&record.progress)
            .map_err(|error| format!("cannot read the checkpoint in {}: {error}", self.name))?;
        progress.standings.extend(record.current.iter().map(|table| (table.clone(), Standing::Following)));
        progress.excluded_columns.clone_from(&record.excluded_columns);
        Ok(Some(progress))
    }

    /// Changes these tables' standings, and nothing else. It does nothing if there is no checkpoint yet.
    pub fn amend<P: Position>(&mut self, feed: &Feed, database: &str, standings: &[(String, Standing)]) -> Result<()> {
        let Some(mut progress) = self.progress::<P>(database)? else { return Ok(()) };
        progress.standings.extend(standings.iter().cloned());
        self.save(feed, progress, self.record.as_ref().and_then(|record| record.retained_bytes))
    }

    /// Fails with [`Error::Overtaken`] if another reader has committed one meanwhile.
    pub fn save<P: Position>(
        &mut self,
        feed: &Feed,
        mut progress: Progress<P>,
        retained_bytes: Option<u64>,
    ) -> Result<()> {
        let current = progress.standings.extract_if(.., |_, standing| *standing == Standing::Following);
        let describe = |standing: &Standing| match progress.is_detached {
            true => "detached; the next sync loads it again".to_owned(),
            false => standing.to_string(),
        };
        let record = SourceRecord {
            source: feed.name().to_owned(),
            position: progress.position.to_string(),
            complete_through: (!progress.is_loading_all).then(|| progress.clock.complete_through()),
            retained_bytes,
            current: current.map(|(table, _)| table).collect(),
            behind: progress.standings.iter().map(|(table, standing)| (table.clone(), describe(standing))).collect(),
            excluded_columns: progress.excluded_columns.clone(),
            progress: serde_json::to_value(&progress).map_err(|error| error.to_string())?,
        };
        source::save_record(feed.warehouse(), &self.name, self.record.as_ref(), &record).map_err(Error::of_commit)?;
        self.record = Some(record);
        Ok(())
    }
}

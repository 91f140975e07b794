//! One of a source's tables, while the source runs.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ziplake_engine::source::{self, Checkpoint, LoggedChange, Op};

use super::describe::SourceTable;
use super::destination::Destination;
use super::duplicates::RowCounts;
use super::mask_watch::MaskWatch;
use super::position::Position;
use super::selection::{ColumnPatterns, SourceName};
use super::spool::Spool;
use super::standing::{Reread, Standing};
use crate::warnings::Warnings;
use crate::{Error, Feed, Result};

/// A table that has failed is loaded again after a pause, which doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1800);

/// What a stored table keeps of its source, as the source's position in it. It commits with the table's events.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TableState<P, T> {
    /// The source's table whose changes it takes.
    pub id: String,
    /// What the source has called that table, the present name last.
    pub names: Vec<SourceName>,
    /// Its own name when it committed this, under which the source's checkpoint lists it.
    pub stored_as: String,
    pub key: Vec<String>,
    /// Columns that stay excluded or hashed, though they have been renamed away from the configured patterns.
    pub excluded: Vec<String>,
    pub hashed: Vec<String>,
    /// It has every transaction before this place.
    pub taken: P,
    /// Where the log last renamed its columns. It commits before the rest of that transaction does.
    pub columns_renamed_at: Option<P>,
    /// Where the log showed it being created, as long as the log alone has given it all its rows.
    pub adopted_at: Option<P>,
    pub definition: T,
}

pub(crate) struct Table<P, T> {
    pub destination: Destination,
    /// As the catalog last showed it. None if it has been dropped.
    pub source: Option<Arc<SourceTable<T>>>,
    /// None until its first load begins.
    pub(super) state: Option<TableState<P, T>>,
    /// The state as it is stored.
    pub(super) committed: Option<String>,
    pub(super) standing: Standing,
    /// Whether the catalog shows why it is parked. Other faults can only be tried again.
    pub(super) has_obstacle: bool,
    /// Whether its source is gone, and the next commit is its last.
    pub(super) is_closing: bool,
    pub(super) was_renamed: bool,
    pub(super) is_adopted: bool,
    /// It is not loaded again before then.
    pub(super) rests_until: Option<Instant>,
    pause: Duration,
    pub(super) spool: Spool,
    pub(super) masks: MaskWatch,
    row_counts: Option<RowCounts>,
    warnings: Warnings,
}

impl<P: Position, T: Serialize + DeserializeOwned> Table<P, T> {
    pub(super) fn new(feed: &Feed, destination: Destination) -> Table<P, T> {
        Table {
            destination,
            source: None,
            state: None,
            committed: None,
            standing: Standing::Waiting,
            has_obstacle: false,
            is_closing: false,
            was_renamed: false,
            is_adopted: false,
            rests_until: None,
            pause: FIRST_PAUSE,
            spool: Spool::default(),
            masks: MaskWatch::default(),
            row_counts: None,
            warnings: feed.warnings.clone(),
        }
    }

    pub fn name(&self) -> &str {
        self.destination.name()
    }

    /// The definition under which its changes are read.
    pub fn definition(&self) -> Option<&T> {
        self.state.as_ref().map(|state| &state.definition)
    }

    pub fn is_loading(&self) -> bool {
        matches!(self.standing, Standing::Loading(_))
    }

    /// Whether the source may hold two rows with its key. Its inserts and key changes then need their kinds.
    pub fn has_unenforced_key(&self) -> bool {
        self.source.as_ref().is_some_and(|source| !source.enforces(&self.destination.key))
    }

    /// Must be asked before rows are stored, with all the columns that the source's table had then.
    pub fn admit(&mut self, source_table: &str, columns: &[&str]) -> Result<()> {
        self.masks.admit(columns, &self.destination).map_err(|(column, doubt)| {
            Error::Refused(format!(
                "its column {column} {doubt}; list {source_table}.{column} under `exclude-columns` or `hash-columns`, or \
                 under `unmasked-columns` to store it in the clear"
            ))
        })
    }

    /// Whether it takes, or is to take, the source's table `id`.
    pub(super) fn is_for(&self, id: &str) -> bool {
        self.state.as_ref().is_some_and(|state| state.id == id)
            || self.source.as_ref().is_some_and(|source| source.id == id)
    }

    /// From here on it takes the changes of this table of the source.
    pub(super) fn follow_from(&mut self, source: &SourceTable<T>, position: &P)
    where
        T: Clone,
    {
        let before = self.state.take().filter(|state| state.id == source.id);
        let (mut names, excluded, hashed) =
            before.map(|state| (state.names, state.excluded, state.hashed)).unwrap_or_default();
        names.retain(|name| *name != SourceName::of(source));
        names.push(SourceName::of(source));
        let remembered = |known: Vec<String>, patterns: &ColumnPatterns| {
            let present = source.columns.iter().map(|column| column.name.clone()).filter(|name| patterns.matches(name));
            known.into_iter().chain(present).unique().collect()
        };
        let settings = &self.destination.settings;
        self.state = Some(TableState {
            id: source.id.clone(),
            names,
            stored_as: self.name().to_owned(),
            key: self.destination.key.clone(),
            excluded: remembered(excluded, &settings.excluded),
            hashed: remembered(hashed, &settings.hashed),
            taken: position.clone(),
            columns_renamed_at: None,
            adopted_at: None,
            definition: source.definition.clone(),
        });
    }

    /// It takes changes from `position` on without a load, as the log shows its source being created there.
    pub(super) fn adopt(&mut self, source: &SourceTable<T>, position: &P)
    where
        T: Clone,
    {
        // A kill came after its commit and before the checkpoint that would have listed it.
        let adopted_at =
            self.state.as_ref().filter(|state| state.id == source.id).and_then(|it| it.adopted_at.as_ref());
        let has_committed = adopted_at.is_some_and(|at| at.includes(position) && position.includes(at));
        if !has_committed {
            self.follow_from(source, position);
            self.state.iter_mut().for_each(|state| state.adopted_at = Some(position.clone()));
        }
        (self.standing, self.is_adopted) = (Standing::Following, !has_committed);
    }

    /// Whether its rows have just been renamed with it, and so need not be read under the new name.
    pub fn take_was_renamed(&mut self) -> bool {
        mem::take(&mut self.was_renamed)
    }

    /// Whether it has just begun to take changes without a load, and so needs the rows that it starts with.
    pub fn take_is_adopted(&mut self) -> bool {
        mem::take(&mut self.is_adopted)
    }

    /// Whether it is stored, or about to be. A table that the log shows being created is stored with its first batch.
    fn exists(&self) -> bool {
        self.committed.is_some() || !self.spool.is_empty() || self.destination.has_types()
    }

    pub(super) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if let Some(counts) = &mut self.row_counts {
            counts.push(&batch, &self.destination.key);
        }
        self.spool.push(batch)
    }

    pub(super) fn push_truncate(&mut self, time: i64, position: i128) -> Result<()> {
        if !self.exists() {
            return Ok(());
        }
        self.row_counts = None;
        self.spool.push_without_values(&[], &[LoggedChange::new(Op::Truncate, time, position)])
    }

    /// From here to the next commit, watches for a second row under one key.
    pub(super) fn count_rows(&mut self, feed: &Feed) -> Result<()> {
        if self.row_counts.is_none() && self.spool.is_empty() && self.has_unenforced_key() {
            self.row_counts = self.destination.view(feed)?.and_then(RowCounts::after);
        }
        Ok(())
    }

    pub fn mark_stale(&mut self, reread: Reread) {
        let is_known = |known: &Reread| known.covers(&reread);
        match &mut self.standing {
            Standing::Waiting | Standing::Parked(_) => return,
            Standing::Stale(known) if is_known(known) => return,
            Standing::Loading(load) if load.again.as_ref().is_some_and(is_known) => return,
            Standing::Loading(load) => load.again = Some(reread.clone()),
            standing => *standing = Standing::Stale(reread.clone()),
        }
        if reread.is_whole {
            self.rests_until = None;
            tracing::info!(table = self.destination.name(), "the table is read again, as {}", reread.reason);
        }
    }

    /// For a fault that only another attempt can show to be mended.
    pub fn park(&mut self, cause: String) {
        self.park_for(cause, false);
        self.rests_until = Some(Instant::now() + self.pause);
        self.pause = LONGEST_PAUSE.min(2 * self.pause);
    }

    /// Parks it if some work on it was refused. Any other failure is the whole source's.
    pub fn unless_refused<R>(&mut self, result: Result<R>) -> Result<Option<R>> {
        match result {
            Err(Error::Refused(cause)) => {
                self.park(cause);
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    pub(super) fn park_for(&mut self, cause: String, is_obstacle: bool) {
        let parked = Standing::Parked(cause);
        if self.standing != parked || self.has_obstacle != is_obstacle {
            self.warnings.give_once(format!("{} is {parked}", self.name()));
        }
        (self.standing, self.has_obstacle) = (parked, is_obstacle);
        (self.spool, self.row_counts) = (Spool::default(), None);
    }

    pub(super) fn is_resting_after_fault(&self) -> bool {
        matches!(self.standing, Standing::Parked(_)) && self.rests_until.is_some_and(|until| Instant::now() < until)
    }

    pub(super) fn note_loaded(&mut self, feed: &Feed) -> Result<()> {
        self.pause = FIRST_PAUSE;
        self.warnings.forget(&format!("{} is parked", self.name()));
        // The load may have made a column text.
        if let (Some(source), Some(view)) = (&self.source, self.destination.view(feed)?) {
            self.destination.learn_types(&view, source.columns.iter().map(|column| &column.name[..]));
        }
        Ok(())
    }

    /// The step from its stored state to its present one.
    pub(super) fn checkpoint(&mut self, feed: &Feed, record: &str) -> Result<Checkpoint> {
        if let Some(state) = &mut self.state {
            self.destination.name().clone_into(&mut state.stored_as);
            state.adopted_at.take_if(|_| self.standing != Standing::Following);
        }
        Ok(Checkpoint {
            source: feed.name().to_owned(),
            from: self.committed.clone(),
            to: serde_json::to_string(&self.state).map_err(|error| error.to_string())?,
            heartbeat: None,
            record: Some(record.to_owned()),
        })
    }

    /// Marks it as stale if its spool shows a need for that. The checkpoint must learn of it before the spool commits.
    pub(super) fn examine_spool(&mut self, feed: &Feed) -> Result<()> {
        let wider = self.destination.wider_types(feed, self.spool.columns());
        let wider = self.unless_refused(wider)?.unwrap_or_default();
        // Its old values will not be spelled as the database spells them.
        let to_text = wider.iter().find(|(_, needed)| **needed == DataType::Utf8);
        if let Some((column, _)) = to_text.filter(|_| !self.is_loading()) {
            self.mark_stale(Reread::whole(format!("the column {column} has become text")));
        }
        if self.row_counts.take().is_some_and(RowCounts::finish) {
            let key = self.destination.key.join(", ");
            tracing::warn!(table = self.name(), "two rows may have had the same key ({key}), and the history has one");
            self.mark_stale(Reread::whole("two rows may have had the same key"));
        }
        Ok(())
    }

    /// Commits its spool, as all that it gets before `position`. If the table refuses that, it is parked.
    pub(super) fn commit(&mut self, feed: &Feed, record: &str, position: &P, complete_through: i64) -> Result<()> {
        if !self.exists() {
            return Ok(());
        }
        self.state.iter_mut().for_each(|state| state.taken.advance_to(position));
        let heartbeat = (!self.is_loading()).then_some(complete_through);
        let checkpoint = Checkpoint { heartbeat, ..self.checkpoint(feed, record)? };
        let appended = self.append(feed, checkpoint);
        self.unless_refused(appended).map(drop)
    }

    /// Commits its state as it is.
    pub(super) fn commit_state(&mut self, feed: &Feed, record: &str) -> Result<()> {
        let checkpoint = self.checkpoint(feed, record)?;
        self.append(feed, checkpoint)
    }

    fn append(&mut self, feed: &Feed, checkpoint: Checkpoint) -> Result<()> {
        let (spool, state) = (mem::take(&mut self.spool), checkpoint.to.clone());
        self.destination.widen(feed, spool.columns())?;
        self.destination.append(feed, spool, checkpoint)?;
        self.committed = Some(state);
        Ok(())
    }
}

type StateAndText<P, T> = (Option<TableState<P, T>>, Option<String>);

/// A table's state, and the text that it is stored as. Both are None if it has taken nothing from this source.
pub(super) fn stored_state<P: Position, T: DeserializeOwned>(feed: &Feed, table: &str) -> Result<StateAndText<P, T>> {
    let text = source::positions(feed.warehouse(), table, feed.name())?.into_values().next();
    // A position that another kind of source left under this name is no state, and the table is loaded anew.
    Ok((text.as_ref().and_then(|text| serde_json::from_str(text).ok()), text))
}

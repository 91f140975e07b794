//! The fold: events and the stored versions in, the difference between those and the true history out.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::SchemaRef;

use crate::cells::{Cells, NULLS, Row};
use crate::event::{Events, source_width};
use crate::keys::key_text;
use crate::scope::{Retention, Scope};
use crate::state::State;
use crate::tally::Tally;
use crate::timeline::{Timeline, Version};
use crate::{Ambiguities, Keys, OnDelete, Result, Rollover, Rules, TableWide, version};

pub struct Difference {
    /// The rows of `stored` that the true history does not have.
    pub removed: Vec<u32>,
    /// The versions that `stored` lacks, by key and then by time.
    pub added: RecordBatch,
    pub tally: Tally,
    /// What was guessed about the pending events.
    pub ambiguities: Ambiguities,
}

pub struct Fold<'a> {
    pub rules: &'a Rules,
    /// Of a batch of versions.
    pub schema: &'a SchemaRef,
    pub table_wide: &'a TableWide,
    pub retention: &'a Retention,
    /// The time of the table's latest event, up to whose month versions roll over.
    pub latest: Option<i64>,
    /// The events with lower arrivals were zipped before. Only the [`Tally`] depends on it.
    pub pending_from: i64,
}

impl Fold<'_> {
    /// Folds the keys of `scope`, each from its cut.
    ///
    /// `events` must hold their events from the cut on, and `stored` their versions that end at or after it.
    /// Both may be in any order and hold more; `stored` may have further columns after its own.
    pub fn run(&self, events: &RecordBatch, stored: &RecordBatch, scope: Scope) -> Result<Difference> {
        let width = source_width(events.schema_ref());
        let cells = Cells::new(&events.columns()[..width], &stored.columns()[..width])?;
        let mut timeline =
            Timeline::new(self.rules, self.table_wide, self.pending_from, self.schema, Events::of(events)?, cells);
        let (starts, ends) = (version::instants(stored.column(width))?, version::instants(stored.column(width + 1))?);
        let flags = (self.rules.on_delete == OnDelete::Flag).then(|| stored.column(width + 2).as_boolean());
        let first_stored = events.num_rows() as Row;

        let mut by_key = [Groups::new(events, &self.rules.key)?, Groups::new(stored, &self.rules.key)?];
        let (mut removed, mut added, mut old, mut new) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut next_in_scope, mut ambiguities) = (0, Ambiguities::default());
        while let Some((key, [event_rows, stored_rows])) = Groups::next(&mut by_key) {
            let cut = match scope {
                Scope::All(_) if key.is_empty() => continue,
                Scope::All(cut) => cut,
                Scope::Keys(keys, cuts) => {
                    let rest = next_in_scope..keys.len();
                    next_in_scope =
                        rest.into_iter().find(|&at| Keys::compare(keys.get(at), key).is_ge()).unwrap_or(keys.len());
                    match cuts.get(next_in_scope) {
                        Some(&cut) if keys.get(next_in_scope) == key => cut,
                        _ => continue,
                    }
                }
            };
            old.clear();
            old.extend(stored_rows.iter().filter(|&&row| ends[row as usize] >= cut.instant).map(|&row| Version {
                state: State {
                    values: first_stored + row,
                    deleted: flags.is_some_and(|flags| flags.value(row as usize)),
                },
                from: starts[row as usize],
                to: ends[row as usize],
            }));
            old.sort_by_key(|version| version.from);
            timeline.run(event_rows, old.first().copied().filter(|first| first.from < cut.instant), cut);
            for &ambiguity in &timeline.sequence.ambiguities {
                ambiguities.add(ambiguity, 1, || match event_rows.first() {
                    Some(&row) => key_text(events, &self.rules.key, row),
                    None => key_text(stored, &self.rules.key, stored_rows[0]),
                });
            }
            self.finish(&timeline.versions, &mut timeline.key.cells, &mut new);
            self.compare(&old, &new, &mut timeline, |gone| removed.push(gone.state.values - first_stored), &mut added);
        }
        timeline.tally += timeline.sequence.tally;
        Ok(Difference { removed, added: self.batch(&added, &timeline.key.cells)?, tally: timeline.tally, ambiguities })
    }

    /// The last steps of the rule: month cuts, then retention.
    fn finish(&self, versions: &[Version], cells: &mut Cells, rows: &mut Vec<Version>) {
        rows.clear();
        let latest = self.latest.filter(|_| self.rules.rollover == Rollover::Monthly).map(|at| self.rules.instant(at));
        for &(mut version) in versions {
            while let Some(latest) = latest
                && let first = self.rules.next_month(version.from)
                && first < version.to
                && first <= latest
            {
                rows.push(Version { to: first, ..version });
                version.from = first;
            }
            rows.push(version);
        }
        rows.retain(|row| self.retention.versions.is_none_or(|horizon| row.to >= horizon));
        for row in rows {
            let expired = || self.retention.columns.iter().filter(|&&(_, horizon)| row.to < horizon);
            if expired().next().is_some() {
                row.state.values =
                    cells.patch(row.state.values, NULLS, |column| expired().any(|&(at, _)| at == column));
            }
        }
    }

    /// Walks two lists that are sorted by start, and keeps out of the difference what stands in both.
    fn compare(
        &self,
        old: &[Version],
        new: &[Version],
        timeline: &mut Timeline,
        mut remove: impl FnMut(&Version),
        added: &mut Vec<Version>,
    ) {
        let (cells, tally) = (&timeline.key.cells, &mut timeline.tally);
        let mut old = old.iter().peekable();
        for version in new {
            while let Some(gone) = old.next_if(|stored| stored.from < version.from) {
                tally.corrected += 1;
                remove(gone);
            }
            let stored = old.next_if(|stored| stored.from == version.from);
            let same_values = |stored: &Version| {
                stored.state.deleted == version.state.deleted
                    && cells.same(stored.state.values, version.state.values, 0..cells.width())
            };
            match stored.map(|stored| (same_values(stored), stored.to == version.to)) {
                Some((true, true)) => continue,
                Some((false, _)) => tally.corrected += 1,
                _ => {}
            }
            tally.opened += u64::from(stored.is_none());
            let open_end = self.rules.open_end();
            tally.closed += u64::from(version.to != open_end && stored.is_none_or(|stored| stored.to == open_end));
            stored.into_iter().for_each(&mut remove);
            added.push(*version);
        }
        tally.corrected += old.len() as u64;
        old.for_each(remove);
    }

    fn batch(&self, versions: &[Version], cells: &Cells) -> Result<RecordBatch> {
        let mut columns = cells.take(&versions.iter().map(|version| version.state.values).collect::<Vec<_>>())?;
        columns.push(version::column(versions.iter().map(|version| version.from).collect(), self.rules.grain));
        columns.push(version::column(versions.iter().map(|version| version.to).collect(), self.rules.grain));
        if self.rules.on_delete == OnDelete::Flag {
            columns
                .push(Arc::new(versions.iter().map(|version| Some(version.state.deleted)).collect::<BooleanArray>()));
        }
        RecordBatch::try_new(self.schema.clone(), columns)
    }
}

/// A batch's rows, grouped by key.
struct Groups {
    keys: Keys,
    order: Vec<Row>,
    done: usize,
}

impl Groups {
    fn new(batch: &RecordBatch, key: &[usize]) -> Result<Groups> {
        let keys = Keys::of(batch, key)?;
        Ok(Groups { order: keys.order(), keys, done: 0 })
    }

    fn key(&self, at: usize) -> Option<&[u8]> {
        self.order.get(at).map(|&row| self.keys.get(row as usize))
    }

    /// The smallest key that either side has left, and its rows on each.
    fn next(sides: &mut [Groups; 2]) -> Option<(&[u8], [&[Row]; 2])> {
        let starts = [sides[0].done, sides[1].done];
        let heads = (0..2).filter_map(|side| Some((side, sides[side].key(starts[side])?)));
        let (least, key) = heads.min_by(|a, b| Keys::compare(a.1, b.1))?;
        let ends = [0, 1].map(|side| {
            let same = |&at: &usize| sides[side].key(at).is_some_and(|other| Keys::compare(other, key).is_eq());
            starts[side] + (starts[side]..).take_while(same).count()
        });
        (sides[0].done, sides[1].done) = (ends[0], ends[1]);
        Some((sides[least].key(starts[least])?, [0, 1].map(|side| &sides[side].order[starts[side]..ends[side]])))
    }
}

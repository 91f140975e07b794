//! Gathers from both tables what the fold needs for some keys, and folds them in memory.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use itertools::Itertools;
use roaring::RoaringBitmap;
use ziplake_history::event::Events;
use ziplake_history::{Ambiguities, Cut, Difference, Fold, Keys, Order, Scope, Tally};
use ziplake_lake::Result;
use ziplake_table::{Later, Origin, Side, TableFile, View, origins};

use crate::fetch::{fetch_rows, probe};
use crate::later::{known_events, later_events};
use crate::pending::pending_events_of;
use crate::reach::widen_cuts;
use crate::tail::{cut_at, tail};

/// The difference in one range of keys.
pub struct Step {
    pub removed: Vec<Origin>,
    pub added: RecordBatch,
    pub tally: Tally,
    pub ambiguities: Ambiguities,
    /// How many events were folded.
    pub events: u64,
}

impl Step {
    /// Adds the rows that it removes to `rows`, which has those of each history file by the file's index.
    pub fn add_removed_to(&self, rows: &mut BTreeMap<u32, RoaringBitmap>) {
        for origin in &self.removed {
            rows.entry(origin.file).or_default().insert(origin.row);
        }
    }
}

/// Of one key's pending events, the least time and position.
#[derive(Clone, Copy)]
struct Earliest {
    time: i64,
    position: Option<i128>,
}

/// The difference for some keys, which are sorted and distinct. None if the tail does not bear on them.
pub(crate) fn refold_keys(view: &View, keys: &Keys) -> Result<Option<Step>> {
    if !view.needs_refold() {
        return Ok(None);
    }
    let (mut pending, everywhere) = (pending_events_of(view, keys)?, tail(view)?.everywhere);
    if everywhere.is_none() && view.known_time().is_some() {
        pending.extend(later_zipped_events_of(view, keys)?);
    }
    let events = || concat_batches(&view.zipper().events, &pending);
    match everywhere {
        Some(cut) => refold_from(view, events()?, keys, vec![cut; keys.len()], false).map(Some),
        None if pending.is_empty() => Ok(None),
        None => refold_events(view, events()?, false).map(Some),
    }
}

/// No batch is empty.
fn later_zipped_events_of(view: &View, keys: &Keys) -> Result<Vec<RecordBatch>> {
    let events = fetch_rows(view, &view.later_zipped().collect_vec(), keys, |_, _| true)?;
    events.iter().map(|events| later_events(view, events)).filter_ok(|events| events.num_rows() > 0).collect()
}

/// Whether a file may hold rows that a fold from `cut` needs.
#[inline]
pub(super) fn reaches(view: &View, file: &TableFile, cut: Cut) -> bool {
    match file.side {
        Side::History => file.span.1 >= cut.instant,
        Side::Log if view.later(file) == Later::All => false,
        Side::Log => cut.replay || view.zipper().rules.instant(file.span.1) >= cut.instant,
    }
}

/// Folds each key from its earliest event among `pending`, which holds all of its pending events, and its later
/// ones that are zipped. Only with `warn` are the ambiguities complete.
pub(super) fn refold_events(view: &View, pending: RecordBatch, warn: bool) -> Result<Step> {
    let (rules, table_wide) = (&view.zipper().rules, &tail(view)?.table_wide);
    if view.zipped().is_empty() && view.files(Side::History).is_empty() {
        let stored = RecordBatch::new_empty(view.read_schema(Side::History));
        return run_fold(view, &pending, &stored, Scope::All(view.zipper().deepest_cut()));
    }
    let (events, all_keys) = (Events::of(&pending)?, Keys::of(&pending, &rules.key)?);
    let order = all_keys.order();
    let groups = all_keys.groups(&order);
    let earliest = |rows: &[u32]| Earliest {
        time: rows.iter().map(|&row| events.times.value(row as usize)).min().unwrap_or(i64::MIN),
        position: rows.iter().map(|&row| events.position(row as usize)).min().flatten(),
    };
    let (keys, earliest): (Vec<_>, Vec<_>) = groups.map(|rows| (rows[0], earliest(rows))).unzip();
    let keys = all_keys.take(keys)?;
    let mut cuts = earliest.iter().map(|first| cut_at(view, table_wide, rules.instant(first.time))).collect_vec();
    if rules.late_events_replay() {
        deepen_late_keys(view, &keys, &earliest, &mut cuts)?;
    }
    refold_from(view, pending.clone(), &keys, cuts, warn)
}

/// Under the rules whose late events need a replay, gives the keys that may have one the deepest cut.
fn deepen_late_keys(view: &View, keys: &Keys, earliest: &[Earliest], cuts: &mut [Cut]) -> Result<()> {
    let (zipper, tail) = (view.zipper(), tail(view)?);
    let by_position = zipper.rules.order == Order::Position;
    let behind = |key: usize, time: i64, position: Option<i128>| {
        zipper.rules.instant(time) >= zipper.rules.instant(earliest[key].time)
            || by_position && position >= earliest[key].position
    };
    let truncates = tail.table_wide.truncates.iter().map(|truncate| (truncate.stamp.time, truncate.stamp.position));
    let last_truncate = truncates.reduce(|a, b| (a.0.max(b.0), a.1.max(b.1))).filter(|_| by_position);
    for (key, cut) in cuts.iter_mut().enumerate() {
        if tail.repeats || last_truncate.is_some_and(|(time, position)| behind(key, time, position)) {
            *cut = zipper.deepest_cut();
        }
    }
    for file in view.zipped() {
        let (time, position) = (file.span.1, file.highest_position());
        for (_, key) in probe(view, file, keys, |key| !cuts[key].replay && behind(key, time, position))? {
            cuts[key] = zipper.deepest_cut();
        }
    }
    Ok(())
}

/// Fetches the zipped events and the stored versions that reach the keys' cuts. For an event that is not late,
/// no zipped file does.
fn refold_from(view: &View, pending: RecordBatch, keys: &Keys, mut cuts: Vec<Cut>, warn: bool) -> Result<Step> {
    let fetch = |files: &[TableFile], cuts: &[Cut]| {
        let deepest = cuts.iter().copied().min_by_key(|cut| (!cut.replay, cut.instant));
        let files = files.iter().filter(|file| deepest.is_some_and(|cut| reaches(view, file, cut))).collect_vec();
        fetch_rows(view, &files, keys, |file, key| reaches(view, file, cuts[key]))
    };
    let events = concat_batches(&view.zipper().events, fetch(view.zipped(), &cuts)?.iter().chain([&pending]))?;
    let events = widen_cuts(view, events, keys, &mut cuts, warn)?;
    let stored = concat_batches(&view.read_schema(Side::History), &fetch(view.files(Side::History), &cuts)?)?;
    let step = run_fold(view, &events, &stored, Scope::Keys(keys, &cuts))?;
    Ok(Step { events: pending.num_rows() as u64, ..step })
}

/// Folds those of `events` that the view knows.
pub(super) fn run_fold(view: &View, events: &RecordBatch, stored: &RecordBatch, scope: Scope) -> Result<Step> {
    let (zipper, tail) = (view.zipper(), tail(view)?);
    let fold = Fold {
        rules: &zipper.rules,
        schema: &zipper.versions,
        table_wide: &tail.table_wide,
        retention: &zipper.retention,
        latest: tail.latest,
        pending_from: tail.pending_from,
    };
    let known = view.known_time().map(|_| known_events(view, events)).transpose()?;
    let Difference { removed, added, tally, ambiguities } =
        fold.run(known.as_ref().unwrap_or(events), stored, scope)?;
    let removed = removed.iter().map(|&row| row as usize).map(origins(stored)).collect();
    Ok(Step { removed, added, tally, ambiguities, events: events.num_rows() as u64 })
}

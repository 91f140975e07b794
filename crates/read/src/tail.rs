//! Works out what the pending events mean for the table as a whole, and what leaving out the later ones does.

use itertools::Itertools;
use rayon::prelude::*;
use ziplake_history::event::{Events, Op};
use ziplake_history::{Cut, Order, Rollover, TableWide};
use ziplake_lake::Result;
use ziplake_lake::file::Role;
use ziplake_table::{Later, Side, TableFile, Tail, View};

use crate::connector_files::instant_between_connector_files;
use crate::keyless::{must_read_keyless, read_keyless};
use crate::later::known_events;
use crate::stream::read_all;

/// Worked out once for each view.
pub(crate) fn tail(view: &View) -> Result<&Tail> {
    view.tail(|| read_tail(view))
}

fn read_tail(view: &View) -> Result<Tail> {
    let zipper = view.zipper();
    let (rules, before) = (&zipper.rules, zipper.position);
    // Few files need a read, and a lookup must not queue for the others behind a compaction's tasks.
    let unread = view.files(Side::Log).iter().filter(|file| must_read_keyless(view, file)).collect::<Vec<_>>();
    if !unread.is_empty() {
        view.reader.check_may_read()?;
    }
    unread.into_par_iter().try_for_each(|file| read_keyless(view, file).map(drop))?;
    let keyless = view.files(Side::Log).iter().map(|file| read_keyless(view, file)).collect::<Result<Vec<_>>>()?;
    let stored = || keyless.iter().flatten().map(|keyless| &keyless.events);
    let known: Vec<_> = stored().map(|events| known_events(view, events)).try_collect()?;
    let table_wide = TableWide::new(&known, rules.order)?;

    let mut touches_all_keys = stored().zip(&known).any(|(stored, known)| known.num_rows() < stored.num_rows());
    let mut retracts = false;
    for pending in keyless[view.zipped().len()..].iter().flatten() {
        let events = Events::of(&pending.events)?;
        touches_all_keys |= pending.events.num_rows() > 0;
        retracts |= (0..pending.events.num_rows()).any(|row| events.op(row) == Some(Op::Retract));
    }
    // Finding the latest known event may take a read, and only the cuts of a rollover depend on it.
    let may_lose_months = rules.rollover == Rollover::Monthly && view.needs_refold() && view.known_time().is_some();
    let latest = match retracts || may_lose_months {
        true => latest_among(view, &table_wide, view.files(Side::Log), None)?,
        false => latest_among(view, &table_wide, view.pending(), before.latest)?,
    };
    let [old_month, new_month] =
        [before.latest, latest].map(|time| time.map(|time| rules.next_month(rules.instant(time))));
    // With monthly rollover, the first event of a new month cuts every open version.
    let new_cuts = old_month.filter(|_| rules.rollover == Rollover::Monthly && old_month != new_month);
    let repeats = view.pending().iter().any(|file| !file.role.adds_events());

    let everywhere = if before.cursor == 0 && !view.files(Side::History).is_empty() {
        // No zip made this history, so nothing says which events it holds.
        Some(zipper.deepest_cut())
    } else if touches_all_keys || new_cuts.is_some() {
        // Every key is folded again from the first instant that can change, if the stored versions can seed that.
        let first = view.pending().iter().chain(view.later_zipped()).map(|file| file.span.0).min().unwrap_or(i64::MAX);
        let instant = [new_cuts, new_cuts.and(new_month)].into_iter().flatten().fold(rules.instant(first), i64::min);
        let needs_no_replay = |&instant: &i64| {
            let overlaps = view.zipped().iter().any(|file| file.span.1 >= rules.start_of(instant));
            !(rules.late_events_replay() && (overlaps || repeats || rules.order == Order::Position))
        };
        let instant = instant_between_connector_files(view, instant).filter(needs_no_replay);
        Some(instant.map_or(zipper.deepest_cut(), |instant| cut_at(view, &table_wide, instant)))
    } else {
        None
    };
    Ok(Tail { table_wide, latest, everywhere, pending_from: view.pending_from(), repeats })
}

/// A cut at `instant` if the stored history and the events from there suffice for one; otherwise the deepest.
#[inline]
pub(crate) fn cut_at(view: &View, table_wide: &TableWide, instant: i64) -> Cut {
    let zipper = view.zipper();
    let deepest = zipper.deepest_cut();
    let unseeded = instant < deepest.instant || instant < zipper.retention.whole_from();
    if unseeded || !table_wide.truncates.is_empty() && table_wide.needs_replay_from(zipper.rules.start_of(instant)) {
        return deepest;
    }
    Cut { instant, replay: false }
}

/// The time of the latest event, pending ones included. A view as known earlier works out only what a rollover
/// needs of it: its month, and whether it is before the frozen horizon.
pub fn latest_event(view: &View) -> Result<Option<i64>> {
    Ok(tail(view)?.latest)
}

pub fn table_wide(view: &View) -> Result<&TableWide> {
    Ok(&tail(view)?.table_wide)
}

/// The latest time among `latest` and the events of `files` that stand. Most files' manifest entries tell.
fn latest_among(
    view: &View,
    table_wide: &TableWide,
    files: &[TableFile],
    mut latest: Option<i64>,
) -> Result<Option<i64>> {
    let mut files: Vec<&TableFile> = files.iter().collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.span.1));
    for file in files {
        if Some(file.span.1) <= latest {
            break;
        }
        if file.role != Role::Foreign
            && view.later(file) == Later::None
            && !table_wide.retracts.iter().any(|retract| retract.window.contains(&file.span.1))
        {
            return Ok(Some(file.span.1));
        }
        if table_wide.retracts.is_empty() && has_known_event_in_last_month(view, file) {
            return Ok(latest.max(Some(file.span.0)));
        }
        for batch in read_all(view, file)? {
            let batch = batch?;
            let events = Events::of(&batch)?;
            let stands = |&row: &usize| {
                events.op(row) != Some(Op::Retract)
                    && !table_wide.voids(events.times.value(row), events.arrivals.value(row))
            };
            latest = latest.max((0..batch.num_rows()).filter(stands).map(|row| events.times.value(row)).max());
        }
    }
    Ok(latest)
}

/// Whether the manifest entry of a file with both known and later events shows that a known one is in the month of its
/// last event, and not frozen. That saves each lookup a read of the whole file.
fn has_known_event_in_last_month(view: &View, file: &TableFile) -> bool {
    let (zipper, (first, last)) = (view.zipper(), file.span);
    let month = |time| zipper.rules.next_month(zipper.rules.instant(time));
    let has_exact_bounds = file.role != Role::Foreign && file.live.deletes.is_empty();
    view.later(file) == Later::Some && has_exact_bounds && month(first) == month(last) && Some(first) >= zipper.frozen
}

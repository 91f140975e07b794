//! How far back in the log a refold must read for a connector's events; see [`ziplake_history::cut`].

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use itertools::Itertools;
use ziplake_history::cut::{Reach, Reaches};
use ziplake_history::event::Events;
use ziplake_history::{Cut, Keys, SNAPSHOT_WINDOW};
use ziplake_lake::Result;
use ziplake_table::{Side, TableFile, View};

use crate::connector_files::connector_files;
use crate::fetch::fetch_rows;
use crate::tail::{cut_at, tail};

/// Each round of reading may show that more is needed. After so many, the rest of the key's past is read at once.
const ROUNDS: usize = 4;

/// Moves the cuts of `keys` back as far as a connector's events require. `events` holds their events from each
/// cut on, and is returned with all that the new cuts need.
///
/// With `warn`, the cuts also take in what only a warning needs.
pub(crate) fn widen_cuts(
    view: &View,
    mut events: RecordBatch,
    keys: &Keys,
    cuts: &mut [Cut],
    warn: bool,
) -> Result<RecordBatch> {
    let (zipper, tail) = (view.zipper(), tail(view)?);
    let (rules, zipped) = (&zipper.rules, connector_files(view, view.zipped()));
    let Some(last_commit) = zipped.last().map(|file| file.live.sequence()) else { return Ok(events) };
    let last_files = zipped.iter().filter(|file| file.live.sequence() == last_commit);
    let last_zipped = last_files.filter_map(|file| Some((file.span.1, file.highest_position()?))).max();
    let last_zipped = last_zipped.filter(|_| warn);

    let start = |cut: &Cut| if cut.replay { i64::MIN } else { rules.start_of(cut.instant) };
    let earliest = cuts.iter().min_by_key(|cut| cut.instant).map_or(i64::MAX, start);
    let only_continues = |file: &&TableFile| {
        let falls = last_zipped.is_some_and(|(_, highest)| file.lowest_position() < highest);
        file.role.adds_events() && !file.may_have_snapshot_rows() && !falls
    };
    if zipped.iter().all(|file| file.span.1 < earliest)
        && connector_files(view, view.pending()).iter().all(only_continues)
    {
        return Ok(events);
    }

    let (mut read, all) = (cuts.iter().map(start).map(Reach::from_time).collect_vec(), view.zipped().iter());
    for round in 1.. {
        let pending_from = tail.pending_from;
        let reaches =
            Reaches { rules, table_wide: &tail.table_wide, events: Events::of(&events)?, pending_from, last_zipped };
        let (mut needed, found) = (read.clone(), Keys::of(&events, &rules.key)?);
        let (order, mut key) = (found.order(), 0);
        for rows in found.groups(&order) {
            key = keys.find(found.get(rows[0] as usize), key).start;
            if cuts.get(key).is_none_or(|cut| cut.replay) {
                continue;
            }
            let reach = reaches.widen(read[key], rows);
            cuts[key] = match reach.time == i64::MIN || round > ROUNDS && reach != read[key] {
                true => zipper.deepest_cut(),
                false => cut_at(view, &tail.table_wide, rules.instant(reach.time)),
            };
            needed[key] = Reach { time: start(&cuts[key]), ..reach };
        }
        let grown = (0..keys.len()).filter(|&key| needed[key] != read[key]).collect_vec();
        let is_new = |file: &TableFile, key: usize| is_within(file, needed[key]) && !is_within(file, read[key]);
        let files = all.clone().filter(|file| grown.iter().any(|&key| is_new(file, key))).collect_vec();
        let more = fetch_rows(view, &files, keys, is_new)?;
        if more.is_empty() {
            break;
        }
        (events, read) = (concat_batches(&zipper.events, more.iter().chain([&events]))?, needed);
    }
    Ok(events)
}

/// The log's files, pending ones too, without which the order of the events before `time` is not known.
pub fn files_before(view: &View, time: i64) -> Vec<&TableFile> {
    let (all, connectors) = (view.files(Side::Log), connector_files(view, view.files(Side::Log)));
    let last_arrival = connectors.iter().filter(|file| file.span.0 < time).map(|file| file.last_arrival()).max();
    let bears_on_them = |file: &&&TableFile| {
        Some(file.first_arrival()) <= last_arrival
            || last_arrival.is_some() && file.may_have_snapshot_rows() && file.span.0 < time + SNAPSHOT_WINDOW
    };
    let others = connectors.iter().filter(bears_on_them).map(|file| file.index).collect_vec();
    all.iter().filter(|file| file.span.0 < time || others.binary_search(&file.index).is_ok()).collect()
}

fn is_within(file: &TableFile, reach: Reach) -> bool {
    let is_higher = || reach.higher.is_some_and(|higher| higher.may_include(file.span.1, file.highest_position()));
    file.span.1 >= reach.time
        || (file.live.sequence() >= reach.commit || is_higher()) && file.may_have_connector_events()
}

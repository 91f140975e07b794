//! Goes on without the log's files that are lost or damaged, and says what that gives up.
//!
//! Events that were not zipped are gone. What the zipped ones made is still in the history, and is put back into the log
//! as events, so that the history stays a function of the log.

mod restate;

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use ziplake_lake::file::Role;
use ziplake_lake::{Change, Entry, Error, LiveFile, Result, Staging, TableName};
use ziplake_read::committed::commit_span;
use ziplake_read::{Extent, refold};
use ziplake_table::{Reader, Side, TableFile, View, property};
use ziplake_write::{Progress, log_store, next_generation, with_fresh_view, zip};

use crate::verify::{check_file, uncached};

/// A file of the log that is given up.
#[derive(Debug, Clone, Serialize)]
pub struct Loss {
    pub file: String,
    pub cause: String,
    pub events: u64,
    /// Whether the history has what its events made.
    pub zipped: bool,
    /// Bounds on its events' times, on the times of their commits, and on the key's first column.
    pub first_time: Option<DateTime<Utc>>,
    pub last_time: Option<DateTime<Utc>>,
    pub first_commit: Option<DateTime<Utc>>,
    pub last_commit: Option<DateTime<Utc>>,
    pub first_key: Option<String>,
    pub last_key: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Salvaged {
    pub table: String,
    pub files: Vec<Loss>,
    /// Events that are made from the history, in place of the zipped ones.
    pub restated_events: u64,
    /// Stored versions that the log then no longer gives, and those that it gives in their place.
    pub versions_removed: u64,
    pub versions_added: u64,
    /// Rows of the history's files that are lost too. Those that the lost events made cannot be put back.
    pub versions_unreadable: u64,
    /// False if this only says what would be.
    pub given_up: bool,
}

/// Changes nothing unless `give_up` is set.
pub fn salvage(reader: &Reader, name: &TableName, give_up: bool, progress: Option<&Progress>) -> Result<Salvaged> {
    let view = View::load(&uncached(reader, name)?, name)?;
    if give_up {
        log_store::flush(&view)?;
    }
    let report = with_fresh_view(&view, |view| salvage_once(view, give_up, progress))?;
    if report.given_up {
        let is_in_place = view.zipper().frozen.is_some() && report.versions_removed + report.versions_added > 0;
        let tell = |done, total| progress.iter().for_each(|tell| tell("zipping", done, total));
        zip(&view, if is_in_place { Extent::Everything } else { Extent::Pending }, &tell)?.log_warnings();
    }
    Ok(report)
}

fn salvage_once(view: &View, give_up: bool, progress: Option<&Progress>) -> Result<Salvaged> {
    let (lake, zipper) = (&view.reader.lake, view.zipper());
    progress.inspect(|tell| tell("reading the log", 0, 0));
    let lost = lost_files(view)?;
    let mut report = Salvaged {
        table: zipper.name().to_string(),
        files: lost.iter().map(|(file, cause)| describe(view, file, cause)).collect(),
        ..Salvaged::default()
    };
    if lost.is_empty() {
        return Ok(report);
    }
    let remove: HashSet<String> = lost.iter().map(|(file, _)| file.entry().path().to_owned()).collect();

    let (staging, mut restated) = (Staging::new(lake, &zipper.log), Vec::new());
    let (zipped_lost, sound): (Vec<_>, Vec<_>) =
        view.zipped().iter().partition(|file| remove.contains(file.entry().path()));
    if !zipped_lost.is_empty() {
        progress.inspect(|tell| tell("comparing with the history", 0, 0));
        let (history, unreadable) = sound_history(view)?;
        report.versions_unreadable = unreadable;
        let mut log = sound.iter().map(|file| file.live.clone()).collect_vec();
        let committed = zipped_lost.iter().map(|file| commit_span(view, file).1).max().filter(|&time| time > i64::MIN);
        restated = restate::versions_not_in(view, &history.with_log(log.clone()), &staging, committed)?;
        log.extend(restated.iter().map(|data| LiveFile { data: data.clone().into(), deletes: Vec::new() }));
        for step in refold(&history.with_log(log), Extent::Everything)? {
            let step = step?;
            report.versions_removed += step.removed.len() as u64;
            report.versions_added += step.added.num_rows() as u64;
        }
        report.restated_events = restated.iter().map(Entry::rows).sum();
    }
    if !give_up {
        return Ok(report);
    }

    let mut change = Change { add: restated, remove, ..Change::default() };
    // In the same commit, so that no kill leaves a history that its log does not give.
    if report.versions_removed + report.versions_added + report.versions_unreadable > 0 && zipper.frozen.is_none() {
        change.properties.extend([next_generation(zipper)?]);
    }
    staging.commit(|log| match log.text(property::GENERATION) == zipper.log.text(property::GENERATION) {
        true => Ok(change.clone()),
        false => Err(Error::Conflict(format!("{} was rebuilt or altered meanwhile", zipper.name()))),
    })?;
    Ok(Salvaged { given_up: true, ..report })
}

/// The history without its damaged files, and the number of their rows.
fn sound_history(view: &View) -> Result<(View, u64)> {
    let (mut sound, mut unreadable) = (Vec::new(), 0);
    for file in view.files(Side::History) {
        match check_file(view, file) {
            Ok(()) => sound.push(file.live.clone()),
            Err(error) if error.is_damage() && view.zipper().frozen.is_none() => {
                // One that has expired meanwhile is not lost. The work then starts again.
                if view.reader.lake.reload(&view.zipper().history)?.pointer != view.zipper().history.pointer {
                    return Err(Error::Conflict(format!("{} changed while it was read", view.zipper().name())));
                }
                unreadable += file.entry().rows();
            }
            Err(error) => return Err(error),
        }
    }
    Ok((view.with_history(sound), unreadable))
}

/// Each with the cause.
fn lost_files(view: &View) -> Result<Vec<(&TableFile, String)>> {
    let check = |file| match check_file(view, file) {
        Ok(()) => None,
        Err(error) if error.is_damage() => Some(Ok((file, error))),
        Err(error) => Some(Err(error)),
    };
    let damaged: Vec<(&TableFile, Error)> =
        view.files(Side::Log).par_iter().filter_map(check).collect::<Result<_>>()?;

    // One that was compacted and has expired meanwhile is not lost. The work then starts again.
    let now = view.reader.lake.files(&view.reader.lake.reload(&view.zipper().log)?)?;
    let live = now.by_path();
    if let Some((file, _)) = damaged.iter().find(|(file, _)| !live.contains_key(file.entry().path())) {
        return Err(Error::Conflict(format!("{} was compacted while it was read", file.entry().path())));
    }

    // What is left of a dump would delete the keys of its lost rows, and what is left of a replaced window their events.
    let has_keyless =
        |file: &TableFile| file.role == Role::Append && file.entry().nulls(view.zipper().key_ids[0]) > Some(0);
    let mut lost = damaged.into_iter().map(|(file, error)| (file, error.to_string())).collect_vec();
    for commit in view.pending().chunk_by(|one, other| one.live.sequence() == other.live.sequence()) {
        let is_lost = |file: &&TableFile| lost.iter().any(|(other, _)| other.index == file.index);
        let (gone, rest): (Vec<_>, Vec<_>) = commit.iter().partition(is_lost);
        if !gone.is_empty() && commit.iter().any(has_keyless) {
            let cause = "it is intact, but belongs to the same dump, truncate or replaced window as a lost file";
            lost.extend(rest.into_iter().map(|file| (file, cause.to_owned())));
        }
    }
    Ok(lost)
}

fn describe(view: &View, file: &TableFile, cause: &str) -> Loss {
    let (entry, key, commits) = (file.entry(), view.zipper().key_ids[0], commit_span(view, file));
    Loss {
        file: entry.path().to_owned(),
        cause: cause.to_owned(),
        events: entry.rows(),
        zipped: (file.index as usize) < view.zipped().len(),
        first_time: DateTime::from_timestamp_micros(file.span.0),
        last_time: DateTime::from_timestamp_micros(file.span.1),
        first_commit: DateTime::from_timestamp_micros(commits.0),
        last_commit: DateTime::from_timestamp_micros(commits.1),
        first_key: entry.file.lower_bounds().get(&key).map(ToString::to_string),
        last_key: entry.file.upper_bounds().get(&key).map(ToString::to_string),
    }
}

//! The second commit: the difference that the pending events make to the history, and how far the log is read.

use std::collections::BTreeMap;

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use chrono::{DateTime, SecondsFormat};
use rayon::prelude::*;
use roaring::RoaringBitmap;
use ziplake_history::{Ambiguities, Tally};
use ziplake_lake::file::{Role, stage_deletes};
use ziplake_lake::{Change, Entry, Error, Result, Staging, Table, restarted_as};
use ziplake_read::{Extent, latest_event, refold, skipped_events};
use ziplake_sort::pipelined;
use ziplake_table::{Side, TableFile, View, ZipPosition, Zipper, origins, property};

use crate::first_load::{LoadedGroup, first_load};
use crate::foreign_commits::record_foreign_commits;
use crate::log_store::flush_overtaken;
use crate::{ambiguities, column_settings, layout, merge, table_writer, with_fresh_view};

#[derive(Debug, Clone, Default)]
pub struct Zipped {
    pub table: String,
    pub events: u64,
    /// Rows that another engine appended, and that are no valid events.
    pub skipped: u64,
    pub tally: Tally,
    pub files_written: u64,
    pub bytes_written: u64,
    pub warnings: Vec<String>,
}

impl Zipped {
    /// For a caller whose own report has no place for them.
    pub fn log_warnings(&self) {
        self.warnings.iter().for_each(|warning| tracing::warn!(table = self.table, "{warning}"));
    }
}

/// Whether the history has yet to take over the log's columns, rules or heartbeat, or another engine's cursor.
pub fn definition_lags(zipper: &Zipper) -> Result<bool> {
    Ok(layout::copied_from_log(zipper).iter().any(|(name, value)| zipper.history.text(name) != Some(value))
        || !layout::set_schema(&zipper.history, layout::history_schema(zipper)?).is_empty()
        || cursor_lags(zipper))
}

/// Another engine's zip leaves its cursor in a snapshot alone, where it would not outlive an expiry.
fn cursor_lags(zipper: &Zipper) -> bool {
    let cursor = zipper.position.cursor;
    cursor > 0 && zipper.history.text(property::CURSOR) != Some(&cursor.to_string())
}

/// Zips all that is in the log now. If another process does so first, there is less or nothing left to do.
pub fn zip(view: &View, extent: Extent, progress: &dyn Fn(u64, u64)) -> Result<Zipped> {
    let mut last_commit = None;
    with_fresh_view(view, |view| {
        // Under a stream there is always more. What came after the first try is not worth another race.
        let (zipper, wanted) = (view.zipper(), *last_commit.get_or_insert(view.zipper().log.sequence()));
        let is_left =
            !view.pending().is_empty() && (zipper.position.cursor < wanted || zipper.log.sequence() == wanted);
        if extent == Extent::Pending && !is_left && !definition_lags(zipper)? {
            return Ok(Zipped::default());
        }
        // Whether another engine's row is valid depends on when it was committed, which must not change after this.
        let mut view = if record_foreign_commits(view)? { view.refresh()? } else { view.clone() };
        while flush_overtaken(&view)? {
            view = view.refresh()?;
        }
        zip_once(&view, extent, progress)
    })
}

fn zip_once(view: &View, extent: Extent, progress: &dyn Fn(u64, u64)) -> Result<Zipped> {
    let (lake, zipper, began) = (&view.reader.lake, view.zipper(), view.reader.lake.clock.now());
    let mut updates = layout::set_schema(&zipper.history, layout::history_schema(zipper)?);
    // A history that is made anew keeps its old snapshots if they are of the same shape, and can still be read.
    let same_shape =
        updates.is_empty() && zipper.history.text(property::ROLLOVER) == zipper.log.text(property::ROLLOVER);
    let replaces_table = zipper.stale && !(same_shape && lake.files(&zipper.history).is_ok());
    updates.extend(column_settings::catch_up(zipper));
    let staged = if replaces_table {
        restarted_as(lake, &zipper.history, &layout::new_history(zipper)?)?
    } else {
        zipper.history.with_updates(&updates)?
    };
    let staging = Staging::new(lake, &staged);

    let (events, skipped) = (view.pending_events(), skipped_events(view, view.pending())?);
    let mut zipped = Zipped { table: zipper.name().to_string(), events, skipped, ..Zipped::default() };
    let mut writer = table_writer(&staging, zipper, Role::Zip)?;
    let (mut replaced, mut done, mut ambiguities) = (BTreeMap::<u32, RoaringBitmap>::new(), 0, Ambiguities::default());
    let mut count = |events: u64, tally: Tally| {
        zipped.tally += tally;
        done += events;
        progress(done.min(zipped.events), zipped.events);
        view.reader.cancel.check().map(|()| true)
    };
    match first_load(view)? {
        Some(groups) => pipelined(groups, |LoadedGroup { ready, rest }| {
            let rows = rest.num_rows() as u64;
            writer.write_encoded(&zipper.versions, ready, rest)?;
            count(rows, Tally { opened: rows, ..Tally::default() })
        })?,
        None => pipelined(refold(view, extent)?, |step| {
            step.add_removed_to(&mut replaced);
            writer.write(&step.added)?;
            ambiguities.merge(step.ambiguities);
            count(step.events, step.tally)
        })?,
    }
    zipped.warnings =
        ambiguities.iter().map(|(ambiguity, cases)| ambiguities::warning(zipper, ambiguity, cases)).collect();
    let (added, change) = rayon::join(|| writer.finish(), || remove_rows(view, &staging, &replaced));
    let mut change = change?;
    change.add.extend(added?);
    (zipped.files_written, zipped.bytes_written) = (change.add.len() as u64, change.add.iter().map(Entry::bytes).sum());

    let folds = !view.pending().is_empty() || zipper.stale || extent == Extent::Everything || cursor_lags(zipper);
    let now = ZipPosition { cursor: zipper.log.sequence(), latest: latest_event(view)? };
    let reordered = zipper.reordered_events() + zipped.tally.reordered;
    let took = lake.clock.since(began);
    let finish = |mut change: Change, history: &Table| {
        change.properties = layout::copied_from_log(zipper);
        if folds {
            change.summary = now.entries();
            change.summary.insert(property::ZIP_MILLIS.to_owned(), took.as_millis().to_string());
            change.properties.extend(now.entries());
            change
                .properties
                .insert(property::CURSOR_SEQUENCE.to_owned(), history.metadata.next_sequence_number().to_string());
        }
        if reordered > 0 || history.text(property::REORDERED).is_some() {
            change.properties.insert(property::REORDERED.to_owned(), reordered.to_string());
        }
        let watermark = zipper.watermark_at(now.latest.max(zipper.log.property(property::HEARTBEAT)?))?;
        if let Some(watermark) = watermark.and_then(DateTime::from_timestamp_micros) {
            change
                .properties
                .insert(property::WATERMARK.to_owned(), watermark.to_rfc3339_opts(SecondsFormat::AutoSi, true));
        }
        Ok(change)
    };
    if replaces_table {
        change.updates = column_settings::catch_up(zipper);
        return staging.replace(&zipper.history, finish(change, &staged)?).map(|_| zipped);
    }
    staging.commit(|history| {
        let mut change = Change { updates: updates.clone(), ..change.clone() };
        check_unmoved(zipper, history)?;
        let files = lake.files(history)?;
        if zipper.stale {
            change.remove = files.data.iter().map(|file| file.data.path().to_owned()).collect();
        }
        let live = files.by_path();
        match replaced
            .keys()
            .map(|&file| view.files(Side::History)[file as usize].entry().path())
            .find(|path| !live.contains_key(path))
        {
            Some(path) => Err(Error::Conflict(format!("{path} was compacted during the zip"))),
            None => finish(change, history),
        }
    })?;
    Ok(zipped)
}

/// The difference holds only against the history that it was worked out from; compactions aside.
fn check_unmoved(zipper: &Zipper, history: &Table) -> Result<()> {
    let basis = |history: &Table| {
        let kept = |name: &&String| name.starts_with(property::HORIZON) || *name == property::GENERATION;
        let properties = history.metadata.properties();
        let properties: BTreeMap<_, _> =
            properties.keys().filter(kept).map(|name| (name.clone(), properties[name].clone())).collect();
        // The zip is about to overwrite these.
        let settings = zipper.has_unzipped_renames().then(|| column_settings::of(history));
        (ZipPosition::of(history), history.metadata.current_schema_id(), properties, settings)
    };
    match basis(history) == basis(&zipper.history) {
        true => Ok(()),
        false => Err(Error::Conflict(format!("another process zipped {} first", history.name))),
    }
}

/// Takes rows out of the history's files: with position deletes, or under `cow` by writing the files again.
fn remove_rows(view: &View, staging: &Staging, replaced: &BTreeMap<u32, RoaringBitmap>) -> Result<Change> {
    let zipper = view.zipper();
    let mut change = Change::default();
    let mut partly: Vec<(&TableFile, &RoaringBitmap)> = Vec::new();
    for (&file, rows) in replaced {
        let file = &view.files(Side::History)[file as usize];
        match view.deleted(file)?.union_len(rows) == file.entry().rows() {
            true => _ = change.remove.insert(file.entry().path().to_owned()),
            false => partly.push((file, rows)),
        }
    }
    if zipper.history.text(property::WRITE_MODE) != Some("cow") {
        change.add =
            partly.par_iter().map(|(file, rows)| stage_deletes(staging, file.entry(), rows)).collect::<Result<_>>()?;
        return Ok(change);
    }
    change.remove.extend(partly.iter().map(|(file, _)| file.entry().path().to_owned()));
    let mut writer = table_writer(staging, zipper, Role::Compact)?;
    let (view, columns) = view.for_moving(Side::History);
    for batch in merge(&view, partly.iter().map(|(file, _)| *file).collect())? {
        let batch = batch?;
        let stays =
            (0..batch.num_rows()).map(origins(&batch)).map(|origin| Some(!replaced[&origin.file].contains(origin.row)));
        writer.write(&filter_record_batch(&batch.project(&columns)?, &stays.collect::<BooleanArray>())?)?;
    }
    change.add = writer.finish()?;
    Ok(change)
}

//! Keeps a table's rejects small. A stream with a bad record now and then adds a file for each.

use std::collections::HashMap;

use iceberg::TableUpdate;
use itertools::Itertools;
use ziplake_lake::{Change, GRACE, LiveFile, Result, Staging, Table};
use ziplake_table::{REJECTS_SUFFIX, Settings, Trigger, View, property};
use ziplake_write::rejects::{rejects_in, staging, writer};

use crate::job::{Job, Task, counted};

pub(crate) fn find(view: &View) -> Result<Option<Table>> {
    view.reader.lake.find(&view.zipper().name().with_suffix(REJECTS_SUFFIX))
}

/// The rejects keep their snapshots and files for as long as the history does.
pub(crate) fn settings_task(view: &View, rejects: &Table) -> Option<Task> {
    let shared = |table: &Table| -> HashMap<String, String> {
        let is_shared = |name: &str| {
            name.starts_with("history.expire.") || [GRACE, property::MAX_SNAPSHOTS, "gc.enabled"].contains(&name)
        };
        table.metadata.properties().clone().into_iter().filter(|(name, _)| is_shared(name)).collect()
    };
    let (own, wanted, table) = (shared(rejects), shared(&view.zipper().history), rejects.clone());
    (own != wanted).then(|| {
        Task::new(Job::new("expire", rejects, "the table's settings of expiry have changed"), move |view, _| {
            let updates = vec![
                TableUpdate::RemoveProperties { removals: own.into_keys().collect() },
                TableUpdate::SetProperties { updates: wanted },
            ];
            Staging::new(&view.reader.lake, &table)
                .commit(|_| Ok(Change { updates: updates.clone(), ..Change::default() }))?;
            Ok(true)
        })
    })
}

/// Only the newest files are merged, so that the rejects stay in order.
pub(crate) fn compaction_task(view: &View, rejects: &Table, settings: &Settings, force: bool) -> Result<Option<Task>> {
    let (files, policy) = (view.reader.lake.files(rejects)?, settings.compaction);
    let chosen = newest_tier(&files.data, policy.target_bytes, force).to_vec();
    let is_due =
        if force { chosen.len() > 1 } else { chosen.len() >= policy.min_files && policy.trigger != Trigger::Off };
    let Some(sequence) = chosen.last().map(LiveFile::sequence).filter(|_| is_due) else { return Ok(None) };

    let job =
        Job { files_in: chosen.len() as u64, ..Job::new("compact", rejects, counted(chosen.len(), "small file")) };
    let table = rejects.clone();
    Ok(Some(Task::new(job, move |view, job| {
        let staging = staging(&view.reader.lake, &table)?;
        let mut merged = writer(&staging)?;
        for file in &chosen {
            rejects_in(&view.reader, file)?.try_for_each(|batch| merged.write(&batch?))?;
        }
        let change = Change {
            add: merged.finish()?.into_iter().map(|file| file.at_sequence(sequence)).collect_vec(),
            remove: chosen.iter().map(|file| file.data.path().to_owned()).collect(),
            same_rows: true,
            ..Change::default()
        };
        job.count(&change);
        staging.commit(|_| Ok(change.clone())).map(|_| true)
    })))
}

/// The most of the newest small files of which none has over half the rows. A record is so rewritten a logarithmic
/// number of times. Files that another engine has deleted from are left alone, as it may delete more.
fn newest_tier(files: &[LiveFile], target_bytes: u64, force: bool) -> &[LiveFile] {
    let is_small = |file: &&LiveFile| file.data.bytes() < target_bytes / 2 && file.deletes.is_empty();
    let (mut rows, mut largest, mut best) = (0, 0, 0);
    for (count, file) in (1..).zip(files.iter().rev().take_while(is_small)) {
        (rows, largest) = (rows + file.data.rows(), largest.max(file.data.rows()));
        if force || 2 * largest <= rows {
            best = count;
        }
    }
    &files[files.len() - best..]
}

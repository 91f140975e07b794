//! Finds the pending events of some keys: in memory, where small appends are kept by key, and in the other files.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use itertools::Itertools;
use rayon::prelude::*;
use ziplake_history::Keys;
use ziplake_lake::{FileId, Pinned, Result};
use ziplake_table::{PendingEvents, Run, Side, TableFile, View};

use crate::fetch::fetch_rows;
use crate::stream::read_all;

/// Until they are put together, the few rows of each file take far more memory than their values.
const FILES_AT_A_TIME: usize = 64;

/// `keys` are sorted and distinct.
pub(crate) fn pending_events_of(view: &View, keys: &Keys) -> Result<Vec<RecordBatch>> {
    let Some(PendingEvents { runs, unheld }) = view.pending_in_memory(|earlier| hold(view, earlier))? else {
        return fetch_rows(view, &view.pending().iter().collect_vec(), keys, |_, _| true);
    };
    let files = unheld.iter().map(|&file| &view.files(Side::Log)[file as usize]).collect_vec();
    let mut events = fetch_rows(view, &files, keys, |_, _| true)?;
    for run in runs {
        events.extend(run.value.events_of(keys)?);
    }
    Ok(events)
}

/// Keeps those of the `runs` that are still pending, and reads the files that came since into more.
fn hold(view: &View, mut runs: Vec<Pinned<Run>>) -> Result<PendingEvents> {
    let can_be_held = |file: &&TableFile| file.is_small_append() || file.entry().rows_in_memory().is_some();
    let wanted: HashSet<FileId> = view.pending().iter().filter(can_be_held).map(|file| file.id).collect();
    runs.retain(|run| run.value.files.iter().all(|file| wanted.contains(file)));
    let files_in =
        |runs: &[Pinned<Run>]| runs.iter().flat_map(|run| run.value.files.iter().copied()).collect::<HashSet<_>>();

    let held = files_in(&runs);
    let new = view.pending().iter().filter(|file| wanted.contains(&file.id) && !held.contains(&file.id));
    let (unflushed, stored): (Vec<_>, Vec<_>) = new.partition(|file| file.entry().rows_in_memory().is_some());
    if !stored.is_empty() {
        // The log store's files come and go, and a run that had one of them would go with it.
        let in_memory: HashSet<FileId> = view.unflushed_files().iter().map(|file| file.id).collect();
        let of_log_store = runs.extract_if(.., |run| in_memory.contains(&run.value.files[0])).collect_vec();
        for files in stored.chunks(FILES_AT_A_TIME) {
            let Some(run) = read_run(view, files)? else { break };
            runs.push(run);
            merge_last_runs(view, &mut runs)?;
        }
        runs.extend(of_log_store);
    }
    for file in
        unflushed.into_iter().filter(|file| 2 * file.entry().bytes() as usize <= view.reader.lake.cache.room_to_pin())
    {
        if !file.is_small_append() {
            view.reader.check_may_read()?;
        }
        runs.extend(pin_run(view, vec![file.id], file.entry().rows_in_memory())?);
    }

    let held = files_in(&runs);
    let unheld = view.pending().iter().filter(|file| !held.contains(&file.id)).map(|file| file.index).collect();
    Ok(PendingEvents { runs, unheld })
}

/// None if there is no room. The footers tell that beforehand, or each new state would read the same files in vain.
fn read_run(view: &View, files: &[&TableFile]) -> Result<Option<Pinned<Run>>> {
    view.reader.check_may_read()?;
    let size = |file: &&TableFile| Ok(view.reader.parquet(file.entry())?.row_bytes() * file.entry().rows() as usize);
    let read = |file: &&TableFile| read_all(view, file)?.collect::<Result<Vec<_>>>();
    let (store, room) = (&view.reader.lake.store, view.reader.lake.cache.room_to_pin());
    // A local file is read sooner than a turn on a pool that is busy with a compaction would come.
    let batches: Vec<Vec<_>> = match store.is_remote() {
        true if 2 * store.overlap(|| files.par_iter().map(size).sum::<Result<usize>>())? <= room => {
            store.overlap(|| files.par_iter().map(read).collect::<Result<_>>())?
        }
        false if 2 * files.iter().map(size).sum::<Result<usize>>()? <= room => files.iter().map(read).try_collect()?,
        _ => return Ok(None),
    };
    pin_run(view, files.iter().map(|file| file.id).collect(), batches.iter().flatten())
}

/// Keeps each run more than twice as large as the next, so that there are few, and an event is seldom copied.
fn merge_last_runs(view: &View, runs: &mut Vec<Pinned<Run>>) -> Result<()> {
    while let [.., older, newer] = &runs[..]
        && let (older, newer) = (&older.value, &newer.value)
        && older.events.num_rows() <= 2 * newer.events.num_rows()
        && older.memory() + newer.memory() <= view.reader.lake.cache.room_to_pin()
        && let Some(merged) = pin_run(view, [&older.files[..], &newer.files].concat(), [&older.events, &newer.events])?
    {
        runs.truncate(runs.len() - 2);
        runs.push(merged);
    }
    Ok(())
}

fn pin_run<'a>(
    view: &View,
    files: Vec<FileId>,
    events: impl IntoIterator<Item = &'a RecordBatch>,
) -> Result<Option<Pinned<Run>>> {
    let zipper = view.zipper();
    let run = Arc::new(Run::new(files, &concat_batches(&zipper.events, events)?, &zipper.rules.key)?);
    Ok(view.reader.lake.cache.pin(&run, run.memory()))
}

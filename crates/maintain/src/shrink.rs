//! Makes the log smaller than its events: dumps become differences, and expired events the state that they led to.

use itertools::Itertools;
use ziplake_history::TableWide;
use ziplake_history::dumps::shrink;
use ziplake_history::event::{Events, commit_of};
use ziplake_history::expiry::{Expired, expire};
use ziplake_lake::file::Role;
use ziplake_lake::{Change, Result, Staging};
use ziplake_read::committed::last_expired_commit;
use ziplake_read::{files_before, sort_by_key};
use ziplake_sort::Sorter;
use ziplake_table::{TableFile, View, property};
use ziplake_write::{SortingWriter, table_writer};

use crate::job::{Job, Task, counted};

/// The table-wide events, with the zipped dumps only. None while another engine's compaction has mixed those with
/// pending events.
fn zipped_dumps(view: &View) -> Result<Option<TableWide>> {
    if view.pending().iter().any(|file| !file.role.adds_events()) {
        return Ok(None);
    }
    let mut table_wide = ziplake_read::table_wide(view)?.clone();
    table_wide.dumps.retain(|dump| commit_of(dump.stamp.arrival) <= view.zipper().position.cursor);
    Ok(Some(table_wide))
}

pub(crate) fn dumps_task(view: &View) -> Result<Option<Task>> {
    let Some(table_wide) = zipped_dumps(view)? else { return Ok(None) };
    let whole = table_wide.dumps.iter().skip(1).filter(|dump| !dump.shrunk).count();
    let job = Job::new("shrink", &view.zipper().log, format!("{} stored whole", counted(whole, "dump")));
    Ok((whole > 0).then(|| Task::new(job, move |view, job| run(view, &table_wide, i64::MIN, job))))
}

/// Replaces the events before `horizon`, from which on the log must be frozen already.
pub(crate) fn expiry_task(view: &View, horizon: i64, reason: String) -> Result<Option<Task>> {
    let zipper = view.zipper();
    let expired = zipper.log.property(property::EXPIRED)?.unwrap_or(i64::MIN);
    let due = horizon > expired && view.zipped().iter().any(|file| file.span.0 < horizon && file.span.1 >= expired);
    let job = Job::new("retain", &zipper.log, reason);
    let is_zipped = |file: &&TableFile| file.live.sequence() <= zipper.position.cursor;
    let table_wide = if due && files_before(view, horizon).iter().all(is_zipped) { zipped_dumps(view)? } else { None };
    Ok(table_wide.map(|table_wide| Task::new(job, move |view, job| run(view, &table_wide, horizon, job))))
}

/// The last commit time among the events that the state at `horizon` comes from. The table can no longer be read as
/// known before then. A retract or a truncate may have a part in that state and yet stay.
fn last_commit_before(events: &Events, horizon: i64, dropped: &[bool]) -> Option<i64> {
    let has_part = |&row: &usize| dropped[row] || events.times.value(row) < horizon;
    (0..dropped.len()).filter(has_part).filter_map(|row| events.committed(row)).max()
}

fn run(view: &View, table_wide: &TableWide, horizon: i64, job: &mut Job) -> Result<bool> {
    let (zipper, memory) = (view.zipper(), view.reader.memory / 2);
    let has_dump =
        |(first, last): (i64, i64)| table_wide.dumps.iter().any(|dump| (first..=last).contains(&dump.stamp.time));
    let dumps = view.zipped().iter().filter(|file| has_dump(file.span));
    let files = files_before(view, horizon).into_iter().chain(dumps).unique_by(|file| file.index).collect_vec();
    let staging = Staging::new(&view.reader.lake, &zipper.log);

    let role = if files.iter().any(|file| file.role == Role::Seal) { Role::Seal } else { Role::Compact };
    let mut rows = SortingWriter::new(table_writer(&staging, zipper, role)?, zipper, memory);
    let mut sorter = Sorter::new(memory);
    sort_by_key(view, &mut sorter, 0, files.clone())?;
    let mut last_commit = last_expired_commit(&zipper.log)?;
    for chunk in sorter.chunks() {
        let events = view.reader.cancel.check().and(chunk)?.unsorted(0, &zipper.events)?;
        let mut dropped = vec![false; events.num_rows()];
        if horizon > i64::MIN {
            let restated;
            Expired { restated, dropped } = expire(&events, &zipper.rules, table_wide, horizon)?;
            rows.push(restated)?;
            last_commit = last_commit.max(last_commit_before(&Events::of(&events)?, horizon, &dropped));
        }
        rows.push(shrink(&events, &zipper.rules.key, table_wide, horizon, &dropped)?)?;
    }
    let sequence = files.iter().map(|file| file.live.sequence()).max().unwrap_or_default();

    let written = rows.finish(drop)?;
    let expiry = [
        (property::EXPIRED.to_owned(), horizon.to_string()),
        (property::EXPIRED_COMMIT.to_owned(), format!("{horizon}:{}", last_commit.unwrap_or(i64::MIN))),
    ];
    let change = Change {
        add: written.into_iter().map(|file| file.at_sequence(sequence)).collect(),
        remove: files.iter().map(|file| file.entry().path().to_owned()).collect(),
        // The history stays the same, and other engines' streaming reads must pass over this commit.
        same_rows: true,
        properties: expiry.into_iter().filter(|_| horizon > i64::MIN).collect(),
        ..Change::default()
    };
    staging.commit(|_| Ok(change.clone()))?;
    job.count(&change);
    Ok(true)
}

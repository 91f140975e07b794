//! One pass of maintenance over a table: each kind of job in turn, planned on the state that the one before left.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
use ziplake_lake::{Change, Error, Result, Staging, manifests_to_merge};
use ziplake_read::{Extent, usage};
use ziplake_table::{Erasure, Expiry, Settings, Side, TableFile, Trigger, Unflushed, View};
use ziplake_write::{definition_lags, finish_erasures, log_store, zip};

use crate::index::Indexes;
use crate::job::{Job, Task, counted};
use crate::retain::{self, retention_step};
use crate::zip_timing::time_until_zip;
use crate::{compact, expire, garbage, rejects, shrink, statistics, unreadable};

const SIDES: [Side; 2] = [Side::History, Side::Log];
/// How soon a job that lost a race is tried again.
const RETRY: Duration = Duration::from_millis(250);
const ERASURE_POLL: Duration = Duration::from_secs(2);
/// How long [`Options::is_looked_after`] may hold.
pub const LOOK_AGAIN: Duration = Duration::from_secs(60);
/// A worker leaves the log store to its server for so long after a flush is due. That server may have died.
const FLUSH_GRACE_MICROS: i64 = 5_000_000;

pub struct Options<'a> {
    pub dry_run: bool,
    pub force: bool,
    /// Leave a tail that is small and young for later.
    pub patient: bool,
    /// Also do what reads all of the table's metadata: look for orphans and unreadable snapshots, check every sidecar,
    /// and unite the statistics afresh.
    pub orphans: bool,
    /// Whether a pass has lately looked at this very history. While a stream's events then wait for their zip, only
    /// the log's snapshots are looked at.
    pub is_looked_after: bool,
    /// The time, in microseconds.
    pub clock: &'a dyn Fn() -> i64,
}

/// What a pass of maintenance did.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Maintained {
    pub jobs: Vec<Job>,
    /// How soon something falls due even if nothing commits.
    pub next: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Flush,
    Erase,
    Zip,
    Freeze,
    RetainHistory,
    RetainLog,
    Shrink,
    Compact,
    /// One merge may complete the next size tier.
    CompactAgain,
    Manifests,
    Index,
    Unreadable,
    Statistics,
    Expire,
    Sweep,
    Rejects,
}

/// A job that fails keeps none of the others from running; the first such error is returned at the end.
pub fn maintain(view: &View, options: &Options) -> Result<Maintained> {
    use Stage::*;
    let (mut view, mut done, mut failure) = (view.refresh_with_unflushed()?, Maintained::default(), None);
    let settings = Settings::of(view.zipper())?;
    if let Some(next) = time_until_work(&view, &settings, options)? {
        let view = view.refresh()?;
        let expiry = expire::task(&view, &view.zipper().log, (options.clock)() / 1000, true)?;
        let job = expiry.map(|task| task.run(&view.refresh()?)).transpose().or_else(ignore_lost_race)?;
        return Ok(Maintained { jobs: job.flatten().into_iter().collect(), next: Some(next.min(LOOK_AGAIN)) });
    }
    let mut changed = false;
    for stage in [
        Flush,
        Erase,
        Zip,
        Freeze,
        RetainHistory,
        RetainLog,
        Shrink,
        Compact,
        CompactAgain,
        CompactAgain,
        Manifests,
        Index,
        Unreadable,
        Statistics,
        Expire,
        Sweep,
        Rejects,
    ] {
        if matches!(stage, CompactAgain) && !changed || view.reader.cancel.is_set() {
            continue;
        }
        // Only the first three stages ask what the log store holds. The others work on files.
        match (stage, std::mem::take(&mut changed)) {
            (Flush | Erase | Zip, false) => {}
            (Flush | Erase | Zip, true) => view = view.refresh_with_unflushed()?,
            (_, false) => view = view.with_unflushed(Unflushed::default()),
            (_, true) => view = view.refresh()?,
        }
        let outcomes =
            run_stage(stage, &view, &settings, options, &mut done.next).unwrap_or_else(|error| vec![Err(error)]);
        changed = !options.dry_run && !outcomes.is_empty();
        let (jobs, errors): (Vec<_>, Vec<_>) = outcomes.into_iter().partition_result();
        done.jobs.extend(jobs.into_iter().flatten());
        for error in errors.into_iter().filter(|error| !matches!(error, Error::Cancelled)) {
            if error.is_stale() && view.zipper().newer(&view.reader.lake)?.is_some() {
                tracing::debug!(%error, "a job lost a race");
                (changed, done.next) = (true, Some(RETRY));
            } else {
                failure.get_or_insert(error);
            }
        }
    }
    let (view, now_ms) = (view.refresh()?, (options.clock)() / 1000);
    if !options.dry_run && (options.orphans || !view.reader.lake.store.is_remote()) {
        usage::merge(&view.reader.lake, &view.zipper().history)?;
    }
    let mut timers = vec![done.next, retention_step(&settings)];
    for table in SIDES.map(|side| view.zipper().table(side)) {
        timers.extend([expire::next(&Expiry::of(table)?, table, now_ms), garbage::next(&view.reader, table, now_ms)?]);
    }
    done.next = timers.into_iter().flatten().min();
    failure.map_or(Ok(done), Err)
}

/// If all that is new since the last look is a stream's small commits, how long they wait for a flush or a zip.
fn time_until_work(view: &View, settings: &Settings, options: &Options) -> Result<Option<Duration>> {
    let is_small = |file: &TableFile| file.is_small_append() || file.entry().rows_in_memory().is_some();
    let is_erasing = !Erasure::unfinished(&view.zipper().log).is_empty();
    if is_erasing
        || !options.is_looked_after
        || options.orphans
        || options.dry_run
        || !view.pending().iter().all(is_small)
    {
        return Ok(None);
    }
    let (now, mut next) = (Some((options.clock)()), None);
    let is_due = flush_task(view, now, &mut next).is_some() || zip_task(view, settings, now, &mut next)?.is_some();
    Ok(next.filter(|_| !is_due))
}

/// The commit that won it will bring another pass.
fn ignore_lost_race<T>(error: Error) -> Result<Option<T>> {
    if matches!(error, Error::Conflict(_)) { Ok(None) } else { Err(error) }
}

/// Flushes what `view` has of the log store, and gives the report.
pub fn flush(view: &View) -> Result<Option<Job>> {
    flush_task(view, None, &mut None).map_or(Ok(None), |task| task.run(view))
}

/// Only the zip of a patient pass.
pub fn zip_if_due(view: &View) -> Result<Maintained> {
    let (view, mut next) = (view.refresh_with_unflushed()?, None);
    let task = zip_task(&view, &Settings::of(view.zipper())?, Some(view.reader.lake.clock.now()), &mut next)?;
    Ok(Maintained { jobs: task.map(|task| task.run(&view)).transpose()?.flatten().into_iter().collect(), next })
}

/// For each job that was due: its report, None if it turned out to have nothing to tell, or its error.
fn run_stage(
    stage: Stage,
    view: &View,
    settings: &Settings,
    options: &Options,
    next: &mut Option<Duration>,
) -> Result<Vec<Result<Option<Job>>>> {
    if let Stage::Compact | Stage::CompactAgain = stage {
        let due = compact::plan(view, settings, options.force && stage == Stage::Compact)?;
        return Ok(match options.dry_run {
            true => due.into_iter().map(|compaction| Ok(Some(compaction.job))).collect(),
            false => compact::run(view, settings, due).into_iter().map_ok(Some).collect(),
        });
    }
    let outcome = |task: Task| match options.dry_run {
        true => Ok((stage != Stage::Freeze).then_some(task.job)),
        false => task.run(view),
    };
    Ok(plan(stage, view, settings, options, next)?.into_iter().map(outcome).collect())
}

/// Whether a log has far more snapshots than maintenance would leave. Each commit writes them all again.
pub fn is_overgrown(log: &ziplake_lake::Table) -> Result<bool> {
    // Not at every commit, since tags or settings may keep them all.
    const LOOK_EVERY: i64 = 16;
    Ok(log.sequence() % LOOK_EVERY == 0
        && log.metadata.snapshots().len() > Expiry::of(log)?.max_snapshots.saturating_mul(2))
}

/// Expires the log's snapshots, as a writer does where no worker runs.
pub fn trim_log(view: &View) -> Result<()> {
    expire::task(view, &view.zipper().log, view.reader.lake.clock.now() / 1000, false)?
        .map_or(Ok(()), |task| task.run(view).map(drop))
}

fn plan(
    stage: Stage,
    view: &View,
    settings: &Settings,
    options: &Options,
    next: &mut Option<Duration>,
) -> Result<Vec<Task>> {
    let now = (options.clock)();
    let each_side = |task: &dyn Fn(Side) -> Result<Option<Task>>| {
        SIDES.into_iter().filter_map(|side| task(side).transpose()).collect()
    };
    let task = match stage {
        Stage::Flush => flush_task(view, options.patient.then_some(now), next),
        Stage::Erase => erase_task(view, next),
        Stage::Zip => zip_task(view, settings, options.patient.then_some(now), next)?,
        Stage::Freeze => retain::freeze_task(view, settings, now),
        Stage::RetainHistory => retain::history_task(view, settings, now)?,
        Stage::RetainLog => retain::log_task(view, settings, now)?,
        Stage::Shrink if settings.compaction.trigger == Trigger::Off && !options.force => None,
        Stage::Shrink => shrink::dumps_task(view)?,
        Stage::Compact | Stage::CompactAgain => None,
        Stage::Manifests => return each_side(&|side| manifests_task(view, side)),
        Stage::Index => return each_side(&|side| index_task(view, side, options)),
        Stage::Unreadable if options.orphans => return each_side(&|side| unreadable::task(view, side)),
        Stage::Unreadable => None,
        Stage::Statistics => statistics::due(view).then(|| {
            let job = Job::new("statistics", &view.zipper().history, "the current snapshot has no statistics");
            let thorough = options.orphans;
            Task::new(job, move |view, _| statistics::publish(view, thorough))
        }),
        Stage::Expire => {
            return each_side(&|side| expire::task(view, view.zipper().table(side), now / 1000, options.patient));
        }
        Stage::Sweep => {
            return each_side(&|side| garbage::task(view, view.zipper().table(side), now / 1000, options.orphans));
        }
        Stage::Rejects => {
            let Some(table) = rejects::find(view)? else { return Ok(Vec::new()) };
            let now_ms = now / 1000;
            let tasks = [
                rejects::settings_task(view, &table),
                rejects::compaction_task(view, &table, settings, options.force)?,
                expire::task(view, &table, now_ms, false)?,
                garbage::task(view, &table, now_ms, options.orphans)?,
            ];
            let timers =
                [expire::next(&Expiry::of(&table)?, &table, now_ms), garbage::next(&view.reader, &table, now_ms)?];
            timers.into_iter().flatten().for_each(|wait| look_again_within(wait, next));
            return Ok(tasks.into_iter().flatten().collect());
        }
    };
    Ok(task.into_iter().collect())
}

fn look_again_within(wait: Duration, next: &mut Option<Duration>) {
    *next = Some(next.map_or(wait, |next| next.min(wait)));
}

/// With the time given in `patient`, the flush is left to the server until it is overdue, and `next` says for how long.
fn flush_task(view: &View, patient: Option<i64>, next: &mut Option<Duration>) -> Option<Task> {
    let overdue = view.unflushed().flush_at?.saturating_add(FLUSH_GRACE_MICROS);
    if let Some(now) = patient.filter(|&now| now < overdue) {
        look_again_within(Duration::from_micros(overdue.abs_diff(now)), next);
        return None;
    }
    let reason = format!("{} in the log store", counted(view.unflushed().events() as usize, "event"));
    Some(Task::new(Job::new("flush", &view.zipper().log, reason), |view, job| {
        let flushed = log_store::flush(view)?;
        (job.rows, job.files_out, job.bytes_written) = (flushed.events, flushed.files, flushed.bytes);
        Ok(true)
    }))
}

/// Its process may be at work on it, and may die without a commit, so it is looked at again until it has ended.
fn erase_task(view: &View, next: &mut Option<Duration>) -> Option<Task> {
    let unfinished = Some(Erasure::unfinished(&view.zipper().log).len()).filter(|&count| count > 0)?;
    look_again_within(ERASURE_POLL, next);
    let job = Job::new("erase", &view.zipper().history, format!("{} did not finish", counted(unfinished, "erasure")));
    Some(Task::new(job, |view, _| finish_erasures(view)))
}

/// With the time given in `patient`, pending events may wait, and `next` says for how long.
fn zip_task(
    view: &View,
    settings: &Settings,
    patient: Option<i64>,
    next: &mut Option<Duration>,
) -> Result<Option<Task>> {
    let (zipper, pending) = (view.zipper(), view.pending_in_log());
    let reason = if !pending.is_empty() {
        let wait = patient.map_or(Duration::ZERO, |now| time_until_zip(view, settings.zip, now / 1000));
        if !wait.is_zero() {
            look_again_within(wait, next);
            return Ok(None);
        }
        let events: u64 = pending.iter().map(|file| file.entry().rows()).sum();
        let commits = pending.chunk_by(|a, b| a.live.sequence() == b.live.sequence()).count();
        format!("{} pending, from {}", counted(events as usize, "event"), counted(commits, "commit"))
    } else if definition_lags(zipper)? {
        "there are new columns or rules, a heartbeat, or a backfill".to_owned()
    } else {
        return Ok(None);
    };
    Ok(Some(Task::new(Job::new("zip", &zipper.history, reason), |view, job| {
        let zipped = zip(view, Extent::Pending, &|_, _| {})?;
        (job.rows, job.files_out, job.bytes_written) = (zipped.events, zipped.files_written, zipped.bytes_written);
        job.reordered_events = zipped.tally.reordered;
        zipped.log_warnings();
        Ok(true)
    })))
}

/// ziplake's own commits merge manifests as they go; other engines' may not.
fn manifests_task(view: &View, side: Side) -> Result<Option<Task>> {
    const MANY: usize = 16;
    let table = view.zipper().table(side);
    let count = if view.zipper().stale { 0 } else { manifests_to_merge(&*view.reader.lake.files(table)?) };
    let job = Job { files_in: count as u64, ..Job::new("manifests", table, format!("{count} manifests are small")) };
    Ok((count >= MANY).then(|| {
        Task::new(job, move |view, _| {
            let staging = Staging::new(&view.reader.lake, view.zipper().table(side));
            staging.commit(|_| Ok(Change { same_rows: true, ..Change::default() })).map(|_| true)
        })
    }))
}

fn index_task(view: &View, side: Side, options: &Options) -> Result<Option<Task>> {
    let indexes = Indexes::of(view, side, options.orphans)?;
    let mut files = indexes.missing(view, side, options.orphans)?;
    if options.patient {
        // Lookups have these in memory, and most are compacted as soon as they are zipped.
        let waiting = view.pending().iter().filter(|file| file.is_small_append());
        let waiting: HashSet<&str> = waiting.map(|file| file.entry().path()).collect();
        files.retain(|file| !waiting.contains(file.path()));
    }
    let count = files.len() as u64;
    let reason = format!("{} without a sidecar, or with an index missing from it", counted(files.len(), "file"));
    let job = Job { files_in: count, files_out: count, ..Job::new("index", view.zipper().table(side), reason) };
    Ok((count > 0).then(|| {
        Task::new(job, move |view, job| {
            job.bytes_written = indexes.build(view, side, &files)?;
            view.reader.cancel.check().map(|()| true)
        })
    }))
}

//! Opens and closes a log to the [log store](ziplake_lake::catalog::log_store), and flushes that into it.
//!
//! A log is *open* while the log store may take events for it. Work that must know every event of a log when it commits,
//! such as a rewrite under other columns, closes the log first. Pushes are then plain appends, until a server opens it
//! again.

use std::time::Duration;

use ziplake_history::event::{LAST_COMMIT, arrival};
use ziplake_lake::catalog::log_store::{CLOSED, FLUSHED, OPEN, STATE};
use ziplake_lake::file::Role;
use ziplake_lake::{Change, Entry, Error, Lake, Lease, LiveFile, Result, Staging, Table};
use ziplake_table::{Reader, Side, TableFile, Unflushed, View, Zipper, property};
use ziplake_wording::option;

use crate::numbering::check_commit_limit;
use crate::retry::with_fresh_view;
use crate::{SortingWriter, layout, table_writer};

/// How long a log stays closed for a process that has died.
const LEASE_TTL: Duration = Duration::from_secs(10);

/// What a flush has committed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Flushed {
    pub events: u64,
    pub files: u64,
    pub bytes: u64,
}

/// Whether the log is open, and no event in it has arrived under its latest commit. `files` are its own, oldest first.
fn is_ready<'a>(log: &Table, files: impl DoubleEndedIterator<Item = &'a LiveFile>) -> bool {
    let sequence = log.sequence();
    let is_latest = (1..LAST_COMMIT).contains(&sequence) && sequence == log.metadata.last_sequence_number();
    let mut newest = files.rev().take_while(|file| file.sequence() >= sequence);
    let is_appended = |file: &LiveFile| matches!(Role::of(&file.data), Role::Append | Role::Foreign);
    log.text(STATE) == Some(OPEN) && is_latest && !newest.any(is_appended)
}

/// The arrival of the next event in the log store. None if the log must be [opened](open) first.
pub fn next_arrival(view: &View) -> Option<i64> {
    let log = &view.zipper().log;
    // A flush is a commit, so what it took arrived under an earlier one than this.
    let next = view.unflushed().next_arrival.max(arrival(log.sequence(), 0));
    is_ready(log, view.files(Side::Log).iter().map(|file| &file.live)).then_some(next)
}

/// Gives the log a commit without events, under which those in the log store can arrive. Does nothing while other work
/// keeps the log closed.
pub fn open(view: &View) -> Result<()> {
    let (lake, log) = (&view.reader.lake, &view.zipper().log);
    let was_closed = log.text(STATE) == Some(CLOSED);
    if was_closed && lease(lake, log)?.is_none() {
        return Ok(());
    }
    Staging::new(lake, log).commit(|log| {
        // Meanwhile other work may have closed it, or another push opened it.
        if !was_closed && log.text(STATE) == Some(CLOSED) || is_ready(log, lake.files(log)?.data.iter()) {
            return Ok(Change::default());
        }
        check_commit_limit(log)?;
        let properties = [(STATE.to_owned(), OPEN.to_owned())].into();
        Ok(Change { same_rows: true, properties, updates: layout::raise_format(log)?, ..Change::default() })
    })?;
    Ok(())
}

fn lease(lake: &Lake, log: &Table) -> Result<Option<Lease>> {
    Lease::acquire(lake, &format!("log-store/{}", log.metadata.uuid()), LEASE_TTL)
}

/// Moves into the log all that the log store holds for it at the time of the call.
pub fn flush(view: &View) -> Result<Flushed> {
    let mut view = view.refresh_with_unflushed()?;
    let wanted = view.unflushed().last_arrival();
    loop {
        // Another process may have flushed them, and under a stream there are always more.
        let Some((_, last)) = view.unflushed().arrivals.filter(|&(first, _)| Some(first) <= wanted) else {
            return Ok(Flushed::default());
        };
        match flush_once(&view, last) {
            Err(error) if error.is_stale() => {
                let fresh = view.refresh_with_unflushed()?;
                if fresh.zipper().log.pointer == view.zipper().log.pointer {
                    return Err(error);
                }
                view = fresh;
            }
            flushed => return flushed,
        }
    }
}

/// The same, for a caller that has no view.
pub(crate) fn flush_table(reader: &Reader, zipper: &Zipper) -> Result<()> {
    if zipper.log.text(STATE).is_some() {
        flush(&View::load(reader, zipper.name())?)?;
    }
    Ok(())
}

fn flush_once(view: &View, last_arrival: i64) -> Result<Flushed> {
    let (zipper, unflushed) = (view.zipper(), view.unflushed());
    let staging = Staging::new(&view.reader.lake, &zipper.log);
    let files = write_flush(&staging, zipper, unflushed, view.reader.memory)?;
    staging.commit(|log| {
        if log.text(FLUSHED) != zipper.log.text(FLUSHED) {
            return Err(Error::Conflict(format!("another process flushed the log store to {} first", log.name)));
        }
        flush_change(log, unflushed, last_arrival, &files)
    })?;
    Ok(Flushed { events: unflushed.events(), files: files.len() as u64, bytes: files.iter().map(Entry::bytes).sum() })
}

pub(crate) fn write_flush(
    staging: &Staging,
    zipper: &Zipper,
    unflushed: &Unflushed,
    memory: usize,
) -> Result<Vec<Entry>> {
    let mut writer = SortingWriter::new(table_writer(staging, zipper, Role::Flush)?, zipper, memory);
    unflushed.batches().try_for_each(|events| writer.push(events.clone()))?;
    writer.finish(drop)
}

/// The commit that adds those files to `log`.
pub(crate) fn flush_change(log: &Table, unflushed: &Unflushed, last_arrival: i64, files: &[Entry]) -> Result<Change> {
    let heartbeat = unflushed.heartbeat.max(log.property(property::HEARTBEAT)?);
    let properties = [(FLUSHED, Some(last_arrival)), (property::HEARTBEAT, heartbeat)];
    let properties = properties.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_string())));
    Ok(Change {
        add: files.to_vec(),
        // Heartbeats alone get a snapshot too, since the next arrivals need a later commit.
        same_rows: files.is_empty(),
        summary: [(FLUSHED.to_owned(), last_arrival.to_string())].into(),
        properties: properties.collect(),
        ..Change::default()
    })
}

/// Flushes if an append has overtaken events in the log store, and tells whether it did. A zip asks this first, since
/// the refold relies on it that every zipped event arrived before every other.
pub(crate) fn flush_overtaken(view: &View) -> Result<bool> {
    let (log, appends) = (&view.zipper().log, view.pending().iter().filter(|file| file.role != Role::Flush));
    let Some(last_appended) = log.text(STATE).and_then(|_| appends.map(TableFile::last_arrival).max()) else {
        return Ok(false);
    };
    // The log as it is now may have gained a flush that this view lacks, with events from before its append.
    let now = view.refresh_with_unflushed()?;
    let unseen = now.files(Side::Log).iter().filter(|file| file.live.sequence() > log.sequence());
    let first_unseen = unseen.map(TableFile::first_arrival).min();
    let is_overtaken = first_unseen.is_some_and(|first| first < last_appended);
    if is_overtaken {
        flush(&now)?;
    }
    Ok(is_overtaken)
}

/// Refuses work that must not miss an event, if this process cannot see those in the log store.
pub(crate) fn check_reachable(lake: &Lake, log: &Table) -> Result<()> {
    match log.text(STATE).is_none() || lake.catalog.shows_every_event() {
        true => Ok(()),
        false => Err(Error::Invalid(format!(
            "{} may have events in the log store, which this REST catalog does not show; give {} the URL of the \
             SQLite or PostgreSQL catalog behind it",
            log.name,
            option("catalog")
        ))),
    }
}

/// Keeps servers from opening a log again, until it is dropped. That only saves work: [`check_closed`] decides.
#[must_use]
pub struct Closed {
    _lease: Option<Lease>,
}

/// Closes the log, and flushes what the log store has left. Gives the table as it is after that.
pub fn close(view: &View) -> Result<(Closed, View)> {
    let (lake, log) = (&view.reader.lake, &view.zipper().log);
    if log.text(STATE).is_none() {
        return Ok((Closed { _lease: None }, view.clone()));
    }
    check_reachable(lake, log)?;
    let closed = Closed { _lease: lease(lake, log)? };
    let change = Change { properties: [(STATE.to_owned(), CLOSED.to_owned())].into(), ..Change::default() };
    with_fresh_view(view, |view| Staging::new(lake, &view.zipper().log).commit(|_| Ok(change.clone())))?;
    flush(view)?;
    Ok((closed, view.refresh()?))
}

/// Fails with a conflict unless this version of the log has every event, and will until its next commit.
pub fn check_closed(lake: &Lake, log: &Table) -> Result<()> {
    let has_rows = || {
        let rows = lake.catalog.log_store().map(|log_store| log_store.rows_after(log, 0)).transpose()?;
        // If the log has moved on, the commit loses its race anyway.
        Ok::<_, Error>(rows.flatten().is_some_and(|rows| !rows.is_empty()))
    };
    match log.text(STATE) {
        None => Ok(()),
        Some(CLOSED) if !has_rows()? => Ok(()),
        Some(_) => Err(Error::Conflict(format!("a server began to keep events of {} in the log store", log.name))),
    }
}

//! A handle on a table's owner: its current view, and all that changes it but ingest.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use chrono::TimeDelta;
use ziplake_formats::Input;
use ziplake_lake::{Cancel, Clock, Error, ErrorKind, Lease, Result, TableName};
use ziplake_maintain::advice::Advice;
use ziplake_maintain::{Fault, Job, Maintained, Salvaged, Status};
use ziplake_read::Extent;
use ziplake_table::{SourceRecord, View as State, property};
use ziplake_write::namespace::Share;
use ziplake_write::rejects::{self, Replayed};
use ziplake_write::{Alter, Comparison, Erase, Erased, Progress, Request, with_fresh_view};

use crate::events::{self, Events};
use crate::options::{Ingest, Maintain, Rules, Time};
use crate::owner::Owner;
use crate::report::Zipped;
use crate::view::View;

/// How long a dead worker keeps a table.
const LEASE_TTL: Duration = Duration::from_secs(10);
/// A rebuild asks so often, and with such pauses, for the lease that a worker has.
const LEASE_TRIES: u32 = 100;
const LEASE_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Table {
    owner: Arc<Owner>,
    /// Shared by clones. The owner's own state may be newer.
    last_seen: Arc<RwLock<State>>,
    cancel: Cancel,
    /// For each job, if less than the engine's.
    memory: Option<usize>,
}

impl Table {
    pub(crate) fn open(owner: Arc<Owner>) -> Result<Table> {
        let state = match owner.refresh() {
            // `verify` and `rebuild` must work on such a table. Its next `view()` fails; until then it is read from its log.
            Err(error) if error.is_damage() => {
                let log = ziplake_write::without_history(&owner.reader, &owner.name, &error)?;
                log.catch_up_with_log_store().unwrap_or(log)
            }
            state => state?,
        };
        Ok(Table { owner, last_seen: Arc::new(RwLock::new(state)), cancel: Cancel::default(), memory: None })
    }

    /// A handle whose work, and that of its views, ends with [`Error::Cancelled`] soon after `flag` is set.
    pub fn cancelled_by(&self, flag: Arc<AtomicBool>) -> Table {
        Table { cancel: Cancel::by(Some(flag)), ..self.clone() }
    }

    pub(crate) fn with_memory(self, memory: usize) -> Table {
        Table { memory: Some(memory), ..self }
    }

    /// As `namespace.table`.
    pub fn name(&self) -> String {
        self.owner.name.to_string()
    }

    pub(crate) fn table_name(&self) -> &TableName {
        &self.owner.name
    }

    pub(crate) fn owner(&self) -> &Owner {
        &self.owner
    }

    /// The table as it is now. This asks the catalog, and reads only what has changed.
    pub fn view(&self) -> Result<View> {
        Ok(self.catch_up(Some(self.owner.refresh()?)))
    }

    /// The table as any handle of this engine last saw it, without any I/O. It becomes this one's last view.
    pub fn latest_view(&self) -> View {
        self.catch_up(None)
    }

    /// `fresh` serves if the owner has just forgotten its state.
    fn catch_up(&self, fresh: Option<State>) -> View {
        let mut last_seen = self.last_seen.write().unwrap_or_else(PoisonError::into_inner);
        // The owner's state only moves forward, and taking it under this lock makes `last_seen` do so too.
        if let Some(state) = self.owner.state().or(fresh) {
            *last_seen = state;
        }
        View { inner: self.under_own_limits(&last_seen) }
    }

    /// The table as [`Table::view`] last saw it, without any I/O.
    pub fn last_view(&self) -> View {
        View { inner: self.under_own_limits(&self.last_seen.read().unwrap_or_else(PoisonError::into_inner)) }
    }

    /// The latest state in memory, for work that asks the catalog by itself.
    pub(crate) fn state(&self) -> State {
        self.owner.state().map_or_else(|| self.last_view().inner, |state| self.under_own_limits(&state))
    }

    fn under_own_limits(&self, state: &State) -> State {
        state.with_reader(|reader| {
            reader.cancel = self.cancel.clone();
            reader.memory = self.memory.unwrap_or(reader.memory);
        })
    }

    fn clock(&self) -> &dyn Clock {
        &*self.owner.reader.lake.clock
    }

    /// The lease that a worker holds during each pass over this table. None if another holder has it.
    pub fn maintenance_lease(&self) -> Result<Option<Lease>> {
        Lease::acquire(&self.owner.reader.lake, &format!("worker/{}", self.owner.name), LEASE_TTL)
    }

    /// Keeps workers away, which would otherwise see a history that must be made again, and race to make it.
    /// The lease only saves work, so this goes on without one if it must.
    fn keep_workers_away(&self) -> Option<Lease> {
        for _ in 0..LEASE_TRIES {
            if let Some(lease) = self.maintenance_lease().ok()? {
                return Some(lease);
            }
            self.clock().sleep(LEASE_PAUSE);
        }
        None
    }

    /// Reads a small input into memory, to be appended with others. None if it needs an ingest: it brings new columns,
    /// or the options ask for more than an append.
    pub fn decode(&self, input: &Input, options: &Ingest) -> Result<Option<Events>> {
        self.decode_as(input, &options.request(self.clock())?)
    }

    /// As [`Table::decode`], for this table's part of an input to `namespace.*`.
    pub fn decode_share(&self, share: &Share, options: &Ingest) -> Result<Option<Events>> {
        let [input] = &share.inputs[..] else { return Ok(None) };
        self.decode_as(input, &share.request(&options.request(self.clock())?, true))
    }

    fn decode_as(&self, input: &Input, request: &Request) -> Result<Option<Events>> {
        events::decode(&self.state(), input, request)
    }

    /// Appends events to the log, in order, in one durable commit.
    pub fn append(&self, events: &[Events]) -> Result<()> {
        with_fresh_view(&self.state(), |state| events::append(state, events))?;
        self.owner.trim_log();
        Ok(())
    }

    /// Queues events for a commit that they may share with others, and tells `done` how it went.
    ///
    /// If no thread is committing, this returns the work of doing so, which blocks. The caller must run it, on any thread.
    #[must_use]
    pub fn append_in_group(
        &self,
        events: Events,
        done: impl FnOnce(Result<()>) + Send + 'static,
    ) -> Option<impl FnOnce() + Send + 'static> {
        // The group must not depend on one of its callers, who may cancel.
        let table = Table { cancel: Cancel::default(), ..self.clone() };
        let commit_all = move || table.owner.appends.commit_all(|group| table.append_group(&group));
        self.owner.appends.add(events, Box::new(done)).then_some(commit_all)
    }

    /// Gives the outcome of each member.
    fn append_group(&self, group: &[Events]) -> Vec<Result<()>> {
        let append = |group| {
            self.append(group)?;
            // Whoever hears of the commit must find its events in the latest view. No other kind of error may follow
            // a commit, since those say that nothing was committed.
            let unread = |error| Error::failed("the events are in the log, but cannot be read yet", error);
            self.view().map(drop).map_err(unread)
        };
        match append(group) {
            // Nothing was committed, and one of the group may be to blame.
            Err(error) if group.len() > 1 && matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Conflict) => {
                group.chunks(1).map(append).collect()
            }
            outcome => vec![outcome; group.len()],
        }
    }

    /// Moves the table's events from the log store into its log. Gives the report, unless there was none.
    pub fn flush(&self) -> Result<Option<Job>> {
        let job = ziplake_maintain::flush(&self.view()?.inner)?;
        self.owner.trim_log();
        self.owner.catch_up();
        Ok(job)
    }

    /// Compares a snapshot of the source's whole table with the current rows, by key. `since` is the
    /// [`View::log_cursor`] from before the snapshot began: a key with an event after that is no difference.
    pub fn compare(&self, rows: &[Input], options: &Ingest, since: u64) -> Result<Comparison> {
        ziplake_write::compare(&self.view()?.inner, rows, &options.request(self.clock())?, since)
    }

    /// Appends an upsert for each missing or different key and a delete for each extra one, in one commit, and returns
    /// their number. They are plain rows, at `time` in microseconds and at `position`, and are not zipped.
    pub fn repair(&self, comparison: Comparison, time: i64, position: i128) -> Result<u64> {
        let events = ziplake_write::repair(&self.view()?.inner, comparison, time, position)?;
        self.owner.trim_log();
        self.owner.catch_up();
        Ok(events)
    }

    /// Changes its properties, columns or partitions.
    pub fn alter(&self, change: &Alter) -> Result<()> {
        let _lease = if change.retype.is_empty() && change.drop.is_empty() { None } else { self.keep_workers_away() };
        ziplake_write::alter(&self.state(), change)
    }

    /// What a user who has just chosen the types of its columns should know.
    pub fn warnings(&self) -> Result<Vec<String>> {
        Ok(ziplake_write::warnings(self.view()?.inner.zipper(), |_| true))
    }

    /// Folds the pending events into the history.
    pub fn zip(&self) -> Result<Zipped> {
        ziplake_maintain::flush(&self.view()?.inner)?;
        Ok(Zipped::logged(&self.zip_with(None)?))
    }

    /// Zips as a worker's pass would, and does no other job.
    pub fn zip_if_due(&self) -> Result<Maintained> {
        ziplake_maintain::zip_if_due(&self.view()?.inner)
    }

    pub(crate) fn zip_with(&self, progress: Option<&Progress>) -> Result<ziplake_write::Zipped> {
        let tell = |done, total| progress.iter().for_each(|progress| progress("zipping", done, total));
        ziplake_write::zip(&self.state(), Extent::Pending, &tell)
    }

    /// Makes the history again from the log, under the rules that are given and otherwise the table's own.
    pub fn rebuild(&self, rules: &Rules) -> Result<Zipped> {
        let _lease = self.keep_workers_away();
        Ok(Zipped::logged(&ziplake_write::rebuild(&self.state().reader, &self.owner.name, &rules.choices())?))
    }

    /// Removes a key for good.
    pub fn erase(&self, key: &[&str]) -> Result<Erased> {
        self.erase_all(&Erase { keys: vec![key.iter().map(|&part| part.to_owned()).collect()], ..Erase::default() })
    }

    /// Removes any number of keys for good, in one rewrite.
    pub fn erase_all(&self, request: &Erase) -> Result<Erased> {
        let erased = ziplake_write::erase(&self.view()?.inner, request);
        // The owner's state may hold the keys among its pending events.
        self.owner.forget();
        erased
    }

    /// Lets the events of barred keys in again, and says how many of the keys were barred.
    pub fn unbar(&self, keys: &[Vec<String>]) -> Result<u64> {
        ziplake_write::unbar(&self.view()?.inner, keys)
    }

    /// Reads the rejects again, appends the events of those that the table can now hold, and zips them.
    pub fn replay_rejects(&self, options: &Ingest) -> Result<Replayed> {
        let replayed = rejects::replay(&self.state().reader, &self.owner.name, &options.request(self.clock())?)?;
        if !options.defer {
            self.zip_with(options.progress.as_ref())?.log_warnings();
        }
        Ok(replayed)
    }

    /// Finds the log's files that are lost or damaged. With `give_up`, it goes on without them.
    pub fn salvage(&self, give_up: bool, progress: Option<&Progress>) -> Result<Salvaged> {
        let _lease = if give_up { self.keep_workers_away() } else { None };
        ziplake_maintain::salvage(&self.state().reader, &self.owner.name, give_up, progress)
    }

    /// Runs the jobs that are due, once.
    pub fn maintain(&self, options: &Maintain) -> Result<Maintained> {
        let orphans = !options.patient || self.owner.is_due_for_orphans();
        if orphans && !options.dry_run {
            self.owner.note_search_for_orphans();
        }
        self.run_maintenance(options, orphans)
    }

    pub(crate) fn run_maintenance(&self, options: &Maintain, orphans: bool) -> Result<Maintained> {
        let Maintain { dry_run, force, patient, now, .. } = *options;
        let clock = || now.map_or_else(|| self.clock().now(), |now| now.timestamp_micros());
        let table = options.stop.clone().map_or_else(|| self.clone(), |stop| self.cancelled_by(stop));
        let state = table.view()?.inner;
        let history = state.zipper().history.pointer.clone();
        let is_looked_after = patient && !force && self.owner.is_looked_after(&history);
        let options = ziplake_maintain::Options { dry_run, force, patient, orphans, is_looked_after, clock: &clock };
        let maintained = ziplake_maintain::maintain(&state, &options)?;
        if !is_looked_after && !dry_run {
            self.owner.note_whole_pass(history);
        }
        Ok(maintained)
    }

    /// Its rules, the files of its partitions, and the jobs that are due.
    pub fn status(&self) -> Result<Status> {
        let source = self.source_record()?;
        with_fresh_view(&self.view()?.inner, |state| {
            ziplake_maintain::status(state, source.as_ref(), self.clock().now())
        })
    }

    /// As [`View::watermark`], but it also moves on while a source that follows a whole database has no change for
    /// this table.
    pub fn watermark(&self) -> Result<Option<Time>> {
        let (source, view) = (self.source_record()?, self.view()?);
        let Some(source) = source else { return Ok(view.watermark()) };
        Ok(source.watermark(&view.inner)?.and_then(Time::from_timestamp_micros))
    }

    /// How far [`Table::watermark`] stays behind what has arrived.
    pub fn lateness(&self) -> Result<TimeDelta> {
        let state = self.state();
        Ok(TimeDelta::microseconds(match self.source_record()? {
            Some(_) => SourceRecord::lateness(state.zipper())?,
            None => state.zipper().lateness()?,
        }))
    }

    fn source_record(&self) -> Result<Option<SourceRecord>> {
        SourceRecord::behind(&self.owner.reader.lake, &self.state().zipper().log)
    }

    /// The indexes and the sort order that the table's queries call for. With `apply` it gets that order.
    pub fn advise(&self, apply: bool) -> Result<Advice> {
        let mut advice = with_fresh_view(&self.state(), ziplake_maintain::advice::advise)?;
        if apply {
            self.apply(&mut advice)?;
        }
        Ok(advice)
    }

    /// Gives the table the sort order of `advice`, if that has one.
    pub fn apply(&self, advice: &mut Advice) -> Result<()> {
        if let Some(sort) = advice.sort.clone() {
            let mut change = Alter::default();
            change.set.insert(property::SORT.to_owned(), sort);
            self.alter(&change)?;
            advice.applied = true;
        }
        Ok(())
    }

    /// Reads all of the table, and returns what is wrong with it.
    pub fn verify(&self) -> Result<Vec<Fault>> {
        ziplake_maintain::verify(&self.state().reader, &self.owner.name)
    }
}

//! One consistent state of a zipper table: the files of its history and its log, planned for reading.
//!
//! Reads also see what the log store holds. Jobs that write do not, since they work on files: a view has the unflushed
//! events only if it was asked for with them.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use roaring::RoaringBitmap;
use ziplake_history::event::{arrival, field_id};
use ziplake_history::version::TO_ID;
use ziplake_lake::file::{Role, lineage};
use ziplake_lake::{Entry, Error, FileId, Files, LiveFile, Pinned, Result, Table, TableName};

use crate::file::TableFile;
use crate::known_at::{KnownAt, Later};
use crate::origin::with_origin;
use crate::pending::{PendingEvents, Run};
use crate::reader::ranges;
use crate::tail::Tail;
use crate::unflushed::Unflushed;
use crate::zipper::{Side, ZipPosition};
use crate::{Reader, Zipper};

/// What waits for a zip.
#[derive(Debug, Clone, Copy, Default)]
pub struct Backlog {
    pub events: u64,
    pub commits: u64,
}

struct Plan {
    zipper: Zipper,
    history: Arc<[TableFile]>,
    /// The files of `unflushed` come last.
    log: Vec<TableFile>,
    unflushed: Unflushed,
    first_pending: usize,
    /// Changes with the schema, under which rows are cached.
    shape: u64,
    tail: OnceLock<Tail>,
    pending_events: OnceLock<PendingEvents>,
    /// What the state before this one held of its pending events. None until a lookup has asked for any.
    earlier_runs: Mutex<Option<Vec<Pinned<Run>>>>,
}

#[derive(Clone)]
pub struct View {
    pub reader: Reader,
    plan: Arc<Plan>,
    known_at: Option<Arc<KnownAt>>,
}

impl View {
    pub fn load(reader: &Reader, name: &TableName) -> Result<View> {
        View::of(reader, Zipper::load(&reader.lake, name)?)
    }

    /// The table's current state, without the log store; this view itself if it is just that.
    pub fn refresh(&self) -> Result<View> {
        match self.zipper().newer(&self.reader.lake)? {
            Some(zipper) => self.advance(zipper),
            None => Ok(self.with_unflushed(Unflushed::default())),
        }
    }

    /// The table's current state, with the log store; this view itself if that has not changed.
    pub fn refresh_with_unflushed(&self) -> Result<View> {
        self.with_log_store_of(self.zipper().newer(&self.reader.lake)?)
    }

    /// As [`View::refresh_with_unflushed`], for a view that has just been loaded.
    pub fn catch_up_with_log_store(&self) -> Result<View> {
        self.with_log_store_of(None)
    }

    /// `newer` is the table's current version, unless this view's is.
    fn with_log_store_of(&self, mut newer: Option<Zipper>) -> Result<View> {
        let lake = &self.reader.lake;
        loop {
            let zipper = newer.as_ref().unwrap_or(self.zipper());
            let known = Unflushed::carries_over(self.zipper(), zipper).then(|| self.unflushed().clone());
            match known.unwrap_or_default().read_on(lake, zipper)? {
                None => newer = Some(zipper.reload(lake)?),
                Some(unflushed) => {
                    let view = newer.map_or_else(|| Ok(self.clone()), |zipper| self.advance(zipper))?;
                    return Ok(view.with_unflushed(unflushed));
                }
            }
        }
    }

    /// The same files, with these events of the log store in place of any that this view has.
    pub fn with_unflushed(&self, unflushed: Unflushed) -> View {
        let plan = &*self.plan;
        if unflushed.arrivals == plan.unflushed.arrivals {
            return self.clone();
        }
        let (stored, in_memory) = plan.log.split_at(plan.log.len() - plan.unflushed.files.len());
        let mut log = stored.iter().map(|file| file.carried_over(&file.live, file.index)).collect_vec();
        for data in &unflushed.files {
            let (live, index) = (LiveFile { data: data.clone(), deletes: Vec::new() }, log.len() as u32);
            log.push(match in_memory.iter().find(|known| Arc::ptr_eq(known.entry(), data)) {
                Some(known) => known.carried_over(&live, index),
                None => TableFile::new(&live, Side::Log, index, FileId::of(data.path()), plan.zipper.key_ids[0]),
            });
        }
        let plan = Plan {
            zipper: plan.zipper.clone(),
            history: plan.history.clone(),
            log,
            unflushed,
            first_pending: plan.first_pending,
            shape: plan.shape,
            tail: OnceLock::new(),
            pending_events: OnceLock::new(),
            earlier_runs: Mutex::new(self.runs_to_hand_on()),
        };
        View { reader: self.reader.clone(), plan: Arc::new(plan), known_at: None }
    }

    /// The last of the log's files, which are in memory. A view as known earlier may lack some of them.
    pub fn unflushed_files(&self) -> &[TableFile] {
        &self.plan.log[self.plan.log.len() - self.plan.unflushed.files.len()..]
    }

    pub fn unflushed(&self) -> &Unflushed {
        &self.plan.unflushed
    }

    pub fn of(reader: &Reader, zipper: Zipper) -> Result<View> {
        View::after(reader, zipper, None)
    }

    /// Another state of the same table. It keeps what is known of the files that both have.
    pub fn advance(&self, zipper: Zipper) -> Result<View> {
        View::after(&self.reader, zipper, Some(self))
    }

    fn after(reader: &Reader, zipper: Zipper, earlier: Option<&View>) -> Result<View> {
        let history = || if zipper.stale { Ok(Arc::default()) } else { reader.lake.files(&zipper.history) };
        let log = || reader.lake.files(&zipper.log);
        // A next state has little to read, and a push that waits for it must not queue behind other work for a core.
        let (history, log) = if earlier.is_some() { (history(), log()) } else { rayon::join(history, log) };
        Ok(View::plan(reader, zipper, [&*history?, &*log?], earlier, None))
    }

    /// The log alone, as if `staged` were the next commit of `log`.
    pub fn with_staged(reader: &Reader, zipper: &Zipper, log: &Table, staged: &[Entry]) -> Result<View> {
        let commit = log.metadata.next_sequence_number();
        let live = |file: &Entry| LiveFile { data: Arc::new(file.clone().at_sequence(commit)), deletes: Vec::new() };
        let data = reader.lake.files(log)?.data.iter().cloned().chain(staged.iter().map(live)).collect();
        let zipper = Zipper { stale: true, position: ZipPosition::default(), ..zipper.clone() };
        Ok(View::plan(reader, zipper, [&Files::default(), &Files { data, ..Files::default() }], None, Some(commit)))
    }

    /// The same history, with these files as all of the log.
    pub fn with_log(&self, mut data: Vec<LiveFile>) -> View {
        data.sort_by_key(LiveFile::sequence);
        self.with_files(self.files(Side::History).iter().map(|file| file.live.clone()).collect(), data)
    }

    /// Only some of the history's files, without the log.
    pub fn with_history(&self, data: Vec<LiveFile>) -> View {
        self.with_files(data, Vec::new())
    }

    fn with_files(&self, history: Vec<LiveFile>, log: Vec<LiveFile>) -> View {
        let [history, log] = [history, log].map(|data| Files { data, ..Files::default() });
        View::plan(&self.reader, self.zipper().clone(), [&history, &log], None, None)
    }

    /// One snapshot of the history, without the log.
    pub fn at_snapshot(&self, id: i64) -> Result<View> {
        let history = &self.zipper().history;
        let missing = || Error::NotFound(format!("{} has no snapshot {id}; it may have expired", history.name));
        let files = self.reader.lake.files_of(history, history.metadata.snapshot_by_id(id).ok_or_else(missing)?)?;
        Ok(View::plan(&self.reader, self.zipper().clone(), [&files, &Files::default()], Some(self), None))
    }

    /// The files of the commit `staged` may get other arrivals yet, so they share nothing in the cache with others.
    fn plan(
        reader: &Reader,
        zipper: Zipper,
        [history, log]: [&Files; 2],
        earlier: Option<&View>,
        staged: Option<i64>,
    ) -> View {
        let plan = |side, files: &Files| {
            let known = earlier.map_or(&[][..], |earlier| earlier.files(side));
            let known: HashMap<&str, &TableFile> = known.iter().map(|file| (file.entry().path(), file)).collect();
            let mut files = files.data.iter().collect_vec();
            if side == Side::History {
                // A lookup takes the first version that it finds, and most often that is in the earliest month left.
                files.sort_by_key(|file| file.data.span(TO_ID));
            }
            let id = |live: &LiveFile| match staged.filter(|&commit| commit == live.sequence()) {
                Some(commit) => FileId::of(&format!("{}, staged as {commit}", live.data.path())),
                None => FileId::of(live.data.path()),
            };
            let file = |(live, index): (&LiveFile, u32)| match known.get(live.data.path()) {
                Some(known) => known.carried_over(live, index),
                None => TableFile::new(live, side, index, id(live), zipper.key_ids[0]),
            };
            files.into_iter().zip(0..).map(file).collect_vec()
        };
        let (history, log) = (plan(Side::History, history), plan(Side::Log, log));
        let mut shape = DefaultHasher::new();
        (zipper.log.metadata.current_schema_id(), zipper.frozen).hash(&mut shape);
        for field in &zipper.versions.fields()[zipper.source.len()..] {
            (field.name(), field.data_type(), field_id(field)).hash(&mut shape);
        }
        let shape = shape.finish();
        let first_pending = log.partition_point(|file| file.live.sequence() <= zipper.position.cursor);
        let mut earlier_runs = earlier.and_then(View::runs_to_hand_on);
        if first_pending == log.len() || earlier.is_some_and(|earlier| earlier.shape() != shape) {
            earlier_runs.iter_mut().for_each(Vec::clear);
        }
        let plan = Plan {
            zipper,
            history: history.into(),
            log,
            unflushed: Unflushed::default(),
            first_pending,
            shape,
            tail: OnceLock::new(),
            pending_events: OnceLock::new(),
            earlier_runs: Mutex::new(earlier_runs),
        };
        View { reader: reader.clone(), plan: Arc::new(plan), known_at: None }
    }

    /// The same state for reads that leave out the events committed after `time`, of which `later` tells for each of
    /// the log's files. This is the first half of `ziplake_read::known_at`, which checks that such reads can be right.
    ///
    /// The result is only for reading: nothing may be written or refreshed from it.
    pub fn without_later_events(&self, time: i64, later: impl Fn(&TableFile) -> Later) -> View {
        let mut later = self.files(Side::Log).iter().map(later).collect_vec();
        // The history has nothing of a pending append. Any other file may repeat events that are zipped.
        let can_be_left_out = |file: &&TableFile| file.role.adds_events() && later[file.index as usize] == Later::All;
        let left_out = self.pending().iter().rev().take_while(can_be_left_out).count();
        later.truncate(later.len() - left_out);
        let has_later_zipped = later[..self.plan.first_pending].iter().any(|&later| later != Later::None);
        let known_at = KnownAt { time, later, has_later_zipped, tail: OnceLock::new() };
        View { known_at: Some(Arc::new(known_at)), ..self.clone() }
    }

    /// The time that this view is known at, in microseconds. None if it knows all events.
    pub fn known_time(&self) -> Option<i64> {
        self.known_at.as_ref().map(|known_at| known_at.time)
    }

    /// How many of a file's events were committed after that time.
    #[inline]
    pub fn later(&self, file: &TableFile) -> Later {
        match &self.known_at {
            Some(known_at) if file.side == Side::Log => {
                known_at.later.get(file.index as usize).copied().unwrap_or(Later::All)
            }
            _ => Later::None,
        }
    }

    /// The log's files with events that the stored history has, and that this view does not know.
    pub fn later_zipped(&self) -> impl Iterator<Item = &TableFile> {
        let files = if self.known_at.is_some() { self.zipped() } else { &[] };
        files.iter().filter(|file| self.later(file) != Later::None)
    }

    /// Whether the stored history may differ from the true one: by pending events, or by later ones that are zipped.
    #[inline]
    pub fn needs_refold(&self) -> bool {
        !self.pending().is_empty() || self.known_at.as_ref().is_some_and(|known_at| known_at.has_later_zipped)
    }

    pub fn zipper(&self) -> &Zipper {
        &self.plan.zipper
    }

    /// The history's files by their versions' ends, or the log's by their commits.
    pub fn files(&self, side: Side) -> &[TableFile] {
        match side {
            Side::History => &self.plan.history,
            Side::Log => match &self.known_at {
                Some(known_at) => &self.plan.log[..known_at.later.len()],
                None => &self.plan.log,
            },
        }
    }

    /// The log's files that are zipped.
    pub fn zipped(&self) -> &[TableFile] {
        &self.plan.log[..self.plan.first_pending]
    }

    /// The log's files that are not zipped yet.
    pub fn pending(&self) -> &[TableFile] {
        &self.files(Side::Log)[self.plan.first_pending..]
    }

    /// Those of them that are in the log itself.
    pub fn pending_in_log(&self) -> &[TableFile] {
        &self.pending()[..self.pending().partition_point(|file| file.entry().rows_in_memory().is_none())]
    }

    /// The events with lower arrivals are zipped.
    pub fn pending_from(&self) -> i64 {
        // Events in the log store arrive under an earlier commit than the one that flushes them.
        let first_flush = self.pending().iter().filter(|file| file.role == Role::Flush).map(TableFile::first_arrival);
        first_flush.fold(arrival(self.zipper().position.cursor + 1, 0), i64::min)
    }

    pub fn pending_events(&self) -> u64 {
        self.pending().iter().map(|file| file.entry().rows()).sum()
    }

    /// What appends have added since the last zip. Unlike the pending events, this leaves out all that a rebuild has yet
    /// to fold again.
    pub fn backlog(&self) -> Backlog {
        let cursor = if self.zipper().stale { ZipPosition::of(&self.zipper().history).cursor } else { 0 };
        let is_new = |file: &&TableFile| {
            (file.role.adds_events() || file.role == Role::Foreign) && file.live.sequence() > cursor
        };
        let files = || self.pending().iter().filter(is_new);
        Backlog {
            events: files().map(|file| file.entry().rows()).sum(),
            commits: files().map(|file| file.live.sequence()).dedup().count() as u64,
        }
    }

    /// The rows of a file that are deleted.
    #[inline]
    pub fn deleted<'a>(&self, file: &'a TableFile) -> Result<&'a RoaringBitmap> {
        once(&file.deleted, || self.reader.deleted(&file.live).map(Arc::new)).map(|rows| &**rows)
    }

    pub fn shape(&self) -> u64 {
        self.plan.shape
    }

    /// The pending events in memory, which `read` makes from the runs of an earlier state. None the first time that it
    /// is asked: a process that makes one lookup is better off reading only the files that may have its key.
    pub fn pending_in_memory(
        &self,
        read: impl FnOnce(Vec<Pinned<Run>>) -> Result<PendingEvents>,
    ) -> Result<Option<&PendingEvents>> {
        // They are those of all pending files, of which a view as known earlier may have only some.
        if self.known_at.is_some() {
            return Ok(None);
        }
        if let Some(known) = self.plan.pending_events.get() {
            return Ok(Some(known));
        }
        let Some(earlier) = self.runs_to_hand_on() else {
            *self.earlier_runs() = Some(Vec::new());
            return Ok(None);
        };
        let known = once(&self.plan.pending_events, || read(earlier))?;
        // Those that were merged or zipped give their memory back.
        *self.earlier_runs() = Some(Vec::new());
        Ok(Some(known))
    }

    fn runs_to_hand_on(&self) -> Option<Vec<Pinned<Run>>> {
        self.plan.pending_events.get().map(|known| known.runs.clone()).or_else(|| self.earlier_runs().clone())
    }

    fn earlier_runs(&self) -> MutexGuard<'_, Option<Vec<Pinned<Run>>>> {
        self.plan.earlier_runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether both are of one state, at whatever times they are known.
    pub fn is_same(&self, other: &View) -> bool {
        Arc::ptr_eq(&self.plan, &other.plan)
    }

    /// For a job that moves rows to other files: the view to read them from, and which columns of what it reads are to
    /// be written. In Iceberg's format version 3, those end with the rows' lineage.
    pub fn for_moving(&self, side: Side) -> (View, Vec<usize>) {
        let with_lineage = self.zipper().table(side).is_v3();
        let width = self.zipper().schema(side).fields().len() + if with_lineage { lineage::NAMES.len() } else { 0 };
        (self.with_reader(|reader| reader.with_lineage = with_lineage), (0..width).collect())
    }

    /// The same state, read through a reader that `change` has altered.
    pub fn with_reader(&self, change: impl FnOnce(&mut Reader)) -> View {
        let mut view = self.clone();
        change(&mut view.reader);
        view
    }

    pub fn tail(&self, read: impl FnOnce() -> Result<Tail>) -> Result<&Tail> {
        once(self.known_at.as_ref().map_or(&self.plan.tail, |known_at| &known_at.tail), read)
    }

    /// The schema of the rows that are read from one side's files.
    pub fn read_schema(&self, side: Side) -> SchemaRef {
        match side {
            Side::History => with_origin(&self.zipper().versions),
            Side::Log => self.zipper().events.clone(),
        }
    }

    /// The rows of `chosen`, or of the whole file, that are not deleted.
    pub fn live_rows(&self, file: &TableFile, chosen: Option<&RoaringBitmap>) -> Result<Vec<Range<u32>>> {
        let (deleted, rows) = (self.deleted(file)?, file.entry().rows() as u32);
        if let Some(chosen) = chosen {
            let mut live = (chosen - deleted).into_iter();
            return Ok(std::iter::from_fn(|| live.next_range()).map(|run| *run.start()..run.end() + 1).collect());
        }
        let gaps = ranges(deleted.range(..rows)).into_iter().flat_map(|gap| [gap.start, gap.end]);
        Ok([0]
            .into_iter()
            .chain(gaps)
            .chain([rows])
            .tuples()
            .map(|(start, end)| start..end)
            .filter(|run| !run.is_empty())
            .collect())
    }
}

/// Computes outside the lock: `load` runs on rayon's threads, which may be waiting for this very value.
#[inline]
fn once<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => load().map(|value| cell.get_or_init(|| value)),
    }
}

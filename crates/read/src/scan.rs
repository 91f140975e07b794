//! Scans: the history's files, less what the tail replaces, and the tail's own versions.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use itertools::Itertools;
use roaring::RoaringBitmap;
use ziplake_history::version::{FROM_ID, instants};
use ziplake_history::{Instant, Keys};
use ziplake_lake::{Error, Result};
use ziplake_sort::{Spool, pipelined, read_ahead};
use ziplake_table::{Side, TableFile, View};

use crate::key_versions::versions_of;
use crate::refold::refold;
use crate::stream::is_small;
use crate::{Extent, Filter};

/// A file is split at multiples of this many rows, which is where its row groups end by default.
const PART_ROWS: u32 = 131_072;

/// Which versions a scan gives.
#[derive(Debug, Clone, Copy)]
pub enum When {
    Always,
    At(Instant),
    /// Those that start no later than this.
    StartedBy(Instant),
}

impl When {
    fn admits(self, from: Instant, to: Instant) -> bool {
        match self {
            When::Always => true,
            When::At(at) => (from..to).contains(&at),
            When::StartedBy(last) => from <= last,
        }
    }

    pub fn may_admit(self, file: &TableFile) -> bool {
        match self {
            When::Always => true,
            When::At(at) => (file.first_start..file.span.1).contains(&at),
            When::StartedBy(last) => file.first_start <= last,
        }
    }

    /// Whether the file's bounds show that of all its versions, so that their times need not be read.
    fn admits_all(self, file: &TableFile) -> bool {
        let last_start = file.entry().span(FROM_ID).map_or(Instant::MAX, |(_, last)| last);
        match self {
            When::Always => true,
            When::At(at) => (last_start..file.span.0).contains(&at),
            When::StartedBy(last) => last_start <= last,
        }
    }
}

pub struct Scan<'a> {
    pub when: When,
    pub filter: Option<&'a Filter>,
    /// Indices among the history's columns.
    pub columns: &'a [usize],
}

/// A share of a scan's rows. The parts can be pulled in any order, or side by side.
pub struct ScanPart {
    selection: Arc<Selection>,
    source: Source,
}

enum Source {
    File(FileRows),
    /// Versions that are selected already: those that pending events make, or those of some keys.
    Selected(Spool),
}

/// Some rows of a file of the history, less those that pending events replace.
#[derive(Clone)]
struct FileRows {
    index: u32,
    rows: Range<u32>,
    replaced: Arc<RoaringBitmap>,
    /// If set, they are decoded by the thread that pulls them, so many at a time.
    batch_rows: Option<usize>,
}

/// What the parts of one scan have in common.
struct Selection {
    view: View,
    when: When,
    filter: Option<Filter>,
    /// The history's columns that are given or filtered on, ascending; and then the two of validity.
    read: Vec<usize>,
    /// Those that are given, as places among them.
    given: Vec<usize>,
}

impl Selection {
    fn new(view: &View, scan: &Scan) -> Selection {
        let filtered = scan.filter.map(Filter::columns).unwrap_or_default();
        let mut read = [scan.columns, &filtered].concat().into_iter().sorted().dedup().collect_vec();
        let given = scan.columns.iter().map(|column| read.partition_point(|other| other < column)).collect();
        read.extend([view.zipper().valid_from(), view.zipper().valid_to()]);
        Selection { view: view.clone(), when: scan.when, filter: scan.filter.cloned(), read, given }
    }

    /// `batch` has the columns that are read. It lacks the last two if all its versions are valid at the scan's time.
    fn select(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.view.reader.cancel.check()?;
        let mut chosen = self.filter.as_ref().map(|filter| filter.matches(batch)).transpose()?;
        if let ([.., starts, ends], true) = (batch.columns(), batch.num_columns() == self.read.len()) {
            let (starts, ends) = (instants(starts)?, instants(ends)?);
            let valid = BooleanBuffer::collect_bool(batch.num_rows(), |row| self.when.admits(starts[row], ends[row]));
            chosen = Some(chosen.map_or(valid.clone(), |chosen| chosen.values() & &valid).into());
        }
        let given = batch.project(&self.given)?;
        Ok(match chosen {
            Some(chosen) => filter_record_batch(&given, &chosen)?,
            None => given,
        })
    }

    /// `versions` have all of the history's columns.
    fn spool(&self, versions: impl Iterator<Item = Result<RecordBatch>>) -> Result<Source> {
        let mut selected = Spool::new(self.view.reader.memory / 4);
        for batch in versions {
            selected.push(self.select(&batch?.project(&self.read)?)?)?;
        }
        Ok(Source::Selected(selected))
    }
}

impl ScanPart {
    fn file(&self) -> Option<&TableFile> {
        match &self.source {
            Source::File(part) => Some(&self.selection.view.files(Side::History)[part.index as usize]),
            Source::Selected(_) => None,
        }
    }

    /// About how many rows it reads.
    pub fn rows(&self) -> u64 {
        match &self.source {
            Source::File(part) => part.rows.len() as u64,
            Source::Selected(_) => self.selection.view.pending_events(),
        }
    }

    /// For a caller with threads of its own: smaller parts, which use no other thread and give small batches.
    pub fn split(self, batch_rows: usize) -> Vec<ScanPart> {
        let Source::File(whole) = &self.source else { return vec![self] };
        let part = |start: u32| {
            let rows = start..whole.rows.end.min(start.saturating_add(PART_ROWS));
            let source = Source::File(FileRows { rows, batch_rows: Some(batch_rows), ..whole.clone() });
            ScanPart { selection: self.selection.clone(), source }
        };
        whole.rows.clone().step_by(PART_ROWS as usize).map(part).collect()
    }

    /// Its rows. A file is not opened if its manifest entry or its sidecar rules all of them out.
    pub fn open(self) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>> {
        let ScanPart { selection, source } = self;
        let (view, part) = match source {
            Source::Selected(versions) => return Ok(Box::new(versions.into_batches())),
            Source::File(part) => (&selection.view, part),
        };
        let file = &view.files(Side::History)[part.index as usize];
        let mut chosen = RoaringBitmap::new();
        chosen.insert_range(part.rows);
        if let Some(filter) = &selection.filter
            && let Some(left) = filter.rows(&view.reader, file.entry())?
        {
            chosen &= left;
        }
        chosen -= &*part.replaced;
        if chosen.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        let columns = &selection.read[..selection.read.len() - if selection.when.admits_all(file) { 2 } else { 0 }];
        let schema = Arc::new(view.zipper().versions.project(columns)?);
        let batches = view.reader.read(file.entry(), &schema, &view.live_rows(file, Some(&chosen))?)?;
        Ok(Box::new(batches.on_one_thread(part.batch_rows).map(move |batch| selection.select(&batch?))))
    }
}

/// Folds the pending events, since they decide which stored rows stand, and leaves all else to the parts.
pub fn plan_scan(view: &View, scan: &Scan) -> Result<Vec<ScanPart>> {
    let (selection, mut sources) = (Arc::new(Selection::new(view, scan)), Vec::new());
    let mut replaced: BTreeMap<u32, RoaringBitmap> = BTreeMap::new();
    if view.needs_refold() {
        let added = refold(view, Extent::Pending)?.map(|step| {
            let step = step?;
            step.add_removed_to(&mut replaced);
            Ok(step.added)
        });
        sources.push(selection.spool(added)?);
    }
    let may_match = |file: &TableFile| scan.filter.is_none_or(|filter| filter.may_match(&view.reader, file.entry()));
    for file in view.files(Side::History).iter().filter(|file| scan.when.may_admit(file) && may_match(file)) {
        let (rows, replaced) =
            (0..file.entry().rows() as u32, Arc::new(replaced.remove(&file.index).unwrap_or_default()));
        sources.push(Source::File(FileRows { index: file.index, rows, replaced, batch_rows: None }));
    }
    Ok(sources.into_iter().map(|source| ScanPart { selection: selection.clone(), source }).collect())
}

/// As [`plan_scan`], where only these sorted, distinct keys can match. Only their pending events are folded.
pub fn plan_lookups(view: &View, scan: &Scan, keys: &Keys) -> Result<Vec<ScanPart>> {
    let times = if let When::At(at) = scan.when { (at, at) } else { (Instant::MIN, Instant::MAX) };
    match versions_of(&view.with_reader(|reader| reader.allow(view.reader.memory / 4)), keys, |_| times) {
        Err(Error::TooLarge) => plan_scan(view, scan),
        versions => {
            let selection = Arc::new(Selection::new(view, scan));
            Ok(vec![ScanPart { source: selection.spool(versions?.into_iter().map(Ok))?, selection }])
        }
    }
}

/// Gives `sink` the rows of one part after another.
pub fn scan(view: &View, scan: &Scan, sink: &mut Sink) -> Result<()> {
    let batches = read_ahead(plan_scan(view, scan)?, |part| part.file().is_some_and(is_small), ScanPart::open);
    pipelined(batches, |batch| Ok(batch.num_rows() == 0 || sink(batch).is_continue()))
}

/// Takes a read's batches, and may end it early.
pub type Sink<'a> = dyn FnMut(RecordBatch) -> ControlFlow<()> + 'a;

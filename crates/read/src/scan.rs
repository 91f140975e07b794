//! Scans: the history's files, less what the tail replaces, and the tail's own versions.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{and, filter_record_batch};
use itertools::Itertools;
use roaring::RoaringBitmap;
use ziplake_history::Instant;
use ziplake_history::version::instants;
use ziplake_lake::Result;
use ziplake_sort::{Spool, pipelined, read_ahead};
use ziplake_table::{Side, TableFile, View};

use crate::refold::refold;
use crate::stream::is_small;
use crate::{Extent, Filter};

/// Which versions a scan gives.
#[derive(Debug, Clone, Copy)]
pub enum When {
    Always,
    At(Instant),
    /// Those that are valid at one of two instants, but not at both.
    AtOneOf(Instant, Instant),
}

impl When {
    fn admits(self, from: Instant, to: Instant) -> bool {
        match self {
            When::Always => true,
            When::At(at) => (from..to).contains(&at),
            When::AtOneOf(first, second) => (from..to).contains(&first) != (from..to).contains(&second),
        }
    }

    fn may_admit(self, file: &TableFile) -> bool {
        let covers = |at| (file.first_start..file.span.1).contains(&at);
        match self {
            When::Always => true,
            When::At(at) => covers(at),
            When::AtOneOf(first, second) => covers(first) || covers(second),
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
    /// A file of the history, less the rows that pending events replace.
    File { index: u32, replaced: Option<RoaringBitmap> },
    /// The versions that pending events make, selected already.
    Pending(Spool),
}

/// What the parts of one scan have in common.
struct Selection {
    view: View,
    when: When,
    filter: Option<Filter>,
    /// The history's columns that are read, ascending.
    read: Vec<usize>,
    /// Those that are given, as places among them.
    given: Vec<usize>,
}

impl Selection {
    fn new(view: &View, scan: &Scan) -> Selection {
        let filtered = scan.filter.map(Filter::columns).unwrap_or_default();
        let validity = [view.zipper().valid_from(), view.zipper().valid_to()];
        let read = [scan.columns, &filtered, &validity].concat().into_iter().sorted().dedup().collect_vec();
        let given = scan.columns.iter().map(|column| read.partition_point(|other| other < column)).collect();
        Selection { view: view.clone(), when: scan.when, filter: scan.filter.cloned(), read, given }
    }

    /// `batch` has the columns that are read.
    fn select(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.view.reader.cancel.check()?;
        let column = |column: usize| instants(batch.column(self.read.partition_point(|&other| other < column)));
        let (starts, ends) = (column(self.view.zipper().valid_from())?, column(self.view.zipper().valid_to())?);
        let valid = BooleanBuffer::collect_bool(batch.num_rows(), |row| self.when.admits(starts[row], ends[row]));
        let mut chosen = BooleanArray::from(valid);
        if let Some(filter) = &self.filter {
            chosen = and(&chosen, &filter.matches(batch)?)?;
        }
        Ok(filter_record_batch(&batch.project(&self.given)?, &chosen)?)
    }
}

impl ScanPart {
    fn file(&self) -> Option<&TableFile> {
        match self.source {
            Source::File { index, .. } => Some(&self.selection.view.files(Side::History)[index as usize]),
            Source::Pending(_) => None,
        }
    }

    /// Its rows. A file is not opened if its manifest entry or its sidecar rules all of them out.
    pub fn open(self) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>> {
        let ScanPart { selection, source } = self;
        let (view, (index, replaced)) = match source {
            Source::Pending(versions) => return Ok(Box::new(versions.into_batches())),
            Source::File { index, replaced } => (&selection.view, (index, replaced)),
        };
        let file = &view.files(Side::History)[index as usize];
        let mut chosen =
            selection.filter.as_ref().map(|filter| filter.rows(&view.reader, file.entry())).transpose()?.flatten();
        if let Some(replaced) = replaced {
            chosen = Some(chosen.unwrap_or_else(|| (0..file.entry().rows() as u32).collect()) - replaced);
        }
        if chosen.as_ref().is_some_and(RoaringBitmap::is_empty) {
            return Ok(Box::new(std::iter::empty()));
        }
        let schema = Arc::new(view.zipper().versions.project(&selection.read)?);
        let batches = view.reader.read(file.entry(), &schema, &view.live_rows(file, chosen.as_ref())?)?;
        Ok(Box::new(batches.map(move |batch| selection.select(&batch?))))
    }
}

/// Folds the pending events, since they decide which stored rows stand, and leaves all else to the parts.
pub fn plan_scan(view: &View, scan: &Scan) -> Result<Vec<ScanPart>> {
    let (selection, mut sources) = (Arc::new(Selection::new(view, scan)), Vec::new());
    let mut replaced: HashMap<u32, RoaringBitmap> = HashMap::new();
    if view.needs_refold() {
        let mut versions = Spool::new(view.reader.memory / 4);
        for step in refold(view, Extent::Pending)? {
            let step = step?;
            step.removed.iter().for_each(|origin| _ = replaced.entry(origin.file).or_default().insert(origin.row));
            versions.push(selection.select(&step.added.project(&selection.read)?)?)?;
        }
        sources.push(Source::Pending(versions));
    }
    let files = view.files(Side::History).iter().filter(|file| scan.when.may_admit(file));
    sources.extend(files.map(|file| Source::File { index: file.index, replaced: replaced.remove(&file.index) }));
    Ok(sources.into_iter().map(|source| ScanPart { selection: selection.clone(), source }).collect())
}

/// Gives `sink` the rows of one part after another.
pub fn scan(view: &View, scan: &Scan, sink: &mut Sink) -> Result<()> {
    let batches = read_ahead(plan_scan(view, scan)?, |part| part.file().is_some_and(is_small), ScanPart::open);
    pipelined(batches, |batch| Ok(batch.num_rows() == 0 || sink(batch).is_continue()))
}

/// Takes a read's batches, and may end it early.
pub type Sink<'a> = dyn FnMut(RecordBatch) -> ControlFlow<()> + 'a;

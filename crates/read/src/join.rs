//! Gives each fact the version of its key that was valid at its time. Whatever their sizes, the table is read once for
//! each stream of facts at most, in one of three ways:
//!
//! - While the facts are few, only their keys' versions are fetched.
//! - If the table fits in memory, it is held there, and the facts stream past it.
//! - Otherwise the facts are sorted by key, through temporary files.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat_batches, filter_record_batch, is_not_null};
use itertools::Itertools;
use ziplake_history::{Instant, Keys};
use ziplake_lake::file::batch_bytes;
use ziplake_lake::{Error, Result};
use ziplake_table::{Side, View};

use crate::lookup::locate_within;
use crate::spans::Place;
use crate::sweep::{Sweep, lookups_at_once};
use crate::timelines::{Timelines, timelines};

/// With a fact for so many of the table's versions, nearly every page is fetched, and reading all is faster.
const VERSIONS_PER_FACT: usize = 32;
/// So many facts are few, however small the table.
const FEW_FACTS: usize = 1024;

/// Rows of any kind, each with the key and the instant to look up for it.
pub struct Facts {
    pub rows: RecordBatch,
    pub keys: Keys,
    pub at: Vec<Option<Instant>>,
}

/// Facts in their order, and beside each its version, or nulls.
pub struct Joined {
    pub facts: RecordBatch,
    pub versions: RecordBatch,
}

type Results = Box<dyn Iterator<Item = Result<Joined>> + Send>;

/// What the streams of one join share.
pub struct JoinedTable {
    view: View,
    /// With one stream's share of the memory.
    stream_view: View,
    columns: Vec<usize>,
    keeps_unmatched: bool,
    /// The most facts of one stream that count as few.
    few: usize,
    /// None if the table does not fit.
    whole: OnceLock<Result<Option<Timelines>>>,
}

impl JoinedTable {
    /// `columns` are the history's that each fact gets.
    pub fn new(view: &View, columns: &[usize], keeps_unmatched: bool, streams: usize) -> Arc<JoinedTable> {
        let stream_view = view.with_reader(|reader| reader.memory /= streams.max(1));
        let stored = view.files(Side::History).iter().chain(view.pending());
        let versions: usize = stored.map(|file| file.entry().rows() as usize).sum();
        let few = lookups_at_once(&stream_view).min((versions / VERSIONS_PER_FACT / streams.max(1)).max(FEW_FACTS));
        let (view, columns) = (view.clone(), columns.to_vec());
        Arc::new(JoinedTable { view, stream_view, columns, keeps_unmatched, few, whole: OnceLock::new() })
    }

    /// The first stream to ask reads the table, and the others wait.
    fn whole(&self) -> Result<Option<&Timelines>> {
        self.whole
            .get_or_init(|| timelines(&self.view, &self.columns))
            .as_ref()
            .map(Option::as_ref)
            .map_err(Error::clone)
    }

    fn beside(&self, mut facts: RecordBatch, versions: &Timelines, mut found: Vec<Option<Place>>) -> Result<Joined> {
        if !self.keeps_unmatched && found.contains(&None) {
            facts = filter_record_batch(
                &facts,
                &BooleanBuffer::collect_bool(found.len(), |row| found[row].is_some()).into(),
            )?;
            found.retain(Option::is_some);
        }
        Ok(Joined { facts, versions: versions.gather(found, &self.columns)? })
    }
}

/// One stream of facts.
pub struct Join {
    table: Arc<JoinedTable>,
    /// While they are few.
    held: Vec<Facts>,
    rows: usize,
    bytes: usize,
    sweep: Option<Sweep>,
}

impl Join {
    pub fn new(table: Arc<JoinedTable>) -> Join {
        Join { table, held: Vec::new(), rows: 0, bytes: 0, sweep: None }
    }

    /// Gives what can be answered already.
    pub fn push(&mut self, facts: Facts) -> Result<Vec<Joined>> {
        (self.rows, self.bytes) = (self.rows + facts.rows.num_rows(), self.bytes + batch_bytes(&facts.rows));
        self.held.push(facts);
        let are_few = self.rows <= self.table.few && self.bytes <= self.table.stream_view.reader.memory / 8;
        if are_few { Ok(Vec::new()) } else { self.join_as_many() }
    }

    /// Gives the rest.
    pub fn finish(mut self) -> Result<Results> {
        let table = self.table.clone();
        let mut answered = Vec::new();
        if let Some(first) = self.held.first() {
            let keys = self.held.iter().flat_map(|facts| facts.keys.iter()).collect();
            let at = self.held.iter().flat_map(|facts| &facts.at).copied().collect_vec();
            match locate_within(&table.stream_view, &keys, &at, table.stream_view.reader.memory / 2) {
                // Their keys have many versions, or wide ones.
                Err(Error::TooLarge) => answered = self.join_as_many()?,
                located => {
                    let (versions, found) = located?;
                    let facts = concat_batches(first.rows.schema_ref(), self.held.iter().map(|facts| &facts.rows))?;
                    return Ok(Box::new(std::iter::once(table.beside(facts, &versions, found))));
                }
            }
        }
        let Some(sweep) = self.sweep else { return Ok(Box::new(answered.into_iter().map(Ok))) };
        // Every version has a start, so that tells which facts found one.
        let with_start = [&table.columns[..], &[table.view.zipper().valid_from()]].concat();
        Ok(Box::new(sweep.finish(&with_start)?.map(move |pair| {
            let (facts, mut versions) = pair?;
            let is_found = is_not_null(&versions.remove_column(table.columns.len()))?;
            if table.keeps_unmatched {
                return Ok(Joined { facts, versions });
            }
            Ok(Joined {
                facts: filter_record_batch(&facts, &is_found)?,
                versions: filter_record_batch(&versions, &is_found)?,
            })
        })))
    }

    fn join_as_many(&mut self) -> Result<Vec<Joined>> {
        let (table, held) = (&self.table, std::mem::take(&mut self.held));
        let Some(versions) = table.whole()? else {
            let sweep = self.sweep.get_or_insert_with(|| Sweep::new(table.stream_view.clone()));
            held.into_iter().try_for_each(|Facts { rows, keys, at }| sweep.push(rows, keys, at))?;
            return Ok(Vec::new());
        };
        let join = |Facts { rows, keys, at }| table.beside(rows, versions, versions.find(&keys, &at));
        held.into_iter().map(join).collect()
    }
}

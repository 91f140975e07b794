//! Lookups where neither the rows nor the table fit in memory, in one pass over the table: the probes are sorted by
//! key, and what they find is sorted back into the order of the rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use itertools::Itertools;
use ziplake_history::{Instant, Keys};
use ziplake_lake::{Error, Result};
use ziplake_sort::{Chunk, Keyed, Sorter, pipelined};
use ziplake_table::{Side, View};

use crate::lookup::locate_within;

const VERSIONS: usize = 0;
const ROWS: usize = 1;

pub(crate) struct Sweep {
    view: View,
    /// By key: an instant, and the place of its row.
    probes: Sorter<'static>,
    /// By place.
    results: Sorter<'static>,
    rows: i64,
}

/// How many lookups at once keep to a quarter of the memory, with the versions that they find.
pub(crate) fn lookups_at_once(view: &View) -> usize {
    let stored = view.files(Side::History).iter().chain(view.pending()).map(|file| file.entry());
    let (bytes, rows) = stored.fold((0, 0), |(bytes, rows), file| (bytes + file.bytes(), rows + file.rows()));
    let row_bytes = (16 * view.zipper().versions.fields().len()).max((3 * bytes / rows.max(1)) as usize);
    (view.reader.memory / 4 / (3 * row_bytes + 64)).max(1)
}

impl Sweep {
    pub fn new(view: View) -> Sweep {
        let memory = view.reader.memory;
        Sweep { view, probes: Sorter::new(memory * 2 / 3), results: Sorter::new(memory / 3), rows: 0 }
    }

    /// Takes rows of any kind, each with the key and the instant to look up for it.
    pub fn push(&mut self, rows: RecordBatch, keys: Keys, at: Vec<Option<Instant>>) -> Result<()> {
        let places = self.rows..self.rows + rows.num_rows() as i64;
        self.rows = places.end;
        let places: ArrayRef = Arc::new(Int64Array::from_iter_values(places));
        self.results.push(ROWS, Keyed { keys: Keys::encode(std::slice::from_ref(&places))?, batch: rows })?;
        let columns = [("at", Arc::new(Int64Array::from(at)) as ArrayRef, true), ("place", places, false)];
        self.probes.push(0, Keyed { keys, batch: RecordBatch::try_from_iter_with_nullable(columns)? })
    }

    /// The rows as they were pushed, each batch beside these `columns` of its versions.
    pub fn finish(
        self,
        columns: &[usize],
    ) -> Result<impl Iterator<Item = Result<(RecordBatch, RecordBatch)>> + Send + use<>> {
        let Sweep { view, probes, mut results, .. } = self;
        let mut at_a_time = lookups_at_once(&view) / 2 + 1;
        let mut chunks = probes.chunks().map(|chunk| chunk?.in_order(0)).filter_map(Result::transpose);
        let mut rest: Option<Keyed> = None;
        let mut next_run = || loop {
            let Some(probes) = rest.take().map(Ok).or_else(|| chunks.next()).transpose()? else { return Ok(None) };
            let (all, count) = (probes.keys.len(), probes.keys.len().min(at_a_time));
            match find(&view, probes.slice(0..count), columns) {
                // The rows are wider than their files let on.
                Err(Error::TooLarge) => (rest, at_a_time) = (Some(probes), count / 2),
                run => {
                    rest = (count < all).then(|| probes.slice(count..all));
                    return run.map(Some);
                }
            }
        };
        pipelined(std::iter::from_fn(|| next_run().transpose()), |run| results.push_run(VERSIONS, run).map(|()| true))?;

        let pair = |mut chunk: Chunk| {
            Ok(chunk.in_order(ROWS)?.zip(chunk.in_order(VERSIONS)?).map(|(rows, found)| (rows.batch, found.batch)))
        };
        Ok(results.chunks().filter_map(move |chunk| chunk.and_then(pair).transpose()))
    }
}

/// These `columns` of the versions that some probes find, by the places of their rows.
fn find(view: &View, Keyed { keys, batch }: Keyed, columns: &[usize]) -> Result<Keyed> {
    let [at, places] = [0, 1].map(|column| batch.column(column).as_primitive::<Int64Type>());
    let (versions, found) = locate_within(view, &keys, &at.iter().collect_vec(), view.reader.memory / 6)?;
    let mut pairs = places.values().iter().copied().zip(found).collect_vec();
    pairs.sort_unstable_by_key(|&(place, _)| place);
    let (places, found): (Vec<i64>, Vec<_>) = pairs.into_iter().unzip();
    Ok(Keyed { keys: Keys::encode(&[Arc::new(Int64Array::from(places))])?, batch: versions.gather(found, columns)? })
}

//! Versions in memory, ordered by key and time, to answer many lookups at once.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::Schema;
use itertools::Itertools;

use ziplake_history::version::instants;
use ziplake_history::{Instant, Keys};
use ziplake_lake::Result;
use ziplake_lake::file::{batch_bytes, take_rows};

use crate::{Scan, View, When, Zipper};

/// A column of text must stay under 2 GiB.
const MOST_BYTES: usize = i32::MAX as usize;

pub struct Timelines {
    versions: RecordBatch,
    /// Sorted and distinct.
    keys: Keys,
    /// Where each key's spans start, and then where the last one's end.
    firsts: Vec<u32>,
    /// The end, start and row of each version, by key and then by end.
    spans: Vec<(Instant, Instant, u32)>,
}

impl Timelines {
    pub(crate) fn new(zipper: &Zipper, versions: RecordBatch) -> Result<Timelines> {
        let width = zipper.source.len();
        let (starts, ends) = (instants(versions.column(width))?, instants(versions.column(width + 1))?);
        let stored = Keys::of(&versions, &zipper.rules.key)?;
        let (mut firsts, mut rows_of_keys, mut spans) = (vec![0], Vec::new(), Vec::with_capacity(stored.len()));
        for rows in stored.order().chunk_by(|&a, &b| stored.same(a, b)) {
            let first = spans.len();
            spans.extend(rows.iter().map(|&row| (ends[row as usize], starts[row as usize], row)));
            spans[first..].sort_unstable();
            firsts.push(spans.len() as u32);
            rows_of_keys.push(rows[0]);
        }
        Ok(Timelines { versions, keys: stored.take(rows_of_keys)?, firsts, spans })
    }

    /// For each key, the row of its version at the instant beside it. `order` is that of the keys.
    pub fn find(&self, probes: &Keys, order: &[u32], at: &[Option<Instant>]) -> Result<Vec<Option<u32>>> {
        let mut found = vec![None; probes.len()];
        let valid = |place: usize, key: usize| {
            let spans = &self.spans[self.firsts[key] as usize..self.firsts[key + 1] as usize];
            let probe = order[place] as usize;
            found[probe] = at[probe].and_then(|at| {
                let &(_, start, row) = spans.get(spans.partition_point(|&(end, ..)| end <= at))?;
                (start <= at).then_some(row)
            });
        };
        probes.take(order.to_vec())?.matches(self.keys.len(), |key| self.keys.get(key), valid);
        Ok(found)
    }

    /// Some `columns` of the `rows`, all null where there is no row.
    pub fn gather(&self, rows: Vec<Option<u32>>, columns: &[usize]) -> Result<RecordBatch> {
        let (batch, rows) = (self.versions.project(columns)?, UInt32Array::from(rows));
        let nullable = batch.schema_ref().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        Ok(RecordBatch::try_new(Arc::new(Schema::new(nullable.collect_vec())), take_rows(batch.columns(), &rows)?)?)
    }
}

impl View {
    /// The whole table, if it fits in half the memory.
    pub fn timelines(&self) -> Result<Option<Timelines>> {
        let (schema, mut room) = (&self.zipper().versions, Some((self.reader.memory / 2).min(MOST_BYTES)));
        let (all, index_bytes) = ((0..schema.fields().len()).collect_vec(), size_of::<(Instant, Instant, u32)>());
        let rows = self.files(crate::Side::History).iter().map(|file| file.entry().rows() - file.live.deleted_rows());
        if Some(rows.sum::<u64>() as usize * (index_bytes + 4 * all.len())) > room {
            return Ok(None);
        }
        let mut parts: Vec<Vec<ArrayRef>> =
            schema.fields().iter().map(|field| vec![new_empty_array(field.data_type())]).collect();
        self.scan(&Scan { when: When::Always, filter: None, columns: &all }, &mut |batch| {
            room = room.and_then(|room| room.checked_sub(batch_bytes(&batch) + batch.num_rows() * index_bytes));
            parts.iter_mut().zip(batch.into_parts().1).for_each(|(parts, column)| parts.push(column));
            room.map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
        })?;
        if room.is_none() {
            return Ok(None);
        }
        // A column at a time, so that the table is never in memory twice.
        let columns = parts.into_iter().map(|parts| concat(&parts.iter().map(|part| &**part).collect_vec()));
        Timelines::new(self.zipper(), RecordBatch::try_new(schema.clone(), columns.try_collect()?)?).map(Some)
    }
}

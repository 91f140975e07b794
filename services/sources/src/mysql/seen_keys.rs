//! Of the events that rewind a table, leaves one for each key that it then had, and none for any other.
//!
//! Their positions alone give the right state. But a later key would be upserted and deleted in one instant, which
//! leaves a trace in a table that flags or ignores deletes.

use std::collections::HashSet;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};

use ziplake_engine::source::Op;

/// Keys beyond this much memory are left to their positions.
const MAX_BYTES: usize = 256 << 20;
const BYTES_PER_KEY: usize = 48;

#[derive(Default)]
pub(super) struct SeenKeys {
    /// The keys whose first change has been undone.
    settled: HashSet<Box<[u8]>>,
    bytes: usize,
    is_closed: bool,
}

impl SeenKeys {
    /// From here on come the snapshot's rows, in which no key repeats.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn drop_repeats(
        &mut self,
        events: &RecordBatch,
        key: &[usize],
        ops: impl Iterator<Item = Op>,
    ) -> Result<RecordBatch, ArrowError> {
        let key = events.project(key)?;
        let fields = key.columns().iter().map(|column| SortField::new(column.data_type().clone()));
        let keys = RowConverter::new(fields.collect())?.convert_columns(key.columns())?;
        let keep = keys.iter().zip(ops).map(|(key, op)| op == Op::Truncate || self.keeps(key.data(), op));
        filter_record_batch(events, &BooleanArray::from(Vec::from_iter(keep)))
    }

    fn keeps(&mut self, key: &[u8], op: Op) -> bool {
        if self.settled.contains(key) {
            return false;
        }
        if self.is_closed || self.bytes >= MAX_BYTES {
            return true;
        }
        self.settled.insert(key.into());
        self.bytes += key.len() + BYTES_PER_KEY;
        op == Op::Upsert
    }
}

//! Any number of keys in bounded memory, to be asked about in key order.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use ziplake_history::Keys;
use ziplake_lake::Result;
use ziplake_sort::{Keyed, Sorter};

pub(super) struct KeySet(Sorter<'static>);

impl KeySet {
    pub fn new(memory: usize) -> KeySet {
        KeySet(Sorter::new(memory))
    }

    pub fn push(&mut self, keys: Keys) -> Result<()> {
        let batch = RecordBatch::try_from_iter([("key", Arc::new(keys.array().clone()) as ArrayRef)])?;
        self.0.push(0, Keyed { keys, batch })
    }

    pub fn into_sorted(self) -> SortedKeys {
        let batches = self.0.sorted().map(|batch| Ok(batch?.column(0).as_binary().clone().into()));
        SortedKeys { current: Keys::from_iter(Vec::<Vec<u8>>::new()), rest: Box::new(batches.fuse()) }
    }
}

pub(super) struct SortedKeys {
    current: Keys,
    rest: Box<dyn Iterator<Item = Result<Keys>>>,
}

impl SortedKeys {
    /// `key` must not be below one that was asked about before.
    pub fn contains(&mut self, key: &[u8]) -> Result<bool> {
        loop {
            let place = self.current.partition_point(0..self.current.len(), |other| other < key);
            if place < self.current.len() {
                return Ok(self.current.get(place) == key);
            }
            let Some(next) = self.rest.next() else { return Ok(false) };
            self.current = next?;
        }
    }
}

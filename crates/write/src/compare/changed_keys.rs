//! The keys that have an event in the log after some commit.

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use ziplake_history::Keys;
use ziplake_history::event::{Events, Op, commit_of};
use ziplake_lake::Result;
use ziplake_read::{in_turn, read_all};
use ziplake_table::{Side, View};

use super::key_set::{KeySet, SortedKeys};

pub(super) enum ChangedKeys {
    /// After a truncate or a retract.
    All,
    Some(SortedKeys),
}

impl ChangedKeys {
    /// Goes by the events' arrivals, since a compaction mixes the events of many commits in one file.
    pub fn after(view: &View, commit: u64, memory: usize) -> Result<ChangedKeys> {
        let commit = i64::try_from(commit).unwrap_or(i64::MAX);
        let files = view.files(Side::Log).iter().filter(|file| commit_of(file.last_arrival()) > commit).collect();
        let mut keys = KeySet::new(memory);
        for batch in in_turn(files, |file| read_all(view, file)) {
            let batch = batch?;
            let is_later =
                BooleanArray::from_unary(Events::of(&batch)?.arrivals, |arrival| commit_of(arrival) > commit);
            let later = filter_record_batch(&batch, &is_later)?;
            let events = Events::of(&later)?;
            if (0..later.num_rows()).any(|row| !events.op(row).is_some_and(Op::has_key)) {
                return Ok(ChangedKeys::All);
            }
            keys.push(Keys::of(&later, &view.zipper().rules.key)?)?;
        }
        Ok(ChangedKeys::Some(keys.into_sorted()))
    }

    /// `key` must not be below one that was asked about before.
    pub fn contains(&mut self, key: &[u8]) -> Result<bool> {
        match self {
            ChangedKeys::All => Ok(true),
            ChangedKeys::Some(keys) => keys.contains(key),
        }
    }
}

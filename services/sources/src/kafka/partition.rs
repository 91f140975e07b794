//! One partition's messages between their fetch and their commit.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use ziplake_engine::source::{CONTEXT, Message, Messages};

/// Which partition it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub topic: String,
    pub index: i32,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "topic {}, partition {}", self.topic, self.index)
    }
}

#[derive(Default)]
pub(super) struct Partition {
    pub place: Place,
    /// The first offset that no batch has had.
    pub taken: i64,
    /// The next offset to fetch.
    pub next: i64,
    /// Where its committed records ended when the cluster was last asked.
    pub end: i64,
    /// Whether records were left in its queue, as it holds its share already.
    pub is_held_back: bool,
    /// Whether the last that came from the broker was that it has no more.
    pub is_at_end: bool,
    /// Whether it has stayed so while `end` did not move. Compaction may have removed all before that.
    is_drained: bool,
    /// Its topic was deleted. What it holds is still taken.
    pub is_gone: bool,
    /// The latest time among the messages fetched so far.
    pub clock: Option<i64>,
    /// The size of `held`.
    pub bytes: usize,
    /// The last messages before `taken`.
    context: Vec<Message>,
    held: Vec<Message>,
}

impl Partition {
    /// It is fetched from a little before `taken`, for the context. Transactions' markers take offsets too.
    pub fn new(place: Place, taken: i64, bounds: &RangeInclusive<i64>) -> Partition {
        let next = (*bounds.start()).max(taken - 2 * CONTEXT as i64);
        Partition { place, taken, next, end: *bounds.end(), ..Partition::default() }
    }

    /// Whether the broker has more.
    pub fn is_behind(&self) -> bool {
        (self.next < self.end || self.is_held_back) && !self.is_drained && !self.is_gone
    }

    /// How many offsets the cluster has beyond those that are taken.
    pub fn lag(&self) -> u64 {
        let end = if self.is_drained { self.next } else { self.end.max(self.next) };
        end.saturating_sub(self.taken).try_into().unwrap_or(0)
    }

    pub fn note_end(&mut self, end: i64) {
        self.is_drained = self.is_at_end && end == self.end;
        (self.end, self.is_held_back) = (end, false);
    }

    /// One that it has already, as after a new connection, is passed over.
    pub fn add(&mut self, message: Message) {
        (self.is_at_end, self.is_drained) = (false, false);
        if message.offset < self.next {
            return;
        }
        (self.next, self.clock) = (message.offset.saturating_add(1), self.clock.max(message.time));
        if message.offset < self.taken {
            self.context.push(message);
        } else {
            self.bytes += message.size();
            self.held.push(message);
        }
    }

    /// The time of the first message that is not taken, or else of the one before it.
    pub fn stands_at(&self) -> Option<i64> {
        self.held.first().map_or(self.clock, |message| message.time)
    }

    /// Gives up its messages as far as the first that is later than `horizon`.
    pub fn take(&mut self, horizon: Option<i64>) -> Option<Messages> {
        let count = self.held.iter().take_while(|message| message.time <= horizon).count();
        self.taken = self.held.get(count).map_or(self.next, |message| message.offset).max(self.taken);
        if count == 0 {
            return None;
        }
        let chosen = self.context.len()..self.context.len() + count;
        let following = self.held.iter().take(count + CONTEXT).cloned();
        let all: Arc<[Message]> = self.context.drain(..).chain(following).collect();
        self.bytes -= self.held.drain(..count).map(|message| message.size()).sum::<usize>();
        self.context = all[chosen.end.saturating_sub(CONTEXT)..chosen.end].to_vec();
        let (topic, partition) = (self.place.topic.clone(), self.place.index);
        Some(Messages { topic, partition, all, chosen: chosen.collect(), key: Vec::new() })
    }
}

/// The time up to which every partition has been fetched.
///
/// A batch stops there, so that a backlog is read in the order of time. Otherwise one partition could run days ahead
/// of another, and the watermark would pass events that are still to come.
pub(super) fn horizon<'a>(partitions: impl Iterator<Item = &'a Partition>) -> Option<i64> {
    partitions
        .filter(|partition| partition.is_behind())
        .map(|partition| partition.clock)
        .min()
        .unwrap_or(Some(i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fetched(taken: i64, times: &[i64], end: i64) -> Partition {
        let mut partition = Partition::new(Place::default(), taken, &(0..=end));
        let messages =
            times.iter().zip(0..).map(|(&time, offset)| Message { offset, time: Some(time), ..Message::default() });
        messages.for_each(|message| partition.add(message));
        partition
    }

    fn offsets(messages: &Messages) -> Vec<i64> {
        messages.chosen.iter().map(|&index| messages.all[index].offset).collect()
    }

    #[test]
    fn no_partition_runs_ahead_of_one_that_has_more_to_fetch() {
        let mut partitions = [fetched(0, &[10, 20], 100), fetched(0, &[5, 15, 25, 18], 4), fetched(0, &[1], 1)];
        let until = horizon(partitions.iter());
        let taken = partitions.each_mut().map(|partition| offsets(&partition.take(until).unwrap()));
        assert_eq!(taken, [vec![0, 1], vec![0, 1], vec![0]]);
        assert_eq!(partitions[1].taken, 2);

        partitions[0].end = 2;
        let rest = partitions[1].take(horizon(partitions.iter())).unwrap();
        assert_eq!((offsets(&rest), rest.all.len(), partitions[1].bytes), (vec![2, 3], 4, 0));
    }

    #[test]
    fn what_was_taken_before_a_restart_is_only_context_and_gaps_are_passed() {
        let mut partition = fetched(2, &[1, 2, 3], 9);
        partition.next = 9;
        let messages = partition.take(Some(i64::MAX)).unwrap();
        assert_eq!((offsets(&messages), messages.all.len(), partition.taken), (vec![2], 3, 9));
    }

    #[test]
    fn a_partition_whose_last_records_are_compacted_away_holds_no_other_back_for_long() {
        let mut partition = Partition { is_at_end: true, ..fetched(0, &[1, 2], 5) };
        partition.note_end(7);
        assert_eq!((horizon([&partition].into_iter()), partition.lag()), (Some(2), 7));
        partition.note_end(7);
        assert_eq!((horizon([&partition].into_iter()), partition.lag()), (Some(i64::MAX), 2));
    }
}

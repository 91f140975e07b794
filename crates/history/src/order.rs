//! The order of one key's events from a connector: the source's log decides it, and time only labels it.
//!
//! Neither witness will do alone. A snapshot row is stamped later than the state that it shows, and MySQL stamps a
//! change before its wait for a lock; but positions start again after a restore, and some messages have none. So the
//! events are taken as they arrived, and each goes to the end unless an event that is there is shown to be later.
//! `docs/reference/order.md` states the rule, with examples.

use std::collections::{HashMap, VecDeque};

use crate::event::{Events, Kind};
use crate::{Ambiguity, Stamp};

/// How much later than the state that it shows a snapshot row may be stamped: a day, in microseconds.
pub const SNAPSHOT_WINDOW: i64 = 86_400_000_000;

/// What the order needs to know of a connector's event.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Logged {
    pub stamp: Stamp,
    pub kind: Kind,
    pub server: Option<i64>,
}

/// An event in its place.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Placed {
    /// Its index among the events that were given.
    pub event: usize,
    /// When it takes effect. These times never fall.
    pub time: i64,
    /// Whether it was put on the other side of an event than their times say.
    pub reordered: bool,
    pub ambiguity: Option<Ambiguity>,
}

impl Logged {
    /// None for a plain row.
    pub fn of(events: &Events, row: usize) -> Option<Logged> {
        Some(Logged { kind: events.kind(row)?, stamp: Stamp::of(events, row), server: events.server(row) })
    }

    /// The positions of this event and of one that arrived after it, if they are places in the same log.
    fn positions(&self, newer: &Logged) -> Option<(i128, i128)> {
        let straddles_snapshot = self.kind.is_snapshot() && newer.kind.is_in_first_transaction();
        self.stamp
            .position
            .zip(newer.stamp.position)
            .filter(|_| !self.is_from_another_log(newer) && !straddles_snapshot)
    }

    fn is_from_another_log(&self, other: &Logged) -> bool {
        self.server.zip(other.server).is_some_and(|(own, other)| own != other)
    }

    /// Whether arrival tells nothing either: a message without a position has its Kafka partition for a log.
    fn is_from_another_partition(&self, newer: &Logged) -> bool {
        newer.stamp.position.is_none() && self.is_from_another_log(newer)
    }

    /// Whether `next` arrived after this event, and neither its time nor its position is lower. Where that holds of
    /// all neighbours, there is nothing to arrange.
    pub fn plainly_precedes(&self, next: &Logged) -> bool {
        self.stamp.arrival <= next.stamp.arrival
            && self.stamp.time <= next.stamp.time
            && self.stamp.position <= next.stamp.position
            && next.kind != Kind::Load
    }
}

/// Puts `events`, which are in the order of their arrival, in the order of the source's log.
///
/// `first_plain` is the arrival of the key's first plain row. `is_same` says whether two events have the same op and
/// values.
pub(crate) fn arrange(
    events: &[Logged],
    skew: i64,
    first_plain: Option<i64>,
    is_same: impl Fn(usize, usize) -> bool,
) -> Vec<Placed> {
    let mut order = Arrangement {
        events,
        skew,
        first_plain,
        slots: VecDeque::with_capacity(events.len()),
        slot_of: Vec::with_capacity(events.len()),
        by_stamp: HashMap::new(),
        last_appended: None,
    };
    let mut placed: Vec<Placed> = (0..events.len()).map(|event| order.place(event, &is_same)).collect();

    let mut ranks = vec![(0, 0); events.len()];
    for (rank, slot) in order.slots.iter().enumerate() {
        ranks[slot.first] = (rank, slot.clock);
    }
    placed.iter_mut().for_each(|placed| placed.time = ranks[order.slot_of[placed.event]].1);
    placed.sort_by_key(|placed| ranks[order.slot_of[placed.event]].0);
    placed
}

/// One place in the log. Its events have the same time and position, and go by arrival: a replay, or the several
/// changes of a compressed transaction.
#[derive(Clone, Copy)]
struct Slot {
    /// The event that arrived first, which names the slot.
    first: usize,
    /// Its events' time. A snapshot row's is lowered to that of what follows it, as its own stamp is the one that is off.
    time: i64,
    /// When it takes effect: the latest time of this slot and those before it.
    clock: i64,
}

struct Arrangement<'a> {
    events: &'a [Logged],
    skew: i64,
    first_plain: Option<i64>,
    slots: VecDeque<Slot>,
    /// For each event so far, the first event of its slot.
    slot_of: Vec<usize>,
    /// The events so far, by their time and position.
    by_stamp: HashMap<(i64, Option<i128>), Vec<usize>>,
    /// The newest slot's event, if that is a change and went to the end.
    last_appended: Option<usize>,
}

impl Arrangement<'_> {
    fn place(&mut self, event: usize, is_same: impl Fn(usize, usize) -> bool) -> Placed {
        let new = self.events[event];
        let mut placed = Placed { event, time: new.stamp.time, reordered: false, ambiguity: None };
        let slot = if let Some(last) = self.same_stamp_before(self.slots.len(), &new) {
            last
        } else if let Some(slot) = self.replayed(event, &is_same) {
            // Right after a step back, this may as well be a new change that brings the old values back.
            let at_the_end = self.slots.back().is_some_and(|last| last.clock == new.stamp.time);
            placed.ambiguity = (at_the_end && new.stamp.position.is_none()).then_some(Ambiguity::Replay);
            slot
        } else if self.is_outranked(&new) {
            placed.reordered = self.slots.front().is_some_and(|first| first.clock < new.stamp.time);
            placed.ambiguity = placed.reordered.then_some(Ambiguity::LateSnapshot);
            self.insert(0, event)
        } else {
            let index = self.index_for(&new);
            self.same_stamp_before(index, &new).unwrap_or_else(|| {
                if let Some(before) = index.checked_sub(1).map(|before| self.slots[before]) {
                    placed.reordered = before.clock > new.stamp.time;
                    placed.ambiguity = self.ambiguity_after(&self.events[before.first], &new);
                }
                self.insert(index, event)
            })
        };
        self.slot_of.push(slot);
        self.by_stamp.entry((new.stamp.time, new.stamp.position)).or_default().push(event);
        placed
    }

    /// The slot before `index`, if it has the time and position of `new`.
    fn same_stamp_before(&self, index: usize, new: &Logged) -> Option<usize> {
        let first = self.slots[index.checked_sub(1)?].first;
        let stamp = self.events[first].stamp;
        ((stamp.time, stamp.position) == (new.stamp.time, new.stamp.position)).then_some(first)
    }

    /// The slot of the event that this one repeats. Without a position, only the values can tell.
    fn replayed(&self, event: usize, is_same: impl Fn(usize, usize) -> bool) -> Option<usize> {
        let Stamp { time, position, .. } = self.events[event].stamp;
        let earlier = self.by_stamp.get(&(time, position))?;
        let original = *earlier.iter().find(|&&other| position.is_some() || is_same(other, event))?;
        let is_new = position.is_none() && self.continues_past_snapshot(event, *earlier.last()?, is_same);
        (!is_new).then_some(self.slot_of[original])
    }

    /// Whether `event` changes the row that `latest`, of the same time, left, and only snapshot rows of that very row
    /// have come between the two.
    ///
    /// Changes of one time go by arrival, as a key may well be deleted twice in a second. A snapshot row that shows
    /// nothing new must not turn the second of them into a replay.
    fn continues_past_snapshot(&self, event: usize, latest: usize, is_same: impl Fn(usize, usize) -> bool) -> bool {
        let is_snapshot = |event: usize| self.events[event].kind.is_snapshot();
        let shows_nothing_new = |first: usize| is_snapshot(first) && is_same(first, latest);
        let last_news = self.slots.iter().map(|slot| slot.first).rfind(|&first| !shows_nothing_new(first));
        !is_snapshot(event) && !is_same(latest, event) && last_news == Some(self.slot_of[latest])
    }

    /// Whether `new` is a row of the key's first snapshot, and only arrives after the changes made while that ran.
    ///
    /// If anything shows that the key had a state before, the row is from a later snapshot, and must mend it.
    fn is_outranked(&self, new: &Logged) -> bool {
        let Some(first) = self.slots.front().filter(|_| new.kind.is_snapshot()) else { return false };
        let first = &self.events[first.first];
        let outranks = |change: &Logged| {
            let is_higher = change.positions(new).is_some_and(|(own, snapshot)| own > snapshot);
            !change.kind.is_snapshot() && (new.kind == Kind::Load || is_higher)
        };
        first.stamp.time >= new.stamp.time - SNAPSHOT_WINDOW
            && !first.kind.brings_row()
            && self.first_plain.is_none_or(|arrival| arrival > new.stamp.arrival)
            && self.slots.iter().all(|slot| outranks(&self.events[slot.first]))
    }

    /// Before the first slot that is shown to be later than `new`, or else at the end.
    fn index_for(&self, new: &Logged) -> usize {
        if self.continues_the_last(new) {
            return self.slots.len();
        }
        // What is earlier by time stays earlier, even at a higher position: the positions have then started again.
        let start = self.slots.partition_point(|slot| slot.clock < new.stamp.time);
        let rest = || (start..self.slots.len()).map(|index| (index, &self.events[self.slots[index].first]));
        let Some((index, later)) = rest().find(|(_, old)| self.is_later(old, new)) else { return self.slots.len() };
        if later.positions(new).is_some() || later.is_from_another_partition(new) {
            return index;
        }
        // Too far back for a step of the clock: this event was delivered late, and goes by its time.
        let is_later_by_time = |old: &Logged| {
            let has_its_say = old.kind.is_snapshot() || old.positions(new).is_some();
            if has_its_say { self.is_later(old, new) } else { old.stamp.time > new.stamp.time }
        };
        rest().find(|(_, old)| is_later_by_time(old)).map_or(index, |(index, _)| index)
    }

    /// A short cut, without which a busy key would search all its changes during a snapshot for each of them: no
    /// slot was later than the last one, so none is later than a change that follows that in every way.
    fn continues_the_last(&self, new: &Logged) -> bool {
        self.last_appended.map(|last| &self.events[last]).is_some_and(|last| {
            let source =
                |event: &Logged| (event.server, event.stamp.position.is_some(), event.kind.is_in_first_transaction());
            !new.kind.is_snapshot() && source(last) == source(new) && last.plainly_precedes(new)
        })
    }

    /// Whether `old` came after `new` in the source's log, although it arrived before.
    fn is_later(&self, old: &Logged, new: &Logged) -> bool {
        let ahead = old.stamp.time - new.stamp.time;
        match old.positions(new) {
            Some((own, other)) if own != other => own > other,
            // A snapshot has the position at which the changes after it begin.
            Some(_) => !old.kind.is_snapshot() && ahead > 0,
            None if new.kind.is_snapshot() => ahead > 0,
            None if old.kind.is_snapshot() => ahead > SNAPSHOT_WINDOW,
            None if old.is_from_another_partition(new) => ahead > 0,
            None => ahead > self.skew,
        }
    }

    /// What is unsure about putting `new` right after `old`.
    fn ambiguity_after(&self, old: &Logged, new: &Logged) -> Option<Ambiguity> {
        let is_lower = old.positions(new).is_some_and(|(own, other)| own > other);
        if is_lower && !new.kind.is_in_first_transaction() {
            return Some(Ambiguity::Restart);
        }
        let longest_step = if old.kind.is_snapshot() { SNAPSHOT_WINDOW } else { self.skew };
        (old.stamp.time - new.stamp.time > longest_step).then_some(Ambiguity::StepBack)
    }

    /// The clocks after `index` stay as they are: an event goes before a slot only if its time is not above that clock.
    fn insert(&mut self, index: usize, event: usize) -> usize {
        let new = &self.events[event];
        self.last_appended = Some(event).filter(|_| index == self.slots.len() && !new.kind.is_snapshot());
        let next = self.slots.get(index).filter(|_| new.kind.is_snapshot());
        let time = next.map_or(new.stamp.time, |next| next.time.min(new.stamp.time));
        self.slots.insert(index, Slot { first: event, time, clock: time });

        let is_lowered = |slot: &&Slot| self.events[slot.first].kind.is_snapshot() && slot.time > time;
        let first_lowered = index - self.slots.range(..index).rev().take_while(is_lowered).count();
        let clock = first_lowered.checked_sub(1).map_or(time, |before| self.slots[before].clock.max(time));
        self.slots.range_mut(first_lowered..=index).for_each(|slot| (slot.time, slot.clock) = (time, clock));
        event
    }
}

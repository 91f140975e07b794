//! The model's order of one key's events, as `docs/reference/order.md` states it, with no short cut.

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::{Value, json};
use ziplake_engine::Time;

use crate::model::{Change, Event};

const SKEW: TimeDelta = TimeDelta::hours(1);
const SNAPSHOT_WINDOW: TimeDelta = TimeDelta::days(1);

/// What a connector says of an event besides its time and position.
#[derive(Debug, Clone, Copy, Default)]
pub struct Origin {
    pub is_snapshot: bool,
    pub is_insert: bool,
    /// Whether a delete has the whole old row.
    pub is_full: bool,
    pub in_first_transaction: bool,
    pub server: Option<i64>,
}

impl Origin {
    /// Makes a connector's event of a plain one. Its time may step back, by less or more than the skew.
    pub fn adopt(rng: &mut Rng, mut event: Event, earliest: Time) -> Event {
        let mut origin = Origin { server: [None, Some(1), Some(1), Some(2)][rng.usize(..4)], ..Origin::default() };
        if let Change::Upsert(_, values) = &event.change {
            let (roll, is_whole) = (rng.u8(..10), values.contains_key("name"));
            (origin.is_snapshot, origin.is_insert) = (roll < 2, roll > 6 && is_whole);
        }
        origin.is_full = rng.bool();
        origin.in_first_transaction = !origin.is_snapshot && event.position.is_some() && rng.u8(..8) == 0;
        event.time = earliest.max(event.time - TimeDelta::minutes([0, 0, 0, 1, 50, 70][rng.usize(..6)]));
        Event { origin: Some(origin), ..event }
    }

    /// The event as Debezium sends it.
    pub fn message(self, event: &Event) -> String {
        let (op, before, after) = match &event.change {
            Change::Upsert(key, values) => {
                let mut row = json!({"id": key, "name": "__debezium_unavailable_value"});
                values.iter().for_each(|(column, value)| row[column] = value.clone());
                (
                    if self.is_snapshot {
                        "r"
                    } else if self.is_insert {
                        "c"
                    } else {
                        "u"
                    },
                    Value::Null,
                    row,
                )
            }
            Change::Delete(key) => ("d", json!({"id": key, "name": self.is_full.then_some("gone")}), Value::Null),
            Change::Truncate => ("t", Value::Null, Value::Null),
        };
        let mut source = json!({"connector": "postgresql", "table": "users", "ts_us": event.time.timestamp_micros()});
        source["server_id"] = self.server.into();
        if let Some(position) = event.position.map(|position| position.to_string()) {
            source["sequence"] =
                json!([(!self.in_first_transaction).then_some(&position), position]).to_string().into();
        }
        format!("{}\n", json!({"before": before, "after": after, "source": source, "op": op}))
    }
}

/// An event with its place in the order of arrival.
#[derive(Clone, Copy)]
struct Arrived<'a> {
    event: &'a Event,
    origin: Origin,
    arrival: usize,
}

impl Arrived<'_> {
    /// As it is stored: a connector's is the pair in its `sequence`.
    fn position(&self) -> Option<i128> {
        let position = i128::from(self.event.position?);
        Some(if self.event.origin.is_some() { position << 64 | position } else { position })
    }

    fn stamp(&self) -> (Time, Option<i128>) {
        (self.event.time, self.position())
    }

    fn content(&self) -> Value {
        match &self.event.change {
            Change::Upsert(_, values) => values.clone().into_iter().filter(|(_, value)| !value.is_null()).collect(),
            Change::Delete(_) => "delete".into(),
            Change::Truncate => "truncate".into(),
        }
    }

    fn is_from_another_log(&self, new: &Arrived) -> bool {
        self.origin.server.zip(new.origin.server).is_some_and(|(own, other)| own != other)
    }

    fn is_from_another_partition(&self, new: &Arrived) -> bool {
        new.position().is_none() && self.is_from_another_log(new)
    }

    fn positions(&self, new: &Arrived) -> Option<(i128, i128)> {
        let straddles_snapshot = self.origin.is_snapshot && new.origin.in_first_transaction;
        self.position().zip(new.position()).filter(|_| !self.is_from_another_log(new) && !straddles_snapshot)
    }

    fn is_later_than(&self, new: &Arrived) -> bool {
        let ahead = self.event.time - new.event.time;
        match self.positions(new) {
            Some((own, other)) if own != other => own > other,
            Some(_) => !self.origin.is_snapshot && ahead > TimeDelta::zero(),
            None if new.origin.is_snapshot => ahead > TimeDelta::zero(),
            None if self.origin.is_snapshot => ahead > SNAPSHOT_WINDOW,
            None if self.is_from_another_partition(new) => ahead > TimeDelta::zero(),
            None => ahead > SKEW,
        }
    }
}

/// The events that take effect, in their order, each with its time. `events` are in the order of their arrival.
pub fn steps<'a>(events: &[&'a Event], by_position: bool) -> Vec<(&'a Event, Time)> {
    let arrived =
        |(arrival, &event): (usize, &&'a Event)| Arrived { event, origin: event.origin.unwrap_or_default(), arrival };
    let (logged, mut plain): (Vec<_>, Vec<_>) =
        events.iter().enumerate().map(arrived).partition(|arrived| arrived.event.origin.is_some() && !by_position);
    let first_plain = plain.iter().find(|row| row.event.key().is_some()).map(|row| row.arrival);
    plain.sort_by_key(|row| ((!by_position).then_some(row.event.time), row.position()));

    let mut slots = Vec::new();
    logged.into_iter().for_each(|new| place(&mut slots, new, first_plain));
    let (mut plain, mut merged) = (plain.into_iter().peekable(), Vec::new());
    for (new, time) in slots.iter().zip(times(&slots)).flat_map(|(slot, time)| slot.iter().map(move |&new| (new, time)))
    {
        let is_before = |row: &Arrived| (row.stamp(), row.arrival) < ((time, new.position()), new.arrival);
        merged.extend(std::iter::from_fn(|| plain.next_if(is_before)).map(|row| (row, row.event.time)));
        merged.push((new, time));
    }
    merged.extend(plain.map(|row| (row, row.event.time)));
    without_departures(merged)
}

fn place<'a>(slots: &mut Vec<Vec<Arrived<'a>>>, new: Arrived<'a>, first_plain: Option<usize>) {
    let is_twin =
        |old: &Arrived| old.stamp() == new.stamp() && (new.position().is_some() || old.content() == new.content());
    let twins = (0..)
        .zip(&*slots)
        .flat_map(|(index, slot)| slot.iter().filter(|old| is_twin(old)).map(move |old| (old.arrival, index)));
    let last = slots.len().checked_sub(1).filter(|&last| slots[last][0].stamp() == new.stamp());
    let twin = twins.min().filter(|_| !continues_past_snapshot(slots, &new));
    if let Some(index) = last.or(twin.map(|(_, index)| index)) {
        return slots[index].push(new);
    }

    let firsts: Vec<Arrived> = slots.iter().map(|slot| slot[0]).collect();
    let outranks =
        |old: &Arrived| !old.origin.is_snapshot && old.positions(&new).is_some_and(|(own, other)| own > other);
    let is_from_the_first_snapshot = new.origin.is_snapshot
        && firsts
            .first()
            .is_some_and(|first| !first.origin.is_insert && new.event.time - first.event.time <= SNAPSHOT_WINDOW)
        && first_plain.is_none_or(|arrival| arrival > new.arrival)
        && firsts.iter().all(outranks);
    if is_from_the_first_snapshot {
        return slots.insert(0, vec![new]);
    }

    let start = times(slots).into_iter().position(|time| time >= new.event.time).unwrap_or(firsts.len());
    let find = |is_later: &dyn Fn(&Arrived) -> bool| (start..firsts.len()).find(|&index| is_later(&firsts[index]));
    let by_time = |old: &Arrived| match old.origin.is_snapshot || old.positions(&new).is_some() {
        true => old.is_later_than(&new),
        false => old.event.time > new.event.time,
    };
    let index = match find(&|old| old.is_later_than(&new)) {
        Some(index) if firsts[index].positions(&new).is_none() && !firsts[index].is_from_another_partition(&new) => {
            find(&by_time).unwrap_or(index)
        }
        index => index.unwrap_or(firsts.len()),
    };
    match index.checked_sub(1).filter(|&before| firsts[before].stamp() == new.stamp()) {
        Some(before) => slots[before].push(new),
        None => slots.insert(index, vec![new]),
    }
}

/// Whether a message without a position changes the row that the latest event of its time left, and only snapshot
/// rows of that row have come between the two.
fn continues_past_snapshot(slots: &[Vec<Arrived>], new: &Arrived) -> bool {
    let placed = slots.iter().enumerate().flat_map(|(index, slot)| slot.iter().map(move |old| (index, old)));
    let latest = placed.filter(|(_, old)| old.stamp() == new.stamp()).max_by_key(|(_, old)| old.arrival);
    latest.is_some_and(|(index, latest)| {
        let shows_nothing_new = |old: &Arrived| old.origin.is_snapshot && old.content() == latest.content();
        new.position().is_none()
            && !new.origin.is_snapshot
            && new.content() != latest.content()
            && slots.iter().rposition(|slot| !shows_nothing_new(&slot[0])) == Some(index)
    })
}

/// A snapshot row is lowered to the time of what follows it; then each time is raised to the highest so far.
fn times(slots: &[Vec<Arrived>]) -> Vec<Time> {
    let mut times: Vec<Time> = slots.iter().map(|slot| slot[0].event.time).collect();
    for index in (1..slots.len()).rev().filter(|&index| slots[index - 1][0].origin.is_snapshot) {
        times[index - 1] = times[index - 1].min(times[index]);
    }
    (1..slots.len()).for_each(|index| times[index] = times[index].max(times[index - 1]));
    times
}

/// An insert onto a live key displaces its row, and the next full delete of the same time is that row's.
fn without_departures<'a>(steps: Vec<(Arrived<'a>, Time)>) -> Vec<(&'a Event, Time)> {
    let (mut is_live, mut displaced_at, mut departure, mut now) = (false, None, None, Time::MIN_UTC);
    let (mut newcomer, mut kept) = (None::<(Arrived, bool)>, Vec::new());
    for (step, time) in steps {
        now = now.max(time);
        let is_replay = departure.take() == Some(step.stamp()) && step.position().is_some();
        match step.event.change {
            Change::Upsert(..) if step.origin.is_insert => {
                newcomer = newcomer.filter(|(first, _)| first.stamp() == step.stamp());
                let (first, met_a_row) = *newcomer.get_or_insert((step, is_live));
                let meets_a_row = if first.content() == step.content() { met_a_row } else { is_live };
                displaced_at = meets_a_row.then_some(step.event.time);
            }
            Change::Delete(_) if step.origin.is_full && (is_replay || displaced_at == Some(step.event.time)) => {
                (displaced_at, departure) = (None, Some(step.stamp()));
                continue;
            }
            Change::Delete(_) | Change::Truncate => displaced_at = None,
            _ => {}
        }
        is_live = matches!(step.event.change, Change::Upsert(..));
        kept.push((step.event, now));
    }
    kept
}

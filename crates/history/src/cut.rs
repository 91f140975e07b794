//! Where a fold of one key may start, so that it need not read the key's whole past.
//!
//! Plain rows go by their times, so any time parts them. A connector's events go by their arrivals too, and a time
//! parts them only if all that lies before it also arrived first, and no snapshot row after it moves to the front.

use crate::event::{Events, Kind, commit_of};
use crate::order::Logged;
use crate::{Rules, SNAPSHOT_WINDOW, Stamp, TableWide};

/// Which of a key's events a fold needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reach {
    /// All from this time on. With `i64::MIN`, the fold must start from the key's first event.
    pub time: i64,
    /// To be sure of that time: a connector's events from this commit on.
    pub commit: i64,
    /// And these, which may be further on in the source's log.
    pub higher: Option<Higher>,
}

/// A connector's events from a time on with a position above this one; with None, all from that time on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Higher {
    pub time: i64,
    pub position: Option<i128>,
}

impl Reach {
    pub fn from_time(time: i64) -> Reach {
        Reach { time, commit: i64::MAX, higher: None }
    }
}

impl Higher {
    /// Whether an event with this time and position, or a file with these upper bounds, may be among them.
    pub fn may_include(self, time: i64, position: Option<i128>) -> bool {
        time >= self.time && (self.position.is_none() || position > self.position)
    }

    fn with(self, other: Option<Higher>) -> Higher {
        let other = other.unwrap_or(self);
        Higher { time: self.time.min(other.time), position: self.position.min(other.position) }
    }
}

/// Works out the reach of one key after another.
pub struct Reaches<'a> {
    pub rules: &'a Rules,
    pub table_wide: &'a TableWide,
    pub events: Events<'a>,
    /// The events with lower arrivals are zipped.
    pub pending_from: i64,
    /// The latest time and the highest position in the last zipped commit. A pending event below that position may show that the
    /// positions have started again, so the event before it is needed for the warning.
    pub last_zipped: Option<(i64, i128)>,
}

impl Reaches<'_> {
    /// Widens `reach` by what the key's events `rows` show. It is enough once it covers no event that `rows` lacks.
    pub fn widen(&self, mut reach: Reach, rows: &[u32]) -> Reach {
        let own = rows.iter().filter_map(|&row| Logged::of(&self.events, row as usize));
        let stands = |event: &Logged| !self.table_wide.voids(event.stamp.time, event.stamp.arrival);
        let mut events: Vec<Logged> = own.filter(stands).chain(self.table_wide.logged.iter().copied()).collect();
        events.sort_by_key(|event| event.stamp.arrival);

        let (mut earliest, mut first) = (i64::MAX, events.len());
        for (index, event) in events.iter().enumerate().rev() {
            earliest = earliest.min(event.stamp.time);
            if event.stamp.time >= reach.time || events.get(index + 1).is_some_and(|next| self.falls(event, next)) {
                (reach.time, first) = (reach.time.min(self.rules.start_of(self.rules.instant(earliest))), index);
                reach.commit = reach.commit.min(commit_of(event.stamp.arrival));
            }
        }

        // What would outrank a snapshot row that is in reach, and arrived later than the event at hand.
        let mut rivals = None::<Higher>;
        for (index, event) in events.iter().enumerate().rev() {
            let Stamp { time, position, .. } = event.stamp;
            if !event.kind.is_snapshot() && rivals.is_some_and(|rivals| rivals.may_include(time, position)) {
                return Reach::from_time(i64::MIN);
            }
            if index >= first && (event.kind == Kind::Load || event.kind.is_snapshot() && position.is_some()) {
                let position = position.filter(|_| event.kind != Kind::Load);
                rivals = Some(Higher { time: time - SNAPSHOT_WINDOW, position }.with(rivals));
            }
            if let Some((latest, highest)) = self.last_zipped
                && self.is_pending(event)
                && position.is_some_and(|position| position < highest)
            {
                reach.higher = Some(Higher { time: latest.min(time) - SNAPSHOT_WINDOW, position }.with(reach.higher));
            }
        }
        Reach { higher: rivals.map(|rivals| rivals.with(reach.higher)).or(reach.higher), ..reach }
    }

    /// Whether a pending event has a lower position than the one that arrived before it.
    fn falls(&self, event: &Logged, next: &Logged) -> bool {
        self.is_pending(next) && next.stamp.position.is_some() && next.stamp.position < event.stamp.position
    }

    fn is_pending(&self, event: &Logged) -> bool {
        event.stamp.arrival >= self.pending_from
    }
}

//! The times of a source's transactions.
//!
//! Each gets its commit time, or a microsecond more than the one before it if that is later. So times follow the log,
//! no state is lost to a tie, and a read as of any time shows whole transactions.
//!
//! After a kill, tables that had not committed must get the same times as those that had. The clock is therefore part
//! of the checkpoint, and only the log moves it between two checkpoints.

use serde::{Deserialize, Serialize};

use super::position::Position;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Clock<P> {
    /// The latest time that has been given out, in microseconds.
    latest: i64,
    /// Transactions before this place all get `latest`, as a snapshot of that time may or may not show them. Taken
    /// together with the snapshot's rows, they make one state that the database really had: the one at this place.
    held_until: Option<P>,
}

impl<P: Position> Clock<P> {
    pub fn starting_at(latest: i64) -> Clock<P> {
        Clock { latest, held_until: None }
    }

    pub fn latest(&self) -> i64 {
        self.latest
    }

    pub fn is_held(&self) -> bool {
        self.held_until.is_some()
    }

    /// No transaction that is still to come gets this time, or an earlier one.
    pub fn complete_through(&self) -> i64 {
        self.latest - i64::from(self.is_held())
    }

    /// Tells it where the log stands.
    pub fn pass(&mut self, position: &P) {
        self.held_until.take_if(|until| position.includes(until));
    }

    /// The time of the next transaction.
    pub fn tick(&mut self, committed: i64) -> i64 {
        if !self.is_held() {
            self.latest = committed.max(self.latest + 1);
        }
        self.latest
    }

    /// Moves on to a time up to which the log has been read. A checkpoint must follow before the next transaction.
    pub fn advance(&mut self, time: i64) {
        if !self.is_held() {
            self.latest = self.latest.max(time);
        }
    }

    /// The time of a snapshot that shows nothing after `end`. A checkpoint must follow before the next transaction.
    pub fn hold(&mut self, taken: i64, end: &P) -> i64 {
        self.tick(taken);
        self.hold_on(end)
    }

    /// As [`Clock::hold`], for a snapshot that is to have the same time as the one before it.
    pub fn hold_on(&mut self, end: &P) -> i64 {
        self.held_until = Some(end.clone());
        self.latest
    }
}

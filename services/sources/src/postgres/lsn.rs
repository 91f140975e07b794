//! Places in the write-ahead log.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::database::Position;

/// PostgreSQL counts time from 2000.
pub(super) const EPOCH_MICROS: i64 = 946_684_800_000_000;

/// The first step of a transaction that is a change. Those before it are for a load.
const FIRST_CHANGE: i128 = 2;
const STEPS: i128 = 10_i128.pow(15);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Lsn(pub u64);

/// What an LSN is of. It means nothing in another cluster, nor after the place where two timelines part.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Origin {
    pub system: u64,
    pub timeline: u32,
    /// The publication's OID. Another publication does not have the changes from before it was made.
    pub publication: u32,
}

/// The transactions before it are those whose commit record starts before `lsn`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct WalPosition {
    pub lsn: Lsn,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Transaction {
    /// Where its commit record starts. The LSNs of its rows interleave with other transactions', and order nothing.
    pub commit: Lsn,
    pub xid: u32,
}

impl Transaction {
    /// The `_event_position` of its nth change: in decimal, the commit's LSN and 15 digits of step.
    pub fn order(&self, nth: u64) -> i128 {
        i128::from(self.commit.0) * STEPS + FIRST_CHANGE + i128::from(nth)
    }
}

impl Position for WalPosition {
    type Transaction = Transaction;

    fn includes(&self, other: &WalPosition) -> bool {
        self.lsn >= other.lsn
    }

    fn includes_transaction(&self, transaction: &Transaction) -> bool {
        transaction.commit < self.lsn
    }

    fn order(&self) -> i128 {
        i128::from(self.lsn.0) * STEPS
    }
}

impl Lsn {
    /// As the server spells it, such as `16/B374D848`.
    fn parse(text: &str) -> Option<Lsn> {
        let (high, low) = text.split_once('/')?;
        let [high, low] = [high, low].map(|half| u32::from_str_radix(half, 16).map(u64::from).ok());
        Some(Lsn(high? << 32 | low?))
    }

    /// Where a timeline ended, by a history file. Each of its lines has a timeline, that place and a reason.
    pub fn end_of_timeline(history: &str, timeline: u32) -> Option<Lsn> {
        history.lines().find_map(|line| {
            let mut fields = line.split_whitespace();
            let (number, end) = (fields.next()?, fields.next()?);
            Lsn::parse(end).filter(|_| number.parse() == Ok(timeline))
        })
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl fmt::Display for WalPosition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lsn.fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_file_tells_where_each_timeline_ended() {
        let history = "1\t0/3000158\tno recovery target specified\n\n3\t1/A0\tno recovery target specified\n";
        let ends = [1, 2, 3].map(|timeline| Lsn::end_of_timeline(history, timeline));
        assert_eq!(ends, [Some(Lsn(0x300_0158)), None, Some(Lsn(0x1_0000_00A0))]);
    }

    #[test]
    fn a_load_sorts_between_the_transactions_around_it() {
        let lsn = Lsn::parse("FFFFFFFF/FFFFFF00").unwrap();
        let position = WalPosition { lsn, origin: Origin::default() };
        let [before, after] = [Lsn(lsn.0 - 8), lsn].map(|commit| Transaction { commit, xid: 1 });
        assert!(position.includes_transaction(&before) && !position.includes_transaction(&after));
        assert!(before.order(1 << 40) < position.order() && position.order() + 1 < after.order(0));
        assert!(after.order(1 << 40) < 10_i128.pow(38));
        assert_eq!(position.to_string(), "FFFFFFFF/FFFFFF00");
    }
}

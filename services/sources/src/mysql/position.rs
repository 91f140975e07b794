//! Places in the binlog: as they order events, and as they are found again on this server or on its replica.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::gtid::{Gtid, GtidSet};

/// The last for which events' positions have room.
pub(super) const LAST_EPOCH: u32 = 9000;

/// A file's number and an offset in it. It means nothing on another server.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Place(pub u32, pub u64);

/// A place from which the server can be asked to send.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub file: String,
    pub place: Place,
    /// When the file was begun, which tells it from another of its name. Unknown until it is opened.
    pub begun: Option<u32>,
}

/// A place between transactions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    /// The identity of the server whose binlog the mark is in. It is empty where only the GTIDs count.
    pub server: String,
    /// How often the source has gone on in another binlog, whose files and offsets start afresh.
    pub epoch: u32,
    #[serde(flatten)]
    pub mark: Mark,
    /// Of the transactions before it. None if the server gives them no GTIDs.
    pub gtids: Option<GtidSet>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Transaction {
    pub epoch: u32,
    pub start: Place,
    pub time: i64,
    pub gtid: Option<Gtid>,
}

/// The order of the events that share a place. The table as it was read there comes before the transaction that starts
/// there.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// The rows of a snapshot get the next number.
    Clear,
    /// Takes back the nth change after the place. The earliest must have the last word.
    Undo(u64),
    /// The nth change of the transaction.
    Change(u64),
}

impl Position {
    pub fn place(&self) -> Place {
        self.mark.place
    }

    /// Whether all transactions before `other` are before this too. False if that cannot be told.
    pub fn includes(&self, other: &Position) -> bool {
        if self.server == other.server && !self.server.is_empty() {
            return self.place() >= other.place();
        }
        self.gtids.as_ref().zip(other.gtids.as_ref()).is_some_and(|(ours, theirs)| ours.includes(theirs))
    }

    /// Whether a transaction in the binlog of `server` is before this.
    pub fn includes_transaction(&self, server: &str, transaction: &Transaction) -> bool {
        if self.server == server {
            return transaction.start < self.place();
        }
        self.gtids.as_ref().zip(transaction.gtid.as_ref()).is_some_and(|(gtids, gtid)| gtids.contains(gtid))
    }

    /// Makes this include `other` too.
    pub fn advance_to(&mut self, other: &Position) {
        if other.includes(self) {
            self.clone_from(other);
        } else if !self.includes(other)
            && let Some((ours, theirs)) = self.gtids.as_mut().zip(other.gtids.as_ref())
        {
            // A replica may log transactions in another order. Then no place in either binlog has just these before it.
            ours.add_all(theirs);
            self.server.clear();
            self.epoch = self.epoch.max(other.epoch);
        }
    }

    /// The `_event_position` of a table's state here.
    pub fn order(&self, step: Step) -> i128 {
        order(self.epoch, self.place(), step)
    }
}

impl Transaction {
    /// The `_event_position` of its nth change.
    pub fn order(&self, nth: u64) -> i128 {
        order(self.epoch, self.start, Step::Change(nth))
    }
}

/// In decimal: 10 digits of file, 12 of offset and 15 of step. That leaves only one of a decimal's 38, so later epochs
/// have 12 of step, and start with 999 + the epoch.
fn order(epoch: u32, Place(file, offset): Place, step: Step) -> i128 {
    let (prefix, steps) = if epoch == 0 { (0, 10_i128.pow(15)) } else { (999 + i128::from(epoch), 10_i128.pow(12)) };
    let first_change = steps / 10;
    let step = match step {
        Step::Clear => 0,
        Step::Undo(nth) => first_change - 1 - i128::from(nth),
        Step::Change(nth) => first_change + i128::from(nth),
    };
    ((prefix * 10_i128.pow(10) + i128::from(file)) * 10_i128.pow(12) + i128::from(offset)) * steps + step
}

impl Mark {
    pub fn new(file: &str, offset: u64) -> Result<Mark, String> {
        let number = file.rsplit_once('.').and_then(|(_, number)| number.parse().ok());
        let number = number.ok_or_else(|| format!("the binlog file's name {file:?} does not end in a number"))?;
        Ok(Mark { file: file.to_owned(), place: Place(number, offset), begun: None })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.place.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(server: &str, offset: u64, gtids: Option<&str>) -> Position {
        let (mark, gtids) = (Mark::new("b.000001", offset).unwrap(), gtids.map(|text| text.parse().unwrap()));
        Position { server: server.to_owned(), epoch: 0, mark, gtids }
    }

    #[test]
    fn events_sort_by_epoch_then_file_number_then_offset_then_step() {
        let place = |file, offset| Mark::new(file, offset).unwrap().place;
        let places =
            [place("b.000001", 4), place("b.999999", 5 << 32), place("b.1000000", 4), place("b.4294967295", 4)];
        let steps = [Step::Clear, Step::Undo(1 << 36), Step::Undo(0), Step::Change(0), Step::Change(1 << 36)];
        let all = itertools::iproduct!([0, 1, 2, LAST_EPOCH], places, steps);
        let orders = Vec::from_iter(all.map(|(epoch, place, step)| order(epoch, place, step)));
        assert!(orders.is_sorted_by(|earlier, later| earlier < later));
        assert!(orders.iter().all(|&order| order < 10_i128.pow(38)));
        // Stored tables hold such numbers.
        assert_eq!(order(0, Place(3, 157), Step::Change(2)), 3_000_000_000_157_100_000_000_000_002);
    }

    #[test]
    fn offsets_compare_on_one_server_and_gtids_across_servers() {
        assert!(at("a", 9, None).includes(&at("a", 8, None)) && !at("a", 8, None).includes(&at("a", 9, None)));
        assert!(at("b", 4, Some("0-1-7")).includes(&at("a", 9, Some("0-1-6"))));
        assert!(!at("b", 9, Some("0-1-5")).includes(&at("a", 4, Some("0-1-6"))));
        assert!(!at("b", 9, Some("0-1-5")).includes(&at("a", 4, None)));
    }

    #[test]
    fn transactions_that_a_replica_logs_in_another_order_are_all_remembered() {
        let mut taken = at("a", 50, Some("0-1-7,1-1-2"));
        taken.advance_to(&at("b", 90, Some("0-1-6,1-1-3")));
        let has = |server, gtid: &str| {
            let gtid = Some(Gtid::MariaDb(gtid.parse().unwrap()));
            taken.includes_transaction(server, &Transaction { start: Place(1, 90), gtid, ..Transaction::default() })
        };
        assert!(has("b", "0-1-7") && has("a", "1-1-3") && !has("b", "0-1-8"));
        let past_both = at("b", 99, Some("0-1-7,1-1-3"));
        taken.advance_to(&past_both);
        assert_eq!(taken, past_both);
    }
}

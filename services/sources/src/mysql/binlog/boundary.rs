//! The position after the latest whole transaction, kept up to date in place.

use crate::mysql::gtid::{Gtid, GtidSet};
use crate::mysql::position::{Mark, Position};

pub(super) struct Boundary {
    position: Position,
    /// The last position within 4 GiB of its file's start, while this one is not. The protocol cannot ask for a place
    /// beyond that. The file ends after a transaction that gets there.
    last_reachable: Option<Position>,
    /// MySQL's `gtid_purged`. The list that heads a file lacks those that came with a backup.
    purged: GtidSet,
    /// The GTIDs so far, while MySQL's transactions are anonymous. They tell the place again once that ends.
    withheld: Option<GtidSet>,
    pub has_passed_list: bool,
}

impl Boundary {
    pub fn new(position: Position, purged: GtidSet) -> Boundary {
        Boundary { position, last_reachable: None, purged, withheld: None, has_passed_list: false }
    }

    pub fn position(&self) -> &Position {
        &self.position
    }

    /// The latest position that the server can send from.
    pub fn reachable(&self) -> &Position {
        self.last_reachable.as_ref().unwrap_or(&self.position)
    }

    pub fn move_to(&mut self, mark: &Mark) {
        if u32::try_from(mark.place.1).is_ok() {
            self.last_reachable = None;
        } else if self.last_reachable.is_none() {
            self.last_reachable = Some(self.position.clone());
        }
        self.position.mark.clone_from(mark);
    }

    pub fn pass_transaction(&mut self, gtid: Option<Gtid>) {
        let known = self.position.gtids.take().or(self.withheld.take());
        match (known, gtid) {
            (Some(mut known), Some(gtid)) => {
                known.add(gtid);
                self.position.gtids = Some(known);
            }
            (known, _) => self.withheld = known,
        }
    }

    pub fn pass_mysql_list(&mut self, listed: &GtidSet) {
        let known = self.position.gtids.as_mut().unwrap_or_else(|| self.withheld.get_or_insert_default());
        known.add_all(listed);
        known.add_all(&self.purged);
        self.has_passed_list = true;
    }

    /// The list replaces what is known, since a domain can be deleted.
    pub fn pass_mariadb_list(&mut self, listed: GtidSet) {
        (self.position.gtids, self.has_passed_list) = (Some(listed), true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gtids_tell_the_place_only_after_a_transaction_that_has_one() {
        let set = |numbers: &str| format!("{}:{numbers}", uuid::Uuid::nil()).parse::<GtidSet>().unwrap();
        let mut boundary = Boundary::new(Position::default(), set("1-2"));
        boundary.pass_mysql_list(&set("3"));
        assert_eq!(boundary.position().gtids, None);
        for number in [4, 5] {
            boundary.pass_transaction(Some(Gtid::MySql(Default::default(), number)));
            assert_eq!(boundary.position().gtids, Some(set(&format!("1-{number}"))));
            boundary.pass_transaction(None);
            assert_eq!(boundary.position().gtids, None);
        }
    }

    #[test]
    fn a_place_beyond_4_gib_is_not_resumed_from() {
        let mut boundary = Boundary::new(Position::default(), GtidSet::default());
        let reachable = [("b.1", 9), ("b.1", 5 << 30), ("b.1", 6 << 30), ("b.2", 4)].map(|(file, offset)| {
            boundary.move_to(&Mark::new(file, offset).unwrap());
            boundary.reachable().mark.to_string()
        });
        assert_eq!(reachable, ["b.1:9", "b.1:9", "b.1:9", "b.2:4"]);
    }
}

//! The simulated log store, which holds the rows of the one log.

use std::collections::BTreeMap;

use ziplake_lake::catalog::log_store::{LogRows, Row};
use ziplake_lake::{Result, Table, TableName};

use super::catalog::COMMIT_RISK;
use super::link::{Link, Mishap, outage};
use super::world::{GRACE, Insert, Request};

impl LogRows for Link {
    fn set_up(&self) -> Result<()> {
        Ok(())
    }

    fn insert(&self, rows: &[(&Table, Row)]) -> Result<bool> {
        let [(log, row)] = rows else { unreachable!("there is one table") };
        let intent = self.process().intent.clone().unwrap();
        let insert = Insert { actor: self.actor(), log: (*log).clone(), row: row.clone(), intent };
        // Dawdling lets commits and other servers overtake.
        let pause = self.process().rng.i64(0..GRACE / 3);
        if self.process().rng.u8(..4) == 0 {
            self.wait(pause);
        }
        match self.travel("an insert into the log store", COMMIT_RISK) {
            None => return Ok(self.world.insert(&insert)),
            Some(Mishap::Refusal | Mishap::CrashBefore) => {}
            Some(Mishap::LostReply | Mishap::CrashAfter) => _ = self.world.insert(&insert),
            Some(Mishap::Timeout) => self.send_late(Request::Insert(insert)),
        }
        Err(outage())
    }

    fn rows_after(&self, log: &Table, arrival: i64) -> Result<Option<Vec<Row>>> {
        self.call("a look at the log store", || {
            let rows = self.world.log_store.lock().unwrap();
            Ok(self.world.is_current(log).then(|| rows.range(arrival + 1..).map(|(_, row)| row.clone()).collect()))
        })
    }

    fn last_arrivals(&self) -> Result<BTreeMap<TableName, i64>> {
        unreachable!("no actor lists the tables")
    }
}

//! Lets a slow commit through between those of a busy writer in another process.
//!
//! A commit that takes longer to prepare than the gaps between other commits would lose every race. Its author sets a
//! property instead, which is quick, and ziplake's other writers wait while that stands. They load the table anyway, so
//! this costs them no request. Like a lease, it only saves time: the catalog's comparison still decides.

use std::time::Duration;

use iceberg::TableUpdate;

use crate::catalog::interface::CommitOutcome;
use crate::publish::update_table;
use crate::{Lake, Result, Table};

/// The time, in microseconds, until which the next commit is reserved.
const RESERVED: &str = "ziplake.state.reserved-until";
/// The most that a writer who dies, or whose clock is wrong, can hold up the others.
const LONGEST: Duration = Duration::from_secs(10);
const SHORTEST: Duration = Duration::from_millis(500);
const RELEASE_TRIES: usize = 3;

/// One writer's hold on a table's next commit. It holds nothing at first, and lets go when it is dropped.
pub(crate) struct Reservation<'a> {
    lake: &'a Lake,
    /// The table as it was reserved.
    held: Option<Table>,
}

impl<'a> Reservation<'a> {
    pub fn new(lake: &'a Lake) -> Reservation<'a> {
        Reservation { lake, held: None }
    }

    /// The table's current version, once no other writer has it reserved.
    pub fn await_others(&self, table: &Table) -> Result<Table> {
        let (mut table, mut pause) = (self.lake.reload(table)?, Duration::from_millis(5));
        while self.is_reserved(&table) && !self.is_own(&table) {
            self.lake.clock.sleep(pause);
            pause = SHORTEST.min(pause * 3 / 2);
            table = self.lake.reload(&table)?;
        }
        Ok(table)
    }

    /// Tries once to reserve `table` for a commit whose last attempt `took` so long, and gives the version to build on.
    /// None if another writer was faster.
    pub fn take(&mut self, table: Table, took: Duration) -> Result<Option<Table>> {
        if self.is_reserved(&table) {
            return Ok(Some(table));
        }
        // Long enough to lose once more, to a commit that is already on its way.
        let until = self.lake.clock.now() + (4 * took).clamp(SHORTEST, LONGEST).as_micros() as i64;
        let update = TableUpdate::SetProperties { updates: [(RESERVED.to_owned(), until.to_string())].into() };
        let CommitOutcome::Committed(table) = update_table(self.lake, &table, vec![update])? else { return Ok(None) };
        self.held = Some(table.clone());
        Ok(Some(table))
    }

    fn is_reserved(&self, table: &Table) -> bool {
        let until = table.text(RESERVED).and_then(|until| until.parse::<i64>().ok());
        until.is_some_and(|until| {
            (1..=LONGEST.as_micros() as i64).contains(&until.saturating_sub(self.lake.clock.now()))
        })
    }

    fn is_own(&self, table: &Table) -> bool {
        self.held.as_ref().is_some_and(|held| held.text(RESERVED) == table.text(RESERVED))
    }

    fn release(&self, held: &Table) -> Result<()> {
        for _ in 0..RELEASE_TRIES {
            let table = self.lake.reload(held)?;
            let update = TableUpdate::RemoveProperties { removals: vec![RESERVED.to_owned()] };
            if !self.is_own(&table)
                || !matches!(update_table(self.lake, &table, vec![update])?, CommitOutcome::Conflicted)
            {
                break;
            }
        }
        Ok(())
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.held.as_ref().map(|held| self.release(held)) {
            tracing::debug!(%error, "cannot release a reservation; it will expire by itself");
        }
    }
}

//! Who works on a table's erasures, and the commit that ends one.

use std::time::Duration;

use uuid::Uuid;
use ziplake_lake::{Change, Lake, Lease, Result, Staging, grace};
use ziplake_table::{Erasure, View};

use crate::retry::with_fresh_view;

/// How long a process that has died keeps others from ending its erasure.
const LEASE_TTL: Duration = Duration::from_secs(10);
const LEASE_PAUSE: Duration = Duration::from_millis(100);
/// The same where the catalog has no leases, counted from the erasure's start.
const PATIENCE_WITHOUT_LEASES: Duration = Duration::from_secs(600);

/// Leave to erase from a table. Like every lease it only saves work: an erasure that is taken over while it runs notices.
pub(super) struct Turn {
    _lease: Lease,
    is_exclusive: bool,
}

impl Turn {
    pub fn if_free(view: &View) -> Result<Option<Turn>> {
        let (lake, name) = (&view.reader.lake, format!("erase/{}", view.zipper().log.metadata.uuid()));
        let Some(lease) = Lease::acquire(lake, &name, LEASE_TTL)? else { return Ok(None) };
        Ok(Some(Turn { _lease: lease, is_exclusive: lake.catalog.is_claimed(&name)?.is_some() }))
    }

    pub fn wait(view: &View) -> Result<Turn> {
        loop {
            if let Some(turn) = Turn::if_free(view)? {
                return Ok(turn);
            }
            view.reader.cancel.check()?;
            view.reader.lake.clock.sleep(LEASE_PAUSE);
        }
    }

    /// The unfinished erasures that nobody is working on. `view` must be from after this turn began.
    pub fn abandoned(&self, view: &View) -> Result<Vec<Erasure>> {
        let (clock, log) = (&view.reader.lake.clock, &view.zipper().log);
        let patience = PATIENCE_WITHOUT_LEASES.min(grace(log)?);
        let mut erasures = Erasure::unfinished(log);
        erasures.retain(|erasure| self.is_exclusive || clock.since(erasure.began) > patience);
        Ok(erasures)
    }
}

pub(super) fn new_erasure(lake: &Lake, is_of_keys: bool) -> Erasure {
    Erasure { id: Uuid::new_v4().simple().to_string(), began: lake.clock.now(), is_of_keys }
}

/// Takes the notes of these erasures out of the log.
pub(super) fn remove(view: &View, erasures: &[Erasure]) -> Result<()> {
    with_fresh_view(view, |view| {
        let committed = Staging::new(&view.reader.lake, &view.zipper().log).commit(|log| {
            let updates = erasures.iter().filter(|erasure| erasure.is_in(log)).map(Erasure::removal).collect();
            Ok(Change { updates, ..Change::default() })
        });
        committed.map(drop)
    })
}

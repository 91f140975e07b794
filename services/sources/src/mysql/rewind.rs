//! A table as it was just after a statement that changed it without row events.
//!
//! Only its present state can be read. But the binlog has the row before each change since, so the snapshot is spooled
//! at the statement's time, with those changes undone on top of it. They then arrive in the usual way, at their own.

use super::binlog::{Binlog, Item};
use super::position::{Place, Position, Step};
use super::selection::Selection;
use super::server::Server;
use super::snapshot::Snapshot;
use super::spool::Spool;
use super::statement::Effect;
use crate::Result;

pub(super) enum Rewound {
    Done(Box<Spool>),
    /// The transaction that starts here cannot be undone. It empties the table, or has it read again.
    Blocked(Place),
    Gone,
}

/// The table at `position` and `time`. `resume` is where the binlog can be read from to get there.
pub(super) fn rewind(
    server: &Server,
    selection: &Selection,
    table: &str,
    resume: &Position,
    position: &Position,
    time: i64,
) -> Result<Rewound> {
    let place = position.place();
    let Some(snapshot) = Snapshot::begin(server, selection, table, place)? else { return Ok(Rewound::Gone) };
    let mut binlog = Binlog::open(server, selection, resume)?.map_err(|lost| server.lost(lost))?;
    let (mut spool, mut undone, mut blocked) = (Spool::without_repeats(), 0, None);
    loop {
        match binlog.next()? {
            Item::Boundary if binlog.place() >= snapshot.position.place() => break,
            _ if binlog.transaction().start < place => {}
            Item::Rows(rows) if rows.shape().table == table && blocked.is_none() => {
                rows.changes(|change| {
                    undone += 1;
                    spool.push(rows.shape(), change.undoing(), time, position.order(Step::Undo(undone))).map(drop)
                })?;
            }
            item if cannot_be_undone(&item, table) => blocked = Some(binlog.transaction().start),
            _ => {}
        }
    }
    drop(binlog);
    if let Some(start) = blocked {
        return snapshot.close().map(|()| Rewound::Blocked(start));
    }
    spool.stop_dropping_repeats()?;
    snapshot.read(&mut spool, position, time)?;
    Ok(Rewound::Done(Box::new(spool)))
}

fn cannot_be_undone(item: &Item, table: &str) -> bool {
    let mut effects = item.effects_by_name().into_iter();
    effects.any(|(on, effect)| on.is_none_or(|on| on == table) && effect != Effect::MaybeCreated)
}

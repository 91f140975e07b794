//! A table as it was just after a statement that changed it without row events.
//!
//! Only its present state can be read. But the binlog has the row before each change since, so the snapshot is spooled
//! at the statement's time, with those changes undone on top of it. They then arrive in the usual way, at their own.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use ziplake_engine::source::{LoggedChange, LoggedColumns, Op};

use super::binlog::{Binlog, Change, Item};
use super::catalog::Table;
use super::column::{Kind, Shape};
use super::position::{Place, Step};
use super::schema::Schema;
use super::seen_keys::SeenKeys;
use super::server::Server;
use super::statement::Effect;
use super::stored_shape::{BATCH_BYTES, StoredRows};
use super::transaction::{ReadTransaction, hold_writers};
use crate::database::{Destination, Spool};
use crate::{Error, Result};

const BEGIN_ATTEMPTS: u32 = 100;

pub(super) enum Rewound {
    /// `columns` has the excluded ones too.
    Done { spool: Spool, columns: Vec<String> },
    /// The transaction that starts here cannot be undone. It empties the table, or has it read again.
    Blocked(Place),
    /// It has been renamed or dropped since, or is being altered, or has two rows under one key.
    Impossible,
}

pub(super) struct Rewind<'a> {
    pub server: &'a Server<'a>,
    pub schema: &'a Schema,
    pub name: &'a str,
    pub destination: &'a Destination,
    /// It stands just after the statement.
    pub binlog: &'a Binlog<'a>,
    pub time: i64,
}

impl Rewind<'_> {
    pub fn run(&self) -> Result<Rewound> {
        let mut reading = ReadTransaction::connect(self.server, self.schema)?;
        let Some((table, read_at)) = self.begin(&mut reading)? else { return Ok(Rewound::Impossible) };
        let (order, mut spool, mut seen) =
            (self.binlog.position().order(Step::Clear), Spool::default(), SeenKeys::default());
        if let Some(obstacle) = self.undo(&table, read_at, &mut spool, &mut seen)? {
            return Ok(obstacle);
        }
        let key = &self.destination.key;
        let is_enforced = table.unique_indexes.iter().any(|unique| unique.iter().all(|column| key.contains(column)));
        let (mut rows, expressions) = StoredRows::of_query(&table, self.destination)?;
        if !is_enforced && reading.has_duplicates(self.name, key)? {
            return Ok(Rewound::Impossible);
        }

        seen.close();
        reading.select(self.name, (&expressions, ""), |row| {
            rows.push(LoggedChange::new(Op::Upsert, self.time, order + 1), row);
            if rows.bytes >= BATCH_BYTES { spool.push(without_repeats(&mut rows, &mut seen)?) } else { Ok(()) }
        })?;
        // Even without rows, this gives the stored table the new columns and types.
        spool.push(without_repeats(&mut rows, &mut seen)?)?;
        Ok(Rewound::Done { spool, columns: table.columns.iter().map(|column| column.name.clone()).collect() })
    }

    /// The table in a transaction that has every change to it before some place, and none after it.
    fn begin(&self, reading: &mut ReadTransaction) -> Result<Option<(Table, Place)>> {
        let Rewind { server, schema, name, .. } = *self;
        // MariaDB sends a transaction to its replicas a moment before its own snapshots show it.
        for _ in 0..BEGIN_ATTEMPTS {
            // MySQL does not say where a snapshot stands, so the table's writers are held for this moment.
            let mut holder = server.connect()?;
            let is_held = match server.settings.is_mariadb {
                true => true,
                false => hold_writers(server, schema, &mut holder, name).or_else(|error| match error {
                    Error::Refused(_) => Ok(false),
                    error => Err(error),
                })?,
            };
            let place = reading.begin()?.map_or_else(|| server.end_mark(&mut holder), |exact| Ok(exact.mark))?.place;
            server.close(holder)?;
            if !is_held {
                return Ok(None);
            }
            if place >= self.binlog.place() {
                return Ok(reading.lock(name)?.map(|table| (table, place)));
            }
            server.pause(Duration::from_millis(100))?;
        }
        Err(server.failure("its snapshots stay behind its binlog position, even after several attempts"))
    }

    /// Spools the rows from before the changes up to `read_at`. Gives what keeps it from that, if anything.
    fn undo(&self, table: &Table, read_at: Place, spool: &mut Spool, seen: &mut SeenKeys) -> Result<Option<Rewound>> {
        let (server, position) = (self.server, self.binlog.position());
        let mut binlog =
            Binlog::open(server, self.schema, self.binlog.resume())?.map_err(|lost| server.failure(lost))?;
        let (mut held, mut undone, mut obstacle) = (None::<(Arc<Shape>, StoredRows)>, 0, None);
        loop {
            match binlog.next()? {
                Item::Boundary if binlog.place() >= read_at => break,
                _ if binlog.transaction().start < position.place() => {}
                Item::Rows(changes) if changes.shape().table == self.name && obstacle.is_none() => {
                    if let Some((_, mut rows)) =
                        held.take_if(|(shape, rows)| shape != changes.shape() || rows.bytes >= BATCH_BYTES)
                    {
                        spool.push(without_repeats(&mut rows, seen)?)?;
                    }
                    let is_uuid = |name: &str| Ok(table.column(name).is_some_and(|column| column.kind == Kind::Uuid));
                    let begin = || StoredRows::of_binlog(changes.shape(), self.schema, self.destination, is_uuid);
                    let mut rows = held.take().map_or_else(begin, |(_, rows)| Ok(rows))?;
                    changes.changes(|change| {
                        for (op, _, row) in rows.events_of(inverse(change)).into_iter().flatten() {
                            undone += 1;
                            rows.push(LoggedChange::new(op, self.time, position.order(Step::Undo(undone))), row);
                        }
                        Ok(())
                    })?;
                    held = Some((changes.shape().clone(), rows));
                }
                // A rename alone has nothing read again.
                item @ (Item::TablesRenamed(_) | Item::ColumnsRenamed { .. }) if self.is_hit_by(&item) => {
                    return Ok(Some(Rewound::Impossible));
                }
                item if self.is_hit_by(&item) => obstacle = Some(Rewound::Blocked(binlog.transaction().start)),
                _ => {}
            }
        }
        if let Some((_, rows)) = held.as_mut().filter(|_| obstacle.is_none()) {
            spool.push(without_repeats(rows, seen)?)?;
        }
        Ok(obstacle)
    }

    fn is_hit_by(&self, item: &Item) -> bool {
        let mut effects = item.effects_by_name().into_iter();
        effects.any(|(on, effect)| on.is_none_or(|on| on == self.name) && effect != Effect::MaybeCreated)
    }
}

fn inverse(change: Change) -> Change {
    match change {
        Change::Inserted(row) => Change::Deleted(row),
        Change::Deleted(row) => Change::Inserted(row),
        Change::Updated { before, after } => Change::Updated { before: after, after: before },
    }
}

fn without_repeats(rows: &mut StoredRows, seen: &mut SeenKeys) -> Result<RecordBatch> {
    let batch = rows.take_batch()?;
    let changes = LoggedColumns::of(&batch);
    let ops = (0..batch.num_rows()).filter_map(|row| Some(changes?.op(row)));
    Ok(seen.drop_repeats(&batch, &rows.key_in_batch(), ops).map_err(|error| error.to_string())?)
}

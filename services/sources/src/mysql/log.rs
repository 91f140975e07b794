//! The binlog's transactions, for the tables that take them.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::mem;
use std::sync::{Arc, Mutex};

use ziplake_engine::source::LoggedChange;

use super::binlog::{Binlog, Item, Rows};
use super::catalog_cache::CatalogCache;
use super::column::{Kind, Shape};
use super::cursor::{Cursor, LoggedTransaction};
use super::definition::Definition;
use super::position::{Place, Position, Step};
use super::rewind::{Rewind, Rewound};
use super::schema::Schema;
use super::server::Server;
use super::statement::Effect;
use super::stored_shape::{BATCH_BYTES, StoredRows};
use crate::Result;
use crate::database::{Log, Reread, SchemaChange, Tables};
use crate::running::lock;

type MysqlTables<'a> = Tables<'a, Cursor, Definition>;

pub(super) struct MysqlLog<'a> {
    server: &'a Server<'a>,
    schema: &'a Schema,
    catalog: &'a CatalogCache,
    /// How far it has been read, for snapshots.
    read: &'a Mutex<Option<Position>>,
    binlog: Binlog<'a>,
    cursor: Cursor,
    /// The next transaction's statements, and the item that follows them.
    ahead: VecDeque<Item>,
    held: HashMap<String, (Arc<Shape>, StoredRows)>,
    held_bytes: usize,
    /// The tables that cannot be read again for a transaction before some place.
    blocked: HashMap<String, Place>,
}

/// The transaction that is being read.
struct Reading {
    logged: LoggedTransaction,
    time: i64,
    changes: u64,
    /// The tables that it changes without row events.
    changed: BTreeSet<String>,
}

impl Reading {
    fn next_position(&mut self) -> i128 {
        self.changes += 1;
        self.logged.transaction.order(self.changes)
    }
}

impl<'a> MysqlLog<'a> {
    pub fn open(
        (server, schema): (&'a Server, &'a Schema),
        catalog: &'a CatalogCache,
        read: &'a Mutex<Option<Position>>,
        from: &Cursor,
    ) -> Result<MysqlLog<'a>> {
        let binlog = Binlog::open(server, schema, from.resume.as_ref().unwrap_or(&from.position))?;
        let (binlog, cursor) = (binlog.map_err(|lost| server.failure(lost))?, from.clone());
        let (ahead, held, blocked) = Default::default();
        Ok(MysqlLog { server, schema, catalog, read, binlog, cursor, ahead, held, held_bytes: 0, blocked })
    }

    fn pass_boundary(&mut self) {
        let (position, resume) = (self.binlog.position(), self.binlog.resume());
        self.cursor.position.advance_to(position);
        self.cursor.resume = (*resume != self.cursor.position).then(|| resume.clone());
        lock(self.read).get_or_insert_default().clone_from(position);
    }

    fn take_rows(&mut self, reading: &mut Reading, changes: &Rows, tables: &mut MysqlTables) -> Result<()> {
        let (shape, name) = (changes.shape(), &changes.shape().table);
        mark_cascaded(self.catalog.last().cascades.reached_by(changes)?, tables);
        if self.held.get(name).is_some_and(|(held, _)| !Arc::ptr_eq(held, shape)) {
            self.spool(name, tables)?;
        }
        let Some(table) = tables.taking(name, &reading.logged) else { return Ok(()) };
        if !self.held.contains_key(name) {
            let columns = Vec::from_iter(shape.columns.iter().map(|column| column.name.as_str()));
            let rows = table.admit(name, &columns).and_then(|()| {
                StoredRows::of_binlog(shape, self.schema, &table.destination, |column| self.is_uuid(name, column))
            });
            self.held.extend(table.unless_refused(rows)?.map(|rows| (name.clone(), (shape.clone(), rows))));
        }
        let Some((_, rows)) = self.held.get_mut(name) else { return Ok(()) };
        let needs_kinds = table.has_unenforced_key();
        changes.changes(|change| {
            let position = reading.next_position();
            for (op, kind, row) in rows.events_of(change).into_iter().flatten() {
                let change =
                    LoggedChange { kind: needs_kinds.then_some(kind), ..LoggedChange::new(op, reading.time, position) };
                self.held_bytes += rows.push(change, row);
            }
            Ok(())
        })?;
        if self.held_bytes >= BATCH_BYTES { self.flush(tables) } else { Ok(()) }
    }

    fn is_uuid(&self, table: &str, column: &str) -> Result<bool> {
        let find = || {
            let catalog = self.catalog.read(self.server, self.schema)?;
            let table = catalog.tables.iter().find(|source| source.name == table);
            Ok(table.and_then(|source| Some(source.definition.table.column(column)?.kind == Kind::Uuid)))
        };
        find().and_then(|found| match found {
            Some(is_uuid) => Ok(is_uuid),
            None => {
                self.catalog.outdate();
                Ok(find()? == Some(true))
            }
        })
    }

    fn spool(&mut self, name: &str, tables: &mut MysqlTables) -> Result<()> {
        self.held.remove(name).map_or(Ok(()), |(_, mut rows)| tables.push(name, rows.take_batch()?))
    }

    fn take_statement(&mut self, reading: &mut Reading, item: &Item, tables: &mut MysqlTables) -> Result<()> {
        self.flush(tables)?;
        if matches!(item, Item::ColumnsRenamed { may_change_rows: false, .. }) {
            return Ok(());
        }
        for (on, effect) in item.effects_by_name() {
            for name in on.map_or_else(|| tables.followed_ids(), |name| vec![name.to_owned()]) {
                if matches!(effect, Effect::Changed | Effect::Mentioned) {
                    mark_cascaded(self.catalog.last().cascades.reached_from(&name), tables);
                }
                let Some(table) = tables.taking(&name, &reading.logged) else { continue };
                let (was_renamed, is_new) = (table.take_was_renamed(), table.take_is_adopted());
                if matches!(effect, Effect::Created | Effect::Emptied) {
                    tables.push_truncate(&name, reading.time, reading.next_position())?;
                }
                // Reading a new table also creates ours, if it stays empty.
                let is_changed = matches!(effect, Effect::Created | Effect::Changed | Effect::Mentioned);
                if is_new || is_changed && !was_renamed {
                    reading.changed.insert(name);
                }
            }
        }
        Ok(())
    }

    fn read_again(&mut self, name: &str, time: i64, tables: &mut MysqlTables) -> Result<()> {
        let is_blocked = self.blocked.get(name).is_some_and(|&until| self.binlog.place() <= until);
        let Some(table) = tables.following(name).filter(|_| !is_blocked) else { return Ok(()) };
        tracing::info!(table = table.name(), "reading the table, which was created or changed without row events");
        let (server, schema, binlog) = (self.server, self.schema, &self.binlog);
        let rewound = Rewind { server, schema, name, destination: &table.destination, binlog, time }.run();
        match table.unless_refused(rewound)? {
            Some(Rewound::Done { spool, columns }) => {
                let admitted = table.admit(name, &Vec::from_iter(columns.iter().map(String::as_str)));
                if table.unless_refused(admitted)?.is_some() {
                    tables.replace_rows(name, spool, time, binlog.position().order(Step::Clear))?;
                }
            }
            Some(Rewound::Blocked(until)) => {
                let table = table.name();
                tracing::warn!(
                    table,
                    "two statements, such as ALTER TABLE, changed the table before ziplake could read it in between; \
                     the current rows will be right, but the history dates the first statement's changes at the time \
                     of the second"
                );
                self.blocked.insert(name.to_owned(), until);
            }
            Some(Rewound::Impossible) => table.mark_stale(Reread::whole("a statement changed it without row events")),
            None => {}
        }
        Ok(())
    }
}

fn mark_cascaded(reached: BTreeSet<String>, tables: &mut MysqlTables) {
    for name in reached {
        tables
            .following(&name)
            .into_iter()
            .for_each(|table| table.mark_stale(Reread::differences("a foreign key may have changed its rows")));
    }
}

impl Log<Cursor, Definition> for MysqlLog<'_> {
    fn next_transaction(&mut self) -> Result<Option<(LoggedTransaction, i64)>> {
        let mut item = self.binlog.next()?;
        // A run starts before any prepared XA transaction, and another server may send some transactions again.
        while !matches!(item, Item::Boundary) && self.binlog.is_transaction_in(&self.cursor.position) {
            item = self.binlog.next()?;
        }
        if matches!(item, Item::Boundary) {
            self.pass_boundary();
            return Ok(None);
        }
        let (server, transaction) = (self.binlog.position().server.clone(), self.binlog.transaction().clone());
        while !matches!(item, Item::Boundary | Item::Rows(_)) {
            self.catalog.outdate();
            self.ahead.push_back(mem::replace(&mut item, self.binlog.next()?));
        }
        self.ahead.push_back(item);
        let time = transaction.time;
        Ok(Some((LoggedTransaction { server, transaction }, time)))
    }

    fn schema_changes(&self) -> Vec<SchemaChange> {
        let mut changes = Vec::new();
        for item in &self.ahead {
            match item {
                Item::Effect(Some(table), Effect::Created | Effect::MaybeCreated) => {
                    changes.push(SchemaChange::Appeared(table.clone()))
                }
                Item::TablesRenamed(renames) => changes.extend(renames.iter().filter_map(|rename| {
                    let to = rename.to.own()?.to_owned();
                    // In a swap, the history stays with the name.
                    let from = rename.from.own().filter(|_| renames.iter().all(|other| other.to != rename.from));
                    Some(from.map_or_else(
                        || SchemaChange::Appeared(to.clone()),
                        |from| SchemaChange::TableRenamed { from: from.to_owned(), to: to.clone() },
                    ))
                })),
                Item::ColumnsRenamed { table, renames, .. } => {
                    let renames = renames.iter().map(|rename| (rename.from.clone(), rename.to.clone())).collect();
                    changes.push(SchemaChange::ColumnsRenamed { table: table.clone(), renames });
                }
                _ => {}
            }
        }
        changes
    }

    fn read(&mut self, logged: LoggedTransaction, time: i64, tables: &mut MysqlTables) -> Result<()> {
        let mut reading = Reading { logged, time, changes: 0, changed: BTreeSet::new() };
        loop {
            match self.ahead.pop_front().map_or_else(|| self.binlog.next(), Ok)? {
                Item::Boundary => break,
                Item::Rows(rows) => self.take_rows(&mut reading, &rows, tables)?,
                statement => {
                    self.take_statement(&mut reading, &statement, tables)?;
                    tables.is_catalog_outdated = true;
                }
            }
        }
        self.pass_boundary();
        for name in reading.changed {
            self.spool(&name, tables)?;
            self.read_again(&name, time, tables)?;
        }
        Ok(())
    }

    fn has_changes(&self) -> bool {
        !self.held.is_empty()
    }

    fn flush(&mut self, tables: &mut MysqlTables) -> Result<()> {
        self.held_bytes = 0;
        self.held.drain().try_for_each(|(name, (_, mut rows))| tables.push(&name, rows.take_batch()?))
    }

    fn position(&self) -> &Cursor {
        &self.cursor
    }

    /// The server keeps its binlog for a fixed time, whoever reads it.
    fn acknowledge(&mut self, _: &Cursor) {}
}

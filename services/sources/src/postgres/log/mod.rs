//! The write-ahead log from a given place on, as the committed changes of the published tables.

mod changes;
mod columns;
mod fuzzing;
mod generated;
mod pgoutput;
mod relation;

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Mutex;
use std::time::{Duration, Instant};

pub use fuzzing::decode_for_fuzzing;
use pgoutput::{Message, Rows, Verb};
use relation::Relation;

use super::catalog::{CatalogReader, table_id};
use super::client::{Replicated, Stream, quoted};
use super::definition::Definition;
use super::lsn::{Lsn, Transaction, WalPosition};
use super::server::Server;
use crate::database::{Log, Reread, Tables};
use crate::running::lock;
use crate::{Error, Result};

/// Changes of so many bytes, in all tables together, are made into batches and spooled.
const HELD_BYTES: usize = 8 << 20;
/// So many transactions are remembered, of which a snapshot must show each. No more can commit at once than there are
/// connections.
const RECENT: usize = 10_000;
const OBJECT_IN_USE: &str = "55006";
/// How long the server may take to end this process's last stream.
const RELEASE_PATIENCE: Duration = Duration::from_secs(10);

type PostgresTables<'a> = Tables<'a, WalPosition, Definition>;

pub(super) struct PostgresLog<'a, 's> {
    server: &'a Server<'s>,
    catalog: &'a CatalogReader,
    recent: &'a Mutex<VecDeque<Transaction>>,
    stream: Stream,
    position: WalPosition,
    relations: HashMap<u32, Relation>,
    held_bytes: usize,
}

/// The transaction that is being read.
struct Reading {
    transaction: Transaction,
    time: i64,
    changes: u64,
}

impl Reading {
    fn next_position(&mut self) -> i128 {
        self.changes += 1;
        self.transaction.order(self.changes)
    }
}

impl<'a, 's> PostgresLog<'a, 's> {
    pub fn open(
        server: &'a Server<'s>,
        catalog: &'a CatalogReader,
        recent: &'a Mutex<VecDeque<Transaction>>,
        from: &WalPosition,
    ) -> Result<Self> {
        // The replication protocol's strings know no escapes but the doubled quote.
        let publication = quoted(&server.publication).replace('\'', "''");
        let (slot, lsn) = (quoted(&server.slot), from.lsn);
        let command = format!(
            "START_REPLICATION SLOT {slot} LOGICAL {lsn} (proto_version '1', publication_names '{publication}')"
        );
        let (mut connection, began) = (server.connect(true).map_err(|failure| server.failed(failure))?, Instant::now());
        let stream = loop {
            match Stream::start(&mut connection, &command) {
                Err(failure) if failure.code() != OBJECT_IN_USE => return Err(server.failed(failure)),
                Err(failure) if began.elapsed() > RELEASE_PATIENCE => {
                    return Err(Error::InUse(format!("{}: {failure}", server.address)));
                }
                Err(_) => std::thread::sleep(Duration::from_millis(200)),
                Ok(stream) => break stream,
            }
        };
        Ok(PostgresLog { server, catalog, recent, stream, position: *from, relations: HashMap::new(), held_bytes: 0 })
    }

    fn receive(&mut self) -> Result<Option<Replicated>> {
        let received = self.stream.next().map_err(|failure| self.server.failed(failure))?;
        if !matches!(received, Some(Replicated::Data(_))) && (self.server.stopping)() {
            Err(Error::Stopped)
        } else {
            Ok(received)
        }
    }

    fn advance(&mut self, lsn: Lsn) {
        self.position = WalPosition { lsn: lsn.max(self.position.lsn), origin: *lock(&self.server.origin) };
    }

    fn odd_message(&self) -> Error {
        self.server.error(format_args!("it sent a message that ziplake cannot read, after {}", self.position))
    }

    fn take_change<'r>(
        &mut self,
        reading: &mut Reading,
        oid: u32,
        verb: Verb,
        rows: &'r mut Rows<'r>,
        tables: &mut PostgresTables,
    ) -> Result<()> {
        let (server, catalog) = (self.server, self.catalog);
        let Some(relation) = self.relations.get_mut(&oid).filter(|relation| rows.fit(verb, relation.sent.len())) else {
            return Err(self.odd_message());
        };
        if tables.taking(&relation.id, &reading.transaction).is_none() {
            return Ok(());
        }
        let Some(changes) = changes_of(server, catalog, relation, tables)? else { return Ok(()) };
        // The two halves of a key change share their position.
        let position = reading.next_position();
        for event in changes.events_of(verb, rows).into_iter().flatten() {
            while let Some(changes) = changes_of(server, catalog, relation, tables)? {
                let Err(column) = changes.push(event, reading.time, position) else { break };
                tracing::warn!(
                    "the column {column} has a value that its Iceberg type cannot hold, so the column is stored as \
                     text"
                );
                relation.spelled.insert(column);
                spool(server, relation, tables)?;
            }
        }
        Ok(())
    }
}

/// The batch that a table's changes go to. None if the table takes none.
fn changes_of<'r>(
    server: &Server,
    catalog: &CatalogReader,
    relation: &'r mut Relation,
    tables: &mut PostgresTables,
) -> Result<Option<&'r mut changes::Changes>> {
    if relation.changes.is_none()
        && let Some(table) = tables.following(&relation.id)
    {
        let was_migrated = relation.is_migrated;
        let changes = relation.begin_changes(server, catalog, table);
        relation.changes = table.unless_refused(changes)?;
        tables.is_catalog_outdated |= relation.is_migrated && !was_migrated;
    }
    Ok(relation.changes.as_mut())
}

/// Gives a table the changes that are held for it.
fn spool(server: &Server, relation: &mut Relation, tables: &mut PostgresTables) -> Result<()> {
    let overlaps_snapshot = tables.overlaps_snapshot;
    let (Some(changes), Some(table)) = (relation.changes.take(), tables.following(&relation.id)) else { return Ok(()) };
    if changes.needs_old_rows && (overlaps_snapshot || table.is_loading()) {
        table.mark_stale(Reread::whole("a row with large values changed its key during the load"));
    }
    let batch = table.unless_refused(changes.finish(Some(server)))?;
    batch.flatten().map_or(Ok(()), |batch| tables.push(&relation.id, batch))
}

impl Log<WalPosition, Definition> for PostgresLog<'_, '_> {
    fn next_transaction(&mut self) -> Result<Option<(Transaction, i64)>> {
        match self.receive()? {
            Some(Replicated::Data(data)) => match pgoutput::parse(&data) {
                Some(Message::Begin { transaction, time }) => {
                    self.advance(transaction.commit);
                    return Ok(Some((transaction, time)));
                }
                Some(Message::Other) => {}
                _ => return Err(self.odd_message()),
            },
            Some(Replicated::Keepalive(sent)) => self.advance(Lsn(sent)),
            None => {}
        }
        Ok(None)
    }

    fn read(&mut self, transaction: Transaction, time: i64, tables: &mut PostgresTables) -> Result<()> {
        let mut reading = Reading { transaction, time, changes: 0 };
        loop {
            let Some(Replicated::Data(data)) = self.receive()? else { continue };
            match pgoutput::parse(&data).ok_or_else(|| self.odd_message())? {
                Message::Change { oid, verb, mut rows } => {
                    self.take_change(&mut reading, oid, verb, &mut rows, tables)?;
                    self.held_bytes += data.len();
                }
                Message::Relation { oid, columns }
                    if self.relations.get(&oid).is_none_or(|known| known.sent != columns) =>
                {
                    let described = Relation::new(table_id(self.server, oid), oid, columns);
                    if let Some(mut former) = self.relations.insert(oid, described) {
                        spool(self.server, &mut former, tables)?;
                    }
                }
                Message::Truncate { oids } => {
                    self.flush(tables)?;
                    for id in oids.into_iter().map(|oid| table_id(self.server, oid)) {
                        if tables.taking(&id, &transaction).is_some() {
                            tables.push_truncate(&id, time, reading.next_position())?;
                        }
                    }
                }
                Message::Commit { end } => {
                    self.advance(end);
                    let mut recent = lock(self.recent);
                    recent.truncate(RECENT);
                    recent.push_front(transaction);
                    return Ok(());
                }
                Message::Begin { .. } => return Err(self.odd_message()),
                Message::Relation { .. } | Message::Other => {}
            }
            if self.held_bytes >= HELD_BYTES {
                self.flush(tables)?;
            }
        }
    }

    fn has_changes(&self) -> bool {
        self.relations.values().any(|relation| relation.changes.is_some())
    }

    fn flush(&mut self, tables: &mut PostgresTables) -> Result<()> {
        if mem::take(&mut self.held_bytes) > 0 && (self.server.stopping)() {
            return Err(Error::Stopped);
        }
        self.relations.values_mut().try_for_each(|relation| spool(self.server, relation, tables))
    }

    fn position(&self) -> &WalPosition {
        &self.position
    }

    fn acknowledge(&mut self, position: &WalPosition) {
        self.stream.acknowledge(position.lsn.0);
    }
}

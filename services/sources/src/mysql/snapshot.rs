//! One table as it is at one place in the binlog, read in a transaction.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use super::catalog::{self, Table};
use super::position::{Place, Position, Step};
use super::selection::Selection;
use super::server::{Server, code, quoted};
use super::spool::Spool;
use crate::Result;
use crate::mysql::edit::Op;

/// No such database, and no such table.
const NOT_FOUND: [u16; 2] = [1049, 1146];
/// A scan may pass over many deleted rows before it finds the next.
const ROW_PATIENCE: Duration = Duration::from_secs(3600);
const BEGIN_ATTEMPTS: u32 = 100;

pub(super) struct Snapshot<'a> {
    server: &'a Server<'a>,
    selection: &'a Selection<'a>,
    connection: Conn,
    /// As it is in this transaction.
    pub table: Table,
    /// It holds every transaction on the table before this, and none after it.
    pub position: Position,
    pub time: i64,
}

impl<'a> Snapshot<'a> {
    /// Begins at `earliest` or after it. None if there is no such table, or it is a view or a sequence.
    pub fn begin(
        server: &'a Server<'a>,
        selection: &'a Selection<'a>,
        name: &str,
        earliest: Place,
    ) -> Result<Option<Snapshot<'a>>> {
        let (connection, table) = (server.connect()?, Table::named(name));
        let mut snapshot = Snapshot { server, selection, connection, table, position: Position::default(), time: 0 };
        let unlimited = if server.settings.is_mariadb { "max_statement_time" } else { "max_execution_time" };
        snapshot.run(&format!("SET {unlimited} = 0"))?;
        snapshot.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        // MariaDB sends a transaction to its replicas a moment before its own snapshots show it.
        for _ in 0..BEGIN_ATTEMPTS {
            let exists = snapshot.start_transaction()?;
            let described = exists.then(|| catalog::table(server, selection, &mut snapshot.connection, name));
            let Some(table) = described.transpose()?.flatten() else { return snapshot.close().map(|()| None) };
            if snapshot.position.place() >= earliest {
                snapshot.table = table;
                snapshot.time = server.now(&mut snapshot.connection)?;
                return Ok(Some(snapshot));
            }
            server.pause(Duration::from_millis(100))?;
        }
        Err(server.failure("its snapshots stay behind its binlog"))
    }

    /// Whether the table exists. If so, no one can alter it until the transaction ends.
    fn start_transaction(&mut self) -> Result<bool> {
        const START: &str = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
        let (server, name) = (self.server, self.name());
        let finds_table =
            |connection: &mut Conn, statement: String| match server.ask(connection.query_drop(statement))? {
                Err(error) if code(&error).is_some_and(|code| NOT_FOUND.contains(&code)) => Ok(false),
                done => done.map(|()| true).map_err(|error| server.refusal(&error)),
            };
        let probe = format!("SELECT 1 FROM {name} LIMIT 0");
        if server.settings.is_mariadb {
            self.run(START)?;
            let [file, offset] = ["file", "position"].map(|part| {
                let query = format!("SHOW SESSION STATUS LIKE 'binlog_snapshot_{part}'");
                server.row::<(String, String)>(&mut self.connection, &query)
            });
            let (mark, exists) = (server.mark(&file?.1, &offset?.1)?, finds_table(&mut self.connection, probe)?);
            // Within the snapshot, the server would give the snapshot's place as the end of its binlog.
            let mut outside = server.connect()?;
            self.position = server.mariadb_position(&mut outside, mark)?;
            return server.close(outside).map(|()| exists);
        }
        // MySQL does not say where a snapshot stands, so the table's writers are held for this moment.
        let mut holder = server.connect()?;
        let is_held = finds_table(&mut holder, format!("LOCK TABLES {name} READ"))?;
        if is_held {
            self.run(START)?;
            self.position = server.end(&mut holder)?;
        }
        server.close(holder)?;
        Ok(is_held && finds_table(&mut self.connection, probe)?)
    }

    /// Spools a truncate and then every row, as the table's state at `position` and `time`.
    pub fn read(mut self, spool: &mut Spool, position: &Position, time: i64) -> Result<()> {
        self.server.refuse(&self.table.all_obstacles(self.selection))?;
        let shape = Arc::new(self.table.shape(self.selection)?);
        let expressions = self.table.columns.iter().map(|column| &column.expression).join(", ");
        spool.push(&shape, (Op::Truncate, Vec::new()), time, position.order(Step::Clear))?;
        // As a prepared statement, since the text protocol rounds floats.
        let (server, query) = (self.server, format!("SELECT {expressions} FROM {}", self.name()));
        let failed = |error| server.refusal(&error);
        let mut rows = server.attempt(ROW_PATIENCE, self.connection.exec_iter(query, ()))?.map_err(failed)?;
        while let Some(row) = server.attempt(ROW_PATIENCE, rows.next())?.map_err(failed)? {
            let values = row.unwrap_raw().into_iter().flatten().collect();
            spool.push(&shape, (Op::Upsert, values), time, position.order(Step::Read))?;
        }
        drop(rows);
        self.close()
    }

    pub fn close(self) -> Result<()> {
        self.server.close(self.connection)
    }

    fn run(&mut self, statement: &str) -> Result<()> {
        self.server.run(&mut self.connection, statement)
    }

    fn name(&self) -> String {
        format!("{}.{}", quoted(&self.selection.database), quoted(&self.table.name))
    }
}

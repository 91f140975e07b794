//! A transaction that only reads, and sees one state of the server's tables.

use std::time::Duration;

use itertools::Itertools;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Value};

use super::catalog::{self, Table};
use super::position::Position;
use super::schema::Schema;
use super::server::{Server, code, quoted};
use crate::Result;

/// No such database, no such table, and a table that was rebuilt after the transaction began.
const GONE: [u16; 3] = [1049, 1146, 1412];
/// A scan may pass over many deleted rows before it finds the next.
const ROW_PATIENCE: Duration = Duration::from_secs(3600);

pub(super) struct ReadTransaction<'a> {
    server: &'a Server<'a>,
    schema: &'a Schema,
    connection: Conn,
}

impl<'a> ReadTransaction<'a> {
    /// It has not begun yet.
    pub fn connect(server: &'a Server, schema: &'a Schema) -> Result<ReadTransaction<'a>> {
        let (mut connection, unlimited) =
            (server.connect()?, if server.settings.is_mariadb { "max_statement_time" } else { "max_execution_time" });
        server.run(&mut connection, &format!("SET {unlimited} = 0"))?;
        server.run(&mut connection, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        Ok(ReadTransaction { server, schema, connection })
    }

    /// Takes the place of any earlier one. MariaDB also says exactly where in its binlog it stands.
    pub fn begin(&mut self) -> Result<Option<Position>> {
        let server = self.server;
        server
            .run(&mut self.connection, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY; SAVEPOINT unlocked")?;
        if !server.settings.is_mariadb {
            return Ok(None);
        }
        let [file, offset] = ["file", "position"].map(|part| {
            server.row::<(String, String)>(
                &mut self.connection,
                &format!("SHOW SESSION STATUS LIKE 'binlog_snapshot_{part}'"),
            )
        });
        Ok(Some(server.position(server.mark(&file?.1, &offset?.1)?, None)))
    }

    /// No one can alter the table from here to [`ReadTransaction::unlock`]. None if it does not exist, or has been
    /// rebuilt or truncated since the transaction began.
    pub fn lock(&mut self, name: &str) -> Result<Option<Table>> {
        let probe = format!("SELECT 1 FROM {} LIMIT 1", self.schema.in_sql(name));
        match self.server.attempt(ROW_PATIENCE, self.connection.query_drop(probe))? {
            Err(error) if code(&error).is_some_and(|code| GONE.contains(&code)) => Ok(None),
            Err(error) => Err(self.server.refusal_of_table(&error)),
            Ok(()) => catalog::table(self.server, self.schema, &mut self.connection, name),
        }
    }

    /// A migration that waited for the whole transaction would hold up the application's queries behind it.
    pub fn unlock(&mut self) -> Result<()> {
        self.server.run(&mut self.connection, "ROLLBACK TO SAVEPOINT unlocked")
    }

    /// Gives `take` each row of `SELECT expressions FROM table clauses`.
    pub fn select(
        &mut self,
        table: &str,
        (expressions, clauses): (&[String], &str),
        mut take: impl FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<()> {
        let (server, query) =
            (self.server, format!("SELECT {} FROM {} {clauses}", expressions.join(", "), self.schema.in_sql(table)));
        let refused = |error| server.refusal_of_table(&error);
        // As a prepared statement, since the text protocol rounds floats.
        let mut rows = server.attempt(ROW_PATIENCE, self.connection.exec_iter(query, ()))?.map_err(refused)?;
        loop {
            // Many rows for each turn into the runtime.
            let some = server.attempt(ROW_PATIENCE, async {
                let (mut some, mut bytes) = (Vec::new(), 0);
                while bytes < 1 << 20
                    && let Some(row) = rows.next().await?
                {
                    let row = Vec::from_iter(row.unwrap_raw().into_iter().flatten());
                    bytes += row.iter().map(|value| value.bin_len() + size_of::<Value>() as u64).sum::<u64>();
                    some.push(row);
                }
                Ok(some)
            })?;
            match some.map_err(refused)? {
                some if some.is_empty() => return Ok(()),
                some => some.into_iter().try_for_each(&mut take)?,
            }
        }
    }

    /// Whether two rows agree in these columns, byte for byte as stored keys do.
    pub fn has_duplicates(&mut self, table: &str, key: &[String]) -> Result<bool> {
        let present = key.iter().map(|column| format!("{} IS NOT NULL", quoted(column))).join(" AND ");
        let groups = key.iter().map(|column| format!("CAST({} AS BINARY)", quoted(column))).join(", ");
        let (clauses, mut found) = (format!("WHERE {present} GROUP BY {groups} HAVING COUNT(*) > 1 LIMIT 1"), false);
        self.select(table, (&["1".to_owned()], &clauses), |_| {
            found = true;
            Ok(())
        })?;
        Ok(found)
    }
}

/// Holds a table's writers until `holder` unlocks it or ends: all that had begun have then committed. False if there is
/// no such table.
pub(super) fn hold_writers(server: &Server, schema: &Schema, holder: &mut Conn, table: &str) -> Result<bool> {
    match server.ask(holder.query_drop(format!("LOCK TABLES {} READ", schema.in_sql(table))))? {
        Err(error) if code(&error).is_some_and(|code| GONE.contains(&code)) => Ok(false),
        locked => locked.map(|()| true).map_err(|error| server.refusal_of_table(&error)),
    }
}

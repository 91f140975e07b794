//! All that keeps a source from starting, found at once, and each with what mends it.

use futures_util::StreamExt;
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStreamRequest, Conn, Row};

use super::catalog;
use super::schema::Schema;
use super::server::{Server, code, is_denial, quoted, replica_id, text};
use crate::Result;

/// Privileges are checked before a table is looked for. So one that is not there shows them, and nothing is locked.
const NO_TABLE: &str = "ziplake probes its privileges";
const DATABASE_DENIED: u16 = 1044;

/// Those of the server's settings and the user's privileges. `named` are the tables that must be there.
pub(super) fn obstacles(server: &Server, schema: &Schema, named: &[String]) -> Result<Vec<String>> {
    let (mut connection, mut found) = (server.connect_unchecked()?, server.settings.obstacles.clone());
    let account: String = server.row(&mut connection, "SELECT CURRENT_USER()")?;
    let grant = |privilege: &str, on: &str| lack_of(privilege, on, &account);

    let status = match server.ask(connection.query_first::<Row, _>(server.settings.show_end))? {
        Err(error) if is_denial(&error) => {
            found.push(grant(if server.settings.is_mariadb { "BINLOG MONITOR" } else { "REPLICATION CLIENT" }, "*.*"));
            None
        }
        status => status.map_err(|error| server.refusal(&error))?,
    };
    found.extend(status.as_ref().and_then(|status| server.filter_obstacle(status)));
    if !may_replicate(server, status.as_ref())? {
        found.push(grant("REPLICATION SLAVE", "*.*"));
    }

    let database = quoted(&schema.database);
    let unreadable = unreadable(server, schema, named, &mut connection)?;
    found.extend(unreadable.iter().map(|tables| grant("SELECT", &format!("{database}.{tables}"))));
    if !server.settings.is_mariadb {
        let locked = server.ask(connection.query_drop(format!("LOCK TABLES {database}.{} READ", quoted(NO_TABLE))))?;
        if locked.is_err_and(|error| code(&error) == Some(DATABASE_DENIED)) {
            found.push(grant("LOCK TABLES", &format!("{database}.*")));
        }
    }
    let query = "SELECT SCHEMA_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = ?";
    if unreadable.is_empty() && server.rows::<String>(&mut connection, query, (&schema.database,))?.is_empty() {
        found.push(format!("there is no database {}", schema.database));
    }
    server.close(connection).map(|()| found)
}

/// What mends it, if the user may not read a table of this name. The server does not tell whether there is one.
pub(super) fn denial_of(server: &Server, schema: &Schema, table: &str) -> Result<Option<String>> {
    let mut connection = server.connect_unchecked()?;
    let account: String = server.row(&mut connection, "SELECT CURRENT_USER()")?;
    let is_denied = !may_select(server, schema, &mut connection, table)?;
    server.close(connection)?;
    Ok(is_denied.then(|| format!("{}, or exclude the table", lack_of("SELECT", &schema.in_sql(table), &account))))
}

fn lack_of(privilege: &str, on: &str, account: &str) -> String {
    let (user, host) = account.rsplit_once('@').unwrap_or((account, "%"));
    format!("{user} lacks {privilege}: run GRANT {privilege} ON {on} TO {}@{}", quoted(user), quoted(host))
}

/// Also true if there is no such table, and the user could read one.
fn may_select(server: &Server, schema: &Schema, connection: &mut Conn, table: &str) -> Result<bool> {
    let query = format!("SELECT * FROM {} LIMIT 0", schema.in_sql(table));
    server.ask(connection.query_drop(query)).map(|answer| !answer.is_err_and(|error| is_denial(&error)))
}

/// Asks for the binlog from its end, if `status` tells that, and hangs up.
fn may_replicate(server: &Server, status: Option<&Row>) -> Result<bool> {
    let end = status.and_then(|status| server.mark(&text(status, 0), &text(status, 1)).ok());
    let mut request = BinlogStreamRequest::new(replica_id()).with_non_blocking();
    if let Some(end) = &end {
        request = request.with_filename(end.file.as_bytes()).with_pos(end.place.1);
    }
    let connection = server.connect_unchecked()?;
    let first = server.ask(async { connection.get_binlog_stream(request).await?.next().await.transpose() })?;
    Ok(!first.is_err_and(|error| is_denial(&error)))
}

/// The tables that need a `GRANT SELECT`, as it names them.
fn unreadable(server: &Server, schema: &Schema, named: &[String], connection: &mut Conn) -> Result<Vec<String>> {
    if may_select(server, schema, connection, NO_TABLE)? {
        return Ok(Vec::new());
    }
    // The privilege may have been granted table by table.
    let mut tables = catalog::names(server, schema, connection)?;
    tables.extend(named.iter().map(|name| schema.fold(name)));
    let mut denied = Vec::new();
    for table in &tables {
        if !may_select(server, schema, connection, table)? {
            denied.push(quoted(table));
        }
    }
    Ok(if denied.len() == tables.len() { vec!["*".to_owned()] } else { denied })
}

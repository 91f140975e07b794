//! What the SQL catalog asks of a database, and the part of that which sqlx does alike for all.

use std::time::Duration;

use sqlx::{ColumnIndex, Connection, Decode, Encode, Executor, IntoArguments, Row, Type};

use crate::Result;
use crate::catalog::interface::{Claim, Wake};

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Text(&'a str),
    Integer(i64),
    Bytes(&'a [u8]),
}

pub(super) struct Statement<'a> {
    sql: &'a str,
    values: Vec<Value<'a>>,
    least_rows: u64,
}

impl<'a> Statement<'a> {
    pub fn new(sql: &'a str, texts: &[&'a str]) -> Statement<'a> {
        Statement { sql, values: texts.iter().map(|text| Value::Text(text)).collect(), least_rows: 0 }
    }

    /// With further parameters.
    pub fn and(mut self, values: impl IntoIterator<Item = Value<'a>>) -> Statement<'a> {
        self.values.extend(values);
        self
    }

    /// If it changes no row, its transaction is undone.
    pub fn decisive(self) -> Statement<'a> {
        self.changing(1)
    }

    /// If it changes fewer rows, its transaction is undone.
    pub fn changing(self, rows: usize) -> Statement<'a> {
        Statement { least_rows: rows as u64, ..self }
    }
}

/// A row of an integer and some bytes, which are None where an outer join found no match, and then any texts.
pub(super) type NumberedBytes = (Option<(i64, Vec<u8>)>, Vec<String>);

pub(super) trait Database: Send + Sync {
    /// The cells of the query's rows, which are all text, one row after the other.
    fn cells(&self, query: &Statement) -> Result<Vec<String>>;

    fn numbered_bytes(&self, query: &Statement) -> Result<Vec<NumberedBytes>>;

    /// Runs all of the statements; or none, and returns false, if one changes fewer rows than it must.
    fn change(&self, statements: &[Statement]) -> Result<bool>;

    /// The names of a table's columns; none if there is no such table.
    fn columns(&self, table: &str) -> Result<Vec<String>>;

    /// Runs `CREATE TABLE IF NOT EXISTS` statements, which other processes may be running too.
    fn set_up(&self, tables: &[&str]) -> Result<()>;

    /// Text that changes whenever a row of `iceberg_tables` does, or the result of the query `also`.
    fn change_token(&self, also: Option<&str>) -> Result<String>;

    /// The clause by which a query keeps others from changing its rows of the table `t` until its transaction ends.
    fn lock_clause(&self) -> &'static str;

    fn claim(&self, lease: &str, ttl: Duration) -> Result<Option<Box<dyn Claim>>>;

    fn is_claimed(&self, lease: &str) -> Result<bool>;

    fn announce(&self) {}

    fn listen(&self, _wake: Wake) {}
}

impl dyn Database {
    pub fn select<const N: usize>(&self, sql: &str, values: &[&str]) -> Result<Vec<[String; N]>> {
        Ok(self.cells(&Statement::new(sql, values))?.as_chunks().0.to_vec())
    }
}

pub(super) trait Driver: sqlx::Database {
    /// Starts a transaction that will write.
    const BEGIN: &str;

    fn rows_changed(result: &Self::QueryResult) -> u64;
}

type Query<'a, D> = sqlx::query::Query<'a, D, <D as sqlx::Database>::Arguments<'a>>;

/// A driver that takes each kind of [`Value`].
pub(super) trait Binds: Driver {
    fn query<'a>(statement: &Statement<'a>) -> Query<'a, Self>;
}

impl<D: Driver> Binds for D
where
    for<'q> &'q str: Encode<'q, D> + Type<D>,
    for<'q> &'q [u8]: Encode<'q, D> + Type<D>,
    for<'q> i64: Encode<'q, D> + Type<D>,
{
    fn query<'a>(statement: &Statement<'a>) -> Query<'a, D> {
        statement.values.iter().fold(sqlx::query(statement.sql), |query, &value| match value {
            Value::Text(text) => query.bind(text),
            Value::Integer(integer) => query.bind(integer),
            Value::Bytes(bytes) => query.bind(bytes),
        })
    }
}

pub(super) async fn cells<D: Binds>(
    connection: &mut D::Connection,
    statement: &Statement<'_>,
) -> sqlx::Result<Vec<String>>
where
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
    for<'q> D::Arguments<'q>: IntoArguments<'q, D>,
    for<'r> String: Decode<'r, D> + Type<D>,
    usize: ColumnIndex<D::Row>,
{
    let rows = D::query(statement).fetch_all(connection).await?;
    rows.iter().flat_map(|row| (0..row.len()).map(move |column| row.try_get(column))).collect()
}

pub(super) async fn numbered_bytes<D: Binds>(
    connection: &mut D::Connection,
    statement: &Statement<'_>,
) -> sqlx::Result<Vec<NumberedBytes>>
where
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
    for<'q> D::Arguments<'q>: IntoArguments<'q, D>,
    for<'r> i64: Decode<'r, D> + Type<D>,
    for<'r> Vec<u8>: Decode<'r, D> + Type<D>,
    for<'r> String: Decode<'r, D> + Type<D>,
    usize: ColumnIndex<D::Row>,
{
    let rows = D::query(statement).fetch_all(connection).await?;
    let texts = |row: &D::Row| (2..row.len()).map(|column| row.try_get(column)).collect::<sqlx::Result<_>>();
    rows.iter().map(|row| Ok((Option::zip(row.try_get(0)?, row.try_get(1)?), texts(row)?))).collect()
}

pub(super) async fn change<D: Binds>(connection: &mut D::Connection, all: &[Statement<'_>]) -> sqlx::Result<bool>
where
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
    for<'q> D::Arguments<'q>: IntoArguments<'q, D>,
{
    let holds = |statement: &Statement, result| D::rows_changed(&result) >= statement.least_rows;
    // One that has changed no row needs no undoing.
    if let [only @ Statement { least_rows: 0 | 1, .. }] = all {
        return Ok(holds(only, D::query(only).execute(connection).await?));
    }
    let mut transaction = connection.begin_with(D::BEGIN).await?;
    for statement in all {
        if !holds(statement, D::query(statement).execute(&mut *transaction).await?) {
            return transaction.rollback().await.map(|()| false);
        }
    }
    transaction.commit().await.map(|()| true)
}

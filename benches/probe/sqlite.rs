//! The floor of a lookup: SQLite, clustered by its primary key `(id, valid_from)`, with as many pages in its cache as fit.

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::{Value, json};

use crate::Result;
use crate::lookup::{Answer, timed};

pub fn run(database: &str, cache_bytes: u64, asks: &str) -> Result<Value> {
    let connection = Connection::open(database)?;
    // One transaction throughout, as a view is one state: no lookup pays for a file lock.
    connection.execute_batch(&format!("PRAGMA cache_size = -{}; BEGIN", cache_bytes >> 10))?;
    connection.query_row("SELECT max(valid_to) FROM history", [], |row| row.get::<_, i64>(0))?;
    let mut statement = connection
        .prepare("SELECT * FROM history WHERE id = ?1 AND valid_from <= ?2 ORDER BY valid_from DESC LIMIT 1")?;
    let columns = statement.column_count();
    let get = |key: &str, at: i64, answer: &mut Answer| -> Result<()> {
        let mut rows = statement.query([key.parse::<i64>()?, at])?;
        let Some(row) = rows.next()? else { return Ok(()) };
        if row.get::<_, i64>(columns - 1)? <= at {
            return Ok(());
        }
        for column in 0..columns {
            match row.get_ref(column)? {
                ValueRef::Text(text) => answer.text.extend_from_slice(text),
                number => answer.numbers.push(number.as_i64()?),
            }
        }
        Ok(())
    };
    Ok(json!({ "seconds": timed(asks, get, || {})? }))
}

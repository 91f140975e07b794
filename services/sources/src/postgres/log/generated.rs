//! The values of generated columns that the log leaves out: all before PostgreSQL 18, and the virtual ones since.
//!
//! Their expressions are immutable and use only their own row. So the server is asked to evaluate them on the values
//! that the log has, which gives exactly what it stored, however long ago.

use arrow::array::ArrayRef;
use itertools::Itertools;
use serde::Deserialize;

use super::pgoutput::Cell;
use crate::postgres::client::{literal, quoted};
use crate::postgres::copy::spelled;
use crate::postgres::definition::Definition;
use crate::postgres::server::{Server, as_json};
use crate::postgres::values::{Builder, Kind};
use crate::{Error, Result};

pub(super) struct Generated {
    pub name: String,
    number: i16,
    kind: Kind,
    /// The numbers of the columns that it is made of, and their places among the sent ones. None if it can no longer
    /// be evaluated, as the column or its expression is gone.
    inputs: Option<Vec<(i16, usize)>>,
    /// For each input, an SQL expression of its text in each row that has a value.
    values: Vec<Vec<String>>,
    has_value: Vec<bool>,
}

#[derive(Deserialize)]
struct Described {
    number: i16,
    sql_name: String,
    sql_type: String,
    collation: String,
    expression: Option<String>,
}

impl Generated {
    pub fn new(name: String, number: i16, kind: Kind, inputs: Option<Vec<(i16, usize)>>) -> Generated {
        let values = vec![Vec::new(); inputs.as_ref().map_or(0, Vec::len)];
        Generated { name, number, kind, inputs, values, has_value: Vec::new() }
    }

    /// Whether every row keeps the value that it has.
    pub fn is_frozen(&self) -> bool {
        self.inputs.is_none()
    }

    pub fn push_null(&mut self) {
        self.has_value.push(false);
    }

    /// Says whether the row gets a value. Otherwise it keeps the one that it has.
    ///
    /// `read_now` gives the SQL that reads an input from the source's row as it is now, for a large one that the log
    /// leaves out beside another that has changed.
    pub fn push(&mut self, row: &[Cell], read_now: impl Fn(i16) -> String) -> bool {
        let is_unchanged = |inputs: &&Vec<(i16, usize)>| {
            !inputs.is_empty() && inputs.iter().all(|&(_, place)| row[place] == Cell::Unchanged)
        };
        let inputs = self.inputs.as_ref().filter(|inputs| !is_unchanged(inputs));
        for (&(number, place), values) in inputs.into_iter().flatten().zip(&mut self.values) {
            values.push(match row[place] {
                Cell::Null => "NULL".to_owned(),
                Cell::Text(text) => literal(&String::from_utf8_lossy(text)),
                Cell::Unchanged => read_now(number),
            });
        }
        self.has_value.push(inputs.is_some());
        inputs.is_some()
    }

    /// Its first `rows` values, as text if its own type cannot hold one of them.
    pub fn finish(self, server: &Server, table: &Definition, rows: usize) -> Result<(String, ArrayRef)> {
        let texts = self.evaluate(server, table)?;
        let build = |kind| {
            let (mut builder, mut texts) = (Builder::new(kind), texts.iter());
            for &has_value in &self.has_value {
                match has_value.then(|| texts.next()).flatten() {
                    Some(Some(text)) => builder.push_text(text.as_bytes()).ok()?,
                    _ => builder.push_null(),
                }
            }
            builder.finish(rows).ok()
        };
        let values = build(self.kind).or_else(|| build(Kind::SPELLED));
        Ok((
            self.name.clone(),
            values.ok_or_else(|| Error::Refused(format!("cannot read the values of {}", self.name)))?,
        ))
    }

    fn evaluate(&self, server: &Server, table: &Definition) -> Result<Vec<Option<String>>> {
        let count = self.has_value.iter().filter(|&&has_value| has_value).count();
        let Some(inputs) = self.inputs.as_ref().filter(|_| count > 0) else { return Ok(Vec::new()) };
        let ask = |sql: &str| server.try_query(sql).map_err(|failure| server.refused(failure));
        let described: Vec<Described> = server.parse(ask(&as_json(&format!(
            "SELECT attnum AS number, quote_ident(attname) AS sql_name, format_type(atttypid, atttypmod) AS sql_type, \
             coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, '') AS collation, pg_get_expr(adbin, adrelid) AS expression \
             FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum AND attnum = {} \
             WHERE attrelid = {} AND NOT attisdropped",
            self.number, table.present.oid
        )))?)?;
        let column = |number: i16| {
            let found = described
                .iter()
                .find(|column| column.number == number && (number != self.number || column.expression.is_some()));
            found.ok_or_else(|| Error::Overtaken(format!("the column {} was altered while it was read", self.name)))
        };

        let mut typed = vec!["given.ordinality AS \"ziplake row\"".to_owned()];
        for (place, &(number, _)) in inputs.iter().enumerate() {
            let Described { sql_name, sql_type, collation, .. } = column(number)?;
            typed.push(format!("given.c{place}::{sql_type}{collation} AS {sql_name}"));
        }
        let arrays = self.values.iter().map(|values| format!(", unnest(ARRAY[{}]::text[])", values.join(","))).join("");
        let names = (0..inputs.len()).map(|place| format!("c{place}, ")).join("");
        let given =
            format!("ROWS FROM (generate_series(1, {count}){arrays}) WITH ORDINALITY given (n, {names}ordinality)");
        let own = column(self.number)?;
        let value = format!("({})::{}", own.expression.as_deref().unwrap_or_default(), own.sql_type);
        // OFFSET keeps the expression from being evaluated twice.
        let rows = ask(&format!(
            "SELECT {} FROM (SELECT {value} AS value FROM (SELECT {} FROM {given}) source ORDER BY \"ziplake row\" OFFSET 0) generated",
            spelled("value"),
            typed.join(", ")
        ))?;
        Ok(rows.into_iter().flatten().collect())
    }
}

/// The SQL for the present value of a column in the row with a key.
pub(super) fn present_value<'a>(table: &Definition, number: i16, key: impl Iterator<Item = (i16, Cell<'a>)>) -> String {
    let name = |number| table.column(number).map_or_else(|| "NULL".to_owned(), |column| quoted(&column.name));
    let condition = key.map(|(number, cell)| match cell {
        Cell::Text(text) => format!("{} = {}", name(number), literal(&String::from_utf8_lossy(text))),
        _ => "false".to_owned(),
    });
    format!("(SELECT {} FROM {} WHERE {} LIMIT 1)", spelled(&name(number)), table.rows_sql(), condition.format(" AND "))
}

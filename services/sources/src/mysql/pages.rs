//! Reads a table in the order of its key, a page at a time, so that a load can go on after the last row that it took.

use itertools::Itertools;
use mysql_async::Value;

use super::catalog::Table;
use super::column_type::Literal;
use super::server::quoted;
use crate::database::Destination;

pub(super) struct PageKey(Vec<(String, Literal)>);

impl PageKey {
    /// None if the table must be read in one go: no index gives its rows in an order that a condition can follow, or
    /// the key's values must not be stored.
    pub fn of(table: &Table, destination: &Destination) -> Option<PageKey> {
        let part =
            |name: &String| Some((quoted(name), table.column(name).filter(|_| !destination.hides(name))?.literal?));
        table
            .key
            .iter()
            .map(part)
            .collect::<Option<Vec<_>>>()
            .filter(|key| !key.is_empty() && !table.has_prefix_index)
            .map(PageKey)
    }

    /// What to select, after a row's own columns, for [`PageKey::values_in`].
    pub fn expressions(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(column, literal)| match literal {
            Literal::Number | Literal::Text => format!("CONVERT({column} USING utf8mb4)"),
            Literal::Bytes => column.clone(),
        })
    }

    /// Takes them off the end of a row.
    pub fn values_in(&self, row: &mut Vec<Value>) -> Vec<Vec<u8>> {
        let values = row.drain(row.len().saturating_sub(self.0.len())..);
        values.map(|value| if let Value::Bytes(bytes) = value { bytes } else { Vec::new() }).collect()
    }

    /// The clauses for so many rows after the one with the key `after`, or from the start.
    ///
    /// It is spelled out column by column, since neither server uses an index for `(a, b) > (1, 2)`.
    pub fn clauses(&self, after: &[Vec<u8>], rows: u64) -> String {
        let value = |literal: Literal, bytes: &[u8]| match literal {
            Literal::Number if bytes.iter().all(|byte| b"0123456789.-".contains(byte)) && !bytes.starts_with(b"--") => {
                String::from_utf8_lossy(bytes).into_owned()
            }
            Literal::Number | Literal::Text => format!("_utf8mb4 x'{}'", hex::encode(bytes)),
            Literal::Bytes => format!("x'{}'", hex::encode(bytes)),
        };
        let later = self.0.iter().zip(after).rev().fold(String::new(), |rest, ((column, literal), bytes)| {
            let value = value(*literal, bytes);
            let on_tie = if rest.is_empty() { rest } else { format!(" OR {column} = {value} AND ({rest})") };
            format!("{column} > {value}{on_tie}")
        });
        let condition = if later.is_empty() { later } else { format!("WHERE {later} ") };
        format!("{condition}ORDER BY {} LIMIT {rows}", self.0.iter().map(|(column, _)| column).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_starts_after_a_key_whose_text_stays_text() {
        let key = PageKey(vec![("`a`".to_owned(), Literal::Number), ("`b`".to_owned(), Literal::Text)]);
        assert_eq!(key.clauses(&[], 5), "ORDER BY `a`, `b` LIMIT 5");
        assert_eq!(
            key.clauses(&[b"-7".to_vec(), b"'".to_vec()], 5),
            "WHERE `a` > -7 OR `a` = -7 AND (`b` > _utf8mb4 x'27') ORDER BY `a`, `b` LIMIT 5"
        );
    }
}

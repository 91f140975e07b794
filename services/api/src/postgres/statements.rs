//! A connection's prepared statements, within their bounds.

use std::collections::HashMap;
use std::sync::Arc;

use ziplake_sql::{Control, Error, ErrorKind, Prepared, Session};

use super::fault::{DUPLICATE_STATEMENT, Fault, LIMIT_EXCEEDED, UNKNOWN_STATEMENT};
use super::parameters;

const MOST: usize = 1000;
/// Of their names and texts together. A parsed statement takes many times as much.
const MOST_BYTES: usize = 2 * ziplake_sql::LONGEST;

pub(super) struct Statement {
    pub sql: String,
    /// None if the text has no statement.
    pub prepared: Option<Prepared>,
    pub control: Control,
    pub parameter_oids: Vec<u32>,
}

impl Statement {
    /// `declared` has 0 for a parameter whose type the client leaves open. It blocks.
    pub fn prepare(session: &Session, sql: &str, declared: &[u32]) -> Result<Statement, Error> {
        let (prepared, control) = match &ziplake_sql::parse(sql)?[..] {
            [] => (None, Control::Other),
            [only] => {
                let types: Vec<_> = declared.iter().map(|&oid| parameters::data_type(oid)).collect();
                (Some(session.prepare(only, &types)?), Control::of(only))
            }
            _ => return Err(Error::new(ErrorKind::Syntax, "a prepared statement cannot be several statements")),
        };
        let types = prepared.iter().flat_map(Prepared::parameter_types).enumerate();
        let parameter_oids =
            types.map(|(at, data_type)| parameters::oid(declared.get(at).copied(), data_type)).collect();
        Ok(Statement { sql: sql.to_owned(), prepared, control, parameter_oids })
    }
}

/// The unnamed statement has the empty name.
#[derive(Default)]
pub(super) struct Statements {
    by_name: HashMap<String, Arc<Statement>>,
    bytes: usize,
}

impl Statements {
    /// Before a statement is prepared. The unnamed one gives way to the next.
    pub fn make_room(&mut self, name: &str, sql: &str) -> Result<(), Fault> {
        if name.is_empty() {
            self.remove(name);
            return Ok(());
        }
        if self.by_name.contains_key(name) {
            return Err(Fault::new(DUPLICATE_STATEMENT, format!("prepared statement {name:?} already exists")));
        }
        if self.by_name.len() >= MOST || self.bytes + name.len() + sql.len() > MOST_BYTES {
            let message = format!(
                "a connection can have at most {MOST} prepared statements, of {MOST_BYTES} bytes together; \
                     close some"
            );
            return Err(Fault::new(LIMIT_EXCEEDED, message));
        }
        Ok(())
    }

    pub fn insert(&mut self, name: String, statement: Statement) {
        self.bytes += name.len() + statement.sql.len();
        self.by_name.insert(name, Arc::new(statement));
    }

    pub fn get(&self, name: &str) -> Result<&Arc<Statement>, Fault> {
        let unknown = || Fault::new(UNKNOWN_STATEMENT, format!("prepared statement {name:?} does not exist"));
        self.by_name.get(name).ok_or_else(unknown)
    }

    pub fn remove(&mut self, name: &str) {
        self.bytes -= self.by_name.remove(name).map_or(0, |statement| name.len() + statement.sql.len());
    }
}

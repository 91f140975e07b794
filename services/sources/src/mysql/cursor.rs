//! Where a source stands in the binlog, as its checkpoint and its tables keep that.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::position::{Mark, Place, Position, Step, Transaction};
use crate::database::{self, EarlierState};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Cursor {
    pub position: Position,
    /// Where to read from, if that is earlier: a prepared XA transaction's changes lie before its commit.
    pub resume: Option<Position>,
}

pub(super) struct LoggedTransaction {
    /// The identity of the server whose binlog it is read from.
    pub server: String,
    pub transaction: Transaction,
}

impl From<Position> for Cursor {
    fn from(position: Position) -> Cursor {
        Cursor { position, resume: None }
    }
}

impl database::Position for Cursor {
    type Transaction = LoggedTransaction;

    fn includes(&self, other: &Cursor) -> bool {
        self.position.includes(&other.position)
    }

    fn includes_transaction(&self, logged: &LoggedTransaction) -> bool {
        self.position.includes_transaction(&logged.server, &logged.transaction)
    }

    fn advance_to(&mut self, other: &Cursor) {
        self.position.advance_to(&other.position);
    }

    fn order(&self) -> i128 {
        self.position.order(Step::Clear)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.resume.as_ref().unwrap_or(&self.position).mark.fmt(out)
    }
}

/// A table's position as version 0.1 stores it, by file and offset alone.
#[derive(Deserialize)]
struct WithoutGtids {
    server: String,
    database: String,
    table: String,
    taken: Place,
    resume: Mark,
    clock: i64,
}

/// None if the text is anything else, or is of another database.
pub(super) fn earlier_state(text: &str, is_ours: impl Fn(&str) -> bool) -> Option<EarlierState<Cursor>> {
    let WithoutGtids { server, database, table, taken, resume, clock } = serde_json::from_str(text).ok()?;
    let (stem, _) = resume.file.rsplit_once('.')?;
    let taken = Mark { file: format!("{stem}.{:06}", taken.0), place: taken, begun: None };
    let at = |mark| Cursor::from(Position { server: server.clone(), epoch: 0, mark, gtids: None });
    is_ours(&database).then(|| EarlierState { table, taken: at(taken), resume: at(resume), clock })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_without_gtids_is_read() {
        let stored = r#"{"server":"server_id 1","database":"d","table":"t","taken":[3,400],
            "resume":{"file":"b.000002","place":[2,900],"begun":17},"clock":5}"#;
        let EarlierState { table, taken, resume, clock } = earlier_state(stored, |database| database == "d").unwrap();
        assert_eq!((&*table, taken.to_string(), clock), ("t", "b.000003:400".to_owned(), 5));
        assert_eq!((&*resume.position.server, resume.position.mark.begun), ("server_id 1", Some(17)));
        assert!(earlier_state(stored, |database| database == "other").is_none());
    }
}

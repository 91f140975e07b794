//! How far a source has got in one table, as the table keeps it between runs.

use serde::{Deserialize, Serialize};

use super::position::{Mark, Place, Position};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub database: String,
    pub table: String,
    /// The table has every transaction before this, and none after it.
    pub taken: Position,
    /// Where to read from. It lies before `taken` after a snapshot, and while an XA transaction is prepared.
    pub resume: Position,
    /// No later event may have an earlier time.
    pub clock: i64,
}

/// As version 0.1 stores it.
#[derive(Deserialize)]
struct WithoutGtids {
    server: String,
    database: String,
    table: String,
    taken: Place,
    resume: Mark,
    clock: i64,
}

impl Checkpoint {
    /// None if it is another kind of source's.
    pub fn parse(text: &str) -> Option<Checkpoint> {
        if let Ok(checkpoint) = serde_json::from_str(text) {
            return Some(checkpoint);
        }
        let WithoutGtids { server, database, table, taken, resume, clock } = serde_json::from_str(text).ok()?;
        let (stem, _) = resume.file.rsplit_once('.')?;
        let taken = Mark { file: format!("{stem}.{:06}", taken.0), place: taken, begun: None };
        let at = |mark| Position { server: server.clone(), epoch: 0, mark, gtids: None };
        Some(Checkpoint { database, table, taken: at(taken), resume: at(resume), clock })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_without_gtids_is_read_and_stored_anew() {
        let stored = r#"{"server":"server_id 1","database":"d","table":"t","taken":[3,400],
            "resume":{"file":"b.000002","place":[2,900],"begun":17},"clock":5}"#;
        let mut checkpoint = Checkpoint::parse(stored).unwrap();
        assert_eq!(checkpoint.taken.mark.to_string(), "b.000003:400");
        assert_eq!((&*checkpoint.resume.server, checkpoint.resume.mark.begun), ("server_id 1", Some(17)));
        checkpoint.resume.gtids = Some("0-1-9".parse().unwrap());
        assert_eq!(Checkpoint::parse(&serde_json::to_string(&checkpoint).unwrap()), Some(checkpoint));
    }
}

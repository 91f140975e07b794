//! The one source table whose changes a table takes. Two in one table would overwrite and delete each other's keys.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Origin {
    /// None until a message has named one.
    #[serde(rename = "origin", default, skip_serializing_if = "Option::is_none")]
    table: Option<String>,
    /// Those that rows have come from since. A tombstone names no table, so its topic must speak for it.
    #[serde(rename = "origin-topics", default, skip_serializing_if = "BTreeSet::is_empty")]
    topics: BTreeSet<String>,
}

impl Origin {
    /// Takes rows from `topic`, which may name their table. Fails with the source table that was there first.
    pub fn admit(&mut self, named: Option<&str>, topic: &str) -> Result<(), &str> {
        self.table = self.table.take().or(named.map(str::to_owned));
        let Some(first) = &self.table else { return Ok(()) };
        if named.is_some_and(|named| named != first) {
            return Err(first);
        }
        self.topics.insert(topic.to_owned());
        Ok(())
    }

    /// The source table, if nothing shows that the tombstones of `topic` are its own.
    pub fn stranger_to(&self, topic: &str) -> Option<&str> {
        // A topic has the connector's prefix where a table's name has its database, so two parts must do.
        let is_named_for =
            |table: &str| table.rsplit('.').zip(topic.rsplit('.')).take(2).all(|(a, b)| a.eq_ignore_ascii_case(b));
        // A position of an earlier release lists no topics.
        let is_known = self.topics.is_empty() || self.topics.contains(topic);
        self.table.as_deref().filter(|table| !is_known && !is_named_for(table))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_rows_nor_tombstones_of_a_second_table_are_taken() {
        let mut origin = Origin::default();
        assert_eq!(origin.stranger_to("db.west.users"), None);
        assert_eq!(origin.admit(Some("east.users"), "everything"), Ok(()));
        assert_eq!(origin.admit(None, "corrections"), Ok(()));
        assert_eq!(origin.admit(Some("west.users"), "db.west.users"), Err("east.users"));
        assert_eq!(origin.stranger_to("db.west.users"), Some("east.users"));
        assert_eq!(["everything", "corrections", "db.east.users"].map(|topic| origin.stranger_to(topic)), [None; 3]);

        let earlier: Origin = serde_json::from_str(r#"{"origin":"east.users"}"#).unwrap();
        assert_eq!(earlier.stranger_to("everything"), None);
    }
}

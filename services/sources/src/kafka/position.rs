//! How far the topics have been read, as it is stored in a table's log.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::origin::Origin;

/// The tables of a namespace commit one after the other, so a crash can leave some a batch ahead of the rest. Reading
/// goes on from the highest `read` of any table, and a table passes over what it is ahead by.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    /// Every table of the source has all that lies before these.
    pub read: Offsets,
    /// The topics of which this table has more.
    #[serde(default, skip_serializing_if = "Offsets::is_empty")]
    pub ahead: Offsets,
    #[serde(flatten)]
    pub origin: Origin,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Offsets(pub BTreeMap<String, Topic>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Topic {
    /// Tells a topic from an earlier one of its name. Brokers before Kafka 2.8 give none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The next to read, for each partition.
    pub offsets: Vec<i64>,
}

impl Position {
    pub fn new(read: &Offsets, mut own: Offsets, origin: Origin) -> Position {
        own.0.retain(|name, topic| read.0.get(name) != Some(topic));
        Position { read: read.clone(), ahead: own, origin }
    }
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, topic: &str, partition: i32) -> Option<i64> {
        self.0.get(topic)?.offsets.get(usize::try_from(partition).ok()?).copied()
    }

    /// Moves each offset up to the other's.
    pub fn raise(&mut self, other: &Offsets) {
        for (name, other) in &other.0 {
            let topic = self.0.entry(name.clone()).or_default();
            topic.id = topic.id.take().or_else(|| other.id.clone());
            topic.offsets =
                topic.offsets.iter().zip_longest(&other.offsets).map(|pair| *pair.reduce(Ord::max)).collect();
        }
    }
}

impl fmt::Display for Offsets {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().map(|(name, topic)| format!("{name}:{}", topic.offsets.iter().join(","))).format(" ").fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_kept_and_holds_only_the_topics_that_are_ahead() {
        let parse = |text| serde_json::from_str::<Offsets>(text).unwrap();
        let read = parse(r#"{"a":{"id":"x","offsets":[5,9]},"b":{"offsets":[1]}}"#);
        let mut own = parse(r#"{"a":{"offsets":[7,2,3]}}"#);
        own.raise(&read);
        assert_eq!(own.to_string(), "a:7,9,3 b:1");
        assert_eq!(
            serde_json::to_string(&Position::new(&read, own, Origin::default())).unwrap(),
            r#"{"read":{"a":{"id":"x","offsets":[5,9]},"b":{"offsets":[1]}},"ahead":{"a":{"id":"x","offsets":[7,9,3]}}}"#
        );
    }
}

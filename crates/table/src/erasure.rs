//! The note that a log keeps of an erasure from its first commit to its last, so that another process can end it.

use iceberg::TableUpdate;
use itertools::Itertools;
use ziplake_lake::Table;

use crate::property;

/// In the log's folder: the keys of the erasures under way, and the hashes of the barred keys.
pub const ERASE_FOLDER: &str = "_erase";

const OF_KEYS: &str = "keys";
const OF_COLUMNS: &str = "columns";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Erasure {
    pub id: String,
    /// In microseconds.
    pub began: i64,
    /// Whether it erases keys. If not, it erases the values of the columns that were dropped.
    pub is_of_keys: bool,
}

impl Erasure {
    /// The oldest first.
    pub fn unfinished(log: &Table) -> Vec<Erasure> {
        let read = |(name, value): (&String, &String)| {
            let (id, (kind, began)) = (name.strip_prefix(property::ERASURE)?, value.split_once(' ')?);
            Some(Erasure { id: id.to_owned(), began: began.parse().ok()?, is_of_keys: kind == OF_KEYS })
        };
        log.metadata.properties().iter().filter_map(read).sorted_by_key(|erasure| erasure.began).collect()
    }

    fn property(&self) -> String {
        format!("{}{}", property::ERASURE, self.id)
    }

    pub fn is_in(&self, log: &Table) -> bool {
        log.text(&self.property()).is_some()
    }

    pub fn addition(&self) -> TableUpdate {
        let value = format!("{} {}", if self.is_of_keys { OF_KEYS } else { OF_COLUMNS }, self.began);
        TableUpdate::SetProperties { updates: [(self.property(), value)].into() }
    }

    pub fn removal(&self) -> TableUpdate {
        TableUpdate::RemoveProperties { removals: vec![self.property()] }
    }

    /// The file with its keys, within the log's folder. It is deleted just before the note, once all else is done.
    pub fn keys_file(&self) -> String {
        format!("{ERASE_FOLDER}/keys-{}.json", self.id)
    }
}

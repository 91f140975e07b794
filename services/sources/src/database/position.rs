//! A place in a database's log.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// It lies between two transactions. Its `Display` is for people.
pub(crate) trait Position: Clone + PartialEq + Display + Serialize + DeserializeOwned + Send + Sync {
    /// What is known of a transaction before its changes are read.
    type Transaction;

    /// Whether every transaction before `other` is also before this place.
    fn includes(&self, other: &Self) -> bool;

    fn includes_transaction(&self, transaction: &Self::Transaction) -> bool;

    /// Makes this include `other` too.
    fn advance_to(&mut self, other: &Self) {
        if !self.includes(other) {
            self.clone_from(other);
        }
    }

    /// The `_event_position` at which a table that is loaded here is emptied. Its rows get the next number, and the
    /// changes of all later transactions get higher ones.
    fn order(&self) -> i128;
}

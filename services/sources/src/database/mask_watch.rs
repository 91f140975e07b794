//! Keeps a masked (excluded or hashed) column from being stored in the clear under a name that no pattern matches.
//!
//! A rename that the source sees takes the mask along. But it cannot see one within a gap in the log, nor that a new
//! table is a copy of another. Names are then the only witness, and where they raise a doubt the user must settle it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::destination::Destination;

/// What is remembered of one table's columns. It is part of the checkpoint, as the table may never have been stored.
/// All names are in lower case.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct MaskWatch {
    /// The columns that were masked or suspect when the table was last seen.
    masked: BTreeSet<String>,
    /// Its other columns, if it had any such.
    clear: BTreeSet<String>,
    /// While the table is new: the names that are masked in the source's other tables.
    suspect: BTreeSet<String>,
    /// Old and new names of the masked columns that were renamed before the table was stored.
    carried: Vec<(String, String)>,
}

impl MaskWatch {
    pub fn is_empty(&self) -> bool {
        *self == MaskWatch::default()
    }

    pub fn masked(&self) -> &BTreeSet<String> {
        &self.masked
    }

    /// The table may be a copy of one that has these masked columns.
    pub fn suspect(&mut self, names: &BTreeSet<String>) {
        self.suspect.extend(names.iter().cloned());
    }

    /// Remembers the columns as they are, without a check.
    pub fn note(&mut self, columns: &[&str], destination: &Destination) {
        let names = columns.iter().map(|name| name.to_lowercase());
        (self.masked, self.clear) = names.partition(|name| destination.hides(name) || self.suspect.contains(name));
        if self.masked.is_empty() {
            self.clear.clear();
        }
    }

    /// Checks all the columns of rows that are about to be stored. If one is in doubt, says why, and gives its name.
    pub fn admit<'a>(&mut self, columns: &[&'a str], destination: &Destination) -> Result<(), (&'a str, String)> {
        let present: BTreeSet<String> = columns.iter().map(|name| name.to_lowercase()).collect();
        let gone = self.masked.difference(&present).next();
        let is_settled = |name: &str| destination.hides(name) || destination.settings.unmasked.matches(name);
        for &column in columns.iter().filter(|name| !is_settled(name)) {
            let name = column.to_lowercase();
            let has_masked_name = self.masked.contains(&name) || self.suspect.contains(&name);
            if has_masked_name && destination.stored_type(column).is_none() {
                return Err((column, "may be a copy of an excluded or hashed column of the same name".to_owned()));
            }
            if let Some(gone) = gone.filter(|_| !self.clear.contains(&name)) {
                return Err((
                    column,
                    format!("is new, and may be the excluded or hashed column {gone}, which no longer exists"),
                ));
            }
        }
        self.suspect.clear();
        self.note(columns, destination);
        Ok(())
    }

    /// The renames happen all at once.
    pub fn rename(&mut self, renames: &[(String, String)]) {
        let new_name = |name: &String| {
            renames.iter().find(|(old, _)| old.to_lowercase() == *name).map(|(_, new)| new.to_lowercase())
        };
        for names in [&mut self.masked, &mut self.clear] {
            *names = names.iter().map(|name| new_name(name).unwrap_or_else(|| name.clone())).collect();
        }
        let renamed: BTreeSet<String> = self.suspect.iter().filter_map(new_name).collect();
        self.suspect.extend(renamed);
    }

    /// Takes the masks along, for a table that has no stored state to keep them.
    pub fn carry(&mut self, renames: &[(String, String)], destination: &mut Destination) {
        let masked = renames.iter().filter(|(old, _)| destination.hides(old));
        self.carried.extend(masked.map(|(old, new)| (old.to_lowercase(), new.to_lowercase())));
        self.apply_carried(destination);
    }

    /// Masks each renamed column as the configuration masks its old name.
    pub fn apply_carried(&self, destination: &mut Destination) {
        for patterns in [&mut destination.settings.excluded, &mut destination.settings.hashed] {
            for (old, new) in &self.carried {
                if patterns.matches(old) && !patterns.matches(new) {
                    patterns.0.push(new.clone());
                }
            }
        }
    }
}

//! The warnings about how a table stands. A run meets their causes again whenever it starts over or tries a table again.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use crate::running::lock;

/// Those that have been given. Its clones share them.
#[derive(Clone, Default)]
pub(crate) struct Warnings(Arc<Mutex<HashSet<String>>>);

impl Warnings {
    pub fn give_once(&self, warning: String) {
        let mut given = lock(&self.0);
        if !given.contains(&warning) {
            tracing::warn!("{warning}");
            given.insert(warning);
        }
    }

    /// Lets those that begin so be given again.
    pub fn forget(&self, beginning: &str) {
        lock(&self.0).retain(|warning| !warning.starts_with(beginning));
    }
}

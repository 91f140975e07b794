//! The versions of tables that were last read or written. One ingest asks for each several times, and parsing one
//! takes longer than a small commit.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use iceberg::spec::TableMetadata;

use crate::Table;

const TABLES: usize = 16;

#[derive(Default)]
pub(crate) struct Recent(Mutex<VecDeque<Table>>);

impl Recent {
    pub fn get(&self, pointer: &str) -> Option<Arc<TableMetadata>> {
        let tables = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tables.iter().find(|table| table.pointer == pointer).map(|table| table.metadata.clone())
    }

    pub fn keep(&self, table: &Table) {
        let mut tables = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tables.retain(|other| other.name != table.name);
        tables.push_front(table.clone());
        tables.truncate(TABLES);
    }
}

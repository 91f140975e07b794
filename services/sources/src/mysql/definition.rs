//! What ziplake knows of a MySQL table. The binlog describes its own rows, so a stored table keeps little of it.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::catalog::Table;
use crate::database::{Column, SourceTable};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Definition {
    /// Of its columns. A load can go on after a kill only if they are as they were.
    pub signature: u64,
    /// Only known of a definition from the catalog.
    #[serde(skip)]
    pub table: Arc<Table>,
}

pub(super) fn describe(table: Table) -> SourceTable<Definition> {
    let parents = table.cascading_parents.iter().map(|((_, parent), _)| parent).unique().join(" and ");
    let caveat = format!(
        "the binlog does not show changes that its foreign key to {parents} cascades to it, so ziplake compares the \
         table with the source after such changes, and the history shows them only from then on"
    );
    SourceTable {
        id: table.name.clone(),
        schema: None,
        name: table.name.clone(),
        is_taken_by_default: true,
        columns: table
            .columns
            .iter()
            .map(|column| Column { name: column.name.clone(), data_type: column.kind.data_type() })
            .collect(),
        key: table.key.clone(),
        unique_keys: table.unique_indexes.clone(),
        caveat: (!parents.is_empty()).then_some(caveat),
        definition: Definition { signature: table.signature(), table: Arc::new(table) },
    }
}

//! What ziplake knows of a PostgreSQL table. Each stored table keeps the part that shows a migration.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::values::Kind;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Definition {
    pub columns: Vec<Column>,
    /// The highest number that a column has had. Numbers are never used twice.
    pub last_number: i16,
    /// The file that holds the rows, for the table or for each of its partitions, by OID. A rewrite makes a new one.
    pub files: BTreeMap<u32, u32>,
    /// The OID of what puts the table into the publication. If it is another, the table was out of it in between.
    pub membership: Option<u32>,
    /// Only known of a definition from the catalog.
    #[serde(skip)]
    pub present: Present,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Column {
    pub number: i16,
    pub name: String,
    /// Under which the log may still show it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_names: Vec<String>,
    pub type_oid: u32,
    pub modifier: i32,
    /// The transaction that last changed its row in the catalog.
    pub version: u32,
    /// A hash of the expression, if it is generated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<String>,
    /// Of an enum, in the order in which they were added.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    #[serde(skip)]
    pub present: PresentColumn,
}

#[derive(Debug, Clone, Default)]
pub(super) struct PresentColumn {
    pub kind: Kind,
    /// Whether the rows that are older than the column have a value in it.
    pub fills_old_rows: bool,
    pub is_virtual: bool,
    /// The numbers of the columns that it is generated from.
    pub inputs: Vec<i16>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Present {
    pub oid: u32,
    /// With its schema, as SQL takes it.
    pub sql_name: String,
    pub owner: String,
    pub is_partitioned: bool,
    pub is_owned: bool,
    /// The columns that the user may not read.
    pub unreadable: Vec<String>,
    /// Its schema as SQL takes it, if the user may not look into that.
    pub closed_schema: Option<String>,
    pub has_row_security: bool,
    /// Whether it has a primary key that is checked at each row, and so tells rows apart in the log.
    pub has_immediate_primary_key: bool,
    /// Whether its key may be checked later, so that two rows share it for a while.
    pub has_deferrable_key: bool,
    /// The table itself, or its partitions.
    pub leaves: Vec<Leaf>,
    pub has_row_filter: bool,
    /// The numbers of the columns that the publication lists, if it lists any.
    pub published_columns: Option<Vec<i16>>,
}

/// A table that holds rows itself.
#[derive(Debug, Clone)]
pub(super) struct Leaf {
    pub oid: u32,
    pub sql_name: String,
    pub is_logged: bool,
    pub is_foreign: bool,
    pub identity: Identity,
    /// The indexes that could be its replica identity, as SQL names them, with their columns.
    pub candidates: Vec<(String, Vec<String>)>,
}

/// What the log has of a row that is updated or deleted.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Identity {
    /// So PostgreSQL refuses to update or delete its rows while it is published.
    Nothing,
    Columns(Vec<String>),
    Full,
}

impl Definition {
    pub fn column(&self, number: i16) -> Option<&Column> {
        self.columns.iter().find(|column| column.number == number)
    }

    /// What a query reads its rows from. The tables that inherit from it are taken by themselves.
    pub fn rows_sql(&self) -> String {
        format!("{}{}", if self.present.is_partitioned { "" } else { "ONLY " }, self.present.sql_name)
    }
}

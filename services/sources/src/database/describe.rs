//! A table of the source, as its database's catalog describes it.

use arrow::datatypes::DataType;

use super::standing::Reread;

/// `T` is what only its own kind of database needs to know of it.
#[derive(Debug, Clone)]
pub(crate) struct SourceTable<T> {
    /// What the log calls it. Where the database has such a thing, it outlasts a rename.
    pub id: String,
    /// None where the database has no schemas.
    pub schema: Option<String>,
    pub name: String,
    /// Otherwise it is taken only if the configuration lists tables, and it is among them.
    pub is_taken_by_default: bool,
    pub columns: Vec<Column>,
    /// Its primary key, or the unique key that stands in for one. Empty if it has neither.
    pub key: Vec<String>,
    /// The sets of columns in which the database lets no two rows agree.
    pub unique_keys: Vec<Vec<String>>,
    /// What its history cannot show as it happens.
    pub caveat: Option<String>,
    pub definition: T,
}

#[derive(Debug, Clone)]
pub(crate) struct Column {
    pub name: String,
    pub data_type: DataType,
}

impl<T> SourceTable<T> {
    /// With its schema, if it has one.
    pub fn full_name(&self) -> String {
        self.schema.as_ref().map_or_else(|| self.name.clone(), |schema| format!("{schema}.{}", self.name))
    }

    pub fn column_names(&self) -> Vec<&str> {
        self.columns.iter().map(|column| column.name.as_str()).collect()
    }

    /// Whether the database keeps two rows from having the same values in these columns.
    pub fn enforces(&self, key: &[String]) -> bool {
        self.unique_keys.iter().any(|unique| unique.iter().all(|column| key.contains(column)))
    }
}

/// How a table's definition has changed since it was stored.
pub(crate) struct Migration<T> {
    /// Set if its rows have changed in ways that the log does not show.
    pub reread: Option<Reread>,
    /// The definition to store, if it is not the stored one. Until the table has been read again, it keeps what shows
    /// the need for that.
    pub definition: Option<T>,
}

impl<T> Default for Migration<T> {
    fn default() -> Self {
        Migration { reread: None, definition: None }
    }
}

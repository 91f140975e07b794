//! The catalog: for each table, a pointer to its current metadata file, which changes atomically.

mod sqlite;

use std::collections::HashMap;

pub use sqlite::Sqlite;

use crate::{Result, TableName};

/// The catalog's name, which other engines need in order to see its tables.
pub const NAME: &str = "ziplake";

pub trait Catalog: Send + Sync {
    /// Every table with its pointer, by name. Cheap enough to poll.
    fn pointers(&self) -> Result<Vec<(TableName, String)>>;

    fn pointer(&self, table: &TableName) -> Result<Option<String>>;

    /// Adds all of the tables, and their namespaces; or, if one exists, none, and returns false.
    fn register(&self, tables: &[(TableName, String)]) -> Result<bool>;

    /// Moves a pointer if it is still `old`.
    fn swap(&self, table: &TableName, old: &str, new: &str) -> Result<bool>;

    /// False if there is no table `from`, or there is a table `to`.
    fn rename(&self, from: &TableName, to: &TableName) -> Result<bool>;

    /// Forgets all of the tables at once.
    fn unregister(&self, tables: &[TableName]) -> Result<()>;

    fn namespaces(&self) -> Result<Vec<String>>;

    /// None if there is no such namespace.
    fn namespace(&self, namespace: &str) -> Result<Option<HashMap<String, String>>>;

    /// Makes the namespace exist, with exactly these properties.
    fn put_namespace(&self, namespace: &str, properties: &HashMap<String, String>) -> Result<()>;

    /// False if it holds a table.
    fn drop_namespace(&self, namespace: &str) -> Result<bool>;
}

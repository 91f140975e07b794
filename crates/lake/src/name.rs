//! Table names. They become folder names, so they can hold nothing that means something in a path.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

const LONGEST: usize = 200;
/// The name of a zipper table leaves room for the suffix of its log or its rejects.
const LONGEST_ZIPPER: usize = LONGEST - "__changes".len();

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    namespace: String,
    table: String,
}

impl TableName {
    pub fn new(namespace: &str, table: &str) -> Result<TableName> {
        TableName::check_namespace(namespace)?;
        TableName::check(table)?;
        Ok(TableName { namespace: namespace.to_owned(), table: table.to_owned() })
    }

    /// Checks a namespace, whose levels are joined by dots.
    pub fn check_namespace(namespace: &str) -> Result<()> {
        match namespace.len() > LONGEST {
            true => TableName::check(namespace),
            false => namespace.split('.').try_for_each(TableName::check),
        }
    }

    /// Checks one level of a namespace, or a table's name within one.
    pub fn check(part: &str) -> Result<()> {
        let allowed = |c: char| c.is_alphanumeric() || "_-$".contains(c);
        if part.is_empty() || part.len() > LONGEST || !part.chars().all(allowed) {
            return Err(Error::Invalid(format!(
                "{part:?} cannot be part of a table's name: use namespace.table in letters, digits, _, - and $, with up \
                 to {LONGEST} bytes for the namespace and {LONGEST_ZIPPER} bytes for the table"
            )));
        }
        Ok(())
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn table(&self) -> &str {
        &self.table
    }

    pub fn with_suffix(&self, suffix: &str) -> TableName {
        TableName { namespace: self.namespace.clone(), table: format!("{}{suffix}", self.table) }
    }

    pub fn without_suffix(&self, suffix: &str) -> Option<TableName> {
        TableName::new(&self.namespace, self.table.strip_suffix(suffix)?).ok()
    }
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(name: &str) -> Result<TableName> {
        let (namespace, table) = name.rsplit_once('.').unwrap_or(("default", name));
        TableName::new(namespace, table)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.namespace, self.table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_the_warehouse() {
        assert_eq!("用户".parse::<TableName>().unwrap().to_string(), "default.用户");
        assert_eq!("a.b.c".parse::<TableName>().unwrap().namespace(), "a.b");
        for name in ["../x", "a./etc", "a..c", "...c", "a.", ".", "a.b/c", "a.b\\c", "a.b\0"] {
            assert!(name.parse::<TableName>().is_err(), "{name}");
        }
    }
}

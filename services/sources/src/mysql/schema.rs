//! The one database on the server that a source follows, and how names are spelled in it.

use ziplake_engine::source::matches_pattern;

use super::column::Kind;
use super::server::quoted;

/// A table's name, by where it lies.
#[derive(Debug, PartialEq)]
pub(super) enum TableName {
    Own(String),
    Elsewhere { database: String, table: String },
}

impl TableName {
    pub fn own(&self) -> Option<&str> {
        if let TableName::Own(table) = self { Some(table) } else { None }
    }
}

pub(super) struct Schema {
    pub database: String,
    /// Patterns of `table.column`, in small letters.
    text_dates: Vec<String>,
    folds_case: bool,
}

impl Schema {
    pub fn new(database: &str, text_dates: &[String], folds_case: bool) -> Schema {
        let text_dates = text_dates.iter().map(|pattern| pattern.to_lowercase()).collect();
        let unnamed = Schema { database: String::new(), text_dates, folds_case };
        Schema { database: unnamed.fold(database), ..unnamed }
    }

    /// A name as the server compares it.
    pub fn fold(&self, name: &str) -> String {
        if self.folds_case { name.to_lowercase() } else { name.to_owned() }
    }

    /// One of its tables, as SQL takes it.
    pub fn in_sql(&self, table: &str) -> String {
        format!("{}.{}", quoted(&self.database), quoted(table))
    }

    pub fn is_database(&self, name: &str) -> bool {
        self.fold(name) == self.database
    }

    /// The name by which a table is known from here on. None if it is in another database.
    pub fn own(&self, database: &str, table: &str) -> Option<String> {
        self.is_database(database).then(|| self.fold(table))
    }

    pub fn classify(&self, database: &str, table: &str) -> TableName {
        let elsewhere = || TableName::Elsewhere { database: self.fold(database), table: self.fold(table) };
        self.own(database, table).map_or_else(elsewhere, TableName::Own)
    }

    /// A column's kind, after what the configuration says of it.
    pub fn configured(&self, table: &str, column: &str, kind: Kind) -> Kind {
        let is_text = || {
            let path = format!("{table}.{column}").to_lowercase();
            self.text_dates.iter().any(|pattern| matches_pattern(pattern, &path))
        };
        match kind {
            Kind::Dated(dated) if is_text() => Kind::DatedText(dated),
            kind => kind,
        }
    }
}

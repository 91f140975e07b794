//! Which of the server's tables a source takes, and what the configuration says about their columns.

use ziplake::Ingest;

use super::Config;
use super::column::{Column, Kind, Shape};

pub(super) struct Selection<'a> {
    config: &'a Config,
    pub database: String,
    tables: Vec<String>,
    folds_case: bool,
    /// As the source names its columns.
    key: Vec<String>,
    /// Under `namespace.*` the configured key is only for the tables that have none of their own.
    prefers_own_key: bool,
}

impl<'a> Selection<'a> {
    pub fn new(config: &'a Config, target: &str, options: &Ingest, folds_case: bool) -> Selection<'a> {
        let bare = target.split_once('.').map_or(target, |(_, bare)| bare);
        let tables = config.tables.clone().unwrap_or_else(|| vec![bare.to_owned()]);
        let at_source = |name: &String| {
            let renamed = options.rename.iter().find(|(_, stored)| stored == name);
            renamed.map_or(name, |(source, _)| source).to_lowercase()
        };
        Selection {
            config,
            database: fold(&config.database, folds_case),
            tables: tables.iter().map(|name| fold(name, folds_case)).collect(),
            folds_case,
            key: options.rules.key.iter().map(at_source).collect(),
            prefers_own_key: bare == "*",
        }
    }

    pub fn is_database(&self, name: &str) -> bool {
        fold(name, self.folds_case) == self.database
    }

    /// The name by which a table is known from here on; None if it is not taken.
    pub fn take(&self, database: &str, table: &str) -> Option<String> {
        let table = self.is_database(database).then(|| fold(table, self.folds_case))?;
        let is_excluded = self.config.exclude.iter().any(|pattern| fits(&fold(pattern, self.folds_case), &table));
        (!is_excluded && self.tables.iter().any(|pattern| fits(pattern, &table))).then_some(table)
    }

    /// The tables that are asked for by name, and so must exist.
    pub fn named(&self) -> impl Iterator<Item = String> {
        self.tables.iter().filter(|name| !name.contains('*')).filter_map(|name| self.take(&self.database, name))
    }

    /// `primary` holds the places of the primary key's columns.
    pub fn shape(&self, table: &str, mut columns: Vec<Column>, primary: Vec<usize>) -> Result<Shape, String> {
        for Column { name, kind } in &mut columns {
            let path = format!("{table}.{name}").to_lowercase();
            if let Kind::Dated(dated) = *kind
                && self.config.text_dates.iter().any(|pattern| fits(&pattern.to_lowercase(), &path))
            {
                *kind = Kind::DatedText(dated);
            }
        }
        let place = |name: &String| {
            let found = columns.iter().position(|column| column.name.to_lowercase() == *name);
            found.ok_or_else(|| format!("it has no column {name}, which the source's key names"))
        };
        let key = match self.key.is_empty() || self.prefers_own_key && !primary.is_empty() {
            true => primary,
            false => self.key.iter().map(place).collect::<Result<_, _>>()?,
        };
        if key.is_empty() || key.iter().any(|&place| place >= columns.len()) {
            return Err("it has no primary key; add one, give the source a key, or list it under exclude".to_owned());
        }
        Ok(Shape { table: table.to_owned(), columns, key })
    }
}

fn fold(name: &str, folds_case: bool) -> String {
    if folds_case { name.to_lowercase() } else { name.to_owned() }
}

/// In a pattern, `*` stands for any text.
fn fits(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    between.and_then(|name| middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name) in [("*", "users"), ("users", "users"), ("_*_gho", "_users_gho"), ("a*b*c", "abc")] {
            assert!(fits(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("user", "users"), ("_*_gho", "_gho"), ("a*b*c", "ac"), ("u_ers", "users")] {
            assert!(!fits(pattern, name), "{pattern} {name}");
        }
    }
}

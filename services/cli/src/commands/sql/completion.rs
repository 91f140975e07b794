//! What Tab offers at the prompt, and whether Enter ends a statement.

use arrow::array::{AsArray, RecordBatch};
use itertools::Itertools;
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use ziplake_sql::{Database, Outcome, Session};

use super::shortcut::Shortcut;

const KEYWORDS: [&str; 16] = [
    "DESCRIBE",
    "DISTINCT",
    "EXPLAIN",
    "FOR SYSTEM_TIME AS OF",
    "FROM",
    "GROUP BY",
    "HAVING",
    "INTERVAL",
    "JOIN",
    "LEFT JOIN",
    "LIMIT",
    "ORDER BY",
    "SELECT",
    "SHOW TABLES",
    "WHERE",
    "WITH",
];

pub(super) struct Completion {
    database: Database,
}

impl Completion {
    pub fn new(database: &Database) -> Completion {
        Completion { database: database.clone() }
    }

    /// The first column of a statement's result. Nothing is offered where that fails.
    fn names(&self, sql: &str) -> Vec<String> {
        let outcome = ziplake_sql::parse(sql)
            .ok()
            .and_then(|statements| Session::new(&self.database).run(statements.first()?).ok());
        let Some(Outcome::Rows(rows)) = outcome else { return Vec::new() };
        let names = |rows: RecordBatch| {
            rows.column(0).as_string_opt::<i32>().into_iter().flatten().flatten().map(str::to_owned).collect_vec()
        };
        rows.flatten().flat_map(names).collect()
    }
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "_.$".contains(character)
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..cursor].trim_end_matches(is_in_name).len();
        let word = &line[start..cursor];
        let tables = self.names("SHOW TABLES");
        let is_named = |table: &&String| line.contains(*table) && table.chars().all(is_in_name);
        let columns =
            tables.iter().filter(is_named).flat_map(|table| self.names(&format!("DESCRIBE {table}__history")));
        // After an alias and its dot comes a column.
        let qualifier = word.rfind('.').map_or("", |dot| &word[..=dot]);
        let columns = columns.map(|column| format!("{qualifier}{column}"));
        // A table's other names come once its own is typed.
        let others = tables.iter().filter(|table| word.starts_with(*table));
        let others =
            others.flat_map(|table| ["__history", "__changes", "__rejects"].map(|suffix| format!("{table}{suffix}")));
        let is_qualified_by_namespace =
            tables.iter().any(|table| !qualifier.is_empty() && table.starts_with(qualifier));
        let all = (KEYWORDS.map(str::to_owned).into_iter().chain(tables.iter().cloned()).chain(others))
            .chain(columns.filter(|_| !is_qualified_by_namespace));
        Ok((start, all.filter(|name| name.to_lowercase().starts_with(&word.to_lowercase())).sorted().dedup().collect()))
    }
}

impl Validator for Completion {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_complete = Shortcut::of(context.input()).is_some() || ziplake_sql::is_complete(context.input());
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Completion {
    type Hint = String;
}

impl Highlighter for Completion {}

impl rustyline::Helper for Completion {}

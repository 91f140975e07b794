//! What a statement in the binlog does to the rows of tables.
//!
//! This is no full parser. An `ALTER TABLE` counts as changing rows unless each of its clauses is known not to, so a
//! gap here costs a needless read of the table, and never a wrong row.

mod renames;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::BTreeMap;

use itertools::Itertools;
pub(super) use renames::net_renames;
use tokens::{Token, tokens};

const ADD_OTHER_THAN_COLUMN: &str = "ADD INDEX|KEY|UNIQUE|FULLTEXT|SPATIAL|CHECK|FOREIGN|CONSTRAINT|PARTITION";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Effect {
    /// The table is new, and has no rows.
    Created,
    /// `CREATE TABLE IF NOT EXISTS`, which MySQL logs even where it did nothing.
    MaybeCreated,
    /// Truncated or dropped.
    Emptied,
    /// Its rows may have changed in ways that no row event tells.
    Changed,
    /// As `Changed`, if there is a table of this name.
    Mentioned,
}

/// A database, and one of its tables or all.
pub(super) type Target = (String, Option<String>);

/// A database and one of its tables.
pub(super) type Name = (String, String);

#[derive(Default)]
pub(super) struct Statement {
    /// Under the names that the tables have after it. Of several on one table, the last counts.
    pub effects: BTreeMap<Target, Effect>,
    /// Step by step, each from an old name to a new one.
    pub table_renames: Vec<(Name, Name)>,
    /// A table, with the old and new names of its columns.
    pub column_renames: Option<(Name, Vec<(String, String)>)>,
}

impl Statement {
    /// `database` is the session's.
    pub fn read(text: &str, database: &str, escapes: bool) -> Statement {
        let tokens = tokens(text, escapes);
        let mut parser = Parser { rest: &tokens, database, found: Statement::default() };
        parser.statement();
        parser.found
    }
}

/// The tables whose changes a foreign key in this `CREATE TABLE` passes on to its rows, each with the columns that it
/// refers to.
pub(super) fn cascading_parents(definition: &str, database: &str) -> Vec<(Name, Vec<String>)> {
    let is_action = |words: &[Token]| words[0].is("ON") && words[1].is("DELETE|UPDATE") && words[2].is("CASCADE|SET");
    let tokens = tokens(definition, true);
    let references = tokens.split(|token| token.is("REFERENCES")).skip(1);
    let parent = |rest| {
        let mut parser = Parser { rest, database, found: Statement::default() };
        let name = parser.name()?;
        let listed = parser.rest.iter().take_while(|token| **token != Token::Mark(')'));
        Some((name, listed.filter_map(Token::name).map(str::to_owned).collect()))
    };
    references.filter(|reference| reference.windows(3).any(is_action)).filter_map(parent).unique().collect()
}

struct Parser<'a> {
    rest: &'a [Token],
    database: &'a str,
    found: Statement,
}

impl<'a> Parser<'a> {
    fn statement(&mut self) {
        if self.eat("SET STATEMENT") {
            self.rest = self.rest.splitn(2, |token| token.is("FOR")).nth(1).unwrap_or_default();
        }
        let is_replacing = self.eat("CREATE OR REPLACE");
        if self.eat("TRUNCATE") {
            self.eat("TABLE");
            self.table(Effect::Emptied);
        } else if self.eat("DROP DATABASE|SCHEMA") || is_replacing && self.eat("DATABASE|SCHEMA") {
            self.eat("IF EXISTS");
            self.found
                .effects
                .extend(self.rest.first().and_then(Token::name).map(|name| ((name.into(), None), Effect::Emptied)));
        } else if self.eat("DROP TABLE|TABLES") {
            self.eat("IF EXISTS");
            self.each_clause(|clause| clause.table(Effect::Emptied));
        } else if self.eat("CREATE TABLE") || is_replacing && self.eat("TABLE") {
            let effect = if self.eat("IF NOT EXISTS") { Effect::MaybeCreated } else { Effect::Created };
            self.table(effect);
        } else if self.eat("RENAME TABLE|TABLES") {
            let is_conditional = self.eat("IF EXISTS");
            self.each_clause(|clause| {
                let from = clause.name();
                clause.skip_wait();
                clause.eat("TO");
                if let Some((from, to)) = from.zip(clause.name()) {
                    clause.rename_table(from, to, is_conditional);
                }
            });
        } else if self.eat("ALTER") {
            self.alter();
        } else if self.eat("INSERT|REPLACE|UPDATE|DELETE|LOAD|WITH") {
            // A session that logs statements instead of rows. Any name in it may be that of a table that it writes.
            while let Some((_, after)) = self.rest.split_first() {
                match self.name() {
                    Some(table) => self.affect(table, Effect::Mentioned),
                    None => self.rest = after,
                }
            }
        } else if self.eat("SELECT|DO") {
            // A stored function that such a session called.
            let named =
                self.rest.windows(2).filter(|pair| pair[1] == Token::Mark('.')).filter_map(|pair| pair[0].name());
            self.found
                .effects
                .extend(named.chain([self.database]).map(|name| ((name.to_owned(), None), Effect::Changed)));
        }
    }

    fn alter(&mut self) {
        self.eat("ONLINE");
        // This drops the rows that a new unique index would refuse.
        let mut changes = self.eat("IGNORE");
        if !self.eat("TABLE") {
            return;
        }
        let is_conditional = self.eat("IF EXISTS");
        let Some(mut table) = self.name() else { return };
        self.skip_wait();
        let (mut new_name, mut column_renames, mut adds, mut sets_default) = (None, Vec::new(), false, false);
        self.each_clause(|clause| {
            adds |= clause.starts("ADD") && !clause.starts(ADD_OTHER_THAN_COLUMN);
            sets_default |= clause.starts("ALTER") && clause.has_pair("SET", "DEFAULT");
            if clause.starts("RENAME COLUMN") || clause.starts("CHANGE") {
                let is_retyped = clause.starts("CHANGE");
                let renamed = clause.column_rename();
                changes |= is_retyped || renamed.is_none();
                column_renames.extend(renamed.filter(|(from, to)| from != to));
            } else if !clause.starts("RENAME INDEX|KEY") && clause.eat("RENAME") {
                clause.eat("TO|AS");
                clause.rest = clause.rest.strip_prefix(&[Token::Mark('=')]).unwrap_or(clause.rest);
                new_name = clause.name();
            } else if !clause.keeps_rows() {
                changes = true;
                // A partition is exchanged with another table, or converted to or from one.
                if let Some(at) = clause.rest.iter().position(|token| token.is("TABLE")) {
                    let effect = if clause.starts("CONVERT TABLE") { Effect::Emptied } else { Effect::Changed };
                    clause.rest = &clause.rest[at + 1..];
                    clause.table(effect);
                }
            }
        });
        if let Some(new_name) = new_name {
            self.rename_table(table, new_name.clone(), is_conditional);
            table = new_name;
        }
        // The old rows get a default that is set in the statement that adds its column.
        if changes || adds && sets_default {
            self.affect(table.clone(), Effect::Changed);
        }
        self.found.column_renames = (!column_renames.is_empty()).then_some((table, column_renames));
    }

    /// MariaDB logs a rename under `IF EXISTS` even where it did nothing. So only reading the table tells what it is.
    fn rename_table(&mut self, from: Name, to: Name, is_conditional: bool) {
        if is_conditional {
            self.affect(from, Effect::Emptied);
            self.affect(to, Effect::Changed);
        } else {
            self.found.table_renames.push((from, to));
        }
    }

    /// The two names in `RENAME COLUMN` or `CHANGE`. None under `IF EXISTS`, as for a table.
    fn column_rename(&mut self) -> Option<(String, String)> {
        self.eat("RENAME|CHANGE");
        self.eat("COLUMN");
        if self.starts("IF EXISTS") {
            return None;
        }
        let (_, from) = self.name()?;
        self.eat("TO");
        Some((from, self.name()?.1))
    }

    /// Whether this clause of an `ALTER TABLE` is known to leave every row as it reads.
    fn keeps_rows(&self) -> bool {
        const HARMLESS: [&str; 8] = [
            ADD_OTHER_THAN_COLUMN,
            "DROP INDEX|KEY|FOREIGN|CHECK",
            "RENAME INDEX|KEY",
            "ALTER",
            "ENABLE|DISABLE KEYS",
            "ANALYZE|CHECK|OPTIMIZE|REBUILD|COALESCE PARTITION",
            "ALGORITHM|LOCK|FORCE",
            "COMMENT|AUTO_INCREMENT|ROW_FORMAT",
        ];
        let has = |keywords| self.rest.iter().any(|token| token.is(keywords));
        if has("PRIMARY|CASCADE|ENGINE") || self.has_pair("SET", "NULL") {
            return false;
        }
        if HARMLESS.iter().any(|start| self.starts(start)) {
            return true;
        }
        // A new column that is null in every row. A TIMESTAMP may get a default that the statement does not show.
        let is_default = |pair: &[Token]| pair[0].is("DEFAULT") && !pair[1].is("NULL");
        let is_not_null = |pair: &[Token]| pair[0].is("NOT") && pair[1].is("NULL");
        self.starts("ADD")
            && !has("AS|AUTO_INCREMENT|SERIAL|KEY|TIMESTAMP|VERSIONING")
            && !self.rest.windows(2).any(|pair| is_default(pair) || is_not_null(pair))
    }

    /// Calls `read` on each part between the commas outside brackets.
    fn each_clause(&mut self, mut read: impl FnMut(&mut Self)) {
        let (all, mut depth) = (self.rest, 0);
        let is_separator = |token: &Token| {
            depth += i64::from(*token == Token::Mark('(')) - i64::from(*token == Token::Mark(')'));
            depth == 0 && *token == Token::Mark(',')
        };
        for clause in all.split(is_separator) {
            self.rest = clause;
            read(self);
        }
    }

    fn table(&mut self, effect: Effect) {
        if let Some(table) = self.name() {
            self.affect(table, effect);
        }
    }

    fn affect(&mut self, (database, table): Name, effect: Effect) {
        self.found.effects.insert((database, Some(table)), effect);
    }

    fn has_pair(&self, first: &str, second: &str) -> bool {
        self.rest.windows(2).any(|pair| pair[0].is(first) && pair[1].is(second))
    }

    fn name(&mut self) -> Option<Name> {
        let (database, table, rest) = match self.rest {
            [database, Token::Mark('.'), table, rest @ ..] => (database.name()?, table, rest),
            [Token::Mark('.'), table, rest @ ..] | [table, rest @ ..] => (self.database, table, rest),
            [] => return None,
        };
        let table = table.name()?;
        self.rest = rest;
        Some((database.to_owned(), table.to_owned()))
    }

    fn skip_wait(&mut self) {
        if !self.eat("NOWAIT") && self.eat("WAIT") {
            self.rest = self.rest.get(1..).unwrap_or_default();
        }
    }

    fn starts(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(at, keywords)| self.rest.get(at).is_some_and(|token| token.is(keywords)))
    }

    /// Passes over these words, if they all come next.
    fn eat(&mut self, words: &str) -> bool {
        let found = self.starts(words);
        if found {
            self.rest = &self.rest[words.split(' ').count()..];
        }
        found
    }
}

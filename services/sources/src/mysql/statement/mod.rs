//! What a statement in the binlog does to the rows of tables.
//!
//! This is no full parser. An `ALTER TABLE` counts as changing rows unless each of its clauses is known not to, so a
//! gap here costs a needless read of the table, and never a wrong row.

#[cfg(test)]
mod tests;
mod tokens;

use std::collections::BTreeMap;

use tokens::{Token, tokens};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Effect {
    /// The table is new, and has no rows.
    Created,
    /// `CREATE TABLE IF NOT EXISTS`, which MySQL logs even where it did nothing.
    MaybeCreated,
    /// Truncated, dropped, or renamed to another.
    Emptied,
    /// Its rows may have changed in ways that no row event tells.
    Changed,
    /// As `Changed`, if there is a table of this name.
    Mentioned,
}

/// A database, and one of its tables or all.
pub(super) type Target = (String, Option<String>);

/// `database` is the session's.
pub(super) fn effects(text: &str, database: &str, escapes: bool) -> BTreeMap<Target, Effect> {
    let tokens = tokens(text, escapes);
    let mut parser = Parser { rest: &tokens, database, effects: BTreeMap::new() };
    parser.statement();
    parser.effects
}

/// Whether a table's definition has a foreign key that changes its rows.
pub(super) fn cascades(definition: &str) -> bool {
    let is_action = |words: &[Token]| words[0].is("ON") && words[1].is("DELETE|UPDATE") && words[2].is("CASCADE|SET");
    tokens(definition, true).windows(3).any(is_action)
}

struct Parser<'a> {
    rest: &'a [Token],
    database: &'a str,
    /// Of several on one table, as in a swap by `RENAME TABLE`, the last counts.
    effects: BTreeMap<Target, Effect>,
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
            self.effects
                .extend(self.rest.first().and_then(Token::name).map(|name| ((name.into(), None), Effect::Emptied)));
        } else if self.eat("DROP TABLE|TABLES") {
            self.eat("IF EXISTS");
            self.each_clause(|clause| clause.table(Effect::Emptied));
        } else if self.eat("CREATE TABLE") || is_replacing && self.eat("TABLE") {
            let effect = if self.eat("IF NOT EXISTS") { Effect::MaybeCreated } else { Effect::Created };
            self.table(effect);
        } else if self.eat("RENAME TABLE|TABLES") {
            self.eat("IF EXISTS");
            self.each_clause(|clause| {
                clause.table(Effect::Emptied);
                clause.skip_wait();
                clause.eat("TO");
                clause.table(Effect::Changed);
            });
        } else if self.eat("ALTER") {
            self.alter();
        } else if self.eat("INSERT|REPLACE|UPDATE|DELETE|LOAD|WITH") {
            // A session that logs statements instead of rows. Any name in it may be that of a table that it writes.
            while let Some((_, after)) = self.rest.split_first() {
                match self.name() {
                    Some(table) => drop(self.effects.insert(table, Effect::Mentioned)),
                    None => self.rest = after,
                }
            }
        } else if self.eat("SELECT|DO") {
            // A stored function that such a session called.
            let named =
                self.rest.windows(2).filter(|pair| pair[1] == Token::Mark('.')).filter_map(|pair| pair[0].name());
            self.effects.extend(named.chain([self.database]).map(|name| ((name.to_owned(), None), Effect::Changed)));
        }
    }

    fn alter(&mut self) {
        self.eat("ONLINE");
        // This drops the rows that a new unique index would refuse.
        let mut changes = self.eat("IGNORE");
        if !self.eat("TABLE") {
            return;
        }
        self.eat("IF EXISTS");
        let Some(table) = self.name() else { return };
        self.skip_wait();
        let mut new_name = None;
        self.each_clause(|clause| {
            if !clause.starts("RENAME COLUMN|INDEX|KEY") && clause.eat("RENAME") {
                clause.eat("TO|AS");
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
        match new_name {
            Some(new_name) => self.effects.extend([(table, Effect::Emptied), (new_name, Effect::Changed)]),
            None => self.effects.extend(changes.then_some((table, Effect::Changed))),
        }
    }

    /// Whether this clause of an `ALTER TABLE` is known to leave every row as it reads.
    fn keeps_rows(&self) -> bool {
        const HARMLESS: [&str; 8] = [
            "ADD INDEX|KEY|UNIQUE|FULLTEXT|SPATIAL|CHECK|FOREIGN|CONSTRAINT|PARTITION",
            "DROP INDEX|KEY|FOREIGN|CHECK",
            "RENAME INDEX|KEY",
            "ALTER",
            "ENABLE|DISABLE KEYS",
            "ANALYZE|CHECK|OPTIMIZE|REBUILD|COALESCE PARTITION",
            "ALGORITHM|LOCK|FORCE",
            "COMMENT|AUTO_INCREMENT|ROW_FORMAT",
        ];
        let has = |keywords| self.rest.iter().any(|token| token.is(keywords));
        if has("PRIMARY|CASCADE|ENGINE") || self.rest.windows(2).any(|pair| pair[0].is("SET") && pair[1].is("NULL")) {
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
            self.effects.insert(table, effect);
        }
    }

    fn name(&mut self) -> Option<Target> {
        let (database, table, rest) = match self.rest {
            [database, Token::Mark('.'), table, rest @ ..] => (database.name()?, table, rest),
            [Token::Mark('.'), table, rest @ ..] | [table, rest @ ..] => (self.database, table, rest),
            [] => return None,
        };
        let table = table.name()?;
        self.rest = rest;
        Some((database.to_owned(), Some(table.to_owned())))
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

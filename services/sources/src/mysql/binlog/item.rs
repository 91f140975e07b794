//! What the binlog tells of the database's tables.

use std::collections::BTreeMap;

use super::rows::Rows;
use crate::mysql::schema::{Schema, TableName};
use crate::mysql::statement::{Effect, Statement, net_renames};

pub(in crate::mysql) enum Item {
    Rows(Rows),
    /// On one table, or on all.
    Effect(Option<String>, Effect),
    /// The net renames of one statement, which all happen at once. Each has one of our tables on at least one side.
    /// What else the statement does follows, under the new names.
    TablesRenamed(Vec<Rename<TableName>>),
    /// These too happen at once, so two columns may swap. An old name is spelled as in the statement, in any case.
    ColumnsRenamed {
        table: String,
        renames: Vec<Rename<String>>,
        /// Whether the statement also has [`Effect::Changed`], which then is no item of its own.
        may_change_rows: bool,
    },
    /// No transaction is under way.
    Boundary,
}

#[derive(Debug, PartialEq)]
pub(in crate::mysql) struct Rename<T> {
    pub from: T,
    pub to: T,
}

impl Item {
    pub(super) fn of(statement: Statement, schema: &Schema) -> Vec<Item> {
        let Statement { mut effects, table_renames, column_renames } = statement;
        let name = |(database, table): &(String, String)| schema.classify(database, table);
        let renames = net_renames(table_renames.iter().map(|(from, to)| (name(from), name(to))));
        let renames = renames.into_iter().filter(|(from, to)| from.own().or(to.own()).is_some());
        let renames = Vec::from_iter(renames.map(|(from, to)| Rename { from, to }));
        let mut items = Vec::from_iter((!renames.is_empty()).then_some(Item::TablesRenamed(renames)));

        if let Some(((database, name), renames)) = column_renames
            && let Some(table) = schema.own(&database, &name)
        {
            let renames = renames.into_iter().map(|(from, to)| Rename { from, to }).collect();
            let may_change_rows = effects.remove(&(database, Some(name))).is_some();
            items.push(Item::ColumnsRenamed { table, renames, may_change_rows });
        }
        for ((database, table), effect) in effects {
            let on = match table {
                Some(table) => schema.own(&database, &table).map(Some),
                None => schema.is_database(&database).then_some(None),
            };
            items.extend(on.map(|on| Item::Effect(on, effect)));
        }
        items
    }

    /// What it does to the rows under each name, for a reader that follows names and not tables. None stands for all.
    pub fn effects_by_name(&self) -> BTreeMap<Option<&str>, Effect> {
        match self {
            Item::Effect(on, effect) => BTreeMap::from([(on.as_deref(), *effect)]),
            Item::TablesRenamed(renames) => {
                let left = renames.iter().filter_map(|it| Some((Some(it.from.own()?), Effect::Emptied)));
                let taken = renames.iter().filter_map(|it| Some((Some(it.to.own()?), Effect::Changed)));
                left.chain(taken).collect()
            }
            Item::ColumnsRenamed { table, .. } => BTreeMap::from([(Some(table.as_str()), Effect::Changed)]),
            Item::Rows(_) | Item::Boundary => BTreeMap::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn summary(statement: &str) -> String {
        let schema = Schema::new("shop", &[], true);
        let name = |name: &TableName| match name {
            TableName::Own(table) => table.clone(),
            TableName::Elsewhere { database, table } => format!("{database}.{table}"),
        };
        let mut items =
            Item::of(Statement::read(statement, "shop", true), &schema).into_iter().map(|item| match item {
                Item::TablesRenamed(all) => {
                    all.iter().map(|it| format!("{}>{}", name(&it.from), name(&it.to))).join(" ")
                }
                Item::ColumnsRenamed { table, renames, may_change_rows } => {
                    let renames = renames.iter().map(|it| format!("{}>{}", it.from, it.to)).join(" ");
                    format!("{table}: {renames}{}", if may_change_rows { " and rows" } else { "" })
                }
                other => {
                    other.effects_by_name().iter().map(|(on, effect)| format!("{effect:?} {}", on.unwrap())).join(" ")
                }
            });
        items.join("; ")
    }

    #[test]
    fn tables_are_renamed_net() {
        for (statement, expected) in [
            ("RENAME TABLE a WAIT 5 TO b", "a>b"),
            ("RENAME TABLE a TO Tmp, b TO a, shop.TMP TO b", "a>b b>a"),
            ("RENAME TABLE a TO other.x, other.x TO a", ""),
            ("rename /* gh-ost */ table `shop`.`a` to `shop`.`_a_del`, `_a_gho` to `a`", "a>_a_del _a_gho>a"),
            ("RENAME TABLE a TO other.a, other.b TO b, x.c TO other.c", "a>other.a other.b>b"),
            ("ALTER TABLE a ADD INDEX (x, y), RENAME AS b", "a>b"),
            ("ALTER TABLE a RENAME = b, ADD x int DEFAULT 1", "a>b; Changed b"),
            ("ALTER TABLE a RENAME TO a", ""),
            ("RENAME TABLE IF EXISTS a TO b", "Emptied a; Changed b"),
            ("ALTER TABLE IF EXISTS a RENAME TO b", "Emptied a; Changed b"),
        ] {
            assert_eq!(summary(statement), expected, "{statement}");
        }
    }

    #[test]
    fn columns_are_renamed_with_or_without_a_change_of_rows() {
        for (clauses, expected) in [
            ("RENAME COLUMN a TO b, RENAME COLUMN b TO `a`, ALGORITHM = INSTANT", "t: a>b b>a"),
            ("CHANGE a b int", "t: a>b and rows"),
            ("CHANGE COLUMN `column` b int, CHANGE c c text", "t: column>b and rows"),
            ("DROP b, RENAME COLUMN a TO b", "t: a>b and rows"),
            ("RENAME COLUMN a TO b, RENAME TO u", "t>u; u: a>b"),
            ("CHANGE a a bigint", "Changed t"),
            ("RENAME COLUMN IF EXISTS a TO b", "Changed t"),
            ("RENAME INDEX a TO b", ""),
        ] {
            assert_eq!(summary(&format!("ALTER TABLE t {clauses}")), expected, "{clauses}");
        }
    }
}

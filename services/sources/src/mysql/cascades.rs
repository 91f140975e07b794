//! Which tables a change may reach through foreign keys. InnoDB changes those rows without the binlog showing it.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::binlog::{Change, Rows};
use super::catalog::Table;
use super::schema::Schema;
use crate::Result;

#[derive(Default)]
pub(super) struct Cascades {
    /// By parent: each child, and the parent's columns that it refers to.
    children: HashMap<String, Vec<(String, Vec<String>)>>,
    /// The tables that a parent in another database reaches. Its changes are not read, so they may come at any time.
    reached_from_elsewhere: BTreeSet<String>,
}

impl Cascades {
    pub fn of(tables: &[Table], schema: &Schema) -> Cascades {
        let (mut cascades, mut foreign_children) = (Cascades::default(), Vec::new());
        for table in tables {
            for ((database, parent), columns) in &table.cascading_parents {
                match schema.own(database, parent) {
                    Some(parent) => {
                        cascades.children.entry(parent).or_default().push((table.name.clone(), columns.clone()))
                    }
                    None => foreign_children.push(table.name.clone()),
                }
            }
        }
        Cascades { reached_from_elsewhere: cascades.with_descendants(foreign_children), ..cascades }
    }

    pub fn is_reached_from_elsewhere(&self, table: &str) -> bool {
        self.reached_from_elsewhere.contains(table)
    }

    /// The tables that these changes may reach: they delete a parent's row, or change what a child refers to.
    pub fn reached_by(&self, rows: &Rows) -> Result<BTreeSet<String>> {
        let shape = rows.shape();
        let Some(children) = self.children.get(&shape.table).filter(|_| !rows.are_inserts()) else {
            return Ok(BTreeSet::new());
        };
        let is_referred_to = |name: &str| {
            children.iter().flat_map(|(_, columns)| columns).any(|column| column.eq_ignore_ascii_case(name))
        };
        let (places, mut does_reach) =
            (shape.columns.iter().positions(|column| is_referred_to(&column.name)).collect_vec(), false);
        rows.changes(|change| {
            does_reach |= match change {
                Change::Updated { before, after } => places.iter().any(|&place| before[place] != after[place]),
                _ => true,
            };
            Ok(())
        })?;
        Ok(if does_reach { self.reached_from(&shape.table) } else { BTreeSet::new() })
    }

    /// By any change to a table.
    pub fn reached_from(&self, parent: &str) -> BTreeSet<String> {
        self.with_descendants(self.children_of(parent).collect())
    }

    fn children_of(&self, parent: &str) -> impl Iterator<Item = String> + use<'_> {
        self.children.get(parent).into_iter().flatten().map(|(child, _)| child.clone())
    }

    fn with_descendants(&self, mut waiting: Vec<String>) -> BTreeSet<String> {
        let mut reached = BTreeSet::new();
        while let Some(table) = waiting.pop() {
            if !reached.contains(&table) {
                waiting.extend(self.children_of(&table));
                reached.insert(table);
            }
        }
        reached
    }
}

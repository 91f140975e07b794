//! Counts of the columns that queries filter on, which choose automatic indexes and advise a sort order.
//!
//! Each query leaves a small file in the table's `_stats/`, with field ids and no values. Whoever finds many folds
//! them into a total of the next generation, which names the files that it took in. Only the newest total counts, so
//! without any lock a race can lose a few queries but counts none twice.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde_json::{Value, json};
use uuid::Uuid;
use ziplake_lake::store::file_name;
use ziplake_lake::{Error, Lake, Result, Table};

use crate::filter::{Filter, Narrowing};

pub const FOLDER: &str = "_stats";
/// A query that finds more files than this merges them, so that they stay few where no worker runs.
const MOST_FILES: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Usage {
    /// Queries that compared any column with literals.
    pub queries: u64,
    /// By field id.
    pub columns: BTreeMap<i32, ColumnUsage>,
}

/// How many queries asked for single values of a column, and how many for a range.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ColumnUsage {
    pub equality: u64,
    pub range: u64,
}

impl ColumnUsage {
    pub fn queries(self) -> u64 {
        self.equality.saturating_add(self.range)
    }
}

impl Usage {
    fn add(&mut self, other: Usage) {
        self.queries = self.queries.saturating_add(other.queries);
        for (id, more) in other.columns {
            let column = self.columns.entry(id).or_default();
            column.equality = column.equality.saturating_add(more.equality);
            column.range = column.range.saturating_add(more.range);
        }
    }

    fn store(&self, lake: &Lake, table: &Table, stem: &str, merged: &[&str]) -> Result<()> {
        let column = |(id, n): (&i32, &ColumnUsage)| json!({"id": id, "equality": n.equality, "range": n.range});
        let columns: Vec<Value> = self.columns.iter().map(column).collect();
        let content = json!({"queries": self.queries, "columns": columns, "merged": merged}).to_string();
        lake.store.write(vec![(table.path(&format!("{FOLDER}/{stem}-{}.json", Uuid::new_v4())), content.into())])
    }

    /// The counts, and the names of the files merged into them. None if the file is damaged or still being written.
    fn parse(bytes: &[u8]) -> Option<(Usage, BTreeSet<String>)> {
        let mut file: Value = serde_json::from_slice(bytes).ok()?;
        let column = |column: &Value| {
            let counts = ColumnUsage { equality: column["equality"].as_u64()?, range: column["range"].as_u64()? };
            Some((column["id"].as_i64()?.try_into().ok()?, counts))
        };
        let columns = file["columns"].as_array()?.iter().map(column).collect::<Option<_>>()?;
        let merged = serde_json::from_value(file.get_mut("merged")?.take()).ok()?;
        Some((Usage { queries: file["queries"].as_u64()?, columns }, merged))
    }
}

/// Counts a query, and gives the field ids of the columns that it asks for single values of. A failure is only logged:
/// a warehouse that cannot be written must still answer.
pub fn record(lake: &Lake, table: &Table, filter: &Filter) -> Vec<i32> {
    let mut usage = Usage { queries: 1, ..Usage::default() };
    for (id, narrowing) in filter.condition().narrowings() {
        // A query counts once for a column.
        usage.columns.entry(id).or_insert(match narrowing {
            Narrowing::Equality => ColumnUsage { equality: 1, range: 0 },
            Narrowing::Range => ColumnUsage { equality: 0, range: 1 },
        });
    }
    if !usage.columns.is_empty()
        && let Err(error) = usage.store(lake, table, "query", &[]).and_then(|()| merge_above(lake, table, MOST_FILES))
    {
        tracing::debug!(%error, "cannot record a query's filters for index advice");
    }
    usage.columns.into_iter().filter(|(_, counts)| counts.equality > 0).map(|(id, _)| id).collect()
}

pub fn read(lake: &Lake, table: &Table) -> Result<Usage> {
    for _ in 0..8 {
        match sum(lake, &list(lake, table)?) {
            Err(Error::Missing(_)) => {}
            other => return other,
        }
    }
    Err(Error::Conflict(format!("the query counts of {} keep changing", table.name)))
}

/// Folds the files into one. Returns how many there were, or 0 if there was nothing to do.
pub fn merge(lake: &Lake, table: &Table) -> Result<usize> {
    merge_above(lake, table, 1)
}

fn merge_above(lake: &Lake, table: &Table, most: usize) -> Result<usize> {
    let paths = list(lake, table)?;
    if paths.len() <= most {
        return Ok(0);
    }
    let usage = match sum(lake, &paths) {
        // Another process is merging them.
        Err(Error::Missing(_)) => return Ok(0),
        other => other?,
    };
    let next = paths.iter().find_map(|path| generation(path)).map_or(0, |newest| newest.saturating_add(1));
    let names: Vec<&str> = paths.iter().map(|path| file_name(path)).collect();
    usage.store(lake, table, &format!("total-{next}"), &names)?;
    lake.discard(&paths);
    Ok(paths.len())
}

fn generation(path: &str) -> Option<u64> {
    file_name(path).strip_prefix("total-")?.split('-').next()?.parse().ok()
}

/// The totals, newest first, and then the single queries.
fn list(lake: &Lake, table: &Table) -> Result<Vec<String>> {
    let mut paths = lake.store.list(&table.path(FOLDER))?;
    paths.sort_by(|a, b| (generation(b), b).cmp(&(generation(a), a)));
    Ok(paths)
}

fn sum(lake: &Lake, paths: &[String]) -> Result<Usage> {
    let load = |path: &String| lake.store.read(path).map(|bytes| Usage::parse(&bytes));
    let (totals, queries) = paths.split_at(paths.partition_point(|path| generation(path).is_some()));
    let (mut usage, merged) = totals.iter().find_map(|path| load(path).transpose()).transpose()?.unwrap_or_default();
    let unmerged = queries.par_iter().filter(|path| !merged.contains(file_name(path))).map(load);
    for query in lake.store.overlap(|| unmerged.collect::<Result<Vec<_>>>())? {
        usage.add(query.unwrap_or_default().0);
    }
    Ok(usage)
}

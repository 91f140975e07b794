//! The lists of files that expired snapshots have let go of, and that wait for their last readers.

use std::collections::HashSet;

use itertools::Itertools;
use rayon::prelude::*;
use ziplake_lake::store::file_name;
use ziplake_lake::{Error, Lake, Result, Table};

/// In a table's folder. Each list is named after the time at which its files may be deleted.
pub const TRASH: &str = "_trash";

/// The lists in the trash, each with the time at which it is due.
pub fn lists(lake: &Lake, table: &Table) -> Result<Vec<(i64, String)>> {
    let due = |list: String| Some((file_name(&list).split('-').next()?.parse().ok()?, list));
    Ok(lake.store.list(&table.path(TRASH))?.into_iter().filter_map(due).collect())
}

/// A list that another worker has just dealt with is empty.
pub fn listed<'a>(lake: &Lake, lists: impl Iterator<Item = &'a (i64, String)>) -> Result<HashSet<String>> {
    let (lists, mut paths) = (lists.collect_vec(), HashSet::new());
    for read in lake.store.overlap(|| lists.par_iter().map(|(_, list)| lake.store.read(list)).collect::<Vec<_>>()) {
        match read {
            Err(Error::Missing(_)) => {}
            read => paths.extend(String::from_utf8_lossy(&read?).lines().map(str::to_owned)),
        }
    }
    Ok(paths)
}

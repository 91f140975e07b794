//! Records when other engines committed to the log, before their snapshots expire.

use std::collections::BTreeMap;

use itertools::Itertools;
use ziplake_lake::file::Role;
use ziplake_lake::{Change, Lake, Result, Staging, Table};
use ziplake_read::committed;
use ziplake_table::{Side, TableFile, View, property};

/// Records the times of other engines' commits in the log, and forgets those whose files are gone. Says whether
/// there was any to record.
pub fn record_foreign_commits(view: &View) -> Result<bool> {
    let (lake, log) = (&view.reader.lake, &view.zipper().log);
    let known: BTreeMap<i64, i64> = committed::recorded(log).collect();
    let is_unknown = |file: &TableFile| file.role == Role::Foreign && !known.contains_key(&file.live.sequence());
    if !view.files(Side::Log).iter().any(is_unknown) {
        return Ok(false);
    }
    Staging::new(lake, log).commit(|log| {
        Ok(Change { properties: foreign_commits(lake, log)?.into_iter().collect(), ..Change::default() })
    })?;
    Ok(true)
}

/// The property with the times of all the commits whose files are live. None if there is neither one nor a record of any.
pub(crate) fn foreign_commits(lake: &Lake, log: &Table) -> Result<Option<(String, String)>> {
    let (known, files): (BTreeMap<i64, i64>, _) = (committed::recorded(log).collect(), lake.files(log)?);
    let foreign = files.data.iter().filter(|file| Role::of(&file.data) == Role::Foreign);
    let time = |commit: i64| known.get(&commit).copied().unwrap_or_else(|| committed::from_snapshots(log, commit));
    let commits = foreign.map(|file| file.sequence()).sorted().dedup();
    let text = commits.map(|commit| format!("{commit}:{}", time(commit))).join(",");
    Ok((!text.is_empty() || !known.is_empty()).then(|| (property::FOREIGN_COMMITS.to_owned(), text)))
}

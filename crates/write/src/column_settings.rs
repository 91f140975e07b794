//! Keeps the settings that name columns in step with a source's renames: the sort order, the indexes, and the
//! retention of columns. The log gets them with the new names, and the next zip copies them to the history.

use std::collections::{BTreeMap, HashMap};

use iceberg::TableUpdate;
use itertools::Itertools;
use ziplake_lake::Table;
use ziplake_table::{Zipper, property};

type Settings = BTreeMap<String, String>;

pub(crate) fn of(table: &Table) -> Settings {
    let settings = table.metadata.properties().iter().filter(|(name, _)| property::names_columns(name));
    settings.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// The updates that give the history the log's settings, if those have followed a rename.
pub(crate) fn catch_up(zipper: &Zipper) -> Vec<TableUpdate> {
    if zipper.has_unzipped_renames() { replace(&zipper.history, of(&zipper.log)) } else { Vec::new() }
}

/// The updates that give the log its settings with the new name of each column that `renamed` has.
pub(crate) fn rename(zipper: &Zipper, renamed: &HashMap<&str, &str>) -> Vec<TableUpdate> {
    // A setting may know a column by an alias or in another letter case, which need not hold after the rename.
    let new_name = |name: &str| {
        let stored = zipper.column(name).map_or(name, |column| zipper.versions.field(column).name());
        renamed.get(stored).copied().unwrap_or(stored).to_owned()
    };
    let new_list = |names: &str| property::list(Some(names)).map(new_name).join(",");
    let follow = |(name, value): (String, String)| {
        if let Some(column) = name.strip_prefix(property::RETAIN_COLUMN) {
            return (format!("{}{}", property::RETAIN_COLUMN, new_name(column)), value);
        }
        let call = value.trim().strip_suffix(')').and_then(|call| call.split_once('('));
        match call.filter(|(word, _)| name == property::SORT && word.trim().eq_ignore_ascii_case("zorder")) {
            Some((_, names)) => (name, format!("zorder({})", new_list(names))),
            None => (name, new_list(&value)),
        }
    };
    replace(&zipper.log, of(zipper.column_settings()).into_iter().map(follow).collect())
}

fn replace(table: &Table, settings: Settings) -> Vec<TableUpdate> {
    let removals = of(table).into_keys().filter(|name| !settings.contains_key(name)).collect();
    vec![
        TableUpdate::RemoveProperties { removals },
        TableUpdate::SetProperties { updates: settings.into_iter().collect() },
    ]
}

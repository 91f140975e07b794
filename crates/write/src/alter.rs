//! Changes to a table other than its rows: settings, column names and types, partitions, and its end.

use std::collections::{BTreeMap, HashMap};

use iceberg::TableUpdate;
use iceberg::spec::{NestedField, Transform};
use itertools::Itertools;
use ziplake_lake::{Change, Error, Lake, Result, Staging, TableName};
use ziplake_read::Extent;
use ziplake_table::{LOG_SUFFIX, REJECTS_SUFFIX, View, Zipper, property};
use ziplake_wording::{operation, option};

use crate::choices::same_name;
use crate::definition::{redefine, set, source_column};
use crate::erase::drop_columns;
use crate::guesses::Guesses;
use crate::layout::{self, Properties};
use crate::masking::check_rename;
use crate::names::is_reserved_by_log;
use crate::renamed::Merge;
use crate::retype::retype;
use crate::rewrite_log::rewrite_log;
use crate::{with_fresh_view, zip};

/// Changes to a table, made in the order of these fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Alter {
    /// Iceberg table properties, ziplake's settings among them.
    pub set: BTreeMap<String, String>,
    /// Properties to return to their defaults.
    pub unset: Vec<String>,
    /// Old and new names. Inputs may go on using the old. If the table has both columns, they are merged.
    pub rename: Vec<(String, String)>,
    /// Columns and their new types.
    pub retype: Vec<(String, String)>,
    /// Columns to remove for good, with their values in the history, the log, the rejects and all older files. Their
    /// values in later inputs are passed over.
    pub drop: Vec<String>,
    /// `month` or `day`, for the history's new files.
    pub partition: Option<String>,
}

pub fn alter(view: &View, alteration: &Alter) -> Result<()> {
    let unit = match alteration.partition.as_deref().map(str::to_lowercase).as_deref() {
        None => None,
        Some("month") => Some(Transform::Month),
        Some("day") => Some(Transform::Day),
        Some(other) => {
            return Err(Error::Invalid(format!(
                "{partition} cannot be {other:?}: use month or day",
                partition = option("partition")
            )));
        }
    };
    let lake = &view.reader.lake;
    set(lake, &view.zipper().reload(lake)?, &alteration.set, &alteration.unset)?;
    for (old, new) in &alteration.rename {
        with_fresh_view(view, |view| rename(view, old, new))?;
    }
    for (column, new_type) in &alteration.retype {
        with_fresh_view(view, |view| retype(view, column, new_type))?;
    }
    if !alteration.drop.is_empty() {
        drop_columns(view, &alteration.drop)?;
    }
    if !alteration.rename.is_empty() || !alteration.retype.is_empty() || view.zipper().reload(lake)?.stale {
        zip(view, Extent::Pending, &|_, _| {})?.log_warnings();
    }
    if let Some(unit) = unit {
        let zipper = view.zipper().reload(lake)?;
        let change = Change { updates: layout::history_partitions(&zipper, unit)?, ..Change::default() };
        Staging::new(lake, &zipper.history).commit(|_| Ok(change.clone()))?;
    }
    Ok(())
}

/// The old name stays as an alias, so that a source which still sends it goes on working. If another column has the
/// new name, the source was renamed first, and the two become one.
fn rename(view: &View, old: &str, new: &str) -> Result<()> {
    let (zipper, new) = (view.zipper(), new.trim());
    let column = source_column(zipper, old)?;
    if new.is_empty() || new.contains(',') {
        return Err(Error::Invalid(format!("{new:?} cannot be a column's name")));
    }
    if is_reserved_by_log(new) {
        return Err(Error::Invalid(format!("{new:?} cannot be a column's name: it is one of ziplake's own")));
    }
    check_rename(zipper, zipper.source[column].name(), new)?;
    let namesake = zipper.source.iter().position(|field| field.name().to_lowercase() == new.to_lowercase());
    let namesake = namesake.filter(|&other| other != column);
    let renamed = Vec::from_iter([column].into_iter().chain(namesake));
    if namesake.is_some() && renamed.iter().all(|column| zipper.rules.key.contains(column)) {
        return Err(Error::Invalid(format!("{old} and {new} are both in the key, so they cannot be merged")));
    }

    // A merged column has the place of the old one, and the type of the new, which is the source's from now on.
    let mut fields = layout::source_fields(&zipper.log);
    let field = NestedField::clone(&fields[namesake.unwrap_or(column)]);
    fields[column] = NestedField { name: new.to_owned(), ..field }.into();
    if let Some(other) = namesake {
        fields.remove(other);
    }
    let mut updates = layout::set_schema(&zipper.log, layout::log_schema(fields)?);
    let old_names = renamed.iter().map(|&column| zipper.source[column].name().as_str()).collect_vec();
    updates.extend(rename_in_properties(zipper, &old_names, new));
    match namesake {
        None => redefine(&view.reader, zipper, &updates),
        Some(other) => {
            let guesses = Guesses::of(&zipper.log).without(&zipper.source[column]).without(&zipper.source[other]);
            updates.extend(guesses.update(&zipper.log));
            rewrite_log(view, updates, |batch, after| {
                Merge { before: zipper, after, old: column, new: other }.apply(batch)
            })
        }
    }
}

/// The rules that name columns, with the new name of each column that `renamed` has.
pub(crate) fn rename_in_rules(zipper: &Zipper, renamed: &HashMap<&str, &str>) -> Properties {
    let mut properties = Properties::new();
    let masks =
        property::MASKS.into_iter().chain([property::DROPPED_COLUMNS]).filter(|rule| zipper.log.text(rule).is_some());
    // A masked name may have been listed before its column came, and so in another letter case.
    let new_name = |name: &str| renamed.iter().find(|(old, _)| same_name(old, name)).map(|(_, &new)| new);
    for list in [property::KEY, property::UNTRACKED].into_iter().chain(masks) {
        let names = property::list(zipper.log.text(list)).map(|name| new_name(name).unwrap_or(name));
        let mut names = names.unique().collect_vec();
        if list != property::KEY {
            names.sort_unstable();
        }
        properties.insert(list.to_owned(), names.join(","));
    }
    properties
}

/// The updates that give the rules and aliases the name `new` for each of `old`.
fn rename_in_properties(zipper: &Zipper, old: &[&str], new: &str) -> [TableUpdate; 2] {
    let mut properties = rename_in_rules(zipper, &old.iter().map(|&old| (old, new)).collect());
    let aliases = zipper.aliases().into_iter().filter(|(_, column)| old.contains(&column.as_str()));
    let aliases = aliases.map(|(alias, _)| alias).chain(old.iter().map(|&name| name.to_owned()));
    properties.extend(aliases.map(|alias| (format!("{}{alias}", property::ALIAS), new.to_owned())));
    [
        TableUpdate::SetProperties { updates: properties },
        TableUpdate::RemoveProperties { removals: vec![format!("{}{new}", property::ALIAS)] },
    ]
}

/// Removes the table, its log and its rejects from the catalog, then their files. Damaged tables can be dropped too.
pub fn drop_table(lake: &Lake, name: &TableName) -> Result<()> {
    // The log last: while it is there, an interrupted drop can be run again.
    let names = [name.with_suffix(REJECTS_SUFFIX), name.clone(), name.with_suffix(LOG_SUFFIX)];
    if lake.catalog.pointer(&names[2])?.is_some() {
        return lake.drop_tables(&names);
    }
    // A creation that failed may have left places in the catalog.
    let mut reserved = Vec::new();
    for name in names {
        if lake.catalog.is_reserved(&name)? {
            reserved.push(name);
        }
    }
    if reserved.is_empty() {
        return Err(Error::NotFound(format!(
            "there is no zipper table {name}; {tables} lists them",
            tables = operation("tables", None, &[])
        )));
    }
    lake.drop_tables(&reserved)
}

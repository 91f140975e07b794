//! Follows a live source whose database says that it has renamed columns.
//!
//! Unlike a user's rename, this one leaves no alias and merges nothing: the source may give an old name to a new
//! column, and a column that has the new name already is one that the source dropped.

use std::collections::{HashMap, HashSet};

use iceberg::TableUpdate;
use iceberg::spec::NestedField;
use itertools::Itertools;
use ziplake_lake::{Change, Error, Result, Staging, Table};
use ziplake_table::{View, Zipper, property, settings};

use crate::alter::rename_in_rules;
use crate::choices::{check_rules, collision};
use crate::definition::check_same_definition;
use crate::layout::{self, Properties};
use crate::masking::{check_same_masks, stored_masks};
use crate::names::is_reserved_by_log;
use crate::{Checkpoint, column_settings, with_fresh_view};

/// Gives each column its new name, all at once, in one commit of the log that moves the source's position too.
pub fn rename_source_columns(view: &View, renames: &[(String, String)], checkpoint: &Checkpoint) -> Result<()> {
    let olds_differ = renames.iter().map(|(old, _)| old).all_unique();
    if !olds_differ || !renames.iter().map(|(_, new)| new).all_unique() {
        return Err(Error::Invalid("no two renames can have the same old name, or the same new one".to_owned()));
    }
    with_fresh_view(view, |view| {
        let zipper = view.zipper();
        checkpoint.check(zipper.name(), Some(&zipper.log))?;
        let updates = Plan::new(zipper, renames)?.updates()?;
        check(zipper, &updates)?;
        let commit = Staging::new(&view.reader.lake, &zipper.log).commit(|log| {
            checkpoint.check(zipper.name(), Some(log))?;
            check_same_definition(zipper, log)?;
            check_same_names(zipper, log)?;
            let mut properties = Properties::from_iter(checkpoint.entries());
            if let Some(heartbeat) = checkpoint.heartbeat.max(log.property(property::HEARTBEAT)?) {
                properties.insert(property::HEARTBEAT.to_owned(), heartbeat.to_string());
            }
            Ok(Change { updates: updates.clone(), properties, ..Change::default() })
        });
        commit.map(drop)
    })
}

/// Refuses names that the table cannot have.
fn check(zipper: &Zipper, updates: &[TableUpdate]) -> Result<()> {
    let renamed = Zipper::new(zipper.log.with_updates(updates)?, zipper.history.clone())?;
    check_rules(&renamed)?;
    check_same_masks(zipper, &renamed)?;
    // A setting that was wrong before is no reason to stop the source.
    if settings::check(zipper).is_ok() { settings::check(&renamed) } else { Ok(()) }
}

/// Fails if an alias or a setting has changed, which the rename would overwrite or leave behind.
fn check_same_names(zipper: &Zipper, log: &Table) -> Result<()> {
    let names = |log: &Table| {
        let mut properties = log.metadata.properties().clone();
        properties.retain(|name, _| name.starts_with(property::ALIAS) || property::names_columns(name));
        properties
    };
    match names(log) == names(&zipper.log) {
        true => Ok(()),
        false => Err(Error::Conflict(format!("another process altered {} at the same time", zipper.name()))),
    }
}

/// How the table knows one of the source's names.
enum Known<'a> {
    Column(&'a str),
    Alias { alias: &'a str, column: &'a str },
}

/// What the renames do to a table.
struct Plan<'a> {
    zipper: &'a Zipper,
    /// From a stored column's name to its next.
    columns: HashMap<&'a str, String>,
    /// All the aliases that the table is to have, each with the present name of its column.
    aliases: HashMap<&'a str, &'a str>,
    /// From a masked name that has no column, as an excluded one never does, to its next.
    masked: Vec<(&'a str, &'a str)>,
}

impl<'a> Plan<'a> {
    fn new(zipper: &'a Zipper, renames: &'a [(String, String)]) -> Result<Plan<'a>> {
        let masks = stored_masks(zipper, &[]);
        let masked = renames.iter().filter(|(old, _)| masks.covers(old) && find(zipper, old).is_none());
        let masked = masked.map(|(old, new)| (old.as_str(), new.as_str())).collect();
        let mut plan = Plan { zipper, columns: HashMap::new(), aliases: aliases(zipper).collect(), masked };
        let known = renames.iter().filter_map(|(old, new)| Some((find(zipper, old)?, old, new))).collect_vec();
        for (known, old, new) in &known {
            plan.aliases.remove(old.as_str());
            plan.aliases.remove(new.as_str());
            if let Known::Alias { alias, .. } = known {
                plan.aliases.remove(alias);
            }
        }
        for (known, _, new) in &known {
            match *known {
                Known::Column(column) => _ = plan.columns.insert(column, valid_name(new)?),
                // The user has renamed the column ahead of the source.
                Known::Alias { column, .. } if column == *new => {}
                Known::Alias { column, .. } => _ = plan.aliases.insert(new, column),
            }
        }
        for (known, _, new) in &known {
            let (Known::Column(own) | Known::Alias { column: own, .. }) = *known;
            let stays = |name: &&str| *name != own && !plan.columns.contains_key(name);
            if let Some(dropped) = stored_names(zipper).filter(stays).find(|name| is_same(name, new)) {
                plan.columns.insert(dropped, plan.name_aside(dropped));
            }
        }
        Ok(plan)
    }

    /// A name that no column or alias has, before or after the renames.
    fn name_aside(&self, dropped: &str) -> String {
        let others = self.columns.values().map(String::as_str).chain(self.aliases.keys().copied());
        let taken: HashSet<String> = stored_names(self.zipper).chain(others).map(str::to_lowercase).collect();
        let (mut name, mut number) = (format!("{dropped}_dropped"), 1);
        while taken.contains(&name.to_lowercase()) {
            number += 1;
            name = format!("{dropped}_dropped_{number}");
        }
        name
    }

    fn updates(&self) -> Result<Vec<TableUpdate>> {
        let (zipper, log) = (self.zipper, &self.zipper.log);
        let renamed: HashMap<&str, &str> = self.columns.iter().map(|(&old, new)| (old, new.as_str())).collect();
        let new_name = |name: &str| renamed.get(name).copied().unwrap_or(name).to_owned();
        let fields = layout::source_fields(log).into_iter();
        let fields =
            fields.map(|field| NestedField { name: new_name(&field.name), ..NestedField::clone(&field) }.into());
        let mut updates = layout::set_schema(log, layout::log_schema(fields.collect())?);
        updates.extend(column_settings::rename(zipper, &renamed));

        let alias_property = |alias: &str| format!("{}{alias}", property::ALIAS);
        let gone = aliases(zipper).map(|(alias, _)| alias).filter(|alias| !self.aliases.contains_key(alias));
        updates.push(TableUpdate::RemoveProperties { removals: gone.map(alias_property).collect() });
        let in_rules = renamed.clone().into_iter().chain(self.masked.iter().copied()).collect();
        let mut properties = rename_in_rules(zipper, &in_rules);
        properties.extend(self.aliases.iter().map(|(alias, column)| (alias_property(alias), new_name(column))));
        let count = log.property::<u64>(property::RENAMES)?.unwrap_or_default().wrapping_add(1);
        properties.insert(property::RENAMES.to_owned(), count.to_string());
        updates.push(TableUpdate::SetProperties { updates: properties });
        Ok(updates)
    }
}

/// In the order in which an input's names are matched: the exact spelling first, and a column before an alias.
fn find<'a>(zipper: &'a Zipper, name: &str) -> Option<Known<'a>> {
    let search = |matches: &dyn Fn(&str) -> bool| {
        let alias = || aliases(zipper).find(|(alias, _)| matches(alias));
        let column = stored_names(zipper).find(|column| matches(column)).map(Known::Column);
        column.or_else(|| alias().map(|(alias, column)| Known::Alias { alias, column }))
    };
    search(&|other| other == name).or_else(|| search(&|other| is_same(other, name)))
}

fn stored_names(zipper: &Zipper) -> impl Iterator<Item = &str> {
    zipper.source.iter().map(|field| field.name().as_str())
}

fn aliases(zipper: &Zipper) -> impl Iterator<Item = (&str, &str)> {
    let properties = zipper.log.metadata.properties().iter();
    properties.filter_map(|(name, column)| Some((name.strip_prefix(property::ALIAS)?, column.as_str())))
}

fn is_same(left: &str, right: &str) -> bool {
    left.to_lowercase() == right.to_lowercase()
}

fn valid_name(name: &str) -> Result<String> {
    if name.trim().is_empty() {
        return Err(Error::Invalid(format!("{name:?} cannot be a column's name")));
    }
    match is_reserved_by_log(name) {
        true => Err(Error::Invalid(collision(name, false))),
        false => Ok(name.to_owned()),
    }
}

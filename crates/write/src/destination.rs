//! The table that events are about to go to: as it is, as it must grow to hold them, or new.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field};
use iceberg::TableUpdate;
use iceberg::spec::NestedFieldRef;
use itertools::Itertools;
use ziplake_formats::{Options, SourceTable, Target, type_name};
use ziplake_history::event::LAST_RESERVED_ID;
use ziplake_lake::{Error, Lake, Result, Table, TableName};
use ziplake_table::{LOG_SUFFIX, Zipper, property, settings};
use ziplake_wording::{operation, option};

use crate::Choices;
use crate::choices::{check_rules, check_setting, collision, same_name};
use crate::guesses::Guesses;
use crate::hash_key::hash_key;
use crate::layout::{self, Properties};
use crate::masking::{Masking, stored_masks};
use crate::names::{check_table_name, is_reserved_by_log};
use crate::types::Ids;

/// What the input calls a column, and what the table does.
pub(crate) type Renames = [(String, String)];

pub(crate) struct Destination {
    /// As it will be once the events are committed.
    pub zipper: Zipper,
    /// The log that `updates` apply to; None for a new table.
    pub base: Option<Table>,
    pub updates: Vec<TableUpdate>,
    pub added_columns: Vec<String>,
}

pub(crate) fn target(zipper: &Zipper, renames: &Renames) -> Target {
    let mut aliases = zipper.aliases();
    aliases.extend(renames.iter().cloned());
    let (guesses, columns) = (Guesses::of(&zipper.log), || zipper.source.iter().enumerate());
    Target {
        fields: zipper.source.clone(),
        key: zipper.rules.key.clone(),
        aliases,
        excluded: stored_masks(zipper, renames).excluded,
        guesses: columns().filter_map(|(column, field)| Some((column, guesses.get(field)?))).collect(),
        with_null_parts: columns()
            .filter_map(|(column, field)| Some((column, guesses.with_null_parts(field)?)))
            .collect(),
    }
}

/// For input that has been surveyed, so that the guesses have taken its values into account.
pub(crate) fn surveyed_target(zipper: &Zipper, renames: &Renames) -> Target {
    Target { guesses: HashMap::new(), with_null_parts: HashMap::new(), ..target(zipper, renames) }
}

/// What a user should know about those of a table's columns that are new.
pub fn warnings(zipper: &Zipper, is_new: impl Fn(&str) -> bool) -> Vec<String> {
    let times = zipper.source.iter().filter(|field| matches!(field.data_type(), DataType::Time64(_)));
    let warning = |column: &String| {
        let mend = retype_command(zipper.name(), column, "string");
        format!("Spark cannot open a table with a column of type time; if it must, run {mend}")
    };
    times.map(|field| field.name()).filter(|column| is_new(column)).map(warning).collect()
}

fn retype_command(table: &TableName, column: &str, new_type: &str) -> String {
    operation("alter", Some(&table.to_string()), &[("retype", &format!("{column}={new_type}"))])
}

fn aliases(renames: &Renames) -> Properties {
    renames.iter().map(|(source, column)| (format!("{}{source}", property::ALIAS), column.clone())).collect()
}

fn renamed<'a>(name: &'a str, renames: &'a Renames) -> &'a str {
    renames.iter().find(|(source, _)| source.to_lowercase() == name.to_lowercase()).map_or(name, |(_, column)| column)
}

fn new_column(ids: &mut Ids, field: &Field) -> Result<NestedFieldRef> {
    let name = field.name();
    if is_reserved_by_log(name) {
        return Err(Error::Invalid(collision(name, false)));
    }
    ids.field(field)
}

impl Destination {
    /// `properties` are set in the same commit.
    pub fn existing(
        zipper: &Zipper,
        surveyed: Option<&SourceTable>,
        renames: &Renames,
        mut properties: Properties,
    ) -> Result<Destination> {
        let (log, name) = (&zipper.log, zipper.name());
        let (mut updates, mut added_columns) = (layout::raise_format(log)?, Vec::new());
        if let Some(surveyed) = surveyed {
            let (mut fields, mut ids) = (layout::source_fields(log), Ids(log.metadata.last_column_id()));
            for (field, (known, wanted)) in fields.iter_mut().zip(zipper.source.iter().zip(&surveyed.fields)) {
                *field = ids.widen(field, wanted.data_type())?.ok_or_else(|| {
                    let (column, known, wanted) =
                        (known.name(), type_name(known.data_type()), type_name(wanted.data_type()));
                    let cause = surveyed.misfits.get(column).map_or(String::new(), |misfit| format!("{misfit}; "));
                    Error::Invalid(format!(
                        "{cause}the column {column} is {known}, and the input needs {wanted}. If that is intended, \
                         run {}",
                        retype_command(name, column, &wanted)
                    ))
                })?;
            }
            for field in surveyed.fields.iter().skip(zipper.source.len()) {
                let field = new_column(&mut ids, field)?;
                added_columns.push(field.name.clone());
                fields.push(field);
            }
            let guesses = Guesses::after(surveyed, &fields, |column| zipper.rules.key.contains(&column));
            updates = layout::set_schema(log, layout::log_schema(fields)?);
            updates.extend(guesses.update(log));
        }
        properties.extend(aliases(renames));
        // A job may go on renaming a column that has been dropped since.
        let dropped = || property::list(log.text(property::DROPPED_COLUMNS));
        properties.retain(|name, column| {
            !(name.starts_with(property::ALIAS) && dropped().any(|gone| same_name(gone, column)))
        });
        properties.retain(|property, value| log.text(property) != Some(value));
        if !properties.is_empty() {
            updates.push(TableUpdate::SetProperties { updates: properties });
        }
        let mut zipper = zipper.clone();
        if !updates.is_empty() {
            zipper = Zipper::new(log.with_updates(&updates)?, zipper.history)?;
            check_rules(&zipper)?;
        }
        Ok(Destination { zipper, base: Some(log.clone()), updates, added_columns })
    }

    /// `masking` has the properties of the excluded and hashed columns.
    pub fn new(
        lake: &Lake,
        name: &TableName,
        surveyed: &SourceTable,
        types_are_given: bool,
        choices: &Choices,
        renames: &Renames,
        mut masking: Properties,
    ) -> Result<Destination> {
        check_table_name(name)?;
        let log_name = name.with_suffix(LOG_SUFFIX);
        let known = || surveyed.fields.iter().take(40).map(Field::name).join(", ");
        let column = |given: &str| {
            let find =
                |name: &str| surveyed.fields.iter().find(|field| field.name().to_lowercase() == name.to_lowercase());
            let missing = || match surveyed.excluded.iter().any(|excluded| same_name(excluded, given)) {
                true => Error::Invalid(format!("the column {given} is excluded, so the new table {name} lacks it")),
                false => Error::Invalid(format!("the new table {name} has no column {given:?}; it has {}", known())),
            };
            let exactly_renamed = renames.iter().find(|(source, _)| source == given).map(|(_, column)| column.as_str());
            let found = find(exactly_renamed.unwrap_or(given)).or_else(|| find(renamed(given, renames)));
            found.map(|field| field.name().clone()).ok_or_else(missing)
        };
        let rules = choices.with_defaults(column)?;
        if rules.get(property::KEY).is_none_or(String::is_empty) {
            return Err(Error::Invalid(format!(
                "the new table {name} needs {key}, from its columns {}",
                known(),
                key = option("key")
            )));
        }
        let key = property::list(rules.get(property::KEY).map(String::as_str)).collect_vec();
        let is_key = |column: usize| key.contains(&surveyed.fields[column].name().as_str());
        let (mut ids, mut fields) = (Ids(LAST_RESERVED_ID), Vec::new());
        for (column, field) in surveyed.fields.iter().enumerate() {
            // pandas and spreadsheets write whole numbers as 1.0, and a float can be no key.
            let is_whole_key = is_key(column) && field.data_type().is_floating() && !types_are_given;
            let data_type = if is_whole_key { &DataType::Int64 } else { field.data_type() };
            fields.push(new_column(&mut ids, &field.clone().with_data_type(data_type.clone()))?);
        }
        let guesses = Some(Guesses::after(surveyed, &fields, is_key)).filter(|guesses| *guesses != Guesses::default());
        choices.settings.keys().try_for_each(|setting| check_setting(setting))?;
        let mut properties = layout::default_properties();
        let hash_key = masking.remove_entry(property::HASH_KEY);
        properties.extend(choices.settings.clone().into_iter().chain(rules).chain(masking));
        properties.insert(property::GENERATION.to_owned(), "0".to_owned());

        let of_log_alone = aliases(renames).into_iter().chain(guesses.as_ref().map(Guesses::entry)).chain(hash_key);
        let log =
            layout::new_log(lake, &log_name, fields, properties.clone().into_iter().chain(of_log_alone).collect())?;
        // The history's schema follows from the log's, so it starts as a table of its settings alone.
        let settings =
            layout::new_table(name, lake.site(name)?, properties, layout::log_schema(Vec::new())?, Vec::new())?;
        let draft = Zipper::new(log, settings)?;
        check_rules(&draft)?;
        let zipper = Zipper::new(draft.log.clone(), layout::new_history(&draft)?)?;
        settings::check(&zipper)?;
        Ok(Destination { zipper, base: None, updates: Vec::new(), added_columns: Vec::new() })
    }

    /// Puts a new table into the catalog.
    pub fn register(&self, lake: &Lake) -> Result<()> {
        match self.base {
            Some(_) => Ok(()),
            None => lake.register(&mut [self.zipper.history.clone(), self.zipper.log.clone()]),
        }
    }
}

/// Creates an empty table.
pub fn create(lake: &Lake, name: &TableName, columns: &str, choices: &Choices) -> Result<()> {
    let fields = ziplake_formats::parse_columns(columns).map_err(Error::Invalid)?;
    let (masking, mut options) = (Masking::new(None, choices, &[])?, Options::default());
    masking.apply(&mut options)?;
    let (mut masks, mut declared) = (options.masks, SourceTable::default());
    for field in fields {
        match field.name() {
            column if masks.excludes(column) => declared.excluded.push(column.clone()),
            column if masks.hashes(column) => declared.fields.push(Field::new(column, DataType::Utf8, true)),
            _ => declared.fields.push(field),
        }
    }
    if let Some((rule, column)) = masking.unmatched(&declared).next() {
        return Err(Error::Invalid(format!(
            "{rule}: {column:?} is not among the {}; list it there too, so that a misspelt name cannot pass",
            option("columns")
        )));
    }
    masks.key = (!masks.hashed.is_empty()).then(|| hash_key(lake, None)).transpose()?;
    Destination::new(lake, name, &declared, true, choices, &[], masking.properties(Some(&declared), &masks))?
        .register(lake)
}

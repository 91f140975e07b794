//! The rules and settings that a caller asks for: checked, spelled one way, and compared with a table's own.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::str::FromStr;

use arrow::datatypes::{DataType, Field};
use chrono_tz::Tz;
use itertools::Itertools;
use ziplake_history::{Grain, Keys, OnDelete, Order, Rollover, Rules};
use ziplake_lake::file::lineage;
use ziplake_lake::{Error, Result};
use ziplake_table::{Zipper, property};
use ziplake_wording::{operation, option, option_with};

use crate::iceberg_version;
use crate::layout::Properties;

#[derive(Debug, Clone, Default)]
pub struct Choices {
    /// By the name of the rule's property, as typed.
    pub rules: BTreeMap<&'static str, String>,
    pub settings: BTreeMap<String, String>,
    /// For a table of a namespace: the names in the lists of columns that apply only if it has such a column.
    pub optional: Option<Vec<String>>,
}

const DEFAULTS: [(&str, &str); 7] = [
    (property::GRAIN, "exact"),
    (property::TIMEZONE, "UTC"),
    (property::ROLLOVER, "none"),
    (property::ON_DELETE, "close"),
    (property::UNTRACKED, ""),
    (property::ORDER, "time"),
    (property::VALID_COLUMNS, "valid_from,valid_to"),
];

/// The name of the option that gives a rule.
pub(crate) fn option_name(rule: &str) -> &str {
    rule.trim_start_matches("ziplake.")
}

pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.trim().to_lowercase() == b.trim().to_lowercase()
}

fn parse<T: FromStr<Err: Display>>(rule: &str, text: &str) -> Result<T> {
    text.parse().map_err(|hint| Error::Invalid(format!("{} cannot be {text:?}: {hint}", option(option_name(rule)))))
}

fn zone(text: &str) -> Result<Tz> {
    ziplake_formats::zone_named(text).ok_or_else(|| {
        Error::Invalid(format!(
            "{timezone} cannot be {text:?}: use a name such as UTC or Asia/Shanghai",
            timezone = option("timezone")
        ))
    })
}

impl Choices {
    /// Refuses what is wrong whatever the table's columns are.
    pub fn check(&self) -> Result<()> {
        self.spelled(|name| Ok(name.to_owned()))?;
        self.settings.keys().try_for_each(|setting| check_setting(setting))?;
        self.settings.iter().try_for_each(|(name, text)| ziplake_table::settings::check_spelling(name, text))
    }

    /// The calendar of a table that does not exist yet.
    pub(crate) fn calendar(&self) -> Result<Rules> {
        let given = |rule| self.rules.get(rule);
        Ok(Rules {
            grain: given(property::GRAIN).map(|text| parse(property::GRAIN, text)).transpose()?.unwrap_or_default(),
            order: given(property::ORDER).map(|text| parse(property::ORDER, text)).transpose()?.unwrap_or_default(),
            timezone: given(property::TIMEZONE).map(|text| zone(text)).transpose()?.unwrap_or_default(),
            ..Rules::default()
        })
    }

    pub(crate) fn is_optional(&self, column: &str) -> bool {
        self.optional.iter().flatten().any(|name| name == column)
    }

    /// The given rules in their stored spelling, but for the masks, which need not name columns. `column` gives a column's exact name.
    pub(crate) fn spelled(&self, column: impl Fn(&str) -> Result<String>) -> Result<Properties> {
        let spell = |(&rule, text): (&&'static str, &String)| {
            let columns = || {
                let applies = |name: &&str| rule == property::KEY || !self.is_optional(name) || column(name).is_ok();
                let names: Result<Vec<String>> = property::list(Some(text)).filter(applies).map(&column).collect();
                names
                    .map(|names| names.into_iter().unique())
                    .map_err(|cause| Error::Invalid(format!("{}: {cause}", option(option_name(rule)))))
            };
            let value = match rule {
                property::KEY => columns()?.join(","),
                property::UNTRACKED => columns()?.sorted().join(","),
                property::GRAIN => parse::<Grain>(rule, text)?.to_string(),
                property::ROLLOVER => parse::<Rollover>(rule, text)?.to_string(),
                property::ON_DELETE => parse::<OnDelete>(rule, text)?.to_string(),
                property::ORDER => parse::<Order>(rule, text)?.to_string(),
                property::TIMEZONE => zone(text)?.name().to_owned(),
                _ => property::list(Some(text)).join(","),
            };
            Ok((rule.to_owned(), value))
        };
        self.rules.iter().filter(|(rule, _)| !property::MASKS.contains(rule)).map(spell).collect()
    }

    /// Every rule of a new table.
    pub(crate) fn with_defaults(&self, column: impl Fn(&str) -> Result<String>) -> Result<Properties> {
        let defaults = DEFAULTS.into_iter().map(|(rule, value)| (rule.to_owned(), value.to_owned()));
        Ok(defaults.chain(self.spelled(column)?).collect())
    }

    /// The given rules that differ from the table's.
    pub(crate) fn changes(&self, zipper: &Zipper) -> Result<Properties> {
        // A job may go on calling a column untracked that has been dropped since.
        let mut choices = self.clone();
        if let Some(names) = choices.rules.get_mut(property::UNTRACKED) {
            let is_dropped = |name: &str| {
                property::list(zipper.log.text(property::DROPPED_COLUMNS)).any(|gone| same_name(gone, name))
            };
            let kept = property::list(Some(names)).filter(|name| !is_dropped(name)).join(",");
            *names = kept;
        }
        let mut given = choices.spelled(|name| Ok(zipper.versions.field(zipper.column(name)?).name().clone()))?;
        given.retain(|rule, value| zipper.log.text(rule) != Some(value));
        // A namespace's list says nothing of a table that has none of its columns.
        let names_columns = self.rules.get(property::UNTRACKED).is_some_and(|names| !names.trim().is_empty());
        given.retain(|rule, value| !(rule == property::UNTRACKED && value.is_empty() && names_columns));
        Ok(given)
    }

    /// The table's untracked columns, if its namespace's list names any of those that it is about to gain. No version
    /// has a value in them yet, so the history stays as it is.
    pub(crate) fn untracked_with(&self, zipper: &Zipper, new_columns: &[Field]) -> Option<(String, String)> {
        let given = property::list(self.rules.get(property::UNTRACKED).map(String::as_str)).collect_vec();
        let new = new_columns.iter().map(|field| field.name().as_str());
        let gained = new.filter(|column| given.iter().any(|name| same_name(name, column))).collect_vec();
        let own = property::list(zipper.log.text(property::UNTRACKED));
        (!gained.is_empty()).then(|| (property::UNTRACKED.to_owned(), own.chain(gained).sorted().join(",")))
    }

    /// Giving a table's own rules and settings again is fine; others are an error.
    pub(crate) fn confirm(&self, zipper: &Zipper) -> Result<()> {
        let name = zipper.name().to_string();
        if let Some((rule, given)) = self.changes(zipper)?.into_iter().min() {
            let (named, own) = (option(option_name(&rule)), zipper.log.text(&rule).unwrap_or_default());
            let way_out = match &rule[..] {
                property::KEY => "a table's key cannot change".to_owned(),
                _ => {
                    format!("to change it, run {}", operation("rebuild", Some(&name), &[(option_name(&rule), &given)]))
                }
            };
            return Err(Error::Invalid(format!("{name} has {named} {own:?}, not {given:?}; {way_out}")));
        }
        let own = |setting: &str| match setting {
            iceberg_version::SETTING => Some(iceberg_version::of(&zipper.history)),
            property::WRITE_MODE => zipper.history.text(setting).or(Some("mor")),
            _ => zipper.history.text(setting),
        };
        match self.settings.iter().find(|(setting, value)| own(setting) != Some(value)) {
            Some((setting, value)) => Err(Error::Invalid(format!(
                "{name} does not have {setting}={value}; to change that, run {}",
                operation("alter", Some(&name), &[("set", &format!("{setting}={value}"))])
            ))),
            None => Ok(()),
        }
    }
}

/// Refuses to set or unset a property that is not the user's to change.
pub(crate) fn check_setting(name: &str) -> Result<()> {
    if property::RULES.contains(&name) {
        return Err(Error::Invalid(format!(
            "{name} is a rule: give {} to `create`, `ingest` or `rebuild`",
            option(option_name(name))
        )));
    }
    if name.starts_with(property::STATE) || [property::FORMAT, property::WATERMARK].contains(&name) {
        return Err(Error::Invalid(format!("{name} is managed by ziplake, and cannot be changed by hand")));
    }
    Ok(())
}

/// Refuses rules that do not go together or do not fit the columns.
pub(crate) fn check_rules(zipper: &Zipper) -> Result<()> {
    let (rules, width) = (&zipper.rules, zipper.source.len());
    let refuse = |message: String| Err(Error::Invalid(message));
    for field in rules.key.iter().map(|&column| &zipper.source[column]) {
        let (name, data_type) = (field.name(), field.data_type());
        if matches!(data_type, DataType::Float32 | DataType::Float64) || !Keys::can_encode(data_type) {
            let data_type = ziplake_formats::type_name(data_type);
            return refuse(format!(
                "the key column {name} cannot be a {data_type}; create the table with another type for it"
            ));
        }
    }
    if let Some(&column) = rules.untracked.iter().find(|column| rules.key.contains(column)) {
        return refuse(format!(
            "the key column {} cannot be {untracked}",
            zipper.source[column].name(),
            untracked = option("untracked")
        ));
    }
    if rules.rollover == Rollover::Monthly && !rules.untracked.is_empty() {
        return refuse(format!(
            "{monthly} excludes {untracked}, which would rewrite past months",
            monthly = option_with("rollover", "monthly"),
            untracked = option("untracked")
        ));
    }
    let own = zipper.versions.fields()[width..].iter().map(|field| field.name().to_lowercase()).collect_vec();
    if !own.iter().all_unique() {
        return refuse(format!(
            "{valid_columns} needs two different names, neither of them is_deleted",
            valid_columns = option("valid-columns")
        ));
    }
    let partitions = own[..2].iter().cartesian_product(["month", "day"]).map(|(name, unit)| format!("{name}_{unit}"));
    let of_lineage = lineage::NAMES.into_iter().filter(|_| zipper.log.is_v3()).map(str::to_owned);
    let reserved: HashSet<String> = partitions.chain(own.iter().cloned()).chain(of_lineage).collect();
    let mut seen = HashSet::new();
    for name in zipper.source.iter().map(|field| field.name()) {
        if reserved.contains(&name.to_lowercase()) {
            return refuse(collision(name, own[..2].contains(&name.to_lowercase())));
        }
        if !seen.insert(name.to_lowercase()) {
            return refuse(format!(
                "two columns are named {name}, in one letter case or another; engines cannot tell them apart"
            ));
        }
    }
    Ok(())
}

pub(crate) fn collision(column: &str, is_validity: bool) -> String {
    let other_way = if is_validity {
        format!(", or give the table other {valid_columns}", valid_columns = option("valid-columns"))
    } else {
        String::new()
    };
    let free = format!("source_{}", column.trim_start_matches('_'));
    format!(
        "the column {column} collides with one of ziplake's own; add {rename}{other_way}",
        rename = option_with("rename", &format!("{column}={free}"))
    )
}

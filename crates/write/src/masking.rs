//! The rules that exclude and hash columns: what a write asks for, against what its table has.
//!
//! They act on inputs, and not on the log, so no rebuild can change them. A list can only gain a name of which the
//! table has no column, and so no value in the clear. The lists hold names, as an excluded column has no field id.

use itertools::Itertools;
use ziplake_formats::{Masks, Options, SourceTable, some_of};
use ziplake_lake::{Error, Result};
use ziplake_table::{Zipper, property};
use ziplake_wording::option;

use crate::choices::{Choices, option_name, same_name};
use crate::layout::Properties;

/// What inputs call a column, and its name in the table. A later pair overrides an earlier one.
type Aliases = [(String, String)];

/// A name in the list of a rule.
#[derive(Clone)]
struct Entry {
    rule: &'static str,
    name: String,
}

pub(crate) struct Masking {
    own: Vec<Entry>,
    gained: Vec<Entry>,
    /// Those that the table gains only together with their columns, as they were given for a whole namespace.
    optional: Vec<Entry>,
    aliases: Vec<(String, String)>,
    /// The columns that were dropped. They are excluded too, but no write has to name them.
    dropped: Vec<String>,
}

impl Masking {
    /// Refuses lists that the table cannot take.
    pub fn new(table: Option<&Zipper>, choices: &Choices, renames: &Aliases) -> Result<Masking> {
        let own = table.map(entries).unwrap_or_default();
        let is_in_use = !own.is_empty() || property::MASKS.iter().any(|rule| choices.rules.contains_key(rule));
        let aliases = if is_in_use { aliases(table, renames) } else { Vec::new() };
        let dropped = table.map(dropped).unwrap_or_default();
        let mut masking = Masking { own, gained: Vec::new(), optional: Vec::new(), aliases, dropped };
        for rule in property::MASKS {
            let Some(text) = choices.rules.get(rule) else { continue };
            for given in property::list(Some(text)) {
                masking.add(rule, given, choices.is_optional(given), table)?;
            }
            // A namespace's list is not about what each of its tables has masked besides.
            if let Some(zipper) = table.filter(|_| choices.optional.is_none()) {
                masking.check_none_is_dropped(zipper, rule, text)?;
            }
        }
        masking.check_renames(renames)?;
        Ok(masking)
    }

    fn add(&mut self, rule: &'static str, given: &str, is_optional: bool, table: Option<&Zipper>) -> Result<()> {
        let entry = Entry { rule, name: self.stored_name(given).to_owned() };
        match self.rule_of(&entry.name) {
            Some(listed) if listed == rule => return Ok(()),
            Some(_) => return Err(Error::Invalid(format!("the column {given} cannot be both excluded and hashed"))),
            None => {}
        }
        let masks = masks_of(std::slice::from_ref(&entry), &[]);
        if let Some(zipper) = table
            && let Some(stored) = zipper.source.iter().find(|field| masks.covers(field.name()))
        {
            return Err(Error::Invalid(format!(
                "{} has stored the column {} in the clear, and {} would leave those values there; ingest into a new \
                 table with this rule, and drop this one",
                zipper.name(),
                stored.name(),
                option(option_name(rule))
            )));
        }
        if is_optional { &mut self.optional } else { &mut self.gained }.push(entry);
        Ok(())
    }

    fn check_none_is_dropped(&self, zipper: &Zipper, rule: &str, given: &str) -> Result<()> {
        let is_given = |name| property::list(Some(given)).any(|given| same_name(self.stored_name(given), name));
        let own = zipper.log.text(rule).unwrap_or_default();
        if property::list(Some(own)).all(is_given) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "{} has {} {own:?}, not {given:?}; the list can gain new columns but lose none, so list all the columns \
             that it has now, or ingest into a new table",
            zipper.name(),
            option(option_name(rule))
        )))
    }

    /// A masked column must not get past its rule under another name.
    fn check_renames(&self, renames: &Aliases) -> Result<()> {
        for (source, column) in renames {
            let is_dropped = |column: &str| self.dropped.iter().any(|name| same_name(name, column));
            if is_dropped(source) && !is_dropped(column) {
                return Err(Error::Invalid(format!(
                    "{source} was dropped, so {} cannot store it as {column}",
                    option("rename")
                )));
            }
            let before = self.own.iter().find(|entry| same_name(&entry.name, source)).map(|entry| entry.rule);
            if let Some(rule) = before.filter(|&rule| self.rule_of(column) != Some(rule)) {
                return Err(Error::Invalid(format!(
                    "{source} is among the table's {}, so {} cannot store it as {column}",
                    option(option_name(rule)),
                    option("rename")
                )));
            }
        }
        Ok(())
    }

    fn stored_name<'a>(&'a self, name: &'a str) -> &'a str {
        let aliases = || self.aliases.iter().rev();
        let alias = aliases().find(|(source, _)| source == name);
        alias.or_else(|| aliases().find(|(source, _)| same_name(source, name))).map_or(name, |(_, column)| column)
    }

    fn all(&self) -> impl Iterator<Item = &Entry> {
        self.own.iter().chain(&self.gained).chain(&self.optional)
    }

    fn rule_of(&self, name: &str) -> Option<&'static str> {
        self.all().find(|entry| same_name(&entry.name, name)).map(|entry| entry.rule)
    }

    /// Whether the table's lists are to grow, whatever the input holds.
    pub fn has_gains(&self) -> bool {
        !self.gained.is_empty()
    }

    /// Gives `options` the masks, but not their key.
    pub fn apply(&self, options: &mut Options) -> Result<()> {
        let Masks { excluded, hashed, .. } = masks_of(&self.all().cloned().collect_vec(), &self.aliases);
        (options.masks.excluded, options.masks.hashed) = (excluded, hashed);
        let roles = [
            ("op-column", &options.op_column),
            ("time-column", &options.time_column),
            ("sequence-column", &options.sequence_column),
            ("deleted-column", &options.deleted_column),
        ];
        for (role, column) in roles {
            if let Some(column) = column.as_ref().filter(|column| options.masks.covers(column)) {
                return Err(Error::Invalid(format!(
                    "{column} is excluded or hashed, so it cannot be the {}, whose values the log keeps",
                    option(role)
                )));
            }
        }
        options.masks.excluded.extend_from_slice(&self.dropped);
        Ok(())
    }

    /// The names that the table is to gain, and that match no column of the input, each after its option.
    pub fn unmatched(&self, surveyed: &SourceTable) -> impl Iterator<Item = (String, &str)> {
        let unmatched = self.gained.iter().filter(|entry| input_name(surveyed, &entry.name).is_none());
        unmatched.map(|entry| (option(option_name(entry.rule)), entry.name.as_str()))
    }

    /// Refuses to make a table with a name that matches no column: a typo would store what the name was to mask.
    pub fn check_names(&self, surveyed: &SourceTable, key: &str) -> Result<()> {
        let Some((rule, column)) = self.unmatched(surveyed).next() else { return Ok(()) };
        let mut message = format!("{rule}: the input has no column {column:?}");
        // In a file without a header, the first row's values pass for names.
        let mut expected = self.all().map(|entry| entry.name.as_str()).chain(property::list(Some(key)));
        if expected.any(|name| input_name(surveyed, name).is_some()) {
            message += &format!("; it has {}", some_of(input_names(surveyed)));
        }
        Err(Error::Invalid(message))
    }

    /// The properties that change as the table takes this input. `masks` has the key.
    pub fn properties(&self, surveyed: Option<&SourceTable>, masks: &Masks) -> Properties {
        let as_in_input =
            |entry: &Entry| Some(Entry { rule: entry.rule, name: input_name(surveyed?, &entry.name)?.to_owned() });
        let gained = self.gained.iter().map(|entry| as_in_input(entry).unwrap_or_else(|| entry.clone()));
        let gained = gained.chain(self.optional.iter().filter_map(as_in_input)).collect_vec();
        let mut properties = Properties::new();
        for rule in gained.iter().map(|entry| entry.rule).unique() {
            let names = self.own.iter().chain(&gained).filter(|entry| entry.rule == rule).map(|entry| &entry.name);
            properties.insert(rule.to_owned(), names.sorted().join(","));
            // A release that does not know these rules would store the values.
            properties.insert(property::FORMAT.to_owned(), property::MASKING_FORMAT.to_string());
            if let Some(key) = masks.key.as_ref().filter(|_| rule == property::HASH_COLUMNS) {
                properties.insert(property::HASH_KEY.to_owned(), key.fingerprint());
            }
        }
        properties
    }
}

/// A table's own masks, without their key, under all the names that inputs may have for its columns.
pub(crate) fn stored_masks(zipper: &Zipper, renames: &Aliases) -> Masks {
    let mut masks = match entries(zipper) {
        entries if entries.is_empty() => Masks::default(),
        entries => masks_of(&entries, &aliases(Some(zipper), renames)),
    };
    masks.excluded.extend(dropped(zipper));
    masks
}

fn dropped(zipper: &Zipper) -> Vec<String> {
    property::list(zipper.log.text(property::DROPPED_COLUMNS)).map(str::to_owned).collect()
}

/// Refuses a new name for a column under which its values would be mixed with some that are stored in another way.
pub(crate) fn check_rename(zipper: &Zipper, old: &str, new: &str) -> Result<()> {
    let masks = stored_masks(zipper, &[]);
    let is_merge = zipper.source.iter().any(|field| same_name(field.name(), new));
    let cause = match (masks.hashes(old), masks.hashes(new)) {
        _ if masks.excludes(new) => format!("{new} is excluded, or was dropped"),
        (false, true) => format!("{new} is hashed, and {old} has its values in the clear"),
        (true, false) if is_merge => format!("{old} is hashed, and {new} has its values in the clear"),
        _ => return Ok(()),
    };
    Err(Error::Invalid(format!("the column {old} of {} cannot become {new}: {cause}", zipper.name())))
}

/// Refuses renames after which a stored column would come under another rule than its values were stored by.
pub(crate) fn check_same_masks(before: &Zipper, after: &Zipper) -> Result<()> {
    let (old_masks, new_masks) = (stored_masks(before, &[]), stored_masks(after, &[]));
    let names = before.source.iter().zip(&after.source).map(|(old, new)| (old.name(), new.name()));
    for (old, new) in names {
        if new_masks.excludes(new) || old_masks.hashes(old) != new_masks.hashes(new) {
            return Err(Error::Invalid(format!(
                "the column {old} of {} cannot become {new}, since that name is excluded or hashed, and the column's \
                 stored values are not; ingest into a new table",
                before.name()
            )));
        }
    }
    Ok(())
}

fn entries(zipper: &Zipper) -> Vec<Entry> {
    let of_rule = |rule| property::list(zipper.log.text(rule)).map(move |name| Entry { rule, name: name.to_owned() });
    property::MASKS.into_iter().flat_map(of_rule).collect()
}

fn aliases(table: Option<&Zipper>, renames: &Aliases) -> Vec<(String, String)> {
    table.into_iter().flat_map(Zipper::aliases).chain(renames.iter().cloned()).collect()
}

fn masks_of(entries: &[Entry], aliases: &Aliases) -> Masks {
    let spellings = |rule| {
        let names = entries.iter().filter(|entry| entry.rule == rule).map(|entry| &entry.name).collect_vec();
        let sources = aliases.iter().filter(|(_, column)| names.iter().any(|name| same_name(name, column)));
        names.iter().copied().chain(sources.map(|(source, _)| source)).cloned().collect()
    };
    Masks {
        excluded: spellings(property::EXCLUDE_COLUMNS),
        hashed: spellings(property::HASH_COLUMNS),
        ..Masks::default()
    }
}

fn input_names(surveyed: &SourceTable) -> impl Iterator<Item = &str> {
    surveyed.fields.iter().map(|field| field.name()).chain(&surveyed.excluded).map(String::as_str)
}

/// As the input spells it.
fn input_name<'a>(surveyed: &'a SourceTable, name: &str) -> Option<&'a str> {
    input_names(surveyed).find(|column| same_name(column, name))
}

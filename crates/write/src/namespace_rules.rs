//! Lists of columns that are given for a whole namespace. A bare name applies to each table that has the column, and
//! `TABLE.COLUMN` to one table.

use itertools::Itertools;
use ziplake_formats::{Input, Masks, Options};
use ziplake_lake::{Error, Lake, Result, TableName};
use ziplake_table::{LOG_SUFFIX, Zipper, property};
use ziplake_wording::option;

use crate::choices::{Choices, option_name, same_name};
use crate::masking::stored_masks;
use crate::request::{Request, input_error};

const LISTS: [&str; 3] = [property::UNTRACKED, property::EXCLUDE_COLUMNS, property::HASH_COLUMNS];

/// The column of `TABLE.COLUMN`, if that is of this table. The table may come with qualifiers.
fn column_of<'a>(name: &'a str, table: &TableName) -> Option<&'a str> {
    let (qualified, column) = name.rsplit_once('.')?;
    same_name(qualified.rsplit('.').next()?, table.table()).then_some(column)
}

fn given<'a>(choices: &'a Choices, rule: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    property::list(choices.rules.get(rule).map(String::as_str))
}

/// The columns that the request masks in any table.
pub(crate) fn masked_names(request: &Request) -> Vec<String> {
    let names = property::MASKS.into_iter().flat_map(|rule| given(&request.choices, rule));
    let names = names.flat_map(|name| [name, name.rsplit('.').next().unwrap_or(name)]).collect_vec();
    let renamed = request.renames.iter().filter(|(_, column)| names.iter().any(|name| same_name(name, column)));
    names.iter().copied().chain(renamed.map(|(source, _)| source.as_str())).unique().map(str::to_owned).collect()
}

/// What the request asks of one table.
pub(crate) fn for_table(request: &Request, table: &TableName) -> Request {
    let mut own = request.clone();
    if !request.of_namespace {
        return own;
    }
    own.options.masks.of_other_tables.extend(masked_names(request));
    let mut optional = Vec::new();
    for rule in LISTS.into_iter().filter(|rule| request.choices.rules.contains_key(rule)) {
        // Another table's name stays as it is, since a column may have a dot in its name.
        optional.extend(given(&request.choices, rule).filter(|name| column_of(name, table).is_none()));
        let mut names = given(&request.choices, rule).map(|name| column_of(name, table).unwrap_or(name));
        own.choices.rules.insert(rule, names.join(","));
    }
    own.choices.optional = Some(optional.into_iter().map(str::to_owned).collect());
    own
}

/// The tables of a namespace. One that is damaged or is no zipper table must not stop the others' ingest.
pub(crate) fn tables(lake: &Lake, namespace: &str) -> Result<Vec<Zipper>> {
    let logs = lake.catalog.pointers()?.into_keys().filter(|name| name.namespace() == namespace);
    let mut tables = Vec::new();
    for name in logs.filter_map(|log| log.without_suffix(LOG_SUFFIX)) {
        match Zipper::find(lake, &name) {
            Err(error) if error.is_damage() || error.refusal().is_some() => {}
            found => tables.extend(found?),
        }
    }
    Ok(tables)
}

/// The columns that any of the tables masks.
pub(crate) fn stored_masked_names(tables: &[Zipper]) -> Vec<String> {
    let masks = tables.iter().map(|zipper| stored_masks(zipper, &[]));
    masks.flat_map(|masks| masks.excluded.into_iter().chain(masks.hashed)).unique().collect()
}

/// Refuses a name that matches no column of the input's tables, before any of them stores what a typo has missed.
/// A name that a table of the namespace has in that rule is no typo, though this input may have no row of the table.
pub(crate) fn check_names<'a>(
    lake: &Lake,
    namespace: &str,
    shares: impl Iterator<Item = (&'a TableName, &'a [Input], Request)>,
    request: &Request,
) -> Result<()> {
    let of_rule = |rule| given(&request.choices, rule).map(move |name| (rule, name));
    let mut unmatched = LISTS.into_iter().flat_map(of_rule).collect_vec();
    if unmatched.is_empty() {
        return Ok(());
    }
    let means = |name: &str, table: &TableName, column: &str| {
        let name = column_of(name, table).unwrap_or(name);
        let is_renamed = |(source, stored): &(String, String)| same_name(source, name) && same_name(stored, column);
        same_name(name, column) || request.renames.iter().any(is_renamed)
    };
    let tables = tables(lake, namespace)?;
    for zipper in &tables {
        let is_listed = |rule, name| {
            let stored = zipper.column(column_of(name, zipper.name()).unwrap_or(name));
            let stored = stored.map_or(name, |column| zipper.versions.field(column).name());
            property::list(zipper.log.text(rule)).any(|listed| means(stored, zipper.name(), listed))
        };
        unmatched.retain(|&(rule, name)| !is_listed(rule, name));
    }
    let mut failure = None;
    for (table, inputs, own) in shares {
        if let Some(zipper) = tables.iter().find(|zipper| zipper.name() == table) {
            unmatched.retain(|(_, name)| zipper.column(column_of(name, table).unwrap_or(name)).is_err());
        }
        if unmatched.is_empty() {
            return Ok(());
        }
        let masks = Masks { hashed: masked_names(request), ..own.options.masks.clone() };
        let options = Options { masks, quarantine: true, ..own.options(&own.choices.calendar()?, None)? };
        match ziplake_formats::survey(inputs, &options, &|_| None) {
            Ok(found) => {
                let columns = found.iter().flat_map(|found| &found.fields).map(|field| field.name()).collect_vec();
                unmatched.retain(|(_, name)| !columns.iter().any(|column| means(name, table, column)));
            }
            Err(error) => failure = failure.or(Some(input_error(error))),
        }
    }
    let Some((rule, name)) = unmatched.first() else { return Ok(()) };
    // The column may be in the table that could not be read.
    Err(failure.unwrap_or_else(|| {
        Error::Invalid(format!("{}: no table of the input has a column {name:?}", option(option_name(rule))))
    }))
}

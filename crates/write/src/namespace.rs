//! `namespace.*`: each source table of a stream goes to a table of its own.

use itertools::Itertools;
use ziplake_formats::{Input, Options, TableShare, some_of, split_by_table};
use ziplake_lake::{Error, Lake, Result, TableName};
use ziplake_table::property;
use ziplake_wording::option;

use crate::namespace_rules;
use crate::request::{Request, input_error};

/// One source table's part of the inputs.
pub struct Share {
    pub source_table: String,
    /// An error if the name will not do, or another source table wants it too.
    pub table: Result<TableName>,
    pub inputs: Vec<Input>,
    names_key: bool,
    /// The columns that other tables mask, if this one may be given their records.
    masked_elsewhere: Vec<String>,
}

/// Reads the inputs once. What does not fit in `memory` goes to a temporary file.
pub fn split(lake: &Lake, namespace: &str, inputs: &[Input], request: &Request, memory: usize) -> Result<Vec<Share>> {
    TableName::check_namespace(namespace)?;
    let mut options = Options { separate_tables: true, ..request.options(&request.choices.calendar()?, None)? };
    let shares = split_by_table(inputs, &options, memory, request.skip_taken).map_err(input_error)?;
    let shares = shares.ok_or_else(|| {
        Error::Invalid(format!("{namespace}.* needs messages that name their table; plain rows do not"))
    })?;
    // A table's errors and rejects quote its records, and one that is malformed, or of several tables, is not its alone.
    let may_quote_others = |share: &TableShare| share.has_strays || share.has_shared_records && options.quarantine;
    let masked_elsewhere = match shares.is_empty() || shares.iter().any(may_quote_others) {
        true => namespace_rules::stored_masked_names(&namespace_rules::tables(lake, namespace)?),
        false => Vec::new(),
    };
    if shares.is_empty() && !options.quarantine {
        options.masks.of_other_tables = [masked_elsewhere.clone(), namespace_rules::masked_names(request)].concat();
        // The split passes over bad records, and there is no table whose reading would report them.
        ziplake_formats::survey(inputs, &options, &|_| None).map_err(input_error)?;
    }
    let table_of = |source: &str| TableName::new(namespace, source.rsplit('.').next().unwrap_or(source));
    let claims =
        shares.iter().filter_map(|share| Some((table_of(&share.name).ok()?, share.name.clone()))).into_group_map();
    let unrivalled = |table: TableName| match &claims[&table][..] {
        [_] => Ok(table),
        rivals => Err(Error::Invalid(format!(
            "{} would both go to {table}; take each with {source_table}",
            rivals.join(" and "),
            source_table = option("source-table")
        ))),
    };
    let share = |TableShare { name, names_key, inputs, .. }| Share {
        table: table_of(&name).and_then(unrivalled),
        source_table: name,
        inputs,
        names_key,
        masked_elsewhere: masked_elsewhere.clone(),
    };
    Ok(shares.into_iter().map(share).collect())
}

/// Refuses a name in a list of columns that matches no column of any table.
pub fn check_names(lake: &Lake, namespace: &str, shares: &[Share], request: &Request) -> Result<()> {
    if shares.is_empty() {
        return Ok(());
    }
    let named = shares.iter().filter_map(|share| Some((share.table.as_ref().ok()?, share)));
    let named = named.map(|(table, share)| (table, &share.inputs[..], share.request(request, false)));
    namespace_rules::check_names(lake, namespace, named, request)
}

impl Share {
    /// What the request for the whole namespace asks of this table.
    pub fn request(&self, request: &Request, table_exists: bool) -> Request {
        let mut request = request.clone();
        // A key that is given is for the tables that have none of their own.
        if self.names_key || table_exists {
            request.choices.rules.remove(property::KEY);
        }
        request.of_namespace = true;
        request.options.masks.of_other_tables.clone_from(&self.masked_elsewhere);
        request.options.separate_tables = true;
        request.options.source_table = Some(self.source_table.clone());
        request.options.listed_table = Some(self.source_table.clone());
        request
    }
}

/// The error for the source tables that refused their events, of so many, with one line for each cause.
/// Tables share one when it is the input's own, such as a line that is not JSON.
pub fn refusal(refusals: &[(&str, String)], tables: usize) -> Error {
    let by_cause = refusals.iter().map(|(source, cause)| (cause, *source)).into_group_map();
    let causes = refusals.iter().map(|(_, cause)| cause).unique();
    let lines = causes.map(|cause| format!("\n  {}: {cause}", some_of(by_cause[cause].iter().copied()))).join("");
    Error::Invalid(format!(
        "{} of {tables} source tables took no event; fix each, or leave it out with {exclude_table}:{lines}",
        refusals.len(),
        exclude_table = option("exclude-table")
    ))
}

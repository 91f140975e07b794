//! The keys that a file lists, or that a condition picks, as text.

use std::collections::HashSet;
use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use itertools::Itertools;
use ziplake_formats::{Input, Options, PlainRows, first_line, parse_values, some_of};
use ziplake_lake::{Error, Result};
use ziplake_read::Filter;
use ziplake_wording::option_with;
use ziplake_write::{MOST_KEYS, input_error};

use crate::options::{Reading, Scan};
use crate::text::format_column;
use crate::view::View;

/// Each key once, in the order of their first rows.
#[derive(Default)]
struct KeyList {
    keys: Vec<Vec<String>>,
    seen: HashSet<Vec<String>>,
    failure: Option<Error>,
}

impl KeyList {
    /// `rows` has the key's columns.
    fn take(&mut self, rows: &RecordBatch) -> ControlFlow<()> {
        self.failure = self.add(rows).err();
        if self.failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let columns: Vec<_> = rows.columns().iter().map(format_column).try_collect()?;
        for row in 0..rows.num_rows() {
            let key: Option<Vec<String>> = columns.iter().map(|column| column[row].clone()).collect();
            let key = key.ok_or_else(|| {
                Error::Invalid(format!("the row after {} keys lacks a value of its key", self.keys.len()))
            })?;
            if self.seen.insert(key.clone()) {
                self.keys.push(key);
            }
        }
        match self.keys.len() {
            ..=MOST_KEYS => Ok(()),
            _ => Err(Error::Invalid(format!(
                "there are more than the limit of {MOST_KEYS} keys; split them into smaller lists"
            ))),
        }
    }

    fn finish(self) -> Result<Vec<Vec<String>>> {
        self.failure.map_or(Ok(self.keys), Err)
    }
}

/// The keys of which any version meets the condition.
pub fn keys_where(view: &View, filter: Filter) -> Result<Vec<Vec<String>>> {
    let scan = Scan { all: true, filter: Some(filter), select: Some(view.key_columns()), ..Scan::default() };
    let mut list = KeyList::default();
    view.scan(&scan, &mut |rows: &RecordBatch| list.take(rows))?;
    list.finish()
}

/// The keys in files of rows, which have the key's columns by name, and may have others.
pub fn keys_in(view: &View, inputs: &[Input], reading: &Reading) -> Result<Vec<Vec<String>>> {
    let options = Options { timezone: view.inner.zipper().rules.timezone, ..reading.options()? };
    let mut list = KeyList::default();
    for input in inputs {
        let (rows, places) = with_key_columns(view, input, &options)?;
        let mut take =
            |rows: RecordBatch| rows.project(&places).map_or(ControlFlow::Break(()), |keys| list.take(&keys));
        rows.read(&mut take).map_err(input_error)?;
        list.failure.take().map_or(Ok(()), Err)?;
    }
    list.finish()
}

/// The indices of those keys of which the table has no event and no version.
pub fn absent_keys(view: &View, keys: &[Vec<String>]) -> Result<Vec<usize>> {
    ziplake_write::with_fresh_view(&view.inner, |view| ziplake_write::absent_keys(view, keys))
}

/// With the place of each.
fn with_key_columns(view: &View, input: &Input, options: &Options) -> Result<(PlainRows, Vec<usize>)> {
    let zipper = view.inner.zipper();
    let survey = |options: Options| PlainRows::survey(vec![input.clone()], options).map_err(input_error);
    let is_bare = options.columns.is_none() && is_bare_list(view, input, options);
    let mut rows = survey(Options {
        columns: options.columns.clone().or(is_bare.then(|| view.key_columns())),
        ..options.clone()
    })?;
    let mut places = Vec::new();
    for &column in &zipper.rules.key {
        let names = rows.fields().iter().map(|field| field.name().as_str());
        let Some(place) = names.clone().position(|name| zipper.column(name).is_ok_and(|found| found == column)) else {
            return Err(Error::Invalid(format!(
                "{} has no column {}, only {}; give that column its name in the header, or if there is no header, \
                 add {}",
                input.name(),
                zipper.source[column].name(),
                some_of(names),
                option_with("columns", &view.key_columns().join(","))
            )));
        };
        rows.set_type(place, zipper.source[column].data_type());
        places.push(place);
    }
    Ok((rows, places))
}

/// Whether the file is a column of keys without a header. That can be told unless a key may be any text.
fn is_bare_list(view: &View, input: &Input, options: &Options) -> bool {
    let zipper = view.inner.zipper();
    let [column] = zipper.rules.key[..] else { return false };
    let field = &zipper.source[column];
    let Some(first) = first_line(input, options) else { return false };
    *field.data_type() != DataType::Utf8
        && parse_values(&[Some(first.trim_matches(['"', ' ']))], field, options.timezone).is_ok()
}

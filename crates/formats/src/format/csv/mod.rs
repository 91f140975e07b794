//! Delimited text, with or without a header, DMS's among it.
//!
//! Fields are split here and not by the `csv` crate, which cannot tell `""` from an empty field: the one is an
//! empty string, the other null.

mod fields;
mod header;
mod sample;
mod shape;

use sample::Sample;
pub(crate) use shape::Shape;
use ziplake_history::event::Op;
use ziplake_wording::option;

use super::dms;
use super::roles::{DMS_OP, Role, Roles};
use crate::change::{Change, Changes, repeated_column};
use crate::error::{Fault, excerpt};
use crate::limits::MAX_COLUMNS;
use crate::names::Names;
use crate::text::Text;
use crate::text::framing::Framing;
use crate::value::Dialect;
use crate::value::cell::Value;
use crate::value::declared::{Cell, Declared};
use crate::{Error, Format, Input, Options, Target};

const TOTALS: [&str; 7] = ["total", "totals", "subtotal", "grand total", "sum", "合计", "总计"];

pub(super) struct Layout {
    pub shape: Shape,
    /// A column without a name may hold no value.
    columns: Vec<(String, Role)>,
    roles: Roles,
    /// As written, since files that were joined with `cat` repeat it.
    header: Option<String>,
    /// How many fields a row must have: spreadsheets differ on whether they write the empty ones at its end.
    width: usize,
}

impl Layout {
    /// Reads `text` up to its first row, and settles what its first rows show of `dialect`.
    pub fn open(
        input: &Input,
        text: &mut Text,
        options: &Options,
        target: Option<&Target>,
        dialect: &mut Dialect,
    ) -> Result<(Layout, Framing), Error> {
        let (mut style, framing) = sample::style(text, options)?;
        let sample = Sample::of(text, style, framing);
        let invalid = |(row, cause): (usize, String)| Error::invalid(input.place(sample.line(row)), cause);
        let is_dms =
            options.format.map_or_else(|| input.is_full_load() || sample.starts_with_ops(0), |f| f == Format::Dms);
        let is_dms = is_dms && !options.rows_only;
        let (header, names) = match header::find(&sample, options, target, is_dms).map_err(invalid)? {
            Some(row) => (Some(row), sample.names(row).map_err(invalid)?),
            None => (
                None,
                header::assume(&sample, options, target, is_dms, input.is_full_load())
                    .map_err(|cause| invalid((0, cause)))?,
            ),
        };
        let first_row = header.map_or(0, |row| row + 1);
        let has_dms_header = names.first().is_some_and(|name| name == DMS_OP) && sample.starts_with_ops(first_row);
        let dms = is_dms || (options.format.is_none() && has_dms_header && !options.rows_only);
        let mut roles = Roles::new(options, dms);
        let checked =
            check(&names, target, options).and_then(|()| roles.learn_header(names.iter().map(String::as_str)));
        // These causes list the header, which may be a row of values.
        let may_be_values = header.is_some() && header::may_show_masked_values(&names, options, target);
        let checked = checked.map_err(|cause| if may_be_values { header::not_a_header() } else { cause });
        checked.map_err(|cause| invalid((header.unwrap_or(0), cause)))?;
        roles.keep_columns_of(|| target.cloned());
        style.padded = sample.is_padded(header.unwrap_or(0));
        style.trailing = sample.has_trailing_delimiter(first_row);
        sample.settle(first_row, dialect);
        if dialect.mark.is_none() && options.delimiter.is_none() {
            sample.check_points(first_row, &options.masks).map_err(invalid)?;
        }
        let (numbered, is_load) = (sample.starts_with_number(first_row), dms && input.is_full_load());
        let shape = Shape { style, names, numbered, dms, is_load };
        let layout = Layout::new(shape, roles, header.map(|row| sample.rows[row].text.clone()));
        text.skip(header.map_or(0, |row| sample.rows[row].span.end), framing.newline());
        Ok((layout, framing))
    }

    /// For a topic's messages, which are too short to guess from: the options say all.
    pub fn of_columns(input: &Input, options: &Options, target: Option<&Target>) -> Result<Layout, Error> {
        let unnamed = || Error::invalid(input.name(), format!("name the columns with {}", option("columns")));
        Layout::of_shape(input, &Shape::of(options).ok_or_else(unnamed)?, options, target)
    }

    pub fn of_shape(input: &Input, shape: &Shape, options: &Options, target: Option<&Target>) -> Result<Layout, Error> {
        let (names, mut roles) = (&shape.names, Roles::new(options, shape.dms));
        check(names, None, options)
            .and_then(|()| roles.learn_header(names.iter().map(String::as_str)))
            .map_err(|cause| Error::invalid(input.name(), cause))?;
        roles.keep_columns_of(|| target.cloned());
        let header = names.join(&char::from(shape.style.delimiter).to_string());
        Ok(Layout::new(shape.clone(), roles, Some(header)))
    }

    fn new(shape: Shape, roles: Roles, header: Option<String>) -> Layout {
        let role = |name: &String| if name.is_empty() { Role::default() } else { roles.of(name) };
        let columns = shape.names.iter().map(|name| (name.clone(), role(name))).collect();
        Layout { width: shape.width(), columns, roles, header, shape }
    }

    /// Reads every row of a message.
    pub fn read_all(&self, text: &str, changes: &mut Changes) -> Result<(), Fault> {
        let framing = Framing::Delimited { delimiter: self.shape.style.delimiter, newline: b'\n' };
        framing.records(text.as_bytes(), true).try_for_each(|row| self.read(&text[row], changes))
    }

    pub fn stored_columns(&self) -> impl Iterator<Item = &str> {
        // Which of DMS's columns are a before image shows only in a row.
        self.columns.iter().filter(|column| column.1.stored && !self.shape.dms).map(|column| column.0.as_str())
    }

    /// A spreadsheet's footer, which would otherwise become a key, and make its column text.
    fn is_total(&self, row: &[Cell]) -> bool {
        let [label, sums @ ..] = row else { return false };
        let label = label.value.as_str().unwrap_or_default().trim_end_matches(':');
        let is_sum = |cell: &Cell| cell.value.as_str().is_none_or(|text| !text.contains(char::is_alphabetic));
        !label.starts_with(|c: char| c.is_ascii_digit())
            && TOTALS.iter().any(|total| total.eq_ignore_ascii_case(label))
            && (self.shape.numbered || (sums.iter().all(is_sum) && sums.iter().any(|cell| cell.value.is_null())))
    }

    /// `stray` is the number of the first field that has a value and no column.
    fn check_width(&self, row: &str, count: usize, stray: Option<usize>) -> Result<(), Fault> {
        let counts = || format!("the row has {count} fields, but there are {} columns", self.width);
        match stray {
            _ if count < self.width => Err(Fault::malformed(counts(), row)),
            Some(field) if field <= self.columns.len() => Err(format!(
                "field {field} has a value, but the header gives it no name; a header is one row, which names every \
                 column"
            )
            .into()),
            None if count <= self.columns.len() || self.shape.style.trailing => Ok(()),
            _ => Err(format!(
                "{}; put quotes around a value that holds the separator {:?}, or name another with {delimiter}",
                counts(),
                char::from(self.shape.style.delimiter),
                delimiter = option("delimiter")
            )
            .into()),
        }
    }

    pub fn read(&self, text: &str, changes: &mut Changes) -> Result<(), Fault> {
        let mut row = Vec::with_capacity(self.columns.len());
        let (mut count, mut stray) = (0, None);
        self.shape.style.split(text, |field, quoted| {
            let is_null = !quoted && (field.is_empty() || field == "\\N" || (self.shape.dms && field == "NULL"));
            let name = self.columns.get(count).map_or("", |column| &column.0);
            count += 1;
            if name.is_empty() && !field.trim().is_empty() {
                stray.get_or_insert(count);
            }
            if count <= self.width {
                row.push(Cell {
                    name,
                    value: if is_null { Value::Null } else { Value::Untyped(field) },
                    declared: &Declared::Any,
                });
            }
        })?;
        let is_empty =
            |cell: &Cell| cell.value.as_str().is_none_or(|text| text.trim_matches([' ', '\t', '\x1a']).is_empty());
        let is_header = self.header.as_deref() == Some(text.trim_start_matches('\u{feff}')) && self.width > 1;
        if (stray.is_none() && row.iter().all(is_empty)) || is_header {
            return Ok(());
        }
        self.check_width(text, count, stray)?;
        if self.is_total(&row) {
            return Err("this is a row of totals, and not one of the table's; remove it".into());
        }
        let partial = self.roles.rows_are_partial();
        let change = Change { partial, kind: self.shape.kind(), ..Change::new(Op::Upsert, None) };
        let Some(change) = self.roles.take(&mut row, |place, _| self.columns[place].1, change, changes)? else {
            return Ok(());
        };
        let old = if self.shape.dms { dms::take_before_image(&mut row) } else { Vec::new() };
        changes.emit(Change { row: &row, old: &old, ..change })
    }
}

/// A fault of the header spoils every row, so it is not for quarantine.
fn check(names: &[String], target: Option<&Target>, options: &Options) -> Result<(), String> {
    if names.len() > MAX_COLUMNS {
        return Err(format!("the header has more than the limit of {MAX_COLUMNS} columns"));
    }
    let mut known = target.map_or_else(|| Names::of_new_table(options), Names::of);
    let mut taken = vec![false; target.map_or(0, |target| target.fields.len())];
    for name in names.iter().filter(|name| !name.is_empty()) {
        let column = known.find(name).unwrap_or_else(|| {
            known.add(name, taken.len());
            taken.push(false);
            taken.len() - 1
        });
        if std::mem::replace(&mut taken[column], true) {
            return Err(repeated_column(name).into_cause());
        }
    }
    let absent = target.and_then(|target| Some(&target.fields[*target.key.iter().find(|&&key| !taken[key])?]));
    match absent {
        Some(key) => Err(format!(
            "the key column {} is not in the header, which reads as: {}; check {delimiter}, or name the columns \
             with {columns}",
            key.name(),
            excerpt(&names.join(" | ")),
            delimiter = option("delimiter"),
            columns = option("columns")
        )),
        None => Ok(()),
    }
}

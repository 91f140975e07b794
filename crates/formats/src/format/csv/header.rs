//! Finds the header below any title, or names the columns of a file that has none.
//!
//! A row is passed over only if it cannot be data. Where that is in doubt, the file is refused.

use std::cmp::Reverse;

use itertools::Itertools;
use ziplake_history::event;
use ziplake_wording::option;

use super::sample::{Row, Sample};
use crate::error::excerpt;
use crate::format::roles::DMS_OP;
use crate::letter_case::same;
use crate::names::Names;
use crate::value::number::{Digits, Mark};
use crate::value::time::{Moment, Unread};
use crate::{Options, Target};

/// How far down a header is looked for.
const TITLE_ROWS: usize = 30;

fn is_time(field: &str) -> bool {
    Moment::parse(field, None).err() != Some(Unread::NotADate)
}

/// Whether a field is a number or a date, and so hardly a column's name.
fn is_value(field: &str) -> bool {
    Digits::parse(field).is_some() || Mark::Comma.plain(field).is_some() || is_time(field)
}

/// The index of the header's row, if there is one.
pub(super) fn find(
    sample: &Sample,
    options: &Options,
    target: Option<&Target>,
    is_dms: bool,
) -> Result<Option<usize>, (usize, String)> {
    let top = sample.rows.iter().enumerate().filter(|(_, row)| !row.is_blank).take(TITLE_ROWS);
    let Some((first, first_row)) = top.clone().next() else {
        let cause = "the header is missing, or a quote in it is never closed";
        return Err((0, cause.into()));
    };
    if let Some(columns) = &options.columns {
        let given = first_row
            .filled()
            .skip_while(|name| *name == DMS_OP && columns.first().is_some_and(|first| !same(name, first)));
        return Ok(
            (given.clone().count() == columns.len() && given.zip(columns).all(|(a, b)| same(a, b))).then_some(first)
        );
    }
    if is_dms && (sample.starts_with_ops(0) || first_row.filled().any(is_value)) {
        return Ok(None);
    }
    if let Some(target) = target.filter(|target| !target.key.is_empty()) {
        let names = Names::of(target);
        let has_key = |row: &Row| target.key.iter().all(|&key| row.filled().any(|name| names.find(name) == Some(key)));
        let known = |row: &Row| row.filled().filter(|name| names.find(name).is_some()).count();
        if let Some((index, _)) = top.clone().filter(|(_, row)| has_key(row)).min_by_key(|(_, row)| Reverse(known(row)))
        {
            return Ok(Some(index));
        }
        if is_dms {
            return Ok(None);
        }
    }
    let header = below_title(sample, &top.collect_vec()).unwrap_or(Ok(first))?;
    match sample.rows[header].filled().next() {
        _ if is_dms && first_row.fields[0] != DMS_OP && options.format.is_some() && !has_values(sample, header + 1) => {
            Ok(None)
        }
        Some(name) if is_value(name) && !options.masks.is_empty() => Err((header, not_a_header())),
        Some(name) if is_value(name) => Err((
            header,
            format!(
                "\"{}\" is not a column name; if the file has no header, name its columns with {columns}",
                excerpt(name),
                columns = option("columns")
            ),
        )),
        _ => Ok(Some(header)),
    }
}

/// Whether there are masked columns, and nothing shows that what was taken for a header is one.
pub(super) fn may_show_masked_values(names: &[String], options: &Options, target: Option<&Target>) -> bool {
    let known = target.map(Names::of).unwrap_or_default();
    !options.masks.is_empty() && !names.iter().any(|name| options.masks.covers(name) || known.find(name).is_some())
}

/// Quotes nothing of the row.
pub(super) fn not_a_header() -> String {
    format!(
        "this line does not name the columns that are needed, and is not shown as it may hold excluded or hashed \
         values; check their names and {delimiter}, or if the file has no header, name its columns with {columns}",
        delimiter = option("delimiter"),
        columns = option("columns")
    )
}

fn has_values(sample: &Sample, first: usize) -> bool {
    sample.filled_rows(first).flat_map(Row::filled).any(is_value)
}

/// The header, if the rows above it are a title: narrower than the table, and unlike its first row.
fn below_title(sample: &Sample, top: &[(usize, &Row)]) -> Option<Result<usize, (usize, String)>> {
    let used = |row: &Row| row.fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1);
    let (_, fields) =
        sample.filled_rows(0).map(|row| row.fields.len()).counts().into_iter().map(|(n, rows)| (rows, n)).max()?;
    let width = sample.filled_rows(0).filter(|row| row.fields.len() == fields).map(used).max()?;
    let is_title = |row: &Row| row.text.starts_with('#') && row.fields.len() != fields || used(row) < width;
    let titles = top.iter().take_while(|(_, row)| is_title(row)).count();
    let (&(header, row), &(last_title, title)) = (top.get(titles)?, top[..titles].last()?);
    let set_apart = header > last_title + 1 || title.text.starts_with('#');
    let is_short = title.filled().count() == 1;
    let is_names = !row.filled().any(is_value);
    if is_names && (set_apart || has_values(sample, header + 1) && (is_short || !title.filled().all(is_identifier))) {
        return Some(Ok(header));
    }
    if is_short && (set_apart || title.fields.len() == fields || title.text.contains(' ') && !row.text.contains(", ")) {
        return Some(Ok(header));
    }
    let cause = format!(
        "this line has fewer fields than those below; remove it if it is a title, or else check {delimiter}",
        delimiter = option("delimiter")
    );
    is_short.then_some(Err((last_title, cause)))
}

fn is_identifier(field: &str) -> bool {
    !is_value(field) && field.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// The columns of a file without a header: those given, or else the table's, after DMS's own.
pub(super) fn assume(
    sample: &Sample,
    options: &Options,
    target: Option<&Target>,
    is_dms: bool,
    full_load: bool,
) -> Result<Vec<String>, String> {
    if options.columns.is_none() && target.is_some_and(|target| !target.excluded.is_empty()) {
        return Err(format!(
            "the file has no header, and the table does not know the positions of its excluded columns; name all the \
             file's columns with {columns}",
            columns = option("columns")
        ));
    }
    let held = target.map(|target| target.fields.iter().map(|field| field.name().clone()).collect());
    let mut names: Vec<String> = options.columns.clone().or(held).ok_or(format!(
        "the file has no header, as DMS writes it; name its columns with {columns}, or create the table first",
        columns = option("columns")
    ))?;
    names.iter_mut().for_each(|name| *name = name.trim().to_owned());
    let Some(row) = sample.filled_rows(0).next().filter(|_| is_dms) else { return Ok(names) };
    let op = options.op_column.as_deref().unwrap_or(DMS_OP);
    let has_op = sample.starts_with_ops(0) && (row.fields.len() > names.len() || !full_load);
    let listed = names.iter().any(|name| same(name, op));
    if listed && row.fields.len() < names.len() && !sample.starts_with_ops(0) {
        // A full load has no op.
        names.retain(|name| !same(name, op));
    } else if !listed {
        let own = usize::from(has_op);
        let has_time =
            row.fields.len() == names.len() + own + 1 && is_time(&row.fields[own]) && row.fields[own].contains(':');
        let time = options.time_column.as_deref().filter(|time| !names.iter().any(|name| same(name, time)));
        let added = has_op.then_some(op).into_iter().chain(has_time.then_some(time.unwrap_or(event::TIME)));
        names.splice(..0, added.map(str::to_owned).collect_vec());
    }
    Ok(names)
}

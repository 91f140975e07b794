//! Reads the keys of a bad record, whose fault mostly lies in another field.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use chrono_tz::Tz;

use crate::format::connect::decoded;
use crate::letter_case::same;
use crate::options::Format;
use crate::reject_context::{Context, Origin};
use crate::text::json::{Kind, Node, Tape};
use crate::value::Dialect;
use crate::value::cell::Value;
use crate::value::convert::build;

/// The members of connectors' messages that hold a row, or a list of rows.
const ROW_MEMBERS: [&str; 4] = ["before", "after", "data", "old"];

/// A column of a table's key.
pub struct KeyColumn {
    pub field: FieldRef,
    /// What inputs may call it.
    pub names: Vec<String>,
}

/// The names and the values of its fields.
type Row<'a> = Vec<(&'a str, Cow<'a, str>)>;

pub(crate) fn read(record: &str, context: &Context, columns: &[KeyColumn], zone: Tz) -> Option<Vec<ArrayRef>> {
    let (mut tape, is_plain) =
        (Tape::default(), matches!(context.format, Format::Csv | Format::Jsonl | Format::Parquet));
    let mut rows: Vec<Row> = match &context.origin {
        Origin::Csv(shape) => vec![shape.fields(record)?.into_iter().map(|(name, value, _)| (name, value)).collect()],
        _ if is_plain => tape.parse(record).ok()?.flat_map(|row| rows_in(decoded(row).unwrap_or(row))).collect(),
        _ => tape.parse(record).ok()?.flat_map(rows_of_message).collect(),
    };
    // The old values of an update may leave out the key, if that did not change.
    rows.retain(|row| columns.iter().any(|column| value_in(row, column).is_some()));
    if rows.is_empty() {
        return None;
    }
    let connector = !is_plain && !matches!(context.origin, Origin::Csv(_));
    let dialect = Dialect { zone, date_order: context.date_order, mark: context.decimal_mark, connector };
    let values = |column: &KeyColumn| {
        let texts: Vec<&str> = rows.iter().map(|row| value_in(row, column)).collect::<Option<_>>()?;
        build(texts.into_iter().map(|text| Value::Text(text.into())), column.field.data_type(), &dialect).ok()
    };
    columns.iter().map(values).collect::<Option<Vec<_>>>().filter(|key| key.iter().all(|part| part.null_count() == 0))
}

fn value_in<'a>(row: &'a Row, column: &KeyColumn) -> Option<&'a str> {
    let is_its = |name: &str| column.names.iter().any(|own| same(name, own));
    row.iter().find(|(name, _)| is_its(name)).map(|(_, value)| &**value)
}

fn rows_of_message(message: Node<'_>) -> Vec<Row<'_>> {
    if !message.is_object() {
        return Vec::new();
    }
    let message = message.get("payload").filter(|payload| payload.is_object()).unwrap_or(message);
    ROW_MEMBERS.into_iter().filter_map(|name| message.get(name)).flat_map(rows_in).collect()
}

fn rows_in(node: Node<'_>) -> Vec<Row<'_>> {
    let is_value = |node: &Node| !matches!(node.kind(), Kind::Object | Kind::Array | Kind::Null);
    match node.kind() {
        Kind::Array => node.elements().filter(|row| row.is_object()).flat_map(rows_in).collect(),
        Kind::Object => {
            vec![
                node.members()
                    .filter(|(_, value)| is_value(value))
                    .map(|(name, value)| (name, value.text().into()))
                    .collect(),
            ]
        }
        _ => Vec::new(),
    }
}

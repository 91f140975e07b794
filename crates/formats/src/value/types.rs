//! Iceberg's types as Arrow has them, and their names in SQL.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use itertools::Itertools;
use ziplake_history::event::timestamptz;

use crate::letter_case::fold;
use crate::limits::{MAX_COLUMNS, MAX_TYPE_NESTING};

pub(crate) const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const UUID: DataType = DataType::FixedSizeBinary(16);

pub(crate) fn list_of(element: DataType) -> DataType {
    DataType::List(Arc::new(Field::new("element", element, true)))
}

pub(crate) fn map_of(key: DataType, value: DataType) -> DataType {
    let entry = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Arc::new(Field::new_struct("key_value", entry, false)), false)
}

/// The key and the value of a map's entries.
pub(crate) fn entry_fields(entries: &Field) -> Option<(&FieldRef, &FieldRef)> {
    if let DataType::Struct(fields) = entries.data_type() { fields.iter().collect_tuple() } else { None }
}

/// Whether Iceberg lets a column of type `from` become `to` without rewriting its files.
pub(crate) fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Int32, Int64) | (Float32, Float64) => true,
        (Decimal128(narrow, scale), Decimal128(wide, new_scale)) => narrow <= wide && scale == new_scale,
        (List(from), List(to)) | (Map(from, _), Map(to, _)) => widens(from.data_type(), to.data_type()),
        (Struct(from), Struct(to)) => {
            from.len() <= to.len() && from.iter().zip(to).all(|(from, to)| widens(from.data_type(), to.data_type()))
        }
        _ => from == to,
    }
}

/// The spelling that [`parse_type`] reads back.
pub fn type_name(data_type: &DataType) -> String {
    let of = |field: &FieldRef| type_name(field.data_type());
    let name = match data_type {
        DataType::Boolean => "boolean",
        DataType::Int32 => "int",
        DataType::Int64 => "bigint",
        DataType::Float32 => "float",
        DataType::Float64 => "double",
        DataType::Date32 => "date",
        DataType::Time64(_) => "time",
        DataType::Timestamp(_, None) => "timestamp",
        DataType::Timestamp(_, Some(_)) => "timestamptz",
        DataType::Utf8 => "string",
        DataType::LargeBinary => "binary",
        DataType::FixedSizeBinary(16) => "uuid",
        DataType::Decimal128(precision, scale) => return format!("decimal({precision},{scale})"),
        DataType::List(element) => return format!("list<{}>", of(element)),
        DataType::Map(entries, _) if let Some((key, value)) = entry_fields(entries) => {
            return format!("map<{}, {}>", of(key), of(value));
        }
        DataType::Struct(fields) => {
            return format!(
                "struct<{}>",
                fields.iter().map(|field| format!("{}: {}", member_name(field.name()), of(field))).join(", ")
            );
        }
        other => return other.to_string(),
    };
    name.to_owned()
}

/// In quotes, unless it is one word.
fn member_name(name: &str) -> String {
    match name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        true => name.to_owned(),
        false if name.contains('"') => format!("`{name}`"),
        false => format!("\"{name}\""),
    }
}

/// A type in SQL's or Iceberg's spelling, as a nullable field without a name.
pub fn parse_type(text: &str) -> Result<Field, String> {
    Ok(Field::new("", data_type(text, 0)?, true))
}

/// Columns as in `id bigint, name string, price decimal(12,2)`.
pub fn parse_columns(text: &str) -> Result<Vec<Field>, String> {
    columns(text, 0)
}

fn columns(text: &str, depth: usize) -> Result<Vec<Field>, String> {
    let mut seen = HashSet::new();
    let parts = split_list(text).into_iter().filter(|part| !part.is_empty());
    let fields = parts.map(|part| {
        let (name, rest) = match part.chars().next() {
            Some(quote @ ('"' | '`')) => part[1..].split_once(quote),
            _ => part.split_once(|c: char| c == ':' || c.is_whitespace()),
        }
        .filter(|(name, _)| !(name.is_empty() || name.contains('"') && name.contains('`')))
        .ok_or_else(|| format!("\"{part}\" is not a name and a type, such as \"id bigint\""))?;
        if !seen.insert(fold(name)) {
            return Err(format!("the column {name} is listed twice"));
        }
        let parsed = data_type(rest.trim_start().trim_start_matches(':'), depth);
        Ok(Field::new(name, parsed.map_err(|cause| format!("column {name}: {cause}"))?, true))
    });
    match fields.collect::<Result<Vec<_>, _>>()? {
        fields if fields.is_empty() => Err("no columns are listed; write them as \"id bigint, name string\"".into()),
        fields if fields.iter().map(|field| leaf_count(field.data_type())).sum::<usize>() > MAX_COLUMNS => {
            Err(format!("more than the limit of {MAX_COLUMNS} columns"))
        }
        fields => Ok(fields),
    }
}

/// Splits at the commas outside brackets and quotes.
fn split_list(text: &str) -> Vec<&str> {
    let (mut depth, mut quoted) = (0i64, None);
    let is_separator = |c| {
        match c {
            _ if quoted.is_some() => quoted = quoted.filter(|&quote| quote != c),
            '"' | '`' => quoted = Some(c),
            '(' | '<' => depth += 1,
            ')' | '>' => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0 && quoted.is_none()
    };
    text.split(is_separator).map(str::trim).collect()
}

fn data_type(text: &str, depth: usize) -> Result<DataType, String> {
    let text = text.trim();
    let unknown = || {
        format!(
            "unknown type \"{text}\"; use boolean, int, bigint, float, double, decimal(P,S), date, time, timestamp, \
             timestamptz, string, uuid, binary, list<T>, map<K, V> or struct<name: T>"
        )
    };
    if depth > MAX_TYPE_NESTING {
        return Err(format!("types nest more than the limit of {MAX_TYPE_NESTING} levels"));
    }
    let inner = |text| data_type(text, depth + 1);
    if let Some(element) = text.strip_suffix("[]") {
        return Ok(list_of(inner(element)?));
    }
    if let Some((name, arguments)) = text.strip_suffix('>').and_then(|text| text.split_once('<')) {
        return match (fold(name).as_str(), &split_list(arguments)[..]) {
            ("list" | "array", [element]) => Ok(list_of(inner(element)?)),
            ("map", [key, value]) => Ok(map_of(inner(key)?, inner(value)?)),
            ("struct", _) => Ok(DataType::Struct(columns(arguments, depth + 1)?.into())),
            _ => Err(unknown()),
        };
    }
    let (words, arguments) = split_arguments(text);
    let arguments: Vec<u32> = arguments.iter().map(|number| number.parse()).try_collect().map_err(|_| unknown())?;
    Ok(match words.as_str() {
        "boolean" | "bool" => DataType::Boolean,
        "int" | "integer" | "int4" | "int2" | "int32" | "smallint" | "tinyint" | "mediumint" => DataType::Int32,
        "bigint" | "long" | "int8" | "int64" | "int unsigned" => DataType::Int64,
        "bigint unsigned" => DataType::Decimal128(20, 0),
        "float" | "real" | "float4" | "float32" => DataType::Float32,
        "double" | "double precision" | "float8" | "float64" => DataType::Float64,
        "decimal" | "numeric" | "number" => match arguments[..] {
            [precision @ 1..=38] => DataType::Decimal128(precision as u8, 0),
            [precision @ 1..=38, scale] if scale <= precision => DataType::Decimal128(precision as u8, scale as i8),
            _ => {
                return Err(format!(
                    "\"{text}\" needs a precision of 1 to 38 and a scale within it, as in decimal(12,2)"
                ));
            }
        },
        "date" => DataType::Date32,
        "time" => TIME,
        "timestamp" | "datetime" | "timestamp_ntz" | "timestamp without time zone" => TIMESTAMP,
        "timestamptz" | "timestamp_ltz" | "timestamp with time zone" => timestamptz(),
        "string" | "text" | "varchar" | "nvarchar" | "char" | "character" | "character varying" | "json" | "jsonb" => {
            DataType::Utf8
        }
        "uuid" => UUID,
        "binary" | "varbinary" | "bytea" | "blob" | "bytes" => DataType::LargeBinary,
        _ => return Err(unknown()),
    })
}

/// `DECIMAL(8, 3) unsigned` as `decimal unsigned`, and `8` and `3`.
pub(crate) fn split_arguments(text: &str) -> (String, Vec<&str>) {
    let parts = text.split_once('(').and_then(|(before, rest)| Some((before, rest.rsplit_once(')')?)));
    let (before, (arguments, after)) = parts.unwrap_or((text, ("", "")));
    let words = before.split_whitespace().chain(after.split_whitespace()).join(" ").to_ascii_lowercase();
    (words, arguments.split_terminator(',').map(str::trim).collect())
}

/// How many columns Parquet stores for one of this type.
pub(crate) fn leaf_count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| leaf_count(field.data_type())).sum(),
        DataType::List(item) | DataType::Map(item, _) => leaf_count(item.data_type()),
        _ => 1,
    }
}

/// How many structs, lists and maps lie within each other in this type.
pub(crate) fn nesting(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => 1 + fields.iter().map(|field| nesting(field.data_type())).max().unwrap_or(0),
        DataType::List(item) => 1 + nesting(item.data_type()),
        DataType::Map(entries, _) => nesting(entries.data_type()),
        _ => 0,
    }
}

//! Builds an Arrow array of any of Iceberg's types from values.
//!
//! Arrow's own builders cannot take values back, which a record needs when its last cell turns out bad.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanBufferBuilder, NullBufferBuilder, make_array};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, TimeUnit};
use arrow::error::ArrowError;

use super::Dialect;
use super::declared::Declared;
use super::infinity::Infinity;
use super::types::entry_fields;
use crate::text::json::{Kind, Node, Tape};
use crate::value::cell::Value;

pub(crate) struct Column {
    data_type: DataType,
    validity: NullBufferBuilder,
    values: Values,
    took_infinity: bool,
}

enum Values {
    Bits(BooleanBufferBuilder),
    /// With the width of one value.
    Fixed(MutableBuffer, usize),
    /// Where each value ends, after a first zero, and the bytes of all.
    Bytes(Vec<usize>, Vec<u8>),
    /// Lists, and maps as lists of entries.
    Lists(Vec<usize>, Box<Column>),
    Members(Vec<Column>, Arc<HashMap<String, usize>>),
}

impl Column {
    pub fn new(data_type: &DataType) -> Column {
        let values = match data_type {
            DataType::Boolean => Values::Bits(BooleanBufferBuilder::new(0)),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary => {
                Values::Bytes(vec![0], Vec::new())
            }
            DataType::List(item) | DataType::Map(item, _) => {
                Values::Lists(vec![0], Box::new(Column::new(item.data_type())))
            }
            DataType::Struct(fields) => Values::Members(
                fields.iter().map(|field| Column::new(field.data_type())).collect(),
                Arc::new(fields.iter().enumerate().map(|(index, field)| (field.name().clone(), index)).collect()),
            ),
            DataType::FixedSizeBinary(width) => Values::Fixed(MutableBuffer::new(0), width.as_usize()),
            other => Values::Fixed(MutableBuffer::new(0), other.primitive_width().unwrap_or(0)),
        };
        Column { data_type: data_type.clone(), validity: NullBufferBuilder::new(0), values, took_infinity: false }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.validity.len()
    }

    pub fn ends_with_null(&self) -> bool {
        self.len() > 0 && !self.validity.is_valid(self.len() - 1)
    }

    /// Whether an infinite date or time was stored, at any depth.
    pub fn took_infinity(&self) -> bool {
        match &self.values {
            Values::Lists(_, items) => items.took_infinity(),
            Values::Members(members, _) => members.iter().any(Column::took_infinity),
            _ => self.took_infinity,
        }
    }

    pub fn push_null(&mut self) {
        self.validity.append_null();
        match &mut self.values {
            Values::Bits(bits) => bits.append(false),
            Values::Fixed(buffer, width) => buffer.extend_zeros(*width),
            Values::Bytes(ends, bytes) => ends.push(bytes.len()),
            Values::Lists(ends, items) => ends.push(items.len()),
            Values::Members(members, _) => members.iter_mut().for_each(Column::push_null),
        }
    }

    /// Whether `value` would be stored as null.
    fn takes_as_null(&self, value: &Value) -> bool {
        if matches!(self.data_type, DataType::Utf8) { value.is_null() } else { value.is_blank() }
    }

    /// Adds a value, or gives `None` if the type cannot hold it; [`Column::truncate`] must then follow.
    /// `declared` is needed for the members of a nested value.
    #[must_use]
    #[inline]
    pub fn push(&mut self, value: &Value, declared: &Declared, dialect: &Dialect) -> Option<()> {
        match (value, &self.data_type, &mut self.values) {
            (Value::Text(text), DataType::Utf8, Values::Bytes(ends, bytes)) => {
                bytes.extend_from_slice(text.as_bytes());
                ends.push(bytes.len());
            }
            (&Value::Integer(integer), DataType::Int64, Values::Fixed(buffer, _)) => buffer.push(integer),
            _ => return self.push_converted(value, declared, dialect),
        }
        self.validity.append_non_null();
        Some(())
    }

    fn push_converted(&mut self, value: &Value, declared: &Declared, dialect: &Dialect) -> Option<()> {
        if self.takes_as_null(value) {
            self.push_null();
            return Some(());
        }
        let mut infinity = || {
            let infinity = infinity_of(value, &self.data_type, dialect);
            self.took_infinity |= infinity.is_some();
            infinity
        };
        match &mut self.values {
            Values::Bits(bits) => bits.append(value.to_boolean()?),
            Values::Fixed(buffer, _) => match self.data_type {
                DataType::Int64 => buffer.push(value.to_integer(dialect)?),
                DataType::Int32 => buffer.push(i32::try_from(value.to_integer(dialect)?).ok()?),
                DataType::Float32 => buffer.push(value.to_float(dialect)?),
                DataType::Float64 => buffer.push(value.to_double(dialect)?),
                DataType::Decimal128(precision, scale) => buffer.push(value.to_decimal(precision, scale, dialect)?),
                DataType::Date32 => buffer.push(value.to_date(dialect).or_else(|| infinity().map(Infinity::days))?),
                DataType::Time64(TimeUnit::Microsecond) => buffer.push(value.to_time()?),
                DataType::Timestamp(TimeUnit::Microsecond, None) => {
                    buffer.push(value.to_timestamp(dialect).or_else(|| infinity().map(Infinity::micros))?);
                }
                DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => {
                    buffer.push(value.to_instant(dialect).or_else(|| infinity().map(Infinity::micros))?);
                }
                DataType::FixedSizeBinary(16) => buffer.extend_from_slice(value.to_uuid()?.as_bytes()),
                _ => return None,
            },
            Values::Bytes(ends, bytes) => {
                match self.data_type {
                    DataType::Utf8 | DataType::LargeUtf8 => bytes.extend_from_slice(value.to_text()?.as_bytes()),
                    _ => bytes.extend_from_slice(&value.to_bytes(dialect)?),
                }
                ends.push(bytes.len());
            }
            Values::Lists(..) | Values::Members(..) => match value {
                Value::Nested(node) => self.push_nested(*node, declared, dialect)?,
                _ => self.push_nested(Tape::default().parse_one(value.as_str()?)?, declared, dialect)?,
            },
        }
        self.validity.append_non_null();
        Some(())
    }

    fn push_declared(&mut self, raw: Value, declared: &Declared, dialect: &Dialect) -> Option<()> {
        self.push(&declared.read(raw), declared, dialect)
    }

    fn push_nested(&mut self, node: Node, declared: &Declared, dialect: &Dialect) -> Option<()> {
        let row = self.len();
        match (&mut self.values, &self.data_type) {
            (Values::Lists(ends, items), DataType::List(_)) if node.kind() == Kind::Array => {
                node.elements().try_for_each(|item| items.push_declared(item.into(), declared.element(), dialect))?;
                ends.push(items.len());
            }
            (Values::Lists(ends, entries), DataType::Map(field, _)) if entry_fields(field).is_some() => {
                for (key, value) in map_entries(node)? {
                    let Values::Members(pair, _) = &mut entries.values else { return None };
                    pair[0].push_declared(key, declared.element(), dialect)?;
                    pair[1].push_declared(value, declared.member("", 0), dialect)?;
                    entries.validity.append_non_null();
                }
                ends.push(entries.len());
            }
            (Values::Members(members, places), _) if node.is_object() => {
                for (place, (name, value)) in node.members().enumerate() {
                    let member = Some(&mut members[*places.get(name)?]).filter(|member| member.len() == row)?;
                    member.push_declared(value.into(), declared.member(name, place), dialect)?;
                }
                members.iter_mut().filter(|member| member.len() == row).for_each(Column::push_null);
            }
            _ => return None,
        }
        Some(())
    }

    pub fn truncate(&mut self, rows: usize) {
        self.validity.truncate(rows);
        match &mut self.values {
            Values::Bits(bits) => bits.truncate(rows),
            Values::Fixed(buffer, width) => buffer.truncate(rows * *width),
            Values::Bytes(ends, bytes) => {
                ends.truncate(rows + 1);
                bytes.truncate(ends[ends.len() - 1]);
            }
            Values::Lists(ends, items) => {
                ends.truncate(rows + 1);
                items.truncate(ends[ends.len() - 1]);
            }
            Values::Members(members, _) => members.iter_mut().for_each(|member| member.truncate(rows)),
        }
    }

    pub fn finish(self) -> Result<ArrayRef, ArrowError> {
        self.into_data().map(make_array)
    }

    fn into_data(mut self) -> Result<ArrayData, ArrowError> {
        let large = matches!(self.data_type, DataType::LargeBinary | DataType::LargeUtf8);
        let offsets = |ends: Vec<usize>| match i32::try_from(ends[ends.len() - 1]) {
            _ if large => Ok(Buffer::from_iter(ends.into_iter().map(|end| end as i64))),
            Ok(_) => Ok(Buffer::from_iter(ends.into_iter().map(|end| end as i32))),
            Err(_) => Err(ArrowError::OffsetOverflowError(ends[ends.len() - 1])),
        };
        let data = ArrayData::builder(self.data_type).len(self.validity.len()).nulls(self.validity.finish());
        match self.values {
            Values::Bits(mut bits) => data.add_buffer(bits.finish().into_inner()),
            Values::Fixed(buffer, _) => data.add_buffer(buffer.into()),
            Values::Bytes(ends, bytes) => data.add_buffer(offsets(ends)?).add_buffer(Buffer::from_vec(bytes)),
            Values::Lists(ends, items) => data.add_buffer(offsets(ends)?).add_child_data(items.into_data()?),
            Values::Members(members, _) => {
                data.child_data(members.into_iter().map(Column::into_data).collect::<Result<_, _>>()?)
            }
        }
        .build()
    }
}

/// A connector's number has no known unit without its schema, but those that stand for infinity are too large in any.
fn infinity_of(value: &Value, data_type: &DataType, dialect: &Dialect) -> Option<Infinity> {
    match (value, data_type) {
        (Value::Number(days), DataType::Date32) if dialect.connector => Infinity::of_days(days.parse().ok()?),
        (Value::Number(count), _) if dialect.connector => count
            .parse()
            .ok()
            .filter(|count: &i64| count.unsigned_abs() > 9 * 10u64.pow(18))
            .and_then(|count| Infinity::of_count(count, 1000)),
        _ => value.infinity(),
    }
}

/// A map comes as an object, or as an array of pairs when its keys are not strings.
pub(crate) fn map_entries<'a>(node: Node<'a>) -> Option<Vec<(Value<'a>, Value<'a>)>> {
    let pair = |pair: Node<'a>| {
        let (key, value) = itertools::Itertools::collect_tuple(pair.elements().map(Value::from))?;
        (!Value::is_null(&key)).then_some((key, value))
    };
    match node.kind() {
        Kind::Object => Some(node.members().map(|(key, value)| (Value::Text(key.into()), value.into())).collect()),
        Kind::Array => node.elements().map(pair).collect(),
        _ => None,
    }
}

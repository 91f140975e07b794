//! Type inference: the narrowest type that holds every value seen, exactly.
//!
//! Shapes merge in any grouping to the same result, so blocks can be surveyed in parallel. Text holds everything.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field};
use ziplake_history::event::timestamptz;

use super::Dialect;
use super::column::{Column, map_entries};
use super::declared::Declared;
use super::guess::{Guess, map_leaves};
use super::number::Digits;
use super::time::{self, Moment, Unread};
use super::types::{TIME, TIMESTAMP, UUID, entry_fields, list_of, map_of};
use crate::text::json::{Kind, Node, Tape};
use crate::value::cell::Value;

/// Objects with more names than this use them as data, and are kept as JSON text.
const MAX_MEMBERS: usize = 1000;
/// More digits than any decimal has.
const UNBOUNDED: u32 = 1000;

#[derive(Clone, Default)]
pub(crate) enum Shape {
    /// Only nulls, or only values that the column's present type holds.
    #[default]
    Unknown,
    /// Only the word `infinity`, which may be a date, a timestamp, a number or text.
    Infinite,
    Number(Number),
    /// Any other type without members.
    Simple(DataType),
    /// Numbers or dates, if an option says how to read them. `Doubt::cause` names it.
    Doubtful(Box<Doubt>),
    List(Box<Shape>),
    Map(Box<Shape>, Box<Shape>),
    Struct(Vec<(String, Shape)>, HashMap<String, usize>),
}

#[derive(Clone)]
pub(crate) struct Doubt {
    date: bool,
    pub cause: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Width {
    Int,
    Long,
    Float,
    Double,
    Decimal,
}

#[derive(Clone, Copy)]
pub(crate) struct Number {
    width: Width,
    /// Digits before and after the point, should a decimal be needed.
    whole: u32,
    scale: u32,
    beyond_double: bool,
    /// Whether all are 0 or 1, with no type declared. Beside booleans, they are booleans.
    are_bits: bool,
    /// Whether booleans beside them are 0 and 1. MySQL's BOOLEAN is a small integer, and connectors write it both ways.
    take_booleans: bool,
}

const TEXT: Shape = Shape::Simple(DataType::Utf8);

fn number(width: Width, whole: u32, scale: u32) -> Shape {
    let is_integer = width <= Width::Long;
    Shape::Number(Number { width, whole, scale, beyond_double: false, are_bits: false, take_booleans: is_integer })
}

/// Text that parses as a number but is likelier something else: +4930123, 12E3, (1), 192.168.100.200.
fn is_code(text: &str) -> bool {
    let is_whole = !text.contains(['.', ',']);
    text.starts_with('+')
        || (is_whole && text.contains(['e', 'E']) && !text.contains(['+', '-']))
        || (is_whole && text.ends_with([')', '-']))
        || text.matches('.').count() == 3
}

impl Shape {
    /// The shape of all values of one of Iceberg's types.
    pub fn of_type(data_type: &DataType) -> Shape {
        let of = |field: &Field| Shape::of_type(field.data_type());
        match data_type {
            DataType::Null => Shape::Unknown,
            DataType::Int32 => number(Width::Int, 10, 0),
            DataType::Int64 => number(Width::Long, 19, 0),
            DataType::Float32 => number(Width::Float, UNBOUNDED, 0),
            DataType::Float64 => number(Width::Double, UNBOUNDED, 0),
            DataType::Decimal128(precision, scale) => Shape::decimal((*precision).into(), (*scale).into()),
            DataType::List(element) => Shape::List(of(element).into()),
            DataType::Map(entries, _) if let Some((key, value)) = entry_fields(entries) => {
                Shape::Map(of(key).into(), of(value).into())
            }
            DataType::Struct(fields) => Shape::of_members(fields.iter().map(|field| (field.name().clone(), of(field)))),
            other => Shape::Simple(other.clone()),
        }
    }

    pub fn decimal(precision: u32, scale: i16) -> Shape {
        number(Width::Decimal, precision.saturating_add_signed(-i32::from(scale)), scale.max(0) as u32)
    }

    /// Marks integers of this shape as too wide for a double, for when their values were not looked at.
    pub fn unseen(mut self) -> Shape {
        if let Shape::Number(number) = &mut self {
            number.beyond_double = number.width == Width::Long;
            number.take_booleans = false;
        }
        self
    }

    pub fn of_members(members: impl Iterator<Item = (String, Shape)>) -> Shape {
        let members = Vec::from_iter(members);
        let places = members.iter().enumerate().map(|(place, member)| (member.0.clone(), place)).collect();
        Shape::Struct(members, places)
    }

    fn of_declared(declared: &Declared) -> Shape {
        match declared {
            Declared::Any => Shape::Unknown,
            Declared::Boolean => Shape::Simple(DataType::Boolean),
            Declared::Int => Shape::of_type(&DataType::Int32),
            Declared::Long => Shape::of_type(&DataType::Int64),
            Declared::Float => Shape::of_type(&DataType::Float32),
            Declared::Double => Shape::of_type(&DataType::Float64),
            Declared::Decimal { precision, scale, .. } => Shape::decimal(*precision, *scale),
            Declared::VariableDecimal | Declared::Text => TEXT,
            Declared::Uuid => Shape::Simple(UUID),
            Declared::Binary(_) => Shape::Simple(DataType::LargeBinary),
            Declared::Date => Shape::Simple(DataType::Date32),
            Declared::Time(_) => Shape::Simple(TIME),
            Declared::Timestamp(_) => Shape::Simple(TIMESTAMP),
            Declared::Instant => Shape::Simple(timestamptz()),
            Declared::List(element) => Shape::List(Shape::of_declared(element).into()),
            Declared::Map(key, value) => Shape::Map(Shape::of_declared(key).into(), Shape::of_declared(value).into()),
            Declared::Struct(members) => Shape::of_members(
                members.ordered.iter().map(|(name, member)| (name.clone(), Shape::of_declared(member))),
            ),
        }
    }

    /// What a column needs for this value, leaving out the parts that its present type `held` takes already.
    pub fn of(value: &Value, declared: &Declared, held: Option<&DataType>, dialect: &Dialect) -> Shape {
        let Some(held) = held else {
            let mut shape = Shape::of_declared(declared);
            shape.merge(Shape::of_value(value, declared, None, dialect));
            return shape;
        };
        if Column::new(held).push(value, declared, dialect).is_some() {
            return Shape::Unknown;
        }
        // However it is written or declared, a number that only lacks digits before the point keeps the scale.
        if let DataType::Decimal128(_, scale) = *held
            && let Some(unscaled) = value.to_decimal(38, scale, dialect)
        {
            return Shape::of_value(&Value::Decimal(unscaled, scale.into()), declared, None, dialect);
        }
        match value.as_str().filter(|_| held.is_nested()) {
            Some(json) => Tape::default()
                .parse_one(json)
                .map_or(TEXT, |node| Shape::of_nested(node, declared, Some(held), dialect)),
            None if held.is_nested() => Shape::of_value(value, declared, Some(held), dialect),
            // A number may come as a JSON string, and then needs a wider number and not text.
            None if let (Value::Text(text), true) = (value, held.is_numeric()) => Shape::of_untyped(text, dialect),
            None => Shape::of(value, declared, None, dialect),
        }
    }

    fn of_value(value: &Value, declared: &Declared, held: Option<&DataType>, dialect: &Dialect) -> Shape {
        match value {
            Value::Null => Shape::Unknown,
            Value::Boolean(_) if matches!(declared, Declared::Int) => Shape::Unknown,
            Value::Boolean(_) => Shape::Simple(DataType::Boolean),
            Value::Number(_) if matches!(declared, Declared::Float) && value.to_float(dialect).is_some() => {
                Shape::Unknown
            }
            Value::Number(text) => Shape::of_number(text, declared, dialect),
            Value::Integer(value) => Shape::of_number(&value.to_string(), declared, dialect),
            Value::Float(_) => Shape::of_type(&DataType::Float64),
            Value::Decimal(unscaled, scale) => {
                Shape::decimal(unscaled.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1), *scale)
            }
            Value::Text(_) if declared.is_date_or_timestamp() && value.infinity().is_some() => Shape::Unknown,
            Value::Text(_) => TEXT,
            Value::Untyped(text) => Shape::of_untyped(text, dialect),
            Value::Bytes(_) => Shape::Simple(DataType::LargeBinary),
            Value::Uuid(_) => Shape::Simple(UUID),
            Value::Date(_) => Shape::Simple(DataType::Date32),
            Value::Time(_) => Shape::Simple(TIME),
            Value::Timestamp(_) => Shape::Simple(TIMESTAMP),
            Value::Instant(_) => Shape::Simple(timestamptz()),
            Value::Nested(node) => Shape::of_nested(*node, declared, held, dialect),
        }
    }

    fn of_number(text: &str, declared: &Declared, dialect: &Dialect) -> Shape {
        let Some(digits) = Digits::parse(text) else { return Shape::of_type(&DataType::Float64) };
        let (whole, scale) = digits.width();
        let integer = text.parse::<i64>().ok();
        let beyond_double = integer.is_none_or(|integer| integer.unsigned_abs() > 999_999_999_999_999)
            && !text.parse::<f64>().is_ok_and(|double| digits.survives(double, 15));
        let width = match integer {
            Some(integer) if matches!(declared, Declared::Int) && i32::try_from(integer).is_ok() => Width::Int,
            Some(_) => Width::Long,
            None if beyond_double || !text.contains(['.', 'e', 'E']) => Width::Decimal,
            None => Width::Double,
        };
        Shape::Number(Number {
            width,
            whole,
            scale,
            beyond_double,
            are_bits: matches!(declared, Declared::Any) && matches!(text, "0" | "1"),
            take_booleans: dialect.connector && integer.is_some(),
        })
    }

    fn of_untyped(text: &str, dialect: &Dialect) -> Shape {
        let text = text.trim();
        match text {
            "" | "NULL" | "null" => return Shape::Unknown,
            "infinity" | "-infinity" => return Shape::Infinite,
            "NaN" | "nan" | "inf" | "-inf" | "Infinity" | "-Infinity" => return Shape::of_type(&DataType::Float64),
            _ => {}
        }
        if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            return Shape::Simple(DataType::Boolean);
        }
        if let Some(plain) = dialect.number(text).filter(|_| !is_code(text)) {
            return Shape::of_number(&plain, &Declared::Any, dialect);
        }
        let doubtful =
            |date| dialect.doubt(text, date).map_or(TEXT, |cause| Shape::Doubtful(Doubt { date, cause }.into()));
        match Moment::parse(text, dialect.date_order) {
            Ok(moment) if moment.short_year || !moment.is_exact() || !time::is_displayable(moment.micros()) => TEXT,
            Ok(Moment { offset: Some(_), .. }) => Shape::Simple(timestamptz()),
            Ok(Moment { time: Some(_), .. }) => Shape::Simple(TIMESTAMP),
            Ok(_) => Shape::Simple(DataType::Date32),
            Err(Unread::Ambiguous { short_year: false }) => doubtful(true),
            Err(_) => doubtful(false),
        }
    }

    fn of_nested(node: Node, declared: &Declared, held: Option<&DataType>, dialect: &Dialect) -> Shape {
        let of = |raw: Value, declared: &Declared, held: Option<&Field>| {
            Shape::of(&declared.read(raw), declared, held.map(Field::data_type), dialect)
        };
        match (node.kind(), held) {
            _ if matches!(held, Some(DataType::Map(..)))
                || (held.is_none() && matches!(declared, Declared::Map(..))) =>
            {
                let Some(entries) = map_entries(node) else { return TEXT };
                let held = if let Some(DataType::Map(entries, _)) = held { entry_fields(entries) } else { None };
                let (mut keys, mut values) = (Shape::Unknown, Shape::Unknown);
                for (key, value) in entries {
                    keys.merge(of(key, declared.element(), held.map(|held| &**held.0)));
                    values.merge(of(value, declared.member("", 0), held.map(|held| &**held.1)));
                }
                Shape::Map(keys.into(), values.into())
            }
            (Kind::Array, _) => {
                let held = if let Some(DataType::List(element)) = held { Some(&**element) } else { None };
                let mut elements = Shape::Unknown;
                node.elements().for_each(|element| elements.merge(of(element.into(), declared.element(), held)));
                Shape::List(elements.into())
            }
            (Kind::Object, _) => {
                let fields = if let Some(DataType::Struct(fields)) = held { &fields[..] } else { &[] };
                let held: HashMap<&str, &Field> =
                    fields.iter().map(|field| (field.name().as_str(), &**field)).collect();
                let shape = Shape::of_members(node.members().enumerate().map(|(place, (name, value))| {
                    (name.to_owned(), of(value.into(), declared.member(name, place), held.get(name).copied()))
                }));
                // An object that repeats a name, or has an empty one, is no struct.
                match &shape {
                    Shape::Struct(members, places) if members.len() > places.len() || places.contains_key("") => TEXT,
                    Shape::Struct(members, _) if members.len() > MAX_MEMBERS.max(fields.len()) => TEXT,
                    _ => shape,
                }
            }
            _ => TEXT,
        }
    }

    /// No further value can change it.
    pub fn is_text(&self) -> bool {
        matches!(self, Shape::Simple(DataType::Utf8))
    }

    /// What a column of this shape has held, if no type was declared for it.
    pub fn guess(&self) -> Guess {
        match self {
            Shape::Unknown => Guess::Nulls,
            Shape::Infinite => Guess::Blanks,
            Shape::Struct(members, _) if members.is_empty() => Guess::Blanks,
            Shape::Number(number) if number.are_bits => Guess::Bits,
            _ => Guess::Values,
        }
    }

    pub fn merge(&mut self, other: Shape) {
        let is_like = |shape: &Shape, doubt: &Doubt| match shape {
            Shape::Doubtful(other) => other.date == doubt.date,
            Shape::Simple(simple) => doubt.date && simple.is_temporal(),
            other => !doubt.date && matches!(other, Shape::Number(_)),
        };
        match (&mut *self, other) {
            (_, Shape::Unknown) => {}
            (Shape::Unknown, other) => *self = other,
            (Shape::Infinite, Shape::Infinite) => {}
            (Shape::Infinite, mut other) => {
                other.merge(Shape::Infinite);
                *self = other;
            }
            (Shape::Simple(DataType::Date32 | DataType::Timestamp(..)) | Shape::Doubtful(_), Shape::Infinite) => {}
            (Shape::Number(_), Shape::Infinite) => self.merge(Shape::of_type(&DataType::Float64)),
            (Shape::Simple(DataType::Boolean), Shape::Number(number)) => *self = number.beside_booleans(),
            (Shape::Number(number), Shape::Simple(DataType::Boolean)) => *self = number.beside_booleans(),
            (Shape::Number(mine), Shape::Number(other)) => {
                // A float holds few integers.
                let mixed = mine.width.min(other.width) < Width::Float && mine.width.max(other.width) == Width::Float;
                mine.width = if mixed { Width::Double } else { mine.width.max(other.width) };
                (mine.whole, mine.scale) = (mine.whole.max(other.whole), mine.scale.max(other.scale));
                mine.beyond_double |= other.beyond_double;
                mine.are_bits &= other.are_bits;
                mine.take_booleans &= other.take_booleans;
            }
            (Shape::Simple(mine), Shape::Simple(other)) => match (&*mine, other) {
                (_, other) if *mine == other => {}
                (&TIMESTAMP, DataType::Date32) | (DataType::Date32, TIMESTAMP) => *mine = TIMESTAMP,
                _ => *self = TEXT,
            },
            (Shape::Doubtful(doubt), other) if is_like(&other, doubt) => {}
            (mine, Shape::Doubtful(doubt)) if is_like(mine, &doubt) => *self = Shape::Doubtful(doubt),
            (Shape::List(mine), Shape::List(other)) => mine.merge(*other),
            (Shape::Map(keys, values), Shape::Map(other_keys, other_values)) => {
                keys.merge(*other_keys);
                values.merge(*other_values);
            }
            (Shape::Struct(members, places), Shape::Struct(others, _)) => {
                for (name, other) in others {
                    let place = *places.entry(name.clone()).or_insert(members.len());
                    match members.get_mut(place) {
                        Some(member) => member.1.merge(other),
                        None => members.push((name, other)),
                    }
                }
                if members.len() > MAX_MEMBERS {
                    *self = TEXT;
                }
            }
            _ => *self = TEXT,
        }
    }

    /// The type for a column of this shape, which must also hold all that its present type `held` does.
    pub fn resolve(&self, held: Option<&DataType>) -> DataType {
        nulls_as_text(&self.resolve_with_nulls(held))
    }

    /// As [`Shape::resolve`], but what has held only nulls has the type `Null`.
    pub fn resolve_with_nulls(&self, held: Option<&DataType>) -> DataType {
        let within =
            |shape: &Shape, held: &Field| held.clone().with_data_type(shape.resolve_with_nulls(Some(held.data_type())));
        match (self, held) {
            (Shape::Unknown, Some(held)) => held.clone(),
            (Shape::List(element), Some(DataType::List(held))) => DataType::List(within(element, held).into()),
            (Shape::Map(keys, values), Some(DataType::Map(entries, sorted)))
                if let Some(held) = entry_fields(entries) =>
            {
                let pair = DataType::Struct(vec![within(keys, held.0), within(values, held.1)].into());
                DataType::Map(Field::clone(entries).with_data_type(pair).into(), *sorted)
            }
            (Shape::Struct(members, places), Some(DataType::Struct(held))) => {
                let shape = |name| places.get(name).map_or(&Shape::Unknown, |&place| &members[place].1);
                let added = members.iter().filter(|member| held.find(&member.0).is_none());
                let added = added.map(|(name, shape)| Field::new(name, shape.resolve_with_nulls(None), true));
                DataType::Struct(held.iter().map(|field| within(shape(field.name()), field)).chain(added).collect())
            }
            (_, Some(held)) => {
                let mut shape = Shape::of_type(held);
                shape.merge(self.clone());
                shape.resolve_with_nulls(None)
            }
            (Shape::Number(number), None) => number.resolve(),
            (Shape::Simple(simple), None) => simple.clone(),
            (Shape::List(element), None) => list_of(element.resolve_with_nulls(None)),
            (Shape::Map(keys, values), None) => map_of(keys.resolve_with_nulls(None), values.resolve_with_nulls(None)),
            // Parquet has no struct without members.
            (Shape::Struct(members, _), None) if !members.is_empty() => DataType::Struct(
                members.iter().map(|(name, shape)| Field::new(name, shape.resolve_with_nulls(None), true)).collect(),
            ),
            (Shape::Unknown, None) => DataType::Null,
            _ => DataType::Utf8,
        }
    }
}

pub(crate) fn nulls_as_text(data_type: &DataType) -> DataType {
    let stored = |leaf: &Field| if leaf.data_type().is_null() { DataType::Utf8 } else { leaf.data_type().clone() };
    map_leaves(&Field::new("", data_type.clone(), true), &stored)
}

impl Number {
    fn beside_booleans(self) -> Shape {
        match self {
            Number { are_bits: true, .. } => Shape::Simple(DataType::Boolean),
            Number { take_booleans: true, .. } => Shape::Number(self),
            _ => TEXT,
        }
    }

    fn resolve(&self) -> DataType {
        match self.width {
            Width::Int => DataType::Int32,
            Width::Long => DataType::Int64,
            Width::Float => DataType::Float32,
            Width::Double if !self.beyond_double => DataType::Float64,
            _ if self.whole + self.scale > 38 => DataType::Utf8,
            _ => DataType::Decimal128((self.whole + self.scale).max(1) as u8, self.scale as i8),
        }
    }
}

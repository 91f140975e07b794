//! The type that a source declares for a column, and how its values are then to be read.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Dialect;
use super::infinity::Infinity;
use super::number::{self, Digits};
use super::time::{self, DAY};
use crate::value::cell::{Value, from_hex};

/// Nanoseconds in the unit of a time that comes as a number.
pub(crate) type Unit = i64;
pub(crate) const MILLIS: Unit = 1_000_000;
pub(crate) const MICROS: Unit = 1000;
pub(crate) const NANOS: Unit = 1;

/// Decimal digits take time quadratic in this to compute. It allows nearly 10,000 of them.
const MAX_DECIMAL_BYTES: usize = 4096;

#[derive(Debug, Clone, Default)]
pub(crate) enum Declared {
    #[default]
    Any,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    /// `packed`: a string holds the unscaled value's bytes, in base64.
    Decimal {
        precision: u32,
        scale: i16,
        packed: bool,
    },
    /// A decimal with its own scale, which Debezium packs. No decimal type holds all of those, so it is kept as text.
    VariableDecimal,
    Text,
    Uuid,
    Binary(Spelling),
    Date,
    Time(Unit),
    Timestamp(Unit),
    Instant,
    List(Box<Declared>),
    Map(Box<Declared>, Box<Declared>),
    Struct(Members),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Spelling {
    Base64,
    Hex,
    Latin1,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Members {
    pub ordered: Vec<(String, Declared)>,
    places: HashMap<String, usize>,
}

impl FromIterator<(String, Declared)> for Members {
    fn from_iter<I: IntoIterator<Item = (String, Declared)>>(members: I) -> Members {
        let ordered = Vec::from_iter(members);
        let places = ordered.iter().enumerate().map(|(place, member)| (member.0.clone(), place)).collect();
        Members { ordered, places }
    }
}

impl Declared {
    /// The type of a struct's member, which is most likely at `place`, or of a map's values.
    #[inline]
    pub fn member(&self, name: &str, place: usize) -> &Declared {
        match self {
            Declared::Struct(members) => match members.ordered.get(place) {
                Some((found, declared)) if found == name => declared,
                _ => members.places.get(name).map_or(&Declared::Any, |&place| &members.ordered[place].1),
            },
            Declared::Map(_, value) => value,
            _ => &Declared::Any,
        }
    }

    /// The type of a list's elements or a map's keys.
    pub fn element(&self) -> &Declared {
        if let Declared::List(element) | Declared::Map(element, _) = self { element } else { &Declared::Any }
    }

    pub fn is_date_or_timestamp(&self) -> bool {
        matches!(self, Declared::Date | Declared::Timestamp(_) | Declared::Instant)
    }

    /// What `raw` stands for. A value that is not of this type stays as it came, and so makes its column text.
    #[inline]
    pub fn read<'a>(&self, raw: Value<'a>) -> Value<'a> {
        if self.leaves_as_is(&raw) { raw } else { self.decode(&raw).unwrap_or(raw) }
    }

    #[inline]
    pub fn leaves_as_is(&self, raw: &Value) -> bool {
        matches!(
            (self, raw),
            (Declared::Any, _)
                | (_, Value::Null)
                | (Declared::Text, Value::Text(_))
                | (Declared::Int | Declared::Long, Value::Integer(_))
        )
    }

    fn decode<'a>(&self, raw: &Value<'a>) -> Option<Value<'a>> {
        let dialect = Dialect::default();
        let count = || match raw {
            Value::Number(digits) => digits.parse::<i64>().ok(),
            _ => raw.to_integer(&dialect),
        };
        Some(match (self, raw) {
            (Declared::Boolean, _) => Value::Boolean(raw.to_boolean()?),
            (Declared::Double, Value::Number(text) | Value::Text(text)) => Value::Float(text.parse().ok()?),
            (Declared::Float, Value::Text(text)) => text.parse::<f64>().ok().map(|_| Value::Number(text.clone()))?,
            (Declared::Decimal { packed: true, scale, .. }, Value::Text(text)) => unpack(text, *scale)?,
            (Declared::Int | Declared::Long | Declared::Decimal { .. }, Value::Text(text)) => {
                Digits::parse(text).map(|_| Value::Number(text.clone()))?
            }
            (Declared::VariableDecimal, Value::Nested(node)) => {
                unpack(node.get_str("value")?, node.get("scale")?.text().parse().ok()?)?
            }
            (Declared::Text, Value::Nested(node)) => Value::Text(node.text().into()),
            (Declared::Uuid, _) => Value::Uuid(raw.to_uuid()?),
            (Declared::Binary(spelling), Value::Text(text)) => Value::Bytes(spelling.decode(text)?.into()),
            // MySQL's zero date is no day of any calendar. Debezium makes it null too.
            (Declared::Date | Declared::Timestamp(_), Value::Text(text)) if text.starts_with("0000-00-00") => {
                Value::Null
            }
            (Declared::Date, Value::Number(_) | Value::Integer(_)) => date(count()?.try_into().ok()?)?,
            (Declared::Time(unit), Value::Number(_) | Value::Integer(_)) => {
                time_of_day(i128::from(count()?) * i128::from(*unit))
            }
            (Declared::Timestamp(unit), Value::Number(_) | Value::Integer(_)) => timestamp(count()?, *unit, false),
            (Declared::Time(_), Value::Text(_)) => Value::Time(raw.to_time()?),
            (Declared::Date, Value::Text(_)) => Value::Date(raw.to_date(&dialect)?),
            (Declared::Timestamp(_), Value::Text(_)) => Value::Timestamp(raw.to_timestamp(&dialect)?),
            (Declared::Instant, Value::Text(_)) => raw.temporal(&dialect)?,
            _ => return None,
        })
    }
}

impl Spelling {
    fn decode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Spelling::Base64 => BASE64_STANDARD.decode(text).ok(),
            Spelling::Hex => from_hex(text),
            Spelling::Latin1 => text.chars().map(|c| u8::try_from(c).ok()).collect(),
        }
    }
}

/// Text where it is infinite, or where the year is beyond what other engines show.
fn date(days: i32) -> Option<Value<'static>> {
    let date = Value::Date(days);
    Some(match Infinity::of_days(days) {
        Some(infinity) => Value::Text(infinity.name().into()),
        None if date.to_timestamp(&Dialect::default()).is_some_and(time::is_displayable) => date,
        None => Value::Text(date.to_text()?.into_owned().into()),
    })
}

/// Text where it is infinite, where microseconds would lose digits, or where the year is beyond what other engines show.
pub(crate) fn timestamp(count: i64, unit: Unit, zoned: bool) -> Value<'static> {
    let nanos = i128::from(count) * i128::from(unit);
    match i64::try_from(nanos / 1000).ok().filter(|&micros| nanos % 1000 == 0 && time::is_displayable(micros)) {
        Some(micros) if zoned => Value::Instant(micros),
        Some(micros) => Value::Timestamp(micros),
        None if let Some(infinity) = Infinity::of_count(count, unit) => Value::Text(infinity.name().into()),
        None => Value::Text(time::timestamp_text(nanos, zoned).into()),
    }
}

pub(crate) fn time_of_day(nanos: i128) -> Value<'static> {
    match nanos % 1000 == 0 && (0..i128::from(DAY)).contains(&(nanos / 1000)) {
        true => Value::Time((nanos / 1000) as i64),
        false => Value::Text(time::clock_text(nanos).into()),
    }
}

fn unpack(base64: &str, scale: i16) -> Option<Value<'static>> {
    let mut buffer = [0; 18];
    match BASE64_STANDARD.decode_slice(base64, &mut buffer) {
        Ok(length) => unpack_decimal(&buffer[..length], scale),
        Err(_) => unpack_decimal(&BASE64_STANDARD.decode(base64).ok()?, scale),
    }
}

/// From the unscaled value in two's complement, with the highest byte first.
#[inline]
pub(crate) fn unpack_decimal(bytes: &[u8], scale: i16) -> Option<Value<'static>> {
    let sign = i128::from(bytes.first()?.cast_signed() >> 7);
    match bytes.len() {
        ..=16 => Some(Value::Decimal(bytes.iter().fold(sign, |sum, &byte| sum << 8 | i128::from(byte)), scale)),
        17..=MAX_DECIMAL_BYTES => Some(Value::Number(number::wide_decimal_text(bytes, scale).into())),
        _ => None,
    }
}

/// A value of a row, as its message has it.
#[derive(Clone)]
pub(crate) struct Cell<'a> {
    pub name: &'a str,
    pub value: Value<'a>,
    pub declared: &'a Declared,
}

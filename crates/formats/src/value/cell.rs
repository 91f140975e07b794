//! One value of an input, before it has a column's type.

use std::borrow::Cow;

use arrow::datatypes::DataType;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use uuid::Uuid;

use crate::error::excerpt;
use crate::text::json::{Kind, Node};
use crate::value::dialect::Dialect;
use crate::value::infinity::Infinity;
use crate::value::number::Digits;
use crate::value::time::{DAY, Moment};
use crate::value::{number, time, types};

#[derive(Clone)]
pub(crate) enum Value<'a> {
    Null,
    Boolean(bool),
    /// Decimal text, or the name of a float that is not finite.
    Number(Cow<'a, str>),
    /// Of a binary format. It means what a number with these digits does.
    Integer(i64),
    Float(f64),
    /// The unscaled value and the scale.
    Decimal(i128, i16),
    Text(Cow<'a, str>),
    /// Text whose type only its look can tell: a CSV field.
    Untyped(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Uuid(Uuid),
    Date(i32),
    Time(i64),
    Timestamp(i64),
    Instant(i64),
    Nested(Node<'a>),
}

impl<'a> From<Node<'a>> for Value<'a> {
    #[inline]
    fn from(node: Node<'a>) -> Value<'a> {
        match node.kind() {
            Kind::Null => Value::Null,
            Kind::True => Value::Boolean(true),
            Kind::False => Value::Boolean(false),
            Kind::Number => Value::Number(node.text().into()),
            Kind::Text => Value::Text(node.text().into()),
            Kind::Array | Kind::Object | Kind::Repeated(_) => Value::Nested(node),
        }
    }
}

impl Value<'_> {
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// Whether it is null to a column that cannot hold text.
    pub fn is_blank(&self) -> bool {
        match self {
            Value::Untyped(text) => text.trim().is_empty() || text.trim().eq_ignore_ascii_case("null"),
            value => value.is_null(),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Value::Text(text) | Value::Untyped(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_bit(&self) -> bool {
        matches!(self, Value::Number(text) | Value::Untyped(text) if matches!(text.trim(), "0" | "1"))
    }

    /// The infinite date or timestamp that it spells.
    pub fn infinity(&self) -> Option<Infinity> {
        Infinity::parse(self.as_str()?)
    }

    pub fn to_boolean(&self) -> Option<bool> {
        const WORDS: [&str; 10] = ["false", "true", "0", "1", "f", "t", "no", "yes", "n", "y"];
        if let Value::Boolean(value) = self {
            return Some(*value);
        }
        let text = self.to_text()?;
        WORDS.iter().position(|word| word.eq_ignore_ascii_case(text.trim())).map(|index| index % 2 == 1)
    }

    fn digits(&self, dialect: &Dialect) -> Option<Cow<'_, str>> {
        match self {
            Value::Number(_) | Value::Integer(_) | Value::Float(_) | Value::Decimal(..) => self.to_text(),
            Value::Untyped(text) => dialect.number(text),
            Value::Text(text) => Dialect { mark: dialect.mark.filter(|_| text.contains(',')), ..*dialect }.number(text),
            // MySQL's BOOLEAN is a number in snapshots and a boolean in the stream.
            Value::Boolean(value) if dialect.connector => Some(if *value { "1" } else { "0" }.into()),
            _ => None,
        }
    }

    #[inline]
    pub fn to_integer(&self, dialect: &Dialect) -> Option<i64> {
        match self {
            Value::Integer(value) => Some(*value),
            Value::Number(text) if let Ok(value) = text.parse() => Some(value),
            Value::Untyped(text)
                if !text.starts_with(['0', '-', '+'])
                    && let Ok(value) = text.parse() =>
            {
                Some(value)
            }
            Value::Float(value) => Some(*value as i64).filter(|&whole| whole as f64 == *value && whole != i64::MAX),
            _ => self.to_decimal(38, 0, dialect)?.try_into().ok(),
        }
    }

    pub fn to_decimal(&self, precision: u8, scale: i8, dialect: &Dialect) -> Option<i128> {
        let value = match self {
            Value::Decimal(value, from) => number::rescale(*value, i64::from(scale) - i64::from(*from))?,
            Value::Text(text) | Value::Number(text) if let Some(value) = number::simple(text, scale) => value,
            _ => Digits::parse(&self.digits(dialect)?)?.scaled(scale)?,
        };
        (value.unsigned_abs() < 10u128.checked_pow(precision.into())?).then_some(value)
    }

    pub fn to_double(&self, dialect: &Dialect) -> Option<f64> {
        if let Value::Float(value) = self {
            return Some(*value);
        }
        // Of words, floats parse only NaN and the infinities.
        let word = || self.as_str().map(str::trim).filter(|text| text.ends_with(char::is_alphabetic)).map(Cow::from);
        let text = self.digits(dialect).or_else(word)?;
        let value = text.parse().ok()?;
        Digits::parse(&text).is_none_or(|digits| digits.denotes(value)).then_some(value)
    }

    /// Takes both spellings of a float: its own, 3.14, and its double's, 3.140000104904175.
    pub fn to_float(&self, dialect: &Dialect) -> Option<f32> {
        let double = self.to_double(dialect)?;
        if f64::from(double as f32) == double || double.is_nan() {
            return Some(double as f32);
        }
        let text = self.digits(dialect)?;
        let float: f32 = text.parse().ok()?;
        Digits::parse(&text)?.denotes_single(float).then_some(float)
    }

    #[inline]
    pub fn to_text(&self) -> Option<Cow<'_, str>> {
        let nanos = |micros: &i64| i128::from(*micros) * 1000;
        Some(match self {
            Value::Text(text) | Value::Untyped(text) | Value::Number(text) => Cow::Borrowed(text),
            Value::Null => return None,
            Value::Nested(node) => node.text().into(),
            Value::Boolean(value) => if *value { "true" } else { "false" }.into(),
            Value::Integer(value) => value.to_string().into(),
            Value::Float(value) => format!("{value:?}").into(),
            Value::Decimal(value, scale) => {
                number::decimal_text(*value < 0, &value.unsigned_abs().to_string(), *scale).into()
            }
            Value::Bytes(bytes) => str::from_utf8(bytes).ok().filter(|text| is_legible(text))?.into(),
            Value::Uuid(uuid) => uuid.to_string().into(),
            Value::Date(days) => {
                let midnight = time::timestamp_text(i128::from(*days) * nanos(&DAY), false);
                midnight.trim_end_matches("T00:00:00").to_owned().into()
            }
            Value::Time(micros) => time::clock_text(nanos(micros)).into(),
            Value::Timestamp(micros) => time::timestamp_text(nanos(micros), false).into(),
            Value::Instant(micros) => time::timestamp_text(nanos(micros), true).into(),
        })
    }

    pub fn to_bytes(&self, dialect: &Dialect) -> Option<Cow<'_, [u8]>> {
        match self {
            Value::Bytes(bytes) => Some(Cow::Borrowed(bytes)),
            Value::Uuid(uuid) => Some(uuid.as_bytes().into()),
            _ if dialect.connector => BASE64_STANDARD.decode(self.as_str()?).ok().map(Cow::Owned),
            _ => from_hex(self.as_str()?).map(Cow::Owned),
        }
    }

    pub fn to_uuid(&self) -> Option<Uuid> {
        match self {
            Value::Uuid(uuid) => Some(*uuid),
            Value::Bytes(bytes) => Uuid::from_slice(bytes).ok(),
            _ => Uuid::try_parse(self.as_str()?.trim()).ok(),
        }
    }

    /// A date, timestamp or instant, whether it is one already or spells one.
    pub fn temporal(&self, dialect: &Dialect) -> Option<Value<'static>> {
        let moment = match *self {
            Value::Date(days) => return Some(Value::Date(days)),
            Value::Timestamp(micros) => return Some(Value::Timestamp(micros)),
            Value::Instant(micros) => return Some(Value::Instant(micros)),
            // A connector's number counts from 1970, in a unit that only its schema tells.
            Value::Number(_) | Value::Integer(_) if dialect.connector => return None,
            _ => {
                let text = self.to_text()?;
                Moment::parse(&text, dialect.date_order).ok().or_else(|| time::compact(&text))?
            }
        };
        moment.is_exact().then(|| match moment {
            Moment { offset: Some(_), .. } => Value::Instant(moment.micros()),
            Moment { time: Some(_), .. } => Value::Timestamp(moment.micros()),
            _ => Value::Date(moment.date.to_epoch_days()),
        })
    }

    pub fn to_date(&self, dialect: &Dialect) -> Option<i32> {
        let local = match self {
            Value::Date(days) => return Some(*days),
            Value::Number(days) if dialect.connector && days.len() < 8 => return days.parse().ok(),
            Value::Integer(days @ -999_999..=9_999_999) if dialect.connector => return Some(*days as i32),
            _ => self.to_timestamp(dialect)?,
        };
        (local % DAY == 0).then_some((local / DAY) as i32)
    }

    pub fn to_time(&self) -> Option<i64> {
        if let Value::Time(micros) = self { Some(*micros) } else { time::parse_clock(self.as_str()?) }
    }

    pub fn to_timestamp(&self, dialect: &Dialect) -> Option<i64> {
        match self.temporal(dialect)? {
            Value::Date(days) => i64::from(days).checked_mul(DAY),
            Value::Timestamp(micros) => Some(micros),
            Value::Instant(micros) => time::wall_clock(micros, dialect.zone),
            _ => None,
        }
    }

    pub fn to_instant(&self, dialect: &Dialect) -> Option<i64> {
        match self.temporal(dialect)? {
            Value::Date(days) => time::start_of_day(days, dialect.zone),
            Value::Timestamp(micros) => time::localize(micros, dialect.zone),
            Value::Instant(micros) => Some(micros),
            _ => None,
        }
    }

    /// The value as a message shows it.
    pub fn quoted(&self) -> String {
        match self {
            Value::Text(text) | Value::Untyped(text) => format!("\"{}\"", excerpt(text)),
            Value::Bytes(bytes) => excerpt(&format!("0x{}", hex::encode(&bytes[..bytes.len().min(40)]))),
            _ => excerpt(&self.to_text().unwrap_or("null".into())),
        }
    }

    /// The option that would make this value fit `wanted`. No change of the column's type is called for then.
    pub fn doubt(&self, wanted: &DataType, dialect: &Dialect) -> Option<String> {
        let text = self.as_str().filter(|_| wanted.is_temporal() || wanted.is_numeric())?;
        let skipped = || match wanted {
            DataType::Timestamp(_, Some(_)) => {
                Moment::parse(text, dialect.date_order).ok()?.instant(dialect.zone).err()
            }
            _ => None,
        };
        dialect.doubt(text, wanted.is_temporal()).or_else(skipped)
    }

    pub fn misfit(&self, wanted: &DataType, dialect: &Dialect) -> String {
        self.doubt(wanted, dialect).unwrap_or_else(|| {
            let name = types::type_name(wanted);
            let padded = wanted.is_numeric() && self.as_str().is_some_and(number::is_padded);
            let why = if padded { ", which would drop its leading zeros" } else { "" };
            format!("value {} is not {} {name}{why}", self.quoted(), if name == "int" { "an" } else { "a" })
        })
    }
}

/// Bytes that happen to be UTF-8 are not text for all that.
fn is_legible(text: &str) -> bool {
    !text.contains(|character: char| character.is_control() && !character.is_whitespace())
}

pub(crate) fn from_hex(text: &str) -> Option<Vec<u8>> {
    hex::decode(["0x", "0X", "\\x"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text)).ok()
}

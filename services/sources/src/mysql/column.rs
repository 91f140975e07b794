//! A table's columns, and their values as Arrow arrays.
//!
//! The binlog's values are first put as a query would give them. So there is one conversion, and a row that did not
//! change is the same from snapshot and binlog.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, FixedSizeBinaryArray, LargeBinaryArray, NullArray, PrimitiveArray, StringArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};
use chrono::{NaiveDate, NaiveDateTime};
use mysql_async::Value;

use super::charset::Charset;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Shape {
    pub table: String,
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Column {
    pub name: String,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Int,
    Long,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    Text(Charset),
    Binary,
    Uuid,
    Dated(Dated),
    DatedText(Dated),
    /// A span of up to 838 hours either way, so it is kept as text, with this many digits of a second.
    Time(u8),
    /// Its values can be passed over, but not read.
    Unsupported,
}

/// With the number of digits of a second.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Dated {
    Date,
    DateTime(u8),
    /// In UTC.
    Timestamp(u8),
}

impl Kind {
    pub fn integer(bits: usize, unsigned: bool) -> Kind {
        match bits + usize::from(unsigned) {
            ..=32 => Kind::Int,
            33..=64 => Kind::Long,
            _ => Kind::Decimal { precision: 20, scale: 0 },
        }
    }

    /// Bytes, or text in the character set of this name.
    pub fn string(charset: &str) -> Kind {
        if charset == "binary" { Kind::Binary } else { Charset::named(charset).map_or(Kind::Unsupported, Kind::Text) }
    }

    pub fn data_type(self) -> DataType {
        match self {
            Kind::Int => DataType::Int32,
            Kind::Long => DataType::Int64,
            Kind::Decimal { precision: precision @ ..=38, scale } => {
                DataType::Decimal128(precision, scale.cast_signed())
            }
            Kind::Float => DataType::Float32,
            Kind::Double => DataType::Float64,
            Kind::Decimal { .. } | Kind::Text(_) | Kind::DatedText(_) | Kind::Time(_) => DataType::Utf8,
            Kind::Binary => DataType::LargeBinary,
            Kind::Uuid => DataType::FixedSizeBinary(16),
            Kind::Dated(Dated::Date) => DataType::Date32,
            Kind::Dated(Dated::DateTime(_)) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Kind::Dated(Dated::Timestamp(_)) => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Kind::Unsupported => DataType::Null,
        }
    }

    /// A value that cannot be read is null. `report` gets its row and the cause, which does not quote it.
    pub fn array<'v>(self, values: impl Iterator<Item = &'v Value>, report: &mut dyn FnMut(usize, String)) -> ArrayRef {
        let cells = Cells { values, report, data_type: self.data_type() };
        match self {
            Kind::Int => cells.primitives::<Int32Type>(|value| integer(value).map(Some)),
            Kind::Long => cells.primitives::<Int64Type>(|value| integer(value).map(Some)),
            Kind::Decimal { precision: ..=38, scale } => {
                cells.primitives::<Decimal128Type>(|value| unscaled(value, scale).map(Some))
            }
            Kind::Decimal { .. } => cells.texts(|value| Ok(without_padding(&Charset::UTF8.decode(bytes(value)?)?))),
            Kind::Float => cells.primitives::<Float32Type>(|value| match value {
                Value::Float(number) => Ok(Some(*number)),
                _ => Err(unexpected()),
            }),
            Kind::Double => cells.primitives::<Float64Type>(|value| match value {
                Value::Double(number) => Ok(Some(*number)),
                _ => Err(unexpected()),
            }),
            Kind::Text(charset) => cells.texts(|value| charset.decode(bytes(value)?)),
            Kind::Binary => Arc::new(LargeBinaryArray::from_iter(cells.read(|value| bytes(value).map(Some)))),
            Kind::Uuid => cells.uuids(),
            Kind::Dated(Dated::Date) => cells.primitives::<Date32Type>(|value| {
                Ok(calendar(value)?.map(|time| Date32Type::from_naive_date(time.date())))
            }),
            Kind::Dated(_) => cells.primitives::<TimestampMicrosecondType>(|value| {
                Ok(calendar(value)?.map(|time| time.and_utc().timestamp_micros()))
            }),
            Kind::DatedText(dated) => cells.texts(|value| date_text(value, dated)),
            Kind::Time(digits) => cells.texts(|value| time_text(value, digits)),
            Kind::Unsupported => Arc::new(NullArray::new(cells.values.count())),
        }
    }
}

/// One column's values, on their way into an array.
struct Cells<'r, I> {
    values: I,
    report: &'r mut dyn FnMut(usize, String),
    data_type: DataType,
}

impl<'v, I: Iterator<Item = &'v Value>> Cells<'_, I> {
    fn read<T>(self, read: impl Fn(&'v Value) -> Result<Option<T>, String>) -> impl Iterator<Item = Option<T>> {
        self.values.enumerate().map(move |(row, value)| match value {
            Value::NULL => None,
            value => read(value).map_err(|cause| (self.report)(row, cause)).ok()?,
        })
    }

    fn primitives<T: ArrowPrimitiveType>(
        self,
        read: impl Fn(&'v Value) -> Result<Option<T::Native>, String>,
    ) -> ArrayRef {
        let data_type = self.data_type.clone();
        Arc::new(PrimitiveArray::<T>::from_iter(self.read(read)).with_data_type(data_type))
    }

    fn texts<T: AsRef<str>>(self, read: impl Fn(&'v Value) -> Result<T, String>) -> ArrayRef {
        Arc::new(StringArray::from_iter(self.read(|value| read(value).map(Some))))
    }

    /// MariaDB keeps some versions' groups in another order, but logs and casts all in the order of their text.
    fn uuids(self) -> ArrayRef {
        let uuid = |value| <[u8; 16]>::try_from(bytes(value)?).map(Some).map_err(|_| unexpected());
        let all = Vec::from_iter(self.read(uuid));
        let values = Vec::from_iter(all.iter().flat_map(|uuid| uuid.unwrap_or_default()));
        let nulls = NullBuffer::from_iter(all.iter().map(Option::is_some));
        Arc::new(FixedSizeBinaryArray::new(16, values.into(), Some(nulls)))
    }
}

fn unexpected() -> String {
    "a value is not of the column's type".to_owned()
}

fn bytes(value: &Value) -> Result<&[u8], String> {
    if let Value::Bytes(bytes) = value { Ok(bytes) } else { Err(unexpected()) }
}

fn integer<T: TryFrom<i64> + TryFrom<u64>>(value: &Value) -> Result<T, String> {
    match *value {
        Value::Int(number) => T::try_from(number).ok(),
        Value::UInt(number) => T::try_from(number).ok(),
        _ => None,
    }
    .ok_or_else(unexpected)
}

fn unscaled(value: &Value, scale: u8) -> Result<i128, String> {
    let Value::Bytes(text) = value else { return integer(value) };
    let text = Charset::UTF8.decode(text)?;
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let number = [whole, fraction].concat().parse().ok();
    number.filter(|_| fraction.len() == usize::from(scale)).ok_or_else(unexpected)
}

/// A decimal without the zeros that the binlog, or ZEROFILL, puts before it.
pub(super) fn without_padding(decimal: &str) -> String {
    let (sign, digits) = decimal.strip_prefix('-').map_or(("", decimal), |digits| ("-", digits));
    let digits = digits.trim_start_matches('0');
    [sign, if digits.is_empty() || digits.starts_with('.') { "0" } else { "" }, digits].concat()
}

/// None for the zero date, which stands for no date.
fn calendar(value: &Value) -> Result<Option<NaiveDateTime>, String> {
    let Value::Date(year, month, day, hour, minute, second, micros) = *value else { return Err(unexpected()) };
    if *value == Value::Date(0, 0, 0, 0, 0, 0, 0) {
        return Ok(None);
    }
    let date = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into()).filter(|_| year > 0);
    match date.and_then(|date| date.and_hms_micro_opt(hour.into(), minute.into(), second.into(), micros)) {
        None => Err("a date is not in the calendar; list the column under text-dates".to_owned()),
        time => Ok(time),
    }
}

pub(super) fn date_text(value: &Value, dated: Dated) -> Result<String, String> {
    let Value::Date(year, month, day, hour, minute, second, micros) = *value else { return Err(unexpected()) };
    let date = format!("{year:04}-{month:02}-{day:02}");
    Ok(match dated {
        Dated::Date => date,
        Dated::DateTime(digits) | Dated::Timestamp(digits) => {
            format!("{date} {}", clock_text(hour.into(), minute, second, micros, digits))
        }
    })
}

pub(super) fn time_text(value: &Value, digits: u8) -> Result<String, String> {
    let Value::Time(negative, days, hours, minute, second, micros) = *value else { return Err(unexpected()) };
    let clock = clock_text(u64::from(days) * 24 + u64::from(hours), minute, second, micros, digits);
    Ok(if negative { format!("-{clock}") } else { clock })
}

fn clock_text(hours: u64, minute: u8, second: u8, micros: u32, digits: u8) -> String {
    let mut text = format!("{hours:02}:{minute:02}:{second:02}.{micros:06}");
    text.truncate(text.len() - if digits == 0 { 7 } else { 6_usize.saturating_sub(digits.into()) });
    text
}

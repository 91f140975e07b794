//! Where a constant falls among the values of a type. None is rounded to fit: 1.5 lies between two integers, and noon
//! between two dates.

use arrow::datatypes::{DataType, Field, TimeUnit};
use chrono::{DateTime, NaiveDateTime, TimeZone};
use chrono_tz::Tz;
use datafusion::common::ScalarValue;
use ziplake_formats::{parse_time, parse_values};

use super::digits::Digits;

pub(super) const DAY: i64 = 86_400_000_000;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Place {
    At(ScalarValue),
    /// Above this value, and below the next.
    Above(ScalarValue),
    /// Below this value, and above the one before.
    Below(ScalarValue),
}

/// Floats of either width are placed among the doubles. Gives None where DataFusion's own rules are right.
pub(crate) fn place(constant: &ScalarValue, among: &DataType, zone: Tz) -> Result<Option<Place>, String> {
    use DataType::{Boolean, Date32, Timestamp};
    use TimeUnit::Microsecond;
    if constant.is_null() {
        return Ok(None);
    }
    let is_number = constant.data_type().is_numeric();
    let text = constant.try_as_str().flatten();
    Ok(match among {
        _ if among.is_numeric() && (is_number || text.is_some()) => {
            let written = text.map_or_else(|| digits_of(constant), |text| Ok(text.trim().to_owned()))?;
            match Digits::parse(&written) {
                _ if among.is_floating() => Some(Place::At(float(&written, among, zone)?)),
                Some(digits) => exact_number(&digits, among),
                None if is_number => beyond(written.starts_with('-'), among),
                None => Some(Place::At(read(&written, among, zone)?)),
            }
        }
        Date32 | Timestamp(Microsecond, _) => match text {
            // Without the zone, so that a time that the table's clocks skip is still a value of such a column.
            Some(text) if *among == Timestamp(Microsecond, None) => Some(Place::At(read(text, among, zone)?)),
            Some(text) if *among == Date32 && !text.contains(':') => Some(Place::At(read(text, among, zone)?)),
            _ if is_number => return Err("dates and times go in single quotes".to_owned()),
            _ => Moment::of(constant, zone)?.map(|moment| moment.place(among, zone)).transpose()?,
        },
        Boolean if is_number => match digits_of(constant)?.as_str() {
            bit @ ("0" | "1") => Some(Place::At((bit == "1").into())),
            _ => return Err("the number is neither 0 nor 1".to_owned()),
        },
        _ if among.is_string() && is_number => {
            return Err("text goes in single quotes; if the column holds numbers, cast it with ::numeric".to_owned());
        }
        Boolean | DataType::Time64(Microsecond) | DataType::LargeBinary | DataType::FixedSizeBinary(16) => {
            text.map(|text| read(text, among, zone).map(Place::At)).transpose()?
        }
        _ => None,
    })
}

/// Text as a value of a type, as an input's is read.
pub(crate) fn read(text: &str, data_type: &DataType, zone: Tz) -> Result<ScalarValue, String> {
    let stored = match data_type {
        DataType::Timestamp(_, Some(_)) => ziplake_history::event::timestamptz(),
        other => other.clone(),
    };
    let values = parse_values(&[Some(text)], &Field::new("", stored, true), zone)?;
    let value = ScalarValue::try_from_array(&values, 0).and_then(|value| value.cast_to(data_type));
    value.ok().filter(|value| !value.is_null()).ok_or_else(|| format!("{text:?} is not a valid value of that type"))
}

pub(super) fn digits_of(number: &ScalarValue) -> Result<String, String> {
    match number {
        ScalarValue::Decimal128(Some(unscaled), _, scale) => Ok(format!("{unscaled}e{}", -i32::from(*scale))),
        ScalarValue::Int64(Some(value)) => Ok(value.to_string()),
        _ => number.cast_to(&DataType::Utf8).map(|text| text.to_string()).map_err(|error| error.to_string()),
    }
}

/// The nearest float is meant: whoever stored 0.1 expects `= 0.1` to find it.
fn float(written: &str, among: &DataType, zone: Tz) -> Result<ScalarValue, String> {
    let single = written.parse::<f32>().ok().filter(|single| *among == DataType::Float32 && single.is_finite());
    match single.map(f64::from).or_else(|| written.parse().ok()) {
        // Too large for a double, and yet less than infinity.
        Some(nearest) if nearest.is_infinite() && Digits::parse(written).is_some() => {
            Ok(f64::MAX.copysign(nearest).into())
        }
        Some(nearest) => Ok(super::floats::canonical(nearest).into()),
        None => read(written, &DataType::Float64, zone),
    }
}

fn exact_number(digits: &Digits, among: &DataType) -> Option<Place> {
    let scale = if let DataType::Decimal128(_, scale) = among { *scale } else { 0 };
    let Some((floor, is_exact)) = digits.floor(scale) else { return beyond(digits.negative, among) };
    let value = match among {
        DataType::Decimal128(precision, _) if floor.unsigned_abs() < 10_u128.pow((*precision).into()) => {
            Some(ScalarValue::Decimal128(Some(floor), *precision, scale))
        }
        DataType::Decimal128(..) => None,
        _ if among.is_integer() => ScalarValue::Decimal128(Some(floor), 38, 0).cast_to(among).ok(),
        _ => return None,
    };
    match value {
        Some(value) => Some(if is_exact { Place::At(value) } else { Place::Above(value) }),
        None => beyond(digits.negative, among),
    }
}

fn beyond(is_below: bool, among: &DataType) -> Option<Place> {
    if is_below { ScalarValue::min(among).map(Place::Below) } else { ScalarValue::max(among).map(Place::Above) }
}

/// In microseconds since 1970.
#[derive(Clone, Copy)]
pub(super) enum Moment {
    Instant(i64),
    /// What a clock on the wall shows, in no zone.
    Local(i64),
}

impl Moment {
    pub fn of(constant: &ScalarValue, zone: Tz) -> Result<Option<Moment>, String> {
        if let Some(Some(text)) = constant.try_as_str() {
            return parse_time(text, zone).map(|instant| Some(Moment::Instant(instant)));
        }
        let micros = |zone| match constant.cast_to(&DataType::Timestamp(TimeUnit::Microsecond, zone)) {
            Ok(ScalarValue::TimestampMicrosecond(micros, _)) => micros,
            _ => None,
        };
        Ok(match constant.data_type() {
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(_, None) => micros(None).map(Moment::Local),
            DataType::Timestamp(_, label) => micros(label).map(Moment::Instant),
            _ => None,
        })
    }

    pub fn instant(self, zone: Tz) -> Result<i64, String> {
        match self {
            Moment::Instant(instant) => Ok(instant),
            Moment::Local(local) => {
                // Where the clocks skip a midnight, that day starts an hour later.
                let read = |local| parse_time(&calendar(local)?.format("%Y-%m-%d %H:%M:%S%.6f").to_string(), zone);
                read(local).or_else(|why| if local % DAY == 0 { read(local + DAY / 24) } else { Err(why) })
            }
        }
    }

    pub fn local(self, zone: Tz) -> Result<i64, String> {
        match self {
            Moment::Local(local) => Ok(local),
            Moment::Instant(instant) => {
                Ok(zone.from_utc_datetime(&calendar(instant)?).naive_local().and_utc().timestamp_micros())
            }
        }
    }

    fn place(self, among: &DataType, zone: Tz) -> Result<Place, String> {
        Ok(match among {
            DataType::Timestamp(_, None) => Place::At(ScalarValue::TimestampMicrosecond(Some(self.local(zone)?), None)),
            DataType::Timestamp(_, label) => {
                Place::At(ScalarValue::TimestampMicrosecond(Some(self.instant(zone)?), label.clone()))
            }
            _ => {
                let local = self.local(zone)?;
                let day = ScalarValue::Date32(Some(local.div_euclid(DAY) as i32));
                if local % DAY == 0 { Place::At(day) } else { Place::Above(day) }
            }
        })
    }
}

/// Up to some 100,000 years from now, so that no offset can take it out of range.
fn calendar(micros: i64) -> Result<NaiveDateTime, String> {
    let time = DateTime::from_timestamp_micros(micros).filter(|_| micros.unsigned_abs() < 1 << 62);
    time.map(|time| time.naive_utc()).ok_or_else(|| "a time is out of range".to_owned())
}

//! Reads a statement's parameters. Most text is handed on as it is, for the session to read as it does a literal.

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use bytes::{Buf, Bytes};
use ziplake_sql::{PgType, ScalarValue, array_elements};

use super::fault::{DATA_EXCEPTION, Fault, PROTOCOL_VIOLATION};
use super::times::{EPOCH_DAYS, EPOCH_MICROS};
use super::{layout, numeric};

/// The type that a client declares. None leaves it to the parameter's place in the query.
pub(super) fn data_type(oid: u32) -> Option<DataType> {
    let list = || PgType::in_array(oid).map(|element| DataType::new_list(element_type(element), true));
    PgType::with_oid(oid).map(PgType::data_type).or_else(list)
}

/// Decimals stay text in a list, where no one scale would fit them all.
fn element_type(element: &PgType) -> DataType {
    if *element == PgType::NUMERIC { DataType::Utf8 } else { element.data_type() }
}

/// The type in which a parameter is sent.
pub(super) fn oid(declared: Option<u32>, data_type: &DataType) -> u32 {
    match (declared, data_type) {
        // 705 is PostgreSQL's `unknown`.
        (Some(oid), _) if !matches!(oid, 0 | 705) => oid,
        (_, DataType::List(element)) => PgType::of(element.data_type()).array_oid,
        _ => PgType::of(data_type).oid,
    }
}

pub(super) fn values(
    given: &[Option<Bytes>],
    oids: &[u32],
    is_binary: impl Fn(usize) -> bool,
) -> Result<Vec<ScalarValue>, Fault> {
    if given.len() != oids.len() {
        let message = format!("the statement has {} parameters, and got {} values", oids.len(), given.len());
        return Err(Fault::new(PROTOCOL_VIOLATION, message));
    }
    let read = |(at, (bytes, &oid)): (usize, (&Option<Bytes>, &u32))| {
        let Some(bytes) = bytes else { return Ok(ScalarValue::Null) };
        let value = match (PgType::in_array(oid), is_binary(at)) {
            (Some(element), true) => binary_array(element, bytes),
            (Some(element), false) => text_array(element, bytes),
            (None, true) => PgType::with_oid(oid).and_then(|known| binary(known, bytes)),
            (None, false) => text(PgType::with_oid(oid).unwrap_or(&PgType::TEXT), bytes),
        };
        value.ok_or_else(|| Fault::new(DATA_EXCEPTION, format!("parameter ${} cannot be read as type {oid}", at + 1)))
    };
    given.iter().zip(oids).enumerate().map(read).collect()
}

fn text(pg_type: &PgType, bytes: &[u8]) -> Option<ScalarValue> {
    let text = str::from_utf8(bytes).ok()?;
    match *pg_type {
        PgType::BYTEA => Some(ScalarValue::LargeBinary(Some(hex::decode(text.strip_prefix("\\x")?).ok()?))),
        PgType::BOOL => ScalarValue::from(text).cast_to(&DataType::Boolean).ok(),
        PgType::INTERVAL => ScalarValue::from(in_units(text).trim()).cast_to(&pg_type.data_type()).ok(),
        PgType::DATE | PgType::TIME | PgType::TIMESTAMP => Some(without_offset(text).into()),
        _ => Some(text.into()),
    }
}

/// JDBC adds its zone's offset to every date and time, and PostgreSQL passes over it where the type has no zone.
fn without_offset(text: &str) -> &str {
    let is_offset = |offset: &str| offset.chars().all(|character| character.is_ascii_digit() || character == ':');
    match text.rsplit_once(['+', '-']) {
        Some((time, offset)) if is_offset(offset) && (time.contains(':') || time.ends_with(' ')) => time.trim_end(),
        _ => text,
    }
}

/// Spells out the clock at the end of an interval such as `1 day -02:03:04.5`, which Arrow does not read.
fn in_units(interval: &str) -> String {
    let (days, clock) = interval.rsplit_once(' ').unwrap_or(("", interval));
    let sign = if clock.starts_with('-') { "-" } else { "" };
    match clock.trim_start_matches(['+', '-']).split(':').collect::<Vec<_>>()[..] {
        [hours, minutes, seconds] => {
            format!("{days} {sign}{hours} hours {sign}{minutes} minutes {sign}{seconds} seconds")
        }
        [hours, minutes] => format!("{days} {sign}{hours} hours {sign}{minutes} minutes"),
        _ => interval.to_owned(),
    }
}

fn binary(pg_type: &PgType, mut bytes: &[u8]) -> Option<ScalarValue> {
    let (int4, int8) = (bytes.try_into().map(i32::from_be_bytes).ok(), bytes.try_into().map(i64::from_be_bytes).ok());
    Some(match *pg_type {
        PgType::BOOL => (u8::from_be_bytes(bytes.try_into().ok()?) != 0).into(),
        PgType::INT2 => i64::from(i16::from_be_bytes(bytes.try_into().ok()?)).into(),
        PgType::INT4 => i64::from(int4?).into(),
        PgType::OID => i64::from(int4?.cast_unsigned()).into(),
        PgType::INT8 => int8?.into(),
        PgType::FLOAT4 => f32::from_be_bytes(bytes.try_into().ok()?).into(),
        PgType::FLOAT8 => f64::from_be_bytes(bytes.try_into().ok()?).into(),
        PgType::NUMERIC => numeric::read(bytes)?.into(),
        PgType::BYTEA => ScalarValue::LargeBinary(Some(bytes.to_vec())),
        PgType::UUID => ScalarValue::FixedSizeBinary(16, Some(<[u8; 16]>::try_from(bytes).ok()?.to_vec())),
        PgType::DATE => ScalarValue::Date32(Some(int4?.saturating_add(EPOCH_DAYS))),
        PgType::TIME => ScalarValue::Time64Microsecond(Some(int8?)),
        PgType::TIMESTAMP | PgType::TIMESTAMPTZ => {
            let DataType::Timestamp(_, zone) = pg_type.data_type() else { return None };
            ScalarValue::TimestampMicrosecond(Some(int8?.saturating_add(EPOCH_MICROS)), zone)
        }
        PgType::INTERVAL if bytes.len() == 16 => {
            let (micros, days, months) = (bytes.get_i64(), bytes.get_i32(), bytes.get_i32());
            ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(months, days, micros.checked_mul(1000)?)))
        }
        PgType::INTERVAL => return None,
        _ => str::from_utf8(bytes).ok()?.into(),
    })
}

fn text_array(element: &PgType, bytes: &[u8]) -> Option<ScalarValue> {
    let read = |given: Option<String>| match given {
        None => Some(ScalarValue::Null),
        Some(uuid) if *element == PgType::UUID => binary(element, uuid::Uuid::try_parse(&uuid).ok()?.as_bytes()),
        Some(other) => text(element, other.as_bytes()),
    };
    // Only the session knows the zone of a time without an offset.
    let element = if *element == PgType::TIMESTAMPTZ { &PgType::TEXT } else { element };
    list(element, array_elements(str::from_utf8(bytes).ok()?)?.into_iter().map(read))
}

fn binary_array(element: &PgType, mut bytes: &[u8]) -> Option<ScalarValue> {
    // After the count of dimensions come a flag and the elements' type, and after a dimension's length its first index.
    let count = match bytes.split_off(..12)?.get_i32() {
        0 => 0,
        1 => bytes.split_off(..8)?.get_u32(),
        _ => return None,
    };
    let next = |_| layout::value(&mut bytes)?.map_or(Some(ScalarValue::Null), |value| binary(element, value));
    list(element, (0..count).map(next))
}

fn list(element: &PgType, values: impl Iterator<Item = Option<ScalarValue>>) -> Option<ScalarValue> {
    let data_type = element_type(element);
    let values: Vec<_> = values.map(|value| value?.cast_to(&data_type).ok()).collect::<Option<_>>()?;
    Some(ScalarValue::List(ScalarValue::new_list_nullable(&values, &data_type)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz_seeds::{check_damaged, seeds};

    /// A seed is a format code of one byte, an OID of two, and a value.
    fn read(mut seed: &[u8]) -> Option<Vec<ScalarValue>> {
        let (format, oid) = (seed.try_get_u8().ok()?, seed.try_get_u16().ok()?);
        values(&[Some(Bytes::copy_from_slice(seed))], &[oid.into()], |_| format == 1).ok()
    }

    #[test]
    fn damaged_seeds_cause_no_panic() {
        for (name, seed) in seeds("wire_parameters") {
            assert!(read(&seed).is_some(), "{name}");
        }
        check_damaged("wire_parameters", read);
    }
}

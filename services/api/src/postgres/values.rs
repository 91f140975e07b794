//! Writes a result's values in PostgreSQL's text and binary formats, each in the type that `PgType::of` gives.

use std::fmt::{Display, LowerExp, Write};

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, DurationMicrosecondType, Float32Type, Float64Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, IntervalUnit, Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::{BufMut, BytesMut};
use chrono::DateTime;
use chrono_tz::Tz;
use ziplake_sql::PgType;

use super::fault::{DATA_EXCEPTION, Fault};
use super::numeric;
use super::times::{self, DAY, EPOCH_DAYS, EPOCH_MICROS, Interval};

/// Writes the value of a row, which is not null. None if the format cannot hold it.
pub(super) type Writer<'a> = Box<dyn Fn(usize, &mut BytesMut) -> Option<()> + 'a>;

pub(super) fn out_of_range(data_type: &DataType) -> Fault {
    Fault::new(DATA_EXCEPTION, format!("a value of {data_type} cannot be sent as {}", PgType::of(data_type).sql_name))
}

pub(super) fn writer(column: &ArrayRef, is_binary: bool, zone: Tz) -> Result<Writer<'_>, Fault> {
    let writer = match *PgType::of(column.data_type()) {
        PgType::BYTEA | PgType::UUID => Some(bytes_writer(column, is_binary)?),
        PgType::INTERVAL => interval_writer(column, is_binary)?,
        PgType::NUMERIC => {
            let decimals = ArrayFormatter::try_new(column, &const { FormatOptions::new() })?;
            boxed(move |row, out| match is_binary {
                true => numeric::write(&decimals.value(row).try_to_string().ok()?, out),
                false => decimals.value(row).write(out).ok(),
            })
        }
        // The two formats of these are the same.
        PgType::TEXT if let Some(texts) = column.as_string_opt::<i32>() => boxed(|row, out| put(texts.value(row), out)),
        PgType::TEXT | PgType::JSON => {
            let texts = ziplake_engine::format_column(column).map_err(|error| Fault::new(DATA_EXCEPTION, error))?;
            boxed(move |row, out| put(texts[row].as_deref()?, out))
        }
        PgType::BOOL => {
            let (values, spellings) = (column.as_boolean(), if is_binary { [0, 1] } else { *b"ft" });
            boxed(move |row, out| put([spellings[usize::from(values.value(row))]], out))
        }
        _ if is_binary => binary_writer(column),
        _ => text_writer(column, zone),
    };
    writer.ok_or_else(|| out_of_range(column.data_type()))
}

fn text_writer(column: &ArrayRef, zone: Tz) -> Option<Writer<'_>> {
    match column.data_type() {
        DataType::Int32 => each::<Int32Type>(column, |value, out| write!(out, "{value}").ok()),
        DataType::Int64 => each::<Int64Type>(column, |value, out| write!(out, "{value}").ok()),
        DataType::Float32 => each::<Float32Type>(column, write_float),
        DataType::Float64 => each::<Float64Type>(column, write_float),
        DataType::Date32 => each::<Date32Type>(column, times::write_date),
        DataType::Time64(_) => each::<Time64MicrosecondType>(column, times::write_time),
        DataType::Timestamp(_, own_zone) => {
            let zone = own_zone.as_ref().map(|_| zone);
            each::<TimestampMicrosecondType>(column, move |micros, out| times::write_timestamp(micros, zone, out))
        }
        _ => None,
    }
}

fn binary_writer(column: &ArrayRef) -> Option<Writer<'_>> {
    match column.data_type() {
        DataType::Int32 => each::<Int32Type>(column, |value, out| put(value.to_be_bytes(), out)),
        DataType::Int64 => each::<Int64Type>(column, |value, out| put(value.to_be_bytes(), out)),
        DataType::Float32 => each::<Float32Type>(column, |value, out| put(value.to_be_bytes(), out)),
        DataType::Float64 => each::<Float64Type>(column, |value, out| put(value.to_be_bytes(), out)),
        DataType::Time64(_) => each::<Time64MicrosecondType>(column, |value, out| put(value.to_be_bytes(), out)),
        // The least and the greatest number are the infinities.
        DataType::Date32 => each::<Date32Type>(column, |days, out| {
            let infinity = if days < 0 { i32::MIN } else { i32::MAX };
            put(times::date_of(days).map_or(infinity, |_| days - EPOCH_DAYS).to_be_bytes(), out)
        }),
        DataType::Timestamp(..) => each::<TimestampMicrosecondType>(column, |micros, out| {
            let infinity = if micros < 0 { i64::MIN } else { i64::MAX };
            put(DateTime::from_timestamp_micros(micros).map_or(infinity, |_| micros - EPOCH_MICROS).to_be_bytes(), out)
        }),
        _ => None,
    }
}

fn bytes_writer(column: &ArrayRef, is_binary: bool) -> Result<Writer<'static>, Fault> {
    let is_uuid = *PgType::of(column.data_type()) == PgType::UUID;
    let values = cast(column, &DataType::LargeBinary)?.as_binary::<i64>().clone();
    Ok(Box::new(move |row, out| match values.value(row) {
        bytes if is_binary => put(bytes, out),
        bytes if is_uuid => write!(out, "{}", uuid::Uuid::from_slice(bytes).ok()?).ok(),
        bytes => write!(out, "\\x{}", hex::encode(bytes)).ok(),
    }))
}

fn interval_writer(column: &ArrayRef, is_binary: bool) -> Result<Option<Writer<'static>>, Fault> {
    let write = move |interval: Interval, out: &mut BytesMut| {
        if !is_binary {
            return times::write_interval(&interval, out);
        }
        out.put_i64(interval.micros);
        out.put_i32(interval.days);
        put(interval.months.to_be_bytes(), out)
    };
    if let DataType::Duration(_) = column.data_type() {
        // In days and less than a day, as PostgreSQL gives the difference of two times.
        let of_duration = |micros: i64| Interval { months: 0, days: (micros / DAY) as i32, micros: micros % DAY };
        return Ok(each::<DurationMicrosecondType>(column, move |micros, out| write(of_duration(micros), out)));
    }
    let intervals = cast(column, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    Ok(each::<IntervalMonthDayNanoType>(&intervals, move |it, out| {
        write(Interval { months: it.months, days: it.days, micros: it.nanoseconds / 1000 }, out)
    }))
}

/// In the fewest digits that give the value back.
fn write_float<F: Copy + Into<f64> + Display + LowerExp>(value: F, out: &mut BytesMut) -> Option<()> {
    match value.into() {
        f64::INFINITY => put("Infinity", out),
        f64::NEG_INFINITY => put("-Infinity", out),
        wide if wide == 0.0 || (1e-4..1e15).contains(&wide.abs()) => write!(out, "{value}").ok(),
        _ => write!(out, "{value:e}").ok(),
    }
}

fn each<T: ArrowPrimitiveType>(
    column: &ArrayRef,
    write: impl Fn(T::Native, &mut BytesMut) -> Option<()> + 'static,
) -> Option<Writer<'static>> {
    let values = column.as_primitive_opt::<T>()?.values().clone();
    boxed(move |row, out| write(values[row], out))
}

fn boxed<'a>(write: impl Fn(usize, &mut BytesMut) -> Option<()> + 'a) -> Option<Writer<'a>> {
    Some(Box::new(write))
}

fn put(bytes: impl AsRef<[u8]>, out: &mut BytesMut) -> Option<()> {
    out.put_slice(bytes.as_ref());
    Some(())
}

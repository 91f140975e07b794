//! Values as text, spelled so that none loses anything: decimals as strings, times as RFC 3339, uuids with dashes,
//! binary as hex, and floats that are no numbers by name.

use std::io::Write;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{
    DataType, Date32Type, DurationMicrosecondType, Field, FieldRef, Float32Type, Float64Type, TimeUnit,
    TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use ziplake_formats::Infinity;
use ziplake_lake::{Error, Result};

static OPTIONS: LazyLock<EncoderOptions> =
    LazyLock::new(|| EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Spellings)));
static PLAIN: LazyLock<EncoderOptions> = LazyLock::new(EncoderOptions::default);

/// Appends one JSON object a line.
pub fn write_json(rows: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
    write_rows(rows, 0..rows.num_rows(), out)
}

pub(crate) fn write_rows(batch: &RecordBatch, rows: Range<usize>, out: &mut Vec<u8>) -> Result<()> {
    let (mut names, mut members) = (Vec::with_capacity(256), Vec::with_capacity(batch.num_columns()));
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let start = names.len();
        names.extend_from_slice(&b","[..start.min(1)]);
        serde_json::to_writer(&mut names, field.name()).map_err(|error| Error::Invalid(error.to_string()))?;
        names.push(b':');
        members.push((start..names.len(), make_encoder(field, column, &OPTIONS)?));
    }
    for row in rows {
        out.push(b'{');
        for (name, value) in &mut members {
            out.extend_from_slice(&names[name.clone()]);
            encode(value, row, out);
        }
        out.extend_from_slice(b"}\n");
    }
    Ok(())
}

/// Each value as [`write_json`] spells it, but without quotes; nested values as JSON.
pub fn format_column(column: &ArrayRef) -> Result<Vec<Option<String>>> {
    if let Some(texts) = column.as_string_opt::<i32>() {
        return Ok(texts.iter().map(|text| text.map(str::to_owned)).collect());
    }
    let field = Arc::new(Field::new("", column.data_type().clone(), true));
    let (mut encoder, mut json) = (make_encoder(&field, column, &OPTIONS)?, Vec::new());
    let text = |row| {
        json.clear();
        (!encoder.is_null(row)).then(|| {
            encoder.encode(row, &mut json);
            let unquoted = json.starts_with(b"\"").then(|| serde_json::from_slice::<String>(&json).ok()).flatten();
            unquoted.unwrap_or_else(|| String::from_utf8_lossy(&json).into_owned())
        })
    };
    Ok((0..column.len()).map(text).collect())
}

fn encode(encoder: &mut NullableEncoder, row: usize, out: &mut Vec<u8>) {
    if encoder.is_null(row) { out.extend_from_slice(b"null") } else { encoder.encode(row, out) }
}

/// Where Arrow's own JSON would lose something, or fail.
#[derive(Debug)]
struct Spellings;

struct With<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for With<F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        self.0(row, out);
    }
}

fn float(value: f64, number: impl serde::Serialize, out: &mut Vec<u8>) {
    match value {
        f64::INFINITY => out.extend_from_slice(b"\"Infinity\""),
        f64::NEG_INFINITY => out.extend_from_slice(b"\"-Infinity\""),
        _ if value.is_nan() => out.extend_from_slice(b"\"NaN\""),
        _ => _ = serde_json::to_writer(out, &number),
    }
}

/// In ISO 8601, as `P3DT4H0M1.5S`. Arrow would give only seconds.
fn duration(micros: i64, out: &mut Vec<u8>) {
    let (sign, seconds) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs() / 1_000_000);
    let fraction = format!(".{:06}", micros.unsigned_abs() % 1_000_000);
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    _ = write!(out, "\"{sign}P{days}DT{hours}H{minutes}M{}{fraction}S\"", seconds % 60);
}

/// Another engine may have stored a date or time beyond the calendar, for which Arrow would write the text of an error.
fn or_infinity<'a>(
    mut finite: NullableEncoder<'a>,
    infinity: impl Fn(usize) -> Option<Infinity> + 'a,
) -> Box<dyn Encoder + 'a> {
    Box::new(With(move |row, out: &mut Vec<u8>| match infinity(row) {
        Some(infinity) => _ = write!(out, "\"{}\"", infinity.name()),
        None => finite.encode(row, out),
    }))
}

impl EncoderFactory for Spellings {
    // Writing to a vector cannot fail, so the results of the writes are dropped.
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> std::result::Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            DataType::Decimal128(..) => {
                let decimals = ArrayFormatter::try_new(array, &const { FormatOptions::new() })?;
                Box::new(With(move |row, out: &mut Vec<u8>| _ = write!(out, "\"{}\"", decimals.value(row))))
            }
            DataType::FixedSizeBinary(16) => Box::new(With(|row, out: &mut Vec<u8>| {
                _ = write!(
                    out,
                    "\"{}\"",
                    uuid::Uuid::from_slice(array.as_fixed_size_binary().value(row)).unwrap_or_default()
                );
            })),
            DataType::Float32 => {
                let floats = array.as_primitive::<Float32Type>();
                Box::new(With(|row, out: &mut Vec<u8>| float(floats.value(row).into(), floats.value(row), out)))
            }
            DataType::Float64 => {
                let floats = array.as_primitive::<Float64Type>();
                Box::new(With(|row, out: &mut Vec<u8>| float(floats.value(row), floats.value(row), out)))
            }
            DataType::Date32 => {
                let days = array.as_primitive::<Date32Type>();
                or_infinity(make_encoder(field, array, &PLAIN)?, |row| Infinity::of_days(days.value(row)))
            }
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                let micros = array.as_primitive::<TimestampMicrosecondType>();
                or_infinity(make_encoder(field, array, &PLAIN)?, |row| Infinity::of_count(micros.value(row), 1000))
            }
            DataType::Duration(TimeUnit::Microsecond) => {
                let micros = array.as_primitive::<DurationMicrosecondType>();
                Box::new(With(|row, out: &mut Vec<u8>| duration(micros.value(row), out)))
            }
            DataType::Map(entry, _) => {
                let (map, DataType::Struct(parts)) = (array.as_map(), entry.data_type()) else { return Ok(None) };
                let names = format_column(map.keys()).map_err(|error| ArrowError::JsonError(error.to_string()))?;
                let mut values = make_encoder(&parts[1], map.values(), options)?;
                Box::new(With(move |row, out: &mut Vec<u8>| {
                    let ends: &[i32] = &map.value_offsets()[row..];
                    out.push(b'{');
                    for (index, entry) in (ends[0] as usize..ends[1] as usize).enumerate() {
                        out.extend_from_slice(&b","[..index.min(1)]);
                        _ = serde_json::to_writer(&mut *out, names[entry].as_deref().unwrap_or_default());
                        out.push(b':');
                        encode(&mut values, entry, out);
                    }
                    out.push(b'}');
                }))
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{LargeStringArray, NullArray, StringViewArray};

    use super::*;

    #[test]
    fn text_in_any_layout_stays_as_it_is() {
        let text = "\"a\"\n\\";
        let columns: [ArrayRef; 2] =
            [Arc::new(LargeStringArray::from(vec![text])), Arc::new(StringViewArray::from(vec![text]))];
        for column in columns {
            assert_eq!(format_column(&column).unwrap(), [Some(text.to_owned())]);
        }
    }

    #[test]
    fn a_column_of_the_null_type_has_only_nulls() {
        let column: ArrayRef = Arc::new(NullArray::new(2));
        assert_eq!(format_column(&column).unwrap(), [None, None]);
    }
}

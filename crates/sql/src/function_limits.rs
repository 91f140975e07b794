//! Bounds the functions that can make a large value from small ones. DataFusion's budget counts only what its sorts,
//! joins and aggregates hold.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::compute::kernels::length::length;
use arrow::datatypes::{DataType, Float64Type, IntervalMonthDayNanoType, TimeUnit};
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use crate::error::{Error, ErrorKind};
use crate::functions::wrapped;

/// For the rows of one batch together.
const MOST_BYTES: f64 = (256 << 20) as f64;

/// About how many bytes a function makes for one row, from the [`magnitudes`] of its arguments.
type Estimate = fn(&[f64]) -> f64;

fn estimate(function: &str) -> Option<Estimate> {
    Some(match function {
        "repeat" => |sizes| sizes.iter().product(),
        "lpad" | "rpad" => |sizes| 4.0 * sizes.get(1).unwrap_or(&0.0),
        "array_repeat" | "array_resize" => |sizes| 16.0 * sizes.get(1).unwrap_or(&0.0),
        "replace" | "regexp_replace" => |sizes| match sizes {
            [text, pattern, replacement, ..] => text / pattern.max(1.0) * replacement,
            _ => 0.0,
        },
        "range" | "generate_series" => |sizes| match sizes {
            [end] => 8.0 * end,
            [start, end] => 8.0 * (end - start).abs(),
            [start, end, step, ..] if *step != 0.0 => 8.0 * (end - start) / step,
            _ => 0.0,
        },
        _ => return None,
    })
}

pub(crate) fn within_limits(function: &Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    match estimate(function.name()) {
        Some(_) => wrapped(function, invoke_within_limits),
        None => function.clone(),
    }
}

/// For each value: a number as it is, the length of text, and a time or an interval in microseconds.
fn magnitudes(values: &dyn Array) -> Result<Vec<f64>> {
    const DAY: f64 = 86_400e6;
    let numbers = match values.data_type() {
        DataType::Interval(_) if let Some(intervals) = values.as_primitive_opt::<IntervalMonthDayNanoType>() => {
            let days =
                intervals.values().iter().map(|it| (f64::from(it.months) * 28.0 + f64::from(it.days), it.nanoseconds));
            return Ok(days.map(|(days, nanos)| days * DAY + nanos as f64 / 1e3).collect());
        }
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => {
            cast(&cast(values, &DataType::Timestamp(TimeUnit::Microsecond, None))?, &DataType::Int64)?
        }
        text if text.is_string() => length(values)?,
        number if number.is_numeric() => values.slice(0, values.len()),
        _ => return Ok(vec![0.0; values.len()]),
    };
    Ok(cast(&numbers, &DataType::Float64)?
        .as_primitive::<Float64Type>()
        .iter()
        .map(Option::unwrap_or_default)
        .collect())
}

fn invoke_within_limits(function: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let sizes = call.args.iter().map(|argument| match argument {
        ColumnarValue::Array(values) => magnitudes(values),
        ColumnarValue::Scalar(value) => magnitudes(&value.to_array()?),
    });
    let sizes: Vec<Vec<f64>> = sizes.collect::<Result<_>>()?;
    let mut of_row = Vec::with_capacity(sizes.len());
    let bytes = (0..call.number_rows.max(1)).map(|row| {
        of_row.clear();
        // A constant has one size for all rows.
        of_row.extend(sizes.iter().filter_map(|sizes| sizes.get(row).or(sizes.first())));
        estimate(function.name()).map_or(0.0, |estimate| estimate(&of_row).max(0.0))
    });
    if bytes.sum::<f64>() > MOST_BYTES {
        let message =
            format!("{}() could make more than {} MiB for one batch of rows", function.name(), MOST_BYTES as u64 >> 20);
        return Err(Error::new(ErrorKind::OutOfMemory, message).into());
    }
    function.invoke_with_args(call)
}

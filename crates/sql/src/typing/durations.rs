//! Lengths of time. A difference of two timestamps is a duration, in microseconds. An interval has months, days and
//! nanoseconds, which Arrow would compare one after another, so that 25 hours were less than a day.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, DurationMicrosecondArray};
use arrow::compute::cast as cast_array;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, ScalarUDF, cast, lit};

use super::place::DAY;
use crate::error::Error;
use crate::functions::unary;

const DURATION: DataType = DataType::Duration(TimeUnit::Microsecond);
const SECOND: i64 = 1_000_000;

static LENGTH: LazyLock<ScalarUDF> = LazyLock::new(|| {
    unary("length_of_interval", DURATION, |intervals| {
        let length = |interval: IntervalMonthDayNano| {
            let days = i128::from(interval.months) * 30 + i128::from(interval.days);
            i64::try_from(days * i128::from(DAY) + i128::from(interval.nanoseconds / 1000))
        };
        let intervals = cast_array(intervals, &DataType::Interval(IntervalUnit::MonthDayNano))?;
        let lengths: DurationMicrosecondArray =
            (intervals.as_primitive::<IntervalMonthDayNanoType>().try_unary(length))
                .map_err(|_| Error::invalid("an interval is too long"))?;
        Ok(Arc::new(lengths))
    })
});

pub(super) fn is_length(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Duration(_) | DataType::Interval(_))
}

/// As in PostgreSQL, a month then has 30 days.
pub(super) fn as_duration(length: Expr, own_type: &DataType) -> Expr {
    match own_type {
        DataType::Interval(_) => LENGTH.call(vec![length]),
        _ if *own_type == DURATION => length,
        _ => cast(length, DURATION),
    }
}

/// `extract(part FROM duration)`. DataFusion gives the whole duration in that unit, and null past 68 years of seconds.
pub(super) fn extract(part: &str, duration: Expr) -> Result<Expr> {
    let micros = cast(cast(duration, DURATION), DataType::Int64);
    let seconds = |micros: Expr| cast(micros, DataType::Float64) / lit(SECOND as f64);
    Ok(match part.to_lowercase().trim_end_matches('s') {
        "epoch" => seconds(micros),
        "day" => micros / lit(DAY),
        "hour" => micros % lit(DAY) / lit(3600 * SECOND),
        "minute" => micros % lit(3600 * SECOND) / lit(60 * SECOND),
        "second" => seconds(micros % lit(60 * SECOND)),
        _ => {
            return Err(Error::invalid(
                "only epoch, day, hour, minute and second can be extracted from a difference of two times",
            )
            .into());
        }
    })
}

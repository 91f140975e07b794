//! Times are in microseconds, as Iceberg stores them. DataFusion's nanoseconds end in 2262, before the open versions do.

use std::sync::Arc;

use arrow::array::{AsArray, DurationMicrosecondArray};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit, TimestampMicrosecondType};
use chrono_tz::Tz;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use datafusion::sql::sqlparser::ast::{self, TimezoneInfo};
use ziplake_formats::parse_time;
use ziplake_history::event::UTC;

use super::place::{DAY, Moment, read};
use crate::error::Error;

pub(super) const LOCAL_TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// The type of an instant. Its zone is the one in which days and months begin.
pub(crate) fn timestamptz(zone: Tz) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(label(zone)))
}

fn label(zone: Tz) -> Arc<str> {
    if zone == Tz::UTC { UTC.into() } else { zone.name().into() }
}

pub(super) fn instant(micros: i64, zone: Tz) -> ScalarValue {
    ScalarValue::TimestampMicrosecond(Some(micros), Some(label(zone)))
}

pub(super) fn date_of(micros: i64, zone: Tz) -> Result<ScalarValue> {
    let local = Moment::Instant(micros).local(zone).map_err(Error::invalid)?;
    Ok(ScalarValue::Date32(Some(local.div_euclid(DAY) as i32)))
}

/// A literal such as `TIMESTAMP '...'`. With an offset it is an instant, whatever it is called.
pub(super) fn literal(text: &str, data_type: &DataType, zone: Tz) -> Result<ScalarValue> {
    let in_utc = parse_time(text, Tz::UTC);
    let has_offset = in_utc.is_ok() && in_utc == parse_time(text, Tz::Etc__GMTPlus1);
    let data_type = if has_offset && *data_type == LOCAL_TIMESTAMP { &timestamptz(zone) } else { data_type };
    Ok(read(text, data_type, zone).map_err(Error::invalid)?)
}

/// `date_trunc` counts in nanoseconds. The calendar repeats every 400 years, so a time beyond their range is moved into
/// it by whole cycles, and the result is moved back.
pub(super) fn truncate(date_trunc: &ScalarUDF, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    const CYCLE: i64 = 146_097 * DAY;
    const IN_RANGE: u64 = (i64::MAX / 1000 - 400 * DAY) as u64;
    let Some(given) = call.args.last_mut() else { return date_trunc.invoke_with_args(call) };
    let (is_scalar, values) = (matches!(given, ColumnarValue::Scalar(_)), given.to_array(call.number_rows)?);
    let is_beyond = |time: &i64| time.unsigned_abs() > IN_RANGE;
    let times = values.as_primitive_opt::<TimestampMicrosecondType>();
    let Some(times) = times.filter(|times| times.values().iter().any(is_beyond)) else {
        return date_trunc.invoke_with_args(call);
    };
    let cycles = |time: i64| {
        if is_beyond(&time) { (time / CYCLE + time % CYCLE / (CYCLE / 2)).saturating_mul(CYCLE) } else { 0 }
    };
    let moves: DurationMicrosecondArray = times.unary(cycles);
    *given = numeric::sub(times, &moves)?.into();
    let truncated = numeric::add(&date_trunc.invoke_with_args(call)?.into_array(times.len())?, &moves)?;
    Ok(if is_scalar { ScalarValue::try_from_array(&truncated, 0)?.into() } else { truncated.into() })
}

/// What the names of types mean in a cast.
#[derive(Debug)]
pub(crate) struct TypeNames(pub Tz);

impl TypePlanner for TypeNames {
    fn plan_type_field(&self, name: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type = match name {
            ast::DataType::Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => timestamptz(self.0),
            ast::DataType::Timestamp(..) | ast::DataType::Datetime(_) => LOCAL_TIMESTAMP,
            ast::DataType::Time(..) => DataType::Time64(TimeUnit::Microsecond),
            ast::DataType::Uuid => DataType::FixedSizeBinary(16),
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}

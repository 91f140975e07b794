//! Between instants and a zone's local times: `AT TIME ZONE`, and the cast to a timestamp without a zone.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, TimestampMicrosecondArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use chrono_tz::Tz;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};

use super::place::Moment;
use super::times::{LOCAL_TIMESTAMP, timestamptz};
use crate::error::Error;

pub(crate) const TIMEZONE: &str = "timezone";

/// PostgreSQL's `timezone(zone, time)`, for which `time AT TIME ZONE zone` stands. `query_zone` labels its instants.
pub(crate) fn timezone(query_zone: Tz) -> ScalarUDF {
    Timezone { query_zone, signature: Signature::any(2, Volatility::Immutable) }.into()
}

pub(super) fn local_time(instant: Expr, zone: Tz) -> Expr {
    timezone(zone).call(vec![lit(zone.name()), instant])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Timezone {
    query_zone: Tz,
    signature: Signature,
}

impl Timezone {
    fn convert(&self, times: &ArrayRef, zone: Tz) -> Result<ArrayRef> {
        let label = if let DataType::Timestamp(_, label) = times.data_type() { label.clone() } else { None };
        let is_instant = label.is_some();
        let micros = cast(times, &DataType::Timestamp(TimeUnit::Microsecond, label))?;
        let convert =
            |time| if is_instant { Moment::Instant(time).local(zone) } else { Moment::Local(time).instant(zone) };
        let converted: TimestampMicrosecondArray =
            micros.as_primitive::<TimestampMicrosecondType>().try_unary(convert).map_err(Error::invalid)?;
        Ok(Arc::new(converted.with_data_type(if is_instant { LOCAL_TIMESTAMP } else { timestamptz(self.query_zone) })))
    }
}

impl ScalarUDFImpl for Timezone {
    fn name(&self) -> &str {
        TIMEZONE
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        match given.last() {
            Some(DataType::Timestamp(_, Some(_))) => Ok(LOCAL_TIMESTAMP),
            Some(DataType::Timestamp(_, None) | DataType::Date32) => Ok(timestamptz(self.query_zone)),
            _ => Err(Error::invalid("AT TIME ZONE takes a timestamp").into()),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let refusal = || Error::invalid("AT TIME ZONE takes the name of one zone, such as 'Europe/Berlin'");
        let [ColumnarValue::Scalar(zone), times] = &call.args[..] else { return Err(refusal().into()) };
        let zone = zone.try_as_str().flatten().and_then(ziplake_formats::zone_named).ok_or_else(refusal)?;
        Ok(match times {
            ColumnarValue::Array(times) => self.convert(times, zone)?.into(),
            ColumnarValue::Scalar(time) => {
                ScalarValue::try_from_array(&self.convert(&time.to_array()?, zone)?, 0)?.into()
            }
        })
    }
}

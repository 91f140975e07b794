//! Works out the side of a comparison that has no column.

use std::sync::Arc;

use arrow::datatypes::DataType;
use chrono_tz::Tz;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use ziplake_history::event::UTC;

use super::place::{DAY, Moment};
use crate::error::Error;

/// None if it is not a constant.
pub(super) fn constant(expr: &Expr, zone: Tz) -> Result<Option<ScalarValue>> {
    match expr {
        Expr::Literal(value, _) => return Ok(Some(value.clone())),
        // That is how a number reaches us which no decimal holds, and no digit of it may be lost.
        Expr::Cast(Cast { expr: text, field }) if *field.data_type() == DataType::Float64 => {
            if let Some(digits @ ScalarValue::Utf8(_)) = text.as_literal() {
                return Ok(Some(digits.clone()));
            }
        }
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) => {
            if let Some(moved) = moved_time(left, *op, right, zone)? {
                return Ok(Some(moved));
            }
        }
        _ => {}
    }
    if expr.exists(|part| Ok(!is_constant_if_its_parts_are(part)))? {
        return Ok(None);
    }
    let schema = Arc::new(DFSchema::empty());
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(schema.clone()).build());
    Ok(simplifier.simplify(simplifier.coerce(expr.clone(), &schema)?)?.as_literal().cloned())
}

fn is_constant_if_its_parts_are(part: &Expr) -> bool {
    match part {
        Expr::Literal(..) | Expr::Cast(_) | Expr::BinaryExpr(_) | Expr::Negative(_) => true,
        Expr::ScalarFunction(_) => !part.is_volatile_node(),
        _ => false,
    }
}

/// In a condition such as `at > now() - INTERVAL '7 days'`, a day is 24 hours, whatever the clocks do meanwhile.
fn moved_time(time: &Expr, op: Operator, interval: &Expr, zone: Tz) -> Result<Option<ScalarValue>> {
    let Some(ScalarValue::IntervalMonthDayNano(Some(interval))) = interval.as_literal() else { return Ok(None) };
    let Some(time) = constant(time, zone)?.filter(|_| interval.months == 0) else { return Ok(None) };
    let Some(moment) = Moment::of(&time, zone).map_err(Error::invalid)? else { return Ok(None) };
    let length = i128::from(interval.days) * i128::from(DAY) + i128::from(interval.nanoseconds / 1000);
    let moved =
        i128::from(moment.instant(zone).map_err(Error::invalid)?) + if op == Operator::Plus { length } else { -length };
    let moved = i64::try_from(moved).map_err(|_| Error::invalid("an interval is too long"))?;
    Ok(Some(ScalarValue::TimestampMicrosecond(Some(moved), Some(UTC.into()))))
}

//! Comparisons. A constant is put in the type of what it is compared with, so that a column is never cast, its bounds
//! and indexes apply, and no value is rounded.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr, cast, lit};
use itertools::Itertools;
use ziplake_formats::type_name;

use super::arithmetic::widened;
use super::constant::constant;
use super::durations::{as_duration, is_length};
use super::floats::comparable;
use super::place::{Place, place};
use super::uuids;
use crate::error::Error;

pub(super) struct Comparisons<'a> {
    pub schema: &'a DFSchema,
    pub zone: chrono_tz::Tz,
}

impl Comparisons<'_> {
    pub fn compare(&self, left: Expr, op: Operator, right: Expr) -> Result<Expr> {
        let (left, right) = (widened(left, self.schema)?, widened(right, self.schema)?);
        // Of two constants, text takes the type of the other.
        let is_text = |side: &Expr| side.as_literal().is_some_and(|value| value.data_type().is_string());
        if !is_text(&left)
            && let Some(place) = self.place(&right, &left)?
        {
            return Ok(against(self.operand(left)?, op, place));
        }
        if let (Some(place), Some(mirrored)) = (self.place(&left, &right)?, op.swap()) {
            return Ok(against(self.operand(right)?, mirrored, place));
        }
        let (left, right) = self.in_common_type(left, right)?;
        Ok(binary_expr(left, op, right))
    }

    pub fn in_list(&self, InList { expr, list, negated }: InList) -> Result<Expr> {
        let operand = widened(*expr, self.schema)?;
        let own_type = operand.get_type(self.schema)?;
        let (mut values, mut conditions, mut missed) = (Vec::new(), Vec::new(), None);
        for item in list {
            let item = widened(item, self.schema)?;
            match self.place(&item, &operand)? {
                Some(Place::At(value)) => values.push(lit(value)),
                Some(between_values) => missed = Some(between_values),
                // DataFusion would lose a null as it simplifies the list.
                None if item.as_literal().is_some_and(ScalarValue::is_null) => {
                    conditions.push(lit(ScalarValue::Boolean(None)))
                }
                None if item
                    .as_literal()
                    .is_some_and(|value| value.data_type() == own_type && !is_length(&own_type)) =>
                {
                    values.push(item)
                }
                None => conditions.push(self.compare(operand.clone(), Operator::Eq, item)?),
            }
        }
        let operand = self.operand(operand)?;
        if !values.is_empty() {
            conditions.push(operand.in_list(values, false));
        } else if let Some(place) = missed {
            conditions.push(against(operand, Operator::Eq, place));
        }
        let any = conditions.into_iter().tree_reduce(Expr::or).unwrap_or_else(|| lit(false));
        Ok(if negated { !any } else { any })
    }

    /// If `side` is a constant, its place among the values of `operand`.
    fn place(&self, side: &Expr, operand: &Expr) -> Result<Option<Place>> {
        let Some(value) = constant(side, self.zone)? else { return Ok(None) };
        let among = operand.get_type(self.schema)?;
        place(&value, &among, self.zone).map_err(|why| {
            let name = operand.try_as_col().map_or_else(|| "a value".to_owned(), |column| column.name.clone());
            let shown = match value.try_as_str() {
                Some(text) => format!("'{:.60}'", text.unwrap_or_default().escape_debug().to_string()),
                None => value.cast_to(&DataType::Utf8).unwrap_or(ScalarValue::Null).to_string(),
            };
            Error::invalid(format!("{name} ({}) cannot be compared with {shown}: {why}", type_name(&among)))
                .at_column(operand)
                .into()
        })
    }

    fn operand(&self, operand: Expr) -> Result<Expr> {
        Ok(if operand.get_type(self.schema)?.is_floating() { comparable(operand) } else { operand })
    }

    /// Where the type that DataFusion would choose cannot hold both sides.
    fn in_common_type(&self, left: Expr, right: Expr) -> Result<(Expr, Expr)> {
        use DataType::{Date32, FixedSizeBinary, Timestamp, Utf8};
        let types = [left.get_type(self.schema)?, right.get_type(self.schema)?];
        let common = match &types {
            [a, b] if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => {
                return Ok((comparable(left), comparable(right)));
            }
            // Nanoseconds would end in 2262, before the open versions do.
            [Date32 | Utf8, time @ Timestamp(..)] | [time @ Timestamp(..), Date32 | Utf8] => time.clone(),
            [a, b] if is_length(a) && is_length(b) => return Ok((as_duration(left, a), as_duration(right, b))),
            [a, Utf8] | [Utf8, a] if is_length(a) => {
                return Err(
                    Error::invalid("a length of time is compared with an interval, such as INTERVAL '7 days'").into()
                );
            }
            [Utf8, FixedSizeBinary(16)] => return Ok((uuids::from_text(left), right)),
            [FixedSizeBinary(16), Utf8] => return Ok((left, uuids::from_text(right))),
            [a, b] => match (whole_digits_and_scale(a), whole_digits_and_scale(b)) {
                (Some(a), Some(b)) if a.0.max(b.0) + a.1.max(b.1) > 38 => DataType::Decimal256(76, a.1.max(b.1) as i8),
                _ => return Ok((left, right)),
            },
        };
        let [left_type, right_type] = types;
        let convert = |side, own| if own == common { side } else { cast(side, common.clone()) };
        Ok((convert(left, left_type), convert(right, right_type)))
    }
}

fn whole_digits_and_scale(exact: &DataType) -> Option<(i32, i32)> {
    match *exact {
        DataType::Decimal128(precision, scale) => Some((i32::from(precision) - i32::from(scale), scale.into())),
        _ => exact.is_integer().then_some((20, 0)),
    }
}

fn against(operand: Expr, op: Operator, place: Place) -> Expr {
    let (below, above) = match place {
        Place::At(value) => return binary_expr(operand, op, lit(value)),
        Place::Above(value) => (operand.clone().lt_eq(lit(value.clone())), operand.gt(lit(value))),
        Place::Below(value) => (operand.clone().lt(lit(value.clone())), operand.gt_eq(lit(value))),
    };
    // No value equals the constant. These two are still unknown for a null.
    match op {
        Operator::Eq => below.and(above),
        Operator::NotEq => below.or(above),
        Operator::Lt | Operator::LtEq => below,
        Operator::Gt | Operator::GtEq => above,
        _ => lit(op == Operator::IsDistinctFrom),
    }
}

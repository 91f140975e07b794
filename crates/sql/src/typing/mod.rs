//! The dialect's rules for constants, arithmetic and times, as a rewrite of DataFusion's expressions.
//!
//! DataFusion evaluates everything. These rules only choose the types in which it does, where its own choice would round
//! a value, wrap around, or cast a column and so hide it from the indexes.

mod arithmetic;
mod compare;
mod constant;
pub(crate) mod digits;
mod floats;
mod place;
mod times;
mod uuids;

use arrow::datatypes::{DataType, TimeUnit};
use chrono_tz::Tz;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::common::{DFSchema, DFSchemaRef, Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Between, BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, cast, lit,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

pub(crate) use self::arithmetic::Division;
use self::compare::Comparisons;
pub(crate) use self::floats::without_comparable;
pub(crate) use self::place::{Place, place, read};
pub(crate) use self::times::{TypeNames, timestamptz};
use crate::error::Error;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Typing {
    /// Of times without an offset.
    pub zone: Tz,
    /// In microseconds.
    pub now: i64,
}

impl Typing {
    pub fn now_in(zone: Tz) -> Typing {
        Typing { zone, now: chrono::Utc::now().timestamp_micros() }
    }

    pub fn of_plan(self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let of_node = |node: LogicalPlan| {
            let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
            let typed = node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(Transformed::yes(name.restore(self.of_expression(expr, &schema)?)))
            })?;
            TypeCoercionRewriter::new(&schema).coerce_plan(typed.data)?.recompute_schema().map(Transformed::yes)
        };
        Ok(plan.transform_up_with_subqueries(of_node)?.data)
    }

    /// DataFusion's own coercion takes turns with these rules, since only after it is the type of a `CASE` known.
    pub fn of_expression(self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let mut coercion = TypeCoercionRewriter::new(schema);
        let of_node = |node| {
            let coerced = coercion.f_up(self.of_node(node, schema)?)?.data;
            in_microseconds(coerced, schema).map(Transformed::yes)
        };
        Ok(expr.transform_up(of_node)?.data)
    }

    /// Typed, and with its constant parts worked out.
    pub fn simplified(self, expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
        let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(schema.clone()).build());
        simplifier.simplify(simplifier.coerce(self.of_expression(expr, schema)?, schema)?)
    }

    /// The parts of `node` are typed already.
    fn of_node(self, node: Expr, schema: &DFSchema) -> Result<Expr> {
        use Operator::{
            Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, Minus, Modulo, Multiply, NotEq, Plus,
        };
        let comparisons = Comparisons { schema, zone: self.zone };
        match node {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
                    comparisons.compare(*left, op, *right)
                }
                Plus | Minus | Multiply | Modulo => self.calculation(*left, op, *right, schema),
                _ => Ok(binary_expr(*left, op, *right)),
            },
            Expr::Between(Between { expr, negated, low, high }) => {
                let within =
                    comparisons.compare((*expr).clone(), GtEq, *low)?.and(comparisons.compare(*expr, LtEq, *high)?);
                Ok(if negated { !within } else { within })
            }
            Expr::InList(list) => comparisons.in_list(list),
            Expr::IsNull(operand) => Ok(arithmetic::widened(*operand, schema)?.is_null()),
            Expr::IsNotNull(operand) => Ok(arithmetic::widened(*operand, schema)?.is_not_null()),
            Expr::Negative(operand) if operand.get_type(schema)?.is_integer() => {
                arithmetic::of_numbers(lit(0_i64), Minus, *operand, schema)
            }
            Expr::Cast(conversion) => self.conversion(conversion, schema),
            Expr::ScalarFunction(call) if call.name() == "now" => Ok(lit(times::instant(self.now, self.zone))),
            Expr::ScalarFunction(call) if call.name() == "current_date" => times::date_of(self.now, self.zone).map(lit),
            other => Ok(other),
        }
    }

    fn calculation(self, left: Expr, op: Operator, right: Expr, schema: &DFSchema) -> Result<Expr> {
        let is_number = |operand: &DataType| operand.is_numeric() || operand.is_null();
        let left = match (left.get_type(schema)?, right.get_type(schema)?) {
            (a, b) if is_number(&a) && is_number(&b) => return arithmetic::of_numbers(left, op, right, schema),
            // As in PostgreSQL. DataFusion would give a date, and drop the hours.
            (DataType::Date32, DataType::Interval(_)) => cast(left, times::LOCAL_TIMESTAMP),
            (DataType::Utf8, DataType::Interval(_)) => {
                self.conversion(Cast::new(Box::new(left), timestamptz(self.zone)), schema)?
            }
            (DataType::Date32, time @ DataType::Timestamp(..)) => cast(left, time),
            (time @ DataType::Timestamp(..), DataType::Date32) => return Ok(binary_expr(left, op, cast(right, time))),
            _ => left,
        };
        Ok(binary_expr(left, op, right))
    }

    fn conversion(self, conversion: Cast, schema: &DFSchema) -> Result<Expr> {
        use DataType::{Date32, FixedSizeBinary, Time64, Timestamp, Utf8};
        let (from, to) = (conversion.expr.get_type(schema)?, conversion.field.data_type());
        let text = conversion.expr.as_literal().and_then(ScalarValue::try_as_str).flatten();
        Ok(match (text, &from, to) {
            (Some(text), _, Date32 | Timestamp(TimeUnit::Microsecond, _)) => lit(times::literal(text, to, self.zone)?),
            (Some(text), _, Time64(TimeUnit::Microsecond)) => lit(read(text, to, self.zone).map_err(Error::invalid)?),
            (_, Utf8, FixedSizeBinary(16)) => uuids::from_text(*conversion.expr),
            (_, FixedSizeBinary(16), Utf8) => uuids::to_text(*conversion.expr),
            // Arrow would give the clocks of UTC, and not those of the instant's zone.
            (_, Timestamp(_, Some(_)), Timestamp(_, None)) => {
                cast(datafusion::functions::expr_fn::to_local_time(vec![*conversion.expr]), to.clone())
            }
            _ => Expr::Cast(conversion),
        })
    }
}

fn in_microseconds(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    if let Expr::ScalarFunction(_) = expr
        && let DataType::Timestamp(TimeUnit::Nanosecond | TimeUnit::Millisecond | TimeUnit::Second, zone) =
            expr.get_type(schema)?
    {
        return Ok(cast(expr, DataType::Timestamp(TimeUnit::Microsecond, zone)));
    }
    Ok(expr)
}

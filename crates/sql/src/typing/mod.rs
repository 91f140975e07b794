//! The dialect's rules for constants, arithmetic and times, as a rewrite of DataFusion's expressions.
//!
//! DataFusion evaluates everything. These rules only choose the types in which it does, where its own choice would round
//! a value, wrap around, or cast a column and so hide it from the indexes.

mod arithmetic;
mod compare;
mod constant;
pub(crate) mod digits;
mod durations;
mod floats;
mod lists;
mod place;
mod times;
mod uuids;
mod zones;

use arrow::array::Array;
use arrow::datatypes::{DataType, TimeUnit};
use chrono_tz::Tz;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::common::{DFSchema, DFSchemaRef, Result, ScalarValue};
use datafusion::functions::expr_fn::round;
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Between, BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, cast, lit,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

pub(crate) use self::arithmetic::Division;
use self::compare::Comparisons;
pub(crate) use self::floats::without_comparable;
pub(crate) use self::lists::kept_apart;
pub(crate) use self::place::{Place, place, read};
pub(crate) use self::times::{TypeNames, timestamptz};
pub(crate) use self::uuids::UuidComparisons;
pub(crate) use self::zones::{TIMEZONE, timezone};
use crate::error::Error;
use crate::functions::wrapped;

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
            Ok(Transformed::yes(match TypeCoercionRewriter::new(&schema).coerce_plan(typed.data)? {
                // Their schema is not derived again from their rows.
                LogicalPlan::Values(rows) => LogicalPlanBuilder::values(rows.values)?.build()?,
                other => other.recompute_schema()?,
            }))
        };
        Ok(plan.transform_up_with_subqueries(of_node)?.data)
    }

    /// DataFusion's own coercion takes turns with these rules, since only after it is the type of a `CASE` known.
    fn of_expression(self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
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
                Operator::And | Operator::Or => lists::joined(*left, op, *right),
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
            Expr::Case(mut case) => {
                let results = case.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut case.else_expr);
                self.in_one_type_of_time(results.map(|result| &mut **result).collect(), schema)?;
                Ok(Expr::Case(case))
            }
            Expr::Cast(conversion) => self.conversion(conversion, schema),
            Expr::ScalarFunction(call) => self.call(call, schema),
            other => Ok(other),
        }
    }

    fn call(self, mut call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
        match (call.func.name(), &call.args[..]) {
            ("now", _) => return Ok(lit(times::instant(self.now, self.zone))),
            // `= ANY($1)`, whose values are compared as literals are.
            ("array_has", [Expr::Literal(ScalarValue::List(list), _), operand]) if list.is_valid(0) => {
                let values = list.value(0);
                let items = (0..values.len()).map(|at| ScalarValue::try_from_array(&values, at).map(lit));
                let list = InList::new(Box::new(operand.clone()), items.collect::<Result<_>>()?, false);
                return Comparisons { schema, zone: self.zone }.in_list(list);
            }
            ("current_date", _) => return times::date_of(self.now, self.zone).map(lit),
            ("date_part", [Expr::Literal(ScalarValue::Utf8(Some(part)), _), value])
                if matches!(value.get_type(schema)?, DataType::Duration(_)) =>
            {
                return durations::extract(part, value.clone());
            }
            // PostgreSQL's patterns would come out as they are.
            (
                name @ ("to_char" | "to_date" | "to_timestamp"),
                [_, Expr::Literal(ScalarValue::Utf8(Some(format)), _)],
            ) if !format.contains('%') => {
                return Err(
                    Error::invalid(format!("{name} takes strftime's patterns, such as '%Y-%m-%d %H:%M:%S'")).into()
                );
            }
            ("greatest" | "least", [first, ..]) if durations::is_length(&first.get_type(schema)?) => {
                for length in &mut call.args {
                    *length = durations::as_duration(length.clone(), &length.get_type(schema)?);
                }
            }
            ("coalesce" | "greatest" | "least" | "nullif" | "nvl", _) => {
                self.in_one_type_of_time(call.args.iter_mut().collect(), schema)?;
            }
            // DataFusion would cast an instant to nanoseconds. Only a format that asks for its zone needs more than the local time.
            ("to_char", [time, Expr::Literal(ScalarValue::Utf8(Some(format)), _)])
                if time.get_type(schema)? == timestamptz(self.zone) && !format.contains(['z', 'Z', '+', 's']) =>
            {
                call.args[0] = zones::local_time(time.clone(), self.zone);
            }
            ("date_trunc", [_, time]) => {
                // As in PostgreSQL, a date is its midnight. DataFusion would cast it to nanoseconds.
                if time.get_type(schema)? == DataType::Date32 {
                    call.args[1] = cast(time.clone(), times::LOCAL_TIMESTAMP);
                }
                call.func = wrapped(&call.func, times::truncate);
            }
            _ => {}
        }
        Ok(Expr::ScalarFunction(call))
    }

    /// If any of the values is a timestamp, the dates and text among them become such too. Lengths of time become durations.
    fn in_one_type_of_time(self, values: Vec<&mut Expr>, schema: &DFSchema) -> Result<()> {
        let types: Vec<DataType> = values.iter().map(|value| value.get_type(schema)).collect::<Result<_>>()?;
        if types.iter().all(durations::is_length) && types.iter().any(|own| matches!(own, DataType::Duration(_))) {
            values
                .into_iter()
                .zip(&types)
                .for_each(|(value, own)| *value = durations::as_duration(std::mem::take(value), own));
            return Ok(());
        }
        let timestamps = types.iter().filter(|own| matches!(own, DataType::Timestamp(..)));
        let Some(common) = timestamps.max_by_key(|own| matches!(own, DataType::Timestamp(_, Some(_)))) else {
            return Ok(());
        };
        for (value, own) in values.into_iter().zip(&types) {
            if own != common && matches!(own, DataType::Date32 | DataType::Utf8 | DataType::Timestamp(..)) {
                *value = self.conversion(Cast::new(Box::new(std::mem::take(value)), common.clone()), schema)?;
            }
        }
        Ok(())
    }

    fn calculation(self, mut left: Expr, op: Operator, mut right: Expr, schema: &DFSchema) -> Result<Expr> {
        let is_number = |operand: &DataType| operand.is_numeric() || operand.is_null();
        let left = match (left.get_type(schema)?, right.get_type(schema)?) {
            (a, b) if is_number(&a) && is_number(&b) => return arithmetic::of_numbers(left, op, right, schema),
            (a @ DataType::Duration(_), b @ DataType::Interval(_))
            | (a @ DataType::Interval(_), b @ DataType::Duration(_)) => {
                right = durations::as_duration(right, &b);
                durations::as_duration(left, &a)
            }
            // As in PostgreSQL. DataFusion would give a date, and drop the hours.
            (DataType::Date32, DataType::Interval(_)) => cast(left, times::LOCAL_TIMESTAMP),
            (DataType::Utf8, DataType::Interval(_)) => {
                self.conversion(Cast::new(Box::new(left), timestamptz(self.zone)), schema)?
            }
            (
                DataType::Date32 | DataType::Timestamp(..) | DataType::Utf8,
                DataType::Date32 | DataType::Timestamp(..) | DataType::Utf8,
            ) => {
                self.in_one_type_of_time(vec![&mut left, &mut right], schema)?;
                left
            }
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
            // Arrow would give the time in UTC, and not in the instant's zone.
            (_, Timestamp(_, Some(_)), Timestamp(_, None)) => zones::local_time(*conversion.expr, self.zone),
            (_, _, Timestamp(TimeUnit::Nanosecond, zone)) => {
                cast(*conversion.expr, Timestamp(TimeUnit::Microsecond, zone.clone()))
            }
            // As in PostgreSQL. Arrow would cut the fraction off.
            _ if to.is_integer() && from.is_numeric() && !from.is_integer() => {
                cast(round(vec![*conversion.expr]), to.clone())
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

//! Arithmetic on integers and decimals is exact or fails, where DataFusion's wraps around. With a float, and for `/`, it
//! is done in doubles. Division by zero gives null.

use std::sync::Arc;

use arrow::array::Datum;
use arrow::compute::kernels::numeric;
use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, internal_err};
use datafusion::functions::expr_fn::nullif;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{
    BinaryExpr, Cast, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, binary_expr, cast, lit,
};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::floats::comparable;
use super::place::digits_of;

const WHOLE: DataType = DataType::Decimal128(38, 0);

/// Division changes the type of its result, which the planner must know from the start: it types recursive queries and
/// the outer columns of subqueries before any rule runs.
#[derive(Debug)]
pub(crate) struct Division;

impl ExprPlanner for Division {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let is_number = |expr: &Expr| expr.get_type(schema).is_ok_and(|found| found.is_numeric() || found.is_null());
        if raw.op != BinaryOperator::Divide || !is_number(&raw.left) || !is_number(&raw.right) {
            return Ok(PlannerResult::Original(raw));
        }
        Ok(PlannerResult::Planned(double(raw.left) / double_divisor(raw.right)))
    }
}

/// `+`, `-`, `*` or `%` of two numbers, either of which may be an untyped null.
pub(super) fn of_numbers(left: Expr, op: Operator, right: Expr, schema: &DFSchema) -> Result<Expr> {
    let types = [left.get_type(schema)?, right.get_type(schema)?];
    if types.iter().any(DataType::is_floating) {
        let right = if op == Operator::Modulo { double_divisor(right) } else { double(right) };
        return Ok(binary_expr(double(left), op, right));
    }
    let is_whole = !types.iter().any(DataType::is_decimal);
    let [left_type, right_type] = types.map(|own| match own {
        _ if is_whole => DataType::Int64,
        decimal if decimal.is_decimal() => decimal,
        _ => DataType::Decimal128(20, 0),
    });
    let (left, right) = (left.cast_to(&left_type, schema)?, right.cast_to(&right_type, schema)?);
    Ok(match op {
        Operator::Modulo => left % nullif(right, lit(ScalarValue::new_zero(&right_type)?)),
        _ if is_whole => ScalarUDF::from(Checked::new(op)).call(vec![left, right]),
        _ => binary_expr(left, op, right),
    })
}

/// A calculation that is only compared need not fit in a bigint: it is done in 38 digits.
pub(super) fn widened(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let wide = |operand: Expr| widened(operand, schema);
    Ok(match expr {
        Expr::ScalarFunction(call) if let Some(&Checked { op, .. }) = call.func.inner().downcast_ref() => {
            let Ok([left, right]) = <[Expr; 2]>::try_from(call.args) else {
                return internal_err!("an operand is missing");
            };
            binary_expr(wide(left)?.cast_to(&WHOLE, schema)?, op, wide(right)?.cast_to(&WHOLE, schema)?)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_numerical_operators() && is_number(&left, schema) => {
            let (left, right) = (wide(*left)?, wide(*right)?);
            match op {
                Operator::Modulo if left.get_type(schema)? == WHOLE && right.get_type(schema)?.is_integer() => {
                    left % cast(right, WHOLE)
                }
                _ => binary_expr(left, op, right),
            }
        }
        Expr::Cast(Cast { expr, field }) if field.data_type().is_numeric() => {
            let operand = wide(*expr)?;
            let is_own_cast = *field.data_type() == DataType::Decimal128(20, 0) && operand.get_type(schema)? == WHOLE;
            if is_own_cast { operand } else { Expr::Cast(Cast { expr: Box::new(operand), field }) }
        }
        other => other,
    })
}

fn is_number(expr: &Expr, schema: &DFSchema) -> bool {
    expr.get_type(schema).is_ok_and(|found| found.is_numeric())
}

/// Arrow's cast from a long decimal can miss the nearest double, so a literal is read from its digits.
fn double(number: Expr) -> Expr {
    let nearest = number.as_literal().and_then(|value| digits_of(value).ok()?.parse::<f64>().ok());
    nearest.map_or_else(|| cast(number, DataType::Float64), lit)
}

fn double_divisor(number: Expr) -> Expr {
    match double(number) {
        Expr::Literal(ScalarValue::Float64(Some(value)), _) if value != 0.0 => lit(value),
        other => nullif(comparable(other), lit(0.0)),
    }
}

/// An operation on bigints that fails on overflow.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    op: Operator,
    signature: Signature,
}

impl Checked {
    fn new(op: Operator) -> Checked {
        Checked { op, signature: Signature::uniform(2, vec![DataType::Int64], Volatility::Immutable) }
    }
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.op {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            _ => "multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let datum = |value: &ColumnarValue| -> Result<Arc<dyn Datum>> {
            Ok(match value {
                ColumnarValue::Array(values) => Arc::new(values.clone()),
                ColumnarValue::Scalar(value) => Arc::new(value.to_scalar()?),
            })
        };
        let [left, right] = &call.args[..] else { return internal_err!("an operand is missing") };
        let apply = match self.op {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            _ => numeric::mul,
        };
        let result = apply(&*datum(left)?, &*datum(right)?)?;
        Ok(match (left, right) {
            (ColumnarValue::Scalar(_), ColumnarValue::Scalar(_)) => ScalarValue::try_from_array(&result, 0)?.into(),
            _ => result.into(),
        })
    }
}

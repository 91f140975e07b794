//! Floats in SQL's order, where the two zeros are equal and NaN is above all else. Arrow's order goes by their bits.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::{Expr, ScalarUDF};

use crate::functions::{argument_of, unary};

static COMPARABLE: LazyLock<ScalarUDF> = LazyLock::new(|| {
    unary("comparable", DataType::Float64, |values| {
        let doubles: Float64Array = cast(values, &DataType::Float64)?.as_primitive::<Float64Type>().unary(canonical);
        Ok(Arc::new(doubles))
    })
});

/// One zero and one NaN.
pub(super) fn canonical(value: f64) -> f64 {
    if value.is_nan() { f64::NAN.abs() } else { value + 0.0 }
}

/// Any number as a [`canonical`] double.
pub(super) fn comparable(number: Expr) -> Expr {
    COMPARABLE.call(vec![number])
}

/// What [`comparable`] was given, or else `expr` itself.
pub(crate) fn without_comparable(expr: &Expr) -> &Expr {
    argument_of(expr, &COMPARABLE).unwrap_or(expr)
}

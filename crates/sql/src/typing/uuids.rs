//! Between uuids and their text. To Arrow a uuid is only 16 bytes.

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use itertools::Itertools;
use ziplake_formats::parse_values;

use super::place::read;
use crate::error::Error;
use crate::functions::unary;

const UUID: DataType = DataType::FixedSizeBinary(16);

/// The planner refuses such a comparison among a query's columns before any rule sees it.
#[derive(Debug)]
pub(crate) struct UuidComparisons;

impl ExprPlanner for UuidComparisons {
    fn plan_binary_op(&self, mut raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let text = match (&raw.op, raw.left.get_type(schema), raw.right.get_type(schema)) {
            (BinaryOperator::Eq | BinaryOperator::NotEq, Ok(UUID), Ok(DataType::Utf8)) => &mut raw.right,
            (BinaryOperator::Eq | BinaryOperator::NotEq, Ok(DataType::Utf8), Ok(UUID)) => &mut raw.left,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        // A literal stays one, so that the query can be a lookup.
        *text = match text.as_literal().and_then(ScalarValue::try_as_str).flatten() {
            Some(spelled) => lit(read(spelled, &UUID, chrono_tz::UTC).map_err(Error::invalid)?),
            None => from_text(text.clone()),
        };
        Ok(PlannerResult::Original(raw))
    }
}

pub(super) fn from_text(text: Expr) -> Expr {
    let parse = unary("uuid_from_text", UUID, |texts| {
        let texts = texts.as_string_opt::<i32>().into_iter().flatten().collect_vec();
        Ok(parse_values(&texts, &Field::new("", UUID, true), chrono_tz::UTC).map_err(Error::invalid)?)
    });
    parse.call(vec![text])
}

pub(super) fn to_text(uuid: Expr) -> Expr {
    let format = unary("uuid_to_text", DataType::Utf8, |uuids| {
        Ok(Arc::new(StringArray::from(ziplake_engine::format_column(uuids).map_err(Error::from)?)))
    });
    format.call(vec![uuid])
}

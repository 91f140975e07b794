//! The parameters of a prepared statement: `$1`, `$2` and so on.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use chrono_tz::Tz;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use crate::error::{Error, Result};
use crate::result::plain_type;
use crate::tables::is_as_of_function;
use crate::typing::{read, timestamptz};

/// As in PostgreSQL's protocol.
const MOST: usize = u16::MAX as usize;

pub(crate) fn index_of(placeholder: &str) -> Option<usize> {
    placeholder.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < MOST)
}

/// The type of each parameter: the one that the client has `declared`, or that its place calls for, or else text.
pub(crate) fn types(plan: &LogicalPlan, declared: &[Option<DataType>]) -> Result<Vec<DataType>> {
    let mut found: BTreeMap<usize, Option<DataType>> = declared.iter().cloned().enumerate().collect();
    let mut note = |placeholder: &Expr, by_place: Option<DataType>| -> Result<()> {
        let Expr::Placeholder(placeholder) = placeholder else { return Ok(()) };
        let index =
            index_of(&placeholder.id).ok_or_else(|| Error::invalid("a parameter is written $1, $2 and so on"))?;
        let inferred = placeholder.field.as_ref().map(|field| plain_type(field.data_type()));
        let known = found.entry(index).or_default();
        *known = known.take().or(by_place).or(inferred);
        Ok(())
    };
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                match part {
                    _ if matches!(node, LogicalPlan::Limit(_)) => note(part, Some(DataType::Int64))?,
                    Expr::Cast(cast) => note(&cast.expr, Some(plain_type(cast.field.data_type())))?,
                    Expr::ScalarFunction(call) if is_as_of_function(call.name()) => {
                        call.args.iter().try_for_each(|time| note(time, Some(timestamptz(Tz::UTC))))?;
                    }
                    // From `value = ANY($1)`.
                    Expr::ScalarFunction(call) if let ("array_has", [list, value]) = (call.name(), &call.args[..]) => {
                        let element = value.get_type(&merge_schema(&node.inputs())).ok();
                        note(list, element.map(|element| DataType::new_list(plain_type(&element), true)))?;
                    }
                    _ => note(part, None)?,
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    let count = found.last_key_value().map_or(0, |(last, _)| last + 1);
    Ok((0..count).map(|index| found.remove(&index).flatten().unwrap_or(DataType::Utf8)).collect())
}

/// Puts `values` in the parameters' types. Text is read as a literal would be.
pub(crate) fn typed(values: &[ScalarValue], types: &[DataType], zone: Tz) -> Result<Vec<ScalarValue>> {
    if values.len() != types.len() {
        return Err(Error::invalid(format!(
            "the statement has {} parameters, and got {} values",
            types.len(),
            values.len()
        )));
    }
    let typed = |(number, (value, data_type)): (usize, (&ScalarValue, &DataType))| match value.try_as_str() {
        _ if value.is_null() => Ok(ScalarValue::try_new_null(data_type)?),
        // A decimal keeps all its digits, whatever the scale of the column that it is compared with.
        Some(Some(text)) if data_type.is_decimal() => decimal(text),
        Some(Some(text)) if !data_type.is_string() => {
            read(text, data_type, zone).map_err(|why| Error::invalid(format!("parameter ${number}: {why}")))
        }
        _ => Ok(value.clone()),
    };
    (1..).zip(values.iter().zip(types)).map(typed).collect()
}

fn decimal(text: &str) -> Result<ScalarValue> {
    let plain = crate::typing::digits::Digits::parse(text.trim()).and_then(|digits| digits.without_exponent());
    let plain = plain.ok_or_else(|| Error::invalid(format!("{text:?} is not a decimal of up to 38 digits")))?;
    let scale = plain.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    Ok(ScalarValue::from(plain).cast_to(&DataType::Decimal128(38, scale as i8))?)
}

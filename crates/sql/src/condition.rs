//! The condition of `--where`: one SQL expression over the columns of one table.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use chrono_tz::Tz;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use datafusion::physical_expr::create_physical_expr;
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use itertools::Itertools;
use ziplake_engine::View;
use ziplake_read::Filter;

use crate::context::{BUILT_IN, Context};
use crate::error::{Error, Result};
use crate::session::guarded;
use crate::syntax::{Spellings, parse_expression};
use crate::tables::{conformed, in_zone};
use crate::typing::Typing;
use crate::{prune, unsupported};

/// A condition on the columns of a table's history.
pub fn filter(view: &View, sql: &str) -> ziplake_engine::Result<Filter> {
    let zipper = view.state().zipper();
    parse_condition(sql, &zipper.versions, zipper.rules.timezone)
}

/// `zone` is that of times without an offset.
pub fn parse_condition(sql: &str, columns: &Schema, zone: Tz) -> ziplake_engine::Result<Filter> {
    let refusal = |error: Error| format!("cannot use the condition: {}", error.pointing_into(sql));
    guarded(|| compile(sql, columns, zone)).map_err(|error| ziplake_engine::Error::Invalid(refusal(error)))
}

fn compile(sql: &str, stored: &Schema, zone: Tz) -> Result<Filter> {
    let mut spellings = Spellings::default();
    spellings.add(stored.fields());
    let (typing, columns) = (Typing::now_in(zone), in_zone(stored, zone));
    let schema = Arc::new(DFSchema::try_from(columns.clone())?);
    let tree = parse_expression(sql, &spellings)?;
    unsupported::check_tree(&tree)?;
    let no_subquery = || Error::invalid("it cannot have a subquery, as a query can");
    let context = Context { typing, table: &|_| Err(no_subquery()), function: &|_| None };
    let planned = SqlToRel::new(&context).sql_to_expr(tree, &schema, &mut PlannerContext::new())?;
    let planned = match planned.get_type(&schema) {
        Ok(DataType::Null) => cast(planned, DataType::Boolean),
        Ok(other) if other != DataType::Boolean => {
            return Err(Error::invalid("it is neither true nor false; compare it with something"));
        }
        _ => planned,
    };
    if planned.exists(|part| Ok(matches!(part, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_))))? {
        return Err(no_subquery());
    }
    let condition = typing.simplified(planned, &schema)?;

    let used = condition
        .column_refs()
        .into_iter()
        .filter_map(|column| schema.maybe_index_of_column(column))
        .sorted()
        .collect_vec();
    let used_columns = Arc::new(columns.project(&used)?);
    let physical =
        create_physical_expr(&condition, &DFSchema::try_from(used_columns.clone())?, BUILT_IN.execution_props())?;
    let evaluate = move |rows: &RecordBatch| {
        let places: Vec<usize> =
            used_columns.fields().iter().map(|field| rows.schema_ref().index_of(field.name())).try_collect()?;
        let truth =
            physical.evaluate(&conformed(&rows.project(&places)?, &used_columns)?)?.into_array(rows.num_rows())?;
        truth.as_boolean_opt().cloned().ok_or_else(|| Error::invalid("it is neither true nor false"))
    };
    let pruning = prune::condition(&[condition], &|name| Some(stored.fields().find(name)?.1.clone()));
    Ok(Filter::new(pruning, used, move |rows| {
        guarded(|| evaluate(rows))
            .map_err(|why| ziplake_engine::Error::Invalid(format!("cannot evaluate the condition: {why}")))
    }))
}

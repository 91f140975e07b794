//! The temporal join: each fact with the version of its key that was valid at its time.
//!
//! It is found in the optimized plan, so it serves `FOR SYSTEM_TIME AS OF` and the same conditions written by hand. A
//! join that is not on the table's whole key stays DataFusion's.

mod exec;
mod node;

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, JoinType, NullEquality, Result};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Extension, Join, LogicalPlan, LogicalPlanBuilder, Projection, when};
use itertools::Itertools;

pub(crate) use self::exec::Planner;
use self::node::TemporalJoin;
use crate::table_read::TableRead;

/// The plan with its temporal joins made ours, and their number.
pub(crate) fn take_over(plan: LogicalPlan) -> Result<(LogicalPlan, usize)> {
    let mut count = 0;
    let plan = plan.transform_down_with_subqueries(|node| {
        let replacement = match &node {
            // The optimizer says by a projection which of a join's columns are used.
            LogicalPlan::Projection(projection) if let LogicalPlan::Join(join) = &*projection.input => {
                let used: HashSet<&Column> = projection.expr.iter().flat_map(Expr::column_refs).collect();
                let joined = replacement(join, &|column| used.contains(column))?;
                let project = |joined| Projection::try_new(projection.expr.clone(), Arc::new(joined));
                joined.map(project).transpose()?.map(LogicalPlan::Projection)
            }
            LogicalPlan::Join(join) => replacement(join, &|_| true)?,
            _ => None,
        };
        count += usize::from(replacement.is_some());
        Ok(replacement.map_or(Transformed::no(node), Transformed::yes))
    })?;
    Ok((plan.data, count))
}

/// A join in terms of its table's own columns.
struct Recognized<'a> {
    facts: &'a LogicalPlan,
    read: TableRead<'a>,
    /// Of the plan that `read` stands for.
    read_schema: &'a DFSchema,
    keys: Vec<Expr>,
    time: Expr,
    /// What else must hold for a version to match.
    rest: Vec<Expr>,
}

fn recognize<'a>(join: &Join, facts: &'a LogicalPlan, table: &'a LogicalPlan) -> Option<Recognized<'a>> {
    let read = TableRead::of(table)?;
    let equalities = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
    let others = join.filter.iter().flat_map(split_conjunction).cloned();
    let conditions = equalities.chain(others).map(|condition| read.in_own_columns(&condition, table.schema()));
    let mut rest: Vec<Expr> = conditions.collect::<Option<_>>()?;
    let time = read.take_validity(&mut rest)?;
    let key = read.table.zipper().rules.key.iter();
    let keys = key.map(|&column| read.take_equal(&mut rest, column)).collect::<Option<_>>()?;
    rest.extend(read.conditions.iter().cloned());
    Some(Recognized { facts, read, read_schema: table.schema(), keys, time, rest })
}

fn replacement(join: &Join, is_used: &dyn Fn(&Column) -> bool) -> Result<Option<LogicalPlan>> {
    let recognized = match join.join_type {
        _ if join.null_equality == NullEquality::NullEqualsNull => None,
        JoinType::Inner => {
            recognize(join, &join.left, &join.right).or_else(|| recognize(join, &join.right, &join.left))
        }
        JoinType::Left => recognize(join, &join.left, &join.right),
        JoinType::Right => recognize(join, &join.right, &join.left),
        _ => None,
    };
    let Some(Recognized { facts, read, read_schema, keys, time, rest }) = recognized else { return Ok(None) };
    let (keeps_unmatched, rest) = (join.join_type != JoinType::Inner, conjunction(rest));

    let output = |column: Column| {
        let Some(index) = read_schema.maybe_index_of_column(&column) else { return Ok(Expr::Column(column)) };
        let own = Expr::Column(read.own(read.columns[index]));
        // At most one version has the key and the time. If it fails the rest, the fact has no match.
        let value = match &rest {
            Some(rest) if keeps_unmatched => when(rest.clone(), own).end()?,
            _ => own,
        };
        Ok(value.alias_qualified(column.relation, column.name))
    };
    let outputs: Vec<Expr> = join.schema.columns().into_iter().filter(is_used).map(output).collect::<Result<_>>()?;
    let needed: HashSet<&Column> = outputs.iter().chain(&rest).flat_map(Expr::column_refs).collect();
    let columns = read.table.columns.iter().copied().filter(|&column| needed.contains(&read.own(column))).collect_vec();

    let node = TemporalJoin::new(facts.clone(), read.table.clone(), columns, keys, time, keeps_unmatched)?;
    let mut plan = LogicalPlanBuilder::from(LogicalPlan::Extension(Extension { node: Arc::new(node) }));
    if let Some(rest) = rest.filter(|_| !keeps_unmatched) {
        plan = plan.filter(rest)?;
    }
    Ok(Some(LogicalPlan::Projection(Projection::try_new(outputs, Arc::new(plan.build()?))?)))
}

//! Refuses the queries that DataFusion would answer wrongly, and without a word: clauses that it drops, and subqueries
//! that it turns into joins with another meaning.

use std::ops::ControlFlow;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Query, Select, SetExpr, SetOperator, SetQuantifier, TableFactor, Visit, Visitor,
};

use crate::error::{Error, Result};

pub(crate) fn check_tree(tree: &impl Visit) -> Result<()> {
    tree.visit(&mut Clauses).break_value().map_or(Ok(()), |what| Err(Error::invalid(format!("not supported: {what}"))))
}

struct Clauses;

/// Breaks with the first of the clauses that is there.
fn refuse<const N: usize>(clauses: [(bool, &'static str); N]) -> ControlFlow<&'static str> {
    clauses
        .into_iter()
        .find(|(is_there, _)| *is_there)
        .map_or(ControlFlow::Continue(()), |(_, name)| ControlFlow::Break(name))
}

impl Visitor for Clauses {
    type Break = &'static str;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<&'static str> {
        let mut bodies = vec![&*query.body];
        while let Some(body) = bodies.pop() {
            if let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
                let counts_rows = *op != SetOperator::Union && *set_quantifier == SetQuantifier::All;
                refuse([(counts_rows, "EXCEPT ALL and INTERSECT ALL; number the duplicates, and leave ALL out")])?;
                bodies.extend([&**left, &**right]);
            }
            refuse([(matches!(body, SetExpr::Table(_)), "TABLE as a query; write SELECT * FROM")])?;
        }
        refuse([(query.for_clause.is_some(), "FOR XML, JSON and BROWSE")])
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<&'static str> {
        refuse([
            (!select.connect_by.is_empty(), "CONNECT BY; write WITH RECURSIVE"),
            (select.prewhere.is_some(), "PREWHERE"),
        ])
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<&'static str> {
        match factor {
            TableFactor::Table { sample, partitions, with_ordinality, with_hints, .. } => refuse([
                (sample.is_some(), "TABLESAMPLE"),
                (!partitions.is_empty(), "PARTITION"),
                (*with_ordinality, "WITH ORDINALITY"),
                (!with_hints.is_empty(), "hints on a table"),
            ]),
            TableFactor::Derived { sample, .. } => refuse([(sample.is_some(), "TABLESAMPLE")]),
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<&'static str> {
        refuse([
            (matches!(expr, ast::Expr::SimilarTo { .. }), "SIMILAR TO; write LIKE, or ~ with a regular expression"),
            (
                matches!(expr, ast::Expr::BinaryOp { op: BinaryOperator::BitwiseXor, .. }),
                "the operator ^; write power(x, y)",
            ),
        ])
    }
}

/// `plan` is as its query spells it.
pub(crate) fn check_plan(plan: &LogicalPlan) -> Result<()> {
    let check_node = |node: &LogicalPlan| {
        match node {
            LogicalPlan::Filter(filter) => {
                split_conjunction(&filter.predicate).into_iter().try_for_each(check_condition)?
            }
            LogicalPlan::RecursiveQuery(query) => check_recursion(&query.recursive_term)?,
            _ => _ = node.apply_expressions(|expr| Ok(check_value(expr).map(|()| TreeNodeRecursion::Continue)?))?,
        }
        Ok(TreeNodeRecursion::Continue)
    };
    Ok(plan.apply_with_subqueries(check_node).map(drop)?)
}

/// Only as a whole condition of WHERE does `NOT IN` become a join that minds nulls.
fn check_condition(condition: &Expr) -> Result<()> {
    let not_in = match condition {
        Expr::InSubquery(test) if test.negated => Some(test),
        Expr::Not(inner) if let Expr::InSubquery(test) = &**inner => Some(test).filter(|test| !test.negated),
        _ => None,
    };
    match not_in {
        Some(test) if test.subquery.outer_ref_columns.is_empty() && test.expr.any_column_refs() => Ok(()),
        _ => check_where_unknown_is_false(condition),
    }
}

fn check_where_unknown_is_false(condition: &Expr) -> Result<()> {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            check_where_unknown_is_false(left).and_then(|()| check_where_unknown_is_false(right))
        }
        Expr::InSubquery(test) if !test.negated => check_value(&test.expr),
        _ => check_value(condition),
    }
}

fn check_value(expr: &Expr) -> Result<()> {
    let check_part = |part: &Expr| {
        let refusal = match part {
            Expr::InSubquery(_) => {
                "not supported: IN with a subquery in this place. It works in WHERE, and NOT IN only as one of its AND \
                 terms and without the outer query's columns; write EXISTS or a join"
            }
            Expr::Exists(test)
                if !test.subquery.outer_ref_columns.is_empty() && counts_rows(&test.subquery.subquery) =>
            {
                "not supported: OFFSET, or an aggregate without GROUP BY, in an EXISTS that has the outer query's \
                 columns; compare (SELECT count(*) ...) instead"
            }
            _ => return Ok(TreeNodeRecursion::Continue),
        };
        Err(Error::invalid(refusal).at_column(part).into())
    };
    Ok(expr.apply(check_part).map(drop)?)
}

/// Whether it may have a row, or lack one, by the number of the rows that match.
fn counts_rows(subquery: &LogicalPlan) -> bool {
    match subquery {
        LogicalPlan::Limit(limit) if limit.skip.is_some() => true,
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::Limit(_) | LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Sort(_) => {
            subquery.inputs().into_iter().any(counts_rows)
        }
        _ => false,
    }
}

/// The planner casts each round's values to the types of the first, and so would cut their fractions off.
fn check_recursion(term: &LogicalPlan) -> Result<()> {
    let LogicalPlan::Projection(projection) = term else { return Ok(()) };
    let loses_fraction = |expr: &Expr| {
        let Expr::Cast(cast) = expr.clone().unalias_nested().data else { return false };
        let is_fraction =
            cast.expr.get_type(projection.input.schema()).is_ok_and(|own| own.is_numeric() && !own.is_integer());
        is_fraction && cast.field.data_type().is_integer() && !matches!(*cast.expr, Expr::ScalarFunction(_))
    };
    if projection.expr.iter().any(loses_fraction) {
        return Err(Error::invalid(
            "a recursive query starts with an integer and continues with a fraction; start with a double, or use \
             floor()",
        ));
    }
    Ok(())
}

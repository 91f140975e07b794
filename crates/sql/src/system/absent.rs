//! Queries about things that ziplake does not have, such as policies and sequences.
//!
//! Clients ask about them in correlated subqueries that DataFusion cannot plan. But a `SELECT` that joins a table which
//! is always empty, and has no aggregate, has no rows whatever else it says. So it need not be planned.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, JoinOperator, Query, Select, SelectItem, SetExpr, TableFactor, TableWithJoins, Value, Visit,
    visit_expressions,
};

use super::template::{column_name, expand};
use crate::context::BUILT_IN;
use crate::error::Result;
use crate::syntax::tree::{exists_outside_subqueries, words};

/// Says whether a name in `FROM` is that of a table which is always empty.
pub(super) type IsEmpty<'a> = &'a dyn Fn(&[&str]) -> bool;

/// Replaces a subquery without rows by what it comes to.
pub(super) fn drop_subquery(expr: &mut Expr, is_empty: IsEmpty) -> Result<()> {
    let (query, value) = match &*expr {
        Expr::Subquery(query) => (query, Value::Null),
        Expr::Exists { subquery, negated } => (subquery, Value::Boolean(*negated)),
        Expr::InSubquery { subquery, negated, .. } => (subquery, Value::Boolean(*negated)),
        _ => return Ok(()),
    };
    if query.with.is_none() && matches!(&*query.body, SetExpr::Select(select) if has_no_rows(select, is_empty)) {
        *expr = with_parameters_of(&*expr, Expr::value(value))?;
    }
    Ok(())
}

/// Leaves of a statement without rows only the names of its columns.
pub(super) fn drop_statement(query: &mut Query, is_empty: IsEmpty) -> Result<()> {
    let mut selects = Vec::new();
    let mut pending = vec![&*query.body];
    while let Some(body) = pending.pop() {
        match body {
            SetExpr::Select(select) if query.with.is_none() && has_no_rows(select, is_empty) => selects.push(select),
            SetExpr::SetOperation { left, right, .. } => pending.extend([&**right, &**left]),
            _ => return Ok(()),
        }
    }
    let null_named = |item: &SelectItem| {
        let name = match item {
            SelectItem::UnnamedExpr(expr) => column_name(expr).map_or_else(|| expr.to_string(), str::to_owned),
            SelectItem::ExprWithAlias { alias, .. } => alias.value.clone(),
            _ => return None,
        };
        Some(SelectItem::ExprWithAlias { expr: Expr::value(Value::Null), alias: Ident::with_quote('"', name) })
    };
    let projection = selects.first().and_then(|first| first.projection.iter().map(null_named).collect());
    if let Some(projection) = projection
        && let Expr::Subquery(mut plain) = expand("(SELECT NULL)", &[])?
        && let SetExpr::Select(select) = &mut *plain.body
    {
        select.projection = projection;
        select.selection = Some(with_parameters_of(&*query, Expr::value(Value::Boolean(false)))?);
        *query = *plain;
    }
    Ok(())
}

fn has_no_rows(select: &Select, is_empty: IsEmpty) -> bool {
    let is_empty = |factor: &TableFactor| matches!(factor, TableFactor::Table { name, .. } if is_empty(&words(name)));
    let is_empty_join = |from: &TableWithJoins| {
        from.joins.iter().fold(is_empty(&from.relation), |is_left_empty, join| match join.join_operator {
            JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_) => {
                is_left_empty || is_empty(&join.relation)
            }
            JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => is_left_empty,
            _ => false,
        })
    };
    select.from.iter().any(is_empty_join) && !is_aggregate(select)
}

/// An aggregate gives a row even for none.
pub(super) fn is_aggregate(select: &Select) -> bool {
    let is_known = |name: &&str| BUILT_IN.aggregate_functions().contains_key(*name);
    let aggregates = |expr: &Expr| matches!(expr, Expr::Function(call) if words(&call.name).iter().any(is_known));
    select.having.is_some() || exists_outside_subqueries(&select.projection, aggregates)
}

/// `value`, in an expression that still names the last parameter of what it replaces. The client will send them all.
fn with_parameters_of(replaced: &impl Visit, value: Expr) -> Result<Expr> {
    let mut last = None;
    let _ = visit_expressions(replaced, |expr| {
        if let Expr::Value(literal) = expr
            && let Value::Placeholder(name) = &literal.value
        {
            last = last.max(name.strip_prefix('$').and_then(|number| number.parse::<u16>().ok()));
        }
        ControlFlow::<()>::Continue(())
    });
    let Some(last) = last else { return Ok(value) };
    expand("CASE WHEN _0 IS NULL THEN _1 ELSE _1 END", &[&Expr::value(Value::Placeholder(format!("${last}"))), &value])
}

//! Makes pieces of a query's tree from text, for rewrites that are clearer as SQL.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::DuckDbDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::error::Result;

/// `template` is an expression, in which `_0`, `_1` and so on stand for the `parts`.
pub(super) fn expand(template: &str, parts: &[&Expr]) -> Result<Expr> {
    // This dialect has lambdas.
    let mut expanded = Parser::new(&DuckDbDialect).try_with_sql(template)?.parse_expr()?;
    let _ = visit_expressions_mut(&mut expanded, |expr| {
        if let Expr::Identifier(name) = expr
            && let Some(part) = name.value.strip_prefix('_').and_then(|at| parts.get(at.parse::<usize>().ok()?))
        {
            *expr = (*part).clone();
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(expanded)
}

/// The name of a column, without that of its table.
pub(super) fn column_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(path) => Some(&path.last()?.value),
        _ => None,
    }
}

/// That of a column's table, if it is written.
pub(super) fn table_name(column: &Expr) -> Option<&str> {
    let Expr::CompoundIdentifier(path) = column else { return None };
    Some(&path.iter().nth_back(1)?.value)
}

pub(super) fn without_parentheses(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

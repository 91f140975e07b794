//! Finds things in a query's tree.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, ObjectName, Query, Select, SetExpr, Visit, Visitor};

use crate::error::{Error, Result};

/// The parts of a name such as `shop.users`.
pub(crate) fn words(name: &ObjectName) -> Vec<&str> {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect()
}

/// The `SELECT` that names the query's columns.
pub(crate) fn first_select(query: &mut Query) -> Option<&mut Select> {
    let mut body = &mut *query.body;
    loop {
        body = match body {
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Query(inner) => &mut inner.body,
            SetExpr::Select(select) => return Some(select),
            _ => return None,
        };
    }
}

/// Ends a visit of the tree if `result` is an error.
pub(crate) fn break_on_error(result: Result<()>) -> ControlFlow<Error> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

pub(crate) fn exists_outside_subqueries(tree: &impl Visit, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    tree.visit(&mut Search { subqueries: 0, is_wanted }).is_break()
}

struct Search<F> {
    subqueries: usize,
    is_wanted: F,
}

impl<F: Fn(&Expr) -> bool> Visitor for Search<F> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if self.subqueries == 0 && (self.is_wanted)(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

//! Names the columns that a query leaves unnamed.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, Select, SelectItem, VisitMut, VisitorMut};

use super::tree::first_select;

/// A computed column of the result is named by its text, not by DataFusion's plan for it. And DataFusion refuses two
/// columns of one name, as in `SELECT NULL, NULL`, so the second gets a number.
pub(crate) fn assign(query: &mut Query) {
    let _ = query.visit(&mut NameColumns);
    first_columns(query).for_each(name_by_text);
}

fn first_columns(query: &mut Query) -> impl Iterator<Item = &mut SelectItem> {
    first_select(query).into_iter().flat_map(|select| &mut select.projection)
}

/// `name`, or if that is taken, `name_1`, `name_2` and so on.
pub(crate) fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    if taken.insert(name.to_owned()) {
        return name.to_owned();
    }
    // Past a few, the count of all names is tried first, which keeps many repeats from taking quadratic time.
    let numbers = (1..10).chain(taken.len()..);
    let free = numbers.map(|number| format!("{name}_{number}")).find(|name| !taken.contains(name)).unwrap_or_default();
    taken.insert(free.clone());
    free
}

fn name_by_text(item: &mut SelectItem) {
    if let SelectItem::UnnamedExpr(expr) = item
        && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
    {
        *item = named(expr, expr.to_string());
    }
}

fn named(expr: &Expr, name: String) -> SelectItem {
    SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', name) }
}

/// None for a wildcard.
fn expression_and_name(item: &SelectItem) -> Option<(&Expr, String)> {
    match item {
        SelectItem::UnnamedExpr(expr @ Expr::Identifier(name)) | SelectItem::ExprWithAlias { expr, alias: name } => {
            Some((expr, name.value.clone()))
        }
        SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(path)) => Some((expr, path.last()?.value.clone())),
        SelectItem::UnnamedExpr(expr) => Some((expr, expr.to_string())),
        _ => None,
    }
}

struct NameColumns;

impl VisitorMut for NameColumns {
    type Break = Infallible;

    /// DataFusion gives a `WITH` query the names in its list only afterwards, too late for one that refers to itself.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        for recursive in query.with.iter_mut().filter(|with| with.recursive).flat_map(|with| &mut with.cte_tables) {
            for (item, column) in first_columns(&mut recursive.query).zip(&recursive.alias.columns) {
                let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else { break };
                *item = named(expr, column.name.value.clone());
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        // A number must not make the name of a later column.
        let mut taken: HashSet<String> =
            select.projection.iter().filter_map(expression_and_name).map(|(_, name)| name).collect();
        let mut seen = HashSet::new();
        for item in &mut select.projection {
            let Some((expr, name)) = expression_and_name(item) else { continue };
            if !seen.insert(name.clone()) {
                *item = named(expr, unique(&name, &mut taken));
            } else if let SelectItem::UnnamedExpr(expr @ Expr::Cast { .. }) = item {
                // DataFusion leaves casts out of its names, so `a` and `a::text` would clash.
                *item = named(expr, name);
            }
        }
        ControlFlow::Continue(())
    }
}

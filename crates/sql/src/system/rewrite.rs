//! Walks a query once, and puts what PostgreSQL's clients write in words that DataFusion knows.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArguments, Ident, ObjectName, Query, Select, SelectItem, SetExpr,
    TableAliasColumnDef, TableFactor, VisitMut, VisitorMut, visit_relations,
};

use super::absent::{drop_statement, drop_subquery, is_aggregate};
use super::names::empty_table;
use super::spellings::{count_vectors_from_one, respell, show_name, unqualify};
use super::template::{column_name, expand, table_name, without_parentheses};
use crate::error::{Error, Result};
use crate::syntax::tree::{break_on_error, first_select, words};

/// Their results are named as in PostgreSQL, where clients look for them.
const SESSION_FUNCTIONS: [&str; 7] = [
    "version",
    "current_schema",
    "current_schemas",
    "current_database",
    "current_user",
    "session_user",
    "current_setting",
];

type IsOfCatalog<'a> = &'a dyn Fn(&[&str]) -> bool;

/// `is_of_catalog` says whether a name in `FROM` is that of a table of `pg_catalog`.
pub(super) fn rewrite(query: &mut Query, is_of_catalog: IsOfCatalog) -> Result<()> {
    let found = |name: &ObjectName| {
        if is_of_catalog(&words(name)) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let reads_catalog = visit_relations(&*query, found).is_break();
    let mut rewriter = Rewriter { is_of_catalog, reads_catalog, with_queries: HashSet::new() };
    if reads_catalog {
        drop_statement(query, &|path| rewriter.is_empty(path))?;
    }
    let written = first_select(query).map(|select| select.projection.clone()).unwrap_or_default();
    if let ControlFlow::Break(error) = query.visit(&mut rewriter) {
        return Err(error);
    }
    let items = first_select(query).into_iter().flat_map(|select| &mut select.projection);
    items.zip(written).try_for_each(|(item, written)| present(item, &written))
}

/// Shows an oid's name where PostgreSQL would, and names a column by what was written, not by what it became.
fn present(item: &mut SelectItem, written: &SelectItem) -> Result<()> {
    let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else { return Ok(()) };
    show_name(expr)?;
    let SelectItem::UnnamedExpr(written) = written else { return Ok(()) };
    let name = match &*expr {
        Expr::Function(call)
            if let [name] = words(&call.name)[..]
                && SESSION_FUNCTIONS.contains(&name) =>
        {
            name.to_owned()
        }
        changed if changed != written => written.to_string(),
        _ => return Ok(()),
    };
    *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', name) };
    Ok(())
}

struct Rewriter<'a> {
    is_of_catalog: IsOfCatalog<'a>,
    /// The rules that rest on what the catalog holds apply only then.
    reads_catalog: bool,
    with_queries: HashSet<String>,
}

impl Rewriter<'_> {
    fn is_table(&self, path: &[&str]) -> bool {
        !matches!(path, [bare] if self.with_queries.contains(*bare)) && (self.is_of_catalog)(path)
    }

    fn is_empty(&self, path: &[&str]) -> bool {
        path.last().and_then(|name| empty_table(name)).is_some() && self.is_table(path)
    }

    fn expression(&self, expr: &mut Expr) -> Result<()> {
        if self.reads_catalog {
            drop_subquery(expr, &|path| self.is_empty(path))?;
            self.aggregate_single_row(expr)?;
            count_vectors_from_one(expr)?;
            map_list(expr)?;
        }
        respell(expr)
    }

    /// DataFusion takes a correlated subquery for a value only if it is an aggregate. One that picks a row by its oid
    /// has at most one, of which the greatest is that one.
    fn aggregate_single_row(&self, expr: &mut Expr) -> Result<()> {
        let Expr::Subquery(query) = expr else { return Ok(()) };
        let SetExpr::Select(select) = &mut *query.body else { return Ok(()) };
        let [from] = &select.from[..] else { return Ok(()) };
        let TableFactor::Table { name, alias, .. } = &from.relation else { return Ok(()) };
        let Some(Expr::BinaryOp { left, op: BinaryOperator::Eq, right }) =
            select.selection.as_ref().map(without_parentheses)
        else {
            return Ok(());
        };
        let path = words(name);
        let own_name = alias.as_ref().map(|alias| alias.name.value.as_str()).or(path.last().copied());
        let is_own_oid = |side: &Expr| {
            column_name(side) == Some("oid") && table_name(side).is_none_or(|table| Some(table) == own_name)
        };
        let is_of_outer_query = |side: &Expr| table_name(side).is_some_and(|table| Some(table) != own_name);
        let is_by_oid = is_own_oid(left) && is_of_outer_query(right) || is_own_oid(right) && is_of_outer_query(left);
        let picks_one = from.joins.is_empty() && self.is_table(&path) && is_by_oid;
        if picks_one
            && !is_aggregate(select)
            && let [SelectItem::UnnamedExpr(value) | SelectItem::ExprWithAlias { expr: value, .. }] =
                &mut select.projection[..]
        {
            *value = expand("max(_0)", &[value])?;
        }
        Ok(())
    }
}

/// From `ARRAY(SELECT f(x) FROM unnest(list) x)`.
fn map_list(expr: &mut Expr) -> Result<()> {
    if let Expr::Function(call) = &*expr
        && let (["array"], FunctionArguments::Subquery(query)) = (&words(&call.name)[..], &call.args)
        && let SetExpr::Select(select) = &*query.body
        && let ([SelectItem::UnnamedExpr(value)], [from]) = (&select.projection[..], &select.from[..])
        && let TableFactor::Table { name, alias: Some(alias), args: Some(list), .. } = &from.relation
        && let (["unnest"], [list]) = (&words(name)[..], &list.args[..])
        // Nothing else is in the query: no condition, order or join.
        && query.to_string() == format!("SELECT {value} FROM {}", from.relation)
    {
        *expr = expand(&format!("array_transform({list}, {} -> _0)", alias.name), &[value])?;
    }
    Ok(())
}

impl VisitorMut for Rewriter<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let with_queries = query.with.iter().flat_map(|with| &with.cte_tables);
        self.with_queries.extend(with_queries.map(|named| named.alias.name.value.clone()));
        ControlFlow::Continue(())
    }

    /// Without a table, `current_schema` can be no column.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        for item in select.projection.iter_mut().filter(|_| select.from.is_empty()) {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item
                && matches!(expr, Expr::Identifier(name) if name.value == "current_schema")
            {
                break_on_error(expand("current_schema()", &[]).map(|call| *expr = call))?;
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, alias, args: args @ Some(_), .. } = factor else {
            return ControlFlow::Continue(());
        };
        let is_qualified = name.0.len() > 1;
        unqualify(name);
        match (&words(name)[..], alias) {
            (["pg_get_keywords"], _) => {
                (*name, *args) =
                    (ObjectName::from(vec![Ident::new("pg_catalog"), Ident::new("pg_get_keywords")]), None);
            }
            // In PostgreSQL, the alias names the one column too.
            (["generate_series"], Some(alias)) if is_qualified && alias.columns.is_empty() => {
                alias.columns.push(TableAliasColumnDef { name: alias.name.clone(), data_type: None });
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        break_on_error(self.expression(expr))
    }
}

//! From a query's tree to its logical plan, over one state of each table that it names.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use chrono_tz::Tz;
use datafusion::common::TableReference;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, ScalarUDF};
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, Query, TableAlias, TableFactor, VisitMut, VisitorMut};
use itertools::Itertools;

use crate::catalog::HISTORY_SUFFIX;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::syntax::as_of::{self, History};
use crate::syntax::tree::words;
use crate::syntax::{Spellings, Statement, result_names};
use crate::tables::{FILES, Relation, Scope, Versions, as_of_function_name, is_as_of_function};
use crate::typing::Typing;
use crate::{system, unsupported};

/// A plan as its query spells it, before any rule.
pub(crate) struct Planned {
    pub plan: LogicalPlan,
    pub typing: Typing,
}

/// `statement` is a query, or the `EXPLAIN` of one. `declared` are its parameters' types, where they are known.
pub(crate) fn plan(scope: &Scope, statement: &Statement, declared: &[Option<DataType>]) -> Result<Planned> {
    let relations = Relations { scope, resolved: RefCell::default() };
    let mut query = query_of((*statement.tree).clone())?;
    let mut names = Names::of(&mut query)?;

    // A name that stands for no table may be that of a WITH query. If not, the planner asks again, and says where it is.
    let named = names.tables.iter().filter_map(|path| relations.get(path).ok()).collect_vec();
    let mut spellings = Spellings::default();
    for relation in named.iter().filter(|relation| !matches!(relation, Relation::System(_))) {
        spellings.add(relation.schema()?.fields());
        relation.state().inspect(|table| spellings.add(table.view.zipper().versions.fields()));
    }
    if let Some(respelled) = statement.respelled(&spellings)? {
        query = query_of(respelled)?;
        names = Names::of(&mut query)?;
    }
    let zones = named.iter().filter_map(|relation| Some(relation.state()?.view.zipper().rules.timezone));
    let zone = scope.settings.zone.or_else(|| zones.dedup().exactly_one().ok()).unwrap_or(Tz::UTC);

    system::rewrite(&scope.catalog, &mut query)?;
    unsupported::check_tree(&query)?;
    result_names::assign(&mut query);
    let mut as_of_functions = HashMap::new();
    as_of::rewrite(&mut query, &mut |name| {
        let (history, function) = history_of(&relations, &names, name, zone)?;
        as_of_functions.insert(history.function.clone(), function);
        Ok(history)
    })?;

    let typing = Typing::now_in(zone);
    let table = |name: &TableReference| Ok(provider_as_source(relations.get(&name.to_vec())?.provider(zone)?));
    let function = |name: &str| {
        as_of_functions.get(name).cloned().or_else(|| system::function(&scope.catalog, scope.settings, name))
    };
    let context = Context { typing, table: &table, function: &function };
    let fields = declared.iter().map(|declared| Some(Arc::new(Field::new("", declared.clone()?, true)))).collect();
    let mut parameters = PlannerContext::new().with_prepare_param_data_types(fields);
    let plan =
        SqlToRel::new(&context).sql_statement_to_plan_with_context(ast::Statement::Query(query), &mut parameters);
    let plan = plan.map_err(|error| with_pointer_to_history(error.into(), &named))?;
    check_times(&plan)?;
    unsupported::check_plan(&plan)?;
    Ok(Planned { plan, typing })
}

fn query_of(statement: ast::Statement) -> Result<Box<Query>> {
    match statement {
        ast::Statement::Query(query) => Ok(query),
        ast::Statement::Explain { statement, .. } => query_of(*statement),
        _ => Err(only_reads()),
    }
}

pub(crate) fn only_reads() -> Error {
    Error::new(ErrorKind::Forbidden, "ziplake's SQL only reads: it has SELECT, EXPLAIN, SHOW, DESCRIBE and SET")
}

/// Each name is resolved once, so a file is surveyed once.
struct Relations<'a> {
    scope: &'a Scope<'a>,
    resolved: RefCell<HashMap<Vec<String>, Result<Relation>>>,
}

impl Relations<'_> {
    fn get(&self, path: &[String]) -> Result<Relation> {
        let resolve = || self.scope.resolve(&path.iter().map(String::as_str).collect_vec());
        self.resolved.borrow_mut().entry(path.to_vec()).or_insert_with(resolve).clone()
    }
}

fn path_of(name: &ObjectName) -> Vec<String> {
    words(name).into_iter().map(str::to_owned).collect()
}

/// What a query names.
#[derive(Default)]
struct Names {
    tables: Vec<Vec<String>>,
    with_queries: HashSet<String>,
}

impl Names {
    /// Also puts each file, which is written as text, in its namespace; and refuses what would write.
    fn of(query: &mut Query) -> Result<Names> {
        let mut names = Names::default();
        query.visit(&mut names).break_value().map_or(Ok(names), Err)
    }
}

impl VisitorMut for Names {
    type Break = Error;

    fn pre_visit_statement(&mut self, _: &mut ast::Statement) -> ControlFlow<Error> {
        ControlFlow::Break(only_reads())
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Error> {
        if select.into.is_some() { ControlFlow::Break(only_reads()) } else { ControlFlow::Continue(()) }
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let with_queries = query.with.iter().flat_map(|with| &with.cte_tables);
        self.with_queries.extend(with_queries.map(|named| named.alias.name.value.clone()));
        if query.locks.is_empty() { ControlFlow::Continue(()) } else { ControlFlow::Break(only_reads()) }
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, alias, args: None, .. } = factor else {
            return ControlFlow::Continue(());
        };
        if let [only] = &name.0[..]
            && let Some(file) = only.as_ident().filter(|name| name.quote_style == Some('\'')).cloned()
        {
            let stem = Path::new(&file.value).file_prefix().unwrap_or_default().to_string_lossy().to_lowercase();
            alias.get_or_insert(TableAlias { explicit: true, name: Ident::new(stem), columns: Vec::new(), at: None });
            *name = ObjectName::from(vec![Ident::with_quote('"', FILES), file]);
        }
        self.tables.push(path_of(name));
        ControlFlow::Continue(())
    }
}

fn history_of(relations: &Relations, names: &Names, name: &ObjectName, zone: Tz) -> Result<(History, ScalarUDF)> {
    let refusal = || Error::invalid(format!("FOR SYSTEM_TIME AS OF applies to a zipper table, and {name} is not one"));
    let path = path_of(name);
    if matches!(&path[..], [only] if names.with_queries.contains(only)) {
        return Err(refusal());
    }
    let (Relation::Current(table, _) | Relation::History(table)) = relations.get(&path)? else { return Err(refusal()) };
    let versions = Versions::history(table, zone)?;
    let zipper = versions.zipper();
    let full_name = [zipper.name().namespace().to_owned(), format!("{}{HISTORY_SUFFIX}", zipper.name().table())];
    let history = History {
        name: ObjectName::from(full_name.map(|part| Ident::with_quote('"', part)).to_vec()),
        valid_columns: [zipper.valid_from(), zipper.valid_to()]
            .map(|column| zipper.versions.field(column).name().clone()),
        function: as_of_function_name(zipper),
    };
    Ok((history, versions.as_of_function()))
}

/// Only the plan knows which table an unqualified column belongs to.
fn check_times(plan: &LogicalPlan) -> Result<()> {
    let is_as_of_own_column = |part: &Expr| {
        let Expr::BinaryExpr(BinaryExpr { left, right, .. }) = part else { return Ok(false) };
        let (Expr::Column(validity), Expr::ScalarFunction(call)) = (&**left, &**right) else { return Ok(false) };
        let is_own = || right.column_refs().iter().any(|column| column.relation == validity.relation);
        Ok(is_as_of_function(call.name()) && is_own())
    };
    let check = |expr: &Expr| match expr.exists(is_as_of_own_column)? {
        true => {
            Err(Error::invalid("FOR SYSTEM_TIME AS OF takes a column of the join's other side, not of its own table")
                .into())
        }
        false => Ok(TreeNodeRecursion::Continue),
    };
    Ok(plan.apply_with_subqueries(|node| node.apply_expressions(check)).map(drop)?)
}

/// For a query that was meant for the stored table.
fn with_pointer_to_history(mut error: Error, named: &[Relation]) -> Error {
    let is_missing = |field: &Field| {
        let name = field.name();
        [format!("column {name:?}"), format!(".{name}\" (")].iter().any(|said| error.message.contains(said))
    };
    let current = named.iter().filter(|relation| matches!(relation, Relation::Current(..))).filter_map(Relation::state);
    let meant = current.map(|table| table.view.zipper()).find(|zipper| {
        [zipper.valid_from(), zipper.valid_to()].iter().any(|&column| is_missing(zipper.versions.field(column)))
    });
    if let Some(zipper) = meant.filter(|_| error.kind == ErrorKind::UnknownColumn) {
        let (name, [from, to]) =
            (zipper.name(), [zipper.valid_from(), zipper.valid_to()].map(|at| zipper.versions.field(at).name()));
        error.message = format!(
            "{name} has the current rows, without {from} and {to}; every version is in {name}{HISTORY_SUFFIX}, and \
             those of one time in {name} FOR SYSTEM_TIME AS OF '2025-03-01'"
        );
    }
    error
}

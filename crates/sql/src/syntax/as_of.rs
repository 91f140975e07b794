//! Turns `t FOR SYSTEM_TIME AS OF x` into `t__history`, and the condition `valid_from <= x AND valid_to > x`.
//!
//! For a constant the condition goes into a subquery, and for a column of the other side into the join. DataFusion would
//! drop the clause without a word, so any that is left over is an error.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, Join, JoinConstraint, JoinOperator, ObjectName, Query, Select, SetExpr, Spanned,
    TableAlias, TableFactor, TableVersion, TableWithJoins, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::standardize::call;
use super::tree::{break_on_error, exists_outside_subqueries};
use crate::error::{Error, Result};

/// What stands for a table that is read as of a time.
pub(crate) struct History {
    /// The table of all its versions.
    pub name: ObjectName,
    pub valid_columns: [String; 2],
    /// The function that turns a time into a value of those columns.
    pub function: String,
}

pub(crate) fn rewrite(query: &mut Query, history_of: &mut dyn FnMut(&ObjectName) -> Result<History>) -> Result<()> {
    VisitMut::visit(query, &mut Rewrite { history_of }).break_value().map_or(Ok(()), Err)
}

struct Rewrite<'a> {
    history_of: &'a mut dyn FnMut(&ObjectName) -> Result<History>,
}

impl VisitorMut for Rewrite<'_> {
    type Break = Error;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        break_on_error(self.in_select(select))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        break_on_error(match factor {
            TableFactor::NestedJoin { table_with_joins, .. } => self.in_joins(table_with_joins),
            _ => self.at_constant(factor),
        })
    }
}

impl Rewrite<'_> {
    fn in_select(&mut self, select: &mut Select) -> Result<()> {
        for (place, tables) in select.from.iter_mut().enumerate() {
            self.in_joins(tables)?;
            // After a comma the condition belongs in WHERE, unless an outer join may put nulls in this table's place.
            let keeps_rows = |join: &Join| {
                !matches!(
                    join.join_operator,
                    JoinOperator::Right(_) | JoinOperator::RightOuter(_) | JoinOperator::FullOuter(_)
                )
            };
            if place > 0 && has_time_of_other_side(&tables.relation) && tables.joins.iter().all(keeps_rows) {
                let validity = self.take_clause(&mut tables.relation)?;
                select.selection = Some(and(select.selection.take(), validity));
            }
        }
        Ok(())
    }

    fn in_joins(&mut self, tables: &mut TableWithJoins) -> Result<()> {
        for join in tables.joins.iter_mut().filter(|join| has_time_of_other_side(&join.relation)) {
            if let JoinOperator::CrossJoin(JoinConstraint::None) = join.join_operator {
                join.join_operator = JoinOperator::Inner(JoinConstraint::None);
            }
            let (JoinOperator::Join(constraint)
            | JoinOperator::Inner(constraint)
            | JoinOperator::Left(constraint)
            | JoinOperator::LeftOuter(constraint)) = &mut join.join_operator
            else {
                return Err(Error::invalid("a temporal join is an inner, left or cross join").at(join.relation.span()));
            };
            let own = match std::mem::replace(constraint, JoinConstraint::None) {
                JoinConstraint::On(condition) => Some(condition),
                JoinConstraint::None => None,
                _ => {
                    return Err(
                        Error::invalid("a temporal join takes ON, not USING or NATURAL").at(join.relation.span())
                    );
                }
            };
            *constraint = JoinConstraint::On(and(own, self.take_clause(&mut join.relation)?));
        }
        Ok(())
    }

    fn at_constant(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { version: Some(_), .. } = factor else { return Ok(()) };
        if has_time_of_other_side(factor) {
            let message = "FOR SYSTEM_TIME AS OF takes a column only in a join, from a table on its left; elsewhere it \
                           takes a constant, such as '2025-03-01'";
            return Err(Error::invalid(message).at(factor.span()));
        }
        let validity = self.take_clause(factor)?;
        let mut subquery = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t")?.parse_query()?;
        if let (SetExpr::Select(select), TableFactor::Table { alias, .. }) = (&mut *subquery.body, &*factor) {
            let alias = alias.clone();
            select.from = vec![TableWithJoins { relation: factor.clone(), joins: Vec::new() }];
            select.selection = Some(validity);
            *factor = TableFactor::Derived { lateral: false, subquery, alias, sample: None };
        }
        Ok(())
    }

    /// Makes `factor` the table of all versions, and gives the condition that stands for its clause.
    fn take_clause(&mut self, factor: &mut TableFactor) -> Result<Expr> {
        let span = factor.span();
        let TableFactor::Table { name, alias, version, args: None, .. } = factor else {
            return Err(Error::invalid("FOR SYSTEM_TIME AS OF applies to a table, not to a function").at(span));
        };
        let Some(TableVersion::ForSystemTimeAsOf(time)) = version.take() else {
            return Err(Error::invalid("to read a table at a time, write FOR SYSTEM_TIME AS OF").at(span));
        };
        let history = (self.history_of)(name).map_err(|error| error.at(span))?;
        let own_name = name.0.last().and_then(|last| last.as_ident()).cloned().unwrap_or_else(|| Ident::new("t"));
        let alias = alias.get_or_insert(TableAlias { explicit: true, name: own_name, columns: Vec::new(), at: None });
        if !alias.columns.is_empty() {
            return Err(Error::invalid("with FOR SYSTEM_TIME AS OF, an alias cannot rename the columns").at(span));
        }
        *name = history.name;
        let compare = |column: String, op| Expr::BinaryOp {
            left: Box::new(Expr::CompoundIdentifier(vec![alias.name.clone(), Ident::with_quote('"', column)])),
            op,
            right: Box::new(call(&history.function, vec![time.clone()])),
        };
        let [from, to] = history.valid_columns;
        Ok(and(Some(compare(from, BinaryOperator::LtEq)), compare(to, BinaryOperator::Gt)))
    }
}

/// Whether the table is read as of an expression that has a column, other than within a subquery.
fn has_time_of_other_side(factor: &TableFactor) -> bool {
    let TableFactor::Table { version: Some(TableVersion::ForSystemTimeAsOf(time)), .. } = factor else { return false };
    exists_outside_subqueries(time, |expr| matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)))
}

fn and(left: Option<Expr>, right: Expr) -> Expr {
    match left {
        Some(left) => Expr::BinaryOp { left: Box::new(left), op: BinaryOperator::And, right: Box::new(right) },
        None => right,
    }
}

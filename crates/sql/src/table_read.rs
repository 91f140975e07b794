//! Recognizes a part of a plan that only picks rows and columns from one zipper table.

use arrow::datatypes::DataType;
use datafusion::catalog::default_table_source::DefaultTableSource;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};

use crate::tables::Versions;

/// Qualifies the table's own columns, whatever the query calls them.
pub(crate) const OWN: &str = "ziplake:versions";

pub(crate) struct TableRead<'a> {
    pub table: &'a Versions,
    /// For each column of the plan, its index among the history's.
    pub columns: Vec<usize>,
    /// All of these hold for its rows. Their columns are the table's own.
    pub conditions: Vec<Expr>,
}

impl<'a> TableRead<'a> {
    pub fn of(plan: &'a LogicalPlan) -> Option<TableRead<'a>> {
        match plan {
            // The scan's own filters only rule rows out, and stand again above it.
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
                let table =
                    scan.source.downcast_ref::<DefaultTableSource>()?.table_provider.downcast_ref::<Versions>()?;
                let chosen =
                    scan.projection.as_ref().map(|chosen| chosen.iter().map(|&at| table.columns[at]).collect());
                Some(TableRead {
                    table,
                    columns: chosen.unwrap_or_else(|| table.columns.clone()),
                    conditions: Vec::new(),
                })
            }
            LogicalPlan::SubqueryAlias(alias) => TableRead::of(&alias.input),
            LogicalPlan::Projection(projection) => {
                let input = TableRead::of(&projection.input)?;
                let column = |expr: &Expr| {
                    let unaliased = if let Expr::Alias(alias) = expr { &alias.expr } else { expr };
                    Some(input.columns[projection.input.schema().maybe_index_of_column(unaliased.try_as_col()?)?])
                };
                Some(TableRead { columns: projection.expr.iter().map(column).collect::<Option<_>>()?, ..input })
            }
            LogicalPlan::Filter(filter) => {
                let mut read = TableRead::of(&filter.input)?;
                for condition in split_conjunction(&filter.predicate) {
                    read.conditions.push(read.in_own_columns(condition, filter.input.schema())?);
                }
                Some(read)
            }
            _ => None,
        }
    }

    /// One of the history's columns.
    pub fn own(&self, column: usize) -> Column {
        Column::new(Some(TableReference::bare(OWN)), self.table.zipper().versions.field(column).name())
    }

    /// `schema` is that of the plan which this read stands for; other columns stay as they are. None for an expression
    /// that cannot be moved or repeated.
    pub fn in_own_columns(&self, expr: &Expr, schema: &DFSchema) -> Option<Expr> {
        let is_fixed = |part: &Expr| {
            Ok(part.is_volatile_node()
                || matches!(
                    part,
                    Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) | Expr::OuterReferenceColumn(..)
                ))
        };
        if expr.exists(is_fixed).ok()? {
            return None;
        }
        let renamed = expr.clone().transform_up(|part| {
            Ok(match part.try_as_col().and_then(|column| schema.maybe_index_of_column(column)) {
                Some(index) => Transformed::yes(Expr::Column(self.own(self.columns[index]))),
                None => Transformed::no(part),
            })
        });
        renamed.ok().map(|renamed| renamed.data)
    }

    /// Takes `column = x` out of `conditions`, and gives an x that has none of the table's columns.
    pub fn take_equal(&self, conditions: &mut Vec<Expr>, column: usize) -> Option<Expr> {
        let (place, value) = conditions.iter().enumerate().find_map(|(place, condition)| {
            Some((place, self.compared_with(condition, column, Operator::Eq)?.clone()))
        })?;
        conditions.remove(place);
        Some(value)
    }

    /// Takes `valid_from <= x` and `valid_to > x` out of `conditions`, and gives x.
    pub fn take_validity(&self, conditions: &mut Vec<Expr>) -> Option<Expr> {
        let zipper = self.table.zipper();
        let start = |condition| self.compared_with(condition, zipper.valid_from(), Operator::LtEq);
        let end = |condition| self.compared_with(condition, zipper.valid_to(), Operator::Gt);
        let time = conditions
            .iter()
            .filter_map(start)
            .find(|&time| conditions.iter().any(|other| end(other) == Some(time)))?;
        let (time, rest) = (time.clone(), conditions.iter().filter(|&other| start(other).or(end(other)) != Some(time)));
        *conditions = rest.cloned().collect();
        Some(time)
    }

    fn compared_with<'e>(&self, condition: &'e Expr, column: usize, wanted: Operator) -> Option<&'e Expr> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        let own = self.own(column);
        // Integers of either width are the same keys.
        let is_int = *self.table.zipper().versions.field(column).data_type() == DataType::Int32;
        let is_column = |side: &Expr| match side {
            Expr::Cast(cast) if is_int && *cast.field.data_type() == DataType::Int64 => {
                cast.expr.try_as_col() == Some(&own)
            }
            _ => side.try_as_col() == Some(&own),
        };
        let other = if *op == wanted && is_column(left) {
            right
        } else if op.swap() == Some(wanted) && is_column(right) {
            left
        } else {
            return None;
        };
        other.column_refs().iter().all(|column| column.relation != own.relation).then_some(other)
    }
}

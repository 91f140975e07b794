//! A query for some columns of one key's row. Optimizing and running it as a plan would take many times as long as the
//! lookup itself.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use chrono_tz::Tz;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::logical_plan::{FetchType, SkipType};
use datafusion::logical_expr::{Expr, LogicalPlan};
use ziplake_history::Keys;
use ziplake_read::When;

use crate::error::Result;
use crate::functions::argument_of;
use crate::parameters::index_of;
use crate::table_read::TableRead;
use crate::tables::{Relation, Scope, micros, without_later_ends};
use crate::typing::{Place, place};

pub(crate) struct Lookup {
    table: String,
    /// What the plan was made for.
    versions: SchemaRef,
    session_zone: Option<Tz>,
    zone: Tz,
    /// Among the history's.
    columns: Vec<usize>,
    key: Vec<Expr>,
    as_of: Option<Expr>,
}

impl Lookup {
    /// From a plan as the query spells it, before any rule.
    pub fn of(plan: &LogicalPlan, scope: &Scope, zone: Tz) -> Option<Lookup> {
        if let LogicalPlan::Limit(limit) = plan {
            let keeps_a_row = matches!(
                (limit.get_skip_type(), limit.get_fetch_type()),
                (Ok(SkipType::Literal(0)), Ok(FetchType::Literal(None | Some(1..))))
            );
            return Lookup::of(&limit.input, scope, zone).filter(|_| keeps_a_row);
        }
        let read = TableRead::of(plan)?;
        let (zipper, mut conditions) = (read.table.zipper(), read.conditions.clone());
        let key: Vec<Expr> =
            zipper.rules.key.iter().map(|&column| read.take_equal(&mut conditions, column)).collect::<Option<_>>()?;
        let as_of = match read.table.when {
            When::At(_) => None,
            _ => Some(argument_of(&read.take_validity(&mut conditions)?, &read.table.as_of_function())?.clone()),
        };
        let is_value = |expr: &Expr| matches!(expr, Expr::Literal(..) | Expr::Placeholder(_));
        (conditions.is_empty() && key.iter().chain(&as_of).all(is_value)).then(|| Lookup {
            table: zipper.name().to_string(),
            versions: zipper.versions.clone(),
            session_zone: scope.settings.zone,
            zone,
            columns: read.columns,
            key,
            as_of,
        })
    }

    /// None if the query must be planned after all: the table's columns have changed, or a value is null or of an
    /// unusual type.
    pub fn run(&self, scope: &Scope, parameters: &[ScalarValue]) -> Result<Option<RecordBatch>> {
        let Relation::Current(table, session_time) = scope.current(&self.table)? else { return Ok(None) };
        let zipper = table.view.zipper();
        if zipper.versions != self.versions || scope.settings.zone != self.session_zone {
            return Ok(None);
        }
        let value = |expr: &Expr| match expr {
            Expr::Placeholder(placeholder) => parameters.get(index_of(&placeholder.id)?).cloned(),
            _ => expr.as_literal().cloned(),
        };
        let key_part = |(expr, &column): (&Expr, &usize)| {
            let (value, own_type) = (value(expr)?, zipper.versions.field(column).data_type());
            match place(&value, own_type, self.zone).ok()? {
                Some(Place::At(placed)) => placed.to_array().ok(),
                _ => value.to_array().ok().filter(|_| value.data_type() == *own_type && !value.is_null()),
            }
        };
        let Some(key) = self.key.iter().zip(&zipper.rules.key).map(key_part).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let time = match self.as_of.as_ref().map(value) {
            None => session_time,
            Some(Some(time)) if !time.is_null() => micros(&time.to_array()?, &table)?.iter().next().flatten(),
            Some(_) => return Ok(None),
        };
        let row = ziplake_read::get(&table.view, Keys::encode(&key)?.get(0), table.instant(time))?;
        let found =
            row.map_or_else(|| RecordBatch::new_empty(self.versions.clone()), |row| row.batch.slice(row.row, 1));
        without_later_ends(found.project(&self.columns)?, &self.columns, &table).map(Some)
    }
}

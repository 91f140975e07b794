//! `TABLE` and `TABLE__history`: the versions of one time, and all of them.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Int64Type, Schema, SchemaRef};
use async_trait::async_trait;
use chrono_tz::Tz;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{self, ColumnStatistics, Statistics};
use datafusion::logical_expr::{Expr, ScalarUDF, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use ziplake_history::event::field_id;
use ziplake_history::version;
use ziplake_read::filter::Condition;
use ziplake_read::{Filter, Scan, ScanPart, When, plan_lookups, plan_scan};
use ziplake_table::{Side, TableFile, Zipper};

use super::parts::{Batches, Part, PartsExec, in_zone};
use crate::catalog::TableState;
use crate::error::{Error, Result};
use crate::functions::unary;
use crate::prune;

/// Starts the name of each table's [`Versions::as_of_function`].
const AS_OF: &str = "as_of:";

#[derive(Clone)]
pub(crate) struct Versions {
    pub table: TableState,
    pub when: When,
    /// For each column of `schema`, its index among the history's.
    pub columns: Vec<usize>,
    pub schema: SchemaRef,
}

/// All but the two of validity, so that a query meant for the stored table fails.
fn current_columns(zipper: &Zipper) -> Vec<usize> {
    (0..zipper.source.len()).chain(zipper.deleted_flag()).collect()
}

impl Versions {
    pub fn current(table: TableState, at: Option<i64>, zone: Tz) -> Result<Versions> {
        let columns = table.visible(current_columns(table.view.zipper()));
        let schema = in_zone(&table.view.zipper().versions.project(&columns)?, zone);
        Ok(Versions { when: When::At(table.instant(at)), columns, schema, table })
    }

    pub fn history(table: TableState, zone: Tz) -> Result<Versions> {
        let columns = table.visible(0..table.view.zipper().versions.fields().len());
        let schema = in_zone(&table.view.zipper().versions.project(&columns)?, zone);
        Ok(Versions { when: When::Always, columns, schema, table })
    }

    /// The schema of some of its columns, which are given by their indices among the history's.
    pub fn schema_of(&self, columns: &[usize]) -> common::Result<Schema> {
        let places = columns.iter().filter_map(|column| self.columns.iter().position(|own| own == column));
        Ok(self.schema.project(&places.collect_vec())?)
    }

    pub fn zipper(&self) -> &Zipper {
        self.table.view.zipper()
    }

    /// Turns the time of `FOR SYSTEM_TIME AS OF` into a value of this history's validity columns. As for `--at`, one
    /// without an offset is in the table's zone, and one after the open versions' end finds them.
    pub fn as_of_function(&self) -> ScalarUDF {
        // Only the source's columns can be hidden, and they come first.
        let start = self.schema.field(self.columns.partition_point(|&column| column < self.zipper().valid_from()));
        let (table, validity) = (self.table.clone(), start.data_type().clone());
        unary(as_of_function_name(self.zipper()), validity.clone(), move |times| {
            let instants: Int64Array = micros(times, &table)?.unary(|time| table.instant(Some(time)));
            // Arrow casts to a date only from the narrower integer.
            let narrow = if validity == DataType::Date32 { DataType::Int32 } else { DataType::Int64 };
            Ok(cast(&cast(&instants, &narrow)?, &validity)?)
        })
    }

    fn statistics(&self, columns: &[usize], schema: &SchemaRef, keys: Option<usize>) -> Statistics {
        let (view, zipper) = (&self.table.view, self.zipper());
        let files = view.files(Side::History).iter().filter(|file| self.when.may_admit(file));
        let stored: u64 = files.map(|file| file.entry().rows().saturating_sub(file.live.deleted_rows())).sum();
        let rows = keys.unwrap_or((stored + view.pending_events()) as usize);
        let distinct = ziplake_maintain::statistics::published(&zipper.history);
        let of_column = |&column: &usize| {
            let count = field_id(zipper.versions.field(column)).and_then(|id| distinct.get(&id));
            let count = count.map_or(Precision::Absent, |&count| Precision::Inexact(rows.min(count as usize).max(1)));
            ColumnStatistics::new_unknown().with_distinct_count(count)
        };
        let row_bytes: usize =
            schema.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(24)).sum();
        Statistics {
            num_rows: Precision::Inexact(rows),
            total_byte_size: Precision::Inexact(rows * row_bytes),
            column_statistics: columns.iter().map(of_column).collect(),
        }
    }

    fn condition(&self, filters: &[Expr]) -> Condition {
        let zipper = self.zipper();
        // Where the history is cut short, its stored ends are not those that a query sees.
        let has_bounds = |column| self.table.complete_through.is_none() || column != zipper.valid_to();
        prune::condition(filters, &|name| {
            zipper
                .versions
                .fields()
                .find(name)
                .filter(|(column, _)| has_bounds(*column))
                .map(|(_, field)| field.clone())
        })
    }
}

pub(crate) fn as_of_function_name(zipper: &Zipper) -> String {
    format!("{AS_OF}{}", zipper.name())
}

pub(crate) fn is_as_of_function(name: &str) -> bool {
    name.starts_with(AS_OF)
}

/// Times, dates or their text, in microseconds.
pub(crate) fn micros(times: &ArrayRef, table: &TableState) -> Result<Int64Array> {
    if times.data_type().is_numeric() {
        return Err(Error::invalid("FOR SYSTEM_TIME AS OF takes a time, not a number; dates go in single quotes"));
    }
    let instants = ziplake_formats::instants(times, table.view.zipper().rules.timezone).map_err(Error::invalid)?;
    Ok(instants.reinterpret_cast::<Int64Type>())
}

/// Opens the versions that end after the instant through which the table's source is complete. `versions` has these
/// `columns` of the history.
pub(crate) fn without_later_ends(versions: RecordBatch, columns: &[usize], table: &TableState) -> Result<RecordBatch> {
    let zipper = table.view.zipper();
    let ends = columns.iter().position(|&column| column == zipper.valid_to());
    let Some((ends, last)) = ends.zip(table.complete_through) else { return Ok(versions) };
    let (schema, mut columns, _) = versions.into_parts();
    let stored = cast(&columns[ends], &DataType::Int64)?;
    let is_later = BooleanArray::from_unary(stored.as_primitive::<Int64Type>(), |end| end > last);
    let open = arrow::array::Scalar::new(version::column(vec![zipper.rules.open_end()], zipper.rules.grain));
    columns[ends] = zip(&is_later, &open, &columns[ends])?;
    Ok(RecordBatch::try_new(schema, columns)?)
}

/// A part without rows that counts the query towards automatic indexes, so that only one partition waits for that.
fn counting(table: &TableState, filter: &Filter, batch_rows: usize) -> Part {
    let (view, filter) = (table.view.clone(), filter.clone());
    let count = move || {
        ziplake_maintain::index::count_query(&view, &filter);
        Ok(Box::new(std::iter::empty()) as Batches)
    };
    Part { rows: batch_rows as u64, open: Box::new(count) }
}

#[async_trait]
impl TableProvider for Versions {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// The scan only rules rows out, and DataFusion tests those that are left.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> common::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    /// A limit needs nothing here: parts are opened, and their pages decoded, only as their rows are pulled.
    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> common::Result<Arc<dyn ExecutionPlan>> {
        let chosen = projection.cloned().unwrap_or_else(|| (0..self.columns.len()).collect());
        let (schema, columns) =
            (Arc::new(self.schema.project(&chosen)?), chosen.iter().map(|&at| self.columns[at]).collect_vec());
        let (table, filter) = (self.table.clone(), Filter::pruning(self.condition(filters)));
        let when = match (self.when, table.complete_through) {
            (When::Always, Some(last)) => When::StartedBy(last),
            (when, _) => when,
        };
        let keys = filter.condition().keys(self.zipper());
        let statistics = self.statistics(&columns, &schema, keys.as_ref().map(|keys| keys.len()));
        let name = self.zipper().name();
        let (description, partitions) = match &keys {
            Some(keys) => (format!("{name}, lookups={}", keys.len()), 1),
            None => {
                let files = table.view.files(Side::History);
                let is_left =
                    |file: &&TableFile| when.may_admit(file) && filter.may_match(&table.view.reader, file.entry());
                let left = files.iter().filter(is_left).count();
                let threads =
                    session.config().target_partitions() * if table.view.reader.lake.store.is_remote() { 4 } else { 1 };
                let is_small =
                    statistics.num_rows.get_value().is_some_and(|&rows| rows <= session.config().batch_size());
                (format!("{name}, files={left} of {}", files.len()), if is_small && left < 2 { 1 } else { threads })
            }
        };
        let (batch_rows, counted) = (session.config().batch_size(), std::sync::Once::new());
        let plan_parts = move || {
            let scan = Scan { when, filter: Some(&filter), columns: &columns };
            let parts = match &keys {
                Some(keys) => plan_lookups(&table.view, &scan, keys)?,
                None => plan_scan(&table.view, &scan)?,
            };
            let part = |part: ScanPart| {
                let (rows, table, columns) = (part.rows(), table.clone(), columns.clone());
                let present = move |versions: ziplake_lake::Result<_>| without_later_ends(versions?, &columns, &table);
                Part { rows, open: Box::new(move || Ok(Box::new(part.open()?.map(present)) as Batches)) }
            };
            let mut parts = parts.into_iter().flat_map(|whole| whole.split(batch_rows)).map(part).collect_vec();
            if keys.is_none() {
                counted.call_once(|| parts.push(counting(&table, &filter, batch_rows)));
            }
            Ok(parts)
        };
        Ok(Arc::new(PartsExec::new(description, schema, partitions, plan_parts).with_statistics(statistics)))
    }
}

impl fmt::Debug for Versions {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.zipper().name())
    }
}

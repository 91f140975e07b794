//! `TABLE__changes`: the events of the log, with when each was committed.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use chrono_tz::Tz;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{self, Statistics};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use ziplake_read::scan_log_file;
use ziplake_table::{Side, View};

use super::parts::{Batches, Part, PartsExec, in_zone};
use crate::catalog::TableState;
use crate::error::Result;
use crate::prune;

pub(super) struct Log {
    view: View,
    /// For each column of `schema`, its index among the log's.
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl Log {
    pub fn new(table: TableState, zone: Tz) -> Result<Log> {
        let events = &table.view.zipper().events;
        let columns = table.visible(0..events.fields().len());
        Ok(Log { schema: in_zone(&events.project(&columns)?, zone), columns, view: table.view })
    }
}

#[async_trait]
impl TableProvider for Log {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> common::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> common::Result<Arc<dyn ExecutionPlan>> {
        let (view, zipper) = (self.view.clone(), self.view.zipper());
        let chosen = projection.cloned().unwrap_or_else(|| (0..self.columns.len()).collect());
        let schema = Arc::new(self.schema.project(&chosen)?);
        let columns: Arc<Vec<usize>> = Arc::new(chosen.iter().map(|&at| self.columns[at]).collect());
        let condition = Arc::new(prune::condition(filters, &|name| Some(zipper.events.fields().find(name)?.1.clone())));
        let files = view.files(Side::Log);
        let rows = files.iter().map(|file| file.entry().rows() as usize).sum();
        let statistics = Statistics::new_unknown(&schema).with_num_rows(Precision::Inexact(rows));
        let description = format!("{}, files={}", zipper.log.name, files.len());
        let partitions = files.len().clamp(1, session.config().target_partitions());
        let plan_parts = move || {
            let part = |file: &ziplake_table::TableFile| {
                let (view, index, condition, columns) = (view.clone(), file.index, condition.clone(), columns.clone());
                let open = move || {
                    let events = scan_log_file(view, index, &condition, &columns)?;
                    Ok(Box::new(events.map(|events| Ok(events?))) as Batches)
                };
                Part { rows: file.entry().rows(), open: Box::new(open) }
            };
            Ok(view.files(Side::Log).iter().map(part).collect())
        };
        Ok(Arc::new(PartsExec::new(description, schema, partitions, plan_parts).with_statistics(statistics)))
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.view.zipper().log.name)
    }
}

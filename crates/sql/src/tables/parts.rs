//! The one scan under every table: parts that are dealt out to the partitions, each read by the thread that asks for it.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimestampMicrosecondType};
use chrono_tz::Tz;
use datafusion::common::{self, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures_util::StreamExt;
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::typing::timestamptz;

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(super) struct Part {
    /// About how many rows it has.
    pub rows: u64,
    pub open: Box<dyn FnOnce() -> Result<Batches> + Send>,
}

/// Gives the same parts each time.
type PlanParts = dyn Fn() -> Result<Vec<Part>> + Send + Sync;

pub(super) struct PartsExec {
    description: String,
    plan_parts: Box<PlanParts>,
    /// For each partition, its parts until it starts.
    shares: Mutex<Vec<Option<Vec<Part>>>>,
    statistics: Statistics,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl PartsExec {
    /// The parts' batches have the columns of `schema`, but may have another zone.
    pub fn new(
        description: String,
        schema: SchemaRef,
        partitions: usize,
        plan_parts: impl Fn() -> Result<Vec<Part>> + Send + Sync + 'static,
    ) -> PartsExec {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema.clone()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        PartsExec {
            description,
            plan_parts: Box::new(plan_parts),
            shares: Mutex::default(),
            statistics: Statistics::new_unknown(&schema),
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    pub fn with_statistics(self, statistics: Statistics) -> PartsExec {
        PartsExec { statistics, ..self }
    }

    /// The first partition to start plans for all. One that starts again, as in a recursive query, plans again.
    fn share(&self, partition: usize) -> Result<Vec<Part>> {
        let mut shares = self.shares.lock().unwrap_or_else(PoisonError::into_inner);
        if shares.get(partition).is_none_or(Option::is_none) {
            *shares = dealt((self.plan_parts)()?, self.properties.partitioning.partition_count());
        }
        Ok(shares.get_mut(partition).and_then(Option::take).unwrap_or_default())
    }
}

/// Each part goes to the partition that has the fewest rows so far, the largest part first.
fn dealt(parts: Vec<Part>, partitions: usize) -> Vec<Option<Vec<Part>>> {
    let mut shares = (0..partitions).map(|_| (0, Vec::new())).collect_vec();
    for part in parts.into_iter().sorted_by_key(|part| std::cmp::Reverse(part.rows)) {
        if let Some((rows, parts)) = shares.iter_mut().min_by_key(|(rows, _)| *rows) {
            *rows += part.rows + 1;
            parts.push(part);
        }
    }
    shares.into_iter().map(|(_, parts)| Some(parts)).collect()
}

impl ExecutionPlan for PartsExec {
    fn name(&self) -> &str {
        "ZiplakeScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> common::Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// Reads block. The runtime is SQL's own, and has threads to spare for that.
    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> common::Result<SendableRecordBatchStream> {
        let (schema, batch_rows) = (self.schema(), context.session_config().batch_size());
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = self.share(partition)?.into_iter().map(|part| (part.open)()).flatten_ok().map(Result::flatten);
        let slices = batches.map(move |batch| {
            let batch = conformed(&batch?, &schema)?;
            metrics.record_output(batch.num_rows());
            let starts = (0..batch.num_rows()).step_by(batch_rows);
            Ok::<_, Error>(starts.map(move |start| batch.slice(start, batch_rows.min(batch.num_rows() - start))))
        });
        // A task that this one has spawned or woken waits for this thread, and no other may take it, until this one yields.
        let stream = futures_util::stream::iter(slices.flatten_ok()).then(|batch| async {
            tokio::task::yield_now().await;
            Ok(batch?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn partition_statistics(&self, partition: Option<usize>) -> common::Result<Arc<Statistics>> {
        Ok(Arc::new(partition.map_or_else(|| self.statistics.clone(), |_| Statistics::new_unknown(&self.schema()))))
    }
}

impl DisplayAs for PartsExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        let columns = self.schema().fields().iter().map(|field| field.name()).join(", ");
        write!(out, "{}: {}, columns=[{columns}]", self.name(), self.description)
    }
}

impl fmt::Debug for PartsExec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, out)
    }
}

/// A stored schema as SQL has it: without field ids, and with instants in the query's zone.
pub(crate) fn in_zone(stored: &Schema, zone: Tz) -> SchemaRef {
    let field = |field: &Arc<Field>| {
        let data_type = match field.data_type() {
            DataType::Timestamp(_, Some(_)) => timestamptz(zone),
            other => other.clone(),
        };
        Field::new(field.name(), data_type, true)
    };
    Arc::new(Schema::new(stored.fields().iter().map(field).collect_vec()))
}

/// The first columns of `batch` under `schema`, which differs only as [`in_zone`] makes it.
pub(crate) fn conformed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let relabel =
        |(column, field): (&ArrayRef, &Arc<Field>)| match column.as_primitive_opt::<TimestampMicrosecondType>() {
            Some(times) => Arc::new(times.clone().with_data_type(field.data_type().clone())) as ArrayRef,
            None => column.clone(),
        };
    let columns = batch.columns().iter().zip(schema.fields()).map(relabel).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

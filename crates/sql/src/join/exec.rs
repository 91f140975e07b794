//! Runs a temporal join: each partition of the facts goes through the engine's own join, and all share its table.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use async_trait::async_trait;
use datafusion::common::{self, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use ziplake_history::Keys;
use ziplake_read::{Facts, Join, Joined, JoinedTable};

use super::node::TemporalJoin;
use crate::catalog::TableState;
use crate::error::{Error, Result};
use crate::tables::{conformed, without_later_ends};

pub(crate) struct Planner {
    /// For each join.
    pub memory: usize,
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        state: &SessionState,
    ) -> common::Result<Option<Arc<dyn ExecutionPlan>>> {
        let (Some(join), [facts]) = (node.as_any().downcast_ref::<TemporalJoin>(), inputs) else { return Ok(None) };
        let physical = |expr| planner.create_physical_expr(expr, join.facts.schema(), state);
        let added = Arc::new(join.table.schema_of(&join.columns)?);
        let fields = facts.schema().fields().iter().chain(added.fields()).cloned().collect_vec();
        let mut table = join.table.table.clone();
        table.view.reader.memory = self.memory;
        let definition = Definition {
            table,
            columns: join.columns.clone(),
            keys: join.keys.iter().map(physical).try_collect()?,
            time: physical(&join.time)?,
            keeps_unmatched: join.keeps_unmatched,
            schema: Arc::new(arrow::datatypes::Schema::new_with_metadata(fields, facts.schema().metadata().clone())),
            added,
        };
        Ok(Some(Arc::new(TemporalJoinExec::new(facts.clone(), Arc::new(definition)))))
    }
}

struct Definition {
    table: TableState,
    columns: Vec<usize>,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    time: Arc<dyn PhysicalExpr>,
    keeps_unmatched: bool,
    /// Of `columns`.
    added: SchemaRef,
    schema: SchemaRef,
}

impl Definition {
    fn facts(&self, rows: RecordBatch) -> Result<Facts> {
        let values = |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(&rows)?.into_array(rows.num_rows());
        let keys = Keys::encode(&self.keys.iter().map(values).collect::<common::Result<Vec<_>>>()?)?;
        let (open_end, last) = (self.table.view.zipper().rules.open_end(), self.table.instant(None));
        let times = cast(&values(&self.time)?, &DataType::Int64)?;
        let at =
            times.as_primitive::<Int64Type>().iter().map(|at| at.filter(|&at| at < open_end).map(|at| at.min(last)));
        Ok(Facts { at: at.collect(), keys, rows })
    }

    fn rows(&self, Joined { facts, versions }: Joined) -> Result<RecordBatch> {
        let versions = conformed(&without_later_ends(versions, &self.columns, &self.table)?, &self.added)?;
        let options = RecordBatchOptions::new().with_row_count(Some(facts.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            [facts.columns(), versions.columns()].concat(),
            &options,
        )?)
    }
}

struct TemporalJoinExec {
    facts: Arc<dyn ExecutionPlan>,
    definition: Arc<Definition>,
    table: Arc<JoinedTable>,
    properties: Arc<PlanProperties>,
}

impl TemporalJoinExec {
    fn new(facts: Arc<dyn ExecutionPlan>, definition: Arc<Definition>) -> TemporalJoinExec {
        let partitions = facts.output_partitioning().partition_count();
        let properties = PlanProperties::new(
            EquivalenceProperties::new(definition.schema.clone()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        let table =
            JoinedTable::new(&definition.table.view, &definition.columns, definition.keeps_unmatched, partitions);
        TemporalJoinExec { facts, definition, table, properties: Arc::new(properties) }
    }
}

impl ExecutionPlan for TemporalJoinExec {
    fn name(&self) -> &str {
        "TemporalJoin"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.facts]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> common::Result<Arc<dyn ExecutionPlan>> {
        let Some(facts) = inputs.pop() else { return internal_err!("a join lacks its facts") };
        Ok(Arc::new(TemporalJoinExec::new(facts, self.definition.clone())))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> common::Result<SendableRecordBatchStream> {
        type Results = Box<dyn Iterator<Item = ziplake_lake::Result<Joined>> + Send>;
        let definition = self.definition.clone();
        let mut join = Some(Join::new(self.table.clone()));
        // None stands for the end of the facts, at which the join gives what it has held back.
        let facts = self.facts.execute(partition, context)?.map_ok(Some).chain(stream::iter([Ok(None)]));
        let results = facts.map(move |facts| {
            let joined: Results = match (facts?, &mut join) {
                (Some(rows), Some(join)) => {
                    Box::new(join.push(definition.facts(rows)?).map_err(Error::from)?.into_iter().map(Ok))
                }
                (_, join) => {
                    Box::new(join.take().map(Join::finish).transpose().map_err(Error::from)?.into_iter().flatten())
                }
            };
            let definition = definition.clone();
            let rows = joined.map(move |joined| Ok(definition.rows(joined.map_err(Error::from)?)?));
            Ok::<_, common::DataFusionError>(stream::iter(rows))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), results.try_flatten())))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> common::Result<Arc<Statistics>> {
        let rows = self.facts.partition_statistics(partition)?.num_rows.to_inexact();
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}

impl DisplayAs for TemporalJoinExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        let Definition { table, keys, time, keeps_unmatched, added, .. } = &*self.definition;
        let (name, kind) = (table.view.zipper().name(), if *keeps_unmatched { "left" } else { "inner" });
        let (keys, columns) = (keys.iter().join(", "), added.fields().iter().map(|field| field.name()).join(", "));
        write!(out, "TemporalJoin: {name}, {kind}, key=[{keys}], time={time}, columns=[{columns}]")
    }
}

impl fmt::Debug for TemporalJoinExec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, out)
    }
}

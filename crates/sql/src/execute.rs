//! Runs a plan on the database's threads, within its limits of time and memory, and hands its rows to the caller.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use futures_util::TryStreamExt;
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc};
use ziplake_lake::Cancel;

use crate::context::BUILT_IN;
use crate::database::Shared;
use crate::error::{Error, ErrorKind, Result};
use crate::{join, result};

/// For each row of a batch, a partition has at least this much memory.
const BYTES_PER_BATCH_ROW: usize = 16 << 10;

/// A query's rows, batch by batch. Dropping it ends the query.
pub struct Rows {
    schema: SchemaRef,
    source: Source,
}

enum Source {
    Ready(Option<RecordBatch>),
    Running { batches: mpsc::Receiver<Result<RecordBatch>>, stop: Arc<Stop> },
}

impl Rows {
    pub(crate) fn ready(rows: RecordBatch) -> Rows {
        Rows { schema: rows.schema(), source: Source::Ready(Some(rows)) }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Whether all rows are there, so that taking them never blocks.
    pub fn is_ready(&self) -> bool {
        matches!(self.source, Source::Ready(_))
    }

    /// As [`Iterator::next`], for a caller that must not block. It works on any runtime.
    pub async fn next_batch(&mut self) -> Option<Result<RecordBatch>> {
        match &mut self.source {
            Source::Ready(rows) => rows.take().map(Ok),
            Source::Running { batches, .. } => batches.recv().await,
        }
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        pollster::block_on(self.next_batch())
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        if let Source::Running { stop, .. } = &self.source {
            stop.set();
        }
    }
}

/// Ends one statement: its reads look at the flag, and its task is woken.
#[derive(Default)]
pub(crate) struct Stop {
    flag: Arc<AtomicBool>,
    wake: Notify,
}

impl Stop {
    fn set(&self) {
        self.flag.store(true, Relaxed);
        self.wake.notify_one();
    }

    pub fn for_reads(&self) -> Cancel {
        Cancel::by(Some(self.flag.clone()))
    }
}

/// Cancels, from any thread, the statement that a session began last.
#[derive(Clone, Default)]
pub struct Canceller(Arc<Mutex<Arc<Stop>>>);

impl Canceller {
    pub fn cancel(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).set();
    }

    /// From now on, the statement that began last is not cancelled by this.
    pub fn release(&self) {
        self.begin_statement();
    }

    pub(crate) fn begin_statement(&self) -> Arc<Stop> {
        let stop = Arc::new(Stop::default());
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = stop.clone();
        stop
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    Rows,
    Plan,
    /// The plan, with what each step did in a run.
    MeasuredPlan,
}

pub(crate) fn plan_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("plan", DataType::Utf8, true)]))
}

pub(crate) struct Execution {
    /// Typed, and not yet optimized.
    pub plan: LogicalPlan,
    pub wanted: Wanted,
    /// Of what is wanted.
    pub schema: SchemaRef,
    pub timeout: Option<Duration>,
    pub stop: Arc<Stop>,
}

/// A place among the queries that run or wait.
pub(crate) fn admit(database: &Shared) -> Result<OwnedSemaphorePermit> {
    database.admitted.clone().try_acquire_owned().map_err(|_| {
        let running = database.options.max_queries;
        Error::new(ErrorKind::Busy, format!("too many queries: {running} may run at once, and the queue is full"))
    })
}

impl Execution {
    pub fn start(self, database: &Shared, admission: OwnedSemaphorePermit) -> Rows {
        let (sender, batches) = mpsc::channel(2);
        let (schema, stop, timeout) = (self.schema.clone(), self.stop.clone(), self.timeout);
        let (running, memory, rows) = (database.running.clone(), database.engine.memory(), sender.clone());
        let mut query = database.threads.spawn(async move {
            let _places = (admission, running.acquire().await);
            self.run(memory, &rows).await
        });
        // A task of its own, since the query's may be held up by a read.
        let watched = stop.clone();
        database.threads.spawn(async move {
            let outcome = tokio::select! {
                biased;
                () = watched.wake.notified() => Err(Error::new(ErrorKind::Cancelled, "the query was cancelled")),
                ended = &mut query => ended.unwrap_or_else(|error| Err(Error::new(ErrorKind::Internal, error.to_string()))),
                () = tokio::time::sleep(timeout.unwrap_or(Duration::MAX)) => {
                    let limit = humantime::format_duration(timeout.unwrap_or_default());
                    Err(Error::new(ErrorKind::TimedOut, format!("the query took longer than its limit of {limit}")))
                }
            };
            watched.set();
            query.abort();
            if let Err(error) = outcome {
                // Nobody may be listening any more.
                let _ = sender.send(Err(error)).await;
            }
        });
        Rows { schema, source: Source::Running { batches, stop } }
    }

    async fn run(self, memory: usize, out: &mpsc::Sender<Result<RecordBatch>>) -> Result<()> {
        let mut state = BUILT_IN.clone();
        state.mark_start_execution();
        let (plan, temporal_joins) = join::take_over(state.optimize(&self.plan)?)?;
        // The temporal joins' tables share half of the memory. A join holds its table in two thirds of what it is given.
        let for_joins = if temporal_joins > 0 { memory / 2 } else { 0 };
        let planner = join::Planner { memory: for_joins / 2 * 3 / temporal_joins.max(1) };
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(planner)]);
        // The rest is for the batches on their way, which nothing counts.
        let for_operators = (memory - for_joins) / 4 * 3;

        let mut has_sent = false;
        let first = self.attempt(&plan, &planner, &mut state, for_operators, out, &mut has_sent).await;
        match first {
            // A hash join is faster, but only a merge join can spill.
            Err(error) if error.kind == ErrorKind::OutOfMemory && !has_sent && has_join(&plan) => {
                state.config_mut().options_mut().optimizer.prefer_hash_join = false;
                self.attempt(&plan, &planner, &mut state, for_operators, out, &mut has_sent).await
            }
            outcome => outcome,
        }
    }

    async fn attempt(
        &self,
        plan: &LogicalPlan,
        planner: &DefaultPhysicalPlanner,
        state: &mut SessionState,
        memory: usize,
        out: &mpsc::Sender<Result<RecordBatch>>,
        has_sent: &mut bool,
    ) -> Result<()> {
        let execution = &mut state.config_mut().options_mut().execution;
        // Merging spilled runs holds a few batches of each, in every partition.
        execution.batch_size = (memory / execution.target_partitions / BYTES_PER_BATCH_ROW).clamp(256, 8192);
        execution.sort_spill_reservation_bytes =
            execution.sort_spill_reservation_bytes.min(memory / 16 / execution.target_partitions);
        let plan = planner.create_physical_plan(plan, state).await?;
        let cancelled = |_| Error::new(ErrorKind::Cancelled, "the query's rows are no longer wanted");
        if self.wanted != Wanted::Plan {
            let runtime =
                RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(memory))).build_arc()?;
            let mut batches = execute_stream(plan.clone(), Arc::new(TaskContext::from(&*state).with_runtime(runtime)))?;
            while let Some(batch) = batches.try_next().await? {
                if self.wanted == Wanted::Rows && batch.num_rows() > 0 {
                    *has_sent = true;
                    out.send(Ok(result::conform(&batch, &self.schema)?)).await.map_err(cancelled)?;
                }
            }
        }
        let text = match self.wanted {
            Wanted::Rows => return Ok(()),
            Wanted::Plan => DisplayableExecutionPlan::new(&*plan).indent(false).to_string(),
            Wanted::MeasuredPlan => DisplayableExecutionPlan::with_metrics(&*plan).indent(false).to_string(),
        };
        let lines =
            RecordBatch::try_new(plan_schema(), vec![Arc::new(StringArray::from_iter(text.lines().map(Some)))])?;
        out.send(Ok(lines)).await.map_err(cancelled)
    }
}

fn has_join(plan: &LogicalPlan) -> bool {
    plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_)))).unwrap_or_default()
}

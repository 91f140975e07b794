//! Tables whose readers push their rows.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use ziplake_engine::Sink;

use super::parts::{Batches, Part, PartsExec};
use crate::error::{Error, ErrorKind, Result};

type Push = dyn Fn(&mut dyn Sink) -> Result<()> + Send + Sync;

/// Its reader can skip no row, and runs on a thread of its own.
pub(super) struct Pushed {
    pub description: String,
    pub schema: SchemaRef,
    pub push: Arc<Push>,
}

#[async_trait]
impl TableProvider for Pushed {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> common::Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let (schema, push) = (Arc::new(self.schema.project(&columns)?), self.push.clone());
        let plan_parts = move || {
            let (push, columns) = (push.clone(), columns.clone());
            Ok(vec![Part { rows: 0, open: Box::new(move || pulled(push, columns)) }])
        };
        Ok(Arc::new(PartsExec::new(self.description.clone(), schema, 1, plan_parts)))
    }
}

fn pulled(push: Arc<Push>, columns: Vec<usize>) -> Result<Batches> {
    let (sender, receiver) = sync_channel(1);
    let read = move || {
        let mut send = |rows: &RecordBatch| match sender.send(rows.project(&columns).map_err(Error::from)) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        };
        push(&mut send)
    };
    let failed = |why: String| Error::new(ErrorKind::Internal, format!("a reader's thread failed: {why}"));
    let thread = std::thread::Builder::new().spawn(read).map_err(|error| failed(error.to_string()))?;
    let end = std::iter::once(thread).filter_map(move |thread| match thread.join() {
        Ok(outcome) => outcome.err().map(Err),
        Err(_) => Some(Err(failed("it panicked".to_owned()))),
    });
    Ok(Box::new(receiver.into_iter().chain(end)))
}

impl fmt::Debug for Pushed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.description)
    }
}

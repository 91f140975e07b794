//! Which rows a scan wants, and the parts of a file that cannot hold any.
//!
//! The `sql` crate evaluates conditions. Here is only what they say of single columns, as sets of encoded values,
//! against which bounds and indexes are tested.

mod condition;
mod prune;
mod values;

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::prep_null_mask_filter;
use roaring::RoaringBitmap;
use ziplake_lake::{Entry, Result};
use ziplake_table::Reader;

pub use self::condition::Condition;
pub(crate) use self::condition::Narrowing;
pub use self::values::Values;

type Evaluate = dyn Fn(&RecordBatch) -> Result<BooleanArray> + Send + Sync;

#[derive(Clone)]
pub struct Filter {
    condition: Arc<Condition>,
    columns: Vec<usize>,
    evaluate: Option<Arc<Evaluate>>,
}

impl Filter {
    /// `evaluate` reads these `columns`, ascending, by their names. `condition` must hold wherever it gives true.
    pub fn new(
        condition: Condition,
        columns: Vec<usize>,
        evaluate: impl Fn(&RecordBatch) -> Result<BooleanArray> + Send + Sync + 'static,
    ) -> Filter {
        Filter { condition: Arc::new(condition), columns, evaluate: Some(Arc::new(evaluate)) }
    }

    /// One that only skips what cannot meet `condition`, and leaves it to the caller to test the rows that are read.
    pub fn pruning(condition: Condition) -> Filter {
        Filter { condition: Arc::new(condition), columns: Vec::new(), evaluate: None }
    }

    pub fn condition(&self) -> &Condition {
        &self.condition
    }

    /// The indices in the schema of the columns that it reads, ascending.
    pub fn columns(&self) -> Vec<usize> {
        self.columns.clone()
    }

    /// True for the rows that it keeps, and never null. `batch` holds at least [`Filter::columns`], under their names.
    pub fn matches(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let Some(evaluate) = &self.evaluate else {
            return Ok(BooleanBuffer::new_set(batch.num_rows()).into());
        };
        let truth = evaluate(batch)?;
        Ok(if truth.nulls().is_some() { prep_null_mask_filter(&truth) } else { truth })
    }

    /// A superset of the rows of a data file that match; None means all of them. The file is opened only if its
    /// manifest entry and its sidecar leave some.
    pub fn rows(&self, reader: &Reader, file: &Entry) -> Result<Option<RoaringBitmap>> {
        prune::rows(&self.condition, reader, file)
    }

    /// False if the file's manifest entry rules out all of its rows.
    pub fn may_match(&self, reader: &Reader, file: &Entry) -> bool {
        prune::passes_manifest(&self.condition, reader, file)
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Filter").field("columns", &self.columns).finish_non_exhaustive()
    }
}

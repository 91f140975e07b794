//! One table's changes until they are appended, as Arrow batches, the later ones in a temporary file. So a
//! transaction of any size takes bounded memory, and still commits whole.

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{Field, SchemaRef};
use ziplake_engine::source::{LoggedChange, LoggedChanges, logged_width};
use ziplake_engine::{Batches, Input};

use super::describe::Column;
use crate::Result;

/// Batches beyond this go to the file. It is small, because a database may have thousands of tables.
const MEMORY: usize = 2 << 20;

pub(crate) struct Spool {
    /// A new run of batches starts whenever the columns change.
    runs: Vec<(SchemaRef, Batches)>,
    memory: usize,
    bytes: usize,
}

impl Default for Spool {
    fn default() -> Spool {
        Spool::within(MEMORY)
    }
}

impl Spool {
    pub fn within(memory: usize) -> Spool {
        Spool { runs: Vec::new(), memory, bytes: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// `batch` is from [`LoggedChanges::finish`].
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if self.runs.last().is_none_or(|(schema, _)| schema != batch.schema_ref()) {
            self.runs.push((batch.schema(), Batches::new(batch.schema(), self.memory.saturating_sub(self.bytes))));
        }
        self.bytes += batch.get_array_memory_size();
        let pushed = self.runs.last_mut().map(|(_, batches)| batches.push(batch));
        Ok(pushed.transpose().map(drop).map_err(|error| error.to_string())?)
    }

    /// Adds changes that have no values, such as a truncate. Even with none, the table gains these columns.
    pub fn push_without_values(&mut self, columns: &[Column], changes: &[LoggedChange]) -> Result<()> {
        let mut logged = LoggedChanges::default();
        changes.iter().for_each(|&change| logged.push(change));
        let nulls = |column: &Column| -> (String, ArrayRef) {
            (column.name.clone(), new_null_array(&column.data_type, changes.len()))
        };
        self.push(logged.finish(columns.iter().map(nulls).collect()).map_err(|error| error.to_string())?)
    }

    /// Adds the changes of another spool, which are the later ones.
    pub fn extend(&mut self, mut later: Spool) {
        self.runs.append(&mut later.runs);
        self.bytes += later.bytes;
    }

    /// The source's columns in all the batches. A column may come several times, with different types.
    pub fn columns(&self) -> impl Iterator<Item = &Field> {
        let of_run = |(schema, _): &'_ (SchemaRef, Batches)| logged_width(schema).unwrap_or_default();
        self.runs.iter().flat_map(move |run| run.0.fields()[..of_run(run)].iter().map(|field| &**field))
    }

    /// `name` is what messages call them.
    pub fn into_inputs(self, name: &str) -> Vec<Input> {
        self.runs.into_iter().map(|(_, batches)| Input::batches(name, batches)).collect()
    }
}

//! Writes either table's files in key order, from rows in any order or from other files.

use arrow::array::RecordBatch;
use ziplake_history::Keys;
use ziplake_lake::file::{Layout, Role, TableWriter};
use ziplake_lake::{Entry, Result, Staging};
use ziplake_query::{Keyed, Planned, Sorter, View, Zipper, pipelined};

/// For rows that come in key order.
pub fn table_writer<'a>(staging: &'a Staging, zipper: &Zipper, role: Role) -> Result<TableWriter<'a>> {
    Ok(TableWriter::new(staging, Layout::new(&staging.table, role, &zipper.key_ids)?))
}

/// For rows that come in any order.
pub struct SortingWriter {
    sorter: Sorter<'static>,
    key: Vec<usize>,
}

impl SortingWriter {
    pub fn new(zipper: &Zipper, memory: usize) -> SortingWriter {
        SortingWriter { sorter: Sorter::new(memory), key: zipper.rules.key.clone() }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.sorter.push(0, Keyed { keys: Keys::of(&batch, &self.key)?, batch })
    }

    /// Tells `written` the number of rows after each batch.
    pub fn finish(self, mut writer: TableWriter, mut written: impl FnMut(usize)) -> Result<Vec<Entry>> {
        pipelined(self.sorter.sorted()?, |batch| {
            writer.write(&batch)?;
            written(batch.num_rows());
            Ok(true)
        })?;
        writer.finish()
    }
}

/// The live rows of `files`, as [`View::read`] gives them, in key order.
pub fn merge<'a>(
    view: &'a View,
    files: Vec<&'a Planned>,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + 'a> {
    let mut sorter = Sorter::new(view.reader.memory);
    view.sort_by_key(&mut sorter, 0, files)?;
    sorter.sorted()
}

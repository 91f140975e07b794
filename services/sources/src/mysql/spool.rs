//! One table's events until they are appended, as Arrow batches, the later ones in a temporary file. So a
//! snapshot or a transaction of any size takes bounded memory, and still commits whole.

use std::sync::Arc;

use mysql_async::Value;
use ziplake_engine::source::LoggedChange;
use ziplake_engine::{Batches, Input};

use super::batch::batch;
use super::column::Shape;
use super::seen_keys::SeenKeys;
use crate::Result;
use crate::mysql::edit::Edit;

/// How much of a table's events is held before it is written out.
const HELD_BYTES: usize = 16 << 20;

/// Batches beyond this go to the file. It is small, because a database may have thousands of tables.
const BATCH_MEMORY: usize = 1 << 20;

type Event = (LoggedChange<'static>, Vec<Value>);

#[derive(Default)]
pub(super) struct Spool {
    /// Of the latest events.
    shape: Arc<Shape>,
    held: Vec<Event>,
    held_bytes: usize,
    current: Option<Batches>,
    /// The batches of earlier shapes.
    ended: Vec<Batches>,
    seen_keys: Option<SeenKeys>,
}

impl Spool {
    /// One that keeps only the first event of each key that it gets before [`Spool::stop_dropping_repeats`].
    pub fn without_repeats() -> Spool {
        Spool { seen_keys: Some(SeenKeys::default()), ..Spool::default() }
    }

    pub fn stop_dropping_repeats(&mut self) -> Result<()> {
        self.write()?;
        self.seen_keys.iter_mut().for_each(SeenKeys::close);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.current.is_none() && self.ended.is_empty()
    }

    pub fn shape(&self) -> Arc<Shape> {
        self.shape.clone()
    }

    /// Gives about the event's size in memory.
    pub fn push(&mut self, shape: &Arc<Shape>, (op, row): Edit, time: i64, position: i128) -> Result<usize> {
        if !Arc::ptr_eq(shape, &self.shape) {
            if *shape != self.shape {
                self.end_shape()?;
            }
            self.shape = shape.clone();
        }
        let heap = row.iter().map(|value| if let Value::Bytes(bytes) = value { bytes.len() } else { 0 });
        let bytes = size_of::<Event>() + size_of_val(&row[..]) + heap.sum::<usize>();
        self.held.push((LoggedChange::new(op, time, position), row));
        self.held_bytes += bytes;
        if self.held_bytes >= HELD_BYTES {
            self.write()?;
        }
        Ok(bytes)
    }

    /// Adds the events of another spool, which are the later ones.
    pub fn extend(&mut self, mut later: Spool) -> Result<()> {
        self.end_shape()?;
        later.end_shape()?;
        self.ended.append(&mut later.ended);
        self.shape = later.shape;
        Ok(())
    }

    pub fn into_inputs(mut self) -> Result<Vec<Input>> {
        self.end_shape()?;
        let name = format!("the MySQL table {}", self.shape.table);
        self.ended.into_iter().map(|batches| Ok(Input::batches(&name, batches))).collect()
    }

    fn end_shape(&mut self) -> Result<()> {
        self.write()?;
        self.ended.extend(self.current.take());
        Ok(())
    }

    /// Writes what is held as one batch.
    fn write(&mut self) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let mut batch = batch(&self.shape, &self.held)?;
        if let Some(seen_keys) = &mut self.seen_keys {
            let ops = self.held.iter().map(|(change, _)| change.op);
            batch = seen_keys.drop_repeats(&batch, &self.shape.key, ops).map_err(|error| error.to_string())?;
        }
        (self.held, self.held_bytes) = (Vec::new(), 0);
        let batches = self.current.get_or_insert_with(|| Batches::new(batch.schema(), BATCH_MEMORY));
        Ok(batches.push(batch).map_err(|error| error.to_string())?)
    }
}

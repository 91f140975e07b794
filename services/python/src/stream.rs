//! Rows into and out of Python, through Arrow's C interface, which shares their buffers.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ffi_stream::FFI_ArrowArrayStream;
use arrow_pyarrow::FromPyArrow;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyIterator};
use ziplake_engine::{Error, Sink};

use crate::errors::of_engine;
use crate::gil;

/// A result, whole and in memory.
#[pyclass(frozen, module = "ziplake._ziplake")]
pub(crate) struct Stream {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl Stream {
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Stream {
        Stream { schema, batches }
    }

    pub fn of(batches: Vec<RecordBatch>) -> Stream {
        Stream::new(batches.first().map_or_else(|| Arc::new(Schema::empty()), RecordBatch::schema), batches)
    }

    /// All that `read` gives its sink, which is at least one batch.
    pub fn collect(read: impl FnOnce(&mut dyn Sink) -> ziplake_engine::Result<()>) -> ziplake_engine::Result<Stream> {
        let mut batches = Vec::new();
        read(&mut |rows: &RecordBatch| {
            batches.push(rows.clone());
            ControlFlow::Continue(())
        })?;
        Ok(Stream::of(batches))
    }
}

#[pymethods]
impl Stream {
    /// The protocol lets a producer pass over the schema that is asked for.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let reader = RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), self.schema.clone());
        PyCapsule::new(py, FFI_ArrowArrayStream::new(Box::new(reader)), Some(c"arrow_array_stream".to_owned()))
    }
}

/// The batches of a PyArrow reader, for any thread to take.
///
/// They are imported one by one, since arrow's reader of a C stream panics at decimals that are aligned to only eight
/// bytes, as those of an IPC file are. Only such a buffer is copied.
pub(crate) struct Frame {
    pub schema: SchemaRef,
    reader: Py<PyIterator>,
}

impl Frame {
    pub fn of(reader: &Bound<PyAny>) -> PyResult<Frame> {
        let schema = Schema::from_pyarrow_bound(&reader.getattr("schema")?);
        let schema = schema.map_err(|error| of_engine(unreadable(reader.py(), &error)))?;
        Ok(Frame { schema: Arc::new(schema), reader: reader.try_iter()?.unbind() })
    }
}

impl Iterator for Frame {
    type Item = ziplake_engine::Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = gil::with(|py| {
            let batch = self.reader.bind(py).clone().next()?.and_then(|batch| RecordBatch::from_pyarrow_bound(&batch));
            Some(batch.map_err(|error| unreadable(py, &error)))
        });
        // Python is exiting, and the rows so far are not the whole frame.
        next.unwrap_or(Some(Err(Error::Cancelled)))
    }
}

fn unreadable(py: Python, error: &PyErr) -> Error {
    Error::Invalid(format!("the frame cannot be read: {}", error.value(py)))
}

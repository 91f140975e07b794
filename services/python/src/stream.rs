//! Rows into and out of Python, as Arrow's C stream. No value is copied either way.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use arrow_pyarrow::FromPyArrow;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use ziplake_engine::Sink;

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

/// Its batches can be taken without the GIL.
pub(crate) fn import(frame: &Bound<PyAny>) -> PyResult<ArrowArrayStreamReader> {
    ArrowArrayStreamReader::from_pyarrow_bound(frame)
}

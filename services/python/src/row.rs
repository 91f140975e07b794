//! One version as a `dict`. Going through PyArrow would take many times as long as the lookup.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};
use arrow_pyarrow::ToPyArrow;
use chrono::{DateTime, Datelike, NaiveDate, Timelike};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDate, PyDateTime, PyDict, PyType, PyTzInfo};

static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
static UUID: PyOnceLock<Py<PyType>> = PyOnceLock::new();

pub(crate) fn to_dict<'py>(py: Python<'py>, batch: &RecordBatch, row: usize) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (place, (field, column)) in batch.schema_ref().fields().iter().zip(batch.columns()).enumerate() {
        let value = match usual_value(py, column, row) {
            Some(value) => value?,
            None => {
                let cell = batch.slice(row, 1).to_pyarrow(py)?.call_method1("column", (place,))?.get_item(0)?;
                cell.call_method0("as_py")?
            }
        };
        dict.set_item(field.name(), value)?;
    }
    Ok(dict)
}

/// None for a value that is left to PyArrow, such as a list.
fn usual_value<'py>(py: Python<'py>, column: &dyn Array, row: usize) -> Option<PyResult<Bound<'py, PyAny>>> {
    Some(match column.data_type() {
        _ if column.is_null(row) => Ok(py.None().into_bound(py)),
        DataType::Boolean => column.as_boolean().value(row).into_bound_py_any(py),
        DataType::Int32 => column.as_primitive::<Int32Type>().value(row).into_bound_py_any(py),
        DataType::Int64 => column.as_primitive::<Int64Type>().value(row).into_bound_py_any(py),
        DataType::Float32 => column.as_primitive::<Float32Type>().value(row).into_bound_py_any(py),
        DataType::Float64 => column.as_primitive::<Float64Type>().value(row).into_bound_py_any(py),
        DataType::Utf8 => column.as_string::<i32>().value(row).into_bound_py_any(py),
        DataType::LargeBinary => Ok(PyBytes::new(py, column.as_binary::<i64>().value(row)).into_any()),
        DataType::Decimal128(..) => {
            let digits = column.as_primitive::<Decimal128Type>().value_as_string(row);
            DECIMAL.import(py, "decimal", "Decimal").and_then(|decimal| decimal.call1((digits,)))
        }
        DataType::FixedSizeBinary(16) => {
            let bytes = PyBytes::new(py, column.as_fixed_size_binary().value(row));
            UUID.import(py, "uuid", "UUID").and_then(|uuid| uuid.call1((py.None(), bytes)))
        }
        DataType::Date32 => {
            let date = NaiveDate::from_epoch_days(column.as_primitive::<Date32Type>().value(row))?;
            PyDate::new(py, date.year(), date.month() as u8, date.day() as u8).map(Bound::into_any)
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let time = DateTime::from_timestamp_micros(column.as_primitive::<TimestampMicrosecondType>().value(row))?;
            let utc = zone.as_ref().map(|_| PyTzInfo::utc(py)).transpose();
            let [month, day, hour, minute, second] =
                [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as u8);
            let micros = time.timestamp_subsec_micros();
            utc.and_then(|utc| {
                PyDateTime::new(py, time.year(), month, day, hour, minute, second, micros, utc.as_deref())
            })
            .map(Bound::into_any)
        }
        _ => return None,
    })
}

//! A data file that is only in memory, so that rows which no file holds yet are read as all others are.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{max, max_string, min, min_string};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, TimestampMicrosecondType};
use bytes::Bytes;
use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat, Datum, PrimitiveType};
use parquet::file::properties::WriterProperties;
use uuid::Uuid;
use ziplake_columns::{Writer, batch_bytes};

use super::conform::field_id;
use super::{Role, metrics};
use crate::Result;
use crate::entry::{Entry, InMemory};

/// The entry of a file with these rows, of which there is at least one. It has bounds for the columns `bounded`.
pub fn in_memory(rows: RecordBatch, role: Role, bounded: &[i32]) -> Result<Entry> {
    let (mut nulls, mut lower, mut upper) = (HashMap::new(), HashMap::new(), HashMap::new());
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let Some(id) = field_id(field).filter(|_| !field.data_type().is_nested()) else { continue };
        nulls.insert(id, column.null_count() as u64);
        if let Some((least, greatest)) = bounded.contains(&id).then(|| bounds(column)).flatten() {
            lower.insert(id, least);
            upper.insert(id, greatest);
        }
    }
    let mut file = DataFileBuilder::default();
    file.content(DataContentType::Data)
        .file_path(format!("memory:/{}-{}.parquet", role.word(), Uuid::new_v4()))
        .file_format(DataFileFormat::Parquet)
        .record_count(rows.num_rows() as u64)
        .file_size_in_bytes(batch_bytes(&rows) as u64)
        .null_value_counts(nulls)
        .lower_bounds(lower)
        .upper_bounds(upper);
    let in_memory = Some(Arc::new(InMemory { rows, encoded: OnceLock::new() }));
    Ok(Entry { in_memory, ..metrics::entry(&file, 0)? })
}

fn bounds(column: &ArrayRef) -> Option<(Datum, Datum)> {
    Some(match *column.data_type() {
        DataType::Int64 => {
            let values = column.as_primitive::<Int64Type>();
            (Datum::long(min(values)?), Datum::long(max(values)?))
        }
        DataType::Timestamp(_, Some(_)) => {
            let values = column.as_primitive_opt::<TimestampMicrosecondType>()?;
            (Datum::timestamptz_micros(min(values)?), Datum::timestamptz_micros(max(values)?))
        }
        DataType::Decimal128(precision, scale) => {
            let values = column.as_primitive::<Decimal128Type>();
            let decimal = PrimitiveType::Decimal { precision: precision.into(), scale: scale.try_into().ok()? };
            let datum = |value: i128| Datum::try_from_bytes(&value.to_be_bytes(), decimal.clone()).ok();
            (datum(min(values)?)?, datum(max(values)?)?)
        }
        DataType::Utf8 => {
            let values = column.as_string::<i32>();
            (Datum::string(min_string(values)?), Datum::string(max_string(values)?))
        }
        _ => return None,
    })
}

/// The rows as Parquet. Most such files are replaced before anything asks for this.
pub(super) fn encoded(file: &InMemory) -> Result<Bytes> {
    let encode = || {
        let properties = WriterProperties::builder().set_dictionary_enabled(false).build();
        let mut writer = Writer::new(file.rows.schema_ref(), properties, false)?;
        let mut bytes = writer.write_group(std::slice::from_ref(&file.rows))?.concat();
        bytes.extend(writer.finish()?.0);
        Ok::<_, crate::Error>(Bytes::from(bytes))
    };
    match file.encoded.get() {
        Some(bytes) => Ok(bytes.clone()),
        // Outside the lock: the writer runs on rayon's threads, which may be waiting for these very bytes.
        None => encode().map(|bytes| file.encoded.get_or_init(|| bytes).clone()),
    }
}

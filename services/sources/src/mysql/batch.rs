//! A table's changes as an Arrow batch.

use arrow::array::RecordBatch;
use mysql_async::Value;
use ziplake_engine::source::{LoggedChange, LoggedChanges, Op};

use super::column::Shape;
use crate::Result;

/// A truncate has an empty row. A value that cannot be read is null, and makes its row a bad record.
pub(super) fn batch(shape: &Shape, rows: &[(LoggedChange, impl AsRef<[Value]>)]) -> Result<RecordBatch> {
    let mut faults: Vec<Option<String>> = vec![None; rows.len()];
    let mut arrays = Vec::new();
    for (place, column) in shape.columns.iter().enumerate() {
        let values = rows.iter().map(|(_, row)| row.as_ref().get(place).unwrap_or(&Value::NULL));
        let array = column.kind.array(values, &mut |row, cause| {
            // A delete needs only its key. If it were set aside, the key's last good version would stay open.
            if rows[row].0.op != Op::Delete || shape.key.contains(&place) {
                faults[row].get_or_insert_with(|| format!("column {}: {cause}", column.name));
            }
        });
        arrays.push((column.name.clone(), array));
    }
    let mut changes = LoggedChanges::default();
    for ((change, _), fault) in rows.iter().zip(&faults) {
        changes.push(LoggedChange { fault: change.fault.or(fault.as_deref()), ..*change });
    }
    Ok(changes.finish(arrays).map_err(|error| format!("{}: {error}", shape.table))?)
}

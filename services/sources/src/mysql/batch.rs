//! A table's changes as an Arrow batch.

use arrow::array::RecordBatch;
use mysql_async::Value;
use ziplake_engine::source::{LoggedChange, LoggedChanges, Op};

use super::column::Column;
use crate::Result;

/// `columns` are those to store, each with its place in a row, and `key` has the places of the key's.
///
/// A value that cannot be read is null, and makes its row a bad record.
pub(super) fn batch(
    columns: &[(usize, Column)],
    key: &[usize],
    rows: &[(LoggedChange, Vec<Value>)],
) -> Result<RecordBatch> {
    let mut faults: Vec<Option<String>> = vec![None; rows.len()];
    let mut arrays = Vec::new();
    for (place, column) in columns {
        let values = rows.iter().map(|(_, row)| row.get(*place).unwrap_or(&Value::NULL));
        let array = column.kind.array(values, &mut |row, cause| {
            // A delete needs only its key. If it were set aside, the key's last good version would stay open.
            if rows[row].0.op != Op::Delete || key.contains(place) {
                faults[row].get_or_insert_with(|| format!("column {}: {cause}", column.name));
            }
        });
        arrays.push((column.name.clone(), array));
    }
    let mut changes = LoggedChanges::default();
    for ((change, _), fault) in rows.iter().zip(&faults) {
        changes.push(LoggedChange { fault: fault.as_deref(), ..*change });
    }
    Ok(changes.finish(arrays).map_err(|error| error.to_string())?)
}

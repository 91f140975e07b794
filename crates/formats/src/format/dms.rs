//! AWS DMS's JSON for Kinesis and Kafka. Its files on S3 are plain rows, read as CSV or Parquet.

use std::collections::HashSet;

use ziplake_history::event::{Kind, Op};

use super::member::{not_a, object, unknown_op};
use super::stamp;
use crate::change::{Change, Changes, cells};
use crate::error::Fault;
use crate::mask::BEFORE_IMAGE;
use crate::text::json::Node;
use crate::value::cell::Value;
use crate::value::declared::{Cell, Declared};
use crate::{Format, Input};

pub(super) fn read(message: Node, changes: &mut Changes) -> Result<(), Fault> {
    let [data, metadata] = message.pick(["data", "metadata"]);
    let [kind, operation, schema, table, built, committed] = metadata
        .ok_or_else(|| not_a(Format::Dms, "metadata"))?
        .pick(["record-type", "operation", "schema-name", "table-name", "timestamp", "commit-timestamp"]);
    let op = match operation.map_or("", Node::text) {
        "load" | "insert" | "update" => Op::Upsert,
        "delete" => Op::Delete,
        "truncate-table" => Op::Truncate,
        _ if kind.is_some_and(|kind| kind.text() == "control") => return Ok(()),
        other => return Err(unknown_op("operation", other)),
    };
    // DMS replicates its own bookkeeping tables too.
    let is_own = table.is_some_and(|table| table.text().starts_with("awsdms_"));
    if is_own || !changes.select([schema, table].map(|part| part.map(Node::text))) {
        return Ok(());
    }
    let time = stamp::event_time(&committed.or(built).map_or(Value::Null, Value::from), &changes.dialect);
    let time = time.map_err(|cause| format!("timestamp: {cause}"))?;
    let mut row = cells(object("data", data)?, &Declared::Any);
    let mut old = take_before_image(&mut row);
    // The task's settings name the member that holds a whole before image.
    let others = message
        .members()
        .filter(|(name, value)| !matches!(*name, "data" | "metadata" | "control") && value.is_object());
    if old.is_empty() {
        old = cells(others.map(|member| member.1).next(), &Declared::Any);
    }
    let is_load = operation.is_some_and(|operation| operation.text() == "load");
    let kind = if is_load { Kind::Snapshot } else { Kind::Change };
    changes.emit(Change { row: &row, old: &old, ..Change::logged(op, time, kind) })
}

/// The kind of the rows in one of DMS's files on S3.
pub(super) fn kind_of_file(input: &Input) -> Kind {
    if input.is_full_load() { Kind::Load } else { Kind::Change }
}

/// Moves the `BI_` columns out of a row.
///
/// A source may have a column `BI_score` of its own, so at least one must have its counterpart in the row. Not all
/// need to, as DMS leaves out the columns that became null.
pub(super) fn take_before_image<'a>(row: &mut Vec<Cell<'a>>) -> Vec<Cell<'a>> {
    let old_names: HashSet<_> = row.iter().filter_map(|cell| cell.name.strip_prefix(BEFORE_IMAGE)).collect();
    if old_names.is_empty() || !row.iter().any(|cell| old_names.contains(cell.name)) {
        return Vec::new();
    }
    let old = row.extract_if(.., |cell| cell.name.starts_with(BEFORE_IMAGE));
    old.map(|cell| Cell { name: &cell.name[BEFORE_IMAGE.len()..], ..cell }).collect()
}

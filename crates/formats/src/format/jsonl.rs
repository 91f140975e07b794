//! Plain rows: each object of JSON Lines, or each Avro or Protobuf record, is one.

use ziplake_history::event::Op;

use super::connect;
use super::member::object;
use super::roles::Roles;
use crate::change::{Change, Changes, cells};
use crate::error::Fault;
use crate::text::json::Node;
use crate::value::declared::{Cell, Declared};

pub(super) fn read(
    row: Node,
    roles: &Roles,
    schemas: &mut connect::Schemas,
    changes: &mut Changes,
) -> Result<(), Fault> {
    match connect::decoded(row) {
        Some(record) => read_cells(cells(object("record", Some(record))?, schemas.of(row)?), roles, changes),
        None => read_cells(cells(Some(row), &Declared::Any), roles, changes),
    }
}

#[inline]
pub(super) fn read_cells(mut row: Vec<Cell>, roles: &Roles, changes: &mut Changes) -> Result<(), Fault> {
    let change = Change { partial: roles.rows_are_partial(), ..Change::new(Op::Upsert, None) };
    let Some(change) = roles.take(&mut row, |_, name| roles.of(name), change, changes)? else { return Ok(()) };
    changes.emit(Change { row: &row, ..change })
}

//! Plain rows, whose op, time and position are columns among the others. JSON Lines is read here.

use itertools::Itertools;
use ziplake_history::event::{self, Op};

use super::stamp;
use crate::Options;
use crate::change::{Change, Changes, NO_TIME, cells};
use crate::error::{Fault, some_of};
use crate::names::same;
use crate::text::json::Node;
use crate::value::declared::Declared;
use crate::value::{Cell, Dialect, Value};

/// DMS's names for its op and its order.
pub(super) const DMS_OP: &str = "Op";
const DMS_SEQUENCE: &str = "AR_H_CHANGE_SEQ";

/// What a column means to the event. One column may be both its time and its position.
#[derive(Clone, Copy, Default)]
pub(super) struct Role {
    pub op: bool,
    pub time: bool,
    pub position: bool,
    /// It is one of the source's columns.
    pub stored: bool,
}

pub(super) struct Roles {
    /// The op, time and sequence columns that the options name.
    named: [Option<String>; 3],
    rows_only: bool,
    needs_time: bool,
    dump: bool,
    dms: bool,
}

impl Roles {
    pub fn new(options: &Options, dms: bool) -> Roles {
        let named = [&options.op_column, &options.time_column, &options.sequence_column];
        let named = named.map(|name| name.clone().filter(|_| !options.rows_only));
        let needs_time = options.at.is_none() && !options.rows_only;
        Roles { named, rows_only: options.rows_only, needs_time, dump: options.dump, dms }
    }

    pub fn any_named(&self) -> bool {
        self.named.iter().any(Option::is_some)
    }

    #[inline]
    pub fn of(&self, name: &str) -> Role {
        if self.rows_only || !(self.dms || self.any_named() || name.trim_start().starts_with('_')) {
            return Role { stored: true, ..Role::default() };
        }
        let is_dms = |dms_name| self.dms && same(name, dms_name);
        let usual = [
            same(name, event::OP) || is_dms(DMS_OP),
            same(name, event::TIME),
            same(name, event::POSITION) || is_dms(DMS_SEQUENCE),
        ];
        let [op, time, position] =
            [0, 1, 2].map(|role| self.named[role].as_ref().map_or(usual[role], |named| same(name, named)));
        Role { op, time: time && !self.dump, position: position && !self.dump, stored: !op && !usual.contains(&true) }
    }

    /// A misspelt option must not pass for rows that carry no time or op.
    pub fn check<'a>(&self, columns: impl Iterator<Item = &'a str> + Clone) -> Result<(), String> {
        let found = || some_of(columns.clone().filter(|column| !column.is_empty()).unique());
        for (option, named) in ["--op-column", "--time-column", "--sequence-column"].iter().zip(&self.named) {
            if let Some(named) = named.as_ref().filter(|named| !columns.clone().any(|column| same(column, named))) {
                return Err(format!("{option} names {named}, but the input's columns are {}", found()));
            }
        }
        // Said once here, or quarantine would reject every row for it.
        if self.needs_time && !columns.clone().any(|column| self.of(column).time) {
            return Err(format!("{NO_TIME}: there are {}", found()));
        }
        Ok(())
    }
}

pub(super) fn read(row: Node, roles: &Roles, changes: &mut Changes) -> Result<(), Fault> {
    let mut row = cells(Some(row), &Declared::Any);
    let mut change = Change { partial: true, ..Change::new(Op::Upsert, None) };
    let has_op = take_roles(&mut row, |_, name| roles.of(name), &mut change, &changes.dialect)?;
    match &roles.named[0] {
        Some(column) if !has_op => Err(format!("the row has no {column}, which --op-column names").into()),
        _ => changes.emit(Change { row: &row, ..change }),
    }
}

/// Moves the op, time and position from a row to its change, and says whether there was an op.
pub(super) fn take_roles(
    row: &mut Vec<Cell>,
    role_of: impl Fn(usize, &str) -> Role,
    change: &mut Change,
    dialect: &Dialect,
) -> Result<bool, Fault> {
    let (mut kept, mut has_op) = (0, false);
    for place in 0..row.len() {
        let cell = &row[place];
        let role = role_of(place, cell.name);
        if role.op || role.time || role.position {
            let value = cell.declared.read(cell.value.clone());
            role.apply(&value, change, dialect).map_err(|cause| format!("column {}: {cause}", cell.name))?;
            has_op |= role.op;
        }
        if role.stored {
            row.swap(kept, place);
            kept += 1;
        }
    }
    row.truncate(kept);
    Ok(has_op)
}

impl Role {
    pub fn apply(&self, value: &Value, change: &mut Change, dialect: &Dialect) -> Result<(), String> {
        if self.op {
            change.op = stamp::op(value)?;
        }
        if self.time {
            change.time = stamp::event_time(value, dialect)?;
        }
        if self.position {
            change.position = stamp::position(value, dialect)?;
        }
        Ok(())
    }
}

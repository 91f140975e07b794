//! Plain rows, whose op, time and position are columns among the others. JSON Lines is read here.

use itertools::Itertools;
use ziplake_history::event::{self, Op};

use crate::Options;
use crate::change::{Change, Changes, NO_TIME, cells};
use crate::error::{Fault, excerpt};
use crate::names::same;
use crate::text::json::Node;
use crate::value::declared::Declared;
use crate::value::number::Digits;
use crate::value::time::{self, Moment};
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
        for (option, named) in ["--op-column", "--time-column", "--sequence-column"].iter().zip(&self.named) {
            if let Some(named) = named.as_ref().filter(|named| !columns.clone().any(|column| same(column, named))) {
                let found = excerpt(&columns.unique().join(", "));
                return Err(format!("{option} names {named}, but the input's columns are {found}"));
            }
        }
        // Said once here, or quarantine would reject every row for it.
        if self.needs_time && !columns.clone().any(|column| self.of(column).time) {
            return Err(NO_TIME.into());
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
            change.op = op(value)?;
        }
        if self.time {
            change.time = event_time(value, dialect)?;
        }
        if self.position {
            change.position = position(value, dialect)?;
        }
        Ok(())
    }
}

pub(super) fn op(value: &Value) -> Result<Op, String> {
    let text = value.as_str().unwrap_or_default().trim();
    let is_any = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(text));
    if is_any(&["upsert", "u", "i", "insert", "update", "c", "r"]) {
        Ok(Op::Upsert)
    } else if is_any(&["delete", "d"]) {
        Ok(Op::Delete)
    } else if is_any(&["truncate", "t"]) {
        Ok(Op::Truncate)
    } else {
        Err(format!("unknown op {}; use insert, update, upsert, delete, truncate, I, U, D, c or r", value.quoted()))
    }
}

fn is_absent(value: &Value) -> bool {
    value.is_blank() || value.as_str().is_some_and(str::is_empty)
}

/// Digits below a microsecond are dropped.
pub(super) fn event_time(value: &Value, dialect: &Dialect) -> Result<Option<i64>, String> {
    let time = match value {
        _ if is_absent(value) => return Ok(None),
        Value::Date(_) | Value::Timestamp(_) | Value::Instant(_) if let Some(time) = value.to_instant(dialect) => time,
        _ => {
            let text = value.to_text().unwrap_or_default();
            match Moment::parse(&text, dialect.date_order) {
                Ok(moment) => moment.instant(dialect.zone)?,
                Err(_) if let Some(moment) = time::compact(text.trim()) => moment.instant(dialect.zone)?,
                Err(unread) => since_1970(text.trim()).ok_or_else(|| unread.explain(&text))?,
            }
        }
    };
    Ok(Some(time))
}

/// Seconds, milliseconds, microseconds or nanoseconds: from 1973 to 5138, a count's size tells its unit.
fn since_1970(text: &str) -> Option<i64> {
    let digits = Digits::parse(text)?;
    let units_per_second = match digits.width().0 {
        9..=11 => 1,
        12..=14 => 1000,
        15..=17 => 1_000_000,
        18..=20 => 1_000_000_000,
        _ => return None,
    };
    (digits.scaled(9)? / (units_per_second * 1000)).try_into().ok()
}

pub(super) fn position(value: &Value, dialect: &Dialect) -> Result<Option<i128>, String> {
    match value {
        _ if is_absent(value) => return Ok(None),
        Value::Decimal(number, 0) => return Ok(Some(*number)),
        _ => {}
    }
    let text = value.to_text().unwrap_or_default();
    let text = text.trim();
    let exact = |digits: Digits| digits.scaled(0).filter(|_| !text.contains(['e', 'E']) || value.as_str().is_none());
    let number = || text.parse().ok().or_else(|| exact(Digits::parse(text)?));
    let hex = || i128::from_str_radix(text.strip_prefix("0x")?, 16).ok();
    let binlog = || text.split_once(':').and_then(|(file, offset)| binlog_position(file, offset.parse().ok()?, 0));
    let time = || Some(Moment::parse(text, dialect.date_order).ok()?.instant(dialect.zone).ok()?.into());
    let found = number().or_else(|| lsn(text).map(i128::from)).or_else(hex).or_else(time).or_else(binlog);
    found.map(Some).ok_or_else(|| {
        format!("{} is not a position; use a whole number, an LSN such as 16/B374D848, or a timestamp", value.quoted())
    })
}

/// A Postgres log sequence number, `16/B374D848`.
pub(super) fn lsn(text: &str) -> Option<u64> {
    let (high, low) = text.split_once('/')?;
    Some(u64::from(u32::from_str_radix(high, 16).ok()?) << 32 | u64::from(u32::from_str_radix(low, 16).ok()?))
}

/// Orders by the number that ends a binlog file's name, then the offset in it, then the row of that event.
pub(super) fn binlog_position(file: &str, offset: u64, row: u32) -> Option<i128> {
    let file: u32 = file.rsplit_once('.')?.1.parse().ok()?;
    (offset < 1 << 48).then(|| i128::from(file) << 80 | i128::from(offset) << 32 | i128::from(row))
}

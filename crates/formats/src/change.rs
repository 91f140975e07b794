//! What every text format boils down to, and the checks that hold for all formats.

use std::collections::HashMap;

use ziplake_history::event::{Kind as EventKind, Op};
use ziplake_wording::{option, option_with};

use crate::error::Fault;
use crate::limits::MAX_COLUMNS;
use crate::omits::{Defaults, Omits};
use crate::placeholder::is_placeholder;
use crate::selection::{is_wanted, shard_pattern};
use crate::text::json::{Kind, Node};
use crate::value::Dialect;
use crate::value::cell::Value;
use crate::value::declared::{Cell, Declared};
use crate::value::time::{is_displayable, timestamp_text};
use crate::{Options, Warnings};

/// Positions are stored as decimals of 38 digits.
const POSITION_LIMIT: u128 = 10u128.pow(38);

pub(crate) fn no_time() -> String {
    format!(
        "the event has no time; give one with {at}, or name its column with {time_column}",
        at = option("at"),
        time_column = option("time-column")
    )
}

pub(crate) const NO_NAME: &str = "a column has no name";

/// One change to one row, or a truncate.
#[derive(Clone, Copy)]
pub(crate) struct Change<'a> {
    pub op: Op,
    pub time: Option<i64>,
    pub position: Option<i128>,
    /// None for a plain row.
    pub kind: Option<EventKind>,
    /// The server that first logged the change, if the message says.
    pub server: Option<i64>,
    /// The source table, if it is one of several that go to one table.
    pub shard: Option<&'a str>,
    /// The row after an upsert, or before a delete.
    pub row: &'a [Cell<'a>],
    /// As much of the row before an update as the message has.
    pub old: &'a [Cell<'a>],
    /// Columns that the message names, but only to say that they did not change.
    pub withheld: &'a [Cell<'a>],
    /// Whether a column that `row` lacks is unchanged, and not null.
    pub partial: bool,
    pub omits: Omits,
    /// Whether a value may be Debezium's placeholder of an unchanged one.
    pub is_debeziums: bool,
    /// Set if the row before the change has fillers for the values that the database did not log.
    pub fillers: Option<&'a Defaults>,
    /// The names of the key's columns.
    pub key: &'a [&'a str],
}

impl Change<'_> {
    /// A connector's change.
    pub fn logged(op: Op, time: Option<i64>, kind: EventKind) -> Self {
        Change { kind: Some(kind), ..Change::new(op, time) }
    }

    /// A plain row.
    pub fn new(op: Op, time: Option<i64>) -> Self {
        Change {
            op,
            time,
            position: None,
            kind: None,
            server: None,
            shard: None,
            row: &[],
            old: &[],
            withheld: &[],
            partial: false,
            omits: Omits::Anything,
            is_debeziums: false,
            fillers: None,
            key: &[],
        }
    }
}

/// The members of a row's object.
pub(crate) fn cells<'a>(object: Option<Node<'a>>, declared: &'a Declared) -> Vec<Cell<'a>> {
    let mut cells = Vec::with_capacity(if object.is_some() { 16 } else { 0 });
    if let Some(object) = object {
        for (place, member) in object.members().enumerate() {
            push_cell(&mut cells, member, place, declared);
        }
    }
    cells
}

/// The members of an old row that the new one does not repeat. The others would tell nothing.
pub(crate) fn changed_cells<'a>(old: Option<Node<'a>>, new: Option<Node>, declared: &'a Declared) -> Vec<Cell<'a>> {
    let (Some(object), Some(new)) = (old, new) else { return cells(old, declared) };
    let (mut new, mut cells) = (new.members(), Vec::new());
    for (place, (name, value)) in object.members().enumerate() {
        if new.next().is_none_or(|(new_name, new_value)| !value.is_like(new_value) || name != new_name) {
            push_cell(&mut cells, (name, value), place, declared);
        }
    }
    cells
}

/// The common kinds each have their own push, so that the cell is built in place.
#[inline(always)]
fn push_cell<'a>(cells: &mut Vec<Cell<'a>>, (name, node): (&'a str, Node<'a>), place: usize, declared: &'a Declared) {
    let declared = declared.member(name, place);
    match node.kind() {
        Kind::Text => cells.push(Cell { name, value: Value::Text(node.text().into()), declared }),
        Kind::Number => cells.push(Cell { name, value: Value::Number(node.text().into()), declared }),
        _ => cells.push(Cell { name, value: node.into(), declared }),
    }
}

/// The strings of an array.
pub(crate) fn strings(array: Option<Node<'_>>) -> Vec<&str> {
    array.into_iter().flat_map(Node::elements).filter_map(Node::as_str).collect()
}

pub(crate) trait Consumer {
    /// Starts a record, which may hold many changes.
    fn begin(&mut self, line: u64);
    /// Takes a change whose time is set.
    fn take(&mut self, table: Option<&str>, change: &Change, dialect: &Dialect) -> Result<(), Fault>;
    /// Takes back the present record.
    fn undo(&mut self);
    /// Whether the present record failed only for want of room, and must start the next batch.
    fn is_full(&self) -> bool {
        false
    }
}

/// Where a format's module puts the changes that it finds in a block.
pub(crate) struct Changes<'a> {
    pub options: &'a Options,
    pub dialect: Dialect,
    pub consumer: &'a mut dyn Consumer,
    /// The time of changes that carry none, before that of the options.
    pub at: Option<i64>,
    /// Stands for the Kafka partition that the messages are from.
    pub partition: Option<i64>,
    pub heartbeat: Option<i64>,
    pub warnings: Warnings,
    pub selected: Selected,
    /// Only the names of tables are still wanted.
    pub failed: bool,
}

/// The source tables that changes have named.
#[derive(Default)]
pub(crate) struct Selected {
    /// Those that are wanted, in order of first appearance.
    pub tables: Vec<String>,
    table: Option<usize>,
    /// The changes are of a heartbeat table that is not selected.
    only_heartbeats: bool,
    places: HashMap<String, usize>,
    name: String,
}

impl<'a> Changes<'a> {
    pub fn new(options: &'a Options, dialect: Dialect, consumer: &'a mut dyn Consumer) -> Self {
        Changes {
            options,
            dialect,
            consumer,
            at: None,
            partition: None,
            heartbeat: None,
            warnings: Warnings::default(),
            selected: Selected::default(),
            failed: false,
        }
    }

    /// Names the table of the next changes, from its database down, and says whether they are wanted.
    pub fn select<'n>(&mut self, parts: impl IntoIterator<Item = Option<&'n str>>) -> bool {
        self.selected.name.clear();
        self.selected.only_heartbeats = false;
        for part in parts.into_iter().flatten().filter(|part| !part.is_empty()) {
            if !self.selected.name.is_empty() {
                self.selected.name.push('.');
            }
            self.selected.name.push_str(part);
        }
        if self.selected.name.is_empty() {
            self.selected.table = None;
        } else if self.selected.table.is_none_or(|last| self.selected.tables[last] != self.selected.name) {
            if !is_wanted(self.options, &self.selected.name) {
                self.selected.only_heartbeats = is_heartbeat_table(&self.selected.name);
                return self.selected.only_heartbeats && !self.failed;
            }
            // Shards count as one table, which goes by their pattern.
            let table = shard_pattern(self.options).unwrap_or(&self.selected.name);
            self.selected.table = Some(self.selected.places.get(table).copied().unwrap_or_else(|| {
                self.selected.places.insert(table.to_owned(), self.selected.tables.len());
                self.selected.tables.push(table.to_owned());
                self.selected.tables.len() - 1
            }));
        }
        !self.failed
    }

    #[inline]
    pub fn emit(&mut self, change: Change) -> Result<(), Fault> {
        // A flattened message without added members looks like a plain row. A dump shows what a table holds.
        let may_have_placeholders =
            (change.is_debeziums || change.kind.is_none()) && !self.options.dump && !self.options.rows_only;
        if may_have_placeholders && change.row.iter().chain(change.old).any(|cell| is_placeholder(&cell.value)) {
            return self.withhold_placeholders(change);
        }
        self.hand_over(change)
    }

    #[cold]
    fn withhold_placeholders(&mut self, change: Change) -> Result<(), Fault> {
        let (mut withheld, row): (Vec<_>, Vec<_>) =
            change.row.iter().cloned().partition(|cell| is_placeholder(&cell.value));
        withheld.iter_mut().for_each(|cell| cell.value = Value::Null);
        let old = Vec::from_iter(change.old.iter().filter(|cell| !is_placeholder(&cell.value)).cloned());
        self.hand_over(Change { row: &row, old: &old, withheld: &withheld, ..change })
    }

    fn hand_over(&mut self, change: Change) -> Result<(), Fault> {
        if is_heartbeat_table(&self.selected.name) && change.kind.is_some_and(|kind| !kind.is_snapshot()) {
            self.beat(change.time);
        }
        if self.selected.only_heartbeats {
            return Ok(());
        }
        if change.op.has_key() && change.row.is_empty() && change.old.is_empty() {
            return Err(format!("the {} has no row, and so no key", change.op.name()).into());
        }
        if change.row.len().max(change.old.len()) > MAX_COLUMNS {
            return Err(format!("the row has more than the limit of {MAX_COLUMNS} columns").into());
        }
        let (time, position) = stamp(self.options, change.op, change.time.or(self.at), change.position)?;
        let partial = change.partial && !self.options.rows_only;
        let kind = change.kind.filter(|_| !self.options.rows_only && !self.options.dump);
        let shard = self.selected.table.and(shard_pattern(self.options)).map(|_| self.selected.name.as_str());
        // Without a position, the order of a partition stands for that of the source's log.
        let server = self.partition.filter(|_| position.is_none()).or(change.server);
        let change = Change { time: Some(time), position, kind, server, shard, partial, ..change };
        self.consumer.take(
            self.selected.table.map(|table| self.selected.tables[table].as_str()),
            &change,
            &self.dialect,
        )
    }

    /// Notes that the connector has sent all changes up to a time. It must be one from the source's log: the
    /// connector's own clock goes on while it works through a backlog.
    pub fn beat(&mut self, time: Option<i64>) {
        let is_plausible = |&time: &i64| time > 0 && self.options.latest.is_none_or(|latest| time < latest);
        self.heartbeat = self.heartbeat.max(time.filter(is_plausible));
    }
}

/// Whether the name is that of a table which is written at intervals, only so that the source's log shows the time.
#[inline]
fn is_heartbeat_table(name: &str) -> bool {
    let ending = name.trim_end_matches(['s', 'S']).as_bytes().last_chunk::<9>();
    ending.is_some_and(|ending| ending.eq_ignore_ascii_case(b"heartbeat"))
}

/// An event's time and position under the options, or why it is a bad record.
#[inline]
pub(crate) fn stamp(
    options: &Options,
    op: Op,
    time: Option<i64>,
    position: Option<i128>,
) -> Result<(i64, Option<i128>), String> {
    if options.rows_only {
        return Ok((0, None));
    }
    if options.dump && op != Op::Upsert {
        return Err(format!(
            "a dump holds only rows, but this is a {}; leave out {dump} to ingest changes",
            op.name(),
            dump = option("dump")
        ));
    }
    let (time, position) = if options.dump { (options.at, None) } else { (time.or(options.at), position) };
    let time = time.ok_or_else(no_time)?;
    let text = |time: i64| timestamp_text(i128::from(time) * 1000, true);
    match position {
        _ if let Some(earliest) = options.earliest.filter(|&earliest| time < earliest) => {
            Err(format!("event time {} is before {}, {}", text(time), text(earliest), options.window_hint))
        }
        _ if options.latest.is_some_and(|latest| time >= latest) => {
            Err(format!("event time {} is in the future, {}", text(time), options.window_hint))
        }
        _ if !is_displayable(time) => Err(format!("event time {} is outside the years 1 to 9999", text(time))),
        Some(position) if position.unsigned_abs() >= POSITION_LIMIT => {
            Err(format!("position {position} has more than 38 digits"))
        }
        None if options.needs_position && !options.dump => Err(format!(
            "the event has no position, which {position} needs; name its column with {sequence_column}",
            position = option_with("order", "position"),
            sequence_column = option("sequence-column")
        )),
        _ => Ok((time, position)),
    }
}

pub(crate) fn null_key(column: &str) -> Fault {
    Fault::Keyless(format!("the key column {column} is null or missing"))
}

pub(crate) fn unknown_column(name: &str) -> Fault {
    // No table can gain such a column, so a survey would not help.
    if name.trim().is_empty() { NO_NAME.into() } else { Fault::Outgrown(format!("the table has no column {name}")) }
}

pub(crate) fn repeated_column(name: &str) -> Fault {
    Fault::Bad(format!(
        "the column {name} appears twice (names compare without letter case); store one under another name with {rename}",
        rename = option("rename")
    ))
}

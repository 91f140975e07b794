//! Debezium's changes: bare, in a schema's envelope, or flattened by `ExtractNewRecordState`.

use std::collections::HashMap;

use ziplake_history::event::{Kind as EventKind, Op};

use super::member::{Scalar, epoch, not_a, object, unknown_op};
use super::{connect, stamp};
use crate::Format;
use crate::change::{Change, Changes, cells, changed_cells};
use crate::error::Fault;
use crate::format::json_stream::JsonStream;
use crate::omits::Defaults;
use crate::text::json::{Kind, Node, Tape};
use crate::value::connect::defaults;
use crate::value::declared::{Cell, Declared};

const SECOND: i64 = 1_000_000;

/// The members of `source` that name, time and place a change. Flattened rows have them behind a prefix.
pub(super) const SOURCE: [&str; 16] = [
    "db",
    "schema",
    "table",
    "ts_ms",
    "ts_us",
    "snapshot",
    "connector",
    "lsn",
    "sequence",
    "file",
    "pos",
    "server_id",
    "scn",
    "commit_scn",
    "change_lsn",
    "event_serial_no",
];

#[derive(Clone, Copy, Default)]
pub(super) struct Source<'a>(pub [Option<Scalar<'a>>; SOURCE.len()]);

/// What a block's schemas say, by their number on its tape.
#[derive(Default)]
pub(super) struct Schemas {
    pub types: connect::Schemas,
    defaults: SchemaDefaults,
}

/// They are read only when a change needs them.
#[derive(Default)]
struct SchemaDefaults {
    numbered: HashMap<u32, Defaults>,
    unnumbered: Defaults,
}

impl SchemaDefaults {
    fn of(&mut self, schema: Option<Node>) -> &Defaults {
        match schema.map(|schema| (schema.kind(), schema)) {
            Some((Kind::Repeated(number), schema)) => self
                .numbered
                .entry(number)
                .or_insert_with(|| Tape::default().parse_one(schema.text()).map(defaults).unwrap_or_default()),
            _ => {
                self.unnumbered = schema.map(defaults).unwrap_or_default();
                &self.unnumbered
            }
        }
    }
}

/// A change, whichever way its message is laid out.
pub(super) struct Parsed<'a> {
    /// With all but the rows.
    pub change: Change<'static>,
    pub source: Source<'a>,
    pub row: Vec<Cell<'a>>,
    pub old: Vec<Cell<'a>>,
}

impl Parsed<'_> {
    /// `defaults` gives those of the message's schema.
    #[inline]
    pub fn emit<'d>(&self, defaults: impl FnOnce() -> &'d Defaults, changes: &mut Changes) -> Result<(), Fault> {
        let Parsed { change, source, row, old } = self;
        if change.op == Op::Upsert && row.is_empty() {
            return Err("the message has no \"after\", and so no row".into());
        }
        let may_have_fillers = (change.op == Op::Delete || !old.is_empty()) && !source.logs_whole_rows();
        changes.emit(Change { row, old, is_debeziums: true, fillers: may_have_fillers.then(defaults), ..*change })
    }
}

pub(super) const NO_BEFORE: &str =
    "the delete has no \"before\", and so no key; in Postgres, check the table's REPLICA IDENTITY";

pub(super) fn read(
    message: Node,
    stream: &JsonStream,
    schemas: &mut Schemas,
    changes: &mut Changes,
) -> Result<(), Fault> {
    let (payload, schema, types) = match connect::payload(message) {
        Some(payload) => (payload, connect::schema(message), schemas.types.of(message)?),
        None => (message, None, &Declared::Any),
    };
    if payload.kind() == Kind::Null {
        let lost = "this tombstone is a delete without its key; set delete.tombstone.handling.mode=rewrite in Debezium";
        return if stream.tombstones_delete { Err(lost.into()) } else { Ok(()) };
    }
    let parsed = match payload.pick(["op", "before", "after", "source", "ts_ms"]) {
        [Some(op), _, _, Some(source), _] if op.text() == "m" && payload.has("message") => {
            return read_logical_message(source, changes);
        }
        [Some(op), before, after, source, clock] if !stream.flattened => {
            parse_envelope(op.text(), [before, after, source, clock], types, changes)?
        }
        _ if is_notice(payload) => None,
        _ if stream.flattened => parse_flattened(cells(object("payload", Some(payload))?, types), stream, changes)?,
        _ => return Err(not_a(Format::Debezium, "op")),
    };
    parsed.map_or(Ok(()), |parsed| parsed.emit(|| schemas.defaults.of(schema), changes))
}

/// What `pg_logical_emit_message` wrote. Within a transaction it has the time of the commit, and so is a heartbeat.
fn read_logical_message(source: Node, changes: &mut Changes) -> Result<(), Fault> {
    if source.get("txId").is_some() {
        changes.beat(epoch("source.ts_ms", source.get("ts_ms"), 1000)?);
    }
    Ok(())
}

/// None if the change is not wanted.
fn parse_envelope<'a>(
    op: &str,
    [before, after, source, clock]: [Option<Node<'a>>; 4],
    types: &'a Declared,
    changes: &mut Changes,
) -> Result<Option<Parsed<'a>>, Fault> {
    let source =
        source.map(|source| Source(source.pick(SOURCE).map(|node| node.map(Scalar::from)))).unwrap_or_default();
    if op == "m" || !source.select(changes) {
        return Ok(None);
    }
    let change = source.change(op, clock.map(Scalar::from))?;
    let (before, old_types) = (object("before", before)?, types.member("before", 0));
    let (row, old) = if change.op == Op::Upsert {
        let after = object("after", after)?;
        (cells(after, types.member("after", 1)), changed_cells(before, after, old_types))
    } else {
        (cells(before, old_types), Vec::new())
    };
    if change.op == Op::Delete && row.is_empty() {
        return Err(NO_BEFORE.into());
    }
    Ok(Some(Parsed { change, source, row, old }))
}

/// It has only the connector's clock, and is sent during a backlog too. So it shows no progress.
fn is_heartbeat(message: Node) -> bool {
    message.has("ts_ms") && message.members().all(|member| matches!(member.0, "ts_ms" | "ts_us" | "ts_ns"))
}

/// A heartbeat, a transaction's boundary or a schema change.
pub(super) fn is_notice(message: Node) -> bool {
    let is_boundary = matches!(message.get_str("status"), Some("BEGIN" | "END")) && message.has("event_count");
    let is_ddl =
        (message.has("ddl") || message.has("tableChanges")) && message.get("source").is_some_and(Node::is_object);
    is_boundary || is_ddl || is_heartbeat(message)
}

/// None if the change is not wanted.
pub(super) fn parse_flattened<'a>(
    mut row: Vec<Cell<'a>>,
    stream: &JsonStream,
    changes: &mut Changes,
) -> Result<Option<Parsed<'a>>, Fault> {
    let (mut source, mut op, mut is_deleted, mut clock) = (Source::default(), None, false, None);
    for cell in &row {
        let (Some(name), value) = (cell.name.strip_prefix("__"), Scalar::of(&cell.value)) else { continue };
        match name {
            "op" => op = value,
            "deleted" => is_deleted = value.is_some_and(|value| value.text() == "true"),
            "ts_ms" => clock = value,
            "ts_us" => {}
            _ => {
                let name = name.strip_prefix("source_").unwrap_or(name);
                if let Some(place) = SOURCE.iter().position(|&member| member == name) {
                    source.0[place] = value;
                }
            }
        }
    }
    if !source.select(changes) {
        return Ok(None);
    }
    let change = source.change(if is_deleted { "d" } else { op.map_or("u", Scalar::text) }, clock)?;
    row.retain(|cell| !is_added(cell.name));
    let roles = &stream.roles;
    let Some(change) = roles.take(&mut row, |_, name| roles.of(name), change, changes)? else { return Ok(None) };
    Ok(Some(Parsed { change, source, row, old: Vec::new() }))
}

/// Whether the flattening added this member to the row.
fn is_added(name: &str) -> bool {
    const OTHERS: [&str; 9] = ["op", "deleted", "ts_ns", "name", "version", "txId", "xmin", "row", "gtid"];
    name.strip_prefix("__").is_some_and(|name| {
        name.starts_with("source_")
            || name.starts_with("transaction_")
            || SOURCE.contains(&name)
            || OTHERS.contains(&name)
    })
}

impl Source<'_> {
    pub fn select(&self, changes: &mut Changes) -> bool {
        let [db, schema, table] = [0, 1, 2].map(|member| self.0[member].map(Scalar::text));
        changes.select([table.and(db), table.and(schema), table])
    }

    fn is_mysql(&self) -> bool {
        let [_, _, _, _, _, _, connector, _, _, binlog, ..] = self.0;
        binlog.is_some() || connector.is_some_and(|name| matches!(name.text(), "mysql" | "mariadb"))
    }

    /// MySQL and SQL Server do. PostgreSQL and Oracle may log only the key of an old row.
    fn logs_whole_rows(&self) -> bool {
        let [.., change_lsn, _] = self.0;
        self.is_mysql() || change_lsn.is_some()
    }

    /// `clock` is the connector's own.
    pub fn change(&self, op: &str, clock: Option<Scalar>) -> Result<Change<'static>, Fault> {
        let [_, _, _, millis, micros, snapshot, _, _, sequence, _, _, server, ..] = self.0;
        let is_snapshot = op == "r" || snapshot.is_some_and(|snapshot| !matches!(snapshot.text(), "false" | ""));
        let is_insert = op == "c";
        let op = match op {
            "c" | "u" | "r" => Op::Upsert,
            "d" => Op::Delete,
            "t" => Op::Truncate,
            other => return Err(unknown_op("op", other)),
        };
        let is_mysql = self.is_mysql();
        let time =
            if micros.is_some() { epoch("source.ts_us", micros, 1) } else { epoch("source.ts_ms", millis, 1000) };
        let time = match time? {
            // MySQL times changes in whole seconds, and one in the snapshot's own second must still win.
            Some(time) if is_snapshot && is_mysql => Some(time - time.rem_euclid(SECOND)),
            // An untimed snapshot stays in 1970: by the connector's clock, a row read late in a long snapshot would
            // overrule the changes made meanwhile.
            Some(0) if !is_snapshot => epoch("ts_ms", clock, 1000)?,
            None => epoch("ts_ms", clock, 1000)?,
            time => time,
        };
        // The connector has seen no commit before this change.
        let is_first = sequence.is_some_and(|sequence| sequence.text().starts_with("[null"));
        let kind = match (is_insert, is_first) {
            _ if is_snapshot && op == Op::Upsert => EventKind::Snapshot,
            (true, true) => EventKind::FirstInsert,
            (true, false) => EventKind::Insert,
            (false, true) => EventKind::FirstChange,
            (false, false) => EventKind::Change,
        };
        // A snapshot row has the id 0.
        let server = server.and_then(Scalar::as_i64).filter(|&id| id != 0);
        Ok(Change { position: self.position(), server, ..Change::logged(op, time, kind) })
    }

    fn position(&self) -> Option<i128> {
        let [.., lsn, sequence, file, offset, _, scn, commit_scn, change_lsn, serial] = self.0;
        let number = |value: Option<Scalar>| value?.as_u64();
        // Transactions arrive in commit order, so the commit before a change counts for more than its own place.
        let pair = |commit: Option<u64>, own: u64| i128::from(commit.unwrap_or(own)) << 64 | i128::from(own);
        if let Some((commit, own)) = sequence.and_then(|sequence| sequence.text().split_once(',')) {
            let part = |text: &str| text.trim_matches(['[', ']', '"', ' ']).parse().ok();
            if let Some(own) = part(own) {
                return Some(pair(part(commit), own));
            }
        }
        if let Some(file) = file {
            return stamp::binlog_position(file.text(), number(offset)?);
        }
        if let Some(lsn) = change_lsn {
            let lsn = i128::from_str_radix(&lsn.text().replace(':', ""), 16).ok()?;
            return lsn.checked_mul(1 << 32)?.checked_add(number(serial).unwrap_or(0).into());
        }
        number(scn).map(|scn| pair(number(commit_scn), scn)).or(number(lsn).map(i128::from))
    }
}

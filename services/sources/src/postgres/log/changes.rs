//! One table's changes since its last batch, as events in its stored columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use ziplake_engine::source::{Kind as EventKind, LoggedChange, LoggedChanges, Op};

use super::generated::{Generated, present_value};
use super::pgoutput::{Cell, Rows, Verb};
use crate::database::SourceTable;
use crate::postgres::copy::not_text;
use crate::postgres::definition::Definition;
use crate::postgres::server::Server;
use crate::postgres::values::{Builder, Unfit};
use crate::{Error, Result};

/// A sent column that is stored.
pub(super) struct StoredColumn {
    pub name: String,
    /// Among the sent ones.
    pub place: usize,
    pub is_key: bool,
    pub values: Builder,
}

pub(super) struct Changes {
    columns: Vec<StoredColumn>,
    generated: Vec<Generated>,
    /// The key's columns: their numbers, and their places among the sent ones.
    key: Vec<(i16, usize)>,
    /// Whether two rows can share a key for a while. The fold then needs to know which events bring a row and which
    /// take one away.
    can_share_keys: bool,
    /// None if the table has been dropped.
    source: Option<Arc<SourceTable<Definition>>>,
    events: LoggedChanges,
    rows: usize,
    /// Whether a row has moved to another key without all its values, which must come from its old key's history.
    pub needs_old_rows: bool,
}

/// One event of a change.
#[derive(Clone, Copy)]
pub(super) struct Event<'a> {
    op: Op,
    kind: Option<EventKind>,
    cells: &'a [Cell<'a>],
}

impl Changes {
    pub fn new(
        columns: Vec<StoredColumn>,
        generated: Vec<Generated>,
        key: Vec<(i16, usize)>,
        can_share_keys: bool,
        source: Option<Arc<SourceTable<Definition>>>,
    ) -> Changes {
        let events = LoggedChanges::default();
        Changes { columns, generated, key, can_share_keys, source, events, rows: 0, needs_old_rows: false }
    }

    /// An update of the key gives a delete and an upsert. The rows must have a cell for each sent column.
    pub fn events_of<'a>(&mut self, verb: Verb, rows: &'a mut Rows<'a>) -> [Option<Event<'a>>; 2] {
        for (new, old) in rows.new.iter_mut().zip(&rows.old) {
            if *new == Cell::Unchanged && *old != Cell::Null {
                *new = *old;
            }
        }
        let Rows { old, is_old_whole, new } = &*rows;
        let event = |op, kind: EventKind, cells| Some(Event { op, kind: self.can_share_keys.then_some(kind), cells });
        match verb {
            Verb::Insert => [event(Op::Upsert, EventKind::Insert, new), None],
            Verb::Delete => {
                [event(Op::Delete, if *is_old_whole { EventKind::FullDelete } else { EventKind::Change }, old), None]
            }
            Verb::Update if old.is_empty() || self.key.iter().all(|&(_, place)| old[place] == new[place]) => {
                [event(Op::Upsert, EventKind::Change, new), None]
            }
            Verb::Update => {
                let is_partial = new.contains(&Cell::Unchanged) || self.generated.iter().any(Generated::is_frozen);
                self.needs_old_rows |= is_partial;
                let kind = (self.can_share_keys || is_partial).then_some(EventKind::KeyChange);
                [Some(Event { op: Op::Delete, kind, cells: old }), Some(Event { op: Op::Upsert, kind, cells: new })]
            }
        }
    }

    /// Fails with the name of a column that has a value which only text can hold. No more events may follow then.
    pub fn push(&mut self, event: Event, time: i64, position: i128) -> std::result::Result<(), String> {
        let (mut unchanged, mut fault) = (Vec::new(), None);
        for (at, column) in self.columns.iter_mut().enumerate() {
            match event.cells[column.place] {
                Cell::Text(text) if event.op == Op::Upsert || column.is_key => match column.values.push_text(text) {
                    Ok(()) => continue,
                    Err(Unfit) if column.values.kind.is_text() => fault = Some(not_text(&column.name)),
                    Err(Unfit) => return Err(column.name.clone()),
                },
                Cell::Unchanged if event.op == Op::Upsert => unchanged.push(at),
                _ => {}
            }
            column.values.push_null();
        }
        let read_now = |number| {
            let key = self.key.iter().map(|&(number, place)| (number, event.cells[place]));
            self.source
                .as_ref()
                .map_or_else(|| "NULL".to_owned(), |source| present_value(&source.definition, number, key))
        };
        for (at, generated) in (self.columns.len()..).zip(&mut self.generated) {
            match event.op {
                Op::Upsert => unchanged.extend((!generated.push(event.cells, read_now)).then_some(at)),
                _ => generated.push_null(),
            }
        }
        let Event { op, kind, .. } = event;
        self.events.push(LoggedChange { op, time, position, kind, unchanged: &unchanged, fault: fault.as_deref() });
        self.rows += 1;
        Ok(())
    }

    /// None if it has no event. The `server` is asked only for generated columns.
    pub fn finish(self, server: Option<&Server>) -> Result<Option<RecordBatch>> {
        if self.rows == 0 {
            return Ok(None);
        }
        let failed = |error: arrow::error::ArrowError| Error::Refused(error.to_string());
        let mut columns = Vec::new();
        for StoredColumn { name, values, .. } in self.columns {
            columns.push((name, values.finish(self.rows).map_err(failed)?));
        }
        let dropped = Definition::default();
        let table = self.source.as_ref().map_or(&dropped, |source| &source.definition);
        for (generated, server) in self.generated.into_iter().zip(server.into_iter().cycle()) {
            columns.push(generated.finish(server, table, self.rows)?);
        }
        self.events.finish(columns).map(Some).map_err(failed)
    }
}

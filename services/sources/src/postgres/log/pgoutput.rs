//! The messages of `pgoutput`, in version 1 of its protocol. A transaction comes whole, after its commit.

use bytes::Buf;

use crate::postgres::lsn::{EPOCH_MICROS, Lsn, Transaction};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Cell<'a> {
    Null,
    /// A large value that an update left alone.
    Unchanged,
    Text(&'a [u8]),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct SentColumn {
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
}

/// The cells of a change.
#[derive(Default)]
pub(super) struct Rows<'a> {
    /// The replica identity before an update or a delete, with nulls for the other columns. An update has it only
    /// if that is the whole row, or has changed, or is large.
    pub old: Vec<Cell<'a>>,
    pub is_old_whole: bool,
    pub new: Vec<Cell<'a>>,
}

impl Rows<'_> {
    /// Whether it has the rows that such a change needs, with so many columns.
    pub fn fit(&self, verb: Verb, columns: usize) -> bool {
        let (has_old, has_new) = (self.old.len() == columns, self.new.len() == columns);
        match verb {
            Verb::Insert => has_new,
            Verb::Update => has_new && (has_old || self.old.is_empty()),
            Verb::Delete => has_old,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verb {
    Insert,
    Update,
    Delete,
}

pub(super) enum Message<'a> {
    Begin {
        transaction: Transaction,
        time: i64,
    },
    Commit {
        end: Lsn,
    },
    /// It comes before a table's first change, and again after each migration.
    Relation {
        oid: u32,
        columns: Vec<SentColumn>,
    },
    Change {
        oid: u32,
        verb: Verb,
        rows: Rows<'a>,
    },
    Truncate {
        oids: Vec<u32>,
    },
    /// A type's name, a transaction's origin, or an application's own message.
    Other,
}

/// None if it is cut short, or of a kind that was not asked for.
pub(super) fn parse(mut rest: &[u8]) -> Option<Message<'_>> {
    let rest = &mut rest;
    Some(match rest.try_get_u8().ok()? {
        b'B' => {
            let (commit, time, xid) =
                (Lsn(rest.try_get_u64().ok()?), rest.try_get_i64().ok()?, rest.try_get_u32().ok()?);
            Message::Begin { transaction: Transaction { commit, xid }, time: time.checked_add(EPOCH_MICROS)? }
        }
        b'C' => {
            let _flags_and_start = rest.split_off(..9)?;
            Message::Commit { end: Lsn(rest.try_get_u64().ok()?) }
        }
        b'R' => {
            let (oid, _schema, _name, _identity) =
                (rest.try_get_u32().ok()?, text(rest)?, text(rest)?, rest.try_get_u8().ok()?);
            Message::Relation {
                oid,
                columns: (0..rest.try_get_u16().ok()?).map(|_| column(rest)).collect::<Option<_>>()?,
            }
        }
        b'I' => change(Verb::Insert, rest)?,
        b'U' => change(Verb::Update, rest)?,
        b'D' => change(Verb::Delete, rest)?,
        b'T' => {
            let (count, _options) = (rest.try_get_u32().ok()?, rest.try_get_u8().ok()?);
            Message::Truncate { oids: (0..count).map(|_| rest.try_get_u32().ok()).collect::<Option<_>>()? }
        }
        b'Y' | b'O' | b'M' => Message::Other,
        _ => return None,
    })
}

/// Up to a zero byte.
fn text(rest: &mut &[u8]) -> Option<String> {
    let length = rest.iter().position(|&byte| byte == 0)?;
    Some(String::from_utf8_lossy(&rest.split_off(..=length)?[..length]).into_owned())
}

fn column(rest: &mut &[u8]) -> Option<SentColumn> {
    let _flags = rest.try_get_u8().ok()?;
    Some(SentColumn { name: text(rest)?, type_oid: rest.try_get_u32().ok()?, modifier: rest.try_get_i32().ok()? })
}

fn change<'a>(verb: Verb, rest: &mut &'a [u8]) -> Option<Message<'a>> {
    let (oid, mut rows) = (rest.try_get_u32().ok()?, Rows::default());
    while let Ok(part) = rest.try_get_u8() {
        match part {
            b'K' | b'O' => (rows.old, rows.is_old_whole) = (cells(rest)?, part == b'O'),
            b'N' => rows.new = cells(rest)?,
            _ => return None,
        }
    }
    Some(Message::Change { oid, verb, rows })
}

fn cells<'a>(rest: &mut &'a [u8]) -> Option<Vec<Cell<'a>>> {
    let count = usize::from(rest.try_get_u16().ok()?);
    let mut cells = Vec::with_capacity(count.min(rest.len()));
    for _ in 0..count {
        cells.push(match rest.try_get_u8().ok()? {
            b'n' => Cell::Null,
            b'u' => Cell::Unchanged,
            b't' => {
                let length = rest.try_get_u32().ok()?;
                Cell::Text(rest.split_off(..length as usize)?)
            }
            _ => return None,
        });
    }
    Some(cells)
}

//! The rows of a binary `COPY`, as batches of upserts.

use std::mem;

use bytes::Buf;
use ziplake_engine::source::{LoggedChange, LoggedChanges, Op};

use super::client::quoted;
use super::values::{Builder, Kind, Unfit};
use crate::Error;
use crate::database::{Spool, Stamp};

/// The signature, the flags, and the length of an extension that no version has.
const HEADER: &[u8] = b"PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0";
const BATCH_BYTES: usize = 4 << 20;

/// What to select for a column. `format` spells a value as the log does, which a cast to text does not always.
pub(super) fn expression(column: &str, kind: Kind) -> String {
    if kind.is_read_in_binary() { quoted(column) } else { spelled(&quoted(column)) }
}

pub(super) fn spelled(value: &str) -> String {
    format!("CASE WHEN num_nulls({value}) = 0 THEN format('%s', {value}) END")
}

pub(super) enum Interruption {
    /// This column has a value that only text can hold.
    NeedsText(String),
    Failed(Error),
}

pub(super) struct CopiedRows<'a> {
    columns: &'a [(String, Kind)],
    stamp: Stamp,
    builders: Vec<Builder>,
    changes: LoggedChanges,
    /// Of the present batch.
    batch_rows: usize,
    batch_bytes: usize,
    pub rows: u64,
    spool: Spool,
}

impl<'a> CopiedRows<'a> {
    pub fn new(columns: &'a [(String, Kind)], stamp: Stamp, spool: Spool) -> CopiedRows<'a> {
        let (builders, changes) = (builders(columns), LoggedChanges::default());
        CopiedRows { columns, stamp, builders, changes, batch_rows: 0, batch_bytes: 0, rows: 0, spool }
    }

    /// `piece` is one row. The first follows the header, and the last piece is a count of -1 columns.
    pub fn push(&mut self, piece: &[u8]) -> Result<(), Interruption> {
        let odd = || Interruption::Failed(Error::Failed("PostgreSQL sent a malformed row".to_owned()));
        let mut rest = if self.rows == 0 { piece.strip_prefix(HEADER).unwrap_or(piece) } else { piece };
        match rest.try_get_i16() {
            Ok(-1) => return Ok(()),
            Ok(count) if usize::try_from(count) == Ok(self.builders.len()) => {}
            _ => return Err(odd()),
        }
        let mut fault = None;
        for (builder, (name, _)) in self.builders.iter_mut().zip(self.columns) {
            let Ok(length) = usize::try_from(rest.try_get_i32().map_err(|_| odd())?) else {
                builder.push_null();
                continue;
            };
            match builder.push_copied(rest.split_off(..length).ok_or_else(odd)?) {
                Ok(()) => {}
                Err(Unfit) if builder.kind.is_text() => {
                    builder.push_null();
                    fault = Some(not_text(name));
                }
                Err(Unfit) => return Err(Interruption::NeedsText(name.clone())),
            }
        }
        self.changes.push(LoggedChange {
            fault: fault.as_deref(),
            ..LoggedChange::new(Op::Upsert, self.stamp.time, self.stamp.position)
        });
        (self.rows, self.batch_rows, self.batch_bytes) =
            (self.rows + 1, self.batch_rows + 1, self.batch_bytes + piece.len());
        if self.batch_bytes >= BATCH_BYTES { self.end_batch().map_err(Interruption::Failed) } else { Ok(()) }
    }

    fn end_batch(&mut self) -> crate::Result<()> {
        let (full, rows) = (mem::replace(&mut self.builders, builders(self.columns)), mem::take(&mut self.batch_rows));
        self.batch_bytes = 0;
        let columns =
            full.into_iter().zip(self.columns).map(|(builder, (name, _))| Ok((name.clone(), builder.finish(rows)?)));
        let batch = columns.collect::<Result<_, _>>().and_then(|columns| mem::take(&mut self.changes).finish(columns));
        self.spool.push(batch.map_err(|error| error.to_string())?)
    }

    pub fn finish(mut self) -> crate::Result<Spool> {
        self.end_batch().map(|()| self.spool)
    }
}

fn builders(columns: &[(String, Kind)]) -> Vec<Builder> {
    columns.iter().map(|&(_, kind)| Builder::new(kind)).collect()
}

/// Only a database in SQL_ASCII can hold such a value.
pub(super) fn not_text(column: &str) -> String {
    format!("the column {column} has a value that is not UTF-8")
}

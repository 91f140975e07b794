//! Rows of one shape on their way into a batch: which of their columns are stored, and which make the key.

use std::mem;

use arrow::array::RecordBatch;
use mysql_async::Value;
use ziplake_engine::source::{Kind as EventKind, LoggedChange, Op};

use super::batch::batch;
use super::binlog::Change;
use super::catalog::Table;
use super::column::{Column, Kind, Shape};
use super::schema::Schema;
use crate::database::Destination;
use crate::{Error, Result};

/// Rows of so many bytes make a batch.
pub(super) const BATCH_BYTES: usize = 8 << 20;

/// What a change does to one key.
pub(super) type Event = (Op, EventKind, Vec<Value>);

pub(super) struct StoredRows {
    /// Each with its place in a row.
    columns: Vec<(usize, Column)>,
    /// The places of the key's columns in a row.
    key: Vec<usize>,
    rows: Vec<(LoggedChange<'static>, Vec<Value>)>,
    pub bytes: usize,
}

impl StoredRows {
    fn new(columns: impl Iterator<Item = Column>, destination: &Destination) -> Result<StoredRows> {
        let columns = Vec::from_iter(columns.enumerate().filter(|(_, column)| !destination.excludes(&column.name)));
        if let Some((_, Column { name, .. })) = columns.iter().find(|(_, column)| column.kind == Kind::Unsupported) {
            return Err(Error::Refused(format!("column {name}: its type or its character set is not supported")));
        }
        let place = |name: &String| {
            let found = columns.iter().find(|(_, column)| column.name.to_lowercase() == name.to_lowercase());
            found.map(|(place, _)| *place).ok_or_else(|| Error::Refused(format!("its rows lack the key column {name}")))
        };
        let key = destination.key.iter().map(place).collect::<Result<_>>()?;
        Ok(StoredRows { columns, key, rows: Vec::new(), bytes: 0 })
    }

    /// For rows that a query gives. Also gives what it must select; excluded columns are not even read.
    pub fn of_query(table: &Table, destination: &Destination) -> Result<(StoredRows, Vec<String>)> {
        let stored = || table.columns.iter().filter(|column| !destination.excludes(&column.name));
        let columns = stored().map(|column| Column { name: column.name.clone(), kind: column.kind });
        Ok((StoredRows::new(columns, destination)?, stored().map(|column| column.expression.clone()).collect()))
    }

    /// For row events. The binlog shows MariaDB's `UUID` as any other 16 bytes, so `is_uuid` is asked about a column
    /// whose stored type does not tell.
    pub fn of_binlog(
        shape: &Shape,
        schema: &Schema,
        destination: &Destination,
        is_uuid: impl Fn(&str) -> Result<bool>,
    ) -> Result<StoredRows> {
        let column = |Column { name, kind }: &Column| {
            let is_stored_as = |kind: Kind| destination.stored_type(name) == Some(&kind.data_type());
            let kind = match *kind {
                Kind::Uuid if is_stored_as(Kind::Binary) || !(is_stored_as(Kind::Uuid) || is_uuid(name)?) => {
                    Kind::Binary
                }
                kind => schema.configured(&shape.table, name, kind),
            };
            Ok(Column { name: name.clone(), kind })
        };
        StoredRows::new(shape.columns.iter().map(column).collect::<Result<Vec<_>>>()?.into_iter(), destination)
    }

    /// An update of the key ends the old one and starts the new.
    pub fn events_of(&self, change: Change) -> [Option<Event>; 2] {
        match change {
            Change::Inserted(row) => [Some((Op::Upsert, EventKind::Insert, row)), None],
            Change::Deleted(row) => [Some((Op::Delete, EventKind::FullDelete, row)), None],
            Change::Updated { before, after } if self.key.iter().all(|&place| before[place] == after[place]) => {
                [Some((Op::Upsert, EventKind::Change, after)), None]
            }
            Change::Updated { before, after } => {
                [Some((Op::Delete, EventKind::KeyChange, before)), Some((Op::Upsert, EventKind::KeyChange, after))]
            }
        }
    }

    /// Gives about the row's size in memory.
    pub fn push(&mut self, change: LoggedChange<'static>, row: Vec<Value>) -> usize {
        let heap = row.iter().map(|value| if let Value::Bytes(bytes) = value { bytes.len() } else { 0 });
        let bytes = size_of::<LoggedChange>() + size_of_val(&row[..]) + heap.sum::<usize>();
        self.rows.push((change, row));
        self.bytes += bytes;
        bytes
    }

    /// The rows since the last batch. Even with none, it has the columns.
    pub fn take_batch(&mut self) -> Result<RecordBatch> {
        self.bytes = 0;
        batch(&self.columns, &self.key, &mem::take(&mut self.rows))
    }

    /// The places of the key's columns in a batch.
    pub fn key_in_batch(&self) -> Vec<usize> {
        self.key.iter().filter_map(|key| self.columns.iter().position(|(place, _)| place == key)).collect()
    }
}

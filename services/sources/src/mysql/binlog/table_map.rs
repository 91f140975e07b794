//! The event that describes a table before its rows: each column's name, type and storage.
//!
//! The client's own reading of it does not know that MariaDB lists a character set for geometry too.

use std::collections::HashMap;
use std::sync::Arc;

use mysql_async::consts::ColumnType;

use super::cursor::{Cursor, Parsed};
use super::storage::Storage;
use crate::mysql::charset::Charset;
use crate::mysql::column::{Column, Dated, Kind, Shape};
use crate::mysql::flavor::Flavor;

// The optional fields. A list of character sets comes as a default with exceptions, or under the next number in full.
const SIGNEDNESS: u8 = 1;
const DEFAULT_CHARSET: u8 = 2;
const NAMES: u8 = 4;
const SET_LABELS: u8 = 5;
const ENUM_LABELS: u8 = 6;
const DEFAULT_LABEL_CHARSET: u8 = 10;

/// Stands for a label that cannot be decoded, so that only the rows that have it are bad records.
const NOT_TEXT: [u8; 1] = [0xff];

const ENUM: u8 = ColumnType::MYSQL_TYPE_ENUM as u8;
const SET: u8 = ColumnType::MYSQL_TYPE_SET as u8;
// MariaDB's `COMPRESSED` columns.
const COMPRESSED_BLOB: u8 = 140;
const COMPRESSED_VARCHAR: u8 = 141;

/// A table as the binlog describes it. On MariaDB, any column of 16 bytes has [`Kind::Uuid`], since it may be one.
pub(super) struct Description {
    pub columns: Vec<Column>,
    pub storages: Vec<Storage>,
}

pub(super) struct Layout {
    pub shape: Arc<Shape>,
    /// Of the shape's columns, and then of any hidden ones.
    pub storages: Vec<Storage>,
}

pub(super) struct TableMap<'a> {
    pub id: u64,
    pub database: &'a str,
    pub table: &'a str,
    pub description: &'a [u8],
}

impl<'a> TableMap<'a> {
    pub fn read(event: &'a [u8]) -> Parsed<TableMap<'a>> {
        let mut event = Cursor(event);
        let id = event.little(6)?;
        event.take(2)?;
        let mut name = || {
            let (name, _nul) = (event.prefixed(1)?, event.byte()?);
            str::from_utf8(name).map_err(|_| "a table's name is not UTF-8".to_owned())
        };
        Ok(TableMap { id, database: name()?, table: name()?, description: event.0 })
    }
}

impl Description {
    pub fn read(description: &[u8], flavor: &Flavor) -> Parsed<Description> {
        let mut event = Cursor(description);
        let (types, details) = (event.counted()?, Cursor(event.counted()?));
        if types.is_empty() {
            // Its rows would take no bytes, and so never end.
            return Err("it has no columns".to_owned());
        }
        event.take(types.len().div_ceil(8))?;
        let mut fields = HashMap::new();
        while !event.is_empty() {
            fields.insert(event.byte()?, Cursor(event.counted()?));
        }
        let field = |number| fields.get(&number).copied().unwrap_or_default();
        let mut names = *fields.get(&NAMES).ok_or("it was logged without binlog_row_metadata = FULL")?;
        let mut lists = Lists {
            flavor,
            details,
            signedness: field(SIGNEDNESS).0,
            numbers: 0,
            collations: Collations::read(field(DEFAULT_CHARSET), field(DEFAULT_CHARSET + 1))?,
            label_collations: Collations::read(field(DEFAULT_LABEL_CHARSET), field(DEFAULT_LABEL_CHARSET + 1))?,
            enum_labels: field(ENUM_LABELS),
            set_labels: field(SET_LABELS),
        };
        let (mut columns, mut storages) = (Vec::new(), Vec::new());
        for &code in types {
            let name = Charset::UTF8.decode(names.counted()?)?.into_owned();
            let (kind, storage) = lists.column(code).map_err(|cause| format!("column {name}: {cause}"))?;
            columns.push(Column { name, kind });
            storages.push(storage);
        }
        // MariaDB logs the hidden columns behind its long unique indexes.
        while columns.pop_if(|column| column.name.starts_with("DB_ROW_HASH_")).is_some() {}
        Ok(Description { columns, storages })
    }
}

fn packed_numbers(mut field: Cursor) -> Parsed<Vec<u64>> {
    std::iter::from_fn(|| (!field.is_empty()).then(|| field.packed())).collect()
}

struct Collations {
    default: Option<u64>,
    by_place: HashMap<u64, u64>,
    next: u64,
}

impl Collations {
    fn read(with_default: Cursor, in_full: Cursor) -> Parsed<Collations> {
        let numbers = packed_numbers(with_default)?;
        let exceptions = numbers.get(1..).unwrap_or_default().chunks_exact(2).map(|pair| (pair[0], pair[1]));
        let by_place = exceptions.chain((0..).zip(packed_numbers(in_full)?)).collect();
        Ok(Collations { default: numbers.first().copied(), by_place, next: 0 })
    }

    fn next_kind(&mut self, flavor: &Flavor) -> Parsed<Kind> {
        let collation = self.by_place.get(&self.next).copied().or(self.default).ok_or("it has no character set")?;
        self.next += 1;
        flavor.charset(collation).map(Kind::string)
    }
}

/// Each list has an entry only for the columns of some types, so all are read in step with the columns.
struct Lists<'a> {
    flavor: &'a Flavor,
    details: Cursor<'a>,
    signedness: &'a [u8],
    numbers: usize,
    collations: Collations,
    label_collations: Collations,
    enum_labels: Cursor<'a>,
    set_labels: Cursor<'a>,
}

impl Lists<'_> {
    fn column(&mut self, code: u8) -> Parsed<(Kind, Storage)> {
        use ColumnType::*;
        match code {
            COMPRESSED_BLOB => return Ok((Kind::Unsupported, self.column(MYSQL_TYPE_BLOB as u8)?.1)),
            COMPRESSED_VARCHAR => return Ok((Kind::Unsupported, self.column(MYSQL_TYPE_VARCHAR as u8)?.1)),
            _ => {}
        }
        let unsupported = || format!("the binlog's type {code} is not supported");
        Ok(match ColumnType::try_from(code).map_err(|_| unsupported())? {
            MYSQL_TYPE_TINY => self.integer(1)?,
            MYSQL_TYPE_SHORT => self.integer(2)?,
            MYSQL_TYPE_INT24 => self.integer(3)?,
            MYSQL_TYPE_LONG => self.integer(4)?,
            MYSQL_TYPE_LONGLONG => self.integer(8)?,
            MYSQL_TYPE_YEAR => self.is_unsigned().map(|_| (Kind::Int, Storage::Year))?,
            MYSQL_TYPE_FLOAT => self.is_unsigned().and(self.details.byte()).map(|_| (Kind::Float, Storage::Float))?,
            MYSQL_TYPE_DOUBLE => {
                self.is_unsigned().and(self.details.byte()).map(|_| (Kind::Double, Storage::Double))?
            }
            MYSQL_TYPE_NEWDECIMAL => {
                let (_, precision, scale) = (self.is_unsigned()?, self.details.byte()?, self.details.byte()?);
                (Kind::Decimal { precision, scale }, Storage::Decimal { precision, scale })
            }
            MYSQL_TYPE_BIT => {
                let bits = usize::from(self.details.byte()?) + 8 * usize::from(self.details.byte()?);
                (Kind::integer(bits, true), Storage::Bits { bytes: bits.div_ceil(8) })
            }
            MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => (Kind::Dated(Dated::Date), Storage::Date),
            MYSQL_TYPE_DATETIME2 => {
                self.details.byte().map(|digits| (Kind::Dated(Dated::DateTime(digits)), Storage::DateTime(digits)))?
            }
            MYSQL_TYPE_TIMESTAMP2 => {
                self.details.byte().map(|digits| (Kind::Dated(Dated::Timestamp(digits)), Storage::Timestamp(digits)))?
            }
            MYSQL_TYPE_TIME2 => self.details.byte().map(|digits| (Kind::Time(digits), Storage::Time(digits)))?,
            MYSQL_TYPE_JSON => (Kind::Text(Charset::UTF8), Storage::Json { width: self.details.byte()?.into() }),
            MYSQL_TYPE_GEOMETRY if !self.flavor.is_mariadb => (Kind::Binary, self.blob()?),
            MYSQL_TYPE_BLOB | MYSQL_TYPE_GEOMETRY | MYSQL_TYPE_VECTOR => {
                (self.collations.next_kind(self.flavor)?, self.blob()?)
            }
            MYSQL_TYPE_VARCHAR => {
                let width = if self.details.little(2)? < 256 { 1 } else { 2 };
                (self.collations.next_kind(self.flavor)?, Storage::String { width, padded: 0 })
            }
            MYSQL_TYPE_STRING => self.fixed()?,
            _ => return Err(unsupported()),
        })
    }

    fn is_unsigned(&mut self) -> Parsed<bool> {
        let flags = self.signedness.get(self.numbers / 8).ok_or("it is neither signed nor unsigned")?;
        let is_unsigned = flags & (0x80 >> (self.numbers % 8)) != 0;
        self.numbers += 1;
        Ok(is_unsigned)
    }

    fn integer(&mut self, bytes: usize) -> Parsed<(Kind, Storage)> {
        let unsigned = self.is_unsigned()?;
        Ok((Kind::integer(8 * bytes, unsigned), Storage::Integer { bytes, unsigned }))
    }

    fn blob(&mut self) -> Parsed<Storage> {
        Ok(Storage::String { width: self.details.byte()?.into(), padded: 0 })
    }

    /// CHAR, BINARY, ENUM and SET share one code. The true one follows it, with two bits of the length folded in.
    fn fixed(&mut self) -> Parsed<(Kind, Storage)> {
        let (code, low) = (self.details.byte()?, self.details.byte()?);
        let bytes = usize::from(!code & 0x30) << 4 | usize::from(low);
        if !matches!(code, ENUM | SET) {
            let kind = self.collations.next_kind(self.flavor)?;
            let padded = if kind == Kind::Binary { bytes } else { 0 };
            let kind = if padded == 16 && self.flavor.is_mariadb { Kind::Uuid } else { kind };
            return Ok((kind, Storage::String { width: if bytes < 256 { 1 } else { 2 }, padded }));
        }
        let stored = self.label_collations.next_kind(self.flavor)?;
        let list = if code == ENUM { &mut self.enum_labels } else { &mut self.set_labels };
        let labels = (0..list.packed()?).map(|_| match stored {
            Kind::Text(charset) => {
                Ok(charset.decode(list.counted()?).map_or(NOT_TEXT.to_vec(), |label| label.as_bytes().to_vec()))
            }
            _ => list.counted().map(<[u8]>::to_vec),
        });
        let labels = labels.collect::<Parsed<_>>()?;
        let kind = if matches!(stored, Kind::Text(_)) { Kind::Text(Charset::UTF8) } else { stored };
        Ok((kind, if code == ENUM { Storage::Enum { bytes, labels } } else { Storage::Set { bytes, labels } }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_without_columns_is_refused() {
        let refusal = Description::read(&[0, 0, NAMES, 0], &Flavor::default()).err();
        assert_eq!(refusal.as_deref(), Some("it has no columns"));
    }
}

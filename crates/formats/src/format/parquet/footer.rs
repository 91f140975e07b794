//! Checks a file's footer before the library reads it. The library follows the schema by recursion, and reserves memory
//! for whatever length a list claims.
//!
//! The footer is in Thrift's compact protocol. Its schema is a list of groups and columns, each group before its
//! children.

use parquet::errors::ParquetError;
use parquet::file::reader::ChunkReader;

use crate::limits::{MAX_COLUMNS, MAX_NESTING};

/// The footer's length, and the closing magic.
const TRAILER: usize = 8;
const SCHEMA_FIELD: u64 = 2;
const CHILDREN_FIELD: u64 = 5;
const BYTE: u8 = 3;
const I32: u8 = 5;
const STRUCT: u8 = 12;

/// The limit that the schema is beyond, if any.
pub(super) fn excess(file: &impl ChunkReader) -> Result<Option<String>, ParquetError> {
    let unreadable = || ParquetError::General("its footer cannot be read".to_owned());
    let end = file.len().checked_sub(TRAILER as u64).ok_or_else(unreadable)?;
    let [a, b, c, d, b'P', b'A', b'R', b'1'] = file.get_bytes(end, TRAILER)?[..] else { return Err(unreadable()) };
    let length = u32::from_le_bytes([a, b, c, d]);
    let footer = file.get_bytes(end.checked_sub(length.into()).ok_or_else(unreadable)?, length as usize)?;
    Thrift(&footer).skip(STRUCT, 0).ok_or_else(unreadable)?;
    let (columns, depth) = Thrift(&footer).schema().ok_or_else(unreadable)?;
    // The root is a group too. A list or a map is two, so that all fit which a table can have.
    Ok(match (columns > MAX_COLUMNS, depth > 1 + MAX_NESTING) {
        (true, _) => Some(format!("the file has {columns} columns, and the limit is {MAX_COLUMNS}")),
        (_, true) => Some(format!("the file nests more than the limit of {MAX_NESTING} levels")),
        _ => None,
    })
}

struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    /// How many columns there are, and within how many groups the deepest lies.
    fn schema(&mut self) -> Option<(usize, usize)> {
        let mut id = 0;
        loop {
            match self.field(&mut id)?? {
                _ if id == SCHEMA_FIELD => break,
                kind => self.skip(kind, 0)?,
            }
        }
        // For each group that is open, the children that are yet to come.
        let (mut awaited, mut columns, mut depth) = (Vec::<u64>::new(), 0, 0);
        for _ in 0..self.list()?.0 {
            while awaited.pop_if(|children| *children == 0).is_some() {}
            awaited.last_mut().into_iter().for_each(|children| *children -= 1);
            let (mut id, mut children) = (0, 0);
            while let Some(kind) = self.field(&mut id)? {
                if (id, kind) == (CHILDREN_FIELD, I32) { children = self.number()? >> 1 } else { self.skip(kind, 0)? }
            }
            if children > 0 {
                awaited.push(children)
            } else {
                columns += 1
            }
            depth = depth.max(awaited.len());
        }
        awaited.iter().all(|&children| children == 0).then_some((columns, depth))
    }

    /// The type of a struct's next field, to which `id` is moved; or the inner None at the struct's end.
    fn field(&mut self, id: &mut u64) -> Option<Option<u8>> {
        let header = *self.0.split_off_first()?;
        match header >> 4 {
            _ if header == 0 => return Some(None),
            0 => *id = self.number()? >> 1,
            step => *id += u64::from(step),
        }
        Some(Some(header & 0x0f))
    }

    /// How many elements follow, and their type.
    fn list(&mut self) -> Option<(u64, u8)> {
        let header = *self.0.split_off_first()?;
        Some((if header >= 0xf0 { self.number()? } else { (header >> 4).into() }, header & 0x0f))
    }

    fn number(&mut self) -> Option<u64> {
        let length = 1 + self.0.iter().take(10).position(|&byte| byte < 0x80)?;
        Some(self.0.split_off(..length)?.iter().rev().fold(0, |sum, &byte| sum << 7 | u64::from(byte & 0x7f)))
    }

    /// Passes over a field of one of the types that a footer has: a flag, a byte, a whole number, a double, text, a list
    /// or a struct.
    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            1 | 2 => {}
            BYTE => _ = self.0.split_off_first()?,
            4..=6 => _ = self.number()?,
            7 => _ = self.0.split_off(..8)?,
            8 => {
                let length = self.number()?.try_into().ok()?;
                self.0.split_off(..length)?;
            }
            9 if depth < MAX_NESTING => {
                let (length, kind) = self.list()?;
                // In a list, a flag takes a byte.
                let kind = if matches!(kind, 1 | 2) { BYTE } else { kind };
                (0..length).try_for_each(|_| self.skip(kind, depth + 1))?;
            }
            STRUCT if depth < MAX_NESTING => {
                while let Some(kind) = self.field(&mut 0)? {
                    self.skip(kind, depth + 1)?;
                }
            }
            _ => return None,
        }
        Some(())
    }
}

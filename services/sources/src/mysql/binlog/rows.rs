//! Row events, as the changes that they make to single rows.

use std::sync::Arc;

use mysql_async::Value;

use super::cursor::{Cursor, Parsed};
use super::table_map::Layout;
use crate::Result;
use crate::mysql::column::Shape;

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Insert,
    Update,
    Delete,
    /// An update that gives only the differences of JSON values.
    Patch,
}

/// What an event's type says about its body.
#[derive(Clone, Copy)]
pub(super) struct Form {
    verb: Verb,
    has_extra: bool,
    is_compressed: bool,
}

impl Form {
    /// None for an event that holds no rows.
    pub fn of(code: u8) -> Option<Form> {
        let verb = match code {
            23 | 30 | 166 | 169 => Verb::Insert,
            24 | 31 | 167 | 170 => Verb::Update,
            25 | 32 | 168 | 171 => Verb::Delete,
            39 => Verb::Patch,
            _ => return None,
        };
        Some(Form { verb, has_extra: matches!(code, 30..=39 | 169..), is_compressed: code >= 166 })
    }
}

/// One event's rows, which are decoded only if they are wanted.
pub(in crate::mysql) struct Rows {
    layout: Arc<Layout>,
    verb: Verb,
    images: Vec<u8>,
}

pub(in crate::mysql) enum Change {
    Inserted(Vec<Value>),
    Updated { before: Vec<Value>, after: Vec<Value> },
    Deleted(Vec<Value>),
}

impl Rows {
    /// `body` follows the table's number. None if the session that wrote it logged only parts of rows.
    pub(super) fn read(form: Form, mut body: Cursor, layout: &Arc<Layout>) -> Parsed<Option<Rows>> {
        let Form { verb, has_extra, is_compressed } = form;
        body.take(2)?;
        if has_extra {
            let length = body.little(2)?;
            body.take(length.saturating_sub(2) as usize)?;
        }
        let width = layout.storages.len();
        let mut is_whole = verb != Verb::Patch && body.packed()? == width as u64;
        for _ in 0..if verb == Verb::Update { 2 } else { 1 } {
            is_whole = is_whole && body.take(width.div_ceil(8)).map(|given| (0..width).all(|at| is_set(given, at)))?;
        }
        if !is_whole {
            return Ok(None);
        }
        let images = if is_compressed { body.inflated()? } else { body.0.to_vec() };
        Ok(Some(Rows { layout: layout.clone(), verb, images }))
    }

    pub fn shape(&self) -> &Arc<Shape> {
        &self.layout.shape
    }

    pub fn are_inserts(&self) -> bool {
        self.verb == Verb::Insert
    }

    pub fn changes(&self, mut take: impl FnMut(Change) -> Result<()>) -> Result<()> {
        let (mut images, shape) = (Cursor(&self.images), self.shape());
        let row = |images: &mut Cursor| self.row(images).map_err(|cause| format!("a row of {}: {cause}", shape.table));
        while !images.is_empty() {
            let first = row(&mut images)?;
            match self.verb {
                Verb::Insert => take(Change::Inserted(first))?,
                Verb::Delete => take(Change::Deleted(first))?,
                Verb::Update | Verb::Patch => take(Change::Updated { before: first, after: row(&mut images)? })?,
            }
        }
        Ok(())
    }

    fn row(&self, images: &mut Cursor) -> Parsed<Vec<Value>> {
        let storages = &self.layout.storages;
        let (nulls, mut row) = (images.take(storages.len().div_ceil(8))?, Vec::with_capacity(storages.len()));
        for (place, storage) in storages.iter().enumerate() {
            row.push(if is_set(nulls, place) { Value::NULL } else { storage.read(images)? });
        }
        Ok(row)
    }
}

fn is_set(bits: &[u8], place: usize) -> bool {
    bits[place / 8] >> (place % 8) & 1 == 1
}

//! A record's fields as cells, without the way through JSON. Only a value with parts takes that way.

use ziplake_avro::Result;

pub(crate) use super::decode::Decoder;
pub(crate) use super::types::{Encoding, Field, Type};
use crate::text::json::Tape;
use crate::value::cell::Value;
use crate::value::declared::{Cell, Declared};

/// The values with parts in the rows of one record. They are written as JSON while it is read, and parsed after that.
#[derive(Default)]
pub(crate) struct Nested {
    json: String,
    /// For each, its row and its place in that.
    places: Vec<(usize, usize)>,
    tape: Tape,
}

impl Nested {
    pub fn clear(&mut self) {
        self.json.clear();
        self.places.clear();
    }

    /// Reads the field at `place` of a record into the row with this `number`. A value with parts is null until
    /// [`Nested::fill`].
    #[inline(always)]
    pub fn read_cell<'a>(
        &mut self,
        decoder: &mut Decoder<'a>,
        (field, place): (&'a Field, usize),
        of_record: &'a Declared,
        (number, row): (usize, &mut Vec<Cell<'a>>),
    ) -> Result<()> {
        let declared = match of_record {
            Declared::Struct(members) => members.ordered.get(place).map_or(&Declared::Any, |(_, declared)| declared),
            _ => &Declared::Any,
        };
        // The common kinds each have their own push, so that the cell is built in place.
        let name = &field.name[..];
        match field.kind.encoding {
            _ if !decoder.is_present(&field.kind)? => row.push(Cell { name, value: Value::Null, declared }),
            Encoding::Text => row.push(Cell { name, value: Value::Text(decoder.text()?.into()), declared }),
            Encoding::Integer => row.push(Cell { name, value: Value::Integer(decoder.cursor.number()?), declared }),
            _ => {
                let value = decoder.scalar(&field.kind)?;
                if value.is_none() {
                    self.json.push(' ');
                    self.places.push((number, row.len()));
                    decoder.write_present(&field.kind, 2, &mut self.json)?;
                }
                row.push(Cell { name, value: value.unwrap_or(Value::Null), declared });
            }
        }
        Ok(())
    }

    #[inline]
    pub fn fill<'a>(&'a mut self, rows: &mut [Vec<Cell<'a>>]) -> Result<()> {
        if self.places.is_empty() {
            return Ok(());
        }
        let nodes = self.tape.parse(&self.json).map_err(|fault| fault.without_quote().into_cause())?;
        for (&(number, place), node) in self.places.iter().zip(nodes) {
            rows[number][place].value = node.into();
        }
        Ok(())
    }
}

//! Reads a record's values: one without parts as a cell's value, and any as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use uuid::Uuid;
use ziplake_avro::{Cursor, Result};

use super::types::{Encoding, Field, Type};
use crate::binary::connect::{separate, write_float, write_name, write_scalar};
use crate::limits::{MAX_AVRO_NESTING, MAX_RECORD_BYTES, MAX_RECORD_VALUES, RECORD_TOO_LONG};
use crate::value::cell::Value;
use crate::value::declared::{timestamp, unpack_decimal};

pub(crate) struct Decoder<'a> {
    records: &'a [Vec<Field>],
    pub cursor: Cursor<'a>,
    /// How many bytes there were at the record's start, and how many values have been read since.
    start: usize,
    values: usize,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(records: &'a [Vec<Field>], bytes: &'a [u8]) -> Decoder<'a> {
        Decoder { records, cursor: Cursor(bytes), start: bytes.len(), values: 0 }
    }

    pub fn finish(&self) -> Result<()> {
        if self.cursor.0.is_empty() { Ok(()) } else { Err("bytes are left after its last field".into()) }
    }

    /// Reads the branch of a type that may be null, and says whether a value follows.
    #[inline(always)]
    pub fn is_present(&mut self, kind: &Type) -> Result<bool> {
        is_present(&mut self.cursor, kind)
    }

    /// A value that [is present](Decoder::is_present), as JSON would give it or more exactly. None, with nothing read,
    /// if it has parts.
    pub fn scalar(&mut self, kind: &'a Type) -> Result<Option<Value<'a>>> {
        Ok(Some(match &kind.encoding {
            Encoding::Integer => Value::Integer(self.cursor.number()?),
            Encoding::Text => Value::Text(self.text()?.into()),
            &Encoding::Decimal(size, scale) => {
                unpack_decimal(self.bytes(size)?, scale).ok_or("a decimal has no digits, or too many")?
            }
            Encoding::Null => Value::Null,
            Encoding::Boolean => match self.cursor.array()? {
                [byte @ (0 | 1)] => Value::Boolean(byte == 1),
                _ => return Err("a boolean is neither 0 nor 1".into()),
            },
            &Encoding::Instant(unit) => timestamp(self.cursor.number()?, unit, true),
            Encoding::Double => Value::Float(f64::from_le_bytes(self.cursor.array()?)),
            Encoding::Float => {
                let (float, mut text) = (f32::from_le_bytes(self.cursor.array()?), String::new());
                write_float(float.into(), &float, &mut text);
                Value::Number(text.into())
            }
            Encoding::Enum(symbols) => {
                Value::Text(symbols.get(self.cursor.count()?).ok_or("an enum has no such symbol")?.into())
            }
            // Debezium's placeholders and fillers are known by their base64.
            &Encoding::Bytes(size) => Value::Text(BASE64_STANDARD.encode(self.bytes(size)?).into()),
            Encoding::Uuid => Value::Uuid(Uuid::from_bytes(self.cursor.array()?)),
            _ => return Ok(None),
        }))
    }

    #[inline(always)]
    pub fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.cursor.sized()?).map_err(|_| "a string is not UTF-8".into())
    }

    #[inline(always)]
    fn bytes(&mut self, size: Option<usize>) -> Result<&'a [u8]> {
        match size {
            Some(size) => self.cursor.take(size),
            None => self.cursor.sized(),
        }
    }

    /// Comes after so many parts of a value. Some take no byte at all, so a few bytes could ask for endless work.
    fn count_values(&mut self, parts: usize) -> Result<()> {
        self.values += parts;
        if self.values > 1024 + 16 * (self.start - self.cursor.0.len()) {
            return Err("it holds more than the limit of 16 values a byte".into());
        }
        if self.values > MAX_RECORD_VALUES {
            return Err("it holds more than the limit of 100 million values".into());
        }
        Ok(())
    }

    fn each_item(&mut self, depth: usize, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        check_depth(depth)?;
        while let count @ 1.. = self.cursor.run()? {
            (0..count).try_for_each(|_| item(self).and_then(|()| self.count_values(1)))?;
        }
        Ok(())
    }

    fn branch(&mut self, branches: &'a [Field]) -> Result<&'a Field> {
        branches.get(self.cursor.count()?).ok_or("a union has no such branch".into())
    }

    #[inline(always)]
    pub fn skip(&mut self, kind: &'a Type, depth: usize) -> Result<()> {
        self.skip_each([kind], depth, |_| {})
    }

    /// Tells `skipped` how many bytes are left after each value.
    #[inline(always)]
    pub fn skip_each(
        &mut self,
        kinds: impl IntoIterator<Item = &'a Type>,
        depth: usize,
        mut skipped: impl FnMut(usize),
    ) -> Result<()> {
        // A copy can stay in registers.
        let mut cursor = self.cursor;
        for kind in kinds {
            match kind.encoding {
                _ if !is_present(&mut cursor, kind)? => {}
                Encoding::Integer => _ = cursor.number()?,
                Encoding::Text | Encoding::Bytes(None) | Encoding::Decimal(None, _) => _ = cursor.sized()?,
                _ => {
                    self.cursor = cursor;
                    self.skip_other(kind, depth)?;
                    cursor = self.cursor;
                }
            }
            skipped(cursor.0.len());
        }
        self.cursor = cursor;
        Ok(())
    }

    fn skip_other(&mut self, kind: &'a Type, depth: usize) -> Result<()> {
        let records = self.records;
        let skip_fields = |decoder: &mut Self, place: usize| {
            check_depth(depth)?;
            decoder.skip_each(records[place].iter().map(|field| &field.kind), depth + 1, |_| {})?;
            decoder.count_values(records[place].len())
        };
        match &kind.encoding {
            Encoding::Integer | Encoding::Instant(_) | Encoding::Enum(_) => self.cursor.number().map(drop),
            Encoding::Null => Ok(()),
            Encoding::Boolean => self.cursor.take(1).map(drop),
            Encoding::Float => self.cursor.take(4).map(drop),
            Encoding::Double => self.cursor.take(8).map(drop),
            Encoding::Uuid => self.cursor.take(16).map(drop),
            Encoding::Text => self.cursor.sized().map(drop),
            &Encoding::Bytes(size) | &Encoding::Decimal(size, _) => self.bytes(size).map(drop),
            Encoding::Array(items) => self.each_item(depth, |decoder| decoder.skip(items, depth + 1)),
            Encoding::Map(values) => {
                self.each_item(depth, |decoder| decoder.cursor.sized().and_then(|_| decoder.skip(values, depth + 1)))
            }
            &Encoding::Pairs(entry) => self.each_item(depth, |decoder| skip_fields(decoder, entry)),
            &Encoding::Record(place) => skip_fields(self, place),
            Encoding::Union(branches) => self.branch(branches).and_then(|branch| self.skip(&branch.kind, depth + 1)),
        }
    }

    pub fn write_json(&mut self, kind: &'a Type, depth: usize, out: &mut String) -> Result<()> {
        if self.is_present(kind)? {
            return self.write_present(kind, depth, out);
        }
        out.push_str("null");
        Ok(())
    }

    pub fn write_present(&mut self, kind: &'a Type, depth: usize, out: &mut String) -> Result<()> {
        if out.len() > MAX_RECORD_BYTES {
            return Err(RECORD_TOO_LONG.into());
        }
        let records = self.records;
        match &kind.encoding {
            Encoding::Array(items) => within(['[', ']'], out, |out| {
                self.each_item(depth, |decoder| {
                    separate(out);
                    decoder.write_json(items, depth + 1, out)
                })
            }),
            Encoding::Map(values) => within(['{', '}'], out, |out| {
                self.each_item(depth, |decoder| {
                    write_name(decoder.text()?, out);
                    decoder.write_json(values, depth + 1, out)
                })
            }),
            &Encoding::Pairs(entry) => within(['[', ']'], out, |out| {
                self.each_item(depth, |decoder| {
                    separate(out);
                    within(['[', ']'], out, |out| {
                        records[entry].iter().try_for_each(|half| {
                            separate(out);
                            decoder.write_json(&half.kind, depth + 2, out)
                        })
                    })
                })
            }),
            &Encoding::Record(place) => self.write_fields(&records[place], depth, out),
            Encoding::Union(branches) => match self.branch(branches)? {
                Field { kind: null @ Type { encoding: Encoding::Null, .. }, .. } => self.write_json(null, depth, out),
                branch => self.write_fields(std::slice::from_ref(branch), depth, out),
            },
            _ => self.scalar(kind).map(|value| write_scalar(&value.unwrap_or(Value::Null), out)),
        }
    }

    fn write_fields(&mut self, fields: &'a [Field], depth: usize, out: &mut String) -> Result<()> {
        check_depth(depth)?;
        within(['{', '}'], out, |out| {
            fields.iter().try_for_each(|field| {
                write_name(&field.name, out);
                self.write_json(&field.kind, depth + 1, out)
            })
        })?;
        self.count_values(fields.len())
    }
}

fn within([open, close]: [char; 2], out: &mut String, write: impl FnOnce(&mut String) -> Result<()>) -> Result<()> {
    out.push(open);
    write(out).map(|()| out.push(close))
}

fn check_depth(depth: usize) -> Result<()> {
    if depth <= MAX_AVRO_NESTING {
        return Ok(());
    }
    Err(format!("it is nested too deeply; the limit is {MAX_AVRO_NESTING} levels").into())
}

#[inline(always)]
fn is_present(cursor: &mut Cursor, kind: &Type) -> Result<bool> {
    let Some(null_branch) = kind.null_branch else { return Ok(true) };
    match cursor.count()? {
        branch if branch == null_branch => Ok(false),
        0 => Ok(true),
        1 if null_branch == 0 => Ok(true),
        _ => Err("a union has no such branch".into()),
    }
}

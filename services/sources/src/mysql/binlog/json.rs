//! MySQL's binary JSON as the very text that a query gives, so that a snapshot and the binlog agree on it.

use base64::prelude::{BASE64_STANDARD, Engine};
use mysql_async::binlog::jsonb::{ComplexValue, Object, OpaqueValue, StorageFormat, Value};
use mysql_async::consts::ColumnType;
use mysql_common::io::ParseBuf;

use super::cursor::{Cursor, Parsed};
use super::packed;
use crate::mysql::column::{Dated, date_text, time_text, without_padding};

/// The server's own limit is 100.
const MAX_DEPTH: usize = 200;
const BASE64_LINE: usize = 57;
/// No byte of a sound value makes more text than this. In a damaged one, many members may point at the same bytes.
const MAX_GROWTH: usize = 32;

/// As bytes, since the server lets strings that are not UTF-8 into a value. They make its row a bad record later.
pub(super) fn text(stored: &[u8]) -> Parsed<Vec<u8>> {
    let mut out = Text { bytes: Vec::new(), limit: MAX_GROWTH * stored.len() };
    write(&ParseBuf(stored).parse(()).map_err(damaged)?, &mut out, 0)?;
    Ok(out.bytes)
}

struct Text {
    bytes: Vec<u8>,
    limit: usize,
}

impl Text {
    fn push(&mut self, more: impl AsRef<[u8]>) -> Parsed<()> {
        self.bytes.extend(more.as_ref());
        if self.bytes.len() > self.limit { Err(damaged("its members overlap")) } else { Ok(()) }
    }

    fn push_quoted(&mut self, string: &[u8]) -> Parsed<()> {
        self.push("\"")?;
        for chunk in string.utf8_chunks() {
            let escaped = serde_json::to_string(chunk.valid()).map_err(damaged)?;
            self.push(&escaped[1..escaped.len() - 1])?;
            self.push(chunk.invalid())?;
        }
        self.push("\"")
    }
}

fn damaged(error: impl std::fmt::Display) -> String {
    format!("a JSON value is damaged: {error}")
}

fn write(value: &Value, out: &mut Text, depth: usize) -> Parsed<()> {
    if depth > MAX_DEPTH {
        return Err(damaged("it nests too deep"));
    }
    let scalar = match value {
        Value::Null => "null".to_owned(),
        Value::Bool(truth) => truth.to_string(),
        Value::I16(number) => number.to_string(),
        Value::U16(number) => number.to_string(),
        Value::I32(number) => number.to_string(),
        Value::U32(number) => number.to_string(),
        Value::I64(number) => number.to_string(),
        Value::U64(number) => number.to_string(),
        Value::F64(number) => double(*number),
        Value::String(string) => return out.push_quoted(string.str_raw()),
        Value::Opaque(opaque) => return write_typed(opaque, out),
        Value::SmallArray(array) => return write_array(array.iter(), out, depth),
        Value::LargeArray(array) => return write_array(array.iter(), out, depth),
        Value::SmallObject(object) => return write_object(object, out, depth),
        Value::LargeObject(object) => return write_object(object, out, depth),
    };
    out.push(scalar)
}

fn write_array<'a>(
    elements: impl Iterator<Item = std::io::Result<Value<'a>>>,
    out: &mut Text,
    depth: usize,
) -> Parsed<()> {
    out.push("[")?;
    for (place, element) in elements.enumerate() {
        out.push(if place > 0 { ", " } else { "" })?;
        write(&element.map_err(damaged)?, out, depth + 1)?;
    }
    out.push("]")
}

fn write_object(object: &ComplexValue<impl StorageFormat, Object>, out: &mut Text, depth: usize) -> Parsed<()> {
    out.push("{")?;
    for (place, member) in object.iter().enumerate() {
        let (name, value) = member.map_err(damaged)?;
        out.push(if place > 0 { ", " } else { "" })?;
        out.push_quoted(name.value_raw())?;
        out.push(": ")?;
        write(&value, out, depth + 1)?;
    }
    out.push("}")
}

/// The shortest digits that read back the same, with an exponent only for the very small and for large whole numbers.
fn double(number: f64) -> String {
    let is_extreme = number != 0.0 && number.abs() < 1e-15 || number.abs() >= 1e15 && number.fract() == 0.0;
    if is_extreme {
        format!("{number:e}")
    } else if number.fract() == 0.0 {
        format!("{number}.0")
    } else {
        number.to_string()
    }
}

/// A value of one of SQL's own types.
fn write_typed(opaque: &OpaqueValue, out: &mut Text) -> Parsed<()> {
    let mut data = Cursor(opaque.data_raw());
    let text = match opaque.value_type() {
        ColumnType::MYSQL_TYPE_NEWDECIMAL => {
            let (precision, scale) = (data.byte()?, data.byte()?);
            return out.push(without_padding(&packed::decimal(&mut data, precision, scale)?));
        }
        ColumnType::MYSQL_TYPE_TIME => time_text(&packed::time(data.little(8)?.cast_signed()), 6)?,
        ColumnType::MYSQL_TYPE_DATE => date_text(&packed::date_time(data.little(8)?.cast_signed()), Dated::Date)?,
        ColumnType::MYSQL_TYPE_DATETIME | ColumnType::MYSQL_TYPE_TIMESTAMP => {
            date_text(&packed::date_time(data.little(8)?.cast_signed()), Dated::DateTime(6))?
        }
        ColumnType::MYSQL_TYPE_VAR_STRING => return out.push_quoted(data.0),
        other => {
            let lines = Vec::from_iter(data.0.chunks(BASE64_LINE).map(|line| BASE64_STANDARD.encode(line)));
            format!("base64:type{}:{}", other as u8, lines.join("\n"))
        }
    };
    out.push_quoted(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_that_share_their_bytes_are_refused() {
        // Arrays of two members that both point at the next array, down to an empty one.
        let mut array = vec![0, 0, 4, 0];
        for _ in 0..20 {
            array = [&[2, 0, 10 + array.len() as u8, 0, 2, 10, 0, 2, 10, 0], &array[..]].concat();
        }
        assert!(text(&[&[2], &array[..]].concat()).unwrap_err().contains("overlap"));
    }
}

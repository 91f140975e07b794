//! Splits one row into its fields, as RFC 4180 has it.

use std::borrow::Cow;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::text::framing::closing_quote;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Style {
    /// Always ASCII, so that it cannot fall within a character.
    #[serde(deserialize_with = "ascii")]
    pub delimiter: u8,
    /// A space follows every delimiter, and is no part of the value.
    pub padded: bool,
    /// A delimiter ends every row, though perhaps not the header.
    pub trailing: bool,
}

fn ascii<'de, D: Deserializer<'de>>(stored: D) -> Result<u8, D::Error> {
    Some(u8::deserialize(stored)?).filter(u8::is_ascii).ok_or_else(|| D::Error::custom("the delimiter is not ASCII"))
}

impl Style {
    pub fn new(delimiter: u8) -> Style {
        Style { delimiter, padded: false, trailing: false }
    }

    /// Gives `each` every field, and whether it was quoted.
    pub fn split<'t>(&self, mut rest: &'t str, mut each: impl FnMut(Cow<'t, str>, bool)) -> Result<(), &'static str> {
        let without_spaces = |text: &'t str| if self.delimiter == b' ' { text } else { text.trim_start_matches(' ') };
        loop {
            let trimmed = without_spaces(rest);
            if trimmed.starts_with('"') {
                let end = closing_quote(trimmed.as_bytes(), 0).ok_or("a quote is never closed")?;
                let field = &trimmed[1..end];
                each(if field.contains('"') { field.replace("\"\"", "\"").into() } else { field.into() }, true);
                rest = without_spaces(&trimmed[end + 1..]);
            } else {
                let field = if self.padded { trimmed } else { rest };
                let end = field.bytes().position(|byte| byte == self.delimiter).unwrap_or(field.len());
                each(if self.padded { field[..end].trim_end_matches(' ') } else { &field[..end] }.into(), false);
                rest = &field[end..];
            }
            match rest.as_bytes().first() {
                None => return Ok(()),
                Some(&byte) if byte == self.delimiter => rest = &rest[1..],
                Some(_) => return Err("text follows a closing quote; write a quote within a value twice (\"\")"),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_delimiter_must_be_ascii() {
        let read =
            |byte: u8| serde_json::from_str(&format!(r#"{{"delimiter":{byte},"padded":false,"trailing":false}}"#));
        assert_eq!([b';', 0xc3].map(|byte| read(byte).ok()), [Some(Style::new(b';')), None]);
    }
}

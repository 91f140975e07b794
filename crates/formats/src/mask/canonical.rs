//! The one text of a value, whichever format brought it. Stored hashes rest on it, so it must never change.
//!
//! A CSV field does not say whether it is text, a number or a time. So all text that is plainly a number, a time, a
//! UUID or JSON is spelled as that, and any other stays as it is.

use std::borrow::Cow;

use itertools::Itertools;
use uuid::Uuid;

use crate::text::json::{Kind, Node, Tape, quote};
use crate::value::Dialect;
use crate::value::cell::Value;
use crate::value::number::{Digits, is_padded};
use crate::value::time::parse_date;

const HYPHENATED_UUID_LENGTH: usize = 36;

/// None for a null.
pub(super) fn text<'a>(value: &'a Value) -> Option<Cow<'a, str>> {
    let written = match value {
        Value::Bytes(bytes) => return Some(hex::encode(bytes).into()),
        Value::Nested(node) => return Some(json(*node).into()),
        value => value.to_text()?,
    };
    let respelled = match value {
        Value::Number(_) | Value::Integer(_) | Value::Float(_) | Value::Decimal(..) => number(&written),
        Value::Text(text) | Value::Untyped(text) => {
            fraction(text).or_else(|| timestamp(text)).or_else(|| uuid(text)).or_else(|| nested(text))
        }
        _ => None,
    };
    Some(respelled.map_or(written, Cow::Owned))
}

fn number(text: &str) -> Option<String> {
    Digits::parse(text)?.shortest_plain()
}

/// Only the likes of 12.50: 007, +47 and 1e5 may well be codes.
fn fraction(text: &str) -> Option<String> {
    let (whole, fraction) = text.strip_prefix('-').unwrap_or(text).split_once('.')?;
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    (is_digits(whole) && is_digits(fraction) && !is_padded(text)).then(|| number(text))?
}

/// Only with the year first, as any other order depends on an option.
fn timestamp(text: &str) -> Option<String> {
    let (date, clock) = text.split_at_checked("2025-03-01".len())?;
    parse_date(date).filter(|_| clock.contains(':'))?;
    Some(Value::Text(text.into()).temporal(&Dialect::default())?.to_text()?.into_owned())
}

fn uuid(text: &str) -> Option<String> {
    Uuid::try_parse(text).ok().filter(|_| text.len() == HYPHENATED_UUID_LENGTH).map(|uuid| uuid.to_string())
}

fn nested(text: &str) -> Option<String> {
    text.starts_with(['{', '[']).then(|| Tape::default().parse_one(text).map(json))?
}

/// Without spaces, and with members in the order of their names.
fn json(node: Node) -> String {
    match node.kind() {
        Kind::Object => {
            let members = node.members().sorted_by_key(|(name, _)| *name);
            format!("{{{}}}", members.map(|(name, value)| format!("{}:{}", quote(name), json(value))).join(","))
        }
        Kind::Array => format!("[{}]", node.elements().map(json).join(",")),
        Kind::Text => quote(node.text()),
        Kind::Number => number(node.text()).unwrap_or_else(|| node.text().to_owned()),
        _ => node.text().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_has_one_text() {
        let field = |text: &'static str| Value::Untyped(text.into());
        let uuid = "f47ac10b-58cc-4372-a567-0e02b2c3d479";
        for (expected, values) in [
            ("12.5", vec![field("12.50"), Value::Number("1.25e1".into()), Value::Float(12.5), Value::Decimal(1250, 2)]),
            ("-1200", vec![field("-1200"), field("-1200.0"), Value::Float(-1200.0), Value::Decimal(-12, -2)]),
            ("0", vec![field("0.00"), Value::Float(-0.0), Value::Decimal(0, 3)]),
            ("0.001", vec![field("0.0010"), Value::Float(1e-3)]),
            ("1970-01-02", vec![field("1970-01-02"), Value::Date(1)]),
            ("1970-01-01T00:00:01", vec![field("1970-01-01 00:00:01.000"), Value::Timestamp(1_000_000)]),
            ("1970-01-01T00:00:01Z", vec![field("1970-01-01 08:00:01+08"), Value::Instant(1_000_000)]),
            (uuid, vec![field("F47AC10B-58CC-4372-A567-0E02B2C3D479"), Value::Uuid(uuid.parse().unwrap())]),
            ("00ff", vec![field("00ff"), Value::Bytes(vec![0, 255].into())]),
            (r#"{"a":[1,"é"],"b":null}"#, vec![field(r#"{"b": null, "a": [1.0, "\u00e9"]}"#)]),
        ] {
            values.iter().for_each(|value| assert_eq!(text(value).as_deref(), Some(expected)));
        }
        for code in ["007", "01.50", "+4712", "1e5", "", " Ann ", "1.2.30", "[x", "美玲美玲美玲"] {
            assert_eq!(text(&field(code)).as_deref(), Some(code));
        }
    }
}

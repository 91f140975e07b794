//! The members that connectors' messages have in common, and what to say where one is wrong.

use std::borrow::Cow;
use std::fmt;

use ziplake_wording::option;

use crate::Format;
use crate::error::{Fault, excerpt};
use crate::text::json::Node;
use crate::value::cell::Value;

/// A member that says something of a change, and is not null. JSON's numbers stay text.
#[derive(Clone, Copy)]
pub(super) enum Scalar<'a> {
    Text(&'a str),
    Integer(i64),
}

impl<'a> From<Node<'a>> for Scalar<'a> {
    #[inline]
    fn from(node: Node<'a>) -> Scalar<'a> {
        Scalar::Text(node.text())
    }
}

impl<'a> Scalar<'a> {
    /// None also for a value of a type that no connector gives such a member.
    #[inline]
    pub fn of(value: &Value<'a>) -> Option<Scalar<'a>> {
        match *value {
            Value::Text(Cow::Borrowed(text)) | Value::Number(Cow::Borrowed(text)) => Some(Scalar::Text(text)),
            Value::Integer(integer) => Some(Scalar::Integer(integer)),
            Value::Boolean(flag) => Some(Scalar::Text(if flag { "true" } else { "false" })),
            _ => None,
        }
    }

    /// Empty for an integer.
    pub fn text(self) -> &'a str {
        if let Scalar::Text(text) = self { text } else { "" }
    }

    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        match self {
            Scalar::Text(text) => text.parse().ok(),
            Scalar::Integer(integer) => Some(integer),
        }
    }

    #[inline]
    pub fn as_u64(self) -> Option<u64> {
        match self {
            Scalar::Text(text) => text.parse().ok(),
            Scalar::Integer(integer) => integer.try_into().ok(),
        }
    }
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Scalar::Text(text) => text.fmt(out),
            Scalar::Integer(integer) => integer.fmt(out),
        }
    }
}

pub(super) fn not_a(format: Format, member: &str) -> Fault {
    let remedy = format!("if the format is another, name it with {}", option("format"));
    format!("this is not a {format} message: it has no \"{member}\"; {remedy}").into()
}

pub(super) fn unknown_op(member: &str, value: &str) -> Fault {
    format!("unknown {member} \"{}\"", excerpt(value)).into()
}

/// The row that a member holds, if it is present.
pub(super) fn object<'a>(member: &str, value: Option<Node<'a>>) -> Result<Option<Node<'a>>, Fault> {
    match value {
        Some(value) if !value.is_object() => {
            Err(Fault::malformed(format!("\"{member}\" is not an object"), value.text()))
        }
        _ => Ok(value),
    }
}

/// A count of `unit` microseconds since 1970.
#[inline]
pub(super) fn epoch<'a>(member: &str, value: Option<impl Into<Scalar<'a>>>, unit: i64) -> Result<Option<i64>, Fault> {
    let micros = |value: Scalar| {
        let micros = value.as_i64().and_then(|count| count.checked_mul(unit));
        micros.ok_or_else(|| Fault::from(format!("\"{member}\" is not a time: {}", excerpt(&value.to_string()))))
    };
    value.map(Into::into).map(micros).transpose()
}

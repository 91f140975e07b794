//! The members that connectors' messages have in common, and what to say where one is wrong.

use ziplake_wording::option;

use crate::Format;
use crate::error::{Fault, excerpt};
use crate::text::json::Node;

pub(super) fn not_a(format: Format, member: &str) -> Fault {
    format!("this is not a {format} message: it has no \"{member}\"; if the format is another, name it with {format_option}", format_option = option("format"))
        .into()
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
pub(super) fn epoch(member: &str, value: Option<Node>, unit: i64) -> Result<Option<i64>, Fault> {
    let micros = |value: Node| {
        let micros = value.as_i64().and_then(|count| count.checked_mul(unit));
        micros.ok_or_else(|| Fault::from(format!("\"{member}\" is not a time: {}", excerpt(value.text()))))
    };
    value.map(micros).transpose()
}

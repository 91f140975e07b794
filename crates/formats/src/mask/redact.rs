//! Takes the masked values out of a bad record. Each function gives None where it cannot tell which those are.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use itertools::Itertools;

use super::masks::Masks;
use crate::text::json::{Kind, Node, Tape, quote};

/// Stands for a masked value in a bad record or a message.
pub(crate) const REDACTED: &str = "<redacted>";
/// Stands for the whole text of a record.
pub(crate) const WITHHELD: &str = "<withheld: it may hold a value of an excluded or hashed column>";

/// Members in which connectors repeat a row's values without their columns' names.
const UNNAMED_VALUES: [&str; 6] = ["sql", "query", "ddl", "primary_key", "tokens", "content"];
/// Members in which connectors have rows. Anything else there may be a row in a form that we do not read.
const ROWS: [&str; 7] = ["payload", "before", "after", "data", "old", "columns", "identity"];
/// wal2json's members that hold values, each with the one that names their columns.
const NAMED_APART: [(&str, &str); 2] = [("columnvalues", "columnnames"), ("keyvalues", "keynames")];

pub(crate) fn json(record: &str, masks: &Masks, is_connectors: bool) -> Option<String> {
    let (mut tape, redactor) = (Tape::default(), Redactor { masks, is_connectors });
    let messages = tape.parse(record).ok()?.map(|message| is_rows(message).then(|| redactor.value(message)));
    Some(messages.collect::<Option<Vec<_>>>()?.join(" "))
}

pub(crate) fn rows(rows: &RecordBatch, is_redacted: impl Fn(usize, &str) -> bool) -> Option<RecordBatch> {
    let redacted: ArrayRef = Arc::new(StringArray::from(vec![REDACTED; rows.num_rows()]));
    let columns = rows.schema_ref().fields().iter().zip(rows.columns()).enumerate().map(|(place, (field, values))| {
        (field.name(), if is_redacted(place, field.name()) { &redacted } else { values }.clone())
    });
    RecordBatch::try_from_iter(columns).ok()
}

fn is_rows(node: Node) -> bool {
    match node.kind() {
        Kind::Object | Kind::Null => true,
        Kind::Array => node.elements().all(is_rows),
        _ => false,
    }
}

struct Redactor<'a> {
    masks: &'a Masks,
    is_connectors: bool,
}

impl Redactor<'_> {
    fn value(&self, node: Node) -> String {
        match node.kind() {
            Kind::Object => {
                let member = |(name, value)| format!("{}:{}", quote(name), self.member(node, name, value));
                format!("{{{}}}", node.members().map(member).join(","))
            }
            Kind::Array => format!("[{}]", node.elements().map(|element| self.value(element)).join(",")),
            // A message may come as JSON within a string.
            Kind::Text if node.text().trim_start().starts_with(['{', '[']) => quote(REDACTED),
            Kind::Text => quote(node.text()),
            _ => node.text().to_owned(),
        }
    }

    fn member(&self, object: Node, name: &str, value: Node) -> String {
        if let Some((_, names)) = NAMED_APART.iter().find(|(values, _)| *values == name) {
            return self.values_named_by(object.get(names), value).unwrap_or_else(|| quote(REDACTED));
        }
        // wal2json's second format has an object for each column.
        let is_named_beside = name == "value" && object.get_str("name").is_some_and(|name| self.masks.redacts(name));
        let may_hide_values = UNNAMED_VALUES.contains(&name) || ROWS.contains(&name) && !is_rows(value);
        let is_redacted = self.masks.redacts(name) || is_named_beside || self.is_connectors && may_hide_values;
        if is_redacted && value.kind() != Kind::Null { quote(REDACTED) } else { self.value(value) }
    }

    fn values_named_by(&self, names: Option<Node>, values: Node) -> Option<String> {
        let names = names.filter(|names| names.elements().count() == values.elements().count())?;
        let mut shown = names
            .elements()
            .zip(values.elements())
            .map(|(name, value)| if self.masks.redacts(name.text()) { quote(REDACTED) } else { self.value(value) });
        Some(format!("[{}]", shown.join(",")))
    }
}

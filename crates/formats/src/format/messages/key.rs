//! A message's key: a JSON object of the key's columns, perhaps in Kafka Connect's envelope, or one bare value.

use crate::change::{Change, Consumer, cells};
use crate::error::Fault;
use crate::format::connect;
use crate::letter_case::same;
use crate::limits::MAX_COLUMNS;
use crate::names::Names;
use crate::text::json::{Kind, Node, Tape};
use crate::value::Dialect;
use crate::value::cell::Value;
use crate::value::declared::{Cell, Declared};
use crate::{Message, Target};

/// What Debezium adds to the keys of tables that share a topic.
const PHYSICAL_TABLE: &str = "__dbz__physicalTableIdentifier";

pub(super) struct Parser {
    tape: Tape,
    schemas: connect::Schemas,
    /// The last key in Avro or Protobuf, as JSON.
    decoded: String,
}

pub(super) enum Key<'a> {
    Object(Node<'a>, &'a Declared),
    Bare(Value<'a>, &'a Declared),
}

impl Default for Parser {
    fn default() -> Parser {
        Parser { tape: Tape::skipping(&connect::SCHEMA_MEMBERS), schemas: Default::default(), decoded: String::new() }
    }
}

impl Parser {
    pub fn parse<'a>(&'a mut self, message: &'a Message) -> Result<Key<'a>, Fault> {
        let mut key = message.key.as_deref().ok_or("the message has neither a key nor a value")?;
        if let Some(schema) = &message.key_schema {
            self.decoded = schema.to_json(key).map_err(|fault| format!("the key: {}", fault.into_cause()))?;
            key = self.decoded.as_bytes();
        }
        let is_binary = |text: &&str| text.contains(|c: char| c.is_control() && !c.is_ascii_whitespace());
        let text = str::from_utf8(key).ok().filter(|text| message.key_schema.is_some() || !is_binary(text));
        let text =
            text.ok_or("the key is binary; have the producer write keys as JSON, as text, or with a schema registry")?;
        // Anything else stays as it is written: 007 may be a number, or a code.
        if !text.trim_start().starts_with(['{', '"']) {
            return Ok(Key::Bare(Value::Untyped(text.into()), &Declared::Any));
        }
        let whole = self.tape.parse_one(text).ok_or("the key starts like JSON, but is not")?;
        let (key, declared) =
            match connect::payload(whole).filter(|_| connect::SCHEMA_MEMBERS.iter().any(|name| whole.has(name))) {
                Some(payload) => (payload, self.schemas.of(whole)?),
                None => (whole, &Declared::Any),
            };
        Ok(if key.kind() == Kind::Object { Key::Object(key, declared) } else { Key::Bare(key.into(), declared) })
    }
}

impl<'a> Key<'a> {
    /// The columns that it names.
    pub fn fields(self) -> Vec<Cell<'a>> {
        let Key::Object(object, declared) = self else { return Vec::new() };
        let mut fields = cells(Some(object), declared);
        fields.retain(|field| field.name != PHYSICAL_TABLE);
        fields
    }

    pub fn table(&self) -> Option<&'a str> {
        if let Key::Object(object, _) = self { object.get_str(PHYSICAL_TABLE) } else { None }
    }
}

/// The key of the table that the messages go to.
pub(super) enum KeyColumns {
    Of(Target, Box<Names>),
    /// Of a new table. With none, it gets those of the messages.
    Given(Vec<String>),
}

impl KeyColumns {
    pub fn of(target: Option<Target>, given: &[String]) -> KeyColumns {
        match target.filter(|target| !target.key.is_empty()) {
            Some(target) => {
                let names = Names::of(&target);
                KeyColumns::Of(target, Box::new(names))
            }
            None => KeyColumns::Given(given.to_vec()),
        }
    }

    pub fn are_settled(&self) -> bool {
        matches!(self, KeyColumns::Of(..))
    }

    /// Those of a message key's fields that are key columns.
    pub fn keep<'a>(&self, mut fields: Vec<Cell<'a>>) -> Vec<Cell<'a>> {
        fields.retain(|field| match self {
            KeyColumns::Of(target, names) => names.find(field.name).is_some_and(|column| target.key.contains(&column)),
            KeyColumns::Given(given) => given.is_empty() || given.iter().any(|name| same(name, field.name)),
        });
        fields
    }

    /// The row that a tombstone deletes. None if there is no table yet.
    pub fn row<'a>(&'a self, key: Key<'a>) -> Result<Option<Vec<Cell<'a>>>, Fault> {
        let KeyColumns::Of(target, _) = self else { return Ok(None) };
        let row = match key {
            Key::Bare(value, declared) => vec![Cell { name: target.fields[target.key[0]].name(), value, declared }],
            object => self.keep(object.fields()),
        };
        if row.len() < target.key.len() {
            let names = target.key.iter().map(|&column| &target.fields[column].name()[..]).collect::<Vec<_>>();
            return Err(
                format!("the tombstone's key does not hold the table's key, which is {}", names.join(", ")).into()
            );
        }
        Ok(Some(row))
    }
}

/// Gives each change of a message the names of its key, and the key's columns where the row lacks them.
pub(super) struct Keyed<'a> {
    pub consumer: &'a mut dyn Consumer,
    pub fields: &'a [Cell<'a>],
}

impl Consumer for Keyed<'_> {
    fn begin(&mut self, line: u64) {
        self.consumer.begin(line);
    }

    fn take(&mut self, _table: Option<&str>, change: &Change, dialect: &Dialect) -> Result<(), Fault> {
        if self.fields.is_empty() || !change.op.has_key() {
            return self.consumer.take(None, change, dialect);
        }
        if self.fields.len() > MAX_COLUMNS {
            return Err(format!("the key has more than the limit of {MAX_COLUMNS} columns").into());
        }
        let key: Vec<_> = self.fields.iter().map(|field| field.name).collect();
        let lacking = self.fields.iter().filter(|field| !change.row.iter().any(|cell| same(cell.name, field.name)));
        let mut row: Vec<Cell> = lacking.cloned().collect();
        if !row.is_empty() {
            row.extend_from_slice(change.row);
        }
        let row = if row.is_empty() { change.row } else { &row };
        self.consumer.take(None, &Change { row, key: &key, ..*change }, dialect)
    }

    fn undo(&mut self) {
        self.consumer.undo();
    }
}

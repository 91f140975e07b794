//! Walks an Avro file by its own schema, straight into the caller's values.
//!
//! Every query and commit starts by reading manifests. The general Avro library builds a tree of named values for each
//! record, which takes many times as long as the rest of a lookup.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value as Json;
pub(super) use ziplake_avro::Result;
use ziplake_avro::{Block, Container, Cursor};

const WRONG_TYPE: Cow<str> = Cow::Borrowed("a field does not have the type that Iceberg gives it");

#[derive(Clone)]
pub(super) enum Type {
    Null,
    /// An int, a long or an enum.
    Number,
    /// Bytes or a string.
    Bytes,
    /// So many bytes: a boolean, a float, a double or a fixed.
    Fixed(usize),
    Array(Arc<Type>),
    Union(Arc<[Type]>),
    /// Each field with its Iceberg id, or 0.
    Record(Arc<[(i64, Type)]>),
}

impl Type {
    fn parse(json: &Json, named: &mut HashMap<String, Type>) -> Option<Type> {
        let name = match json {
            Json::Array(branches) => {
                return branches
                    .iter()
                    .map(|branch| Type::parse(branch, named))
                    .collect::<Option<_>>()
                    .map(Type::Union);
            }
            Json::String(name) => name,
            _ => json["type"].as_str()?,
        };
        let parsed = match name {
            "null" => Type::Null,
            "int" | "long" | "enum" => Type::Number,
            "bytes" | "string" => Type::Bytes,
            "boolean" => Type::Fixed(1),
            "float" => Type::Fixed(4),
            "double" => Type::Fixed(8),
            "fixed" => Type::Fixed(json["size"].as_u64()?.try_into().ok()?),
            "array" => Type::Array(Type::parse(&json["items"], named)?.into()),
            "map" => {
                let pair = [(0, Type::Bytes), (0, Type::parse(&json["values"], named)?)];
                Type::Array(Type::Record(pair.into()).into())
            }
            "record" => {
                let field =
                    |field: &Json| Some((field["field-id"].as_i64().unwrap_or(0), Type::parse(&field["type"], named)?));
                return json["fields"].as_array()?.iter().map(field).collect::<Option<_>>().map(Type::Record);
            }
            other => named.get(other.rsplit('.').next()?)?.clone(),
        };
        named.extend(json["name"].as_str().map(|name| (name.to_owned(), parsed.clone())));
        Some(parsed)
    }
}

pub(super) struct File {
    schema: Type,
    pub blocks: Vec<Block>,
}

impl File {
    pub fn open(bytes: &[u8]) -> Result<File> {
        let mut container = Container::open(bytes)?;
        let blocks = std::iter::from_fn(|| container.next_block().transpose()).collect::<Result<_>>()?;
        let json = serde_json::from_slice(&container.schema).ok();
        let schema =
            json.and_then(|json| Type::parse(&json, &mut HashMap::new())).ok_or("its schema cannot be read")?;
        Ok(File { schema, blocks })
    }

    /// What `read` makes of each record in a block.
    pub fn records<T>(&self, block: &Block, read: impl Fn(Value) -> Result<T>) -> Result<Vec<T>> {
        let bytes = block.unpack()?;
        let mut cursor = Cursor(&bytes);
        let records = (0..block.records.min(bytes.len())).map(|_| read(Value(&self.schema, &mut cursor)));
        let records = records.collect::<Result<Vec<_>>>()?;
        let whole = cursor.0.is_empty() && records.len() == block.records;
        if whole { Ok(records) } else { Err("a block does not hold as many records as it says".into()) }
    }
}

/// The next value in a block. One of its methods must be called, which moves past it.
#[must_use]
pub(super) struct Value<'v, 'a>(&'v Type, &'v mut Cursor<'a>);

impl<'v, 'a> Value<'v, 'a> {
    /// None if it is null.
    #[inline]
    pub fn present(self) -> Result<Option<Value<'v, 'a>>> {
        let Value(mut kind, cursor) = self;
        while let Type::Union(branches) = kind {
            kind = branches.get(cursor.count()?).ok_or("a union has no such branch")?;
        }
        Ok((!matches!(kind, Type::Null)).then_some(Value(kind, cursor)))
    }

    pub fn is_number(&self) -> bool {
        matches!(self.0, Type::Number)
    }

    #[inline]
    pub fn number<T: TryFrom<i64>>(self) -> Result<Option<T>> {
        match self.present()? {
            None => Ok(None),
            Some(Value(Type::Number, cursor)) => cursor.number()?.try_into().map(Some).map_err(|_| WRONG_TYPE),
            Some(_) => Err(WRONG_TYPE),
        }
    }

    #[inline]
    pub fn bytes(self) -> Result<Option<&'a [u8]>> {
        match self.present()? {
            None => Ok(None),
            Some(Value(Type::Bytes, cursor)) => cursor.sized().map(Some),
            Some(Value(&Type::Fixed(count), cursor)) => cursor.take(count).map(Some),
            Some(_) => Err(WRONG_TYPE),
        }
    }

    pub fn text(self) -> Result<Option<&'a str>> {
        self.bytes()?.map(|bytes| str::from_utf8(bytes).map_err(|_| WRONG_TYPE)).transpose()
    }

    /// What `item` makes of each item of an array.
    pub fn list<T>(self, mut item: impl FnMut(Value<'_, 'a>) -> Result<T>) -> Result<Option<Vec<T>>> {
        let Some(Value(kind, cursor)) = self.present()? else { return Ok(None) };
        let (Type::Array(kind), mut items) = (kind, Vec::new()) else { return Err(WRONG_TYPE) };
        cursor.items(|cursor| item(Value(kind, cursor)).map(|made| items.push(made)))?;
        Ok(Some(items))
    }

    /// Gives `field` each field of a record, with its id.
    pub fn fields(self, mut field: impl FnMut(i64, Value<'_, 'a>) -> Result<()>) -> Result<()> {
        match self.present()? {
            Some(Value(Type::Record(fields), cursor)) => {
                fields.iter().try_for_each(|(id, kind)| field(*id, Value(kind, cursor)))
            }
            _ => Err(WRONG_TYPE),
        }
    }

    /// A map with field ids as its keys, which Iceberg writes as an array of pairs. `read` may leave one out.
    pub fn by_id<T>(self, read: impl Fn(i32, Value) -> Result<Option<T>>) -> Result<HashMap<i32, T>> {
        let pairs = self.list(|Value(kind, cursor)| match kind {
            Type::Record(pair) if let [(_, key), (_, value)] = &pair[..] => {
                let id = Value(key, cursor).number()?.ok_or(WRONG_TYPE)?;
                Ok(read(id, Value(value, cursor))?.map(|value| (id, value)))
            }
            _ => Err(WRONG_TYPE),
        })?;
        let mut map = HashMap::with_capacity(pairs.as_ref().map_or(0, Vec::len));
        map.extend(pairs.into_iter().flatten().flatten());
        Ok(map)
    }

    pub fn skip(self) -> Result<()> {
        let Some(value) = self.present()? else { return Ok(()) };
        match value.0 {
            Type::Number => value.number::<i64>().map(drop),
            Type::Array(_) => value.list(|item| item.skip()).map(drop),
            Type::Record(_) => value.fields(|_, field| field.skip()),
            _ => value.bytes().map(drop),
        }
    }
}

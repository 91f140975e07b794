//! An Avro schema's types, with what Avro and Kafka Connect say that they mean.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::binary::connect::{self, DATE, INSTANT, MICRO_TIME, logical};
use crate::value::declared::{MICROS, MILLIS, NANOS, Unit};

#[derive(Clone)]
pub(crate) struct Type {
    pub encoding: Encoding,
    /// Whether it is a union of null and the encoding, and which of its two branches is the null.
    pub(super) null_branch: Option<usize>,
    /// Kafka Connect's schema for it, without its parts.
    pub(super) meaning: Arc<Json>,
}

#[derive(Clone)]
pub(crate) enum Encoding {
    Null,
    Boolean,
    Integer,
    Instant(Unit),
    Float,
    Double,
    Text,
    Enum(Arc<[String]>),
    /// Each has its length if that is fixed.
    Bytes(Option<usize>),
    Decimal(Option<usize>, i16),
    Uuid,
    Array(Arc<Type>),
    Map(Arc<Type>),
    /// A map whose keys are no strings. Kafka Connect writes it as an array of this record, of a key and a value.
    Pairs(usize),
    /// By its place among the schema's records.
    Record(usize),
    /// Of several types besides null. It is stored as a struct, with a field for each.
    Union(Arc<[Field]>),
}

#[derive(Clone)]
pub(crate) struct Field {
    pub name: String,
    pub kind: Type,
    pub(super) default: Json,
}

/// The named types that are known so far.
#[derive(Default)]
pub(super) struct Types {
    pub records: Vec<Vec<Field>>,
    named: HashMap<String, Type>,
}

impl Type {
    fn new(encoding: Encoding, meaning: Json) -> Type {
        Type { encoding, null_branch: None, meaning: Arc::new(meaning) }
    }

    fn plain(encoding: Encoding, connect_type: &str) -> Type {
        Type::new(encoding, json!({"type": connect_type}))
    }
}

impl Types {
    /// `namespace` is that of the named type around it.
    pub fn parse(&mut self, json: &Json, namespace: &str) -> Result<Type, String> {
        match json {
            Json::Array(branches) => self.union(branches, namespace),
            Json::String(name) => self.by_name(name, json, namespace),
            _ => match &json["type"] {
                Json::String(name) => self.by_name(name, json, namespace),
                Json::Null => Err("a type has no name".to_owned()),
                inner => self.parse(inner, namespace),
            },
        }
    }

    fn by_name(&mut self, name: &str, json: &Json, namespace: &str) -> Result<Type, String> {
        let encoded = match name {
            "null" => Type::new(Encoding::Null, json!({})),
            "boolean" => Type::plain(Encoding::Boolean, "boolean"),
            "int" => Type::plain(Encoding::Integer, "int32"),
            "long" => Type::plain(Encoding::Integer, "int64"),
            "float" => Type::plain(Encoding::Float, "float"),
            "double" => Type::plain(Encoding::Double, "double"),
            "string" => Type::plain(Encoding::Text, "string"),
            "bytes" => Type::plain(Encoding::Bytes(None), "bytes"),
            "array" => self.array(member(json, "items")?, namespace)?,
            "map" => Type::plain(Encoding::Map(self.parse(member(json, "values")?, namespace)?.into()), "map"),
            "record" | "error" | "enum" | "fixed" => return self.define(name, json, namespace),
            _ => {
                let known = self.named.get(&format!("{namespace}.{name}")).or_else(|| self.named.get(name));
                return known.cloned().ok_or_else(|| format!("it uses the type {name}, which it does not define"));
            }
        };
        Ok(with_meaning(encoded, json))
    }

    fn array(&mut self, items: &Json, namespace: &str) -> Result<Type, String> {
        let items = self.parse(items, namespace)?;
        Ok(match items.encoding {
            Encoding::Record(entry) if items.meaning["is-map-entry"] == true && self.records[entry].len() == 2 => {
                Type::plain(Encoding::Pairs(entry), "map")
            }
            _ => Type::plain(Encoding::Array(items.into()), "array"),
        })
    }

    fn define(&mut self, kind: &str, json: &Json, outer_namespace: &str) -> Result<Type, String> {
        let name = json["name"].as_str().ok_or_else(|| format!("a {kind} has no name"))?;
        let (namespace, name) =
            name.rsplit_once('.').unwrap_or((json["namespace"].as_str().unwrap_or(outer_namespace), name));
        let full_name = if namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") };
        let list = |member| json[member].as_array().ok_or_else(|| format!("{full_name} has no {member}"));

        let defined = match kind {
            "enum" => {
                let symbols = list("symbols")?.iter().map(|symbol| symbol.as_str().unwrap_or_default().to_owned());
                Type::plain(Encoding::Enum(symbols.collect()), "string")
            }
            "fixed" => {
                let size = json["size"].as_u64().ok_or_else(|| format!("{full_name} has no size"))?;
                with_meaning(Type::plain(Encoding::Bytes(Some(size as usize)), "bytes"), json)
            }
            _ => {
                let is_map_entry = full_name.ends_with(".avro.MapEntry") || json["connect.internal.type"] == "MapEntry";
                let meaning = json!({"name": json["connect.name"], "is-map-entry": is_map_entry});
                self.records.push(Vec::new());
                Type::new(Encoding::Record(self.records.len() - 1), meaning)
            }
        };
        // Before its fields, which may be of its own type.
        self.named.insert(full_name.clone(), defined.clone());
        if let Encoding::Record(place) = defined.encoding {
            self.records[place] =
                list("fields")?.iter().map(|field| self.field(field, namespace)).collect::<Result<_, _>>()?;
        }
        Ok(defined)
    }

    fn field(&mut self, json: &Json, namespace: &str) -> Result<Field, String> {
        let name = json["name"].as_str().ok_or("a field has no name")?.to_owned();
        Ok(Field { name, kind: self.parse(member(json, "type")?, namespace)?, default: json["default"].clone() })
    }

    fn union(&mut self, branches: &[Json], namespace: &str) -> Result<Type, String> {
        if branches.iter().any(Json::is_array) {
            return Err("a union holds a union".to_owned());
        }
        let uses = branches.iter().map(|json| branch_name(json).1).counts();
        let branch = |json: &Json| {
            let name = match branch_name(json) {
                (namespace, name) if uses[name] > 1 => format!("{namespace}_{name}").replace('.', "_"),
                (_, name) => name.to_owned(),
            };
            Ok(Field { name, kind: self.parse(json, namespace)?, default: Json::Null })
        };
        let branches: Vec<Field> = branches.iter().map(branch).collect::<Result<_, String>>()?;
        let is_null = |branch: &Field| matches!(branch.kind.encoding, Encoding::Null);
        Ok(match &branches[..] {
            [null, value] if is_null(null) => Type { null_branch: Some(0), ..value.kind.clone() },
            [value, null] if is_null(null) => Type { null_branch: Some(1), ..value.kind.clone() },
            // Its one branch is still counted before each value.
            [value] => Type { null_branch: Some(usize::MAX), ..value.kind.clone() },
            _ => Type::new(Encoding::Union(branches.into()), json!({})),
        })
    }
}

/// The namespace that it spells out, and its name within that.
fn branch_name(json: &Json) -> (&str, &str) {
    let name = [json, &json["name"], &json["type"]].into_iter().find_map(Json::as_str).unwrap_or_default();
    name.rsplit_once('.').unwrap_or((json["namespace"].as_str().unwrap_or_default(), name))
}

fn member<'a>(json: &'a Json, name: &str) -> Result<&'a Json, String> {
    json.get(name).ok_or_else(|| format!("a type lacks its \"{name}\""))
}

/// Kafka Connect's name for a type outranks Avro's, since it is what the same message has in JSON.
fn with_meaning(plain: Type, json: &Json) -> Type {
    let connect_type = plain.meaning["type"].as_str().unwrap_or_default();
    let scale = i16::try_from(json["scale"].as_i64().unwrap_or(0));
    if let Some(name) = json["connect.name"].as_str() {
        let parameters = &json["connect.parameters"];
        let scale = parameters["scale"].as_str().map_or(scale.ok(), |scale| scale.parse().ok());
        let encoding = match (plain.encoding, scale) {
            (Encoding::Bytes(size), Some(scale)) if name.ends_with(".data.Decimal") => Encoding::Decimal(size, scale),
            (encoding, _) => encoding,
        };
        return Type::new(encoding, json!({"type": connect_type, "name": name, "parameters": parameters}));
    }
    let named = |name| Type::new(plain.encoding.clone(), logical(connect_type, name));
    let instant = |unit| Type::new(Encoding::Instant(unit), logical("string", INSTANT));
    match (json["logicalType"].as_str().unwrap_or_default(), &plain.encoding) {
        ("decimal", &Encoding::Bytes(size)) if let Ok(scale) = scale => {
            Type::new(Encoding::Decimal(size, scale), connect::decimal(json["precision"].as_u64(), scale))
        }
        ("uuid", Encoding::Text) => named("io.debezium.data.Uuid"),
        ("uuid", Encoding::Bytes(Some(16))) => Type::new(Encoding::Uuid, logical("string", "io.debezium.data.Uuid")),
        ("date", Encoding::Integer) => named(DATE),
        ("time-millis", Encoding::Integer) => named("io.debezium.time.Time"),
        ("time-micros", Encoding::Integer) => named(MICRO_TIME),
        ("local-timestamp-millis", Encoding::Integer) => named("io.debezium.time.Timestamp"),
        ("local-timestamp-micros", Encoding::Integer) => named("io.debezium.time.MicroTimestamp"),
        ("local-timestamp-nanos", Encoding::Integer) => named("io.debezium.time.NanoTimestamp"),
        ("timestamp-millis", Encoding::Integer) => instant(MILLIS),
        ("timestamp-micros", Encoding::Integer) => instant(MICROS),
        ("timestamp-nanos", Encoding::Integer) => instant(NANOS),
        _ => plain,
    }
}

//! The warehouse as PostgreSQL's clients think of it: namespaces and relations with oids, and their columns.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Schema};
use itertools::Itertools;
use ziplake_engine::Engine;
use ziplake_engine::access::Access;
use ziplake_table::{LOG_SUFFIX, REJECTS_SUFFIX};

use super::names::{self, INFORMATION_SCHEMA, PG_CATALOG, quoted};
use crate::catalog::{Catalog, HISTORY_SUFFIX};
use crate::error::Result;
use crate::settings::Settings;
use crate::shapes::{ByTable, Shapes};

/// A table's relations have the oids of one block. Those below the first are PostgreSQL's own.
const BLOCK: i64 = 8;
const FIRST_OID: i64 = 16_384;
const BLOCKS: u64 = 1 << 27;

/// The relations of one zipper table.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Current,
    History,
    Log,
    Rejects,
    /// The index and the constraint that stand for the key of the current rows.
    Key,
}

pub(super) struct Relation {
    pub oid: i64,
    pub namespace: String,
    pub namespace_oid: i64,
    pub name: String,
    pub kind: Kind,
    /// Whether its bare name finds it.
    pub is_visible: bool,
    /// The zipper table's bare name.
    pub table: String,
}

impl Relation {
    /// The log and the rejects are views, so that lists of tables can leave them out.
    pub fn is_view(&self) -> bool {
        matches!(self.kind, Kind::Log | Kind::Rejects)
    }

    /// That of the current rows.
    pub fn table_oid(&self) -> i64 {
        self.oid - self.kind as i64
    }

    pub fn full_name(&self) -> String {
        format!("{}.{}", quoted(&self.namespace), quoted(&self.name))
    }
}

pub(super) struct Column<'a> {
    pub relation: &'a Relation,
    /// From 1.
    pub number: i64,
    pub name: String,
    pub data_type: DataType,
    pub is_key: bool,
}

/// It takes only the tables' names, until columns are asked for.
pub(super) struct Listing {
    pub settings: Settings,
    pub namespaces: BTreeMap<String, i64>,
    pub relations: Vec<Relation>,
    by_oid: HashMap<i64, usize>,
    engine: Engine,
    access: Arc<Access>,
    known_shapes: Arc<Shapes>,
    shapes: OnceLock<Result<ByTable>>,
}

impl Listing {
    pub fn new(catalog: &Catalog, settings: &Settings) -> Result<Listing> {
        let names = catalog.names()?;
        let tables = names.iter().filter_map(|name| name.rsplit_once('.')).collect_vec();
        let homes = tables.iter().map(|&(namespace, table)| (table, namespace)).into_group_map();
        let path = settings.search_path().into_iter().chain(["default".to_owned()]).collect_vec();

        let mut taken = std::collections::HashSet::new();
        // By a hash of the name, so that an oid outlasts other tables' coming and going.
        let mut block_for = |name: (&str, &str)| {
            let wanted = BuildHasherDefault::<DefaultHasher>::default().hash_one(name) % BLOCKS;
            FIRST_OID + BLOCK * (wanted..).find(|&block| taken.insert(block)).unwrap_or(wanted) as i64
        };
        let mut namespaces = BTreeMap::from([
            ("pg_catalog".to_owned(), PG_CATALOG),
            ("information_schema".to_owned(), INFORMATION_SCHEMA),
        ]);
        let mut relations = Vec::new();
        for (namespace, table) in tables {
            let namespace_oid = *namespaces.entry(namespace.to_owned()).or_insert_with(|| block_for((namespace, "")));
            let homes = homes.get(table).map_or(&[][..], Vec::as_slice);
            let first_on_path = path.iter().find(|on_path| homes.contains(&on_path.as_str()));
            let is_visible = first_on_path.map_or(homes.len() == 1, |first| first == namespace);
            let first_oid = block_for((namespace, table));
            let kinds = [
                (Kind::Current, ""),
                (Kind::History, HISTORY_SUFFIX),
                (Kind::Log, LOG_SUFFIX),
                (Kind::Rejects, REJECTS_SUFFIX),
                (Kind::Key, "_pkey"),
            ];
            relations.extend(kinds.map(|(kind, suffix)| Relation {
                oid: first_oid + kind as i64,
                namespace: namespace.to_owned(),
                namespace_oid,
                name: format!("{table}{suffix}"),
                table: table.to_owned(),
                kind,
                is_visible,
            }));
        }
        Ok(Listing {
            by_oid: relations.iter().enumerate().map(|(at, relation)| (relation.oid, at)).collect(),
            settings: settings.clone(),
            engine: catalog.engine.clone(),
            access: catalog.access.clone(),
            known_shapes: catalog.shapes.clone(),
            shapes: OnceLock::new(),
            namespaces,
            relations,
        })
    }

    pub fn relation(&self, oid: i64) -> Option<&Relation> {
        self.by_oid.get(&oid).map(|&at| &self.relations[at])
    }

    /// By a name as a query would write it.
    pub fn oid_of(&self, name: &str) -> Option<i64> {
        let parts = names::parts(name);
        let (name, namespace) = (parts.last()?, parts.iter().nth_back(1));
        let is_within =
            |relation: &&Relation| namespace.map_or(relation.is_visible, |given| *given == relation.namespace);
        let within = || self.relations.iter().filter(is_within);
        let found = within().find(|relation| relation.name == *name);
        let found = found.or_else(|| within().find(|relation| relation.name.eq_ignore_ascii_case(name)));
        let of_system = || names::system_oid(name).filter(|_| namespace.is_none_or(|given| given == "pg_catalog"));
        found.map(|relation| relation.oid).or_else(of_system)
    }

    /// Those that a query can read.
    pub fn tables(&self) -> Vec<&Relation> {
        self.relations.iter().filter(|relation| relation.kind != Kind::Key).collect()
    }

    /// Those of a key are its table's, in the key's order. A table that cannot be read has none.
    pub fn columns_of<'a>(&self, relation: &'a Relation) -> Result<Vec<Column<'a>>> {
        let shapes =
            self.shapes.get_or_init(|| self.known_shapes.current(&self.engine)).as_ref().map_err(Clone::clone)?;
        let Some(zipper) = shapes.get(&format!("{}.{}", relation.namespace, relation.table)) else {
            return Ok(Vec::new());
        };
        let Ok(hidden) = self.access.hidden(zipper) else { return Ok(Vec::new()) };
        let (all, validity) = (|schema: &Schema| 0..schema.fields().len(), [zipper.valid_from(), zipper.valid_to()]);
        let rejects = ziplake_write::rejects_schema();
        let (schema, mut shown) = match relation.kind {
            Kind::Current | Kind::Key => {
                (&zipper.versions, all(&zipper.versions).filter(|at| !validity.contains(at)).collect_vec())
            }
            Kind::History => (&zipper.versions, all(&zipper.versions).collect()),
            Kind::Log => (&zipper.events, all(&zipper.events).collect()),
            Kind::Rejects => (&rejects, all(&rejects).collect()),
        };
        shown.retain(|&at| relation.kind == Kind::Rejects || !hidden.contains(at));
        let column = |(place, &at): (usize, &usize)| Column {
            relation,
            number: place as i64 + 1,
            name: schema.field(at).name().clone(),
            data_type: schema.field(at).data_type().clone(),
            is_key: !relation.is_view() && zipper.rules.key.contains(&at),
        };
        let columns = || shown.iter().enumerate();
        Ok(match relation.kind {
            // A part of a key is no key.
            Kind::Key => {
                let parts = zipper.rules.key.iter().map(|part| columns().find(|(_, at)| *at == part).map(column));
                parts.collect::<Option<_>>().unwrap_or_default()
            }
            _ => columns().map(column).collect(),
        })
    }

    pub fn columns(&self) -> Result<Vec<Column<'_>>> {
        self.tables().into_iter().map(|relation| self.columns_of(relation)).flatten_ok().collect()
    }

    /// Each key with its columns.
    pub fn keys(&self) -> Result<Vec<(&Relation, Vec<Column<'_>>)>> {
        let keys = self.relations.iter().filter(|relation| relation.kind == Kind::Key);
        keys.map(|key| Ok((key, self.columns_of(key)?))).filter_ok(|(_, columns)| !columns.is_empty()).collect()
    }
}

pub(super) fn column_list(columns: &[Column]) -> String {
    columns.iter().map(|column| quoted(&column.name)).join(", ")
}

pub(super) fn index_definition(key: &Relation, columns: &[Column]) -> String {
    let (name, namespace, table) = (quoted(&key.name), quoted(&key.namespace), quoted(&key.table));
    format!("CREATE UNIQUE INDEX {name} ON {namespace}.{table} USING btree ({})", column_list(columns))
}

/// The first namespace of the session's `search_path` that has a table of this bare name.
pub(crate) fn on_search_path(catalog: &Catalog, settings: &Settings, bare: &str) -> Result<Option<String>> {
    let table = [HISTORY_SUFFIX, LOG_SUFFIX, REJECTS_SUFFIX].iter().find_map(|suffix| bare.strip_suffix(suffix));
    for namespace in settings.search_path() {
        let full_name = format!("{namespace}.{}", table.unwrap_or(bare));
        if catalog.names()?.iter().any(|name| name.eq_ignore_ascii_case(&full_name)) {
            return Ok(Some(namespace));
        }
    }
    Ok(None)
}

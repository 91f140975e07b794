//! The database's tables, from its catalog.
//!
//! No query here locks a table, so a long migration holds none of them up. They run only when the catalog has changed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde::Deserialize;

use super::client::{Row, literal};
use super::definition::{Column, Definition, Identity, Leaf, Present, PresentColumn};
use super::server::Server;
use super::values::{Kind, TypeFacts, Types};
use crate::Result;
use crate::database::{self, SourceTable};
use crate::running::lock;

/// The catalogs whose rows make the fingerprint. Some changes to roles show in none that every user may read.
const WATCHED: [&str; 10] = [
    "pg_class",
    "pg_attribute",
    "pg_attrdef",
    "pg_index",
    "pg_inherits",
    "pg_enum",
    "pg_namespace",
    "pg_publication",
    "pg_publication_rel",
    "pg_auth_members",
];
const LONGEST_KEPT: Duration = Duration::from_secs(30);
/// The mark of a publication that ziplake has created, and so may alter and drop.
pub(super) const OUR_COMMENT: &str = "Kept by ziplake";

const RELATIONS: &str = "SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, \
    format('%I.%I', n.nspname, c.relname) AS sql_name, c.relowner::regrole::text AS owner, c.relkind AS kind, \
    c.relpersistence = 'p' AS is_logged, c.relreplident AS identity, c.relfilenode::int8 AS file, c.relnatts AS last_number, \
    pg_has_role(c.relowner, 'USAGE') AS is_owned, row_security_active(c.oid) AS has_row_security, \
    CASE WHEN NOT has_schema_privilege(n.oid, 'USAGE') THEN quote_ident(n.nspname) END AS closed_schema, \
    (SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition) AS parent, \
    EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e') AS is_of_extension, \
    (SELECT coalesce(json_agg(a ORDER BY number), '[]') FROM (\
        SELECT attnum AS number, attname AS name, atttypid::int8 AS type_oid, atttypmod AS modifier, attndims AS dimensions, \
            a.xmin::text::int8 AS version, atthasmissing AS has_missing, attnotnull AS is_not_null, attgenerated = 'v' AS is_virtual, \
            has_column_privilege(c.oid, attnum, 'SELECT') IS TRUE AS is_readable, \
            md5(regexp_replace(adbin::text, ':location -?[0-9]+', '', 'g')) AS generation, \
            ARRAY(SELECT DISTINCT found[1]::int FROM regexp_matches(adbin::text, ':varattno ([0-9]+)', 'g') found) AS inputs \
        FROM pg_attribute a LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum AND attgenerated <> '' \
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) a) AS columns, \
    (SELECT coalesce(json_agg(i), '[]') FROM (\
        SELECT quote_ident(relname) AS sql_name, indkey[0:indnkeyatts - 1] AS numbers, indisprimary AS is_primary, \
            indimmediate AS is_immediate, indisreplident AS is_identity \
        FROM pg_index JOIN pg_class x ON x.oid = indexrelid \
        WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL \
        ORDER BY indnkeyatts, indexrelid) i) AS indexes, \
    {membership} AS membership, to_jsonb(m) ->> 'prqual' IS NOT NULL AS has_row_filter, to_jsonb(m) ->> 'prattrs' AS published_columns \
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
    LEFT JOIN pg_publication p ON p.pubname = {publication} LEFT JOIN pg_publication_rel m ON m.prpubid = p.oid AND m.prrelid = c.oid \
    WHERE (c.relkind IN ('r', 'p') OR c.relkind = 'f' AND c.relispartition) AND c.relpersistence <> 't' \
        AND n.nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY n.nspname, c.relname";

#[derive(Deserialize)]
struct Relation {
    oid: u32,
    schema: String,
    name: String,
    sql_name: String,
    owner: String,
    kind: char,
    is_logged: bool,
    identity: char,
    file: u32,
    last_number: i16,
    is_owned: bool,
    has_row_security: bool,
    closed_schema: Option<String>,
    parent: Option<u32>,
    is_of_extension: bool,
    columns: Vec<Attribute>,
    indexes: Vec<UniqueIndex>,
    membership: Option<u32>,
    has_row_filter: bool,
    published_columns: Option<String>,
}

#[derive(Deserialize)]
struct Attribute {
    number: i16,
    name: String,
    type_oid: u32,
    modifier: i32,
    dimensions: i32,
    version: u32,
    has_missing: bool,
    is_not_null: bool,
    is_virtual: bool,
    is_readable: bool,
    generation: Option<String>,
    inputs: Vec<i16>,
}

#[derive(Deserialize)]
struct UniqueIndex {
    sql_name: String,
    numbers: Vec<i16>,
    is_primary: bool,
    is_immediate: bool,
    is_identity: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Publication {
    pub oid: u32,
    pub is_ours: bool,
    pub has_every_change: bool,
    pub is_via_root: bool,
    pub has_generated_columns: bool,
}

/// The catalog at one moment.
#[derive(Default)]
pub(super) struct Catalog {
    pub tables: Vec<Arc<SourceTable<Definition>>>,
    pub types: Types,
    /// None if it does not exist yet.
    pub publication: Option<Publication>,
}

impl Catalog {
    pub fn table(&self, oid: u32) -> Option<&Arc<SourceTable<Definition>>> {
        self.tables.iter().find(|table| table.definition.present.oid == oid)
    }

    /// Whether ziplake decides which tables are published.
    pub fn is_publication_ours(&self) -> bool {
        self.publication.as_ref().is_none_or(|publication| publication.is_ours)
    }
}

#[derive(Default)]
pub(super) struct CatalogReader(Mutex<Option<Kept>>);

struct Kept {
    fingerprint: Vec<Row>,
    read: Instant,
    catalog: Arc<Catalog>,
}

impl CatalogReader {
    /// As it is now.
    pub fn read(&self, server: &Server) -> Result<Arc<Catalog>> {
        let mut kept = lock(&self.0);
        let of_catalog = |name| format!("SELECT count(*), sum(hashtid(ctid)::int8 + xmin::text::int8) FROM {name}");
        let fingerprint = server.query(&WATCHED.map(of_catalog).join(" UNION ALL "))?;
        if let Some(kept) =
            kept.as_ref().filter(|kept| kept.fingerprint == fingerprint && kept.read.elapsed() < LONGEST_KEPT)
        {
            return Ok(kept.catalog.clone());
        }
        let catalog = Arc::new(read(server)?);
        *kept = Some(Kept { fingerprint, read: Instant::now(), catalog: catalog.clone() });
        Ok(catalog)
    }

    /// As it was last read.
    pub fn last(&self) -> Arc<Catalog> {
        lock(&self.0).as_ref().map(|kept| kept.catalog.clone()).unwrap_or_default()
    }
}

/// What the log calls a table. An OID means nothing in another cluster.
pub(super) fn table_id(server: &Server, oid: u32) -> String {
    format!("{}/{oid}", server.facts.system)
}

fn read(server: &Server) -> Result<Catalog> {
    let name = literal(&server.publication);
    let publication: Vec<Publication> = server.records(&format!(
        "SELECT oid::int8, obj_description(oid, 'pg_publication') IS NOT DISTINCT FROM '{OUR_COMMENT}' \
         AND pg_has_role(pubowner, 'USAGE') AS is_ours, pubinsert AND pubupdate AND pubdelete AND pubtruncate AS has_every_change, \
         pubviaroot AS is_via_root, to_jsonb(p) ->> 'pubgencols' IS NOT DISTINCT FROM 's' AS has_generated_columns \
         FROM pg_publication p WHERE pubname = {name}"
    ))?;
    let of_schema = match server.facts.version {
        150_000.. => "(SELECT oid FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = n.oid)",
        _ => "NULL",
    };
    let membership = format!("coalesce(m.oid, {of_schema}, CASE WHEN p.puballtables THEN p.oid END)::int8");
    let relations: Vec<Relation> =
        server.records(&RELATIONS.replace("{membership}", &membership).replace("{publication}", &name))?;
    // After the tables, so that it has every type of theirs.
    let types = Types(server.records::<TypeFacts>(Types::QUERY)?.into_iter().map(|facts| (facts.oid, facts)).collect());

    let children = relations.iter().filter_map(|relation| Some((relation.parent?, relation))).into_group_map();
    let mut catalog = Catalog { tables: Vec::new(), types, publication: publication.into_iter().next() };
    let roots = relations.iter().filter(|relation| relation.parent.is_none());
    catalog.tables = roots.map(|root| Arc::new(describe(server, &catalog, root, &leaves(root, &children)))).collect();
    Ok(catalog)
}

fn leaves<'a>(root: &'a Relation, children: &HashMap<u32, Vec<&'a Relation>>) -> Vec<&'a Relation> {
    let (mut leaves, mut waiting) = (Vec::new(), vec![root]);
    while let Some(relation) = waiting.pop() {
        match relation.kind {
            'p' => waiting.extend(children.get(&relation.oid).into_iter().flatten()),
            _ => leaves.push(relation),
        }
    }
    leaves
}

impl Relation {
    fn attributes<'a>(&'a self, index: &'a UniqueIndex) -> impl Iterator<Item = &'a Attribute> {
        index.numbers.iter().filter_map(|&number| self.columns.iter().find(|column| column.number == number))
    }

    fn names(&self, index: &UniqueIndex) -> Vec<String> {
        self.attributes(index).map(|column| column.name.clone()).unique().collect()
    }

    /// The indexes under which no two rows agree. Nulls never agree, so their columns must have none.
    fn keys(&self) -> impl Iterator<Item = &UniqueIndex> {
        self.indexes.iter().filter(|index| self.attributes(index).all(|column| column.is_not_null))
    }

    fn as_leaf(&self) -> Leaf {
        let usable = || self.keys().filter(|index| index.is_immediate);
        let index = usable()
            .find(|index| self.identity == 'd' && index.is_primary || self.identity == 'i' && index.is_identity);
        Leaf {
            oid: self.oid,
            sql_name: self.sql_name.clone(),
            is_logged: self.is_logged,
            is_foreign: self.kind == 'f',
            identity: match index {
                _ if self.identity == 'f' => Identity::Full,
                Some(index) => Identity::Columns(self.names(index)),
                None => Identity::Nothing,
            },
            candidates: usable().map(|index| (index.sql_name.clone(), self.names(index))).collect(),
        }
    }
}

fn describe(server: &Server, catalog: &Catalog, table: &Relation, leaves: &[&Relation]) -> SourceTable<Definition> {
    let column = |attribute: &Attribute| {
        let (kind, labels) = catalog.types.resolve(attribute.type_oid, attribute.modifier);
        let has_missing =
            |leaf: &&Relation| leaf.columns.iter().any(|own| own.has_missing && own.name == attribute.name);
        let present = PresentColumn {
            kind: if attribute.dimensions > 1 { Kind::SPELLED } else { kind },
            fills_old_rows: attribute.generation.is_some() || leaves.iter().any(has_missing),
            is_virtual: attribute.is_virtual,
            inputs: attribute.inputs.clone(),
        };
        let Attribute { number, type_oid, modifier, version, .. } = *attribute;
        let (name, generation, labels) = (attribute.name.clone(), attribute.generation.clone(), labels.to_vec());
        Column { number, name, former_names: Vec::new(), type_oid, modifier, version, generation, labels, present }
    };
    // A user who has chosen a replica identity has chosen the only key that the log shows.
    let key = table
        .keys()
        .min_by_key(|index| (!(index.is_identity && table.identity == 'i'), !index.is_primary, !index.is_immediate));
    let unreadable = table.columns.iter().filter(|column| !column.is_readable).map(|column| column.name.clone());
    let numbers = |list: &String| list.split(|letter: char| !letter.is_ascii_digit()).flat_map(str::parse).collect();
    let present = Present {
        oid: table.oid,
        sql_name: table.sql_name.clone(),
        owner: table.owner.clone(),
        is_partitioned: table.kind == 'p',
        is_owned: table.is_owned,
        unreadable: unreadable.collect(),
        closed_schema: table.closed_schema.clone(),
        has_row_security: table.has_row_security,
        has_immediate_primary_key: table.indexes.iter().any(|index| index.is_primary && index.is_immediate),
        has_deferrable_key: table.keys().any(|index| !index.is_immediate),
        leaves: leaves.iter().map(|leaf| leaf.as_leaf()).collect(),
        has_row_filter: table.has_row_filter,
        published_columns: table.published_columns.as_ref().map(numbers),
    };
    let definition = Definition {
        columns: table.columns.iter().map(column).collect(),
        last_number: table.last_number,
        files: leaves.iter().map(|leaf| (leaf.oid, leaf.file)).collect(),
        membership: table.membership,
        present,
    };
    let typed =
        |column: &Column| database::Column { name: column.name.clone(), data_type: column.present.kind.data_type() };
    SourceTable {
        id: table_id(server, table.oid),
        schema: Some(table.schema.clone()),
        name: table.name.clone(),
        is_taken_by_default: table.membership.is_some() || catalog.is_publication_ours() && !table.is_of_extension,
        columns: definition.columns.iter().map(typed).collect(),
        key: key.map(|index| table.names(index)).unwrap_or_default(),
        unique_keys: table.indexes.iter().map(|index| table.names(index)).collect(),
        caveat: None,
        definition,
    }
}

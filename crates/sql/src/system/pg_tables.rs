//! The part of `pg_catalog` that describes the warehouse's tables, their columns and their keys.

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::listing::{Column, Kind, Listing, Relation, index_definition};
use super::names::{BTREE, ICEBERG, OWNER};
use super::rows::{NO_NUMBERS, NO_TEXT, NO_TEXTS, Rows};
use super::types::PgType;
use crate::error::Result;

pub(super) fn classes(listing: &Listing) -> Result<RecordBatch> {
    let kind = |relation: &Relation| match relation.kind {
        Kind::Key => ("i", BTREE),
        _ if relation.is_view() => ("v", 0),
        _ => ("r", ICEBERG),
    };
    Rows::of(&listing.relations)
        .each("oid", |relation| relation.oid)
        .each("relname", |relation| relation.name.as_str())
        .each("relnamespace", |relation| relation.namespace_oid)
        .each("relkind", |relation| kind(relation).0)
        .each("relam", |relation| kind(relation).1)
        .each("relhasindex", |relation| relation.kind == Kind::Current)
        .all("relowner", OWNER)
        .all("reltype reloftype relfilenode reltablespace relpages reltoastrelid relchecks", 0_i64)
        // Not counted.
        .all("reltuples", -1_i64)
        .all("relpersistence", "p")
        .all("relreplident", "d")
        .all("relisshared relhasrules relhastriggers relhassubclass relispartition", false)
        .all("relrowsecurity relforcerowsecurity", false)
        .all("relispopulated", true)
        .all("relacl reloptions", NO_TEXTS)
        .all("relpartbound", NO_TEXT)
        .finish()
}

pub(super) fn attributes(listing: &Listing) -> Result<RecordBatch> {
    let keys = listing.keys()?.into_iter().flat_map(|(_, columns)| (1..).zip(columns));
    let mut columns = listing.columns()?;
    columns.extend(keys.map(|(number, column)| Column { number, ..column }));
    let pg_type = |column: &Column| PgType::of(&column.data_type);
    Rows::of(&columns)
        .each("attrelid", |column| column.relation.oid)
        .each("attname", |column| column.name.as_str())
        .each("atttypid", |column| i64::from(pg_type(column).oid))
        .each("attlen", |column| i64::from(pg_type(column).size))
        .each("attnum", |column| column.number)
        .each("atttypmod", |column| i64::from(PgType::modifier(&column.data_type)))
        .each("attnotnull", |column| column.is_key)
        .all("attndims attinhcount attcollation", 0_i64)
        .all("attstattarget", -1_i64)
        .all("attstorage", "p")
        .all("attidentity attgenerated attcompression", "")
        .all("atthasdef atthasmissing attisdropped", false)
        .all("attislocal", true)
        .all("attacl attoptions attfdwoptions", NO_TEXTS)
        .finish()
}

fn numbers(columns: &[Column]) -> Vec<i64> {
    columns.iter().map(|column| column.number).collect()
}

pub(super) fn indexes(listing: &Listing) -> Result<RecordBatch> {
    Rows::of(&listing.keys()?)
        .each("indexrelid", |(key, _)| key.oid)
        .each("indrelid", |(key, _)| key.table_oid())
        .each("indnatts indnkeyatts", |(_, columns)| columns.len() as i64)
        .each("indkey", |(_, columns)| Some(numbers(columns)))
        .each("indcollation indclass indoption", |(_, columns)| Some(vec![0_i64; columns.len()]))
        .all("indisunique indisprimary indimmediate indisvalid indisready indislive", true)
        .all("indnullsnotdistinct indisexclusion indisclustered indisreplident", false)
        .all("indexprs indpred", NO_TEXT)
        .finish()
}

/// A key's constraint has the oid of its index.
pub(super) fn constraints(listing: &Listing) -> Result<RecordBatch> {
    Rows::of(&listing.keys()?)
        .each("oid conindid", |(key, _)| key.oid)
        .each("conname", |(key, _)| key.name.as_str())
        .each("connamespace", |(key, _)| key.namespace_oid)
        .each("conrelid", |(key, _)| key.table_oid())
        .each("conkey", |(_, columns)| Some(numbers(columns)))
        .all("contype", "p")
        .all("contypid conparentid confrelid coninhcount", 0_i64)
        .all("confupdtype confdeltype confmatchtype", " ")
        .all("condeferrable condeferred", false)
        .all("convalidated conislocal connoinherit", true)
        .all("confkey", NO_NUMBERS)
        .all("conbin", NO_TEXT)
        .finish()
}

pub(super) fn table_names(listing: &Listing) -> Result<RecordBatch> {
    Rows::of(&listing.tables().into_iter().filter(|table| !table.is_view()).collect_vec())
        .each("schemaname", |table| table.namespace.as_str())
        .each("tablename", |table| table.name.as_str())
        .all("tableowner", listing.settings.user())
        .all("tablespace", NO_TEXT)
        .each("hasindexes", |table| table.kind == Kind::Current)
        .all("hasrules hastriggers rowsecurity", false)
        .finish()
}

pub(super) fn view_names(listing: &Listing) -> Result<RecordBatch> {
    Rows::of(&listing.tables().into_iter().filter(|table| table.is_view()).collect_vec())
        .each("schemaname", |view| view.namespace.as_str())
        .each("viewname", |view| view.name.as_str())
        .all("viewowner", listing.settings.user())
        .all("definition", NO_TEXT)
        .finish()
}

pub(super) fn index_names(listing: &Listing) -> Result<RecordBatch> {
    Rows::of(&listing.keys()?)
        .each("schemaname", |(key, _)| key.namespace.as_str())
        .each("tablename", |(key, _)| key.table.as_str())
        .each("indexname", |(key, _)| key.name.as_str())
        .all("tablespace", NO_TEXT)
        .each("indexdef", |(key, columns)| index_definition(key, columns))
        .finish()
}

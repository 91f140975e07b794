//! The tables of `pg_catalog` by name, and those that describe the server. Numbers are bigints, and names are text.

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::listing::Listing;
use super::names::{BTREE, DATABASE, ICEBERG, OWNER, PG_CATALOG, empty_table, reserved_words};
use super::pg_tables;
use super::rows::{NO_TEXT, NO_TEXTS, Rows};
use super::types::PgType;
use crate::error::Result;

/// PostgreSQL's number for it.
pub(super) const UTF8: i64 = 6;

pub(super) fn table(name: &str, listing: &Listing) -> Result<Option<RecordBatch>> {
    let user = listing.settings.user();
    let rows = match name {
        "pg_class" => pg_tables::classes(listing),
        "pg_attribute" => pg_tables::attributes(listing),
        "pg_index" => pg_tables::indexes(listing),
        "pg_constraint" => pg_tables::constraints(listing),
        "pg_tables" => pg_tables::table_names(listing),
        "pg_views" => pg_tables::view_names(listing),
        "pg_indexes" => pg_tables::index_names(listing),
        "pg_type" => types(),
        "pg_database" => database(),
        "pg_namespace" => Rows::of(&listing.namespaces.iter().collect_vec())
            .each("oid", |(_, oid)| **oid)
            .each("nspname", |(name, _)| name.as_str())
            .all("nspowner", OWNER)
            .all("nspacl", NO_TEXTS)
            .finish(),
        "pg_am" => Rows::of(&[(ICEBERG, "iceberg", "t"), (BTREE, "btree", "i")])
            .each("oid", |method| method.0)
            .each("amname", |method| method.1)
            .each("amtype", |method| method.2)
            .finish(),
        "pg_roles" => Rows::of(&[()])
            .all("oid", OWNER)
            .all("rolname", user)
            .all("rolcanlogin rolinherit", true)
            .all("rolsuper rolcreaterole rolcreatedb rolreplication rolbypassrls", false)
            .all("rolconnlimit", -1_i64)
            .all("rolvaliduntil", NO_TEXT)
            .finish(),
        "pg_user" => Rows::of(&[()])
            .all("usename", user)
            .all("usesysid", OWNER)
            .all("usecreatedb usesuper userepl usebypassrls", false)
            .finish(),
        "pg_settings" => Rows::of(&listing.settings.all())
            .each("name", |[name, _]| name.as_str())
            .each("setting", |[_, value]| value.as_str())
            .all("unit category short_desc", NO_TEXT)
            .finish(),
        "pg_get_keywords" => Rows::of(&reserved_words()).each("word", String::as_str).all("catcode", "R").finish(),
        _ => {
            let Some(empty) = empty_table(name) else { return Ok(None) };
            Rows::<()>::of(&[]).all(empty.numbers, 0_i64).all(empty.texts, "").all(empty.flags, false).finish()
        }
    };
    rows.map(Some)
}

fn database() -> Result<RecordBatch> {
    Rows::of(&[()])
        .all("oid", 5_i64)
        .all("datname", DATABASE)
        .all("datdba", OWNER)
        .all("encoding", UTF8)
        // Text is ordered by its bytes.
        .all("datcollate datctype", "C")
        .all("datlocprovider", "c")
        .all("daticulocale", NO_TEXT)
        .all("datistemplate", false)
        .all("datallowconn", true)
        .all("datconnlimit", -1_i64)
        .all("dattablespace", 0_i64)
        .all("datacl", NO_TEXTS)
        .finish()
}

/// Each type, and the array of it.
fn types() -> Result<RecordBatch> {
    Rows::of(&PgType::ALL.iter().cartesian_product([false, true]).collect_vec())
        .each("oid", |&(base, is_array)| i64::from(if is_array { base.array_oid } else { base.oid }))
        .each("typname", |&(base, is_array)| format!("{}{}", if is_array { "_" } else { "" }, base.name))
        .each("typlen", |&(base, is_array)| if is_array { -1 } else { i64::from(base.size) })
        .each("typcategory", |&(base, is_array)| if is_array { "A" } else { base.category })
        .each("typelem", |&(base, is_array)| if is_array { i64::from(base.oid) } else { 0 })
        .each("typarray", |&(base, is_array)| if is_array { 0 } else { i64::from(base.array_oid) })
        .each("typinput", |&(base, is_array)| format!("{}in", if is_array { "array_" } else { base.name }))
        .all("typnamespace", PG_CATALOG)
        .all("typowner", OWNER)
        .all("typtype", "b")
        .all("typdelim", ",")
        .all("typisdefined", true)
        .all("typnotnull", false)
        .all("typrelid typbasetype typndims typcollation", 0_i64)
        .all("typtypmod", -1_i64)
        .all("typdefault", NO_TEXT)
        .finish()
}

//! `information_schema`, with PostgreSQL's names for types.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use itertools::Itertools;

use super::listing::{Column, Listing};
use super::names::DATABASE;
use super::rows::{NO_NUMBER, NO_TEXT, Rows};
use super::types::PgType;
use crate::error::Result;

pub(super) fn table(name: &str, listing: &Listing) -> Result<Option<RecordBatch>> {
    let rows = match name {
        "schemata" => Rows::of(&listing.namespaces.keys().collect_vec())
            .all("catalog_name", DATABASE)
            .each("schema_name", |name| name.as_str())
            .all("schema_owner", listing.settings.user())
            .finish(),
        "tables" => Rows::of(&listing.tables())
            .all("table_catalog", DATABASE)
            .each("table_schema", |table| table.namespace.as_str())
            .each("table_name", |table| table.name.as_str())
            .each("table_type", |table| if table.is_view() { "VIEW" } else { "BASE TABLE" })
            .all("is_insertable_into is_typed", "NO")
            .finish(),
        "views" => Rows::of(&listing.relations.iter().filter(|relation| relation.is_view()).collect_vec())
            .all("table_catalog", DATABASE)
            .each("table_schema", |view| view.namespace.as_str())
            .each("table_name", |view| view.name.as_str())
            .all("view_definition", NO_TEXT)
            .all("check_option", "NONE")
            .all("is_updatable is_insertable_into", "NO")
            .finish(),
        "columns" => columns(&listing.columns()?),
        "table_constraints" => Rows::of(&listing.keys()?)
            .all("constraint_catalog table_catalog", DATABASE)
            .each("constraint_schema table_schema", |(key, _)| key.namespace.as_str())
            .each("constraint_name", |(key, _)| key.name.as_str())
            .each("table_name", |(key, _)| key.table.as_str())
            .all("constraint_type", "PRIMARY KEY")
            .all("is_deferrable initially_deferred", "NO")
            .all("enforced", "YES")
            .finish(),
        "key_column_usage" | "constraint_column_usage" => {
            let keys = listing.keys()?;
            Rows::of(&keys.iter().flat_map(|(_, columns)| (1_i64..).zip(columns)).collect_vec())
                .all("constraint_catalog table_catalog", DATABASE)
                .each("constraint_schema table_schema", |(_, column)| column.relation.namespace.as_str())
                .each("constraint_name", |(_, column)| column.relation.name.as_str())
                .each("table_name", |(_, column)| column.relation.table.as_str())
                .each("column_name", |(_, column)| column.name.as_str())
                .each("ordinal_position", |(position, _)| *position)
                .all("position_in_unique_constraint", NO_NUMBER)
                .finish()
        }
        // There are no foreign keys.
        "referential_constraints" => Rows::<()>::of(&[])
            .all("constraint_catalog constraint_schema constraint_name match_option update_rule delete_rule", NO_TEXT)
            .all("unique_constraint_catalog unique_constraint_schema unique_constraint_name", NO_TEXT)
            .finish(),
        "character_sets" => Rows::of(&[()])
            .all("character_set_catalog character_set_schema", NO_TEXT)
            .all("character_set_name form_of_use", "UTF8")
            .finish(),
        _ => return Ok(None),
    };
    rows.map(Some)
}

fn columns(columns: &[Column]) -> Result<RecordBatch> {
    Rows::of(columns)
        .all("table_catalog", DATABASE)
        .each("table_schema", |column| column.relation.namespace.as_str())
        .each("table_name", |column| column.relation.name.as_str())
        .each("column_name", |column| column.name.as_str())
        .each("ordinal_position", |column| column.number)
        .all("column_default", NO_TEXT)
        .each("is_nullable", |column| if column.is_key { "NO" } else { "YES" })
        .each("data_type", |column| PgType::of(&column.data_type).sql_name)
        .all("character_maximum_length character_octet_length", NO_NUMBER)
        .each("numeric_precision", |column| digits(&column.data_type).map(|(precision, ..)| precision))
        .each("numeric_precision_radix", |column| digits(&column.data_type).map(|(_, radix, _)| radix))
        .each("numeric_scale", |column| digits(&column.data_type).and_then(|(.., scale)| scale))
        .each("datetime_precision", |column| match column.data_type {
            DataType::Date32 => Some(0_i64),
            DataType::Time64(_) | DataType::Timestamp(..) => Some(6),
            _ => None,
        })
        .all("character_set_name collation_name domain_schema domain_name", NO_TEXT)
        .all("udt_catalog", DATABASE)
        .all("udt_schema", "pg_catalog")
        .each("udt_name", |column| PgType::of(&column.data_type).name)
        .all("is_identity is_updatable", "NO")
        .all("is_generated", "NEVER")
        .all("identity_generation generation_expression", NO_TEXT)
        .finish()
}

/// A number's precision, radix and scale.
fn digits(data_type: &DataType) -> Option<(i64, i64, Option<i64>)> {
    Some(match *data_type {
        DataType::Int32 => (32, 2, Some(0)),
        DataType::Int64 => (64, 2, Some(0)),
        DataType::Float32 => (24, 2, None),
        DataType::Float64 => (53, 2, None),
        DataType::Decimal128(precision, scale) => (precision.into(), 10, Some(scale.into())),
        _ => return None,
    })
}

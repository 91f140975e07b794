//! PostgreSQL's functions about the session and the catalog.

use datafusion::logical_expr::ScalarUDF;
use datafusion::sql::sqlparser::ast;

use super::listing::{Kind, Listing, column_list, index_definition};
use super::names::{self, DATABASE, OWNER, quoted};
use super::pg_catalog::UTF8;
use super::row_function::{Arguments, row_function};
use super::rows::{NO_NUMBER, NO_TEXT, Value};
use super::types::PgType;
use crate::error::{Error, ErrorKind, Result};
use crate::settings::SERVER_VERSION;
use crate::syntax::escaped_by_backslash;

/// `listing` is called only for a function that needs it.
pub(super) fn function(name: &str, listing: impl FnOnce() -> Result<Listing>) -> Option<ScalarUDF> {
    Some(match name {
        "version" => plain(name, |_| format!("PostgreSQL {SERVER_VERSION}")),
        "current_database" | "current_catalog" => plain(name, |_| DATABASE),
        "quote_ident" => plain(name, |given| given.text(0).map(quoted)),
        "like_escape" => row_function(name, |given| given.text(0).zip(given.text(1)).map(like_escape).transpose()),
        "pg_encoding_to_char" => plain(name, |given| if given.number(0) == Some(UTF8) { "UTF8" } else { "" }),
        "format_type" | "regtype_name" => {
            plain(name, |given| type_name(given.number(0)?, given.number(1).unwrap_or(-1)))
        }
        "to_regtype" => plain(name, |given| type_oid(given.text(0)?)),
        "regtype" => row_function(name, |given| oid(given, "type", type_oid)),
        // Functions have no oids here, and stand for themselves by name.
        "regproc" | "regproc_name" => plain(name, |given| names::parts(given.text(0)?).pop()),
        // No table is a partition, so each is its only ancestor.
        "pg_partition_ancestors" => plain(name, |given| given.number(0)),
        "pg_size_pretty" => plain(name, |given| given.number(0).map(|bytes| format!("{bytes} bytes"))),
        "pg_type_is_visible" | "pg_collation_is_visible" | "pg_function_is_visible" => plain(name, |_| true),
        "pg_is_in_recovery" | "pg_is_other_temp_schema" | "pg_relation_is_publishable" => plain(name, |_| false),
        "pg_my_temp_schema" => plain(name, |_| 0_i64),
        // There are no comments, defaults, sequences or views' definitions, and the catalog does not know sizes.
        "obj_description"
        | "col_description"
        | "shobj_description"
        | "pg_get_expr"
        | "pg_get_serial_sequence"
        | "pg_get_viewdef"
        | "pg_get_partkeydef"
        | "pg_tablespace_location" => plain(name, |_| NO_TEXT),
        "pg_table_size" | "pg_relation_size" | "pg_total_relation_size" | "pg_indexes_size" | "pg_database_size" => {
            plain(name, |_| NO_NUMBER)
        }
        "has_table_privilege"
        | "has_column_privilege"
        | "has_any_column_privilege"
        | "has_schema_privilege"
        | "has_database_privilege"
        | "has_type_privilege" => plain(name, may),

        "current_user" | "session_user" | "current_role" => {
            listed(name, listing(), |all, _| Ok(all.settings.user().to_owned()))
        }
        "pg_backend_pid" => listed(name, listing(), |all, _| Ok(all.settings.process_id.map(i64::from))),
        "pg_get_userbyid" => listed(name, listing(), |all, given| {
            Ok(given.number(0).filter(|&oid| oid == OWNER).map(|_| all.settings.user().to_owned()))
        }),
        "current_setting" => listed(name, listing(), |all, given| {
            let value = given.text(0).map(|name| all.settings.get(name)).transpose();
            if given.number(1) == Some(1) { Ok(value.unwrap_or_default()) } else { value }
        }),
        "current_schema" => listed(name, listing(), |all, _| Ok(search_path(all).into_iter().next())),
        "current_schemas" => listed(name, listing(), |all, given| {
            let implicit = (given.number(0) == Some(1)).then(|| "pg_catalog".to_owned());
            Ok(Some(implicit.into_iter().chain(search_path(all)).collect::<Vec<_>>()))
        }),
        "pg_table_is_visible" => listed(name, listing(), |all, given| {
            Ok(given.number(0).and_then(|oid| all.relation(oid)).map(|relation| relation.is_visible))
        }),
        "to_regclass" => listed(name, listing(), |all, given| Ok(given.text(0).and_then(|name| all.oid_of(name)))),
        "regclass" => listed(name, listing(), |all, given| oid(given, "table", |name| all.oid_of(name))),
        "regclass_name" => listed(name, listing(), |all, given| Ok(given.number(0).map(|oid| relation_name(all, oid)))),
        "regnamespace" => listed(name, listing(), |all, given| {
            oid(given, "namespace", |name| all.namespaces.get(&names::parts(name).join(".")).copied())
        }),
        "regnamespace_name" => listed(name, listing(), |all, given| {
            let oid = given.number(0);
            Ok(all.namespaces.iter().find(|(_, known)| Some(**known) == oid).map(|(name, _)| quoted(name)))
        }),
        "pg_get_constraintdef" => listed(name, listing(), |all, given| key_definition(all, given, false)),
        "pg_get_indexdef" => listed(name, listing(), |all, given| key_definition(all, given, true)),
        _ => return None,
    })
}

fn plain<V: Value>(name: &str, apply: impl Fn(&Arguments) -> V + Send + Sync + 'static) -> ScalarUDF {
    row_function(name, move |given| Ok(apply(given)))
}

fn listed<V: Value>(
    name: &str,
    listing: Result<Listing>,
    apply: impl Fn(&Listing, &Arguments) -> Result<V> + Send + Sync + 'static,
) -> ScalarUDF {
    row_function(name, move |given| apply(listing.as_ref().map_err(Clone::clone)?, given))
}

/// Those of its namespaces that exist, and then `default`, where a bare name is looked for in any case.
fn search_path(listing: &Listing) -> Vec<String> {
    let exists = |name: &String| name != "default" && listing.namespaces.contains_key(name);
    listing.settings.search_path().into_iter().filter(exists).chain(["default".to_owned()]).collect()
}

/// Whether any of the privileges, which come last, is one of reading.
fn may(given: &Arguments) -> Option<bool> {
    let privileges = (1..4).rev().find_map(|at| given.text(at))?.to_lowercase();
    Some(privileges.split(',').any(|privilege| matches!(privilege.trim(), "select" | "usage" | "connect")))
}

/// What a cast such as `::regclass` makes of a number or a name.
fn oid(given: &Arguments, what: &str, find: impl Fn(&str) -> Option<i64>) -> Result<Option<i64>> {
    let missing = |name| Error::new(ErrorKind::UnknownTable, format!("there is no {what} {name}"));
    match (given.number(0), given.text(0)) {
        (None, Some(name)) => find(name).map(Some).ok_or_else(|| missing(name)),
        (number, _) => Ok(number),
    }
}

fn relation_name(listing: &Listing, oid: i64) -> String {
    let own = listing.relation(oid).map(|found| if found.is_visible { quoted(&found.name) } else { found.full_name() });
    let of_system = || names::system_tables().find(|(_, known)| *known == oid).map(|(name, _)| name.to_owned());
    own.or_else(of_system).unwrap_or_else(|| oid.to_string())
}

fn type_name(oid: i64, modifier: i64) -> Option<String> {
    let oid = u32::try_from(oid).ok()?;
    let array = || PgType::in_array(oid).map(|element| format!("{}[]", element.with_modifier(modifier)));
    PgType::with_oid(oid).map(|known| known.with_modifier(modifier)).or_else(array)
}

fn type_oid(name: &str) -> Option<i64> {
    let name = names::parts(name).pop()?;
    let element = name.strip_suffix("[]").or(name.strip_prefix('_'));
    let wanted = Some(element.unwrap_or(&name)).filter(|&name| name != "int").unwrap_or("int4");
    let found = PgType::ALL.iter().find(|known| known.name == wanted || known.sql_name == wanted)?;
    Some(if element.is_some() { found.array_oid } else { found.oid }.into())
}

/// Of an index, the second argument may ask for one column.
fn key_definition(listing: &Listing, given: &Arguments, as_index: bool) -> Result<Option<String>> {
    let key = given.number(0).and_then(|oid| listing.relation(oid)).filter(|relation| relation.kind == Kind::Key);
    let Some(key) = key else { return Ok(None) };
    let columns = listing.columns_of(key)?;
    Ok(match given.number(1).and_then(|position| usize::try_from(position).ok()?.checked_sub(1)) {
        _ if !as_index => Some(format!("PRIMARY KEY ({})", column_list(&columns))),
        Some(at) => columns.get(at).map(|column| quoted(&column.name)),
        None => Some(index_definition(key, &columns)),
    })
}

fn like_escape((pattern, escape): (&str, &str)) -> Result<String> {
    escaped_by_backslash(pattern, Some(ast::Value::SingleQuotedString(escape.to_owned()).into()))
}

use arrow::datatypes::DataType;

use super::*;
use crate::database::describe::Column;

fn table(full_name: &str, columns: &[&str]) -> SourceTable<()> {
    let (schema, name) = full_name.split_once('.').unwrap();
    let columns = columns.iter().map(|&name| Column { name: name.to_owned(), data_type: DataType::Utf8 }).collect();
    let (id, schema, name) = (full_name.to_owned(), Some(schema.to_owned()), name.to_owned());
    SourceTable {
        id,
        schema,
        name,
        is_taken_by_default: true,
        columns,
        key: Vec::new(),
        unique_keys: Vec::new(),
        caveat: None,
        definition: (),
    }
}

fn name(full_name: &str) -> SourceName {
    SourceName::of(&table(full_name, &[]))
}

fn list(patterns: &[&str]) -> Vec<String> {
    patterns.iter().map(|&pattern| pattern.to_owned()).collect()
}

#[test]
fn a_schema_has_its_own_namespace_and_a_pattern_may_name_it() {
    let options = Options { exclude: list(&["audit.*", "TMP_*"]), ..Options::default() };
    let selection = Selection::new(&options, "shop.*", Ingest::default(), true);
    let stored = |source| selection.settings(&name(source), &[]).map(|settings| settings.name);
    assert_eq!(stored("public.users").as_deref(), Some("shop.users"));
    assert_eq!(stored("sales.users").as_deref(), Some("shop_sales.users"));
    assert_eq!([stored("audit.users"), stored("sales.tmp_1")], [None, None]);
}

#[test]
fn a_renamed_table_stays_selected_and_keeps_its_columns_excluded() {
    let (options, mut common) = (Options { tables: Some(list(&["users"])), ..Options::default() }, Ingest::default());
    common.rules.exclude_columns = Some(list(&["users.password", "orders.note", "*_token"]));
    let selection = Selection::new(&options, "shop.*", common, true);
    assert!(selection.settings(&name("public.people"), &[]).is_none());
    let settings = selection.settings(&name("public.people"), &[name("public.users")]).unwrap();
    assert_eq!(settings.name, "shop.people");
    assert_eq!(["Password", "api_token", "note"].map(|column| settings.excluded.matches(column)), [true, true, false]);
}

#[test]
fn every_pattern_that_has_never_matched_is_a_mistake() {
    let exclude = list(&["users.password", "nothing*", "_*_gho"]);
    let (options, mut common) =
        (Options { tables: Some(list(&["users", "orders"])), exclude, ..Options::default() }, Ingest::default());
    common.rules.hash_columns = Some(list(&["users.email", "pasword"]));
    let selection = Selection::new(&options, "shop.*", common, true);
    let catalog = [table("public.users", &["email", "password"]), table("public.orders", &[])].map(Arc::new);
    let mut matched = BTreeSet::new();
    let mistakes = selection.check(&catalog, &mut matched);
    assert_eq!(
        mistakes,
        [
            "`exclude` has users.password, which is a column; list it under `exclude-columns`",
            "`exclude` has nothing*, which matches no table that the user may read",
            "`hash-columns` has pasword, which matches no column",
        ]
    );
    assert_eq!(selection.check(&catalog[..1], &mut matched), mistakes, "orders was there before");
    assert_eq!(selection.check(&catalog[..1], &mut BTreeSet::new()).len(), 4);
}

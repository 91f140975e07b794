//! A guessed type gives way, so that it does not depend on how the input was batched. A declared one stays.

use itertools::Itertools;
use serde_json::{Value, json};
use ziplake_engine::{Alter, Ingest, Input};

use crate::shop::{Shop, TABLE, keyed};

fn ingest(shop: &Shop, text: &str) -> Vec<String> {
    shop.ingest_with(text, |options| options.rules = keyed("id")).warnings
}

/// An update on 2 January, from each column's name, type and value.
fn wal2json(columns: &[(&str, &str, Value)]) -> String {
    let columns = columns.iter().map(|(name, kind, value)| json!({"name": name, "type": kind, "value": value}));
    let time = "2025-01-02 00:00:00+00";
    json!({"action": "U", "timestamp": time, "table": "users", "columns": columns.collect_vec()}).to_string()
}

/// The values are one key's, on successive days.
#[track_caller]
fn assert_type(header: &str, line: impl Fn(usize, &str) -> String, values: &[&str], expected: &str) {
    for values in values.iter().permutations(values.len()) {
        let lines = values.iter().enumerate().map(|(day, value)| line(day + 1, value)).collect_vec();
        let (together, apart) = (Shop::new(), Shop::new());
        ingest(&together, &format!("{header}{}", lines.concat()));
        lines.iter().for_each(|line| _ = ingest(&apart, &format!("{header}{line}")));
        for shop in [&together, &apart] {
            assert_eq!(shop.columns(), format!("id bigint, v {expected}"), "{values:?}");
            shop.assert_sound();
        }
        assert_eq!(apart.rows(), together.rows(), "{values:?}");
    }
}

#[test]
fn csv_gets_one_type_in_any_batches() {
    let line = |day, value: &str| format!("2025-01-0{day},1,{value}\n");
    let cases: [(&[&str], &str); 7] = [
        (&["", "10", "10.5"], "double"),
        (&["NULL", "7"], "bigint"),
        (&["", "text"], "string"),
        (&["1", "true", "0"], "boolean"),
        (&["", "2025-03-01", "2025-03-01 10:00:00"], "timestamp"),
        (&["infinity", "2025-03-01"], "date"),
        (&["", "2025-03-01 10:00:00+02"], "timestamptz"),
    ];
    cases.iter().for_each(|(values, expected)| assert_type("_event_time,id,v\n", line, values, expected));
}

#[test]
fn json_gets_one_type_in_any_batches() {
    let line = |day, value: &str| format!("{{\"_event_time\": \"2025-01-0{day}\", \"id\": 1, \"v\": {value}}}\n");
    assert_type("", line, &["null", "[]", "[1]", "[1.5]"], "list<double>");
    assert_type("", line, &["null", r#"{"a": 1}"#, r#"{"a": 0.5}"#], "struct<a: double>");
    assert_type("", line, &["{}", r#"{"a": null}"#, r#"{"a": [{"b": 2.5}]}"#], "struct<a: list<struct<b: double>>>");
    assert_type("", line, &["[]", r#"["text"]"#], "list<string>");

    // MySQL's BOOLEAN is a small integer, and Debezium writes it both ways.
    let message = |day, value: &str| {
        let source = json!({"table": "users", "ts_ms": 1_740_000_000_000 + day * 1000});
        format!("{{\"op\": \"u\", \"after\": {{\"id\": 1, \"v\": {value}}}, \"source\": {source}}}\n")
    };
    assert_type("", message, &["1", "true"], "boolean");
    assert_type("", message, &["1", "true", "2"], "bigint");
}

#[test]
fn a_column_of_nulls_gets_its_type_without_a_rewrite() {
    let shop = Shop::new();
    ingest(&shop, "_event_time,id,v\n2025-01-01,1,\n2025-01-01,2,\n");
    let data_files = || shop.files("shop").into_iter().filter(|file| file.extension().unwrap() == "parquet").count();
    let (before, table) = (data_files(), shop.table());
    let line = "_event_time,id,v\n2025-01-02,3,9\n";
    assert!(table.decode(&Input::bytes("push", line), &Ingest::default()).unwrap().is_none());
    assert_eq!(ingest(&shop, line), [""; 0]);
    assert_eq!((shop.columns().as_str(), data_files()), ("id bigint, v bigint", before + 2));
    ingest(&shop, "_event_time,id,v\n2025-01-03,1,10\n");
    shop.maintain(|options| options.force = true);
    let rows =
        ["1 null 2025-01-01 2025-01-03", "1 10 2025-01-03 open", "2 null 2025-01-01 open", "3 9 2025-01-02 open"];
    assert_eq!(shop.rows(), rows);
    shop.assert_sound();
}

#[test]
fn a_declared_type_stays_and_no_guess_gives_way_to_text() {
    let refusal = |shop: &Shop, value: &str| {
        shop.try_ingest(&format!("_event_time,id,v\n2025-01-02,1,{value}\n"), |_| {}).unwrap_err().to_string()
    };
    let (created, guessed) = (Shop::new(), Shop::new());
    created.warehouse.create(TABLE, "id bigint, v bigint", &keyed("id")).unwrap();
    assert!(refusal(&created, "0.5").contains(r#"retype = "v=double""#));

    ingest(&guessed, "_event_time,id,v\n2025-01-01,1,10\n");
    assert!(refusal(&guessed, "n/a").contains(r#"retype = "v=string""#));
    let report = guessed
        .ingest_with("_event_time,id,v\n2025-01-02,1,n/a\n2025-01-02,2,3\n", |options| options.quarantine = true);
    assert_eq!((report.events, report.rejected), (1, 1));
    let mut change = Alter::default();
    change.retype = vec![("v".to_owned(), "bigint".to_owned())];
    guessed.table().alter(&change).unwrap();
    assert!(refusal(&guessed, "0.5").contains(r#"retype = "v=double""#));
}

#[test]
fn a_guess_gives_way_only_to_a_type_that_holds_what_is_stored() {
    let shop = Shop::new();
    ingest(&shop, "_event_time,id,v,tags\n2025-01-01,1,9007199254740993,{a}\n");
    ingest(&shop, "_event_time,id,v\n2025-01-02,2,0.5\n");
    let warnings = ingest(&shop, &wal2json(&[("id", "integer", json!(3)), ("tags", "boolean", json!(true))]));
    assert!(warnings[0].contains("tags was guessed as string, and cannot be changed"), "{warnings:?}");
    let rows =
        ["1 9007199254740993.0 {a} 2025-01-01 open", "2 0.5 null 2025-01-02 open", "3 null true 2025-01-02 open"];
    assert_eq!(shop.rows(), rows);
}

#[test]
fn text_that_the_source_declares_is_not_read_as_a_guessed_number() {
    for first in ["1", "5", "1.5", "true"] {
        let shop = Shop::new();
        ingest(&shop, &format!("_event_time,id,v\n2025-01-01,1,{first}\n"));
        ingest(&shop, &wal2json(&[("id", "integer", json!(2)), ("v", "text", json!("1.10"))]));
        assert_eq!(shop.rows(), [format!("1 {first} 2025-01-01 open"), "2 1.10 2025-01-02 open".to_owned()]);
    }
}

#[test]
fn postgres_copy_and_then_its_log_open_no_false_version() {
    let shop = Shop::new();
    let copy = "_event_time,id,active,amount,blob,opens\n2025-01-01,1,t,2.50,\\x616263,08:00:00.5\n";
    ingest(&shop, copy);
    let columns = [
        ("id", "integer", json!(1)),
        ("active", "boolean", json!(true)),
        ("amount", "numeric", json!(2.5)),
        ("blob", "bytea", json!("616263")),
        ("opens", "time without time zone", json!("08:00:00.5")),
    ];
    let warnings = ingest(&shop, &wal2json(&columns));
    assert!(warnings[0].contains("active was guessed as string, and is now boolean"), "{warnings:?}");
    assert_eq!(shop.rows(), ["1 true 2.5 616263 08:00:00.500 2025-01-01 open"]);
}

#[test]
fn a_key_that_is_written_with_a_point_is_whole() {
    let shop = Shop::new();
    ingest(&shop, "_event_time,id,v\n2025-01-01,1.0,1.0\n");
    assert_eq!(shop.columns(), "id bigint, v double");
    ingest(&shop, "_event_time,id,v\n2025-01-02,1.00,2\n");
    assert_eq!(shop.rows().len(), 2);
}

#[test]
fn a_rename_tells_names_apart_by_case_and_joins_others() {
    let renaming = |shop: &Shop, text: &str, source: &str, column: &str| {
        shop.ingest_with(text, |options| {
            (options.rules, options.at) = (keyed("id"), Some("2025-01-01".to_owned()));
            options.rename = vec![(source.to_owned(), column.to_owned())];
        });
    };
    for text in ["id,a,A\n1,2,3\n", "{\"id\": 1, \"a\": 2, \"A\": 3}"] {
        let (new, existing) = (Shop::new(), Shop::new());
        existing.warehouse.create(TABLE, "id bigint, a bigint", &keyed("id")).unwrap();
        for shop in [new, existing] {
            renaming(&shop, text, "A", "a2");
            ingest(&shop, "_event_time,A,a,id\n2025-01-02,3,2,1\n");
            assert_eq!(
                (shop.columns(), shop.rows()),
                ("id bigint, a bigint, a2 bigint".into(), vec!["1 2 3 2025-01-01 open".into()])
            );
        }
    }
    let shop = Shop::new();
    renaming(&shop, "{\"id\": 1}\n{\"Item_ID\": 2}\n", "item_id", "id");
    assert_eq!(shop.rows(), ["1 2025-01-01 open", "2 2025-01-01 open"]);
}

//! Columns that come, go, widen, and change their names and types.

use serde_json::{Map, Value, json};
use ziplake_engine::Rules;

use crate::shop::{Shop, TABLE, all_rows, keyed};

fn pair(first: &str, second: &str) -> Vec<(String, String)> {
    vec![(first.to_owned(), second.to_owned())]
}

#[test]
fn a_widened_key_is_found_in_old_files_and_through_old_sidecars() {
    let shop = Shop::new();
    shop.warehouse.create(TABLE, "id int, price decimal(4,2), at struct<x: int>", &keyed("id")).unwrap();
    shop.ingest_with(r#"{"id": 1, "price": 1.50, "at": {"x": 1}, "_event_time": "2025-01-01"}"#, |_| {});
    shop.maintain(|_| {});
    let wider = r#"{"id": 5000000000, "price": 12345.67, "at": {"x": 1, "y": "n"}, "_event_time": "2025-02-01"}
                   {"id": 1, "price": 2.00, "_event_time": "2025-02-01"}"#;
    shop.ingest_with(wider, |_| {});
    let expected = [
        "1 1.50 {x:1,y:null} 2025-01-01 2025-02-01",
        "1 2.00 {x:1,y:null} 2025-02-01 open",
        "5000000000 12345.67 {x:1,y:n} 2025-02-01 open",
    ];
    assert_eq!(shop.rows(), expected);
    shop.maintain(|options| options.force = true);
    assert_eq!(shop.rows(), expected);
}

#[test]
fn another_type_is_refused_with_the_command_that_allows_it() {
    let shop = Shop::new();
    shop.warehouse.create(TABLE, "id int, code int, name string", &keyed("id")).unwrap();
    shop.ingest_with(r#"{"id": 1, "code": 7, "name": "a", "_event_time": "2025-01-01"}"#, |_| {});
    shop.ingest_with(r#"{"id": 1, "name": "b", "_event_time": "2025-01-02"}"#, |_| {});
    shop.ingest_with(r#"{"id": 1, "code": 8, "_event_time": "2025-01-03"}"#, |_| {});
    let text = r#"{"id": 1, "code": "B7", "_event_time": "2025-01-04"}"#;
    let error = shop.try_ingest(text, |_| {}).unwrap_err().to_string();
    assert!(error.contains(r#"alter("shop.users", retype = "code=string")"#), "{error}");

    shop.alter(|change| change.retype = pair("code", "string")).unwrap();
    shop.ingest_with(text, |_| {});
    let expected = [
        "1 7 a 2025-01-01 2025-01-02",
        "1 7 b 2025-01-02 2025-01-03",
        "1 8 b 2025-01-03 2025-01-04",
        "1 B7 b 2025-01-04 open",
    ];
    assert_eq!(shop.rows(), expected);
    assert!(shop.alter(|change| change.retype = pair("code", "int")).unwrap_err().to_string().contains("B7"));
    assert_eq!(shop.rows(), expected);
    shop.assert_sound();
}

#[test]
fn no_column_can_be_renamed_to_one_of_the_logs_own() {
    let shop = Shop::new();
    shop.warehouse.create(TABLE, "id int, name string", &keyed("id")).unwrap();
    for own in ["_event_op", "_EVENT_OP", "_Event_Time", "_event_time_month"] {
        let error = shop.alter(|change| change.rename = pair("name", own)).unwrap_err().to_string();
        assert!(error.contains("it is one of ziplake's own"), "{error}");
    }
}

#[test]
fn a_renamed_column_still_takes_its_old_name() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01");
    shop.alter(|change| change.rename = [pair("name", "nick"), pair("id", "user")].concat()).unwrap();
    shop.names("1,b,2025-02-01");
    assert_eq!(shop.view().key_columns(), ["user"]);
    assert_eq!(all_rows(&shop.view()).iter().map(|row| row["nick"].clone()).collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn a_column_with_one_of_our_names_gets_a_way_out() {
    let shop = Shop::new();
    let text = "id,valid_from,_event_time\n1,x,2025-01-01\n";
    let error = shop.try_ingest(text, |options| options.rules = keyed("id")).unwrap_err().to_string();
    assert!(error.contains(r#"rename = "valid_from=source_valid_from""#), "{error}");
    shop.ingest_with(text, |options| (options.rules, options.rename) = (keyed("id"), pair("valid_from", "since")));
    shop.ingest_with("id,valid_from,_event_time\n1,y,2025-02-01\n", |_| {});
    assert_eq!(shop.rows(), ["1 x 2025-01-01 2025-02-01", "1 y 2025-02-01 open"]);
}

#[test]
fn other_rules_and_unknown_settings_are_refused() {
    let shop = Shop::of_names();
    let text = "id,name,_event_time\n1,a,2025-01-01\n";
    shop.ingest_with(text, |options| {
        (options.rules.key, options.rules.grain) = (vec!["ID".into()], Some("Exact".into()))
    });
    let error = shop.try_ingest(text, |options| options.rules.grain = Some("day".into())).unwrap_err().to_string();
    assert!(error.contains(r#"rebuild("shop.users", grain = "day")"#), "{error}");
    for (name, value) in [
        ("ziplake.compaction.treshold", "0.5"),
        ("ziplake.compaction.threshold", "2"),
        ("ziplake.grain", "day"),
        ("ziplake.state.cursor", "9"),
    ] {
        assert!(
            shop.alter(|change| _ = change.set.insert(name.into(), value.into()))
                .unwrap_err()
                .to_string()
                .contains(name)
        );
    }
    let mut rules = Rules::default();
    (rules.rollover, rules.untracked) = (Some("monthly".into()), Some(vec!["name".into()]));
    assert!(shop.table().rebuild(&rules).unwrap_err().to_string().contains("excludes `untracked`"));
}

#[test]
fn two_thousand_columns_work() {
    let shop = Shop::new();
    let event = |day: &str, last: i64| {
        let mut row: Map<String, Value> =
            (1..2000).map(|n| (format!("c{n}"), json!(if n == 1999 { last } else { n }))).collect();
        row.extend([("id".to_owned(), json!(1)), ("_event_time".to_owned(), json!(day))]);
        Value::Object(row).to_string()
    };
    for (day, last) in [("2025-01-01", 1), ("2025-01-03", 3), ("2025-01-02", 2)] {
        shop.ingest_with(&event(day, last), |options| options.rules = keyed("id"));
    }
    shop.maintain(|options| options.force = true);
    assert_eq!(all_rows(&shop.view()).iter().map(|row| row["c1999"].clone()).collect::<Vec<_>>(), [1, 2, 3]);
}

#[test]
fn a_property_that_is_not_set_cannot_be_unset() {
    let error = Shop::of_names().alter(|change| change.unset.push("ziplake.sorts".into())).unwrap_err();
    assert_eq!(error.to_string(), "shop.users has no property ziplake.sorts to unset");
}

//! The rules that exclude and hash columns, as a table changes and in a namespace.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use serde_json::{Value, json};
use ziplake_engine::source::{Checkpoint, LoggedChange, LoggedChanges, Message, Messages, Op};
use ziplake_engine::{Alter, Batches, Ingest, Input, Result, Rules};

use crate::faults::overtaken;
use crate::shop::{Shop, TABLE, all_rows, collect, keyed};

const MARCH: i64 = 1_740_787_200_000_000;

fn list(names: &str) -> Option<Vec<String>> {
    Some(names.split(',').map(str::to_owned).collect()).filter(|_| !names.is_empty())
}

fn masked(excluded: &str, hashed: &str) -> Ingest {
    let mut options = Ingest::default();
    options.rules = keyed("id");
    (options.rules.exclude_columns, options.rules.hash_columns) = (list(excluded), list(hashed));
    (options.at, options.retake) = (Some("2025-03-01".to_owned()), true);
    options
}

fn ingest(shop: &Shop, text: &str, options: Ingest) -> Result<Vec<String>> {
    shop.try_ingest(text, |given| *given = options).map(|report| report.warnings)
}

fn rules(shop: &Shop, table: &str) -> [String; 3] {
    let rules = shop.warehouse.table(table).unwrap().status().unwrap().rules;
    ["exclude-columns", "hash-columns", "untracked"].map(|rule| rules.get(rule).cloned().unwrap_or_default())
}

fn is_hash(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.len() == 64)
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let refusal = result.err().unwrap().to_string();
    assert!(refusal.contains(words), "{refusal}");
}

fn debezium(table: &str, op: &str, day: i64, before: Value, after: Value) -> String {
    let source = json!({"table": table, "ts_ms": MARCH / 1000 + day * 86_400_000});
    format!("{}\n", json!({"op": op, "before": before, "after": after, "source": source}))
}

#[test]
fn a_list_gains_only_columns_that_the_table_lacks() {
    let shop = Shop::new();
    let row = "id,name,ssn,email\n1,ann,123,a@b\n";
    assert_refused(ingest(&shop, row, masked("snn", "")), r#"no column "snn"; it has id, name"#);
    assert_refused(ingest(&shop, row, masked("id", "")), "id is excluded");
    assert_refused(ingest(&shop, row, masked("ssn", "SSN")), "both");
    ingest(&shop, row, masked("SSN", "email")).unwrap();
    ingest(&shop, row, masked("ssn", "Email")).unwrap();
    assert_refused(ingest(&shop, row, masked("ssn,name", "")), "has stored the column name in the clear");
    assert_refused(ingest(&shop, row, masked("", "phone")), r#"has `hash_columns` "email", not "phone""#);
    assert_refused(shop.table().rebuild(&masked("", "email,name").rules), "in the clear");
    assert_refused(shop.table().rebuild(&masked("", "email,phone").rules), "reads no input");
    let mut timed = masked("", "");
    timed.time_column = Some("ssn".to_owned());
    assert_refused(ingest(&shop, row, timed), "cannot be the `time_column`");

    let warnings = ingest(&shop, "id,card\n2,4111\n", masked("ssn,card", "email,phone")).unwrap();
    assert!(matches!(&warnings[..], [only] if only.contains(r#""phone""#)), "{warnings:?}");
    ingest(&shop, "id,card,Phone\n3,4111,555\n", masked("", "")).unwrap();
    assert_eq!(shop.columns(), "id bigint, name string, email string, Phone string");
    assert_eq!(rules(&shop, TABLE), ["card,ssn", "email,phone", ""]);
    assert!(is_hash(&all_rows(&shop.view())[2]["Phone"]));
    shop.table().rebuild(&Rules::default()).unwrap();
    shop.assert_sound();
}

#[test]
fn only_a_table_with_masks_is_closed_to_older_releases() {
    let shop = Shop::of_names();
    let log = || shop.warehouse.lake().load(&"shop.users__changes".parse().unwrap()).unwrap();
    let mut none = masked("", "");
    none.rules.hash_columns = Some(Vec::new());
    ingest(&shop, "id\n1\n", none).unwrap();
    assert_eq!((log().text("ziplake.format-version"), log().text("ziplake.hash-columns")), (Some("2"), None));
    ingest(&shop, "id,ssn\n1,2\n", masked("ssn", "")).unwrap();
    ingest(&shop, "id,age\n1,2\n", masked("", "")).unwrap();
    assert_eq!(log().text("ziplake.format-version"), Some("3"));
    assert!(!shop.folder.path().join("hash.key").exists());
}

#[test]
fn a_writer_that_is_overtaken_by_a_new_rule_obeys_it() {
    let shop = Shop::of_names();
    let row = "id,ssn\n1,123\n";
    let slow = overtaken(&shop, "users__changes", |shop| _ = ingest(shop, row, masked("ssn", "")).unwrap());
    ingest(&slow, row, masked("", "")).unwrap();
    assert_eq!(shop.columns(), "id bigint, name string");
}

#[test]
fn no_new_name_or_type_gets_a_column_past_its_rule() {
    let shop = Shop::new();
    let mut options = masked("ssn", "mail");
    options.rename = vec![("mail".to_owned(), "email".to_owned())];
    ingest(&shop, "id,name,ssn,mail\n1,ann,123,a@b\n", options).unwrap();
    let rename = |old: &str, new: &str| {
        let mut change = Alter::default();
        change.rename = vec![(old.to_owned(), new.to_owned())];
        shop.table().alter(&change)
    };
    assert_refused(rename("name", "ssn"), "ssn is excluded");
    assert_refused(rename("name", "email"), "name has its values in the clear");
    assert_refused(rename("email", "name"), "name has its values in the clear");
    let mut retype = Alter::default();
    retype.retype = vec![("email".to_owned(), "binary".to_owned())];
    assert_refused(shop.table().alter(&retype), "stays a string");
    let mut options = masked("", "");
    options.rename = vec![("ssn".to_owned(), "tax".to_owned())];
    assert_refused(ingest(&shop, "id,ssn\n1,123\n", options), "cannot store it as tax");

    rename("email", "address").unwrap();
    assert_eq!(rules(&shop, TABLE)[1], "address");
    for (id, name) in [(2, "mail"), (3, "email"), (4, "address")] {
        ingest(&shop, &format!("id,{name}\n{id},a@b\n"), masked("", name)).unwrap();
    }
    let rows = all_rows(&shop.view());
    assert!(rows.len() == 4 && rows.iter().all(|row| is_hash(&row["address"]) && row["address"] == rows[0]["address"]));
}

#[test]
fn the_rules_follow_the_renames_of_a_live_source() {
    let shop = Shop::new();
    ingest(&shop, "id,name,ssn,email\n1,ann,123,a@b\n", masked("ssn", "email")).unwrap();
    let rename = |renames: &[(&str, &str)]| {
        let renames = Vec::from_iter(renames.iter().map(|&(old, new)| (old.to_owned(), new.to_owned())));
        let checkpoint =
            Checkpoint { source: "db".to_owned(), from: None, to: "1".to_owned(), heartbeat: None, record: None };
        shop.warehouse.rename_source_columns(TABLE, &renames, checkpoint)
    };
    assert_refused(rename(&[("name", "ssn")]), "name of shop.users cannot become ssn");
    rename(&[("ssn", "tax"), ("email", "name"), ("name", "email")]).unwrap();
    assert_eq!(rules(&shop, TABLE), ["tax", "name", ""]);
}

#[test]
fn a_hashed_key_is_moved_and_deleted_and_placeholders_keep_a_hash() {
    let (shop, same) = (Shop::new(), "__debezium_unavailable_value");
    let stream = [
        debezium("users", "c", 0, Value::Null, json!({"id": 1, "bio": "long", "ssn": 7, "n": 1})),
        debezium("users", "u", 1, Value::Null, json!({"id": 1, "bio": same, "ssn": same, "n": 2})),
        debezium("users", "u", 2, json!({"id": 1}), json!({"id": 2, "bio": same, "ssn": same, "n": 3})),
    ];
    ingest(&shop, &stream.concat(), masked("ssn", "id,bio")).unwrap();
    ingest(&shop, "id,n,_event_time\n2,4,2025-03-04\n", masked("", "")).unwrap();
    let tombstone =
        Message { offset: 1, time: Some(MARCH + 5 * 86_400_000_000), key: Some("2".into()), ..Message::default() };
    let messages = Messages { all: [tombstone].into(), chosen: vec![0], ..Messages::default() };
    shop.warehouse.ingest(TABLE, &[Input::messages(messages)], &masked("", "")).unwrap();

    let mut rows = all_rows(&shop.view());
    rows.sort_by_key(|row| row["n"].as_i64());
    let ends = rows.iter().map(|row| &row["valid_to"].as_str().unwrap()[5..10]).collect::<Vec<_>>();
    assert_eq!(ends, ["03-02", "03-03", "03-04", "03-06"]);
    assert!(rows.iter().all(|row| is_hash(&row["id"]) && is_hash(&row["bio"]) && row["bio"] == rows[0]["bio"]));
    assert!(rows[0]["id"] == rows[1]["id"] && rows[1]["id"] != rows[2]["id"] && rows[2]["id"] == rows[3]["id"]);
}

#[test]
fn a_live_source_need_not_send_an_excluded_column_and_its_faults_quote_nothing() {
    let (shop, mut changes) = (Shop::new(), LoggedChanges::default());
    changes.push(LoggedChange::new(Op::Upsert, MARCH, 1));
    changes.push(LoggedChange { unchanged: &[1], ..LoggedChange::new(Op::Upsert, MARCH + 1, 2) });
    changes.push(LoggedChange { fault: Some("pin: 4711 is odd"), ..LoggedChange::new(Op::Upsert, MARCH + 2, 3) });
    let column =
        |name: &str, values: [Option<i64>; 3]| (name.to_owned(), Arc::new(Int64Array::from_iter(values)) as ArrayRef);
    let batch =
        changes.finish(vec![column("id", [Some(1); 3]), column("pin", [Some(4711), None, Some(4711)])]).unwrap();
    let mut batches = Batches::new(batch.schema(), usize::MAX);
    batches.push(batch).unwrap();
    let mut options = masked("ssn", "pin");
    options.quarantine = true;
    shop.warehouse.ingest(TABLE, &[Input::batches("users", batches)], &options).unwrap();
    ingest(&shop, "id,pin,ssn\n2,4711,5\n", masked("", "")).unwrap();

    let rows = all_rows(&shop.view());
    assert!(rows.len() == 2 && is_hash(&rows[0]["pin"]) && rows[0]["pin"] == rows[1]["pin"], "{rows:?}");
    assert_eq!(shop.columns(), "id bigint, pin string");
    let reject = collect(|sink| shop.warehouse.rejects(TABLE, sink)).remove(0);
    assert_eq!(reject["reason"], "column pin: the source could not read its value");
    assert!(!reject["record"].as_str().unwrap().contains("4711"), "{reject}");
}

#[test]
fn a_comparison_goes_by_hashes_and_spares_the_hashed_keys_that_may_be_unreadable() {
    let (shop, mut options) = (Shop::new(), masked("", ""));
    ingest(&shop, "id,age,ssn\n1,30,a\n2,40,b\n", masked("ssn", "id")).unwrap();
    options.quarantine = true;
    let compare = |rows: &str| {
        let input = Input::bytes("snapshot", format!("id,age,ssn,_event_time\n{rows}"));
        let found = shop.table().compare(&[input], &options, shop.view().log_cursor()).unwrap();
        [found.missing, found.different, found.extra, found.unreadable]
    };
    assert_eq!(compare("1,30,a,2025-03-02\n"), [0, 0, 1, 0]);
    assert_eq!(compare("1,30,a,2025-03-02\n2,40,b,never\n"), [0, 0, 0, 1]);
}

#[test]
fn in_a_namespace_a_name_applies_where_its_column_is() {
    let shop = Shop::new();
    let ingest = |order: Value, excluded: &str, is_stream: bool| {
        let user = json!({"id": 1, "ssn": 1, "email": "a@b", "visits": 1});
        let stream = [("users", user), ("orders", order)].map(|(table, row)| debezium(table, "c", 0, Value::Null, row));
        let mut options = masked(excluded, "users.email");
        (options.rules.untracked, options.of_namespace_stream) = (list("visits"), is_stream);
        shop.warehouse.ingest("shop.*", &[Input::bytes("input", stream.concat())], &options)
    };
    let order = json!({"id": 1, "email": "a@b"});
    for typo in ["snn", "orders.ssn", "user.ssn"] {
        assert_refused(ingest(order.clone(), typo, false), &format!("no table of the input has a column {typo:?}"));
    }
    assert_eq!(shop.warehouse.tables().unwrap(), [""; 0]);

    ingest(order.clone(), "ssn", false).unwrap();
    ingest(order, "ssn,card", true).unwrap();
    assert_eq!(rules(&shop, "shop.users"), ["ssn", "email", "visits"]);
    assert_eq!(rules(&shop, "shop.orders"), ["", "", ""]);

    for _ in 0..2 {
        ingest(json!({"id": 1, "ssn": 1, "visits": 1}), "ssn", false).unwrap();
        assert_eq!(rules(&shop, "shop.orders"), ["ssn", "", "visits"]);
    }
}

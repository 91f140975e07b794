//! Comparing a table with a snapshot of its source, and repairing it.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, StringArray};
use ziplake_engine::source::{LoggedChange, LoggedChanges, Op};
use ziplake_engine::{Alter, Batches, Comparison, Config, ErrorKind, Ingest, Input, Rules};

use crate::shop::{Shop, TABLE, json, keyed, time};

/// A row with this name is one that the source could not read.
const UNREADABLE: &str = "?";

fn logged(op: Op, columns: Vec<(&str, ArrayRef)>, is_bad: impl Fn(usize) -> bool) -> Input {
    let mut changes = LoggedChanges::default();
    for row in 0..columns[0].1.len() {
        let change = LoggedChange::new(op, time("2025-06-01").timestamp_micros(), 1);
        changes.push(LoggedChange { fault: is_bad(row).then_some("it is no text"), ..change });
    }
    let batch = changes.finish(columns.into_iter().map(|(name, values)| (name.to_owned(), values)).collect()).unwrap();
    let mut batches = Batches::new(batch.schema(), 1 << 16);
    for start in (0..batch.num_rows()).step_by(1000) {
        batches.push(batch.slice(start, 1000.min(batch.num_rows() - start))).unwrap();
    }
    Input::batches("users", batches)
}

fn ids(ids: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(ids))
}

fn snapshot(rows: &[(i64, &str)]) -> [Input; 1] {
    let names = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1)));
    [logged(Op::Upsert, vec![("id", ids(rows.iter().map(|row| row.0))), ("name", names)], |row| {
        rows[row].1 == UNREADABLE
    })]
}

fn compare_inputs(shop: &Shop, inputs: &[Input]) -> ziplake_engine::Result<Comparison> {
    shop.table().compare(inputs, &Ingest::default(), shop.view().log_cursor())
}

fn compare(shop: &Shop, rows: &[(i64, &str)]) -> Comparison {
    compare_inputs(shop, &snapshot(rows)).unwrap()
}

/// The missing, extra and different keys, and those that were changed meanwhile.
fn counts(found: &Comparison) -> [u64; 4] {
    [found.missing, found.extra, found.different, found.changed_meanwhile]
}

fn repair(shop: &Shop, comparison: Comparison) -> ziplake_engine::Result<u64> {
    shop.table().repair(comparison, time("2025-07-01").timestamp_micros(), 77)
}

fn pending(shop: &Shop, lines: &str) {
    shop.ingest_with(&format!("id,name,_event_op,_event_time\n{lines}\n"), |options| options.defer = true);
}

#[test]
fn each_kind_of_difference_is_found_and_mended() {
    let shop = Shop::of_names();
    shop.names("1,same,2025-01-01\n2,old,2025-01-01\n3,extra,2025-01-01\n5,zipped,2025-01-01");
    pending(&shop, "5,pending,upsert,2025-02-01");
    let source = [(5, "pending"), (4, "missing"), (2, "new"), (1, "same")];
    let found = compare(&shop, &source);
    assert_eq!((found.rows, counts(&found)), (4, [1, 1, 1, 0]));
    assert_eq!(
        found.examples,
        ["key 2 differs in name", "key 3 is not in the source", "key 4 is missing from the table"]
    );

    let cursor = shop.view().log_cursor();
    assert_eq!(repair(&shop, found).unwrap(), 3);
    assert_eq!((shop.view().log_cursor(), shop.view().pending_events()), (cursor + 1, 4));
    let mends = json(&shop.view().changes(((cursor + 1) << 32) - 1, 10).unwrap().events);
    let brief = |event: &serde_json::Value| {
        ["id", "name", "_event_op", "_event_position", "_event_kind"].map(|name| event[name].to_string()).join(" ")
    };
    let mends: Vec<_> = mends.iter().map(|event| brief(event).replace('"', "")).collect();
    assert_eq!(mends, ["2 new upsert 77 null", "3 null delete 77 null", "4 missing upsert 77 null"]);
    assert!(shop.rows().contains(&"3 extra 2025-01-01 2025-07-01".to_owned()));

    assert_eq!((repair(&shop, compare(&shop, &source)).unwrap(), shop.view().log_cursor()), (0, cursor + 1));
    assert_eq!(counts(&compare_inputs(&shop, &[]).unwrap()), [0, 4, 0, 0]);
    assert_eq!(counts(&compare(&shop, &[])), [0, 4, 0, 0]);
    shop.assert_sound();
}

#[test]
fn keys_that_changed_meanwhile_are_excused_even_after_a_compaction() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01\n2,a,2025-01-01\n3,a,2025-01-01\n5,a,2025-01-01");
    let since = shop.view().log_cursor();
    pending(&shop, "1,b,upsert,2025-01-02\n2,,delete,2025-01-02\n4,b,upsert,2025-01-02\n5,b,upsert,2025-01-02");
    let source = snapshot(&[(1, "a"), (2, "a"), (3, "wrong"), (5, "b")]);
    let compare = || counts(&shop.table().compare(&source, &Ingest::default(), since).unwrap());
    assert_eq!(compare(), [0, 0, 1, 3]);
    let jobs = shop.maintain(|options| options.force = true);
    assert!(jobs.iter().any(|job| job.table.ends_with("__changes") && job.files_in == 2), "{jobs:?}");
    assert_eq!(compare(), [0, 0, 1, 3]);
    pending(&shop, ",,truncate,2025-01-03");
    assert_eq!(compare(), [0, 0, 0, 4]);
}

#[test]
fn the_rule_for_deletes_says_which_keys_the_table_has() {
    for (on_delete, expected) in [("close", [1, 1, 0, 0]), ("flag", [1, 1, 0, 0]), ("ignore", [0; 4])] {
        let (shop, mut rules) = (Shop::new(), keyed("id"));
        rules.on_delete = Some(on_delete.to_owned());
        shop.warehouse.create(TABLE, "id bigint, name string", &rules).unwrap();
        shop.names("1,a,2025-01-01\n2,a,2025-01-01\n3,a,2025-01-01");
        pending(&shop, "1,,delete,2025-02-01\n2,,delete,2025-02-01");
        let found = compare(&shop, &[(1, "a")]);
        assert_eq!(counts(&found), expected, "{on_delete}");
        repair(&shop, found).unwrap();
        assert_eq!(counts(&compare(&shop, &[(1, "a")])), [0; 4], "{on_delete}");
    }
}

#[test]
fn values_past_their_retention_are_no_difference() {
    let shop = Shop::of_names();
    shop.names("1,old,2020-01-01\n1,kept,2020-02-01");
    shop.set("ziplake.retain.column.name", "30d");
    shop.maintain(|_| {});
    assert_eq!(shop.rows()[0], "1 null 2020-01-01 2020-02-01");
    assert_eq!(counts(&compare(&shop, &[(1, "kept")])), [0; 4]);
}

#[test]
fn rows_are_read_as_an_ingest_reads_them_and_compared_as_the_fold_does() {
    let shop = Shop::new();
    shop.warehouse.create(TABLE, "id int, score double, dropped string", &keyed("id")).unwrap();
    let rows = "1,NaN,,2025-01-01\n2,,,2025-01-01\n3,0.0,,2025-01-01\n4,1,secret,2025-01-01";
    shop.ingest_with(&format!("id,score,dropped,_event_time\n{rows}\n"), |_| {});
    let mut change = Alter::default();
    change.rename = vec![("score".to_owned(), "points".to_owned())];
    shop.table().alter(&change).unwrap();

    let scores = Arc::new(Float64Array::from(vec![Some(-f64::NAN), None, Some(-0.0), Some(2.0)]));
    let found = compare_inputs(&shop, &[logged(Op::Upsert, vec![("ID", ids(1..=4)), ("score", scores)], |_| false)]);
    assert_eq!(found.unwrap().examples, ["key 4 differs in points, dropped"]);
    for (op, columns, cause) in [
        (Op::Upsert, vec![("id", ids([1])), ("age", ids([7]))], "age"),
        (Op::Upsert, vec![("id", ids([1 << 40]))], "id"),
        (Op::Delete, vec![("id", ids([1]))], "only upserts"),
    ] {
        let error = compare_inputs(&shop, &[logged(op, columns, |_| false)]).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn duplicates_are_counted_and_an_unreadable_row_does_not_end_its_key() {
    let shop = Shop::of_names();
    shop.names("1,b,2025-01-01\n2,a,2025-01-01\n3,a,2025-01-01");
    let source = snapshot(&[(1, "a"), (1, "b"), (1, "c"), (2, UNREADABLE), (4, "a"), (4, "b"), (5, UNREADABLE)]);
    assert_eq!(compare_inputs(&shop, &source).unwrap_err().kind(), ErrorKind::Invalid);
    let mut options = Ingest::default();
    options.quarantine = true;
    let found = shop.table().compare(&source, &options, shop.view().log_cursor()).unwrap();
    assert_eq!((found.rows, found.duplicates, found.unreadable), (5, 3, 2));
    assert_eq!(found.examples, ["key 3 is not in the source", "key 4 is missing from the table"]);
    assert_eq!(repair(&shop, found).unwrap(), 2);
}

#[test]
fn a_repair_takes_new_columns_but_no_rebuild_and_no_impossible_time() {
    let shop = Shop::of_names();
    let [first, second, third] = [(); 3].map(|()| compare(&shop, &[(1, "a")]));
    shop.ingest_with("id,age,_event_time\n2,7,2025-01-01\n", |_| {});
    assert_eq!(shop.table().repair(first, i64::MAX, 0).unwrap_err().kind(), ErrorKind::Invalid);
    repair(&shop, second).unwrap();
    assert_eq!(shop.rows(), ["1 a null 2025-07-01 open", "2 null 7 2025-01-01 open"]);
    shop.table().rebuild(&Rules::default()).unwrap();
    assert_eq!(repair(&shop, third).unwrap_err().kind(), ErrorKind::Conflict);
}

#[test]
fn tables_beyond_the_memory_are_compared_and_repaired() {
    const ROWS: i64 = 60_000;
    let mut config = Config::default();
    config.memory_bytes = 1 << 20;
    let shop = Shop::with(&config);
    shop.warehouse.create(TABLE, "id bigint, name string", &keyed("id")).unwrap();
    let lines = |rest: i64, name: &str| {
        (0..ROWS)
            .filter(|id| id % 6 != 0 && (rest < 0 || id % 6 == rest))
            .map(|id| format!("{id},{name}\n"))
            .collect::<String>()
    };
    shop.names(&lines(-1, "a,2025-01-01"));
    let since = shop.view().log_cursor();
    shop.names(&lines(3, "later,2025-02-01"));

    // By the id's remainder: 0 is missing, 1 is extra, 2 differs, and 3 was changed meanwhile.
    let scrambled = (0..ROWS).map(|row| row * 7919 % ROWS).filter(|id| id % 6 != 1);
    let source = snapshot(&scrambled.map(|id| (id, if id % 6 == 2 { "b" } else { "a" })).collect::<Vec<_>>());
    let found = shop.table().compare(&source, &Ingest::default(), since).unwrap();
    assert_eq!((found.rows, counts(&found), found.examples.len()), (50_000, [10_000; 4], 5));
    assert_eq!(repair(&shop, found).unwrap(), 30_000);
    assert_eq!(counts(&compare_inputs(&shop, &source).unwrap()), [0, 0, 10_000, 0]);
}

#[test]
fn a_repair_hashes_no_value_twice() {
    let (shop, mut rules) = (Shop::new(), keyed("id"));
    rules.hash_columns = Some(vec!["id".to_owned(), "name".to_owned()]);
    shop.ingest_with("id,name,_event_time\n1,a,2025-01-01\n2,a,2025-01-01\n", |options| options.rules = rules);
    let source = [(1, "b"), (3, "a")];
    let found = compare(&shop, &source);
    assert_eq!(counts(&found), [1, 1, 1, 0]);
    repair(&shop, found).unwrap();
    assert_eq!(counts(&compare(&shop, &source)), [0; 4]);
}

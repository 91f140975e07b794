//! Ingest and reads, on small stories with known answers.

use serde_json::json;
use ziplake_engine::{ErrorKind, Ingest, Input, Join, Scan};

use crate::shop::{self, Shop, TABLE, brief, collect, keyed, time};

#[test]
fn the_summary_counts_what_happened() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01\n1,c,2025-03-01\n2,x,2025-01-01");
    let zipped = shop.names("1,b,2025-02-01\n2,x,2025-04-01\n3,n,2025-04-01").zipped.unwrap();
    assert_eq!((zipped.events, zipped.opened, zipped.closed, zipped.late, zipped.unchanged), (3, 2, 1, 1, 1));
}

#[test]
fn an_event_in_order_reads_no_old_file_of_the_log() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01");
    shop.files("shop/users__changes/data").iter().for_each(|file| std::fs::remove_file(file).unwrap());
    let reopened = Shop {
        warehouse: ziplake_engine::Engine::open(shop.folder.path(), &ziplake_engine::Config::default()).unwrap(),
        ..shop
    };
    reopened.names("1,b,2025-02-01");
    assert_eq!(reopened.rows(), ["1 a 2025-01-01 2025-02-01", "1 b 2025-02-01 open"]);
}

#[test]
fn every_type_of_key_is_found_again() {
    let keys = [
        ("int", ["-5", "7"]),
        ("string", ["", "z"]),
        ("decimal(30,2)", ["-1.50", "1234567890123456789012345.67"]),
        ("decimal(5,1)", ["-1.5", "3.0"]),
        ("date", ["1969-12-31", "2025-03-01"]),
        ("timestamp", ["2025-03-01T08:00:00", "2025-03-01T08:00:00.000001"]),
        ("timestamptz", ["1950-01-01T00:00:00Z", "2025-03-01T08:00:00Z"]),
        ("uuid", ["0a000000-0000-4000-8000-000000000001", "ff000000-0000-4000-8000-000000000002"]),
        ("binary", ["0x00", "0x00ff"]),
    ];
    for (key_type, values) in keys {
        let shop = Shop::new();
        shop.warehouse.create(TABLE, &format!("id {key_type}, part int, name string"), &keyed("id,part")).unwrap();
        for (day, name) in [("2025-01-01", "old"), ("2025-03-01", "new"), ("2025-02-01", "late")] {
            let lines = values.map(|id| format!("\"{id}\",1,{name} {id},{day}\n\"{id}\",2,other,{day}\n")).concat();
            shop.ingest_with(&format!("id,part,name,_event_time\n{lines}"), |_| {});
            shop.maintain(|_| {});
        }
        let view = shop.view();
        for id in values {
            let row = view.get(&view.key(&[id, "1"]).unwrap(), Some(time("2025-02-15"))).unwrap().expect(key_type);
            assert_eq!(shop::json(&row.to_batch())[0]["name"], format!("late {id}"), "{key_type}");
            assert!(view.get(&view.key(&[id, "3"]).unwrap(), None).unwrap().is_none());
        }
    }
}

#[test]
fn long_keys_that_share_their_start_are_told_apart() {
    let shop = Shop::new();
    let id = |n: u32| format!("{}{n}", "é".repeat(100));
    for day in ["2025-01-01", "2025-01-02"] {
        let lines: String = (0..5).map(|n| format!("{},{n} {day},{day}\n", id(n))).collect();
        shop.ingest_with(&format!("id,name,_event_time\n{lines}"), |options| options.rules = keyed("id"));
    }
    let view = shop.view();
    assert_eq!(view.history(&view.key(&[&id(4)]).unwrap()).unwrap().num_rows(), 2);
    shop.assert_sound();
}

#[test]
fn nan_is_no_change_and_nested_values_compare_whole() {
    let shop = Shop::new();
    shop.warehouse.create(TABLE, "id int, x double, tags map<string, list<int>>", &keyed("id")).unwrap();
    let event = |day, tags| json!({"id": 1, "x": "NaN", "tags": tags, "_event_time": day}).to_string();
    shop.ingest_with(&event("2025-01-01", json!({"a": [1, 2]})), |_| {});
    shop.ingest_with(&event("2025-01-02", json!({"a": [1, 2]})), |_| {});
    shop.ingest_with(&event("2025-01-03", json!({"a": [1, 3]})), |_| {});
    assert_eq!(shop.rows(), ["1 NaN {a:[1,2]} 2025-01-01 2025-01-03", "1 NaN {a:[1,3]} 2025-01-03 open"]);
}

#[test]
fn bad_input_commits_nothing_not_even_the_table() {
    let shop = Shop::new();
    let error = shop
        .try_ingest("id,name,_event_time\n1,a,2025-01-01\n,b,2025-01-01\n", |options| options.rules = keyed("id"))
        .unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("input:3"), "{error}");
    assert_eq!(shop.warehouse.tables().unwrap(), [""; 0]);
    assert_eq!(shop.files("shop").len(), 0);
}

#[test]
fn taken_files_are_skipped_for_ever_without_growing_the_metadata() {
    let shop = Shop::of_names();
    shop.set("history.expire.max-snapshot-age-ms", "0");
    let inputs: Vec<_> = (0..100)
        .map(|n| Input::bytes(&format!("{n}.csv"), format!("id,name,_event_time\n{n},a,2025-01-01\n")))
        .collect();
    let ingest = |inputs: &[Input]| shop.warehouse.ingest(TABLE, inputs, &Ingest::default()).unwrap().remove(0);
    assert_eq!(inputs[..90].chunks(30).map(|inputs| ingest(inputs).events).sum::<u64>(), 90);
    shop.maintain(|options| options.now = Some(chrono::Utc::now() + chrono::TimeDelta::days(3)));

    let again = ingest(&inputs);
    assert_eq!((again.events, again.skipped_files.len()), (10, 90));
    let log = shop.warehouse.lake().load(&"shop.users__changes".parse().unwrap()).unwrap();
    assert!(log.metadata.properties().values().all(|value| value.len() <= 33 * 32));
}

#[test]
fn a_dump_with_one_file_taken_before_is_still_whole() {
    let shop = Shop::of_names();
    let mut options = Ingest::default();
    (options.dump, options.at) = (true, Some("2025-01-01".to_owned()));
    let parts = [Input::bytes("1.csv", "id,name\n1,a\n"), Input::bytes("2.csv", "id,name\n2,b\n")];
    shop.warehouse.ingest(TABLE, &parts[..1], &options).unwrap();
    shop.warehouse.ingest(TABLE, &parts, &options).unwrap();
    assert_eq!(shop.rows(), ["1 a 2025-01-01 open", "2 b 2025-01-01 open"]);
}

fn import(
    shop: &Shop,
    text: &str,
    columns: [&str; 2],
    ends: Option<&str>,
) -> ziplake_engine::Result<ziplake_engine::Ingested> {
    let mut options = Ingest::default();
    (options.rules, options.ends) = (keyed("id"), ends.map(str::to_owned));
    shop.warehouse.import(TABLE, &[Input::bytes("old.csv", text)], columns[0], columns[1], &options)
}

#[test]
fn an_import_never_guesses_what_an_end_date_means() {
    let shop = Shop::new();
    let hive = "id,name,start,end\n1,b,20250201,99991231\n1,a,20250101,20250131\n";
    assert!(import(&shop, hive, ["start", "end"], None).unwrap_err().to_string().contains(r#"ends = "inclusive""#));
    let overlapping = "id,name,start,end\n1,a,2025-01-01,2025-03-01\n1,b,2025-02-01,\n";
    assert!(import(&shop, overlapping, ["start", "end"], None).unwrap_err().to_string().contains("overlaps"));
    import(&shop, hive, ["start", "end"], Some("inclusive")).unwrap();
    assert_eq!(shop.rows(), ["1 a 2025-01-01 2025-02-01", "1 b 2025-02-01 open"]);
}

#[test]
fn a_dbt_snapshot_loses_its_bookkeeping_columns() {
    let shop = Shop::new();
    let text = "id,name,dbt_scd_id,dbt_updated_at,dbt_valid_from,dbt_valid_to,dbt_is_deleted\n\
                1,a,f1,2025-01-01,2025-01-01,2025-02-01,False\n1,a,f2,2025-02-01,2025-02-01,,True\n";
    import(&shop, text, ["dbt_valid_from", "dbt_valid_to"], None).unwrap();
    assert_eq!(shop.rows(), ["1 a 2025-01-01 2025-02-01"]);
}

#[test]
fn a_diff_calls_a_flagged_row_a_delete() {
    let shop = Shop::new();
    let text = "id,name,_event_op,_event_time\n1,a,I,2025-01-01\n2,a,I,2025-01-01\n3,a,I,2025-01-01\n\
                1,,D,2025-02-01\n2,b,U,2025-02-01\n3,b,U,2025-02-01\n3,a,U,2025-02-02\n4,n,I,2025-02-01\n";
    shop.ingest_with(text, |options| {
        (options.rules.key, options.rules.on_delete) = (vec!["id".into()], Some("flag".into()))
    });
    let changes = collect(|sink| shop.view().diff(time("2025-01-15"), time("2025-03-01"), sink));
    let expected = [(1, "a", "delete"), (2, "b", "update"), (4, "n", "insert")];
    assert_eq!(changes, expected.map(|(id, name, change)| json!({"id": id, "name": name, "_change": change})));
}

#[test]
fn a_join_keeps_the_facts_order_across_blocks() {
    let mut config = ziplake_engine::Config::default();
    config.memory_bytes = 1;
    let shop = Shop::with(&config);
    shop.ingest_with("id,name,_event_time\n1,a,2025-01-01\n1,b,2025-02-01\n", |options| options.rules = keyed("id"));
    let facts = ["1,x,2025-02-01\n9,y,2025-02-01\n", "1,z,2025-01-31\n1,w,\n"]
        .map(|rows| Input::bytes("facts.csv", format!("user,name,at\n{rows}")));
    let mut join = Join::default();
    (join.on, join.time_column) = (vec!["user".into()], "at".into());
    let names = |join: &Join| {
        let rows = collect(|sink| ziplake_engine::join(&shop.view(), &facts, join, sink));
        rows.iter().map(|row| format!("{} {}", row["name"], row["users_name"]).replace('"', "")).collect::<Vec<_>>()
    };
    assert_eq!(names(&join), ["x b", "y null", "z a", "w null"]);
    join.inner = true;
    assert_eq!(names(&join), ["x b", "z a"]);
}

#[test]
fn a_snapshot_is_read_without_the_tail() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01");
    let mut scan = Scan::default();
    scan.snapshot = shop.table().status().unwrap().snapshot_id.map(|id| id.parse().unwrap());
    shop.names("1,b,2025-02-01");
    shop.ingest_with("id,name,_event_time\n2,c,2025-03-01\n", |options| options.defer = true);
    assert_eq!(brief(&shop.view(), &collect(|sink| shop.view().scan(&scan, sink))), ["1 a 2025-01-01 open"]);
}

#[test]
fn a_warm_lookup_reads_nothing_and_a_cold_one_only_its_pages() {
    let shop = Shop::of_names();
    shop.names(
        &(0..100_000u64)
            .map(|n| format!("{n},n{},2025-01-01\n", n.wrapping_mul(0x9E37_79B9_7F4A_7C15)))
            .collect::<String>(),
    );
    let warehouse = ziplake_engine::Engine::open(shop.folder.path(), &ziplake_engine::Config::default()).unwrap();
    let view = warehouse.table(TABLE).unwrap().last_view();
    let bytes_for = |id: &str| {
        let before = warehouse.counters().bytes_read;
        assert!(view.get(&view.key(&[id]).unwrap(), None).unwrap().is_some());
        warehouse.counters().bytes_read - before
    };
    let size = std::fs::metadata(&shop.files("shop/users/data")[0]).unwrap().len();
    assert!(bytes_for("54321") < size / 10);
    assert_eq!(bytes_for("54322"), 0);
}

#[test]
fn a_correction_in_place_is_counted() {
    let shop = Shop::of_names();
    shop.names("1,typo,2025-01-01");
    let zipped = shop.names("1,right,2025-01-01").zipped.unwrap();
    assert_eq!((zipped.opened, zipped.closed, zipped.corrected), (0, 0, 1));
}

#[test]
fn quarantined_records_can_be_read_back() {
    let shop = Shop::of_names();
    let report =
        shop.ingest_with("id,name,_event_time\n1,a,2025-01-01\n,b,2025-01-01\n", |options| options.quarantine = true);
    let rejects = collect(|sink| shop.warehouse.rejects(TABLE, sink));
    assert_eq!((report.events, report.rejected, rejects.len()), (1, 1, 1));
    assert_eq!((&rejects[0]["line"], &rejects[0]["record"]), (&json!(3), &json!(",b,2025-01-01")));
}

#[test]
fn where_deletes_are_ignored_a_column_that_a_dump_lacks_stays_as_it_was() {
    let shop = Shop::new();
    for day in ["2025-02-01", "2025-03-01"] {
        shop.ingest_with("id,name\n1,a\n", |options| {
            (options.rules.key, options.rules.on_delete) = (vec!["id".into()], Some("ignore".into()));
            (options.dump, options.at) = (true, Some(day.to_owned()));
        });
    }
    shop.maintain(|_| {});
    shop.ingest_with("id,name,tier,_event_time\n1,a,gold,2025-01-01\n", |_| {});
    assert_eq!(shop.rows(), ["1 a gold 2025-01-01 open"]);
}

//! Reads as known at an earlier time: what the random tests do not reach, and what they cost.

use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use itertools::Itertools;
use ziplake_engine::{Config, Diff, Engine, ErrorKind, Input, Join, Scan, Time, View};
use ziplake_lake::{Change, Clock, Staging, SystemClock};

use crate::costs::users;
use crate::faults::append_as_another_engine;
use crate::shop::{Shop, TABLE, all_rows, brief, collect, json, keyed, last_append, time};

/// The time of the last commit of events, once no other can get the same.
fn moment(shop: &Shop) -> Time {
    let committed = last_append(shop);
    while SystemClock.now() / 1000 <= committed.timestamp_millis() {
        std::thread::yield_now();
    }
    committed
}

fn rows(shop: &Shop, known_at: Time) -> Vec<String> {
    let view = shop.view().known_at(known_at).unwrap();
    brief(&view, &all_rows(&view))
}

#[test]
fn the_feed_ends_with_the_last_known_event_and_its_cursor_goes_on() {
    let shop = Shop::of_names();
    shop.names("2,a,2025-01-05\n4,a,2025-01-05");
    let known_at = moment(&shop);
    shop.names("1,late,2025-01-01\n3,b,2025-01-06");
    let ids = |events| json(&events).iter().map(|event| event["id"].as_i64().unwrap()).collect_vec();
    for _ in ["as appended", "compacted into one file"] {
        let known = shop.view().known_at(known_at).unwrap();
        let page = known.changes(0, 3).unwrap();
        assert_eq!(ids(page.events), [2, 4]);
        assert_eq!(known.changes(page.next, 3).unwrap().events.num_rows(), 0);
        assert_eq!(ids(shop.view().changes(page.next, 3).unwrap().events), [1, 3]);
        shop.maintain(|options| options.force = true);
    }
}

#[test]
fn another_engines_events_are_known_from_their_commit() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01");
    let before = moment(&shop);
    append_as_another_engine(&shop, &[(Some(1), "delete", Some(time("2025-01-03").timestamp_micros()))]);
    let after = moment(&shop);
    for _ in ["pending", "zipped and compacted"] {
        assert_eq!(rows(&shop, before), ["1 a 2025-01-01 open"]);
        assert_eq!(rows(&shop, after), ["1 a 2025-01-01 2025-01-03"]);
        shop.maintain(|options| options.force = true);
    }
}

#[test]
fn a_key_change_is_as_incomplete_as_it_was_before_its_delete_came() {
    let shop = Shop::of_names();
    let message = |op: &str, row: &str, day: i64| {
        let source =
            format!(r#""source": {{"table": "users", "ts_ms": {}, "lsn": {day}}}"#, 1735603200000 + day * 86_400_000);
        format!("{{\"op\": \"{op}\", {row}, {source}}}\n")
    };
    shop.ingest_with(&message("c", r#""after": {"id": 1, "name": "large"}"#, 1), |_| {});
    shop.ingest_with(&message("c", r#""after": {"id": 2, "name": "__debezium_unavailable_value"}"#, 2), |_| {});
    let (incomplete, known_at) = (shop.rows(), moment(&shop));
    assert_eq!(incomplete, ["1 large 2025-01-01 open", "2 null 2025-01-02 open"]);
    shop.ingest_with(&message("d", r#""before": {"id": 1}"#, 2), |_| {});
    assert_eq!(shop.rows(), ["1 large 2025-01-01 2025-01-02", "2 large 2025-01-02 open"]);
    assert_eq!(rows(&shop, known_at), incomplete);
}

#[test]
fn a_join_knows_as_little_whichever_way_it_goes() {
    for memory_bytes in [1, 20_000, 1 << 30] {
        let mut config = Config::default();
        config.memory_bytes = memory_bytes;
        let shop = Shop::with(&config);
        shop.ingest_with("id,name,_event_time\n1,a,2025-01-01\n", |options| options.rules = keyed("id"));
        let known_at = moment(&shop);
        shop.names("1,late,2025-01-02\n2,late,2025-01-02");
        let facts = [Input::bytes("facts.csv", format!("id,at\n{}", "1,2025-02-01\n2,2025-02-01\n".repeat(50)))];
        let mut join = Join::default();
        join.time_column = "at".into();
        let joined = collect(|sink| ziplake_engine::join(&shop.view().known_at(known_at)?, &facts, &join, sink));
        assert_eq!(joined.iter().map(|row| row["name"].as_str()).collect_vec(), [Some("a"), None].repeat(50));
    }
}

#[test]
fn a_time_that_retention_has_taken_is_refused_with_the_earliest_that_is_left() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01");
    let too_early = moment(&shop);
    shop.names("1,b,2025-01-02");
    let earliest = moment(&shop);
    shop.names("1,c,2025-03-01");
    moment(&shop);
    shop.set("ziplake.retain.changes", "10d");
    shop.maintain(|options| options.now = Some(time("2025-02-01")));
    assert!(json(&shop.view().changes(0, 10).unwrap().events).iter().all(|event| event["name"] == "c"));

    let refusal = shop.view().known_at(too_early).err().unwrap();
    assert_eq!(refusal.kind(), ErrorKind::Invalid);
    let remedy = format!("give {} or a later time", earliest.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true));
    assert!(refusal.to_string().ends_with(&remedy), "{refusal}");
    assert_eq!(rows(&shop, earliest), ["1 a 2025-01-01 2025-01-02", "1 b 2025-01-02 open"]);

    // As if a release that keeps no record of the expired commits had moved the horizon.
    let (lake, name) = (shop.warehouse.lake(), "shop.users__changes".parse().unwrap());
    let properties = [("ziplake.state.expired-commit".to_owned(), "0:0".to_owned())].into();
    let change = Change { properties, ..Change::default() };
    Staging::new(lake, &lake.load(&name).unwrap()).commit(|_| Ok(change.clone())).unwrap();
    assert!(shop.view().known_at(too_early).is_err());
    assert_eq!(rows(&shop, Time::from_timestamp_micros(SystemClock.now()).unwrap()), shop.rows());
}

#[test]
fn a_snapshot_cannot_be_scanned_as_known_earlier() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01");
    let mut scan = Scan::default();
    scan.snapshot = shop.warehouse.lake().load(&TABLE.parse().unwrap()).unwrap().metadata.current_snapshot_id();
    let mut sink = |_: &RecordBatch| ControlFlow::Continue(());
    let refusal = shop.view().known_at(time("2025-01-01")).unwrap().scan(&scan, &mut sink).unwrap_err();
    assert!(refusal.to_string().contains("`known_at`"), "{refusal}");
}

/// The bytes that a process which has just opened the table reads for `work`.
fn cost(shop: &Shop, work: impl FnOnce(&View)) -> u64 {
    let engine = Engine::open(shop.folder.path(), &Config::default()).unwrap();
    let view = engine.table(TABLE).unwrap().view().unwrap();
    let before = engine.counters().bytes_read;
    work(&view);
    engine.counters().bytes_read - before
}

#[test]
fn only_the_keys_with_later_events_are_folded_again() {
    let shop = Shop::of_names();
    // So that the scan, which is the measure, reads as much after the compaction.
    shop.set("ziplake.open-codec", "snappy");
    shop.names(&users(0..100_000, "2025-01-01"));
    let known_at = moment(&shop);
    // One is late, and a compaction puts it into one file with all that was known.
    shop.names(&[users(50_000..50_010, "2025-02-01"), users(50_010..50_011, "2025-01-02")].join("\n"));
    let scan = |view: &View| {
        let mut rows = 0;
        let mut count = |batch: &RecordBatch| {
            rows += batch.num_rows();
            ControlFlow::Continue(())
        };
        view.scan(&Scan::default(), &mut count).unwrap();
        assert_eq!(rows, 100_000);
    };
    let late_changes = |view: &View| {
        let mut diff = Diff::default();
        diff.from_known_at = Some(known_at);
        assert_eq!(collect(|sink| view.diff_with(&diff, sink)).len(), 11);
    };
    for state in ["as appended", "compacted"] {
        let whole = cost(&shop, scan);
        let extra = cost(&shop, |view| scan(&view.known_at(known_at).unwrap())) - whole;
        let diff = cost(&shop, late_changes);
        assert!(extra < whole / 4 && diff < whole / 4, "{state}: {extra} and {diff} bytes, beside a scan's {whole}");
        shop.maintain(|options| options.force = true);
    }
}

/// Of one lookup, where each of so many keys has a later event.
fn cost_of_lookup(keys: u32) -> u64 {
    let (shop, mut rules) = (Shop::new(), keyed("id"));
    // It needs the latest known event of any key.
    rules.rollover = Some("monthly".to_owned());
    shop.warehouse.create(TABLE, "id bigint, name string", &rules).unwrap();
    shop.names(&users(0..keys, "2025-01-01"));
    let known_at = moment(&shop);
    shop.names(&users(0..keys, "2025-01-02"));
    shop.maintain(|options| options.force = true);
    cost(&shop, |view| {
        // Bloom filters grow with the keys.
        let view = view.without_index();
        let row = view.known_at(known_at).unwrap().get(&view.key(&["3000"]).unwrap(), None).unwrap().unwrap();
        assert_eq!(json(&row.to_batch())[0]["valid_from"], "2025-01-01T00:00:00Z");
    })
}

#[test]
fn a_lookup_folds_only_its_key_however_many_have_later_events() {
    let (few, many) = (cost_of_lookup(10_000), cost_of_lookup(50_000));
    assert!(many < few * 3 / 2, "{many} bytes, and {few} with a fifth of the keys");
}

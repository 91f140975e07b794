//! A connector's events follow its log. Each case holds in one batch and message by message, zipped or not.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};
use ziplake_engine::source::{Message, Messages};
use ziplake_engine::{Alter, Ingest, Ingested, Rules};

use crate::shop::{Shop, TABLE, keyed, time};

const UNCHANGED: &str = "__debezium_unavailable_value";

/// From PostgreSQL, at so many minutes into 1 March.
fn message(op: &str, id: i64, name: &str, minute: i64, lsn: impl Into<Option<i64>>) -> Value {
    let ts_ms = time("2025-03-01").timestamp_millis() + minute * 60_000;
    let source = json!({"connector": "postgresql", "table": "users", "ts_ms": ts_ms, "lsn": lsn.into()});
    let image = if op == "d" { "before" } else { "after" };
    json!({"op": op, image: {"id": id, "name": name}, "source": source})
}

fn from_source(mut message: Value, member: &str, value: impl Into<Value>) -> Value {
    message["source"][member] = value.into();
    message
}

fn send(shop: &Shop, messages: &[Value], defer: bool) -> Ingested {
    shop.ingest_with(&messages.iter().join("\n"), |options| {
        (options.retake, options.defer, options.source_table) = (true, defer, Some("users*".to_owned()));
    })
}

fn rows(shop: &Shop) -> Vec<String> {
    shop.rows()
        .iter()
        .map(|row| row.replace("2025-03-01T", "").replace(":00Z", "").replace("2025-03-01", "00:00"))
        .collect()
}

/// Gives the report of the single batch.
#[track_caller]
fn assert_history(messages: &[Value], expected: &[&str]) -> Ingested {
    for defer in [false, true] {
        let shop = Shop::of_names();
        messages.chunks(1).for_each(|message| _ = send(&shop, message, defer));
        assert_eq!(rows(&shop), expected, "one by one, defer {defer}");
        send(&shop, messages, defer);
        assert_eq!(rows(&shop), expected, "after a replay, defer {defer}");
        shop.maintain(|options| options.force = true);
        shop.assert_sound();
        shop.table().rebuild(&Rules::default()).unwrap();
        assert_eq!(rows(&shop), expected, "after a rebuild");
    }
    let shop = Shop::of_names();
    let report = send(&shop, messages, false);
    assert_eq!(rows(&shop), expected, "in one batch");
    assert_eq!(shop.table().status().unwrap().reordered_events, report.reordered_events);
    report
}

#[test]
fn a_change_during_a_snapshot_outranks_its_row_and_takes_what_it_leaves_out() {
    let snapshot = [message("r", 1, "old", 9, 100), message("r", 2, "large", 9, 100), message("r", 3, "gone", 9, 100)];
    let changes = [message("u", 1, "new", 5, 110), message("u", 2, UNCHANGED, 6, 120), message("d", 3, "", 7, 130)];
    let expected = ["1 new 00:05 open", "2 large 00:06 open"];
    let report = assert_history(&[snapshot.clone(), changes.clone()].concat(), &expected);
    assert_eq!((report.reordered_events, report.warnings), (3, vec![]));

    let report = assert_history(&[changes, snapshot].concat(), &expected);
    assert!(report.warnings[0].contains("key (1), like 2 more, is a snapshot row"), "{:?}", report.warnings);
}

#[test]
fn a_later_snapshot_mends_a_gap_and_moves_no_version() {
    for positions in [[Some(1), Some(2), Some(9)], [Some(7), Some(8), Some(1)], [None; 3]] {
        let [first, second, third] = positions;
        let messages =
            [message("c", 1, "a", 1, first), message("u", 1, "b", 2, second), message("r", 1, "c", 3, third)];
        assert_history(&messages, &["1 a 00:01 00:02", "1 b 00:02 00:03", "1 c 00:03 open"]);
    }
}

#[test]
fn a_clock_that_steps_back_loses_to_the_log() {
    for [first, second, third] in [[Some(1), Some(2), Some(3)], [None; 3]] {
        let messages =
            [message("c", 1, "a", 1, first), message("u", 1, "b", 9, second), message("u", 1, "c", 5, third)];
        assert_eq!(assert_history(&messages, &["1 a 00:01 00:09", "1 c 00:09 open"]).reordered_events, 1);
    }
}

#[test]
fn without_positions_a_step_beyond_the_skew_is_a_late_delivery() {
    let messages = [message("u", 1, "later", 90, None), message("u", 1, "earlier", 1, None)];
    assert_history(&messages, &["1 earlier 00:01 01:30", "1 later 01:30 open"]);

    let shop = Shop::of_names();
    send(&shop, &messages, false);
    shop.set("ziplake.skew", "2h");
    assert_eq!(rows(&shop), ["1 earlier 01:30 open"]);
}

/// From MariaDB through `ExtractNewRecordState`, which adds no position unless it is asked to.
fn flattened(op: &str, name: &str, minute: i64) -> Value {
    let ts_ms = time("2025-03-01").timestamp_millis() + minute * 60_000;
    let deleted = (op == "d").to_string();
    json!({"id": 1, "name": name, "__deleted": deleted, "__op": op, "__table": "users", "__source_ts_ms": ts_ms})
}

#[test]
fn without_positions_a_snapshot_row_does_not_make_a_second_delete_a_replay() {
    let before = [flattened("c", "a", 1), flattened("d", "a", 2), flattened("c", "b", 2), flattened("r", "b", 3)];
    assert_history(&before, &["1 a 00:01 00:02", "1 b 00:02 open"]);
    assert_history(&[&before[..], &[flattened("d", "b", 2)]].concat(), &["1 a 00:01 00:02"]);
}

#[test]
fn without_positions_a_replay_does_not_undo_what_a_snapshot_mended() {
    let changes = [flattened("c", "a", 1), flattened("u", "b", 1)];
    let messages = [&changes[..], &[flattened("r", "mended", 3)], &changes[..]].concat();
    assert_history(&messages, &["1 b 00:01 00:03", "1 mended 00:03 open"]);
}

#[test]
fn only_positions_tell_a_second_delete_that_waited_for_a_lock_from_a_replay() {
    let mut messages = [flattened("c", "a", 1), flattened("d", "a", 2), flattened("c", "b", 3), flattened("d", "b", 2)];
    assert_history(&messages, &["1 a 00:01 00:02", "1 b 00:03 open"]);
    for (offset, message) in messages.iter_mut().enumerate() {
        (message["__file"], message["__pos"]) = ("binlog.01".into(), offset.into());
    }
    assert_history(&messages, &["1 a 00:01 00:02"]);
}

#[test]
fn later_changes_win_when_positions_start_again() {
    let expected = ["1 a 00:01 00:02", "1 b 00:02 00:03", "1 c 00:03 open"];
    let messages = [message("c", 1, "a", 1, 500), message("u", 1, "b", 2, 3), message("u", 1, "c", 3, 4)];
    let warnings = assert_history(&messages, &expected).warnings;
    assert!(warnings[0].contains("key (1)") && warnings[0].contains("started again"), "{warnings:?}");

    let moved = messages.into_iter().zip([1, 2, 2]).map(|(message, server)| from_source(message, "server_id", server));
    assert_eq!(assert_history(&moved.collect_vec(), &expected).warnings, [""; 0]);
}

#[test]
fn keys_shift_and_swap_within_a_transaction() {
    let rows = [message("c", 1, "a", 1, 1), message("c", 2, "b", 1, 2)];
    let moved = |old, new, name, lsn| [message("d", old, "whole", 2, lsn), message("c", new, name, 2, lsn)];
    let shift = [rows.clone(), moved(1, 2, "a", 3), moved(2, 3, "b", 4)].concat();
    let expected = ["1 a 00:01 00:02", "2 b 00:01 00:02", "2 a 00:02 open", "3 b 00:02 open"];
    assert!(assert_history(&shift, &expected).warnings[0].contains("an update shifts keys"));
    // Their large values are not logged, and come from the old keys.
    let swap = [rows, moved(1, 2, UNCHANGED, 3), moved(2, 1, UNCHANGED, 4)].concat();
    assert_history(&swap, &["1 a 00:01 00:02", "1 b 00:02 open", "2 b 00:01 00:02", "2 a 00:02 open"]);
}

#[test]
fn a_row_whose_end_was_missed_does_not_outlive_a_later_delete() {
    let messages = [message("c", 1, "stale", 1, 1), message("c", 1, "brief", 2, 2), message("d", 1, "", 2, 3)];
    assert!(assert_history(&messages, &["1 stale 00:01 00:02"]).warnings[0].contains("seems to have been missed"));

    // Events of format version 1 are plain rows, and a connector may send them again after the upgrade.
    let shop = Shop::of_names();
    shop.ingest_with("id,_event_op,_event_time,_event_position\n1,I,2025-03-01,2\n1,D,2025-03-01,3\n", |_| {});
    let warnings = send(&shop, &[message("c", 1, "brief", 0, 2), message("d", 1, "brief", 0, 3)], false).warnings;
    assert_eq!((shop.rows(), warnings), (vec![], vec![]));
}

#[test]
fn positions_may_start_again_before_a_snapshots_late_stamp() {
    let messages = [message("r", 1, "a", 60, 400), message("u", 1, "b", 1, 500), message("u", 1, "c", 10, 450)];
    assert_history(&messages, &["1 b 00:01 00:10", "1 c 00:10 open"]);
}

#[test]
fn messages_without_positions_go_by_arrival_only_within_their_partition() {
    let shop = Shop::of_names();
    let partitions = [
        vec![message("c", 1, "after", 15, None)],
        vec![message("t", 0, "", 10, None)],
        vec![message("c", 2, "before", 5, None), message("u", 2, "waited", 4, None)],
    ];
    let inputs = (0..).zip(partitions).map(|(partition, messages)| {
        let record = |(offset, message): (i64, Value)| Message {
            offset,
            value: Some(message.to_string().into()),
            ..Message::default()
        };
        let all: Arc<[Message]> = (0..).zip(messages).map(record).collect();
        ziplake_engine::Input::messages(Messages {
            topic: "users".into(),
            partition,
            chosen: (0..all.len()).collect(),
            all,
            key: Vec::new(),
        })
    });
    let mut options = Ingest::default();
    options.retake = true;
    shop.warehouse.ingest(TABLE, &inputs.collect_vec(), &options).unwrap();
    assert_eq!(rows(&shop), ["1 after 00:15 open", "2 waited 00:05 00:10"]);
}

#[test]
fn any_number_of_key_changes_can_await_their_deletes() {
    let (shop, keys) = (Shop::of_names(), || 1..=150);
    send(&shop, &keys().map(|key| message("c", key + 1000, UNCHANGED, key, key + 1000)).collect_vec(), true);
    let old_keys = keys().flat_map(|key| [message("c", key, "large", 0, key), message("d", key, "", key, key + 1000)]);
    old_keys.collect_vec().chunks(100).for_each(|messages| _ = send(&shop, messages, true));
    let open = shop.rows().into_iter().filter(|row| row.ends_with("open") && row.contains("large"));
    assert_eq!(open.count(), 150);
}

#[test]
fn a_key_change_is_completed_in_whatever_order_its_partitions_come() {
    // The row goes from 1 to 2 to 3 in one transaction, and on to 4 in the next.
    let partitions = [
        vec![message("c", 1, "large", 1, 1), message("d", 1, "", 2, 2)],
        vec![message("c", 2, UNCHANGED, 2, 2), message("d", 2, "", 2, 3)],
        vec![message("c", 3, UNCHANGED, 2, 3), message("d", 3, "", 3, 4)],
        vec![message("c", 4, UNCHANGED, 3, 4), message("u", 4, UNCHANGED, 4, 5)],
    ];
    for order in partitions.iter().permutations(4) {
        let (apart, together) = (Shop::of_names(), Shop::of_names());
        order.iter().enumerate().for_each(|(turn, messages)| _ = send(&apart, messages, turn % 2 == 0));
        send(&together, &order.iter().copied().flatten().cloned().collect_vec(), false);
        for shop in [apart, together] {
            assert_eq!(rows(&shop), ["1 large 00:01 00:02", "3 large 00:02 00:03", "4 large 00:03 open"], "{order:?}");
        }
    }
}

#[test]
fn a_key_change_from_an_unknown_key_is_told() {
    let messages = [message("d", 1, "", 2, 3), message("c", 2, UNCHANGED, 2, 3)];
    let warnings = assert_history(&messages, &["2 null 00:02 open"]).warnings;
    assert!(warnings[0].contains("key (2)"), "{warnings:?}");
}

#[test]
fn the_changes_of_a_compressed_transaction_go_by_arrival() {
    let in_binlog = |op, name, row: i64| {
        let source = json!({"connector": "mysql", "table": "users", "ts_ms": 1_740_787_260_000_i64, "file": "b.01", "pos": 9, "row": row});
        json!({"op": op, "after": {"id": 1, "name": name}, "source": source})
    };
    assert_history(&[in_binlog("c", "first", 5), in_binlog("u", "last", 0)], &["1 last 00:01 open"]);
}

#[test]
fn a_truncate_follows_the_log_and_spares_other_shards() {
    let of = |shard: &str, message| from_source(message, "table", shard);
    let messages = [
        of("users_1", message("c", 1, "a", 1, 1)),
        of("users_2", message("c", 2, "b", 1, 2)),
        of("users_1", message("t", 0, "", 5, 3)),
        of("users_1", message("c", 3, "c", 4, 4)),
    ];
    assert_history(&messages, &["1 a 00:01 00:05", "2 b 00:01 open", "3 c 00:05 open"]);
}

#[test]
fn a_log_that_expires_between_reordered_events_keeps_its_history() {
    let shop = Shop::of_names();
    let before_midnight = [message("c", 1, "a", -90, 1), message("r", 2, "old", 9, 1), message("u", 2, "new", -5, 2)];
    send(&shop, &before_midnight, false);
    send(&shop, &[message("u", 1, "b", 5, 3), message("u", 1, "c", -5, 4)], false);
    let history = shop.rows();
    shop.set("ziplake.retain.changes", "10d");
    let jobs = shop.maintain(|options| options.now = Some(time("2025-03-11")));
    assert!(jobs.iter().any(|job| job.job == "retain"), "{jobs:?}");
    shop.assert_sound();
    shop.table().rebuild(&Rules::default()).unwrap();
    assert_eq!(shop.rows(), history);
    send(&shop, &[message("u", 1, UNCHANGED, 20, 5), message("u", 2, UNCHANGED, 20, 6)], false);
    assert_eq!(shop.rows(), history);
}

#[test]
fn a_renamed_column_is_told_and_can_be_merged() {
    let shop = Shop::new();
    shop.warehouse.create(TABLE, "id bigint, name string", &keyed("id")).unwrap();
    let renamed = |id, title: &str, minute| {
        let mut message = message("u", id, "", minute, minute);
        message["after"] = json!({"id": id, "title": title});
        message
    };
    send(&shop, &[message("c", 1, "a", 1, 1), message("c", 2, "b", 1, 2)], false);
    let warnings = send(&shop, &[renamed(1, "a", 3), renamed(2, "c", 4)], false).warnings;
    assert!(warnings[0].contains(r#"alter("shop.users", rename = "name=title")"#), "{warnings:?}");
    assert_eq!(rows(&shop)[..2], ["1 a null 00:01 00:03", "1 null a 00:03 open"]);

    let mut change = Alter::default();
    change.rename = vec![("name".to_owned(), "title".to_owned())];
    shop.table().alter(&change).unwrap();
    assert_eq!(rows(&shop), ["1 a 00:01 open", "2 b 00:01 00:04", "2 c 00:04 open"]);
    shop.assert_sound();
}

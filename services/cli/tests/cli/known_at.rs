//! `--known-at` on every read, the flags of `diff`, and `history --changes`.

use serde_json::json;

use crate::shell::{Shell, column};

/// Key 1 is free as known at `$(cat before)`. A late event has made it gold since, and brought key 2.
fn shell() -> Shell {
    let shell = Shell::new();
    shell.write("first.csv", "_event_time,id,tier\n2025-03-01,1,free\n");
    shell.write("late.csv", "_event_time,id,tier\n2025-03-02,1,gold\n2025-03-02,2,free\n");
    shell.write("orders.csv", "id,placed\n1,2025-03-05\n");
    shell
        .ok("ziplake ingest users first.csv --key id && date -u +%FT%T.%6NZ > before && ziplake ingest users late.csv");
    shell
}

#[test]
fn every_read_can_be_as_known_at_an_earlier_time() {
    let shell = shell();
    let reads = [
        "get users 1",
        "history users 1",
        "scan users --where 'id < 5'",
        "diff users --from 2025-01-01 --to 2025-04-01",
        "join users orders.csv --on id --time-column placed",
    ];
    for read in reads {
        assert_eq!(
            column(&shell.json(&format!("ziplake {read} --known-at $(cat before)")), "tier"),
            ["free"],
            "{read}"
        );
        assert!(column(&shell.json(&format!("ziplake {read}")), "tier").contains(&"gold".to_owned()), "{read}");
    }
    assert!(shell.exits(3, "ziplake get users 2 --known-at $(cat before)").stderr.contains(", as known at 2"));
}

#[test]
fn flags_that_contradict_each_other_are_usage_errors() {
    let shell = Shell::new();
    for line in [
        "scan users --snapshot 1 --known-at 2025-03-01",
        "scan users__rejects --known-at 2025-03-01",
        "diff users",
        "diff users --at 2025-03-01",
        "diff users --from 2025-03-01 --from-known-at 2025-03-01",
        "diff users --from 2025-03-01 --to 2025-03-02 --to-known-at 2025-03-01",
        "diff users --from 2025-03-01 --to 2025-03-02 --at 2025-03-01 --from-known-at 2025-03-01",
        "diff users --known-at 2025-03-01 --from-known-at 2025-03-01",
    ] {
        shell.exits(2, &format!("ziplake {line}"));
    }
}

#[test]
fn a_diff_lists_what_late_events_changed() {
    let shell = shell();
    let diff = |flags: &str| shell.json(&format!("ziplake diff users {flags}"));
    let updated = json!({"id": 1, "tier": "gold", "_change": "update", "_old_tier": "free"});
    let inserted = json!({"id": 2, "tier": "free", "_change": "insert", "_old_tier": null});
    assert_eq!(diff("--from-known-at $(cat before) --old-values"), [updated, inserted]);
    assert_eq!(diff("--from-known-at $(cat before) --at 2025-03-01").len(), 0);
    assert_eq!(column(&diff("--from-known-at 2020-01-01 --to-known-at $(cat before)"), "tier"), ["free"]);
    for (tier, ids) in [("free", &["1", "2"][..]), ("gold", &["1"])] {
        let rows = diff(&format!("--from 2025-03-01 --to 2025-03-02 --where \"tier = '{tier}'\""));
        assert_eq!(column(&rows, "id"), ids);
    }
}

#[test]
fn an_old_value_takes_no_name_that_a_column_has() {
    let shell = Shell::new();
    shell.write("rows.csv", "_event_time,id,a,_old_a\n2025-03-01,1,x,y\n2025-03-02,1,z,y\n");
    shell.ok("ziplake ingest clash rows.csv --key id");
    let diff = "ziplake diff clash --from 2025-03-01 --to 2025-03-02 --old-values";
    assert_eq!(shell.ok(&format!("{diff} -o csv")), "id,a,_old_a,_change,_old_a_,_old__old_a\n1,z,y,update,x,y\n");
    shell.ok(&format!("{diff} --out changes.parquet"));
}

#[test]
fn the_changes_of_a_key_are_the_same_however_deletes_are_kept() {
    let shell = Shell::new();
    let events = "_event_time,_event_op,id,tier,age,visits\n2025-03-01,I,1,free,,1\n2025-03-02,U,1,free,30,2\n\
                  2025-03-03,U,1,gold,31,3\n2025-04-04,D,1,,,\n2025-04-05,I,1,,,4\n";
    shell.write("events.csv", events);
    let expected = "changed_at,change,column,old,new\n2025-03-01,insert,tier,,free\n2025-03-02,update,age,,30\n\
                    2025-03-03,update,tier,free,gold\n2025-03-03,update,age,30,31\n2025-04-04,delete,tier,gold,\n\
                    2025-04-04,delete,age,31,\n2025-04-05,insert,,,\n";
    for on_delete in ["close", "flag"] {
        let rules = format!("--key id --grain day --untracked visits --on-delete {on_delete}");
        shell.ok(&format!("ziplake ingest {on_delete} events.csv {rules}"));
        assert_eq!(shell.ok(&format!("ziplake history {on_delete} 1 --changes -o csv")), expected);
    }
    shell.ok("ziplake history close 1 --changes --out changes.parquet");
    shell.exits(3, "ziplake history close 2 --changes");
    assert_eq!(shell.json("ziplake history close 2 --changes").len(), 0);
}

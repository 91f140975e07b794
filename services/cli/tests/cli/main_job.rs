//! Events in, history out.

use serde_json::json;

use crate::shell::{Shell, column};

#[test]
fn the_example_tells_its_story() {
    let shell = Shell::with_users();
    let amara = shell.json("ziplake history shop.users 1");
    assert_eq!(column(&amara, "tier"), ["free", "silver", "silver", "gold"]);
    assert_eq!(column(&amara, "city"), ["Lisbon", "Lisbon", "Berlin", "Berlin"]);
    assert_eq!(shell.json("ziplake get shop.users 1 --at 2025-03-15"), amara[2..3]);
    assert_eq!(shell.json("ziplake get shop.users 1"), amara[3..]);
    assert_eq!(shell.json("ziplake scan shop.users").len(), 4);
    assert_eq!(shell.json("ziplake scan shop.users --all").len(), 15);
    let joined =
        shell.json("ziplake join shop.users examples/orders.csv --on user_id --time-column ordered_at --inner");
    assert_eq!(column(&joined, "tier"), ["free", "silver", "silver", "gold", "gold"]);
}

#[test]
fn the_suggested_commands_run_whatever_the_key_and_the_warehouse() {
    for key in ["7", "-7", "it's $(here)", "--all"] {
        let shell = Shell::new();
        shell.write("in.jsonl", &json!({"id": key, "n": 1}).to_string());
        let summary = shell.ok("ziplake ingest t in.jsonl --key id --at 2025-01-01 --warehouse 'my lake'");
        let commands: Vec<&str> = summary.split_once("Try next:\n").unwrap().1.lines().collect();
        assert_eq!(commands.len(), 4, "{summary}");
        for command in &commands[..3] {
            assert!(shell.ok(command).contains(key), "{command}");
        }
        assert!(shell.ok(commands[3]).contains("1 version"));
    }
}

#[test]
fn a_file_that_was_taken_is_skipped_and_named() {
    let summary = Shell::with_users().ok("ziplake ingest shop.users examples/users.jsonl");
    assert!(summary.contains("1 file already taken") && summary.contains("users.jsonl"), "{summary}");
    assert!(!summary.contains("Try next"), "{summary}");
}

#[test]
fn deferred_events_from_stdin_are_read_at_once_and_zipped_by_maintain() {
    let shell = Shell::new();
    assert!(shell.ok("cat examples/users.jsonl | ziplake ingest u - --key id --defer").contains("pending"));
    assert_eq!(shell.json("ziplake history u 1").len(), 4);
    assert!(column(&shell.json("ziplake maintain u --dry-run"), "job").contains(&"zip".into()));
    assert_eq!(column(&shell.json("ziplake status u"), "pending_events"), ["19"]);
    shell.ok("ziplake maintain u");
    assert_eq!(column(&shell.json("ziplake status u"), "pending_events"), ["0"]);
}

#[test]
fn keys_may_be_negative_and_have_several_columns() {
    let shell = Shell::new();
    shell.ok("ziplake create t --key 'a, b' --columns 'a int, b decimal(4,1), v string'");
    shell.ok("printf 'a,b,v\\n-1,-2.5,x\\n' | ziplake ingest t - --at 2025-01-01");
    assert_eq!(column(&shell.json("ziplake get t -1 -2.5"), "v"), ["x"]);
    assert_eq!(
        shell.json("ziplake erase t -1 -2.5"),
        [json!({"keys": 1, "absent_keys": 0, "events": 1, "versions": 1, "rejects": 0})]
    );
}

#[test]
fn the_reading_flags_reach_the_reader() {
    let shell = Shell::new();
    shell.write("in.txt", "1~03/04/2025~1.234,5\n");
    shell.ok("ziplake ingest t in.txt --key id --at 2025-01-01 --format csv --delimiter '~' --columns id,born,sum \
              --date-order dmy --decimal-comma --rename sum=total");
    assert_eq!(shell.ok("ziplake scan t --select born,total -o csv"), "born,total\n2025-04-03,1234.5\n");
}

#[test]
fn bad_records_fail_the_call_or_are_quarantined() {
    let shell = Shell::new();
    shell.write("in.csv", "id,v\n1,a\n,b\n");
    let ingest = "ziplake ingest t in.csv --key id --at 2025-01-01";
    assert!(shell.exits(1, ingest).stderr.contains("in.csv"));
    let summary = shell.json(&format!("{ingest} --on-error quarantine"));
    assert_eq!([&summary[0]["events"], &summary[0]["rejected"]], [1, 1]);
}

#[test]
fn a_table_is_altered_listed_and_dropped() {
    let shell = Shell::with_users();
    shell.ok("ziplake alter shop.users --rename city=town --set ziplake.compaction.min-files=3");
    assert_eq!(column(&shell.json("ziplake get shop.users 1"), "town"), ["Berlin"]);
    assert_eq!(column(&shell.json("ziplake status shop.users"), "min_files"), ["3"]);
    shell.ok("ziplake alter shop.users --unset ziplake.compaction.min-files");
    assert_eq!(column(&shell.json("ziplake status shop.users"), "min_files"), ["8"]);
    assert_eq!(shell.ok("ziplake tables"), "shop.users\n");
    shell.ok("ziplake drop shop.users");
    assert!(shell.json("ziplake tables").is_empty());
}

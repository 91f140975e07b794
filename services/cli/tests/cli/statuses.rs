//! Exit statuses, and the messages that come with them.

use serde_json::Value;

use crate::shell::Shell;

#[test]
fn wrong_usage_is_2_and_touches_nothing() {
    let shell = Shell::new();
    for line in [
        "",
        "frobnicate",
        "get t",
        "alter t",
        "alter t --set novalue",
        "scan t --all --at 2025-01-01",
        "scan t --spreadsheet-safe",
        "ingest t examples/users.jsonl --dump",
        "ingest t examples/users.jsonl --grain hour",
        "ingest t examples/users.jsonl --memory lots",
        "worker --concurrency 0",
        "serve --listen 8181",
    ] {
        let ran = shell.exits(2, &format!("ziplake {line}"));
        assert!(ran.stdout.is_empty() && !ran.stderr.is_empty(), "{line}");
    }
    assert!(!shell.path("warehouse").exists());
}

#[test]
fn reading_creates_no_warehouse() {
    let shell = Shell::new();
    assert!(shell.ok("ziplake tables").contains("no tables"));
    assert_eq!(shell.ok("ziplake tables -o json"), "");
    for line in ["get t 1", "scan t", "status t", "maintain t", "drop t", "ingest t missing.csv"] {
        assert!(shell.exits(1, &format!("ziplake {line}")).stderr.starts_with("error: "), "{line}");
    }
    assert!(!shell.path("warehouse").exists());
}

#[test]
fn no_such_row_is_3() {
    let shell = Shell::with_users();
    for line in ["get shop.users 4", "get shop.users 3 --at 2025-04-01 -o json", "history shop.users 99"] {
        assert_eq!(shell.exits(3, &format!("ziplake {line}")).stdout, "");
    }
    assert!(shell.json("ziplake history shop.users 99").is_empty());
}

#[test]
fn a_failure_is_1_and_names_its_cause() {
    let shell = Shell::with_users();
    for (line, cause) in [
        ("get shop.nobody 1", "shop.nobody"),
        ("get shop.users one", "one"),
        ("get shop.users 1 --at someday", "someday"),
        ("scan shop.users --select colour", "colour"),
        ("alter shop.users --set ziplake.lateness=soon", "such as 15m"),
        ("alter shop.users --set write.target-file-size-bytes=64MB", "a number of bytes"),
    ] {
        assert!(shell.exits(1, &format!("ziplake {line}")).stderr.contains(cause), "{line}");
    }
}

#[test]
fn errors_follow_the_log_format_and_no_filter_hides_them() {
    let ran = Shell::new().exits(1, "ZIPLAKE_LOG=off ziplake scan t --log-format json");
    let line: Value = serde_json::from_str(&ran.stderr).unwrap();
    assert_eq!(line["level"], "ERROR");
    assert!(line["message"].as_str().unwrap().contains("warehouse"));
}

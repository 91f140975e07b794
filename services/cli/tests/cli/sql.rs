//! `sql`, and the scans of a log and of rejects.

use serde_json::json;

use crate::shell::{Shell, column};

#[test]
fn a_script_is_read_as_editors_save_it() {
    let shell = Shell::with_users();
    let script = "-- Who was there?\r\nSET ziplake.at = '2025-01-07';\r\nSELECT name FROM shop.users;\r\n\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{script}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    shell.write("plain.sql", script);
    shell.write("marked.sql", &format!("\u{feff}{script}"));
    std::fs::write(shell.path("wide.sql"), utf16).unwrap();
    for source in ["--file plain.sql", "--file marked.sql", "--file wide.sql", "< plain.sql", "\"$(cat plain.sql)\""] {
        assert_eq!(shell.json(&format!("ziplake sql {source}")), [json!({"name": "Amara"})], "{source}");
    }
    std::fs::write(shell.path("latin.sql"), b"SELECT '\xe9'").unwrap();
    assert!(shell.exits(1, "ziplake sql --file latin.sql").stderr.contains("UTF-8"));
}

#[test]
fn every_format_has_the_columns_of_an_empty_result() {
    let shell = Shell::with_users();
    let query = "ziplake sql 'SELECT id, valid_to - valid_from AS stay FROM shop.users__history WHERE id > 9'";
    assert_eq!(shell.ok(&format!("{query} -o csv")), "id,stay\n");
    assert!(shell.ok(query).contains("stay"));
    shell.ok("ziplake sql 'SELECT * FROM shop.users__history' --out all.parquet");
    assert_eq!(shell.json(r#"ziplake sql "SELECT count(*) AS n FROM 'all.parquet'""#), [json!({"n": 15})]);
}

#[test]
fn a_failure_points_into_the_query_and_leaves_no_file() {
    let shell = Shell::with_users();
    let ran = shell.exits(1, "ziplake sql 'SELECT nmae FROM shop.users' -o csv");
    assert!(
        ran.stdout.is_empty() && ran.stderr.ends_with("  line 1: SELECT nmae FROM shop.users\n                 ^\n")
    );
    let late = "SELECT 9223372036854775807 - 100000 + value FROM generate_series(1, 200000)";
    assert!(shell.exits(1, &format!("ziplake sql '{late}' --out cut.csv")).stderr.contains("verflow"));
    assert!(!shell.path("cut.csv").exists());
    for usage in ["'SELECT 1; SELECT 2' --out two.csv", "''", "--known", "'SELECT 1' --file a.sql"] {
        shell.exits(2, &format!("ziplake sql {usage}"));
    }
}

#[test]
fn scan_reads_a_log_and_its_rejects() {
    let shell = Shell::with_users();
    let deletes =
        shell.json("ziplake scan shop.users__changes --where \"_event_op = 'delete' AND id > 3\" --select ID");
    assert_eq!(deletes, [json!({"id": 4})]);
    shell.write("bad.csv", "id,name\n,Nobody\n,Noone\n");
    shell.ok("ziplake ingest shop.users bad.csv --at 2025-07-01 --on-error quarantine");
    let rejects = shell.json("ziplake scan shop.users__rejects --where \"record LIKE '%Noone'\" --select line");
    assert_eq!(column(&rejects, "line"), ["3"]);
    shell.exits(2, "ziplake scan shop.users__changes --at 2025-03-01");
}

//! Output formats, files and pipes.

use std::fs::{self, File};

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Value, json};

use crate::shell::{Shell, column};

const AWKWARD: [Option<&str>; 7] =
    [None, Some(""), Some("a,\"b\"\nc"), Some(r"\N"), Some(" x "), Some("=1+1"), Some("\u{1b}[2J")];

fn with_awkward_text() -> Shell {
    let shell = Shell::new();
    let lines = AWKWARD.iter().enumerate().map(|(id, text)| format!("{}\n", json!({"id": id, "text": text})));
    shell.write("in.jsonl", &lines.collect::<String>());
    shell.ok("ziplake ingest t in.jsonl --key id --at 2025-01-01");
    shell
}

#[test]
fn each_format_can_be_ingested_again_without_loss() {
    let shell = with_awkward_text();
    let expected: Vec<Value> = AWKWARD.iter().map(|text| json!({"text": text})).collect();
    for extension in ["csv", "jsonl", "parquet"] {
        assert_eq!(shell.ok(&format!("ziplake scan t --select id,text --out copy.{extension}")), "");
        shell.ok(&format!("ziplake ingest {extension} copy.{extension} --key id --at 2025-01-01"));
        assert_eq!(shell.json(&format!("ziplake scan {extension} --select text")), expected, "{extension}");
    }
}

#[test]
fn text_stays_text_in_tables_messages_and_spreadsheets() {
    let shell = with_awkward_text();
    assert!(shell.ok("ziplake scan t").contains(r"\u{1b}[2J"));
    assert!(shell.ok("ziplake scan t -o csv --spreadsheet-safe").contains("5,'=1+1,"));
    for (status, line) in [(1, "ziplake get t '\u{1b}[2J'"), (2, "ziplake get t 1 '--\u{9b}2J'")] {
        let message = shell.exits(status, line).stderr;
        assert!(message.contains("2J") && !message.contains(['\u{1b}', '\u{9b}']), "{message}");
    }
}

#[test]
fn a_table_says_when_it_is_cut_and_other_formats_are_whole() {
    let shell = Shell::with_many(5000);
    let cut = shell.exits(0, "ziplake scan many");
    assert_eq!(cut.stdout.matches("│ name ").count(), 1001);
    assert!(cut.stderr.contains("cut after 1,000 rows"), "{cut:?}");
    assert_eq!(shell.exits(0, "ziplake scan many --where 'id < 1000'").stderr, "");

    let ids: Vec<String> = (0..5000).map(|id| id.to_string()).collect();
    assert_eq!(column(&shell.json("ziplake scan many"), "id"), ids);
    assert_eq!(shell.ok("ziplake scan many --select id -o csv"), format!("id\n{}\n", ids.join("\n")));
}

#[test]
fn an_empty_result_keeps_its_columns() {
    let shell = Shell::with_users();
    assert_eq!(shell.ok("ziplake scan shop.users --at 2000-01-01 --select id,tier -o csv"), "id,tier\n");
    shell.ok("ziplake history shop.users 99 -o parquet > none");
    let file = SerializedFileReader::new(File::open(shell.path("none")).unwrap()).unwrap();
    let metadata = file.metadata().file_metadata();
    assert_eq!((metadata.num_rows(), metadata.schema_descr().num_columns()), (0, 6));
}

#[test]
fn parquet_keeps_every_type() {
    let shell = Shell::new();
    let columns = "id uuid, price decimal(9,2), tags list<uuid>, more struct<a: int, b: map<string, date>>";
    let id = "0e37df36-f698-11e6-8dd4-cb9ced3df976";
    let row = json!({"id": id, "price": "1.50", "tags": [id], "more": {"a": 1, "b": {"x": "2025-01-02"}}});
    shell.write("in.jsonl", &row.to_string());
    shell.ok(&format!("ziplake create t --key id --columns '{columns}'"));
    shell.ok("ziplake ingest t in.jsonl --at 2025-01-01");
    shell.ok("ziplake scan t --select id,price,tags,more --out copy.parquet");
    shell.ok("ziplake ingest copy copy.parquet --key id --at 2025-01-01");
    assert_eq!(shell.json("ziplake scan copy --select id,price,tags,more"), [row]);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let shell = Shell::with_many(20_000);
    for format in ["json", "csv", "table"] {
        let ran = shell.exits(0, &format!("(ziplake scan many -o {format}; echo status $? >&2) | head -n 1"));
        assert_eq!(ran.stdout.lines().count(), 1);
        // A table may fit into the pipe whole, and then goes on to say that it is cut.
        let said: Vec<&str> = ran.stderr.lines().filter(|line| !line.contains("the table is cut")).collect();
        assert_eq!(said, ["status 0"], "{format}");
    }
}

#[test]
fn a_failure_leaves_the_old_file_and_no_other() {
    let shell = Shell::with_users();
    shell.ok("mkdir out && echo old > out/rows.csv");
    shell.lose_a_file();
    shell.exits(1, "ziplake scan shop.users --all --out out/rows.csv");
    assert_eq!(shell.ok("ls -A out"), "rows.csv\n");
    assert_eq!(fs::read_to_string(shell.path("out/rows.csv")).unwrap(), "old\n");
}

#[test]
fn a_bad_output_file_is_refused_before_anything_changes() {
    let shell = Shell::with_users();
    assert!(shell.exits(1, "ziplake drop shop.users --out no/where.json").stderr.contains("no/where.json"));
    shell.exits(2, "ziplake drop shop.users --out report.xlsx");
    assert_eq!(shell.ok("ziplake tables"), "shop.users\n");
}

#[test]
fn reports_come_as_csv() {
    let shell = Shell::new();
    for (line, start) in [
        ("ingest u examples/users.jsonl --key id", "table,created,events,opened,closed,late,unchanged,rejected,"),
        ("status u", "table,partition,files,"),
        ("maintain u --force", "job,table,partition,reason,"),
        ("rebuild u", "events,opened,"),
        ("tables", "table\ndefault.u"),
    ] {
        let csv = shell.ok(&format!("ziplake {line} -o csv"));
        assert!(csv.starts_with(start) && csv.lines().count() > 1, "{line}: {csv}");
    }
    assert_eq!(shell.ok("ziplake verify u -o csv"), "fault,mend\n");
}

#[test]
fn explain_has_the_last_word() {
    let shell = Shell::with_users();
    for (status, key) in [(0, 1), (3, 4)] {
        let ran = shell.exits(status, &format!("ziplake get shop.users {key} --explain"));
        let cost: Value = serde_json::from_str(ran.stderr.lines().last().unwrap()).unwrap();
        assert_eq!(cost["files_read"], 1);
        assert!(cost["files_total"].as_u64() > Some(1) && cost["bytes_read"].as_u64() > Some(0), "{cost}");
    }
}

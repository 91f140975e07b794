//! The mistakes that people make, and what they are told.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::shell::{Shell, column};

#[track_caller]
fn says(shell: &Shell, status: i32, line: &str, words: &str) {
    let stderr = shell.exits(status, &format!("ziplake {line}")).stderr;
    assert!(stderr.contains(words), "{line}\n{stderr}");
}

#[test]
fn a_mistyped_table_is_told_the_one_that_was_meant() {
    let shell = Shell::with_users();
    for line in ["get users 1", "scan shop.user", "history Shop.Users 1", "status shop.usres"] {
        says(&shell, 1, line, "did you mean shop.users?");
    }
    says(&shell, 1, "scan shop.orders", "`ziplake tables` lists them");
    says(&shell, 1, "get shop.users__changes 1", "it is the log of shop.users");
    says(&shell, 1, "ingest t examples/users.jsonl --key uid", "--key: the new table default.t has no column \"uid\"");
}

#[test]
fn flags_of_other_tools_get_a_tip_and_no_look_alike() {
    let shell = Shell::new();
    says(&shell, 2, "scan t -o t.csv", "--out FILE");
    says(&shell, 2, "scan t --limit 5", "head");
    says(&shell, 2, "history t 1 --at 2025-03-01", "'get'");
    says(&shell, 2, "get t --key 1", "ziplake get TABLE 42");
    let stderr = shell.exits(2, "ziplake scan t --format csv").stderr;
    assert!(stderr.contains("with -o") && !stderr.contains("--log-format"), "{stderr}");
}

#[test]
fn a_file_is_not_taken_for_the_table() {
    let shell = Shell::new();
    shell.ok("printf 'id\\n1\\n' | tee a.csv b.csv a.avro b.avro users");
    says(&shell, 2, "ingest *.csv --key id --at 2025-01-01", "a.csv is a file");
    says(&shell, 2, "ingest *.avro --key id --at 2025-01-01", "a.avro is a file");
    says(&shell, 2, "import a.csv t --key id --from-column a --to-column b", "name the table first");
    assert!(!shell.path("warehouse").exists());
    shell.ok("ziplake ingest users users --key id --at 2025-01-01");
}

#[test]
fn a_key_that_lacks_a_column_does_not_drop_rows_unseen() {
    let shell = Shell::new();
    shell.write("lines.csv", "order,line,sku\n1,1,tea\n1,2,mug\n1,3,pot\n2,1,tea\n");
    says(&shell, 0, "ingest a lines.csv --key order --dump --at 2025-01-01", "2 more had the same key");
    says(&shell, 0, "ingest b lines.csv --key order --at 2025-01-01", "2 more had the same key");
    for options in ["c --dump", "d", "e --dump --grain day --rollover monthly"] {
        let ran = shell.exits(0, &format!("ziplake ingest {options} lines.csv --key order,line --at 2025-01-01"));
        assert_eq!(ran.stderr, "", "{options}");
    }
}

#[test]
fn an_input_without_events_says_why() {
    let shell = Shell::with_users();
    let cause = "--source-table user matches no row of the input, which has shop.public.users";
    says(&shell, 1, "ingest new examples/users.jsonl --key id --source-table user", cause);
    says(&shell, 0, "ingest shop.users examples/users.jsonl --source-table user", cause);
    says(&shell, 1, "ingest shop.users examples/users.jsonl --source-table user --dump --at 2025-07-01", cause);
    assert_eq!(shell.json("ziplake scan shop.users").len(), 4);

    shell.write("header.csv", "id,name\n");
    says(&shell, 0, "ingest shop.users header.csv --dump --at 2025-07-01", "deletes every key");
    assert!(shell.json("ziplake scan shop.users").is_empty());
}

#[test]
fn an_import_names_the_line_of_a_bad_version() {
    let shell = Shell::new();
    let import = |files: &str| format!("import t {files} --key id --from-column since --to-column until");
    shell.write("a.csv", "id,since,until\n9,2025-01-01,\n1,2025-01-01,2025-03-01\n");
    for (row, words) in [
        ("1,2025-02-01,", "a.csv:3: the version of the key (1)"),
        ("1,2025-02-01,", "overlaps that of b.csv:4"),
        ("2,2025-02-01,2025-01-01", "starts after its end"),
        ("2,,2025-01-01", "has no start in since"),
        (",2025-01-01,", "b.csv:4: the version of the key ()"),
        ("2,soon,", "b.csv:4: column since: value \"soon\""),
    ] {
        shell.write("b.csv", &format!("id,since,until\n5,2025-01-01,\n\n{row}\n"));
        says(&shell, 1, &import("a.csv b.csv"), words);
    }
    shell.ok("ziplake ingest rows a.csv --key id --at 2025-01-01 && ziplake scan rows --select id,since,until --out a.parquet");
    shell.write("b.csv", "id,since,until\n1,2025-02-01,\n");
    says(&shell, 1, &import("a.parquet b.csv"), "a.parquet:1: the version of the key (1)");
}

#[test]
fn a_join_names_the_columns_that_do_not_fit() {
    let shell = Shell::with_users();
    let join = "join shop.users examples/orders.csv --on ordered_at --time-column ordered_at";
    says(&shell, 1, join, "the facts' (ordered_at) as the key (id)");
}

#[test]
fn a_time_column_is_warned_of_however_it_comes() {
    let shell = Shell::new();
    says(&shell, 0, "create t --key id --columns 'id int, opens time, closes string'", "--retype 'opens=string'");
    assert_eq!(shell.exits(0, "ziplake alter t --retype opens=string").stderr, "");
    says(&shell, 0, "alter t --retype closes=time", "Spark cannot open");
    shell.ok(
        "printf 'id,closes\\n1,18:00:00\\n' | ziplake ingest t - --at 2025-01-01 && ziplake scan t --out t.parquet",
    );
    says(&shell, 0, "ingest u t.parquet --key id --at 2025-01-01 --valid-columns a,b", "Spark cannot open");
    says(&shell, 0, "import v t.parquet --key id --from-column valid_from --to-column valid_to", "Spark cannot open");
}

#[test]
fn choices_are_taken_in_any_letter_case() {
    let shell = Shell::new();
    shell.write("in.csv", "id,since,until\n1,2025-01-01,2025-01-31\n");
    shell.ok("ziplake import t in.csv --key id --from-column since --to-column until \
              --ends Inclusive --on-error Quarantine --grain Day --write-mode COW");
    shell.ok("ziplake alter t --partition Day");
    assert_eq!(column(&shell.json("ziplake history t 1"), "valid_to"), ["2025-02-01"]);
    assert_eq!(shell.ok("ziplake drop t"), "Dropped default.t.\n");
}

#[test]
fn a_suggested_command_can_be_pasted_whatever_the_names() {
    let shell = Shell::new();
    let row = |value: &str| format!(r#"{{"id": 1, "it's $(touch ran); x": {value}}}"#);
    shell.write("a.jsonl", &row("1"));
    shell.write("b.jsonl", &row("\"text\""));
    shell.ok("ziplake ingest 'a$b' a.jsonl --key id --at 2025-01-01");
    let widening = "ziplake ingest 'a$b' b.jsonl --at 2025-01-02";
    for line in [widening, &format!("{widening} --grain day"), &format!("{widening} --set 'note=a b'")] {
        let stderr = shell.exits(1, line).stderr;
        shell.ok(stderr.split('`').nth(1).unwrap());
        shell.ok(line);
    }
    assert!(!shell.path("ran").exists());
}

#[test]
fn a_pipe_that_stays_open_is_told() {
    let shell = Shell::new();
    let mut command = shell.command("ziplake ingest t - --key id --at 2025-01-01");
    let mut ingest = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut pipe, mut warning) = (ingest.stdin.take().unwrap(), String::new());
    pipe.write_all(b"id\n1\n").unwrap();
    BufReader::new(ingest.stderr.as_mut().unwrap()).read_line(&mut warning).unwrap();
    assert!(warning.contains("nothing is committed until it ends"), "{warning}");
    drop(pipe);
    assert!(ingest.wait().unwrap().success());
    assert_eq!(column(&shell.json("ziplake scan t"), "id"), ["1"]);
}

#[test]
fn a_join_takes_facts_that_are_timed_in_nanoseconds() {
    let shell = Shell::new();
    shell.write("t.csv", "id,tier,_event_time\n1,free,2025-01-01\n1,gold,2025-01-02\n");
    shell.write("facts.csv", "id,at\n1,2025-01-01T23:59:59.999999999Z\n1,2025-01-02T00:00:00.000000001Z\n");
    shell.ok("ziplake ingest t t.csv --key id");
    assert_eq!(column(&shell.json("ziplake join t facts.csv --on id --time-column at"), "tier"), ["free", "gold"]);
    shell.write("facts.csv", "id,at\n1,1735775999999999999\n");
    assert_eq!(column(&shell.json("ziplake join t facts.csv --on id --time-column at"), "tier"), ["free"]);
}

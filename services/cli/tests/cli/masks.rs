//! Excluded and hashed values are nowhere: not in the warehouse's files, and not in what a command prints.

use std::fs::{self, File};

use arrow::util::display::array_value_to_string;
use itertools::Itertools;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::shell::{Shell, column};

/// Every masked value of these tests has this in it.
const SECRET: &str = "s3cret";
const RULES: &str = "--key id --exclude-columns ssn --hash-columns email";
const KEY: &str = "ZIPLAKE_HASH_KEY=Jefe";
/// `printf ann@s3cret | openssl dgst -sha256 -hmac Jefe`
const ANN: &str = "b2aa1d55013941502a2e81ea1bb5b7f0b0de92be758a639e16493f6f30658828";

#[track_caller]
fn run(shell: &Shell, status: i32, line: &str) -> String {
    let ran = shell.exits(status, &format!("ZIPLAKE_LOG=debug {line}"));
    assert!(!ran.stdout.contains(SECRET) && !ran.stderr.contains(SECRET), "{line}\n{ran:#?}");
    ran.stderr
}

/// The bytes of every file, and the values of every Parquet file.
fn stored(shell: &Shell) -> String {
    let mut all = String::new();
    for path in shell.ok("find warehouse -type f").lines().map(|path| shell.path(path)) {
        all += &String::from_utf8_lossy(&fs::read(&path).unwrap());
        if path.extension().is_some_and(|extension| extension == "parquet") {
            for rows in ParquetRecordBatchReaderBuilder::try_new(File::open(&path).unwrap()).unwrap().build().unwrap() {
                for values in rows.unwrap().columns() {
                    all.extend((0..values.len()).map(|row| array_value_to_string(values, row).unwrap()));
                }
            }
        }
    }
    all
}

/// A message with a row that is good, unless its id is null.
fn message(format: &str, id: Value) -> String {
    let row = json!({"id": id, "email": "ann@s3cret", "ssn": "s3cret-1", "city": "Oslo"});
    let (names, values): (Vec<_>, Vec<_>) = row.as_object().unwrap().iter().unzip();
    let (sql, time) = ("INSERT INTO users VALUES ('s3cret-1')", "2025-03-01 00:00:00");
    let millis = 1_740_787_200_000_i64;
    let message = match format {
        "csv" => {
            return format!("{},ann@s3cret,\"s3cret-1\",Oslo", id.as_i64().map_or(String::new(), |id| id.to_string()));
        }
        "jsonl" => row.clone(),
        "debezium" => json!({"op": "c", "after": row, "source": {"table": "users", "ts_ms": millis, "query": sql}}),
        "canal" => json!({"type": "INSERT", "table": "users", "es": millis, "isDdl": false, "data": [row], "sql": sql}),
        "maxwell" => json!({"type": "insert", "database": "a", "table": "users", "ts": millis / 1000, "data": row}),
        "ogg" => json!({"op_type": "I", "table": "users", "op_ts": time, "after": row}),
        "dms" => json!({"data": row, "metadata": {"record-type": "data", "operation": "insert", "timestamp": time}}),
        "wal2json1" => {
            json!({"timestamp": time, "change": [{"kind": "insert", "table": "users", "columnnames": names, "columnvalues": values}]})
        }
        _ => {
            let columns = names.iter().zip(values).map(|(name, value)| json!({"name": name, "value": value}));
            json!({"action": "I", "table": "users", "timestamp": time, "columns": columns.collect_vec()})
        }
    };
    message.to_string()
}

#[test]
fn no_format_lets_a_value_through_in_a_row_a_reject_or_an_error() {
    let shell = Shell::new();
    for format in ["csv", "jsonl", "debezium", "canal", "maxwell", "ogg", "dms", "wal2json1", "wal2json2"] {
        let (header, broken) = match format {
            "csv" => ("id,email,ssn,city\n", "3,s3cret-3\n4,a,b,s3cret-4,c"),
            _ => ("", "{\"ssn\": s3cret-3}\n\"s3cret-4\""),
        };
        let [good, keyless] = [json!(1), Value::Null].map(|id| message(format, id));
        shell.write("good", &format!("{header}{good}\n"));
        shell.write("broken", &format!("{header}{good}\n{broken}\n"));
        shell.write("all", &format!("{header}{good}\n{keyless}\n{broken}\n"));
        let ingest = format!("{KEY} ziplake ingest {format} --at 2025-03-01");
        assert!(run(&shell, 1, &format!("{ingest} broken {RULES}")).contains("broken:"));
        run(&shell, 0, &format!("{ingest} good {RULES}"));
        run(&shell, 1, &format!("{ingest} broken"));
        run(&shell, 0, &format!("{ingest} all --on-error quarantine"));
        run(&shell, 0, &format!("ziplake maintain {format} --force"));

        let rows = shell.json(&format!("ziplake scan {format} --select id,email,city"));
        assert_eq!(rows, [json!({"id": 1, "email": ANN, "city": "Oslo"})], "{format}");
        let records = column(&shell.json(&format!("ziplake scan {format}__rejects")), "record");
        assert!(records[0].contains("Oslo") && records[0].contains("<redacted>"), "{records:?}");
        assert!(records.len() == 3 && records[1..].iter().all(|record| record.starts_with("<withheld")), "{records:?}");
    }
    let stored = stored(&shell);
    assert!(stored.contains(ANN) && stored.contains("<withheld") && !stored.contains(SECRET));
}

#[test]
fn parquet_and_imports_are_masked_and_hash_as_text_does() {
    let (source, shell) = (Shell::new(), Shell::new());
    let rows =
        "n,id,email,ssn,price,seen\n1,1,ann@s3cret,s3cret-1,12.50,2025-03-01 08:00:00\n2,,bo@s3cret,s3cret-2,,\n";
    source.write("rows.csv", rows);
    source.ok("ziplake ingest rows rows.csv --key n --at 2025-03-01");
    source.ok(&format!("ziplake scan rows --all -o parquet > {}", shell.path("rows.parquet").display()));
    shell.write("rows.csv", rows);

    let rules = "--exclude-columns ssn --hash-columns email,price,seen";
    let ingest = format!("{KEY} ziplake ingest --at 2025-03-01 --key id {rules} --on-error quarantine");
    run(&shell, 0, &format!("{ingest} csv rows.csv"));
    run(&shell, 0, &format!("{ingest} parquet rows.parquet --valid-columns since,until"));
    let import = format!("{KEY} ziplake import old rows.parquet --from-column valid_from --to-column valid_to");
    run(&shell, 0, &format!("{import} --key n {rules}"));

    let hashes = |table| shell.json(&format!("ziplake scan {table} --select email,price,seen --where 'n = 1'"));
    assert_eq!(hashes("csv")[0]["email"], ANN);
    assert_eq!([hashes("parquet"), hashes("old")], [hashes("csv"), hashes("csv")]);
    assert_eq!(shell.json("ziplake get old 2")[0]["price"], Value::Null);
    assert!(column(&shell.json("ziplake scan parquet__rejects"), "record")[0].contains(r#""ssn":"<redacted>""#));
    assert!(!stored(&shell).contains(SECRET));
}

#[test]
fn a_row_that_passes_for_a_header_is_not_shown() {
    let shell = Shell::new();
    shell.ok(&format!("ziplake create old --columns 'id int, email int, ssn string' {RULES}"));
    for row in ["ann@s3cret,s3cret-1,x", "x,ann@s3cret,s3cret-1\nx,y,z"] {
        shell.write("bare.csv", &format!("{row}\n"));
        for table in ["new", "old", "new --time-column at"] {
            run(&shell, 1, &format!("ziplake ingest {table} bare.csv --at 2025-03-01 {RULES}"));
        }
    }
    shell.write("dms.csv", "I,1,s3cret-1\n");
    assert!(run(&shell, 1, "ziplake ingest old dms.csv --at 2025-03-01").contains("positions of its excluded"));
}

#[test]
fn a_malformed_line_does_not_leak_into_the_rejects_of_another_table() {
    let shell = Shell::new();
    let order = r#"{"op": "c", "after": {"id": 1}, "source": {"table": "orders", "ts_ms": 1740787200000}}"#;
    shell.write("first", &format!("{}\n{order}\n{{\"ssn\": s3cret\n", message("debezium", json!(1))));
    shell.write("second", &format!("{order}\n{{\"ssn\": s3cret\n"));
    run(&shell, 1, &format!("ziplake ingest 'shop.*' first {RULES}"));
    run(&shell, 0, &format!("ziplake ingest 'shop.*' first {RULES} --on-error quarantine"));
    run(&shell, 1, "ziplake ingest 'shop.*' second");
    run(&shell, 0, "ziplake ingest 'shop.*' second --on-error quarantine");
    assert_eq!(shell.json("ziplake scan shop.orders__rejects").len(), 2);
    assert!(!stored(&shell).contains(SECRET));
}

#[test]
fn racing_processes_share_one_key_and_no_other_is_taken() {
    let shell = Shell::with_users();
    shell.write("ann.csv", "id,email\n1,ann@s3cret\n");
    let ingest = "ziplake ingest --key id --hash-columns email --at 2025-03-01";
    shell.ok(&format!("for table in a b c d; do {ingest} $table ann.csv & done; wait"));
    let hash = |table| column(&shell.json(&format!("ziplake scan {table}")), "email").remove(0);
    assert!(["a", "b", "c", "d"].map(hash).iter().all_equal());

    let later = "ziplake ingest a ann.csv --at 2025-03-02";
    assert!(run(&shell, 1, &format!("{KEY} {later}")).contains("hashed with another key"));
    assert!(run(&shell, 1, &format!("ZIPLAKE_HASH_KEY= {later}")).contains("is empty"));
    shell.ok("mv warehouse/hash.key moved");
    assert!(run(&shell, 1, later).contains("there is no key"));
    run(&shell, 0, &format!("ZIPLAKE_HASH_KEY=$(cat moved) {later}"));
    assert!(!stored(&shell).contains(&shell.ok("cat moved")));
}

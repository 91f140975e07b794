//! Columns that a token hides. [`Scoped::ask`] checks every reply for their values.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde_json::{Value, json};
use ziplake_engine::Rules;
use ziplake_engine::source::{SourceRecord, save_record};
use ziplake_sql::Scan;

use crate::harness::{each, eventually, lines};
use crate::scoped::{ANALYST, PEOPLE, READS_SHOP, SECRET, SQL, Scoped, WRITES_SHOP, person};

const ARROW: &str = "application/vnd.apache.arrow.stream";
const IN_CATALOG: &str = "/iceberg/v1/namespaces/shop/tables";
/// The requests that give a table's rows, as a method, the end of a path and a body.
const READS: [(&str, &str, &str); 8] = [
    ("GET", "/row?key=1", ""),
    ("GET", "/row?key=2", ""),
    ("GET", "/row?key=1&at=2025-01-02&known_at=2999-01-01", ""),
    ("GET", "/history?key=1", ""),
    ("GET", "/timeline?key=1&limit=1", ""),
    ("POST", "/lookup", r#"[{"key": [1], "at": "2025-01-02"}, {"key": [9]}, {"key": [2]}]"#),
    ("GET", "/changes", ""),
    ("GET", "/changes?known_at=2999-01-01", ""),
];

fn without(field: &str, value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| without(field, item)).collect(),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(name, _)| name != field);
            kept.map(|(name, value)| (name, without(field, value))).collect()
        }
        other => other,
    }
}

/// Asserts that the token reads, by every route and in SQL, just what the owner does without that column.
#[track_caller]
fn assert_only_hidden(scoped: &Scoped, table: &str, column: &str) {
    let routes = READS.map(|(method, end, body)| (method, format!("/api/v1/tables/{table}{end}"), body.to_owned()));
    let queries = [
        format!("SELECT * FROM {table} ORDER BY id"),
        format!("SELECT * FROM {table} WHERE id = 1"),
        format!("SELECT * FROM {table} WHERE id IN (1, 2) ORDER BY id"),
        format!("SELECT * FROM {table} WHERE name = 'anna'"),
        format!("SELECT * FROM {table} FOR SYSTEM_TIME AS OF '2025-01-02'"),
        format!("SELECT * FROM {table}__history ORDER BY id, valid_from"),
        format!("SELECT * FROM {table}__changes WHERE name > 'ann' ORDER BY _event_time"),
        format!(
            "SELECT p.* FROM (VALUES (1, DATE '2025-01-02'), (2, DATE '2025-02-01')) AS facts (id, day) \
             JOIN {table} FOR SYSTEM_TIME AS OF facts.day AS p ON p.id = facts.id ORDER BY p.id"
        ),
    ];
    for (method, path, body) in routes.into_iter().chain(queries.map(|query| ("POST", SQL.to_owned(), query))) {
        let whole = scoped.owner(method, &path, &body).ok();
        assert!(whole.to_string().contains(SECRET), "{path} {body}: {whole}");
        assert_eq!(scoped.ask(method, &path, &body).ok(), without(column, whole), "{path} {body}");
    }
}

/// Waits until the server's lookups have followed a change of the columns.
fn await_row(scoped: &Scoped, holds: impl Fn(&Value) -> bool) {
    eventually(|| holds(&scoped.owner("GET", &format!("{PEOPLE}/row?key=1"), "").ok()));
}

#[test]
fn every_read_gives_all_but_the_hidden_column() {
    for hide in ["shop.people.email", "SHOP.People.EMAIL", "*.email", "shop.*.e*"] {
        assert_only_hidden(&Scoped::start(&format!("read = ['*']\nhide = ['{hide}']")), "shop.people", "email");
    }
}

#[test]
fn replies_in_arrow_lack_it_too() {
    let scoped = Scoped::start(READS_SHOP);
    let keys = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 9, 2])) as ArrayRef)]).unwrap();
    let mut stream = StreamWriter::try_new(Vec::new(), &keys.schema()).unwrap();
    stream.write(&keys).unwrap();
    for (path, header, body) in [
        (format!("{PEOPLE}/lookup"), "content-type", stream.into_inner().unwrap()),
        (SQL.to_owned(), "accept", b"SELECT * FROM shop.people__history".to_vec()),
    ] {
        let answer =
            scoped.service.send("POST", &path, |request| request.bearer_auth(ANALYST).header(header, ARROW).body(body));
        assert!(!answer.text().contains(SECRET), "{path}");
        let batches = StreamReader::try_new(&answer.body[..], None).unwrap();
        let names: Vec<_> = batches.schema().fields().iter().map(|field| field.name().clone()).collect();
        assert_eq!(names, ["id", "name", "valid_from", "valid_to"]);
        assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 3);
    }
}

#[test]
fn no_other_name_of_the_table_shows_it() {
    let scoped = Scoped::start("read = ['*']\nhide = ['shop.people.email']");
    for table in ["people", "SHOP.PEOPLE", "shop.people__changes", "shop.people__rejects", "shop.people__history"] {
        for (method, end, body) in READS {
            let answer = scoped.ask(method, &format!("/api/v1/tables/{table}{end}"), body);
            assert!(matches!(answer.status, 400 | 404), "{table}{end}: {}", answer.text());
        }
    }
    for table in ["people", "SHOP.PEOPLE", "ziplake.shop.people"] {
        assert_eq!(scoped.sql(&format!("SELECT * FROM {table} WHERE id = 2")).ok(), json!([{"id": 2, "name": "bob"}]));
    }
    scoped.get("/metrics").refused(403, "reads everything");
}

#[test]
fn a_query_cannot_name_a_hidden_column() {
    let scoped = Scoped::start(READS_SHOP);
    for query in [
        "SELECT email FROM shop.people WHERE id = 1",
        "SELECT id FROM shop.people WHERE email LIKE 'h%'",
        "SELECT id FROM shop.people ORDER BY email",
        "SELECT count(*) FROM shop.people GROUP BY EMAIL",
        "SELECT max(email) FROM shop.people__history",
        "SELECT id FROM shop.people__changes WHERE email IS NULL",
        "SELECT email::int FROM shop.people FOR SYSTEM_TIME AS OF '2025-01-02'",
        "SELECT a.id FROM shop.people a JOIN shop.people b ON a.email = b.email",
        "SELECT * FROM generate_series(1, 2) WHERE value IN (SELECT length(email) FROM shop.people)",
        "SELECT unnest(string_to_array(email, '@')) FROM shop.people",
        "WITH everyone AS (SELECT * FROM shop.people) SELECT email FROM everyone",
        "EXPLAIN ANALYZE SELECT id FROM shop.people WHERE email > 'h'",
    ] {
        let answer = scoped.sql(query);
        assert_eq!(answer.status, 400, "{query}: {}", answer.text());
        assert!(answer.text().to_lowercase().contains("email"), "{query}: {}", answer.text());
    }
    let by_place = scoped.sql("SELECT second FROM shop.people AS p (first, second) ORDER BY 1").ok();
    assert_eq!(each(&by_place, "second"), json!(["anna", "bob"]));
    scoped.sql("SELECT * FROM shop.people__rejects").refused(403, "columns that this token hides");
    assert_eq!(scoped.sql("SELECT * FROM shop.users__rejects").ok(), json!([]));
}

#[test]
fn no_description_of_the_table_has_it() {
    let scoped = Scoped::start(READS_SHOP);
    for query in [
        "DESCRIBE shop.people",
        "DESCRIBE shop.people__changes",
        "SHOW COLUMNS FROM shop.people__history",
        "SELECT column_name FROM information_schema.columns WHERE table_schema = 'shop'",
        "SELECT attname FROM pg_catalog.pg_attribute",
        "EXPLAIN ANALYZE SELECT * FROM shop.people",
    ] {
        assert!(scoped.owner("POST", SQL, query).text().contains("email"), "{query}");
        assert!(!scoped.sql(query).ok().to_string().contains("email"), "{query}");
    }
    let places = "SELECT column_name, ordinal_position FROM information_schema.columns WHERE table_name = 'people'";
    assert_eq!(each(&scoped.sql(&format!("{places} ORDER BY 2")).ok(), "ordinal_position"), json!([1, 2]));
    assert!(!scoped.sql("SELECT emial FROM shop.people").text().contains("email"));
    assert_eq!(each(&scoped.get(PEOPLE).ok()["columns"], "name"), json!(["id", "name", "valid_from", "valid_to"]));
    assert_eq!(scoped.get(&format!("{PEOPLE}/jobs")).ok(), json!([]));
}

#[test]
fn the_rules_of_a_table_do_not_name_it() {
    let scoped = Scoped::start("read = ['shop.*']\nhide = ['*.email']");
    let mut rules = Rules::default();
    rules.key = vec!["id".to_owned()];
    rules.untracked = Some(vec!["email".to_owned(), "seen".to_owned()]);
    scoped.service.warehouse.create("shop.guests", "id bigint, email string, seen date, name string", &rules).unwrap();
    let status = scoped.get("/api/v1/tables/shop.guests").ok();
    assert_eq!(status["rules"]["untracked"], "seen");
    assert!(!status.to_string().contains("email"), "{status}");
}

#[test]
fn advice_leaves_it_out_and_never_sorts_by_it() {
    let (scoped, advice) = (Scoped::start(WRITES_SHOP), format!("{PEOPLE}/advice"));
    let people = scoped.service.elsewhere().table("shop.people").unwrap();
    let mut scan = Scan::default();
    scan.filter = Some(format!("email = '{SECRET}'"));
    for _ in 0..20 {
        ziplake_sql::scan(&people.view().unwrap(), &scan, &mut |_: &RecordBatch| ControlFlow::Continue(())).unwrap();
    }
    assert_eq!(scoped.owner("GET", &advice, "").ok()["sort"], "email");
    for method in ["GET", "POST"] {
        let given = scoped.ask(method, &advice, "").ok();
        assert_eq!(json!([given["sort"], given["applied"]]), json!([null, false]));
        assert!(!given.to_string().contains("email"), "{given}");
    }
    scoped.ask("POST", &format!("{advice}?sort=email"), "").refused(409, "keep the order id");
    assert_eq!(scoped.owner("POST", &advice, "").ok()["applied"], true);
    assert!(!scoped.get(&advice).ok().to_string().contains("email"));
}

#[test]
fn renaming_or_retyping_the_column_does_not_uncover_it() {
    let scoped = Scoped::start(READS_SHOP);
    for (old, new) in [("email", "contact"), ("contact", "address")] {
        scoped.alter_people(|alter| alter.rename = vec![(old.to_owned(), new.to_owned())]);
        await_row(&scoped, |row| row[new].is_string());
        assert_only_hidden(&scoped, "shop.people", new);
    }
    scoped.get(&format!("{IN_CATALOG}/people")).refused(403, "hides columns");

    let scoped = Scoped::start("read = ['*']\nhide = ['shop.people.email', 'shop.people.pin']");
    let mut with_pin = person(3, 7, "cy");
    with_pin["pin"] = json!(4711);
    scoped.push("shop.people", with_pin);
    scoped.alter_people(|alter| {
        alter.rename = vec![("pin".to_owned(), "code".to_owned())];
        alter.retype = vec![("code".to_owned(), "string".to_owned())];
    });
    assert_eq!(scoped.sql("SELECT * FROM shop.people WHERE id = 3").ok(), json!([{"id": 3, "name": "cy"}]));
}

#[test]
fn renaming_the_table_does_not_uncover_it() {
    let scoped = Scoped::start(READS_SHOP);
    for (old, new) in [("people", "clients"), ("clients", "customers")] {
        scoped.service.warehouse.rename_table(&format!("shop.{old}"), &format!("shop.{new}")).unwrap();
        assert_only_hidden(&scoped, &format!("shop.{new}"), "email");
        scoped.sql(&format!("SELECT * FROM shop.{new}__rejects")).refused(403, "hides");
        for part in ["", "__changes", "__rejects"] {
            scoped.get(&format!("{IN_CATALOG}/{new}{part}")).refused(403, "hides columns");
        }
    }
}

#[test]
fn dropping_a_column_neither_uncovers_another_nor_closes_the_table() {
    let scoped = Scoped::start("read = ['*']\nhide = ['shop.people.email', 'shop.people.phone']");
    let mut with_phone = person(1, 7, "anne");
    with_phone["phone"] = json!(SECRET);
    scoped.push("shop.people", with_phone);
    scoped.alter_people(|alter| alter.drop = vec!["email".to_owned()]);
    await_row(&scoped, |row| row.get("email").is_none());
    assert_eq!(scoped.get(&format!("{PEOPLE}/row?key=1")).ok()["name"], "anne");
    assert_eq!(scoped.sql("SELECT * FROM shop.people WHERE id = 1").ok(), json!([{"id": 1, "name": "anne"}]));
}

#[test]
fn a_misspelt_column_closes_its_table_and_no_other() {
    let scoped = Scoped::start("read = ['shop.*']\nhide = ['shop.people.emial']");
    for (method, end, body) in READS.into_iter().chain([("GET", "", ""), ("GET", "/advice", "")]) {
        scoped.ask(method, &format!("{PEOPLE}{end}"), body).refused(403, "shop.people.emial, which is not a column");
    }
    scoped.sql("SELECT name FROM shop.people").refused(403, "which is not a column");
    scoped.get(&format!("{IN_CATALOG}/people")).refused(403, "which is not a column");
    assert_eq!(scoped.sql("SELECT * FROM shop.users").ok(), json!([]));
}

#[test]
fn a_hidden_key_cannot_be_looked_up() {
    let (scoped, logins) = (Scoped::start("read = ['shop.*']\nhide = ['*.email']"), "/api/v1/tables/shop.logins");
    let table = scoped.create("shop.logins", "email string, id bigint, name string", "email");
    scoped.push("shop.logins", person(1, 1, "ann"));
    table.zip().unwrap();
    scoped.push("shop.logins", person(2, 2, "bob"));
    for (method, end, body) in READS.into_iter().filter(|(_, end, _)| !end.starts_with("/changes")) {
        scoped.ask(method, &format!("{logins}{end}"), body).refused(403, "hides the table's key");
    }
    assert_eq!(each(&scoped.get(&format!("{logins}/changes")).ok()["events"], "name"), json!(["ann", "bob"]));
    assert_eq!(scoped.get(logins).ok()["key"], json!([]));
    assert!(!scoped.get(&format!("{logins}/advice")).ok().to_string().contains("email"));
    assert_eq!(scoped.sql("SELECT * FROM shop.logins WHERE id = 1").ok(), json!([{"id": 1, "name": "ann"}]));
    assert_eq!(scoped.sql("SELECT count(*) AS n FROM shop.logins").ok(), json!([{"n": 2}]));
    scoped.sql("SELECT name FROM shop.logins WHERE email = 'guess'").refused(400, "email");
    let keys = scoped.sql("SELECT * FROM information_schema.key_column_usage").ok();
    assert!(!keys.to_string().contains("email"), "{keys}");
}

#[test]
fn a_push_may_write_it_but_not_rename_it() {
    let (scoped, events) = (Scoped::start(WRITES_SHOP), format!("{PEOPLE}/events"));
    let event = lines([person(3, 7, "cy")]);
    assert_eq!(scoped.ask("POST", &events, &event).ok()["events"], 1);
    scoped.ask("POST", &format!("{events}?rename=email=contact"), &event).refused(403, "may not rename");
    assert_only_hidden(&scoped, "shop.people", "email");
}

#[test]
fn the_catalog_keeps_back_every_part_of_its_table() {
    let scoped = Scoped::start(WRITES_SHOP);
    for table in ["people", "people__changes", "people__rejects"] {
        for method in ["GET", "POST", "DELETE"] {
            let commit = r#"{"requirements": [], "updates": []}"#;
            scoped.ask(method, &format!("{IN_CATALOG}/{table}"), commit).refused(403, "hides columns of shop.people");
        }
        let name = |name| json!({"namespace": ["shop"], "name": name});
        let renaming = json!({"source": name(table), "destination": name("open")}).to_string();
        scoped.ask("POST", "/iceberg/v1/tables/rename", &renaming).refused(403, "hides columns");
    }
    scoped.get(&format!("{IN_CATALOG}/users")).ok();
}

#[test]
fn the_causes_of_failures_are_withheld_as_they_may_quote_it() {
    let (scoped, overview) = (Scoped::start(READS_SHOP), "/api/v1/overview");
    let (warehouse, cause) = (&scoped.service.warehouse, format!("cannot read {SECRET}"));
    let behind = [("shop.people".to_owned(), format!("parked: {cause}"))].into();
    let record = SourceRecord { source: "db".to_owned(), behind, ..SourceRecord::default() };
    save_record(warehouse, "shop.db__source", None, &record).unwrap();
    for (name, job, error) in
        [("shop.people", "zip", &cause[..]), ("shop.users", "zip", "the disk is full"), ("db", "source", &cause)]
    {
        warehouse.failures().record(name, job, error, Duration::from_secs(60));
    }
    eventually(|| scoped.owner("GET", overview, "").text().contains(&format!(r#""shop.people","cause":"{cause}""#)));

    let seen = scoped.get(overview).ok();
    let error = |table| {
        let health = seen["tables"].as_array().unwrap().iter().find(|health| health["table"] == table).unwrap();
        health["failure"]["error"].as_str().unwrap()
    };
    assert!(error("shop.people").contains("may not see the cause"));
    assert_eq!(error("shop.users"), "the disk is full");
    assert_eq!(each(&seen["sources"], "state"), json!(["failed"]));
    assert_eq!(each(&seen["sources"][0]["parked"], "table"), json!(["shop.people"]));
    scoped.get(&format!("{IN_CATALOG}/db__source")).refused(403, "hides columns");
}

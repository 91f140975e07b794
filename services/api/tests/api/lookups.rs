use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, RecordBatch, StringArray};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde_json::{Value, json};
use ziplake_engine::{Ingest, Input};

use crate::harness::{Answer, Service, USERS, eventually, lines, upsert};

const ARROW: &str = "application/vnd.apache.arrow.stream";

/// Key 1 is zipped, and its last version is still in the log's tail.
fn service(flags: &[&str]) -> Service {
    let service = Service::quiet(flags);
    service.push([upsert(1, 1, "ann"), upsert(1, 10, "anna"), upsert(i64::MAX, 5, "max")]).ok();
    service.users().zip().unwrap();
    service.push([upsert(1, 20, "anne")]).ok();
    service
}

fn names(rows: &Value) -> Value {
    rows.as_array().unwrap().iter().map(|row| row["name"].clone()).collect()
}

fn stream(columns: &[(&str, ArrayRef)]) -> Vec<u8> {
    let rows = RecordBatch::try_from_iter(columns.iter().cloned()).unwrap();
    let mut writer = StreamWriter::try_new(Vec::new(), &rows.schema()).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

fn arrow_lookup(service: &Service, body: Vec<u8>) -> Answer {
    service.send("POST", &format!("{USERS}/lookup"), |request| request.header("content-type", ARROW).body(body))
}

#[test]
fn a_row_and_a_history() {
    let service = service(&[]);
    let at = |time: &str| service.get(&format!("{USERS}/row?key=1&at={time}"));
    assert_eq!(at("2025-01-09").ok()["name"], "ann");
    assert_eq!(at("2025-01-10%2000:00:00").ok()["name"], "anna");
    assert_eq!(at("2025-01-10T07:00:00+08:00").ok()["name"], "ann");
    at("2024-12-31").refused(404, "NoSuchRowException");
    // Enough to reach the way that warm reads take.
    for _ in 0..100 {
        assert_eq!(service.name(1).unwrap(), "anne");
    }
    assert_eq!(names(&service.get(&format!("{USERS}/history?key=1")).ok()), json!(["ann", "anna", "anne"]));
    assert_eq!(service.get(&format!("{USERS}/history?key=2")).ok(), json!([]));
}

#[test]
fn every_read_can_be_as_known_at_an_earlier_time() {
    let service = service(&[]);
    let feed = |query: &str| service.get(&format!("{USERS}/changes?{query}")).ok();
    let known_at = format!("known_at={}", feed("")["events"][0]["_event_committed"].as_str().unwrap());
    for _ in ["while the later event is pending", "once it is zipped"] {
        // Enough to reach the way that warm reads take.
        for _ in 0..3 {
            assert_eq!(service.get(&format!("{USERS}/row?key=1&{known_at}")).ok()["name"], "anna");
            assert_eq!(service.name(1).unwrap(), "anne");
        }
        assert_eq!(names(&service.get(&format!("{USERS}/history?key=1&{known_at}")).ok()), json!(["ann", "anna"]));
        let found = service.post(&format!("{USERS}/lookup?{known_at}"), r#"[{"key": [1]}]"#).ok();
        assert_eq!(names(&found), json!(["anna"]));
        let page = feed(&known_at);
        assert_eq!(names(&page["events"]), json!(["ann", "anna", "max"]));
        assert_eq!(names(&feed(&format!("after={}", page["next"].as_str().unwrap()))["events"]), json!(["anne"]));
        service.warehouse.table("shop.users").unwrap().zip().unwrap();
    }
    service.get(&format!("{USERS}/row?key=1&known_at=2020-01-01T08:00:00+08:00")).refused(404, "NoSuchRowException");
    service.get(&format!("{USERS}/history?key=1&known_at=noon")).refused(400, "noon");
}

#[test]
fn a_key_of_two_columns_in_a_table_with_a_bare_name() {
    let service = Service::quiet(&[]);
    service.post("/api/v1/tables/stock/events?key=shop,item&at=2025-01-01", "shop,item,count\na b&c,7,3\n").ok();
    assert_eq!(service.get("/api/v1/tables/stock/row?key=a+b%26c&key=7").ok()["count"], 3);
    assert_eq!(service.post("/api/v1/tables/default.stock/lookup", r#"[{"key": ["a b&c", 7]}]"#).ok()[0]["count"], 3);
}

#[test]
fn a_wrong_request_says_what_is_wrong() {
    let service = service(&[]);
    for query in ["", "key=x", "key=1&key=2", "key=1&at=noon"] {
        service.get(&format!("{USERS}/row?{query}")).refused(400, "BadRequestException");
    }
    service.get(&format!("{USERS}/row?key=1&time=2025-01-01")).refused(400, "no parameter \"time\"");
    service.get(&format!("{USERS}/row?key=1&at=2025-01-01&at=2025-01-02")).refused(400, "more than once");
    service.get("/api/v1/tables/shop.nobody/row?key=1").refused(404, "NoSuchTableException");
    service.get("/api/v1/tables/..%2Fx/row?key=1").refused(400, "name");
    service.get("/api/v1/tables/%FF/row?key=1").refused(400, "UTF-8");
    service.get("/api/v2").refused(404, "NoSuchRouteException");
    service.post(&format!("{USERS}/row"), "").refused(405, "POST");
    for body in ["{", r#"[{"key": []}]"#, r#"[{"key": [null]}]"#, r#"[{"key": ["x"]}]"#, r#"[{"key": [1], "t": 1}]"#] {
        service.post(&format!("{USERS}/lookup"), body).refused(400, "BadRequestException");
    }
}

#[test]
fn a_batch_in_json_keeps_its_order_and_every_digit() {
    let service = service(&["--max-batch", "5"]);
    let lookup = |probes: Value| service.post(&format!("{USERS}/lookup"), probes);
    let probes = json!([
        {"key": [1]}, {"key": [2]}, {"key": ["1"], "at": "2025-01-02"}, {"key": [i64::MAX]}, {"key": [i64::MAX - 1]}
    ]);
    let rows = lookup(probes).ok();
    assert_eq!(names(&rows), json!(["anne", null, "ann", "max", null]));
    assert!(rows[1].is_null());
    assert_eq!(lookup(json!([])).ok(), json!([]));
    lookup(Value::Array(vec![json!({"key": [1]}); 6])).refused(413, "--max-batch");
}

#[test]
fn a_batch_in_arrow() {
    let service = service(&["--max-batch", "3"]);
    let ids: ArrayRef = Arc::new(Int32Array::from(vec![1, 2, 1]));
    let times: ArrayRef = Arc::new(StringArray::from(vec![Some("2025-01-15"), None, None]));
    let answer = arrow_lookup(&service, stream(&[("at", times.clone()), ("id", ids.clone())]));
    assert_eq!(answer.headers["content-type"], ARROW, "{}", answer.text());
    let rows = StreamReader::try_new(&answer.body[..], None).unwrap().next().unwrap().unwrap();
    assert_eq!(rows["name"].as_string::<i32>().iter().collect::<Vec<_>>(), [Some("anna"), None, Some("anne")]);

    arrow_lookup(&service, stream(&[("at", times)])).refused(400, "key column id");
    arrow_lookup(&service, stream(&[("id", Arc::new(Int32Array::from(vec![1; 4])))])).refused(413, "--max-batch");
    let whole = stream(&[("id", ids)]);
    arrow_lookup(&service, whole[..whole.len() - 20].to_vec()).refused(400, "Arrow");
    for position in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[position] ^= 0x7f;
        let answer = arrow_lookup(&service, damaged);
        assert!(answer.status < 500, "byte {position}: {}", answer.text());
    }
}

#[test]
fn lookups_follow_another_process() {
    let service = service(&[]);
    let (other, input) = (service.elsewhere(), Input::bytes("more", lines([upsert(2, 21, "bob")])));
    other.ingest("shop.users", &[input], &Ingest::default()).unwrap();
    eventually(|| service.name(2).is_some());
    other.drop_table("shop.users").unwrap();
    eventually(|| service.get(&format!("{USERS}/row?key=1")).text().contains("NoSuchTableException"));
}

#[test]
fn a_lookup_outlives_the_files_of_its_view() {
    let service = service(&[]);
    // An erasure rewrites the files and deletes the old ones at once.
    service.users().erase(&["1"]).unwrap();
    assert_eq!(service.name(i64::MAX).unwrap(), "max");
    eventually(|| service.name(1).is_none());
}

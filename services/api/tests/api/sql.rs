use std::io::Read;
use std::net::TcpStream;

use arrow::ipc::reader::StreamReader;
use serde_json::{Value, json};
use ziplake_api::Tokens;

use crate::harness::{Service, eventually, upsert};

const SQL: &str = "/api/v1/sql";
const ARROW: &str = "application/vnd.apache.arrow.stream";
const ENDLESS: &str = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000)";

/// The connection on which a query has been sent.
fn send(service: &Service, version: &str, accept: &str, query: &str) -> TcpStream {
    let headers = format!("Host: localhost\r\nAccept: {accept}\r\nContent-Length: {}", query.len());
    service.connect(&format!("POST {SQL} HTTP/{version}\r\n{headers}\r\n\r\n{query}"))
}

#[test]
fn a_query_reads_the_present_or_the_times_that_it_is_given() {
    let service = Service::quiet(&[]);
    service.push([upsert(1, 1, "ann"), upsert(1, 5, "anna")]).ok();
    let names = "SELECT name FROM shop.users";
    assert_eq!(service.post(SQL, names).ok(), json!([{"name": "anna"}]));
    assert_eq!(service.post(&format!("{SQL}?at=2025-01-02"), names).ok(), json!([{"name": "ann"}]));
    assert_eq!(service.post(SQL, format!("SET ziplake.at = '2025-01-02'; {names};")).ok(), json!([{"name": "ann"}]));
    assert_eq!(service.post(&format!("{SQL}?known_at=2020-01-01"), names).ok(), json!([]));
    assert_eq!(service.post(SQL, format!("{names} WHERE id = 2")).ok(), json!([]));
    assert_eq!(service.metric(r#"sql_queries_total{protocol="http",outcome="ok"}"#), 5.0);
}

#[test]
fn the_plus_of_an_offset_needs_no_escape() {
    let service = Service::quiet(&[]);
    service.push([upsert(1, 1, "ann"), upsert(1, 5, "anna")]).ok();
    let names = |query: &str| service.post(&format!("{SQL}?{query}"), "SELECT name FROM shop.users").ok();
    assert_eq!(names("at=2025-01-05T07:59:59+08:00"), json!([{"name": "ann"}]));
    assert_eq!(names("at=2025-01-05T08:00:00+08:00"), json!([{"name": "anna"}]));
    assert_eq!(names("known_at=2020-01-01T08:00:00+08:00"), json!([]));
}

#[test]
fn many_rows_come_whole_in_json_and_in_arrow() {
    let service = Service::quiet(&[]);
    for count in [0, 30_000] {
        let query = format!("SELECT value AS n FROM generate_series(1, 30000) WHERE value <= {count} ORDER BY 1");
        assert_eq!(service.post(SQL, &query).ok(), (1..=count).map(|n| json!({"n": n})).collect::<Value>());
        let answer = service.send("POST", SQL, |request| request.header("accept", ARROW).body(query));
        assert_eq!(answer.headers["content-type"], ARROW);
        let batches = StreamReader::try_new(&answer.body[..], None).unwrap();
        assert_eq!(batches.schema().field(0).name(), "n");
        assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), count);
    }
}

#[test]
fn a_reply_can_list_its_columns_even_without_rows() {
    let (service, path) = (Service::quiet(&[]), format!("{SQL}?columns"));
    let query = "SELECT name, id, 1.5::numeric(12, 2) AS price FROM shop.users";
    let columns = [("name", "string"), ("id", "bigint"), ("price", "decimal(12,2)")];
    let columns = columns.map(|(name, spelling)| json!({"name": name, "type": spelling}));
    assert_eq!(service.post(&path, query).ok(), json!({"columns": columns, "rows": []}));
    service.push([upsert(1, 1, "ann")]).ok();
    assert_eq!(service.post(&path, query).ok(), json!({"columns": columns, "rows": service.post(SQL, query).ok()}));
    let many = service.post(&path, "SELECT * FROM generate_series(1, 30000)").ok();
    assert_eq!(many["rows"].as_array().unwrap().len(), 30_000);
}

#[test]
fn a_faulty_request_is_refused_with_its_place() {
    let service = Service::quiet(&[]);
    service.push([upsert(1, 1, "ann")]).ok();
    let answer = service.post(SQL, "SELECT id,\n  nmae FROM shop.users");
    answer.refused(400, "nmae");
    let reply: Value = serde_json::from_slice(&answer.body).unwrap();
    assert_eq!(reply["error"]["position"], json!({"line": 2, "column": 3}));
    service.post(SQL, "SELECT name::int FROM shop.users").refused(400, "ann");
    service.post(SQL, "SELECT * FROM shop.nobody").refused(404, "NoSuchTableException");
    service.post(SQL, "SELECT * FROM 'facts.csv'").refused(403, "no files");
    service.post(SQL, "DELETE FROM shop.users").refused(403, "only reads");
    service.post(SQL, "SELECT 1; SELECT 2").refused(400, "one query");
    service.post(SQL, "SET timezone = 'UTC'").refused(400, "must be a query");
    service.post(SQL, " ").refused(400, "as the body");
    service.post(&format!("{SQL}?at="), "SELECT 1").refused(400, "take a time");
    service.post(&format!("{SQL}?as_of=2025-01-01"), "SELECT 1").refused(400, "as_of");
}

#[test]
fn a_reader_may_query_and_another_site_may_not() {
    let service = Service::start(&["--no-worker"], Tokens::new(None, Some("reader".to_owned())).unwrap());
    service.post(SQL, "SELECT 1").refused(401, "needs a token");
    let answer = service.send("POST", SQL, |request| request.bearer_auth("reader").body("SELECT 1 AS n"));
    assert_eq!(answer.ok(), json!([{"n": 1}]));
    let open = Service::quiet(&[]);
    let answer = open.send("POST", SQL, |request| request.header("origin", "https://example.com").body("SELECT 1"));
    answer.refused(403, "other sites");
}

/// HTTP/1.0 has no chunks by whose absence a client could tell, so the body itself must show it.
#[test]
fn a_late_failure_leaves_a_body_that_cannot_be_read() {
    let service = Service::quiet(&[]);
    let query = "SELECT (CASE WHEN value < 500000 THEN '1' ELSE 'x' END)::int FROM generate_series(1, 500000)";
    let body = |accept| {
        let mut reply = Vec::new();
        send(&service, "1.0", accept, query).read_to_end(&mut reply).unwrap();
        assert!(reply.starts_with(b"HTTP/1.0 200"));
        reply.split_off(reply.windows(4).position(|four| four == b"\r\n\r\n").unwrap() + 4)
    };
    assert!(serde_json::from_slice::<Value>(&body("application/json")).unwrap_err().is_eof());
    assert!(StreamReader::try_new(&body(ARROW)[..], None).unwrap().any(|batch| batch.is_err()));
}

#[test]
fn a_query_ends_when_its_client_leaves_or_its_time_is_up() {
    let service = Service::quiet(&["--max-queries", "1", "--sql-timeout", "1h"]);
    let client = send(&service, "1.1", "*/*", ENDLESS);
    eventually(|| service.metric("sql_active_queries") == 1.0);
    drop(client);
    eventually(|| service.metric(r#"sql_queries_total{protocol="http",outcome="cancelled"}"#) == 1.0);
    assert_eq!(service.post(SQL, "SELECT count(*) AS n FROM shop.users").ok(), json!([{"n": 0}]));
    Service::quiet(&["--sql-timeout", "50ms"]).post(SQL, ENDLESS).refused(504, "50ms");
}

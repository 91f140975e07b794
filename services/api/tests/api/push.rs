use std::io::Write;
use std::sync::Barrier;
use std::thread;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::harness::{Service, USERS, eventually, lines, rest, upsert};

fn debezium(table: &str, op: &str, id: i64, second: i64, name: &str) -> Value {
    let (row, millis) = (json!({"id": id, "name": name}), 1_735_689_600_000 + second * 1000);
    let (before, after) = if op == "d" { (row, Value::Null) } else { (Value::Null, row) };
    let source = json!({"connector": "postgresql", "db": "crm", "schema": "public", "table": table, "ts_ms": millis});
    json!({"before": before, "after": after, "source": source, "op": op, "ts_ms": millis})
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn concurrent_pushes_share_commits_and_a_bad_one_fails_alone() {
    const CLIENTS: i64 = 40;
    let (service, together) = (Service::quiet(&[]), Barrier::new(CLIENTS as usize));
    let commits = || service.warehouse.await_commit(0, std::time::Duration::ZERO);
    let before = commits();
    thread::scope(|scope| {
        for id in 0..CLIENTS {
            let (service, together) = (&service, &together);
            scope.spawn(move || {
                let bad = json!({"id": null, "name": "nobody", "_event_time": "2025-01-01T00:00:00Z"});
                together.wait();
                if id % 10 == 0 {
                    service.push([upsert(id, 1, "spoilt"), bad]).refused(400, "id");
                    assert_eq!(service.name(id), None);
                } else {
                    assert_eq!(service.push([upsert(id, 1, "fine")]).ok()["events"], 1);
                    assert_eq!(service.name(id).unwrap(), "fine");
                }
            });
        }
    });
    assert_eq!(service.users().status().unwrap().events, 36);
    assert!(commits() - before < 36);
}

#[test]
fn what_debezium_servers_sink_sends() {
    let service = Service::quiet(&[]);
    let send = |table: &str, body: Value| {
        let path = format!("/api/v1/tables/{table}/events?format=debezium&key=id");
        // Java's client offers HTTP/2 on every plain connection.
        let upgrade = [("connection", "Upgrade, HTTP2-Settings"), ("upgrade", "h2c"), ("http2-settings", "AAMAAABk")];
        service.send("POST", &path, |request| upgrade.iter().fold(request.json(&body), |r, (k, v)| r.header(*k, *v)))
    };
    assert_eq!(send("shop.users", debezium("users", "c", 1, 0, "ann")).ok()["events"], 1);
    let batch = json!([debezium("users", "c", 2, 1, "bob"), debezium("users", "d", 1, 2, "ann")]);
    assert_eq!(send("shop.users", batch).ok()["events"], 2);
    assert_eq!((service.name(1), service.name(2)), (None, Some("bob".to_owned())));

    // One sink gets all of a connector's topics: every table, heartbeats, and the bounds of transactions.
    for table in ["shop.users", "shop.unborn", "crm.*"] {
        assert_eq!(send(table, json!({"ts_ms": 1_735_689_700_000_i64})).ok()["events"], 0);
        let begin = json!({"status": "BEGIN", "id": "571:53195829", "event_count": null, "data_collections": null});
        assert_eq!(send(table, begin).ok()["events"], 0);
    }
    send("shop.unborn", json!({"op": "c", "after": 7})).refused(400, "BadRequestException");
    let mixed = json!([debezium("leads", "c", 1, 3, "lea"), debezium("deals", "c", 1, 3, "dee")]);
    assert_eq!(send("crm.*", mixed).ok()["events"], 2);
    assert_eq!(service.get("/api/v1/tables/crm.deals/row?key=1").ok()["name"], "dee");
}

#[test]
fn a_message_cannot_name_a_table_outside_the_warehouse() {
    let service = Service::quiet(&[]);
    let before = service.warehouse.tables().unwrap();
    for (target, table) in [("crm.*", "../../out"), ("..%2F..%2Fout.*", "users"), ("crm.%2Fout", "users")] {
        let path = format!("/api/v1/tables/{target}/events?key=id");
        service.post(&path, debezium(table, "c", 1, 0, "ann")).refused(400, "part of a table's name");
    }
    assert_eq!(service.warehouse.tables().unwrap(), before);
}

#[test]
fn the_options_of_ingest_are_parameters() {
    let service = Service::quiet(&[]);
    let push = |query: &str, body: &str| service.post(&format!("{USERS}/events?{query}"), body);
    push("format=csv&delimiter=%3B&at=2025-01-01", "id;name\n1;ann\n2;bob\n").ok();
    push("format=csv&dump&at=2025-01-02", "id,name,city\n2,bob,Oslo\n").ok();
    assert_eq!(service.name(1), None);
    assert_eq!(service.get(&format!("{USERS}/row?key=2")).ok()["city"], "Oslo");

    let pushed = push("format=csv&at=2025-01-03&on-error=quarantine", "id,name\n3,cy\nx,dee\n").ok();
    assert_eq!((&pushed["events"], &pushed["rejected"]), (&json!(1), &json!(1)));
    push("replace=2025-01-03T00:00:00+01:00..2025-01-04T00:00:00+01:00&at=2025-01-03", "id,name\n3,cyd\n").ok();
    assert_eq!(service.name(3).unwrap(), "cyd");
    push("delimiter=%22", "").refused(400, "cannot separate fields");
    push("fromat=csv", "").refused(400, "fromat");
    push("format=xml", "<id/>").refused(400, "xml");
    push("grain=day&at=2025-01-04", "id,name\n4,eve\n").refused(400, "grain");
    service.post("/api/v1/tables/shop.new/events?at=2025-01-01", "id,name\n1,a\n").refused(400, "key");
}

#[test]
fn the_same_bytes_again_are_taken_again() {
    let service = Service::quiet(&[]);
    for name in ["ann", "bob", "ann"] {
        service.post(&format!("{USERS}/events?on-error=quarantine"), upsert(1, 1, name)).ok();
    }
    assert_eq!(service.name(1).unwrap(), "ann");
}

#[test]
fn too_much_pending_waits_for_a_zip() {
    let service = Service::quiet(&["--max-pending", "2"]);
    service.push([upsert(1, 1, "a"), upsert(2, 1, "b")]).ok();
    let answer = service.push([upsert(3, 1, "c")]);
    answer.refused(429, "ziplake maintain shop.users");
    assert_eq!(answer.headers["retry-after"], "1");
    assert_eq!(service.name(3), None);
    service.users().zip().unwrap();
    eventually(|| service.push([upsert(3, 1, "c")]).status == 200);
}

#[test]
fn the_rate_limit_is_each_tables_own() {
    let service = Service::quiet(&["--max-rate", "1"]);
    service.push((0..1000).map(|id| upsert(id, 1, "a"))).ok();
    let answer = service.push([upsert(1, 2, "b")]);
    answer.refused(429, "--max-rate");
    assert!(answer.headers["retry-after"].to_str().unwrap().parse::<u32>().unwrap() > 1);
    service.post("/api/v1/tables/shop.other/events?key=id", upsert(1, 1, "a")).ok();
}

#[test]
fn a_body_is_limited_however_it_comes() {
    let service = Service::quiet(&["--max-body", "1KiB"]);
    let push = |body: Vec<u8>| service.send("POST", &format!("{USERS}/events"), |request| request.body(body));
    let (small, large) = (lines([upsert(1, 1, "ann")]), lines([upsert(2, 1, &"b".repeat(2000))]));
    push(gzip(small.as_bytes())).ok();
    push(zstd::encode_all(small.as_bytes(), 1).unwrap()).ok();
    push(large.clone().into()).refused(413, "--max-body");
    push(gzip(large.as_bytes())).refused(413, "--max-body");
    push(gzip(&gzip(large.as_bytes()))).refused(400, "twice");
    push(gzip(small.as_bytes())[..20].to_vec()).refused(400, "unpacked");

    let head = format!("POST {USERS}/events HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n");
    let chunked = format!("{head}transfer-encoding: chunked\r\n\r\n{:x}\r\n{large}\r\n0\r\n\r\n", large.len());
    assert!(rest(service.connect(&chunked)).starts_with("HTTP/1.1 413"));
    // Before any of the body is sent.
    assert!(rest(service.connect(&format!("{head}content-length: 9999999999\r\n\r\n"))).starts_with("HTTP/1.1 413"));
    assert_eq!((service.name(1).unwrap().as_str(), service.name(2)), ("ann", None));
}

#[test]
fn a_request_that_never_ends_is_given_up() {
    let service = Service::quiet(&["--timeout", "1s"]);
    let head = format!("POST {USERS}/events HTTP/1.1\r\nhost: localhost\r\n");
    let (no_body, no_headers) = (service.connect(&format!("{head}content-length: 9\r\n\r\n")), service.connect(&head));
    assert!(rest(no_body).starts_with("HTTP/1.1 408"));
    assert_eq!(rest(no_headers), "");
}

#[test]
fn a_shutdown_finishes_the_push_under_way() {
    let mut service = Service::quiet(&[]);
    let body = lines([upsert(1, 1, "ann")]);
    let head = format!("POST {USERS}/events HTTP/1.1\r\nhost: localhost\r\nexpect: 100-continue\r\n");
    let mut stream = service.connect(&format!("{head}content-length: {}\r\n\r\n", body.len()));
    // The server asks for the body once the request is under way, and closes idle connections once it is stopping.
    stream.peek(&mut [0]).unwrap();
    let idle = service.connect("GET /healthz HTTP/1.1\r\n\r\n");
    idle.peek(&mut [0]).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| service.stop());
        rest(idle);
        stream.write_all(body.as_bytes()).unwrap();
        assert!(rest(stream).contains("HTTP/1.1 200"));
    });
    service.restart();
    assert_eq!(service.name(1).unwrap(), "ann");
}

#[test]
fn csv_that_curl_has_stripped_of_its_line_breaks_is_refused() {
    let service = Service::quiet(&[]);
    service.push([upsert(1, 1, "ann")]).ok();
    let as_form = |parameters: &str, body: &'static str| {
        let path = format!("{USERS}/events?at=2025-06-01{parameters}");
        service.send("POST", &path, |request| {
            request.header("Content-Type", "application/x-www-form-urlencoded").body(body)
        })
    };
    as_form("&dump", "id,name1,anne2,ben").refused(400, "--data-binary");
    assert_eq!(service.name(1).unwrap(), "ann");
    assert_eq!(as_form("", "id,name\n1,anne\n2,ben").ok()["events"], 2);
    assert_eq!(as_form("", r#"{"id": 3, "name": "cy"}"#).ok()["events"], 1);
}

#[test]
fn the_tables_that_took_their_part_of_a_refused_push_show_it_at_once() {
    let service = Service::quiet(&[]);
    let message = |table: &str, id: Value| json!({"op": "c", "after": {"id": id}, "source": {"db": "db", "table": table, "ts_ms": 1_735_689_600_000_i64}});
    let push = |good: i64, other| {
        service
            .post("/api/v1/tables/db.*/events?key=id", lines([message("good", json!(good)), message("other", other)]))
    };
    push(0, json!(0)).ok();
    for id in 1..20 {
        push(id, json!(null)).refused(400, "The other tables took their events: db.good");
        assert_eq!(service.get(&format!("/api/v1/tables/db.good/row?key={id}")).status, 200);
    }
}

#[test]
fn pushes_to_a_namespace_mask_a_column_in_each_table_that_has_or_gains_it() {
    let service = Service::quiet(&[]);
    let push = |parameters: &str, id: i64, more: Value| {
        let mut event = debezium("people", "c", id, id, "ann");
        event["after"].as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        service.post(&format!("/api/v1/tables/crm.*/events?{parameters}"), event).ok();
    };
    let rules = "key=id&hash-columns=name&exclude-columns=ssn";
    push(rules, 1, json!({}));
    push(rules, 2, json!({"ssn": 7}));
    push("", 3, json!({"ssn": 7}));
    let table = service.warehouse.table("crm.people").unwrap();
    assert!(table.status().unwrap().columns.iter().all(|column| column.name != "ssn"));
    let view = table.view().unwrap();
    let name = |id| {
        let row = view.get(&view.key(&[id]).unwrap(), None).unwrap().unwrap().to_json().unwrap();
        serde_json::from_str::<Value>(&row).unwrap()["name"].as_str().unwrap().to_owned()
    };
    assert!(name("1").len() == 64 && name("1") == name("2") && name("1") == name("3"));
}

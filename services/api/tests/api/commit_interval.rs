//! `--commit-interval`: pushes wait in the log store.

use serde_json::json;
use ziplake_api::{Server, Tokens};
use ziplake_engine::{Config, Engine};

use crate::harness::{Service, USERS, args, eventually, upsert};

const AN_HOUR: [&str; 2] = ["--commit-interval", "1h"];

#[test]
fn a_push_is_seen_by_every_way_of_reading_before_its_commit_and_is_flushed_at_the_end() {
    let mut service = Service::quiet(&AN_HOUR);
    service.push([upsert(1, 1, "Ana")]).ok();
    let commits = service.users().view().unwrap().log_cursor();
    let after = service.get(&format!("{USERS}/changes")).ok()["next"].as_str().unwrap().to_owned();
    assert_eq!(service.push([upsert(1, 2, "Anna"), upsert(2, 2, "Ben")]).ok()["events"], 2);

    assert_eq!(service.name(1).unwrap(), "Anna");
    assert_eq!(service.get(&format!("{USERS}/changes?after={after}")).ok()["events"].as_array().unwrap().len(), 2);
    let count = |from: &str| service.post("/api/v1/sql", format!("SELECT count(*) AS n FROM {from}")).ok();
    assert_eq!(count("shop.users"), json!([{"n": 2}]));
    assert_eq!(count("shop.users__history"), json!([{"n": 3}]));
    assert_eq!(count("shop.users__changes WHERE name LIKE 'A%' AND id = 1"), json!([{"n": 2}]));
    assert_eq!(service.metric("unflushed_events{table=\"shop.users\"}"), 3.0);
    assert_eq!(service.users().view().unwrap().log_cursor(), commits);

    service.stop();
    let view = service.users().view().unwrap();
    assert_eq!((view.log_cursor(), view.unflushed_events(), view.pending_events()), (commits + 1, 0, 3));
}

#[test]
fn a_server_without_a_worker_commits_when_the_interval_has_passed() {
    let service = Service::quiet(&["--commit-interval", "50ms"]);
    for day in 1..=3 {
        service.push([upsert(1, day, "Ana")]).ok();
        eventually(|| service.users().status().unwrap().events == u64::from(day));
    }
}

#[test]
fn a_second_server_follows_the_log_store_of_the_first() {
    let service = Service::quiet(&[]);
    assert_eq!(service.name(1), None);
    let first = Server::start(service.elsewhere(), args(&["--no-worker", AN_HOUR[0], AN_HOUR[1]]), Tokens::default());
    let first = first.unwrap();
    for (day, name) in [(1, "Ana"), (2, "Anna")] {
        let url = format!("http://{}{USERS}/events", first.address());
        service.post_to(&url, upsert(1, day, name)).ok();
        eventually(|| service.name(1).as_deref() == Some(name));
    }
    assert_eq!(service.users().view().unwrap().unflushed_events(), 2);
    first.stop();
}

#[test]
fn a_ziplake_behind_the_rest_catalog_sees_pushes_but_cannot_have_an_interval_of_its_own() {
    let service = Service::quiet(&AN_HOUR);
    service.push([upsert(1, 1, "Ana")]).ok();
    let mut config = Config::default();
    config.catalog = Some(format!("http://{}/iceberg", service.address()));
    let behind = Engine::open(service.folder.path(), &config).unwrap();
    assert_eq!(behind.table("shop.users").unwrap().erase(&["1"]).unwrap().events, 1);
    eventually(|| service.name(1).is_none());

    let refusal = Server::start(behind, args(&AN_HOUR), Tokens::default()).err().unwrap().to_string();
    assert!(refusal.contains("a REST catalog has no place for them"), "{refusal}");
}

#[test]
fn a_table_that_is_refused_pushes_is_flushed_at_once() {
    let service = Service::start(&[AN_HOUR[0], AN_HOUR[1], "--max-pending", "2"], Tokens::default());
    service.push([upsert(1, 1, "Ana"), upsert(2, 1, "Ben")]).ok();
    service.push([upsert(3, 1, "Cy")]).refused(429, "not zipped yet");
    eventually(|| service.push([upsert(3, 1, "Cy")]).status == 200);
}

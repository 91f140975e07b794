use std::path::Path;

use arrow::array::RecordBatch;
use serde_json::json;
use ziplake_api::Tokens;
use ziplake_sql::Scan;

use crate::harness::{Service, USERS, eventually, upsert};

#[test]
fn the_worker_zips_a_push_and_says_so() {
    let service = Service::start(&[], Tokens::default());
    assert_eq!(service.get("/api/v1/tables").ok(), json!([{"table": "shop.users"}]));
    service.push([upsert(1, 1, "ann"), upsert(1, 2, "anna")]).ok();
    let jobs = || service.get(&format!("{USERS}/jobs")).ok();
    eventually(|| jobs().as_array().unwrap().iter().any(|job| job["job"] == "zip" && job["finished"].is_string()));
    let status = service.get(USERS).ok();
    assert_eq!((&status["pending_events"], &status["versions"]), (&json!(0), &json!(2)));
    assert!(service.get("/metrics").text().contains(r#"ziplake_job_duration_seconds_count{job="zip"} 1"#));
}

#[test]
fn metrics_count_what_happened_and_hold_no_keys() {
    let service = Service::quiet(&[]);
    service.push([upsert(1, 1, "ann"), upsert(2, 1, "bob")]).ok();
    assert_eq!((service.name(1).is_some(), service.name(777_777_777_777_777_777)), (true, None));
    let page = service.get("/metrics").text();
    for line in [
        r#"ziplake_http_request_duration_seconds_count{route="/api/v1/tables/{table}/row",status="200"} 1"#,
        r#"ziplake_http_request_duration_seconds_count{route="/api/v1/tables/{table}/row",status="404"} 1"#,
        r#"ziplake_pending_events{table="shop.users"} 2"#,
        "ziplake_pushed_events_total 2",
    ] {
        assert!(page.lines().any(|given| given == line), "{line} is not in {page}");
    }
    for name in ["zip_lag_seconds", "cache_hits_total", "bloom_skips_total"] {
        assert!(page.contains(&format!("\nziplake_{name}")), "{name}");
    }
    assert!(!page.contains("777777777777777777"));
    service.warehouse.drop_table("shop.users").unwrap();
    eventually(|| !service.get("/metrics").text().contains("shop.users"));
}

/// A server whose table has had enough queries by name to be sorted by it.
fn with_advice() -> Service {
    let service = Service::quiet(&[]);
    service.push((0..200).map(|id| upsert(id, 1, &format!("name {id}")))).ok();
    let users = service.users();
    users.zip().unwrap();
    let mut scan = Scan::default();
    scan.filter = Some("name = 'name 7'".to_owned());
    for _ in 0..20 {
        ziplake_sql::scan(&users.view().unwrap(), &scan, &mut |_: &RecordBatch| std::ops::ControlFlow::Continue(()))
            .unwrap();
    }
    service
}

#[test]
fn advice_is_applied_only_by_a_post() {
    let service = with_advice();
    let before = service.warehouse.versions().unwrap();
    let advice = service.get(&format!("{USERS}/advice")).ok();
    assert_eq!((&advice["columns"][0]["column"], &advice["applied"]), (&json!("name"), &json!(false)));
    assert_eq!(service.warehouse.versions().unwrap(), before);
    assert_eq!(service.post(&format!("{USERS}/advice"), "").ok()["applied"], true);
    assert_ne!(service.warehouse.versions().unwrap(), before);
}

#[test]
fn advice_is_applied_only_while_it_is_what_was_shown() {
    let (service, path) = (with_advice(), format!("{USERS}/advice"));
    let orders = || {
        let advice = service.get(&path).ok();
        json!([advice["present"], advice["sort"]])
    };
    service.post(&format!("{path}?sort=zorder(name,id)"), "").refused(409, "it is now the order name");
    assert_eq!(orders(), json!(["id", "name"]));
    assert_eq!(service.post(&format!("{path}?sort=name"), "").ok()["applied"], true);
    assert_eq!(orders(), json!(["name", null]));
    service.post(&format!("{path}?sort=name"), "").refused(409, "to keep the order name");
}

#[test]
fn the_console_may_load_nothing_from_elsewhere() {
    let page = Service::quiet(&[]).get("/");
    assert!(page.text().contains("<title>ziplake</title>"));
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
}

#[test]
fn the_published_description_is_the_servers_and_its_routes_exist() {
    let service = Service::quiet(&[]);
    let served = service.get("/openapi.json").ok();
    for (path, operations) in served["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let answer =
                service.send(&method.to_uppercase(), &path.replace("{table}", "shop.users"), |request| request);
            assert!(matches!(answer.status, 200 | 400 | 401), "{method} {path}: {}", answer.text());
        }
    }
    let (file, text) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference/openapi.json"), format!("{served:#}\n"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&file, &text).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == text,
        "docs/reference/openapi.json is stale; run with UPDATE_DOCS=1"
    );
}

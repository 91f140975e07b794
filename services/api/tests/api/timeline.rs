//! A key's versions, a page at a time.

use chrono::TimeDelta;
use serde_json::{Value, json};
use ziplake_engine::Time;

use crate::harness::{Service, USERS, each, lines, upsert};

fn timeline(service: &Service, parameters: &str) -> Value {
    service.get(&format!("{USERS}/timeline?key=1{parameters}")).ok()
}

fn names(page: &Value) -> Value {
    each(&each(&page["versions"], "row"), "name")
}

fn delete(day: u32) -> Value {
    json!({"id": 1, "_event_op": "delete", "_event_time": format!("2025-01-{day:02}T00:00:00Z")})
}

/// The version of index n is named n, and starts n hours into 2025.
fn with_hourly_versions(count: i64) -> Service {
    let (service, start) = (Service::quiet(&[]), "2025-01-01T00:00:00Z".parse::<Time>().unwrap());
    let event = |hour: i64| json!({"id": 1, "name": hour.to_string(), "_event_time": start + TimeDelta::hours(hour)});
    service.push((0..count).map(event)).ok();
    service
}

#[test]
fn pages_hold_every_version_once_and_each_knows_the_one_before() {
    let service = with_hourly_versions(1234);
    service.users().zip().unwrap();
    let last = timeline(&service, "");
    assert_eq!(json!([last["total"], last["offset"], last["found"]]), json!([1234, 1134, null]));

    let mut rows = Vec::new();
    for offset in [0, 500, 1000] {
        let page = timeline(&service, &format!("&limit=500&offset={offset}"));
        assert_eq!(&page["previous"]["row"], rows.last().unwrap_or(&Value::Null));
        rows.extend_from_slice(each(&page["versions"], "row").as_array().unwrap());
    }
    assert_eq!(Value::from(rows.clone()), service.get(&format!("{USERS}/history?key=1")).ok());
    assert_eq!(names(&timeline(&service, &format!("&offset={}", usize::MAX))), json!([]));

    let index: Vec<(usize, Value)> = serde_json::from_value(last["index"].clone()).unwrap();
    assert_eq!((index.len(), index[0].0, index[999].0), (1000, 0, 1233));
    assert!(index.is_sorted_by(|one, next| one.0 < next.0));
    assert!(index.iter().all(|(place, start)| rows[*place]["valid_from"] == *start));
}

#[test]
fn a_time_finds_its_version_and_the_page_around_it() {
    let service = with_hourly_versions(20);
    for (parameters, found, page) in [
        ("&limit=3&at=2025-01-01T10:00:00Z", json!(10), json!(["9", "10", "11"])),
        ("&limit=1&at=2025-01-01T10:59:59Z", json!(10), json!(["10"])),
        ("&limit=1&at=2025-01-01T18:00:00+08:00", json!(10), json!(["10"])),
        ("&limit=3&at=2025-01-01", json!(0), json!(["0", "1", "2"])),
        ("&limit=3&at=2024-01-01", Value::Null, json!(["0", "1", "2"])),
        ("&limit=3&at=2030-01-01", json!(19), json!(["17", "18", "19"])),
    ] {
        let given = timeline(&service, parameters);
        assert_eq!((&given["found"], names(&given)), (&found, page), "{parameters}");
    }
}

#[test]
fn late_events_and_deletes_are_marked_before_and_after_a_zip() {
    let mut service = Service::quiet(&[]);
    // Events of one commit are never late for each other.
    service.push([upsert(1, 10, "second"), upsert(1, 1, "first"), delete(12), upsert(1, 20, "back")]).ok();
    service.push([upsert(1, 5, "late"), delete(7), upsert(2, 30, "another")]).ok();
    service.push([upsert(1, 1, "first"), delete(25)]).ok();
    let page = timeline(&service, "");
    let marks = |mark| each(&page["versions"], mark);
    assert_eq!(names(&page), json!(["first", "late", "second", "back"]));
    assert_eq!(marks("late"), json!([false, true, false, false]));
    assert_eq!(marks("deleted"), json!([false, true, true, true]));
    assert_eq!(marks("deleted_late"), json!([false, true, false, false]));
    let committed: Vec<Time> = serde_json::from_value(marks("committed")).unwrap();
    assert!(committed[0] == committed[2] && committed[0] < committed[1], "{committed:?}");

    let in_a_gap = timeline(&service, "&limit=1&at=2025-01-15");
    assert_eq!((&in_a_gap["found"], names(&in_a_gap)), (&Value::Null, json!(["second"])));
    let then = timeline(&service, &format!("&known_at={}", marks("committed")[0].as_str().unwrap()));
    assert_eq!(names(&then), json!(["first", "second", "back"]));
    assert_eq!(each(&then["versions"], "deleted"), json!([false, true, false]));

    service.users().zip().unwrap();
    service.restart();
    assert_eq!(timeline(&service, ""), page);
}

#[test]
fn the_rules_of_a_table_shape_its_versions() {
    let service = Service::quiet(&[]);
    let versions_under = |table: &str, rules: &str| {
        let later = json!({"id": 1, "name": "anna", "_event_time": "2025-03-10T20:00:00Z"});
        let gone = json!({"id": 1, "_event_op": "delete", "_event_time": "2025-04-05T00:00:00Z"});
        let path = format!("/api/v1/tables/shop.{table}");
        service.post(&format!("{path}/events?key=id&{rules}"), lines([upsert(1, 1, "ann"), later, gone])).ok();
        service.elsewhere().table(&format!("shop.{table}")).unwrap().zip().unwrap();
        let versions = service.get(&format!("{path}/timeline?key=1")).ok()["versions"].take();
        assert!(each(&versions, "committed").as_array().unwrap().iter().all(Value::is_string), "{versions}");
        versions
    };
    let daily = versions_under("daily", "grain=day&timezone=Asia/Shanghai");
    assert_eq!(each(&each(&daily, "row"), "valid_from"), json!(["2025-01-01", "2025-03-11"]));
    assert_eq!(each(&daily, "deleted"), json!([false, true]));
    assert_eq!(each(&versions_under("rolled", "rollover=monthly"), "deleted"), json!([false, true]));
    let flagged = versions_under("flagged", "on-delete=flag");
    assert_eq!(each(&each(&flagged, "row"), "is_deleted"), json!([false, false, true]));
    assert_eq!(each(&flagged, "deleted"), json!([false, false, false]));
}

#[test]
fn an_unknown_key_has_no_versions_and_a_faulty_request_is_refused() {
    let service = Service::quiet(&[]);
    let empty = json!({"total": 0, "offset": 0, "found": null, "previous": null, "versions": [], "index": []});
    assert_eq!(timeline(&service, "&at=2025-01-01"), empty);
    for (parameters, words) in [
        ("key=1&limit=0", "from 1 to 1000"),
        ("key=1&limit=1001", "from 1 to 1000"),
        ("key=1&offset=-1", "offset"),
        ("key=1&at=soon", "soon"),
        ("key=1&offset=0&at=2025-01-01", "offset or at"),
        ("key=1&page=2", "page"),
        ("key=ann", "ann"),
        ("", "key"),
    ] {
        service.get(&format!("{USERS}/timeline?{parameters}")).refused(400, words);
    }
    service.get("/api/v1/tables/shop.nobody/timeline?key=1").refused(404, "NoSuchTableException");
}

use std::path::Path;
use std::thread;

use serde_json::{Value, json};
use ziplake_lake::Table;

use crate::harness::{Answer, Service, upsert};

const NAMESPACES: &str = "/iceberg/v1/namespaces";
const TABLES: &str = "/iceberg/v1/namespaces/shop/tables";

fn creation(name: &str) -> Value {
    let fields = json!([
        {"id": 7, "name": "id", "type": "long", "required": true},
        {"id": 9, "name": "day", "type": "date", "required": false},
    ]);
    let spec = json!({"fields": [{"source-id": 9, "name": "month", "transform": "month"}]});
    json!({"name": name, "schema": {"type": "struct", "fields": fields}, "partition-spec": spec})
}

fn commit(service: &Service, table: &str, requirements: Value, updates: Value) -> Answer {
    service.post(&format!("{TABLES}/{table}"), json!({"requirements": requirements, "updates": updates}))
}

fn set(name: &str, value: &str) -> Value {
    json!({"action": "set-properties", "updates": {name: value}})
}

fn snapshot(sequence: i64, list: &str) -> Value {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    json!({"action": "add-snapshot", "snapshot": {
        "snapshot-id": 100 + sequence, "sequence-number": sequence, "timestamp-ms": now, "manifest-list": list,
        "summary": {"operation": "append"},
    }})
}

fn rename(service: &Service, from: &str, namespace: &str, to: &str) -> Answer {
    let (source, destination) =
        (json!({"namespace": ["shop"], "name": from}), json!({"namespace": [namespace], "name": to}));
    service.post("/iceberg/v1/tables/rename", json!({"source": source, "destination": destination}))
}

fn bare(service: &Service, method: &str, path: &str) -> Answer {
    service.send(method, path, |request| request)
}

fn location(loaded: &Value) -> String {
    loaded["metadata"]["location"].as_str().unwrap().to_owned()
}

fn exists(location: &str) -> bool {
    Path::new(location.strip_prefix("file://").unwrap()).exists()
}

#[test]
fn every_listed_endpoint_is_there() {
    let service = Service::quiet(&[]);
    for endpoint in service.get("/iceberg/v1/config?warehouse=any").ok()["endpoints"].as_array().unwrap() {
        let (method, path) = endpoint.as_str().unwrap().split_once(' ').unwrap();
        let path = path.replace("/{prefix}", "").replace("{namespace}", "shop").replace("{table}", "users");
        let answer = bare(&service, method, &format!("/iceberg{path}"));
        assert!(matches!(answer.status, 200 | 204 | 400 | 409), "{endpoint}: {}", answer.text());
    }
}

#[test]
fn the_life_of_a_namespace() {
    let (service, crm) = (Service::quiet(&[]), format!("{NAMESPACES}/crm"));
    let create = json!({"namespace": ["crm"], "properties": {"owner": "ann", "old": "1"}});
    assert_eq!(service.post(NAMESPACES, &create).ok(), create);
    service.post(NAMESPACES, &create).refused(409, "AlreadyExistsException");
    service.post(NAMESPACES, json!({"namespace": ["a", "b"]})).refused(406, "one level");
    service.post(NAMESPACES, json!({"namespace": [".."]})).refused(400, "name");
    assert_eq!(service.get(NAMESPACES).ok()["namespaces"], json!([["crm"], ["shop"]]));
    assert_eq!(service.get(&format!("{NAMESPACES}?parent=crm")).ok()["namespaces"], json!([]));

    let update = |body: Value| service.post(&format!("{crm}/properties"), body);
    let changed = update(json!({"removals": ["old", "none"], "updates": {"owner": "bob"}})).ok();
    assert_eq!(changed, json!({"updated": ["owner"], "removed": ["old"], "missing": ["none"]}));
    update(json!({"removals": ["a"], "updates": {"a": "1"}})).refused(422, "UnprocessableEntityException");
    assert_eq!(service.get(&crm).ok()["properties"], json!({"owner": "bob"}));

    bare(&service, "DELETE", &format!("{NAMESPACES}/shop")).refused(409, "NamespaceNotEmptyException");
    assert_eq!(["HEAD", "DELETE", "HEAD"].map(|method| bare(&service, method, &crm).status), [204, 204, 404]);
    for path in [crm.clone(), format!("{crm}/tables"), format!("{NAMESPACES}?parent=crm")] {
        service.get(&path).refused(404, "NoSuchNamespaceException");
    }
}

#[test]
fn the_life_of_a_table() {
    let service = Service::quiet(&[]);
    let created = service.post(TABLES, creation("facts")).ok();
    assert_eq!(created["metadata"]["partition-specs"][0]["fields"][0]["source-id"], 2);
    assert_eq!(service.get(&format!("{TABLES}/facts")).ok(), created);
    service.post(TABLES, creation("facts")).refused(409, "AlreadyExistsException");
    service.post(&format!("{NAMESPACES}/none/tables"), creation("facts")).refused(404, "NoSuchNamespaceException");
    service.get(&format!("{NAMESPACES}/shop%1Ffacts/tables/snapshots")).refused(404, "NoSuchTableException");

    rename(&service, "facts", "shop", "users").refused(409, "AlreadyExistsException");
    rename(&service, "facts", "none", "old").refused(404, "NoSuchNamespaceException");
    rename(&service, "none", "shop", "old").refused(404, "NoSuchTableException");
    assert_eq!(rename(&service, "facts", "shop", "old").status, 204);
    let successor = service.post(TABLES, creation("facts")).ok();
    let listed = service.get(TABLES).ok();
    let names: Vec<_> = listed["identifiers"].as_array().unwrap().iter().map(|table| &table["name"]).collect();
    assert_eq!(names, ["facts", "old", "users", "users__changes"]);

    assert_eq!(bare(&service, "DELETE", &format!("{TABLES}/old?purgeRequested=True")).status, 204);
    assert_eq!(bare(&service, "DELETE", &format!("{TABLES}/facts")).status, 204);
    assert_eq!((exists(&location(&created)), exists(&location(&successor))), (false, true));
    assert_eq!(bare(&service, "HEAD", &format!("{TABLES}/facts")).status, 404);
    bare(&service, "DELETE", &format!("{TABLES}/facts")).refused(404, "NoSuchTableException");
}

#[test]
fn a_staged_table_exists_from_its_commit() {
    let service = Service::quiet(&[]);
    let mut request = creation("facts");
    request["stage-create"] = true.into();
    request["properties"] = json!({"format-version": "1"});
    let staged = service.post(TABLES, request).ok();
    assert_eq!((staged.get("metadata-location"), service.get(&format!("{TABLES}/facts")).status), (None, 404));

    let metadata = &staged["metadata"];
    let updates = json!([
        {"action": "assign-uuid", "uuid": metadata["table-uuid"]},
        {"action": "upgrade-format-version", "format-version": 1},
        {"action": "add-schema", "schema": metadata["schemas"][0]},
        {"action": "set-current-schema", "schema-id": -1},
        {"action": "add-spec", "spec": metadata["partition-specs"][0]},
        {"action": "set-default-spec", "spec-id": -1},
        {"action": "add-sort-order", "sort-order": metadata["sort-orders"][0]},
        {"action": "set-default-sort-order", "sort-order-id": -1},
        {"action": "set-location", "location": metadata["location"]},
        set("owner", "ann"),
    ]);
    let finish = || commit(&service, "facts", json!([{"type": "assert-create"}]), updates.clone());
    let committed = finish().ok();
    for field in ["table-uuid", "format-version", "location", "schemas", "partition-specs", "sort-orders"] {
        assert_eq!(committed["metadata"][field], metadata[field], "{field}");
    }
    assert_eq!(service.get(&format!("{TABLES}/facts")).ok()["metadata"]["properties"]["owner"], "ann");
    finish().refused(409, "CommitFailedException");
}

#[test]
fn of_racing_commits_only_those_whose_requirements_hold_are_made() {
    let service = Service::quiet(&[]);
    let folder = location(&service.post(TABLES, creation("facts")).ok());
    let first = |writer: i64| {
        let main =
            json!({"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 100 + writer});
        let empty = json!([{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": null}]);
        commit(&service, "facts", json!([]), json!([set(&format!("writer-{writer}"), "here")])).ok();
        commit(&service, "facts", empty, json!([snapshot(writer, &format!("{folder}/metadata/list.avro")), main]))
            .status
    };
    let mut statuses = thread::scope(|scope| {
        [1, 2, 3, 4].map(|writer| scope.spawn(move || first(writer))).map(|thread| thread.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 409, 409, 409]);
    let metadata = &service.get(&format!("{TABLES}/facts")).ok()["metadata"];
    assert_eq!(metadata["properties"].as_object().unwrap().len(), 4);

    commit(&service, "facts", json!([]), json!([snapshot(0, &format!("{folder}/l.avro"))])).refused(409, "sequence");
    commit(&service, "facts", json!([]), json!([{"action": "levitate"}])).refused(400, "levitate");
    commit(&service, "facts", json!([{"type": "assert-luck"}]), json!([])).refused(400, "assert-luck");
    commit(&service, "none", json!([]), json!([])).refused(404, "NoSuchTableException");
}

#[test]
fn no_path_leads_out_of_a_tables_folder() {
    let (service, elsewhere) = (Service::quiet(&[]), tempfile::tempdir().unwrap());
    let created = service.post(TABLES, creation("facts")).ok();
    let (own, neighbour) = (location(&created), location(&service.get(&format!("{TABLES}/users")).ok()));
    for path in [elsewhere.path().display().to_string(), format!("{own}/../users"), format!("{own}x"), neighbour] {
        let file = json!({
            "snapshot-id": 1, "statistics-path": path, "file-size-in-bytes": 1, "file-footer-size-in-bytes": 1,
            "blob-metadata": [],
        });
        for update in [
            json!({"action": "set-location", "location": path}),
            json!({"action": "set-statistics", "statistics": file}),
            json!({"action": "set-partition-statistics", "partition-statistics": file}),
            snapshot(1, &format!("{path}/list.avro")),
            set("write.data.path", &path),
            set("write.metadata.path", &path),
        ] {
            commit(&service, "facts", json!([]), json!([update])).refused(400, "file://");
        }
        for (field, value) in [("location", json!(path)), ("properties", json!({"write.data.path": path}))] {
            let mut request = creation("other");
            request[field] = value;
            service.post(TABLES, request).refused(400, "BadRequestException");
        }
    }
    service.post(TABLES, creation("../other")).refused(400, "name");
    assert_eq!(service.get(&format!("{TABLES}/facts")).ok(), created);
    assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0);
    commit(&service, "facts", json!([]), json!([set("write.data.path", &format!("{own}/rows/"))])).ok();
}

#[test]
fn a_purge_spares_a_folder_that_another_table_uses() {
    let service = Service::quiet(&[]);
    let (folder, lake) = (location(&service.post(TABLES, creation("facts")).ok()), service.warehouse.lake());
    let twin = Table { name: "shop.twin".parse().unwrap(), ..lake.load(&"shop.facts".parse().unwrap()).unwrap() };
    assert!(lake.catalog.register(&mut [twin]).unwrap());
    bare(&service, "DELETE", &format!("{TABLES}/facts?purgeRequested=true")).refused(400, "shop.twin");
    assert!(exists(&folder));
}

#[test]
fn a_zipper_table_cannot_be_broken_in_half() {
    let service = Service::quiet(&[]);
    service.push([upsert(1, 1, "ann")]).ok();
    for half in ["users", "users__changes"] {
        let loaded = service.get(&format!("{TABLES}/{half}")).ok();
        bare(&service, "DELETE", &format!("{TABLES}/{half}")).refused(400, "ziplake drop shop.users");
        rename(&service, half, "shop", "people").refused(406, "zipper");
        for (update, words) in [
            (json!({"action": "add-schema", "schema": creation("")["schema"]}), "ziplake alter"),
            (json!({"action": "remove-properties", "removals": ["ziplake.key"]}), "ziplake alter"),
            (set("ziplake.key", "name"), "ziplake alter"),
            (json!({"action": "upgrade-format-version", "format-version": 3}), "format"),
            (snapshot(9, &format!("{}/metadata/missing.avro", location(&loaded))), "could not read"),
        ] {
            commit(&service, half, json!([]), json!([update])).refused(400, words);
        }
        commit(&service, half, json!([]), json!([set("comment", "ours")])).ok();
    }
    service.post(TABLES, creation("facts__changes")).refused(400, "zipper");
    assert_eq!((service.name(1).unwrap().as_str(), service.users().verify().unwrap().len()), ("ann", 0));
}

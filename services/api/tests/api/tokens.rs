//! Tokens for some tables: their declaration, and which routes and tables they open.

use serde_json::{Value, json};
use ziplake_api::{Server, Tokens};
use ziplake_engine::Engine;

use crate::harness::{Service, args, config_file, each, eventually, lines, upsert};
use crate::scoped::{ANALYST, DECLARATION, PEOPLE, READS_SHOP, SECRET, Scoped, WRITES_SHOP, person};

const NAMESPACES: &str = "/iceberg/v1/namespaces";
const RENAME: &str = "/iceberg/v1/tables/rename";

/// The methods and paths of the published description that name a table, so that a new route is tested too.
fn routes_of_a_table(scoped: &Scoped) -> Vec<(String, String)> {
    let (described, mut routes) = (scoped.get("/openapi.json").ok(), Vec::new());
    for (path, operations) in described["paths"].as_object().unwrap().iter().filter(|(path, _)| path.contains('{')) {
        routes.extend(operations.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone())));
    }
    assert!(routes.len() >= 10, "{routes:?}");
    routes
}

fn plain_table(name: &str) -> String {
    let fields = json!([{"id": 1, "name": "id", "type": "long", "required": true}]);
    json!({"name": name, "schema": {"type": "struct", "fields": fields}}).to_string()
}

fn renaming(from: &str, to: &str) -> String {
    let identifier = |name: &str| {
        let (namespace, table) = name.split_once('.').unwrap();
        json!({"namespace": [namespace], "name": table})
    };
    json!({"source": identifier(from), "destination": identifier(to)}).to_string()
}

#[test]
fn a_session_names_its_token_and_what_that_may_do() {
    let rights = |session: Value| json!([session["token"], session["read"], session["write"], session["hide"]]);
    let (scoped, path) = (Scoped::start(READS_SHOP), "/api/v1/session");
    assert_eq!(rights(scoped.get(path).ok()), json!(["analyst", ["shop.*"], [], ["shop.people.email"]]));
    assert_eq!(rights(scoped.owner("GET", path, "").ok()), json!(["ZIPLAKE_TOKEN", ["*"], ["*"], []]));
    assert!(!scoped.get(path).text().contains(ANALYST));
    scoped.service.get(path).refused(401, "needs a token");

    let open = Service::quiet(&[]).get(path).ok();
    assert!(open["now"].as_str().unwrap().parse::<ziplake_engine::Time>().is_ok());
    assert_eq!(open["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(rights(open), json!([null, ["*"], ["*"], []]));
}

#[test]
fn a_declared_token_alone_closes_the_server_to_others() {
    let file = config_file(&format!("{DECLARATION}read = ['*']"));
    let service = Service::quiet(&["--config", file.path().to_str().unwrap()]);
    service.get("/api/v1/tables").refused(401, "needs a token");
    assert_eq!(service.send("GET", "/metrics", |request| request.bearer_auth(ANALYST)).status, 200);
    let grant = service.send("POST", "/api/v1/token", |request| request.basic_auth("debezium", Some(ANALYST)));
    assert_eq!(grant.ok()["access_token"], ANALYST);
}

#[test]
fn a_faulty_declaration_says_what_is_wrong_and_quotes_no_secret() {
    let folder = tempfile::tempdir().unwrap();
    let warehouse = Engine::open(folder.path(), &ziplake_engine::Config::default()).unwrap();
    let with_rights = |rights: &str| format!("{DECLARATION}{rights}");
    let with_secret = |secret: &str| format!("[tokens.analyst]\nsecret = {secret}\nread = ['*']");
    for (text, words) in [
        (with_rights(""), "the token analyst: it needs tables to read or write"),
        (with_rights("read = ['users']"), r#""users" names no namespace"#),
        (with_rights("write = ['shop*']"), r#""shop*" names no namespace"#),
        (with_rights("read = ['*']\nhide = ['email']"), r#""email" names no column"#),
        (with_rights("read = ['*']\nhide = ['users.email']"), r#""users.email" names no column"#),
        (with_rights("read = ['*']\nhidden = ['shop.users.email']"), ":4: unknown field `hidden`"),
        (with_rights("read = 'shop.*'"), ":3: expected a list, not text"),
        (with_rights("read = ['*']\n") + &with_rights("read = ['*']").replace("analyst", "bi"), "analyst and bi are"),
        (with_secret(&format!("'{SECRET}'")), ":2: a secret is given by its environment variable"),
        (with_secret("{ env = 'ZIPLAKE_NEVER_SET' }"), "ZIPLAKE_NEVER_SET is not set"),
        (with_secret("{ env = 'CARGO_PKG_DESCRIPTION' }"), "analyst must be printable ASCII, without spaces"),
        (with_secret("{ env = 'CARGO_PKG_VERSION_PRE' }"), "analyst must be printable ASCII"),
        ("[tokens.analyst]\nread = ['*']".to_owned(), ":1: a secret is given by its environment variable"),
        ("[token.analyst]\nread = ['*']".to_owned(), "unknown field `token`"),
    ] {
        let file = config_file(&text);
        let flags = args(&["--no-worker", "--config", file.path().to_str().unwrap()]);
        let refusal = Server::start(warehouse.clone(), flags, Tokens::default()).err().unwrap().to_string();
        assert!(refusal.contains(words), "{text}: {refusal}");
        assert!(!refusal.contains(SECRET) && !refusal.contains(ANALYST), "{refusal}");
    }
}

#[test]
fn every_route_refuses_another_table_whether_it_exists_or_not() {
    let scoped = Scoped::start(WRITES_SHOP);
    for (method, path) in routes_of_a_table(&scoped) {
        for table in ["hr.pay", "hr%2Epay", "hr.pay__changes", "hr.nobody", "hr.*", "pay", "shops.users"] {
            scoped.ask(&method, &path.replace("{table}", table), "").refused(403, "this token may not");
        }
    }
    scoped.get("/metrics").refused(403, "reads everything");
}

#[test]
fn lists_have_only_the_tables_that_a_token_may_read() {
    let scoped = Scoped::start("read = ['shop.*']\nwrite = ['shop.users', 'hr.pay']");
    assert_eq!(each(&scoped.get("/api/v1/tables").ok(), "table"), json!(["shop.people", "shop.users"]));
    let tables = |path| scoped.get(path).ok()["tables"].take();
    eventually(|| scoped.owner("GET", "/api/v1/overview", "").text().contains("hr.pay"));
    assert_eq!(each(&tables("/api/v1/overview"), "table"), json!(["shop.people", "shop.users"]));
    assert_eq!(each(&tables("/api/v1/overview"), "may_write"), json!([false, true]));
    assert_eq!(tables("/api/v1/overview?table=hr.pay"), json!([]));
}

#[test]
fn sql_knows_only_the_tables_that_a_token_may_read() {
    let scoped = Scoped::start(READS_SHOP);
    // What the owner's queries leave in memory must not serve another token.
    assert!(scoped.owner("POST", "/api/v1/sql", "SELECT * FROM hr.pay").text().contains(SECRET));
    for table in ["hr.pay", "HR.PAY", "pay", "hr.pay__history", "hr.pay__changes", "hr.pay__rejects"] {
        scoped.sql(&format!("SELECT * FROM {table}")).refused(404, "there is no table");
        scoped.sql(&format!("DESCRIBE {table}")).refused(404, "there is no table");
    }
    scoped.sql("SELECT * FROM hr.pay FOR SYSTEM_TIME AS OF '2025-02-01'").refused(404, "there is no table");
    for query in [
        "SHOW TABLES",
        "SELECT * FROM information_schema.tables",
        "SELECT table_name FROM information_schema.columns",
        "SELECT relname FROM pg_catalog.pg_class",
    ] {
        let listed = scoped.sql(query).ok().to_string();
        assert!(listed.contains("people") && !listed.contains("pay"), "{query}: {listed}");
    }
    assert_eq!(scoped.sql("SELECT nspname FROM pg_catalog.pg_namespace WHERE nspname = 'hr'").ok(), json!([]));
}

#[test]
fn a_token_writes_only_its_own_tables() {
    let scoped = Scoped::start("read = ['shop.*']\nwrite = ['shop.users']");
    let event = lines([upsert(1, 1, "ann")]);
    assert_eq!(scoped.ask("POST", "/api/v1/tables/shop.users/events", &event).ok()["events"], 1);
    scoped.ask("POST", "/api/v1/tables/shop.users/advice", "").ok();
    let before = scoped.service.warehouse.versions().unwrap();
    for path in ["shop.people/events", "shop.people/advice", "shop.new/events?key=id", "shop.*/events"] {
        scoped.ask("POST", &format!("/api/v1/tables/{path}"), &event).refused(403, "may not write");
    }
    assert_eq!(scoped.service.warehouse.versions().unwrap(), before);
    Scoped::start(READS_SHOP).ask("POST", &format!("{PEOPLE}/events"), &event).refused(403, "may only read");
}

#[test]
fn a_token_may_write_what_it_cannot_read() {
    let scoped = Scoped::start("write = ['shop.*']");
    assert_eq!(scoped.ask("POST", &format!("{PEOPLE}/events"), &lines([person(3, 7, "cy")])).ok()["events"], 1);
    assert_eq!(scoped.owner("GET", &format!("{PEOPLE}/row?key=3"), "").ok()["name"], "cy");
    scoped.ask("POST", "/api/v1/tables/shop.new/events?key=id", &lines([upsert(1, 1, "ann")])).ok();

    for (method, path) in routes_of_a_table(&scoped).iter().filter(|(_, path)| !path.ends_with("/events")) {
        scoped.ask(method, &path.replace("{table}", "shop.people"), "").refused(403, "may not read shop.people");
    }
    assert_eq!(scoped.get("/api/v1/tables").ok(), json!([]));
    scoped.sql("SELECT * FROM shop.people").refused(404, "there is no table");
    // The reply to a commit is the table's metadata.
    for method in ["GET", "POST", "DELETE"] {
        let commit = r#"{"requirements": [], "updates": []}"#;
        scoped.ask(method, &format!("{NAMESPACES}/shop/tables/people"), commit).refused(403, "may not read");
    }
}

#[test]
fn the_catalog_shows_only_the_tables_that_a_token_may_read() {
    let scoped = Scoped::start("read = ['shop.users']");
    scoped.get("/iceberg/v1/config").ok();
    assert_eq!(scoped.get(NAMESPACES).ok()["namespaces"], json!([["shop"]]));
    scoped.get(&format!("{NAMESPACES}/shop")).ok();
    let listed = scoped.get(&format!("{NAMESPACES}/shop/tables")).ok();
    assert_eq!(each(&listed["identifiers"], "name"), json!(["users", "users__changes"]));
    for table in ["users", "users__changes"] {
        scoped.get(&format!("{NAMESPACES}/shop/tables/{table}")).ok();
    }
    for path in [
        "?parent=hr",
        "/hr",
        "/nowhere",
        "/hr/tables",
        "/hr/tables/pay",
        "/shop/tables/nobody",
        "/shop/tables/people",
        "/shop/tables/people__changes",
        "/shop/tables/people__rejects",
    ] {
        scoped.get(&format!("{NAMESPACES}{path}")).refused(403, "may not read");
    }
    assert_eq!(scoped.ask("HEAD", &format!("{NAMESPACES}/hr/tables/pay"), "").status, 403);
}

#[test]
fn the_catalog_changes_only_the_tables_that_a_token_may_write() {
    let scoped = Scoped::start("read = ['shop.*', 'hr.*']\nwrite = ['shop.*']");
    scoped.ask("POST", &format!("{NAMESPACES}/shop/tables"), &plain_table("notes")).ok();
    scoped.owner("POST", &format!("{NAMESPACES}/hr/tables"), &plain_table("notes")).ok();
    for (method, path, body) in [
        ("POST", NAMESPACES.to_owned(), r#"{"namespace": ["crm"]}"#.to_owned()),
        ("POST", format!("{NAMESPACES}/hr/properties"), "{}".to_owned()),
        ("DELETE", format!("{NAMESPACES}/hr"), String::new()),
        ("POST", format!("{NAMESPACES}/hr/tables"), plain_table("more")),
        ("POST", format!("{NAMESPACES}/hr/tables/notes"), r#"{"requirements": [], "updates": []}"#.to_owned()),
        ("DELETE", format!("{NAMESPACES}/hr/tables/notes"), String::new()),
        ("POST", RENAME.to_owned(), renaming("hr.notes", "shop.taken")),
        ("POST", RENAME.to_owned(), renaming("shop.notes", "hr.given")),
    ] {
        scoped.ask(method, &path, &body).refused(403, "may not write");
    }
    assert_eq!(scoped.ask("POST", RENAME, &renaming("shop.notes", "shop.memos")).status, 204);
    assert_eq!(scoped.ask("DELETE", &format!("{NAMESPACES}/shop/tables/memos"), "").status, 204);
}

//! The overview, readiness, and the metrics that alerts rest on.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use ziplake_api::Tokens;
use ziplake_engine::source::{SourceRecord, save_record};
use ziplake_engine::{Rules, Time};
use ziplake_worker::{Options, Worker};

use crate::harness::{Service, USERS, config_file, each, eventually, lines, upsert};
use crate::scoped::{ANALYST, DECLARATION, OWNER};

const OVERVIEW: &str = "/api/v1/overview";
const PAUSE: Duration = Duration::from_secs(60);

/// The first overview of which something holds. On a slow machine, a reading serves several requests.
#[track_caller]
fn overview_when(service: &Service, holds: impl Fn(&Value) -> bool) -> Value {
    let mut overview = Value::Null;
    eventually(|| {
        let answer = service.send("GET", OVERVIEW, |request| request.bearer_auth(OWNER));
        answer.status != 503 && {
            overview = answer.ok();
            holds(&overview)
        }
    });
    overview
}

#[track_caller]
fn time(value: &Value) -> Time {
    value.as_str().unwrap().parse().unwrap()
}

fn create(service: &Service, table: &str) {
    let mut rules = Rules::default();
    rules.key = vec!["id".to_owned()];
    service.warehouse.create(table, "id bigint, name string", &rules).unwrap();
}

fn files_in(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { files_in(&path, ending) } else { vec![path] });
    all.filter(|path| path.to_str().unwrap().ends_with(ending)).collect()
}

/// Makes files lost, and returns what brings them back.
fn lose(files: Vec<PathBuf>) -> impl FnOnce() {
    assert!(!files.is_empty());
    files.iter().for_each(|file| fs::rename(file, file.with_extension("lost")).unwrap());
    move || files.iter().for_each(|file| fs::rename(file.with_extension("lost"), file).unwrap())
}

#[test]
fn the_worst_table_comes_first() {
    let service = Service::quiet(&[]);
    for table in ["shop.calm", "shop.early", "shop.waiting", "shop.zero"] {
        create(&service, table);
    }
    for table in ["shop.waiting", "shop.early"] {
        service.post(&format!("/api/v1/tables/{table}/events"), lines([upsert(1, 1, "ann")])).ok();
    }
    service.warehouse.failures().record("shop.zero", "maintenance", "the disk is full", PAUSE);
    let tables = overview_when(&service, |_| true)["tables"].take();
    assert_eq!(each(&tables, "table"), json!(["shop.zero", "shop.waiting", "shop.early", "shop.calm", "shop.users"]));
    assert_eq!(each(&tables, "severity"), json!(["failing", "warning", "warning", "ok", "ok"]));
    assert_eq!(tables[3]["problems"], json!([]));

    assert_eq!(
        each(&service.get(&format!("{OVERVIEW}?table=shop.calm")).ok()["tables"], "table"),
        json!(["shop.calm"])
    );
    service.get(&format!("{OVERVIEW}?tabel=shop.calm")).refused(400, "tabel");
    service.warehouse.drop_table("shop.zero").unwrap();
    overview_when(&service, |overview| overview["tables"][0]["table"] == "shop.waiting");
}

#[test]
fn events_wait_with_a_warning_until_any_process_runs_a_worker() {
    let service = Service::quiet(&[]);
    service.push([upsert(1, 1, "ann"), upsert(1, 2, "anna")]).ok();
    let overview = overview_when(&service, |_| true);
    let users = &overview["tables"][0];
    assert_eq!(json!([overview["worker"], overview["error"], users["pending_events"]]), json!(["none", null, 2]));
    assert_eq!(each(&users["problems"], "message"), json!(["No worker is running to zip its 2 events."]));
    assert!(time(&users["pending_since"]) <= time(&overview["now"]));
    assert!(service.get("/metrics").text().contains("\nziplake_worker_running 0\n"));

    let worker = Worker::start(service.elsewhere(), Options::default());
    let has_zipped = |overview: &Value| overview["worker"] == "running" && overview["tables"][0]["versions"] == 2;
    let users = &overview_when(&service, has_zipped)["tables"][0];
    assert_eq!(json!([users["severity"], users["pending_events"], users["pending_since"]]), json!(["ok", 0, null]));
    eventually(|| service.metric("worker_running") == 1.0);
    worker.stop();
    overview_when(&service, |overview| overview["worker"] == "none");
}

#[test]
fn a_job_that_fails_in_another_process_shows_its_cause_and_next_try_until_it_succeeds() {
    let (service, failing) = (Service::quiet(&[]), r#"job_failing{table="shop.users"}"#);
    service.push([upsert(1, 1, "ann")]).ok();
    let restore = lose(files_in(service.folder.path(), ".parquet"));
    let worker = Worker::start(service.elsewhere(), Options::default());

    let has_failed_twice = |overview: &Value| overview["tables"][0]["failure"]["attempts"].as_u64() >= Some(2);
    let users = &overview_when(&service, has_failed_twice)["tables"][0];
    let failure = &users["failure"];
    assert_eq!(users["severity"], "failing");
    assert!(each(&users["problems"], "kind").as_array().unwrap().contains(&json!("job")), "{users}");
    assert!(failure["error"].as_str().unwrap().contains(".parquet"), "{failure}");
    assert!(time(&failure["since"]) < time(&failure["next_try"]));
    eventually(|| service.metric(failing) == 1.0);
    eventually(|| service.get("/readyz").status == 200);

    restore();
    let users = &overview_when(&service, |overview| overview["tables"][0]["severity"] == "ok")["tables"][0];
    assert_eq!(users["failure"], Value::Null);
    eventually(|| service.metric(failing) == 0.0);
    worker.stop();
}

#[test]
fn a_push_is_warned_while_a_job_of_its_table_fails() {
    let service = Service::quiet(&[]);
    service.warehouse.failures().record("shop.users", "zip", "the disk is full", PAUSE);
    let warnings = service.push([upsert(1, 1, "ann")]).ok()["warnings"].to_string();
    assert!(warnings.contains("the zip of shop.users is failing") && !warnings.contains("disk"), "{warnings}");
    service.warehouse.failures().clear("shop.users", "zip");
    assert_eq!(service.push([upsert(1, 2, "anna")]).ok()["warnings"], json!([]));
}

#[test]
fn rejects_are_counted_until_they_are_cleared() {
    let (service, rejected) = (Service::quiet(&[]), r#"rejected_records{table="shop.users"}"#);
    let bad = |id| json!({"id": id, "name": "nobody", "_event_time": "2025-01-01"});
    service.post(&format!("{USERS}/events?on-error=quarantine"), lines([upsert(1, 1, "ann"), bad("x"), bad("y")])).ok();
    service.users().zip().unwrap();
    let users = &overview_when(&service, |_| true)["tables"][0];
    assert_eq!(json!([users["severity"], users["rejected"]]), json!(["warning", 2]));
    assert_eq!(each(&users["problems"], "kind"), json!(["rejects"]));
    assert_eq!(service.get(USERS).ok()["rejected"], 2);
    assert_eq!(service.metric(rejected), 2.0);

    service.elsewhere().clear_rejects("shop.users").unwrap();
    overview_when(&service, |overview| overview["tables"][0]["severity"] == "ok");
    assert_eq!(service.metric(rejected), 0.0);
}

#[test]
fn a_table_that_cannot_be_read_is_failing_and_hides_no_other() {
    let mut service = Service::quiet(&[]);
    service.stop();
    let restore = lose(files_in(service.folder.path(), ".metadata.json"));
    create(&service, "shop.calm");
    service.restart();
    let tables = overview_when(&service, |_| true)["tables"].take();
    assert_eq!(each(&tables, "severity"), json!(["failing", "ok"]));
    assert_eq!(each(&tables[0]["problems"], "kind"), json!(["unreadable"]));
    assert_eq!(service.metric(r#"table_unreadable{table="shop.users"}"#), 1.0);
    restore();
    overview_when(&service, |overview| each(&overview["tables"], "severity") == json!(["ok", "ok"]));
}

#[test]
fn the_sources_of_other_processes_are_listed_the_worst_first() {
    let service = Service::quiet(&[]);
    let now = Time::from(std::time::SystemTime::now()).timestamp_micros();
    for (source, complete_through, behind) in
        [("calm", now, None), ("late", 0, None), ("stuck", now, Some("parked: it has no key"))]
    {
        let record = SourceRecord {
            source: source.to_owned(),
            complete_through: Some(complete_through),
            current: ["shop.users".to_owned()].into(),
            behind: behind.map(|reason| ("shop.notes".to_owned(), reason.to_owned())).into_iter().collect(),
            ..SourceRecord::default()
        };
        save_record(&service.warehouse, &format!("shop.{source}__source"), None, &record).unwrap();
    }
    let sources = overview_when(&service, |_| true)["sources"].take();
    assert_eq!(each(&sources, "source"), json!(["stuck", "late", "calm"]));
    assert_eq!(each(&sources, "severity"), json!(["failing", "warning", "ok"]));
    assert_eq!(each(&sources, "state"), json!(["elsewhere", "elsewhere", "elsewhere"]));
    assert_eq!(sources[0]["parked"], json!([{"table": "shop.notes", "cause": "it has no key"}]));
}

#[test]
fn a_failed_source_keeps_its_metrics_and_leaves_the_server_ready() {
    let database = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = database.local_addr().unwrap().port();
    // It hangs up on every client.
    std::thread::spawn(move || database.incoming().for_each(drop));
    let file = config_file(&format!(
        "{DECLARATION}read = ['hr.*']\n[sources.db]\ntable = 'shop.*'\n[sources.db.postgres]\nhost = '127.0.0.1'\n\
         port = {port}\nuser = 'ziplake'\npassword = {{ env = 'CARGO_PKG_NAME' }}\ndatabase = 'shop'"
    ));
    let tokens = Tokens::new(Some(OWNER.to_owned()), None).unwrap();
    let service = Service::start(&["--no-worker", "--config", file.path().to_str().unwrap()], tokens);
    let get = |path, token| service.send("GET", path, |request| request.bearer_auth(token));

    let source = &overview_when(&service, |overview| overview["sources"][0]["next_try"].is_string())["sources"][0];
    assert_eq!(json!([source["kind"], source["state"], source["severity"]]), json!(["postgres", "failed", "failing"]));
    assert!(source["cause"].is_string() && time(&source["failing_since"]) < time(&source["next_try"]), "{source}");
    eventually(|| get("/metrics", OWNER).text().contains(r#"ziplake_source_state{source="db",state="failed"} 1"#));
    eventually(|| service.get("/readyz").status == 200);
    assert_eq!(get(OVERVIEW, ANALYST).ok()["sources"], json!([]));
    assert_eq!(get("/api/v1/sources", ANALYST).ok(), json!([]));
}

#[cfg(unix)]
#[test]
fn while_the_store_fails_the_server_is_not_ready_and_says_how_old_its_figures_are() {
    let service = Service::start(&["--no-worker"], Tokens::new(Some(OWNER.to_owned()), None).unwrap());
    eventually(|| service.get("/readyz").text() == "ready\n");
    overview_when(&service, |_| true);

    // A link to itself can be neither listed nor taken for an absent folder.
    let folder = service.folder.path().join("failures.d");
    std::os::unix::fs::symlink(&folder, &folder).unwrap();
    eventually(|| service.get("/readyz").status == 503);
    service.get("/readyz").refused(503, "does not answer");
    assert!(!service.get("/readyz").text().contains("failures.d"));
    assert_eq!(service.get("/healthz").status, 200);
    let has_cause = |overview: &Value| overview["error"].as_str().is_some_and(|error| error.contains("failures.d"));
    let stale = overview_when(&service, has_cause);
    assert_eq!(each(&stale["tables"], "table"), json!(["shop.users"]));
    assert_eq!(overview_when(&service, has_cause)["as_of"], stale["as_of"]);
    let metrics = service.send("GET", "/metrics", |request| request.bearer_auth(OWNER)).text();
    assert!(metrics.contains("\nziplake_overview_age_seconds ") && metrics.contains("\nziplake_job_failing{"));

    fs::remove_file(folder).unwrap();
    eventually(|| service.get("/readyz").status == 200);
    assert!(time(&overview_when(&service, |overview| overview["error"].is_null())["as_of"]) > time(&stale["as_of"]));
}

//! Pushes that wait in the catalog's log store: who sees them, and what becomes of them.

use std::time::Duration;

use serde_json::Value;
use ziplake_engine::{Alter, Config, Engine, Ingest, Input, LogStore, Push, Rules, Stored, Table, View};

use crate::shop::{Shop, TABLE, all_rows, brief, json, keyed, time};

fn csv(lines: &str) -> String {
    format!("id,name,_event_time\n{lines}\n")
}

fn store(shop: &Shop, lines: &str) {
    assert!(shop.try_store(&csv(lines)), "{lines}");
}

fn part(table: &Table, lines: &str) -> Push {
    vec![(table.clone(), table.decode(&Input::bytes("input", csv(lines)), &Ingest::default()).unwrap().unwrap())]
}

/// The warehouse as another process has it.
fn elsewhere(shop: &Shop) -> Engine {
    Engine::open(shop.folder.path(), &Config::default()).unwrap()
}

fn rows_elsewhere(shop: &Shop, table: &str) -> Vec<String> {
    let view = elsewhere(shop).table(table).unwrap().view().unwrap();
    brief(&view, &all_rows(&view))
}

fn feed(view: &View) -> Vec<Value> {
    json(&view.changes(0, 100).unwrap().events)
}

fn stored_tables(shop: &Shop) -> Vec<String> {
    let logs = shop.warehouse.lake().catalog.log_store().unwrap().last_arrivals().unwrap();
    logs.into_keys().map(|log| log.to_string()).collect()
}

#[test]
fn every_process_sees_a_push_at_once_and_a_flush_changes_no_answer() {
    let shop = Shop::of_names();
    shop.names("1,Ana,2025-01-01");
    let other = elsewhere(&shop).table(TABLE).unwrap();
    store(&shop, "1,Anna,2025-02-01");
    let (files, versions) = (shop.files("shop"), shop.warehouse.versions().unwrap());
    store(&shop, "2,Ben,2025-02-02\n1,Anne,2025-03-01");
    assert_eq!(shop.files("shop"), files);
    assert_ne!(shop.warehouse.versions().unwrap(), versions);

    let rows = [
        "1 Ana 2025-01-01 2025-02-01",
        "1 Anna 2025-02-01 2025-03-01",
        "1 Anne 2025-03-01 open",
        "2 Ben 2025-02-02 open",
    ];
    let before = other.view().unwrap();
    assert_eq!(brief(&before, &all_rows(&before)), rows);
    let row = before.get(&before.key(&["1"]).unwrap(), Some(time("2025-02-15"))).unwrap().unwrap();
    assert_eq!(json(&row.to_batch())[0]["name"], "Anna");
    let status = other.status().unwrap();
    assert_eq!((status.pending_events, status.unflushed_events, &status.due[0].job[..]), (3, 3, "flush"));

    assert_eq!(other.flush().unwrap().unwrap().rows, 3);
    assert_eq!((shop.table().flush().unwrap(), stored_tables(&shop)), (None, vec![]));
    assert_eq!((shop.rows(), feed(&before).len()), (rows.map(str::to_owned).to_vec(), 4));
    // With their arrivals and commit times.
    assert_eq!(feed(&shop.view()), feed(&before));
    shop.maintain(|options| options.force = true);
    assert_eq!(feed(&shop.view()), feed(&before));
    shop.assert_sound();
}

#[test]
fn the_feed_misses_nothing_when_an_append_overtakes_the_log_store() {
    let (shop, mut cursor, mut names) = (Shop::of_names(), 0, Vec::new());
    let mut follow = || {
        let page = shop.view().changes(cursor, 100).unwrap();
        cursor = page.next;
        names.extend(json(&page.events).iter().map(|event| event["name"].as_str().unwrap().to_owned()));
    };
    store(&shop, "1,a,2025-01-01");
    follow();
    store(&shop, "1,b,2025-01-01");
    shop.ingest_with(&csv("1,c,2025-01-01"), |options| options.defer = true);
    follow();
    store(&shop, "1,d,2025-01-01");
    follow();
    shop.maintain(|_| {});
    follow();
    assert_eq!(names, ["a", "b", "c", "d"]);
    assert_eq!(shop.rows(), ["1 d 2025-01-01 open"]);
}

#[test]
fn a_zip_never_passes_events_that_arrived_before_its_own() {
    let shop = Shop::of_names();
    store(&shop, "1,first,2025-01-01");
    assert_eq!(shop.names("1,second,2025-01-01").zipped.unwrap().events, 2);
    assert_eq!((shop.view().pending_events(), shop.rows()), (0, vec!["1 second 2025-01-01 open".to_owned()]));
}

#[test]
fn a_push_is_stored_for_all_its_tables_or_for_none() {
    let shop = Shop::of_names();
    let (users, pets) =
        (shop.table(), shop.warehouse.create("shop.pets", "id bigint, name string", &keyed("id")).unwrap());
    let log_store = LogStore::new(&shop.warehouse, Duration::from_secs(3600)).unwrap();
    let both = |line| [part(&users, line), part(&pets, line)].into_iter().flatten().collect::<Push>();
    assert!(matches!(log_store.store(vec![both("1,a,2025-01-01")])[..], [Ok(Stored::Yes)]));

    // Another server takes the next arrival of one table, so the first try fails for both.
    let other = elsewhere(&shop);
    let rival = part(&other.table("shop.pets").unwrap(), "2,b,2025-01-01");
    assert!(matches!(LogStore::new(&other, Duration::from_secs(1)).unwrap().store(vec![rival])[..], [Ok(Stored::Yes)]));
    assert!(matches!(log_store.store(vec![both("3,c,2025-01-01")])[..], [Ok(Stored::Yes)]));
    let events = |table| feed(&other.table(table).unwrap().view().unwrap()).len();
    assert_eq!((events(TABLE), events("shop.pets")), (2, 3));

    let (stale, alone) = (both("4,d,2025-01-01"), part(&users, "5,e,2025-01-01"));
    other.table("shop.pets").unwrap().rebuild(&Rules::default()).unwrap();
    assert!(matches!(log_store.store(vec![stale, alone])[..], [Ok(Stored::No(_)), Ok(Stored::Yes)]));
    assert_eq!((events(TABLE), events("shop.pets")), (3, 3));
}

#[test]
fn an_erased_key_is_not_left_in_the_catalogs_file() {
    let shop = Shop::of_names();
    store(&shop, "1,Ana,2025-01-01\n2,Ben,2025-01-01");
    let (log_store, view) = (shop.warehouse.lake().catalog.log_store().unwrap(), shop.view());
    let row = log_store.rows_after(&view.state().zipper().log, 0).unwrap().unwrap().remove(0).content;
    let has_a_piece = || {
        let file = std::fs::read(shop.folder.path().join("catalog.db")).unwrap();
        row.chunks_exact(64).any(|piece| file.windows(piece.len()).any(|other| other == piece))
    };
    assert!(has_a_piece());
    assert_eq!(elsewhere(&shop).table(TABLE).unwrap().erase(&["1"]).unwrap().events, 1);
    assert_eq!((has_a_piece(), shop.rows()), (false, vec!["2 Ben 2025-01-01 open".to_owned()]));
}

#[test]
fn stored_events_follow_their_table_through_new_columns_types_and_names() {
    let shop = Shop::of_names();
    store(&shop, "1,7,2025-01-01");
    shop.ingest_with("id,name,city,_event_time\n2,8,Oslo,2025-01-02\n", |options| options.defer = true);
    assert_eq!(rows_elsewhere(&shop, TABLE), ["1 7 null 2025-01-01 open", "2 8 Oslo 2025-01-02 open"]);

    let mut change = Alter::default();
    change.retype.push(("name".to_owned(), "decimal(4,1)".to_owned()));
    elsewhere(&shop).table(TABLE).unwrap().alter(&change).unwrap();
    assert!(shop.try_store("id,name,city,_event_time\n3,9.5,Rome,2025-01-03\n"));
    shop.warehouse.rename_table(TABLE, "shop.people").unwrap();
    let rows = ["1 7.0 null 2025-01-01 open", "2 8.0 Oslo 2025-01-02 open", "3 9.5 Rome 2025-01-03 open"];
    assert_eq!(rows_elsewhere(&shop, "shop.people"), rows);
    assert_eq!(stored_tables(&shop), ["shop.people__changes"]);

    shop.warehouse.drop_table("shop.people").unwrap();
    shop.warehouse.create("shop.people", "id bigint, name string", &keyed("id")).unwrap();
    assert_eq!((stored_tables(&shop), rows_elsewhere(&shop, "shop.people")), (vec![], vec![]));
}

#[test]
fn work_that_must_know_every_event_keeps_pushes_out_of_the_log_store() {
    let shop = Shop::of_names();
    store(&shop, "1,Ana,2025-01-01");
    let mut by_position = Rules::default();
    by_position.order = Some("position".to_owned());
    let refusal = shop.table().rebuild(&by_position).unwrap_err().to_string();
    assert!(refusal.contains("needs a position on every event"), "{refusal}");

    store(&shop, "2,Ben,2025-01-01");
    let other = elsewhere(&shop);
    let (closed, view) = ziplake_write::log_store::close(other.table(TABLE).unwrap().view().unwrap().state()).unwrap();
    ziplake_write::log_store::check_closed(other.lake(), &view.zipper().log).unwrap();
    assert!(!shop.try_store(&csv("3,Cy,2025-01-01")));
    drop(closed);
    store(&shop, "3,Cy,2025-01-01");
    assert!(ziplake_write::log_store::check_closed(other.lake(), &shop.view().state().zipper().log).is_err());
    assert_eq!(shop.rows().len(), 3);
}

#[test]
fn a_worker_flushes_only_what_its_server_has_left_overdue() {
    let shop = Shop::of_names();
    store(&shop, "1,Ana,2025-01-01");
    let jobs = |hours| {
        let now = Some(chrono::Utc::now() + chrono::TimeDelta::hours(hours));
        let jobs = shop.maintain(|options| (options.patient, options.now) = (true, now));
        jobs.into_iter().map(|job| job.job).filter(|job| job == "flush" || job == "zip").collect::<Vec<_>>()
    };
    assert_eq!((jobs(0), shop.view().unflushed_events()), (vec![], 1));
    assert_eq!((jobs(2), shop.view().pending_events()), (vec!["flush".to_owned(), "zip".to_owned()], 0));
}

#[test]
fn a_table_that_cannot_be_read_holds_up_no_other() {
    let shop = Shop::of_names();
    let pets = shop.warehouse.create("shop.pets", "id bigint, name string", &keyed("id")).unwrap();
    let (users, log_store) = (shop.table(), LogStore::new(&shop.warehouse, Duration::from_secs(3600)).unwrap());
    [&users, &pets].into_iter().for_each(|table| log_store.open(table));
    let group = vec![part(&pets, "1,Rex,2025-01-01"), part(&users, "1,Ana,2025-01-01")];

    let other = elsewhere(&shop).table("shop.pets").unwrap();
    other.append(&[part(&other, "2,Tom,2025-01-01").remove(0).1]).unwrap();
    shop.files("shop/pets__changes/metadata").iter().for_each(|file| std::fs::remove_file(file).unwrap());
    assert!(matches!(log_store.store(group)[..], [Ok(Stored::No(_)), Ok(Stored::Yes)]));
}

#[test]
fn many_bytes_are_flushed_before_the_interval_ends_and_more_are_appended() {
    let shop = Shop::of_names();
    let (table, log_store) = (shop.table(), LogStore::new(&shop.warehouse, Duration::from_secs(3600)).unwrap());
    let store = |megabytes: usize| {
        let lines = (0..megabytes).map(|id| format!("{id},{},2025-01-01\n", "x".repeat(1 << 20))).collect::<String>();
        matches!(log_store.store(vec![part(&table, &lines)])[..], [Ok(Stored::Yes)])
    };
    assert!(!store(17));
    assert!(store(9) && log_store.due(false).is_empty());
    assert!(store(9));
    assert_eq!(log_store.flush(&log_store.due(false)[0]).unwrap().unwrap().rows, 18);
    assert!(log_store.due(true).is_empty());
}

#[test]
fn a_damaged_row_is_an_error_that_verify_names() {
    let shop = Shop::of_names();
    store(&shop, "1,Ana,2025-01-01");
    let (rows, view) = (shop.warehouse.lake().catalog.log_store().unwrap(), shop.view());
    let log = &view.state().zipper().log;
    let mut row = rows.rows_after(log, 0).unwrap().unwrap().remove(0);
    row.arrival += 1;
    row.content[100] ^= 1;
    assert!(rows.insert(&[(log, row)]).unwrap());
    assert!(shop.table().view().is_err_and(|error| error.is_damage()));
    let faults = shop.warehouse.verify(TABLE).unwrap();
    assert!(faults.len() == 1 && faults[0].fault.contains("ziplake_log_store is damaged"), "{faults:?}");
}

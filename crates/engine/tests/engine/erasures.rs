//! Erasing many keys, barring them, and ending an erasure that was interrupted.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ziplake_engine::key_lists::{absent_keys, keys_in, keys_where};
use ziplake_engine::{Erase, Erased, ErrorKind, Input, Reading};

use crate::shop::{Shop, TABLE, keyed, name_is};

fn request(keys: impl IntoIterator<Item = impl ToString>, bar: bool) -> Erase {
    Erase { keys: keys.into_iter().map(|key| vec![key.to_string()]).collect(), bar, progress: None }
}

fn erase(shop: &Shop, keys: impl IntoIterator<Item = impl ToString>, bar: bool) -> Erased {
    shop.table().erase_all(&request(keys, bar)).unwrap()
}

/// Keys 0 to 999, with a version in each of two months.
fn thousand() -> Shop {
    let shop = Shop::of_names();
    for month in [1, 2] {
        shop.names(&(0..1000).map(|id| format!("{id},n{month},2025-0{month}-01\n")).collect::<String>());
    }
    shop
}

#[test]
fn five_hundred_keys_take_as_many_commits_as_one() {
    let commits = |keys: i64| {
        let shop = thousand();
        let sequences = || {
            [TABLE, "shop.users__changes"]
                .map(|name| shop.warehouse.lake().load(&name.parse().unwrap()).unwrap().sequence())
        };
        let before = sequences();
        let erased = erase(&shop, (0..keys).map(|key| key * 2), false);
        assert_eq!((erased.events, erased.versions), (2 * keys as u64, 2 * keys as u64));
        assert_eq!(shop.rows().len() as i64, 2000 - 2 * keys);
        shop.assert_sound();
        [0, 1].map(|side| sequences()[side] - before[side])
    };
    assert_eq!(commits(500), commits(1));
}

#[test]
fn one_bad_key_refuses_the_whole_list() {
    let shop = thousand();
    let error = shop.table().erase_all(&request(["1", "two"], false)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.to_string().contains("two"), "{error}");
    assert_eq!(shop.rows().len(), 2000);
}

#[test]
fn a_barred_key_comes_back_by_no_way_in() {
    let shop = Shop::of_names();
    shop.names("1,ann,2025-01-01\n2,ben,2025-01-01");
    erase(&shop, [1, 3], true);
    assert_eq!(shop.table().status().unwrap().barred_keys, 2);

    shop.names("1,ann,2025-01-02\n2,ben,2025-01-02");
    shop.names("3,cy,2025-01-02");
    assert!(shop.try_store("id,name,_event_time\n1,ann,2025-01-03\n2,ben,2025-01-03\n"));
    shop.ingest_with("id,name\n1,ann\n2,ben\n", |options| {
        (options.dump, options.at) = (true, Some("2025-01-04".into()))
    });
    shop.ingest_with("id,name,_event_time\n1,ann,2025-01-01\n2,ben,2025-01-01\n", |options| {
        options.replace = Some("2025-01-01..2025-01-02".to_owned());
    });
    shop.table().flush().unwrap();
    shop.table().rebuild(&keyed("id")).unwrap();
    assert_eq!(shop.rows(), ["2 ben 2025-01-01 open"]);
    shop.assert_sound();

    assert_eq!(shop.table().unbar(&request([1, 2], false).keys).unwrap(), 1);
    shop.names("1,ann,2025-01-05\n3,cy,2025-01-05");
    assert_eq!(shop.rows(), ["1 ann 2025-01-05 open", "2 ben 2025-01-01 open"]);
}

#[test]
fn a_bar_holds_after_its_key_is_widened() {
    let shop = Shop::new();
    shop.warehouse.create(TABLE, "id int, name string", &keyed("id")).unwrap();
    erase(&shop, [1], true);
    for wider in ["bigint", "string"] {
        shop.alter(|change| change.retype = vec![("id".to_owned(), wider.to_owned())]).unwrap();
        shop.names(&format!("1,{wider},2025-01-01"));
        assert_eq!(shop.rows(), [""; 0]);
    }
}

#[test]
fn the_bar_holds_no_key_in_the_clear() {
    let shop = Shop::new();
    shop.warehouse.create(TABLE, "id string, name string", &keyed("id")).unwrap();
    shop.set("write.parquet.compression-codec", "uncompressed");
    shop.names("ann@example.com,ann,2025-01-01\nben@example.com,ben,2025-01-01");
    assert!(!shop.files_holding("ann@example.com").is_empty());
    erase(&shop, ["ann@example.com"], true);
    shop.names("ann@example.com,ann,2025-01-02");
    shop.ingest_with("id,name,_event_time\nann@example.com,ann,someday\n", |options| options.quarantine = true);
    assert_eq!(shop.files_holding("ann@example.com"), [] as [std::path::PathBuf; 0]);
    assert!(shop.rejects().iter().all(|reject| !reject.to_string().contains("ann@")), "{:?}", shop.rejects());
}

#[test]
fn maintenance_ends_an_erasure_that_was_interrupted() {
    let shop = thousand();
    let dying = Erase { progress: Some(Arc::new(|_, _, _| panic!("the process dies"))), ..request(0..999, false) };
    assert!(catch_unwind(AssertUnwindSafe(|| shop.table().erase_all(&dying))).is_err());
    assert_eq!((shop.rows().len(), shop.files("shop/users__changes/_erase").len()), (2000, 1));

    assert!(shop.maintain(|_| {}).iter().any(|job| job.job == "erase"));
    assert_eq!(shop.rows(), ["999 n1 2025-01-01 2025-02-01", "999 n2 2025-02-01 open"]);
    assert!(shop.files("shop/users__changes/_erase").is_empty());
    assert!(shop.maintain(|_| {}).iter().all(|job| job.job != "erase"));
    shop.assert_sound();
}

#[test]
fn a_condition_finds_keys_by_any_of_their_versions() {
    let shop = Shop::of_names();
    shop.names("1,ann,2025-01-01\n1,anna,2025-01-02\n1,ann,2025-01-03\n1,annie,2025-01-04\n2,ben,2025-01-01");
    assert_eq!(keys_where(&shop.view(), name_is(&shop.view(), "ann")).unwrap(), [["1"]]);
}

#[test]
fn a_list_of_keys_reads_the_same_however_it_was_saved() {
    let shop = Shop::of_names();
    let keys = |text: &str| keys_in(&shop.view(), &[Input::bytes("keys", text)], &Reading::default());
    for text in
        ["id\n7\n8\n", "7\n8\n", "\u{feff}ID\r\n7\r\n\r\n8\r\n", "note;id\nx;7\ny;8\n", "{\"id\":7}\n{\"id\":8}\n"]
    {
        assert_eq!(keys(text).unwrap(), [["7"], ["8"]], "{text:?}");
    }
    assert!(keys("customer\n7\n").unwrap_err().to_string().contains("has no column id"));
}

fn quarantine(shop: &Shop, text: &str) -> Vec<String> {
    shop.ingest_with(text, |options| options.quarantine = true);
    records(shop)
}

fn records(shop: &Shop) -> Vec<String> {
    shop.rejects().iter().filter_map(|reject| reject["record"].as_str().map(str::to_owned)).collect()
}

#[test]
fn rejects_are_erased_by_their_keys_however_those_are_spelled() {
    let shop = Shop::new();
    shop.warehouse.create(TABLE, "id decimal(5,2), visits bigint", &keyed("id")).unwrap();
    quarantine(&shop, "id,visits,_event_time\n4.50,1,someday\n7,4.5,someday\n4.5,too,many,fields\n8,1,2025-01-01\n");
    assert_eq!(erase(&shop, ["4.5"], false).rejects, 2);
    assert_eq!(records(&shop), ["7,4.5,someday"]);
}

#[test]
fn the_bar_goes_by_the_key_of_a_bad_record_and_not_by_a_namesake_within_it() {
    let shop = Shop::of_names();
    erase(&shop, [4], true);
    let [kept, barred] = [(4, 7), (9, 4)]
        .map(|(owner, id)| format!(r#"{{"owner":{{"id":{owner}}},"id":{id},"_event_time":"someday"}}"#));
    assert_eq!(quarantine(&shop, &format!("{kept}\n{barred}\n{{\"id\":8,\"_event_time\":\"2025-01-01\"}}\n")), [kept]);
}

#[test]
fn the_clear_value_of_a_hashed_key_is_refused() {
    let (shop, mut rules) = (Shop::new(), keyed("id"));
    rules.hash_columns = Some(vec!["id".to_owned()]);
    shop.warehouse.create(TABLE, "id string, name string", &rules).unwrap();
    shop.names("ann@example.com,ann,2025-01-01");
    assert!(shop.table().erase(&["ann@example.com"]).unwrap_err().to_string().contains("id is hashed"));
    let hash = shop.rows()[0][..64].to_owned();
    assert_eq!(erase(&shop, [hash], true).versions, 1);
    shop.names("ann@example.com,ann,2025-01-02");
    assert!(shop.rows().is_empty());
}

#[test]
fn a_key_that_is_only_in_the_log_store_is_not_absent() {
    let shop = Shop::of_names();
    shop.names("1,ann,2025-01-01");
    assert!(shop.try_store("id,name,_event_time\n2,ben,2025-01-01\n"));
    assert_eq!(absent_keys(&shop.view(), &request([3, 2, 1, 3], false).keys).unwrap(), [0, 3]);
}

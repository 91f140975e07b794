//! Compaction, expiry, retention and erasure: what they remove, and what they must leave.

use chrono::{TimeDelta, Utc};
use iceberg::TableUpdate;
use iceberg::spec::{SnapshotReference, SnapshotRetention};
use ziplake_lake::{Change, Staging};

use crate::shop::{Shop, TABLE, all_rows, time};

fn point(shop: &Shop, ref_name: &str, snapshot: i64, retention: SnapshotRetention) {
    let update = TableUpdate::SetSnapshotRef {
        ref_name: ref_name.to_owned(),
        reference: SnapshotReference::new(snapshot, retention),
    };
    let change = Change { updates: vec![update], ..Change::default() };
    Staging::new(shop.warehouse.lake(), &shop.iceberg_history()).commit(|_| Ok(change.clone())).unwrap();
}

fn in_hours(shop: &Shop, hours: i64) {
    shop.maintain(|options| options.now = Some(Utc::now() + TimeDelta::hours(hours)));
}

#[test]
fn snapshots_are_labelled_truthfully() {
    let shop = Shop::of_names();
    let last = || {
        let summary = shop.iceberg_history().metadata.current_snapshot().unwrap().summary().clone();
        let total = |what: &str| summary.additional_properties[&format!("total-{what}")].clone();
        [summary.operation.as_str().to_owned(), total("records"), total("data-files"), total("position-deletes")]
            .join(" ")
    };
    shop.names("1,a,2025-01-01\n2,a,2025-01-01\n3,a,2025-01-01");
    assert_eq!(last(), "append 3 1 0");
    shop.names("1,b,2025-02-01");
    assert_eq!(last(), "overwrite 5 3 1");
    shop.maintain(|options| options.force = true);
    assert_eq!(last(), "replace 4 2 0");
}

#[test]
fn the_highest_cap_on_snapshots_keeps_them_all() {
    let shop = Shop::of_names();
    shop.set("ziplake.expire.max-snapshots", &usize::MAX.to_string());
    shop.names("1,a,2025-01-01");
    shop.names("1,b,2025-01-02");
    assert!(shop.maintain(|_| {}).iter().all(|job| job.job != "expire"));
}

#[test]
fn expiry_keeps_tags_and_gives_readers_their_time() {
    let shop = Shop::of_names();
    shop.set("ziplake.expire.max-snapshots", "2");
    shop.names("1,tagged,2025-01-01");
    let tagged = shop.iceberg_history().metadata.current_snapshot_id().unwrap();
    point(&shop, "audit", tagged, SnapshotRetention::Tag { max_ref_age_ms: None });
    shop.names("1,read,2025-01-02");
    let reader = ziplake_engine::Engine::open(shop.folder.path(), &ziplake_engine::Config::default())
        .unwrap()
        .table(TABLE)
        .unwrap()
        .last_view();
    for day in 3..9 {
        shop.names(&format!("1,{day},2025-01-0{day}"));
    }
    shop.maintain(|options| options.force = true);
    assert_eq!(shop.iceberg_history().metadata.snapshots().len(), 3);
    assert_eq!(all_rows(&reader).len(), 2);

    let before = shop.files("shop/users/data").len();
    in_hours(&shop, 2);
    assert!(shop.files("shop/users/data").len() < before);
    in_hours(&shop, 50);
    // The tag's file, and the closed and the open partition's.
    assert_eq!([shop.files("shop/users/data").len(), shop.files("shop/users/_trash").len()], [3, 0]);
    let mut scan = ziplake_engine::Scan::default();
    scan.snapshot = Some(tagged);
    assert_eq!(crate::shop::collect(|sink| shop.view().scan(&scan, sink))[0]["name"], "tagged");
    shop.assert_sound();
}

#[test]
fn an_orphan_goes_only_after_the_grace() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01");
    let [orphan, note] = ["data/left.parquet", "README"].map(|name| shop.folder.path().join("shop/users").join(name));
    [&orphan, &note].into_iter().for_each(|path| std::fs::write(path, "x").unwrap());
    in_hours(&shop, 23);
    assert!(orphan.exists());
    in_hours(&shop, 25);
    assert!(!orphan.exists() && note.exists());
    shop.assert_sound();
}

#[test]
fn a_rollback_of_the_history_is_zipped_again() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01");
    let first = shop.iceberg_history().metadata.current_snapshot_id().unwrap();
    shop.names("1,b,2025-01-02");
    shop.maintain(|options| options.force = true);
    point(&shop, "main", first, SnapshotRetention::branch(None, None, None));
    assert!(shop.view().pending_events() > 0);
    shop.names("2,c,2025-01-03");
    assert_eq!(shop.rows(), ["1 a 2025-01-01 2025-01-02", "1 b 2025-01-02 open", "2 c 2025-01-03 open"]);
    shop.assert_sound();
}

#[test]
fn dumps_shrink_to_their_differences() {
    let shop = Shop::of_names();
    let dump = |day: u32| {
        let rows: String = (0..100).filter(|&id| id != 50 + day).map(|id| format!("{id},{}\n", id == day)).collect();
        shop.ingest_with(&format!("id,name\n{rows}"), |options| {
            (options.dump, options.at) = (true, Some(format!("2025-01-{day:02}")))
        });
    };
    (1..=5).for_each(dump);
    let before = shop.rows();
    shop.maintain(|_| {});
    // One whole dump, then for each other its truncate, two changed rows, one that is back and one that is gone.
    assert_eq!(shop.table().status().unwrap().events, 100 + 4 * 5);
    shop.table().rebuild(&ziplake_engine::Rules::default()).unwrap();
    assert_eq!(shop.rows(), before);
}

#[test]
fn whole_months_expire_without_a_rewrite() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01\n1,b,2025-01-20\n1,c,2025-03-20");
    shop.set("ziplake.retain.history", "30d");
    let jobs = shop.maintain(|options| options.now = Some(time("2025-03-25")));
    let retained = jobs.iter().find(|job| job.job == "retain").unwrap();
    assert_eq!((retained.files_in, retained.files_out), (1, 0));
    assert_eq!(shop.rows(), ["1 b 2025-01-20 2025-03-20", "1 c 2025-03-20 open"]);
}

#[test]
fn an_expired_log_refuses_older_events_and_keeps_the_history() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01\n1,b,2025-01-20\n1,c,2025-03-20");
    shop.set("ziplake.retain.changes", "30d");
    shop.maintain(|options| options.now = Some(time("2025-03-25")));
    assert_eq!(shop.table().status().unwrap().events, 2);
    let error = shop.try_ingest("id,name,_event_time\n1,x,2025-02-01\n", |_| {}).unwrap_err().to_string();
    assert!(error.contains("ziplake.retain.changes"), "{error}");
    shop.table().rebuild(&ziplake_engine::Rules::default()).unwrap();
    assert_eq!(shop.rows(), ["1 a 2025-01-01 2025-01-20", "1 b 2025-01-20 2025-03-20", "1 c 2025-03-20 open"]);
}

#[test]
fn an_erased_key_is_in_no_byte_of_the_warehouse() {
    let shop = Shop::of_names();
    shop.set("write.parquet.compression-codec", "uncompressed");
    shop.set("ziplake.index.bitmap", "name");
    shop.set("ziplake.expire.max-snapshots", "1");
    for (day, name) in [(1, "secret"), (2, "secret too"), (3, "secret still")] {
        shop.names(&format!("1,{name},2025-0{day}-01\n{},kept,2025-0{day}-01", day + 1));
        shop.maintain(|_| {});
    }
    let bad = "id,name,_event_time\n1,secret again,someday\n11,kept,someday\n";
    assert_eq!(shop.ingest_with(bad, |options| options.quarantine = true).rejected, 2);
    let rejected = shop.files("shop/users__rejects/data");
    let holding = || shop.files_holding("secret");
    assert!(holding().len() > 6);
    let erased = shop.table().erase(&["1"]).unwrap();
    assert_eq!((erased.events, erased.versions, erased.rejects, holding()), (3, 3, 1, vec![]));
    let rejects = shop.rejects();
    let rejects = rejects.iter().map(|row| (row["line"].as_i64().unwrap(), row["record"].as_str()));
    assert_eq!(rejects.collect::<Vec<_>>(), [(2, None), (3, Some("11,kept,someday"))]);
    // Rejects are compressed, so a search of their bytes proves nothing.
    assert!(rejected.len() == 1 && !rejected[0].exists());
    assert_eq!(shop.rows().len(), 3);
    shop.assert_sound();
}

#[test]
fn commits_keep_manifests_and_metadata_files_few() {
    let shop = Shop::of_names();
    for id in 0..40 {
        shop.names(&format!("{id},a,2025-01-01"));
    }
    assert!(shop.warehouse.lake().files(&shop.iceberg_history()).unwrap().manifests.len() <= 9);
    assert_eq!(shop.files("shop/users/metadata").iter().filter(|file| file.extension().unwrap() == "json").count(), 11);
    assert_eq!(shop.rows().len(), 40);
}

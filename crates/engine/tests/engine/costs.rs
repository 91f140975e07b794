//! What work costs, in bytes, files and commits, as tables, streams and caches grow.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use chrono::TimeDelta;
use itertools::Itertools;
use ziplake_engine::{Alter, Config, Engine, Ingest, Input, Rules, Table};

use crate::shop::{Shop, TABLE, time};

/// CSV lines for keys in a range, with names that do not compress.
pub fn users(keys: std::ops::Range<u32>, at: &str) -> String {
    let mut rng = fastrand::Rng::with_seed(keys.start.into());
    keys.map(|id| format!("{id},{:032x},{at}", rng.u128(..))).join("\n")
}

fn push(table: &Table, lines: &str) -> ziplake_engine::Result<()> {
    let input = Input::bytes("input", format!("id,name,_event_time\n{lines}\n"));
    table.view()?;
    table.append(&[table.decode(&input, &Ingest::default())?.unwrap()])
}

/// The same warehouse as another process would have it.
fn elsewhere(shop: &Shop, config: &Config) -> Engine {
    Engine::open(shop.folder.path(), config).unwrap()
}

fn iceberg_table(shop: &Shop, name: &str) -> ziplake_lake::Table {
    shop.warehouse.lake().load(&name.parse().unwrap()).unwrap()
}

/// The bytes that `work` reads from a table of 60,000 keys, while another process pushes to it or does not.
fn bytes_read_by(work: fn(&Table), under_pushes: bool) -> u64 {
    let shop = Shop::of_names();
    shop.names(&users(0..60_000, "2025-01-01"));
    let (engine, done) = (elsewhere(&shop, &Config::default()), AtomicBool::new(false));
    let pushed = std::thread::scope(|scope| {
        let pusher = scope.spawn(|| {
            let keys = (100_000..).take_while(|_| under_pushes && !done.load(Relaxed));
            let table = shop.table();
            // A push that was read before a rebuild or a retype is refused whole.
            keys.filter(|id| push(&table, &format!("{id},new,2025-02-01")).is_ok()).count()
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&engine.table(TABLE).unwrap())));
        done.store(true, Relaxed);
        outcome.unwrap();
        pusher.join().unwrap()
    });
    assert_eq!(pushed > 0, under_pushes);
    assert_eq!(shop.rows().iter().filter(|row| row.contains(" new ")).count(), pushed);
    shop.assert_sound();
    engine.counters().bytes_read
}

#[test]
fn erase_retype_and_rebuild_do_not_start_again_for_each_push() {
    let erase = |table: &Table| assert_eq!(table.erase(&["7"]).unwrap().versions, 1);
    let retype = |table: &Table| {
        let mut change = Alter::default();
        change.retype.push(("id".to_owned(), "string".to_owned()));
        table.alter(&change).unwrap();
    };
    let rebuild = |table: &Table| assert!(table.rebuild(&Rules::default()).unwrap().opened >= 60_000);
    for (name, work) in [("erase", erase as fn(&Table)), ("retype", retype), ("rebuild", rebuild)] {
        let (quiet, busy) = (bytes_read_by(work, false), bytes_read_by(work, true));
        assert!(busy < 2 * quiet, "{name} read {busy} bytes under pushes, and {quiet} without");
    }
}

/// The commits to the history, and the bytes read, of maintenance after a late event in each of so many days.
fn maintenance_of(days: i64) -> (i64, u64) {
    let shop = Shop::of_names();
    let mut change = Alter::default();
    change.partition = Some("day".to_owned());
    change.set.insert("ziplake.compaction.inline".to_owned(), "false".to_owned());
    shop.table().alter(&change).unwrap();
    let at = |day, hour| (time("2024-01-01") + TimeDelta::days(day) + TimeDelta::hours(hour)).to_rfc3339();
    // Two closed versions a day, so that the day's file outlives the one that the late event replaces.
    let versions = |day| [("a", 1), ("c", 3), ("d", 4)].map(|(name, hour)| format!("{day},{name},{}", at(day, hour)));
    shop.names(&(0..days).flat_map(versions).join("\n"));
    shop.maintain(|options| options.force = true);
    shop.names(&(0..days).map(|day| format!("{day},b,{}", at(day, 2))).join("\n"));

    let (before, engine) = (iceberg_table(&shop, TABLE).sequence(), elsewhere(&shop, &Config::default()));
    let mut options = ziplake_engine::Maintain::default();
    options.force = true;
    let jobs = engine.table(TABLE).unwrap().maintain(&options).unwrap().jobs;
    assert!(jobs.iter().filter(|job| job.job == "compact" && job.table == TABLE).count() as i64 >= days);
    assert_eq!(shop.rows().len() as i64, 4 * days);
    (iceberg_table(&shop, TABLE).sequence() - before, engine.counters().bytes_read)
}

#[test]
fn many_small_compactions_share_commits() {
    let ((_, few_bytes), (commits, bytes)) = (maintenance_of(12), maintenance_of(120));
    assert!(commits <= 5, "{commits} commits");
    assert!(bytes < 12 * few_bytes, "{bytes} bytes for 120 days, {few_bytes} for 12");
}

#[test]
fn without_a_worker_the_logs_metadata_and_a_lookups_reads_stay_flat() {
    let shop = Shop::of_names();
    shop.set("ziplake.expire.max-snapshots", "10");
    let table = shop.table();
    let mut largest = [0, 0];
    for id in 0..240 {
        push(&table, &format!("{id},a,2025-01-01")).unwrap();
        let size = shop.warehouse.lake().store.size(&iceberg_table(&shop, "shop.users__changes").pointer).unwrap();
        largest[id / 120] = size.max(largest[id / 120]);
    }
    assert!(largest[1] < largest[0] * 5 / 4, "{largest:?}");

    let view = table.view().unwrap();
    assert_eq!(view.backlog().commits, 240);
    let is_there = |view: &ziplake_engine::View, id: &str| view.get(&view.key(&[id]).unwrap(), None).unwrap().is_some();
    assert!(is_there(&view, "0") && is_there(&view, "1"));
    push(&table, "240,a,2025-01-01").unwrap();
    let (view, before) = (table.view().unwrap(), shop.warehouse.counters());
    assert!(is_there(&view, "240") && is_there(&view, "100") && !is_there(&view, "241"));
    let after = shop.warehouse.counters();
    assert!(after.files_read - before.files_read <= 1, "only the new file is opened");
}

#[test]
fn a_few_new_deletes_do_not_rewrite_many_old_ones() {
    let shop = Shop::of_names();
    shop.set("ziplake.compaction.inline", "false");
    shop.names(&users(0..100_000, "2025-01-01"));
    shop.names(&(0..10_000).map(|id| format!("{},b,2025-01-02", 7 * id)).join("\n"));
    let delete_files = || {
        let files = shop.warehouse.lake().files(&iceberg_table(&shop, TABLE)).unwrap();
        let deletes = files.data.iter().flat_map(|file| &file.deletes);
        deletes.map(|file| (file.rows(), file.path().to_owned())).sorted().collect_vec()
    };
    let large = delete_files().pop().unwrap();
    assert_eq!(large.0, 10_000);
    for id in 0..24 {
        shop.names(&format!("{},c,2025-01-03", 7 * id + 1));
        shop.maintain(|_| {});
    }
    let now = delete_files();
    assert!(now.contains(&large) && now.len() <= 10, "{now:?}");
    shop.assert_sound();
}

#[test]
fn a_large_bloom_filter_is_read_in_blocks_that_stay_in_a_small_cache() {
    let shop = Shop::of_names();
    shop.names(&(0..400_000).map(|id| format!("{},a,2025-01-01", 2 * id)).join("\n"));
    shop.maintain(|_| {});
    let mut config = Config::default();
    config.cache_bytes = 1 << 20;
    let engine = elsewhere(&shop, &config);
    let view = engine.table(TABLE).unwrap().view().unwrap();
    let read_for_absent_key = || {
        let before = engine.counters().bytes_read;
        assert!(view.get(&view.key(&["300001"]).unwrap(), None).unwrap().is_none());
        engine.counters().bytes_read - before
    };
    let (first, second) = (read_for_absent_key(), read_for_absent_key());
    assert!(engine.counters().bloom_skips >= 2);
    assert!(first < 200_000 && second == 0, "{first} bytes, then {second}");
}

#[test]
fn one_budget_covers_manifests_pages_and_pending_events() {
    let mut config = Config::default();
    config.cache_bytes = 300_000;
    let shop = Shop::with(&config);
    let table = shop.warehouse.create(TABLE, "id bigint, name string", &crate::shop::keyed("id")).unwrap();
    for round in 0..40 {
        push(&table, &users(500 * round..500 * (round + 1), "2025-01-01")).unwrap();
        if round % 16 == 15 {
            table.zip().unwrap();
        }
        let view = table.view().unwrap();
        for id in [0, 250 * round, 500 * round] {
            assert!(view.get(&view.key(&[&id.to_string()]).unwrap(), None).unwrap().is_some());
        }
        assert!((1..=config.cache_bytes).contains(&shop.warehouse.counters().cache_bytes), "round {round}");
    }
}

//! What a lookup reads when it misses the cache.

use itertools::Itertools;
use ziplake_engine::{Config, Engine, View};

use crate::costs::users;
use crate::shop::{Shop, TABLE, json};

const KEYS: u32 = 40_000;

/// An engine whose memory holds few of the table's twenty pages.
fn with_row_cache(shop: &Shop, bytes: u64) -> Engine {
    let mut config = Config::default();
    (config.cache_bytes, config.row_cache_bytes) = (1 << 20, bytes);
    config.disk_cache = Some(shop.folder.path().join("cache"));
    Engine::open(shop.folder.path(), &config).unwrap()
}

fn name(view: &View, id: u32) -> Option<String> {
    let row = view.get(&view.key(&[&id.to_string()]).unwrap(), None).unwrap()?;
    Some(json(&row.to_batch())[0]["name"].as_str().unwrap().to_owned())
}

/// Looks up a key of each page, several times over, and gives the bytes that the last round read from the table.
fn bytes_of_last_round(engine: &Engine, lines: &str) -> u64 {
    let (view, names) = (engine.table(TABLE).unwrap().view().unwrap(), lines.lines().collect_vec());
    let mut before = 0;
    for round in 0..6 {
        before = engine.counters().bytes_read;
        for id in (round..KEYS).step_by(1999) {
            assert_eq!(name(&view, id).as_deref(), names[id as usize].split(',').nth(1));
        }
    }
    engine.counters().bytes_read - before
}

#[test]
fn the_row_cache_answers_for_pages_that_do_not_stay_in_memory_and_keeps_to_its_bound() {
    let (shop, lines) = (Shop::of_names(), users(0..KEYS, "2025-01-01"));
    shop.names(&lines);
    shop.maintain(|_| {});

    let without = with_row_cache(&shop, 0);
    let bytes_without = bytes_of_last_round(&without, &lines);
    assert!(bytes_without > 500_000 && without.counters().row_cache_bytes == 0, "{bytes_without}");

    let roomy = with_row_cache(&shop, 1 << 30);
    let bytes = bytes_of_last_round(&roomy, &lines);
    assert!(bytes * 4 < bytes_without && roomy.counters().row_cache_hits > 20, "{bytes} {:?}", roomy.counters());
    assert_eq!(std::fs::read_dir(shop.folder.path().join("cache")).unwrap().count(), 0);

    let tight = with_row_cache(&shop, 300_000);
    bytes_of_last_round(&tight, &lines);
    assert!((1..=300_000).contains(&tight.counters().row_cache_bytes), "{:?}", tight.counters());

    // A new column outdates the copies, which must not keep the room from new ones.
    shop.ingest_with("id,name,city,_event_time\n-1,new,Oslo,2025-03-01\n", |_| {});
    let hits = tight.counters().row_cache_hits;
    bytes_of_last_round(&tight, &lines);
    assert!(tight.counters().row_cache_hits > hits);
}

#[test]
fn the_row_cache_follows_changes_and_lets_go_of_an_erased_file() {
    let (shop, lines) = (Shop::of_names(), users(0..KEYS, "2025-01-01"));
    shop.names(&lines);
    let engine = with_row_cache(&shop, 1 << 30);
    bytes_of_last_round(&engine, &lines);
    let view = || engine.table(TABLE).unwrap().view().unwrap();

    shop.names(&(0..KEYS).step_by(1999).map(|id| format!("{id},new,2025-02-01")).join("\n"));
    assert!((0..KEYS).step_by(1999).all(|id| name(&view(), id).unwrap() == "new"));
    shop.ingest_with("id,name,city,_event_time\n1,new,Oslo,2025-03-01\n", |_| {});
    let row = view().get(&view().key(&["2"]).unwrap(), None).unwrap().unwrap();
    assert!(row.to_batch().column_by_name("city").is_some());

    assert!(engine.counters().row_cache_bytes > 0);
    shop.table().erase(&["2"]).unwrap();
    assert_eq!((name(&view(), 2), engine.counters().row_cache_bytes), (None, 0));
}

#[test]
fn a_long_row_costs_about_its_own_bytes() {
    const LONG: usize = 100_000;
    let (shop, mut rng) = (Shop::of_names(), fastrand::Rng::with_seed(1));
    let mut text = || std::iter::repeat_with(|| rng.alphanumeric()).take(LONG).collect::<String>();
    // One key has many versions in the same page.
    let days = (1..=20).map(|day| (7, format!("2025-01-{day:02}")));
    let rows =
        (10..60).map(|id| (id, "2025-01-01".to_owned())).chain(days).map(|(id, at)| (id, text(), at)).collect_vec();
    shop.names(&rows.iter().map(|(id, name, at)| format!("{id},{name},{at}")).join("\n"));
    let closed = (30..80).map(|day| format!("8,{},2025-01-01T00:{}:00Z", text(), day - 30 + 10)).join("\n");
    shop.names(&closed);
    shop.maintain(|options| options.force = true);

    let engine = with_row_cache(&shop, 0);
    let view = engine.table(TABLE).unwrap().view().unwrap();
    let ask = |(id, name, at): &(u32, String, String)| {
        let before = engine.counters().bytes_read;
        let row = view.get(&view.key(&[&id.to_string()]).unwrap(), Some(crate::shop::time(at))).unwrap().unwrap();
        assert_eq!(json(&row.to_batch())[0]["name"], **name);
        (engine.counters().bytes_read - before) as usize
    };
    // The first of each file reads its footer too.
    _ = [&rows[0], &rows[50]].map(ask);
    let costs = [&rows[20], &rows[60]].map(ask);
    assert!(costs.iter().all(|&bytes| bytes < 3 * LONG / 2), "{costs:?}");
    assert_eq!(ask(&rows[20]), 0);
}

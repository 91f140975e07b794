//! What a query reads, in files and bytes.

use itertools::Itertools;
use ziplake_engine::Maintain;

use crate::shop::{Shop, run, session};

/// Four months, in each of which all 6,000 keys change: three closed files and the open one.
fn shop() -> Shop {
    let shop = Shop::empty();
    shop.create("t", "id bigint, tier string, mail string, note string", |rules| {
        rules.properties.insert("ziplake.index.bloom".into(), "mail".into());
    });
    for month in 1..=4 {
        let mut rng = fastrand::Rng::with_seed(month);
        let row =
            |id| format!("2025-0{month}-10,{id},tier {},{id}@{month},{:x}{:x}", id % 3, rng.u128(..), rng.u128(..));
        shop.ingest("t", &format!("_event_time,id,tier,mail,note\n{}", (0..6000).map(row).join("\n")));
    }
    shop.engine.table("t").unwrap().maintain(&Maintain::default()).unwrap();
    shop
}

/// The rows, and the data files and bytes that a process with a cold cache reads for them.
fn cost(shop: &Shop, sql: &str) -> (String, u64, u64) {
    let engine = shop.reopened(1 << 30);
    let rows = run(&mut session(&engine), sql).unwrap();
    (rows, engine.counters().files_read, engine.counters().bytes_read)
}

#[test]
fn times_and_conditions_skip_files() {
    let shop = shop();
    for (sql, rows, files) in [
        ("SELECT count(*) FROM t__history", "24000", 4),
        ("SELECT count(*) FROM t", "6000", 1),
        ("SELECT count(*) FROM t FOR SYSTEM_TIME AS OF '2025-02-20'", "6000", 1),
        ("SELECT count(*) FROM t__history WHERE valid_to < DATE '2025-03-01'", "6000", 1),
        ("SELECT id FROM t__history WHERE mail = '77@2'", "77", 1),
        ("SELECT count(*) FROM t__history WHERE id > 5999.5", "0", 0),
        ("SELECT count(*) FROM t__changes WHERE _event_time >= '2025-04-01'", "6000", 1),
    ] {
        let (found, read, _) = cost(&shop, sql);
        assert_eq!((&*found, read), (rows, files), "{sql}");
    }
}

#[test]
fn scans_count_towards_automatic_indexes_and_lookups_do_not() {
    let shop = Shop::new();
    shop.ask("SELECT count(*) FROM shop.users WHERE tier = 'gold'");
    shop.ask("SELECT count(*) FROM shop.users WHERE tier = 'gold' AND id IN (1, 2)");
    let advice = shop.engine.table("shop.users").unwrap().advise(false).unwrap();
    let tier = advice.columns.iter().find(|column| column.column == "tier").unwrap();
    assert_eq!(tier.queries, 1);
}

#[test]
fn commit_times_skip_files_of_the_log() {
    let shop = shop();
    let last = shop.ask("SELECT max(_event_committed) FROM t__changes");
    shop.defer("t", "id,tier\n1,late");
    let (rows, files, _) = cost(&shop, &format!("SELECT tier FROM t__changes WHERE _event_committed > '{last}'"));
    assert_eq!((&*rows, files), ("late", 1));
}

#[test]
fn only_the_columns_and_pages_that_are_needed_are_read() {
    let shop = shop();
    let bytes = |sql| cost(&shop, sql).2;
    let all = bytes("SELECT max(note) FROM t__history");
    assert!(bytes("SELECT max(tier) FROM t__history") < all / 3);
    assert!(bytes("SELECT max(note) FROM t__history WHERE id BETWEEN 10 AND 20") < all * 2 / 3);
    assert!(bytes("SELECT note FROM t__history LIMIT 1") < all * 2 / 3);
    assert!(bytes("SELECT max(tier) FROM t__changes") < bytes("SELECT max(note) FROM t__changes") / 3);
}

#[test]
fn a_condition_on_the_key_becomes_lookups() {
    let shop = Shop::new();
    shop.create("pairs", "a int, b string, n int", |rules| rules.key = vec!["a".into(), "b".into()]);
    shop.ingest("pairs", "a,b,n\n1,x,1\n1,y,2\n2,x,3\n2,y,4");
    for (sql, rows, lookups) in [
        ("SELECT count(*) FROM shop.users__history WHERE id = 2", "2", Some(1)),
        ("SELECT count(*) FROM shop.users WHERE id IN (1, 2, 3, 4, 4.5) AND tier = 'free'", "1", Some(4)),
        ("SELECT sum(n) FROM pairs WHERE a IN (1, 2) AND b = 'y'", "6", Some(2)),
        ("SELECT sum(n) FROM pairs WHERE a = 1 AND b = 'x' OR a = 2 AND b = 'y'", "5", Some(2)),
        ("SELECT sum(n) FROM pairs WHERE a = 1", "3", None),
        ("SELECT count(*) FROM shop.users WHERE id = 1 OR tier = 'free'", "2", None),
    ] {
        shop.check(&[(sql, rows)]);
        let plan = shop.ask(&format!("EXPLAIN {sql}"));
        assert!(plan.contains(&lookups.map_or("files=".to_owned(), |count| format!("lookups={count},"))), "{plan}");
    }
}

#[test]
fn the_smaller_table_is_the_one_that_a_hash_join_holds() {
    let shop = shop();
    shop.create("tiers", "tier string", |_| {});
    shop.ingest("tiers", "tier\ntier 1");
    for from in ["t JOIN tiers USING (tier)", "tiers JOIN t USING (tier)"] {
        let plan = shop.ask(&format!("EXPLAIN SELECT id FROM {from}"));
        assert!(plan.find("default.tiers,").unwrap() < plan.find("default.t,").unwrap(), "{plan}");
    }
}

//! The temporal join, in each of its ways to read the table, against DataFusion's own join of the same rows.

use fastrand::Rng;
use itertools::Itertools;

use crate::shop::{Shop, run, session};

/// `versions` has about `keys` keys of the given columns, and `facts` so many rows. Some events of each are pending.
fn shop(key: &[&str], keys: u32, facts: u32, seed: u64) -> Shop {
    let (shop, mut rng) = (Shop::empty(), Rng::with_seed(seed));
    let names = key.iter().map(|column| column.split(' ').next().unwrap()).collect_vec();
    let values = |number: u32| {
        key.iter()
            .map(|column| if column.ends_with("string") { format!("k{number}") } else { (number / 2).to_string() })
            .join(",")
    };
    let day = |rng: &mut Rng| format!("2025-{:02}-{:02}", rng.u8(1..4), rng.u8(1..29));
    shop.create("versions", &format!("{}, n int, note string, label string", key.join(", ")), |rules| {
        rules.key = names.iter().map(|&name| name.to_owned()).collect();
    });
    for (count, is_deferred) in [(3 * keys, false), (20, true)] {
        let event = |_| {
            let op = if rng.u8(..8) == 0 { "delete" } else { "upsert" };
            format!(
                "{op},{},{},{},note {},{}",
                day(&mut rng),
                values(rng.u32(..keys)),
                rng.u8(..10),
                rng.u32(..),
                ["", "low", "high"][rng.usize(..3)]
            )
        };
        let csv =
            format!("_event_op,_event_time,{},n,note,label\n{}", names.join(","), (0..count).map(event).join("\n"));
        shop.ingest_with("versions", &csv, |options| options.defer = is_deferred);
    }
    // A fact's integers are wider than the table's.
    shop.create("facts", &format!("fact int, at timestamptz, {}", key.join(", ").replace(" int", " bigint")), |_| {});
    let fact = |number| {
        let at = if rng.u8(..20) == 0 { String::new() } else { day(&mut rng) };
        let key = if rng.u8(..20) == 0 { ",".repeat(key.len() - 1) } else { values(rng.u32(..keys + 5)) };
        format!("{number},{at},{key}")
    };
    shop.ingest("facts", &format!("fact,at,{}\n{}", names.join(","), (0..facts).map(fact).join("\n")));
    shop
}

fn check(shop: &Shop, memory: u64, on: &str) {
    let mut ours = session(&shop.reopened(memory));
    for (kind, condition) in
        [("", ""), ("LEFT", ""), ("", "AND v.n > 4"), ("LEFT", "AND v.n > 4 AND v.n <> f.fact % 10")]
    {
        let select = "SELECT f.fact, v.n, v.note, v.label, v.valid_to FROM facts f";
        let temporal =
            format!("{select} {kind} JOIN versions FOR SYSTEM_TIME AS OF f.at v ON {on} {condition} ORDER BY 1");
        let plan = run(&mut ours, &format!("EXPLAIN {temporal}")).unwrap();
        assert!(plan.contains("TemporalJoin") && !plan.contains("JoinExec"), "{plan}");

        let valid = "v.valid_from <= f.at AND f.at < v.valid_to";
        let plain = format!(
            "{select} {kind} JOIN (SELECT * FROM versions__history LIMIT 1000000) v ON {on} AND {valid} {condition} ORDER BY 1"
        );
        assert!(!shop.ask(&format!("EXPLAIN {plain}")).contains("TemporalJoin"));
        let expected = shop.ask(&plain);
        assert!(expected.contains("note"));
        assert!(run(&mut ours, &temporal).unwrap() == expected, "{temporal}");
    }
}

#[test]
fn few_facts_are_looked_up() {
    check(&shop(&["id int"], 300, 200, 1), 1 << 30, "v.id = f.id");
    check(&shop(&["region string", "id bigint"], 300, 200, 2), 1 << 30, "f.id = v.id AND v.region = f.region");
}

#[test]
fn many_facts_stream_past_the_table_in_memory() {
    check(&shop(&["id int"], 24_000, 9000, 3), 1 << 30, "v.id = f.id");
    check(&shop(&["region string", "id bigint"], 500, 3000, 4), 1 << 30, "f.id = v.id AND v.region = f.region");
}

#[test]
fn where_the_table_does_not_fit_the_facts_are_sorted() {
    check(&shop(&["id string"], 15_000, 5000, 5), 6 << 20, "v.id = f.id");
}

#[test]
fn each_way_to_write_it_is_the_temporal_join() {
    let shop = Shop::new();
    shop.create("shop.orders", "id int, user bigint, at timestamptz", |_| {});
    shop.ingest("shop.orders", "id,user,at\n1,1,2025-01-15\n2,1,2025-02-01\n3,3,2025-04-01\n4,2,2025-04-01");
    let as_of = "shop.users FOR SYSTEM_TIME AS OF o.at u";
    for from in [
        format!("shop.orders o JOIN {as_of} ON u.id = o.user"),
        format!("shop.orders o, {as_of} WHERE u.id = o.user"),
        format!("shop.orders o CROSS JOIN {as_of} WHERE u.id = o.user"),
        format!("(shop.orders o LEFT JOIN {as_of} ON u.id = o.user) WHERE u.name IS NOT NULL"),
        format!(
            "shop.orders o JOIN {as_of} ON u.id = o.user JOIN shop.users FOR SYSTEM_TIME AS OF u.valid_from w ON w.id = u.id"
        ),
        "shop.users__history u JOIN shop.orders o ON u.id = o.user AND o.at >= u.valid_from AND o.at < u.valid_to"
            .to_owned(),
    ] {
        let sql = format!("SELECT o.id, u.tier FROM {from} ORDER BY 1");
        shop.check(&[(&sql, "1,free;2,gold;4,free"), (&format!("SELECT count(*) FROM {from}"), "3")]);
        let plan = shop.ask(&format!("EXPLAIN {sql}"));
        assert!(plan.contains("TemporalJoin") && !plan.contains("JoinExec"), "{plan}");
    }
}

#[test]
fn without_the_key_a_time_meets_all_versions_of_then() {
    let months = "generate_series(DATE '2025-01-15', DATE '2025-03-15', INTERVAL '1 month') m(day)";
    Shop::new().check(&[
        (&format!("SELECT count(*) FROM {months} CROSS JOIN shop.users FOR SYSTEM_TIME AS OF m.day GROUP BY day ORDER BY day"), "2;3;2"),
        (&format!("SELECT name FROM {months} LEFT JOIN shop.users FOR SYSTEM_TIME AS OF day ON name > 'C' ORDER BY day"), "null;Cy;null"),
    ]);
}

//! A dump ends every key that it lacks, so one that lacks many is told or refused.

use std::ops::Range;

use ziplake_engine::Ingested;

use crate::shop::{Shop, TABLE, keyed};

fn dump(shop: &Shop, keys: Range<i64>, day: u32) -> ziplake_engine::Result<Ingested> {
    let rows: String = keys.map(|key| format!("{key},a\n")).collect();
    shop.try_ingest(&format!("id,name\n{rows}"), |options| {
        (options.dump, options.at, options.defer) = (true, Some(format!("2025-01-0{day}")), day.is_multiple_of(2));
    })
}

#[test]
fn a_dump_that_was_cut_off_is_told_and_the_whole_one_undoes_it() {
    let shop = Shop::of_names();
    dump(&shop, 0..200, 1).unwrap();
    let rows = shop.rows();
    let warnings = dump(&shop, 0..100, 2).unwrap().warnings;
    assert!(warnings[0].contains("deletes 100 of the 200 keys") && warnings[0].contains("same `at`"), "{warnings:?}");
    shop.maintain(|_| {});
    assert_eq!(dump(&shop, 0..200, 2).unwrap().warnings, [""; 0]);
    assert_eq!(shop.rows(), rows);
    assert_eq!(dump(&shop, 0..101, 3).unwrap().warnings, [""; 0]);
}

#[test]
fn a_limit_counts_the_keys_that_end_and_not_the_rows() {
    for on_delete in ["close", "flag"] {
        let (shop, mut rules) = (Shop::new(), keyed("id"));
        rules.on_delete = Some(on_delete.to_owned());
        rules.properties.insert("ziplake.dump.max-deleted".to_owned(), "20%".to_owned());
        shop.warehouse.create(TABLE, "id bigint, name string", &rules).unwrap();
        for (keys, day) in [(0..10, 1), (2..12, 2), (4..14, 3)] {
            dump(&shop, keys, day).unwrap();
        }
        let (rows, refusal) = (shop.rows(), dump(&shop, 7..99, 4).unwrap_err().to_string());
        assert!(refusal.contains("would delete 3 of the 10 keys"), "{refusal}");
        assert_eq!(shop.rows(), rows);
    }
}

#[test]
fn a_dump_sets_aside_only_a_row_without_a_key() {
    let shop = Shop::of_names();
    let quarantined = |text: &str| {
        shop.try_ingest(text, |options| {
            (options.dump, options.at, options.quarantine) = (true, Some("2025-01-01".into()), true)
        })
    };
    assert!(quarantined("id,name\n1,a\n2,b,extra\n").unwrap_err().to_string().contains("count as deleted"));
    assert_eq!(quarantined("id,name\n1,a\n,b\n").unwrap().rejected, 1);
    assert_eq!(shop.rows(), ["1 a 2025-01-01 open"]);
}

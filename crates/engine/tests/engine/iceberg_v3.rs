//! Iceberg's format version 3. The property tests and the simulation run on it too, and other engines judge its files.

use iceberg::spec::DataFileFormat;
use itertools::Itertools;
use ziplake_engine::{Alter, Rules};

use crate::costs::users;
use crate::shop::{Shop, TABLE, keyed};

const VERSION: &str = "format-version";

fn shop_in(version: &str) -> Shop {
    let (shop, mut rules) = (Shop::new(), keyed("id"));
    rules.properties = [(VERSION.to_owned(), version.to_owned())].into();
    shop.warehouse.create(TABLE, "id bigint, name string", &rules).unwrap();
    shop.names(&users(0..1000, "2025-01-01"));
    shop
}

fn are_v3(shop: &Shop) -> [bool; 2] {
    ["", "__changes"]
        .map(|suffix| shop.warehouse.lake().load(&format!("{TABLE}{suffix}").parse().unwrap()).unwrap().is_v3())
}

/// Each delete file of the history: whether it is a vector, and how many rows it deletes.
fn deletes(shop: &Shop) -> Vec<(bool, u64)> {
    let lake = shop.warehouse.lake();
    let files = lake.files(&lake.load(&TABLE.parse().unwrap()).unwrap()).unwrap();
    files
        .data
        .iter()
        .flat_map(|file| &file.deletes)
        .map(|deletes| (deletes.file.file_format() == DataFileFormat::Puffin, deletes.rows()))
        .collect_vec()
}

#[test]
fn a_data_file_has_one_vector_however_many_commits_delete_from_it() {
    let shop = shop_in("3");
    for id in 0..3 {
        shop.names(&format!("{id},Eve,2025-01-02"));
    }
    assert_eq!((are_v3(&shop), deletes(&shop)), ([true; 2], vec![(true, 3)]));
    assert_eq!(shop.rows().len(), 1003);
    shop.assert_sound();
}

#[test]
fn an_upgrade_keeps_the_rows_and_the_next_delete_takes_the_old_ones_into_its_vector() {
    let shop = shop_in("2");
    shop.names("1,Eve,2025-01-02");
    assert_eq!((are_v3(&shop), deletes(&shop)), ([false; 2], vec![(false, 1)]));
    let rows = shop.rows();

    shop.set(VERSION, "3");
    assert_eq!((are_v3(&shop), shop.rows()), ([true; 2], rows));
    shop.names("2,Eve,2025-01-02");
    assert_eq!((deletes(&shop), shop.rows().len()), (vec![(true, 2)], 1002));
    shop.assert_sound();
}

#[test]
fn a_table_stays_in_its_version() {
    let shop = shop_in("3");
    shop.table().rebuild(&Rules::default()).unwrap();
    assert_eq!(are_v3(&shop), [true; 2]);
    for (version, cause) in [("2", "no way back"), ("4", "use 2 or 3")] {
        let set = |change: &mut Alter| change.set = [(VERSION.to_owned(), version.to_owned())].into();
        let refusal = shop.alter(set).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn the_names_of_the_lineage_are_no_columns() {
    let refusal = shop_in("3").try_ingest("id,_row_id,_event_time\n1,5,2025-01-02\n", |_| {}).unwrap_err().to_string();
    assert!(refusal.contains("_row_id"), "{refusal}");
}

//! Going on without a file of the log.

use std::path::PathBuf;

use ziplake_engine::{Config, Engine};

use crate::shop::{Shop, keyed, time};

/// Runs `write`, and gives the log file that it added.
fn file_of(shop: &Shop, write: impl FnOnce()) -> PathBuf {
    let before = shop.files("shop/users__changes/data");
    write();
    shop.files("shop/users__changes/data").into_iter().find(|file| !before.contains(file)).unwrap()
}

/// The shop after a restart, with nothing cached.
fn without(shop: Shop, file: &PathBuf) -> Shop {
    std::fs::remove_file(file).unwrap();
    Shop { warehouse: Engine::open(shop.folder.path(), &Config::default()).unwrap(), ..shop }
}

fn defer(shop: &Shop, lines: &str) {
    shop.ingest_with(&format!("id,name,_event_time\n{lines}\n"), |options| options.defer = true);
}

#[test]
fn pending_events_are_named_and_given_up_only_when_asked() {
    let shop = Shop::of_names();
    shop.names("1,ann,2025-01-01");
    let lost = file_of(&shop, || defer(&shop, "2,ben,2025-01-02\n5,eve,2025-01-05"));
    defer(&shop, "3,cy,2025-01-03");
    let shop = without(shop, &lost);

    let report = shop.table().salvage(false, None).unwrap();
    let [loss] = &report.files[..] else { panic!("{report:?}") };
    assert_eq!((loss.events, loss.zipped, report.given_up), (2, false, false));
    assert_eq!((loss.first_time, loss.last_time), (Some(time("2025-01-02")), Some(time("2025-01-05"))));
    assert_eq!((loss.first_key.as_deref(), loss.last_key.as_deref()), (Some("2"), Some("5")));
    assert!(shop.table().zip().is_err());

    assert!(shop.table().salvage(true, None).unwrap().given_up);
    assert_eq!(shop.rows(), ["1 ann 2025-01-01 open", "3 cy 2025-01-03 open"]);
    shop.assert_sound();
    assert!(shop.table().salvage(true, None).unwrap().files.is_empty());
}

#[test]
fn what_zipped_events_made_is_kept_through_late_events_and_a_rebuild() {
    for lost_text in [
        "id,name,_event_op,_event_time\n1,anna,upsert,2025-01-10\n2,,delete,2025-01-10\n3,cy,upsert,2025-01-10\n",
        "id,name,_event_op,_event_time\n,,truncate,2025-01-10\n1,anna,upsert,2025-01-10\n3,cy,upsert,2025-01-10\n",
    ] {
        let [shop, whole] = [Shop::of_names(), Shop::of_names()];
        let fill = |shop: &Shop| {
            shop.names("1,ann,2025-01-01\n2,ben,2025-01-01");
            let file = file_of(shop, || _ = shop.ingest_with(lost_text, |_| {}));
            shop.names("1,annie,2025-01-20");
            file
        };
        let [lost, _] = [&shop, &whole].map(fill);
        let shop = without(shop, &lost);

        let report = shop.table().salvage(true, None).unwrap();
        assert!(report.files[0].zipped && report.restated_events > 0, "{report:?}");
        assert_eq!((report.versions_removed, report.versions_added), (0, 0));
        shop.assert_sound();
        for shop in [&shop, &whole] {
            shop.names("1,late,2025-01-05");
            shop.table().rebuild(&keyed("id")).unwrap();
        }
        assert_eq!(shop.rows(), whole.rows());
    }
}

#[test]
fn a_history_that_is_lost_too_is_made_from_what_is_left() {
    let shop = Shop::of_names();
    shop.names("1,ann,2025-01-01");
    let lost = file_of(&shop, || _ = shop.names("2,ben,2025-01-02"));
    shop.files("shop/users/data").iter().for_each(|file| std::fs::remove_file(file).unwrap());
    let shop = without(shop, &lost);

    assert_eq!(shop.table().salvage(true, None).unwrap().versions_unreadable, 2);
    assert_eq!(shop.rows(), ["1 ann 2025-01-01 open"]);
    shop.assert_sound();
}

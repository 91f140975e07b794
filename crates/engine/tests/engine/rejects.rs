//! Replaying, clearing and maintaining the records that were quarantined.

use ziplake_engine::{Erase, Ingest, Replayed};

use crate::shop::{Shop, TABLE, keyed};

fn with_visits() -> Shop {
    let shop = Shop::new();
    shop.warehouse.create(TABLE, "id bigint, visits bigint", &keyed("id")).unwrap();
    shop
}

fn quarantine(shop: &Shop, text: &str) -> u64 {
    shop.ingest_with(text, |options| options.quarantine = true).rejected
}

fn widen(shop: &Shop) {
    shop.alter(|change| change.retype = vec![("visits".to_owned(), "string".to_owned())]).unwrap();
}

fn replay(shop: &Shop) -> Replayed {
    shop.table().replay_rejects(&Ingest::default()).unwrap()
}

#[test]
fn a_record_is_taken_at_its_own_time_once_the_table_can_hold_it() {
    let debezium = |id: i64, visits: &str| {
        let source = r#""source":{"connector":"postgresql","ts_ms":1735776000000}"#;
        format!("{{\"op\":\"u\",\"after\":{{\"id\":{id},\"visits\":{visits}}},{source}}}\n")
    };
    for text in [
        "id,visits,_event_time\n1,many,2025-01-02\n2,7,2025-01-02\n".to_owned(),
        "Visits of January\n\nvisits;_event_time;id\r\n\"many\";2025-01-02;1\r\n7;2025-01-02;2\r\n".to_owned(),
        r#"{"id":1,"visits":"many","_event_time":"2025-01-02"}{"id":2,"visits":7,"_event_time":"2025-01-02"}"#
            .replace("}{", "}\n{"),
        debezium(1, "\"many\"") + &debezium(2, "7"),
    ] {
        let shop = with_visits();
        assert_eq!(quarantine(&shop, &text), 1, "{text}");
        let unchanged = replay(&shop);
        assert_eq!((unchanged.replayed, unchanged.rejected, shop.table().status().unwrap().rejected), (0, 1, 1));

        widen(&shop);
        let replayed = replay(&shop);
        assert_eq!((replayed.replayed, replayed.events, replayed.rejected), (1, 1, 0), "{text}: {replayed:?}");
        assert_eq!(shop.rows(), ["1 many 2025-01-02 open", "2 7 2025-01-02 open"], "{text}");
        assert_eq!((replay(&shop).replayed, shop.table().status().unwrap().rejected), (0, 0));
        shop.assert_sound();
    }
}

#[test]
fn a_record_that_is_still_bad_stays_once_with_its_new_reason() {
    let shop = with_visits();
    assert_eq!(quarantine(&shop, "id,visits,_event_time\n1,many,2025-01-02\n2,few,someday\n3,3,2025-01-02\n"), 2);
    widen(&shop);
    assert_eq!(replay(&shop).rejected, 1);
    let rejects = shop.rejects();
    assert_eq!((rejects.len(), &rejects[0]["line"]), (1, &3.into()));
    assert!(rejects[0]["reason"].as_str().unwrap().contains("someday"), "{rejects:?}");

    assert_eq!(shop.warehouse.clear_rejects(TABLE).unwrap(), 1);
    assert!(shop.rejects().is_empty());
}

#[test]
fn a_replay_does_not_bring_back_an_erased_key() {
    let shop = with_visits();
    quarantine(&shop, "id,visits,_event_time\n41,many,2025-01-02\n52,few,2025-01-02\n63,3,2025-01-02\n");
    shop.table().erase_all(&Erase { keys: vec![vec!["41".to_owned()]], ..Erase::default() }).unwrap();
    widen(&shop);
    replay(&shop);
    assert_eq!(shop.rows(), ["52 few 2025-01-02 open", "63 3 2025-01-02 open"]);
}

#[test]
fn a_file_that_was_taken_can_be_taken_again() {
    let (shop, text) = (with_visits(), "id,visits,_event_time\n1,many,2025-01-02\n2,7,2025-01-02\n");
    quarantine(&shop, text);
    widen(&shop);
    assert_eq!(shop.ingest_with(text, |_| {}).events, 0);
    assert_eq!(shop.ingest_with(text, |options| options.retake = true).events, 2);
    assert_eq!(shop.rows().len(), 2);
}

#[test]
fn maintenance_compacts_the_rejects_and_keeps_them_all() {
    let shop = with_visits();
    for id in 0..40 {
        quarantine(&shop, &format!("id,visits,_event_time\n{id},many,2025-01-02\n99,{id},2025-01-02\n"));
    }
    let (lake, before) = (shop.warehouse.lake(), shop.rejects());
    shop.maintain(|_| {});
    let files = lake.files(&lake.load(&"shop.users__rejects".parse().unwrap()).unwrap()).unwrap();
    assert_eq!((files.data.len(), before.len()), (1, 40));
    assert_eq!(shop.rejects(), before);
}

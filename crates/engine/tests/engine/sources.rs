//! A live source's position, which moves with its events or not at all.

use ziplake_engine::source::{Checkpoint, parse_time, positions};
use ziplake_engine::{Alter, ErrorKind, Ingest, Ingested, Input, Rules};

use crate::faults::overtaken;
use crate::shop::{Shop, TABLE, collect};

const ANN: &str = r#"{"id":1,"name":"ann","_event_time":"2025-01-01"}"#;

fn step(shop: &Shop, text: &str, from: Option<&str>, to: &str) -> ziplake_engine::Result<Ingested> {
    let mut options = Ingest::default();
    (options.defer, options.retake, options.quarantine) = (true, true, true);
    options.rules.key = vec!["id".to_owned()];
    let (source, from, to) = ("feed".to_owned(), from.map(str::to_owned), to.to_owned());
    shop.warehouse.ingest_from_source(
        TABLE,
        &[Input::bytes("input", text)],
        &options,
        Checkpoint { source, from, to, heartbeat: None, record: None },
    )
}

fn position(shop: &Shop) -> Option<String> {
    let own = positions(&shop.warehouse, TABLE, "feed").unwrap();
    assert_eq!(own, positions(&shop.warehouse, "shop.*", "feed").unwrap());
    own.into_values().next()
}

#[test]
fn a_position_moves_with_every_kind_of_batch() {
    let shop = Shop::new();
    assert_eq!(step(&shop, "{broken\n", None, "1").unwrap().rejected, 1);
    assert_eq!((position(&shop), shop.warehouse.tables().unwrap()), (None, vec![]));

    assert!(step(&shop, ANN, None, "2").unwrap().created);
    assert_eq!(step(&shop, "", Some("2"), "3").unwrap().events, 0);
    let wider = r#"{"id":2,"name":"bo","age":7,"_event_time":"2025-01-01"}"#;
    assert_eq!(step(&shop, wider, Some("3"), "4").unwrap().added_columns, ["age"]);
    assert_eq!(step(&shop, "{broken\n", Some("4"), "5").unwrap().rejected, 1);
    assert_eq!((position(&shop).unwrap(), shop.view().pending_events()), ("5".to_owned(), 2));
    assert_eq!(collect(|sink| shop.warehouse.rejects(TABLE, sink)).len(), 2);
}

#[test]
fn a_batch_read_from_another_position_commits_nothing() {
    let shop = Shop::of_names();
    step(&shop, ANN, None, "1").unwrap();
    for from in [None, Some("0")] {
        assert_eq!(step(&shop, ANN, from, "2").unwrap_err().kind(), ErrorKind::Conflict);
    }
    let slow = overtaken(&shop, "users__changes", |shop| _ = step(shop, ANN, Some("1"), "2").unwrap());
    assert_eq!(step(&slow, ANN, Some("1"), "3").unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!((position(&shop).unwrap(), shop.view().pending_events()), ("2".to_owned(), 2));
}

#[test]
fn a_position_outlives_repairs() {
    let shop = Shop::of_names();
    step(&shop, ANN, None, "1").unwrap();
    shop.table().rebuild(&Rules::default()).unwrap();
    let mut change = Alter::default();
    change.retype = vec![("id".to_owned(), "string".to_owned())];
    shop.table().alter(&change).unwrap();
    shop.table().erase(&["1"]).unwrap();
    shop.maintain(|options| options.force = true);
    assert_eq!(position(&shop).unwrap(), "1");
}

#[test]
fn a_sources_time_is_in_its_zone_however_that_is_spelled() {
    let midnight = |zone| parse_time("2025-01-01", Some(zone));
    assert_eq!(midnight("Europe/Berlin"), parse_time("2024-12-31T23:00:00Z", None));
    assert_eq!(midnight("europe/berlin"), midnight("Europe/Berlin"));
    assert_eq!(midnight("Berlin"), Err("\"Berlin\" is not a time zone".to_owned()));
}

//! Columns that a live source renames.

use ziplake_engine::source::{Checkpoint, positions};
use ziplake_engine::{Alter, ErrorKind, Result, Rules};

use crate::faults::overtaken;
use crate::shop::{Shop, TABLE, keyed};

fn rename_from(shop: &Shop, renames: &[(&str, &str)], from: Option<String>) -> Result<()> {
    let renames: Vec<_> = renames.iter().map(|&(old, new)| (old.to_owned(), new.to_owned())).collect();
    let to = format!("{}+", from.as_deref().unwrap_or_default());
    shop.warehouse.rename_source_columns(
        TABLE,
        &renames,
        Checkpoint { source: "db".to_owned(), from, to, heartbeat: None, record: None },
    )
}

fn position(shop: &Shop) -> Option<String> {
    positions(&shop.warehouse, TABLE, "db").unwrap().into_values().next()
}

fn rename(shop: &Shop, renames: &[(&str, &str)]) {
    rename_from(shop, renames, position(shop)).unwrap();
}

/// With the columns `id`, `a` and `b`, and one row.
fn shop_with(rules: &Rules) -> Shop {
    let shop = Shop::new();
    shop.warehouse.create(TABLE, "id bigint, a string, b string", rules).unwrap();
    shop.ingest_with("id,a,b,_event_time\n1,x,y,2025-01-01\n", |_| {});
    shop
}

#[test]
fn a_swap_keeps_each_columns_history_and_rules() {
    let mut rules = keyed("id");
    rules.untracked = Some(vec!["b".to_owned()]);
    let shop = shop_with(&rules);
    let table = shop.table();
    rename(&shop, &[("a", "b"), ("b", "a"), ("id", "user"), ("unknown", "other")]);
    assert_eq!(table.latest_view().key_columns(), ["user"]);
    assert_eq!((shop.columns(), position(&shop)), ("user bigint, b string, a string".to_owned(), Some("+".to_owned())));

    shop.maintain(|options| options.patient = true);
    let stored = shop.iceberg_history();
    assert_eq!(stored.metadata.current_schema().as_struct().fields()[1].name, "b");
    assert_eq!((stored.text("ziplake.key"), stored.text("ziplake.untracked")), (Some("user"), Some("a")));
    shop.ingest_with("user,a,b,_event_time\n1,z,x,2025-02-01\n", |_| {});
    assert_eq!(shop.rows(), ["1 x z 2025-01-01 open"]);
    shop.assert_sound();
}

#[test]
fn a_first_load_that_is_still_pending_is_zipped_under_the_new_names() {
    let shop = Shop::new();
    shop.ingest_with("id,a,b,_event_time\n1,x,y,2025-01-01\n", |options| {
        (options.rules, options.defer) = (keyed("id"), true)
    });
    rename(&shop, &[("a", "b"), ("b", "a")]);
    shop.table().zip().unwrap();
    assert_eq!(
        (shop.columns(), shop.rows()),
        ("id bigint, b string, a string".into(), vec!["1 x y 2025-01-01 open".into()])
    );
    shop.assert_sound();
}

#[test]
fn an_old_name_is_free_and_a_dropped_column_moves_aside() {
    let shop = shop_with(&keyed("id"));
    rename(&shop, &[("a", "b")]);
    assert_eq!(shop.ingest_with("id,a,b,_event_time\n2,new,x,2025-01-01\n", |_| {}).added_columns, ["a"]);
    rename(&shop, &[("a", "B")]);
    assert_eq!(shop.columns(), "id bigint, b_dropped_2 string, b_dropped string, B string");
    assert_eq!(shop.rows(), ["1 x y null 2025-01-01 open", "2 x null new 2025-01-01 open"]);
}

#[test]
fn aliases_follow_and_none_captures_a_new_name() {
    let shop = shop_with(&keyed("id"));
    let mut change = Alter::default();
    change.rename = vec![("a".to_owned(), "first".to_owned()), ("b".to_owned(), "second".to_owned())];
    shop.table().alter(&change).unwrap();
    rename(&shop, &[("a", "b"), ("b", "second")]);
    let added = shop.ingest_with("id,b,second,a,_event_time\n2,p,q,r,2025-01-01\n", |_| {}).added_columns;
    assert_eq!((added, shop.columns()), (vec!["a".into()], "id bigint, first string, second string, a string".into()));
    assert_eq!(shop.rows()[1], "2 p q r 2025-01-01 open");

    // The alias `b` must not wait behind the column of that name, to take the next `b` that the source adds.
    rename(&shop, &[("a", "b")]);
    rename(&shop, &[("b", "c")]);
    assert_eq!(shop.ingest_with("id,b,_event_time\n3,s,2025-01-01\n", |_| {}).added_columns, ["b"]);
}

#[test]
fn settings_follow_at_once_and_reach_the_history_with_a_zip_or_a_rebuild() {
    let catch_ups: [fn(&Shop); 2] =
        [|shop| _ = shop.maintain(|_| {}), |shop| _ = shop.table().rebuild(&Rules::default()).unwrap()];
    for catch_up in catch_ups {
        let shop = shop_with(&keyed("id"));
        shop.set("ziplake.sort", "zorder(A, b)");
        shop.set("ziplake.index.bitmap", "a");
        shop.set("ziplake.retain.column.a", "90d");
        rename(&shop, &[("a", "c")]);
        rename(&shop, &[("c", "d"), ("b", "a")]);
        shop.set("ziplake.index.bloom", "a");
        shop.table().status().unwrap();

        catch_up(&shop);
        let stored = shop.iceberg_history();
        let settings = ["sort", "index.bitmap", "index.bloom", "retain.column.d", "retain.column.a"];
        let values = settings.map(|name| stored.text(&format!("ziplake.{name}")));
        assert_eq!(values, [Some("zorder(d,a)"), Some("d"), Some("a"), Some("90d"), None]);
        shop.assert_sound();
    }
}

#[test]
fn a_refused_rename_changes_nothing() {
    let shop = shop_with(&keyed("id"));
    let wrong: [&[_]; 5] =
        [&[("a", "valid_to")], &[("a", "_Event_op")], &[("a", " ")], &[("id", "x,y")], &[("a", "c"), ("b", "c")]];
    for renames in wrong {
        assert_eq!(rename_from(&shop, renames, None).unwrap_err().kind(), ErrorKind::Invalid, "{renames:?}");
    }
    assert_eq!(rename_from(&shop, &[("a", "c")], Some("9".to_owned())).unwrap_err().kind(), ErrorKind::Conflict);
    let slow = overtaken(&shop, "users__changes", |shop| rename(shop, &[]));
    assert_eq!(rename_from(&slow, &[("a", "c")], None).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!((shop.columns(), position(&shop)), ("id bigint, a string, b string".to_owned(), Some("+".to_owned())));
}

#[test]
fn a_setting_that_is_made_during_a_rename_follows_it() {
    let shop = shop_with(&keyed("id"));
    rename(&overtaken(&shop, "users__changes", |shop| shop.set("ziplake.sort", "a")), &[("a", "c")]);
    shop.table().zip().unwrap();
    assert_eq!(shop.iceberg_history().text("ziplake.sort"), Some("c"));
}

//! Dropping a column for good.

use ziplake_engine::Result;

use crate::shop::{Shop, TABLE, keyed};

const HEADER: &str = "id,name,phone,_event_time\n";

fn with_phones() -> Shop {
    let shop = Shop::new();
    shop.warehouse.create(TABLE, "id bigint, name string, phone string", &keyed("id")).unwrap();
    shop.set("write.parquet.compression-codec", "uncompressed");
    shop.set("ziplake.index.bitmap", "name,phone");
    for line in ["1,ann,secret-1,2025-01-01", "1,ann,secret-2,2025-02-01", "1,anna,secret-2,2025-03-01"] {
        shop.ingest_with(&format!("{HEADER}{line}\n"), |_| {});
        shop.maintain(|_| {});
    }
    shop
}

fn drop_column(shop: &Shop, name: &str) -> Result<()> {
    shop.alter(|change| change.drop = vec![name.to_owned()])
}

#[test]
fn its_values_are_in_no_file_and_the_versions_that_it_alone_made_are_joined() {
    let shop = with_phones();
    assert!(shop.try_store(&format!("{HEADER}2,ben,secret-3,2025-01-01\n")));
    shop.ingest_with(&format!("{HEADER}3,cy,secret-4,someday\n"), |options| options.quarantine = true);
    assert!(!shop.files_holding("secret").is_empty() && shop.rejects()[0].to_string().contains("secret"));

    drop_column(&shop, "phone").unwrap();
    assert_eq!(shop.rows(), ["1 ann 2025-01-01 2025-03-01", "1 anna 2025-03-01 open", "2 ben 2025-01-01 open"]);
    assert!(shop.files_holding("secret").is_empty(), "{:?}", shop.files_holding("secret"));
    assert!(!shop.rejects()[0].to_string().contains("secret"));
    shop.assert_sound();
    drop_column(&shop, "phone").unwrap();
}

#[test]
fn later_inputs_do_not_add_it_again_by_any_of_its_names() {
    let shop = with_phones();
    shop.alter(|change| change.rename = vec![("phone".to_owned(), "mobile".to_owned())]).unwrap();
    drop_column(&shop, "mobile").unwrap();
    for name in ["phone", "mobile", "Mobile"] {
        shop.ingest_with(&format!("id,name,{name},_event_time\n2,ben,secret,2025-01-01\n"), |_| {});
        shop.ingest_with(&format!("{{\"id\":3,\"name\":\"cy\",\"{name}\":\"secret\"}}\n"), |options| {
            options.at = Some("2025-01-01".to_owned())
        });
    }
    assert_eq!(shop.columns(), "id bigint, name string");
    assert!(shop.files_holding("secret").is_empty());

    shop.alter(|change| change.unset = vec!["ziplake.dropped-columns".to_owned()]).unwrap();
    shop.ingest_with(&format!("{HEADER}4,di,new,2025-01-01\n"), |_| {});
    assert_eq!(shop.columns(), "id bigint, name string, phone string");
    assert_eq!(shop.rows()[0], "1 ann null 2025-01-01 2025-03-01");
}

#[test]
fn the_key_and_an_unknown_column_are_refused() {
    let shop = with_phones();
    assert!(drop_column(&shop, "id").unwrap_err().to_string().contains("in the key"));
    assert!(drop_column(&shop, "fax").unwrap_err().to_string().contains("fax"));
    assert_eq!(shop.columns(), "id bigint, name string, phone string");
}

//! Prepared statements, and the lookups among them.

use arrow::datatypes::DataType;
use ziplake_sql::{Outcome, Prepared, Result, ScalarValue, Session};

use crate::shop::{Shop, run, text};

fn prepare(session: &Session, sql: &str, declared: &[Option<DataType>]) -> Prepared {
    session.prepare(&ziplake_sql::parse(sql).unwrap()[0], declared).unwrap()
}

/// The rows, and whether they were there without running a plan.
fn execute(session: &mut Session, prepared: &Prepared, values: &[Option<&str>]) -> Result<(String, bool)> {
    let values: Vec<ScalarValue> = values.iter().map(|&value| value.into()).collect();
    let outcome = session.execute(prepared, &values)?;
    let is_lookup = matches!(&outcome, Outcome::Rows(rows) if rows.is_ready());
    Ok((text(outcome)?, is_lookup))
}

#[test]
fn a_parameter_has_the_type_of_its_place() {
    let sql = "SELECT $4, $5::date FROM shop.users FOR SYSTEM_TIME AS OF $1 WHERE id > $2 LIMIT $3";
    let shop = Shop::new();
    let mut session = shop.session();
    let prepared = prepare(&session, sql, &[]);
    let types: Vec<String> = prepared.parameter_types().iter().map(ziplake_formats::type_name).collect();
    assert_eq!(types, ["timestamptz", "bigint", "bigint", "string", "date"]);
    let values = ["2025-01-25", "1", "1", "'; --", "2025-05-06"].map(Some);
    assert_eq!(execute(&mut session, &prepared, &values).unwrap().0, "'; --,2025-05-06");
    let values = ["2025-01-25", "one", "1", "", "2025-05-06"].map(Some);
    assert!(execute(&mut session, &prepared, &values).unwrap_err().message.contains("$2"));
    assert!(execute(&mut session, &prepared, &[]).unwrap_err().message.contains("5 parameters"));
}

#[test]
fn a_decimal_parameter_is_not_rounded() {
    let shop = Shop::empty();
    shop.create("prices", "price decimal(9,2)", |_| {});
    shop.ingest("prices", "price\n1.25");
    let mut session = shop.session();
    let prepared = prepare(&session, "SELECT price FROM prices WHERE price = $1", &[]);
    assert_eq!(execute(&mut session, &prepared, &[Some("1.250")]).unwrap(), ("1.25".to_owned(), true));
    assert_eq!(execute(&mut session, &prepared, &[Some("1.251")]).unwrap().0, "");
}

#[test]
fn a_lookup_gives_what_the_plan_would() {
    let shop = Shop::new();
    let mut session = shop.session();
    let as_of = "SELECT u.tier AS t, valid_to FROM shop.users FOR SYSTEM_TIME AS OF $2 u WHERE $1 = u.id LIMIT 1";
    let [current, as_of] =
        ["SELECT * FROM shop.users WHERE id = $1 AND $2 = $2", as_of].map(|sql| prepare(&session, sql, &[]));
    assert!(!execute(&mut session, &current, &[Some("1"), Some("")]).unwrap().1);
    let planned = "SELECT tier, valid_to FROM shop.users FOR SYSTEM_TIME AS OF $2 WHERE id + 0 = $1";
    let planned = prepare(&session, planned, &[Some(DataType::Int64)]);
    for id in [Some("1"), Some("2"), Some("3"), Some("4"), None] {
        for at in [Some("2024-01-01"), Some("2025-02-01"), Some("2025-03-10"), Some("9999-12-31"), None] {
            let (rows, is_lookup) = execute(&mut session, &as_of, &[id, at]).unwrap();
            assert_eq!((rows, false), execute(&mut session, &planned, &[id, at]).unwrap(), "{id:?} {at:?}");
            assert_eq!(is_lookup, id.and(at).is_some());
        }
    }
}

#[test]
fn a_prepared_lookup_sees_new_commits_settings_and_columns() {
    let shop = Shop::new();
    let mut session = shop.session();
    let tier = prepare(&session, "SELECT tier FROM shop.users WHERE id = $1", &[Some(DataType::Int16)]);
    let all = prepare(&session, "SELECT * FROM shop.users WHERE id = $1", &[]);
    let first = |session: &mut Session| text(session.execute(&tier, &[1_i16.into()]).unwrap()).unwrap();
    assert_eq!(first(&mut session), "gold");
    let other_process = shop.reopened(1 << 30);
    let ingest = |csv: &str| {
        other_process.ingest("shop.users", &[ziplake_engine::Input::bytes("a.csv", csv)], &Default::default()).unwrap();
    };
    ingest("_event_time,id,name,tier\n2025-06-01,1,Ana,silver");
    assert_eq!(first(&mut session), "silver");
    ingest("_event_time,id,name,tier,city\n2025-06-02,1,Ana,bronze,Oslo");
    assert_eq!(first(&mut session), "bronze");
    assert!(execute(&mut session, &all, &[Some("1")]).unwrap_err().message.contains("prepare it again"));
    run(&mut session, "SET ziplake.at = '2025-01-02'").unwrap();
    assert_eq!(first(&mut session), "free");
}

//! The tables of a database source are read at the one instant through which all of them are complete.

use ziplake_engine::source::{Checkpoint, SourceRecord, parse_time, save_record};
use ziplake_engine::{Ingest, Input};

use crate::shop::Shop;

const RECORD: &str = "bank.bank__source";

/// As a source commits to one table: before its checkpoint, and whatever the other tables have.
fn commit(shop: &Shop, table: &str, from: Option<&str>, to: &str, balance: i32) {
    let input = Input::bytes("changes.csv", format!("_event_time,id,balance\n{to},1,{balance}"));
    let mut options = Ingest::default();
    options.rules.key = vec!["id".into()];
    let (from, to, record) = (from.map(str::to_owned), to.to_owned(), Some(RECORD.to_owned()));
    let checkpoint = Checkpoint { source: "bank".to_owned(), from, to, heartbeat: None, record };
    shop.engine.ingest_from_source(table, &[input], &options, checkpoint).unwrap();
}

fn complete_through(time: &str) -> SourceRecord {
    let current = ["bank.a".to_owned(), "bank.b".to_owned()].into();
    SourceRecord { complete_through: parse_time(time, None).ok(), current, ..SourceRecord::default() }
}

#[test]
fn half_of_a_transaction_is_never_seen() {
    let shop = Shop::empty();
    let (first, second) = ("2025-01-01", "2025-01-02");
    commit(&shop, "bank.a", None, first, 100);
    commit(&shop, "bank.b", None, first, 0);
    save_record(&shop.engine, RECORD, None, &complete_through(first)).unwrap();
    commit(&shop, "bank.a", Some(first), second, 70);

    let join = "SELECT a.balance, a.valid_to FROM (VALUES (1, now())) f(id, at) JOIN bank.a FOR SYSTEM_TIME AS OF f.at ON a.id = f.id";
    shop.check(&[
        ("SELECT a.balance, b.balance FROM bank.a, bank.b", "100,0"),
        ("SELECT balance FROM bank.a WHERE id = 1", "100"),
        ("SELECT balance, valid_to FROM bank.a FOR SYSTEM_TIME AS OF now() WHERE id = 1", "100,9999-12-31Z"),
        ("SELECT balance FROM bank.a__history WHERE valid_to = '9999-12-31'", "100"),
        ("SELECT count(*) FROM bank.a__history", "1"),
        (join, "100,9999-12-31Z"),
    ]);

    commit(&shop, "bank.b", Some(first), second, 30);
    save_record(&shop.engine, RECORD, Some(&complete_through(first)), &complete_through(second)).unwrap();
    shop.check(&[("SELECT a.balance, b.balance FROM bank.a, bank.b", "70,30"), (join, "70,9999-12-31Z")]);
}

#[test]
fn a_detached_source_holds_nothing_back() {
    let shop = Shop::empty();
    commit(&shop, "bank.a", None, "2025-01-01", 100);
    let detached =
        SourceRecord { progress: serde_json::json!({"is_detached": true}), ..complete_through("2025-01-01") };
    save_record(&shop.engine, RECORD, None, &detached).unwrap();
    shop.ingest("bank.a", "id,balance\n1,5");
    shop.check(&[("SELECT balance FROM bank.a", "5")]);
}

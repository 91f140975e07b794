//! What the names in `FROM` stand for.

use ziplake_sql::{ErrorKind, Position};

use crate::shop::{Shop, run};

#[test]
fn each_name_gives_its_rows_with_the_pending_events() {
    Shop::new().check(&[
        ("SELECT * FROM shop.users ORDER BY id", "1,Ana,gold;2,Bo,free"),
        ("SELECT count(*) FROM shop.users", "2"),
        (
            "SELECT * FROM shop.users__history WHERE id = 2 ORDER BY valid_from",
            "2,Bo,gold,2025-01-10Z,2025-03-01Z;2,Bo,free,2025-03-01Z,9999-12-31Z",
        ),
        (
            "SELECT id, valid_to FROM shop.users FOR SYSTEM_TIME AS OF '2025-01-15' ORDER BY id",
            "1,2025-02-01Z;2,2025-03-01Z",
        ),
        ("SELECT users.id FROM shop.users FOR SYSTEM_TIME AS OF DATE '2025-01-01'", "1"),
        ("SELECT count(*) FROM shop.users FOR SYSTEM_TIME AS OF now() - INTERVAL '1 day' AS u", "2"),
        ("SELECT count(*) FROM shop.users FOR SYSTEM_TIME AS OF '9999-12-31 12:00:00'", "2"),
        ("SELECT count(*) FROM shop.users FOR SYSTEM_TIME AS OF NULL", "0"),
        (
            "SELECT count(*) FROM shop.users FOR SYSTEM_TIME AS OF (SELECT max(valid_from) FROM shop.users__history)",
            "3",
        ),
        ("SET ziplake.at = '2025-01-15'; SELECT tier FROM shop.users ORDER BY id", "free;gold"),
        ("SET ziplake.at = '2025-01-15'; SELECT tier FROM shop.users WHERE id = 1", "free"),
        ("SET ziplake.at = '2025-01-15'; SELECT count(*) FROM shop.users__history", "5"),
        ("SET ziplake.at = '2025-01-15'; RESET ziplake.at; SELECT tier FROM shop.users WHERE id = 1", "gold"),
        (
            "SELECT id, _event_op FROM shop.users__changes WHERE _event_time >= '2025-03-01' ORDER BY id",
            "2,upsert;3,delete",
        ),
        (
            "SELECT count(DISTINCT _event_arrival), count(_event_committed), count(name) FROM shop.users__changes",
            "6,6,5",
        ),
        ("SELECT count(*) FROM Shop.USERS, ziplake.shop.users b, users c", "8"),
    ]);
}

#[test]
fn known_at_leaves_later_commits_out_of_every_table() {
    let shop = Shop::new();
    let known = shop.ask("SELECT max(_event_committed) FROM shop.users__changes");
    // Commit times are in milliseconds.
    while shop.ask(&format!("SELECT now() > TIMESTAMP '{known}' + INTERVAL '2 milliseconds'")) != "true" {}
    shop.ingest("shop.users", "_event_time,id,name,tier\n2025-01-05,1,Ana,silver");
    let join = "SELECT u.tier FROM (VALUES (1, DATE '2025-01-07')) o(id, at) JOIN shop.users FOR SYSTEM_TIME AS OF o.at u ON u.id = o.id";
    for (sql, then, now) in [
        ("SELECT count(*) FROM shop.users__history", "5", "6"),
        ("SELECT count(*) FROM shop.users__changes", "6", "7"),
        ("SELECT tier FROM shop.users FOR SYSTEM_TIME AS OF '2025-01-07' WHERE id = 1", "free", "silver"),
        (join, "free", "silver"),
    ] {
        shop.check(&[(&format!("SET ziplake.known_at = '{known}'; {sql}"), then), (sql, now)]);
    }
    shop.check(&[(&format!("SELECT tier FROM shop.users__changes WHERE _event_committed > '{known}'"), "silver")]);
}

#[test]
fn rejects_are_a_table() {
    let shop = Shop::new();
    shop.check(&[("SELECT count(*) FROM shop.users__rejects", "0")]);
    shop.ingest_with("shop.users", "id,name\n,Nobody\n7,Di", |options| options.quarantine = true);
    shop.check(&[("SELECT line FROM shop.users__rejects WHERE record LIKE '%Nobody%'", "2")]);
}

#[test]
fn a_file_is_read_as_users_save_it() {
    let shop = Shop::new();
    let file = shop.folder.path().join("Orders.csv");
    std::fs::write(&file, "\u{feff}Order;User ID;Placed\r\n10;1;2025-01-15\r\n\r\n11;3;2025-04-01\r\n").unwrap();
    let file = file.display();
    shop.check(&[
        (&format!("SELECT count(*), max(orders.placed) FROM '{file}'"), "2,2025-04-01"),
        (&format!(r#"SELECT o.order, tier FROM '{file}' o LEFT JOIN shop.users FOR SYSTEM_TIME AS OF placed ON id = "User ID" ORDER BY 1"#), "10,free;11,null"),
    ]);
    assert!(shop.refusal("SELECT * FROM 'missing.csv'").message.contains("missing.csv"));
}

#[test]
fn days_and_flagged_deletes_are_as_the_table_keeps_them() {
    let shop = Shop::empty();
    shop.create("days", "id int, n int", |rules| {
        (rules.grain, rules.timezone, rules.on_delete) =
            (Some("day".into()), Some("Asia/Shanghai".into()), Some("flag".into()));
    });
    shop.ingest(
        "days",
        "_event_op,_event_time,id,n\nupsert,2025-01-01,1,1\nupsert,2025-01-03,1,2\ndelete,2025-01-05,1,",
    );
    shop.check(&[
        ("SELECT * FROM days", "1,2,true"),
        ("SELECT n, valid_from FROM days FOR SYSTEM_TIME AS OF '2025-01-02T15:59:59Z'", "1,2025-01-01"),
        ("SELECT n FROM days FOR SYSTEM_TIME AS OF '2025-01-02T16:00:00Z' WHERE id = 1", "2"),
        ("SELECT n FROM (VALUES (1, TIMESTAMP '2025-01-02T16:00:00Z')) o(id, at) JOIN days FOR SYSTEM_TIME AS OF o.at d ON d.id = o.id", "2"),
        ("SELECT max(valid_to - valid_from) FROM days__history WHERE NOT is_deleted", "2"),
    ]);
}

#[test]
fn a_query_for_the_stored_table_is_sent_to_the_history() {
    for sql in
        ["SELECT 1\nFROM shop.users WHERE valid_to > now()", "SELECT 1\nFROM shop.users u WHERE u.valid_from < now()"]
    {
        let error = Shop::new().refusal(sql);
        assert!(error.message.contains("shop.users__history"), "{error}");
        assert_eq!(error.position.unwrap().line, 2);
    }
}

#[test]
fn as_of_is_never_ignored() {
    let shop = Shop::new();
    let as_of = "FOR SYSTEM_TIME AS OF";
    for (sql, why) in [
        (format!("WITH users AS (SELECT 1) SELECT * FROM users {as_of} '2025-01-01'"), "zipper table"),
        (format!("SELECT * FROM shop.users__changes {as_of} '2025-01-01'"), "zipper table"),
        (format!("SELECT * FROM information_schema.tables {as_of} '2025-01-01'"), "zipper table"),
        (format!("SELECT * FROM generate_series {as_of} NULL (1, 2)"), "function"),
        (format!("SELECT * FROM (SELECT * FROM shop.users) {as_of} '2025-01-01'"), "right after"),
        (format!("SELECT * FROM shop.users u {as_of} '2025-01-01'"), "before its alias"),
        ("SELECT * FROM shop.users AS OF '2025-01-01'".to_owned(), "write FOR SYSTEM_TIME AS OF"),
        (format!("SELECT * FROM shop.users {as_of} valid_from"), "only in a join"),
        (format!("SELECT * FROM shop.users {as_of} 2025-01-01"), "single quotes"),
        (
            format!("SELECT (SELECT max(tier) FROM shop.users {as_of} h.valid_to) FROM shop.users__history h"),
            "only in a join",
        ),
        (format!("SELECT * FROM shop.users a JOIN shop.users {as_of} valid_from b ON a.id = b.id"), "other side"),
        (
            format!("SELECT * FROM shop.users__history a FULL JOIN shop.users {as_of} a.valid_to b ON a.id = b.id"),
            "inner, left or cross",
        ),
        (format!("SELECT * FROM shop.users__history a JOIN shop.users {as_of} a.valid_to b USING (id)"), "takes ON"),
        ("SELECT * FROM shop.users TIMESTAMP AS OF '2025-01-01'".to_owned(), as_of),
        ("SELECT * FROM shop.users VERSION AS OF 1".to_owned(), as_of),
    ] {
        let error = shop.refusal(&sql);
        assert!(error.message.contains(why), "{sql}: {error}");
    }
}

#[test]
fn an_error_points_at_its_place() {
    let shop = Shop::new();
    for (sql, kind, line, column) in [
        ("SELECT nmae FROM shop.users", ErrorKind::UnknownColumn, 1, 8),
        ("SELECT 1;\nSELECT 'é' FROM shop.user", ErrorKind::UnknownTable, 2, 17),
        ("SELECT lowre(name) FROM shop.users", ErrorKind::Invalid, 1, 8),
        ("SELECT * FROM shop.users WHERE id = 'x'", ErrorKind::Invalid, 1, 32),
        ("SELECT *\n  FROM shop.users WHERE", ErrorKind::Syntax, 2, 24),
        ("SELECT 'open", ErrorKind::Syntax, 1, 8),
    ] {
        let error = shop.refusal(sql);
        assert_eq!((error.kind, error.position), (kind, Some(Position { line, column })), "{sql}: {error}");
    }
    let sql = "SELECT 1,\n\tnmae FROM shop.users";
    assert!(shop.refusal(sql).pointing_into(sql).ends_with("\n  line 2:  nmae FROM shop.users\n           ^"));
}

#[test]
fn a_transaction_of_repeatable_reads_keeps_its_state() {
    let shop = Shop::new();
    let count = "SELECT count(*) FROM shop.users";
    let (mut repeatable, mut usual) = (shop.session(), shop.session());
    assert_eq!(run(&mut repeatable, &format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {count}")).unwrap(), "2");
    assert_eq!(run(&mut usual, &format!("BEGIN; {count}")).unwrap(), "2");
    shop.ingest("shop.users", "id,name\n9,Di");
    assert_eq!([run(&mut repeatable, count).unwrap(), run(&mut usual, count).unwrap()], ["2", "3"]);
    assert_eq!(run(&mut repeatable, &format!("COMMIT; {count}")).unwrap(), "3");
}

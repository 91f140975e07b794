//! What a server's SQL may not do, and the limits of a query.

use std::num::NonZeroUsize;
use std::time::Duration;

use itertools::Itertools;
use ziplake_sql::{Database, ErrorKind, Options, Outcome, Session};

use crate::shop::{Shop, run, session, text};

const ENDLESS: &str = "SELECT max(value) FROM generate_series(1, 1000000000000000)";

fn server(shop: &Shop, timeout: Option<Duration>) -> Database {
    let options = Options { reads_files: false, timeout, max_queries: NonZeroUsize::MIN, low_priority: true };
    Database::new(shop.engine.clone(), options).unwrap()
}

fn start(session: &mut Session, sql: &str) -> ziplake_sql::Result<Outcome> {
    session.run(&ziplake_sql::parse(sql)?[0])
}

#[test]
fn a_server_reads_tables_and_nothing_else() {
    let shop = Shop::new();
    let (file, copy) = (shop.folder.path().join("secret.csv"), shop.folder.path().join("copy.csv"));
    std::fs::write(&file, "word\nhunter2").unwrap();
    let (mut session, file) = (Session::new(&server(&shop, None)), file.display());
    for sql in [
        format!("SELECT * FROM '{file}'"),
        format!(r#"SELECT * FROM "file:"."{file}""#),
        format!("SELECT 1 WHERE EXISTS (SELECT 1 FROM shop.users, '{file}')"),
        format!("DESCRIBE '{file}'"),
        format!("EXPLAIN SELECT * FROM '{file}'"),
        format!("COPY (SELECT 1) TO '{}'", copy.display()),
        format!("CREATE EXTERNAL TABLE t (a int) STORED AS TEXTFILE LOCATION '{file}'"),
        "EXPLAIN ANALYZE DELETE FROM shop.users".to_owned(),
        "WITH gone AS (DELETE FROM shop.users RETURNING *) SELECT * FROM gone".to_owned(),
        "SELECT * INTO copy FROM shop.users".to_owned(),
        "CREATE VIEW v AS SELECT 1".to_owned(),
        "INSERT INTO shop.users VALUES (7)".to_owned(),
        "DROP TABLE shop.users".to_owned(),
    ] {
        assert_eq!(run(&mut session, &sql).unwrap_err().kind, ErrorKind::Forbidden, "{sql}");
    }
    assert!(!copy.exists());
    assert!(run(&mut session, "SET datafusion.runtime.temp_directory = '/'").is_err());
    assert!(run(&mut session, &format!(r#"SELECT * FROM "{file}""#)).is_err());
}

#[test]
fn a_statement_that_is_too_long_or_deep_is_refused() {
    let shop = Shop::new();
    let doubling = (1..60).map(|n| format!("t{n} AS (SELECT 1 FROM t{0} a, t{0} b)", n - 1)).join(", ");
    for sql in [
        format!("SELECT '{}'", "x".repeat(1 << 20)),
        format!("SELECT 1{}", "+1".repeat(200_000)),
        format!("SELECT {}1{}", "(".repeat(100_000), ")".repeat(100_000)),
        format!("SELECT * FROM {}shop.users{}", "(".repeat(10_000), ")".repeat(10_000)),
        format!("SELECT 1{}", " IS DISTINCT FROM 1".repeat(50_000)),
        format!("SELECT 1{}", " UNION SELECT 1".repeat(50_000)),
        format!("SELECT 1 FROM shop.users{}", ", shop.users".repeat(1000)),
        format!("{}1{}", "SELECT (".repeat(20), ")".repeat(20)),
        format!("SELECT {}1{}", "CASE WHEN ".repeat(20), " BETWEEN 0 AND 2 THEN 1 END".repeat(20)),
        format!("SELECT 1::int{}", "[]".repeat(100_000)),
        format!("SELECT 1::{}int", "ARRAY<".repeat(100_000)),
        format!("SELECT 1::{}int", "Nullable(".repeat(100_000)),
        format!("SELECT 1{}", format!(", id{}", "+1".repeat(120)).repeat(100)),
        format!("SELECT 1 FROM t{}", " JOIN t".repeat(100_000)),
        format!("SELECT {}1", "INTERVAL ".repeat(100_000)),
        format!("{}SELECT 1", "EXPLAIN (ANALYZE) ".repeat(50_000)),
        format!("WITH t0 AS (SELECT 1), {doubling} SELECT * FROM t59"),
    ] {
        assert_eq!(shop.refusal(&sql).kind, ErrorKind::TooComplex, "{sql:.60}");
    }
    shop.refusal(&format!("SELECT {}", "position(".repeat(60)));
    shop.check(&[
        (&format!("SELECT 1{}", "+1".repeat(60)), "61"),
        (&format!("{}1{}", "SELECT (".repeat(10), ")".repeat(10)), "1"),
        (&format!("SELECT count(*) FROM (SELECT 1{})", " UNION ALL SELECT 1".repeat(199)), "200"),
        (&format!("SELECT count(*) FROM shop.users WHERE id IN ({})", (2..20_000).join(",")), "1"),
    ]);
}

#[test]
fn a_function_cannot_fill_the_memory() {
    let shop = Shop::new();
    for call in [
        "repeat(name, 1000000000)",
        "lpad('', 2000000000)",
        "range(0, 10000000000)",
        "generate_series(TIMESTAMP '2000-01-01', TIMESTAMP '2100-01-01', INTERVAL '1 second')",
        "array_repeat(id, 1000000000)",
        "replace(repeat('a', 100000), 'a', repeat('b', 100000))",
    ] {
        assert_eq!(shop.refusal(&format!("SELECT {call} FROM shop.users")).kind, ErrorKind::OutOfMemory, "{call}");
    }
    shop.check(&[(
        "SELECT repeat(name, 2), lpad('1', 3, '0'), range(1, 3) FROM shop.users WHERE id < 2",
        "AnaAna,001,[1,2]",
    )]);
}

#[test]
fn sorts_aggregates_and_joins_spill() {
    let shop = Shop::empty();
    let mut small = session(&shop.reopened(24 << 20));
    let rows =
        "(SELECT value AS id, lpad((value * 7919 % 300000)::text, 100, '0') AS text FROM generate_series(1, 300000))";
    for (sql, expected) in [
        (
            format!(
                "SELECT count(*) FROM (SELECT text, lag(text) OVER (ORDER BY text) AS last FROM {rows}) WHERE last < text"
            ),
            "299999",
        ),
        (format!("SELECT count(*) FROM (SELECT text, max(id) AS id FROM {rows} GROUP BY text) WHERE id > 0"), "300000"),
        (format!("SELECT count(*) FROM {rows} a JOIN {rows} b USING (text)"), "300000"),
    ] {
        assert_eq!(run(&mut small, &sql).unwrap(), expected, "{sql}");
    }
    let plan = run(&mut small, &format!("EXPLAIN ANALYZE SELECT text FROM {rows} ORDER BY text")).unwrap();
    assert!(plan.split("spill_count=").skip(1).any(|count| !count.starts_with('0')), "{plan}");
    let too_much = run(&mut small, &format!("SELECT array_agg(text) FROM {rows}")).unwrap_err();
    assert_eq!(too_much.kind, ErrorKind::OutOfMemory);
}

#[test]
fn a_query_ends_at_its_time_limit_which_a_session_can_only_shorten() {
    let shop = Shop::new();
    let timed_out = |database: &Database, limit: &str| {
        run(&mut Session::new(database), &format!("SET statement_timeout = '{limit}'; {ENDLESS}")).unwrap_err()
    };
    assert!(timed_out(&server(&shop, Some(Duration::from_millis(50))), "1h").message.ends_with("limit of 50ms"));
    assert_eq!(timed_out(&server(&shop, None), "20ms").kind, ErrorKind::TimedOut);
}

#[test]
fn queries_wait_their_turn_in_a_bounded_queue_and_lookups_do_not() {
    let shop = Shop::new();
    let database = server(&shop, None);
    let mut sessions = (0..10).map(|_| Session::new(&database)).collect_vec();
    let mut last = sessions.pop().unwrap();
    let mut endless = sessions.iter_mut().map(|session| start(session, ENDLESS).unwrap()).collect_vec();
    assert_eq!(start(&mut last, "SELECT 1").err().unwrap().kind, ErrorKind::Busy);
    assert_eq!(run(&mut last, "SELECT tier FROM shop.users WHERE id = 1").unwrap(), "gold");

    sessions[0].canceller().cancel();
    assert_eq!(text(endless.remove(0)).unwrap_err().kind, ErrorKind::Cancelled);
    drop(endless);
    let answer = std::iter::repeat_with(|| run(&mut last, "SELECT 1"))
        .find(|answer| !matches!(answer, Err(error) if error.kind == ErrorKind::Busy));
    assert_eq!(answer.unwrap().unwrap(), "1");
}

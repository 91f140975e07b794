//! Where the dialect is ziplake's own, and not DataFusion's. The tests of `--where` have the comparisons.

use ziplake_sql::Outcome;

use crate::shop::Shop;

#[test]
fn arithmetic_is_exact_or_fails() {
    let shop = Shop::new();
    shop.check(&[
        ("SELECT 7 / 2, 7 % 2, 1 / 0, 1 % 0, 0.1 + 0.2, 1.5 * 2", "3.5,1,null,null,0.3,3.0"),
        ("SELECT 2147483647::int + 1::int, -9223372036854775808, 1e3, 99999999999999999999 + 1", "2147483648,-9223372036854775808,1000,100000000000000000000"),
        ("SELECT id + 1, count(*) FROM shop.users GROUP BY id + 1 HAVING count(*) > 0.5 ORDER BY id + 1 DESC LIMIT 2 - 1", "3,1"),
        ("SELECT 2.7::int, (7 / 2)::int, (-2.5)::bigint", "3,4,-3"),
        ("SELECT count(*) FROM shop.users WHERE CASE WHEN id = 1 THEN 1 ELSE 1.5 END = 1.5", "1"),
        ("SELECT x FROM (SELECT 1 AS x UNION ALL SELECT 3 / 2) WHERE x > 1.2", "1.5"),
        ("WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 3) SELECT sum(n) FROM t", "6"),
        ("WITH RECURSIVE t(n) AS (SELECT 0 UNION ALL SELECT id FROM t, shop.users WHERE id = n + 1) SELECT sum(n) FROM t", "3"),
    ]);
    for sql in [
        "SELECT 9223372036854775807 + id FROM shop.users",
        "SELECT -(-9223372036854775807 - 1)",
        &format!("SELECT {} + 1", "9".repeat(38)),
    ] {
        assert!(shop.refusal(sql).message.contains("verflow"), "{sql}");
    }
}

#[test]
fn the_end_of_open_versions_is_a_time_like_any_other() {
    let open =
        |columns: &str| format!("SELECT {columns} FROM shop.users__history WHERE id = 1 AND valid_to = '9999-12-31'");
    Shop::new().check(&[
        (&open("date_trunc('month', valid_to), date_trunc('year', valid_to::date), date_trunc('month', valid_from)"), "9999-12-01Z,9999-01-01T00:00:00,2025-02-01Z"),
        (&open("valid_to::date, valid_to::timestamp, extract(year FROM valid_to), to_char(valid_to, '%Y')"), "9999-12-31,9999-12-31T00:00:00,9999,9999"),
        (&open("least(valid_to, now()) = now(), least(valid_to, '2025-03-01'), greatest(valid_to, DATE '2025-03-01')"), "true,2025-03-01Z,9999-12-31Z"),
        (&open("coalesce(nullif(valid_to, '9999-12-31'), TIMESTAMP '2026-01-01')"), "2026-01-01Z"),
        (&open("CASE WHEN id = 1 THEN valid_to ELSE current_date END"), "9999-12-31Z"),
        (&open("extract(epoch FROM valid_to - valid_from) / 86400, valid_to - valid_from"), "2912776.0,P2912776DT0H0M0S"),
        (&open("valid_to - INTERVAL '1 day', valid_to AT TIME ZONE 'Asia/Tokyo'"), "9999-12-30Z,9999-12-31T09:00:00"),
        ("SELECT count(*) FROM shop.users__history, generate_series(DATE '2025-06-01', DATE '2025-07-01', INTERVAL '1 month') m(day) WHERE valid_to > day", "4"),
        ("SELECT DATE '2025-01-01' + INTERVAL '36 hours', TIMESTAMP '2025-01-02 01:02:03.5' - DATE '2025-01-01'", "2025-01-02T12:00:00,P1DT1H2M3.5S"),
    ]);
}

#[test]
fn lengths_of_time_are_compared_and_taken_apart_as_in_postgresql() {
    let shop = Shop::new();
    let stay = "(TIMESTAMP '2025-03-01 02:03:04.5' - TIMESTAMP '2025-01-01')";
    let parts = ["day", "hour", "minute", "second"].map(|part| format!("extract({part} FROM {stay})")).join(", ");
    shop.check(&[
        (&format!("SELECT {stay} > INTERVAL '1 day', {stay} < INTERVAL '2 months', {stay} - INTERVAL '59 days'"), "true,true,P0DT2H3M4.5S"),
        (&format!("SELECT {parts}"), "59,2,3,4.5"),
        ("SELECT INTERVAL '25 hours' > INTERVAL '1 day', INTERVAL '24 hours' IN (INTERVAL '1 day')", "true,true"),
        ("SELECT greatest(INTERVAL '1 day', INTERVAL '100 hours')", "P4DT4H0M0S"),
        ("SELECT count(*) FROM shop.users__history WHERE valid_to - valid_from > INTERVAL '40 days'", "4"),
        ("SELECT count(*) FROM shop.users__history WHERE valid_to - valid_from BETWEEN INTERVAL '1 month' AND INTERVAL '1 year'", "3"),
    ]);
    assert!(shop.refusal("SELECT to_char(now(), 'YYYY-MM')").message.contains("'%Y-%m"));
}

#[test]
fn days_begin_in_the_tables_zone_or_else_in_the_sessions() {
    let shop = Shop::new();
    shop.create("east", "id int, at timestamptz", |rules| rules.timezone = Some("Asia/Shanghai".into()));
    shop.ingest("east", "id,at\n1,2025-01-31T17:00:00Z");
    let days = "SELECT at::date, date_trunc('month', at), at::timestamp, at >= '2025-02-01' FROM east";
    shop.check(&[
        (days, "2025-02-01,2025-01-31T16:00:00Z,2025-02-01T01:00:00,true"),
        (&format!("SET TIME ZONE 'UTC'; {days}"), "2025-01-31,2025-01-01Z,2025-01-31T17:00:00,false"),
        ("SELECT at - TIMESTAMP '2025-02-01', TIMESTAMP '2025-02-01 01:00:00' - at FROM east", "P0DT1H0M0S,P0DT0H0M0S"),
        ("SELECT DISTINCT at::date FROM east, shop.users", "2025-01-31"),
    ]);
}

#[test]
fn names_are_typed_in_any_letter_case() {
    let shop = Shop::empty();
    shop.create("Crm.Accounts", "accountId int, User string, address struct<Zip: int>", |_| {});
    shop.ingest("Crm.Accounts", r#"{"accountId":1,"User":"Ana","address":{"Zip":10}}"#);
    shop.check(&[
        ("SELECT ACCOUNTID, a.user, address.zip FROM crm.accounts AS A WHERE accountid = 1", "1,Ana,10"),
        (r#"SELECT "accountId" AS "user" FROM "Crm"."Accounts" ORDER BY "user""#, "1"),
        ("SELECT Count(*) FROM accounts FOR SYSTEM_TIME AS OF NOW() WHERE Valid_From < CURRENT_DATE + 1", "1"),
    ]);
}

#[test]
fn a_uuid_is_compared_with_its_text() {
    let (shop, token) = (Shop::empty(), "0a000000-0000-4000-8000-000000000001");
    shop.create("tokens", "token uuid, spelled string", |_| {});
    shop.ingest("tokens", &format!("token,spelled\n{token},{token}"));
    shop.check(&[
        (&format!("SELECT token::text FROM tokens WHERE token = '{token}'"), token),
        (
            &format!("SELECT token = spelled, spelled::uuid FROM tokens WHERE token IN (UUID '{token}')"),
            &format!("true,{token}"),
        ),
        ("SELECT count(*) FROM tokens a JOIN tokens FOR SYSTEM_TIME AS OF now() b ON b.token = a.spelled", "1"),
    ]);
}

#[test]
fn every_column_of_a_result_has_a_name_of_its_own() {
    let sql = "SELECT NULL, NULL, a.id, b.id, a.id::text, count(*) OVER (), c.* FROM shop.users a, shop.users b, shop.users c";
    let outcome = Shop::new().session().run(&ziplake_sql::parse(sql).unwrap()[0]).unwrap();
    let Outcome::Rows(rows) = outcome else { panic!("no rows") };
    let schema = rows.schema();
    let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    assert_eq!(names, ["NULL", "NULL_1", "id", "id_1", "a.id::TEXT", "count(*) OVER ()", "id_2", "name", "tier"]);
}

#[test]
fn clauses_mean_what_they_say() {
    let shop = Shop::empty();
    shop.create("u", "id int, n int", |_| {});
    shop.ingest("u", "id,n\n1,2\n2,\n3,7");
    shop.check(&[
        ("SELECT id FROM u WHERE n NOT IN (2, 7) OR n NOT IN (1, 9) ORDER BY id", "1;3"),
        ("SELECT id FROM u WHERE id NOT IN (SELECT n FROM u)", ""),
        ("SELECT id FROM u WHERE id > 1 AND id NOT IN (SELECT n FROM u WHERE n > 0)", "3"),
        ("SELECT id FROM u WHERE id = 3 OR id IN (SELECT n FROM u) ORDER BY id", "2;3"),
        ("SELECT id FROM u a WHERE NOT EXISTS (SELECT 1 FROM u WHERE n = a.id) ORDER BY id", "1;3"),
        ("SELECT id FROM u ORDER BY id OFFSET 1 ROW FETCH FIRST ROW ONLY", "2"),
        ("SELECT * FROM (SELECT id FROM u ORDER BY id DESC) x LIMIT 1", "3"),
        ("SELECT id, id, -id AS id_1 FROM u ORDER BY id_1 LIMIT 1", "3,3,-3"),
    ]);
    for sql in [
        "SELECT id FROM u WHERE id = 9 OR id NOT IN (SELECT n FROM u)",
        "SELECT id FROM u WHERE 5 NOT IN (SELECT n FROM u)",
        "SELECT id FROM u a WHERE id NOT IN (SELECT n FROM u WHERE id > a.id)",
        "SELECT id FROM u WHERE (id IN (SELECT n FROM u)) IS NULL",
        "SELECT id IN (SELECT n FROM u) FROM u",
        "SELECT id FROM u a WHERE EXISTS (SELECT 1 FROM u WHERE n = a.n OFFSET 1)",
        "SELECT id FROM u a WHERE EXISTS (SELECT count(*) FROM u WHERE id = a.n)",
        "SELECT n FROM u EXCEPT ALL SELECT 2",
        "SELECT 1 UNION SELECT n FROM u INTERSECT ALL SELECT 2",
        "SELECT * FROM (SELECT * FROM u) x TABLESAMPLE BERNOULLI (0)",
        "SELECT * FROM u PARTITION (p)",
        "SELECT * FROM u WITH ORDINALITY",
        "SELECT * FROM u START WITH id = 1 CONNECT BY PRIOR id = n",
        "SELECT 'abc' SIMILAR TO 'a%'",
        "SELECT 2 ^ 3",
    ] {
        assert!(shop.refusal(sql).message.starts_with("not supported"), "{sql}");
    }
    let growing = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n * 1.5 FROM r WHERE n < 3) SELECT * FROM r";
    assert!(shop.refusal(growing).message.contains("fraction"));
}

#[test]
fn explain_runs_its_query_only_if_analyze_is_on() {
    let shop = Shop::new();
    let is_run =
        |options: &str| shop.ask(&format!("EXPLAIN {options} SELECT * FROM shop.users")).contains("output_rows");
    for options in ["ANALYZE", "(ANALYZE)", "(ANALYZE TRUE)", "(COSTS FALSE, ANALYZE 1)"] {
        assert!(is_run(options), "{options}");
    }
    for options in ["", "(ANALYZE FALSE)", "(ANALYZE OFF, COSTS)", "(ANALYZE 0)"] {
        assert!(!is_run(options), "{options}");
    }
}

#[test]
fn a_statement_knows_whether_it_gives_rows() {
    let script = "SELECT 1; EXPLAIN SELECT 1; SHOW TABLES; DESCRIBE shop.users; SET jit = off; RESET ALL; DISCARD ALL; \
                  DEALLOCATE ALL; BEGIN; SAVEPOINT s; RELEASE s; ROLLBACK; COMMIT";
    let shop = Shop::new();
    let mut session = shop.session();
    for statement in ziplake_sql::parse(script).unwrap() {
        let gives_rows = matches!(session.run(&statement).unwrap(), Outcome::Rows(_));
        assert_eq!(statement.has_result(), gives_rows, "{statement:?}");
    }
}

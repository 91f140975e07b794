"""PostgreSQL's values arrive exactly, and the same from a snapshot as from the log."""

from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

from postgres_shop import LARGE, Shop, server, shop  # noqa: F401

# ruff: noqa: F811

INFINITY = float("inf")
LAST, FIRST = datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(1, 1, 1)
ID = "123e4567-e89b-12d3-a456-426655440000"
# The type, what it is stored as, and values as they are written and as they must come out.
TYPED = [
    ("boolean", "boolean", {"t": True, "f": False}),
    ("smallint", "int", {"-32768": -32768}),
    ("int", "int", {"2147483647": 2147483647}),
    ("bigint", "bigint", {"-9223372036854775808": -(2**63)}),
    ("oid", "bigint", {"4294967295": 2**32 - 1}),
    ("real", "float", {"0.5": 0.5, "16777216": 2.0**24, "-Infinity": -INFINITY}),
    ("float8", "double", {"0.1": 0.1, "5e-324": 5e-324, "1.7976931348623157e308": 1.7976931348623157e308}),
    ("numeric(12,2)", "decimal(12,2)", {text: Decimal(text) for text in ("0.00", "-0.01", "9999999999.99")}),
    ("numeric(38,0)", "decimal(38,0)", {text: Decimal(text) for text in ("9" * 38, "1" + "0" * 37)}),
    ("numeric(9,9)", "decimal(9,9)", {"-0.000000001": Decimal("-0.000000001")}),
    ("price", "decimal(8,3)", {"1.5": Decimal("1.500")}),
    ("date", "date", {"0001-01-01": FIRST.date(), "2025-03-01": date(2025, 3, 1), "infinity": LAST.date()}),
    ("timestamp", "timestamp", {"1969-12-31 23:59:59.5": datetime(1969, 12, 31, 23, 59, 59, 500000), "infinity": LAST}),
    (
        "timestamptz",
        "timestamptz",
        {"1800-01-01 05:45+05:45": datetime(1800, 1, 1, tzinfo=UTC), "-infinity": FIRST.replace(tzinfo=UTC)},
    ),
    ("uuid", "uuid", {ID: UUID(ID)}),
    ("bytea", "binary", {r"\x00ff": b"\0\xff", "": b""}),
    ("int[]", "list<int>", {"{1,NULL,-3}": [1, None, -3], "{}": []}),
    ("text[]", "list<string>", {r'{"a,b","NULL",NULL,"","\"\\"}': ["a,b", "NULL", None, "", '"\\']}),
    ("numeric(4,1)[]", "list<decimal(4,1)>", {"{1.5}": [Decimal("1.5")]}),
    ("timestamp[]", "list<timestamp>", {'{"2025-03-01 08:00",infinity}': [datetime(2025, 3, 1, 8), LAST]}),
    ("bytea[]", "list<binary>", {r'{"\\x01"}': [b"\x01"]}),
    ("mood[]", "list<string>", {'{sad,"so so"}': ["sad", "so so"]}),
]
# These are stored as the server spells them.
SPELLED = {
    "numeric": ["1.10", "NaN", "-Infinity", "1e60"],
    "numeric(60,30)": ["0.1"],
    "text": ["", "tab\t, 😀 and \\N", "NULL"],
    "char(4)": ["a"],
    "varchar(9)": ["a  "],
    '"char"': ["x"],
    "name": ["n"],
    "mood": ["so so"],
    "json": ['{"b": 1.0,  "a": 1, "a": 2}'],
    "jsonb": ['{"b": 1.0, "a": [123456789012345678901234567890]}', "null"],
    "jsonpath": ["$.a[*] ? (@ > 1)"],
    "xml": ["<a>b</a>"],
    "time": ["24:00", "01:02:03.000004"],
    "timetz": ["01:02+05:45"],
    "interval": ["1 year -2 mons 3 days -04:05:06.7", "100 hours"],
    "money": ["-1234.56"],
    "bit(3)": ["101"],
    "varbit": [""],
    "inet": ["192.0.2.1", "2001:db8::/32"],
    "cidr": ["192.0.2.0/24"],
    "macaddr": ["08:00:2b:01:02:03"],
    "point": ["(0.1,1e300)"],
    "box[]": ["{(1,1),(0,0);(2,2),(1,1)}"],
    "polygon": ["((0,0),(1,1),(1,0))"],
    "int4range": ["[1,5]", "empty"],
    "tstzrange": ["[2025-03-01 08:00+02,infinity)"],
    "nummultirange": ["{[1.0,2),[3,)}"],
    "tsvector": ["a:1 b:2A"],
    "tsquery": ["a & !b"],
    "pg_lsn": ["16/B374D848"],
    "xid8": ["18446744073709551615"],
    "pair": ["(,)", '(1,"a b")'],
    "pair[]": ['{"(1,a)"}'],
    "int[][]": ["{{1,2},{3,4}}"],
}


def literal(text):
    return "'" + text.replace("'", "''") + "'"


def test_every_type_keeps_its_value(shop):
    shop.sql(
        "CREATE TYPE mood AS ENUM ('sad', 'so so'); CREATE TYPE pair AS (n int, s text)",
        "CREATE DOMAIN amount AS numeric(8,3); CREATE DOMAIN price AS amount CHECK (VALUE > 0)",
    )
    columns = [(name, stored, list(values)) for name, stored, values in TYPED]
    columns += [(name, "string", values) for name, values in SPELLED.items()]
    shop.sql(f"CREATE TABLE kinds (id int PRIMARY KEY, {', '.join(f'c{n} {c[0]}' for n, c in enumerate(columns))})")
    rows = range(1 + max(len(values) for _, _, values in columns))

    def insert(first):
        for row in rows:
            values = (literal(values[row]) if row < len(values) else "NULL" for _, _, values in columns)
            shop.sql(f"INSERT INTO kinds VALUES ({first + row}, {', '.join(values)})")

    insert(0)
    awkward = {
        "DateStyle": "German",
        "IntervalStyle": "iso_8601",
        "TimeZone": "Asia/Kathmandu",
        "bytea_output": "escape",
    }
    awkward |= {"extra_float_digits": -5, "statement_timeout": 20}
    shop.as_superuser("".join(f"ALTER ROLE {shop.database} SET {name} = '{to}';" for name, to in awkward.items()))
    shop.once()
    shop.as_superuser(f"ALTER ROLE {shop.database} RESET ALL")
    insert(100)
    shop.sql("UPDATE kinds SET id = id")
    shop.as_superuser("".join(f"ALTER ROLE {shop.database} SET {name} = '{to}';" for name, to in awkward.items()))
    shop.once()
    shop.compare()
    shop.as_superuser(f"ALTER ROLE {shop.database} RESET ALL")

    stored, types = shop.ziplake.rows("scan", "shop.kinds", "--all"), shop.types("kinds")
    assert len(stored) == 2 * len(rows), "the log gave a value otherwise than the snapshot"
    stored = {row["id"]: row for row in stored}
    for place, (name, stored_type, _) in enumerate(columns):
        if place < len(TYPED):
            expected = list(TYPED[place][2].values())
        else:
            spelled = f"SELECT format('%s', c{place}) FROM kinds WHERE id < 100 AND num_nulls(c{place}) = 0 ORDER BY id"
            expected = [row["format"] for row in shop.sql("SET TimeZone = 'UTC'", spelled)]
        expected += [None] * (len(rows) - len(expected))
        assert [[stored[first + row][f"c{place}"] for row in rows] for first in (0, 100)] == [expected] * 2, name
        assert types[f"c{place}"] == stored_type, name
    assert shop.truncates("kinds") == 0


def test_a_column_becomes_text_for_a_value_that_its_type_lacks(shop):
    usual, odd = "1.50, '{1}', '2025-03-01', '{2}'", "'NaN', '{{1},{2}}', '0044-03-15 BC', '[0:0]={2}'"
    for table in ("loaded", "logged"):
        shop.sql(f"CREATE TABLE {table} (id real PRIMARY KEY, n numeric(4,2), a int[], d date, z int[])")
        shop.sql(f"INSERT INTO {table} VALUES (0.1, {usual})")
    shop.sql(f"INSERT INTO loaded VALUES (2, {odd})")
    assert "the column n has a value that its Iceberg type cannot hold" in shop.once()
    assert shop.types("logged")["n"] == "decimal(4,2)"
    shop.sql(f"INSERT INTO logged VALUES (3, {usual}), (2, {odd})", "DELETE FROM logged WHERE id = 3")
    shop.once()
    for table in ("loaded", "logged"):
        spelled = shop.sql(f"SELECT id::text, n::text, a::text, d::text, z::text FROM {table} ORDER BY id")
        assert sorted(shop.rows(table), key=lambda row: row["id"]) == spelled, table
    assert len(shop.history("loaded", "0.1")) == 1


def test_text_dates_tell_infinity_from_the_last_date(shop):
    def insert(first):
        for table in tables:
            rows = (f"({first + n}, '{end}', '{{{end}}}')" for n, end in enumerate(["infinity", "9999-12-31"]))
            shop.sql(f"INSERT INTO {table} VALUES {', '.join(rows)}")

    tables = ("from_the_start", "later")
    shop.sql(*(f"CREATE TABLE {table} (id int PRIMARY KEY, until date, times timestamp[])" for table in tables))
    insert(1)
    assert "ends, which matches no column" in shop.sync("--once", "--text-dates", "ends", exits=1)
    shop.once("--text-dates", "from_the_start.*")
    assert [row["until"] for row in shop.rows("later")] == [LAST.date()] * 2
    for _ in range(2):
        shop.once("--text-dates", "until,times")
        for table in tables:
            assert shop.rows(table) == shop.sql(f"SELECT id, until::text, times::text FROM {table} ORDER BY id"), table
        insert(len(shop.rows("later")) + 1)
    shop.compare("--text-dates", "until,times")


def test_large_values_and_generated_columns_stay_when_an_update_leaves_them_out(shop):
    generated = (
        "size int GENERATED ALWAYS AS (length(body)) STORED, sum int GENERATED ALWAYS AS (length(body) + n) STORED"
    )
    virtual = ", twice numeric(9,1) GENERATED ALWAYS AS (n * 2)" if shop.server.version >= 18 else ""
    shop.sql(
        f"CREATE TABLE keyed (id int PRIMARY KEY, n int, body text, {generated}{virtual})",
        f"CREATE TABLE whole (id int PRIMARY KEY, n int, body text, {generated})",
        "ALTER TABLE whole REPLICA IDENTITY FULL",
    )
    both = ("keyed", "whole")
    shop.sql(*(f"INSERT INTO {table} (id, n, body) VALUES (1, 1, {LARGE}), (2, 2, NULL)" for table in both))
    shop.once()
    for change in [
        "INSERT INTO {} (id, n, body) VALUES (3, 3, " + LARGE + "), (4, NULL, 'it''s \\')",
        "UPDATE {} SET n = n + 1",
        "UPDATE {} SET id = id + 10",
        "UPDATE {0} SET id = id + 10; UPDATE {0} SET id = id - 20, n = 0",
    ]:
        shop.sql(*(change.format(table) for table in both))
        shop.copy(*both)
        assert "WARN" not in shop.once()
    shop.check(*both)
    assert shop.truncates("keyed") == shop.truncates("whole") == 0


def test_a_partitioned_table_is_one_table(shop):
    shop.sql(
        "CREATE TABLE events (id int PRIMARY KEY, note text) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (100)",
        "CREATE TABLE high (note text, id int NOT NULL)",
        "ALTER TABLE events ATTACH PARTITION high FOR VALUES FROM (100) TO (200)",
        "INSERT INTO events SELECT n, 'first' FROM generate_series(90, 110) n",
        "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent)",
        "INSERT INTO child VALUES (1)",
    )
    shop.once()
    assert (shop.tables(), shop.rows("parent")) == (["shop.child", "shop.events", "shop.parent"], [])
    for change, loads in [
        ("UPDATE events SET id = id + 50 WHERE id = 95", 0),
        ("CREATE TABLE new PARTITION OF events FOR VALUES FROM (200) TO (300)", 0),
        ("INSERT INTO events VALUES (200, 'new')", 0),
        ("TRUNCATE low", 0),
        ("ALTER TABLE events DETACH PARTITION high", 0),
        ("DROP TABLE new", 0),
        ("ALTER TABLE events ATTACH PARTITION high FOR VALUES FROM (100) TO (200)", 1),
        ("ALTER TABLE events ADD n int DEFAULT 5; ALTER TABLE events ALTER n DROP DEFAULT", 2),
    ]:
        shop.sql(change)
        shop.once()
        shop.check("events")
        assert shop.truncates("events") == loads, change


def test_text_that_is_not_utf8_is_a_bad_record(server, ziplake):
    shop = Shop(server, ziplake, "ENCODING 'SQL_ASCII' TEMPLATE template0")
    shop.sql("CREATE TABLE users (id int PRIMARY KEY, name text)", r"INSERT INTO users VALUES (1, 'a'), (2, E'\xe9')")
    assert "the column name has a value that is not UTF-8" in shop.once()
    shop.once("--on-error", "quarantine")
    shop.sql(r"INSERT INTO users VALUES (3, E'\xe9'), (4, E'\xc3\xa9')")
    shop.once("--on-error", "quarantine")
    assert shop.rows("users") == [{"id": 1, "name": "a"}, {"id": 4, "name": "é"}]
    assert len(ziplake.rows("scan", "shop.users__rejects")) == 2

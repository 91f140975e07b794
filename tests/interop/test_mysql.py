"""The MySQL source against real servers: its open rows equal the source's, and its history equals copies of that."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pymysql
import pytest

from driver import wait_until
from mysql_shop import Shop, toml
from mysql_types import CHARSETS, columns_of
from servers.loopback import certify
from servers.mysql import PASSWORD, USER, mysql  # noqa: F401

USERS = "CREATE TABLE users (id int PRIMARY KEY, name varchar(40), balance decimal(12,2))"
DIGITS = "(" + " UNION ".join(f"SELECT {digit} AS n" for digit in range(10)) + ")"
DEADLOCK, LOCK_TIMEOUT, DUPLICATE = 1213, 1205, 1062


@pytest.fixture
def shop(mysql, ziplake):  # noqa: F811
    return Shop(mysql, ziplake)


def numbers(digits):
    """A query of the numbers n that have up to so many digits."""
    total = " + ".join(f"d{place}.n * {10**place}" for place in range(digits))
    return f"(SELECT {total} AS n FROM {', '.join(f'{DIGITS} d{place}' for place in range(digits))}) numbers"


def write(shop, seed, stop):
    """Random transactions on few keys, so that they wait for each other, and some are rolled back."""
    dice = random.Random(seed)
    with shop.server.connect("shop") as connection, connection.cursor() as cursor:
        # The server does not see a deadlock that goes through an ALTER TABLE.
        cursor.execute("SET innodb_lock_wait_timeout = 1")
        while not stop.wait(0.01):
            connection.begin()
            try:
                for _ in range(dice.randint(1, 4)):
                    a, b, n = dice.randrange(120), dice.randrange(120), dice.randrange(1000)
                    statements = [
                        f"REPLACE INTO users (id, name, balance) VALUES ({a}, 'user {n}', {n})",
                        f"UPDATE users SET balance = balance + 0.01 WHERE id BETWEEN {a} AND {a + 2}",
                        f"UPDATE users SET id = {b} WHERE id = {a}",
                        f"DELETE FROM users WHERE id = {a}",
                        f"REPLACE INTO orders VALUES ({a % 9}, 'shop {b % 9}', {n})",
                        f"UPDATE IGNORE orders SET place = UPPER(place) WHERE id = {a % 9}",
                    ]
                    cursor.execute(dice.choice(statements))
            except pymysql.MySQLError as error:
                assert error.args[0] in (DEADLOCK, LOCK_TIMEOUT, DUPLICATE), f"seed {seed}: {error}"
            cursor.execute("ROLLBACK" if dice.random() < 0.1 else "COMMIT")


@contextmanager
def writers(shop):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(write, shop, random.randrange(1 << 32), stop) for _ in range(3)]
        try:
            yield
        finally:
            stop.set()
    for writer in running:
        writer.result()


def test_history_equals_the_source_under_writers_restarts_and_kills(shop):
    def await_events():
        before = shop.status()["events"]
        wait_until(lambda: shop.status()["events"] > before + 100)

    both = ("users", "orders")
    shop.sql(
        USERS,
        f"INSERT INTO users SELECT n, 'first', n FROM {numbers(3)}",
        "CREATE TABLE orders (id int, place varchar(10), total int, PRIMARY KEY (place, id))",
    )
    with shop.following(options=()):
        with writers(shop):
            shop.catch_up(*both)
        shop.copy(*both)
        with writers(shop):
            shop.sql("FLUSH BINARY LOGS", "ALTER TABLE users ADD tier varchar(9) NOT NULL DEFAULT 'free' AFTER id")
            await_events()
        shop.copy(*both)
        shop.server.stop()
        shop.fails_with(f"127.0.0.1:{shop.server.port}")
        shop.server.start()
        with writers(shop):
            await_events()
    shop.copy(*both)
    with writers(shop):
        for _ in range(2):
            with shop.following(options=()):
                await_events()
    shop.copy(*both)
    with shop.following(options=()):
        shop.catch_up(*both)
    shop.check(*both)


def test_a_snapshot_that_is_killed_leaves_no_row_and_no_file(shop):
    shop.sql(
        "CREATE TABLE users (id int PRIMARY KEY, name longtext)",
        f"INSERT INTO users SELECT n, REPEAT('x', 5000) FROM {numbers(4)}",
    )
    with shop.following(table="shop.users"):
        wait_until(lambda: shop.is_spooling() or shop.status()["events"])
    assert not list(shop.temporary.iterdir())
    shop.sql("DELETE FROM users WHERE id % 1000 > 0")
    with shop.following(table="shop.users"):
        shop.catch_up("users")
        # More than one packet of the protocol, and than is held in memory.
        shop.sql("UPDATE users SET name = REPEAT('y', IF(id = 5000, 17000000, 9))")
        shop.catch_up("users")
    shop.check("users")


def test_every_type_is_exact_and_the_same_from_snapshot_and_binlog(shop):
    columns = columns_of(shop.server)
    definitions = ", ".join(f"c{place} {column.type} NULL" for place, column in enumerate(columns))

    def insert(first):
        for row in range(max(len(column.values) for column in columns) + 1):
            values = ", ".join(column.values[row] if row < len(column.values) else "NULL" for column in columns)
            shop.sql("SET sql_mode = 'ALLOW_INVALID_DATES'", f"INSERT INTO kinds VALUES ({first + row}, {values})")

    shop.sql(f"CREATE TABLE kinds (id int PRIMARY KEY, {definitions})", "CREATE TABLE texts (id int PRIMARY KEY)")
    shop.sql("ALTER TABLE texts " + ", ".join(f"ADD `{name}` mediumtext CHARSET {name}" for name in CHARSETS))
    every = "".join(chr(code) for code in range(0xA0, 0x10000) if not 0xD800 <= code < 0xE000)
    # What a character set lacks becomes a question mark.
    fill = ", ".join(f"CONVERT(@every USING {name})" for name in CHARSETS)
    if not shop.server.is_mariadb:
        shop.sql("ALTER TABLE kinds ADD INDEX ((id + 1)), ADD INDEX ((CAST(JSON_ARRAY(id) AS UNSIGNED ARRAY)))")
    insert(0)
    shop.sql("SET sql_mode = ''", f"SET @every = '{every}'", f"INSERT INTO texts VALUES (0, {fill})")
    as_text = [f"kinds.c{place}" for place, column in enumerate(columns) if column.is_text_date]
    with shop.following(toml(text_dates=as_text)):
        shop.catch_up("kinds", "texts")
        insert(100)
        shop.sql("UPDATE texts SET id = 1")
        shop.catch_up("kinds", "texts")
    stored = {row["id"]: row for row in shop.ziplake.rows("scan", "shop.kinds")}
    assert len(stored[100]) == len(columns) + len(["id", "valid_from", "valid_to"]), "a hidden column was taken"
    for place, column in enumerate(columns):
        expected = shop.sql(f"SELECT id, {column.shown.format(f'c{place}')} AS value FROM kinds")
        expected = {row["id"]: row["value"] if row["value"] is None else column.read(row["value"]) for row in expected}
        assert {key: row[f"c{place}"] for key, row in stored.items()} == expected, column.type
    (expected,) = shop.sql("SELECT * FROM texts")
    versions = shop.events("texts", "upsert")
    assert [[name for name in CHARSETS if row[name] != expected[name]] for row in versions] == [[], []]
    # Had the row events been of no use, the table would have been read again.
    assert len(shop.events("kinds", "truncate")) == 1


def test_statements_without_row_events_are_placed_in_time_even_when_read_late(shop):
    names = ["users", "defaults", "rounded", "swapped", "parted", "emptied", "dropped"]
    shop.sql(USERS, "INSERT INTO users VALUES (1, 'a', 1.25), (2, 'b', 2.25), (3, 'c', 3.25), (14, 'd', 4.25)")
    for name in names[1:]:
        shop.sql(f"CREATE TABLE {name} LIKE users", f"INSERT INTO {name} SELECT * FROM users")
    shop.sql(
        "ALTER TABLE parted PARTITION BY RANGE (id)"
        " (PARTITION p VALUES LESS THAN (3), PARTITION q VALUES LESS THAN (99))",
        "CREATE VIEW a_view AS SELECT * FROM users",
    )
    excluding = toml(exclude=["_*"])
    with shop.following(excluding):
        shop.catch_up(*names)
    shop.copy(*names)
    shop.sql(
        "ALTER TABLE users ADD note text FIRST, ADD INDEX (name)",
        "ALTER TABLE defaults ADD seen datetime(6) DEFAULT NOW(6), ADD twice int AS (id * 2), ADD n int NOT NULL",
        "ALTER TABLE rounded MODIFY id bigint, CHANGE balance whole int, DROP name",
        "CREATE TABLE _new LIKE swapped",
        "INSERT INTO _new VALUES (2, 'other', 0), (3, 'rows', 0)",
        "RENAME TABLE swapped TO _old, _new TO swapped",
        "ALTER TABLE parted DROP PARTITION p",
        "TRUNCATE emptied",
        "DROP TABLE dropped",
        "CREATE TABLE dropped (id int PRIMARY KEY) SELECT id FROM users WHERE id > 1",
        "CREATE TABLE `later-$` (`a``; DROP` int, id int PRIMARY KEY)",
        "INSERT INTO `later-$` VALUES (1, 2), (2, 3)",
    )
    if shop.server.is_mariadb:
        shop.sql("CREATE SEQUENCE counter", "SELECT NEXTVAL(counter)")
    names.append("later-$")
    shop.copy(*names)
    for name in names:
        shop.sql(
            f"UPDATE `{name}` SET id = id + 20 WHERE id = 3",
            f"UPDATE `{name}` SET id = 3 WHERE id = 14",
            f"DELETE FROM `{name}` WHERE id = 2",
        )
    shop.sql("UPDATE defaults SET n = 7 WHERE id = 1", "UPDATE defaults SET n = 8", "UPDATE users SET note = 'new'")
    shop.copy(*names)
    # The first of these cannot be placed, as the second hides what it did.
    shop.sql("ALTER TABLE users ADD a int DEFAULT 1", "ALTER TABLE users ADD b int DEFAULT 2")
    shop.copy("users")
    with shop.following(excluding):
        shop.catch_up(*names)
    shop.check(*names)
    assert shop.tables() == sorted(f"shop.{name}" for name in names)


def test_reading_a_table_again_leaves_no_trace_of_later_keys(shop):
    shop.sql("CREATE TABLE users (id int NOT NULL)", "INSERT INTO users VALUES (1), (2)")
    rules = toml(key=["id"], on_delete="flag")
    with shop.following(table="shop.users", rules=rules):
        shop.catch_up("users")
    shop.sql("ALTER TABLE users ADD n int DEFAULT 5")
    shop.copy("users")
    shop.sql("UPDATE users SET id = 3 WHERE id = 2")
    with shop.following(table="shop.users", rules=rules):
        shop.catch_up("users")
    one, two, three = ({"id": key, "n": 5, "is_deleted": False} for key in (1, 2, 3))
    assert shop.rows("users", "--at", shop.copies[0].moment.isoformat()) == [one, two]
    assert shop.rows("users") == [one, two | {"is_deleted": True}, three]


def test_a_type_that_does_not_widen_stops_the_source_until_it_is_retyped(shop):
    shop.sql("CREATE TABLE users (id int PRIMARY KEY, code int)", "INSERT INTO users VALUES (1, 7), (2, 8)")
    with shop.following(rules='rename = { id = "user_id" }'):
        shop.catch_up("users")
        shop.sql("ALTER TABLE users MODIFY code text", "UPDATE users SET id = 3, code = 'seven' WHERE id = 1")
        shop.fails_with("ziplake alter shop.users --retype 'code=string'")
        shop.ziplake("alter", "shop.users", "--retype", "code=string")
        wait_until(lambda: shop.status()["state"] == "running")
        shop.catch_up("users")
    assert shop.rows("users") == [{"user_id": 2, "code": "8"}, {"user_id": 3, "code": "seven"}]


def test_sessions_that_log_in_other_ways(shop):
    names = ["users", "minimal", "stated", "undone"]
    shop.sql(USERS, f"INSERT INTO users SELECT n, 'first', n FROM {numbers(2)}")
    shop.sql("CREATE TABLE _plain (id int) ENGINE = MyISAM")
    for name in names[1:]:
        shop.sql(f"CREATE TABLE {name} LIKE users", f"INSERT INTO {name} SELECT * FROM users")

    shop.sql("CREATE TABLE patched (id int PRIMARY KEY, doc json)")
    shop.sql("INSERT INTO patched VALUES (1, JSON_OBJECT('n', 1, 'long', REPEAT('x', 99)))")
    names.append("patched")

    def prepare(xid, key):
        shop.sql(
            f"XA START '{xid}'",
            f"UPDATE users SET name = '{xid}' WHERE id = {key}",
            f"XA END '{xid}'",
            f"XA PREPARE '{xid}'",
        )

    compression = {"log_bin_compress": 1} if shop.server.is_mariadb else {"binlog_transaction_compression": 1}
    excluding = toml(exclude=["_*"])
    with shop.following(excluding):
        shop.catch_up(*names)
        with shop.server.setting(**compression):
            shop.sql("UPDATE users SET name = 'compressed'", f"ALTER TABLE users ADD a int DEFAULT 1 /*{'x' * 300}*/")
        shop.sql("SET binlog_row_image = MINIMAL", "UPDATE minimal SET name = 'minimal' WHERE id < 5")
        patching = [] if shop.server.is_mariadb else ["SET binlog_row_value_options = PARTIAL_JSON"]
        shop.sql(*patching, "UPDATE patched SET doc = JSON_SET(doc, '$.n', 2)")
        shop.sql("SET binlog_format = STATEMENT", "UPDATE stated SET name = 'statement' WHERE id < 5")
        # With something that cannot be rolled back, the rows that were are logged too.
        lasting = "INSERT INTO _plain VALUES (1)" if shop.server.is_mariadb else "CREATE TEMPORARY TABLE t (id int)"
        undone = ["DELETE FROM undone WHERE id = 2", lasting, "ROLLBACK TO s", "COMMIT"]
        shop.sql("BEGIN", "DELETE FROM undone WHERE id = 1", "SAVEPOINT s", *undone)
        shop.sql("XA START 'x'", "DELETE FROM users WHERE id = 9", "XA END 'x'", "XA COMMIT 'x' ONE PHASE")
        shop.catch_up(*names)
        prepare("kept", 1)
        prepare("lost", 2)
        shop.sql("UPDATE users SET name = 'meanwhile' WHERE id = 3")
        shop.copy(*names)
        shop.catch_up("users")
    shop.sql("XA COMMIT 'kept'", "XA ROLLBACK 'lost'")
    for clock in ("UNIX_TIMESTAMP() + 86400", "1000000000"):
        shop.sql(f"SET timestamp = {clock}", "UPDATE users SET balance = balance + 1 WHERE id = 4")
    shop.copy("users")
    with shop.following(excluding):
        shop.catch_up(*names)
    shop.check(*names)
    # One read at first and one for the new column: compression and XA need none.
    assert len(shop.events("users", "truncate")) == 2


def test_a_position_that_the_server_cannot_serve_is_an_error(shop):
    shop.sql(USERS, "INSERT INTO users VALUES (1, 'a', 1), (2, 'b', 2)")
    reset = "RESET MASTER" if shop.server.is_mariadb else "RESET BINARY LOGS AND GTIDS"
    shop.sql(reset)
    with shop.following():
        shop.catch_up("users")
    shop.copy("users")
    if shop.server.is_mariadb:
        with shop.server.setting(server_id=2), shop.following():
            shop.fails_with("has server_id 2, but shop.users was read from one with server_id 1")
    shop.sql(reset, "DELETE FROM users WHERE id = 1", "FLUSH BINARY LOGS")
    with shop.following():
        shop.fails_with("the binlog was reset")

    def purge():
        return shop.sql("PURGE BINARY LOGS TO 'binlog.000002'", "SHOW BINARY LOGS")[0]["Log_name"] == "binlog.000002"

    wait_until(purge)
    with shop.following():
        shop.fails_with("binlog.000001", "purged", "another name")
    with shop.following(name="anew"):
        shop.catch_up("users")
    shop.check("users")


def test_what_the_server_lacks_is_named(shop, capfd):
    shop.sql(USERS)
    with shop.following(password="wrong-secret"):
        shop.fails_with("Access denied")
    with shop.server.setting(binlog_format="MIXED", binlog_row_metadata="MINIMAL"), shop.following():
        shop.fails_with("needs binlog_format = 'ROW' (it is 'MIXED'), binlog_row_metadata = 'FULL' (it is 'MINIMAL')")
    with shop.following(table="shop.nothing"):
        shop.fails_with("no table shop.nothing")
    shop.sql(f"REVOKE REPLICATION SLAVE ON *.* FROM {USER}")
    with shop.following():
        shop.fails_with("needs REPLICATION SLAVE")
    logged = "".join(capfd.readouterr())
    assert "Access denied" in logged
    assert "wrong-secret" not in logged and PASSWORD not in logged


def test_tables_that_cannot_be_followed_are_refused_by_name(shop):
    shop.sql(
        USERS,
        "CREATE TABLE keyless (id int)",
        "CREATE TABLE plain (id int PRIMARY KEY) ENGINE = MyISAM",
        "CREATE TABLE child (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES users (id) ON DELETE CASCADE)",
        "CREATE TABLE foreign_text (id int PRIMARY KEY, name text CHARSET dec8)",
        "CREATE TABLE odd_date (id int PRIMARY KEY, born date)",
        "SET sql_mode = ''",
        "INSERT INTO odd_date VALUES (1, '1980-00-00')",
    )
    refused = [
        ("keyless", "no primary key"),
        ("plain", "MyISAM"),
        ("child", "allow-cascades"),
        ("foreign_text", "column name: the character set dec8"),
        ("odd_date", "born: 1980-00-00 is not in the calendar"),
    ]
    if shop.server.is_mariadb:
        shop.sql("CREATE TABLE packed (id int PRIMARY KEY, name text COMPRESSED)")
        shop.sql("CREATE TABLE versioned (id int PRIMARY KEY) WITH SYSTEM VERSIONING")
        with shop.server.setting(mysql56_temporal_format=0):
            shop.sql("CREATE TABLE ancient (id int PRIMARY KEY, at datetime(3))")
        refused += [("packed", "COMPRESSED"), ("versioned", "SYSTEM VERSIONED"), ("ancient", "mariadb-5.3")]
    for table, cause in refused:
        with shop.following(table=f"shop.{table}"):
            shop.fails_with(table, cause)


def test_tls_trusts_only_the_given_certificate(shop, tmp_path):
    shop.sql(USERS, "INSERT INTO users VALUES (1, 'a', 1)", f"ALTER USER {USER} REQUIRE SSL")
    with shop.following(f'tls = {{ ca = "{certify(tmp_path)}" }}'):
        shop.fails_with("certificate")
    with shop.following(f'tls = {{ ca = "{shop.server.ca}" }}'):
        shop.catch_up("users")
    shop.check("users")
    assert not [path for path in shop.ziplake.warehouse.rglob("*.json") if PASSWORD in path.read_text()]

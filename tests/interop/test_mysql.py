"""The MySQL source against real servers: its open rows equal the source's, and its history equals copies of that."""

import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from uuid import UUID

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
    assert shop.truncates("kinds") == [0]


def test_statements_without_row_events_are_placed_in_time_even_when_read_late(shop):
    names = ["users", "defaults", "rounded", "swapped", "parted", "emptied", "dropped", "set_later", "renamed"]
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
        "ALTER TABLE renamed RENAME COLUMN name TO title",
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
        shop.sql("ALTER TABLE set_later ADD c int, ALTER c SET DEFAULT 5")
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
    shop.rename_in_copies("renamed", "name", "title")
    shop.rename_in_copies("rounded", "balance", "whole")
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


def test_a_type_changes_with_its_migration(shop):
    shop.sql("CREATE TABLE users (id int PRIMARY KEY, code int)", "INSERT INTO users VALUES (1, 7), (2, 8)")
    with shop.following(rules='rename = { id = "user_id" }'):
        shop.catch_up("users")
        shop.sql("ALTER TABLE users MODIFY code text", "UPDATE users SET id = 3, code = 'seven' WHERE id = 1")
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
    # Read again for the new column only: compression and XA need no such thing.
    assert shop.truncates("users") == [1]


def test_a_position_that_the_server_cannot_serve_leads_to_a_new_snapshot(shop, capfd):
    shop.sql(USERS, "INSERT INTO users VALUES (1, 'a', 1), (2, 'b', 2)")
    reset = "RESET MASTER" if shop.server.is_mariadb else "RESET BINARY LOGS AND GTIDS"
    shop.sql(reset)
    with shop.following():
        shop.catch_up("users")
    shop.copy("users")
    shop.sql(reset, "DELETE FROM users WHERE id = 1", "FLUSH BINARY LOGS")
    with shop.following():
        shop.catch_up("users")
    assert "the binlog was reset" in capfd.readouterr().err
    shop.copy("users")
    shop.sql("INSERT INTO users VALUES (3, 'c', 3)", "FLUSH BINARY LOGS")

    def purge():
        return shop.sql("PURGE BINARY LOGS TO 'binlog.000003'", "SHOW BINARY LOGS")[0]["Log_name"] == "binlog.000003"

    wait_until(purge)
    with shop.following():
        shop.catch_up("users")
    assert "purged its binlog" in capfd.readouterr().err
    shop.check("users")


def test_gtids_are_gained_once_mysql_gives_them(shop):
    if shop.server.is_mariadb:
        pytest.skip("MariaDB always has GTIDs")
    shop.sql(USERS)
    with shop.server.restarted(gtid_mode="OFF"), shop.following():
        shop.catch_up("users")
        shop.sql("INSERT INTO users (id) VALUES (1)")
        shop.catch_up("users")
        assert shop.gtids() is None
        shop.sql(*(f"SET GLOBAL gtid_mode = {mode}" for mode in ("OFF_PERMISSIVE", "ON_PERMISSIVE", "ON")))
        shop.sql("INSERT INTO users (id) VALUES (2)")
        shop.catch_up("users")
        wait_until(lambda: shop.sql("SELECT @@gtid_executed AS gtids") == [{"gtids": shop.gtids()}])
    shop.check("users")


def test_a_start_amid_commits_misses_no_gtid(shop):
    if shop.server.is_mariadb:
        pytest.skip("MariaDB tells the GTIDs at any offset")
    shop.sql(USERS, "CREATE TABLE busy (id serial)")
    stop = threading.Event()

    def insert():
        while not stop.is_set():
            shop.sql("INSERT INTO busy VALUES ()")

    # Each transaction is in the binlog for half a second before it commits.
    slow = shop.server.setting(sync_binlog=1, binlog_group_commit_sync_delay=500_000)
    with slow, ThreadPoolExecutor() as pool:
        writer = pool.submit(insert)
        try:
            with shop.following(table="shop.users"):
                shop.catch_up("users")
                stop.set()
                writer.result()
                wait_until(lambda: shop.sql("SELECT @@gtid_executed AS gtids") == [{"gtids": shop.gtids()}])
        finally:
            stop.set()


def test_what_the_server_lacks_is_named(shop, capfd):
    shop.sql(USERS)
    with shop.following(password="wrong-secret"):
        shop.fails_with("Access denied")
    with shop.following(table="shop.missing"):
        shop.fails_with("missing, which matches no table")
    logged = "".join(capfd.readouterr())
    assert "Access denied" in logged
    assert "wrong-secret" not in logged and PASSWORD not in logged


def test_one_round_of_errors_names_all_that_must_change_and_how(shop):
    shop.sql(
        USERS,
        "CREATE TABLE plain (id int PRIMARY KEY, name text CHARSET dec8 NOT NULL) ENGINE = MyISAM",
        f"REVOKE ALL PRIVILEGES, GRANT OPTION FROM {USER}",
    )

    def statements():
        with shop.following():
            shop.fails_with("GRANT")
            return re.findall(r"run (.+?)(?:,|\. Also|\n|$)", shop.status()["cause"])

    privileges = statements()
    assert len(privileges) == (3 if shop.server.is_mariadb else 4), privileges
    shop.sql(f"GRANT SELECT ON shop.* TO {USER}")
    with shop.server.setting(binlog_format="MIXED", binlog_row_metadata="MINIMAL"):
        mends = statements()
        assert len(mends) == len(privileges) - 1 + 2 + 2, mends
        # A persisted setting would outlast this test.
        shop.sql(*(mend.replace("PERSIST", "GLOBAL") for mend in mends))
        with shop.following():
            shop.catch_up("users", "plain")


def test_settings_that_need_a_restart_are_named_with_the_others(shop):
    with shop.server.restarted(binlog_do_db="other", binlog_row_image="MINIMAL"), shop.following():
        shop.fails_with("binlog_do_db = shop", "binlog_row_image = 'FULL'")
    off = {"log_bin": None} if shop.server.is_mariadb else {"log_bin": None, "skip_log_bin": "ON"}
    shop.sql(f"REVOKE REPLICATION SLAVE ON *.* FROM {USER}")
    with shop.server.restarted(**off, log_slave_updates=None), shop.following():
        shop.fails_with("log_bin is off", "GRANT REPLICATION SLAVE")


def test_select_may_be_granted_table_by_table(shop):
    shop.sql(USERS, "CREATE TABLE orders LIKE users", f"REVOKE SELECT ON shop.* FROM {USER}")
    shop.sql(f"GRANT SELECT ON shop.users TO {USER}")
    with shop.following(toml(tables=["users", "orders"])):
        shop.fails_with("GRANT SELECT ON `shop`.`orders`")
    with shop.following(table="shop.users"):
        shop.catch_up("users")


def test_rows_that_a_cascade_removes_are_closed(shop):
    shop.sql(USERS, "INSERT INTO users (id) VALUES (1), (2)")
    for name, parent in (("child", "users"), ("grandchild", "child")):
        reference = f"FOREIGN KEY (id) REFERENCES {parent} (id) ON DELETE CASCADE"
        shop.sql(f"CREATE TABLE {name} (id int PRIMARY KEY, {reference})", f"INSERT INTO {name} VALUES (1), (2)")
    with shop.server.restarted(loose_innodb_native_foreign_keys="ON"), shop.following(toml(reread_interval="1s")):
        shop.catch_up("child", "grandchild")
        shop.sql("DELETE FROM users WHERE id = 1")
        wait_until(lambda: shop.rows("child") == shop.rows("grandchild") == [{"id": 2}])
    assert len(shop.ziplake.rows("history", "shop.child", "2")) == 1


def test_a_unique_index_on_required_columns_is_a_key(shop):
    shop.sql(
        "CREATE TABLE whole (a int, b int NOT NULL, c int NOT NULL, UNIQUE (a), UNIQUE z (c, b))",
        "CREATE TABLE prefix (a int, b varchar(20) NOT NULL, c int, UNIQUE (a), UNIQUE (b(5)))",
    )
    names = ("whole", "prefix")
    with shop.following():
        shop.catch_up(*names)
        for name in names:
            shop.sql(f"INSERT INTO {name} VALUES (NULL, 1, 1), (NULL, 2, 1)", f"UPDATE {name} SET b = 3 WHERE b = 1")
        shop.catch_up(*names)
    shop.check(*names)
    assert [shop.ziplake.iceberg(f"shop.{name}").properties["ziplake.key"] for name in names] == ["c,b", "b"]
    assert shop.truncates(*names) == [0, 0]


def test_values_that_cannot_be_read_are_set_aside_row_by_row(shop):
    surrogate = f"_ucs2 x'{'secret'.encode('utf-16-be').hex()}d800'"
    shop.sql(
        "CREATE TABLE users (id int PRIMARY KEY, name text CHARSET ucs2, born date)",
        "SET sql_mode = ''",
        f"INSERT INTO users (id, name) VALUES (1, 'a'), (2, {surrogate}), (3, 'c')",
    )
    with shop.following(rules=toml(on_error="quarantine")):
        shop.catch_up("users")
        shop.sql(
            "SET sql_mode = ''",
            "UPDATE users SET born = '1980-00-00' WHERE id = 3",
            f"INSERT INTO users (id, name) VALUES (4, {surrogate}), (5, NULL)",
            "DELETE FROM users WHERE id = 3",
        )
        shop.catch_up("users")
    assert shop.rows("users") == [{"id": 1, "name": "a"}, {"id": 5}]
    rejects = [str(row) for row in shop.ziplake.iceberg("shop.users__rejects").scan().to_arrow().to_pylist()]
    assert sorted(re.search(r"column (\w+): a ", row)[1] for row in rejects) == ["born", "name", "name"]
    assert not [row for row in rejects if "secret" in row or "1980-00" in row]


def test_a_uuid_keeps_the_type_that_it_is_stored_with(shop):
    if not shop.server.is_mariadb:
        pytest.skip("MySQL has no such type")
    one, two = UUID(int=1), UUID("123e4567-e89b-12d3-a456-426655440000")
    shop.sql("CREATE TABLE users (id binary(16) PRIMARY KEY)", f"INSERT INTO users VALUES (x'{one.hex}')")
    with shop.following():
        shop.catch_up("users")
    shop.sql(
        "ALTER TABLE users MODIFY id uuid",
        "ALTER TABLE users ADD added uuid",
        f"INSERT INTO users VALUES ('{two}', '{two}')",
        "CREATE TABLE later (id uuid PRIMARY KEY)",
        f"INSERT INTO later VALUES ('{two}')",
    )
    with shop.following():
        shop.catch_up("users", "later")
    assert shop.rows("users") == [{"id": two.bytes, "added": two}, {"id": one.bytes}]
    assert shop.rows("later") == [{"id": two}]


def test_tables_that_cannot_be_followed_are_parked_by_name(shop):
    shop.sql(
        USERS,
        "CREATE TABLE keyless (id int)",
        "CREATE TABLE plain (id int PRIMARY KEY) ENGINE = MyISAM",
        "CREATE TABLE foreign_text (id int PRIMARY KEY, name text CHARSET dec8)",
        "CREATE TABLE odd_date (id int PRIMARY KEY, born date)",
        "SET sql_mode = ''",
        "INSERT INTO odd_date VALUES (1, '1980-00-00')",
    )
    refused = [
        ("keyless", "no primary key"),
        ("plain", "MyISAM"),
        ("foreign_text", "column name: the character set dec8"),
        ("odd_date", "born: a date is not in the calendar"),
    ]
    if shop.server.is_mariadb:
        shop.sql("CREATE TABLE packed (id int PRIMARY KEY, name text COMPRESSED)")
        shop.sql("CREATE TABLE versioned (id int PRIMARY KEY) WITH SYSTEM VERSIONING")
        with shop.server.setting(mysql56_temporal_format=0):
            shop.sql("CREATE TABLE ancient (id int PRIMARY KEY, at datetime(3))")
        refused += [("packed", "COMPRESSED"), ("versioned", "SYSTEM VERSIONED"), ("ancient", "mariadb-5.3")]
    with shop.following():
        shop.catch_up("users")
        wait_until(lambda: len(shop.status()["parked"]) == len(refused))
        parked = {parked["table"]: parked["cause"] for parked in shop.status()["parked"]}
        assert [table for table, cause in refused if cause not in parked[f"shop.{table}"]] == []
        shop.sql("INSERT INTO users (id) VALUES (1)", "INSERT INTO keyless VALUES (1)")
        shop.catch_up("users")
        shop.sql("ALTER TABLE keyless ADD PRIMARY KEY (id)")
        shop.catch_up("keyless")
    shop.check("users", "keyless")


def test_tls_trusts_only_the_given_certificate(shop, tmp_path):
    shop.sql(USERS, "INSERT INTO users VALUES (1, 'a', 1)", f"ALTER USER {USER} REQUIRE SSL")
    with shop.following(f'tls = {{ ca = "{certify(tmp_path)}" }}'):
        shop.fails_with("certificate")
    with shop.following(f'tls = {{ ca = "{shop.server.ca}" }}'):
        shop.catch_up("users")
    shop.check("users")
    assert not [path for path in shop.ziplake.warehouse.rglob("*.json") if PASSWORD in path.read_text()]


def test_ssl_mode_says_how_much_is_checked(shop, tmp_path):
    shop.sql(USERS, f"ALTER USER {USER} REQUIRE SSL")
    trusted, other = (f'\ntls = {{ ca = "{ca}" }}' for ca in (shop.server.ca, certify(tmp_path)))
    # The certificate is for 127.0.0.1, and not for this name.
    for mode, tls, refusal in [
        ("DISABLED", "", "Access denied"),
        ("PREFERRED", "", None),
        ("REQUIRED", "", None),
        ("VERIFY_CA", other, "certificate"),
        ("VERIFY_CA", trusted, None),
        ("VERIFY_IDENTITY", trusted, "not valid for name"),
    ]:
        with shop.following(toml(ssl_mode=mode) + tls, host="localhost"):
            shop.fails_with(refusal) if refusal else shop.catch_up("users")
    shop.sql(f"ALTER USER {USER} REQUIRE NONE")
    with shop.server.restarted(ssl_cert=None, ssl_key=None, **({} if shop.server.is_mariadb else {"tls_version": ""})):
        with shop.following(toml(ssl_mode="REQUIRED")):
            shop.fails_with("does not have this capability")
        with shop.following(toml(ssl_mode="PREFERRED")):
            shop.catch_up("users")

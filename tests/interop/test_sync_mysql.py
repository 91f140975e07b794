"""`ziplake sync` on MySQL and MariaDB."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from driver import wait_until
from mysql_shop import Shop
from servers.mysql import PASSWORD, USER, mysql  # noqa: F401
from syncing import Synced, balances_by_time

USERS = "CREATE TABLE users (id int PRIMARY KEY, name varchar(40), n int)"
ROWS = "INSERT INTO users VALUES (1, 'Ada', 1), (2, 'Bo', 2)"


class SyncedShop(Synced):
    def __init__(self, server, ziplake):
        super().__init__(ziplake)
        shop = Shop(server, ziplake)
        self.server, self.sql, self.source_rows = server, shop.sql, shop.source_rows
        self.url = f"mysql://{USER}:{PASSWORD}@127.0.0.1:{server.port}/shop"


@pytest.fixture
def shop(mysql, ziplake):  # noqa: F811
    return SyncedShop(mysql, ziplake)


def test_a_table_without_a_key_is_parked_and_no_secret_is_shown(shop):
    shop.sql(USERS, ROWS, "CREATE TABLE keyless (id int)")
    printed = shop.sync("--dry-run", exits=1)
    assert "ADD PRIMARY KEY" in printed
    printed += shop.once("--exclude-columns", "users.name")
    assert PASSWORD not in printed
    assert shop.rows("users") == [{"id": 1, "n": 1}, {"id": 2, "n": 2}]


@pytest.mark.parametrize("is_running", [True, False])
def test_history_goes_on_through_renames_and_wider_types(shop, is_running):
    def migrate():
        shop.sql(
            "UPDATE users SET n = 3 WHERE id = 1",
            "ALTER TABLE users RENAME COLUMN name TO title",
            "RENAME TABLE users TO people",
            "ALTER TABLE people MODIFY n bigint",
            "UPDATE people SET n = 5000000000 WHERE id = 1",
        )

    shop.sql(USERS, ROWS)
    if is_running:
        with shop.syncing():
            shop.becomes("users")
            migrate()
            shop.becomes("people")
    else:
        shop.once()
        migrate()
        shop.once()
    shop.check("people")
    assert shop.tables() == ["shop.people"]
    versions = shop.history("people", "1")
    assert [(version["title"], version["n"]) for version in versions] == [("Ada", n) for n in (1, 3, 5_000_000_000)]


def test_a_change_that_was_not_logged_is_found_and_repaired(shop):
    shop.sql(USERS, ROWS)
    shop.once()
    shop.compare()
    shop.sql("SET sql_log_bin = 0", "UPDATE users SET n = 9 WHERE id = 1", "DELETE FROM users WHERE id = 2")
    shop.compare(exits=1)
    shop.sync("--compare", "--repair")
    shop.check("users")


def test_detaching_drops_nothing_and_loses_no_version(shop):
    shop.sql(USERS, ROWS)
    shop.once()
    shop.sql("UPDATE users SET n = 5 WHERE id = 1", "UPDATE users SET n = 6 WHERE id = 1")
    assert "Dropped nothing" in shop.sync("--detach")
    shop.once()
    assert [version["n"] for version in shop.history("users", "1")] == [1, 5, 6]


def test_duplicates_under_a_configured_key_are_reported(shop):
    shop.sql("CREATE TABLE users (id int NOT NULL, n int)", "INSERT INTO users VALUES (1, 1), (2, 2)")
    with shop.syncing("--key", "id") as running:
        shop.becomes("users")
        shop.sql("INSERT INTO users VALUES (1, 3)")
        running.says("same key")


def test_a_revoked_grant_parks_the_table_and_ends_no_row(shop):
    shop.sql(USERS, ROWS, "CREATE TABLE dropped LIKE users", "INSERT INTO dropped SELECT * FROM users")
    shop.sql("CREATE TABLE other LIKE users", f"REVOKE SELECT ON shop.* FROM {USER}")
    shop.sql(*(f"GRANT SELECT ON shop.{table} TO {USER}" for table in ("users", "dropped", "other")))
    with shop.syncing():
        shop.becomes("users", "dropped")
        shop.sql(f"REVOKE SELECT ON shop.users FROM {USER}", "DROP TABLE dropped")
        wait_until(lambda: "GRANT SELECT ON `shop`.`users`" in (shop.standing("users")["behind"] or ""))
        wait_until(lambda: shop.rows("dropped") == [])
    shop.sync("--compare", exits=1)
    shop.sql(f"GRANT SELECT ON shop.users TO {USER}", "UPDATE users SET n = 3 WHERE id = 2")
    shop.once()
    shop.check("users")
    assert len(shop.history("users", 1)) == 1


def test_another_primary_key_is_warned_of_and_a_renamed_one_is_not(shop):
    shop.sql(USERS, ROWS)
    shop.once()
    shop.sql("ALTER TABLE users RENAME COLUMN id TO person")
    assert "keeps its key" not in shop.once()
    shop.sql("ALTER TABLE users DROP PRIMARY KEY, ADD PRIMARY KEY (person, n)")
    assert shop.once().count("keeps its key (person), though the source's is now (person, n)") == 1
    shop.check("users")


def test_a_created_table_takes_no_change_twice_after_a_failure_of_any_checkpoint(shop):
    shop.sql(USERS)
    shop.once()
    for count in itertools.count():
        table = f"created_{count}"
        shop.sql(f"CREATE TABLE {table} LIKE users", ROWS.replace("users", table), f"UPDATE {table} SET n = 3")
        has_failed = shop.once_until_checkpoint(count)
        shop.once()
        shop.check(table)
        events = shop.ziplake.iceberg(f"shop.{table}__changes").scan("_event_op = 'upsert' AND n < 3").to_arrow()
        assert sorted(events["n"].to_pylist()) == [1, 2], count
        if not has_failed:
            break
    assert count >= 1


def test_a_transfer_is_whole_as_of_any_time_across_kills(shop):
    tables = {"debits": "n", "credits": "n"}
    for table in tables:
        rows = ", ".join(f"({key}, 0, REPEAT('x', 200))" for key in range(20_000))
        shop.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, n int, pad text)", f"INSERT INTO {table} VALUES {rows}")
    stop = threading.Event()

    def transfer():
        while not stop.wait(0.005):
            amount = random.randint(1, 99)
            updates = (f"UPDATE {table} SET n = n + {amount} WHERE id = {random.randrange(20_000)}" for table in tables)
            shop.sql("BEGIN", *updates, "COMMIT")

    options = ("--load-chunk", "1MiB")
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(transfer)
        try:
            with shop.syncing(*options):
                wait_until(lambda: shop.status("credits") or shop.status("debits"))
            for _ in range(3):
                with shop.syncing(*options):
                    time.sleep(random.uniform(0.2, 2.5))
            shop.once(*options)
            time.sleep(1)
        finally:
            stop.set()
    writer.result()
    shop.once(*options)
    shop.check(*tables)
    sums = list(balances_by_time(shop, tables))
    assert len(sums) > 10
    assert [(moment, pair) for moment, pair in sums if pair[0] != pair[1]] == []

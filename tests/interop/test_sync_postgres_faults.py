"""Kills of either side, standbys and failovers."""

import itertools
import os
import random
import time
from contextlib import nullcontext, suppress

import psycopg2
import pytest

from driver import wait_until
from postgres_shop import LARGE, USERS, Shop, server, shop  # noqa: F401
from servers.postgres import VERSIONS, Database, running
from syncing import balances_by_time

# ruff: noqa: F811

BALANCES = {"pgbench_accounts": "abalance", "pgbench_tellers": "tbalance", "pgbench_branches": "bbalance"}


def migrate(shop, dice):
    """One random migration. None of them touches a balance, and one that does not apply just fails."""
    table, one, other = dice.choice(["pgbench_tellers", "pgbench_branches", "notes"]), *dice.sample("abcd", 2)
    statement = dice.choice(
        [
            f"ALTER TABLE {table} ADD {one} int",
            f"ALTER TABLE {table} ADD {one} int DEFAULT {dice.randrange(9)}",
            f"ALTER TABLE {table} DROP {one}",
            f"ALTER TABLE {table} RENAME {one} TO {other}",
            f"ALTER TABLE {table} ALTER {one} TYPE bigint USING {one} + 1",
            f"UPDATE {table} SET {one} = {dice.randrange(9)}",
            f"INSERT INTO notes (id) VALUES ({dice.randrange(99)})",
            "TRUNCATE notes",
            f"VACUUM FULL {table}",
        ]
    )
    with suppress(psycopg2.Error):
        shop.sql(statement)


def test_a_need_to_read_again_outlasts_a_failure_of_any_checkpoint(shop):
    for count in itertools.count():
        shared, texts = f"shared_{count}", f"texts_{count}"
        shop.sql(
            f"CREATE TABLE {shared} (id int, n int); ALTER TABLE {shared} REPLICA IDENTITY FULL",
            f"CREATE TABLE {texts} (id int PRIMARY KEY, list int[])",
            f"INSERT INTO {shared} VALUES (1, 1); INSERT INTO {texts} VALUES (1, '{{1}}')",
        )
        shop.once("--key", "id")
        # The delete ends the key of both rows, and a list that becomes text is not spelled as PostgreSQL spells it.
        shop.sql(f"INSERT INTO {shared} VALUES (1, 2)", f"DELETE FROM {shared} WHERE n = 2")
        shop.sql(f"INSERT INTO {texts} VALUES (2, '{{{{2}}}}')")
        has_failed = shop.once_until_checkpoint(count, "--key", "id")
        shop.once("--key", "id")
        assert shop.rows(shared) == [{"id": 1, "n": 1}], count
        assert shop.rows(texts) == [{"id": 1, "list": "{1}"}, {"id": 2, "list": "{{2}}"}], count
        if not has_failed:
            break
    assert count >= 3, "before the tables' commit, after it, and after their load"


def test_pgbench_balances_sum_alike_at_every_time_under_migrations_and_kills(shop):
    seed = int(os.environ.get("ZIPLAKE_SEED", random.randrange(1 << 32)))
    print(f"ZIPLAKE_SEED={seed}")
    dice = random.Random(seed)
    assert shop.pgbench("--initialize", "--quiet").wait() == 0
    shop.sql("CREATE TABLE notes (id int PRIMARY KEY)")
    options = ["--exclude", "pgbench_history", "--load-chunk", "1MiB", "--commit-interval", "200ms"]
    traffic = shop.pgbench("-n", "-c", 3, "-R", 150, "-T", 3600)
    try:
        # Twice in the middle of the first load.
        for _ in range(2):
            with shop.syncing(*options):
                before = (shop.status("pgbench_accounts") or {}).get("events", 0)
                wait_until(lambda before=before: (shop.status("pgbench_accounts") or {}).get("events", 0) > before)
        with shop.syncing(*options) as sync:
            sync.says("the source is running")
        for _ in range(int(os.environ.get("ZIPLAKE_KILLS", 8))):
            for _ in range(dice.randrange(4)):
                migrate(shop, dice)
            with shop.syncing(*options):
                for _ in range(dice.randrange(1, 12)):
                    # The pause only spreads the kills; no result depends on it.
                    time.sleep(dice.random() / 2)
                    migrate(shop, dice)
                if dice.random() < 0.25:
                    with shop.server.stopped():
                        traffic.wait()
                    traffic = shop.pgbench("-n", "-c", 3, "-R", 150, "-T", 3600)
                    time.sleep(dice.random() * 2)
        compared = shop.compare(*options)
        assert compared["shop.pgbench_accounts"]["rows"] == 100_000
    finally:
        traffic.kill()
        traffic.wait()
    assert "closes the gap" not in shop.once(*options)
    shop.check(*BALANCES, "notes")
    states = list(balances_by_time(shop, BALANCES))
    assert [(at, sums) for at, sums in states if len(set(sums)) > 1][:3] == []
    assert len(states) > 100


def test_sql_sees_only_whole_transactions_under_traffic(shop):
    assert shop.pgbench("--initialize", "--quiet").wait() == 0
    options = ["--exclude", "pgbench_history", "--commit-interval", "100ms"]
    shop.once(*options)
    sums = ", ".join(f"(SELECT sum({column}) FROM shop.{table}) AS {column}" for table, column in BALANCES.items())
    seen = set()

    def has_seen_many_states():
        [row] = shop.ziplake.report("sql", f"SELECT {sums}")
        assert len(set(row.values())) == 1, row
        seen.update(row.values())
        return len(seen) > 15

    traffic = shop.pgbench("-n", "-c", 2, "-R", 100, "-T", 3600)
    try:
        with shop.syncing(*options):
            wait_until(has_seen_many_states)
    finally:
        traffic.kill()
        traffic.wait()


def test_a_killed_load_goes_on_and_misses_no_row_that_moved(shop):
    shop.sql(
        "CREATE TABLE documents (id int PRIMARY KEY, n int, body text, padding char(900) DEFAULT '')",
        f"INSERT INTO documents SELECT n, 0, n || {LARGE} FROM generate_series(1, 1600) n",
        # This leaves room in the first pages.
        "DELETE FROM documents WHERE id <= 40 AND id % 4 > 0",
        "VACUUM documents",
    )
    with shop.syncing("--load-chunk", "256KiB"):
        wait_until(lambda: (shop.status("documents") or {}).get("events", 0) > 40)
    loaded = shop.status("documents")["events"]
    assert loaded < 1500, "the load was over before the kill"
    moved = shop.sql("UPDATE documents SET n = 1 WHERE id > 1580 RETURNING (ctid::text::point)[0] AS page")
    assert min(row["page"] for row in moved) < 5
    shop.sql("DELETE FROM documents WHERE id IN (4, 1550)")
    shop.once()
    shop.check("documents")
    assert shop.status("documents")["events"] < 1570 + loaded / 2 + 50, "the load started again"
    assert len({row["valid_from"] for row in shop.ziplake.rows("scan", "shop.documents", "--all")}) == 1


@pytest.fixture
def pair(ziplake):
    """A shop on a primary of the newest version, and its standby, which keeps copies of its slots."""
    with running(VERSIONS["newest"]) as primary:
        shop = Shop(primary, ziplake)
        shop.sql(USERS, "INSERT INTO users VALUES (1, 'a', 1), (2, 'b', 2)")
        with running(VERSIONS["newest"], primary, hot_standby_feedback="on") as standby:
            yield shop, standby


def await_replay(shop, standby):
    (end,) = shop.as_superuser("SELECT pg_log_standby_snapshot()")
    wait_until(lambda: Database(standby, "postgres").sql(f"SELECT pg_last_wal_replay_lsn() >= '{end}'") == ["t"])


def promote(shop, standby):
    shop.server.stop()
    standby.run("pg_ctl", "promote", "--wait")
    shop.server = shop.followed = standby


def test_a_standby_is_followed_and_then_promoted(pair):
    shop, standby = pair
    shop.followed = standby
    assert "on the primary, run CREATE PUBLICATION" in shop.sync("--once", exits=1)
    shop.sql("CREATE PUBLICATION shop FOR TABLE users")
    await_replay(shop, standby)
    with shop.syncing("--publication", "shop") as sync:
        # A standby can create a slot only once the primary has logged its running transactions.
        wait_until(lambda: await_replay(shop, standby) or shop.status("users"))
        shop.sql("UPDATE users SET name = 'replayed'")
        shop.becomes("users")
        shop.copy("users")
        promote(shop, standby)
        shop.sql("DELETE FROM users WHERE id = 1")
        shop.becomes("users")
        assert "closes the gap" not in sync.log()
    shop.once("--publication", "shop")
    shop.check("users")


@pytest.mark.parametrize("loses_transactions", [False, True])
def test_a_failover_slot_goes_on_unless_the_standby_was_behind(pair, loses_transactions):
    shop, standby = pair
    shop.once()

    def is_copied():
        await_replay(shop, standby)
        shop.once()
        on_standby = Database(standby, "postgres")
        return (
            on_standby.sql("SELECT pg_sync_replication_slots(); SELECT temporary FROM pg_replication_slots")[-1] == "f"
        )

    wait_until(is_copied)
    with standby.stopped() if loses_transactions else nullcontext():
        shop.sql("UPDATE users SET name = 'before'")
        shop.once()
        if loses_transactions:
            shop.server.stop()
    if loses_transactions:
        standby.run("pg_ctl", "promote", "--wait")
        shop.server = shop.followed = standby
    else:
        await_replay(shop, standby)
        promote(shop, standby)
    shop.sql("INSERT INTO users SELECT n, 'after', 0 FROM generate_series(3, 5000) n")
    assert ("lacks transactions" in shop.once()) == loses_transactions
    shop.check("users")
    assert shop.truncates("users") == loses_transactions

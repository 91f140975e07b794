"""The MySQL source when a replica takes its primary's place."""

import json
from contextlib import contextmanager

import pytest

from driver import wait_until
from mysql_shop import Shop
from servers.mysql import PROGRAMS, running

TABLES = ("users", "orders")


@pytest.fixture(params=PROGRAMS)
def pair(request, tmp_path_factory, ziplake):
    """A shop on a primary, and a replica of that."""
    folders = [tmp_path_factory.mktemp(request.param) for _ in range(2)]
    with running(request.param, folders[0]) as primary, running(request.param, folders[1], server_id=2) as replica:
        # So that the primary's files have higher numbers, and positions would fall without an epoch.
        primary.sql(*["FLUSH BINARY LOGS"] * 5)
        replica.replicate(primary)
        shop = Shop(primary, ziplake)
        for table in TABLES:
            shop.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, n int)", f"INSERT INTO {table} VALUES (1, 0), (2, 0)")
        yield shop, replica


def write(shop, *before):
    shop.sql(*before, "UPDATE users SET n = n + 1 WHERE id = 1")


def in_another_series(shop):
    return "SET gtid_domain_id = 7" if shop.server.is_mariadb else "SET gtid_next = 'AUTOMATIC:blue'"


def promote(shop, replica):
    replica.sql("STOP REPLICA")
    shop.server.stop()
    shop.server = replica


@contextmanager
def followed(shop, extra=""):
    with shop.following(extra):
        shop.catch_up(*TABLES)
        yield


def strip_gtids(shop):
    """Replaces the source's checkpoint by a position in each table, as version 0.1 stores it."""
    progress = shop.progress()
    now = progress["position"]["position"]
    resume = {part: now[part] for part in ("file", "place", "begun")}
    for table in TABLES:
        log = shop.ziplake.iceberg(f"shop.{table}__changes")
        (name,) = [name for name, value in log.properties.items() if '"taken"' in value]
        clock = int(log.properties["ziplake.state.heartbeat"])
        then = {"server": now["server"], "database": "shop", "table": table, "taken": now["place"], "resume": resume}
        change = log.transaction().set_properties({name: json.dumps(then | {"clock": clock})})
        change.remove_properties("ziplake.state.follows").commit_transaction()
    shop.ziplake.catalog().drop_table("shop.shop__source")


def test_history_goes_on_from_the_promoted_replica(pair):
    shop, replica = pair
    write(shop, in_another_series(shop))
    with followed(shop):
        write(shop)
        shop.catch_up(*TABLES)
    strip_gtids(shop)
    replica.sql("FLUSH BINARY LOGS")
    with followed(shop):
        shop.sql("XA START 'x'", "UPDATE orders SET n = 50 WHERE id = 2", "XA END 'x'", "XA PREPARE 'x'")
        write(shop, in_another_series(shop))
        shop.catch_up(*TABLES)
    shop.copy(*TABLES)
    # These two are read only from the replica, and from different files of it.
    write(shop)
    replica.await_all_of(shop.server)
    replica.sql("FLUSH BINARY LOGS")
    write(shop, in_another_series(shop))
    shop.copy(*TABLES)
    replica.await_all_of(shop.server)
    promote(shop, replica)
    shop.sql("XA COMMIT 'x'")
    write(shop)
    shop.copy(*TABLES)
    for _ in range(2):
        with followed(shop):
            write(shop)
            shop.catch_up(*TABLES)
    shop.check(*TABLES)
    assert shop.truncates(*TABLES) == [0, 0]
    events = sorted(shop.events("users", "upsert"), key=lambda event: event["_event_position"])
    assert [event["n"] for event in events if event["id"] == 1] == list(range(1, 9))


def test_a_replica_that_is_behind_is_waited_for_and_one_with_a_gap_is_loaded(pair, capfd):
    shop, replica = pair
    primary = shop.server
    replica.await_all_of(primary)
    replica.sql("STOP REPLICA")
    write(shop)
    with followed(shop):
        pass
    shop.server = replica
    with replica.setting(read_only=1), shop.following():
        shop.fails_with("lacks transactions that were read")

    shop.server = primary
    write(shop)
    replica.sql("START REPLICA")
    replica.await_all_of(primary)
    replica.sql("FLUSH BINARY LOGS")
    last = replica.sql("SHOW BINARY LOGS")[-1]["Log_name"]
    wait_until(lambda: len(replica.sql(f"PURGE BINARY LOGS TO '{last}'", "SHOW BINARY LOGS")) == 1)
    promote(shop, replica)
    with followed(shop):
        assert "purged its binlog from the GTIDs" in capfd.readouterr().err
    shop.check(*TABLES)


def test_another_server_is_loaded_if_no_gtids_are_stored(pair, capfd):
    shop, replica = pair
    with followed(shop):
        pass
    strip_gtids(shop)
    write(shop)
    replica.await_all_of(shop.server)
    promote(shop, replica)
    # Version 0.1 takes a pattern that matches nothing, so its sources go on with one.
    with followed(shop, 'exclude = ["dropped_long_ago"]'):
        assert "no GTIDs tell where to resume" in capfd.readouterr().err
    shop.check(*TABLES)


def test_a_replica_that_went_its_own_way_is_loaded(pair, capfd):
    shop, replica = pair
    replica.await_all_of(shop.server)
    replica.sql("STOP REPLICA")
    write(shop)
    with followed(shop):
        promote(shop, replica)
    # MariaDB gives these the number of the transaction that it missed, and the next.
    write(shop)
    write(shop)
    shop.sql("RESET REPLICA ALL")
    with followed(shop):
        assert "lacks transactions that were read" in capfd.readouterr().err
    shop.check(*TABLES)

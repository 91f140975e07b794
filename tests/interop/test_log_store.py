"""`serve --commit-interval` on both SQL catalogs: kills, two servers, and what other engines see."""

import itertools
import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import pytest
import requests

from driver import LOG, USERS, wait_until
from servers.postgres import database, postgres  # noqa: F401

TABLES = ["db.a", "db.b", "db.c"]
CLIENTS = 4


@pytest.fixture(params=["sqlite", "postgres"])
def lake(request, ziplake):
    if request.param == "postgres":
        ziplake.environment["ZIPLAKE_CATALOG"] = request.getfixturevalue("database").url
    for table in TABLES:
        ziplake("create", table, "--key", "id", "--columns", "id bigint, push bigint")
    return ziplake


def push(url, number):
    """One event for each table. True if it was acknowledged."""

    def message(table):
        source = {"db": "db", "table": table.removeprefix("db."), "ts_ms": 1_735_689_600_000 + number}
        return json.dumps({"op": "u", "after": {"id": number % 10, "push": number}, "source": source})

    try:
        reply = requests.post(f"{url}/api/v1/tables/db.*/events", "\n".join(map(message, TABLES)), timeout=120)
    except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
        return False
    assert reply.ok, reply.text
    return True


def pushes_in(lake, table):
    return Counter(row["push"] for row in lake.report("sql", f"SELECT push FROM {table}__changes"))


def assert_taken_once(lake, acknowledged):
    """A push that was not answered may be there or not, but then in every table."""
    first, *others = (pushes_in(lake, table) for table in TABLES)
    assert set(first.values()) == {1} and acknowledged <= first.keys()
    assert others == [first, first]
    return first


def keep_pushing(url, numbers, acknowledged, done):
    while not done.is_set() and push(url, number := next(numbers)):
        acknowledged.add(number)


def test_an_acknowledged_push_survives_kills_and_is_taken_once(lake):
    numbers, acknowledged, moments = itertools.count(), set(), random.Random(17)
    for kill in range(1, 9):
        with ThreadPoolExecutor(CLIENTS) as threads, lake.serving("--commit-interval", "100ms") as url:
            clients = [threads.submit(keep_pushing, url, numbers, acknowledged, Event()) for _ in range(CLIENTS)]
            wanted = len(acknowledged) + 10 * kill
            wait_until(lambda wanted=wanted: len(acknowledged) > wanted)
            time.sleep(moments.random() / 5)
        for client in clients:
            client.result()
        taken = assert_taken_once(lake, acknowledged)

    # A worker alone finishes what the last server has left.
    with lake.working():
        wait_until(lambda: all(lake.report("status", table)[0]["pending_events"] == 0 for table in TABLES))
    assert assert_taken_once(lake, acknowledged) == taken
    for table in TABLES:
        lake("verify", table)


def test_two_servers_share_the_tables_and_the_feed_of_each_has_every_push(lake):
    numbers, acknowledged, done, followed, cursor = itertools.count(), set(), Event(), [], "0"
    with ExitStack() as stack, ThreadPoolExecutor(CLIENTS) as threads:
        urls = [stack.enter_context(lake.serving("--commit-interval", "300ms")) for _ in range(2)]
        clients = [threads.submit(keep_pushing, url, numbers, acknowledged, done) for url in urls * (CLIENTS // 2)]

        def follow():
            nonlocal cursor
            page = requests.get(f"{urls[0]}/api/v1/tables/db.a/changes", {"after": cursor, "wait": "1s"}).json()
            cursor = page["next"]
            followed.extend(event["push"] for event in page["events"])
            return len(followed)

        try:
            wait_until(lambda: follow() > 100)
            lake("alter", "db.b", "--retype", "push=decimal(20,0)")
            lake("alter", "db.b", "--retype", "push=bigint")
            wanted = len(acknowledged) + 100
            wait_until(lambda: follow() > wanted)
        finally:
            done.set()
        for client in clients:
            client.result()
        wait_until(lambda: follow() >= len(acknowledged))
    assert sorted(followed) == sorted(acknowledged)
    assert_taken_once(lake, acknowledged)


def test_other_engines_see_a_push_once_it_is_flushed(ziplake):
    ziplake("create", USERS, "--key", "id", "--columns", "id bigint, name string")
    with ziplake.serving("--commit-interval", "1h", "--no-worker") as url:
        for day, name in enumerate(("Ana", "Anna"), 1):
            route = f"{url}/api/v1/tables/{USERS}/events?at=2025-01-0{day}"
            requests.post(route, json={"id": 1, "name": name}).raise_for_status()
        assert ziplake.iceberg(LOG).scan().to_arrow().num_rows == 0
        assert [job["job"] for job in ziplake.report("maintain", USERS)][:2] == ["flush", "zip"]
        feed = requests.get(f"{url}/api/v1/tables/{USERS}/changes").json()["events"]
    log = ziplake.iceberg(LOG)
    rows = log.scan().to_arrow().sort_by("_event_arrival").to_pylist()
    assert [(row["name"], row["_event_arrival"]) for row in rows] == [(e["name"], e["_event_arrival"]) for e in feed]
    assert log.current_snapshot().summary.operation.value == "append"


def test_wait_names_the_log_store_while_pushes_are_there(ziplake):
    ziplake("create", USERS, "--key", "id", "--columns", "id bigint")
    wait = ("wait", USERS, "--until", "2025-06-01", "--timeout", "0s")
    with ziplake.serving("--commit-interval", "1h", "--no-worker") as url:
        requests.post(f"{url}/api/v1/tables/{USERS}/events?at=2025-01-01", json={"id": 1}).raise_for_status()
        assert "pushes wait in the log store" in ziplake.refused(*wait, ZIPLAKE_LOG="error")
    ziplake("maintain", USERS)
    assert "its source must send heartbeats" in ziplake.refused(*wait, ZIPLAKE_LOG="error")

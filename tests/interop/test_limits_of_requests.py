"""The manual's limits on requests, at their defaults, with the server under a cap on memory and processor time."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from capped import GIB, MIB, SQL_STACKS, cap, commits, packed
from driver import PATIENCE, Ziplake
from sql_server import create_users, serving

MEMORY = GIB + SQL_STACKS
USERS = "tables/shop.users"
PUSH = f"{USERS}/events?at=2025-04-01"
LOOKUP = f"{USERS}/lookup"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    ziplake = Ziplake(tmp_path_factory.mktemp("limits"))
    create_users(ziplake)
    cap(ziplake, MEMORY)
    return ziplake


@pytest.fixture(scope="module")
def server(lake):
    with serving(lake) as server:
        yield server
        assert server.process.poll() is None


def send(server, path, body=None):
    method = "GET" if body is None else "POST"
    return server.http.request(method, f"{server.url}/api/v1/{path}", data=body, timeout=PATIENCE)


def row(size, codec="zstd"):
    return packed(b'{"id":3}', size, filler=b" ", codec=codec)


def keys(count):
    return json.dumps([{"key": [1]}] * count, separators=(",", ":"))


# The path, what makes the body, the status, and the words that name the limit.
PAST = {
    "body": (PUSH, lambda: b'{"id":3}'.ljust(16 * MIB + 1), 413, "--max-body"),
    "body in chunks": (PUSH, lambda: iter([b" " * MIB] * 16 + [b" "]), 413, "--max-body"),
    "body unpacked": (PUSH, lambda: row(16 * MIB + 1), 413, "--max-body"),
    "body far, zstd": (PUSH, lambda: row(100 * GIB), 413, "--max-body"),
    "body far, gzip": (PUSH, lambda: row(4 * GIB, "gzip"), 413, "--max-body"),
    "keys": (LOOKUP, lambda: keys(10_001), 413, "--max-batch"),
    "keys far": (LOOKUP, lambda: keys(MIB), 413, "--max-batch"),
    "feed": (f"{USERS}/changes?limit=10001", None, 400, "--max-batch"),
    "wait": (f"{USERS}/changes?wait=31s", None, 400, "--timeout"),
    "timeline": (f"{USERS}/timeline?key=1&limit=1001", None, 400, "1000"),
    "query": ("sql", lambda: "SELECT 1".ljust(MIB + 1), 400, "1048576 bytes"),
    "query far": ("sql", lambda: "SELECT 1" + "+1" * 7 * MIB, 400, "1048576 bytes"),
}

WITHIN = {
    "body": (PUSH, lambda: row(16 * MIB)),
    "keys": (LOOKUP, lambda: keys(10_000)),
    "feed": (f"{USERS}/changes?limit=10000&wait=30s", None),
    "timeline": (f"{USERS}/timeline?key=1&limit=1000", None),
}


@pytest.mark.parametrize("case", PAST)
def test_a_request_past_a_limit_is_refused(lake, server, case):
    path, make_body, status, limit = PAST[case]
    before = commits(lake)
    reply = send(server, path, make_body and make_body())
    assert reply.status_code == status and limit in reply.json()["error"]["message"], reply.text[:500]
    assert commits(lake) == before


@pytest.mark.parametrize("case", WITHIN)
def test_a_request_within_a_limit_is_answered(server, case):
    path, make_body = WITHIN[case]
    reply = send(server, path, make_body and make_body())
    assert reply.status_code == 200, reply.text[:500]


def test_bodies_share_a_bound_on_memory(ziplake):
    create_users(ziplake)
    cap(ziplake, MEMORY)
    body = row(GIB)
    with serving(ziplake) as server, ThreadPoolExecutor(100) as pool:
        assert set(pool.map(lambda _: send(server, PUSH, body).status_code, range(100))) == {413}


@pytest.mark.parametrize("flag", ["--max-pending", "--max-pending-commits", "--max-rate"])
def test_a_push_past_a_tables_limit_is_told_to_wait(ziplake, flag):
    create_users(ziplake)
    cap(ziplake, MEMORY)
    rows = "\n".join(f'{{"id":{key}}}' for key in range(1000))
    with serving(ziplake, flag, "1") as server:
        assert send(server, PUSH, rows).ok
        before = commits(ziplake)
        reply = send(server, PUSH, rows)
        assert reply.status_code == 429 and flag in reply.text and "Retry-After" in reply.headers, reply.text
        assert commits(ziplake) == before


def test_prepared_statements_take_at_most_2_mib(server):
    with server.connect() as db:
        replies = [db.pgconn.prepare(name, b"COMMIT --".ljust(MIB - 1)) for name in [b"a", b"b", b"c"]]
        assert [reply.error_field(ord("C")) for reply in replies] == [None, None, b"54000"]
        assert b"2097152 bytes" in replies[-1].error_message


def test_a_message_over_2_mib_closes_its_connection(server):
    with server.connect() as db:
        with pytest.raises(psycopg.OperationalError, match="2097152"):
            db.execute("SELECT 1".ljust(2 * MIB))
        assert db.closed
    with server.connect() as db:
        assert db.execute("SELECT 1").fetchall() == [(1,)]

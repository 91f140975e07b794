"""`ziplake serve --sql-listen` on a small shop. Import `shop` into a test module that only reads."""

import re
import subprocess
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest
import requests

from driver import PATIENCE, Ziplake, wait_until

READER, WRITER = "read-secret", "write-secret"
TOKENS = {"ZIPLAKE_TOKEN": WRITER, "ZIPLAKE_READ_TOKEN": READER}
# It would take years.
ENDLESS = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000)"

COLUMNS = """id bigint, flag boolean, small int, single float, wide double, price decimal(38,10), day date, clock time,
    local timestamp, instant timestamptz, word string, blob binary, token uuid, tags list<string>,
    place struct<x: int>, counts map<string, int>"""
STORED = """{"id": 1, "flag": true, "small": -7, "single": 1.5, "wide": 1e300, "day": "1999-12-31",
    "price": "-1234567890123456789012345678.9012345678", "local": "1969-07-20T20:17:40.5", "word": "naïve",
    "instant": "2025-07-01T12:00:00Z", "token": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "tags": ["a", null],
    "place": {"x": 1}, "counts": {"k": 2}, "blob": "00ff", "clock": "23:59:58.25"}""".replace("\n", "")
VALUES = {
    "id": 1,
    "flag": True,
    "small": -7,
    "single": 1.5,
    "wide": 1e300,
    "price": Decimal("-1234567890123456789012345678.9012345678"),
    "day": date(1999, 12, 31),
    "clock": time(23, 59, 58, 250000),
    "local": datetime(1969, 7, 20, 20, 17, 40, 500000),
    "instant": datetime(2025, 7, 1, 12, tzinfo=UTC),
    "word": "naïve",
    "blob": b"\x00\xff",
    "token": UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    "tags": ["a", None],
    "place": {"x": 1},
    "counts": {"k": 2},
}


class Server:
    def __init__(self, process, log):
        self.process, self.log = process, log
        announced = process.stdout.readline() + process.stdout.readline()
        found = re.fullmatch(r"listening on (\S+)\nSQL on postgres://127.0.0.1:(\d+)/ziplake\n", announced)
        assert found, announced + log.read_text()
        self.url, self.port = found[1], int(found[2])
        self.address = f"host=127.0.0.1 port={self.port} user=analyst dbname=ziplake"
        self.http = requests.Session()
        self.http.trust_env = False
        self.http.headers["Authorization"] = f"Bearer {WRITER}"

    def connect(self, **options):
        return psycopg.connect(self.address, **{"password": READER, "autocommit": True} | options)

    def metric(self, name):
        lines = self.http.get(f"{self.url}/metrics", timeout=PATIENCE).text.splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(f"ziplake_{name} ")), 0)

    def await_queries(self, count):
        wait_until(lambda: self.metric("sql_active_queries") == count)


@contextmanager
def serving(ziplake, *options, tokens=TOKENS):
    command = [*ziplake.program, "serve", "--no-worker", "--listen", "127.0.0.1:0", "--sql-listen", "127.0.0.1:0"]
    log, environment = ziplake.folder / "serve.log", ziplake.environment | tokens
    with (
        log.open("w") as errors,
        subprocess.Popen([*command, *options], env=environment, stdout=subprocess.PIPE, stderr=errors, text=True) as it,
    ):
        try:
            yield Server(it, log)
        finally:
            it.kill()
    assert "panicked" not in log.read_text()


def ingest(ziplake, table, lines, at):
    (ziplake.folder / "rows.jsonl").write_text(lines)
    ziplake("ingest", table, ziplake.folder / "rows.jsonl", "--at", at)


def create_users(ziplake):
    ziplake("create", "shop.users", "--key", "id", "--columns", "id bigint, tier string, spent decimal(12,2)")
    ingest(ziplake, "shop.users", '{"id": 1, "tier": "free"}\n{"id": 2, "tier": "free"}', "2025-01-01")
    ingest(ziplake, "shop.users", '{"id": 1, "tier": "gold", "spent": "12.50"}', "2025-03-01")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    ziplake = Ziplake(tmp_path_factory.mktemp("shop"))
    create_users(ziplake)
    ziplake("create", "shop.things", "--key", "id", "--columns", COLUMNS)
    ingest(ziplake, "shop.things", STORED + '\n{"id": 2}', "2025-01-01")
    ziplake("create", "crm.notes", "--key", "line,author", "--columns", "author string, body string, line int")
    with serving(ziplake) as server:
        yield server

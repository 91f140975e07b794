"""PostgreSQL as a source: Debezium's embedded engine pushes its changes to `ziplake serve`."""

import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
import requests

from driver import wait_until
from engines import LEAN_JVM, ROOT, class_path
from servers.postgres import PASSWORD, USER, database, postgres  # noqa: F401

FOLDER = Path(__file__).with_name("debezium")
# Only `users` logs its old rows, so in `notes` a large value that did not change comes as a placeholder.
TABLES = ("users", "notes")
COLUMNS = """id int PRIMARY KEY, tier text DEFAULT 'free', balance numeric(12,2), seen timestamptz, born date,
    token uuid, tags text[], essay text, photo bytea"""
READERS = {
    "seen": datetime.fromisoformat,
    "born": date.fromisoformat,
    "token": UUID,
    "photo": lambda text: bytes.fromhex(text[2:]),
}
LARGE = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 200))"
WRITERS = 3

pytestmark = pytest.mark.skipif(
    not (ROOT / "target/jars/debezium").exists(), reason="Debezium is not installed; .ci/run installs it"
)


@contextmanager
def debezium(source, url, folder, table="shop.*"):
    """Until the block ends, when it is killed. Gives a check that it still runs."""
    address = {"hostname": "127.0.0.1", "port": source.port, "user": USER, "password": PASSWORD, "dbname": source.name}
    properties = (FOLDER / "postgres.properties").read_text()
    properties += "".join(f"database.{name}={value}\n" for name, value in address.items())
    properties += f"slot.name={source.name}\n"
    push = f"{url}/api/v1/tables/{table}/events?format=debezium&key=id"
    command = ["java", *LEAN_JVM, "-Xmx512m", "-cp", class_path("debezium"), FOLDER / "DebeziumPush.java", push]
    log = folder / "debezium.log"

    def check():
        assert engine.poll() is None, log.read_text()[-4000:]

    with log.open("a") as errors, subprocess.Popen(command, stdin=subprocess.PIPE, stderr=errors, cwd=folder) as engine:
        try:
            with engine.stdin:
                engine.stdin.write(properties.encode())
            yield check
        finally:
            engine.kill()


def insert(table, key):
    values = f"random() * 1e9, clock_timestamp(), current_date - {key}, gen_random_uuid(), '{{a,NULL}}'"
    return f"INSERT INTO {table} VALUES ({key}, DEFAULT, {values}, {LARGE}, {LARGE}::bytea) ON CONFLICT DO NOTHING"


def transactions(writer, dice):
    """Each writer has keys of its own, so that their transactions interleave and never deadlock."""
    for _ in range(25):
        yield "BEGIN"
        for _ in range(dice.randint(1, 4)):
            table, (old, new) = dice.choice(TABLES), (dice.randrange(8) * WRITERS + writer for _ in range(2))
            is_free = f"NOT EXISTS (SELECT FROM {table} WHERE id = {new})"
            choices = [
                insert(table, new),
                f"UPDATE {table} SET balance = balance - 0.01, seen = clock_timestamp() WHERE id = {old}",
                f"UPDATE {table} SET tier = NULLIF('gold', tier) WHERE id = {old}",
                f"UPDATE {table} SET id = {new} WHERE id = {old} AND {is_free}",
                f"DELETE FROM {table} WHERE id = {old}",
            ]
            yield dice.choice(choices)
        yield "ROLLBACK" if dice.random() < 0.1 else "COMMIT"


def source_rows(source, table):
    lines = source.sql(f"SELECT row_to_json({table}) FROM {table} ORDER BY id")
    rows = (json.loads(line, parse_float=Decimal) for line in lines)
    return [{name: READERS.get(name, lambda same: same)(value) for name, value in present(row)} for row in rows]


def stored_rows(ziplake, table, *options):
    rows = sorted(ziplake.rows("scan", f"shop.{table}", *options), key=lambda row: row["id"])
    return [dict(present(row)) for row in rows]


def present(row):
    return [(name, value) for name, value in row.items() if value is not None and not name.startswith("valid_")]


def test_history_equals_the_source_under_writers_and_kills(database, ziplake, tmp_path):  # noqa: F811
    seed, copies = random.randrange(1 << 32), []
    dice = random.Random(seed)
    print(f"seed {seed}")

    def write():
        scripts = [";\n".join(transactions(writer, dice)) for writer in range(WRITERS)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(database.sql, scripts))
        (moment,) = database.sql("SELECT to_json(clock_timestamp())")
        copies.extend((table, json.loads(moment), source_rows(database, table)) for table in TABLES)

    def catch_up(url, check, key):
        def has_row(table):
            check()
            return requests.get(f"{url}/api/v1/tables/shop.{table}/row?key={key}", timeout=60).ok

        database.sql(";".join(insert(table, key) for table in TABLES))
        wait_until(lambda: all(map(has_row, TABLES)))

    for table in TABLES:
        database.sql(";".join([f"CREATE TABLE {table} ({COLUMNS})", *(insert(table, key) for key in range(15))]))
    database.sql("ALTER TABLE users REPLICA IDENTITY FULL")
    with ziplake.serving() as url, debezium(database, url, tmp_path) as check:
        catch_up(url, check, 100)
        write()
        database.sql("ALTER TABLE users ADD level int; UPDATE users SET level = id WHERE id < 9")
        catch_up(url, check, 101)
        write()
    database.sql("TRUNCATE users")
    write()
    with ziplake.serving() as url, debezium(database, url, tmp_path) as check:
        write()
        database.sql("UPDATE notes SET tier = 'last' WHERE id = 100")
        catch_up(url, check, 102)
    for table in TABLES:
        assert stored_rows(ziplake, table) == source_rows(database, table), table
    for table, moment, rows in copies:
        assert stored_rows(ziplake, table, "--at", moment) == rows, f"{table} at {moment}"
    last = ziplake.iceberg("shop.notes__changes").scan("tier = 'last'").to_arrow().to_pylist()
    assert last and not any(event["essay"] for event in last), "the large value was to come as a placeholder"


def test_infinities_keep_their_sign_and_a_heartbeat_moves_the_watermark(database, ziplake, tmp_path):  # noqa: F811
    def insert_infinite(key, value):
        database.sql(f"INSERT INTO terms VALUES ({key}, '{value}', '{value}', '{value}', '{value}')")

    def await_row(key):
        wait_until(lambda: check() or requests.get(f"{url}/api/v1/tables/shop.terms/row?key={key}", timeout=60).ok)

    database.sql(
        "CREATE TABLE terms (id int PRIMARY KEY, day date, coarse timestamp(3), wall timestamp, at timestamptz)"
    )
    insert_infinite(1, "infinity")
    insert_infinite(2, "-infinity")
    with ziplake.serving() as url, debezium(database, url, tmp_path, "shop.terms") as check:
        await_row(2)
        insert_infinite(3, "infinity")
        insert_infinite(4, "-infinity")
        await_row(4)
        ziplake("alter", "shop.terms", "--set", "ziplake.lateness=0s")
        ziplake("wait", "shop.terms", "--until", datetime.now(UTC).isoformat(), "--timeout", "2m")
    ends = [
        {"day": end.date(), "coarse": end, "wall": end, "at": end.replace(tzinfo=UTC)}
        for end in (datetime.max, datetime.min)
    ]
    assert stored_rows(ziplake, "terms") == [{"id": key} | end for key, end in enumerate(ends * 2, start=1)]

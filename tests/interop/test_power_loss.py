"""A loss of power: the process is killed, and all that it has not synced is dropped.

A file keeps only the content of its last sync, and a folder only the entries of its own.
"""

import itertools
import shutil
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest
import requests

from driver import USERS, Ziplake, wait_until
from servers.postgres import database, postgres  # noqa: F401
from source import in_order


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    library, source = tmp_path_factory.mktemp("c") / "synced_only.so", Path(__file__).with_name("synced_only.c")
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


class Machine(Ziplake):
    """With `keeps_deletions`, the disk has taken the deletions that were not synced, and nothing else."""

    def __init__(self, folder, recorder, keeps_deletions):
        super().__init__(folder)
        self.disk, self.records, self.keeps_deletions = folder / "disk", folder / "synced", keeps_deletions
        self.warehouse = self.disk / "lake/warehouse"
        self.environment |= {"ZIPLAKE_WAREHOUSE": str(self.warehouse), "SYNCED": str(self.records)}
        self.environment["LD_PRELOAD"] = str(recorder)
        self.disk.mkdir()
        self.start()

    def start(self):
        shutil.rmtree(self.records, ignore_errors=True)
        self.records.mkdir()
        subprocess.run(["sync", self.disk], env=self.environment, check=True)
        [self.root] = self.records.iterdir()
        subprocess.run(["sync", self.disk, *self.disk.rglob("*")], env=self.environment, check=True)

    def lose_power(self):
        before = self.disk.rename(self.folder / "before")
        self.restore(self.root, self.disk, before)
        shutil.rmtree(before)
        self.start()

    def restore(self, record, folder, before):
        folder.mkdir()
        for line in record.read_text().splitlines() if record.exists() else []:
            identity, kind, name = line.split(" ", 2)
            entry = self.records / identity
            if name in (".", "..") or (self.keeps_deletions and not (before / name).exists()):
                continue
            if kind == "folder":
                self.restore(entry, folder / name, before / name)
            else:
                (folder / name).write_bytes(entry.read_bytes() if entry.exists() else b"")


@pytest.fixture(params=[False, True], ids=["deletions undone", "deletions kept"])
def machine(request, tmp_path, recorder):
    return Machine(tmp_path, recorder, request.param)


def test_what_is_not_synced_is_lost(machine):
    for name in ("synced", "named", "neither"):
        (machine.disk / name).write_text(name)
        paths = {"synced": [machine.disk / name, machine.disk], "named": [machine.disk]}.get(name, [])
        subprocess.run(["sync", *paths] if paths else ["true"], env=machine.environment, check=True)
    machine.lose_power()
    assert {path.name: path.read_text() for path in machine.disk.iterdir()} == {"synced": "synced", "named": ""}


def test_a_command_that_has_ended(machine, source):
    def assert_holds(versions):
        machine.lose_power()
        assert in_order(machine.rows("scan", USERS, "--all")) == versions
        machine("verify", USERS)

    for month, options in [(1, []), (3, ["--defer"]), (2, [])]:
        machine.ingest(source.month(month), *options)
        assert_holds(source.versions())
    for command in [("maintain", USERS, "--force"), ("rebuild", USERS)]:
        machine(*command)
        assert_holds(source.versions())

    # The bar needs the hash key, which this erasure creates.
    key = source.open()[0]["id"]
    machine("erase", USERS, key, "--bar")
    assert_holds([row for row in source.versions() if row["id"] != key])
    machine.ingest(source.month(4))
    assert_holds([row for row in source.versions() if row["id"] != key])


def test_a_backup(machine, source):
    machine.ingest(source.month(1))
    backup = machine.disk / "backups/monday"
    machine("copy", backup)
    machine.lose_power()
    assert in_order(machine.rows("scan", USERS, "--all", "--warehouse", backup)) == source.versions()


@pytest.mark.parametrize("options", [[], ["--commit-interval", "200ms"]], ids=["commits", "log store"])
def test_pushes_that_were_acknowledged(machine, options):
    keys, acknowledged = itertools.count(), set()

    def push(url):
        with suppress(requests.ConnectionError):
            for key in keys:
                reply = requests.post(f"{url}/api/v1/tables/{USERS}/events?at=2025-03-01", json={"id": key}, timeout=60)
                reply.raise_for_status()
                acknowledged.add(key)

    machine("create", USERS, "--key", "id", "--columns", "id bigint")
    for count in (40, 120, 200):
        with machine.serving(*options) as url:
            clients = [threading.Thread(target=push, args=[url]) for _ in range(3)]
            for client in clients:
                client.start()
            wait_until(lambda count=count: len(acknowledged) >= count)
        for client in clients:
            client.join()
        machine.lose_power()
        assert {row["id"] for row in machine.rows("scan", USERS)} >= acknowledged
        machine("verify", USERS)


def test_changes_that_postgres_was_told_to_discard(machine, database):  # noqa: F811
    database.sql("CREATE TABLE users (id int PRIMARY KEY, visits int); INSERT INTO users VALUES (1, 0)")
    sync = ["sync", database.url, "--into", "shop"]
    machine(*sync, "--once")
    for visits in (1, 2, 3):
        machine.lose_power()
        [position] = database.sql(f"UPDATE users SET visits = {visits}; SELECT pg_current_wal_lsn()")
        query = (
            f"SELECT confirmed_flush_lsn >= '{position}' FROM pg_replication_slots WHERE database = '{database.name}'"
        )
        with subprocess.Popen([*machine.program, *sync], env=machine.environment) as process:
            try:
                wait_until(lambda query=query: database.sql(query) == ["t"])
            finally:
                process.kill()
    machine.lose_power()
    assert [row["visits"] for row in machine.rows("history", USERS, 1)] == [0, 1, 2, 3]
    machine(*sync, "--detach")

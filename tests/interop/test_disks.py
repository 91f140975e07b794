"""A warehouse on a disk that is full or read-only: a small tmpfs, which only the test's own processes see."""

import itertools
import os
import subprocess
from pathlib import Path

import pytest
import requests

from driver import BINARY, USERS, wait_until
from source import in_order

PAGE = os.sysconf("SC_PAGE_SIZE")
FULL = "No space left on device", "database or disk is full"
WRITES = {
    "maintain": ("maintain", USERS, "--force"),
    "erase": ("erase", USERS, 7),
    "rebuild": ("rebuild", USERS),
    "alter": ("alter", USERS, "--set", "ziplake.lateness=1m"),
}


class Disk:
    def __init__(self, path, pid):
        self.path = path
        self.enter = ["nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials"]
        self.from_outside = Path(f"/proc/{pid}/root{path}")

    def remount(self, option):
        subprocess.run([*self.enter, "mount", "-o", f"remount,bind,{option}", self.path], check=True)

    def leave(self, pages):
        """Fills all but so many pages."""
        self.free()
        room = os.statvfs(self.from_outside)
        (self.from_outside / "filler").write_bytes(bytes(room.f_bavail * room.f_bsize - pages * PAGE))

    def free(self):
        (self.from_outside / "filler").unlink(missing_ok=True)


@pytest.fixture
def disk(ziplake):
    """Under the warehouse."""
    ziplake.warehouse.mkdir()
    mount = 'unshare --map-root-user --mount sh -c \'mount -t tmpfs -o size=4m none "$0" && echo ok && read _\' "$0"'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["sh", "-c", f"exec {mount}", ziplake.warehouse], text=True, **pipes) as holder:
        if (said := holder.stdout.readline()) != "ok\n":
            pytest.skip(f"cannot mount a tmpfs here: {said}")
        disk = Disk(ziplake.warehouse, holder.pid)
        ziplake.program = [*disk.enter, BINARY]
        yield disk


def versions(ziplake):
    return in_order(ziplake.rows("scan", USERS, "--all"))


def error_of(result):
    """The one line of a command that failed."""
    [line] = result.stderr.decode().splitlines()
    assert result.returncode == 1 and line.startswith("error: "), result
    return line


@pytest.mark.parametrize("name", ["ingest", *WRITES])
def test_a_write_that_runs_out_of_room_loses_nothing(ziplake, disk, source, name):
    """Each try has a little more room, and so fails at a later file."""
    for month in (1, 2):
        ziplake.ingest(source.month(month))
    before = source.versions()
    command = WRITES.get(name) or ("ingest", USERS, ziplake.parquet(source.month(3)))
    after = [row for row in source.versions() if (name, row["id"]) != ("erase", 7)]

    for pages in itertools.count(0, 3):
        disk.leave(pages)
        result = ziplake.run(*command)
        assert versions(ziplake) in (before, after)
        if result.returncode == 0:
            break
        assert any(cause in error_of(result) for cause in FULL), result
        # Between its commits to the log and to the history, an erasure leaves the two apart.
        if name != "erase":
            ziplake("verify", USERS)
    assert pages > 0 and versions(ziplake) == after
    ziplake("verify", USERS)

    # An ingest is done once the log has its events.
    assert (b"the events are safe in the log, but the zip failed" in result.stderr) == (name == "ingest")
    disk.free()
    ziplake("maintain", USERS)
    assert (versions(ziplake), ziplake.pending()) == (after, 0)


def test_a_server_on_a_full_disk_answers_lookups_and_recovers(ziplake, disk, source):
    ziplake.ingest(source.month(1))
    ziplake.ingest(source.month(2), "--defer")
    disk.leave(0)
    with ziplake.serving() as url:
        table, known = f"{url}/api/v1/tables/{USERS}", source.open()[0]
        events = f"{table}/events?format=jsonl&at=2025-03-01"
        push = requests.post(events, json={"id": 100})
        assert (push.status_code, FULL[0] in push.text) == (503, True)
        assert requests.get(f"{table}/row?key={known['id']}").json()["name"] == known["name"]
        disk.free()
        requests.post(events, json={"id": 101}).raise_for_status()
        wait_until(lambda: ziplake.pending() == 0)
    assert [row["id"] for row in in_order(ziplake.rows("scan", USERS))] == [row["id"] for row in source.open()] + [101]
    ziplake("verify", USERS)


def test_a_full_temporary_folder_is_named_and_commits_nothing(ziplake, disk, tmp_path):
    ziplake.environment |= {"ZIPLAKE_WAREHOUSE": str(tmp_path / "roomy"), "TMPDIR": str(disk.path)}
    rows = tmp_path / "rows.csv"
    rows.write_text("id,name\n" + "".join(f"{key * 7919 % 30_000},name {key}\n" for key in range(30_000)))
    ziplake("create", USERS, "--key", "id", "--columns", "id bigint, name string")
    ingest = ("ingest", USERS, "--at", "2025-01-01", "--memory", "1MiB")
    disk.leave(1)
    for result in ziplake.run(*ingest, rows), ziplake.run(*ingest, "-", stdin=rows.read_bytes()):
        assert f"a temporary file in {disk.path}: {FULL[0]}" in error_of(result)
    assert versions(ziplake) == []
    disk.free()
    ziplake(*ingest, rows)
    assert ziplake.report("status", USERS)[0]["versions"] == 30_000
    ziplake("verify", USERS)


@pytest.mark.parametrize("state", ["read-only", "full"])
def test_every_read_works_where_nothing_can_be_written(ziplake, disk, source, state):
    ziplake.ingest(source.month(1))
    ziplake("maintain", USERS)
    ziplake.ingest(source.month(2), "--defer")
    key, facts = source.open()[0]["id"], ziplake.folder / "facts.csv"
    facts.write_text(f"id,at\n{key},2025-03-01\n")
    reads = [
        ("tables",),
        ("get", USERS, key),
        ("history", USERS, key),
        ("scan", USERS, "--where", "tier = 'gold'"),
        ("diff", USERS, "--from", "2025-01-15", "--to", "2025-02-15"),
        ("join", USERS, facts, "--on", "id", "--time-column", "at"),
        ("wait", USERS, "--until", "2025-01-01"),
        ("status", USERS),
        ("advise", USERS),
        ("maintain", USERS, "--dry-run"),
        ("verify", USERS),
    ]
    if state == "full":
        disk.leave(0)
    else:
        disk.remount("ro")
    for words in reads:
        result = ziplake.run(*words)
        assert (result.returncode, result.stderr) == (0, b"") and result.stdout, words
    assert versions(ziplake) == source.versions()


def test_a_read_only_warehouse_is_served_and_refuses_writes(ziplake, disk, source):
    ziplake.ingest(source.month(1))
    before, known = source.versions(), source.open()[0]
    ingest = ("ingest", USERS, ziplake.parquet(source.month(2)))
    disk.remount("ro")
    for command in [ingest, *WRITES.values(), ("create", "other", "--key", "id", "--columns", "id int")]:
        assert "Read-only file system" in error_of(ziplake.run(*command)), command
    assert "readonly database" in error_of(ziplake.run("drop", USERS))
    with ziplake.serving() as url:
        assert requests.get(f"{url}/api/v1/tables/{USERS}/row?key={known['id']}").json()["name"] == known["name"]
        assert requests.post(f"{url}/api/v1/tables/{USERS}/events?at=2025-03-01", json={"id": 1}).status_code == 503
    assert versions(ziplake) == before
    disk.remount("rw")
    ziplake(*ingest)
    assert versions(ziplake) == source.versions()
    ziplake("verify", USERS)

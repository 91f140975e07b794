"""`copy` and `relocate`, between folders and SeaweedFS, under pushes and kills, as other engines read the result."""

# ruff: noqa: F811

import itertools
import json
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Event

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests
from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import DataFileContent

from driver import LOG, USERS, Ziplake, wait_until
from engines import Spark, recipe
from servers.proxy import Proxy
from servers.seaweedfs import bucket, seaweedfs  # noqa: F401
from source import Source, in_order

STREAMED = ["db.a", "db.b"]


def at(ziplake, warehouse):
    """The same machine, on another warehouse."""
    other = Ziplake(ziplake.folder)
    other.warehouse = warehouse
    other.environment = ziplake.environment | {"ZIPLAKE_WAREHOUSE": str(warehouse)}
    return other


def history(ziplake):
    return in_order(ziplake.rows("scan", USERS, "--all"))


def read(table):
    return in_order(table.scan().to_arrow().to_pylist())


def check(ziplake, source):
    """ziplake and PyIceberg find the source's history and log, in files of this warehouse alone."""
    ziplake("verify", USERS)
    assert history(ziplake) == source.versions()
    assert read(ziplake.iceberg()) == source.versions()
    assert len(ziplake.iceberg(LOG).scan().to_arrow()) == len(source.events)
    for name in (USERS, LOG):
        for task in ziplake.iceberg(name).scan().plan_files():
            assert all(f"{ziplake.warehouse}/" in file.file_path for file in (task.file, *task.delete_files))


def has_position_deletes(table):
    deletes = (file for task in table.scan().plan_files() for file in task.delete_files)
    return any(file.content == DataFileContent.POSITION_DELETES for file in deletes)


def files_in(folder, pattern="*"):
    return {path for path in folder.rglob(pattern) if path.is_file()}


def start(ziplake, *words):
    return subprocess.Popen([*ziplake.program, *map(str, words)], env=ziplake.environment, stdout=subprocess.DEVNULL)


def killed_after_files(count, folder, ziplake, *words):
    """Kills the command once it has added so many files to the folder. False if it ended well before that."""
    before = files_in(folder)
    with start(ziplake, *words) as process:
        while process.poll() is None and len(files_in(folder) - before) < count:
            pass
        process.kill()
    assert process.returncode in (0, -signal.SIGKILL)
    return process.returncode != 0


@pytest.fixture
def proxy(seaweedfs, ziplake):
    """`ziplake` reaches SeaweedFS through it."""
    with Proxy(seaweedfs.port) as proxy:
        ziplake.environment = {name: text for name, text in ziplake.environment.items() if not name.startswith("AWS_")}
        ziplake.environment |= seaweedfs.environment() | {
            "AWS_ENDPOINT_URL": proxy.endpoint,
            "HOME": str(ziplake.folder),
            "ZIPLAKE_DISK_CACHE": str(ziplake.folder / "cache"),
        }
        yield proxy


def uploads(proxy):
    return [request.path for request in proxy.take() if request.method == "PUT"]


def test_to_a_bucket_and_back(ziplake, users, seaweedfs, bucket, proxy):
    catalog = f"sqlite:{ziplake.folder}/copy.db"
    ziplake("copy", f"{bucket}/backup")
    ziplake("copy", f"{bucket}/served", "--to-catalog", catalog)
    shutil.rmtree(ziplake.warehouse)

    restored = at(ziplake, ziplake.folder / "restored")
    at(ziplake, f"{bucket}/backup")("copy", restored.warehouse)
    check(restored, users)

    # PyIceberg reads the copy where it lies.
    in_bucket = load_catalog("ziplake", type="sql", uri=f"sqlite:///{ziplake.folder}/copy.db", **seaweedfs.properties())
    assert has_position_deletes(in_bucket.load_table(USERS))
    assert read(in_bucket.load_table(USERS)) == users.versions()

    # Each is a warehouse of its own, which takes further events.
    served = at(ziplake, f"{bucket}/served")
    served.environment["ZIPLAKE_CATALOG"] = catalog
    may = users.month(5)
    served.ingest(may)
    restored.ingest(may)
    assert read(in_bucket.load_table(USERS)) == users.versions()
    check(restored, users)


def test_a_second_run_uploads_only_what_is_new(ziplake, users, seaweedfs, bucket, proxy):
    backup = f"{bucket}/backup"
    ziplake("ingest", "shop.idle", ziplake.parquet(Source().month(1)), "--key", "id")
    (first,) = ziplake.report("copy", backup)
    assert (first["tables"], first["changed_tables"]) == (2, 2)
    sent, objects = set(uploads(proxy)), seaweedfs.sizes(backup)

    (second,) = ziplake.report("copy", backup)
    assert (second["changed_tables"], second["files"]) == (0, 0)
    assert [path for path in uploads(proxy) if "/shop/" in path] == []
    assert seaweedfs.sizes(backup) == objects

    before = files_in(ziplake.warehouse, "*.parquet")
    ziplake.ingest(users.month(5))
    new = files_in(ziplake.warehouse, "*.parquet") - before
    (third,) = ziplake.report("copy", backup)
    assert third["changed_tables"] == 1
    again = [path for path in uploads(proxy) if "/shop/" in path]
    assert not any("/idle" in path for path in again)
    assert sent.isdisjoint(path for path in again if path.endswith(".parquet"))
    assert 0 < sum(path.endswith(".parquet") for path in again) <= len(new)

    restored = at(ziplake, ziplake.folder / "restored")
    at(ziplake, backup)("copy", restored.warehouse)
    check(restored, users)


def test_spark_reads_a_copy_and_a_moved_warehouse_with_their_deletes(jvm, ziplake, users):
    copy, moved = (at(ziplake, ziplake.folder / name) for name in ("copy", "moved"))
    ziplake("copy", copy.warehouse)
    ziplake.warehouse.rename(moved.warehouse)
    moved("relocate")
    for lake in (copy, moved):
        assert has_position_deletes(lake.iceberg())
        check(lake, users)
        spark = Spark(jvm, recipe("spark/sqlite.conf", warehouse=lake.warehouse))
        assert in_order(spark.sql(f"SELECT * FROM ziplake.{USERS}")) == users.versions()


def test_an_erased_key_leaves_the_copy_with_the_next_run(ziplake, users):
    copy, key = at(ziplake, ziplake.folder / "copy"), users.open()[0]["id"]
    ziplake("copy", copy.warehouse)
    ziplake("erase", USERS, key, "--bar")
    ziplake("copy", copy.warehouse)
    tables = [pq.read_table(path, partitioning=None) for path in files_in(copy.warehouse / "shop", "*.parquet")]
    assert not any(key in table["id"].to_pylist() for table in tables if "id" in table.column_names)

    # The bar has come along.
    may = users.month(5)
    copy.ingest(pa.concat_tables([may, users.emit((key, "Eve", "new", "upsert", datetime(2025, 6, 1, tzinfo=UTC)))]))
    users.events = [event for event in users.events if event["id"] != key]
    check(copy, users)


@pytest.mark.parametrize("options", [(), ("--commit-interval", "1s")], ids=["committed", "log-store"])
def test_a_copy_under_pushes_is_a_state_that_the_source_had(ziplake, options):
    for table in STREAMED:
        # Files are replaced and expire all the while.
        brisk = ["--set", "ziplake.expire.max-snapshots=5", "--set", "ziplake.compaction.commits=5"]
        ziplake("create", table, "--key", "id", "--columns", "id bigint, push bigint", *brisk)
    copy, stop, acknowledged = at(ziplake, ziplake.folder / "copy"), Event(), []

    def stream(url):
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            change = {"op": "u", "after": {"id": number % 10, "push": number}}
            origin = {"db": "db", "ts_ms": 1_735_689_600_000 + number}
            lines = [json.dumps(change | {"source": origin | {"table": name[3:]}}) for name in STREAMED]
            reply = requests.post(f"{url}/api/v1/tables/db.*/events", "\n".join(lines), timeout=120)
            assert reply.ok, reply.text
            acknowledged.append(number)
            stop.wait(0.02)

    with ziplake.serving(*options) as url, ThreadPoolExecutor() as pool:
        streaming = pool.submit(stream, url)
        try:
            for _ in range(5):
                goal = len(acknowledged) + 15
                wait_until(lambda goal=goal: streaming.done() or len(acknowledged) >= goal)
                least = len(acknowledged)
                ziplake("copy", copy.warehouse)
                copy("verify", "db.*")
                counts = []
                for table in STREAMED:
                    logged = sorted(copy.iceberg(f"{table}__changes").scan().to_arrow()["push"].to_pylist())
                    assert logged == list(range(len(logged))), "no gap, and no repeat"
                    assert len(logged) >= least, "all that was acknowledged before the copy began"
                    assert sorted(row["push"] for row in copy.rows("scan", table, "--all")) == logged
                    assert sorted(row["push"] for row in copy.rows("scan", table)) == logged[-10:]
                    counts.append(len(logged))
                assert max(counts) - min(counts) <= 1, "only a push that is under way may have reached one table alone"
        finally:
            stop.set()
            streaming.result()


def test_a_killed_copy_to_a_folder_leaves_the_last_one_whole(ziplake, users):
    copy = at(ziplake, ziplake.folder / "copy")
    killed_after_files(5, copy.warehouse, ziplake, "copy", copy.warehouse)
    ziplake("copy", copy.warehouse)
    check(copy, users)

    kills = 0
    for month, count in enumerate((1, 3, 6, 10), 5):
        old = users.versions()
        ziplake.ingest(users.month(month))
        # All of its files are new after this.
        ziplake("maintain", USERS, "--force")
        kills += killed_after_files(count, copy.warehouse / "shop", ziplake, "copy", copy.warehouse)
        copy("verify", USERS)
        assert read(copy.iceberg()) in (old, users.versions())
        ziplake("copy", copy.warehouse)
        check(copy, users)
    assert kills

    fresh = ziplake.folder / "fresh"
    ziplake("copy", fresh)
    assert len(files_in(copy.warehouse / "shop")) == len(files_in(fresh / "shop")), "the kills have left nothing behind"


@pytest.mark.parametrize("moment", ["a data file", "a manifest", "the metadata", "the catalog", "a deletion"])
def test_a_killed_copy_to_a_bucket_leaves_the_last_one_whole(ziplake, source, bucket, proxy, moment):
    method, ending = {
        "a data file": ("PUT", ".parquet"),
        "a manifest": ("PUT", ".avro"),
        "the metadata": ("PUT", ".metadata.json"),
        "the catalog": ("PUT", "catalog.db"),
        "a deletion": ("DELETE", ""),
    }[moment]
    backup = at(ziplake, f"{bucket}/backup")
    ziplake.ingest(source.month(1))
    ziplake("copy", backup.warehouse)
    old = source.versions()
    ziplake.ingest(source.month(2))
    ziplake("maintain", USERS, "--force")

    def kill(request):
        is_deletion = request.method == "POST" and request.query.startswith("delete")
        if ("DELETE" if is_deletion else request.method) == method and request.path.endswith(ending):
            started.wait()
            process.kill()
            return "drop"

    started, proxy.fault = Event(), kill
    with start(ziplake, "copy", backup.warehouse) as process:
        started.set()
    proxy.fault = lambda request: None
    assert process.returncode == -signal.SIGKILL

    restored = at(ziplake, ziplake.folder / "restored")
    backup("copy", restored.warehouse)
    restored("verify", USERS)
    assert read(restored.iceberg()) == (source.versions() if moment == "a deletion" else old)

    ziplake("copy", backup.warehouse)
    backup("copy", restored.warehouse)
    check(restored, source)


@pytest.mark.parametrize("is_first", [True, False])
def test_of_two_copies_to_a_bucket_that_overlap_one_fails(ziplake, source, bucket, proxy, is_first):
    backup = at(ziplake, f"{bucket}/backup")
    if not is_first:
        ziplake.ingest(source.month(1))
        ziplake("copy", backup.warehouse)
    ziplake.ingest(source.month(2))
    is_held, goes_on = Event(), Event()

    def hold(request):
        if request.method == "PUT" and request.path.endswith("catalog.db") and not is_held.is_set():
            is_held.set()
            goes_on.wait()

    proxy.fault = hold
    with start(ziplake, "copy", backup.warehouse) as overtaken:
        try:
            wait_until(is_held.is_set)
            ziplake("copy", backup.warehouse)
        finally:
            goes_on.set()
    assert overtaken.returncode == 1

    restored = at(ziplake, ziplake.folder / "restored")
    backup("copy", restored.warehouse)
    check(restored, source)


def test_a_moved_warehouse_names_relocate_and_goes_on_after_it(ziplake, users):
    moved = at(ziplake, ziplake.folder / "moved")
    ziplake.warehouse.rename(moved.warehouse)
    assert "relocate" in moved.refused("scan", USERS, ZIPLAKE_LOG="warn")

    data = {path: path.read_bytes() for path in files_in(moved.warehouse, "*.parquet")}
    assert moved.report("relocate")[0]["tables"] == 1
    assert moved.report("relocate")[0]["tables"] == 0
    assert all(path.read_bytes() == content for path, content in data.items())
    check(moved, users)

    moved.ingest(users.month(5))
    moved("maintain", USERS, "--force")
    check(moved, users)
    assert not ziplake.warehouse.exists()


def test_a_killed_relocation_is_run_again(ziplake, users):
    lake, kills = ziplake, 0
    for count in (1, 3, 6, 12):
        moved = at(ziplake, lake.warehouse.rename(ziplake.folder / f"moved-{count}"))
        kills += killed_after_files(count, moved.warehouse / "shop", moved, "relocate")
        moved("relocate")
        check(moved, users)
        lake = moved
    assert kills

"""`erase`, `alter --drop-column`, `rename`, `copy` and `status`, while PostgreSQL is followed under traffic."""

# ruff: noqa: F811

import json
import re
import shutil
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests
import zstandard
from pyiceberg.avro.file import AvroFile
from pyiceberg.io.pyarrow import PyArrowFileIO

from driver import wait_until
from postgres_shop import Shop
from servers.postgres import postgres, running  # noqa: F401
from syncing import in_order

# Whatever must vanish starts with this. It sorts first, so the files' bounds hold it too.
GONE = "Forgotten"
PEOPLE = (
    "CREATE TABLE people (email text PRIMARY KEY, name text, visits int)",
    "INSERT INTO people SELECT 'kept-' || n, 'Name ' || n, 0 FROM generate_series(1, 300) n",
    f"INSERT INTO people SELECT '{GONE}-' || n, '{GONE} Name ' || n, 0 FROM generate_series(1, 200) n",
)
VISITS = "UPDATE people SET visits = visits + 1 WHERE random() < 0.1"
BRISK = ("--commit-interval", "200ms")


@pytest.fixture
def shop(postgres, ziplake):
    shop = Shop(postgres, ziplake)
    yield shop
    shop.sync("--detach")


@contextmanager
def traffic(shop, statement):
    stop = Event()

    def repeat():
        while not stop.wait(0.1):
            shop.sql(statement)

    with ThreadPoolExecutor() as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
            repeating.result()


def goes_on(shop, table="people"):
    """Waits until the table has taken more events."""
    before = shop.status(table)["events"]
    wait_until(lambda: shop.standing(table) and shop.status(table)["events"] > before)


def contents(path):
    """The file's bytes, and all that they hold in a packed form."""
    # To close one of SQLite's files in this process would drop the locks of PyIceberg's connections.
    is_catalog = path.name.startswith("catalog.db")
    content = subprocess.run(["cat", path], capture_output=True).stdout if is_catalog else path.read_bytes()
    yield content
    for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), content):
        with suppress(zstandard.ZstdError):
            yield zstandard.ZstdDecompressor().decompressobj().decompress(content[frame.start() :])
    if content.startswith(b"\x1f\x8b"):
        yield zlib.decompressobj(31).decompress(content)
    # A kill may have cut either short.
    if content.startswith(b"PAR1"):
        with suppress(pa.ArrowInvalid):
            yield repr(pq.ParquetFile(path).read().to_pydict()).encode()
    if content.startswith(b"Obj\x01"):
        with suppress(EOFError), AvroFile(PyArrowFileIO().new_input(str(path))) as records:
            yield repr(list(records)).encode()


def holders(ziplake):
    """The files of the warehouse, its catalog among them, that hold anything that must vanish."""
    found = []
    for path in ziplake.warehouse.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            if any(GONE.encode() in content for content in contents(path)):
                found.append(str(path.relative_to(ziplake.warehouse)))
    return found


def kept(shop):
    return [row for row in shop.source_rows("people") if GONE not in row["email"]]


def keys_file(shop):
    path = shop.ziplake.folder / "keys.csv"
    path.write_text("email\n" + "".join(f"{GONE}-{number}\n" for number in range(1, 201)))
    return path


def lose_the_slot(shop):
    """The next sync must read every table again."""
    wait_until(lambda: not shop.slots()[0]["active"])
    shop.sql(f"SELECT pg_drop_replication_slot('{shop.slots()[0]['slot_name']}')")


def open_rows(ziplake, table):
    """As PyIceberg reads them."""
    rows = ziplake.iceberg(table).scan("valid_to > '9000-01-01T00:00:00+00:00'").to_arrow()
    return in_order(rows.drop_columns(["valid_from", "valid_to"]).to_pylist())


def test_barred_keys_stay_away_through_updates_and_a_new_snapshot(shop, ziplake):
    shop.sql(*PEOPLE)
    with shop.syncing(*BRISK):
        shop.becomes("people")
        with traffic(shop, VISITS):
            goes_on(shop)
            assert {".parquet", ".avro"} <= {name[name.rindex(".") :] for name in holders(ziplake)}
            (erased,) = ziplake.report("erase", "shop.people", "--keys", keys_file(shop), "--bar")
            assert erased["events"] >= 200 and erased["versions"] >= 200
            assert holders(ziplake) == []
            goes_on(shop)
        shop.sql(f"DELETE FROM people WHERE email = '{GONE}-1'", "UPDATE people SET visits = -1")
        # A row may get a barred key, or leave one.
        shop.sql(f"UPDATE people SET email = '{GONE}-1' WHERE email = 'kept-1'")
        shop.sql(f"UPDATE people SET email = 'kept-1', name = 'New' WHERE email = '{GONE}-2'")
        wait_until(lambda: shop.standing("people") and shop.rows("people") == kept(shop))
    assert holders(ziplake) == []

    lose_the_slot(shop)
    shop.sql("UPDATE people SET visits = -2")
    shop.once()
    assert open_rows(ziplake, "shop.people") == kept(shop)
    shop.compare()
    shop.compare("--repair")
    ziplake("verify", "shop.people")
    assert holders(ziplake) == []

    ziplake("erase", "shop.people", f"{GONE}-3", "--unbar")
    shop.sql("UPDATE people SET visits = -3")
    shop.once()
    assert [row["email"] for row in shop.rows("people") if GONE in row["email"]] == [f"{GONE}-3"]


def is_erasing(ziplake):
    # A commit may delete the metadata file between the two reads.
    while True:
        with suppress(FileNotFoundError):
            properties = ziplake.iceberg("shop.people__changes").properties
            return any(name.startswith("ziplake.state.erasure.") for name in properties)


@pytest.mark.parametrize("commits", [1, 4])
def test_the_worker_finishes_an_erasure_that_was_killed(shop, ziplake, commits):
    shop.sql(*PEOPLE)
    shop.once()
    shop.sql(VISITS)
    shop.once()

    def versions():
        return set(ziplake.warehouse.glob("shop/people*/metadata/*.metadata.json"))

    # The file of a commit is written before the catalog points to it, so one more shows that the last has been made.
    command = [*ziplake.program, "erase", "shop.people", "--keys", keys_file(shop), "--bar"]
    before = versions()
    with subprocess.Popen(command, env=ziplake.environment) as erase:
        while erase.poll() is None and len(versions() - before) <= commits:
            pass
        erase.kill()
    if is_erasing(ziplake):
        assert re.search("eras", ziplake("status").decode(), re.IGNORECASE)

    with shop.syncing(*BRISK):
        with traffic(shop, VISITS):
            wait_until(lambda: shop.standing("people") and not is_erasing(ziplake))
            assert holders(ziplake) == []
            goes_on(shop)
        wait_until(lambda: shop.standing("people") and shop.rows("people") == kept(shop))
    ziplake("verify", "shop.people")
    assert holders(ziplake) == []


def test_barred_keys_stay_out_of_the_log_store(ziplake):
    ziplake("create", "shop.people", "--key", "email", "--columns", "email string, visits int")

    def push(url, visits):
        time = f"2025-01-0{visits}T00:00:00Z"
        # So few that a push lies within one of SQLite's pages, where it can be found and unpacked.
        emails = [f"{kind}-{number}" for kind in (GONE, "kept") for number in range(5)]
        lines = (json.dumps({"email": email, "visits": visits, "_event_time": time}) for email in emails)
        reply = requests.post(f"{url}/api/v1/tables/shop.people/events", "\n".join(lines), timeout=120)
        assert reply.ok, reply.text

    with ziplake.serving("--commit-interval", "1h") as url:
        for visits in (1, 2, 3):
            push(url, visits)
        assert any(name.startswith("catalog.db") for name in holders(ziplake))
        ziplake("erase", "shop.people", "--where", f"email LIKE '{GONE}%'", "--bar")
        assert holders(ziplake) == []
        push(url, 4)
        assert holders(ziplake) == []
        assert [row["visits"] for row in ziplake.rows("scan", "shop.people")] == [4] * 5


def test_a_dropped_column_stays_away_while_the_source_has_it(shop, ziplake):
    shop.sql(
        "CREATE TABLE people (id int PRIMARY KEY, phone text, visits int)",
        f"INSERT INTO people SELECT n, '{GONE} ' || n, 0 FROM generate_series(1, 300) n",
    )
    calls = f"UPDATE people SET visits = visits + 1, phone = '{GONE} ' || random() WHERE random() < 0.1"

    def expected():
        return in_order(row | {"phone": None} for row in shop.source_rows("people"))

    def is_level():
        return not shop.standing("people")["behind"] and shop.rows("people") == expected()

    with shop.syncing(*BRISK) as sync:
        shop.becomes("people")
        with traffic(shop, calls):
            goes_on(shop)
            assert holders(ziplake)
            ziplake("alter", "shop.people", "--drop-column", "phone")
            assert holders(ziplake) == []
            goes_on(shop)
        wait_until(is_level)

        # A change to that column alone is no change.
        versions = len(shop.history("people", 1))
        shop.sql(f"UPDATE people SET phone = '{GONE}' WHERE id = 1", "UPDATE people SET visits = -1 WHERE id = 2")
        wait_until(is_level)
        assert len(shop.history("people", 1)) == versions

        shop.sql("ALTER TABLE people ADD tier int DEFAULT 1", calls)
        wait_until(is_level)
        assert "parked" not in sync.log()

    lose_the_slot(shop)
    shop.sql(calls)
    shop.once()
    assert open_rows(ziplake, "shop.people") == expected()
    for table in ("shop.people", "shop.people__changes"):
        assert "phone" not in ziplake.iceberg(table).schema().column_names
    shop.compare()
    ziplake("verify", "shop.people")
    assert holders(ziplake) == []


def test_a_renamed_table_keeps_its_history_and_the_source_fills_the_old_name_anew(shop, ziplake):
    shop.sql(*PEOPLE, "CREATE TABLE other (id int PRIMARY KEY)")
    with shop.syncing(*BRISK):
        shop.becomes("people")
        shop.copy("people")
        ((_, moment, rows),) = shop.copies
        with traffic(shop, VISITS):
            goes_on(shop)
            ziplake("rename", "shop.people", "archive.people")
            events = shop.status("archive.people")["events"]
            shop.sql("INSERT INTO other VALUES (1)")
            shop.becomes("other")
        # With the rows that no update has touched since.
        shop.becomes("people")
    assert shop.status("archive.people")["events"] == events
    assert shop.rows("archive.people", "--at", moment.isoformat()) == rows
    ziplake("maintain", "archive.people")
    assert open_rows(ziplake, "archive.people") == shop.rows("archive.people")
    ziplake("verify", "archive.people")

    # The two share no file.
    ziplake("drop", "archive.people")
    shop.once()
    ziplake("verify", "shop.people")
    assert open_rows(ziplake, "shop.people") == shop.source_rows("people")


def use(ziplake, warehouse):
    ziplake.warehouse, ziplake.environment["ZIPLAKE_WAREHOUSE"] = warehouse, str(warehouse)


def names_of(slot):
    """The default names of a slot and its publication go by the warehouse's place."""
    return "--slot", slot["slot_name"], "--publication", slot["slot_name"]


def test_a_relocated_warehouse_goes_on_with_its_slot(shop, ziplake):
    shop.sql(*PEOPLE)
    shop.once()
    (slot,) = shop.slots()
    use(ziplake, ziplake.warehouse.rename(ziplake.folder / "moved"))
    ziplake("relocate")
    for _ in range(2):
        shop.sql(VISITS)
        shop.copy("people")
    shop.once()
    shop.check("people")
    assert [row["slot_name"] for row in shop.slots()] == [slot["slot_name"]]


def test_a_restored_copy_catches_up_and_keeps_the_bar_and_the_hashes(shop, ziplake):
    shop.sql(*PEOPLE)
    hashed, backup = ("--hash-columns", "people.name"), ziplake.folder / "backup"
    with shop.syncing(*BRISK, *hashed):
        wait_until(lambda: not shop.standing("people")["behind"])
        with traffic(shop, VISITS):
            ziplake("erase", "shop.people", "--keys", keys_file(shop), "--bar")
            goes_on(shop)
            ziplake("copy", backup)
            goes_on(shop)
    # The slot moves on, past what the copy has.
    shop.sql("DELETE FROM people WHERE email = 'kept-1'")
    shop.once(*hashed)
    rows = shop.rows("people")
    assert [row | {"name": ""} for row in rows] == [row | {"name": ""} for row in kept(shop)]

    shutil.rmtree(ziplake.warehouse)
    use(ziplake, backup)
    (slot,) = shop.slots()
    assert "has been moved past" in shop.once(*hashed, *names_of(slot))
    assert open_rows(ziplake, "shop.people") == rows
    ziplake("verify", "shop.people")
    assert holders(ziplake) == []
    assert len(shop.slots()) == 1


def test_a_copy_that_follows_the_database_leaves_the_original_its_slot(shop, ziplake):
    shop.sql(*PEOPLE)
    shop.once()
    original, copy = ziplake.warehouse, ziplake.folder / "copy"
    ziplake("copy", copy)
    (slot,) = shop.slots()
    for warehouse in (copy, original):
        shop.sql(VISITS)
        shop.copy("people")
        use(ziplake, warehouse)
        assert (f"drop the slot {slot['slot_name']}" in shop.once()) == (warehouse == copy)
        assert open_rows(ziplake, "shop.people") == shop.source_rows("people")
    shop.check("people")


def source_metrics(url):
    lines = requests.get(f"{url}/metrics", timeout=60).text.splitlines()
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if 'source="shop"' in line)}


def test_a_stopped_database_shows_in_status_and_keeps_its_metrics(ziplake):
    def state(url, name):
        return source_metrics(url).get(f'ziplake_source_state{{source="shop",state="{name}"}}')

    def standing():
        (line,) = ziplake.report("status")
        return line

    retained, complete, failures = (
        f'ziplake_source_{name}{{source="shop"}}'
        for name in ("retained_bytes", "complete_timestamp_seconds", "failures_total")
    )
    with running() as server:
        shop = Shop(server, ziplake)
        shop.sql(*PEOPLE)
        shop.once()
        with ziplake.serving("--config", shop.config()) as url:
            wait_until(lambda: state(url, "running") and {retained, complete} <= source_metrics(url).keys())
            healthy = source_metrics(url)
            assert standing()["severity"] != "failing"

            server.stop()
            wait_until(lambda: state(url, "failed") and "refused" in (standing()["problem"] or ""))
            assert standing()["severity"] == "failing"
            failed = source_metrics(url)
            assert healthy.keys() <= failed.keys()
            assert failed[failures] > healthy[failures] and failed[complete] >= healthy[complete]
            assert requests.get(f"{url}/readyz", timeout=60).ok, "lookups go on"

        # A server that has never reached the database tells what the checkpoint says.
        with ziplake.serving("--config", shop.config()) as url:
            wait_until(lambda: state(url, "failed"))
            assert {retained, complete} <= source_metrics(url).keys()

            server.start()
            shop.sql(VISITS)
            shop.becomes("people")
            wait_until(lambda: state(url, "running") and standing()["severity"] != "failing")

"""One suite on every catalog, through the binary."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
import requests

from driver import USERS, Ziplake, wait_until
from servers.postgres import database, postgres  # noqa: F401
from servers.rest import rest, rest_server  # noqa: F401
from servers.seaweedfs import bucket, seaweedfs  # noqa: F401
from source import in_order

CATALOGS = ["sqlite", "postgres", "outside-rest", "own-rest"]
COLUMNS = "id bigint, name string, tier string"


@pytest.fixture(params=CATALOGS)
def lake(request, ziplake):
    """The binary on one of the catalogs. `stored()` lists the files of its tables."""
    ziplake.stored = lambda: [path for path in ziplake.warehouse.glob("*/*/**/*") if path.is_file()]
    if request.param.startswith("postgres"):
        ziplake.environment["ZIPLAKE_CATALOG"] = request.getfixturevalue("database").url
    if request.param == "postgres+s3":
        store, location = request.getfixturevalue("seaweedfs"), request.getfixturevalue("bucket")
        ziplake.environment |= store.environment() | {"ZIPLAKE_WAREHOUSE": location}
        ziplake.stored = lambda: list(store.sizes(location))
    if request.param == "outside-rest":
        ziplake.environment["ZIPLAKE_CATALOG"] = request.getfixturevalue("rest").url
    if request.param == "own-rest":
        with Ziplake(ziplake.folder).serving("--no-worker", ZIPLAKE_TOKEN="own-token") as url:
            ziplake.environment |= {"ZIPLAKE_CATALOG": f"{url}/iceberg", "ZIPLAKE_CATALOG_TOKEN": "own-token"}
            yield ziplake
    else:
        yield ziplake


def versions(lake):
    return in_order(lake.rows("scan", USERS, "--all"))


@pytest.mark.parametrize("lake", [*CATALOGS, "postgres+s3"], indirect=True)
def test_the_life_of_a_table(lake, source):
    lake("create", USERS, "--key", "id", "--columns", COLUMNS)
    january, february, march = (source.month(month) for month in (1, 2, 3))
    for events in (january, march, february):
        lake.ingest(events)
    assert versions(lake) == source.versions()
    assert [table["table"] for table in lake.report("tables")] == [USERS]

    lake("alter", USERS, "--set", "history.expire.max-snapshot-age-ms=0", "--rename", "tier=plan", "--partition", "day")
    lake("alter", USERS, "--rename", "plan=tier", "--partition", "month")
    assert {"compact", "index", "expire"} <= {job["job"] for job in lake.report("maintain", USERS, "--force")}
    assert versions(lake) == source.versions()

    lake("rebuild", USERS, "--grain", "day", "--on-delete", "flag", "--valid-columns", "since,until")
    [row] = lake.report("get", USERS, source.open()[0]["id"])
    assert (row["until"], row["is_deleted"]) == ("9999-12-31", False)
    lake("rebuild", USERS, "--grain", "exact", "--on-delete", "close", "--valid-columns", "valid_from,valid_to")
    assert versions(lake) == source.versions()

    lake("erase", USERS, 7)
    assert versions(lake) == [row for row in source.versions() if row["id"] != 7] != source.versions()
    lake("alter", USERS, "--retype", "id=string")
    assert {row["id"] for row in versions(lake)} == {str(row["id"]) for row in source.versions()} - {"7"}
    lake("verify", USERS)

    assert lake.stored()
    lake("drop", USERS)
    assert (lake.report("tables"), lake.stored()) == ([], [])


@pytest.mark.parametrize("lake", [*CATALOGS, "postgres+s3"], indirect=True)
def test_a_renamed_table_and_its_successor_keep_their_own_files(lake, source):
    lake.ingest(source.month(1))
    assert lake.report("rename", USERS, "crm.people") == [{"table": "crm.people"}]
    files = set(lake.stored())
    lake("create", USERS, "--key", "id", "--columns", COLUMNS)
    assert "exists already" in lake.refused("rename", "crm.people", USERS)
    lake("drop", USERS)
    assert set(lake.stored()) == files
    assert in_order(lake.rows("scan", "crm.people", "--all")) == source.versions()

    lake.ingest(source.month(2))
    lake("drop", "crm.people")
    lake("verify", USERS)
    lake("drop", USERS)
    assert (lake.report("tables"), lake.stored()) == ([], [])


def test_writers_who_race_to_set_up_create_and_append_lose_nothing(lake, source):
    months = [source.month(month) for month in range(1, 5)]
    with ThreadPoolExecutor(len(months)) as pool:
        list(pool.map(lake.ingest, months))
    assert versions(lake) == source.versions()
    lake("verify", USERS)


def test_two_servers_see_each_others_pushes_and_zip_them(lake):
    lake("create", USERS, "--key", "id", "--columns", COLUMNS)
    with lake.serving() as one, lake.serving() as other:
        for month, (writer, reader) in enumerate([(one, other), (other, one)], 1):
            row = f"{reader}/api/v1/tables/{USERS}/row?key={month}"
            assert requests.get(row).status_code == 404
            events = f"{writer}/api/v1/tables/{USERS}/events?format=jsonl&at=2025-0{month}-01"
            requests.post(events, json={"id": month, "name": "Ada"}).raise_for_status()
            wait_until(lambda row=row: requests.get(row).ok)
        wait_until(lambda: lake.pending() == 0)
    starts = [(row["id"], row["valid_from"]) for row in versions(lake)]
    assert starts == [(month, datetime(2025, month, 1, tzinfo=UTC)) for month in (1, 2)]


@pytest.mark.parametrize("lake", ["own-rest"], indirect=True)
def test_only_another_ziplake_may_drop_half_a_zipper_table_and_none_may_purge_it(lake):
    lake("create", USERS, "--key", "id", "--columns", COLUMNS)
    history = f"{lake.environment['ZIPLAKE_CATALOG']}/v1/namespaces/shop/tables/users"

    def drop(agent, token="own-token", purge="false"):
        headers = {"User-Agent": agent, "Authorization": f"Bearer {token}"}
        return requests.delete(history, params={"purgeRequested": purge}, headers=headers).status_code

    assert [drop("spark"), drop("ziplake/1", token="other"), drop("ziplake/1", purge="true")] == [400, 401, 400]
    assert drop("ziplake/1") == 204


def test_reading_a_sqlite_catalog_writes_nothing(ziplake, source):
    ziplake.ingest(source.month(1))
    catalog = ziplake.warehouse / "catalog.db"
    before = catalog.read_bytes(), set(ziplake.warehouse.iterdir())
    catalog.chmod(0o444)
    assert versions(ziplake) == source.versions()
    assert (catalog.read_bytes(), set(ziplake.warehouse.iterdir())) == before


def test_a_catalog_in_the_layout_without_views_works(ziplake, source):
    ziplake("create", "shop.other", "--key", "id", "--columns", COLUMNS)
    with closing(sqlite3.connect(ziplake.warehouse / "catalog.db")) as catalog:
        catalog.execute("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
    ziplake.ingest(source.month(1))
    assert [table["table"] for table in ziplake.report("tables")] == ["shop.other", USERS]

"""What only PostgreSQL brings as a catalog: TLS, outages, commit events, and leases between machines."""
# ruff: noqa: F811

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from pyiceberg.catalog import load_catalog

from driver import LOG, USERS, wait_until
from servers.postgres import USER, database, postgres  # noqa: F401
from source import in_order

LISTENERS = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'"
# One lease only says that a worker runs.
HOLDERS = "SELECT split_part(holder, ' ', 2) FROM ziplake_leases WHERE lease_name <> 'worker'"
STUCK = """FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'ziplake' AND wait_event_type = 'Lock'"""


@pytest.fixture
def lake(ziplake, database, source):
    """January, in a warehouse whose catalog is `lake.database`."""
    ziplake.environment["ZIPLAKE_CATALOG"], ziplake.database = database.url, database
    ziplake.ingest(source.month(1))
    return ziplake


def test_pyiceberg_reads_through_it(lake, source):
    catalog = load_catalog("ziplake", type="sql", uri=lake.database.url.replace("postgres:", "postgresql+psycopg2:"))
    assert in_order(catalog.load_table(USERS).scan().to_arrow().to_pylist()) == source.versions()
    catalog.close()


def test_tls_is_verified_against_a_private_ca(lake):
    verified = f"{lake.database.url}?sslmode=verify-full"
    assert lake.report("tables", "--catalog", f"{verified}&sslrootcert={lake.database.server.ca}")
    assert "UnknownIssuer" in lake.refused("tables", "--catalog", verified)


def test_a_refusal_names_the_server_and_never_the_password(lake):
    address = f"127.0.0.1:{lake.database.port}/{lake.database.name}"
    message = lake.refused("tables", "--catalog", f"postgres://{USER}:wrong-secret@{address}")
    assert f"PostgreSQL catalog at {address}: password authentication failed" in message
    assert "secret" not in message
    (passwords := lake.folder / "pgpass").touch(0o600)
    passwords.write_text("*:*:*:misplaced-secret\n")
    message = lake.refused("tables", "--catalog", f"postgres://{USER}@{address}", PGPASSFILE=str(passwords))
    assert f"PostgreSQL catalog at {address}" in message and "secret" not in message
    assert b"secret" not in lake("tables", "--help") + lake("status", USERS, "-o", "json")


def test_a_reader_needs_only_select_and_sets_nothing_up(lake, source):
    reader = f"{lake.database.name}_reader"
    lake.database.sql(
        f"CREATE ROLE {reader} LOGIN PASSWORD 'x'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {reader}"
    )
    server = f"postgres://{reader}:x@127.0.0.1:{lake.database.port}"
    assert (
        in_order(lake.rows("scan", USERS, "--all", "--catalog", f"{server}/{lake.database.name}")) == source.versions()
    )
    assert "permission denied" in lake.refused("drop", USERS, "--catalog", f"{server}/{lake.database.name}")
    assert "there is no warehouse" in lake.refused("scan", USERS, "--catalog", f"{server}/postgres")
    lake("verify", USERS)


def test_a_server_and_a_worker_outlast_an_outage(lake, source):
    with lake.serving("--no-worker") as url, lake.working() as worker:
        row = f"{url}/api/v1/tables/{USERS}/row?key={source.open()[0]['id']}"
        events = f"{url}/api/v1/tables/{USERS}/events?format=jsonl&at=2025-02-01"
        before = requests.get(row).json()
        wait_until(lambda: lake.database.sql(LISTENERS) == ["2"])

        with lake.database.server.stopped():
            cause = f"PostgreSQL catalog at 127.0.0.1:{lake.database.port}/{lake.database.name}: Connection refused"
            push = requests.post(events, json={"id": 100})
            assert (push.status_code, cause in push.text, "secret" in push.text) == (503, True, False)
            assert requests.get(row).json() == before
            assert cause in lake.refused("tables")
            wait_until(lambda: cause in worker.log())

        wait_until(lambda: lake.database.sql(LISTENERS) == ["2"])
        heard = worker.log().count("another process has committed")
        requests.post(events, json={"id": 101}).raise_for_status()
        wait_until(lambda: worker.log().count("another process has committed") > heard and lake.pending() == 0)
        assert "secret" not in worker.log()
    assert [row["id"] for row in in_order(lake.rows("scan", USERS))] == [row["id"] for row in source.open()] + [101]
    lake("verify", USERS)


def test_a_catalog_that_stops_during_a_commit_loses_nothing(lake, source):
    before, command = source.versions(), ("ingest", USERS, lake.parquet(source.month(2)))
    lock = "SELECT 1 FROM iceberg_tables WHERE table_name = 'users__changes' FOR UPDATE"
    with ThreadPoolExecutor() as pool, lake.database.holding(lock):
        said = pool.submit(lake.refused, *command)
        wait_until(lambda: lake.database.sql(f"SELECT 1 {STUCK}"))
        with lake.database.server.stopped():
            assert f"the commit to {LOG} may or may not have happened" in said.result()
    assert in_order(lake.rows("scan", USERS, "--all")) == before
    lake(*command)
    assert in_order(lake.rows("scan", USERS, "--all")) == source.versions()
    lake("verify", USERS)


def test_a_worker_takes_over_from_a_killed_one(lake, source):
    lake.ingest(source.month(2), "--defer")
    with lake.working(start=False) as first, lake.working(start=False) as second:
        # With the history's row locked, the first worker stays in the middle of its zip.
        with lake.database.holding("SELECT 1 FROM iceberg_tables WHERE table_name = 'users' FOR UPDATE"):
            first.start()
            wait_until(lambda: lake.database.sql(f"SELECT 1 {STUCK}"))
            second.start()
            wait_until(lambda: "another worker has the table" in second.log())
            assert lake.database.sql(HOLDERS) == [str(first.process.pid)]
            first.process.kill()
            lake.database.sql(f"SELECT pg_terminate_backend(pid, 60000) {STUCK}")
            assert lake.pending() == 200
        wait_until(lambda: lake.pending() == 0 and not lake.database.sql(HOLDERS))
    assert in_order(lake.rows("scan", USERS, "--all")) == source.versions()
    lake("verify", USERS)


def test_workers_that_get_no_leases_still_agree(lake, source):
    lake.database.sql("CREATE TABLE ziplake_leases (unusable integer)")
    with lake.working() as first, lake.working() as second:
        for month in (2, 4, 3):
            lake.ingest(source.month(month), "--defer")
        wait_until(lambda: lake.pending() == 0 and all("working without" in each.log() for each in (first, second)))
    assert in_order(lake.rows("scan", USERS, "--all")) == source.versions()
    lake("verify", USERS)

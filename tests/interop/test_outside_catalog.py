"""Iceberg's own REST catalog as ziplake's: credentials, listings, lost answers, and races under requirements."""
# ruff: noqa: F811

from urllib.parse import urlencode

import pyarrow as pa
import pytest
from pyiceberg.catalog import load_catalog

from driver import LOG, USERS, wait_until
from servers.rest import CLIENT, SECRET, WAREHOUSE, rest, rest_server, start_front  # noqa: F401
from source import in_order

CREATE = ["--key", "id", "--columns", "id bigint, name string, tier string"]
TO_HISTORY, TO_LOG = ("POST", "/tables/users"), ("POST", "/tables/users__changes")


@pytest.fixture
def front(ziplake, rest, tmp_path):
    """`ziplake` goes through it."""
    with start_front(rest.url, tmp_path) as front:
        parameters = urlencode({"warehouse": WAREHOUSE, "scope": "lake", "ca-file": front.ca})
        ziplake.environment["ZIPLAKE_CATALOG"] = f"{front.url}?{parameters}"
        ziplake.environment["ZIPLAKE_CATALOG_CREDENTIAL"] = f"{CLIENT}:{SECRET}"
        front.tokens.add("fixed-secret")
        yield front
        assert not front.steps, "a staged request never came"


def outside(front):
    return load_catalog("outside", type="rest", uri=front.behind)


def assert_holds(ziplake, front, source):
    """Each event is in the log once, and the history is theirs; for another engine too."""
    assert outside(front).load_table(LOG).scan().to_arrow().num_rows == len(source.events)
    assert in_order(outside(front).load_table(USERS).scan().to_arrow().to_pylist()) == source.versions()
    ziplake("verify", USERS)


def test_nested_namespaces_are_listed_page_by_page(ziplake, front):
    names = ["eu.shop.orders", "eu.shop.users", "eu.用户$", "us.users"]
    for name in names:
        ziplake("create", name, *CREATE)
    assert [table["table"] for table in ziplake.report("tables")] == names
    assert outside(front).list_namespaces("eu") == [("eu", "shop")]


def test_tables_go_where_the_catalog_puts_them_if_the_warehouse_holds_that(ziplake, front, rest, source):
    ziplake.environment["ZIPLAKE_WAREHOUSE"] = str(rest.warehouse.parent)
    ziplake.ingest(source.month(1))
    assert outside(front).load_table(USERS).location() == f"{rest.warehouse}/shop/users"
    assert_holds(ziplake, front, source)
    ziplake("drop", USERS)
    assert not list(rest.warehouse.glob("shop/users*"))


def test_refusals_name_the_catalog_and_never_a_secret(ziplake, front):
    ziplake("create", USERS, *CREATE)
    fixed = {"ZIPLAKE_CATALOG_CREDENTIAL": ""}
    cases = {
        "not ***; check ZIPLAKE_CATALOG_CREDENTIAL": fixed | {"ZIPLAKE_CATALOG_CREDENTIAL": f"{CLIENT}:wrong-secret"},
        "*** is no token; check ZIPLAKE_CATALOG_TOKEN": fixed | {"ZIPLAKE_CATALOG_TOKEN": "wrong-secret"},
        "set ZIPLAKE_CATALOG_TOKEN": fixed,
        "UnknownIssuer": {"ZIPLAKE_CATALOG": front.url},
    }
    for cause, environment in cases.items():
        message = ziplake.refused("tables", **environment)
        assert f"the REST catalog at {front.url}: " in message and cause in message
        assert "wrong-secret" not in message and SECRET not in message
    ziplake.environment |= {"ZIPLAKE_CATALOG_CREDENTIAL": "", "ZIPLAKE_CATALOG_TOKEN": "fixed-secret"}
    assert ziplake.report("tables")


def test_a_token_is_renewed_when_it_is_refused_and_before_it_expires(ziplake, front, source):
    front.step_into(*TO_LOG, lambda _: front.tokens.clear() or 419)
    ziplake.ingest(source.month(1))
    assert len(front.tokens) == 1

    front.lifetime = 0
    ziplake("tables")
    assert len(front.tokens) > 3


def test_the_server_can_name_another_place_for_tokens_but_none_without_tls(ziplake, front):
    front.overrides |= {"oauth2-server-uri": f"{front.url}/sign-in", "scope": "tables"}
    ziplake("create", USERS, *CREATE)
    assert front.grants == ["/api/v1/oauth/tokens", "/api/sign-in"]
    for setting in ("oauth2-server-uri", "uri"):
        front.overrides[setting] = front.behind
        assert f"the {setting} in its configuration is not an https: URL" in ziplake.refused("tables")


def test_a_commit_whose_answer_is_lost_happens_once(ziplake, front, source):
    late = []
    lost_answers = [
        lambda pass_on: pass_on() and None,
        lambda pass_on: pass_on() and 504,
        lambda _: 502,
        lambda _: 429,
    ]
    for month, lost_answer in enumerate(lost_answers, 1):
        front.step_into(*TO_LOG, lost_answer)
        front.step_into(*TO_HISTORY, lost_answer)
        ziplake.ingest(source.month(month))
    # The first try arrives after all, just before the second.
    front.step_into(*TO_LOG, lambda pass_on: late.append(pass_on) or 504)
    front.step_into(*TO_LOG, lambda pass_on: late.append(late[0]()) or pass_on())
    ziplake.ingest(source.month(5))
    assert late[1] == 200
    assert_holds(ziplake, front, source)


def test_a_commit_that_stays_unknown_keeps_its_files(ziplake, front, tmp_path):
    ziplake("create", USERS, *CREATE)
    (tmp_path / "one.jsonl").write_text('{"id": 1, "name": "Ada"}')
    late = []
    for _ in range(3):
        front.step_into(*TO_LOG, lambda pass_on: late.append(pass_on) or 504)
    assert "may or may not have happened" in ziplake.refused(
        "ingest", USERS, tmp_path / "one.jsonl", "--at", "2025-01-01"
    )
    assert [pass_on() for pass_on in late] == [200, 409, 409]
    assert ziplake.report("get", USERS, 1)[0]["name"] == "Ada"


def test_a_change_of_properties_alone_stops_a_commit_that_did_not_see_it(ziplake, front, source):
    ziplake.ingest(source.month(1))
    statuses = []

    def after_a_rival(pass_on):
        ziplake("alter", USERS, "--set", "owner=ann")
        statuses.append(pass_on())
        return statuses[0]

    front.step_into(*TO_LOG, after_a_rival)
    ziplake("alter", USERS, "--set", "team=shop")
    properties = outside(front).load_table(LOG).properties
    assert (statuses, properties["owner"], properties["team"]) == ([409], "ann", "shop")
    assert_holds(ziplake, front, source)


def test_a_zip_cannot_land_in_a_history_that_was_rebuilt_meanwhile(ziplake, front, source):
    ziplake.ingest(source.month(1))
    front.step_into(*TO_HISTORY, lambda pass_on: [ziplake("rebuild", USERS, "--on-delete", "flag"), pass_on()][1])
    ziplake.ingest(source.month(2))
    ziplake("verify", USERS)
    ziplake("rebuild", USERS, "--on-delete", "close")
    assert_holds(ziplake, front, source)


def test_the_grain_changes_though_the_partitions_columns_change_their_type(ziplake, front, source):
    ziplake.ingest(source.month(1))
    for grain in ("day", "exact", "day", "exact"):
        ziplake("rebuild", USERS, "--grain", grain)
    assert_holds(ziplake, front, source)


def test_half_a_creation_is_finished_and_half_a_drop_is_not_revived(ziplake, front, source):
    front.step_into(*TO_HISTORY, lambda _: 403)
    assert "403" in ziplake.refused("create", USERS, *CREATE)
    assert outside(front).list_tables("shop") == [("shop", "users__changes")]
    ziplake.ingest(source.month(1))
    assert_holds(ziplake, front, source)

    front.step_into("DELETE", TO_LOG[1], lambda _: 403)
    assert "403" in ziplake.refused("drop", USERS)
    assert f"`ziplake drop {USERS}`" in ziplake.refused("create", USERS, *CREATE)
    ziplake("drop", USERS)
    assert not list(ziplake.warehouse.glob("shop/*"))


def test_a_table_whose_statistics_are_of_an_old_snapshot_is_listed_and_dropped(ziplake, front, source):
    ziplake.ingest(source.month(1))
    ziplake("maintain", USERS)
    ziplake.ingest(source.month(2))
    metadata = outside(front).load_table(USERS).metadata
    assert [file.snapshot_id == metadata.current_snapshot_id for file in metadata.statistics] == [False]
    assert len(ziplake.report("tables")) == 1
    ziplake("drop", USERS)
    assert outside(front).list_tables("shop") == []


def test_a_server_outlasts_failing_reads_and_serves_the_tables_on(ziplake, front, source):
    ziplake.ingest(source.month(1))
    with ziplake.serving() as url:
        for _ in range(8):
            front.step_into("GET", "/namespaces", lambda _: 503)
        wait_until(lambda: not front.steps)
        ziplake.ingest(source.month(2), "--defer")
        wait_until(lambda: ziplake.pending() == 0)
        served = load_catalog("served", type="rest", uri=f"{url}/iceberg")
        assert served.list_tables("shop") == [("shop", "users"), ("shop", "users__changes")]
        with served.create_table_transaction("shop.facts", pa.schema({"id": pa.int64()})) as creation:
            creation.append(pa.table({"id": [1, 2]}))
    assert outside(front).load_table("shop.facts").scan().to_arrow().to_pydict() == {"id": [1, 2]}
    assert_holds(ziplake, front, source)

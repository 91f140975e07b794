"""Stand-ins for Glue, S3 Tables and a catalog that vends credentials, before Iceberg's own catalog and SeaweedFS."""
# ruff: noqa: F811

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
import requests
from pyiceberg.catalog import load_catalog

from driver import LOG, USERS, Ziplake, wait_until
from engines import Spark, recipe
from servers.rest import rest, rest_server  # noqa: F401
from servers.rest_clouds import Cloud, Glue, S3Tables, Unstaged, Vending, WithTableTokens
from servers.seaweedfs import bucket, seaweedfs  # noqa: F401
from servers.signed import MISMATCH, REGION, Refusal, Storage
from source import in_order

CREATE = ["--key", "id", "--columns", "id bigint, name string, tier string"]


class InCloud(Ziplake):
    """Has no credentials until it is given some."""

    def __init__(self, folder, rest, storage, servers):
        super().__init__(folder)
        self.rest, self.storage, self.servers, self.key = rest, storage, servers, storage.keys.issue()
        inherited = self.environment.items()
        self.environment = {name: value for name, value in inherited if not name.upper().endswith("_PROXY")}
        self.environment = {name: value for name, value in self.environment.items() if not name.startswith("AWS_")}
        # A request that lost its endpoint would otherwise go to AWS.
        self.environment |= {"HTTPS_PROXY": storage.address, "NO_PROXY": "127.0.0.1"}
        self.environment |= {"AWS_EC2_METADATA_DISABLED": "true", "HOME": str(folder), "ZIPLAKE_DISK_CACHE_SIZE": "0"}

    def use(self, kind):
        """Starts the catalog. For AWS's, the warehouse is in S3, and the process has credentials."""
        catalog = self.servers.enter_context(kind(self.rest.url, self.storage))
        self.environment["ZIPLAKE_CATALOG"] = catalog.url()
        if catalog.signing_name:
            self.warehouse = f"{self.storage.bucket}/prod"
            self.environment |= self.key.environment() | {"ZIPLAKE_WAREHOUSE": self.warehouse}
            self.environment |= {"AWS_ENDPOINT_URL": self.storage.address, "AWS_REGION": REGION}
        return catalog

    def history(self, table=USERS):
        return in_order(self.rows("scan", table, "--all"))

    def catalog(self):
        """The catalog behind the front, for PyIceberg."""
        files = self.storage.behind.properties() | {"s3.endpoint": self.storage.address, "s3.region": REGION}
        return load_catalog("behind", type="rest", uri=self.rest.url, **files | self.key.properties())

    def names(self):
        return sorted(name for _, name in self.catalog().list_tables("shop"))


@pytest.fixture
def ziplake(tmp_path, rest, seaweedfs, bucket):
    with Storage(seaweedfs, bucket) as storage, ExitStack() as servers:
        yield InCloud(tmp_path, rest, storage, servers)


def assert_holds(ziplake, versions):
    """For another engine too."""
    assert ziplake.history() == versions
    assert in_order(ziplake.iceberg().scan().to_arrow().to_pylist()) == versions


@pytest.mark.parametrize("kind", [Glue, S3Tables, Vending])
def test_the_life_of_a_table(ziplake, source, kind):
    ziplake.use(kind)
    ziplake.ingest(source.month(2))
    ziplake.ingest(source.month(1))
    assert_holds(ziplake, source.versions())
    assert [table["table"] for table in ziplake.report("tables")] == [USERS]
    locations = [ziplake.iceberg(name).location() for name in (USERS, LOG)]
    assert (locations[0] == f"{ziplake.warehouse}/shop/users") == (kind is Glue)

    ziplake("alter", USERS, "--set", "history.expire.max-snapshot-age-ms=0", "--partition", "day")
    jobs = {job["job"] for job in ziplake.report("maintain", USERS, "--force")}
    assert {"compact", "index", "statistics", "expire"} <= jobs
    assert not ziplake.report("maintain", USERS, "--dry-run")
    row = source.open()[0]
    assert ziplake.report("get", USERS, row["id"])[0]["name"] == row["name"]

    data = ziplake.storage.files(f"{locations[0]}/data")
    erased = ziplake.run("erase", USERS, 7, "--bar", ZIPLAKE_HASH_KEY="k" * 32)
    assert erased.returncode == 0, erased
    assert_holds(ziplake, [row for row in source.versions() if row["id"] != 7])
    assert (b"S3 Tables lets no client delete" in erased.stderr) == (kind is S3Tables)
    assert (data <= ziplake.storage.files(f"{locations[0]}/data")) == (kind is S3Tables)
    ziplake("verify", USERS)
    if kind is S3Tables:
        # The service would delete any others as unreferenced.
        assert {path.split("/")[3] for at in locations for path in ziplake.storage.files(at)} == {"data", "metadata"}
        own = ziplake.storage.files(f"{ziplake.warehouse}/s3-tables.d")
        assert {"_index", "_erase"} <= {path.split("/")[6] for path in own}

    # Outside the warehouse, a table's location may hold what is not the table's.
    others = {f"{locations[0].removeprefix('s3://')}/notes.txt"} if kind is Vending else set()
    for path in others:
        ziplake.storage.behind.put(path, b"kept")
    ziplake("drop", USERS)
    assert ziplake.names() == []
    left = [ziplake.storage.files(f"{ziplake.storage.bucket}/{folder}") for folder in ("prod", "managed")]
    assert {path.removeprefix("s3://") for path in set.union(*left)} == others
    assert ziplake.storage.refusals == []


@pytest.mark.parametrize("kind", [S3Tables, Vending])
def test_tables_outside_the_warehouse_are_renamed_served_and_copied(ziplake, source, kind):
    ziplake.use(kind)
    ziplake.ingest(source.month(1), "--set", "format-version=3")
    ziplake("rename", USERS, "shop.people")
    ziplake("rename", "shop.people", USERS)
    with ziplake.serving() as url:
        ziplake.ingest(source.month(2), "--defer")
        wait_until(lambda: ziplake.pending() == 0)
        assert requests.get(f"{url}/readyz", timeout=120).ok
    assert_holds(ziplake, source.versions())

    (ziplake.folder / "copy").mkdir()
    copy = Ziplake(ziplake.folder / "copy")
    ziplake("copy", copy.warehouse)
    assert in_order(copy.rows("scan", USERS, "--all")) == source.versions()
    copy("verify", USERS)
    assert ziplake.storage.refusals == []


def test_a_placeholder_is_no_table_and_is_used_again_or_dropped(ziplake, source):
    glue = ziplake.use(Glue)
    glue.fails = "users__changes"
    assert "Not authorized" in ziplake.refused("create", USERS, *CREATE)
    assert ziplake.names() == ["users", "users__changes"]
    assert ziplake.report("tables") == []
    assert "there is no table" in ziplake.refused("copy", ziplake.folder / "copy", USERS)
    ziplake("drop", USERS)
    assert (ziplake.names(), ziplake.storage.files(ziplake.warehouse)) == ([], set())

    glue.fails = "users"
    assert "Not authorized" in ziplake.refused("create", USERS, *CREATE)
    placeholder, glue.fails = ziplake.iceberg().metadata, None
    ziplake.ingest(source.month(1))
    assert ziplake.iceberg().metadata.table_uuid == placeholder.table_uuid
    assert_holds(ziplake, source.versions())


def test_writers_who_race_to_fill_the_placeholders_lose_nothing(ziplake, source):
    ziplake.use(S3Tables)
    months = [source.month(month) for month in range(1, 4)]
    with ThreadPoolExecutor(len(months)) as pool:
        list(pool.map(ziplake.ingest, months))
    assert_holds(ziplake, source.versions())
    ziplake("verify", USERS)


def test_spark_reads_tables_that_keep_their_old_schemas(jvm, ziplake, source):
    ziplake.use(Unstaged)
    spark = Spark(jvm, recipe("spark/rest.conf", ziplake.rest.url).replace("/iceberg", ""))
    ziplake.ingest(source.month(1))
    spark.sql(f"CALL system.rewrite_data_files(table => '{USERS}', options => map('rewrite-all', 'true'))")
    ziplake("rebuild", USERS, "--grain", "day", "--on-delete", "flag")
    assert in_order(spark.sql(f"SELECT * FROM {USERS}")) == ziplake.history()
    ziplake("rebuild", USERS, "--grain", "exact", "--on-delete", "close")
    ziplake.ingest(source.month(2))
    assert in_order(spark.sql(f"SELECT * FROM {USERS}")) == source.versions()

    ziplake("alter", USERS, "--retype", "id=string")
    ziplake("alter", USERS, "--drop-column", "tier")
    ziplake.ingest(source.month(3))
    assert len(ziplake.iceberg().schemas()) > 1
    versions = ziplake.history()
    assert {row["id"] for row in versions} == {str(row["id"]) for row in source.versions()}
    assert in_order(spark.sql(f"SELECT * FROM {USERS}")) == versions and "tier" not in versions[0]
    assert_holds(ziplake, versions)
    ziplake("verify", USERS)


def test_what_the_services_refuse_is_said_in_their_words(ziplake, tmp_path):
    ziplake.use(Glue)
    ziplake("create", USERS, *CREATE)
    assert "RenameTable endpoint is not supported" in ziplake.refused("rename", USERS, "shop.people")
    assert "Multipart namespaces" in ziplake.refused("create", "eu.shop.users", *CREATE)
    in_folder = {"ZIPLAKE_WAREHOUSE": str(tmp_path / "warehouse")}
    assert "The location is not in S3" in ziplake.refused("create", "shop.orders", *CREATE, **in_folder)
    assert ziplake.names() == ["users", "users__changes"]
    ziplake.use(S3Tables)
    assert "table name isn't valid" in ziplake.refused("create", "shop.Orders", *CREATE)


def test_wrong_credentials_are_named_and_no_secret_is(ziplake, tmp_path):
    glue = ziplake.use(Glue)
    ziplake.environment["ZIPLAKE_WAREHOUSE"] = str(tmp_path)
    advice = "check the AWS credentials and what they may do, and the URL's signing-name and signing-region"
    cases = [
        ({"AWS_SECRET_ACCESS_KEY": "a-wrong-secret"}, [MISMATCH, advice]),
        ({"ZIPLAKE_CATALOG": glue.url(signing_region="us-east-2")}, [f"scoped to {REGION}", advice]),
        (dict.fromkeys(ziplake.key.environment(), ""), ["none were found; set AWS_ACCESS_KEY_ID"]),
        ({"ZIPLAKE_CATALOG": glue.base}, ["Missing Authentication Token"]),
    ]
    for environment, causes in cases:
        said = ziplake.refused("tables", **environment)
        assert all(cause in said for cause in [f"the REST catalog at {glue.base}: ", *causes]), said
        assert not any(secret in said for secret in ("a-wrong-secret", ziplake.key.secret, ziplake.key.token))


def test_credential_process_serves_the_catalog_and_s3_and_is_run_again(ziplake, source, tmp_path):
    ziplake.use(Glue)
    answer, script = tmp_path / "answer.json", tmp_path / "get keys.py"
    script.write_text(f"print(open({str(answer)!r}).read())")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text(f'[profile lake]\ncredential_process = {sys.executable} -S "{script}"\n')
    ziplake.environment |= dict.fromkeys(ziplake.key.environment(), "") | {"AWS_PROFILE": "lake"}

    def hand_out(key, **more):
        fields = {"Version": 1, "AccessKeyId": key.id, "SecretAccessKey": key.secret, "SessionToken": key.token}
        (tmp_path / "next.json").write_text(json.dumps(fields | more))
        (tmp_path / "next.json").replace(answer)

    hand_out(ziplake.key)
    ziplake.ingest(source.month(1))
    assert ziplake.history() == source.versions()

    # Credentials are replaced in their last two minutes.
    first, second = ziplake.storage.keys.issue(), ziplake.storage.keys.issue()
    hand_out(first, Expiration=(datetime.now(UTC) + timedelta(seconds=119)).isoformat())
    with ziplake.serving("--no-worker") as url:
        hand_out(second)
        row = source.open()[0]
        assert requests.get(f"{url}/api/v1/tables/{USERS}/row", {"key": row["id"]}, timeout=120).ok
        assert {first.id, second.id} <= ziplake.storage.used

    hand_out(ziplake.key, Version="a secret in the wrong place")
    said = ziplake.refused("tables", ZIPLAKE_WAREHOUSE=str(tmp_path))
    assert "credential_process" in said and "wrong place" not in said and ziplake.key.secret not in said


def test_vended_credentials_are_renewed_before_they_are_used_up(ziplake, source):
    catalog = ziplake.use(Vending)
    # Those of the first staging are spent at once, as they would be by a long first load.
    catalog.lifetimes = [0, 3600]
    ziplake.ingest(source.month(1))
    catalog.lifetimes = [0, 0, 3600]
    assert ziplake.history() == source.versions()

    catalog.lifetimes = [30]
    with ziplake.serving("--no-worker", "--cache-size", "0") as url:

        def keys_of_a_lookup():
            ziplake.storage.used.clear()
            requests.get(f"{url}/api/v1/tables/{USERS}/row", {"key": 1}, timeout=120)
            return set(ziplake.storage.used)

        first = keys_of_a_lookup()
        assert first
        catalog.lifetimes = [3600]
        wait_until(lambda: keys_of_a_lookup() - first)
    assert ziplake.storage.refusals == []

    catalog.lifetimes = [0]
    assert "the catalog has not renewed" in ziplake.refused("scan", USERS)


def test_own_credentials_serve_if_vended_ones_are_refused_or_unwanted(ziplake, source):
    catalog = ziplake.use(Vending)
    catalog.vends = False
    assert "needs credentials, and none were found" in ziplake.refused("create", USERS, *CREATE)
    catalog.refusals.clear()
    # The environment's endpoint beats the catalog's, and the catalog's region the environment's.
    catalog.defaults["s3.endpoint"] = catalog.address
    ziplake.environment |= {"AWS_ENDPOINT_URL": ziplake.storage.address, "AWS_REGION": "us-east-2"}
    ziplake.environment |= ziplake.key.environment()
    ziplake.ingest(source.month(1))
    assert catalog.refusals.count("Not authorized for delegation.") >= 1

    catalog.vends, ziplake.environment["ZIPLAKE_CATALOG"] = True, catalog.url(access_delegation="none")
    assert ziplake.history() == source.versions()
    assert list(ziplake.storage.keys) == list(ziplake.storage.used) == [ziplake.key.id]


def test_a_table_is_committed_to_with_its_own_token(ziplake, source):
    catalog = ziplake.use(WithTableTokens)
    ziplake.environment["ZIPLAKE_CATALOG_TOKEN"] = catalog.TOKEN
    ziplake.ingest(source.month(1))
    ziplake.ingest(source.month(2))
    assert catalog.refusals == []

    catalog.expiries = 1
    ziplake.ingest(source.month(3))
    assert catalog.refusals
    assert_holds(ziplake, source.versions())

    catalog.expiries = 2
    said = ziplake.refused("alter", USERS, "--set", "owner=ann")
    assert "*** is not the token for this" in said and "table-token" not in said


def test_the_servers_overrides_move_the_client_and_make_it_sign(ziplake, source):
    class Regional(Cloud):
        signing_name, prefix = "execute-api", "tenants/a%20b"

        def check(self, operation, request, route, body):
            if (request.headers["X-Tenant"], request.headers["Original-Authorization"]) != ("a", "Bearer fixed"):
                raise Refusal(400, "BadRequestException", "A header is missing.")

    regional = ziplake.use(Regional)
    entry = ziplake.use(Cloud)
    entry.defaults = {"header.X-Tenant": "outranked", "rest.signing-region": "us-east-2"}
    entry.overrides = regional.overrides | {"uri": regional.base, "header.X-Tenant": "a", "rest.sigv4-enabled": True}
    ziplake.environment |= {"ZIPLAKE_CATALOG_TOKEN": "fixed"}
    assert f"scoped to {REGION}" in ziplake.refused("tables")
    entry.overrides["rest.signing-region"] = REGION
    ziplake.ingest(source.month(1))
    assert_holds(ziplake, source.versions())
    assert entry.refusals == []

    # A space in a signed query.
    regional.overrides = entry.overrides
    assert ziplake.report("tables", "--catalog", regional.url())

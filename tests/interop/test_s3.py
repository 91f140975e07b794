"""A warehouse in SeaweedFS, reached through a proxy that counts requests and makes some fail."""

import itertools
import random
import ssl
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from threading import Barrier, BrokenBarrierError, Lock

import pyarrow as pa
import pytest
import requests
from pyiceberg.catalog import load_catalog

from driver import LOG, USERS, Ziplake, wait_until
from servers.loopback import certify
from servers.proxy import Proxy
from servers.seaweedfs import ACCESS_KEY, SECRET_KEY, bucket, seaweedfs  # noqa: F401
from source import EVENT, in_order

MAY = datetime(2025, 5, 1, tzinfo=UTC)
UNCOMPRESSED = ("--set", "write.parquet.compression-codec=uncompressed")
PART = 8 << 20
TOKEN = "session-token-for-tests"


class OnS3(Ziplake):
    def __init__(self, folder, server, bucket_url, proxy):
        super().__init__(folder)
        self.server, self.proxy = server, proxy
        self.warehouse, self.cache = f"{bucket_url}/prod", folder / "cache"
        self.environment = {name: value for name, value in self.environment.items() if not name.startswith("AWS_")}
        self.environment |= server.environment() | {
            "AWS_ENDPOINT_URL": proxy.endpoint,
            "HOME": str(folder),
            "ZIPLAKE_WAREHOUSE": self.warehouse,
            "ZIPLAKE_CATALOG": f"sqlite:{folder}/catalog.db",
            "ZIPLAKE_DISK_CACHE": str(self.cache),
        }

    def history(self, *options):
        return in_order(self.rows("scan", USERS, "--all", *options))

    def objects(self, folder=""):
        return self.server.sizes(f"{self.warehouse}/{folder}".rstrip("/"))

    def iceberg(self, table=USERS):
        uri = f"sqlite:///{self.folder}/catalog.db"
        return load_catalog("ziplake", type="sql", uri=uri, **self.server.properties()).load_table(table)


@pytest.fixture
def proxy(seaweedfs):  # noqa: F811
    with Proxy(seaweedfs.port) as proxy:
        yield proxy


@pytest.fixture
def ziplake(tmp_path, seaweedfs, bucket, proxy):  # noqa: F811
    return OnS3(tmp_path, seaweedfs, bucket, proxy)


def noise(rows, width):
    """An upsert of each key below `rows`, with text that does not compress."""
    text = random.Random(rows)
    name, tier = ([text.randbytes(width // 2).hex() for _ in range(rows)] for _ in range(2))
    return pa.table([range(rows), name, tier, ["upsert"] * rows, [MAY] * rows], EVENT)


def lookup(url, key):
    reply = requests.get(f"{url}/api/v1/tables/{USERS}/row", {"key": key}, timeout=120)
    assert reply.ok, reply.text
    return reply.json()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_the_main_job_and_another_engine(ziplake, source):
    for month in (1, 3, 2):
        ziplake.ingest(source.month(month))
    assert in_order(ziplake.iceberg().scan().to_arrow().to_pylist()) == source.versions()

    # Hadoop's spelling of the bucket, in the paths that another engine writes.
    log = ziplake.iceberg(LOG)
    log.transaction().set_properties(
        {"write.data.path": f"{log.location().replace('s3:', 's3a:')}/data"}
    ).commit_transaction()
    log.append(
        source.emit((7, "Eve", "new", "upsert", MAY)).cast(pa.schema(map(log.schema().as_arrow().field, EVENT.names)))
    )
    assert any(task.file.file_path.startswith("s3a://") for task in log.scan().plan_files())
    assert ziplake.history() == source.versions()

    ziplake("maintain", USERS, "--force")
    ziplake("verify", USERS)
    assert ziplake.history("--disk-cache-size", 0) == source.versions()
    assert in_order(ziplake.iceberg().scan().to_arrow().to_pylist()) == source.versions()

    ziplake.server.put(f"{ziplake.warehouse}/shop/users2/note", b"a neighbour")
    ziplake("drop", USERS)
    assert list(ziplake.objects()) == [f"{ziplake.warehouse}/shop/users2/note"]


def test_requests_of_a_lookup(ziplake, proxy):
    events = noise(20_000, 64)
    ziplake.ingest(events, "--disk-cache-size", 0)
    ziplake("maintain", USERS, "--force", "--disk-cache-size", 0)
    names = events["name"].to_pylist()

    with ziplake.serving("--no-worker") as url:
        assert lookup(url, 1)["name"] == names[1]
        assert proxy.take()
        assert [lookup(url, key)["name"] for key in (1, 2)] == names[1:3]
        assert proxy.take() == []
        assert lookup(url, 15_000)["name"] == names[15_000]

    # After a restart, only the sidecar's version is asked for.
    with ziplake.serving("--no-worker") as url:
        proxy.take()
        assert [lookup(url, key)["name"] for key in (1, 15_000)] == [names[1], names[15_000]]
        assert [(request.method, request.path[-7:]) for request in proxy.take()] == [("HEAD", ".puffin")]

    def requests_for_a_new_page(fault):
        with ziplake.serving("--no-worker", "--disk-cache-size", "0") as url:
            # The first reads the file's footer, and the second its bloom filter.
            lookup(url, 1)
            lookup(url, 5_000)
            proxy.take()
            proxy.fault = fault
            assert lookup(url, 15_000)["name"] == names[15_000]
            return Counter(proxy.take())

    pages = requests_for_a_new_page(lambda request: None)
    assert len(pages) > 1 and all(request.range for request in pages)

    # No reply comes until all of the requests are in, so none of them can depend on another.
    together = Barrier(pages.total(), timeout=8)

    def wait_for_all(request):
        with suppress(BrokenBarrierError):
            together.wait()

    assert requests_for_a_new_page(wait_for_all) == pages and not together.broken


def test_lookups_that_miss_at_the_same_time_share_their_requests(ziplake, proxy):
    events = noise(20_000, 64)
    ziplake.ingest(events, "--disk-cache-size", 0)
    ziplake("maintain", USERS, "--force", "--disk-cache-size", 0)

    with ziplake.serving("--no-worker", "--disk-cache-size", "0") as url, ThreadPoolExecutor(8) as threads:
        lookup(url, 1)
        proxy.take()
        # Slow replies, so that every lookup has asked before one comes.
        proxy.fault = lambda request: time.sleep(1)
        names = {row["name"] for row in threads.map(lookup, [url] * 8, [15_000] * 8)}
        sent = Counter(proxy.take())
    assert names == {events["name"][15_000].as_py()}
    assert {request.method for request in sent} == {"HEAD", "GET"} and set(sent.values()) == {1}


def test_the_disk_cache_is_bounded_and_survives_damage(ziplake):
    events = noise(800, 1024)
    ziplake.ingest(events, "--disk-cache-size", 0, "--set", "write.parquet.page-row-limit=8", *UNCOMPRESSED)
    assert not ziplake.cache.exists()
    ziplake.environment["ZIPLAKE_DISK_CACHE_SIZE"] = str(bound := 1536 << 10)
    names, keys = events["name"].to_pylist(), range(7, 800, 8)

    def check(url, key):
        assert lookup(url, key)["name"] == names[key]

    with ziplake.serving("--no-worker") as one, ziplake.serving("--no-worker") as two, ThreadPoolExecutor(4) as threads:
        list(threads.map(check, itertools.cycle([one, two]), keys))
    pages_read = len(keys) * 2 * 8 * 1024
    assert pages_read > bound >= sum(path.stat().st_size for path in files_in(ziplake.cache)) > bound / 4

    for path in files_in(ziplake.cache):
        path.write_bytes(path.read_bytes().replace(b"a", b"b"))
    with ziplake.serving("--no-worker") as url:
        for key in keys[-5:]:
            check(url, key)


def test_the_disk_cache_hides_no_change_in_the_store(ziplake, proxy, source, tmp_path):
    def sidecar_reads(*options):
        proxy.take()
        rows = ziplake.rows("scan", USERS, "--where", "tier = 'gold'", *options)
        assert in_order(rows) == [row for row in source.open() if row["tier"] == "gold"]
        return [request for request in proxy.take() if request.method == "GET" and request.path.endswith(".puffin")]

    elsewhere = ("--disk-cache", tmp_path / "another machine")
    ziplake.ingest(source.month(1), "--set", "ziplake.index.auto=false")
    ziplake("maintain", USERS, "--force")
    assert sidecar_reads() and not sidecar_reads()
    ziplake("alter", USERS, "--set", "ziplake.index.bitmap=tier", *elsewhere)
    ziplake("maintain", USERS, *elsewhere)
    assert sidecar_reads() and not sidecar_reads()

    for kind, folder in ((".parquet", "data"), (".avro", "metadata")):
        ziplake.history()
        for path, size in ziplake.objects(f"shop/users/{folder}").items():
            if path.endswith(kind):
                ziplake.server.put(path, bytes(size))
        assert ziplake.history() == source.versions()
        assert f"{kind} is damaged" in ziplake.refused("verify", USERS)
        if folder == "data":
            ziplake("rebuild", USERS)


def test_erase_reaches_the_store_and_other_machines_caches(ziplake, source, tmp_path):
    def holds_secret(cache):
        return any(b"Rumpelstiltskin" in path.read_bytes() for path in files_in(cache))

    other = tmp_path / "another machine"
    ziplake.ingest(
        source.emit((1, "Rumpelstiltskin", "gold", "upsert", MAY), (2, "Ada", None, "upsert", MAY)), *UNCOMPRESSED
    )
    ziplake.history("--disk-cache", other)
    assert holds_secret(ziplake.cache) and holds_secret(other)

    ziplake("erase", USERS, 1)
    assert [row["id"] for row in ziplake.history("--disk-cache", other)] == [2]
    assert not holds_secret(ziplake.cache) and not holds_secret(other)
    for path in ziplake.objects():
        with ziplake.server.files.open_input_file(path.removeprefix("s3://")) as file:
            assert b"Rumpelstiltskin" not in file.read(), path


def test_a_large_file_goes_up_in_parts_or_not_at_all(ziplake, proxy):
    events = noise(9_000, 1024)
    command = ("ingest", USERS, ziplake.parquet(events), "--key", "id", "--defer", *UNCOMPRESSED)

    proxy.fault = lambda request: "deny" if "partNumber=2" in request.query else None
    assert "AccessDenied" in ziplake.refused(*command)
    assert [request.method for request in proxy.take() if request.query.startswith("uploadId=")] == ["DELETE"]
    assert not [path for path in ziplake.objects() if path.endswith(".parquet")]

    faults = {"partNumber=1": "busy", "partNumber=2": "drop", "uploadId": "lose"}
    proxy.fault = lambda request: next((faults.pop(key) for key in list(faults) if request.query.startswith(key)), None)
    ziplake(*command)
    assert not faults
    parts = {request.query.split("&")[0]: request.size for request in proxy.take() if "partNumber" in request.query}
    [size] = ziplake.objects("shop/users__changes/data").values()
    assert parts == {"partNumber=1": PART, "partNumber=2": PART, "partNumber=3": size - 2 * PART}
    assert [row["tier"] for row in ziplake.history()] == events["tier"].to_pylist()


def test_every_request_is_tried_again(ziplake, proxy, source):
    seen, made, faults, lock = set(), Counter(), itertools.cycle(["busy", "drop", "lose", "cut"]), Lock()

    def fail_once(request):
        with lock:
            if request not in seen:
                seen.add(request)
                made[request.method, (fault := next(faults))] += 1
                return fault

    proxy.fault = fail_once
    ziplake.environment["ZIPLAKE_DISK_CACHE_SIZE"] = "0"
    for month in (2, 1):
        ziplake.ingest(source.month(month))
    ziplake("maintain", USERS, "--force")
    assert ziplake.pending() == 0
    assert ziplake.history() == source.versions()
    assert made.keys() >= set(itertools.product(["GET", "PUT"], ["busy", "drop", "lose", "cut"]))


def test_a_store_that_stops_during_an_ingest_loses_nothing(ziplake, proxy, source):
    ziplake.ingest(source.month(1))
    before = source.versions()
    command = ("ingest", USERS, ziplake.parquet(source.month(2)))

    def stop_at_the_commit(request):
        if request.method == "PUT" and "/metadata/" in request.path:
            proxy.stop()
            return "drop"

    proxy.fault = stop_at_the_commit
    said = ziplake.refused(*command, ZIPLAKE_LOG="info")
    assert f"cannot write {ziplake.warehouse}/" in said and "trying again" in said
    assert f"S3 at {proxy.endpoint} is unreachable: Connection refused" in said

    ziplake.environment["AWS_ENDPOINT_URL"] = ziplake.server.endpoint
    assert ziplake.history() == before
    ziplake(*command)
    assert ziplake.history() == source.versions()
    ziplake("verify", USERS)


def test_a_store_that_is_down_is_not_taken_for_damage(ziplake, proxy, source):
    ziplake.ingest(source.month(1))
    proxy.stop()
    commands = [("scan", USERS), ("verify", USERS), ("rebuild", USERS), ("maintain", USERS), ("erase", USERS, 7)]
    with ThreadPoolExecutor(len(commands)) as pool:
        results = pool.map(lambda words: ziplake.run(*words, "--disk-cache-size", 0), commands)
    for result in results:
        assert (result.returncode, result.stdout) == (1, b"")
        assert f"S3 at {proxy.endpoint} is unreachable" in result.stderr.decode()

    ziplake.environment["AWS_ENDPOINT_URL"] = ziplake.server.endpoint
    assert ziplake.history() == source.versions()
    ziplake("verify", USERS)


def test_a_sweep_lists_in_pages_and_deletes_in_batches(ziplake, proxy, source):
    ziplake.ingest(source.month(1))
    folder = f"{ziplake.warehouse}/shop/users/data"
    orphans = {f"{folder}/0-orphan-{number}.parquet" for number in range(1100)}
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda path: ziplake.server.put(path, b""), orphans))
    ziplake("maintain", USERS, "--force")
    assert orphans < ziplake.objects().keys()

    ziplake("alter", USERS, "--set", "ziplake.gc.grace=1s")
    proxy.take()
    wait_until(lambda: ziplake("maintain", USERS) is not None and not orphans & ziplake.objects().keys())
    sent = proxy.take()
    assert any("continuation-token" in request.query for request in sent)
    assert sum(request.query == "delete" for request in sent) >= 2
    assert sum("orphan" in request.path for request in sent) < 10
    assert ziplake.history("--disk-cache-size", 0) == source.versions()


@pytest.mark.parametrize(
    ("environment", "fault", "expected"),
    [
        ({"ZIPLAKE_WAREHOUSE": "s3://absent/prod"}, None, "answered HTTP 404, NoSuchBucket"),
        ({"AWS_SECRET_ACCESS_KEY": f"wrong-{SECRET_KEY}"}, None, "answered HTTP 403, SignatureDoesNotMatch"),
        ({"AWS_ACCESS_KEY_ID": "nobody"}, None, "answered HTTP 403, InvalidAccessKeyId"),
        ({"AWS_SESSION_TOKEN": TOKEN}, "deny", "answered HTTP 403, AccessDenied"),
        ({"AWS_SESSION_TOKEN": TOKEN}, "echo", "answered HTTP 400"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, None, "needs credentials"),
    ],
)
def test_a_refusal_names_the_service_and_the_cause_and_no_secret(ziplake, proxy, environment, fault, expected):
    proxy.fault = lambda request: fault
    # Were the metadata service asked although it is turned off, it would be the proxy.
    environment = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": proxy.endpoint, "ZIPLAKE_LOG": "trace"} | environment
    ziplake.environment = {
        name: value for name, value in (ziplake.environment | environment).items() if value is not None
    }
    said = ziplake.refused("create", USERS, "--key", "id", "--columns", "id bigint")
    assert f"S3 at {proxy.endpoint} {expected}" in said
    assert SECRET_KEY not in said and TOKEN not in said
    assert len(proxy.take()) == (0 if expected == "needs credentials" else 1)


def test_tls_with_a_private_authority_and_keys_from_a_profile(ziplake, source, tmp_path):
    authority = certify(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        f"[lake]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"
    )
    del ziplake.environment["AWS_ACCESS_KEY_ID"], ziplake.environment["AWS_SECRET_ACCESS_KEY"]
    with Proxy(ziplake.server.port, tls) as secure:
        ziplake.environment |= {"AWS_ENDPOINT_URL": secure.endpoint, "AWS_PROFILE": "lake"}
        said = ziplake.refused("create", USERS, "--key", "id", "--columns", "id bigint", ZIPLAKE_LOG="info")
        assert "trying again" not in said
        assert f"S3 at {secure.endpoint} is unreachable: invalid peer certificate" in said
        assert secure.take() == []
        ziplake.environment["AWS_CA_BUNDLE"] = str(authority)
        ziplake.ingest(source.month(1))
        assert ziplake.history("--disk-cache-size", 0) == source.versions()


def test_wrong_settings_are_refused_before_any_request(ziplake, proxy):
    hidden = {"ZIPLAKE_WAREHOUSE": "s3://key:hunter2@lake", "ZIPLAKE_CATALOG": "postgres://ann:hunter2@127.0.0.1/lake"}
    said = ziplake.refused("tables", **hidden)
    assert "s3://BUCKET/FOLDER" in said and "hunter2" not in said
    (ziplake.folder / "file").touch()
    assert "as the disk cache" in ziplake.refused("tables", "--disk-cache", ziplake.folder / "file")
    assert "AWS_CA_BUNDLE names" in ziplake.refused("tables", AWS_CA_BUNDLE=str(ziplake.folder / "file"))
    del ziplake.environment["ZIPLAKE_CATALOG"]
    assert "needs a catalog" in ziplake.refused("tables")
    ziplake.environment |= hidden
    assert b"hunter2" not in ziplake("--help")
    assert proxy.take() == []


def test_racing_writers_make_one_hash_key(ziplake):
    (ziplake.folder / "ann.csv").write_text("id,email\n1,ann@example.com\n")
    ziplake("create", USERS, "--key", "id", "--columns", "id int")

    def hash_in(table):
        rules = ("--key", "id", "--hash-columns", "email")
        ziplake("ingest", table, ziplake.folder / "ann.csv", "--at", "2025-03-01", *rules)
        return ziplake.rows("scan", table)[0]["email"]

    with ThreadPoolExecutor(6) as pool:
        (only,) = set(pool.map(hash_in, "abcdef"))
    assert len(only) == 64

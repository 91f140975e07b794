"""Trino reads the history through `ziplake serve`."""

import subprocess
from contextlib import suppress

import numpy
import pytest
import requests

from driver import wait_until
from engines import LEAN_JVM, ROOT, recipe, statements
from servers.loopback import free_port
from servers.seaweedfs import ACCESS_KEY, REGION, SECRET_KEY
from source import MARCH_10, in_order
from test_readers import Checks, Reader, ingest_with_deletes

client = pytest.importorskip("trino.dbapi", reason="Trino's client is not installed; .ci/extended installs it")

PREFIX = ROOT / "target/trino"
SERVER = PREFIX / "opt/trino-server"


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    """To a server of one node, with the Iceberg connector and no catalog."""
    if not SERVER.exists():
        pytest.skip("Trino is not installed; .ci/extended installs it")
    folder, port = tmp_path_factory.mktemp("trino"), free_port()
    (folder / "plugin").mkdir()
    (folder / "plugin/iceberg").symlink_to(SERVER / "plugin/iceberg")
    settings = {
        "node.environment": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "http-server.http.port": port,
        "discovery.uri": f"http://127.0.0.1:{port}",
        "catalog.management": "dynamic",
        "catalog.store": "memory",
        "web-ui.enabled": "false",
    }
    (folder / "config.properties").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    options = [*LEAN_JVM, "-Xmx2g", f"-Djava.io.tmpdir={folder}", "-Dconfig=config.properties"]
    command = [PREFIX / "bin/java", *options, "-cp", SERVER / "lib/*", "io.trino.server.TrinoServer"]
    log = folder / "log"

    def started():
        assert server.poll() is None, log.read_text()[-4000:]
        with suppress(requests.ConnectionError):
            reply = requests.get(f"http://127.0.0.1:{port}/v1/info", timeout=60)
            return reply.ok and not reply.json()["starting"]

    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as server:
        try:
            wait_until(started)
            with client.connect(host="127.0.0.1", port=port, user="test", timezone="UTC") as connection:
                yield connection
        finally:
            server.kill()


class Trino(Reader):
    def __init__(self, connection, url, more=None):
        """Does what the recipe's file in `etc/catalog` does at a start, so that one server serves every test."""
        self.connection = connection
        settings = dict(line.split("=", 1) for line in recipe("trino/ziplake.properties", url).splitlines())
        settings |= more or {}
        connector = settings.pop("connector.name")
        pairs = ", ".join(f"\"{name}\" = '{value}'" for name, value in settings.items())
        self.sql(f"DROP CATALOG IF EXISTS ziplake; CREATE CATALOG ziplake USING {connector} WITH ({pairs})")

    def as_of(self):
        return self.sql(recipe("trino/as_of.sql"))

    def sql(self, script):
        cursor = self.connection.cursor()
        results = [cursor.execute(statement).fetchall() for statement in statements(script)]
        names = [column.name for column in cursor.description or []]
        return [dict(zip(names, row, strict=True)) for row in results[-1]]

    def name(self, table):
        return f"ziplake.{table}"

    def shown(self, row):
        if row["address"] is None:
            return row
        # The protocol sends the shortest decimal that identifies a 32-bit float.
        single = float(str(numpy.float32(row["single"])))
        return row | {"single": single, "address": tuple(row["address"].values()), "labels": dict(row["labels"])}


class TestTrino(Checks):
    @pytest.fixture
    def reader(self, connection, url):
        return Trino(connection, url)

    @pytest.fixture
    def format_version(self):
        return 2

    def test_an_upgrade_to_version_3(self, ziplake, reader, source):
        """Trino refuses the table, and so shows no deleted row."""
        with pytest.raises(client.DatabaseError, match="Failed to load table") as refusal:
            super().test_an_upgrade_to_version_3(ziplake, reader, source)
        assert "Cannot read unsupported version 3" in str(refusal.value.failure_info)


def test_a_warehouse_in_s3_behind_a_token(connection, on_s3, source):
    ingest_with_deletes(on_s3, source)
    settings = {
        "iceberg.rest-catalog.security": "OAUTH2",
        "iceberg.rest-catalog.oauth2.token": "for-any-reader",
        "fs.native-s3.enabled": "true",
        "s3.region": REGION,
        "s3.aws-access-key": ACCESS_KEY,
        "s3.aws-secret-key": SECRET_KEY,
        "s3.endpoint": on_s3.server.endpoint,
        "s3.path-style-access": "true",
    }
    with on_s3.serving("--no-worker", ZIPLAKE_READ_TOKEN="for-any-reader") as url:
        assert in_order(Trino(connection, url, settings).as_of()) == source.at(MARCH_10)

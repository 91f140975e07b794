"""ClickHouse, in process as chDB, reads the history through `ziplake serve`."""

from contextlib import chdir, contextmanager
from datetime import UTC

import pyarrow as pa
import pytest

from engines import recipe, statements
from servers.seaweedfs import ACCESS_KEY, SECRET_KEY
from source import MARCH_10, in_order
from test_readers import Checks, Reader, ingest_with_deletes

chdb = pytest.importorskip("chdb.session", reason="chDB is not installed; .ci/extended installs it")


class ClickHouse(Reader):
    # In microseconds since midnight.
    half_past_eight = 30_600_123_456

    def __init__(self, session):
        self.session = session

    def as_of(self):
        return self.sql(recipe("clickhouse/as_of.sql"))

    def sql(self, query):
        rows = pa.ipc.open_stream(self.session.query(query, "ArrowStream").bytes()).read_all()
        # ClickHouse has one type for text and bytes.
        fields = [field.with_type(pa.binary()) if field.name == "blob" else field for field in rows.schema]
        return rows.cast(pa.schema(fields)).to_pylist()

    def name(self, table):
        return f"ziplake.`{table}`"

    def shown(self, row):
        """Every timestamp has a zone, and a struct, a list or a map cannot be null."""
        row = row | {"wall": row["wall"] and row["wall"].replace(tzinfo=UTC)}
        empty = {"address": {"city": None, "lines": []}, "scores": [], "labels": []}
        return row | {name: value for name, value in empty.items() if row[name] is None}


@contextmanager
def attached(folder, catalog):
    """Leave this before the server stops, or closing waits half a minute for the catalog."""
    # chDB reads local files only below the working directory.
    with chdir(folder), chdb.Session(str(folder / "clickhouse")) as session:
        for statement in statements(catalog):
            session.query(statement)
        yield ClickHouse(session)


class TestClickHouse(Checks):
    @pytest.fixture
    def reader(self, ziplake, url):
        with attached(ziplake.folder, recipe("clickhouse/catalog.sql", url)) as reader:
            yield reader


def test_a_warehouse_in_s3_behind_a_token(on_s3, source):
    ingest_with_deletes(on_s3, source)
    store = on_s3.warehouse.removesuffix("/prod").replace("s3:/", on_s3.server.endpoint)
    with on_s3.serving("--no-worker", ZIPLAKE_READ_TOKEN="for-any-reader") as url:
        more = f", auth_header = 'Authorization: Bearer for-any-reader', storage_endpoint = '{store}';"
        catalog = recipe("clickhouse/catalog.sql", url).removesuffix(";\n") + more
        catalog = catalog.replace("/iceberg'", f"/iceberg', '{ACCESS_KEY}', '{SECRET_KEY}'")
        with attached(on_s3.folder, catalog) as clickhouse:
            assert in_order(clickhouse.as_of()) == source.at(MARCH_10)

"""Spark and Flink read a history in SeaweedFS, through `ziplake serve`."""

import json
from base64 import b64decode
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from driver import USERS
from engines import ROOT, Spark, recipe, start_flink, start_spark
from servers.seaweedfs import ACCESS_KEY, REGION, SECRET_KEY
from test_readers import Checks, Reader
from test_types import with_text_uuids

AWS_BUNDLE = ROOT / "target/jars/aws/iceberg-aws-bundle.jar"

pytestmark = pytest.mark.skipif(
    not AWS_BUNDLE.exists(), reason="iceberg-aws-bundle is not installed; .ci/extended installs it"
)


@pytest.fixture
def ziplake(on_s3):
    return on_s3


@pytest.fixture
def s3(seaweedfs):
    """The catalog's properties with which a Java engine reaches the store."""
    return {
        "client.region": REGION,
        "s3.access-key-id": ACCESS_KEY,
        "s3.secret-access-key": SECRET_KEY,
        "s3.endpoint": seaweedfs.endpoint,
        "s3.path-style-access": "true",
    }


class SparkReader(Reader):
    def __init__(self, spark):
        self.spark = spark

    def as_of(self):
        return self.sql(recipe("spark/as_of.sql"))

    def sql(self, query):
        return self.spark.sql(query)

    def shown(self, row):
        return with_text_uuids([row])[0]


@pytest.fixture(scope="class")
def jvm(tmp_path_factory):
    session = start_spark(tmp_path_factory.mktemp("spark"), AWS_BUNDLE)
    yield session
    session.stop()


class TestSpark(Checks):
    @pytest.fixture
    def reader(self, jvm, url, s3):
        store = "".join(f"spark.sql.catalog.ziplake.{name} {value}\n" for name, value in s3.items())
        return SparkReader(Spark(jvm, recipe("spark/rest.conf", url) + store))

    def test_a_time_of_day(self, ziplake, table, reader):
        with pytest.raises(Exception, match="does not support time"):
            super().test_a_time_of_day(ziplake, table, reader)


# The types that Flink cannot put in JSON, which come as plain text.
PLAIN = {pa.date32(): date.fromisoformat, pa.time64("us"): time.fromisoformat}


def encoded(field):
    return f"`{field.name}`" if field.type in PLAIN else f"JSON_STRING(`{field.name}`) AS `{field.name}`"


def decoded(text, kind):
    if text is None:
        return None
    if kind in PLAIN:
        return PLAIN[kind](text)
    value = json.loads(text, parse_float=Decimal)
    if pa.types.is_timestamp(kind):
        return datetime.fromisoformat(value).replace(tzinfo=UTC if kind.tz else None)
    if pa.types.is_floating(kind):
        return pa.scalar(float(value), kind).as_py()
    if pa.types.is_large_binary(kind) or kind == pa.uuid():
        return b64decode(value)
    return list(value.items()) if pa.types.is_map(kind) else value


class FlinkReader(Reader):
    """The runner prints each value as Java does, which hides bytes. So whole rows come as JSON."""

    half_past_eight = time(8, 30, 0, 123_000)

    def __init__(self, flink, ziplake):
        self.flink, self.ziplake = flink, ziplake

    def as_of(self):
        # The recipe leaves out the two times.
        query = recipe("flink/as_of.sql").split(";")[1].replace("id, name, tier", "*")
        return self.whole_rows(query, USERS)

    def sql(self, query):
        return self.flink.sql(query)

    def rows(self, table=USERS):
        return self.whole_rows(f"SELECT * FROM {table}", table)

    def whole_rows(self, query, table):
        schema = self.ziplake.iceberg(table).schema().as_arrow()
        rows = self.sql(f"SELECT {', '.join(map(encoded, schema))} FROM ({query})")
        return [{field.name: decoded(row[field.name], field.type) for field in schema} for row in rows]

    def shown(self, row):
        return row | {"token": row["token"] and row["token"].bytes}


class TestFlink(Checks):
    @pytest.fixture
    def reader(self, ziplake, url, s3):
        store = "".join(f", '{name}' = '{value}'" for name, value in s3.items())
        with start_flink(ziplake.folder, AWS_BUNDLE) as flink:
            flink.submit(recipe("flink/catalog.sql", url).replace(");", f"{store});", 1))
            flink.submit("SET 'execution.runtime-mode' = 'batch'")
            yield FlinkReader(flink, ziplake)

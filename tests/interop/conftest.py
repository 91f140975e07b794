import pytest

from driver import Ziplake
from engines import Spark, recipe, start_spark
from source import Source


@pytest.fixture(scope="session")
def jvm(tmp_path_factory):
    session = start_spark(tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()


@pytest.fixture
def ziplake(tmp_path):
    return Ziplake(tmp_path)


@pytest.fixture
def spark(jvm, ziplake):
    """Spark on the SQLite catalog."""
    return Spark(jvm, recipe("spark/sqlite.conf", warehouse=ziplake.warehouse))


@pytest.fixture
def source():
    return Source()


@pytest.fixture
def users(ziplake, source):
    """The source, with January to April ingested in a commit each."""
    for month in range(1, 5):
        ziplake.ingest(source.month(month))
    return source

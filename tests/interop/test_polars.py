"""Polars reads the history through `ziplake serve`."""

import polars as pl
import pytest
from pyiceberg.catalog import load_catalog

from driver import LOG, USERS
from engines import recipe
from test_readers import Checks, Reader
from test_types import typed  # noqa: F401


class Polars(Reader):
    def __init__(self, url):
        self.url, self.catalog = url, load_catalog("ziplake", type="rest", uri=f"{url}/iceberg")

    def as_of(self):
        names = {}
        exec(recipe("polars/users_as_of.py", self.url), names)
        return names["rows"].to_dicts()

    def sql(self, query):
        frames = {table: pl.scan_iceberg(self.catalog.load_table(table)) for table in (USERS, LOG)}
        return pl.SQLContext(frames).execute(query).collect().to_arrow().to_pylist()

    def name(self, table):
        return f'"{table}"'

    def shown(self, row):
        return row | {"token": row["token"] and row["token"].bytes}


class TestPolars(Checks):
    @pytest.fixture(params=["plugin", "pyiceberg"])
    def reader(self, request, url, monkeypatch):
        """Polars finds a scan's files with a plug-in of its own, and without that through PyIceberg."""
        monkeypatch.setenv("POLARS_ICEBERG_PLANNER", request.param)
        return Polars(url)

from datetime import UTC, datetime

import polars as pl
from pyiceberg.catalog import load_catalog

catalog = load_catalog("ziplake", type="rest", uri="http://127.0.0.1:8181/iceberg")
users = pl.scan_iceberg(catalog.load_table("shop.users"))
at = datetime(2025, 3, 10, tzinfo=UTC)
rows = users.filter(pl.col("valid_from") <= at, pl.col("valid_to") > at).collect()

"""From Python: 1,000,000 labels joined to two tables, beside pandas and Polars; and a warm `get`.

Each side starts from Parquet files and ends with a frame in memory, in the labels' order. ziplake opens the warehouse
anew for each turn, so that it has cached nothing. The peers read only the columns that they need, from one file for
each history that is already sorted by time, as their joins require.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import generate
from dataset import Dataset, standard, write
from measure import BINARY, TABLE, Options, execute, require, timed
from report import duration, percentile, print_table, print_target

REPEATS = 5
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Features:
    """A table's columns for the labels, which hold its key in `on`."""

    table: str
    data: Dataset
    on: str
    columns: list[str]

    def history(self) -> Path:
        def make(file: Path) -> None:
            write(file, [pq.read_table(self.data.history()).sort_by("valid_from")])

        return self.data.options.cached(f"{self.data.name}-history-by-time.parquet", make)

    def needed(self) -> list[str]:
        return ["id", *self.columns, "valid_from", "valid_to"]


def labels_file(options: Options, users: Dataset, products: Dataset) -> Path:
    count = options.scaled(1_000_000, 2_000)

    def make(file: Path) -> None:
        orders = generate.orders(count, users.keys, len(users.sizes) * generate.BATCH_SPAN).drop_columns("total")
        product = 1 + generate.scatter(np.arange(count), 12, products.keys * 21 // 20)
        write(file, [orders.append_column("product_id", pa.array(product))])

    return options.cached(f"training-{count}-labels.parquet", make)


def with_ziplake(warehouse: Path, labels: Path, tables: list[Features]) -> pa.Table:
    # Here and below, so that the other benchmarks run without the package.
    import ziplake

    on, select = {one.table: one.on for one in tables}, {one.table: one.columns for one in tables}
    lake = ziplake.open(warehouse)
    return lake.join(pq.read_table(labels), list(on), time_column="ordered_at", on=on, select=select).to_arrow()


def with_pandas(labels: Path, tables: list[Features]) -> pd.DataFrame:
    frame = pd.read_parquet(labels).sort_values("ordered_at")
    order = frame.index
    for one in tables:
        versions = pd.read_parquet(one.history(), columns=one.needed()).rename(columns={"id": one.on})
        frame = pd.merge_asof(frame, versions, left_on="ordered_at", right_on="valid_from", by=one.on)
        # This is the latest version that had begun, which a delete may have ended.
        frame[one.columns] = frame[one.columns].where(frame["ordered_at"] < frame["valid_to"])
        frame = frame.drop(columns=["valid_from", "valid_to"])
    return frame.set_axis(order).sort_index()


def with_polars(labels: Path, tables: list[Features]) -> pl.DataFrame:
    frame = pl.scan_parquet(labels).with_row_index().sort("ordered_at")
    for one in tables:
        versions = pl.scan_parquet(one.history()).select(one.needed()).rename({"id": one.on})
        frame = frame.join_asof(
            versions, left_on="ordered_at", right_on="valid_from", by=one.on, check_sortedness=False
        )
        is_valid = pl.col("ordered_at") < pl.col("valid_to")
        frame = frame.with_columns(pl.when(is_valid).then(pl.col(one.columns))).drop("valid_from", "valid_to")
    return frame.sort("index").drop("index").collect()


def race(sides: dict[str, Callable[[], object]], columns: list[str]) -> None:
    ours = pa.table(sides["ziplake"]())
    require(all(ours[name].null_count < len(ours) / 2 for name in columns), "most labels found no version")
    for side in "pandas", "Polars":
        theirs = pa.table(sides[side]()).select(ours.column_names).cast(ours.schema)
        require(theirs.equals(ours), f"{side} gave other rows")

    turns = [[timed(work) for work in sides.values()] for _ in range(REPEATS)]
    seconds = dict(zip(sides, map(median, zip(*turns, strict=True)), strict=True))
    print(f"All sides gave the same {len(ours):,} rows, in the same order. Medians of {REPEATS}.\n")
    print_table(["", "Time"], ([side, duration(taken)] for side, taken in seconds.items()))
    print_target("A training set, pandas / ziplake", seconds["pandas"] / seconds["ziplake"], least=3)
    print_target("A training set, Polars / ziplake", seconds["Polars"] / seconds["ziplake"], least=1)


def warm_gets(warehouse: Path, asks: list[str]) -> None:
    """From an int and a datetime to a dict of all ten columns. Some calls also ask the catalog for news."""
    import ziplake

    lake, seconds = ziplake.open(warehouse), []
    fields = [ask.split("\t") for ask in asks]
    probes = [(int(key), EPOCH + timedelta(microseconds=int(at)), answer) for key, at, answer in fields]
    for key, at, answer in probes * 3:
        start = time.perf_counter()
        row = lake.get(TABLE, key, at)
        seconds.append(time.perf_counter() - start)
        assert row, f"no row for {key} at {at}"
        times = [(row[name] - EPOCH) // timedelta(microseconds=1) for name in ("updated_at", "valid_from", "valid_to")]
        texts = "".join(row[name] for name in ("name", "email", "phone", "city", "tier"))
        require(f"{[row['id'], int(row['balance'] * 100), *times]} {texts}" == answer, f"a wrong row for {key}")

    warm = seconds[-len(probes) :]
    figures = median(warm), percentile(warm, 99), sum(warm) / len(warm)
    print(f"\nThe third pass over {len(warm):,} random keys and times.\n")
    print_table(["", "p50", "p99", "Mean"], [["`get`", *map(duration, figures)]])
    print_target("A warm get from Python, p50 in µs", median(warm) * 1e6, most=20)


def run(options: Options) -> None:
    import ziplake

    users = standard(options)
    products = Dataset(
        options, "products", options.scaled(100_000, 800), [options.scaled(10_000, 20)] * 20, generate.products
    )
    tables = [
        Features(TABLE, users, "user_id", ["city", "tier"]),
        Features("bench.products", products, "product_id", ["price", "stock"]),
    ]
    warehouse, labels = options.folder / "warehouse", labels_file(options, users, products)
    lake = ziplake.open(warehouse)
    for one in tables:
        for file in one.data.load(), *one.data.batches():
            lake.ingest(one.table, file, key="id")
        execute(BINARY, "maintain", one.table, "--warehouse", warehouse)
    del lake

    sides: dict[str, Callable[[], object]] = {
        "ziplake": lambda: with_ziplake(warehouse, labels, tables),
        "pandas": lambda: with_pandas(labels, tables),
        "Polars": lambda: with_polars(labels, tables),
    }
    race(sides, [name for one in tables for name in one.columns])
    warm_gets(warehouse, users.asks(options.scaled(20_000, 500)))

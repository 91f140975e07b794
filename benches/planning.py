"""Planning a query on 10,000 files, and on 2,000 columns, beside PyIceberg's `plan_files`.

Each side starts with empty caches, and is timed from loading the table. ziplake has no call that only plans, so its
time also covers reading the keys from the files that it chose. A query that no file matches shows the plan alone.
"""

import sys
from collections.abc import Iterator
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dataset import write_each
from generate import DAY, NEW_YEAR, USER_COLUMNS, Integers, Shape, events, scatter, users
from measure import ROOT, TABLE, Options, Ziplake, execute, probe, require
from report import duration, print_table, print_target

ROWS_A_FILE = 10
COMMITS = 10
REPEATS = 5


def daily(files: int, shape: Shape) -> Iterator[pa.Table]:
    """Keys that are deleted on the day they came, so that partitions by day give the history one file a day."""
    for days in np.array_split(np.arange(files), COMMITS):
        ids = np.arange(days[0] * ROWS_A_FILE, (days[-1] + 1) * ROWS_A_FILE)
        times = NEW_YEAR + (ids // ROWS_A_FILE - files) * DAY
        yield events(np.tile(ids, 2), np.append(times, times + 1), np.arange(2 * len(ids)) >= len(ids), shape)


def readings(columns: int) -> tuple[Shape, str]:
    names = [f"reading_{number}" for number in range(columns - 2)]

    def shape(ids: Integers, times: Integers) -> pa.Table:
        values = {name: scatter(ids + number, 1, 1_000) for number, name in enumerate(names)}
        return pa.table({"id": ids, **values, "updated_at": users(ids, times)["updated_at"]})

    return shape, ", ".join(["id bigint", *(f"{name} bigint" for name in names), "updated_at timestamptz"])


def build(options: Options, name: str, files: int, shape: Shape, columns: str) -> Ziplake:
    ziplake = Ziplake(options.folder / name)
    ziplake("create", "--key", "id", "--columns", columns)
    ziplake("alter", "--partition", "day")
    ziplake.commit_each(options.cached(f"planning-{name}", lambda folder: write_each(folder, daily(files, shape))))
    made = sum(partition["files"] for partition in ziplake.status()["partitions"])
    require(made == files, f"the history has {made} files, not {files}")
    return ziplake


def race(ziplake: Ziplake, condition: str, keys: list[int]) -> list[float]:
    """The seconds of ziplake in process, of PyIceberg, and of a whole ziplake process. `keys` are those that match."""
    turns = []
    for _ in range(REPEATS):
        ours = probe("query", ziplake.warehouse, condition)
        [theirs] = execute(sys.executable, ROOT / "benches/plan_files.py", ziplake.warehouse, TABLE, condition).records
        process = ziplake("scan", "--all", "--where", condition, "--select", "id")
        turns.append((ours["seconds"], theirs["seconds"], process.seconds))
    # Each of PyIceberg's files holds a match, so ziplake, which found them all in as many files, chose the same.
    held = [pq.ParquetFile(file.removeprefix("file://")).read(["id"])["id"].to_pylist() for file in theirs["files"]]
    found = sorted(row["id"] for row in process.records)
    same = sorted(key for ids in held for key in ids) == found == keys
    require(same and (ours["files"], ours["rows"]) == (len(held), len(keys)), f"the plans differ: {ours}, {theirs}")
    return [median(seconds) for seconds in zip(*turns, strict=True)]


def run(options: Options) -> None:
    files, columns = options.scaled(10_000, 20), options.scaled(2_000, 20)
    tables = {
        f"{files:,} files": (files, build(options, "files", files, users, USER_COLUMNS)),
        f"{columns:,} columns": (100, build(options, "columns", 100, *readings(columns))),
    }
    rows, ratios = [], {}
    for title, (count, ziplake) in tables.items():
        first = count // 2 * ROWS_A_FILE
        end = first + ROWS_A_FILE
        one = race(ziplake, f"id >= {first} AND id < {end}", list(range(first, end)))
        none = race(ziplake, f"id >= {count * ROWS_A_FILE}", [])
        rows += [[title, f"1 of {count:,}", *map(duration, one)], [title, "none", *map(duration, none)]]
        ratios[title] = one[1] / one[0]

    print(f"A condition on the key. Both sides chose the same files. Medians of {REPEATS}.\n")
    print_table(["", "Files chosen", "ziplake, planning and reading", "PyIceberg, planning", "`ziplake scan`"], rows)
    for title, ratio in ratios.items():
        print_target(f"Planning on {title}, PyIceberg / ziplake", ratio, least=5)

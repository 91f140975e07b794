"""A commit and a cold `get` after 100 and after 10,000 commits of 10 events, with inline maintenance.

The commits that age a table are made in one process. Those that are timed are whole processes, each zipped and with
the jobs that it makes due, and the young and the old table take turns at them.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import mean, median

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog

from dataset import write_each
from generate import NEW_YEAR, USER_COLUMNS, events
from measure import TABLE, Options, Ziplake, properties, require
from report import milliseconds, print_table, print_target
from sql import history_of, require_rows

EVENTS_A_COMMIT = 10
YOUNG = 100
TIMED = 50


def stream(updating: float) -> Iterator[pa.Table]:
    random, keys, start = np.random.default_rng(10), 0, NEW_YEAR
    while True:
        updates = int(random.binomial(EVENTS_A_COMMIT, updating)) if keys else 0
        inserted = keys + np.arange(EVENTS_A_COMMIT - updates)
        yield events(np.concatenate([random.choice(keys, updates), inserted]), start + np.arange(EVENTS_A_COMMIT))
        keys, start = keys + len(inserted), start + EVENTS_A_COMMIT


def footprint(warehouse: Path) -> list[str]:
    """Live files, manifests and the size of metadata.json, each as `history + log`."""
    catalog = SqlCatalog("ziplake", uri=f"sqlite:///{warehouse}/catalog.db")
    figures = []
    for table in map(catalog.load_table, (TABLE, f"{TABLE}__changes")):
        snapshot = table.current_snapshot()
        manifests = snapshot.manifests(table.io) if snapshot else []
        files = sum((manifest.added_files_count or 0) + (manifest.existing_files_count or 0) for manifest in manifests)
        figures.append((files, len(manifests), len(table.io.new_input(table.metadata_location)) // 1000))
    return [f"{history} + {log}" for history, log in zip(*figures, strict=True)]


class Aged:
    """A table that has taken `commits` commits, and the files of the next ones."""

    def __init__(self, options: Options, commits: int) -> None:
        def make(folder: Path) -> None:
            folder.mkdir()
            tables = stream(options.updates)
            write_each(folder / "past", islice(tables, commits))
            write_each(folder / "next", islice(tables, TIMED))

        self.commits, self.ziplake = commits, Ziplake(options.folder / f"after-{commits}")
        self.inputs = options.cached(f"commits-{commits}-{options.updates:g}", make)
        self.ziplake("create", "--key", "id", "--columns", USER_COLUMNS, *properties("ziplake.compaction.inline=true"))
        self.rewritten = Counter[str]()
        for report in self.ziplake.commit_each(self.inputs / "past", options.zip_every):
            for job in report["jobs"]:
                self.rewritten[job["table"]] += job["rows"] if job["job"] == "compact" else 0
        self.keys = 1 + max(pq.read_table(self.inputs / "next/00000.parquet")["id"].to_pylist())
        self.footprint = footprint(self.ziplake.warehouse)
        self.commit_seconds, self.get_seconds = list[float](), list[float]()

    def take_turn(self, number: int) -> None:
        self.commit_seconds.append(self.ziplake("ingest", self.inputs / f"next/{number:05}.parquet").seconds)
        key = self.keys * number // TIMED
        get = self.ziplake("get", key)
        require(get.records[0]["id"] == key, f"`get` gave another row for {key}")
        self.get_seconds.append(get.seconds)

    def check(self) -> None:
        history = self.ziplake.warehouse.with_suffix(".parquet")
        self.ziplake("scan", "--all", "--out", history, output="parquet")
        require_rows(history_of(*self.inputs.glob("*/*.parquet")), {"ziplake": [history]})
        self.ziplake("verify")

    def rewrites(self) -> list[float]:
        return [self.rewritten[table] / self.commits / EVENTS_A_COMMIT for table in (TABLE, f"{TABLE}__changes")]

    def cells(self) -> list[str]:
        costs = mean(self.commit_seconds), median(self.commit_seconds), median(self.get_seconds)
        rewrites = " + ".join(f"{times:.1f}" for times in self.rewrites())
        return [f"{self.commits:,}", rewrites, *self.footprint, *map(milliseconds, costs)]


def run(options: Options) -> None:
    young, old = both = Aged(options, YOUNG), Aged(options, options.scaled(10_000, 2 * YOUNG))
    for number in range(TIMED):
        for table in both:
            table.take_turn(number)
    for table in both:
        table.check()

    print(f"{options.updates:.0%} of the events update a random key; one commit in {options.zip_every} was zipped.")
    print(f"The next {TIMED} are timed. Pairs are the history's + the log's.\n")
    header = [
        "Commits",
        "Rewrites a row",
        "Files",
        "Manifests",
        "metadata.json, kB",
        "Mean commit",
        "Median",
        "Cold get",
    ]
    print_table(header, (table.cells() for table in both))
    ages = f"after {old.commits:,} / after {YOUNG}"
    print_target(f"A commit with its jobs, {ages}", mean(old.commit_seconds) / mean(young.commit_seconds), most=1.5)
    print_target(f"A cold get, {ages}", median(old.get_seconds) / median(young.get_seconds), most=1.5)
    print_target("Rewrites of a row by compaction", mean(old.rewrites()), most=6)

"""2,000,000 keys, then 20 batches of 50,000 changes, beside other engines.

ziplake's side is a whole process for each file, with default settings, durable commits and both tables counted.
"""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

from dataset import Dataset, standard
from measure import ROOT, Options, Ziplake, bytes_added, execute, file_sizes
from peers import PEERS
from report import duration, gibibytes, megabytes, print_table, print_target
from sql import history_of, require_rows

# Enough for the median to be that of a warm JVM. Its merges slow down as delete files pile up, so fewer favour it.
SPARK_BATCHES = 10
TITLES = {
    "ziplake": "ziplake",
    "defer": "ziplake --defer",
    "late": "ziplake, a tenth a week late",
    "delta": "delta-rs MERGE",
    "duckdb": "DuckDB, indexed table",
    "spark": f"Spark MERGE, merge on read, {SPARK_BATCHES} batches",
    "floor": "pyarrow: read, sort, write",
}


@dataclass(frozen=True)
class Step:
    seconds: float
    peak_bytes: int | None
    written_bytes: int | None


@dataclass(frozen=True)
class Result:
    loads: list[Step]
    batches: list[Step]
    maintenance_seconds: float | None = None

    @property
    def load_seconds(self) -> float:
        return median(step.seconds for step in self.loads)

    @property
    def batch_seconds(self) -> float:
        return median(step.seconds for step in self.batches)

    @property
    def batch_bytes(self) -> float:
        return mean(step.written_bytes or 0 for step in self.batches)

    def cells(self) -> list[str]:
        peak = max(step.peak_bytes or 0 for step in self.loads + self.batches)
        return [
            *map(duration, (self.load_seconds, self.batch_seconds, max(step.seconds for step in self.batches))),
            megabytes(self.batch_bytes) if self.batch_bytes else "",
            gibibytes(peak) if peak else "",
            duration(self.maintenance_seconds) if self.maintenance_seconds else "",
        ]


def run_side(name: str, folder: Path, history: Path, load: Path, batches: list[Path]) -> Result:
    """With any batches, the final history goes to `history`."""
    # What the side before left unwritten is not this one's to pay for.
    os.sync()
    if name in PEERS:
        run = execute(sys.executable, ROOT / "benches/peers.py", name, folder, history, load, *batches)
        steps = [Step(*json.loads(line)) for line in run.stdout.splitlines()]
        return Result(steps[:1], steps[1:])
    ziplake, steps = Ziplake(folder), []
    for file in (load, *batches):
        before = file_sizes(folder)
        run = ziplake("ingest", file, "--key", "id", *(["--defer"] if name == "defer" and steps else []))
        steps.append(Step(run.seconds, run.peak_bytes, bytes_added(folder, before)))
    if not batches:
        return Result(steps, [])
    maintenance = ziplake("maintain")
    ziplake("scan", "--all", "--out", history, output="parquet")
    return Result(steps[:1], steps[1:], maintenance.seconds)


def print_ratios(results: dict[str, Result]) -> None:
    ours = results["ziplake"]
    for name, title, least in ("delta", "delta-rs", 10), ("spark", "Spark", 20), ("duckdb", "DuckDB", 2):
        if peer := results.get(name):
            same = Result(ours.loads, ours.batches[: len(peer.batches)])
            print_target(f"A batch, {title} / ziplake", peer.batch_seconds / same.batch_seconds, least=least)
            if name == "spark":
                print_target("Bytes written a batch, ziplake / Spark", same.batch_bytes / peer.batch_bytes, most=2)
    if (defer := results.get("defer")) and (floor := results.get("floor")):
        print_target("A deferred batch / pyarrow's floor", defer.batch_seconds / floor.batch_seconds, most=1.5)
    if late := results.get("late"):
        print_target("A batch with late events / one in order", late.batch_seconds / ours.batch_seconds, most=2)
    if delta := results.get("delta"):
        print_target("The load, delta-rs / ziplake", delta.load_seconds / ours.load_seconds, least=1)


def compare(data: Dataset, beside: list[str]) -> None:
    results, histories, load = {}, {}, data.load()
    shutil.rmtree(data.place(), ignore_errors=True)
    for name in dict.fromkeys(["ziplake", *beside]):
        folder = data.place() if name == "ziplake" else data.options.folder / name
        history = data.options.folder / f"{name}-history.parquet"
        batches = data.late_batches() if name == "late" else data.batches()
        batches = batches[:SPARK_BATCHES] if name == "spark" else batches
        results[name] = run_side(name, folder, history, load, batches)
        for _ in range(2 if name in ("ziplake", "delta") else 0):
            again = data.options.folder / "again"
            results[name].loads.extend(run_side(name, again, history, load, []).loads)
            shutil.rmtree(again)
        if name == "spark":
            require_rows(history_of(load, *batches), {"Spark": [history]})
        elif name != "floor":
            histories[TITLES[name]] = [history]
        if name in PEERS:
            shutil.rmtree(folder)
    versions = require_rows(data.rows(), histories)

    print(f"{data.keys:,} keys, {len(data.sizes)} batches of {data.sizes[0]:,}, ending with {versions:,} versions.")
    print("Every side's history was checked. The loads of ziplake and delta-rs are medians of three.\n")
    header = ["Load", "Median batch", "Slowest", "Written a batch", "Peak memory", "Then `maintain`"]
    print_table(["", *header], ([TITLES[name], *result.cells()] for name, result in results.items()))
    print_ratios(results)


def run(options: Options) -> None:
    compare(standard(options), options.beside)

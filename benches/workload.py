"""2,000,000 keys, then 20 batches of 50,000 changes, beside other engines.

ziplake's side is a whole process for each file, with default settings, durable commits and both tables counted.
"""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

import pyarrow as pa
import pyarrow.parquet as pq

import generate
from measure import (
    ROOT,
    Options,
    Ziplake,
    bytes_added,
    execute,
    file_sizes,
    megabytes,
    print_table,
    print_target,
    require,
)
from peers import PEERS, VERSION, connect, new_versions

TITLES = {
    "ziplake": "ziplake",
    "defer": "ziplake --defer",
    "late": "ziplake, a tenth a week late",
    "delta": "delta-rs MERGE",
    "duckdb": "DuckDB, indexed table",
    "spark": "Spark MERGE, merge on read",
    "floor": "pyarrow: read, sort, write",
}


@dataclass(frozen=True)
class Step:
    seconds: float
    peak_bytes: int | None
    written_bytes: int | None


def peak_gib(steps: list[Step]) -> float:
    return max(step.peak_bytes or 0 for step in steps) / 2**30


@dataclass(frozen=True)
class Result:
    load: Step
    batches: list[Step]
    maintenance_seconds: float | None = None

    @property
    def batch_seconds(self) -> float:
        return median(step.seconds for step in self.batches)

    @property
    def batch_bytes(self) -> float:
        return mean(step.written_bytes or 0 for step in self.batches)

    def cells(self) -> list[str]:
        peak = peak_gib([self.load, *self.batches])
        times = self.load.seconds, self.batch_seconds, max(step.seconds for step in self.batches)
        return [
            *(f"{seconds:.3f} s" for seconds in times),
            megabytes(self.batch_bytes) if self.batch_bytes else "",
            f"{peak:.2f} GiB" if peak else "",
            f"{self.maintenance_seconds:.2f} s" if self.maintenance_seconds else "",
        ]


def save(folder: Path, name: str, tables: list[pa.Table]) -> list[Path]:
    files = [folder / f"{name}-{number:02}.parquet" for number in range(len(tables))]
    for file, table in zip(files, tables, strict=True):
        pq.write_table(table, file, compression="zstd", row_group_size=2**17)
    return files


def fingerprint(files: list[Path], query: str) -> list[tuple[int, int]]:
    """The count of the versions that `query` finds in `given`, and a hash of them in any order."""
    with connect() as db:
        db.read_parquet([str(file) for file in files]).create_view("given")
        return db.sql(f"SELECT count(*), sum(hash({VERSION})) FROM ({query})").fetchall()


def run_ziplake(folder: Path, history: Path, files: list[Path], *, defer: bool) -> Result:
    ziplake, steps = Ziplake(folder), list[Step]()
    for file in files:
        before = file_sizes(folder)
        run = ziplake("ingest", file, "--key", "id", *(["--defer"] if defer and steps else []))
        steps.append(Step(run.seconds, run.peak_bytes, bytes_added(folder, before)))
    maintenance = ziplake("maintain")
    ziplake("scan", "--all", "--out", history, output="parquet")
    return Result(steps[0], steps[1:], maintenance.seconds)


def run_peer(name: str, folder: Path, history: Path, files: list[Path]) -> Result:
    run = execute(sys.executable, ROOT / "benches/peers.py", name, folder, history, *files)
    load, *batches = (Step(*json.loads(line)) for line in run.stdout.splitlines())
    return Result(load, batches)


def print_ratios(results: dict[str, Result]) -> None:
    ours = results["ziplake"]
    for name, least in {"delta": 6, "spark": 20, "duckdb": 1.5}.items():
        if peer := results.get(name):
            print_target(f"A batch, {TITLES[name]} / ziplake", peer.batch_seconds / ours.batch_seconds, least=least)
    if (defer := results.get("defer")) and (floor := results.get("floor")):
        print_target("A deferred batch / the floor", defer.batch_seconds / floor.batch_seconds, most=1.5)
    if late := results.get("late"):
        print_target("A batch with late events / one in order", late.batch_seconds / ours.batch_seconds, most=2)
    if delta := results.get("delta"):
        print_target("The load, delta-rs / ziplake", delta.load.seconds / ours.load.seconds, least=1)
    if spark := results.get("spark"):
        print_target("Bytes written a batch, ziplake / Spark", ours.batch_bytes / spark.batch_bytes, most=2)
    print_target("Peak memory of the load, GiB", peak_gib([ours.load]), most=1)
    print_target("Peak memory of a batch, GiB", peak_gib(ours.batches), most=1)


def run(options: Options) -> None:
    keys, size = options.scaled(2_000_000, 800), options.scaled(50_000, 20)
    batches = list(generate.batches(keys, 20, size))
    load = save(options.folder, "load", [generate.load(keys)])
    in_order = load + save(options.folder, "batch", batches)
    late = load + save(options.folder, "late", list(generate.delayed(batches)))
    expected = fingerprint(in_order, new_versions("given"))

    results = {}
    for name in dict.fromkeys(["ziplake", *options.beside]):
        folder, history = options.folder / name, options.folder / f"{name}-history.parquet"
        if name in PEERS:
            results[name] = run_peer(name, folder, history, in_order)
        else:
            results[name] = run_ziplake(folder, history, late if name == "late" else in_order, defer=name == "defer")
        if name != "floor":
            require(fingerprint([history], "FROM given") == expected, f"{TITLES[name]} ended with other rows")
        shutil.rmtree(folder)

    print(f"{keys:,} keys, 20 batches of {size:,}. Every history ended with the same {expected[0][0]:,} versions.\n")
    header = ["Load", "Median batch", "Slowest", "Written a batch", "Peak memory", "Then `maintain`"]
    print_table(["", *header], ([TITLES[name], *result.cells()] for name, result in results.items()))
    print_ratios(results)

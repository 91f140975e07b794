"""A point lookup in 500 files whose key ranges all overlap, with sidecars and with `--no-index`."""

import json
from statistics import median

import numpy as np

from generate import events, this_month
from measure import Options, Run, Ziplake, properties, require
from report import megabytes, milliseconds, print_table, print_target

ROWS_A_FILE = 4_000
LOOKUPS = 40
NO_SUCH_ROW = 3


def seconds(runs: list[Run]) -> float:
    return median(run.seconds for run in runs)


def row(title: str, runs: list[Run]) -> list[str]:
    costs = [json.loads(line) for run in runs for line in run.stderr.splitlines() if line.startswith("{")]
    files, size = (median(cost[figure] for cost in costs) for figure in ("files_read", "bytes_read"))
    return [title, milliseconds(seconds(runs)), f"{files:g}", megabytes(size)]


def build(options: Options, ziplake: Ziplake) -> list[int]:
    """Fills the table, and gives its keys in a random order."""
    files, start, random = options.scaled(500, 10), this_month(), np.random.default_rng(500)
    keys = random.permutation(files * ROWS_A_FILE)
    for number, ids in enumerate(np.split(keys, files)):
        ziplake.ingest(events(ids, np.full(len(ids), start + number)), *properties("ziplake.compaction.trigger=off"))
        if number % 25 == 0:
            ziplake("maintain")
    ziplake("maintain")
    [partition] = ziplake.status()["partitions"]
    require(partition["files"] == partition["indexed_files"] == files, f"expected {files} indexed files: {partition}")
    return [int(key) for key in random.permutation(keys)]


def run(options: Options) -> None:
    ziplake = Ziplake(options.folder / "warehouse")
    keys, indexed, plain, absent = build(options, ziplake), [], [], []
    for key in keys[:LOOKUPS]:
        indexed.append(ziplake("get", key, "--explain"))
        plain.append(ziplake("get", key, "--explain", "--no-index"))
        require(indexed[-1].records == plain[-1].records and plain[-1].records[0]["id"] == key, f"wrong row for {key}")
        # The files' bounds rule this key out, so it costs only the start-up and the plan.
        absent.append(ziplake("get", len(keys), "--explain", exit_code=NO_SUCH_ROW))

    print(f"{len(keys) // ROWS_A_FILE} files of {ROWS_A_FILE:,} rows.")
    print(f"Medians of {LOOKUPS} random keys, each in a new process.\n")
    titled = {"`get`": indexed, "`get --no-index`": plain, "`get`, a key beyond every file": absent}
    print_table(["", "Whole process", "Data files read", "Bytes read"], (row(*pair) for pair in titled.items()))
    print(f"The whole process is {seconds(plain) / seconds(indexed):.1f} times as fast.\n")
    if (alone := seconds(indexed) - seconds(absent)) > 0:
        print_target("Speed-up less the start-up and the plan", (seconds(plain) - seconds(absent)) / alone, least=10)

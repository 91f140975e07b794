"""A point lookup in 500 files whose key ranges all overlap, with sidecars and with `--no-index`."""

import json
from statistics import median

import numpy as np

from generate import events, this_month
from measure import Options, Run, Ziplake, megabytes, milliseconds, print_table, print_target, properties, require

ROWS_A_FILE = 4_000
LOOKUPS = 40


def explained(runs: list[Run], figure: str) -> float:
    return float(median(json.loads(run.stderr.splitlines()[-1])[figure] for run in runs))


def run(options: Options) -> None:
    files, start = options.scaled(500, 10), this_month()
    random, ziplake = np.random.default_rng(500), Ziplake(options.folder / "warehouse")
    keys = random.permutation(files * ROWS_A_FILE)
    for number, ids in enumerate(np.split(keys, files)):
        ziplake.ingest(events(ids, np.full(len(ids), start + number)), *properties("ziplake.compaction.trigger=off"))
        if number % 25 == 0:
            ziplake("maintain")
    ziplake("maintain")
    [partition] = ziplake.status()["partitions"]
    require(partition["files"] == partition["indexed_files"] == files, f"expected {files} indexed files: {partition}")

    indexed, plain = [], []
    for key in random.choice(keys, LOOKUPS):
        indexed.append(ziplake("get", key, "--explain"))
        plain.append(ziplake("get", key, "--explain", "--no-index"))
        require(indexed[-1].records == plain[-1].records and plain[-1].records[0]["id"] == key, f"wrong row for {key}")

    def process(runs: list[Run]) -> float:
        return median(run.seconds for run in runs)

    def cells(runs: list[Run]) -> list[str]:
        times = map(milliseconds, (process(runs), explained(runs, "seconds")))
        return [*times, f"{explained(runs, 'files_read'):g}", megabytes(explained(runs, "bytes_read"))]

    print(f"{files} files of {ROWS_A_FILE:,} rows. Medians of {LOOKUPS} random keys, each in a new process.\n")
    header = ["", "Whole process", "The lookup alone", "Data files read", "Bytes read"]
    print_table(header, [["`get`", *cells(indexed)], ["`get --no-index`", *cells(plain)]])
    print_target("Speed-up of the whole process", process(plain) / process(indexed), least=10)
    print_target("Speed-up of the lookup alone", explained(plain, "seconds") / explained(indexed, "seconds"), least=10)

"""Compacting 500 files of 4,000 rows whose keys all overlap: ziplake sorts them, and delta-rs does not."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, WriterProperties, write_deltalake

from dataset import write_each
from generate import NEW_YEAR, USER_COLUMNS, events
from measure import TABLE, Options, Ziplake, properties, require, restored, timed
from report import duration, gibibytes, print_table, print_target
from sql import connect, first_versions, history_of, require_rows

ROWS_A_FILE = 4_000
REPEATS = 3
TARGET_BYTES = 128 << 20
ZSTD = WriterProperties(compression="ZSTD", compression_level=1)


def overlapping(files: int) -> Iterator[pa.Table]:
    keys = np.random.default_rng(500).permutation(files * ROWS_A_FILE)
    for number, ids in enumerate(np.split(keys, files)):
        yield events(np.sort(ids), np.full(len(ids), NEW_YEAR + number))


def write_delta(folder: Path, files: list[Path]) -> None:
    with connect() as db:
        for file in files:
            db.read_parquet(str(file)).create_view("events")
            rows = db.sql(first_versions(file)).to_arrow_table()
            write_deltalake(folder, rows, mode="append", writer_properties=ZSTD)


def compact_ours(ziplake: Ziplake, files: list[Path]) -> tuple[float, float, int]:
    """The seconds of the history's compaction, and the seconds and peak memory of the whole process."""
    data = ziplake.warehouse / TABLE.replace(".", "/") / "data"
    with restored(ziplake.warehouse):
        before = set(data.rglob("*.parquet"))
        run = ziplake("maintain", "--force")
        jobs = [job for job in run.records if job["job"] == "compact" and job["table"] == TABLE]
        require(sum(job["files_in"] for job in jobs) == len(files), f"not every file was compacted once: {jobs}")
        written = sorted(set(data.rglob("*.parquet")) - before)
        require_rows(history_of(*files), {"ziplake": written})
        for file in written:
            ids = pq.ParquetFile(file).read(["id"])["id"].to_numpy()
            require(bool(np.all(ids[:-1] < ids[1:])), f"{file} is not sorted")
    return sum(job["seconds"] for job in jobs), run.seconds, run.peak_bytes


def compact_delta(original: Path, folder: Path, files: list[Path]) -> float:
    table = DeltaTable(shutil.copytree(original, folder))
    os.sync()
    seconds = timed(lambda: table.optimize.compact(target_size=TARGET_BYTES, writer_properties=ZSTD))
    written = [Path(file) for file in table.file_uris()]
    require(len(written) <= 1 + len(files) // 100, f"delta-rs left {len(written)} files")
    require_rows(history_of(*files), {"delta-rs": written})
    shutil.rmtree(folder)
    return seconds


def run(options: Options) -> None:
    count, ziplake = options.scaled(500, 10), Ziplake(options.folder / "warehouse")
    inputs = options.cached("overlapping", lambda folder: write_each(folder, overlapping(count)))
    files = sorted(inputs.iterdir())
    delta = options.cached("overlapping-delta", lambda folder: write_delta(folder, files))
    # Old snapshots would otherwise be expired within the measured process.
    settings = properties("ziplake.compaction.trigger=off", "gc.enabled=false")
    ziplake("create", "--key", "id", "--columns", USER_COLUMNS, *settings)
    ziplake.commit_each(inputs)

    turns = [
        (*compact_ours(ziplake, files), compact_delta(delta, options.folder / "delta", files)) for _ in range(REPEATS)
    ]
    ours, process, peak, theirs = map(median, zip(*turns, strict=True))

    print(f"{count} files of {ROWS_A_FILE:,} rows. Both sides kept every row. Medians of {REPEATS}.\n")
    rows = [
        ["ziplake, the history's compaction, sorted", duration(ours), ""],
        ["delta-rs, unsorted", duration(theirs), ""],
        ["`ziplake maintain --force`: also the log, and the sidecars", duration(process), gibibytes(peak)],
    ]
    print_table(["", "Time", "Peak memory"], rows)
    print_target("Compaction, delta-rs / ziplake", theirs / ours, least=2)

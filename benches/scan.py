"""The whole table as of one time, to a Parquet file, beside DuckDB over the same rows in Parquet."""

from pathlib import Path
from statistics import median

import pyarrow.parquet as pq

from dataset import standard
from measure import Options, Run, Ziplake, require, timed
from report import duration, megabytes, print_table, print_target
from sql import as_of, connect, quoted, require_rows

# Halfway through the batches.
AT = "2025-02-10T00:00:00Z"


def export(ziplake: Ziplake, words: list[object], out: Path) -> Run:
    return ziplake(str(words[0]), *words[1:], "--out", out, output="parquet")


def race(title: str, options: Options, words: list[object], query: str, *, expected: str, repeats: int) -> None:
    """A whole ziplake process and a warm DuckDB take turns at writing the same rows, in zstd at level 1."""
    ziplake = standard(options).table()
    files = {"ziplake": options.folder / "ziplake.parquet", "DuckDB": options.folder / "duckdb.parquet"}
    copy = f"COPY ({query}) TO {quoted(files['DuckDB'])} (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1)"
    with connect() as db:
        db.execute("SET preserve_insertion_order = false")
        turns = [
            (export(ziplake, words, files["ziplake"]).seconds, timed(lambda: db.execute(copy))) for _ in range(repeats)
        ]
    ours, theirs = map(median, zip(*turns, strict=True))
    rows = require_rows(expected, {side: [file] for side, file in files.items()})
    codec = pq.read_metadata(files["ziplake"]).row_group(0).column(1).compression
    require(codec == "ZSTD", f"ziplake wrote {codec}, and DuckDB ZSTD")

    print(f"Both sides wrote the same {rows:,} rows. Medians of {repeats}.\n")
    sides = zip(files.items(), (ours, theirs), strict=True)
    print_table(
        ["", "Time", "Output"], ([side, duration(s), megabytes(out.stat().st_size)] for (side, out), s in sides)
    )
    print_target(f"{title}, DuckDB / ziplake", theirs / ours, least=1)


def run(options: Options) -> None:
    query = as_of(standard(options).history(), AT)
    race("An as-of scan", options, ["scan", "--at", AT], query, expected=query, repeats=5)

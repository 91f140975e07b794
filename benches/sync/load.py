"""The first load of 2,000,000 rows from PostgreSQL, beside a COPY that is thrown away."""

import os
from statistics import median

from measure import Options, execute, require
from report import duration, gibibytes, print_table, print_target

from . import postgres, users
from .warehouse import Synced, Warehouse

TURNS = 3


def copy_seconds(source: postgres.Postgres, form: str, rows: int) -> float:
    """psql sends this as COPY TO STDOUT."""
    run = execute(*source.psql, "--command", rf"\copy users TO '{os.devnull}' (FORMAT {form})")
    require(run.stdout == f"COPY {rows}\n", f"psql did not copy {rows} rows: {run.stdout}")
    return run.seconds


def load(warehouse: Warehouse, rows: int) -> Synced:
    synced = warehouse.sync_once(rows)
    # So that the next turn makes its slot and its publication too.
    execute(*warehouse.sync_command("--detach"))
    return synced


def run(options: Options) -> None:
    binaries, texts, loads = [], [], []
    with postgres.running() as source:
        keys = users.create_standard(source, options)
        for turn in range(TURNS):
            binaries.append(copy_seconds(source, "binary", keys))
            texts.append(copy_seconds(source, "text", keys))
            loads.append(load(Warehouse(options.folder / f"turn-{turn}", source), keys))
        print(f"{keys:,} rows from {source.title}. Times are medians of {TURNS}, and each load was checked.\n")

    binary, committed = median(binaries), median(synced.committed_seconds for synced in loads)
    whole, peak = median(synced.process.seconds for synced in loads), max(synced.process.peak_bytes for synced in loads)
    sides = [
        ("`sync --once`, until committed", committed, ""),
        ("`sync --once`, the whole process with its zip", whole, gibibytes(peak)),
        ("psql, COPY in binary, as ziplake asks for it", binary, ""),
        ("psql, COPY as text", median(texts), ""),
    ]
    rows = ([title, duration(seconds), f"{keys / seconds:,.0f}", memory] for title, seconds, memory in sides)
    print_table(["", "Time", "Rows a second", "Peak memory"], rows)
    print_target("The load until committed / a binary COPY", committed / binary, most=3)
    print_target("The load with its zip / a binary COPY", whole / binary, most=3)

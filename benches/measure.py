"""Running a process under measurement, and printing figures."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parents[1]
BINARY = Path(os.environ.get("ZIPLAKE", ROOT / "target/release/ziplake")).resolve()
TABLE = "bench.users"
Json = dict[str, Any]


@dataclass(frozen=True)
class Options:
    folder: Path
    scale: float
    beside: list[str]
    updates: float
    zip_every: int

    def scaled(self, size: int, least: int) -> int:
        return max(least, round(size * self.scale))


@dataclass(frozen=True)
class Run:
    stdout: str
    stderr: str
    seconds: float
    peak_bytes: int

    @property
    def records(self) -> list[Json]:
        return [json.loads(line) for line in self.stdout.splitlines()]


@cache
def launcher() -> subprocess.Popen[str]:
    command = [sys.executable, str(ROOT / "benches/launcher.py")]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ZIPLAKE_")}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)


def execute(*command: object, exit_code: int = 0) -> Run:
    process = launcher()
    assert process.stdin and process.stdout
    print(json.dumps([str(word) for word in command]), file=process.stdin, flush=True)
    status, *result = json.loads(process.stdout.readline())
    run = Run(*result)
    require(os.waitstatus_to_exitcode(status) == exit_code, f"{' '.join(map(str, command))} failed:\n{run.stderr}")
    return run


class Ziplake:
    """One table in a warehouse of its own. Each call is a whole process."""

    def __init__(self, warehouse: Path) -> None:
        self.warehouse = warehouse

    def __call__(self, verb: str, *words: object, output: str = "json", exit_code: int = 0) -> Run:
        return execute(BINARY, verb, TABLE, *words, "--warehouse", self.warehouse, "-o", output, exit_code=exit_code)

    def ingest(self, rows: pa.Table, *words: object) -> Run:
        file = self.warehouse.with_suffix(".parquet")
        pq.write_table(rows, file, compression="zstd")
        return self("ingest", file, "--key", "id", *words)

    def status(self) -> Json:
        return self("status").records[0]

    def total(self, figure: str) -> int:
        """Sums a figure of `status` over the partitions of the history and the log."""
        status = self.status()
        return sum(part[figure] for part in status["partitions"] + status["log_partitions"])


def properties(*pairs: str) -> list[str]:
    return [word for pair in pairs for word in ("--set", pair)]


def file_sizes(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def bytes_added(folder: Path, before: dict[Path, int]) -> int:
    return sum(size for path, size in file_sizes(folder).items() if path not in before)


def require(holds: bool, fault: str) -> None:
    """A figure for a wrong answer is worthless, so a fault ends the run."""
    if not holds:
        sys.exit(fault)


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.2f} MB"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), ["---"] * len(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")
    print(flush=True)


def print_target(what: str, value: float, *, least: float | None = None, most: float | None = None) -> None:
    met = (least is None or value >= least) and (most is None or value <= most)
    bound = f"at most {most:g}" if most is not None else f"at least {least:g}"
    print(f"- {what}: {value:.2f} (target: {bound}; {'met' if met else 'MISSED'})")

"""Running a process under measurement, and the folders that a benchmark works in."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parents[1]
BINARY = Path(os.environ.get("ZIPLAKE", ROOT / "target/release/ziplake")).resolve()
PROBE = Path(os.environ.get("ZIPLAKE_PROBE", ROOT / "target/release/ziplake-probe")).resolve()
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("ZIPLAKE_")}
TABLE = "bench.users"
Json = dict[str, Any]


class Fault(Exception):
    """A figure for a wrong answer is worthless, so this ends a benchmark."""


@dataclass(frozen=True)
class Options:
    """`folder` lasts for one benchmark, `shared` for one run, and `inputs` from run to run."""

    folder: Path
    shared: Path
    inputs: Path
    scale: float
    beside: list[str]
    updates: float
    zip_every: int

    def scaled(self, size: int, least: int) -> int:
        return max(least, round(size * self.scale))

    def cached(self, name: str, make: Callable[[Path], object]) -> Path:
        """An input, as a file or a folder. It gets its name only once `make` has written all of it."""
        path, partial = self.inputs / name, self.folder / f"partial-{name}"
        if not path.exists():
            make(partial)
            partial.rename(path)
            os.sync()
        return path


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
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT)


def execute(*command: object, exit_code: int = 0) -> Run:
    process = launcher()
    assert process.stdin and process.stdout
    print(json.dumps([str(word) for word in command]), file=process.stdin, flush=True)
    status, *result = json.loads(process.stdout.readline())
    run = Run(*result)
    require(os.waitstatus_to_exitcode(status) == exit_code, f"{' '.join(map(str, command))} failed:\n{run.stderr}")
    return run


def probe(*words: object) -> Json:
    return execute(PROBE, *words).records[0]


def from_proc(pid: int, file: str, name: str) -> int:
    return int(re.findall(rf"^{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.M)[0])


def peak_bytes(pid: int) -> int:
    return from_proc(pid, "status", "VmHWM") * 1024


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Ziplake:
    """One table in a warehouse of its own. Each call is a whole process, with these environment `variables`.

    With a `url`, the tables are there, and the folder `warehouse` only names the inputs beside it.
    """

    def __init__(self, warehouse: Path, url: str | None = None, **variables: str) -> None:
        self.warehouse, self.location, self.variables = warehouse, url or str(warehouse), variables

    def __call__(self, verb: str, *words: object, output: str = "json", exit_code: int = 0) -> Run:
        env = ["/usr/bin/env", *(f"{name}={value}" for name, value in self.variables.items())] if self.variables else []
        command = [*env, BINARY, verb, TABLE, *words, "--warehouse", self.location, "-o", output]
        return execute(*command, exit_code=exit_code)

    def ingest(self, rows: pa.Table, *words: object) -> Run:
        file = self.warehouse.with_suffix(".parquet")
        pq.write_table(rows, file, compression="zstd")
        return self("ingest", file, "--key", "id", *words)

    def commit_each(self, folder: Path, zip_every: int = 1) -> list[Json]:
        """Ingests each file of a folder as a commit of its own, all in one process, and gives their reports."""
        reports: list[Json] = probe("commit", self.warehouse, folder, zip_every)["reports"]
        warnings = [warning for report in reports for warning in report["warnings"]]
        require(not warnings, f"the commits gave warnings: {warnings[:3]}")
        return reports

    def status(self) -> Json:
        return self("status").records[0]

    def total(self, figure: str) -> int:
        """Sums a figure of `status` over the partitions of the history and the log."""
        status = self.status()
        return sum(part[figure] for part in status["partitions"] + status["log_partitions"])


def properties(*pairs: str) -> list[str]:
    return [word for pair in pairs for word in ("--set", pair)]


@contextmanager
def restored(folder: Path) -> Iterator[None]:
    """Undoes what is done to a folder. A copy will not do in its place, as Iceberg's paths are absolute."""
    copy = shutil.copytree(folder, folder.with_suffix(".copy"))
    os.sync()
    try:
        yield
    finally:
        shutil.rmtree(folder)
        copy.rename(folder)


def file_sizes(folder: Path) -> dict[Path, int]:
    """A running process may delete files meanwhile."""
    sizes = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):
                sizes[path] = path.stat().st_size
    return sizes


def bytes_added(folder: Path, before: dict[Path, int]) -> int:
    return sum(size for path, size in file_sizes(folder).items() if path not in before)


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise Fault(fault)

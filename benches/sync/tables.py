"""One `ziplake sync` that loads 500 tables from PostgreSQL, and then follows them while 20 are busy.

Its memory and processor time come from Linux's /proc.
"""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from limits import MIB
from measure import ENVIRONMENT, Options, peak_bytes, processor_seconds, require
from report import duration, print_table, print_target

from . import postgres, users
from .warehouse import Warehouse

ROWS = 1000
RATE = 1000
PATIENCE = 600
REST = 5


@dataclass(frozen=True)
class Reading:
    """What a process has taken since its start."""

    seconds: float
    processor_seconds: float
    peak_bytes: int

    def cells(self, since: "Reading") -> list[str]:
        seconds, used = self.seconds - since.seconds, self.processor_seconds - since.processor_seconds
        return [duration(seconds), duration(used), f"{used / seconds:.0%}", f"{self.peak_bytes / MIB:.0f} MiB"]


@dataclass(frozen=True)
class Follower:
    warehouse: Warehouse
    process: subprocess.Popen[bytes]
    start: float

    def once_holding(self, tables: list[str], records: int) -> Reading:
        """Waits until these Iceberg tables have so many rows together."""
        deadline = time.monotonic() + PATIENCE
        while (found := self.warehouse.records(*tables)) < records:
            require(self.process.poll() is None, "ziplake sync has ended")
            require(time.monotonic() < deadline, f"only {found} of {records} rows came in time")
            time.sleep(0.1)
        return self.reading()

    def reading(self) -> Reading:
        pid = self.process.pid
        return Reading(time.perf_counter() - self.start, processor_seconds(pid), peak_bytes(pid))

    def pointers_at_rest(self, tables: list[str]) -> dict[str, str]:
        """Once none has moved for a while. The load's last jobs, such as its statistics, come after its zips."""
        deadline, earlier = time.monotonic() + PATIENCE, self.warehouse.pointers()
        while True:
            time.sleep(REST)
            later = self.warehouse.pointers()
            if all(earlier[table] == later[table] for table in tables):
                return later
            require(time.monotonic() < deadline, "the tables did not come to rest after their load")
            earlier = later


@contextmanager
def following(warehouse: Warehouse) -> Iterator[Follower]:
    start = time.perf_counter()
    with subprocess.Popen(warehouse.sync_command(), env={**ENVIRONMENT, "ZIPLAKE_LOG": "warn"}) as process:
        try:
            yield Follower(warehouse, process, start)
        finally:
            process.terminate()


def run(options: Options) -> None:
    tables = [f"users_{number}" for number in range(options.scaled(500, 10))]
    logs, busy, seconds = [f"{table}__changes" for table in tables], options.scaled(20, 2), options.scaled(60, 3)
    update = rf"""\set table random(0, {busy - 1})
        \set id random(1, {ROWS})
        UPDATE users_:table SET {users.CHANGED} WHERE id = :id;
    """
    with postgres.running() as source:
        users.create(source, tables, ROWS)
        warehouse, loaded = Warehouse(options.folder / "warehouse", source), ROWS * len(tables)
        with following(warehouse) as follower:
            committed, zipped = follower.once_holding(logs, loaded), follower.once_holding(tables, loaded)
            before, rested = follower.pointers_at_rest(tables + logs), follower.reading()
            rate = source.pgbench(update, RATE, seconds)
            followed = follower.once_holding(logs, loaded + RATE * seconds)
        after = warehouse.pointers()
        for table in tables:
            warehouse.require_equal(table)
        print(f"{len(tables)} tables of {ROWS:,} rows, from {source.title}. Each was checked.")
    print(f"Then {rate:,.0f} updates a second over {busy} of them, each a transaction.\n")

    start = Reading(0, 0, 0)
    rows = [
        ["The first load, until committed", *committed.cells(since=start)],
        ["The first load, until zipped", *zipped.cells(since=start)],
        ["The updates, until committed", *followed.cells(since=rested)],
    ]
    print_table(["", "Time", "Processor time", "Of a core", "Peak memory so far"], rows)
    moved = sum(before[name] != after[name] for name in tables[busy:] + logs[busy:])
    print_target("Peak MiB of the process", followed.peak_bytes / MIB, most=512)
    print_target("Metadata pointers of idle tables that moved", moved, most=0)

"""The warehouse that a source is synced into, watched from outside through its catalog."""

import json
import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from measure import BINARY, Run, execute, require

from .postgres import Postgres

NAMESPACE = "bench"
SLOT = PUBLICATION = "bench"
POLL = 0.01


@dataclass(frozen=True)
class Synced:
    """A whole `sync --once`, and the time from its start until the log had every event, which lookups read."""

    process: Run
    committed_seconds: float


class Warehouse:
    def __init__(self, folder: Path, source: Postgres) -> None:
        self.folder, self.source = folder, source
        self.counted: dict[str, int] = {}

    def sync_command(self, *flags: str) -> list[str]:
        names = ["--into", NAMESPACE, "--slot", SLOT, "--publication", PUBLICATION]
        return [str(BINARY), "sync", self.source.url, *names, "--warehouse", str(self.folder), *flags]

    def sync_once(self, events: int) -> Synced:
        """For a source with the one table `users`, which must have just so many new events."""
        goal = self.records("users__changes") + events
        # What the side before left unwritten is not this one's to pay for.
        os.sync()
        with ThreadPoolExecutor() as pool:
            start = time.perf_counter()
            process = pool.submit(execute, *self.sync_command("--once"))
            while not process.done() and self.records("users__changes") < goal:
                time.sleep(POLL)
            committed = time.perf_counter() - start
        synced = Synced(process.result(), committed)
        logged = self.records("users__changes")
        require(logged == goal, f"the log has {logged} events, not {goal}")
        self.require_equal("users")
        return synced

    def pointers(self) -> dict[str, str]:
        """The metadata file of each Iceberg table, by its name in the namespace."""
        catalog = self.folder / "catalog.db"
        if not catalog.exists():
            return {}
        with closing(sqlite3.connect(f"{catalog.as_uri()}?mode=ro", uri=True)) as db:
            if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'iceberg_tables'").fetchall():
                return {}
            query = "SELECT table_name, metadata_location FROM iceberg_tables WHERE table_namespace = ?"
            return dict(db.execute(query, [NAMESPACE]))

    def records(self, *tables: str) -> int:
        """The rows that are committed to the data files of these Iceberg tables."""
        pointers = self.pointers()
        files = [pointers[table] for table in tables if table in pointers]
        self.counted.update({file: total_records(file) for file in files if file not in self.counted})
        return sum(self.counted[file] for file in files)

    def require_equal(self, table: str) -> None:
        """The count of the current rows, and the sums of their ids and balances, are the source's."""
        file = self.folder.with_suffix(".parquet")
        scan = ["scan", f"{NAMESPACE}.{table}", "--select", "id,balance", "--out", file]
        execute(BINARY, *scan, "--warehouse", self.folder)
        rows = pq.read_table(file)
        found = [rows.num_rows, pc.sum(rows["id"]).as_py(), pc.sum(rows["balance"]).as_py()]
        [totals] = self.source.sql(f"SELECT count(*), sum(id), sum(balance) FROM {table}")
        require(found == list(map(Decimal, totals)), f"{table} has the count and sums {found}, not {totals}")


def total_records(pointer: str) -> int:
    metadata = json.loads(Path(pointer.removeprefix("file://")).read_bytes())
    current = (s for s in metadata.get("snapshots", []) if s["snapshot-id"] == metadata["current-snapshot-id"])
    return sum(int(snapshot["summary"]["total-records"]) for snapshot in current)

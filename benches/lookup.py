"""Lookups by random key and time in one process: warm beside SQLite, and past the cache beside DuckDB.

Every side reads all columns of each answer, which is then checked.
"""

import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

from dataset import standard
from measure import Options, Ziplake, probe, require
from report import duration, percentile, print_table, print_target
from sql import connect, parquet

DEFAULT_CACHE = 512 << 20
# The history's columns, with decimals and times as whole numbers.
PLAIN = """id, name, email, phone, city, tier, (balance * 100)::BIGINT, epoch_us(updated_at), epoch_us(valid_from),
    epoch_us(valid_to)"""
SQLITE_TABLE = """
    CREATE TABLE history (
        id INTEGER, name TEXT, email TEXT, phone TEXT, city TEXT, tier TEXT, cents INTEGER, updated_at INTEGER,
        valid_from INTEGER, valid_to INTEGER, PRIMARY KEY (id, valid_from)
    ) WITHOUT ROWID"""


@dataclass(frozen=True)
class Lookups:
    seconds: list[float]
    read_a_file: list[bool]

    def part(self, start: int) -> "Lookups":
        return Lookups(self.seconds[start:], self.read_a_file[start:])

    def warm(self) -> list[float]:
        # A large file's bloom filter is loaded only once the file has been asked often.
        require(100 * sum(self.read_a_file) < len(self.seconds), "lookups that should be warm read files")
        return self.seconds

    def misses(self) -> list[float]:
        missed = [seconds for seconds, read in zip(self.seconds, self.read_a_file, strict=True) if read]
        require(len(missed) > 1, "too few lookups missed the cache")
        return missed


def save(options: Options, asks: list[str]) -> Path:
    file = options.folder / "asks.tsv"
    file.write_text("\n".join(asks))
    return file


def look_up(options: Options, ziplake: Ziplake, asks: list[str], cache_bytes: int = DEFAULT_CACHE) -> Lookups:
    """Without the row cache, which `misses` measures."""
    report = probe("lookup", ziplake.warehouse, cache_bytes, 0, save(options, asks))
    return Lookups(report["seconds"], [after > before for before, after in pairwise([0, *report["bytes_read"]])])


def write_sqlite(file: Path, history: Path) -> None:
    with connect() as db, closing(sqlite3.connect(file)) as sqlite:
        sqlite.execute(SQLITE_TABLE)
        db.execute(f"SELECT {PLAIN} FROM {parquet(history)}")
        while rows := db.fetchmany(100_000):
            sqlite.executemany(f"INSERT INTO history VALUES ({', '.join('?' * 10)})", rows)
        sqlite.commit()


def look_up_in_duckdb(history: Path, asks: list[str]) -> list[float]:
    """It keeps the file's footer in memory, as ziplake does."""
    seconds = []
    with connect() as db:
        db.execute("SET parquet_metadata_cache = true")
        for key, at, expected in (ask.split("\t") for ask in asks):
            when = f"valid_from <= make_timestamptz({at}) AND valid_to > make_timestamptz({at})"
            start = time.perf_counter()
            [row] = db.execute(f"SELECT {PLAIN} FROM {parquet(history)} WHERE id = {key} AND {when}").fetchall()
            seconds.append(time.perf_counter() - start)
            require(f"{[row[0], *row[6:]]} {''.join(row[1:6])}" == expected, f"DuckDB gave {row}, not {expected}")
    return seconds


def run(options: Options) -> None:
    data = standard(options)
    ziplake, asks = data.table(), data.asks(options.scaled(200_000, 4_000))
    database = options.cached("history.sqlite", lambda file: write_sqlite(file, data.history()))

    # The first pass fills the caches, and the second is timed. What ziplake's default cache cannot hold counts too.
    ours, sqlite, cold = list[float](), list[float](), 0
    for _ in range(3):
        second = look_up(options, ziplake, asks * 2).part(len(asks))
        ours += second.seconds
        cold += sum(second.read_a_file)
        sqlite += probe("sqlite", database, 4 << 30, save(options, asks * 2))["seconds"][len(asks) :]
    # A cache for the footers and filters, but for few of the pages.
    missed = look_up(options, ziplake, asks[:4_000], options.scaled(32 << 20, 1 << 20)).part(1_000).misses()
    duckdb = look_up_in_duckdb(data.history(row_group=8_192), asks[:320])[20:]

    print(f"Every answer was checked. Of ziplake's warm lookups, {cold:,} read a file.\n")
    sides = {
        "ziplake, warm": ours,
        "SQLite, warm, from Rust": sqlite,
        "ziplake, past its page cache": missed,
        "DuckDB over sorted Parquet, row groups of 8,192": duckdb,
    }
    rows = ([side, f"{len(s):,}", duration(median(s)), duration(percentile(s, 99))] for side, s in sides.items())
    print_table(["", "Lookups", "p50", "p99"], rows)
    for rank in 50, 99:
        ratio = percentile(sqlite, rank) / percentile(ours, rank)
        print_target(f"A warm lookup's p{rank}, SQLite / ziplake", ratio, least=1)
    print_target("A lookup past the cache, DuckDB / ziplake", median(duckdb) / median(missed), least=20)

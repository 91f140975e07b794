"""Lookups of random keys among 5,000,000 with 32 MiB of cache, beside SQLite and LMDB; and rows of 100 KB.

Each side is one thread with its files in the system's cache, so its time is processor time. Every answer is checked.
"""

import sqlite3
import struct
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import mean, median

import lmdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import generate
from dataset import Dataset
from generate import OPEN_END
from lookup import SQLITE_TABLE, save
from measure import Options, Ziplake, file_sizes, probe, properties, require
from report import duration, megabytes, percentile, print_table, print_target

CACHE = 32 << 20
ROW_CACHE = 4 << 30
TIMED = 30_000
# The row cache copies a page at its second miss, so nearly all are there after so many lookups for each.
WARM_UP_A_PAGE = 12
LONG = 100_000
MOST_KEYS_FOR_ALL_SIDES = 20_000_000
Row = tuple[int, str, str, str, str, str, int, int, int, int]


def rows_of(ids: generate.Integers) -> Iterator[Row]:
    """The versions of the load, with decimals and times as whole numbers."""
    users = generate.users(ids, np.full(len(ids), generate.NEW_YEAR))
    cents = pc.multiply(users["balance"], 100).cast(pa.int64())
    columns = [users[name].to_pylist() for name in ("id", "name", "email", "phone", "city", "tier")]
    times = ([time] * len(ids) for time in (generate.NEW_YEAR, generate.NEW_YEAR, OPEN_END))
    return zip(*columns, cents.to_pylist(), *times, strict=True)


def all_rows(keys: int) -> Iterator[Row]:
    for first in range(1, keys + 1, generate.ROW_GROUP):
        yield from rows_of(np.arange(first, min(first + generate.ROW_GROUP, keys + 1)))


def ask(row: Row) -> str:
    return f"{row[0]}\t{generate.NEW_YEAR}\t{[row[0], *row[6:]]} {''.join(row[1:6])}"


def write_sqlite(file: Path, keys: int) -> None:
    with closing(sqlite3.connect(file)) as sqlite:
        sqlite.execute(SQLITE_TABLE)
        sqlite.executemany(f"INSERT INTO history VALUES ({', '.join('?' * 10)})", all_rows(keys))
        sqlite.commit()


def lmdb_entry(row: Row) -> tuple[bytes, bytes]:
    key, numbers = struct.pack(">qq", row[0], row[8]), struct.pack("<qqq", row[6], row[7], row[9])
    return key, numbers + "\t".join(row[1:6]).encode()


def write_lmdb(folder: Path, keys: int) -> None:
    with lmdb.open(str(folder), map_size=1 << 36) as database, database.begin(write=True) as transaction:
        transaction.cursor().putmulti(map(lmdb_entry, all_rows(keys)), append=True)


def look_up_in_lmdb(folder: Path, rows: list[Row]) -> list[float]:
    """It has no cache of its own, and gives the row's bytes as they are."""
    seconds = []
    with lmdb.open(str(folder), readonly=True) as database, database.begin() as transaction:
        for key, expected in map(lmdb_entry, rows):
            start = time.perf_counter()
            found = transaction.get(key)
            seconds.append(time.perf_counter() - start)
            require(found == expected, "LMDB gave a wrong row")
    return seconds


def history_bytes(ziplake: Ziplake) -> int:
    return sum(partition["bytes"] for partition in ziplake.status()["partitions"])


def loaded(folder: Path, load: Path, *settings: str) -> Ziplake:
    ziplake = Ziplake(folder)
    ziplake("ingest", load, "--key", "id", *properties("history.expire.max-snapshot-age-ms=0", *settings))
    ziplake("maintain")
    return ziplake


def cells(seconds: list[float], on_disk: str) -> list[str]:
    return [duration(mean(seconds)), duration(median(seconds)), duration(percentile(seconds, 99)), on_disk]


def short_rows(options: Options) -> None:
    keys, cache = options.scaled(5_000_000, 20_000), options.scaled(CACHE, 1 << 20)
    load, timed = Dataset(options, "misses", keys, []).load(), min(TIMED, keys // 10)
    warm_up = WARM_UP_A_PAGE * keys // 2048
    rows = list(rows_of(np.random.default_rng(5).integers(1, keys + 1, warm_up + timed)))
    asks, sides = [ask(row) for row in rows], {}

    ziplake = loaded(options.folder / "warehouse", load)
    report = probe("lookup", ziplake.warehouse, cache, options.scaled(ROW_CACHE, 1 << 20), save(options, asks))
    ours, size = report["seconds"][warm_up:], megabytes(history_bytes(ziplake))
    sides["ziplake"] = cells(ours, f"{size}, and {megabytes(report['row_cache_bytes'])} of row cache")
    print(
        f"{keys:,} keys. Filling the row cache took {warm_up:,} lookups and {sum(report['seconds'][:warm_up]):.1f} s.\n"
    )

    def without_row_cache(ziplake: Ziplake) -> list[str]:
        seconds = probe("lookup", ziplake.warehouse, cache, 0, save(options, asks))["seconds"][warm_up:]
        return cells(seconds, megabytes(history_bytes(ziplake)))

    if keys <= MOST_KEYS_FOR_ALL_SIDES:
        sides["ziplake without the row cache"] = without_row_cache(ziplake)
        small = loaded(options.folder / "small-pages", load, "write.parquet.page-row-limit=512")
        sides["The same with pages of 512 rows"] = without_row_cache(small)
    database = options.cached("misses.sqlite", lambda file: write_sqlite(file, keys))
    sqlite = probe("sqlite", database, cache, save(options, asks))["seconds"][warm_up:]
    sides["SQLite, from Rust"] = cells(sqlite, megabytes(database.stat().st_size))
    if keys <= MOST_KEYS_FOR_ALL_SIDES:
        folder = options.cached("misses.lmdb", lambda folder: write_lmdb(folder, keys))
        seconds = look_up_in_lmdb(folder, rows)[warm_up:]
        sides["LMDB, from Python"] = cells(seconds, megabytes(sum(file_sizes(folder).values())))
    print_table(["", "Mean", "p50", "p99", "On disk"], ([side, *figures] for side, figures in sides.items()))
    print_target("A lookup that misses the cache, ziplake / SQLite", mean(ours) / mean(sqlite), most=3)


def long_rows(options: Options) -> None:
    count, random = min(4_000, options.scaled(4_000, 100)), np.random.default_rng(6)
    values = [random.bytes(LONG // 2).hex() for _ in range(count)]
    ziplake = Ziplake(options.folder / "long")
    times = pa.array(np.full(count, generate.NEW_YEAR), generate.TIME)
    ziplake.ingest(pa.table({"id": range(count), "value": values, "_event_time": times}))
    ziplake("maintain")
    ids = random.permutation(count)[: count // 4].tolist()
    asks = [f"{key}\t{generate.NEW_YEAR}\t{[key, generate.NEW_YEAR, OPEN_END]} {values[key]}" for key in ids]
    report = probe("lookup", ziplake.warehouse, CACHE, ROW_CACHE, save(options, asks))
    seconds, read = median(report["seconds"]), float(np.median(np.diff(report["bytes_read"])))
    stored = history_bytes(ziplake) / count
    figures = [duration(seconds), f"{read / 1000:,.0f} KB", f"{stored / 1000:,.0f} KB"]
    print_table(["", "p50", "Read", "A row on disk"], [[f"{count:,} rows of {LONG // 1000} KB", *figures]])
    print_target("Bytes read for a long row / the row's", read / LONG, most=1.5)


def run(options: Options) -> None:
    short_rows(options)
    print()
    long_rows(options)

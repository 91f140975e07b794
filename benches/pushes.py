"""Pushes of single events to `db.*`, from 64 clients over 100 tables, with the worker running.

The server is killed at the end, and every push that it has answered must then be there.
"""

import json
import os
import signal
from pathlib import Path

from measure import BINARY, Json, Options, execute, file_sizes, peak_bytes, require
from report import duration, gibibytes, megabytes, print_table, print_target
from serve import call, server, wait_until_zipped, wrk
from sync import postgres

CLIENTS = 64
INTERVAL = ["--commit-interval", "10s"]


def first_rows(tables: int) -> bytes:
    def message(key: int) -> str:
        source = {"db": "db", "table": f"t{key}", "ts_ms": 1_735_689_600_000}
        return json.dumps({"op": "c", "after": {"id": key, "name": "a", "tier": "b", "visits": 2}, "source": source})

    return "\n".join(map(message, range(tables))).encode()


def measure(options: Options, warehouse: Path, flags: list[str], catalog: list[str]) -> Json:
    tables, seconds = options.scaled(100, 3), options.scaled(40, 2)
    with server(warehouse, *flags, *catalog, ZIPLAKE_LOG="error") as (address, pid):
        call(address, "/api/v1/tables/db.*/events?key=id", first_rows(tables))
        wait_until_zipped(address)
        os.sync()
        result = wrk(address, tables, seconds, script="pushes.lua", connections=CLIENTS)
        result["peak"] = peak_bytes(pid)
        os.kill(pid, signal.SIGKILL)
    counts = (f"SELECT count(*) AS n FROM db.t{table}__changes" for table in range(tables))
    place = ["--warehouse", warehouse, *catalog, "-o", "json"]
    stored = sum(execute(BINARY, "sql", count, *place).records[0]["n"] for count in counts) - tables
    answered = result["requests"]
    require(answered <= stored <= answered + CLIENTS, f"{answered} pushes were answered, and {stored} are there")
    return result | {"bytes": sum(file_sizes(warehouse).values())}


def run(options: Options) -> None:
    results = {"SQLite, each push commits": measure(options, options.folder / "at-once", [], [])}
    results["SQLite, `--commit-interval 10s`"] = measure(options, options.folder / "sqlite", INTERVAL, [])
    with postgres.running() as database:
        database.sql("ALTER SYSTEM SET fsync = on; ALTER SYSTEM SET autovacuum = on; SELECT pg_reload_conf();")
        catalog = ["--catalog", database.url]
        results["PostgreSQL, `--commit-interval 10s`"] = measure(
            options, options.folder / "postgres", INTERVAL, catalog
        )

    def cells(result: Json) -> list[str]:
        latencies = [duration(result[rank]) for rank in ("p50", "p99")]
        return [f"{result['rate']:,.0f}", *latencies, gibibytes(result["peak"]), megabytes(result["bytes"])]

    header = ["Catalog", "Pushes a second", "p50", "p99", "Peak memory", "The warehouse's folder"]
    print_table(header, ([title, *cells(result)] for title, result in results.items()))
    for title, result in list(results.items())[1:]:
        print_target(f"Pushes a second with an interval, on {title.split(',')[0]}", result["rate"], least=5000)

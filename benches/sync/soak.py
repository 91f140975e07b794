"""Ninety minutes of `serve --config` with default settings, on a PostgreSQL under pgbench, with a kill every few.

The source has pgbench's tables, with 2,000,000 accounts, and small ones that make 200 in all. Meanwhile a client looks
accounts up, and checks in SQL that the balances of accounts, tellers and branches sum alike. Expired files wait an hour
for their readers, so only after that can the disk level off. A run under `--scale` is too short to show it.

A table's files grow until it has enough snapshots for expiry to begin. So that this happens within the run, most
updates of the small tables go to 20 of them. The others change rarely, and their files grow slowly all through the run.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from signal import SIGKILL
from statistics import median

from measure import BINARY, Options, execute, file_sizes, peak_bytes, processor_seconds, require
from report import percentile, print_table, print_target
from serve import call, metric, server

from . import postgres
from .latency import configure
from .warehouse import NAMESPACE

RATE = 200
LOOKUPS_A_SECOND = 20
SECONDS_BETWEEN_QUERIES = 15
SECONDS_BETWEEN_KILLS = (180, 360)
ACCOUNTS_IN_A_BRANCH = 100_000
SMALL_ROWS = 1000
BUSY_SMALL_TABLES = 20
LEVEL_FROM_MINUTE = 65
# How much higher a figure may be at the end. Steady growth from the start would raise it by only a quarter.
MOST_GROWTH = {"Peak memory, MB": 1.2, "Open files": 1.2, "Live files": 1.2, "Files on disk": 1.05, "Disk, MB": 1.05}
BALANCES = ", ".join(
    f"(SELECT sum({table[0]}balance) FROM {NAMESPACE}.pgbench_{table}) AS {table}"
    for table in ("accounts", "tellers", "branches")
)
Sample = dict[str, float]


def create_tables(source: postgres.Postgres, branches: int, small: int) -> None:
    execute(postgres.PROGRAMS / "pgbench", "--initialize", "--quiet", f"--scale={branches}", source.url)
    source.sql("ALTER TABLE pgbench_history SET UNLOGGED")
    for number in range(small):
        source.sql(f"""
            CREATE TABLE small_{number} (id int PRIMARY KEY, balance bigint);
            INSERT INTO small_{number} SELECT generate_series(1, {SMALL_ROWS}), 0""")


@contextmanager
def traffic(source: postgres.Postgres, script: Path, small: int) -> Iterator[subprocess.Popen[bytes]]:
    """One transaction in a hundred updates a small table: a busy one, or one time in twenty any."""
    script.write_text(rf"""\set tables CASE WHEN random(1, 20) = 1 THEN {small} ELSE {min(small, BUSY_SMALL_TABLES)} END
        \set table random(0, :tables - 1)
        \set id random(1, {SMALL_ROWS})
        UPDATE small_:table SET balance = balance + 1 WHERE id = :id;""")
    load = ["--builtin=tpcb-like@99", f"--file={script}@1", f"--rate={RATE}", "--time=86400"]
    with subprocess.Popen([postgres.PROGRAMS / "pgbench", "--no-vacuum", *load, source.url], stdout=sys.stderr) as run:
        try:
            yield run
        finally:
            run.terminate()


def ask(address: str, accounts: int, seconds: float) -> Sample:
    lookups, queries, lags = list[float](), list[float](), list[float]()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for _ in range(LOOKUPS_A_SECOND * SECONDS_BETWEEN_QUERIES):
            time.sleep(1 / LOOKUPS_A_SECOND)
            key, start = random.randint(1, accounts), time.perf_counter()
            row = json.loads(call(address, f"/api/v1/tables/{NAMESPACE}.pgbench_accounts/row?key={key}"))
            lookups.append(time.perf_counter() - start)
            require(row["aid"] == key, f"account {key} was answered with {row}")
        start = time.perf_counter()
        [sums] = json.loads(call(address, "/api/v1/sql", f"SELECT {BALANCES}".encode()))
        queries.append(time.perf_counter() - start)
        require(len(set(sums.values())) == 1, f"a query saw half a transaction: {sums}")
        lags.append(metric(address, "source_lag_seconds"))
    return {"Lookup p50, ms": 1e3 * percentile(lookups, 50), "Query p50, s": median(queries), "Lag, s": median(lags)}


def gauges(address: str, pid: int, warehouse: Path) -> Sample:
    sizes = file_sizes(warehouse).values()
    open_files = len([*Path(f"/proc/{pid}/fd").iterdir()])
    figures = (peak_bytes(pid) / 1e6, open_files, metric(address, "files"), len(sizes), sum(sizes) / 1e6)
    return dict(zip(MOST_GROWTH, figures, strict=True))


def run(options: Options) -> None:
    branches, small, minutes = options.scaled(20, 1), options.scaled(197, 3), options.scaled(90, 0)
    warehouse, config, samples = options.folder / "warehouse", options.folder / "sources.toml", list[Sample]()
    with postgres.running() as source:
        create_tables(source, branches, small)
        configure(config, source, 'exclude = ["pgbench_history"]')
        ziplake = ["/usr/bin/env", f"PGPASSWORD={source.password}", BINARY, "--warehouse", warehouse]
        with traffic(source, options.folder / "small.sql", small) as pgbench:
            execute(*ziplake, "sync", "--config", config, "--once")
            start = time.monotonic()
            while not samples or samples[-1]["Minute"] < minutes:
                with server(warehouse, "--config", str(config), PGPASSWORD=source.password) as (address, pid):
                    began, seconds = time.monotonic(), random.uniform(*SECONDS_BETWEEN_KILLS) * options.scale
                    sample = ask(address, branches * ACCOUNTS_IN_A_BRANCH, seconds) | gauges(address, pid, warehouse)
                    sample["Cores"] = processor_seconds(pid) / (time.monotonic() - began)
                    os.kill(pid, SIGKILL)
                require(pgbench.poll() is None, "pgbench has ended")
                samples.append({"Minute": (time.monotonic() - start) / 60} | sample)
                print(*(f"{name}: {value:,.2f}" for name, value in samples[-1].items()), sep="; ", file=sys.stderr)
        execute(*ziplake, "sync", "--config", config, "--compare")
        execute(*ziplake, "verify", f"{NAMESPACE}.*")
        transactions = int(source.value("SELECT count(*) FROM pgbench_history"))

    print(f"{transactions:,} of pgbench's transactions, and {len(samples)} kills. `--compare` and `verify` agree.\n")
    print_table(list(samples[0]), ([f"{value:,.2f}" for value in sample.values()] for sample in samples))
    late = [sample for sample in samples if sample["Minute"] >= LEVEL_FROM_MINUTE]
    for name, most in MOST_GROWTH.items() if len(late) >= 4 else ():
        first, last = (median(sample[name] for sample in half) for half in (late[:2], late[-2:]))
        print_target(f"{name}, at the end / after {LEVEL_FROM_MINUTE} minutes", last / first, most=most)

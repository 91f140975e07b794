"""Lookups over HTTP with wrk, beside the same server's /healthz, and while it ingests and compacts.

Every lookup has an answer, so any error status fails the run; a sample of the answers is checked too.
"""

import json
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from dataset import standard
from measure import BINARY, ENVIRONMENT, ROOT, TABLE, Json, Options, require, restored
from report import duration, print_table, print_target

ROUTE = f"/api/v1/tables/{TABLE}"
PUSHES = 12
PUSH_EVERY = 2
PATIENCE = 180


@contextmanager
def server(warehouse: Path | str, *flags: str, **variables: str) -> Iterator[tuple[str, int]]:
    """Its address and its process id."""
    command = [str(BINARY), "serve", "--listen", "127.0.0.1:0", "--warehouse", str(warehouse), *flags]
    environment = {**ENVIRONMENT, "ZIPLAKE_LOG": "warn", **variables}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            address = process.stdout.readline().decode().strip().rpartition("//")[2]
            require(address != "", "the server did not start")
            yield address, process.pid
        finally:
            process.terminate()


def call(address: str, path: str, body: bytes | None = None) -> str:
    with closing(HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request("POST" if body else "GET", path, body)
        reply = connection.getresponse()
        text = reply.read().decode()
    require(reply.status == 200, f"{path}: {reply.status} {text}")
    return text


def metric(address: str, name: str) -> float:
    return sum(map(float, re.findall(rf"^ziplake_{re.escape(name)}\S* (\S+)$", call(address, "/metrics"), re.M)))


def wait_until_zipped(address: str) -> None:
    while metric(address, "pending_events"):
        time.sleep(0.25)


def compactions(address: str) -> float:
    return metric(address, 'job_duration_seconds_count{job="compact"}')


def instant(micros: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=micros)


def path_of(ask: str) -> str:
    key, at, _ = ask.split("\t")
    return f"{ROUTE}/row?key={key}&at={instant(int(at)):%Y-%m-%dT%H:%M:%S.%fZ}"


def check_answers(address: str, asks: list[str]) -> None:
    """All but `valid_to`, which the pushes may change."""
    for ask in asks:
        row = json.loads(call(address, path_of(ask)))
        numbers, _, text = ask.split("\t")[2].partition("] ")
        key, cents, *times, _ = json.loads(numbers + "]")
        given = [row["id"], int(row["balance"].replace(".", ""))]
        given += [datetime.fromisoformat(row[name]) for name in ("updated_at", "valid_from")]
        given += ["".join(row[name] for name in ("name", "email", "phone", "city", "tier"))]
        require(given == [key, cents, *map(instant, times), text], f"{ask} was answered with {row}")


def wrk(
    address: str,
    argument: object,
    seconds: int,
    meanwhile: Callable[[], None] | None = None,
    *,
    script: str = "paths.lua",
    connections: int = 16,
) -> Json:
    """Runs for `seconds`, or until `meanwhile` returns. The script gets `argument`."""
    command = ["wrk", "--threads=1", f"--connections={connections}", f"--duration={seconds}s", "--timeout=20s"]
    command += [f"--script={ROOT / 'benches' / script}", f"http://{address}", "--", str(argument)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        if meanwhile:
            try:
                meanwhile()
            finally:
                process.send_signal(signal.SIGINT)
        output = process.communicate()[0]
    require(process.returncode == 0, f"wrk failed: {output}")
    result: Json = json.loads(output.splitlines()[-1])
    require(result["requests"] > 0 and result["failed"] == 0, f"requests failed:\n{output}")
    return {**result, "rate": result["requests"] / result["seconds"]}


def push(address: str, batches: list[Path], every: float) -> None:
    """Pushes on a schedule, and returns once the server's worker has zipped it all, and has compacted."""
    start, before = time.perf_counter(), compactions(address)
    for number, file in enumerate(batches):
        time.sleep(max(0, start + number * every - time.perf_counter()))
        call(address, f"{ROUTE}/events?format=parquet", file.read_bytes())
    while json.loads(call(address, ROUTE))["pending_events"] or compactions(address) == before:
        require(time.perf_counter() - start < PATIENCE, "the worker did not zip and compact in time")
        time.sleep(0.25)


def run(options: Options) -> None:
    data, seconds = standard(options), options.scaled(4, 1)
    warehouse, asks = data.table().warehouse, data.asks(options.scaled(200_000, 4_000))
    batches = data.batches(further=PUSHES)[-PUSHES:]
    lookups, health = options.folder / "lookups.txt", options.folder / "health.txt"
    lookups.write_text("\n".join(map(path_of, asks)))
    health.write_text("/healthz")

    with restored(warehouse), server(warehouse) as (address, _):
        check_answers(address, asks[:200])
        wrk(address, lookups, seconds)
        turns = [(wrk(address, health, seconds), wrk(address, lookups, seconds)) for _ in range(3)]
        before = compactions(address)
        busy = wrk(address, lookups, 2 * PATIENCE, lambda: push(address, batches, PUSH_EVERY * seconds / 4))
        compacted = compactions(address) - before
        check_answers(address, asks[:200])
    floor, idle = ({key: median(run[key] for run in runs) for key in busy} for runs in zip(*turns, strict=True))

    print(f"16 connections, from the same machine. Idle figures are medians of 3 runs of {seconds} s.")
    print(f"Busy: {PUSHES} pushes of {data.sizes[0]:,} and {compacted:g} compactions in {busy['seconds']:.0f} s.\n")
    runs = {"`/healthz`": floor, "Lookups, idle": idle, "Lookups, busy": busy}
    rows = ([title, f"{run['rate']:,.0f}", duration(run["p50"]), duration(run["p99"])] for title, run in runs.items())
    print_table(["", "Requests a second", "p50", "p99"], rows)
    print_target("The rate of lookups / that of /healthz", idle["rate"] / floor["rate"], least=0.5)
    print_target("Their p99 during ingest and compaction / idle", busy["p99"] / idle["p99"], most=3)

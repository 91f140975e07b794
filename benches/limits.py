"""Memory, reading and idle time where they are hardest to bound: wide rows, long histories, many tables, slow clients.

Each figure is of a whole process. Those of a running process come from Linux's /proc.
"""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count
from threading import Event

import numpy as np
import pyarrow as pa

from generate import NEW_YEAR, TIME
from measure import (
    BINARY,
    ENVIRONMENT,
    Options,
    Ziplake,
    from_proc,
    peak_bytes,
    processor_seconds,
    require,
    timed,
)
from report import duration, megabytes, print_table, print_target
from serve import ROUTE, call, server

MIB = 2**20


def rows(ids: np.ndarray, micros: np.ndarray | int, width: int, op: str = "upsert") -> pa.Table:
    """With `width` bytes in each row that do not compress."""
    noise = np.random.default_rng(width).integers(ord("a"), ord("z"), len(ids) * width, dtype=np.uint8)
    offsets = np.arange(len(ids) + 1, dtype=np.int64) * width
    values = pa.LargeStringArray.from_buffers(len(ids), pa.py_buffer(offsets), pa.py_buffer(noise))
    times = pa.array(np.zeros(len(ids), np.int64) + micros, TIME)
    return pa.table({"id": ids, "value": values, "_event_op": pa.repeat(op, len(ids)), "_event_time": times})


def event(key: int) -> bytes:
    return json.dumps({"id": key, "value": "pushed", "_event_time": "2025-06-01"}).encode()


def messages(tables: int, ids: range) -> bytes:
    def message(key: int) -> str:
        source = {"db": "db", "table": f"t{key % tables}", "ts_ms": NEW_YEAR // 1000 + key}
        return json.dumps({"op": "c", "after": {"id": key, "value": "x" * 300}, "source": source})

    return "\n".join(map(message, ids)).encode()


def under_pushes(address: str, work: Callable[[], object]) -> float:
    """The time of `work` while single events are pushed, 20 a second."""
    done = Event()

    def push() -> None:
        start = time.perf_counter()
        for number in count():
            if done.wait(max(0, start + number / 20 - time.perf_counter())):
                return
            call(address, f"{ROUTE}/events", event(1000 + number * 997))

    with ThreadPoolExecutor() as pool:
        pusher = pool.submit(push)
        try:
            time.sleep(2)
            return timed(work)
        finally:
            done.set()
            pusher.result()


def repairs(options: Options) -> None:
    ziplake = Ziplake(options.folder / "repairs")
    total = options.scaled(6_000_000, 10_000)
    ziplake.ingest(rows(np.arange(total), NEW_YEAR, 20), "--defer")
    ziplake("maintain")
    keys, types = count(1), iter(["string", "bigint"])
    works: dict[str, Callable[[], object]] = {
        "erase": lambda: ziplake("erase", next(keys)),
        "erase of 500 keys": lambda: ziplake("erase", *range(next(keys), total, total // 500)),
        "rebuild": lambda: ziplake("rebuild"),
        "alter --retype": lambda: ziplake("alter", "--retype", f"id={next(types)}"),
    }
    figures = []
    for name, work in works.items():
        with server(ziplake.warehouse) as (address, _):
            busy = under_pushes(address, work)
        ziplake("maintain")
        # Second, so that it too finds the deletes and small files that pushes leave.
        figures.append((name, timed(work), busy))
        ziplake("maintain")
    ziplake("verify")
    print_table(["", "Quiet", "Under 20 pushes a second"], [(name, *map(duration, times)) for name, *times in figures])
    for name, quiet, busy in figures:
        print_target(f"`{name}` under pushes, against its quiet time", busy / quiet, most=2)


def memory(options: Options) -> None:
    wide, ids = Ziplake(options.folder / "wide"), np.arange(options.scaled(100_000, 1000))
    wide.ingest(rows(ids, NEW_YEAR, 4000))
    peak = wide.ingest(rows(ids, NEW_YEAR + 10**9, 0, "delete"), "--memory", "256MiB").peak_bytes
    print_target("peak MiB of deleting rows of 4 KB, with --memory 256MiB", peak / MIB, most=384)

    long, versions = Ziplake(options.folder / "long"), options.scaled(1_000_000, 1000)
    long.ingest(rows(np.zeros(versions, np.int64), NEW_YEAR + 1000 * np.arange(versions), 20))
    peak = long.ingest(rows(np.zeros(1, np.int64), NEW_YEAR + 500, 21), "--memory", "64MiB").peak_bytes
    print_target("peak MiB of a late event in a long history, with --memory 64MiB", peak / MIB, most=192)


def many_tables(options: Options) -> None:
    warehouse, file = options.folder / "many", options.folder / "many.jsonl"

    def bytes_read_by_ingest(content: bytes) -> int:
        file.write_bytes(content)
        command = [str(BINARY), "ingest", "db.*", str(file), "--key", "id", "--warehouse", str(warehouse)]
        with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as process:
            # Its counters last until it is reaped.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            read = from_proc(process.pid, "io", "rchar")
        require(process.returncode == 0, "the ingest failed")
        return read

    tables, events = options.scaled(300, 3), options.scaled(10_000, 100)
    for what, ids in ("new", range(events)), ("existing", range(events, 2 * events)):
        content = messages(tables, ids)
        ratio = bytes_read_by_ingest(content) / len(content)
        print_target(f"bytes read by `ingest 'ns.*'` into {what} tables, against the input's", ratio, most=20)

    bytes_read_by_ingest(messages(options.scaled(500, 5), range(2 * events, 3 * events)))
    with server(warehouse) as (address, pid):
        call(address, "/metrics")
        time.sleep(options.scaled(30, 3))
        before, seconds = processor_seconds(pid), options.scaled(30, 3)
        time.sleep(seconds)
        print_target("percent of a core for idle tables", 100 * (processor_seconds(pid) - before) / seconds, most=1)


def no_worker(options: Options) -> None:
    ziplake, pushes = Ziplake(options.folder / "no-worker"), options.scaled(3000, 30)
    ziplake("create", "--key", "id", "--columns", "id bigint, value string")
    figures = []
    with server(ziplake.warehouse, "--no-worker") as (address, pid):
        for keys in np.array_split(np.arange(pushes), 3):
            before, start = from_proc(pid, "io", "wchar"), time.perf_counter()
            for key in keys.tolist():
                call(address, f"{ROUTE}/events", event(key))
            written, middle = from_proc(pid, "io", "wchar") - before, time.perf_counter()
            for key in keys.tolist():
                call(address, f"{ROUTE}/row?key={key}")
            totals = written, middle - start, time.perf_counter() - middle
            figures.append((keys[-1] + 1, *(total / len(keys) for total in totals)))
    cells = [(pushed, megabytes(written), *map(duration, times)) for pushed, written, *times in figures]
    print_table(["Pushes without a worker", "Written by each", "A push", "A lookup"], cells)
    print_target(
        "bytes written by a push in the last third, against the second", figures[2][1] / figures[1][1], most=1.2
    )


def clients(options: Options) -> None:
    ziplake, ids = Ziplake(options.folder / "large-rows"), np.arange(options.scaled(10_000, 200))
    for part in np.array_split(ids, 10):
        ziplake.ingest(rows(part, NEW_YEAR, 100_000))
    with server(ziplake.warehouse, "--no-worker", "--cache-size", "64MiB") as (address, pid):
        with closing(HTTPConnection(address)) as connection:
            connection.request("POST", f"{ROUTE}/lookup", json.dumps([{"key": [key]} for key in ids.tolist()]))
            reply = connection.getresponse()
            size = sum(map(len, iter(lambda: reply.read(MIB), b"")))
        require(size > 100_000 * len(ids), f"the reply has only {size} bytes")
        print_target("peak MiB of a server that looks up rows of 100 KB", peak_bytes(pid) / MIB, most=384)

    with server(ziplake.warehouse, "--no-worker") as (address, pid), ExitStack() as open_sockets:
        host, port = address.split(":")
        head = f"POST {ROUTE}/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: {15 * MIB + 1}\r\n\r\n"
        for _ in range(options.scaled(100, 5)):
            open_sockets.enter_context(socket.create_connection((host, port))).sendall(head.encode() + b" " * 15 * MIB)
        print_target("peak MiB of a server with unfinished uploads of 15 MiB", peak_bytes(pid) / MIB, most=192)


def small_cache(options: Options) -> None:
    ziplake, keys = Ziplake(options.folder / "small-cache"), options.scaled(200_000, 2000)
    ziplake.ingest(rows(np.arange(keys), NEW_YEAR, 100))
    with server(ziplake.warehouse, "--cache-size", "8MiB") as (address, pid):
        for key in np.random.default_rng(8).integers(keys, size=options.scaled(3000, 30)).tolist():
            call(address, f"{ROUTE}/events", event(key))
            call(address, f"{ROUTE}/row?key={keys - 1 - key}")
        # Not the peak, which is the first compaction's and falls under --memory.
        resident = from_proc(pid, "status", "VmRSS") * 1024
        print_target("MiB of a server after a stream, with --cache-size 8MiB", resident / MIB, most=136)


def run(options: Options) -> None:
    for part in repairs, memory, many_tables, no_worker, clients, small_cache:
        part(options)

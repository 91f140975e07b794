"""500 updates a second, in 10 pushes, on 2,000,000 keys: what a server reads, writes and leaves behind.

Bytes are those of the server's read and write calls, so they include the catalog's. Each run starts from the maintained
load, and ends with a check of the count of events and of the last push.
"""

import json
import shutil
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

import generate
from dataset import standard
from measure import TABLE, Options, Ziplake, bytes_added, file_sizes, from_proc, processor_seconds, require
from report import megabytes, print_table, print_target
from serve import ROUTE, call, metric, server, wait_until_zipped

PUSHES_A_SECOND = 10
UPDATES_A_PUSH = 50
INTERVAL = ["--commit-interval", "10s"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    pushes: int
    input_bytes: int
    read_bytes: int
    written_bytes: int
    processor_seconds: float
    files_left: int
    bytes_left: int
    zips: float
    snapshot_seconds: float

    def cells(self) -> list[str]:
        return [
            f"{self.written_bytes / self.input_bytes:.1f}",
            f"{self.read_bytes / self.input_bytes:.0f}",
            f"{self.files_left / self.pushes:.2f}",
            f"{self.processor_seconds / self.seconds:.3f}",
            f"{self.zips:g}",
            megabytes(self.bytes_left),
            f"{self.snapshot_seconds:.0f} s",
        ]


def updates(random: np.random.Generator, keys: int, count: int) -> bytes:
    """JSON Lines that change random users now."""
    now = int(datetime.now(UTC).timestamp() * 10**6)
    rows = generate.users(1 + random.choice(keys, count, replace=False), np.full(count, now)).to_pylist()
    return "".join(json.dumps(row | {"_event_time": row["updated_at"]}, default=str) + "\n" for row in rows).encode()


def push_steadily(address: str, keys: int, seconds: int, rate: int, count: int) -> tuple[int, int]:
    """Gives the number of pushes, and their bytes."""
    random, start, sent, body = np.random.default_rng(17), time.perf_counter(), 0, b""
    for number in range(seconds * rate):
        time.sleep(max(0, start + number / rate - time.perf_counter()))
        body = updates(random, keys, count)
        call(address, f"{ROUTE}/events?format=jsonl", body)
        sent += len(body)
    last = json.loads(body.splitlines()[-1])
    found = json.loads(call(address, f"{ROUTE}/row?key={last['id']}"))
    require(found["balance"] == last["balance"], f"the last push had {last}, but a lookup gave {found}")
    return seconds * rate, sent


def load(options: Options, ziplake: Ziplake, *rules: str) -> tuple[int, int]:
    """Gives the number of keys, and of events. One is from now, so that the load's month is sealed beforehand."""
    data, now = standard(options), int(datetime.now(UTC).timestamp() * 10**6)
    ziplake("ingest", data.load(), "--key", "id", *rules)
    ziplake.ingest(generate.events(np.array([1]), np.array([now])))
    ziplake("maintain")
    return data.keys, data.keys + 1


def snapshot_seconds(warehouse: Path) -> float:
    """The time that the log's snapshots cover."""
    folder = warehouse / f"{TABLE.replace('.', '/')}__changes/metadata"
    times = [commit["timestamp-ms"] for commit in json.loads(max(folder.glob("*.json")).read_text())["snapshots"]]
    return float(max(times) - min(times)) / 1000


def measure(options: Options, seconds: int, flags: list[str], *rules: str) -> Cost:
    ziplake = Ziplake(options.folder / "warehouse")
    keys, events = load(options, ziplake, *rules)
    before = file_sizes(ziplake.warehouse)
    with server(ziplake.warehouse, *flags, ZIPLAKE_LOG="error") as (address, pid):

        def counters() -> tuple[int, int, float]:
            return from_proc(pid, "io", "rchar"), from_proc(pid, "io", "wchar"), processor_seconds(pid)

        # The worker's first pass checks every sidecar.
        time.sleep(2)
        start, first = time.perf_counter(), counters()
        pushes, sent = push_steadily(address, keys, seconds, PUSHES_A_SECOND, UPDATES_A_PUSH)
        # The work that the stream has put off counts too.
        wait_until_zipped(address)
        time.sleep(2)
        last, zips = counters(), metric(address, 'job_duration_seconds_count{job="zip"}')
        require(time.perf_counter() - start < seconds + 30, "the server fell behind")
    require(ziplake.status()["events"] == events + pushes * UPDATES_A_PUSH, "events were lost or repeated")
    files, size = len(file_sizes(ziplake.warehouse)) - len(before), bytes_added(ziplake.warehouse, before)
    read, written, processor = last[0] - first[0], last[1] - first[1], last[2] - first[2]
    cost = Cost(seconds, pushes, sent, read, written, processor, files, size, zips, snapshot_seconds(ziplake.warehouse))
    shutil.rmtree(ziplake.warehouse)
    return cost


def run(options: Options) -> None:
    seconds = options.scaled(120, 12)
    at_once, with_interval = measure(options, seconds, []), measure(options, seconds, INTERVAL)
    rewriting = measure(options, seconds, [], "--write-mode", "cow")

    print(f"{seconds} s of pushes, {megabytes(at_once.input_bytes)} as JSON Lines.\n")
    header = [
        "Written / input",
        "Read / input",
        "Files left a push",
        "Cores",
        "Zips",
        "Left on disk",
        "Snapshots cover",
    ]
    runs = {"Each push commits": at_once, "`--commit-interval 10s`": with_interval, "`--write-mode cow`": rewriting}
    print_table(["", *header], ([title, *cost.cells()] for title, cost in runs.items()))
    cost = with_interval
    print_target("With an interval, bytes written / the input's", cost.written_bytes / cost.input_bytes, most=8)
    print_target("With an interval, bytes read / the input's", cost.read_bytes / cost.input_bytes, most=60)
    print_target("With an interval, files left a push", cost.files_left / cost.pushes, most=0.5)
    print_target("With an interval, cores", cost.processor_seconds / seconds, most=0.1)
    print_target("Under `cow`, MB written in 30 s", rewriting.written_bytes / 1e6 * 30 / seconds, most=300)

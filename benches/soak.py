"""Pushes, lookups and the worker together in one `ziplake serve`, to show that nothing grows with time. Linux only.

    target/venv/bin/python benches/soak.py

The keys are bounded, and old versions, events and snapshots expire early in the run, so that the table has a steady
size. The first quarter of the run warms up. Of the rest, the last third is compared with the first, by the medians of
their samples. Exits with 1 if a figure is not flat, or if any answer is wrong.
"""

import argparse
import itertools
import json
import os
import random
import sys
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from threading import Event

from measure import BINARY, ROOT, Fault, Ziplake, file_sizes, properties, require
from report import Target, percentile, print_markdown
from serve import ROUTE, call, metric, server

KEYS = 1000
EVENTS_IN_A_PUSH = 10
PUSHES_A_SECOND = 10
LOOKUPS_A_SECOND = 50
# Small enough to fill during the warm-up. Until a cache is full, it grows as a leak does.
CACHE = "16MiB"
# How much higher a figure may be at the end. Latencies are noisier than counts, and their tails most.
MOST_GROWTH = {
    "Memory, MB": 1.2,
    "Open files": 1.2,
    "Live files": 1.2,
    "Files on disk": 1.2,
    "Disk, MB": 1.2,
    "CPU a push, ms": 1.2,
    "Push p50, ms": 1.5,
    "Push p99, ms": 2,
    "Lookup p50, ms": 1.5,
    "Lookup p99, ms": 2,
}
Sample = dict[str, float]


class Clients:
    """The pusher and the reader, with the time and number of each push that was acknowledged for a key."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.pushed: dict[int, list[tuple[datetime, int]]] = {}
        self.numbers = itertools.count()

    def push(self) -> None:
        number, now = next(self.numbers), datetime.now(UTC)
        keys = random.sample(range(KEYS), EVENTS_IN_A_PUSH)
        rows = (json.dumps({"id": key, "push": number, "_event_time": now.isoformat()}) for key in keys)
        call(self.address, f"{ROUTE}/events?format=jsonl", "\n".join(rows).encode())
        for key in keys:
            self.pushed[key] = [*self.pushed.get(key, []), (now, number)]

    def look_up(self) -> None:
        key = random.choice([*self.pushed])
        at, number = self.pushed[key][-1]
        row = json.loads(call(self.address, f"{ROUTE}/row?key={key}&at={at:%Y-%m-%dT%H:%M:%S.%fZ}"))
        require(row["push"] == number, f"a lookup of push {number} gave {row}")

    def check_histories(self, keep: timedelta) -> int:
        """Each key has its latest pushes, at least as far back as they are retained. Gives the number of versions."""
        count = 0
        for key, pushed in self.pushed.items():
            rows = json.loads(call(self.address, f"{ROUTE}/history?key={key}"))
            versions = [(datetime.fromisoformat(row["valid_from"]), row["push"]) for row in rows]
            whole = versions == pushed or (versions != [] and versions[0][0] < datetime.now(UTC) - keep)
            require(whole and versions == pushed[-len(versions) :], f"key {key} has {versions}, not {pushed}")
            count += len(versions)
        return count


def repeat(request: Callable[[], None], rate: int, latencies: list[float], stop: Event) -> None:
    pause = 0.0
    while not stop.wait(pause):
        start = time.perf_counter()
        request()
        latencies.append(seconds := time.perf_counter() - start)
        pause = max(0, 1 / rate - seconds)


def cpu_seconds(process: Path) -> float:
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def gauges(address: str, process: Path, warehouse: Path) -> Sample:
    sizes = file_sizes(warehouse).values()
    return {
        "Memory, MB": int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6,
        "Open files": len([*(process / "fd").iterdir()]),
        "Live files": metric(address, "files"),
        "Files on disk": len(sizes),
        "Disk, MB": sum(sizes) / 1e6,
    }


def sample_under_load(clients: Clients, process: Path, warehouse: Path, seconds: float) -> Sample:
    """Gauges rise and fall with each compaction and sweep, so a sample is the mean of many readings."""
    stop, readings, cpu = Event(), list[Sample](), cpu_seconds(process)
    latencies = {"Push": list[float](), "Lookup": list[float]()}
    with ThreadPoolExecutor() as threads:
        loops = [
            threads.submit(repeat, clients.push, PUSHES_A_SECOND, latencies["Push"], stop),
            threads.submit(repeat, clients.look_up, LOOKUPS_A_SECOND, latencies["Lookup"], stop),
        ]
        try:
            end = time.monotonic() + seconds
            while time.monotonic() < end and not wait(loops, seconds / 20, FIRST_EXCEPTION).done:
                readings.append(gauges(clients.address, process, warehouse))
        finally:
            stop.set()
    for loop in loops:
        loop.result()
    sample = {name: fmean(reading[name] for reading in readings) for name in readings[0]}
    sample["CPU a push, ms"] = 1e3 * (cpu_seconds(process) - cpu) / len(latencies["Push"])
    for (kind, times), rank in itertools.product(latencies.items(), (50, 99)):
        sample[f"{kind} p{rank}, ms"] = 1e3 * percentile(times, rank)
    return sample


def soak(warehouse: Path, minutes: float, count: int) -> list[Sample]:
    ziplake, keep = Ziplake(warehouse), timedelta(seconds=round(minutes * 6))
    # By default, expired files wait an hour for their readers, and would only pile up in a shorter run.
    expiry = [f"history.expire.max-snapshot-age-ms={keep.seconds * 250}"]
    expiry += [f"ziplake.retain.{what}={keep.seconds}s" for what in ("history", "changes")]
    ziplake("create", "--key", "id", "--columns", "id bigint, push bigint", *properties(*expiry))
    samples = []
    with server(warehouse, "--cache-size", CACHE) as (address, pid):
        clients = Clients(address)
        clients.push()
        for number in range(1, count + 1):
            samples.append(sample_under_load(clients, Path(f"/proc/{pid}"), warehouse, minutes * 60 / count))
            print(f"{number} of {count}:", *(f"{value:.1f}" for value in samples[-1].values()), file=sys.stderr)
        versions = clients.check_histories(keep)
    ziplake("verify")
    print(f"{next(clients.numbers):,} pushes. All lookups, the {versions:,} retained versions and `verify` agree.\n")
    return samples


def growth(samples: list[Sample]) -> list[Target]:
    steady = samples[len(samples) // 4 :]
    first, last = steady[: len(steady) // 3], steady[-(len(steady) // 3) :]
    return [
        Target(name, median(each[name] for each in last) / median(each[name] for each in first), None, most)
        for name, most in MOST_GROWTH.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=20, help="how long to run (default: %(default)s)")
    parser.add_argument("--samples", type=int, default=20, help="how many to take (default: %(default)s)")
    given = parser.parse_args()
    if given.minutes < 1 or given.samples < 4:
        parser.error("--minutes must be at least 1, and --samples at least 4")
    if not BINARY.is_file():
        parser.error(f"no binary at {BINARY}; $ZIPLAKE names another")

    # Not in the system's temporary folder, which may be memory, where a durable commit is free.
    (home := ROOT / "target/bench").mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="soak-", dir=home) as folder:
        try:
            samples = soak(Path(folder), given.minutes, given.samples)
        except Fault as fault:
            sys.exit(f"the soak failed: {fault}")
    step, targets = given.minutes / given.samples, growth(samples)
    rows = [[f"{step * at:.3g}", *(f"{each[name]:.1f}" for name in MOST_GROWTH)] for at, each in enumerate(samples, 1)]
    rows += [["End / start", *(f"{target.value:.2f}" for target in targets)]]
    print_markdown(["Minute", *MOST_GROWTH], [*rows, ["At most", *map(str, MOST_GROWTH.values())]])
    if grown := [target.what for target in targets if not target.met]:
        sys.exit(f"not flat: {'; '.join(grown)}")


if __name__ == "__main__":
    main()

"""How long a pushed event takes to reach a lookup and a waiting reader of the change feed, under load.

    ZIPLAKE=target/release/ziplake python3 benches/push_latency.py

Pushes follow a fixed schedule, and each is timed from when it was due rather than from when it was sent, so a server
that falls behind cannot hide that by slowing its clients. The worker runs inside the server throughout. Prints one
JSON object; fails if an event is lost or repeated, or if a lookup misses a push that was acknowledged.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from http.client import HTTPConnection
from typing import Any

TABLE = "bench.pushes"
# Each client changes keys of its own, over and over, so that zips close versions as they do on a real table.
KEYS_PER_CLIENT = 2000


@dataclass(frozen=True)
class Load:
    seconds: int
    rate: int
    events: int
    clients: int

    @property
    def pushes(self) -> int:
        return self.seconds * self.rate


class Client:
    def __init__(self, address: str) -> None:
        self.connection = HTTPConnection(address, timeout=120)

    def call(self, route: str, body: str | None = None) -> Any:
        self.connection.request("POST" if body else "GET", f"/api/v1/tables/{TABLE}/{route}", body)
        reply = self.connection.getresponse()
        text = reply.read()
        if reply.status != 200:
            raise RuntimeError(f"{route}: {reply.status} {text.decode()}")
        return json.loads(text)


@contextmanager
def server() -> Iterator[str]:
    binary = os.environ.get("ZIPLAKE", "target/release/ziplake")
    with tempfile.TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("ZIPLAKE_")}
        environment["ZIPLAKE_LOG"] = "warn"
        environment["ZIPLAKE_WAREHOUSE"] = folder
        create = [binary, "create", TABLE, "--key", "id", "--columns", "id bigint, push bigint, note string"]
        subprocess.run(create, env=environment, check=True, stdout=subprocess.DEVNULL)
        serve = [binary, "serve", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(serve, env=environment, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout
                yield process.stdout.readline().strip().rpartition("//")[2]
            finally:
                process.terminate()


def push(address: str, load: Load, client: int, start: float) -> dict[int, float]:
    """Makes one client's pushes, and returns the time at which a lookup gave each."""
    connection, seen = Client(address), {}
    for turn, number in enumerate(range(client, load.pushes, load.clients)):
        time.sleep(max(0, start + number / load.rate - time.perf_counter()))
        keys = [client + load.clients * ((turn * load.events + row) % KEYS_PER_CLIENT) for row in range(load.events)]
        shared = {"push": number, "note": f"push {number}", "_event_time": datetime.now(UTC).isoformat()}
        connection.call("events?format=jsonl", "\n".join(json.dumps({"id": key, **shared}) for key in keys))
        if connection.call(f"row?key={keys[-1]}")["push"] != number:
            raise RuntimeError(f"a lookup missed push {number}")
        seen[number] = time.perf_counter()
    return seen


def follow(address: str, load: Load) -> dict[int, float]:
    """Reads the feed to its end, and returns the time at which each push was complete."""
    connection, cursor, seen = Client(address), "0", dict[int, float]()
    received = [set[int]() for _ in range(load.pushes)]
    while len(seen) < load.pushes:
        page = connection.call(f"changes?after={cursor}&wait=30s&limit=10000")
        now, cursor = time.perf_counter(), page["next"]
        if not page["events"]:
            raise RuntimeError(f"the feed ended {load.pushes - len(seen)} pushes short")
        for event in page["events"]:
            keys = received[event["push"]]
            if event["id"] in keys:
                raise RuntimeError(f"the feed repeated {event}")
            keys.add(event["id"])
            if len(keys) == load.events:
                seen[event["push"]] = now
    return seen


def percentiles(seen: dict[int, float], load: Load, start: float) -> dict[str, float]:
    delays = sorted(at - start - number / load.rate for number, at in seen.items())
    shares = {"p50": 0.5, "p99": 0.99, "max": 1}
    return {name: round(1000 * delays[math.ceil(share * len(delays)) - 1], 1) for name, share in shares.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=30, help="how long to push (default: 30)")
    parser.add_argument("--rate", type=int, default=200, help="pushes a second, of all clients (default: 200)")
    parser.add_argument("--events", type=int, default=10, help="events in each push (default: 10)")
    parser.add_argument("--clients", type=int, default=64, help="connections that push (default: 64)")
    load = Load(**vars(parser.parse_args()))
    if min(vars(load).values()) < 1 or load.events > KEYS_PER_CLIENT:
        parser.error(f"each number must be at least 1, and --events at most {KEYS_PER_CLIENT}")

    with server() as address, ThreadPoolExecutor(load.clients + 1) as threads:
        start = time.perf_counter() + 0.5
        reader = threads.submit(follow, address, load)
        pushers = [threads.submit(push, address, load, client, start) for client in range(load.clients)]
        looked_up = {number: at for pusher in pushers for number, at in pusher.result().items()}
        followed = reader.result()
    report = {
        "load": vars(load),
        "events_per_second": round(load.pushes * load.events / (max(looked_up.values()) - start)),
        "to_lookup_ms": percentiles(looked_up, load, start),
        "to_feed_ms": percentiles(followed, load, start),
    }
    sys.stdout.write(json.dumps(report) + "\n")


if __name__ == "__main__":
    main()

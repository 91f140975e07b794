"""How long a pushed event takes to reach a lookup and a waiting reader of the change feed, under load.

Pushes follow a fixed schedule, and each is timed from when it was due rather than from when it was sent, so a server
that falls behind cannot hide that by slowing its clients. The worker runs inside the server throughout. The run fails
if an event is lost or repeated, or if a lookup misses a push that was acknowledged.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.client import HTTPConnection

from measure import Json, Options, Ziplake, require
from report import duration, percentile, print_table
from serve import PATIENCE, ROUTE, server

PUSHES_A_SECOND = 200
EVENTS_IN_A_PUSH = 10
CLIENTS = 64
# Each client changes keys of its own, over and over, so that zips close versions as they do on a real table.
KEYS_OF_A_CLIENT = 2000


class Client:
    """Keeps its connection open."""

    def __init__(self, address: str) -> None:
        self.connection = HTTPConnection(address, timeout=PATIENCE)

    def call(self, route: str, body: str | None = None) -> Json:
        self.connection.request("POST" if body else "GET", f"{ROUTE}/{route}", body)
        reply = self.connection.getresponse()
        text = reply.read().decode()
        require(reply.status == 200, f"{route}: {reply.status} {text}")
        answer: Json = json.loads(text)
        return answer


def push(address: str, client: int, due: list[float]) -> list[float]:
    """Makes one client's pushes, and gives the delay until a lookup showed each."""
    connection, delays = Client(address), []
    for turn, number in enumerate(range(client, len(due), CLIENTS)):
        time.sleep(max(0, due[number] - time.perf_counter()))
        rows = range(turn * EVENTS_IN_A_PUSH, (turn + 1) * EVENTS_IN_A_PUSH)
        keys = [client + CLIENTS * (row % KEYS_OF_A_CLIENT) for row in rows]
        shared = {"push": number, "note": f"push {number}", "_event_time": datetime.now(UTC).isoformat()}
        connection.call("events?format=jsonl", "\n".join(json.dumps({"id": key, **shared}) for key in keys))
        require(connection.call(f"row?key={keys[-1]}")["push"] == number, f"a lookup missed push {number}")
        delays.append(time.perf_counter() - due[number])
    return delays


def follow(address: str, due: list[float]) -> list[float]:
    """Reads the feed to its end, and gives the delay until each push was complete in it."""
    connection, cursor, delays = Client(address), "0", list[float]()
    received = [set[int]() for _ in due]
    while len(delays) < len(due):
        page = connection.call(f"changes?after={cursor}&wait=30s&limit=10000")
        now, cursor = time.perf_counter(), page["next"]
        require(bool(page["events"]), f"the feed ended {len(due) - len(delays)} pushes short")
        for event in page["events"]:
            keys = received[event["push"]]
            require(event["id"] not in keys, f"the feed repeated {event}")
            keys.add(event["id"])
            if len(keys) == EVENTS_IN_A_PUSH:
                delays.append(now - due[event["push"]])
    return delays


def run(options: Options) -> None:
    ziplake, pushes = Ziplake(options.folder / "warehouse"), options.scaled(20, 1) * PUSHES_A_SECOND
    ziplake("create", "--key", "id", "--columns", "id bigint, push bigint, note string")
    with server(ziplake.warehouse) as (address, _), ThreadPoolExecutor(CLIENTS + 1) as threads:
        start = time.perf_counter() + 0.5
        due = [start + number / PUSHES_A_SECOND for number in range(pushes)]
        reader = threads.submit(follow, address, due)
        pushers = [threads.submit(push, address, client, due) for client in range(CLIENTS)]
        delays = {"A lookup": [delay for pusher in pushers for delay in pusher.result()], "The feed": reader.result()}
    rows = ([who, duration(percentile(times, 50)), duration(percentile(times, 99))] for who, times in delays.items())
    print_table(["Until the event is seen by", "p50", "p99"], rows)

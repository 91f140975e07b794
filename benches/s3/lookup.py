"""Cold lookups in the maintained table of `workload` in an object store, by processes that start with empty caches."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from dataset import standard
from generate import OPEN_END
from measure import Options, Ziplake, require
from report import print_table, print_target
from s3.store import Store, Traffic, running
from serve import ROUTE, call, server

SERVERS = 7
CLIENTS = 16
NO_DISK_CACHE = ["--disk-cache-size", "0"]


def in_a_new_server(store: Store, ziplake: Ziplake, keys: list[int], clients: int) -> list[Traffic]:
    """The traffic for each key's open version, which so many clients ask for at once."""
    costs = []
    shutil.rmtree(ziplake.variables["ZIPLAKE_DISK_CACHE"])
    with server(ziplake.location, "--no-worker", **ziplake.variables) as (address, _):
        # This opens the table, and reads no data file.
        call(address, f"{ROUTE}/lookup", b"[]")
        for key in keys:
            store.take()
            with ThreadPoolExecutor(clients) as threads:
                rows = list(threads.map(call, [address] * clients, [f"{ROUTE}/row?key={key}"] * clients))
            require(all(json.loads(row)["id"] == key for row in rows), f"wrong row for {key}")
            costs.append(store.take())
    return costs


def medians(costs: list[Traffic]) -> tuple[float, float]:
    return median(cost.reads + cost.listings for cost in costs), median(cost.received_bytes for cost in costs) / 1000


def print_medians(titled: dict[str, tuple[float, float]]) -> None:
    print_table(
        ["", "Requests", "KB"], ([title, f"{count:g}", f"{size:,.0f}"] for title, (count, size) in titled.items())
    )


def run(options: Options) -> None:
    data = standard(options)
    asks = (ask.split("\t") for ask in data.asks(options.scaled(200_000, 4_000)))
    keys = [int(key) for key, _, answer in asks if f"{OPEN_END}]" in answer]
    with running(options.folder) as store:
        ziplake = store.table("lookups")
        for file in (data.load(), *data.batches()):
            ziplake("ingest", file, "--key", "id")
        ziplake("maintain")

        runs = [in_a_new_server(store, ziplake, keys[100 * turn :][:100], 1) for turn in range(SERVERS)]
        crowds = [in_a_new_server(store, ziplake, [keys[100 * turn]], CLIENTS)[0] for turn in range(SERVERS)]
        processes = []
        for key in keys[:SERVERS]:
            store.take()
            require(ziplake("get", key, *NO_DISK_CACHE).records[0]["id"] == key, f"wrong row for {key}")
            processes.append(store.take())

    first, later = medians([costs[0] for costs in runs]), medians([cost for costs in runs for cost in costs[50:]])
    titled = {
        "A whole `ziplake get`": medians(processes),
        "A server's first lookup in the table": first,
        f"The same, from {CLIENTS} clients at once": medians(crowds),
        "A later one, whose pages it has not read": later,
    }
    print(f"Medians over {SERVERS} processes.\n")
    print_medians(titled)
    for title, (count, size) in {"first": first, "later": later}.items():
        print_target(f"Requests of a {title} lookup", count, most=6)
        print_target(f"KB of a {title} lookup", size, most=256)
    print_target(f"Requests of {CLIENTS} clients at once / of one", medians(crowds)[0] / first[0], most=2)

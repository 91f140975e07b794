"""One push a second, of 50 updates, to 2,000,000 keys in an object store: the requests that cost as much as a PUT."""

import time

from measure import Options, require
from report import megabytes, print_table, print_target
from s3.store import Store, running
from serve import server, wait_until_zipped
from stream import UPDATES_A_PUSH, load, push_steadily

# Dollars for a thousand requests, in Amazon's us-east-1.
PUT_PRICE, GET_PRICE = 0.005, 0.0004
SECONDS_A_MONTH = 30 * 86_400


def measure(options: Options, store: Store, name: str, *flags: str) -> tuple[float, list[str]]:
    ziplake, seconds = store.table(name), options.scaled(300, 10)
    keys, events = load(options, ziplake)
    before = store.size(ziplake)
    with server(ziplake.location, *flags, ZIPLAKE_LOG="error", **ziplake.variables) as (address, _):
        time.sleep(3)
        store.take()
        pushes, _ = push_steadily(address, keys, seconds, 1, UPDATES_A_PUSH)
        wait_until_zipped(address)
        time.sleep(3)
        traffic = store.take()
    require(ziplake.status()["events"] == events + pushes * UPDATES_A_PUSH, "events were lost or repeated")
    dollars = (traffic.costly * PUT_PRICE + traffic.reads * GET_PRICE) / 1000 / seconds * SECONDS_A_MONTH
    counts = [f"{count / pushes:.2f}" for count in (traffic.writes, traffic.listings, traffic.reads)]
    return traffic.costly / pushes, [*counts, f"${dollars:,.0f}", megabytes(store.size(ziplake) - before)]


def run(options: Options) -> None:
    with running(options.folder) as store:
        at_once, at_once_cells = measure(options, store, "at-once")
        with_interval, interval_cells = measure(options, store, "interval", "--commit-interval", "30s")
    header = ["", "Writes a push", "Listings", "Reads", "A month", "Left in the bucket"]
    print_table(header, [["Each push commits", *at_once_cells], ["`--commit-interval 30s`", *interval_cells]])
    print_target("Writes and listings a push", at_once, most=8)
    print_target("The same with an interval of 30 s", with_interval, most=1.5)

"""From a commit in PostgreSQL to a lookup over HTTP, at 1,000 transactions a second.

Each transaction updates a random user, and then inserts the next one with the time of the clock. A client asks
`serve --config` for every tenth of those until it is there, so a delay is overstated by up to one of its pauses.
"""

import json
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from http.client import HTTPConnection
from pathlib import Path

from measure import BINARY, Options, execute, require
from report import duration, percentile, print_table, print_target
from serve import ROUTE, server

from . import postgres, users
from .warehouse import NAMESPACE, POLL, Warehouse

RATE = 1000
SAMPLE_EVERY = 10
PATIENCE = 120
INTERVALS = {"the default commit interval": "", "a commit interval of 200ms": 'commit-interval = "200ms"'}


def configure(file: Path, source: postgres.Postgres, setting: str) -> None:
    file.write_text(f"""
        [sources.bench]
        table = "{NAMESPACE}.*"
        [sources.bench.postgres]
        host = "{postgres.HOST}"
        port = {source.port}
        user = "{postgres.USER}"
        password = {{ env = "PGPASSWORD" }}
        database = "{postgres.DATABASE}"
        {setting}
    """)


def delay_of(connection: HTTPConnection, key: int, writer: Future[float] | None = None) -> float:
    """Waits for a new user, and gives the seconds since it was inserted."""
    deadline = time.monotonic() + PATIENCE
    while True:
        connection.request("GET", f"{ROUTE}/row?key={key}")
        reply = connection.getresponse()
        body = reply.read()
        if reply.status == 200:
            return time.time() - datetime.fromisoformat(json.loads(body)["updated_at"]).timestamp()
        require(reply.status == 404 and time.monotonic() < deadline, f"user {key}: {reply.status} {body.decode()}")
        if writer and writer.done():
            # Raises its fault, if it has one.
            writer.result()
        time.sleep(POLL)


def under_traffic(source: postgres.Postgres, address: str, seconds: int) -> tuple[float, list[float]]:
    """The rate that the source kept, and the sampled delays, of which the last is the last transaction's."""
    with closing(HTTPConnection(address, timeout=PATIENCE)) as connection, ThreadPoolExecutor() as pool:
        # Once this one has arrived, the server is following the log.
        first = int(source.value("SELECT transact()"))
        delay_of(connection, first)
        writer = pool.submit(source.pgbench, "SELECT transact()", RATE, seconds)
        sampled = range(first + SAMPLE_EVERY, first + RATE * seconds + 1, SAMPLE_EVERY)
        delays = [delay_of(connection, key, writer) for key in sampled]
    return writer.result(), delays


def run(options: Options) -> None:
    seconds, config, results = options.scaled(30, 3), options.folder / "sources.toml", {}
    with postgres.running() as source:
        keys, warehouse = users.create_standard(source, options), Warehouse(options.folder / "warehouse", source)
        source.sql(f"""
            CREATE SEQUENCE ids START {keys + 1};
            CREATE FUNCTION transact() RETURNS bigint LANGUAGE plpgsql AS $$ DECLARE chosen bigint; BEGIN
                chosen := 1 + draw({keys});
                UPDATE users SET {users.CHANGED} WHERE id = chosen;
                INSERT INTO users SELECT nextval('ids'), {users.NEW};
                RETURN currval('ids');
            END $$;
        """)
        for title, setting in INTERVALS.items():
            configure(config, source, setting)
            # Each turn starts with everything loaded and zipped.
            once = [BINARY, "sync", "--once", "--config", config, "--warehouse", warehouse.folder]
            execute("/usr/bin/env", f"PGPASSWORD={source.password}", *once)
            with server(warehouse.folder, "--config", str(config), PGPASSWORD=source.password) as (address, _):
                results[title] = under_traffic(source, address, seconds)
            warehouse.require_equal("users")
        print(f"{seconds} s of transactions on {keys:,} rows, from {source.title}. The rows were checked.\n")

    rows = (
        [title, f"{rate:,.0f}", *map(duration, (percentile(delays, 50), percentile(delays, 99), max(delays)))]
        for title, (rate, delays) in results.items()
    )
    print_table(["With", "Transactions a second", "p50", "p99", "Slowest"], rows)
    for title, (_, delays) in results.items():
        print_target(f"Seconds to a lookup at p99, with {title}", percentile(delays, 99), most=2)

"""Prepared lookups by key through PostgreSQL's protocol, one at a time from psycopg, beside `SET` as the floor."""

import time
from statistics import median

import psycopg

from dataset import standard
from measure import TABLE, Options, require
from report import duration, percentile, print_table, print_target
from serve import instant, server
from sync.postgres import free_port

LOOKUP = f"SELECT * FROM {TABLE} FOR SYSTEM_TIME AS OF %s WHERE id = %s"


def look_up(cursor: psycopg.Cursor, ask: str) -> float:
    key, micros, answer = ask.split("\t")
    at, start = instant(int(micros)), time.perf_counter()
    rows = cursor.execute(LOOKUP, (at, int(key)), prepare=True).fetchall()
    seconds = time.perf_counter() - start
    require(len(rows) == 1 and answer.endswith("".join(rows[0][1:6])), f"{ask} gave {rows}")
    return seconds


def round_trip(cursor: psycopg.Cursor) -> float:
    start = time.perf_counter()
    cursor.execute("SET statement_timeout = 0", prepare=True)
    return time.perf_counter() - start


def run(options: Options) -> None:
    data = standard(options)
    asks = data.asks(options.scaled(20_000, 200))
    port = free_port()
    with (
        server(data.table().warehouse, "--no-worker", "--sql-listen", f"127.0.0.1:{port}"),
        psycopg.connect(host="127.0.0.1", port=port, user="bench", autocommit=True) as connection,
    ):
        cursor = connection.cursor()
        # The first pass fills the cache.
        _, warm = ([look_up(cursor, ask) for ask in asks] for _ in range(2))
        floor = [round_trip(cursor) for _ in asks]
    sides = {"A prepared lookup": warm, "A statement that reads nothing": floor}
    print_table(
        ["", "p50", "p99"], ([side, duration(median(s)), duration(percentile(s, 99))] for side, s in sides.items())
    )
    print_target("A prepared lookup over the wire, p50 in ms", median(warm) * 1e3, most=0.5)

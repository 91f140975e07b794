"""The point-in-time join, against an oracle that replays the events for each label."""

from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from random import Random
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import ziplake
from driver import USERS
from python_package import OPEN, march
from python_package import lake as lake
from python_package import shop as shop
from ziplake import InvalidInputError, NotFoundError

STOCK = "shop.stock"
SHOPS = ["", "a", "a\0", "ab", "ü"]


def random_time(random):
    """On few hours, so that events tie with each other and with labels."""
    return march(1) + timedelta(hours=6 * random.randrange(240))


def random_events(random, count, key, values):
    def event():
        op = "delete" if random.random() < 0.15 else "upsert"
        row = {name: None if op == "delete" or random.random() < 0.2 else value for name, value in values().items()}
        return {"_event_time": random_time(random), "_event_op": op, **key(), **row}

    return [event() for _ in range(count)]


def oracle(events, key, column):
    """Of a key's events up to a time, the latest counts; and of those at one time, the last to arrive."""
    by_key = defaultdict(list)
    for event in sorted(events, key=lambda event: event["_event_time"]):
        by_key[tuple(event[name] for name in key)].append(event)

    def value(parts, time):
        past = [event for event in by_key.get(parts, []) if time and event["_event_time"] <= time]
        return past[-1][column] if past else None

    return value


# Few labels are looked up, many stream past the table, and with little memory they are sorted through files.
@pytest.mark.parametrize(("count", "memory"), [(200, None), (5_000, None), (5_000, 100_000)])
@pytest.mark.parametrize("defer", [False, True])
def test_two_tables_agree_with_the_oracle(lake, count, memory, defer):
    random = Random(count + defer)
    users = random_events(
        random, 4_000, lambda: {"id": random.randrange(-5, 200)}, lambda: {"tier": random.choice(["free", "gold"])}
    )
    stock = random_events(
        random,
        4_000,
        lambda: {"shop": random.choice(SHOPS), "item": random.randrange(30)},
        lambda: {"price": random.randrange(2**62)},
    )
    for table, events, key in (USERS, users, "id"), (STOCK, stock, ["shop", "item"]):
        lake.ingest(table, events[:3_000], key=key)
        lake.ingest(table, events[3_000:], defer=defer)

    def label(number):
        time = random_time(random) + timedelta(microseconds=random.choice([-1, 0, 0, 1]))
        row = {"customer": random.randrange(-8, 220), "item": random.randrange(33), "placed": time}
        row["shop"] = random.choice([*SHOPS, "unknown"])
        return {"number": number} | {name: None if random.random() < 0.03 else value for name, value in row.items()}

    labels = [label(number) for number in range(count)]
    tier, price = oracle(users, ["id"], "tier"), oracle(stock, ["shop", "item"], "price")
    expected = [
        row
        | {"tier": tier((row["customer"],), row["placed"]), "price": price((row["shop"], row["item"]), row["placed"])}
        for row in labels
    ]
    assert sum(row["tier"] is not None and row["price"] is not None for row in expected) > count // 5

    in_pieces = pa.Table.from_pylist(labels).to_reader(max_chunksize=777)
    joined = ziplake.open(memory=memory).join(
        in_pieces, [USERS, STOCK], time_column="placed", on={USERS: "customer"}, select=["tier", "price"]
    )
    assert joined.to_list() == expected


@pytest.mark.parametrize("source", ["frame", "labels.parquet", "labels.csv"])
def test_many_labels_keep_their_order(shop, source):
    numbers = np.arange(300_000)
    labels = pa.table({"number": numbers, "id": numbers * 7 % 5, "at": pa.repeat(march(6), len(numbers))})
    pq.write_table(labels, "labels.parquet", row_group_size=20_000)
    pyarrow.csv.write_csv(labels, "labels.csv")
    joined = shop.join(labels if source == "frame" else Path(source), USERS, time_column="at").to_arrow()
    assert joined["number"].to_pylist() == numbers.tolist()
    assert joined["tier"].to_pylist() == [{1: "gold", 2: "free"}.get(key) for key in labels["id"].to_pylist()]


def test_it_agrees_with_pandas_and_polars(lake):
    random = np.random.default_rng(1)

    def frame(count):
        times = pd.Timestamp(march(1)) + pd.to_timedelta(np.sort(random.choice(5_000, count, replace=False)), "min")
        return pd.DataFrame({"id": random.integers(50, size=count), "at": times.as_unit("us")})

    events, labels = frame(2_000).assign(score=random.random(2_000)), frame(3_000)
    lake.ingest("scores", events, key="id", time_column="at")
    ours = lake.join(labels, "scores", time_column="at", select="score")
    pd.testing.assert_frame_equal(ours.to_pandas(), pd.merge_asof(labels, events, on="at", by="id"))
    theirs = pl.DataFrame(labels).join_asof(pl.DataFrame(events), on="at", by="id", check_sortedness=False)
    assert ours.to_polars().equals(theirs)


def column(rows, name):
    return rows.to_arrow()[name].to_pylist()


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
def test_a_time_without_a_zone_is_in_that_of_the_table(lake, unit, zone):
    # On the day on which New York's clocks go forward.
    change = datetime(2025, 3, 9, 7, tzinfo=UTC)
    events = {"id": [1, 1], "tier": ["free", "gold"], "_event_time": [march(1), change]}
    lake.ingest(USERS, events, key="id", timezone="America/New_York")
    times = pd.DatetimeIndex([change, change]).as_unit(unit) - pd.to_timedelta([1, 0], unit).as_unit(unit)
    times = times.tz_convert(zone) if zone else times.tz_convert("America/New_York").tz_localize(None)
    labels = pd.DataFrame({"id": 1, "at": times})
    joined = lake.join(labels, USERS, time_column="at", select="tier").to_pandas()
    pd.testing.assert_frame_equal(joined, labels.assign(tier=["free", "gold"]))


def test_a_day_has_its_last_state(lake):
    zone = ZoneInfo("Asia/Shanghai")
    events = {"id": [1, 1], "tier": ["free", "gold"], "_event_time": [march(1), datetime(2025, 3, 5, 20, tzinfo=zone)]}
    lake.ingest(USERS, events, key="id", grain="day", timezone=zone.key)
    for times in [date(2025, 3, 4), date(2025, 3, 5)], ["2025-03-04T15:59:59Z", "2025-03-04T16:00:00Z"]:
        assert column(lake.join({"id": [1, 1], "at": times}, USERS, time_column="at"), "tier") == ["free", "gold"]


@pytest.mark.parametrize(
    "keys", [[1.0, None], ["1", None], pa.array([1, None], pa.uint8()), pa.array([1, None]).dictionary_encode()]
)
def test_a_key_may_have_another_type(shop, keys):
    assert column(shop.join({"id": keys, "at": [march(6)] * 2}, USERS, time_column="at"), "tier") == ["gold", None]


def test_the_end_of_a_version_comes_only_when_asked(shop):
    labels = [{"id": 1, "at": march(2)}, {"id": 1, "at": march(6)}]
    assert shop.join(labels, USERS, time_column="at").columns == ["id", "at", "tier", "valid_from"]
    assert column(shop.join(labels, USERS, time_column="at", select="valid_to"), "valid_to") == [march(5), OPEN]


def test_columns_by_table_and_names_that_are_taken(shop):
    shop.ingest(STOCK, [{"shop": "a", "item": 7, "tier": "top", "price": 3}], key=["shop", "item"], at=march(1))
    labels = [{"ID": 1, "item": 7, "shop": "a", "At": march(6)}]
    both = shop.join(labels, [USERS, STOCK], time_column="at")
    assert both.columns[4:] == ["tier", "valid_from", "stock_tier", "price", "stock_valid_from"]
    chosen = shop.join(labels, [USERS, STOCK], time_column="at", on={STOCK: ["item", "shop"]}, select={STOCK: "price"})
    assert chosen.to_list() == [labels[0] | {"tier": "gold", "valid_from": march(5), "price": 3}]


def test_the_labels_are_not_copied_or_changed(shop):
    labels = pa.table(
        {"id": [1], "at": [march(6)], "wait": [timedelta(1)], "hash": pa.array([bytes(16)], pa.binary(16))}
    )
    joined = shop.join(labels, USERS, time_column="at").to_arrow()
    assert joined.select(labels.column_names) == labels
    assert joined["id"].chunk(0).buffers()[1].address == labels["id"].chunk(0).buffers()[1].address


def test_no_labels_give_no_rows(shop):
    joined = shop.join({"id": [], "at": []}, USERS, time_column="at")
    assert (len(joined), joined.to_arrow().schema.field("tier").type) == (0, pa.string())


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"tables": "shop.nothing"}, NotFoundError, "no table"),
        ({"tables": []}, InvalidInputError, "at least one table"),
        ({"time_column": "when"}, InvalidInputError, "no column 'when'; they have id, at"),
        ({"on": "customer"}, InvalidInputError, "no column 'customer'"),
        ({"on": ["id", "at"]}, InvalidInputError, "`on` must name one"),
        ({"on": {STOCK: "id"}}, InvalidInputError, "not among the tables"),
        ({"select": "city"}, InvalidInputError, "no table has"),
        ({"select": {USERS: "city"}}, InvalidInputError, "no column"),
        ({"labels": {"id": [1.5], "at": [march(1)]}}, InvalidInputError, "not a bigint"),
        ({"labels": {"id": [1], "at": ["soon"]}}, InvalidInputError, "soon"),
        ({"labels": pa.table([[1], [2], [march(1)]], ["id", "id", "at"])}, InvalidInputError, "several columns"),
        ({"labels": "it's missing.csv"}, InvalidInputError, "cannot read it's missing.csv"),
    ],
)
def test_what_is_refused(shop, change, kind, message):
    with pytest.raises(kind, match=message):
        shop.join(**{"labels": {"id": [1], "at": [march(1)]}, "tables": USERS, "time_column": "at"} | change)

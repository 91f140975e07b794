"""The benchmarks' data: tables of users, accounts and products, changes to them, and orders.

The same sizes always give the same rows.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import cycle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Shape = Callable[[Integers, Integers], pa.Table]
ROW_GROUP = 2**17
TIME = pa.timestamp("us", "UTC")
DAY = 86_400 * 10**6
NEW_YEAR = int(datetime(2025, 1, 1, tzinfo=UTC).timestamp()) * 10**6
# The `valid_to` of an open version, 9999-12-31.
OPEN_END = 253_402_214_400 * 10**6
BATCH_SPAN = 4 * DAY
TIERS = pa.array(["free", "bronze", "silver", "gold", "platinum"])
USER_COLUMNS = (
    "id bigint, name string, email string, phone string, city string, tier string, balance decimal(12,2),"
    " updated_at timestamptz"
)


def scatter(numbers: Integers, salt: int, below: int) -> Integers:
    """A hash of each number, in [0, below)."""
    mixed = numbers.astype(np.uint64) + np.uint64(salt << 56)
    for _ in range(3):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return (mixed % np.uint64(below)).astype(np.int64)


def text(*parts: str | Integers) -> pa.Array:
    pieces = [part if isinstance(part, str) else pa.array(part).cast(pa.string()) for part in parts]
    return pc.binary_join_element_wise(*pieces, "")


def money(cents: Integers) -> pa.Array:
    return pa.array(cents).cast(pa.decimal128(19, 0)).view(pa.decimal128(12, 2))


def users(ids: Integers, times: Integers) -> pa.Table:
    """Each user as written at its time. Name, email and phone never change; the rest changes with every write."""
    write = scatter(ids, 0, 2**50) ^ times
    return pa.table(
        {
            "id": ids,
            "name": text("Given", scatter(ids, 2, 1_000), " Kin", scatter(ids, 3, 5_000)),
            "email": text("m", scatter(ids, 4, 10**12), "@host", scatter(ids, 5, 20), ".example"),
            "phone": text("+1", 2 * 10**9 + scatter(ids, 6, 8 * 10**9)),
            "city": text("Town ", scatter(write, 7, 200)),
            "tier": TIERS.take(scatter(write, 8, len(TIERS))),
            "balance": money(scatter(write, 1, 10**7)),
            "updated_at": pa.array(times, TIME),
        }
    )


def accounts(ids: Integers, times: Integers) -> pa.Table:
    """Sixty columns under a uuid as text. One column in five changes with every write; some are often null."""
    digits = np.frombuffer(b"0123456789abcdef", np.uint8)
    letters = np.stack([digits[scatter(ids, 100 + place, 16)] for place in range(36)], axis=1)
    letters[:, [8, 13, 18, 23]], letters[:, 14] = ord("-"), ord("4")
    columns = {"id": pa.array(letters.view("S36").ravel()).cast(pa.string())}
    kinds: dict[str, Callable[[Integers], pa.Array]] = {
        "count": lambda drawn: pa.array(drawn % 1_000, pa.int32()),
        "status": lambda drawn: text("state-", drawn % 12),
        "amount": lambda drawn: money(drawn % 10**7),
        "note": lambda drawn: pc.if_else(drawn % 3 == 0, text("Reference ", drawn, " of ", drawn % 997), None),
        "flag": lambda drawn: pa.array(drawn % 2 == 0),
        "score": lambda drawn: pa.array(drawn % 10**4 / 16),
        "day": lambda drawn: pa.array(18_000 + drawn % 2_000, pa.int32()).cast(pa.date32()),
        "parent": lambda drawn: pa.array(drawn % 10**6),
    }
    write = scatter(ids, 0, 2**50) ^ times
    for number, (name, kind) in zip(range(58), cycle(kinds.items())):
        columns[f"{name}_{number}"] = kind(scatter(ids if number % 5 else write, 1 + number, 10**9))
    return pa.table({**columns, "updated_at": pa.array(times, TIME)})


def products(ids: Integers, times: Integers) -> pa.Table:
    write = scatter(ids, 0, 2**50) ^ times
    values = {"price": scatter(write, 1, 10**5) / 100, "stock": scatter(write, 2, 1_000)}
    return pa.table({"id": ids, **values, "updated_at": pa.array(times, TIME)})


def events(ids: Integers, times: Integers, deletes: NDArray[np.bool_] | None = None, shape: Shape = users) -> pa.Table:
    rows = shape(ids, times)
    gone = pa.array(np.zeros(len(ids), bool) if deletes is None else deletes)
    values = {name: pc.if_else(gone, None, rows[name]) for name in rows.column_names[1:]}
    op = pc.if_else(gone, "delete", "upsert")
    return pa.table({"id": rows["id"], **values, "_event_op": op, "_event_time": rows["updated_at"]})


def load(keys: int, shape: Shape) -> Iterator[pa.Table]:
    for first in range(1, keys + 1, ROW_GROUP):
        ids = np.arange(first, min(first + ROW_GROUP, keys + 1))
        yield events(ids, np.full(len(ids), NEW_YEAR), shape=shape)


def batches(keys: int, sizes: Iterable[int], shape: Shape, *, skewed: bool) -> Iterator[pa.Table]:
    """Four days of changes each, after the load: 85% updates of live keys, 10% inserts, 5% deletes.

    Updates fall evenly on the keys, or if `skewed` by Zipf's law: the nth key gets about 1/n of the first one's.
    """
    random = np.random.default_rng(2025)
    alive = np.arange(keys + 1) > 0
    for number, size in enumerate(sizes):
        deleted = random.choice(np.flatnonzero(alive), size // 20, replace=False)
        alive[deleted] = False
        inserted = len(alive) + np.arange(size // 10)
        live, updates = np.flatnonzero(alive), size - len(deleted) - len(inserted)
        updated = live[(len(live) ** random.random(updates)).astype(int)] if skewed else random.choice(live, updates)
        alive = np.append(alive, np.ones(len(inserted), bool))
        ids = random.permutation(np.concatenate([deleted, inserted, updated]))
        moments = 1 + np.sort(random.choice(BATCH_SPAN - 1, size, replace=False))
        yield events(ids, NEW_YEAR + number * BATCH_SPAN + moments, ~alive[ids], shape)


def orders(count: int, keys: int, span: int) -> pa.Table:
    """Facts about random users at random times. A few name a user who was not there at that time, or ever."""
    numbers = np.arange(count)
    return pa.table(
        {
            "order_id": numbers,
            "user_id": 1 + scatter(numbers, 9, keys * 21 // 20),
            "total": money(scatter(numbers, 10, 10**5)),
            "ordered_at": pa.array(NEW_YEAR + scatter(numbers, 11, span), TIME),
        }
    )


def delayed(in_order: list[pa.Table]) -> Iterator[pa.Table]:
    """The same events, with every tenth in the batch of a week later, or else in the last."""
    everything = pa.concat_tables(in_order)
    arrival = everything["_event_time"].cast(pa.int64()).to_numpy().copy()
    arrival[::10] += 7 * DAY
    batch = np.minimum((arrival - NEW_YEAR) // BATCH_SPAN, len(in_order) - 1)
    return (everything.filter(batch == number) for number in range(len(in_order)))


def this_month() -> int:
    """A time in the month that is still open, so that no partition is sealed during a run."""
    return int(datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0).timestamp()) * 10**6

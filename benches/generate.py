"""The benchmarks' data: a table of users, and changes to it. The same sizes always give the same rows."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Integers = NDArray[np.int64]
TIME = pa.timestamp("us", "UTC")
DAY = 86_400 * 10**6
NEW_YEAR = int(datetime(2025, 1, 1, tzinfo=UTC).timestamp()) * 10**6
BATCH_SPAN = 4 * DAY
TIERS = pa.array(["free", "bronze", "silver", "gold", "platinum"])
VALUES = ["name", "email", "phone", "city", "tier", "balance", "updated_at"]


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


def users(ids: Integers, times: Integers) -> pa.Table:
    """Each user as written at its time. Name, email and phone never change; the rest changes with every write."""
    write = scatter(ids, 0, 2**50) ^ times
    cents = scatter(write, 1, 10**7)
    return pa.table(
        {
            "id": ids,
            "name": text("Given", scatter(ids, 2, 1_000), " Kin", scatter(ids, 3, 5_000)),
            "email": text("m", scatter(ids, 4, 10**12), "@host", scatter(ids, 5, 20), ".example"),
            "phone": text("+1", 2 * 10**9 + scatter(ids, 6, 8 * 10**9)),
            "city": text("Town ", scatter(write, 7, 200)),
            "tier": TIERS.take(scatter(write, 8, len(TIERS))),
            "balance": pa.array(cents).cast(pa.decimal128(19, 0)).view(pa.decimal128(12, 2)),
            "updated_at": pa.array(times, TIME),
        }
    )


def events(ids: Integers, times: Integers, deletes: NDArray[np.bool_] | None = None) -> pa.Table:
    rows = users(ids, times)
    gone = pa.array(np.zeros(len(ids), bool) if deletes is None else deletes)
    values = {name: pc.if_else(gone, None, rows[name]) for name in VALUES}
    op = pc.if_else(gone, "delete", "upsert")
    return pa.table({"id": ids, **values, "_event_op": op, "_event_time": rows["updated_at"]})


def load(keys: int) -> pa.Table:
    return events(np.arange(1, keys + 1), np.full(keys, NEW_YEAR))


def batches(keys: int, count: int, size: int) -> Iterator[pa.Table]:
    """Four days of changes each, after `load(keys)`: 85% updates of random live keys, 10% inserts, 5% deletes."""
    random = np.random.default_rng(2025)
    alive = np.arange(keys + 1) > 0
    for number in range(count):
        deleted = random.choice(np.flatnonzero(alive), size // 20, replace=False)
        alive[deleted] = False
        inserted = len(alive) + np.arange(size // 10)
        updated = random.choice(np.flatnonzero(alive), size - len(deleted) - len(inserted))
        alive = np.append(alive, np.ones(len(inserted), bool))
        ids = random.permutation(np.concatenate([deleted, inserted, updated]))
        moments = 1 + np.sort(random.choice(BATCH_SPAN - 1, size, replace=False))
        yield events(ids, NEW_YEAR + number * BATCH_SPAN + moments, ~alive[ids])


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

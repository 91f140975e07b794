"""90 daily dumps of 100,000 rows with 1% churn: the bytes of both tables against one dump's."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from generate import DAY, NEW_YEAR, users
from measure import Options, Ziplake, file_sizes, properties, require
from report import megabytes, print_table, print_target

DAYS = 90
# The 90 days pass in a minute, in which no snapshot would grow old enough to expire.
EXPIRE_AT_ONCE = properties("history.expire.max-snapshot-age-ms=1")


def parquet_bytes(rows: pa.Table) -> int:
    sink = pa.MockOutputStream()
    pq.write_table(rows, sink, compression="zstd")
    return int(sink.size())


def run(options: Options) -> None:
    keys = options.scaled(100_000, 1_000)
    churn, turnover = keys // 100, keys // 1_000
    random, ziplake = np.random.default_rng(90), Ziplake(options.folder / "warehouse")
    ids, written = np.arange(keys), np.full(keys, NEW_YEAR)
    dump_bytes = parquet_bytes(users(ids, written))

    for day in range(DAYS):
        if day:
            # 1% of the rows are new each day: a tenth of those replace a deleted user, the rest are updates.
            changed = random.choice(keys, churn, replace=False)
            written[changed] = NEW_YEAR + day * DAY - random.integers(DAY, size=churn)
            ids[changed[:turnover]] = keys + day * turnover + np.arange(turnover)
        at = f"{date(2025, 1, 1) + timedelta(day)}T00:00:00Z"
        ziplake.ingest(users(ids, written).sort_by("id"), "--dump", "--at", at, *EXPIRE_AT_ONCE)
        ziplake("maintain")

    stages = []
    for stage, flags in {"`maintain` after each dump": [], "`maintain --force`": ["--force"]}.items():
        ziplake("maintain", *flags)
        # A second pass deletes the files that the first has let go of.
        ziplake("maintain")
        stages.append((stage, ziplake.total("bytes"), sum(file_sizes(ziplake.warehouse).values())))

    versions = keys + (DAYS - 1) * churn
    require(ziplake.status()["versions"] == versions, f"the history should have {versions} versions")
    ziplake("verify")
    print(f"{DAYS} dumps of {keys:,} rows, {megabytes(dump_bytes)} each as zstd Parquet; {versions:,} versions.\n")
    print_table(
        ["After", "Live data files", "On disk, with sidecars and metadata"],
        ([stage, *(f"{megabytes(size)} ({size / dump_bytes:.1f}x)" for size in both)] for stage, *both in stages),
    )
    _, live, on_disk = stages[0]
    print_target("Live bytes / one dump", live / dump_bytes, most=6)
    print_target("Bytes on disk after expiry / one dump", on_disk / dump_bytes, most=6)

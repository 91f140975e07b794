"""ziplake's own page codec against the `parquet` crate's, which `ZIPLAKE_PAGE_CODEC=parquet` selects.

Both sides do the same work as whole processes, and must end with the same rows.
"""

import shutil
from statistics import median

from dataset import standard
from measure import Options, Ziplake
from report import duration, print_table, print_target
from sql import history_of, require_rows

BATCHES = 7
REPEATS = 3
WORK = ["The load", "A batch", "`maintain --force`", "A scan to Parquet"]


def measure(options: Options, codec: str) -> list[float]:
    data, ziplake = standard(options), Ziplake(options.folder / codec, ZIPLAKE_PAGE_CODEC=codec)
    batches, history = data.batches()[:BATCHES], options.folder / "history.parquet"
    seconds = [
        ziplake("ingest", data.load(), "--key", "id").seconds,
        median(ziplake("ingest", batch).seconds for batch in batches),
        ziplake("maintain", "--force").seconds,
        ziplake("scan", "--all", "--out", history, output="parquet").seconds,
    ]
    require_rows(history_of(data.load(), *batches), {codec: [history]})
    shutil.rmtree(ziplake.warehouse)
    return seconds


def run(options: Options) -> None:
    turns = [(measure(options, "own"), measure(options, "parquet")) for _ in range(REPEATS)]
    own, library = ([median(times) for times in zip(*side, strict=True)] for side in zip(*turns, strict=True))
    print(f"Medians of {REPEATS}.\n")
    rows = zip(WORK, own, library, strict=True)
    cells = ([work, duration(ours), duration(theirs), f"{theirs / ours:.2f}"] for work, ours, theirs in rows)
    print_table(["", "Own codec", "`parquet` crate", "Ratio"], cells)
    print_target("A batch, the `parquet` crate / the own codec", library[1] / own[1], least=1.2)

"""The open versions of a maintained table against the same rows in zstd, and what that packing costs a batch."""

from statistics import median

import pyarrow.parquet as pq

from dataset import standard
from measure import Options, Ziplake, file_sizes, properties
from report import duration, megabytes, print_table, print_target


def open_bytes(ziplake: Ziplake) -> int:
    return sum(part["bytes"] for part in ziplake.status()["partitions"] if part["partition"].endswith("9999-12"))


def in_zstd(ziplake: Ziplake) -> int:
    """The current rows in key order, as pyarrow packs them."""
    file = ziplake.warehouse.with_suffix(".parquet")
    ziplake("scan", "--out", file, output="parquet")
    pq.write_table(pq.read_table(file).sort_by("id"), file, compression="zstd", compression_level=1)
    return file.stat().st_size


def run(options: Options) -> None:
    data, ziplake, rows, ratios = standard(options), Ziplake(options.folder / "warehouse"), [], []

    def note(title: str) -> float:
        size, floor = open_bytes(ziplake), in_zstd(ziplake)
        folder = sum(file_sizes(ziplake.warehouse).values())
        rows.append([title, megabytes(size), f"{size / floor:.2f}", megabytes(folder)])
        return size / floor

    ziplake("ingest", data.load(), "--key", "id", *properties("history.expire.max-snapshot-age-ms=0"))
    note("After the load")
    ziplake("maintain")
    ratios.append(note("Maintained"))
    seconds = []
    for batch in data.batches():
        seconds.append(ziplake("ingest", batch).seconds)
        ziplake("maintain")
        ratios.append(open_bytes(ziplake) / in_zstd(ziplake))
    note(f"After {len(seconds)} batches, each followed by `maintain`")

    print(f"Snapshots expire at once. The median batch on the maintained table took {duration(median(seconds))}.\n")
    print_table(["", "Open versions", "Times their size in zstd", "The warehouse's folder"], rows)
    print_target("A maintained table's open versions / zstd, at the most", max(ratios), most=1.5)

"""A workload's input files, kept from run to run, and the table that several benchmarks read."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import generate
from measure import Options, Ziplake
from sql import connect, history_of, joined, parquet, quoted


def write(file: Path, tables: Iterable[pa.Table]) -> None:
    first = next(rest := iter(tables))
    with pq.ParquetWriter(file, first.schema, compression="zstd") as writer:
        for table in chain([first], rest):
            writer.write_table(table, generate.ROW_GROUP)


def write_each(folder: Path, tables: Iterable[pa.Table]) -> None:
    folder.mkdir()
    for number, table in enumerate(tables):
        write(folder / f"{number:05}.parquet", [table])


@dataclass(frozen=True)
class Dataset:
    """A load of `keys` rows, and then a batch of changes for each of `sizes`."""

    options: Options
    name: str
    keys: int
    sizes: list[int]
    shape: generate.Shape = generate.users
    skewed: bool = False

    def load(self) -> Path:
        rows = generate.load(self.keys, self.shape)
        return self.options.cached(f"{self.name}-load.parquet", lambda file: write(file, rows))

    def batches(self, further: int = 0) -> list[Path]:
        """With `further`, the same batches and so many more."""
        sizes = self.sizes + self.sizes[-1:] * further
        tables = generate.batches(self.keys, sizes, self.shape, skewed=self.skewed)
        folder = self.options.cached(f"{self.name}-{len(sizes)}-batches", lambda folder: write_each(folder, tables))
        return sorted(folder.iterdir())

    def late_batches(self) -> list[Path]:
        def make(folder: Path) -> None:
            write_each(folder, generate.delayed([pq.read_table(file) for file in self.batches()]))

        return sorted(self.options.cached(f"{self.name}-late-batches", make).iterdir())

    def history(self, row_group: int = 122_880) -> Path:
        """The versions that every side should end with, sorted. The row groups are by default DuckDB's own."""

        def make(file: Path) -> None:
            versions = f"{history_of(self.load(), *self.batches())} ORDER BY id, valid_from"
            with connect() as db:
                layout = f"FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {row_group}"
                db.execute(f"COPY ({versions}) TO {quoted(file)} ({layout})")

        return self.options.cached(f"{self.name}-history-{row_group}.parquet", make)

    def facts(self, count: int) -> Path:
        def make(file: Path) -> None:
            write(file, [generate.orders(count, self.keys, len(self.sizes) * generate.BATCH_SPAN)])

        return self.options.cached(f"{self.name}-{count}-facts.parquet", make)

    def asks(self, count: int) -> list[str]:
        """Lookups of random keys and times that have an answer, as lines for the probe: key, time and answer."""

        def make(file: Path) -> None:
            query = f"""
                SELECT concat_ws(chr(9), user_id, epoch_us(ordered_at), concat(
                    [user_id, (balance * 100)::BIGINT, epoch_us(updated_at), epoch_us(valid_from), epoch_us(valid_to)]
                        ::VARCHAR,
                    ' ', name, email, phone, city, tier))
                FROM ({joined(self.facts(count * 5 // 4), self.history())})
                WHERE valid_from IS NOT NULL ORDER BY order_id LIMIT {count}"""
            with connect() as db:
                file.write_text("\n".join(line for (line,) in db.sql(query).fetchall()))

        return self.options.cached(f"{self.name}-{count}-asks.tsv", make).read_text().splitlines()

    def rows(self) -> str:
        return f"FROM {parquet(self.history())}"

    def place(self) -> Path:
        """Where the run's one table of this data is."""
        return self.options.shared / self.name

    def table(self) -> Ziplake:
        """That table after all batches and one `maintain`. It is built unless an earlier benchmark has left it."""
        ziplake = Ziplake(self.place())
        if not ziplake.warehouse.exists():
            for file in (self.load(), *self.batches()):
                ziplake("ingest", file, "--key", "id")
            ziplake("maintain")
        return ziplake


def standard(options: Options) -> Dataset:
    return Dataset(options, "standard", options.scaled(2_000_000, 800), [options.scaled(50_000, 20)] * 20)

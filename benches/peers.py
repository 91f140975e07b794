"""A workload on other engines: `peers.py NAME FOLDER RESULT LOAD BATCH...` prints each step's cost.

A step is timed inside the warm process, so a peer pays for no start-up. RESULT gets the final history, as Parquet.
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from measure import ROOT, bytes_added, file_sizes
from sql import END, closings, connect, first_versions, merge_source, new_versions


class Peer(Protocol):
    def load(self, file: Path) -> None: ...
    def apply(self, file: Path) -> None: ...
    def history(self) -> pa.Table | None: ...


class Floor:
    """No history at all: what it costs to read a batch, sort it and write it once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def apply(self, file: Path) -> None:
        pq.write_table(pq.read_table(file).sort_by("id"), self.folder / file.name, compression="zstd")

    load = apply

    def history(self) -> None:
        return None


class DuckDb:
    """A native table with an index on the key, which it needs to answer a lookup quickly."""

    def __init__(self, folder: Path) -> None:
        self.db = connect(folder / "history.duckdb")

    def load(self, file: Path) -> None:
        self.db.read_parquet(str(file)).create_view("events")
        self.db.execute(f"CREATE TABLE history AS {first_versions(file)}; CREATE INDEX by_key ON history (id)")

    def apply(self, file: Path) -> None:
        self.db.read_parquet(str(file)).create_view("events")
        # With `=` in place of `>=`, DuckDB picks a far slower plan.
        self.db.execute(f"""
            BEGIN;
            UPDATE history SET valid_to = closing.valid_to FROM ({closings()}) closing
            WHERE history.id = closing.id AND history.valid_to >= {END};
            INSERT INTO history {new_versions(file)};
            COMMIT""")

    def history(self) -> pa.Table:
        return self.db.table("history").to_arrow_table()


class Delta:
    """A delta-rs MERGE, on a table partitioned so that it reads and rewrites only the open versions."""

    def __init__(self, folder: Path) -> None:
        import deltalake

        self.deltalake, self.folder, self.db = deltalake, folder, connect()
        self.zstd = deltalake.WriterProperties(compression="ZSTD")

    def staged(self, query: str, file: Path) -> pa.Table:
        self.db.read_parquet(str(file)).create_view("events")
        return self.db.sql(f"SELECT *, valid_to = {END} AS is_current FROM ({query})").to_arrow_table()

    def load(self, file: Path) -> None:
        rows = self.staged(first_versions(file), file)
        self.deltalake.write_deltalake(self.folder, rows, partition_by=["is_current"], writer_properties=self.zstd)

    def apply(self, file: Path) -> None:
        source = self.staged(merge_source(file), file)
        on = "t.id = s.closes AND t.is_current = true"
        merge = self.deltalake.DeltaTable(self.folder).merge(source, on, "s", "t", writer_properties=self.zstd)
        merge.when_matched_update({"valid_to": "s.valid_to", "is_current": "false"})
        merge.when_not_matched_insert({name: f"s.{name}" for name in source.column_names[1:]}, "s.closes IS NULL")
        merge.execute()

    def history(self) -> pa.Table:
        files = self.deltalake.DeltaTable(self.folder).file_uris()
        return self.db.read_parquet(files, hive_partitioning=False).to_arrow_table()


class Spark:
    """Spark's MERGE into an Iceberg table with ziplake's partitions, merge on read."""

    def __init__(self, folder: Path) -> None:
        from pyspark.sql import SparkSession

        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        builder = SparkSession.Builder().master("local[*]")
        for key, value in {
            "driver.extraClassPath": str(ROOT / "target/jars/spark/*"),
            "driver.host": "127.0.0.1",
            "driver.memory": "4g",
            "sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
            "sql.catalog.lake.type": "hadoop",
            "sql.catalog.lake.warehouse": str(folder),
            "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
            "sql.session.timeZone": "UTC",
            "sql.shuffle.partitions": str(os.cpu_count()),
            "ui.enabled": "false",
            "ui.showConsoleProgress": "false",
        }.items():
            builder = builder.config(f"spark.{key}", value)
        self.spark = builder.getOrCreate()

    def sql(self, statement: str, file: Path) -> None:
        self.spark.read.parquet(str(file)).createOrReplaceTempView("events")
        self.spark.sql(statement.replace("TIMESTAMPTZ", "TIMESTAMP"))

    def load(self, file: Path) -> None:
        layout = "PARTITIONED BY (months(valid_to)) TBLPROPERTIES ('write.merge.mode' = 'merge-on-read')"
        self.sql(f"CREATE TABLE lake.bench.history USING iceberg {layout} AS {first_versions(file)}", file)

    def apply(self, file: Path) -> None:
        merge = f"""
            MERGE INTO lake.bench.history t USING ({merge_source(file)}) s ON t.id = s.closes AND t.valid_to = {END}
            WHEN MATCHED THEN UPDATE SET valid_to = s.valid_to
            WHEN NOT MATCHED AND s.closes IS NULL THEN INSERT *"""
        self.sql(merge, file)

    def history(self) -> pa.Table:
        return self.spark.table("lake.bench.history").toArrow()


PEERS: dict[str, Callable[[Path], Peer]] = {"delta": Delta, "duckdb": DuckDb, "floor": Floor, "spark": Spark}


def main() -> None:
    folder, result, load, *batches = map(Path, sys.argv[2:])
    folder.mkdir()
    peer = PEERS[sys.argv[1]](folder)
    for file in (load, *batches):
        before, start = file_sizes(folder), time.perf_counter()
        (peer.load if file == load else peer.apply)(file)
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        # Not measured: DuckDB writes in place, and Spark's memory is another process's.
        written = None if isinstance(peer, DuckDb) else bytes_added(folder, before)
        print(json.dumps([seconds, None if isinstance(peer, Spark) else peak, written]))
    if batches and (history := peer.history()) is not None:
        pq.write_table(history, result)


if __name__ == "__main__":
    main()

"""Reads the log as ziplake does: each row's true arrival, without the rows that are no events or are retracted.

The result has `op`, `time`, `position`, `arrival`, `unchanged`, `kind`, `server`, `shard`, and the source's columns as
`c` and their field id.
"""

import json

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from order import KINDS
from rules import Rules
from zipper import Json, Refused, Table, Zipper, quoted

# The start of the year 1, and two days, in microseconds.
EARLIEST = -62_135_596_800_000_000
FUTURE = 2 * 86_400_000_000
# The field ids of the columns that say where a connector's event is from. A log of format version 1 lacks them.
KIND_ID, SERVER_ID, SHARD_ID = 1_000_000, 999_999, 999_998


def standing_events(spark: SparkSession, zipper: Zipper, rules: Rules, snapshot: Json) -> DataFrame:
    events = valid(rows(spark, zipper, snapshot).join(F.broadcast(files(spark, zipper.log, snapshot)), "file"), rules)
    op, time, position = F.col("op"), F.col("time"), F.col("position")
    if not events.where((op == "truncate") & position.isNull() & (F.size("unchanged") > 0)).isEmpty():
        raise Refused(
            f"{zipper.log.name} stores a dump as its difference from another; this job reads only whole dumps"
        )

    retracts = events.where(op == "retract").select(
        time.alias("start"), position.try_cast("long").alias("end"), F.col("arrival").alias("retracted")
    )
    voided = (time >= F.col("start")) & (time < F.col("end")) & (F.col("arrival") < F.col("retracted"))
    return events.where(op != "retract").join(F.broadcast(retracts), voided, "anti")


def rows(spark: SparkSession, zipper: Zipper, snapshot: Json) -> DataFrame:
    # A snapshot is read with the names and types that the columns had when it was made.
    then, types = zipper.log.fields(snapshot), spark.table(zipper.history.name).schema

    def stored(number: int, kind: DataType | str) -> Column:
        return (F.col(quoted(then[number]["name"])) if number in then else F.lit(None)).cast(kind)

    def source(number: int, name: str) -> Column:
        return stored(number, types[name].dataType).alias(f"c{number}")

    kind = stored(KIND_ID, "string")
    return spark.sql(f"""
        SELECT *, _file, _pos FROM {zipper.log.name} VERSION AS OF {snapshot["snapshot-id"]}
    """).select(
        *(source(number, field["name"]) for number, field in zipper.log.source_fields().items()),
        F.col("_event_op").alias("op"),
        F.unix_micros("_event_time").alias("time"),
        F.col("_event_position").alias("position"),
        F.col("_event_arrival").alias("stored"),
        F.col("_event_unchanged").alias("unchanged"),
        F.when(kind.isin(*KINDS), kind).alias("kind"),
        stored(SERVER_ID, "long").alias("server"),
        stored(SHARD_ID, "string").alias("shard"),
        F.col("_file").alias("file"),
        F.col("_pos").alias("place"),
    )


def files(spark: SparkSession, log: Table, snapshot: Json) -> DataFrame:
    """For each data file: its commit, the time of that in microseconds, and the job of ziplake's that wrote it."""
    snapshots = [[each["sequence-number"], each["timestamp-ms"] * 1000] for each in log.metadata["snapshots"]]
    known = F.from_json(F.lit(json.dumps(snapshots)), "array<array<long>>")
    # Once a file's snapshot has expired, the next that is known stands for it.
    later = F.filter(known, lambda each: each[0] >= F.col("commit"))
    # But ziplake records the times of other engines' commits before that, as `commit:milliseconds`.
    recorded = F.str_to_map(F.lit(log.properties.get("ziplake.state.foreign-commits", "")))
    committed = F.coalesce(
        F.try_element_at(recorded, F.col("commit").cast("string")).cast("long") * 1000,
        F.array_min(F.transform(later, lambda each: each[1])),
    )
    return spark.sql(f"""
        SELECT data_file.file_path AS file, sequence_number AS commit
        FROM {log.name}.entries VERSION AS OF {snapshot["snapshot-id"]} WHERE status < 2 AND data_file.content = 0
    """).select(
        "file",
        "commit",
        committed.alias("committed"),
        F.regexp_extract("file", r"/(append|flush|zip|compact|seal|cluster\d+)-[^/]*$", 1).alias("writer"),
    )


def valid(rows: DataFrame, rules: Rules) -> DataFrame:
    op, stored, writer = F.col("op"), F.col("stored"), F.col("writer")
    # An append stores the commit that it expects to be, and may have lost that race.
    place = F.coalesce(stored.bitwiseAND(0xFFFF_FFFF), F.col("place"))
    arrival = F.when(stored.isNotNull() & (writer != "append"), stored).otherwise(F.shiftleft("commit", 32) + place)

    keyed = op.isin("upsert", "delete")
    for number in rules.key:
        keyed &= F.col(f"c{number}").isNotNull()
    placed = F.col("position").isNotNull() | (F.lit(rules.order == "time") & (op != "retract"))
    timely = F.col("time").between(EARLIEST, F.col("committed") + FUTURE)
    is_event = (writer != "") | ((keyed | op.isin("truncate", "retract")) & placed & timely)
    columns = [f"c{number}" for number in rules.columns]
    own = ["op", "time", "position", "unchanged", "kind", "server", "shard"]
    return rows.where(is_event).select(*columns, *own, arrival.alias("arrival"))

"""Iceberg's format version 3, as Spark and PyIceberg see it: deletion vectors and row lineage."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from driver import LOG, USERS, Ziplake
from engines import Spark, recipe
from source import in_order
from test_readers import MAY, create, delete_formats, ingest_with_deletes
from test_spark_maintenance import assert_answers, assert_settles, maintain_with_spark


def assert_all_read(ziplake, spark, source):
    spark.sql(f"REFRESH TABLE {USERS}")
    assert in_order(spark.sql(f"SELECT * FROM {USERS}")) == source.versions()
    assert in_order(ziplake.iceberg().scan().to_arrow().to_pylist()) == source.versions()
    assert_answers(ziplake, source)


def lineage(spark, table=USERS, identity="id, valid_from, valid_to"):
    """Each row's id and the sequence number of its last change. No two rows have one id."""
    spark.sql(f"REFRESH TABLE {table}")
    rows = spark.sql(f"SELECT {identity}, _row_id, _last_updated_sequence_number FROM {table}")
    ids = Counter(row["_row_id"] for row in rows)
    assert None not in ids and len(ids) == len(rows)
    return {tuple(row.values())[:-2]: tuple(row.values())[-2:] for row in rows}


def data_files(ziplake, table=USERS):
    return {task.file.file_path for task in ziplake.iceberg(table).scan().plan_files()}


@pytest.mark.parametrize("mode", ["mor", "cow"])
def test_a_row_keeps_its_id_when_it_moves_to_another_file(ziplake, spark, source, mode):
    create(ziplake, 3, "--write-mode", mode, "--set", "ziplake.compaction.inline=false")
    ingest_with_deletes(ziplake, source)
    assert delete_formats(ziplake) == ({"PUFFIN"} if mode == "mor" else set())
    assert_all_read(ziplake, spark, source)

    before = lineage(spark)
    ziplake.ingest(source.emit((source.open()[5]["id"], "Eve", "new", "upsert", MAY)))
    after = lineage(spark)
    assert len(before.items() - after.items()) == 1
    assert len(after.items() - before.items()) == 2

    files, events = data_files(ziplake), lineage(spark, LOG, "id, _event_time")
    ziplake("maintain", USERS, "--force")
    assert data_files(ziplake) != files
    assert (lineage(spark), lineage(spark, LOG, "id, _event_time")) == (after, events)
    assert_all_read(ziplake, spark, source)

    erased = source.open()[0]["id"]
    ziplake("erase", USERS, erased)
    assert lineage(spark) == {version: row for version, row in after.items() if version[0] != erased}


def test_an_upgrade_with_position_deletes_in_place(ziplake, spark, source):
    create(ziplake, 2)
    ingest_with_deletes(ziplake, source)
    ziplake("alter", USERS, "--set", "format-version=3")
    assert (ziplake.iceberg().format_version, ziplake.iceberg(LOG).format_version) == (3, 3)
    assert_all_read(ziplake, spark, source)

    ziplake.ingest(source.emit((source.open()[5]["id"], "Eve", "new", "upsert", MAY)))
    assert "PUFFIN" in delete_formats(ziplake)
    assert_all_read(ziplake, spark, source)
    before = lineage(spark)
    ziplake("maintain", USERS, "--force")
    assert "PARQUET" not in delete_formats(ziplake)
    assert lineage(spark) == before
    assert_all_read(ziplake, spark, source)


def test_sparks_maintenance_between_commits(ziplake, spark, source):
    create(ziplake, 3)
    ingest_with_deletes(ziplake, source)
    before = lineage(spark)
    maintain_with_spark(ziplake, spark)
    ziplake("maintain", USERS, "--force")
    assert lineage(spark) == before
    ziplake.ingest(source.month(6))
    assert_settles(ziplake, spark, source)


def test_vectors_that_spark_wrote_into_one_file(ziplake, spark, source):
    create(ziplake, 3, "--set", "write.delete.mode=merge-on-read")
    ingest_with_deletes(ziplake, source)
    spark.sql(f"DELETE FROM {USERS} WHERE id < 10")
    shared = spark.sql(f"SELECT file_path FROM {USERS}.delete_files GROUP BY 1 HAVING count(*) > 1")
    assert shared
    assert in_order(ziplake.rows("scan", USERS, "--all")) == [row for row in source.versions() if row["id"] >= 10]
    ziplake("rebuild", USERS)
    assert_all_read(ziplake, spark, source)


def test_a_copy_keeps_the_vectors_and_the_ids(ziplake, jvm, spark, source, tmp_path):
    create(ziplake, 3)
    ingest_with_deletes(ziplake, source)
    before = lineage(spark)
    (tmp_path / "copy").mkdir()
    copy = Ziplake(tmp_path / "copy")
    ziplake("copy", copy.warehouse)
    (tmp_path / "warehouse").rename(tmp_path / "gone")

    on_copy = Spark(jvm, recipe("spark/sqlite.conf", warehouse=copy.warehouse))
    assert delete_formats(copy) == {"PUFFIN"}
    assert lineage(on_copy) == before
    assert_all_read(copy, on_copy, source)


def test_spark_appends_to_the_log(ziplake, spark, source):
    create(ziplake, 3)
    ingest_with_deletes(ziplake, source)
    spark.sql(recipe("spark/append.sql"))
    at = datetime(2025, 5, 2, 9, 30, tzinfo=UTC)
    source.emit((1001, "Noor", "gold", "upsert", at), (7, None, None, "delete", at.replace(minute=31)))
    assert_settles(ziplake, spark, source)
    assert len(lineage(spark, LOG, "id, _event_time")) == len(source.events)

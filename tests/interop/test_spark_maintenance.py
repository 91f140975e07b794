"""Spark's procedures run on both tables between ziplake's commits, and no answer changes."""

import os
import time
from datetime import UTC, datetime

import pytest

from driver import LOG, USERS
from engines import recipe
from source import MARCH_10, in_order


def assert_answers(ziplake, source):
    assert in_order(ziplake.rows("scan", USERS, "--all")) == source.versions()
    assert in_order(ziplake.rows("scan", USERS, "--at", MARCH_10.isoformat())) == source.at(MARCH_10)
    row = source.open()[0]
    assert ziplake.rows("get", USERS, row["id"]) == [row]
    ziplake("verify", USERS)


def assert_settles(ziplake, spark, source):
    ziplake("maintain", USERS)
    assert ziplake.pending() == 0
    assert_answers(ziplake, source)
    assert in_order(spark.sql(f"SELECT * FROM {USERS}")) == source.versions()


def maintain_with_spark(ziplake, spark):
    """Runs the recipe so that it rewrites every file, expires all but one snapshot, and may remove any file."""
    orphans = [ziplake.warehouse / table.replace(".", "/") / "data/orphan.parquet" for table in (USERS, LOG)]
    for orphan in orphans:
        orphan.touch()
    last_week = time.time() - 7 * 86_400
    for path in (ziplake.warehouse / "shop").rglob("*"):
        os.utime(path, (last_week, last_week))

    script = recipe("spark/maintain.sql").replace("strategy =>", "options => map('rewrite-all', 'true'), strategy =>")
    spark.sql(script.replace("expire_snapshots(", "expire_snapshots(older_than => TIMESTAMP '2999-01-01', "))

    assert not any(orphan.exists() for orphan in orphans)
    for table in (USERS, LOG):
        assert spark.sql(f"SELECT operation FROM {table}.snapshots") == [{"operation": "replace"}]


def test_between_commits(ziplake, spark, users):
    ziplake("maintain", USERS)
    sidecars = set(ziplake.warehouse.rglob("_index/*"))
    maintain_with_spark(ziplake, spark)
    assert sidecars and all(sidecar.exists() for sidecar in sidecars)
    assert ziplake.pending() == 0
    assert_answers(ziplake, users)

    ziplake.ingest(users.month(5))
    assert_answers(ziplake, users)
    maintain_with_spark(ziplake, spark)
    ziplake.ingest(users.emit((9, "Late", "gold", "upsert", datetime(2025, 2, 14, tzinfo=UTC))))
    ziplake("maintain", USERS, "--force")
    assert_settles(ziplake, spark, users)


def test_with_deferred_events_pending(ziplake, spark, users):
    # April again, so that Spark merges pending events and zipped ones into one file.
    ziplake.ingest(users.month(4), "--defer")
    ziplake.ingest(users.month(5), "--defer")
    maintain_with_spark(ziplake, spark)
    assert_answers(ziplake, users)
    assert_settles(ziplake, spark, users)

    ziplake.ingest(users.month(2))
    assert_settles(ziplake, spark, users)


def test_a_tie_keeps_its_winner(ziplake, spark, source):
    for name in ("first", "second", "last"):
        ziplake.ingest(source.emit((1, name, None, "upsert", MARCH_10)))
    spark.sql(f"CALL system.rewrite_data_files('{LOG}', 'sort', 'name', map('rewrite-all', 'true'))")
    ziplake("rebuild", USERS)
    assert [row["name"] for row in ziplake.rows("history", USERS, 1)] == ["last"]


@pytest.mark.parametrize("then", ["maintain", "ingest"])
def test_a_rollback_of_the_history_is_zipped_again(ziplake, spark, users, then):
    before = ziplake.iceberg().current_snapshot().snapshot_id
    ziplake.ingest(users.month(5))
    ziplake.ingest(users.month(2))
    spark.sql(f"CALL system.rollback_to_snapshot('{USERS}', {before})")
    assert in_order(ziplake.rows("scan", USERS, "--all")) == users.versions()
    if then == "ingest":
        ziplake.ingest(users.month(6))
    assert_settles(ziplake, spark, users)


def test_an_edit_of_the_history_is_reported_and_mended(ziplake, spark, users):
    spark.sql(f"UPDATE {USERS} SET tier = 'edited' WHERE id = 3")
    with pytest.raises(AssertionError, match="rebuild"):
        ziplake("verify", USERS)
    ziplake("rebuild", USERS)
    assert_settles(ziplake, spark, users)

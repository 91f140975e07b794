"""Spark and PyIceberg read the history through the SQLite catalog, with no plug-in."""

from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from driver import LOG, USERS
from engines import recipe
from source import MARCH_10, in_order

AS_OF = f"valid_from <= '{MARCH_10.isoformat()}' AND valid_to > '{MARCH_10.isoformat()}'"


def assert_everyone_reads(expected, ziplake, spark):
    assert in_order(ziplake.rows("scan", USERS, "--all")) == expected
    assert in_order(ziplake.iceberg().scan().to_arrow().to_pylist()) == expected
    assert in_order(spark.sql(f"SELECT * FROM {USERS}")) == expected


def remove_files(spark, condition):
    """Deletes data files behind the table's back: a query that still works has skipped them."""
    files = spark.sql(f"SELECT file_path FROM {USERS}.data_files WHERE {condition}")
    assert files
    for file in files:
        Path(file["file_path"].removeprefix("file:")).unlink()


@pytest.mark.parametrize("mode", ["mor", "cow"])
def test_updates_deletes_late_events_and_compaction(ziplake, spark, source, mode):
    for month in (1, 3, 4, 2):
        ziplake.ingest(source.month(month), "--write-mode", mode)
    ziplake.ingest(source.emit(*((key, "Eve", "new", "upsert", datetime(2025, 5, 1, tzinfo=UTC)) for key in (3, 4))))
    assert bool(spark.sql(f"SELECT file_path FROM {USERS}.delete_files")) == (mode == "mor")
    assert_everyone_reads(source.versions(), ziplake, spark)

    ziplake("maintain", USERS, "--force")
    assert spark.sql(f"SELECT file_path FROM {USERS}.delete_files") == []
    assert_everyone_reads(source.versions(), ziplake, spark)
    assert spark.sql(f"SELECT count(*) AS n FROM {USERS}") == [{"n": len(source.versions())}]
    logged = spark.sql(f"SELECT id, name, tier, _event_op, _event_time FROM {LOG} ORDER BY _event_time, id")
    assert logged == source.log()


def test_an_as_of_query_skips_earlier_months(ziplake, spark, users):
    remove_files(spark, "readable_metrics.valid_to.upper_bound < TIMESTAMP '2025-03-01'")
    assert in_order(spark.sql(recipe("spark/as_of.sql"))) == users.at(MARCH_10)
    assert in_order(ziplake.iceberg().scan(AS_OF).to_arrow().to_pylist()) == users.at(MARCH_10)


@pytest.mark.parametrize("zone", ["Asia/Shanghai", "America/Los_Angeles"])
def test_open_versions_in_any_session_zone(spark, users, zone):
    spark.session.conf.set("spark.sql.session.timeZone", zone)
    assert sorted(row["id"] for row in spark.sql(recipe("spark/open.sql"))) == [row["id"] for row in users.open()]


def test_day_grain_with_rollover_reads_one_month(ziplake, spark, source):
    for month in range(1, 5):
        ziplake.ingest(source.month(month), "--grain", "day", "--rollover", "monthly")
    assert_everyone_reads(in_order(ziplake.rows("scan", USERS, "--all")), ziplake, spark)

    remove_files(spark, "month(readable_metrics.valid_from.lower_bound) <> 3")
    days_end = datetime(2025, 3, 10, 23, 59, 59, tzinfo=UTC)
    expected = [(row["id"], row["name"], row["tier"]) for row in source.at(days_end)]
    that_day = "valid_from <= '2025-03-10' AND valid_to > '2025-03-10'"
    for rows in (
        spark.sql(f"SELECT * FROM {USERS} WHERE {that_day}"),
        ziplake.iceberg().scan(that_day).to_arrow().to_pylist(),
    ):
        assert [(row["id"], row["name"], row["tier"]) for row in in_order(rows)] == expected
        assert min(row["valid_from"] for row in rows) == date(2025, 3, 1)


def test_files_partitioned_by_month_and_by_day_are_read_together(ziplake, spark, source):
    for month in (1, 2):
        ziplake.ingest(source.month(month))
    ziplake("alter", USERS, "--partition", "day")
    ziplake.ingest(source.month(3))
    ziplake.ingest(source.emit((5, "Late", "gold", "upsert", datetime(2025, 1, 15, tzinfo=UTC))))
    assert len(spark.sql(f"SELECT DISTINCT spec_id FROM {USERS}.data_files")) == 2
    assert_everyone_reads(source.versions(), ziplake, spark)
    assert in_order(spark.sql(recipe("spark/as_of.sql"))) == source.at(MARCH_10)

    ziplake("maintain", USERS, "--force")
    assert_everyone_reads(source.versions(), ziplake, spark)


def test_sparks_planner_gets_distinct_counts(ziplake, spark, users):
    ziplake("maintain", USERS, "--force")
    spark.session.conf.set("spark.sql.cbo.enabled", "true")
    plan = spark.session.table(USERS).select("id")._jdf.queryExecution().optimizedPlan()
    counted = plan.stats().attributeStats().apply(plan.output().head()).distinctCount().get()
    assert int(str(counted)) == len({row["id"] for row in users.versions()})

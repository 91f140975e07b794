"""What every reader of a history must get right.

The tests of a reader, such as test_polars.py and those in tests/extended, subclass `Checks` and supply the fixture
`reader`.
"""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

import test_pages
from driver import LOG, USERS
from source import END, EVENT, MARCH_10, in_order
from test_types import DAYS, ingest

# The format of the delete files, in each version of Iceberg's format that ziplake writes.
DELETE_FORMATS = {2: "PARQUET", 3: "PUFFIN"}
MAY = datetime(2025, 5, 1, tzinfo=UTC)
HALF_PAST_EIGHT = time(8, 30, 0, 123_456)


class Reader:
    """An engine that is attached to `ziplake serve`."""

    # How it shows HALF_PAST_EIGHT.
    half_past_eight = HALF_PAST_EIGHT

    def as_of(self):
        """The rows of its recipe, which asks for MARCH_10."""
        raise NotImplementedError

    def sql(self, query):
        raise NotImplementedError

    def name(self, table):
        return table

    def rows(self, table=USERS):
        return self.sql(f"SELECT * FROM {self.name(table)}")

    def shown(self, row):
        """A row of `typed`, in the types that this engine has."""
        return row


def create(ziplake, format_version, *options):
    """Creates the table with its key alone. The first ingest adds the other columns."""
    version = ("--set", f"format-version={format_version}")
    ziplake("create", USERS, "--key", "id", "--columns", "id bigint", *version, *options)
    assert ziplake.iceberg().format_version == format_version


def ingest_with_deletes(ziplake, source):
    """Five months, one of them late. The last commits are small, so that they delete rows and leave their files."""
    for month in (1, 3, 4, 2):
        ziplake.ingest(source.month(month))
    for row in source.open()[:2]:
        ziplake.ingest(source.emit((row["id"], "Eve", "new", "upsert", MAY)))
    # This splits a version that is valid on MARCH_10, so that an as-of query meets a deleted row too.
    ziplake.ingest(source.emit((source.at(MARCH_10)[0]["id"], "Late", "gold", "upsert", MARCH_10)))


def delete_formats(ziplake):
    return {file.file_format.name for task in ziplake.iceberg().scan().plan_files() for file in task.delete_files}


def test_pyiceberg_reads_version_3_but_cannot_append(ziplake, source):
    create(ziplake, 3)
    ingest_with_deletes(ziplake, source)
    assert delete_formats(ziplake) == {DELETE_FORMATS[3]}
    assert in_order(ziplake.iceberg().scan().to_arrow().to_pylist()) == source.versions()
    with pytest.raises(ValueError, match="Cannot write manifest for table version: 3"):
        ziplake.iceberg(LOG).append(source.month(6))


class Checks:
    @pytest.fixture(params=DELETE_FORMATS, ids="v{}".format)
    def format_version(self, request):
        return request.param

    @pytest.fixture
    def table(self, ziplake, format_version):
        create(ziplake, format_version)

    @pytest.fixture
    def url(self, ziplake):
        with ziplake.serving("--no-worker") as url:
            yield url

    def test_a_history_with_deletes_and_after_compaction(self, ziplake, table, format_version, reader, source):
        def assert_reads_the_history():
            assert in_order(reader.rows()) == source.versions()
            assert in_order(reader.as_of()) == source.at(MARCH_10)
            # An engine may answer this from the manifests, whose counts include the deleted rows.
            [count] = reader.sql(f"SELECT count(*) AS n FROM {reader.name(USERS)}")
            assert int(count["n"]) == len(source.versions())

        ingest_with_deletes(ziplake, source)
        assert delete_formats(ziplake) == {DELETE_FORMATS[format_version]}
        assert_reads_the_history()

        ziplake.ingest(source.month(6))
        ziplake("maintain", USERS, "--force")
        assert not delete_formats(ziplake)
        assert_reads_the_history()
        events = [{name: row[name] for name in EVENT.names} for row in reader.rows(LOG)]
        assert sorted(events, key=lambda event: (event["_event_time"], event["id"])) == source.log()

    def test_an_upgrade_to_version_3(self, ziplake, reader, source):
        """The upgrade turns the position deletes into vectors, and the next zip adds to one of those."""
        create(ziplake, 2)
        ingest_with_deletes(ziplake, source)
        ziplake("alter", USERS, "--set", "format-version=3")
        assert delete_formats(ziplake) == {DELETE_FORMATS[3]}
        assert in_order(reader.rows()) == source.versions()
        ziplake.ingest(source.emit((source.open()[-1]["id"], "Noor", "new", "upsert", MAY)))
        assert in_order(reader.rows()) == source.versions()

    def test_day_grain(self, ziplake, format_version, reader, source):
        create(ziplake, format_version, "--grain", "day", "--rollover", "monthly")
        ingest_with_deletes(ziplake, source)
        expected = in_order(ziplake.rows("scan", USERS, "--all"))
        assert max(row["valid_to"] for row in expected) == END.date()
        assert in_order(reader.rows()) == expected

        that_day = "valid_from <= DATE '2025-03-10' AND valid_to > DATE '2025-03-10'"
        rows = reader.sql(f"SELECT id FROM {reader.name(USERS)} WHERE {that_day}")
        days_end = datetime.combine(date(2025, 3, 10), time.max, UTC)
        assert sorted(int(row["id"]) for row in rows) == [row["id"] for row in source.at(days_end)]

    def test_every_type(self, ziplake, table, format_version, typed, reader):
        expected = [reader.shown(row) for row in typed]
        assert delete_formats(ziplake) == {DELETE_FORMATS[format_version]}
        assert in_order(reader.rows()) == expected
        ziplake("maintain", USERS, "--force")
        assert in_order(reader.rows()) == expected

    def test_a_time_of_day(self, ziplake, table, reader):
        ingest(ziplake, 0, id=[1], opens=[HALF_PAST_EIGHT])
        assert [row["opens"] for row in reader.rows()] == [reader.half_past_eight]

    def test_added_widened_and_renamed_columns(self, ziplake, table, reader):
        narrow, wide = Decimal("1.50"), Decimal("12345678901234567890.12")
        ingest(ziplake, 0, id=[1, 2], visits=pa.array([1, 2], pa.int32()), price=[narrow] * 2)
        ingest(ziplake, 1, id=[1], visits=[2**40], price=[wide], mail=["a@b.c"])
        ziplake("alter", USERS, "--rename", "visits=logins")
        assert in_order(reader.rows()) == [
            {"id": 1, "logins": 1, "price": narrow, "mail": None, "valid_from": DAYS[0], "valid_to": DAYS[1]},
            {"id": 1, "logins": 2**40, "price": wide, "mail": "a@b.c", "valid_from": DAYS[1], "valid_to": END},
            {"id": 2, "logins": 2, "price": narrow, "mail": None, "valid_from": DAYS[0], "valid_to": END},
        ]

    def test_filters_on_a_large_file_with_deletes(self, ziplake, table, format_version, reader):
        """An engine that skips pages must still know the position of each row."""
        rows = pa.table(test_pages.COLUMNS)
        changed = rows.take([*range(0, len(rows), 997), 65_432, 69_999])
        ziplake.ingest(rows, "--at", "2025-01-01")
        ziplake.ingest(changed.append_column("mail", pa.repeat("a@b.c", len(changed))), "--at", "2025-02-01")
        assert delete_formats(ziplake) == {DELETE_FORMATS[format_version]}
        versions = pa.concat_tables([rows, changed])
        for condition, expression in test_pages.CONDITIONS.items():
            found = reader.sql(f"SELECT id FROM {reader.name(USERS)} WHERE {condition}")
            expected = versions.filter(expression)["id"].to_pylist()
            assert sorted(int(row["id"]) for row in found) == sorted(expected), condition

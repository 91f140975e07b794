"""Every column type, and every change of schema, reaches other engines with its exact values."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from pyiceberg.expressions import EqualTo

from driver import LOG, USERS
from source import END, in_order

DAYS = [datetime(2025, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
ADDRESS = pa.struct({"city": pa.string(), "lines": pa.list_(pa.string())})
# Each column's type, and its two values.
COLUMNS = {
    "flag": (pa.bool_(), True, False),
    "small": (pa.int32(), -(2**31), 2**31 - 1),
    "big": (pa.int64(), -(2**63), 2**53 + 1),
    "single": (pa.float32(), -0.5, 2.0**100),
    "twice": (pa.float64(), 0.1, 1e300),
    "cents": (pa.decimal128(7, 2), Decimal("-0.01"), Decimal("99999.99")),
    "price": (pa.decimal128(12, 2), Decimal("-1.28"), Decimal("1234567890.12")),
    "wide": (pa.decimal128(38, 10), Decimal("-0.0000000001"), Decimal("9" * 28 + "." + "9" * 10)),
    "born": (pa.date32(), date(1969, 12, 31), date(2024, 2, 29)),
    "wall": (pa.timestamp("us"), datetime(1969, 12, 31, 23, 59, 59, 999_999), datetime(2025, 3, 30, 2, 30)),
    "instant": (pa.timestamp("us", "UTC"), datetime(1950, 1, 1, tzinfo=UTC), datetime(2025, 6, 1, 0, 0, 0, 1, UTC)),
    "essay": (pa.string(), "語" * 300 + "a", "語" * 300 + "z"),
    "blob": (pa.binary(), b"\x00", b"\xff" * 100),
    "token": (pa.uuid(), UUID(int=1), UUID("f47ac10b-58cc-4372-a567-0e02b2c3d479")),
    "address": (ADDRESS, {"city": "Oslo", "lines": ["a", None]}, {"city": None, "lines": []}),
    "scores": (pa.list_(pa.int64()), [1, None, 3], []),
    "labels": (pa.map_(pa.string(), pa.int64()), [("a", 1), ("b", None)], []),
}


def array(kind, values):
    return pa.array([value.bytes if isinstance(value, UUID) else value for value in values], kind)


def with_text_uuids(rows):
    """Spark has no uuid type."""
    return [{name: str(value) if isinstance(value, UUID) else value for name, value in row.items()} for row in rows]


def ingest(ziplake, day, **columns):
    events = pa.table(columns)
    ziplake.ingest(events.append_column("_event_time", pa.array([DAYS[day]] * len(events))))


@pytest.fixture
def typed(ziplake):
    """Key 1 goes from the first values to the second, 2 keeps the first, and 3 is all null. Gives the versions."""
    first = {name: array(kind, [old, old, None]) for name, (kind, old, _) in COLUMNS.items()}
    ingest(ziplake, 0, id=[1, 2, 3], **first)
    ingest(ziplake, 1, id=[1], **{name: array(kind, [new]) for name, (kind, _, new) in COLUMNS.items()})
    old, new = ({name: column[place] for name, column in COLUMNS.items()} for place in (1, 2))
    return [
        {"id": 1, **old, "valid_from": DAYS[0], "valid_to": DAYS[1]},
        {"id": 1, **new, "valid_from": DAYS[1], "valid_to": END},
        {"id": 2, **old, "valid_from": DAYS[0], "valid_to": END},
        {"id": 3, **dict.fromkeys(COLUMNS), "valid_from": DAYS[0], "valid_to": END},
    ]


def assert_engines_read(expected, ziplake, spark):
    assert in_order(ziplake.iceberg().scan().to_arrow().to_pylist()) == expected
    assert in_order(spark.sql(f"SELECT * FROM {USERS}")) == with_text_uuids(expected)


def test_every_type_survives_compaction_by_either_side(ziplake, spark, typed):
    assert_engines_read(typed, ziplake, spark)
    ziplake("maintain", USERS, "--force")
    assert_engines_read(typed, ziplake, spark)

    ours = in_order(ziplake.report("scan", USERS, "--all"))
    for table in (USERS, LOG):
        spark.sql(f"CALL system.rewrite_data_files(table => '{table}', options => map('rewrite-all', 'true'))")
    assert in_order(ziplake.report("scan", USERS, "--all")) == ours
    assert_engines_read(typed, ziplake, spark)
    ziplake("verify", USERS)


def test_file_bounds_never_hide_a_row(ziplake, spark, typed):
    table, frame = ziplake.iceberg(), spark.session.table(USERS)
    for name, (kind, *values) in COLUMNS.items():
        for value in [] if pa.types.is_nested(kind) else values:
            holders = [row["id"] for row in typed if row[name] == value]
            assert list(table.scan(EqualTo(name, value)).plan_files()), name
            # Spark would take a Python datetime without a zone for one in the machine's.
            literal = str(value) if isinstance(value, UUID | datetime) else value
            assert sorted(row.id for row in frame.where(frame[name] == literal).select("id").collect()) == holders, name


def test_a_time_of_day_needs_retyping_for_spark(ziplake, spark):
    ingest(ziplake, 0, id=[1], opens=[time(8, 30)])
    assert ziplake.iceberg().scan().to_arrow()["opens"].to_pylist() == [time(8, 30)]
    with pytest.raises(Exception, match="does not support time"):
        spark.sql(f"SELECT id FROM {USERS}")

    ziplake("alter", USERS, "--retype", "opens=string")
    assert spark.sql(f"SELECT opens FROM {USERS}") == [{"opens": "08:30:00"}]


def test_added_widened_and_renamed_columns(ziplake, spark):
    narrow = pa.array([Decimal("1.50"), Decimal("2.50")], pa.decimal128(5, 2))
    ingest(ziplake, 0, id=[1, 2], visits=pa.array([1, 2], pa.int32()), price=narrow, home=[{"city": "Oslo"}] * 2)
    wide = Decimal("12345678901234567890.12")
    ingest(ziplake, 1, id=[1], visits=[2**40], price=[wide], home=[{"city": "Rome", "zip": "00100"}], mail=["a@b.c"])
    ziplake("alter", USERS, "--rename", "visits=logins")

    old = {"home": {"city": "Oslo", "zip": None}, "mail": None, "valid_from": DAYS[0]}
    new = {"home": {"city": "Rome", "zip": "00100"}, "mail": "a@b.c", "valid_from": DAYS[1]}
    expected = [
        {"id": 1, "logins": 1, "price": Decimal("1.50"), **old, "valid_to": DAYS[1]},
        {"id": 1, "logins": 2**40, "price": wide, **new, "valid_to": END},
        {"id": 2, "logins": 2, "price": Decimal("2.50"), **old, "valid_to": END},
    ]
    assert_engines_read(expected, ziplake, spark)
    ziplake("maintain", USERS, "--force")
    assert_engines_read(expected, ziplake, spark)

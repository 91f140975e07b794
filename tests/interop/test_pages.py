"""Other engines read the pages that ziplake encodes itself, and skip by their bounds, dictionaries and filters."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from driver import USERS

ROWS = range(70_000)
COLUMNS = {
    "id": list(ROWS),
    # Repeats at first, and then outgrows its dictionary.
    "code": [f"code {row % 7 if row < 9_000 else row}" for row in ROWS],
    "note": [None if row % 3 or row // 5_000 == 4 else f"{'é' * 40} {row}" for row in ROWS],
    "tier": [["free", "gold", None][row // 700 % 3] for row in ROWS],
    "flag": [None if row % 11 == 0 else row % 5 < 2 for row in ROWS],
    "score": [row % 1_000 / 8 - 60 for row in ROWS],
    "price": pa.array([Decimal(row * 7919 % 100_000 - 500) / 100 for row in ROWS], pa.decimal128(9, 2)),
    "blank": pa.nulls(len(ROWS), pa.int32()),
}
CONDITIONS = {
    "id = 65432": pc.field("id") == 65_432,
    "code = 'code 69999'": pc.field("code") == "code 69999",
    f"note >= '{'é' * 40} 9'": pc.field("note") >= f"{'é' * 40} 9",
    "tier = 'gold'": pc.field("tier") == "gold",
    "flag IS NULL": pc.field("flag").is_null(),
    "score <= -60": pc.field("score") <= -60,
    "price < 0.00": pc.field("price") < Decimal(0),
}


@pytest.mark.parametrize("codec", ["snappy", "zstd"])
def test_a_large_file(ziplake, spark, codec):
    rows = pa.table(COLUMNS)
    ziplake.ingest(rows, "--at", "2025-01-01", "--set", f"ziplake.open-codec={codec}")
    assert spark.sql(f"SELECT {', '.join(COLUMNS)} FROM {USERS} ORDER BY id") == rows.to_pylist()
    assert ziplake.iceberg().scan(selected_fields=tuple(COLUMNS)).to_arrow().to_pylist() == rows.to_pylist()
    for condition, expression in CONDITIONS.items():
        expected = rows.filter(expression)["id"].to_pylist()
        assert expected
        assert [row["id"] for row in spark.sql(f"SELECT id FROM {USERS} WHERE {condition} ORDER BY id")] == expected
        assert ziplake.iceberg().scan(condition, ("id",)).to_arrow()["id"].to_pylist() == expected

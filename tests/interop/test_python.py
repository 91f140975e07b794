"""The Python package: each call, the frames that go in and come out, and what is raised."""

import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from html.parser import HTMLParser
from pathlib import Path
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ziplake
from driver import USERS, Ziplake, wait_until
from python_package import OPEN, march
from python_package import lake as lake
from python_package import shop as shop
from ziplake import InvalidInputError, NotFoundError

AT = "2025-03-01"
VALUES = {
    "flag": pa.array([True]),
    "small": pa.array([-7], pa.int32()),
    "large": pa.array([2**63 - 1]),
    "single": pa.array([1.5], pa.float32()),
    "double": pa.array([-math.inf]),
    "price": pa.array([Decimal("-0.10")], pa.decimal128(38, 2)),
    "text": pa.array(["naïve 漢字 \0"]),
    "bytes": pa.array([b"\x00\xff"]),
    "uuid": pa.array([UUID(int=5)]),
    "day": pa.array([date(1, 1, 1)]),
    "clock": pa.array([time(1, 2, 3, 4)]),
    "local": pa.array([datetime(1969, 12, 31, 23, 59, 59, 999_999)]),
    "instant": pa.array([datetime(2025, 3, 1, 8, tzinfo=timezone(timedelta(hours=8)))]),
    "list": pa.array([["a", None]]),
    "struct": pa.array([{"a": 1, "b": "x"}]),
    "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())),
}
FRAMES = {
    "table": lambda table: table,
    "batch": lambda table: table.combine_chunks().to_batches()[0],
    "reader": lambda table: table.to_reader(max_chunksize=1),
    "slice": lambda table: pa.concat_tables([table, table]).combine_chunks().slice(len(table)),
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas with the key as its index": lambda table: table.to_pandas().set_index("id"),
    "pandas with an unnamed index": lambda table: table.to_pandas().set_axis([7, 3, 4]),
    "polars": pl.DataFrame,
    "lazy polars": lambda table: pl.DataFrame(table).lazy(),
    "duckdb": lambda table: duckdb.connect().from_arrow(table),
    "rows": lambda table: table.to_pylist(),
    "generator": lambda table: iter(table.to_pylist()),
    "columns": lambda table: table.to_pydict(),
}


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def tiers(rows):
    return [(row["id"], row["tier"]) for row in by_id(rows)]


def test_get_gives_the_version_of_a_time(shop):
    assert shop.get(USERS, 1) == {"id": 1, "tier": "gold", "valid_from": march(5), "valid_to": OPEN}
    assert shop.get(USERS, 1, march(5) - timedelta(microseconds=1))["tier"] == "free"
    assert [shop.get(USERS, 2), shop.get(USERS, 4), shop.get(USERS, 3, march(8))] == [None] * 3
    for at in "2025-03-05", date(2025, 3, 5), datetime(2025, 3, 5), pd.Timestamp(march(5)), np.datetime64("2025-03-05"):
        assert shop.get(USERS, np.int64(1), at)["tier"] == "gold"
    assert shop.get(USERS, "1", "2025-03-05T07:59:59+08:00")["tier"] == "free"


def test_history_scan_and_diff(shop):
    assert [(row["tier"], row["valid_to"]) for row in shop.history(USERS, 1)] == [("free", march(5)), ("gold", OPEN)]
    assert shop.history(USERS, 4).columns == ["id", "tier", "valid_from", "valid_to"]
    assert tiers(shop.scan(USERS)) == [(1, "gold"), (3, "trial")]
    assert tiers(shop.scan(USERS, march(2))) == [(1, "free"), (2, "free")]
    assert len(shop.scan(USERS, all=True)) == 4
    assert shop.scan(USERS, where="upper(tier) = 'GOLD'", select="id").to_list() == [{"id": 1}]
    assert [row["_change"] for row in shop.diff(USERS, march(2))] == ["update", "delete", "insert"]
    assert shop.diff(USERS, march(2), march(6)).to_list() == [{"id": 1, "tier": "gold", "_change": "update"}]


def test_tables_and_status_are_those_of_the_command(shop, tmp_path):
    assert shop.tables() == [USERS]
    [status] = Ziplake(tmp_path).report("status", USERS)
    assert shop.status(USERS).keys() == status.keys()
    assert shop.status(USERS)["versions"] == status["versions"] == 4


def test_every_read_takes_known_at_and_includes_pending_events(shop):
    before = datetime.now(UTC)
    shop.ingest(USERS, [{"id": 1, "tier": "late"}], at=march(3), defer=True)
    assert shop.status(USERS)["pending_events"] == 1
    for known_at, tier in (before, "free"), (None, "late"):
        rows = [
            shop.get(USERS, 1, march(4), known_at=known_at),
            shop.history(USERS, 1, known_at=known_at).to_list()[-2],
            *shop.scan(USERS, march(4), where="id = 1", known_at=known_at),
            by_id(shop.diff(USERS, "2025-02-01", march(4), known_at=known_at))[0],
            *shop.sql("SELECT tier FROM users WHERE id = 1", at=march(4), known_at=known_at),
            *shop.join([{"id": 1, "at": march(4)}], USERS, time_column="at", known_at=known_at),
        ]
        assert [row["tier"] for row in rows] == [tier] * 6


def test_get_sees_its_own_writes_at_once_and_those_of_others_within_the_staleness(shop, tmp_path):
    patient, strict = ziplake.open(max_staleness=3600), ziplake.open(max_staleness=0)
    assert [reader.get(USERS, 1)["tier"] for reader in (shop, patient, strict)] == ["gold"] * 3
    Ziplake(tmp_path).ingest(pa.table({"id": [1], "tier": ["theirs"]}), "--at", "2025-03-20")
    assert [reader.get(USERS, 1)["tier"] for reader in (patient, strict)] == ["gold", "theirs"]
    wait_until(lambda: shop.get(USERS, 1)["tier"] == "theirs")
    patient.ingest(USERS, [{"id": 1, "tier": "own"}], at=march(21))
    assert patient.get(USERS, 1)["tier"] == "own"


def test_a_table_that_is_dropped_and_made_again_is_read_anew(shop, tmp_path):
    assert shop.get(USERS, 1) and len(shop.sql("SELECT * FROM users")) == 2
    Ziplake(tmp_path)("drop", USERS)
    with pytest.raises(NotFoundError):
        shop.scan(USERS)
    Ziplake(tmp_path).ingest(pa.table({"id": [1], "city": ["Oslo"]}), "--at", AT)
    assert shop.get(USERS, 1)["city"] == "Oslo"
    assert shop.sql("SELECT * FROM users").to_list() == [{"id": 1, "city": "Oslo"}]


def test_every_type_comes_back_as_it_went_in(lake):
    given = pa.table({"id": [1], **VALUES})
    nulls = pa.table({"id": [2], **{name: pa.nulls(1, column.type) for name, column in VALUES.items()}})
    given = pa.concat_tables([given, nulls])
    lake.ingest("all.types", given, key="id", at=AT)
    expected = [row | {"valid_from": march(1), "valid_to": OPEN} for row in given.to_pylist()]
    assert [lake.get("all.types", key) for key in (1, 2)] == expected
    rows = lake.scan("all.types")
    assert by_id(rows) == expected
    assert by_id(lake.sql("SELECT * FROM types__history")) == expected
    assert rows.to_pandas().shape == rows.to_polars().shape == (2, len(VALUES) + 3)
    assert "漢字" in repr(rows)


@pytest.mark.parametrize(
    "name", ["flag", "small", "large", "price", "text", "bytes", "uuid", "day", "local", "instant"]
)
def test_a_key_of_any_type_is_found_by_its_python_value(lake, name):
    [value] = VALUES[name].to_pylist()
    lake.ingest("keys", {"part": VALUES[name], "id": [0], "n": [7]}, key=["part", "id"], at=AT)
    assert lake.get("keys", (value, 0))["n"] == 7
    assert len(lake.history("keys", [value, 0])) == 1
    assert lake.sql("SELECT n FROM keys WHERE part = $1 AND id = $2", [value, 0]).to_list() == [{"n": 7}]
    assert lake.join([{"part": value, "id": 0, "at": AT}], "keys", time_column="at").to_list()[0]["n"] == 7


@pytest.mark.parametrize("kind", FRAMES)
def test_any_frame_goes_in(lake, kind):
    rows = pa.table({"id": [1, 2, 3], "tier": ["gold", None, "free"], "seen": [march(1), march(2), march(3)]})
    [report] = lake.ingest(USERS, FRAMES[kind](rows), key="id", time_column="seen")
    assert (report["table"], report["created"], report["events"]) == (USERS, True, 3)
    assert by_id(lake.sql("SELECT * FROM users")) == rows.to_pylist()
    joined = lake.join(FRAMES[kind](rows), USERS, time_column="seen", select="tier")
    assert joined.columns == ["id", "tier", "seen", "users_tier"]
    assert [row["users_tier"] for row in joined] == ["gold", None, "free"]


def test_the_types_that_only_pandas_or_polars_have(lake):
    seen = pd.to_datetime([AT, None]).as_unit("ns")
    frame = pd.DataFrame({"id": np.array([1, 2], "uint8"), "tier": pd.Categorical(["a", None]), "seen": seen})
    lake.ingest("from_pandas", frame, key="id", at=AT)
    assert [(row["tier"], row["seen"]) for row in by_id(lake.scan("from_pandas"))] == [
        ("a", datetime(2025, 3, 1)),
        (None, None),
    ]
    columns = {"id": [1], "tier": pl.Series(["a"], dtype=pl.Enum(["a"])), "tags": [["x"]], "nothing": [None]}
    lake.ingest("from_polars", pl.DataFrame(columns), key="id", at=AT)
    row = lake.get("from_polars", 1)
    assert (row["tier"], row["tags"], row.get("nothing")) == ("a", ["x"], None)


def test_a_buffer_need_not_be_aligned(lake):
    shifted = pa.py_buffer(bytes(8) + (150).to_bytes(16, "little")).slice(8)
    price = pa.Array.from_buffers(pa.decimal128(9, 2), 1, [None, shifted])
    lake.ingest("prices", {"id": [1], "price": price}, key="id", at=AT)
    assert lake.get("prices", 1)["price"] == Decimal("1.50")


def test_files_go_in(lake):
    Path("a.csv").write_text("1;1,5\n")
    Path("b.jsonl").write_text('{"id": 2, "score": 2.5}\n')
    pq.write_table(pa.table({"id": [3], "score": [3.5]}), "c.parquet")
    lake.ingest("scores", ["b.jsonl", Path("c.parquet")], key="id", at=AT)
    options = {"format": "csv", "encoding": "latin1", "delimiter": ";", "columns": ["id", "score"]}
    lake.ingest("scores", "a.csv", at=AT, decimal_comma=True, **options)
    assert [row["score"] for row in by_id(lake.scan("scores"))] == [1.5, 2.5, 3.5]
    assert len(lake.ingest("scores", "c.parquet", at=AT)[0]["skipped_files"]) == 1


def test_a_namespace_takes_each_source_table(lake):
    events = [
        {"database": "app", "table": name, "type": "insert", "ts": 1740787200, "data": {"id": 1}} for name in "ab"
    ]
    Path("maxwell.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    assert [report["table"] for report in lake.ingest("app.*", "maxwell.jsonl", key="id")] == ["app.a", "app.b"]
    assert lake.ingest("one", "maxwell.jsonl", key="id", source_table="app.b")[0]["events"] == 1


def test_the_rules_of_a_new_table(lake, monkeypatch):
    monkeypatch.setenv("ZIPLAKE_HASH_KEY", "example")
    rules = {"grain": "day", "timezone": "Asia/Shanghai", "on_delete": "flag", "untracked": "visits"}
    row = {"uid": 1, "visits": 1, "ssn": "078", "email": "ann@example.com", "op": "insert", "lsn": 1}
    row["at"] = "2025-03-01T16:30:00Z"
    lake.ingest(
        USERS,
        [row],
        key="id",
        rename={"uid": "id"},
        op_column="op",
        time_column="at",
        sequence_column="lsn",
        order="position",
        exclude_columns="ssn",
        hash_columns=["email"],
        valid_columns=("since", "until"),
        properties={"format-version": 3},
        **rules,
    )
    stored = lake.status(USERS)["rules"]
    assert {name: stored[name.replace("_", "-")] for name in rules} == rules
    found = lake.get(USERS, 1)
    assert (found["since"], len(found["email"]), "ssn" in found) == (date(2025, 3, 2), 64, False)
    assert "until" not in lake.join([{"id": 1, "day": "2025-03-02"}], USERS, time_column="day").columns


def test_a_dump_a_replacement_and_a_flag_of_deletion(shop):
    shop.ingest(USERS, [{"id": 3, "tier": "free"}], at=march(10), dump=True)
    assert tiers(shop.scan(USERS)) == [(3, "free")]
    shop.ingest(USERS, [{"id": 1, "tier": "silver"}], at=march(5), replace=(march(5), date(2025, 3, 6)))
    assert shop.get(USERS, 1, march(6))["tier"] == "silver"
    shop.ingest(USERS, [{"id": 3, "gone": True}], at=march(11), deleted_column="gone")
    assert shop.get(USERS, 3) is None


def test_no_rows_change_nothing(shop):
    assert shop.ingest(USERS, []) == []
    with pytest.raises(InvalidInputError, match="would delete every key"):
        shop.ingest(USERS, [], at=march(20), dump=True)


def test_a_bad_row_fails_all_or_is_set_aside(shop):
    rows = [{"id": 8}, {"id": None}]
    with pytest.raises(InvalidInputError, match="row 2: the key column id is null"):
        shop.ingest(USERS, rows, at=AT)
    assert shop.get(USERS, 8) is None
    assert shop.ingest(USERS, rows, at=AT, on_error="quarantine")[0]["rejected"] == 1


def test_a_warning_points_at_the_caller(lake):
    lake.ingest(USERS, {"id": range(200)}, key="id", at=AT)
    with pytest.warns(ziplake.InputWarning, match=USERS) as caught:
        lake.ingest(USERS, {"id": [1]}, at=march(2), dump=True)
    assert caught[0].filename == __file__


def test_rows_reach_every_library_without_a_copy(lake):
    lake.ingest(USERS, {"id": [1, 2], "big": [2**62 + 1, None], "paid": [True, None]}, key="id", at=AT)
    rows = lake.sql("SELECT id, big, paid, valid_from FROM users__history ORDER BY id")
    assert pl.DataFrame(rows).to_dicts() == rows.to_polars().to_dicts() == rows.to_list()
    assert duckdb.sql("SELECT max(big) FROM rows").fetchall() == [(2**62 + 1,)]
    frame = rows.to_pandas()
    assert [str(kind) for kind in frame.dtypes] == ["int64", "Int64", "boolean", "datetime64[us, UTC]"]
    assert frame["big"][0] == 2**62 + 1
    tables = rows.to_arrow(), pa.table(rows), pa.table(rows)
    assert len({table["id"].chunk(0).buffers()[1].address for table in tables}) == 1


def test_an_empty_result_keeps_its_columns(shop):
    for rows in (
        shop.scan(USERS, where="id = 9"),
        shop.sql("SELECT * FROM users WHERE id = 9"),
        shop.diff(USERS, AT, AT),
    ):
        assert (len(rows), rows.to_list(), rows.columns[:2]) == (0, [], ["id", "tier"])
        assert list(rows.to_pandas().columns) == rows.to_polars().columns == rows.columns


def test_sql_runs_each_call_in_a_session_of_its_own(shop):
    query = "SELECT count(*) AS n FROM shop.users WHERE tier = 'free'"
    assert shop.sql(f"SET ziplake.at = '2025-03-02'; {query}").to_list() == [{"n": 2}]
    assert shop.sql(query).to_list() == [{"n": 0}]
    assert shop.sql("SHOW TABLES").to_list() == [{"table": USERS}]


@pytest.mark.parametrize(
    "value", [7, -1.5, True, None, "it's $2", b"\x00", Decimal("1.250"), march(1), [1, 2]], ids=repr
)
def test_a_parameter_keeps_its_type(lake, value):
    [row] = lake.sql("SELECT $1 AS value", [value])
    assert (row["value"], type(row["value"])) == (value, type(value))


def test_parameters_in_their_places(shop):
    assert shop.sql("SELECT $1 > $2 AS more", [10, 9]).to_list() == [{"more": True}]
    assert tiers(shop.sql("SELECT * FROM users WHERE id > $1 LIMIT $2", [1.5, np.int64(5)])) == [(3, "trial")]
    assert tiers(shop.sql("SELECT * FROM users WHERE id = ANY($1)", [[1, 2]])) == [(1, "gold")]
    assert tiers(shop.sql("SELECT * FROM users WHERE tier = $1", ["x' OR '1' = '1"])) == []
    for at in "2025-03-02", date(2025, 3, 2), datetime(2025, 3, 2), march(2), pd.Timestamp(march(2)).as_unit("ns"):
        assert tiers(shop.sql("SELECT * FROM users FOR SYSTEM_TIME AS OF $1 WHERE id = $2", [at, 1])) == [(1, "free")]


def broken_stream():
    def batches():
        yield pa.record_batch({"id": [8]})
        raise OSError("the source went away")

    return pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches())


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda lake: lake.get("shop.nothing", 1), NotFoundError, "no table shop.nothing"),
        (lambda lake: lake.status("shop.nothing"), NotFoundError, "no table"),
        (lambda lake: lake.sql("SELECT * FROM nothing"), NotFoundError, "no table"),
        (lambda lake: ziplake.open("elsewhere", create=False), NotFoundError, "no warehouse .* `location`"),
        (lambda lake: ziplake.open(memory=-1), InvalidInputError, "`memory`"),
        (lambda lake: ziplake.open(max_staleness=math.nan), InvalidInputError, "`max_staleness`"),
        (lambda lake: ziplake.open(catalog="nothing"), InvalidInputError, "`catalog`"),
        (lambda lake: lake.get(USERS, "x"), InvalidInputError, "not a bigint"),
        (lambda lake: lake.get(USERS, 2**64), InvalidInputError, "not a bigint"),
        (lambda lake: lake.get(USERS, None), InvalidInputError, "None"),
        (lambda lake: lake.get(USERS, (1, 2)), InvalidInputError, "one value for each"),
        (lambda lake: lake.get(USERS, 1, pd.NaT), InvalidInputError, "not a time"),
        (lambda lake: lake.scan(USERS, AT, all=True), InvalidInputError, "not both"),
        (lambda lake: lake.scan(USERS, where="nothing = 1"), InvalidInputError, "no column"),
        (lambda lake: lake.scan(USERS, select="nothing"), InvalidInputError, "no column"),
        (lambda lake: lake.sql("SELEC 1"), InvalidInputError, r"line 1: SELEC 1\n +\^"),
        (lambda lake: lake.sql("DELETE FROM users"), InvalidInputError, "only reads"),
        (lambda lake: lake.sql(""), InvalidInputError, "no query"),
        (lambda lake: lake.sql("SELECT $1"), InvalidInputError, "got 0 values"),
        (lambda lake: lake.sql("SELECT $1", [object()]), InvalidInputError, "a parameter cannot be"),
        (lambda lake: lake.sql("SELECT $1", "x"), TypeError, "must be a list"),
        (lambda lake: lake.ingest("new", [{"id": 1}], at=AT), InvalidInputError, "needs `key`"),
        (lambda lake: lake.ingest(USERS, [{"id": 8}]), InvalidInputError, "`at`.*`time_column`"),
        (lambda lake: lake.ingest(USERS, [{"id": 8}], at=AT, on_error="x"), InvalidInputError, "`on_error`"),
        (lambda lake: lake.ingest(USERS, "a.csv", delimiter="ab"), InvalidInputError, "`delimiter`"),
        (lambda lake: lake.ingest(USERS, "nothing.csv"), InvalidInputError, "cannot read nothing.csv"),
        (lambda lake: lake.ingest(USERS, [{"id": 8}, {"id": "x"}]), InvalidInputError, "frame cannot be read"),
        (lambda lake: lake.ingest(USERS, pl.Series([8])), InvalidInputError, "frame cannot be read"),
        (lambda lake: lake.ingest(USERS, broken_stream(), at=AT), InvalidInputError, "the source went away"),
        (lambda lake: lake.ingest(USERS, 8), TypeError, "expected a frame"),
    ],
)
def test_what_is_refused(shop, call, kind, message):
    with pytest.raises(kind, match=message) as raised:
        call(shop)
    assert "--" not in str(raised.value)
    assert type(pickle.loads(pickle.dumps(raised.value))) is kind
    assert shop.status(USERS)["events"] == 5


def test_a_damaged_file_is_corrupt(shop):
    for file in Path("warehouse").rglob("*.parquet"):
        file.write_bytes(bytes(file.stat().st_size))
    fresh = ziplake.open()
    for read in lambda: fresh.get(USERS, 1), lambda: fresh.scan(USERS), lambda: fresh.sql("SELECT * FROM users"):
        with pytest.raises(ziplake.CorruptError):
            read()


def test_the_environment_names_the_warehouse(shop, monkeypatch, tmp_path):
    monkeypatch.setenv("ZIPLAKE_WAREHOUSE", str(tmp_path / "warehouse"))
    monkeypatch.chdir("/")
    assert ziplake.open(create=False).tables() == shop.tables() == [USERS]


def test_threads_share_a_warehouse(shop):
    def work(key):
        shop.ingest(USERS, [{"id": key, "tier": str(key)}], at=AT)
        return shop.get(USERS, key)["tier"], len(shop.sql("SELECT * FROM users WHERE id = $1", [key]))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(10, 26))) == [(str(key), 1) for key in range(10, 26)]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_a_notebook_shows_text_as_text(shop):
    name, value = "<b>name</b>", '<img src="x"> &amp; $1 </td>'
    rows = shop.sql(f'SELECT $1 AS "{name}"', [value])
    page = Page(rows._repr_html_())
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td", "p"}
    assert page.texts == [name, value, "(1 row)"]
    assert USERS in Page(shop._repr_html_()).texts


def test_only_the_start_of_a_large_result_is_shown(lake):
    lake.ingest("long", {"id": range(1500), "note": ["\x1b[2J\n" + "x" * 500] * 1500}, key="id", at=AT)
    shown = repr(lake.scan("long", select=["note", "note"]))
    assert shown.splitlines()[21:] == ["(the first 20 of 1,500 rows)"]
    assert "\x1b" not in shown and "x" * 100 not in shown


def test_a_date_that_python_lacks_can_still_be_shown(lake):
    lake.ingest("far", {"id": [1], "day": pa.array([-800_000], pa.date32())}, key="id", at=AT)
    assert "-0221-09-04" in repr(lake.scan("far"))


@pytest.mark.parametrize("row", [{"id": "ab", "tier": "xy"}, {"id": 9, "tier": "gold"}])
def test_one_row_as_a_dict_is_not_taken_for_columns(tmp_path, row):
    with pytest.raises(ziplake.InvalidInputError, match="the column id is not a list of values"):
        ziplake.open(tmp_path).ingest("shop.one", row, key="id", at="2025-03-01")

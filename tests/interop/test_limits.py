"""The manual's limits on a command's input, under a cap on memory and processor time."""

import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from capped import GIB, MIB, SQL_STACKS, cap, commits, packed

INPUT = "input"
INGEST = ["ingest", "t", INPUT, "--key", "id", "--at", "2025-01-01"]
TIMED = ["ingest", "t", INPUT, "--key", "id"]
SQL = ["sql", "--file", INPUT]
ERASE = ["erase", "small", "--keys", INPUT]


def nest(levels, start, middle, end):
    return start * levels + middle + end * levels


def numbered(count, pattern, separator=","):
    return separator.join(pattern.replace("#", str(number)) for number in range(count))


def json_row(value):
    return f'{{"id":1,"v":{value}}}\n'


def long_json(size, codec="zstd"):
    return packed(b'{"id":1,"v":"', size + 1, b'"}\n', codec=codec)


def long_csv(size):
    return packed(b"id,v\n1,", len("id,v\n") + size + 1, b"\n")


def wide_json(columns):
    return '{"id":1,' + numbered(columns - 1, '"c#":1') + "}"


def wide_csv(columns):
    return "id," + numbered(columns - 1, "c#") + "\n" + numbered(columns, "1")


def event(time):
    return json.dumps({"id": 1, "_event_time": time})


def ahead(hours):
    return event((datetime.now(UTC) + timedelta(hours=hours)).isoformat())


def source_tables(count):
    return numbered(count, '{"op":"c","after":{"id":1},"source":{"db":"d","table":"t#","ts_ms":1735689600000}}', "\n")


def number(value):
    """In Avro's encoding."""
    rest, encoded = 2 * value, b""
    while rest >= 128:
        rest, encoded = rest >> 7, encoded + bytes([rest & 127 | 128])
    return encoded + bytes([rest])


def sized(content):
    return number(len(content)) + content


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": name, "type": kind} for name, kind in fields.items()]}


def avro_header(kind, codec="null", padding=0):
    """Of a file whose rows have an `id`, and a `v` of this type."""
    schema = json.dumps(record("row", id="int", v=kind)).ljust(padding)
    entries = ["avro.schema", schema, "avro.codec", codec]
    return b"Obj\1" + number(2) + b"".join(sized(text.encode()) for text in entries) + number(0) + bytes(16)


def avro(kind, block, codec="null", padding=0):
    return avro_header(kind, codec, padding) + number(1) + sized(block) + bytes(16)


def long_avro(size):
    """`size` is that of the record, and of its block."""
    length = size - 1 - len(number(size))
    return avro("string", packed(number(1) + number(length), size), "zstandard")


def avro_nulls(count):
    return avro({"type": "array", "items": "null"}, number(1) + number(count) + number(0))


def deep_avro(levels):
    kind = json.loads(nest(levels - 1, '{"type":"array","items":', '"int"', "}"))
    return avro(kind, number(1) * (levels + 1) + number(0) * (levels - 1))


def deep_avro_records(levels):
    kind = "int"
    for level in range(levels - 1):
        kind = record(f"r{level}", a=kind)
    return avro(kind, number(1) * 2)


def doubling_avro(levels):
    kind = record("r0", **{"x" * 10_000: "int"})
    for level in range(levels):
        kind = record(f"r{level + 1}", a=kind, b=f"r{level}")
    return avro(kind, number(1))


def parquet(**columns):
    file = pa.BufferOutputStream()
    pq.write_table(pa.table({"id": [1]} | columns), file, compression="zstd", store_schema=False)
    return file.getvalue().to_pybytes()


def long_parquet(mebibytes):
    texts = pa.DictionaryArray.from_arrays([0] * mebibytes, ["x" * MIB])
    return parquet(v=pa.ListArray.from_arrays([0, mebibytes], texts))


def deep_parquet(levels, start='{"a":', end="}"):
    return parquet(v=[json.loads(nest(levels, start, "1", end))])


def create(name="t", columns="id int"):
    return ["create", name, "--key", "id", "--columns", columns]


def where(condition):
    return ["scan", "small", "--where", condition]


def doubling_sql(levels):
    queries = (f"t{level + 1} AS (SELECT 1 FROM t{level} a, t{level} b)" for level in range(levels))
    return f"WITH t0 AS (SELECT 1), {', '.join(queries)} SELECT * FROM t{levels}"


# The command, what makes its input, and the words that name the limit.
PAST = {
    # The readers of text leave two bytes for the end of a line.
    "json": (INGEST, lambda: long_json(64 * MIB + 3), "64 MiB"),
    "json far, zstd": (INGEST, lambda: long_json(100 * GIB), "64 MiB"),
    "json far, gzip": (INGEST, lambda: long_json(4 * GIB, "gzip"), "64 MiB"),
    "csv": (INGEST, lambda: long_csv(64 * MIB + 3), "64 MiB"),
    "csv far": (INGEST, lambda: long_csv(100 * GIB), "64 MiB"),
    "csv far, in quotes": (INGEST, lambda: packed(b'id,v\n1,"', 100 * GIB, filler=b"\n"), "64 MiB"),
    "values left out": (
        INGEST,
        lambda: json_row("[{" + numbered(1000, '"c#":1') + "}" + ",{}" * 100_000 + "]"),
        "100000000 values",
    ),
    "avro record": (INGEST, lambda: long_avro(64 * MIB + 1), "64 MiB"),
    "avro block": (INGEST, lambda: long_avro(256 * MIB + 1), "256 MiB"),
    "avro block far": (INGEST, lambda: long_avro(100 * GIB), "256 MiB"),
    "avro block claimed": (INGEST, lambda: avro_header("int") + number(1) + number(2**60), "256 MiB"),
    "avro block claimed, snappy": (INGEST, lambda: avro("int", number(GIB) + bytes(8), "snappy"), "256 MiB"),
    "avro values": (INGEST, lambda: avro_nulls(1100), "16 values a byte"),
    "avro values far": (INGEST, lambda: avro_nulls(2**60), "16 values a byte"),
    "avro schema": (INGEST, lambda: avro("int", number(1) * 2, padding=8 * MIB + 1), "8 MiB"),
    "avro schema spelled out": (INGEST, lambda: doubling_avro(20), "8 MiB"),
    "parquet row": (INGEST, lambda: long_parquet(1025), "1 GiB"),
    "parquet row far": (INGEST, lambda: long_parquet(100_000), "1 GiB"),
    "json nesting": (INGEST, lambda: json_row(nest(64, "[", "1", "]")), "64 levels"),
    "json nesting far": (INGEST, lambda: json_row(nest(MIB, "[", "1", "]")), "64 levels"),
    "avro nesting": (INGEST, lambda: deep_avro(62), "61 levels"),
    "avro nesting, records": (INGEST, lambda: deep_avro_records(29), "28 levels"),
    "avro nesting far": (
        INGEST,
        lambda: avro(["null", "row"], number(1) * 2 * MIB + number(1) + number(0)),
        "61 levels",
    ),
    "parquet nesting": (INGEST, lambda: deep_parquet(65), "64 levels"),
    "parquet nesting, lists": (INGEST, lambda: deep_parquet(33, "[", "]"), "64 levels"),
    "type nesting": (create(columns="id int, v " + nest(33, "list<", "int", ">")), None, "32 levels"),
    "type nesting far": (create(columns="id int, v " + nest(20_000, "list<", "int", ">")), None, "32 levels"),
    "json columns": (INGEST, lambda: wide_json(10_001), "10000 columns"),
    "json columns far": (INGEST, lambda: wide_json(500_000), "10000 columns"),
    "csv columns": (INGEST, lambda: wide_csv(10_001), "10000 columns"),
    "csv columns far": (INGEST, lambda: packed(b"id", 8 * MIB, b"\n", filler=b","), "10000 columns"),
    "parquet columns": (INGEST, lambda: parquet(v=[{f"c{n}": 1 for n in range(10_000)}]), "limit is 10000"),
    "declared columns": (create(columns="id int," + numbered(10_000, "c# int")), None, "10000 columns"),
    "source tables": (["ingest", "d.*", INPUT, "--key", "id"], lambda: source_tables(10_001), "10000 source tables"),
    "early time": (TIMED, lambda: event("0000-12-31T23:59:59Z"), "year 1"),
    "late time": (TIMED, lambda: ahead(49), "two days"),
    "keys to erase": (ERASE, lambda: "id\n" + numbered(1_000_001, "#", "\n"), "1000000 keys"),
    "float key": (create(columns="id double"), None, "cannot be a double"),
    "nested key": (create(columns="id list<int>"), None, "cannot be a list"),
    "name": (create("../t"), None, "letters, digits"),
    "namespace": (create("n" * 201 + ".t"), None, "200 bytes"),
    "table name": (create("t" * 192), None, "191 bytes"),
    "table name far": (create("t" * 1000), None, "191 bytes"),
    "script": (SQL, lambda: "SELECT 1".ljust(MIB + 1), "1048576 bytes"),
    "endless script": (["sql", "--file", "/dev/zero"], None, "1048576 bytes"),
    "sql nesting": (SQL, lambda: "SELECT " + nest(129, "(", "1", ")"), "128 deep"),
    "sql nesting far": (SQL, lambda: "SELECT " + nest(500_000, "(", "1", ")"), "128 deep"),
    "sql chain far": (SQL, lambda: "SELECT 1" + "+1" * 100_000, "128 deep"),
    "sql subqueries": (SQL, lambda: nest(13, "SELECT (", "1", ")"), "128 deep"),
    "sql calculations": (SQL, lambda: "SELECT " + numbered(100, "id" + "+1" * 120), "nested calculations"),
    "condition nesting": (where(nest(129, "(", "id = 1", ")")), None, "128 deep"),
    "condition nesting far": (where(nest(60_000, "(", "id = 1", ")")), None, "128 deep"),
    "sql tables": (SQL, lambda: "SELECT 1 FROM " + numbered(500, "small t#"), "500 tables"),
    "sql tables far": (SQL, lambda: doubling_sql(60), "500 tables"),
    "repeat": (SQL, lambda: f"SELECT repeat('x', {256 * MIB + 1})", "256 MiB"),
    "repeat in a batch": (SQL, lambda: f"SELECT repeat('x', {MIB} + value) FROM range(5000)", "256 MiB"),
    "lpad": (SQL, lambda: "SELECT lpad('', 2000000000)", "256 MiB"),
    "replace": (SQL, lambda: "SELECT replace(repeat('a', 100000), 'a', repeat('b', 100000))", "256 MiB"),
    "range": (SQL, lambda: "SELECT range(0, 1000000000000)", "256 MiB"),
    "query memory": (
        [*SQL, "--memory", "32MiB"],
        lambda: "SELECT array_agg(value) FROM range(1000000000000)",
        "--memory",
    ),
}

WITHIN = {
    "json": (INGEST, lambda: long_json(64 * MIB)),
    "csv": (INGEST, lambda: long_csv(64 * MIB)),
    "avro record": (INGEST, lambda: long_avro(64 * MIB)),
    "avro values": (INGEST, lambda: avro_nulls(1024)),
    "avro schema": (INGEST, lambda: avro("int", number(1) * 2, padding=8 * MIB)),
    "json nesting": (INGEST, lambda: json_row(nest(63, "[", "1", "]"))),
    "avro nesting": (INGEST, lambda: deep_avro(61)),
    "avro nesting, records": (INGEST, lambda: deep_avro_records(28)),
    "parquet nesting": (INGEST, lambda: deep_parquet(64)),
    "parquet nesting, lists": (INGEST, lambda: deep_parquet(32, "[", "]")),
    "type nesting": (create(columns="id int, v " + nest(32, "list<", "int", ">")), None),
    "columns": (INGEST, lambda: wide_csv(10_000)),
    "early time": (TIMED, lambda: event("0001-01-01T00:00:00Z")),
    "late time": (TIMED, lambda: ahead(47)),
    "names": (create("n" * 200 + "." + "t" * 191), None),
    "script": (SQL, lambda: "SELECT 1".ljust(MIB)),
    "sql nesting": (SQL, lambda: "SELECT " + nest(120, "(", "1", ")")),
    "sql chain": (SQL, lambda: "SELECT 1" + "+1" * 120),
    "sql terms": (SQL, lambda: "SELECT * FROM small WHERE " + numbered(1000, "id = #", " OR ")),
    "sql tables": (SQL, lambda: numbered(250, "SELECT #", " UNION ALL ")),
    "condition nesting": (where(nest(120, "(", "id = 1", ")")), None),
    "repeat": (SQL, lambda: f"SELECT octet_length(repeat('x', {256 * MIB}))"),
}


@pytest.fixture
def lake(ziplake, monkeypatch):
    monkeypatch.chdir(ziplake.folder)
    ziplake(*create("small"))
    return ziplake


def run(lake, command, make_input, memory):
    content = make_input() if make_input else b""
    (lake.folder / INPUT).write_bytes(content.encode() if isinstance(content, str) else content)
    cap(lake, memory + (SQL_STACKS if command[0] == "sql" else 0))
    result = lake.run(*command)
    return result.returncode, result.stderr.decode()


@pytest.mark.parametrize("case", PAST)
def test_input_past_a_limit_is_refused(lake, case):
    command, make_input, limit = PAST[case]
    before = commits(lake)
    status, message = run(lake, command, make_input, GIB)
    assert status in (1, 2) and "panicked" not in message, message[-500:]
    assert commits(lake) == before
    assert limit in message, message[-500:]


@pytest.mark.parametrize("case", WITHIN)
def test_input_within_a_limit_is_taken(lake, case):
    status, message = run(lake, *WITHIN[case], 2 * GIB)
    assert status == 0, message[-500:]

"""200,000 Debezium messages of a Kafka topic to typed columns, in Avro and in JSON with and without schemas.

They are those of `decode`, with all the members that MySQL's connector sends, and in memory before the timing. With a
schema, a decimal is packed as Debezium packs it by default. Without one it could not be read so, and is text.
"""

import json
from base64 import b64encode
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from pathlib import Path
from statistics import median

import fastavro
import pyarrow as pa
from fastavro.types import Schema

from decode import standard_messages
from generate import USER_COLUMNS
from measure import Json, Options, Ziplake, probe, require
from report import duration, megabytes, print_table, print_target

REPEATS = 21
TEXT, LONG = ["null", "string"], ["null", "long"]


def struct(name: str, types: Json) -> Json:
    return {"type": "record", "name": name, "fields": [{"name": field, "type": kind} for field, kind in types.items()]}


CLOCK = {"ts_ms": LONG, "ts_us": LONG, "ts_ns": LONG}
MONEY = {"type": "bytes", "connect.name": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "2"}}
INSTANT = {"type": "string", "connect.name": "io.debezium.time.ZonedTimestamp"}
ROW = struct(
    "Value",
    {"id": "long"}
    | dict.fromkeys(["name", "email", "phone", "city", "tier"], TEXT)
    | {"balance": ["null", MONEY], "updated_at": ["null", INSTANT]},
)
SOURCE = struct(
    "Source",
    dict.fromkeys(["version", "connector", "name", "db", "file"], "string")
    | dict.fromkeys(["snapshot", "sequence", "table", "gtid", "query"], TEXT)
    | {"server_id": "long", "pos": "long", "row": "int", "thread": LONG}
    | CLOCK,
)
TRANSACTION = struct("block", {"id": "string", "total_order": "long", "data_collection_order": "long"})
ENVELOPE = struct(
    "Envelope",
    {"before": ["null", ROW], "after": ["null", "Value"], "source": SOURCE, "transaction": ["null", TRANSACTION]}
    | {"op": "string"}
    | CLOCK,
)


def changes(file: Path) -> Iterator[Json]:
    fixed = {"version": "3.7.0.Final", "name": "shop", "snapshot": "false", "server_id": 1, "thread": 42}
    with file.open() as lines:
        for change in map(json.loads, lines):
            source, micros = change["source"], 1000 * change["ts_ms"]
            source |= fixed | dict.fromkeys(["sequence", "gtid", "query"]) | {"ts_ns": 1000 * source["ts_us"]}
            yield change | {"transaction": None, "ts_us": micros, "ts_ns": 1000 * micros}


def connect_schema(avro: object) -> Json:
    """One of the types above, as Kafka Connect's JSON converter spells it."""
    if isinstance(avro, list):
        return connect_schema(avro[1]) | {"optional": True}
    if isinstance(avro, dict) and "connect.name" in avro:
        return {name.removeprefix("connect."): value for name, value in avro.items()} | {"optional": False}
    if isinstance(avro, dict):
        fields = [connect_schema(field["type"]) | {"field": field["name"]} for field in avro["fields"]]
        return {"type": "struct", "fields": fields, "optional": False, "name": f"shop.bench.users.{avro['name']}"}
    if avro == "Value":
        return connect_schema(ROW)
    return {"type": {"int": "int32", "long": "int64"}.get(str(avro), avro), "optional": False}


def packed(change: Json) -> Json:
    """With each balance as the bytes of its cents."""
    for row in (change["before"], change["after"]):
        if row and row["balance"] is not None:
            cents = int(row["balance"].replace(".", ""))
            row["balance"] = cents.to_bytes(cents.bit_length() // 8 + 1, signed=True)
    return change


def as_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), default=lambda binary: b64encode(binary).decode()).encode()


def as_avro(schema: Schema, change: Json) -> bytes:
    fastavro.schemaless_writer(out := BytesIO(), schema, packed(change))
    return out.getvalue()


def write_topic(schema: bytes, encode: Callable[[Json], bytes], messages: Path, file: Path) -> None:
    """For the probe: an Avro schema or nothing, and then the messages, each after its length."""
    with file.open("wb") as out:
        out.write(len(schema).to_bytes(4) + schema)
        out.writelines(len(value).to_bytes(4) + value for value in map(encode, changes(messages)))


def run(options: Options) -> None:
    opening = b'{"schema":' + as_json(connect_schema(ENVELOPE)) + b',"payload":'
    forms: dict[str, tuple[bytes, Callable[[Json], bytes]]] = {
        "Avro": (as_json(ENVELOPE), partial(as_avro, fastavro.parse_schema(ENVELOPE))),
        # The converter's default. Only so do the messages declare their types, as Avro's do.
        "JSON with schemas": (b"", lambda change: opening + as_json(packed(change)) + b"}"),
        "JSON without schemas": (b"", as_json),
    }
    ziplake, out = Ziplake(options.folder / "warehouse"), options.folder / "events.arrows"
    ziplake("create", "--key", "id", "--columns", USER_COLUMNS)
    files, seconds, events = {}, {}, []
    for title, (schema, encode) in forms.items():
        write = partial(write_topic, schema, encode, standard_messages(options))
        files[title] = options.cached(f"{title.replace(' ', '-')}.topic", write)
    for title, file in files.items():
        seconds[title] = median(probe("decode", ziplake.warehouse, file, REPEATS, out)["seconds"])
        events.append(pa.ipc.open_stream(out.read_bytes()).read_all())
    require(all(other.equals(events[0]) for other in events), "Avro gave other events than JSON")
    library = median(probe("apache-avro", files["Avro"])["seconds"] for _ in range(3))

    print(f"All forms gave the same {events[0].num_rows:,} events.\n")
    rows = [[title, megabytes(file.stat().st_size), duration(seconds[title])] for title, file in files.items()]
    rows.append(["Avro, by the apache-avro crate on one thread, to its own values", "", duration(library)])
    print_table(["", "Size", "Median"], rows)
    for title in [*forms][1:]:
        print_target(f"Decoding, {title} / Avro", seconds[title] / seconds["Avro"], least=2)

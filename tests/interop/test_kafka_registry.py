"""Avro and Protobuf in Kafka topics, as Confluent's serializers and Apicurio's converter write them."""

import json
import subprocess
from base64 import b64encode
from datetime import UTC, date, datetime, time
from decimal import Decimal
from importlib.resources import files
from pathlib import Path
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, message_factory
from google.type import date_pb2
from grpc_tools import protoc

from debezium.connector import connector
from debezium.databases import PostgreSQL
from engines import LEAN_JVM, ROOT, class_path
from kafka_sources import MARCH, change, live, logged, reading, row, source
from servers.kafka import PASSWORD, USER, kafka, serving  # noqa: F401
from servers.kafka_services import BASIC, Registry, provider, registry  # noqa: F401
from servers.postgres import database, postgres  # noqa: F401

# ruff: noqa: F811

FRAMINGS = {"prefix": {}, "header": {"schema.id.serializer": header_schema_id_serializer}}
NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


def record(title, /, **fields):
    described = [{"name": name, "type": kind} for name, kind in fields.items()]
    return json.dumps({"type": "record", "name": title, "namespace": "shop", "fields": described})


def framed(topic, keys, key, values=None, value=None):
    """A key, a value and headers, from a serializer each. Without a value it is a tombstone."""
    headers = []
    key = keys(key, SerializationContext(topic, MessageField.KEY, headers))
    return key, values and values(value, SerializationContext(topic, MessageField.VALUE, headers)), headers


def user(client, topic, number, **more):
    """In Avro, with a column of text for each of `more`."""
    keys = AvroSerializer(client, record("Key", id="long"))
    values = AvroSerializer(client, record("User", id="long", **dict.fromkeys(more, "string")))
    return framed(topic, keys, {"id": number}, values, {"id": number} | more)


def registered(kafka, registry, *topics, access=None, **options):
    return source(kafka, *topics, reader={"schema-registry": {"url": registry.url} | (access or {})}, **options)


def rows(ziplake, table="shop.users"):
    found = sorted(ziplake.rows("scan", table), key=lambda row: row["id"])
    return [{name: value for name, value in row.items() if not name.startswith("valid_")} for row in found]


@pytest.mark.parametrize("framing", FRAMINGS)
def test_avro_with_keys_references_and_a_schema_that_evolves(ziplake, kafka, registry, framing):
    topic, client = kafka.topic(), registry.client()

    def serializer(schema, *references):
        links = [SchemaReference(f"shop.{name}", name, 1) for name in references]
        return AvroSerializer(client, Schema(schema, "AVRO", links), conf=FRAMINGS[framing])

    client.register_schema("City", Schema(record("City", name="string"), "AVRO"))
    address = record("Address", street="string", city="shop.City")
    client.register_schema("Address", Schema(address, "AVRO", [SchemaReference("shop.City", "City", 1)]))
    typed = {
        "balance": ({"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}, Decimal("-10.50")),
        "seen": ({"type": "long", "logicalType": "timestamp-micros"}, NOON),
        "born": ({"type": "int", "logicalType": "date"}, date(1990, 5, 17)),
        "wakes": ({"type": "int", "logicalType": "time-millis"}, time(6, 30)),
        "token": ({"type": "string", "logicalType": "uuid"}, UUID(int=7)),
        "tier": ({"type": "enum", "name": "Tier", "symbols": ["free", "gold"]}, "gold"),
        "tags": ({"type": "array", "items": ["null", "string"]}, ["a", None]),
        "photo": ("bytes", b"\0\xff"),
        "home": (["null", "shop.Address"], {"street": "Elm", "city": {"name": "Oslo"}}),
    }
    keys, first = serializer(record("Key", id="long")), serializer(record("User", id="long", age="int", nick="string"))
    kinds = {name: kind for name, (kind, _) in typed.items()}
    later = serializer(record("User", id="long", age="long", **kinds), "Address")
    newer = {"id": 3, "age": 1 << 40} | {name: value for name, (_, value) in typed.items()}
    older = [{"id": number, "age": 30, "nick": "é"} for number in (1, 2, 4)]

    with reading(ziplake, users=registered(kafka, registry, topic)) as server:
        kafka.send(topic, [framed(topic, keys, old, first, old) for old in older[:2]], timestamp=MARCH)
        server.reaches("users", 2)
        mixed = [(newer, later, newer), (older[2], first, older[2]), ({"id": 2},)]
        kafka.send(topic, [framed(topic, keys, *message) for message in mixed], timestamp=MARCH + 86_400_000)
        server.reaches("users", 5)
    nulls = dict.fromkeys([*typed, "nick"])
    assert rows(ziplake) == [nulls | older[0], nulls | newer, nulls | older[2]]


def compile_protobuf(folder, registry, sources, is_served_as_text):
    """The message types of these files, by their names."""
    folder.mkdir()
    for name, text in sources.items():
        (folder / name).write_text(text)
    includes = [folder, files("grpc_tools") / "_proto", Path(date_pb2.__file__).parents[2]]
    options = [*(f"-I{path}" for path in includes), "--include_imports", f"--descriptor_set_out={folder}/set"]
    assert protoc.main(["protoc", *options, *sources]) == 0
    types = message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString((folder / "set").read_bytes()).file)
    for file in {kind.DESCRIPTOR.file for kind in types.values()}:
        if is_served_as_text and file.name in sources:
            registry.sources[b64encode(file.serialized_pb).decode()] = sources[file.name]
    return types


COMMON = """syntax = "proto3";
package common;
message Address { string street = 1; }
"""
SHOP = """syntax = "proto3";
package shop;
import "common.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
message Key { int64 id = 1; }
message User {
  enum Tier { FREE = 0; GOLD = 1; }
  int64 id = 1;
  optional string nick = 2;
  Tier tier = 3;
  // more
}
"""
MORE = """common.Address home = 4; google.protobuf.Timestamp seen = 5; google.type.Date born = 6;
  google.protobuf.Int32Value age = 7; repeated string tags = 8; uint64 big = 9; bytes photo = 10;
  map<string, int32> scores = 11; oneof contact { string mail = 12; string phone = 13; }"""


@pytest.mark.parametrize(("framing", "is_served_as_text"), [("prefix", True), ("header", False)])
def test_protobuf_with_keys_references_and_a_schema_that_evolves(ziplake, kafka, registry, framing, is_served_as_text):
    topic, client = kafka.topic(), registry.client()
    first, later = (
        compile_protobuf(
            ziplake.folder / name, registry, {"common.proto": COMMON, "shop.proto": shop}, is_served_as_text
        )
        for name, shop in {"first": SHOP, "later": SHOP.replace("// more", MORE)}.items()
    )

    def message(types, number, **fields):
        key, value = types["shop.Key"], types["shop.User"]
        keys, values = (ProtobufSerializer(kind, client, FRAMINGS[framing]) for kind in (key, value))
        return framed(topic, keys, key(id=number), (fields and values) or None, value(id=number, **fields))

    same = {
        "tier": "GOLD",
        "home": {"street": "Elm"},
        "tags": ["a"],
        "big": (1 << 64) - 1,
        "photo": b"\0\xff",
        "mail": "",
    }
    given = {"seen": NOON, "born": {"year": 1990, "month": 5, "day": 17}, "age": {"value": 0}, "scores": {"go": 3}}
    read = {"seen": NOON, "born": date(1990, 5, 17), "age": 0, "scores": [("go", 3)]}
    with reading(ziplake, users=registered(kafka, registry, topic)) as server:
        kafka.send(topic, [message(first, number, nick="é") for number in (0, 1)], timestamp=MARCH)
        server.reaches("users", 2)
        kafka.send(topic, [message(later, 2, **same, **given), message(first, 1)], timestamp=MARCH + 86_400_000)
        server.reaches("users", 4)
    nulls = dict.fromkeys([*same, *read, "nick", "phone"])
    assert rows(ziplake) == [nulls | {"id": 0, "nick": "é", "tier": "FREE"}, nulls | {"id": 2} | same | read]


ENVELOPE = """syntax = "proto3";
message Envelope {
  message Value { int32 id = 1; optional string name = 2; }
  message Source { string db = 1; string table = 2; int64 ts_ms = 3; }
  Value before = 1;
  Value after = 2;
  Source source = 3;
  string op = 4;
}
"""


def test_debeziums_envelope_in_protobuf_and_json_with_a_schemas_id(ziplake, kafka, registry):
    topic = kafka.topic()
    envelope = compile_protobuf(ziplake.folder / "types", registry, {"users.proto": ENVELOPE}, True)["Envelope"]
    values, context = ProtobufSerializer(envelope, registry.client()), SerializationContext(topic, MessageField.VALUE)
    *binary, (key, text) = (
        change("users", op, number, second, name)
        for second, (op, number, name) in enumerate([("c", 0, "ann"), ("c", 1, "bo"), ("d", 1, None), ("c", 2, "cy")])
    )
    kafka.send(topic, [(key, values(envelope(**json.loads(value)), context)) for key, value in binary])
    number = registry.register(topic, {"schema": "{}", "schemaType": "JSON"})["id"]
    kafka.send(topic, [(key, b"\0" + number.to_bytes(4) + text.encode())])
    with reading(ziplake, shop=registered(kafka, registry, topic, table="shop.*")) as server:
        server.reaches("shop", 4)
    assert live(ziplake) == {0: "ann", 2: "cy"}


def test_keys_that_are_one_value_in_avro_or_plain_text(ziplake, kafka, registry):
    topic, client = kafka.topic(), registry.client()
    values = AvroSerializer(client, record("User", id="string", name="string"))
    serializers = [AvroSerializer(client, '"string"'), lambda text, _context: text.encode()]
    for second, (keys, key) in enumerate(zip(serializers * 2, "abcd", strict=True)):
        kafka.send(
            topic, [framed(topic, keys, key, values, {"id": key, "name": key.upper()})], timestamp=MARCH + second
        )
    kafka.send(topic, [framed(topic, keys, key) for keys, key in zip(serializers, "ba", strict=True)])
    with reading(ziplake, users=registered(kafka, registry, topic, key=["id"])) as server:
        server.reaches("users", 6)
    assert live(ziplake) == {"c": "C", "d": "D"}


def test_the_registry_is_signed_in_to_in_each_way_or_says_why_not(ziplake, kafka, provider, capfd):
    topic, trusting = kafka.topic(), {"tls": {"ca": kafka.folder / "ca.pem"}}
    with serving(Registry(kafka.folder / "keystore.pem")) as registry:
        client = registry.client({"ssl.ca.location": str(kafka.folder / "ca.pem")})
        kafka.send(topic, [user(client, topic, 1)])
        registry.admits = lambda given: given in [BASIC, *(f"Bearer {token}" for token in (PASSWORD, *provider.tokens))]
        working = {
            "basic": {"username": USER, "password": {"env": "RIGHT"}},
            "bearer": {"token": {"env": "RIGHT"}},
            "oauth": {"oauth": provider.settings("schemas")},
        }
        advice = "check the username and password, the token or the oauth"
        failing = {
            "nobody": ({}, advice),
            "wrong-basic": ({"username": USER, "password": {"env": "WRONG"}}, advice),
            "wrong-bearer": ({"token": {"env": "WRONG"}}, advice),
            "wrong-oauth": ({"oauth": provider.settings("schemas", "WRONG")}, "check oauth.client-id"),
            "wrong-path": (working["basic"] | {"url": f"{registry.url}/other"}, "check schema-registry.url"),
            "untrusted": ({"tls": {"ca": kafka.folder / "stranger.pem"}}, "certificate"),
        }
        sources = {
            name: registered(kafka, registry, topic, table=name, access=trusting | access, on_error="quarantine")
            for name, access in (working | {name: access for name, (access, _) in failing.items()}).items()
        }
        with reading(ziplake, **sources) as server:
            for name in working:
                assert server.reaches(name, 1)["events"] == 1
            for name, (_, cause) in failing.items():
                assert cause in server.failure(name)
            shown = server.get("/api/v1/sources").text
    shown += capfd.readouterr().err
    assert not any(secret in shown for secret in (PASSWORD, BASIC, *provider.tokens))
    assert not any("rejects" in name for _, name in ziplake.catalog().list_tables("default"))


def test_a_registry_that_is_down_makes_the_source_wait_and_rejects_nothing(ziplake, kafka, registry):
    topic, client = kafka.topic(), registry.client()
    first, later = user(client, topic, 1), user(client, topic, 2, name="bo")
    with reading(ziplake, users=registered(kafka, registry, topic, on_error="quarantine")) as server:
        kafka.send(topic, [first])
        server.reaches("users", 1)
        registry.outage = 503
        kafka.send(topic, [later])
        cause = server.failure("users")
        assert f"the schema registry at {registry.url}" in cause and "503" in cause
        registry.outage = None
        assert server.reaches("users", 2)["rejected"] == 0
    assert logged(ziplake) == [1, 2]


def test_a_schema_that_cannot_be_read_makes_the_source_wait_and_binary_keys_do_not(ziplake, kafka, registry):
    topic = kafka.topic()
    key, value, _ = user(registry.client(), topic, 1)
    number = int.from_bytes(value[1:5])
    registry.sources[registry.schemas[number - 1]["schema"]] = '"Undefined"'
    kafka.send(topic, [(key, value), (b"\0\xff\0\0\0", row(2)[1]), (b"\1" * 20, row(3)[1])])
    with reading(ziplake, users=registered(kafka, registry, topic, on_error="quarantine", key=["id"])) as server:
        assert f"for the id {number}, its Avro schema cannot be read" in server.failure("users")
        registry.sources.clear()
        assert server.reaches("users", 3)["rejected"] == 0


def test_an_unknown_schema_is_a_bad_record_only_where_the_registry_knows_the_topic(ziplake, kafka, registry):
    known, strange = kafka.topic(partitions=2), kafka.topic()
    good, unknown = user(registry.client(), known, 1, name="ann"), b"\0\0\0\0\x2a\2"
    kafka.send(known, [unknown], partition=0)
    kafka.send(known, [unknown, good, (good[0], good[1][:-2]), row(2, name="bo")], partition=1)
    kafka.send(strange, [unknown])
    sources = {
        "users": registered(kafka, registry, known, on_error="quarantine"),
        "strange": registered(kafka, registry, strange, table="strange", on_error="quarantine"),
    }
    with reading(ziplake, **sources) as server:
        assert server.reaches("users", 5)["rejected"] == 3
        assert "it has no schema 42, nor any other of this topic's" in server.failure("strange")
        kafka.send(strange, [good])
        assert server.reaches("strange", 2)["rejected"] == 1
    assert live(ziplake) == {1: "ann", 2: "bo"}
    rejects = ziplake.iceberg("shop.users__rejects").scan().to_arrow().sort_by("line")["reason"].to_pylist()
    assert all("it has no schema 42" in reason for reason in rejects[:2]) and "does not fit" in rejects[2]


POSTGRESQL_VALUES = {
    "smallint": "-7",
    "bigint": "9223372036854775807",
    "boolean": "true",
    "real": "0.1",
    "double precision": "1e-300",
    "numeric(12,2)": "-10.50",
    "numeric(50,10)": "1234567890123456789012345678901234567890.5",
    "numeric": "3.14159",
    "money": "12.34",
    "text DEFAULT 'free'": "é",
    "numeric(5,2) NOT NULL DEFAULT 1.5": "2.25",
    "bytea": "\\x00ff",
    "bit(10)": "1010000011",
    "date": "1969-07-20",
    "time(3)": "06:30:00.123",
    "time": "06:30:00.123456",
    "timetz": "06:30:00+02",
    "timestamp(3)": "2025-03-01 12:00:00.123",
    "timestamp": "1900-03-01 12:00:00.123456",
    "timestamptz": "2025-03-01 12:00:00.123456+02",
    "interval": "1 day 2 seconds",
    "uuid": "00000000-0000-0000-0000-000000000007",
    "jsonb": '{"a": [1]}',
    "mood": "glad",
    "point": "(1,2)",
    "text[]": "{a,NULL}",
    "numeric(5,2)[]": "{1.25}",
    "date[]": "{2025-03-01}",
}


def to_avro(texts):
    """For each of Kafka Connect's JSON messages, its schema and its bytes."""
    command = ["java", *LEAN_JVM, "-cp", class_path("avro"), Path(__file__).with_name("debezium") / "ToAvro.java"]
    lines = subprocess.check_output(command, input="\n".join(texts), encoding="utf-8").splitlines()
    return dict(zip(texts, (line.split("\t") for line in lines), strict=True))


def test_debezium_gives_the_same_tables_in_avro_as_in_json(ziplake, kafka, registry, database, tmp_path):
    if not (ROOT / "target/jars/avro").exists():
        pytest.skip("Apicurio's converter is not installed; .ci/run installs it")
    shop = PostgreSQL(database)
    columns = ", ".join(f"c{place} {kind}" for place, kind in enumerate(POSTGRESQL_VALUES))
    values = ", ".join(f"'{value}'" for value in POSTGRESQL_VALUES.values())
    shop.sql(
        "CREATE TYPE mood AS ENUM ('sad', 'glad')",
        f"CREATE TABLE users (id int PRIMARY KEY, {columns})",
        f"INSERT INTO users VALUES (1, {values})",
    )
    with connector(shop, tmp_path) as debezium:
        messages = debezium.poll()
        shop.sql(
            f"INSERT INTO users VALUES (2, {values}), (3, {values})",
            "UPDATE users SET c0 = 8 WHERE id = 2",
            "UPDATE users SET id = 4 WHERE id = 3",
            "DELETE FROM users WHERE id = 2",
            "ALTER TABLE users ADD later date",
            "INSERT INTO users (id, later) VALUES (5, '2025-03-01')",
        )
        while '"payload":{"id":5}' not in messages[-1].key:
            messages += debezium.poll()

    converted = to_avro(sorted({text for sent in messages for text in (sent.key, sent.value, sent.flattened) if text}))

    def in_avro(text):
        schema, encoded = converted[text]
        return b"\0" + registry.register("users", {"schema": schema})["id"].to_bytes(4) + bytes.fromhex(encoded)

    sources, counts = {}, {}
    for shape in "value", "flattened":
        chosen = [sent for sent in messages if shape == "value" or sent.flattened]
        for encoding, encode in {"json": str.encode, "avro": in_avro}.items():
            name, topic = f"{shape}_{encoding}", kafka.topic()
            for sent in chosen:
                value = getattr(sent, shape)
                kafka.send(topic, [(encode(sent.key), encode(value) if value else None)], timestamp=sent.timestamp)
            sources[name], counts[name] = registered(kafka, registry, topic, table=f"shop.{name}"), len(chosen)
    [topic] = sources["value_avro"]["kafka"]["topics"]
    sources["whole"] = registered(kafka, registry, topic, table="whole.*", format="debezium")
    counts["whole"] = len(messages)
    with reading(ziplake, **sources) as server:
        for name, count in counts.items():
            server.reaches(name, count)

    def versions(table):
        found = ziplake.rows("sql", f"SELECT * FROM shop.{table}__history ORDER BY id, valid_from")
        return {field.name: str(field.field_type) for field in ziplake.iceberg(f"shop.{table}").schema().fields}, found

    for shape in "value", "flattened":
        assert versions(f"{shape}_avro") == versions(f"{shape}_json")
        assert [row["id"] for row in rows(ziplake, f"shop.{shape}_avro")] == [1, 4, 5]
    assert rows(ziplake, "whole.users") == rows(ziplake, "shop.value_json")
    first = rows(ziplake, "shop.value_avro")[0]
    assert (first["c5"], first["c13"], first["c21"]) == (Decimal("-10.50"), date(1969, 7, 20), UUID(int=7))

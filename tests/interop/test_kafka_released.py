"""A source of the first release goes on from its stored position, under the configuration file that it had.

The tables are those of `tests/fixtures/format-1`, which a binary of that format wrote from CSV. No fixture holds a
Kafka position, so the test writes it into the logs, as commit e0f0c48 stores it: see `position.rs`, `origin.rs` and
`deliver.rs` in that commit's `services/sources/src/kafka`. The file has only keys of that commit's `docs/sources.md`.
"""

import json
import sqlite3
import tarfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID, uuid4

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from confluent_kafka import TopicCollection

from kafka_sources import Server
from servers.kafka import TIMEOUT, kafka  # noqa: F401

# ruff: noqa: F811

FIXTURE = Path(__file__).parents[1] / "fixtures/format-1"
WRITTEN_AT = "/srv/ziplake-fixture"
OPEN = datetime(9999, 12, 31, tzinfo=UTC)
CONFIG = """
[sources.shop]
table = "{table}"
format = "debezium"

[sources.shop.kafka]
brokers = ["{broker}"]
topics = ["{topics}"]
commit-interval = "50ms"
"""
# An event is its operation, id, tier, visits, and day of March 2025. They are listed by partition.
# Those that are taken are the fixture's last.
TAKEN = [[("c", 2, "free", 1, 2), ("c", 4, "free", 2, 2), ("u", 4, "gold", 3, 9)], [("c", 1, "gold", 3, 2)]]
WAITING = [[("u", 4, "trial", 4, 10)], [("u", 1, "silver", 4, 11), ("c", 5, "free", 1, 12)]]
LATER = [[("u", 2, "gold", 2, 13)], [("d", 1, "silver", 4, 14)]]


def march(day):
    return datetime(2025, 3, day, tzinfo=UTC)


def unpack(warehouse):
    """The fixture's `rules.plain` and `rules.monthly`, with their absolute paths moved to the warehouse."""
    with pa.input_stream(FIXTURE / "warehouse.tar.zst") as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        archive.extractall(warehouse, filter="data")
    names = ["plain", "plain__changes", "monthly", "monthly__changes"]

    def files(pattern):
        return [path for name in names for path in (warehouse / "rules" / name).rglob(pattern)]

    def moved(value):
        match value:
            case str():
                return value.replace(WRITTEN_AT, str(warehouse))
            case bytes():
                return value.replace(WRITTEN_AT.encode(), bytes(warehouse))
            case list():
                return [moved(inner) for inner in value]
            case dict():
                return {name: moved(inner) for name, inner in value.items()}
        return value

    def size(url):
        return Path(url.removeprefix("file://")).stat().st_size

    # A file goes before those that record its size.
    for path in files("deletes-*.parquet"):
        deletes = pq.ParquetFile(path).read()
        pq.write_table(pa.table(moved(deletes.to_pydict()), deletes.schema), path)
    for path in files("manifest-*.avro") + files("snap-*.avro"):
        with path.open("rb") as file:
            reader = fastavro.reader(file)
            entries = moved(list(reader))
        for entry in entries:
            if "data_file" in entry:
                entry["data_file"]["file_size_in_bytes"] = size(entry["data_file"]["file_path"])
            else:
                entry["manifest_length"] = size(entry["manifest_path"])
        with path.open("wb") as file:
            schema = json.loads(reader.metadata["avro.schema"])
            fastavro.writer(file, schema, entries, reader.codec, metadata=reader.metadata)
    for path in files("*.metadata.json"):
        path.write_text(moved(path.read_text()))
    with closing(sqlite3.connect(warehouse / "catalog.db")) as catalog, catalog:
        catalog.create_function("moved", 1, moved)
        catalog.execute("DELETE FROM iceberg_tables WHERE table_name NOT IN (?, ?, ?, ?)", names)
        catalog.execute("UPDATE iceberg_tables SET metadata_location = moved(metadata_location)")


def send(kafka, topic, partitions):
    def message(op, number, tier, visits, day):
        origin = {"db": "shop", "table": topic.rpartition(".")[2], "ts_ms": int(march(day).timestamp() * 1000)}
        image = {"before" if op == "d" else "after": {"id": number, "tier": tier, "visits": visits}}
        return json.dumps({"id": number}), json.dumps({"op": op, "source": origin} | image)

    for partition, events in enumerate(partitions):
        kafka.send(topic, [message(*event) for event in events], partition=partition)


def offsets(kafka, topic, *next_to_read):
    given = kafka.admin.describe_topics(TopicCollection([topic]))[topic].result(TIMEOUT).topic_id
    halves = given.get_most_significant_bits(), given.get_least_significant_bits()
    topic_id = UUID(bytes=b"".join(half.to_bytes(8, signed=True) for half in halves))
    return {topic: {"id": str(topic_id), "offsets": next_to_read}}


def store_position(ziplake, topic, **position):
    name = topic.rpartition(".")[2]
    text = json.dumps(position | {"origin": f"shop.{name}", "origin-topics": [topic]}, separators=(",", ":"))
    with ziplake.iceberg(f"rules.{name}__changes").transaction() as change:
        change.set_properties({"ziplake.state.source.shop": text})


def log(ziplake, table):
    """The id and the time of each event. A truncate has no id."""
    events = ziplake.iceberg(f"{table}__changes").scan().to_arrow().to_pylist()
    return sorted((event["id"] or 0, event["_event_time"]) for event in events)


def as_logged(*batches):
    return [(number, march(day)) for batch in batches for events in batch for _, number, _, _, day in events]


def history(ziplake):
    versions = ziplake.rows("scan", "rules.plain", "--all")
    return sorted((row["id"], row["valid_from"], row["valid_to"], row["tier"], row["visits"]) for row in versions)


@pytest.mark.parametrize("table", ["rules.plain", "rules.*"])
def test_a_source_of_the_first_release_goes_on_from_its_position(ziplake, kafka, table):
    unpack(ziplake.warehouse)
    prefix = f"{uuid4().hex}.shop."
    plain = kafka.topic(f"{prefix}plain", partitions=2)
    send(kafka, plain, TAKEN)
    send(kafka, plain, WAITING)
    read = offsets(kafka, plain, 3, 1)
    expected_logs = {"rules.plain": sorted(log(ziplake, "rules.plain") + as_logged(WAITING, LATER))}
    end = 9
    if table == "rules.*":
        # A kill fell between the two commits of a batch, so one table has an event that lies beyond `read`.
        monthly = kafka.topic(f"{prefix}monthly", partitions=2)
        send(kafka, monthly, TAKEN)
        send(kafka, monthly, WAITING)
        ahead = offsets(kafka, monthly, 3, 1) | offsets(kafka, plain, 4, 1)
        read = offsets(kafka, monthly, 2, 1) | read
        store_position(ziplake, monthly, read=read, ahead=ahead)
        expected_logs["rules.monthly"] = sorted(log(ziplake, "rules.monthly") + as_logged(WAITING))
        end += 7
    store_position(ziplake, plain, read=read)
    assert ziplake.iceberg("rules.plain__changes").properties["ziplake.format-version"] == "1"
    stored = history(ziplake)
    assert len(stored) == (FIXTURE / "rows.txt").read_text().count("rules.plain ")
    config = ziplake.folder / "sources.toml"
    config.write_text(CONFIG.format(table=table, broker=kafka.address, topics=f"{prefix}*"))

    with ziplake.serving("--config", config) as url:
        Server(url).reaches("shop", end - 2)
    send(kafka, plain, LATER)
    with ziplake.serving("--config", config) as url:
        Server(url).reaches("shop", end)

    for name, expected in expected_logs.items():
        assert log(ziplake, name) == expected
        ziplake("maintain", name)
        ziplake("verify", name)
    since_the_truncate = [
        (1, march(2), march(11), "gold", 3),
        (1, march(11), march(14), "silver", 4),
        (2, march(2), march(13), "free", 1),
        (2, march(13), OPEN, "gold", 2),
        (4, march(2), march(9), "free", 2),
        (4, march(9), march(10), "gold", 3),
        (4, march(10), OPEN, "trial", 4),
        (5, march(12), OPEN, "free", 1),
    ]
    assert history(ziplake) == sorted([version for version in stored if version[1] < march(1)] + since_the_truncate)

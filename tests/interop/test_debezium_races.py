"""Real Debezium follows PostgreSQL, MariaDB and MySQL through races, and the current rows equal the database's.

Each database is recorded once, by debezium/races.py. The recording then reaches ziplake in every way that it can.
"""

import random
from collections import Counter

import pytest
import requests

from debezium import races
from debezium.databases import MySQL, PostgreSQL
from debezium.repeats import keys_in_doubt
from debezium.time_first import rows_by_time
from engines import ROOT
from kafka_sources import reading, source
from servers import mysql
from servers.kafka import TIMEOUT, kafka  # noqa: F401
from servers.postgres import new_database, postgres  # noqa: F401

# ruff: noqa: F811

# The tables that time before position is sure to get wrong. MySQL has GTIDs by default, and with them stamps a change
# at its commit, so a wait for a lock does no harm there.
WRONG_BY_TIME = {
    "postgresql": {"first_snapshot", "incremental", "large_values", "replayed", "shifted"},
    "mariadb": {"first_snapshot", "incremental", "contended"},
    "mysql": {"first_snapshot", "incremental"},
}


@pytest.fixture(scope="module", params=WRONG_BY_TIME)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def stages(name, request, tmp_path_factory):
    if not (ROOT / "target/jars/debezium").exists():
        pytest.skip("Debezium is not installed; .ci/run installs it")
    folder, dice = tmp_path_factory.mktemp("debezium"), random.Random(name)
    if name == "postgresql":
        return races.record(PostgreSQL(new_database(request.getfixturevalue("postgres"))), folder, dice)
    with mysql.running(name, tmp_path_factory.mktemp(name)) as server:
        return races.record(MySQL(server), folder, dice)


def wrong_keys(found, right):
    return sorted(key for key in {*found, *right} if found.get(key) != right.get(key))


def check(ziplake, stages, deliver, has_positions=True):
    """Hands each stage's messages to `deliver`, and compares the rows after each."""
    wrong, delivered = {}, []
    for stage in stages:
        deliver(stage.messages)
        delivered += stage.messages
        for table, right in stage.rows.items():
            rows = ziplake.rows("scan", f"shop.{table}")
            found = {row["id"]: {column: row[column] for column in row if "valid_" not in column} for row in rows}
            assert len(found) == len(rows), f"{table} has a key twice"
            in_doubt = () if has_positions else keys_in_doubt(delivered, table)
            if keys := [key for key in wrong_keys(found, right) if key not in in_doubt]:
                wrong[stage.name, table] = keys
    assert not wrong, "\n".join(f"after {stage}, in {table}: {keys}" for (stage, table), keys in wrong.items())
    for table in races.TABLES:
        ziplake("verify", f"shop.{table}")


def test_the_recording_defeats_time_before_position(name, stages):
    messages, right = [message for stage in stages for message in stage.messages], stages[-1].rows
    wrong = {table for table in right if wrong_keys(rows_by_time(messages, table), right[table])}
    assert wrong >= WRONG_BY_TIME[name]

    # The connector's own clock is all that differs in a change that it sends again.
    changes = (message.change for message in messages if message.table == "replayed" and message.change)
    sent = Counter(repr([change[part] for part in ("op", "before", "after", "source")]) for change in changes)
    assert sum(count > 1 for count in sent.values()) > races.ROWS


@pytest.mark.parametrize("form", ["value", "flattened"])
def test_through_files(ziplake, name, stages, form):
    def ingest(messages):
        file = ziplake.folder / "messages.jsonl"
        file.write_text("".join(getattr(message, form) + "\n" for message in messages))
        ziplake("ingest", "shop.*", file, "--key", "id")

    # Only PostgreSQL's flattened messages are given a position here.
    check(ziplake, stages, ingest, has_positions=form == "value" or name == "postgresql")


def test_through_pushes(ziplake, stages):
    dice = random.Random(0)

    def push(messages):
        """A connector's batch may end anywhere, also between the halves of a key change."""
        while messages:
            size = dice.randint(1, 40)
            body, messages = "".join(message.value + "\n" for message in messages[:size]), messages[size:]
            reply = requests.post(f"{url}/api/v1/tables/shop.*/events?key=id", data=body.encode(), timeout=TIMEOUT)
            assert reply.ok, reply.text

    with ziplake.serving() as url:
        check(ziplake, stages, push)


@pytest.mark.parametrize("partitions", [1, 3])
def test_through_kafka(ziplake, name, stages, kafka, partitions):
    for topic in {message.topic for stage in stages for message in stage.messages}:
        kafka.topic(f"{partitions}-{topic}", partitions)
    producer, sent = kafka.producer(), 0

    def produce(messages):
        nonlocal sent
        for message in messages:
            producer.produce(
                f"{partitions}-{message.topic}", message.value or None, message.key, timestamp=message.timestamp
            )
        assert producer.flush(TIMEOUT) == 0
        sent += len(messages)
        server.reaches("shop", sent)

    with reading(ziplake, shop=source(kafka, f"{partitions}-{name}*", table="shop.*")) as server:
        check(ziplake, stages, produce)

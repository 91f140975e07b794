"""Sources on a real Kafka broker: what they take, exactly once, and what they refuse."""

import io
import json
import random
import socket
import subprocess
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from driver import BINARY, wait_until
from kafka_sources import MARCH, change, configure, live, logged, reading, row, source
from servers.kafka import OLDEST, PASSWORD, TIMEOUT, USER, kafka  # noqa: F401

# ruff: noqa: F811


def test_kills_at_any_moment_lose_and_repeat_nothing(ziplake, kafka):
    tables = ["users", "orders", "items"]
    topics = {table: kafka.topic(f"killed.shop.{table}", partitions=3) for table in tables}
    sources = {"whole": source(kafka, "killed.*", table="all.*"), "one": source(kafka, topics["users"])}
    producer, sent, moments = kafka.producer(), 0, random.Random(7)

    def stream(seconds):
        nonlocal sent
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for table in tables:
                producer.produce(topics[table], *reversed(change(table, "u", sent % 50, sent, name=f"{sent:06}")))
            sent += 1
            time.sleep(0.002)

    for _ in range(10):
        with reading(ziplake, **sources) as server:
            # The kill falls wherever the server has got to by then, once it is at work on a steady stream.
            server.until("whole", lambda status: status["events"] or stream(0.05))
            stream(moments.uniform(0, 0.5))
    assert producer.flush(TIMEOUT) == 0
    with reading(ziplake, **sources) as server:
        server.reaches("whole", 3 * sent)
        assert server.reaches("one", sent)["lag_records"] == 0
    for table in ["shop.users", *(f"all.{table}" for table in tables)]:
        assert logged(ziplake, table, "name") == [f"{number:06}" for number in range(sent)]
        ziplake("verify", table)


def test_a_bad_record_stops_the_source_between_two_tables_until_it_is_set_aside(ziplake, kafka):
    topic = kafka.topic()
    kafka.send(topic, [change("a", "c", 1, 1), change("b", "c", 1, 1)])
    with reading(ziplake, shop=source(kafka, topic, table="shop.*")) as server:
        server.reaches("shop", 2)
    kafka.send(topic, [change("a", "c", 2, 2), change("b", "c", None, 2), change("b", "c", 3, 3)])
    with reading(ziplake, shop=source(kafka, topic, table="shop.*")) as server:
        assert f"topic {topic}, partition 0, offset 3: the key column id is null" in server.failure("shop")
        assert 'ziplake_source_state{source="shop",state="failed"} 1' in server.get("/metrics").text
    assert (logged(ziplake, "shop.a"), logged(ziplake, "shop.b")) == ([1, 2], [1])

    kafka.send(topic, [b"\0\0\0\0\x2aavro"])
    with reading(ziplake, shop=source(kafka, topic, table="shop.*", on_error="quarantine")) as server:
        assert server.reaches("shop", 6)["rejected"] == 2
    assert (logged(ziplake, "shop.a"), logged(ziplake, "shop.b")) == ([1, 2], [1, 3])
    [reject] = ziplake.iceberg(f"shop.{topic}__rejects").scan().to_arrow().to_pylist()
    assert (reject["file"], reject["line"]) == (f"topic {topic}, partition 0", 5)
    assert "schema id 42" in reject["reason"]


def test_two_source_tables_never_share_a_table_even_across_a_restart(ziplake, kafka):
    east, west = kafka.topic(), kafka.topic()
    sources = {"one": source(kafka, east, west), "whole": source(kafka, east, west, table="all.*")}
    kafka.send(east, [change("users", "c", 1, 1, "ann", database="east")])
    with reading(ziplake, **sources) as server:
        for name in sources:
            server.reaches(name, 1)
    kafka.send(west, [change("users", "c", 1, 2, "bo", database="west")])
    with reading(ziplake, **sources) as server:
        for name in sources:
            assert f"east.users and west.users, in topic {west}, would both go to" in server.failure(name)
    with reading(ziplake, one=source(kafka, east, west, source_table="east.users")) as server:
        server.reaches("one", 2)
    assert live(ziplake) == live(ziplake, "all.users") == {1: "ann"}


def test_tombstones_of_a_second_source_table_delete_nothing(ziplake, kafka):
    east, west = kafka.topic(), kafka.topic()
    kafka.send(east, [change("users", "c", 1, 1, "ann", database="east")])
    with reading(ziplake, one=source(kafka, east, west)) as server:
        server.reaches("one", 1)
    kafka.send(west, [(json.dumps({"id": 1}), None)])
    with reading(ziplake, one=source(kafka, east, west)) as server:
        assert f"east.users and the tombstones of another table, in topic {west}" in server.failure("one")
    assert live(ziplake) == {1: "ann"}


def test_every_compression_and_format_is_read(ziplake, kafka):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    rows = [row(number, name="x" * 100) for number in range(100)]
    # The broker's own codecs frame their output otherwise than the client's.
    by_broker = [kafka.topic(config={"compression.type": codec}) for codec in codecs]
    by_client, csv, parquet, canal = (kafka.topic() for _ in range(4))
    for codec, topic in zip(codecs, by_broker, strict=True):
        kafka.send(topic, rows)
        kafka.send(by_client, rows, {"compression.type": codec})
    kafka.send(csv, ['1;"a\nb"\n2;c'])
    pq.write_table(pa.table({"id": [1], "name": ["p"], "_event_time": ["2025-03-01"]}), file := io.BytesIO())
    kafka.send(parquet, [file.getvalue()])
    insert = {"type": "INSERT", "isDdl": False, "table": "t", "es": MARCH, "pkNames": ["id"]}
    kafka.send(canal, [json.dumps(insert | {"data": [{"id": "1", "name": "c"}]})])

    with reading(
        ziplake,
        packed=source(kafka, by_client, *by_broker),
        csv=source(kafka, csv, table="csv", format="csv", key=["id"], columns=["id", "name"], delimiter=";"),
        parquet=source(kafka, parquet, table="parquet", format="parquet", key=["id"]),
        canal=source(kafka, canal, table="canal"),
    ) as server:
        for name, offsets in {"packed": 800, "csv": 1, "parquet": 1, "canal": 1}.items():
            server.reaches(name, offsets)
    assert logged(ziplake) == sorted([*range(100)] * 8)
    assert [live(ziplake, table) for table in ("csv", "parquet", "canal")] == [
        {1: "a\nb", 2: "c"},
        {1: "p"},
        {"1": "c"},
    ]


def test_a_backlog_of_many_batches_is_taken_whole(ziplake, kafka):
    topic = kafka.topic(partitions=2)
    kafka.send(topic, [row(number, name="x" * 50_000) for number in range(1500)], {"compression.type": "lz4"})
    with reading(ziplake, "--no-worker", users=source(kafka, topic)) as server:
        assert server.reaches("users", 1500)["events"] == 1500
    assert logged(ziplake) == [*range(1500)]


def test_an_old_broker_is_spoken_to_in_its_own_versions(ziplake, kafka):
    topics = [kafka.topic(partitions=2) for _ in range(2)]
    for topic in topics:
        kafka.send(topic, [row(number) for number in range(10)])
    with reading(ziplake, users=source(kafka, *topics, reader={"brokers": [kafka.fronts["OLD"].address]})) as server:
        server.reaches("users", 20)
    assert kafka.fronts["OLD"].used >= set(OLDEST.items())
    assert logged(ziplake) == sorted([*range(10)] * 2)


def test_only_committed_transactions_are_taken(ziplake, kafka):
    topic = kafka.topic()
    first, second = (kafka.producer({"transactional.id": f"{topic}-{name}"}) for name in "ab")

    def begin(producer, number):
        producer.begin_transaction()
        producer.produce(topic, *reversed(row(number, name="x")))
        producer.flush(TIMEOUT)

    for producer in first, second:
        producer.init_transactions(TIMEOUT)
    begin(first, 1)
    begin(second, 2)
    first.abort_transaction(TIMEOUT)
    second.commit_transaction(TIMEOUT)
    begin(first, 3)
    first.commit_transaction(TIMEOUT)
    with reading(ziplake, users=source(kafka, topic)) as server:
        server.reaches("users", 6)
    begin(second, 4)
    kafka.send(topic, [row(5, name="x")])
    with reading(ziplake, users=source(kafka, topic)) as server:
        assert server.reaches("users", 6)["events"] == 0
        second.abort_transaction(TIMEOUT)
        server.reaches("users", 9)
    assert logged(ziplake) == [2, 3, 5]


def test_plain_rows_take_their_key_and_time_from_the_message(ziplake, kafka):
    created, appended = kafka.topic(), kafka.topic(config={"message.timestamp.type": "LogAppendTime"})
    began = datetime.now(UTC).replace(microsecond=0)
    for topic in created, appended:
        kafka.send(topic, [row(1, name="ann")], timestamp=MARCH)
    kafka.send(created, [('{"id":1}', None)], timestamp=MARCH + 86_400_000)
    with reading(ziplake, users=source(kafka, created), late=source(kafka, appended, table="late")) as server:
        server.reaches("users", 2)
        server.reaches("late", 1)
    [version] = ziplake.report("history", "shop.users", 1)
    assert (version["valid_from"], version["valid_to"]) == ("2025-03-01T00:00:00Z", "2025-03-02T00:00:00Z")
    assert logged(ziplake, "default.late", "_event_time")[0] >= began


def test_a_tombstone_deletes_only_where_compaction_took_its_delete(ziplake, kafka):
    compacted = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.001"}
    whole, topic = kafka.topic(), kafka.topic(config=compacted)
    sources = {"users": source(kafka, topic), "whole": source(kafka, whole, table="whole")}
    kafka.send(topic, [change("users", "c", 1, 1, "ann")])
    kafka.send(whole, [change("users", "c", 1, 1, "ann"), change("users", "d", 1, 2)])
    with reading(ziplake, **sources) as server:
        server.reaches("users", 1)
        server.reaches("whole", 2)

    # The restart parts this tombstone from its delete, and its own time is after that of the insert that follows.
    kafka.send(whole, [('{"id": 1}', None)])
    kafka.send(topic, [change("users", "d", 1, 2), ('{"id": 1}', None)])
    sent = [3]

    def is_compacted():
        kafka.send(topic, [change("users", "u", 2, sent[0], "bo")])
        sent[0] += 1
        return kafka.first_offset(topic) == 2

    wait_until(is_compacted)
    with reading(ziplake, **sources) as server:
        server.reaches("users", sent[0])
        server.reaches("whole", 3)
        kafka.send(whole, [change("users", "c", 1, 3, "again")])
        server.reaches("whole", 4)
    assert (live(ziplake), live(ziplake, "whole")) == ({2: "bo"}, {1: "again"})


def test_lost_offsets_and_a_recreated_topic_are_errors_with_a_way_on(ziplake, kafka):
    expired, recreated = kafka.topic(), kafka.topic()
    sources = {"users": source(kafka, expired), "other": source(kafka, recreated, table="other")}
    with reading(ziplake, **sources) as server:
        for name, topic in zip(sources, (expired, recreated), strict=True):
            kafka.send(topic, [row(0, name="x")])
            server.reaches(name, 1)
        kafka.admin.delete_topics([recreated])[recreated].result(TIMEOUT)
        kafka.send(kafka.topic(recreated), [row(number, name="y") for number in range(5)])
        server.until("other", lambda status: "deleted and created again" in (status["cause"] or ""))
    assert logged(ziplake, "default.other") == [0]

    kafka.send(expired, [row(number, name="x") for number in range(1, 5)])
    for deleted in kafka.admin.delete_records([TopicPartition(expired, 0, 3)]).values():
        deleted.result(TIMEOUT)
    with reading(ziplake, users=sources["users"]) as server:
        cause = server.failure("users")
    assert f"topic {expired}, partition 0: offsets 1 to 2 left the topic" in cause
    assert "give [sources.users] another name" in cause
    with reading(ziplake, renamed=sources["users"]) as server:
        server.reaches("renamed", 5)
    assert logged(ziplake) == [0, 3, 4]


def test_new_partitions_topics_columns_and_heartbeats_are_followed(ziplake, kafka):
    users, beats = kafka.topic("grown.users"), kafka.topic()
    with reading(ziplake, shop=source(kafka, "grown.*", beats, table="shop.*", key=["code"])) as server:
        kafka.send(users, [row(1, name="ann")], timestamp=MARCH)
        server.reaches("shop", 1)
        kafka.admin.create_partitions([NewPartitions(users, 2)])[users].result(TIMEOUT)
        kafka.await_partitions(users, 2)
        kafka.send(users, [row(2, name="bo", age=7)], partition=1, timestamp=MARCH)
        kafka.send(kafka.topic("grown.keyless"), ['{"code": "a"}'], timestamp=MARCH)
        server.reaches("shop", 3)
        beat = {"op": "m", "message": {}, "source": {"ts_ms": MARCH + 2 * 86_400_000, "txId": 7}}
        kafka.send(beats, [json.dumps(beat)])
        for table in "shop.users", "shop.keyless":
            ziplake("wait", table, "--until", "2025-03-02", "--timeout", "2m")
    assert {row["id"]: row["age"] for row in ziplake.rows("scan", "shop.users")} == {1: None, 2: 7}
    assert ziplake.report("get", "shop.keyless", "a")


def test_a_table_that_refuses_its_messages_stops_no_other_and_catches_up(ziplake, kafka):
    users, audit = kafka.topic("stalled.users"), kafka.topic("stalled.audit")
    shop = source(kafka, "stalled.*", table="shop.*", key=["id"])
    kafka.send(audit, ['{"line": 1}'])
    with reading(ziplake, shop=shop) as server:
        assert "shop.audit" in server.failure("shop")
        kafka.send(audit, ['{"line": 2}'])
        kafka.send(users, [row(1)])
        wait_until(lambda: server.get("/api/v1/tables/shop.users/row?key=1").ok)
    kafka.send(users, [row(2)])
    with reading(ziplake, shop=shop) as server:
        wait_until(lambda: server.get("/api/v1/tables/shop.users/row?key=2").ok)
        kafka.send(audit, ['{"line": 3}'])
        ziplake("create", "shop.audit", "--key", "line", "--columns", "line bigint")
        server.reaches("shop", 5)
    assert logged(ziplake) == [1, 2]
    assert sorted(row["line"] for row in ziplake.iceberg("shop.audit__changes").scan().to_arrow().to_pylist()) == [
        1,
        2,
        3,
    ]


def test_the_pending_limit_holds_a_source_back(ziplake, kafka):
    topic = kafka.topic()
    with reading(ziplake, "--no-worker", "--max-pending", "1", users=source(kafka, topic)) as server:
        kafka.send(topic, [row(1)])
        server.reaches("users", 1)
        kafka.send(topic, [row(2)])
        assert "--max-pending" in server.until("users", lambda status: status["state"] == "throttled")["cause"]
        assert logged(ziplake) == [1]
        ziplake("maintain", "shop.users")
        server.reaches("users", 2)


def test_a_second_server_stands_by_and_takes_over(ziplake, kafka):
    topic = kafka.topic()
    kafka.send(topic, [row(1)])
    with ExitStack() as first:
        first.enter_context(reading(ziplake, users=source(kafka, topic))).reaches("users", 1)
        with reading(ziplake, users=source(kafka, topic)) as second:
            second.until("users", lambda status: status["state"] == "standby")
            first.close()
            kafka.send(topic, [row(2)])
            assert second.reaches("users", 2)["events"] == 1
    assert logged(ziplake) == [1, 2]


def test_tls_and_sasl_work_or_say_why_not_and_keep_the_password(ziplake, kafka, capfd):
    topic = kafka.topic()
    kafka.send(topic, [row(1)])
    trusting = {"ca": kafka.folder / "ca.pem"}
    known = trusting | {"certificate": kafka.folder / "client.pem", "private-key": kafka.folder / "client.key"}

    def through(listener, **settings):
        return {"brokers": [kafka.listeners[listener]]} | settings

    def signed(mechanism, variable, listener="SASL", tls=trusting):
        sasl = {"mechanism": mechanism, "username": USER, "password": {"env": variable}}
        return through(listener, tls=tls, sasl=sasl)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nobody = f"127.0.0.1:{closed.getsockname()[1]}"
        by_name = kafka.listeners["TLS"].replace("127.0.0.1", "localhost")
        working = {name: signed(name, "RIGHT") for name in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")}
        working |= {"mutual": through("TLS", tls=known), "second": {"brokers": [nobody, kafka.address]}}
        failing = {
            "wrong-plain": (signed("PLAIN", "WRONG"), "Invalid username or password"),
            "wrong-scram": (signed("SCRAM-SHA-512", "WRONG"), "invalid credentials"),
            "no-sasl-there": (signed("PLAIN", "RIGHT", "TLS", known), "takes no SASL"),
            "no-sasl-here": (through("SASL", tls=trusting), "or `sasl`"),
            "no-tls-here": (through("TLS"), "needs `tls`"),
            "no-tls-there": (through("PLAIN", tls=trusting), "has TLS"),
            "no-certificate": (through("TLS", tls=trusting), "tls.certificate"),
            "untrusted": (through("TLS", tls=known | {"ca": kafka.folder / "stranger.pem"}), "could not be verified"),
            "other-name": ({"brokers": [by_name], "tls": known}, "could not be verified"),
            "unreachable": ({"brokers": [nobody]}, f"{nobody} failed: Connection refused"),
            "no-topic": ({"topics": ["misspelt"]}, "no topic misspelt"),
        }
        readers = working | {name: reader for name, (reader, _) in failing.items()}
        sources = {name: source(kafka, topic, table=name, reader=reader) for name, reader in readers.items()}
        with reading(ziplake, **sources) as server:
            for name in working:
                assert server.reaches(name, 1)["events"] == 1
            for name, (_, cause) in failing.items():
                assert cause in server.failure(name)
            shown = server.get("/api/v1/sources").text + server.get("/metrics").text
    log = capfd.readouterr().err
    assert "cannot sign in to Kafka" in log
    assert PASSWORD not in log + shown
    assert not any(PASSWORD.encode() in path.read_bytes() for path in ziplake.warehouse.rglob("*") if path.is_file())
    assert "misspelt" not in kafka.admin.list_topics(timeout=TIMEOUT).topics


def test_a_silent_broker_does_not_hold_up_a_shutdown(ziplake, kafka):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(TIMEOUT)
        reader = {"brokers": [f"127.0.0.1:{silent.getsockname()[1]}"]}
        config = configure(ziplake, {"users": source(kafka, "any", reader=reader)})
        command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--config", config]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, env=ziplake.environment, **pipes) as server, silent.accept()[0]:
            server.stdout.readline()
            server.terminate()
            _, log = server.communicate(timeout=TIMEOUT)
    assert server.returncode == 0
    assert b"did not answer" not in log


def test_reading_goes_on_when_the_leader_moves(ziplake, kafka):
    with kafka.second_broker() as broker:
        topic = kafka.topic(replicas=[2, 1])
        staying = kafka.topic(replicas=[1])
        with reading(ziplake, users=source(kafka, topic, staying)) as server:
            kafka.send(topic, [row(1)])
            kafka.send(staying, [row(2)])
            server.reaches("users", 2)
            broker.terminate()
            broker.wait(TIMEOUT)
            kafka.send(topic, [row(3)])
            server.reaches("users", 3)
    assert logged(ziplake) == [1, 2, 3]

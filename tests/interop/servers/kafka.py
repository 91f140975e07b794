"""A Kafka broker on loopback, with plain, TLS and SASL listeners. Import `kafka` into a test module to use it."""

import socket
import socketserver
import struct
import subprocess
import threading
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    NewTopic,
    OffsetSpec,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from driver import wait_until
from servers.loopback import SIGNED, certify, issue

JARS = Path(__file__).parents[3] / "target/jars/kafka"
USER = "reader"
PASSWORD = "kafka-secret-for-tests"
PROTOCOLS = {"PLAIN": "PLAINTEXT", "TLS": "SSL", "SASL": "SASL_SSL", "OLD": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
# Fetch, ListOffsets and Metadata, by their numbers, in the oldest versions that ziplake speaks.
OLDEST = {1: 4, 2: 2, 3: 4}
TIMEOUT = 120


def free_addresses(names):
    with ExitStack() as held:
        sockets = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names}
        return {name: f"127.0.0.1:{free.getsockname()[1]}" for name, free in sockets.items()}


class OldFront(socketserver.StreamRequestHandler):
    """Passes requests on to the broker, but has it offer old versions only."""

    def handle(self):
        def frame(stream):
            length = stream.read(4)
            return bytearray(length + stream.read(int.from_bytes(length)))

        host, port = self.server.broker.split(":")
        with suppress(OSError), socket.create_connection((host, port)) as broker, broker.makefile("rb") as replies:
            while request := frame(self.rfile):
                broker.sendall(request)
                reply = frame(replies)
                (api, version), is_greeting = struct.unpack_from(">hh", request, 4), request[4:6] == b"\0\x12"
                self.server.used.add((api, version))
                for at in range(14, len(reply) if is_greeting else 0, 6):
                    offered, _, newest = struct.unpack_from(">hhh", reply, at)
                    struct.pack_into(">h", reply, at + 4, OLDEST.get(offered, newest))
                self.wfile.write(reply)


class Kafka:
    def __init__(self, folder, front):
        self.folder = folder
        self.front = front
        self.listeners = free_addresses(PROTOCOLS)
        self.address = self.listeners["PLAIN"]
        self.old_address = f"127.0.0.1:{front.server_address[1]}"
        front.broker, front.used, front.daemon_threads = self.listeners["OLD"], set(), True
        self.settings = {"bootstrap.servers": self.address, "enable.metrics.push": False, "log_level": 0}
        self.admin = AdminClient(self.settings)
        certify(folder)
        issue(folder, "client", *SIGNED)
        issue(folder, "stranger")
        (folder / "keystore.pem").write_text((folder / "server.key").read_text() + (folder / "server.pem").read_text())

    @contextmanager
    def node(self, number, roles, listeners):
        data = self.folder / f"node-{number}"
        data.mkdir()
        (data / "meta.properties").write_text(f"version=1\ncluster.id=emlwbGFrZS1pbnRlcm9wLQ\nnode.id={number}\n")
        login = "org.apache.kafka.common.security"
        advertised = {name: self.old_address if name == "OLD" else address for name, address in listeners.items()}
        settings = {
            "node.id": number,
            "process.roles": roles,
            "log.dirs": data,
            "listeners": ",".join(f"{name}://{address}" for name, address in listeners.items()),
            "advertised.listeners": ",".join(f"{name}://{address}" for name, address in advertised.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in PROTOCOLS.items()),
            "inter.broker.listener.name": "PLAIN",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self.listeners['CONTROLLER']}",
            "broker.session.timeout.ms": 60000,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "keystore.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.folder / "ca.pem",
            "listener.name.tls.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl.plain.sasl.jaas.config": (
                f'{login}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
            "listener.name.sasl.scram-sha-256.sasl.jaas.config": f"{login}.scram.ScramLoginModule required;",
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{login}.scram.ScramLoginModule required;",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "log.retention.ms": -1,
            "log.index.size.max.bytes": 65536,
            "log.cleaner.backoff.ms": 100,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
        }
        properties, log = (self.folder / f"node-{number}.{kind}" for kind in ("properties", "log"))
        properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{JARS}/*"]

        def is_up():
            assert process.poll() is None, log.read_text()[-3000:]
            return "Kafka Server started" in log.read_text()

        command = [*java, "kafka.Kafka", properties]
        with log.open("wb") as out, subprocess.Popen(command, cwd=self.folder, stdout=out, stderr=out) as process:
            try:
                wait_until(is_up)
                yield process
            finally:
                process.kill()

    def second_broker(self):
        return self.node(2, "broker", free_addresses(["PLAIN"]))

    def add_user(self):
        for mechanism in ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512:
            change = UserScramCredentialUpsertion(USER, ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
            self.admin.alter_user_scram_credentials([change])[USER].result(TIMEOUT)

    def topic(self, name=None, partitions=1, replicas=None, config=None):
        """Creates a topic, and returns its name once it is served."""
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        placed = {"replica_assignment": [replicas] * partitions} if replicas else {}
        self.admin.create_topics([NewTopic(name, partitions, config=config or {}, **placed)])[name].result(TIMEOUT)
        self.await_partitions(name, partitions)
        return name

    def await_partitions(self, topic, count):
        def is_served():
            with suppress(KafkaException):
                asked = {TopicPartition(topic, partition): OffsetSpec.latest() for partition in range(count)}
                # A new client, since an old one goes by the partitions that it has heard of.
                admin = AdminClient(self.settings)
                return [answer.result(TIMEOUT) for answer in admin.list_offsets(asked).values()]

        wait_until(is_served)

    def producer(self, settings=None):
        return Producer(self.settings | {"enable.idempotence": True} | (settings or {}))

    def send(self, topic, messages, settings=None, **options):
        """Each message is a value, or a key and a value."""
        producer, errors = self.producer(settings), []
        for message in messages:
            key, value = message if isinstance(message, tuple) else (None, message)
            producer.produce(topic, value, key, on_delivery=lambda error, _: errors.append(error), **options)
        assert producer.flush(TIMEOUT) == 0
        assert not any(errors)

    def first_offset(self, topic):
        """Of the first record that compaction has left in partition 0."""
        consumer = Consumer(self.settings | {"group.id": "unused", "enable.auto.commit": False})
        consumer.assign([TopicPartition(topic, 0, 0)])
        offset = consumer.poll(TIMEOUT).offset()
        consumer.close()
        return offset


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    if not JARS.exists():
        pytest.skip("Kafka is not installed; .ci/run installs it")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), OldFront) as front:
        threading.Thread(target=front.serve_forever, daemon=True).start()
        cluster = Kafka(tmp_path_factory.mktemp("kafka"), front)
        with cluster.node(1, "broker,controller", cluster.listeners):
            cluster.add_user()
            yield cluster
        front.shutdown()

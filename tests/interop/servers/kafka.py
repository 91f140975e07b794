"""A Kafka broker on loopback, with plain, TLS and SASL listeners. Import `kafka` into a test module to use it."""

import socket
import socketserver
import ssl
import struct
import subprocess
import threading
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    OffsetSpec,
    ResourcePatternType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from driver import wait_until
from servers.loopback import SIGNED, certify, free_ports, issue

JARS = Path(__file__).parents[3] / "target/jars/kafka"
USER = "reader"
PASSWORD = "kafka-secret-for-tests"
SCOPE = "read-topics"
PROTOCOLS = {"TLS": "SSL", "SASL": "SASL_SSL"} | dict.fromkeys(["PLAIN", "OLD", "IAM", "CONTROLLER"], "PLAINTEXT")
FETCH, LIST_OFFSETS, METADATA, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 1, 2, 3, 17, 18, 36
# Versions that Kafka 1.0 has.
OLDEST = {FETCH: 4, LIST_OFFSETS: 2, METADATA: 4}
TIMEOUT = 120


def free_addresses(names):
    return {name: f"127.0.0.1:{port}" for name, port in free_ports(names).items()}


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Front(socketserver.ThreadingTCPServer):
    """Stands before one of the broker's listeners, and passes each request on."""

    daemon_threads = True

    def __init__(self, listener):
        super().__init__(("127.0.0.1", 0), None)
        self.listener, self.address = listener, f"127.0.0.1:{self.server_address[1]}"

    def finish_request(self, client, _address):
        def frame(stream):
            return bytearray(stream.read(int.from_bytes(stream.read(4))))

        def send(peer, message):
            peer.sendall(len(message).to_bytes(4) + message)

        def ask_broker(request):
            send(broker, request)
            return frame(replies)

        with (
            suppress(OSError),
            self.secure(client) as client,
            client.makefile("rb") as requests,
            socket.create_connection(tuple(self.listener.split(":"))) as broker,
            broker.makefile("rb") as replies,
        ):
            while request := frame(requests):
                send(client, self.answer(*struct.unpack_from(">hh", request), request, ask_broker))

    def secure(self, client):
        return client


class OldFront(Front):
    """Has the broker offer old versions only."""

    def __init__(self, listener):
        super().__init__(listener)
        self.used = set()

    def answer(self, api, version, request, ask_broker):
        self.used.add((api, version))
        reply = ask_broker(request)
        if api == API_VERSIONS:
            assert version >= 3, "the entries are laid out otherwise"
            for at in range(7, 7 * reply[6], 7):
                offered, _, newest = struct.unpack_from(">hhh", reply, at)
                struct.pack_into(">h", reply, at + 4, OLDEST.get(offered, newest))
        return reply


class IamFront(Front):
    """Speaks TLS and OAUTHBEARER as MSK does, but takes any token, and keeps it for the test to check."""

    def __init__(self, listener, keystore):
        super().__init__(listener)
        self.tokens, self.context = [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(keystore)

    def secure(self, client):
        return self.context.wrap_socket(client, server_side=True)

    def answer(self, api, version, request, ask_broker):
        correlation = request[4:8]
        if api == SASL_HANDSHAKE:
            return correlation + struct.pack(">hih11s", 0, 1, 11, b"OAUTHBEARER")
        if api == SASL_AUTHENTICATE:
            assert version == 1
            self.tokens.append(request.partition(b"auth=Bearer ")[2].partition(b"\1")[0].decode())
            return correlation + struct.pack(">hhiq", 0, -1, 0, 0)
        return ask_broker(request)


class Kafka:
    def __init__(self, folder):
        self.folder = folder
        self.listeners = free_addresses(PROTOCOLS)
        self.address = self.listeners["PLAIN"]
        self.settings = {"bootstrap.servers": self.address, "enable.metrics.push": False, "log_level": 0}
        self.admin = AdminClient(self.settings)
        certify(folder)
        issue(folder, "client", *SIGNED)
        issue(folder, "stranger")
        (folder / "keystore.pem").write_text((folder / "server.key").read_text() + (folder / "server.pem").read_text())
        self.fronts = {
            "OLD": OldFront(self.listeners["OLD"]),
            "IAM": IamFront(self.listeners["IAM"], folder / "keystore.pem"),
        }

    @contextmanager
    def node(self, number, roles, listeners):
        data = self.folder / f"node-{number}"
        data.mkdir()
        (data / "meta.properties").write_text(f"version=1\ncluster.id=emlwbGFrZS1pbnRlcm9wLQ\nnode.id={number}\n")
        login = "org.apache.kafka.common.security"
        advertised = listeners | {name: front.address for name, front in self.fronts.items() if name in listeners}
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
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl.plain.sasl.jaas.config": (
                f'{login}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
            "listener.name.sasl.scram-sha-256.sasl.jaas.config": f"{login}.scram.ScramLoginModule required;",
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{login}.scram.ScramLoginModule required;",
            # It takes tokens without a signature, checks their end and their scope, and hangs up when one ends.
            "listener.name.sasl.oauthbearer.sasl.jaas.config": (
                f'{login}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker" '
                f'unsecuredValidatorRequiredScope="{SCOPE}";'
            ),
            "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3600000,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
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

    def deny(self, kind, name):
        """Keeps `USER` from a topic or a group."""
        anything = f"User:{USER}", "*", AclOperation.ALL, AclPermissionType.DENY
        rule = AclBinding(kind, name, ResourcePatternType.LITERAL, *anything)
        self.admin.create_acls([rule])[rule].result(TIMEOUT)
        wait_until(
            lambda: self.admin.describe_acls(
                AclBindingFilter(kind, name, rule.resource_pattern_type, *anything)
            ).result(TIMEOUT)
        )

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
        """Each message is a value; or a key, a value and perhaps headers."""
        producer, errors = self.producer(settings), []
        for message in messages:
            key, value, headers, *_ = (*message, []) if isinstance(message, tuple) else (None, message, [])
            producer.produce(
                topic, value, key, headers=headers, on_delivery=lambda error, _: errors.append(error), **options
            )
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
    cluster = Kafka(tmp_path_factory.mktemp("kafka"))
    with (
        serving(cluster.fronts["OLD"]),
        serving(cluster.fronts["IAM"]),
        cluster.node(1, "broker,controller", cluster.listeners),
    ):
        cluster.add_user()
        yield cluster

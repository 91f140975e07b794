"""Kafka as it is run: tokens, consumer groups, access rules, and topics that are created again."""

from base64 import urlsafe_b64decode
from datetime import datetime
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import NewPartitions, ResourceType

from driver import wait_until
from kafka_sources import logged, reading, row, source
from servers.kafka import PASSWORD, SCOPE, TIMEOUT, USER, kafka  # noqa: F401
from servers.kafka_services import provider  # noqa: F401

# ruff: noqa: F811


def signed(kafka, **sasl):
    return {"brokers": [kafka.listeners["SASL"]], "tls": {"ca": kafka.folder / "ca.pem"}, "sasl": sasl}


def group_offsets(kafka, group):
    answer = kafka.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group].result(TIMEOUT)
    return {place.partition: place.offset for place in answer.topic_partitions}


def test_oauth_tokens_are_renewed_and_never_shown(ziplake, kafka, provider, capfd):
    topic, provider.lifetime = kafka.topic(), 8
    ziplake.environment["ZIPLAKE_LOG"] = "debug"

    def through(table, oauth):
        return source(kafka, topic, table=table, reader=signed(kafka, mechanism="OAUTHBEARER", oauth=oauth))

    kafka.send(topic, [row(1)])
    with reading(ziplake, users=through("shop.users", provider.settings(SCOPE))) as server:
        server.reaches("users", 1)
        # The first has ended by the third, and the broker serves no connection past its token's end.
        wait_until(lambda: len(provider.tokens) >= 3)
        kafka.send(topic, [row(2)])
        assert server.reaches("users", 2)["failures"] == 0
    refused = {"secret": provider.settings(SCOPE, "WRONG"), "scope": provider.settings("other")}
    with reading(ziplake, **{name: through(name, oauth) for name, oauth in refused.items()}) as server:
        causes = {name: server.failure(name) for name in refused}
    assert "invalid_client" in causes["secret"] and "check oauth.client-id" in causes["secret"]
    assert "cannot sign in" in causes["scope"] and "insufficient_scope" in causes["scope"]
    shown = capfd.readouterr().err + str(causes)
    assert not any(secret in shown for secret in (PASSWORD, *provider.tokens))


def test_the_token_for_msk_is_signed_as_botocore_signs_it(ziplake, kafka):
    topic, front = kafka.topic(), kafka.fronts["IAM"]
    credentials = Credentials("AKIDEXAMPLE", "secret/for+tests", "session/token+for=tests")
    ziplake.environment = {name: value for name, value in ziplake.environment.items() if not name.startswith("AWS_")}
    ziplake.environment |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": credentials.access_key,
        "AWS_SECRET_ACCESS_KEY": credentials.secret_key,
        "AWS_SESSION_TOKEN": credentials.token,
    }
    reader = signed(kafka, mechanism="AWS_MSK_IAM", region="eu-west-1") | {"brokers": [front.address]}
    kafka.send(topic, [row(1)])
    with reading(ziplake, users=source(kafka, topic, reader=reader)) as server:
        server.reaches("users", 1)

    ours = urlsplit(urlsafe_b64decode(front.tokens[0] + "==").decode())
    query = dict(parse_qsl(ours.query))
    request = AWSRequest("GET", "https://kafka.eu-west-1.amazonaws.com/", params={"Action": "kafka-cluster:Connect"})
    signed_at = datetime.strptime(query["X-Amz-Date"], "%Y%m%dT%H%M%SZ")
    with patch("botocore.auth.get_current_datetime", return_value=signed_at):
        SigV4QueryAuth(credentials, "kafka-cluster", "eu-west-1", expires=900).add_auth(request)
    theirs = urlsplit(request.url)
    assert ours[:3] == theirs[:3]
    assert query == dict(parse_qsl(theirs.query)) | {"User-Agent": "ziplake"}


def test_the_group_shows_the_offsets_but_does_not_decide_them(ziplake, kafka):
    topic = kafka.topic(partitions=2)
    sources = {
        "shown": source(kafka, topic),
        "named": source(kafka, topic, table="named", reader={"group": "history"}),
        "hidden": source(kafka, topic, table="hidden", reader={"group": ""}),
    }
    kafka.send(topic, [row(1), row(2)], partition=0)
    kafka.send(topic, [row(3)], partition=1)
    with reading(ziplake, **sources) as server:
        server.reaches("hidden", 3)
        for group in "ziplake-shown", "history":
            wait_until(lambda group=group: group_offsets(kafka, group) == {0: 2, 1: 1})
    assert group_offsets(kafka, "ziplake-hidden") == {}

    kafka.send(topic, [row(4)], partition=1)
    moved = ConsumerGroupTopicPartitions("ziplake-shown", [TopicPartition(topic, 0, 0), TopicPartition(topic, 1, 2)])
    kafka.admin.alter_consumer_group_offsets([moved])["ziplake-shown"].result(TIMEOUT)
    assert group_offsets(kafka, "ziplake-shown") == {0: 0, 1: 2}
    with reading(ziplake, shown=sources["shown"]) as server:
        assert server.reaches("shown", 4)["events"] == 1
        wait_until(lambda: group_offsets(kafka, "ziplake-shown") == {0: 2, 1: 2})
    assert logged(ziplake) == [1, 2, 3, 4]


def test_a_forbidden_group_is_a_warning_and_a_forbidden_topic_an_error(ziplake, kafka, capfd):
    topic, forbidden, log = kafka.topic(), kafka.topic(), []
    kafka.deny(ResourceType.TOPIC, forbidden)
    for group in "ziplake-warned", "ziplake-quiet":
        kafka.deny(ResourceType.GROUP, group)
    reader = signed(kafka, mechanism="PLAIN", username=USER, password={"env": "RIGHT"})
    sources = {
        "warned": source(kafka, topic, reader=reader),
        "quiet": source(kafka, topic, table="quiet", reader=reader | {"group": ""}),
        "forbidden": source(kafka, forbidden, table="forbidden", reader=reader),
    }
    kafka.send(topic, [row(1)])
    with reading(ziplake, **sources) as server:
        assert f"read topic {forbidden}; grant it Describe and Read" in server.failure("forbidden")
        wait_until(lambda: log.append(capfd.readouterr().err) or "to the group ziplake-warned" in "".join(log))
        kafka.send(topic, [row(2)])
        for name in "warned", "quiet":
            assert server.reaches(name, 2)["failures"] == 0
    assert "ziplake-quiet" not in "".join(log) + capfd.readouterr().err


@pytest.mark.parametrize("suffix", ["", "*"])
def test_a_topic_that_was_created_again_while_the_server_was_down_is_not_read(ziplake, kafka, suffix):
    topic = kafka.topic()
    kafka.send(topic, [row(0)])
    with reading(ziplake, users=source(kafka, topic + suffix)) as server:
        server.reaches("users", 1)
    kafka.admin.delete_topics([topic])[topic].result(TIMEOUT)
    kafka.send(kafka.topic(topic), [row(number) for number in range(1, 5)])
    with reading(ziplake, users=source(kafka, topic + suffix)) as server:
        assert f"topic {topic} was deleted and created again" in server.failure("users")
    assert logged(ziplake) == [0]


def test_a_pattern_outlives_one_of_its_topics(ziplake, kafka):
    staying, going = kafka.topic("outlived.a"), kafka.topic("outlived.b")
    kafka.send(going, [row(1)])
    with reading(ziplake, users=source(kafka, "outlived.*")) as server:
        server.reaches("users", 1)
        kafka.admin.delete_topics([going])[going].result(TIMEOUT)
        kafka.send(kafka.topic("outlived.c"), [row(2)])
        server.reaches("users", 2)
        kafka.send(staying, [row(3)])
        assert server.reaches("users", 3)["failures"] == 0
    assert logged(ziplake) == [1, 2, 3]


def test_a_topic_that_grows_to_many_partitions_is_read_once(ziplake, kafka):
    topic = kafka.topic()
    kafka.send(topic, [row(0)])
    with reading(ziplake, users=source(kafka, topic)) as server:
        server.reaches("users", 1)
        kafka.admin.create_partitions([NewPartitions(topic, 70)])[topic].result(TIMEOUT)
        kafka.await_partitions(topic, 70)
        kafka.send(topic, [row(number) for number in range(1, 500)])
        assert server.reaches("users", 500)["failures"] == 0
    assert logged(ziplake) == [*range(500)]


def test_a_batch_past_the_limit_stops_the_source_and_is_not_skipped(ziplake, kafka):
    topic = kafka.topic()
    kafka.send(topic, [row(1)])
    with reading(ziplake, users=source(kafka, topic, on_error="quarantine")) as server:
        server.reaches("users", 1)
        kafka.send(topic, [b" " * (257 << 20)], {"compression.type": "zstd", "message.max.bytes": 300 << 20})
        kafka.send(topic, [row(2)])
        cause = server.failure("users")
    assert f"cannot read topic {topic}, partition 0 from offset 1" in cause and "limit of 256 MiB" in cause
    assert logged(ziplake) == [1]

"""A ziplake server whose sources read Kafka topics, and messages for them."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime

import requests

from driver import wait_until
from servers.kafka import PASSWORD, TIMEOUT

MARCH = int(datetime(2025, 3, 1, tzinfo=UTC).timestamp() * 1000)


def row(number, **columns):
    return json.dumps({"id": number}), json.dumps({"id": number} | columns, indent=2)


def change(table, op, number, second, name=None, database="shop"):
    image = {"id": number, "name": name}
    origin = {"db": database, "table": table, "ts_ms": MARCH + second * 1000}
    value = {"op": op, "before" if op == "d" else "after": image, "source": origin}
    return json.dumps({"id": number}), json.dumps(value)


def logged(ziplake, table="shop.users", column="id"):
    return sorted(ziplake.iceberg(f"{table}__changes").scan().to_arrow()[column].to_pylist())


def live(ziplake, table="shop.users"):
    return {row["id"]: row["name"] for row in ziplake.rows("scan", table)}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {toml(inner)}" for name, inner in value.items()) + "}"
    return json.dumps(value, default=str)


def source(kafka, *topics, table="shop.users", reader=None, **options):
    reader = {"brokers": [kafka.address], "topics": topics, "commit-interval": "50ms"} | (reader or {})
    return {"table": table, "kafka": reader} | {name.replace("_", "-"): value for name, value in options.items()}


def configure(ziplake, sources):
    path = ziplake.folder / "sources.toml"
    path.write_text("".join(f"sources.{name} = {toml(entry)}\n" for name, entry in sources.items()))
    return path


class Server:
    def __init__(self, url):
        self.url = url

    def get(self, path):
        return requests.get(self.url + path, timeout=TIMEOUT)

    def until(self, name, condition):
        """The source's status, once it meets the condition."""
        seen = {}

        def is_met():
            seen.update(next(status for status in self.get("/api/v1/sources").json() if status["source"] == name))
            return condition(seen)

        try:
            wait_until(is_met)
        except AssertionError as error:
            raise AssertionError(seen) from error
        return seen

    def reaches(self, name, offsets):
        """Waits until the source's offsets add up to so many."""

        def total(position):
            return sum(int(offset) for topic in position.split() for offset in topic.split(":")[1].split(","))

        return self.until(name, lambda status: status["position"] and total(status["position"]) == offsets)

    def failure(self, name):
        return self.until(name, lambda status: status["state"] == "failed")["cause"]


@contextmanager
def reading(ziplake, *flags, **sources):
    """A server with these sources. It ends by SIGKILL."""
    config = configure(ziplake, sources)
    with ziplake.serving("--config", config, *flags, RIGHT=PASSWORD, WRONG=f"not-{PASSWORD}") as url:
        yield Server(url)

"""The alert rules of deploy/, by Prometheus's own tool and against the metrics of a real server."""

# ruff: noqa: F811

import re
import shutil
import subprocess

import pytest
import requests

from driver import wait_until
from engines import ROOT
from postgres_shop import USERS, Shop
from servers.postgres import postgres  # noqa: F401

RULES, TESTS = ROOT / "deploy/alerts.yml", ROOT / "deploy/alerts.test.yml"


def promtool(*words, stdin=None):
    if not shutil.which("promtool"):
        pytest.skip("Prometheus is not installed; .ci/run installs it")
    result = subprocess.run(["promtool", *words], input=stdin, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


def series(text):
    """Each of ziplake's metrics in the text, with the labels that it has there."""
    found = re.findall(r"\b(ziplake_\w+)(?:\{(.*?)\})?", text)
    return {(name, frozenset(re.findall(r'(\w+)="(.*?)"', labels))) for name, labels in found}


def test_the_rules_are_valid_and_pass_their_tests():
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", TESTS)


def test_every_alert_has_a_test():
    assert set(re.findall(r"alert: (\w+)", RULES.read_text())) == set(
        re.findall(r"alertname: (\w+)", TESTS.read_text())
    )


def test_a_server_exports_what_the_rules_and_their_tests_name(postgres, ziplake):
    shop = Shop(postgres, ziplake)
    shop.sql(USERS, "INSERT INTO users VALUES (1, 'a', 1)", "CREATE TABLE keyless (note text)")
    shop.once()
    events = b'{"id": 1, "n": 1}\n{"id": 2, "n": "no number"}\n'
    ziplake("create", "app.counts", "--key", "id", "--columns", "id bigint, n bigint")
    options = ["--format", "jsonl", "--at", "2025-01-01", "--on-error", "quarantine"]
    result = ziplake.run("ingest", "app.counts", "-", *options, stdin=events)
    assert result.returncode == 0, result
    ziplake("create", "app.damaged", "--key", "id", "--columns", "id bigint")
    for path in ziplake.warehouse.glob("app/damaged/metadata/*.metadata.json"):
        path.unlink()

    raised = {
        "ziplake_worker_running 0",
        'ziplake_source_state{source="shop",state="running"} 1',
        'ziplake_source_parked_tables{source="shop"} 1',
        'ziplake_rejected_records{table="app.counts"} 1',
        'ziplake_table_unreadable{table="app.damaged"} 1',
    }
    with ziplake.serving("--config", shop.config(), "--no-worker") as url:

        def scrape():
            return requests.get(f"{url}/metrics", timeout=60).text

        shop.sql("INSERT INTO users VALUES (2, 'b', 2)")
        shop.becomes("users")
        wait_until(lambda: raised <= set(scrape().splitlines()))
        page = scrape()
    shop.sync("--detach")

    exported = series("\n".join(line for line in page.splitlines() if not line.startswith("#")))
    wanted = series(RULES.read_text())
    assert wanted
    for name, labels in wanted:
        assert any(name == other and labels <= given for other, given in exported), f"{name} {dict(labels)}"

    # The series that the rules are tested on have the labels of real ones, and those that Prometheus adds.
    shapes = {(name, frozenset(dict(labels))) for name, labels in exported}
    for name, labels in series("\n".join(re.findall("series: .*", TESTS.read_text()))):
        assert (name, frozenset(dict(labels).keys() - {"job", "instance"})) in shapes

    promtool("check", "metrics", stdin=page)

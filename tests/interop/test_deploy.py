"""The files of deploy/ and the steps of docs/guides/operations.md, as far as they run without systemd and Docker."""

import hashlib
import json
import shutil
import subprocess
import tarfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from driver import BINARY, USERS, wait_until
from engines import ROOT, recipe, start_flink
from servers.kafka import kafka  # noqa: F401
from source import END, Source, in_order

COMPOSE = ROOT / "target/compose/bin/docker-compose"
TRUNCATED = datetime(2025, 2, 1, tzinfo=UTC)


def run(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The archive's one folder, unpacked far from the repository."""
    packed, unpacked = tmp_path_factory.mktemp("packed"), tmp_path_factory.mktemp("unpacked")
    archive = Path(run(ROOT / "deploy/release.sh", BINARY, packed).stdout.strip())
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert Path(f"{archive}.sha256").read_text().split() == [digest, archive.name]
    with tarfile.open(archive) as files:
        files.extractall(unpacked, filter="data")
    [folder] = unpacked.iterdir()
    return folder


def test_the_archive_runs_the_main_job_on_its_own(release, tmp_path):
    def ziplake(*words):
        return run(release / "bin/ziplake", *words, cwd=tmp_path, env={}).stdout

    ziplake("ingest", "shop.users", release / "examples/users.jsonl", "--key", "id")
    ziplake("maintain", "shop.users")
    ziplake("verify", "shop.users")
    row = json.loads(ziplake("get", "shop.users", "1", "--at", "2025-03-15", "-o", "json"))
    assert (row["city"], row["tier"], row["valid_from"]) == ("Berlin", "silver", "2025-03-10T14:30:00Z")


def test_the_archive_has_completions_for_three_shells(release):
    scripts = [file for file in (release / "share").rglob("*") if file.is_file()]
    assert sorted(file.name for file in scripts) == ["_ziplake", "ziplake", "ziplake.fish"]
    assert all("on-delete" in file.read_text() for file in scripts)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")
def test_systemd_takes_the_unit_and_finds_it_confined(release, tmp_path):
    unit = tmp_path / "ziplake.service"
    unit.write_text((release / "deploy/ziplake.service").read_text().replace("/usr/local", str(release)))
    # A setting that it does not know is only a warning.
    assert "ziplake" not in run("systemd-analyze", "verify", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


@pytest.mark.skipif(not COMPOSE.exists(), reason="Docker Compose is not installed; .ci/run installs it")
def test_compose_takes_the_file_and_it_has_no_secret_of_its_own():
    command = [COMPOSE, "--env-file", "/dev/null", "--file", ROOT / "deploy/compose.yaml", "config", "--format", "json"]
    secrets = {"ZIPLAKE_TOKEN": "a", "POSTGRES_PASSWORD": "b", "S3_SECRET": "c"}
    services = json.loads(run(*command, env=secrets).stdout)["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    for name in secrets:
        with pytest.raises(AssertionError, match=name):
            run(*command, env=secrets | {name: ""})


@pytest.fixture(scope="module")
def debezium(kafka):  # noqa: F811
    """Two months of changes in Debezium's topic, with a truncate between them. Gives the versions that they make."""
    months, messages = [Source(), Source()], []
    for month, source in enumerate(months, 1):
        for event in source.month(month).to_pylist():
            row = {name: event[name] for name in ("id", "name", "tier")}
            change = {"op": "u", "after": row} if event["_event_op"] == "upsert" else {"op": "d", "before": row}
            messages.append(({"id": row["id"]}, change, event["_event_time"]))
    messages.insert(200, (None, {"op": "t"}, TRUNCATED))

    def records():
        for lsn, (key, change, time) in enumerate(messages):
            origin = {"db": "shop", "table": "users", "ts_ms": int(time.timestamp()) * 1000, "lsn": lsn}
            yield key and json.dumps(key), json.dumps({"before": None, "after": None, **change, "source": origin})
            if change["op"] == "d":
                yield json.dumps(key), None

    kafka.send(kafka.topic("dbserver.shop.users", partitions=2), records())
    january = [row | {"valid_to": TRUNCATED} if row["valid_to"] == END else row for row in months[0].versions()]
    return kafka.address, in_order(january + months[1].versions())


def await_versions(ziplake, versions, check=lambda: None):
    def arrived():
        check()
        return ziplake.report("tables") and in_order(ziplake.rows("scan", USERS, "--all")) == versions

    wait_until(arrived)
    wait_until(lambda: ziplake.pending() == 0)
    ziplake("verify", USERS)


def test_the_example_config_follows_a_topic(ziplake, debezium):
    broker, versions = debezium
    config = ziplake.folder / "ziplake.toml"
    config.write_text(recipe("ziplake.toml").replace("kafka:9092", broker))
    with ziplake.serving("--config", config):
        await_versions(ziplake, versions)


def test_the_first_requests_of_the_manual_give_what_it_shows(ziplake):
    page = (ROOT / "docs/reference/api.md").read_text()
    script, shown = (page.split(f"```{language}\n")[1].split("```")[0] for language in ("sh", "json"))
    with ziplake.serving() as url:
        # Its first line starts the server, on a port that may be taken here.
        requests = script.split("\n", 1)[1].replace("http://127.0.0.1:8181", url)
        assert run("sh", "-ec", requests).stdout.strip().endswith(shown.strip())


def test_flink_appends_a_topic_to_the_log(ziplake, debezium):
    broker, versions = debezium
    ziplake("create", USERS, "--key", "id", "--columns", "id bigint, name string, tier string")
    with ziplake.serving() as url, start_flink(ziplake.folder) as flink:
        flink.submit(recipe("flink/catalog.sql", url) + recipe("flink/append.sql").replace("127.0.0.1:9092", broker))
        # Statements run in turn, so this one answers once the job has been submitted.
        flink.sql("SELECT 1")
        await_versions(ziplake, versions, flink.assert_running)

"""The jobs of deploy/spark/jobs: their rows are ziplake's, and ziplake carries on from them."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from pyspark.sql import functions as F

import backfill
import compaction
from driver import LOG, USERS
from engines import recipe, spark_submit
from source import in_order
from zipper import Refused

COLUMNS = "id bigint, `the.shop` string, tier string, visits int, score double, tags map<string, list<double>>"
VALUES = {
    "tier": ["free", "gold", None],
    "visits": [1, 2, 3],
    "score": [0.0, -0.0, "NaN", None],
    "tags": [{"a": [0.0]}, {"a": [-0.0]}, {}, None],
}
START = datetime(2025, 1, 28, tzinfo=UTC)


def feed(ziplake, events, *options):
    file = ziplake.folder / "events.jsonl"
    file.write_text("".join(json.dumps(event, default=str) + "\n" for event in events))
    ziplake("ingest", USERS, file, *options)


def changes(rng, count, positioned):
    """Events in no order, on so few keys, times, positions and values that ties and no-ops are common."""
    for _ in range(count):
        op = rng.choices(["upsert", "delete", "truncate"], [80, 18, 2])[0]
        time = START + timedelta(days=rng.choice([0, 1, 3, 4, 5, 31, 32, 70]), hours=rng.choice([0, 15, 16]))
        position = rng.randrange(1, 40) if positioned else rng.choice([None, 1, 2])
        key = {"id": rng.randrange(12), "the.shop": rng.choice("ab")}
        values = {name: rng.choice(choices) for name, choices in VALUES.items() if rng.random() < 0.4}
        yield {"_event_op": op, "_event_time": time, "_event_position": position, **key, **values}


def stored(ziplake):
    return sorted(ziplake("scan", USERS, "--all", "-o", "json").splitlines())


def append_foreign_rows(spark):
    """Events that tie within a file and across the two files of a commit, and rows that are no events."""
    twin = {"id": 49, "the.shop": "a", "_event_op": "upsert", "_event_time": START, "_event_position": 1}
    twins = spark.session.range(2, numPartitions=2).select(
        *(
            (F.when(F.col("id") == 0, "b").otherwise("a") if field.name == "tier" else F.lit(twin.get(field.name)))
            .cast(field.dataType)
            .alias(field.name)
            for field in spark.session.table(LOG).schema
        )
    )
    twins.writeTo(LOG).option("distribution-mode", "none").append()
    spark.sql(f"""
        INSERT INTO {LOG} (id, `the.shop`, tier, _event_op, _event_time, _event_position) VALUES
          (50, 'a', 'second', 'upsert', TIMESTAMP '2025-02-01', 1),
          (50, 'a', 'last', 'upsert', TIMESTAMP '2025-02-01', 1),
          (NULL, 'a', 'keyless', 'upsert', TIMESTAMP '2025-08-01', 1),
          (51, 'a', 'odd', 'merge', TIMESTAMP '2025-08-01', 1),
          (52, 'a', 'timeless', 'upsert', NULL, 1),
          (53, 'a', 'ahead', 'upsert', TIMESTAMP '2999-01-01', 1),
          (54, 'a', 'unplaced', 'upsert', TIMESTAMP '2025-02-01', NULL)
    """)


@pytest.mark.parametrize(
    "rules",
    [
        "",
        "--grain day --timezone Asia/Shanghai --on-delete flag --untracked visits,score --valid-columns since,until",
        "--order position --on-delete ignore --rollover monthly --hash-columns tier --exclude-columns score",
        "--order position --grain day --timezone America/New_York --rollover monthly",
    ],
    ids=["plain", "daily", "position", "daily position"],
)
def test_a_backfill_gives_our_rows_and_we_carry_on(ziplake, spark, rules):
    rng, positioned = random.Random(rules), "position" in rules
    ziplake("create", USERS, "--key", "id,the.shop", "--columns", COLUMNS, *rules.split())
    first = list(changes(rng, 150, positioned))
    feed(ziplake, first)
    feed(ziplake, ({**event, "mood": rng.choice("xy")} for event in changes(rng, 30, positioned)))
    ziplake("maintain", USERS, "--force")
    ziplake("alter", USERS, "--rename", "mood=temper")
    if not positioned:
        fixed = {"_event_time": START + timedelta(days=3), "id": 1, "the.shop": "a", "tier": "fixed"}
        feed(ziplake, [fixed], "--defer", "--replace", "2025-01-31..2025-02-01")
        feed(ziplake, [{"id": 1, "the.shop": "a", "tier": "dumped"}], "--defer", "--dump", "--at", "2025-03-15")
    feed(ziplake, [*changes(rng, 150, positioned), *first[:20]], "--defer")
    append_foreign_rows(spark)
    ours = stored(ziplake)

    backfill.backfill(spark.session, USERS)
    assert ziplake.pending() == 0
    assert stored(ziplake) == ours and len(ours) > 50
    assert list(ziplake.iceberg().refs()) == ["main"]

    feed(ziplake, changes(rng, 30, positioned))
    ziplake("verify", USERS)


def connector_messages(rng, count):
    """Debezium's, in no order: clocks that step back, late snapshots, restarted positions, shifts, shards, replays."""
    sent = []
    for _ in range(count):
        op, lsn = rng.choices("curdt", [25, 40, 15, 18, 2])[0], rng.choice([None, *range(1, 12)])
        time = START + timedelta(hours=rng.choice([0, 2, 30]), minutes=rng.choice([0, 1, 2, 50]))
        source = {"connector": "postgresql", "table": rng.choice(["users_1", "users_2"]), "lsn": lsn}
        source |= {"ts_ms": int(time.timestamp() * 1000), "server_id": rng.choice([0, 1, 1, 1, 2])}
        if lsn and rng.random() < 0.3:
            source["sequence"] = json.dumps([rng.choice([None, str(lsn)]), str(lsn)])
        tier = rng.choice(["free", "gold", "__debezium_unavailable_value" if op == "u" else None])
        row = {"id": rng.randrange(30), "tier": tier, "visits": rng.randrange(3)}
        images = {"before": row if op == "d" else None, "after": row if op in "cur" else None}
        sent.append(rng.choice(sent) if sent and rng.random() < 0.15 else {**images, "source": source, "op": op})
    return sent


@pytest.mark.parametrize("rules", ["", "--on-delete flag --set ziplake.skew=90s"], ids=["plain", "short skew"])
def test_a_backfill_follows_the_sources_log_as_we_do(ziplake, spark, rules):
    rng = random.Random(rules)
    ziplake("create", USERS, "--key", "id", "--columns", "id bigint, tier string, visits int", *rules.split())
    for _ in range(3):
        feed(ziplake, connector_messages(rng, 150), "--source-table", "users_*", "--defer")
        plain = (
            {"id": rng.randrange(30), "tier": "plain", "_event_time": START + timedelta(hours=n)} for n in range(4)
        )
        feed(ziplake, plain, "--defer")
    ours = stored(ziplake)

    backfill.backfill(spark.session, USERS)
    assert ziplake.pending() == 0
    assert stored(ziplake) == ours and len(ours) > 50
    ziplake("verify", USERS)


def test_the_cursor_of_a_first_backfill_outlives_its_snapshot(ziplake, source):
    for month in (1, 2, 3):
        ziplake.ingest(source.month(month), "--defer")
    with ziplake.serving("--no-worker") as url:
        printed = spark_submit(ziplake.folder, recipe("spark/rest.conf", url), "backfill.py", USERS)
    assert "Backfilled shop.users up to commit 3 of its log." in printed
    assert in_order(ziplake.iceberg().scan().to_arrow().to_pylist()) == source.versions()

    [zipped] = [job for job in ziplake.report("maintain", USERS) if job["job"] == "zip"]
    assert (zipped["rows"], zipped["files_out"]) == (0, 0)
    properties = ziplake.iceberg().properties
    assert properties["ziplake.state.cursor"] == "3"
    watermark = datetime.fromisoformat(properties["ziplake.watermark"])
    assert watermark == source.log()[-1]["_event_time"] - timedelta(minutes=15)
    assert ziplake.report("maintain", USERS) == []


@pytest.mark.parametrize("rival", ["append", "zip", "last-moment zip"])
def test_a_backfill_yields_to_a_zip_and_not_to_an_append(ziplake, spark, source, monkeypatch, rival):
    ziplake.ingest(source.month(1), "--defer")
    sql, moment = spark.session.sql, "fast_forward" if rival == "last-moment zip" else "CREATE BRANCH"

    def overtaken(statement, *arguments):
        if moment in statement:
            ziplake.ingest(source.month(2), *(["--defer"] if rival == "append" else []))
        return sql(statement, *arguments)

    monkeypatch.setattr(spark.session, "sql", overtaken)
    if rival == "append":
        backfill.backfill(spark.session, USERS)
    else:
        with pytest.raises(Exception, match=r"another process has changed|not an ancestor"):
            backfill.backfill(spark.session, USERS)
    assert ziplake.pending() == (200 if rival == "append" else 0)
    assert in_order(ziplake.rows("scan", USERS, "--all")) == source.versions()
    assert list(ziplake.iceberg().refs()) == ["main"]


def test_a_backfill_refuses_what_it_does_not_implement(ziplake, spark):
    def assert_refused(reason):
        before = ziplake.iceberg().metadata_location
        with pytest.raises(Refused, match=reason):
            backfill.backfill(spark.session, USERS)
        assert ziplake.iceberg().metadata_location == before

    for day in ("2025-01-01", "2025-01-02"):
        feed(ziplake, [{"id": 1, "tier": "free"}], "--key", "id", "--dump", "--at", day)
    for name, value in [("format-version", "4"), ("grain", "week"), ("dedupe", "on"), ("retain.history", "9d")]:
        name, log = f"ziplake.{name}", ziplake.iceberg(LOG)
        old = log.properties.get(name)
        log.transaction().set_properties({name: value}).commit_transaction()
        assert_refused(name)
        undo = log.transaction()
        (undo.set_properties({name: old}) if old else undo.remove_properties(name)).commit_transaction()

    ziplake("maintain", USERS)
    assert_refused("only whole dumps")
    feed(ziplake, [{"id": 1, "visits": 1, "_event_time": START}], "--defer")
    assert_refused("columns or rules that its history lacks")


def test_a_property_hands_the_history_to_spark_and_keeps_the_log(ziplake, spark, source):
    def compacted():
        return {job["table"] for job in ziplake.report("maintain", USERS, "--dry-run") if job["job"] == "compact"}

    for _ in range(8):
        ziplake.ingest(source.month(1))
    assert (compacted(), compaction.handed_over(spark.session)) == ({USERS, LOG}, [])
    with pytest.raises(AssertionError, match="use ziplake or spark"):
        ziplake("alter", USERS, "--set", "ziplake.compaction.engine=flink")
    ziplake("alter", USERS, "--set", "ziplake.compaction.engine=spark")
    assert (compacted(), compaction.handed_over(spark.session)) == ({LOG}, [USERS])

    before = len(ziplake.iceberg().inspect.data_files())
    compaction.compact(spark.session, USERS)
    assert len(ziplake.iceberg().inspect.data_files()) < before
    ziplake.ingest(source.month(2))
    assert in_order(ziplake.rows("scan", USERS, "--all")) == source.versions()
    ziplake("verify", USERS)

"""Spark, Flink and PyIceberg attach to `ziplake serve` with one URL."""

from datetime import UTC, datetime, timedelta

import pytest
from pyiceberg.catalog import load_catalog

from driver import LOG, USERS, wait_until
from engines import Spark, recipe, start_flink
from source import MARCH_10, in_order


@pytest.fixture
def url(ziplake, users):
    with ziplake.serving() as url:
        yield url


@pytest.fixture
def spark(jvm, url):
    return Spark(jvm, recipe("spark/rest.conf", url))


def stored(ziplake):
    return in_order(ziplake.iceberg().scan().to_arrow().to_pylist())


def test_spark_as_of_and_time_travel(ziplake, spark, users):
    assert {row["tableName"] for row in spark.sql("SHOW TABLES IN shop")} == {"users", "users__changes"}
    assert in_order(spark.sql(recipe("spark/as_of.sql"))) == users.at(MARCH_10)

    snapshot, known_then = ziplake.iceberg().current_snapshot().snapshot_id, users.versions()
    ziplake.ingest(users.month(3))
    assert in_order(spark.sql(recipe("spark/as_of.sql"))) == users.at(MARCH_10)
    assert in_order(spark.sql(f"SELECT * FROM {USERS} VERSION AS OF {snapshot}")) == known_then != users.versions()
    assert in_order(ziplake.rows("scan", USERS, "--all", "--snapshot", snapshot)) == known_then


def test_spark_joins_a_fact_table_of_its_own(spark, users):
    spark.sql("""
        CREATE TABLE shop.orders USING iceberg AS
        SELECT id AS order_id, id % 70 AS user_id, TIMESTAMP '2025-01-01' + id * INTERVAL 9 HOURS AS placed_at
        FROM range(300)
    """)
    expected = []
    for order in range(300):
        state = users.at(datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=9 * order))
        expected.append((order, next((row["tier"] for row in state if row["id"] == order % 70), None)))
    assert sorted((row["order_id"], row["tier"]) for row in spark.sql(recipe("spark/join.sql"))) == expected

    spark.sql("ALTER TABLE shop.orders RENAME TO shop.sales; DROP TABLE shop.sales")
    assert len(spark.sql("SHOW TABLES IN shop")) == 2


def test_spark_joins_each_order_of_a_zipper_table_once(ziplake, spark, users):
    user, orders = users.at(MARCH_10)[0], ziplake.folder / "orders.csv"
    states = ["placed", "paid", "shipped"]
    lines = (f"1,{user['id']},{MARCH_10.isoformat()},{state},2025-03-1{day}\n" for day, state in enumerate(states))
    orders.write_text("order_id,user_id,placed_at,state,_event_time\n" + "".join(lines))
    ziplake("ingest", "shop.orders", orders, "--key", "order_id")
    assert len(spark.sql(recipe("spark/join.sql"))) == 3
    assert spark.sql(recipe("spark/join_zipper_tables.sql")) == [{"order_id": 1, "tier": user["tier"]}]


def test_the_worker_zips_what_spark_inserts_into_the_log(ziplake, spark, users):
    spark.sql(recipe("spark/append.sql"))
    users.emit(
        (1001, "Noor", "gold", "upsert", datetime(2025, 5, 2, 9, 30, tzinfo=UTC)),
        (7, None, None, "delete", datetime(2025, 5, 2, 9, 31, tzinfo=UTC)),
    )
    wait_until(lambda: stored(ziplake) == users.versions())
    assert in_order(spark.sql(recipe("spark/open.sql"))) == users.open()
    ziplake("verify", USERS)


def test_spark_streams_the_log_across_a_compaction(ziplake, spark, users):
    stream = spark.session.readStream.table(LOG).writeStream.format("memory").queryName("seen").start()
    try:
        stream.processAllAvailable()
        ziplake.ingest(users.month(4))
        ziplake("maintain", USERS, "--force")
        ziplake.ingest(users.month(5))
        stream.processAllAvailable()
    finally:
        stream.stop()
    seen = spark.sql("SELECT id, name, tier, _event_op, _event_time FROM seen ORDER BY _event_time, id")
    assert seen == users.log()


def test_flink_reads_the_history_and_follows_the_log(ziplake, users, url):
    def texts(rows, names):
        def text(value):
            return value.strftime("%Y-%m-%dT%H:%M:%SZ") if isinstance(value, datetime) else str(value)

        return sorted([text(row[name]) for name in names] for row in rows)

    def assert_follows(events):
        assert texts([flink.next_row() for _ in events], events[0]) == texts(events, events[0])

    with start_flink(ziplake.folder) as flink:
        flink.submit(recipe("flink/catalog.sql", url))
        state = ["id", "name", "tier"]
        assert texts(flink.sql(recipe("flink/as_of.sql")), state) == texts(users.at(MARCH_10), state)
        version = [*state, "valid_from", "valid_to"]
        assert texts(flink.sql(f"SELECT * FROM {USERS}"), version) == texts(users.versions(), version)

        flink.submit(recipe("flink/follow.sql"))
        assert_follows(users.events)
        for month in (4, 5):
            events = users.month(month)
            ziplake.ingest(events)
            assert_follows(events.to_pylist())
            ziplake("maintain", USERS, "--force")


def test_pyiceberg_reads_the_history_and_appends_to_the_log(ziplake, users, url):
    names = {}
    exec(recipe("pyiceberg/as_of.py", url), names)
    assert in_order(names["rows"].to_pylist()) == users.at(MARCH_10)

    names["catalog"].load_table(LOG).append(users.month(5))
    wait_until(lambda: stored(ziplake) == users.versions())
    ziplake("verify", USERS)


def test_engines_send_the_read_token(jvm, ziplake, users):
    with ziplake.serving(ZIPLAKE_TOKEN="for-writers-only", ZIPLAKE_READ_TOKEN="for-any-reader") as url:
        spark = Spark(jvm, recipe("spark/rest.conf", url) + "spark.sql.catalog.ziplake.token for-any-reader")
        assert in_order(spark.sql(recipe("spark/as_of.sql"))) == users.at(MARCH_10)
        with pytest.raises(Exception, match="Forbidden"):
            spark.sql(f"DROP TABLE {USERS}")
        catalog = load_catalog("ziplake", type="rest", uri=f"{url}/iceberg", token="for-any-reader")
        assert catalog.list_namespaces() == [("shop",)]

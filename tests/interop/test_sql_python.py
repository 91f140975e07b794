"""psycopg, and SQLAlchemy with pandas: values, parameters, transactions, settings and reflection."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa
from psycopg import errors
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row

from sql_server import READER, VALUES
from sql_server import shop as shop

TIER = "SELECT tier FROM shop.users WHERE id = 1"


@pytest.fixture
def db(shop):
    with shop.connect() as connection:
        yield connection


def one(db, query, *parameters, **options):
    return db.execute(query, parameters or None, **options).fetchone()[0]


@pytest.mark.parametrize("binary", [False, True])
def test_every_type_comes_back(db, binary):
    rows = db.cursor(row_factory=dict_row, binary=binary).execute("SELECT * FROM shop.things ORDER BY id").fetchall()
    assert rows == [VALUES, dict.fromkeys(VALUES) | {"id": 2}]
    computed = """SELECT INTERVAL '-1 day 2 hours', TIMESTAMP '2025-01-03 01:00:00' - TIMESTAMP '2025-01-01 00:00:00',
        0.00001, 'Infinity'::double, NULL, 1::smallint"""
    assert db.execute(computed, binary=binary).fetchone() == (
        *(timedelta(days=-1, hours=2), timedelta(days=2, hours=1)),
        *(Decimal("0.00001"), float("inf"), None, 1),
    )


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_every_type_is_a_parameter(db, placeholder):
    for column, value in VALUES.items():
        if not isinstance(value, list | dict):
            assert one(db, f"SELECT id FROM shop.things WHERE {column} = {placeholder}", value) == 1, column
    assert one(db, f"SELECT count(*) FROM shop.users WHERE id = ANY({placeholder})", [2, 70000]) == 1
    assert one(db, f"SELECT count(*) FROM shop.users WHERE tier = ANY({placeholder})", ["gold", "a,b"]) == 1
    for shift in [timedelta(days=1, seconds=1), timedelta(hours=-2, microseconds=5), timedelta(minutes=3)]:
        later = one(db, f"SELECT instant + {placeholder} FROM shop.things WHERE id = 1", shift)
        assert later == VALUES["instant"] + shift
    assert one(db, f"SELECT count(*) FROM shop.users WHERE id = {placeholder}", None) == 0


def test_parameters_are_neither_rounded_nor_moved_to_another_zone(db):
    count = "SELECT count(*) FROM shop.things WHERE {}".format
    assert one(db, "SELECT count(*) FROM (SELECT 0.15 AS x) WHERE x = ANY(%s)", [Decimal("0.154")]) == 0
    assert one(db, count("id = ANY(%s)"), [Decimal("1.0"), Decimal("1.9")]) == 1
    assert one(db, count("local = %s AND clock = %s"), "1969-07-20 20:17:40.5+01", "23:59:58.25-05:00") == 1
    db.execute("SET TIME ZONE 'Europe/Berlin'")
    assert one(db, count("instant = ANY(%s)"), '{"2025-07-01 14:00:00"}') == 1


def test_the_catalogs_rules_leave_other_names_alone(db):
    assert one(db, "SELECT array_upper(blindkey, 1) FROM (SELECT [1, 2, 3] AS blindkey)") == 3
    db.execute("SET search_path = default, shop")
    assert one(db, "SHOW search_path") == "default, shop"


def test_times_are_in_the_sessions_zone(db):
    for zone, hours in [("'Asia/Kolkata'", 5.5), ("-7", -7), ("'GMT-02:00'", 2)]:
        db.execute(f"SET TIME ZONE {zone}")
        instant = one(db, "SELECT instant FROM shop.things WHERE id = 1")
        assert (instant, instant.utcoffset()) == (VALUES["instant"], timedelta(hours=hours))
        assert one(db, "SELECT max(valid_to) FROM shop.users__history").year == 9999


def test_prepared_statements(db):
    query = "SELECT tier FROM shop.users FOR SYSTEM_TIME AS OF %s WHERE id = %s"
    for month, tier in [(2, "free"), (4, "gold")]:
        assert one(db, query, datetime(2025, month, 1, tzinfo=UTC), 1, prepare=True) == tier
    db.pgconn.prepare(b"mine", b"SELECT tier FROM shop.users WHERE id = $1")
    assert db.pgconn.describe_prepared(b"mine").param_type(0) == 20
    assert db.pgconn.exec_prepared(b"mine", [b"2"]).get_value(0, 0) == b"free"
    db.execute("DEALLOCATE mine")
    assert db.pgconn.exec_prepared(b"mine", [b"2"]).error_field(ord("C")) == b"26000"
    assert db.pgconn.exec_(b" ; ").status == psycopg.pq.ExecStatus.EMPTY_QUERY


def test_a_pipeline_and_a_long_result(db):
    with db.pipeline():
        cursors = [db.execute("SELECT tier FROM shop.users WHERE id = %s", (key,)) for key in (1, 2, 3)]
    assert [cursor.fetchall() for cursor in cursors] == [[("gold",)], [("free",)], []]
    rows = db.execute("SELECT value FROM generate_series(1, 50000) ORDER BY 1").fetchall()
    assert rows == [(number,) for number in range(1, 50001)]


def test_errors_have_their_codes(db):
    for query, error in [
        ("SELEC 1", errors.SyntaxError),
        ("SELECT * FROM shop.nobody", errors.UndefinedTable),
        ("SELECT * FROM pg_catalog.pg_locks", errors.UndefinedTable),
        ("SELECT 'nobody'::regclass", errors.UndefinedTable),
        ("SELECT teir FROM shop.users", errors.UndefinedColumn),
        ("DELETE FROM shop.users", errors.InsufficientPrivilege),
        ("SELECT tier::int FROM shop.users", errors.DataError),
        ("SET client_encoding = 'LATIN1'", errors.DataError),
    ]:
        with pytest.raises(error):
            db.execute(query)
    assert one(db, TIER) == "gold"


def test_a_failed_transaction_takes_only_its_end_and_forgets_its_settings(shop):
    with shop.connect(autocommit=False) as db:
        db.execute("SET ziplake.at = '2025-02-01'")
        assert (one(db, TIER), db.info.transaction_status) == ("free", TransactionStatus.INTRANS)
        with pytest.raises(errors.SyntaxError), db.transaction():
            db.execute("SELEC 1")
        assert one(db, TIER) == "free"
        with pytest.raises(errors.SyntaxError):
            db.execute("SELEC 1")
        assert db.info.transaction_status == TransactionStatus.INERROR
        with pytest.raises(errors.InFailedSqlTransaction):
            db.execute(TIER)
        db.commit()
        assert db.info.transaction_status == TransactionStatus.IDLE
        assert one(db, TIER) == "gold"


def test_startup_options_are_what_reset_goes_back_to(shop):
    with shop.connect(options=r"-c ziplake.at=2025-02-01\ 08:00:00 --search-path=shop", application_name="bi") as db:
        assert [one(db, query) for query in (TIER, "SHOW application_name", "SELECT current_schema()")] == [
            *("free", "bi", "shop")
        ]
        for reset in ["RESET ziplake.at", "DISCARD ALL"]:
            db.execute("SET ziplake.at = ''")
            assert one(db, TIER) == "gold"
            db.execute(reset)
            assert one(db, TIER) == "free"
    with pytest.raises(psycopg.OperationalError, match=r"no setting ziplake\.att"):
        shop.connect(options="-c ziplake.att=2025-02-01")


def test_information_schema(db):
    assert one(db, "SELECT pg_backend_pid()") == db.info.backend_pid
    columns = """SELECT column_name, data_type, numeric_scale, is_nullable FROM information_schema.columns
        WHERE table_schema = 'shop' AND table_name = 'users' ORDER BY ordinal_position"""
    expected = [("id", "bigint", 0, "NO"), ("tier", "text", None, "YES"), ("spent", "numeric", 2, "YES")]
    assert db.execute(columns).fetchall() == expected
    key = """SELECT column_name FROM information_schema.table_constraints c
        JOIN information_schema.key_column_usage k USING (constraint_schema, constraint_name)
        WHERE constraint_type = 'PRIMARY KEY' AND c.table_name = 'notes' ORDER BY ordinal_position"""
    assert db.execute(key).fetchall() == [("line",), ("author",)]
    assert one(db, "SELECT i.indkey[0] FROM pg_index i WHERE indrelid = 'crm.notes'::regclass") == 3
    assert one(db, "SELECT 'in ' || oid::regclass FROM pg_class WHERE relname = 'notes'") == "in notes"
    assert one(db, "SELECT (SELECT count(*) FROM pg_catalog.pg_trigger)") == 0
    assert one(db, "WITH pg_enum AS (SELECT 1 AS n) SELECT (SELECT n FROM pg_enum)") == 1


@pytest.fixture(params=["psycopg", "psycopg2"])
def engine(request, shop):
    engine = sa.create_engine(f"postgresql+{request.param}://analyst:{READER}@127.0.0.1:{shop.port}/ziplake")
    yield engine
    engine.dispose()


def test_sqlalchemy_reflects(engine):
    inspector = sa.inspect(engine)
    assert {"crm", "shop"} <= set(inspector.get_schema_names())
    assert sorted(inspector.get_table_names("crm")) == ["notes", "notes__history"]
    assert sorted(inspector.get_view_names("crm")) == ["notes__changes", "notes__rejects"]
    assert inspector.has_table("users", "shop") and not inspector.has_table("users", "crm")
    assert inspector.get_pk_constraint("notes", "crm")["constrained_columns"] == ["line", "author"]
    assert inspector.get_foreign_keys("notes", "crm") == inspector.get_indexes("notes", "crm") == []
    assert inspector.get_enums() == inspector.get_domains() == inspector.get_sequence_names() == []
    things = sa.Table("things", sa.MetaData(), schema="shop", autoload_with=engine)
    assert (things.c.price.type.precision, things.c.instant.type.timezone) == (38, True)
    with engine.connect() as connection:
        assert connection.execute(things.select().where(things.c.id == 1)).one()._asdict() == VALUES


def test_pandas_reads(engine):
    query = sa.text("SELECT tier, count(*) AS n FROM shop.users__history WHERE id < :most GROUP BY 1 ORDER BY 1")
    assert pd.read_sql(query, engine, params={"most": 9}).to_dict("list") == {"tier": ["free", "gold"], "n": [2, 1]}
    users = pd.read_sql_table("users", engine, schema="shop", index_col="id")
    assert users.tier.to_dict() == {1: "gold", 2: "free"}
    assert len(pd.read_sql_table("users__history", engine)) == 3

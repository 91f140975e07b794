"""The SQL port's login, TLS, cancels, limits and shutdown, with libpq as the client."""

import select
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
import requests
from psycopg import errors

from driver import PATIENCE, wait_until
from servers.loopback import certify
from sql_server import ENDLESS, READER, WRITER, create_users, ingest, serving

TIER = "SELECT tier FROM shop.users WHERE id = 1"


@pytest.fixture
def lake(ziplake):
    create_users(ziplake)
    return ziplake


def test_either_token_is_a_password_and_neither_is_logged(lake):
    with serving(lake) as server:
        for password in (READER, WRITER):
            with server.connect(password=password, require_auth="scram-sha-256") as db:
                assert db.execute(TIER).fetchall() == [("gold",)]
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            server.connect(password="wrong-secret")
        with server.connect() as db, pytest.raises(errors.DataError, match="literal-secret"):
            db.execute("SELECT 'literal-secret'::int")
        assert server.metric('sql_queries_total{protocol="postgres",outcome="invalid"}') == 1
    assert "secret" not in server.log.read_text()


def test_without_tokens_only_loopback(lake):
    assert "not a loopback address" in lake.refused("serve", "--listen", "127.0.0.1:0", "--sql-listen", "0.0.0.0:0")
    with serving(lake, tokens={}) as server, server.connect(password=None) as db:
        assert db.execute(TIER).fetchall() == [("gold",)]


def test_tls_on_both_ports_and_nothing_plain(lake):
    ca = certify(lake.folder)
    with serving(lake, "--tls-cert", lake.folder / "server.pem", "--tls-key", lake.folder / "server.key") as server:
        for options in [{"channel_binding": "require"}, {"channel_binding": "disable"}, {"sslnegotiation": "direct"}]:
            with server.connect(sslmode="verify-full", sslrootcert=str(ca), **options) as db:
                assert db.execute(TIER).fetchall() == [("gold",)]
        with pytest.raises(psycopg.OperationalError, match="only TLS"):
            server.connect(sslmode="disable")
        assert server.http.post(f"{server.url}/api/v1/sql", TIER, verify=str(ca)).json() == [{"tier": "gold"}]
        plain = requests.get(f"{server.url.replace('https', 'http')}/healthz", timeout=PATIENCE)
        assert plain.status_code == 400 and "https://" in plain.text


@pytest.mark.parametrize("version", ["3.0", "3.2"])
def test_a_cancel_ends_the_query_and_keeps_the_connection(lake, version):
    with ThreadPoolExecutor() as pool, serving(lake, "--max-sql-connections", "1") as server:
        db = server.connect(max_protocol_version=version)
        with pytest.raises(psycopg.OperationalError, match="--max-sql-connections"):
            server.connect()
        running = pool.submit(db.execute, ENDLESS)
        server.await_queries(1)
        with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as guess:
            guess.sendall(struct.pack("!iiii", 16, 80877102, db.info.backend_pid, 0))
            assert guess.recv(1) == b""
        assert server.metric("sql_active_queries") == 1
        db.cancel_safe()
        assert isinstance(running.exception(PATIENCE), errors.QueryCanceled)
        db.cancel_safe()
        assert db.execute(TIER).fetchall() == [("gold",)]
        db.close()


def test_lookups_and_pushes_go_on_while_queries_fill_every_place(lake):
    count = "SELECT count(*) FROM shop.users"
    with serving(lake, "--max-queries", "1") as server, server.connect() as db:
        with ExitStack() as heavy:
            # One runs, eight wait, and one is refused.
            for _ in range(10):
                connection = server.connect()
                heavy.callback(connection.close)
                connection.pgconn.send_query(ENDLESS.encode())
            wait_until(lambda: server.metric('sql_queries_total{protocol="postgres",outcome="busy"}') == 1)
            with pytest.raises(errors.TooManyConnections):
                db.execute(count)
            assert server.http.post(f"{server.url}/api/v1/sql", count).status_code == 429
            users = f"{server.url}/api/v1/tables/shop.users"
            assert server.http.post(f"{users}/events?at=2025-04-01", '{"id": 1, "tier": "lead"}').ok
            assert server.http.get(f"{users}/row?key=1").json()["tier"] == "lead"
            assert db.execute(TIER).fetchall() == [("lead",)]
        # Their clients have gone.
        wait_until(lambda: server.http.post(f"{server.url}/api/v1/sql", count).ok)
        wait_until(lambda: server.metric("sql_connections") == 1)


def test_limits_of_time_and_statements(lake):
    with serving(lake, "--sql-timeout", "200ms") as server, server.connect(prepare_threshold=None) as db:
        db.execute("SET statement_timeout = '1h'")
        with pytest.raises(errors.QueryCanceled, match="200ms"):
            db.execute(ENDLESS)
        with pytest.raises(errors.StatementTooComplex):
            db.execute("SELECT 1" + " " * 2**20)
        codes = [db.pgconn.prepare(b"s%d" % number, b"COMMIT").error_field(ord("C")) for number in range(1001)]
        assert codes == [None] * 1000 + [b"54000"]
        db.execute("DEALLOCATE ALL")
        assert db.pgconn.prepare(b"s0", b"COMMIT").error_field(ord("C")) is None


def test_repeatable_reads_keep_a_tables_state(lake):
    with serving(lake) as server, server.connect() as db:
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        assert db.execute(TIER).fetchall() == [("gold",)]
        ingest(lake, "shop.users", '{"id": 1, "tier": "lead"}', "2025-04-01")
        assert db.execute(TIER).fetchall() == [("gold",)]
        db.execute("COMMIT")
        assert db.execute(TIER).fetchall() == [("lead",)]


def test_listings_follow_the_tables_and_outlast_a_damaged_one(lake):
    for table in ["crm.users", "crm.broken"]:
        lake("create", table, "--key", "id", "--columns", "id bigint, tier string")
    damaged = [path for path in lake.warehouse.rglob("*.metadata.json") if "broken" in str(path)]
    assert damaged
    for path in damaged:
        path.write_text("{")
    with serving(lake) as server, server.connect() as db:
        listed = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'crm'"
        assert ("broken",) in db.execute(listed).fetchall()
        columns = (
            "SELECT column_name FROM information_schema.columns WHERE (table_schema, table_name) = ('crm', 'users')"
        )
        assert db.execute(columns).fetchall() == [("id",), ("tier",)]
        ingest(lake, "crm.users", '{"id": 1, "tier": "lead", "city": "Oslo"}', "2025-04-01")
        assert db.execute(columns).fetchall() == [("id",), ("tier",), ("city",)]
        for path, tier in [("shop, crm", "gold"), ("public, crm, shop", "lead")]:
            db.execute(f"SET search_path = {path}")
            assert db.execute("SELECT tier FROM users WHERE id = 1").fetchall() == [(tier,)]
            assert db.execute(
                "SELECT count(*) FROM pg_class WHERE relname = 'users' AND pg_table_is_visible(oid)"
            ).fetchone() == (1,)


def test_a_shutdown_lets_a_query_finish_and_tells_idle_clients(lake):
    with serving(lake, "--timeout", "1h") as server, server.connect() as idle, server.connect() as busy:
        # More than the sockets' buffers hold, so it is under way until it is read.
        rows = busy.cursor().stream("SELECT value, repeat('x', 1000) FROM generate_series(1, 50000)")
        next(rows)
        server.process.terminate()
        assert select.select([idle], [], [], PATIENCE)[0]
        with pytest.raises(psycopg.OperationalError, match="shutting down"):
            idle.execute(TIER)
        assert server.process.poll() is None
        assert sum(1 for _ in rows) == 49999
        assert server.process.wait(PATIENCE) == 0

"""A database on a PostgreSQL server, whose owner is no superuser, with a ziplake that syncs it."""

import subprocess
import uuid
from contextlib import closing

import psycopg2
import psycopg2.extras
import pytest

from servers.postgres import VERSIONS, Database, running
from syncing import Synced, in_order

OWNER_PASSWORD = "owner-secret-for-tests"
USERS = "CREATE TABLE users (id int PRIMARY KEY, name text, balance numeric(12,2))"
# Too long and too random to be kept within its row.
LARGE = "(SELECT string_agg(md5(n::text || random()), '') FROM generate_series(1, 400) n)"


class Shop(Synced):
    def __init__(self, server, ziplake, creation=""):
        super().__init__(ziplake)
        self.server, self.database = server, f"shop_{uuid.uuid4().hex[:12]}"
        Database(server, "postgres").sql(f"""
            CREATE ROLE {self.database} LOGIN REPLICATION PASSWORD '{OWNER_PASSWORD}';
            CREATE DATABASE {self.database} OWNER {self.database} {creation};
        """)
        ziplake.environment["PGPASSWORD"] = OWNER_PASSWORD
        # The server that ziplake is pointed at.
        self.followed = server

    @property
    def url(self):
        return f"postgres://{self.database}@127.0.0.1:{self.followed.port}/{self.database}"

    def connect(self):
        name = self.database
        address = {"host": "127.0.0.1", "port": self.server.port, "user": name, "password": OWNER_PASSWORD}
        connection = psycopg2.connect(dbname=name, cursor_factory=psycopg2.extras.RealDictCursor, **address)
        connection.autocommit = True
        return closing(connection)

    def sql(self, *statements):
        """Runs the statements in one session, and gives the rows of the last."""
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return [dict(row) for row in cursor.fetchall()] if cursor.description else []

    def as_superuser(self, script):
        return Database(self.server, self.database).sql(script)

    def source_rows(self, table):
        return in_order(self.sql(f"SELECT * FROM {table.removeprefix('shop_')}"))

    def slots(self):
        return self.sql("SELECT * FROM pg_replication_slots WHERE database = current_database()")

    def published(self):
        return sorted(row["tablename"] for row in self.sql("SELECT tablename FROM pg_publication_tables"))

    def pgbench(self, *options):
        command = [self.server.programs / "pgbench", *map(str, options), self.url]
        return subprocess.Popen(command, env=self.ziplake.environment, stdout=subprocess.DEVNULL)

    def config(self, rules="", settings="", tables=""):
        """The path of a file for `--config`."""
        path = self.ziplake.folder / "sources.toml"
        path.write_text(f"""
            [sources.shop]
            table = "shop.*"
            {rules}
            [sources.shop.postgres]
            host = "127.0.0.1"
            port = {self.followed.port}
            user = "{self.database}"
            password = {{ env = "PGPASSWORD" }}
            database = "{self.database}"
            {settings}
            {tables}
        """)
        return path


@pytest.fixture(scope="module", params=VERSIONS)
def server(request):
    with running(VERSIONS[request.param]) as started:
        yield started


@pytest.fixture
def shop(server, ziplake):
    return Shop(server, ziplake)

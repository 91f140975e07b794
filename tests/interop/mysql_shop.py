"""A database on a MySQL server, with a ziplake that follows it."""

import json
from collections import namedtuple
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import requests

from driver import wait_until
from servers.mysql import PASSWORD, USER
from syncing import in_order

Copy = namedtuple("Copy", "table moment rows")


class Shop:
    def __init__(self, server, ziplake):
        self.server, self.ziplake, self.copies = server, ziplake, []
        self.temporary = ziplake.folder / "temporary"
        self.temporary.mkdir()
        on_tables = "SELECT" if server.is_mariadb else "SELECT, LOCK TABLES"
        server.sql(
            "DROP DATABASE IF EXISTS shop",
            "CREATE DATABASE shop",
            f"DROP USER IF EXISTS {USER}",
            f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}'",
            f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {USER}",
            f"GRANT {on_tables} ON shop.* TO {USER}",
        )

    def sql(self, *statements):
        return self.server.sql(*statements, database="shop")

    @contextmanager
    def following(
        self,
        extra="",
        table="shop.*",
        name="shop",
        password=PASSWORD,
        rules="",
        options=("--no-worker",),
        host="127.0.0.1",
    ):
        """Until the block ends, when ziplake is killed."""
        config = self.ziplake.folder / "sources.toml"
        config.write_text(f"""
            [sources.{name}]
            table = "{table}"
            {rules}
            [sources.{name}.mysql]
            host = "{host}"
            port = {self.server.port}
            user = "{USER}"
            password = {{ env = "MYSQL_PASSWORD" }}
            database = "shop"
            heartbeat = "1s"
            {extra}
        """)
        environment = {"MYSQL_PASSWORD": password, "TMPDIR": str(self.temporary)}
        with self.ziplake.serving("--config", config, *options, **environment) as self.url:
            yield

    def status(self):
        return requests.get(f"{self.url}/api/v1/sources", timeout=60).json()[0]

    def is_spooling(self):
        # A file can be closed between the listing and the look at it.
        with suppress(FileNotFoundError):
            return any(
                link.readlink().parent == self.temporary for link in Path(f"/proc/{self.ziplake.pid}/fd").iterdir()
            )

    def fails_with(self, *phrases):
        wait_until(lambda: all(phrase in (self.status()["cause"] or "") for phrase in phrases))

    def catch_up(self, *tables):
        """Waits until a heartbeat says that these tables have all that has happened."""
        now = self.server.now().replace(tzinfo=UTC).timestamp()
        for table in tables:
            wait_until(lambda table=table: self.heartbeat(table) > now * 1e6)

    def heartbeat(self, table):
        assert self.status()["failures"] < 8, self.status()["cause"]
        log = requests.get(f"{self.url}/iceberg/v1/namespaces/shop/tables/{table}__changes", timeout=60)
        return int(log.json()["metadata"]["properties"].get("ziplake.state.heartbeat", 0)) if log.ok else 0

    def progress(self):
        """What the source's checkpoint holds."""
        properties = self.ziplake.iceberg("shop.shop__source").properties
        (stored,) = [value for value in properties.values() if '"progress"' in value]
        return json.loads(stored)["progress"]

    def gtids(self):
        return self.progress()["position"]["position"]["gtids"]

    def truncates(self, *tables):
        """How often each has been read again, whole."""
        return [len(self.events(table, "truncate")) for table in tables]

    def copy(self, *tables):
        """Notes the tables as they are, and lets the second end, as MariaDB's binlog tells no finer."""
        moment = self.server.now().replace(microsecond=999_999, tzinfo=UTC)
        self.copies += [Copy(table, moment, self.source_rows(table)) for table in tables]
        wait_until(lambda: datetime.now(UTC) > moment)

    def rename_in_copies(self, table, old, new):
        """A column's history goes on under its new name."""
        for copy in self.copies:
            if copy.table == table:
                copy.rows[:] = in_order({new if name == old else name: row[name] for name in row} for row in copy.rows)

    def source_rows(self, table):
        return in_order(self.sql(f"SELECT * FROM `{table}`"))

    def rows(self, table, *options):
        rows = self.ziplake.rows("scan", f"shop.{table}", *options)
        return in_order({name: row[name] for name in row if not name.startswith("valid_")} for row in rows)

    def check(self, *tables):
        """The open rows equal the source's, and the rows as of each copy equal that."""
        for table in tables:
            self.ziplake("verify", f"shop.{table}")
            assert self.rows(table) == self.source_rows(table), table
        for number, (table, moment, rows) in enumerate(self.copies):
            assert self.rows(table, "--at", moment.isoformat()) == rows, f"copy {number}, of {table}"

    def events(self, table, op):
        log = self.ziplake.iceberg(f"shop.{table}__changes")
        return log.scan(f"_event_op = '{op}'").to_arrow().to_pylist()

    def tables(self):
        return sorted(table["table"] for table in self.ziplake.report("tables"))


def toml(**values):
    return "\n".join(f"{name.replace('_', '-')} = {json.dumps(value)}" for name, value in values.items())

"""MariaDB and MySQL on loopback, with the binlog that ziplake needs."""

import getpass
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pymysql
import pytest

from driver import wait_until
from servers.loopback import certify, free_port

PROGRAMS = {"mariadb": Path("/usr/sbin/mariadbd"), "mysql": Path(__file__).parents[3] / "target/mysql/bin/mysqld"}
USER = "ziplake"
PASSWORD = "binlog-secret-for-tests"


class MySQL:
    def __init__(self, flavour, folder, **options):
        self.flavour, self.folder, self.is_mariadb = flavour, folder, flavour == "mariadb"
        self.port, self.ca = free_port(), certify(folder)
        self.options = {name.replace("_", "-"): value for name, value in options.items()}
        self.basics = ["--no-defaults", f"--datadir={folder}/data"]

    def install(self):
        if self.is_mariadb:
            # Without --user, with which it would change the owner of files of the system's own installation.
            command = ["mariadb-install-db", *self.basics, "--auth-root-authentication-method=normal", "--skip-test-db"]
        else:
            command = [PROGRAMS["mysql"], *self.basics, f"--user={getpass.getuser()}", "--initialize-insecure"]
        subprocess.run(command, check=True, capture_output=True)

    def start(self):
        options = {
            "user": getpass.getuser(),
            "bind-address": "127.0.0.1",
            "port": self.port,
            "socket": "s.sock",
            "server-id": 1,
            "log-bin": "binlog",
            "binlog-format": "ROW",
            "binlog-row-metadata": "FULL",
            "character-set-server": "utf8mb4",
            "default-time-zone": "+05:45",
            "max-allowed-packet": "64M",
            "ssl-cert": self.folder / "server.pem",
            "ssl-key": self.folder / "server.key",
            "innodb-flush-log-at-trx-commit": 2,
            "sync-binlog": 0,
            "performance-schema": "OFF",
            "loose-mysqlx": "OFF",
            "log-slave-updates": "ON",
        }
        if not self.is_mariadb:
            options |= {"gtid-mode": "ON", "enforce-gtid-consistency": "ON"}
        options = {name: value for name, value in (options | self.options).items() if value is not None}
        command = [PROGRAMS[self.flavour], *self.basics, *(f"--{name}={value}" for name, value in options.items())]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(self.answers)

    def answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
        with suppress(pymysql.OperationalError):
            return self.sql("SELECT 1")

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def connect(self, database=None):
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user="root",
            database=database,
            autocommit=True,
            ssl_disabled=True,
            init_command="SET time_zone = '+00:00'",
            cursorclass=pymysql.cursors.DictCursor,
        )

    def sql(self, *statements, database=None):
        """Runs the statements in one session, and gives the rows of the last."""
        with self.connect(database) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall())

    def replicate(self, primary):
        if self.is_mariadb:
            link = (
                "MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {}, MASTER_USER = 'root',"
                " MASTER_USE_GTID = slave_pos"
            )
        else:
            link = (
                "REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {}, SOURCE_USER = 'root',"
                " SOURCE_AUTO_POSITION = 1"
            )
        self.sql(f"CHANGE {link.format(primary.port)}", "START REPLICA")

    def await_all_of(self, primary):
        gtids, wait = ("gtid_binlog_pos", "MASTER_GTID_WAIT")
        if not self.is_mariadb:
            gtids, wait = ("gtid_executed", "WAIT_FOR_EXECUTED_GTID_SET")
        (row,) = primary.sql(f"SELECT @@global.{gtids} AS gtids")
        assert self.sql(f"SELECT {wait}('{row['gtids']}', 120) AS late") == [{"late": 0}]

    def now(self):
        return self.sql("SELECT NOW(6) AS now")[0]["now"]

    @contextmanager
    def restarted(self, **options):
        """With other options, for a while. None leaves one out."""
        before = self.options
        try:
            self.restart(before | {name.replace("_", "-"): value for name, value in options.items()})
            yield
        finally:
            self.restart(before)

    def restart(self, options):
        self.stop()
        self.options = options
        self.start()

    @contextmanager
    def setting(self, **values):
        """Global variables, for a while."""
        before = {name: self.sql(f"SELECT @@global.{name} AS value")[0]["value"] for name in values}
        self.sql(*(f"SET GLOBAL {name} = {value!r}" for name, value in values.items()))
        try:
            yield
        finally:
            self.sql(*(f"SET GLOBAL {name} = {value!r}" for name, value in before.items()))


@contextmanager
def running(flavour, folder, **options):
    if not PROGRAMS[flavour].exists():
        pytest.skip(f"{flavour} is not installed; .ci/run installs it")
    server = MySQL(flavour, folder, **options)
    server.install()
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="module", params=PROGRAMS)
def mysql(request, tmp_path_factory):
    with running(request.param, tmp_path_factory.mktemp(request.param)) as server:
        yield server

"""A PostgreSQL of the benchmark's own, on loopback. It has no TLS, so that no side pays for that."""

import os
import pwd
import re
import secrets
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from measure import require

DEBIAN = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/lib/postgresql/bin"))
PROGRAMS = Path(os.environ.get("POSTGRES_PROGRAMS", DEBIAN))
HOST, USER, DATABASE = "127.0.0.1", "bench", "postgres"
SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "ssl": "off",
    "wal_level": "logical",
    "shared_buffers": "1GB",
    # The source shares the disk and the cores, so it does nothing there that it is not asked for.
    "fsync": "off",
    "autovacuum": "off",
    "max_wal_size": "8GB",
    "checkpoint_timeout": "1h",
}


@dataclass(frozen=True)
class Postgres:
    port: int
    password: str

    @property
    def url(self) -> str:
        return f"postgres://{USER}:{self.password}@{HOST}:{self.port}/{DATABASE}?sslmode=disable"

    @property
    def psql(self) -> list[str]:
        return [str(PROGRAMS / "psql"), "-XAt", "-v", "ON_ERROR_STOP=1", self.url]

    @property
    def title(self) -> str:
        return f"PostgreSQL {self.value('SHOW server_version').split()[0]} on loopback, without TLS"

    def sql(self, script: str) -> list[list[str]]:
        result = subprocess.run([*self.psql, "--quiet"], input=script, capture_output=True, text=True)
        require(result.returncode == 0, f"psql failed: {result.stderr}")
        return [line.split("|") for line in result.stdout.splitlines()]

    def value(self, query: str) -> str:
        [[value]] = self.sql(query)
        return value

    def pgbench(self, script: str, rate: int, seconds: int) -> float:
        """Runs `rate * seconds` transactions on one connection, at random moments, and gives the rate that it kept."""
        load = [f"--rate={rate}", f"--transactions={rate * seconds}", "--random-seed=2025"]
        command = [str(PROGRAMS / "pgbench"), "--no-vacuum", "--file=-", *load, self.url]
        result = subprocess.run(command, input=script, capture_output=True, text=True)
        require(result.returncode == 0, f"pgbench failed: {result.stderr}")
        kept = float(re.findall(r"^tps = (\S+)", result.stdout, re.M)[0])
        require(kept > 0.9 * rate, f"the source managed only {kept:.0f} of {rate} transactions a second")
        return kept


def free_port() -> int:
    with socket.create_server((HOST, 0)) as free:
        return int(free.getsockname()[1])


@contextmanager
def running() -> Iterator[Postgres]:
    require((PROGRAMS / "initdb").exists(), "this needs Debian's postgresql, or a folder in $POSTGRES_PROGRAMS")
    server = Postgres(free_port(), secrets.token_hex(16))
    # Not under target/, which the server's own account may be unable to enter.
    with TemporaryDirectory(prefix="ziplake-bench-") as name:
        folder, account = Path(name), dict[str, Any]()
        # PostgreSQL does not run as root.
        if os.geteuid() == 0:
            account = {"user": "postgres", "group": pwd.getpwnam("postgres").pw_gid, "extra_groups": []}
            shutil.chown(folder, "postgres")

        def control(program: str, *words: str) -> None:
            command = [str(PROGRAMS / program), "-D", "data", *words]
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True, **account)
            require(result.returncode == 0, f"{program} failed: {result.stdout}{result.stderr}")

        (folder / "password").write_text(server.password)
        control("initdb", "-U", USER, "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-locale", "-N")
        with (folder / "data/postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in {**SETTINGS, "port": server.port}.items())
        control("pg_ctl", "start", "--wait", "--log=log")
        try:
            yield server
        finally:
            control("pg_ctl", "stop", "--wait", "--mode=immediate")

"""PostgreSQL on loopback, with TLS and logical decoding. Import `postgres` and `database` into a test module."""

import os
import pwd
import shutil
import stat
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

from servers.loopback import certify, free_port

USER = "ziplake"
# With characters that a URL must escape.
PASSWORD = "pg/secret#for@tests"
PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=Path("/absent/initdb")).parent
# Debian's, and the newest from conda-forge. POSTGRES_PROGRAMS adds the folder of any other.
VERSIONS = {"debian": PROGRAMS, "newest": Path(__file__).parents[3] / "target/postgresql/bin"}
if "POSTGRES_PROGRAMS" in os.environ:
    VERSIONS["other"] = Path(os.environ["POSTGRES_PROGRAMS"])


class Postgres:
    def __init__(self, folder, programs=PROGRAMS, primary=None):
        """With a `primary`, it is that server's standby."""
        self.folder, self.programs, self.port = folder, programs, free_port()
        self.ca = certify(folder)
        (folder / "password").write_text(PASSWORD)
        (folder / "server.key").chmod(0o600)
        # PostgreSQL does not run as root.
        self.owner = {}
        if os.geteuid() == 0:
            account = pwd.getpwnam("postgres")
            self.owner = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            for path in [folder, *folder.iterdir()]:
                os.chown(path, account.pw_uid, account.pw_gid)
        if primary:
            url = Database(primary, "postgres").url
            self.run("pg_basebackup", "-d", url, "-R", "-N", "-c", "fast", "-C", "-S", f"standby_{self.port}")
        else:
            options = ["--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
            self.run("initdb", "-U", USER, *options)
        self.version = int((folder / "data/PG_VERSION").read_text())
        self.configure(
            listen_addresses="127.0.0.1",
            port=self.port,
            unix_socket_directories="",
            wal_level="logical",
            fsync="off",
            ssl="on",
            ssl_cert_file=folder / "server.pem",
            ssl_key_file=folder / "server.key",
            max_replication_slots=50,
        )

    def configure(self, **settings):
        """For its next start."""
        with (self.folder / "data/postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def run(self, program, *words):
        command = [self.programs / program, "-D", "data", *words]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self.owner)
        assert result.returncode == 0, result.stdout + result.stderr

    def start(self):
        self.run("pg_ctl", "start", "--wait", "--timeout=300", "--log=log")

    def stop(self):
        """As in a crash."""
        self.run("pg_ctl", "stop", "--wait", "--timeout=300", "--mode=immediate")

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()


class Database:
    def __init__(self, server, name):
        self.server, self.name, self.port = server, name, server.port
        self.url = f"postgres://{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{server.port}/{name}"
        self.psql = [server.programs / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", self.url]

    def sql(self, script):
        """The lines of the result, with `|` between a row's values."""
        result = subprocess.run(self.psql, input=script, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    @contextmanager
    def holding(self, statement):
        """A transaction that has run the statement, and stays open."""
        with subprocess.Popen(self.psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as session:
            print(f"BEGIN; {statement}; SELECT 'held';", file=session.stdin, flush=True)
            assert "held\n" in session.stdout
            yield


@contextmanager
def running(programs=PROGRAMS, primary=None, **settings):
    if not programs.exists():
        pytest.skip(f"PostgreSQL is not in {programs}; .ci/run installs it")
    # Not in pytest's folder, which the server's own account cannot enter.
    with tempfile.TemporaryDirectory(prefix="ziplake-postgres-") as folder:
        server = Postgres(Path(folder), reachable(programs, Path(folder)), primary)
        server.configure(**settings)
        server.start()
        try:
            yield server
        finally:
            if (server.folder / "data/postmaster.pid").exists():
                server.stop()


def reachable(programs, folder):
    """The programs, or a copy of them where the server's own account cannot get at the checkout."""
    if os.geteuid() != 0 or all(parent.stat().st_mode & stat.S_IXOTH for parent in programs.resolve().parents):
        return programs
    return shutil.copytree(programs.parent, folder / "programs", symlinks=True) / "bin"


_running = []


@pytest.fixture(scope="session")
def postgres(request):
    """One server for the session, however many modules import this fixture."""
    if not _running:
        stack = ExitStack()
        request.addfinalizer(stack.close)
        _running.append(stack.enter_context(running()))
    return _running[0]


def new_database(server):
    name = f"lake_{uuid.uuid4().hex[:12]}"
    Database(server, "postgres").sql(f"CREATE DATABASE {name}")
    return Database(server, name)


@pytest.fixture
def database(postgres):
    """A new, empty database."""
    return new_database(postgres)

"""The binary under test, on a warehouse of its own."""

import json
import os
import subprocess
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import pyarrow as pa
import pyarrow.parquet as pq
import requests
from pyiceberg.catalog import load_catalog

from servers.loopback import free_port

BINARY = Path(os.environ.get("ZIPLAKE", Path(__file__).parents[2] / "target/debug/ziplake")).resolve()
PATIENCE = int(os.environ.get("ZIPLAKE_TEST_PATIENCE", 120))
USERS = "shop.users"
LOG = "shop.users__changes"


class Worker:
    def __init__(self, machine):
        self.machine, self.path, self.process = machine, machine.folder / f"{uuid.uuid4()}.log", None

    def start(self):
        environment = self.machine.environment | {"ZIPLAKE_LOG": "ziplake=debug"}
        with self.path.open("w") as log:
            self.process = subprocess.Popen([*self.machine.program, "worker"], env=environment, stderr=log)

    def log(self):
        assert self.process.poll() is None, self.path.read_text()
        return self.path.read_text()


class Ziplake:
    def __init__(self, folder):
        self.folder = folder
        self.warehouse = folder / "warehouse"
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("ZIPLAKE_")}
        self.environment["ZIPLAKE_WAREHOUSE"] = str(self.warehouse)
        self.program = [BINARY]

    def run(self, *words, stdin=None, **environment):
        command, environment = [*self.program, *map(str, words)], self.environment | environment
        return subprocess.run(command, env=environment, input=stdin, capture_output=True, timeout=600)

    def __call__(self, *words):
        result = self.run(*words)
        assert result.returncode == 0, f"ziplake {words}\n{result.stdout.decode()}{result.stderr.decode()}"
        return result.stdout

    def refused(self, *words, **environment):
        """All that a command which must fail prints, at the most talkative."""
        result = self.run(*words, **{"ZIPLAKE_LOG": "trace"} | environment)
        assert result.returncode == 1, result
        return (result.stdout + result.stderr).decode()

    def report(self, *words):
        return [json.loads(line) for line in self(*words, "-o", "json").splitlines()]

    def rows(self, *words):
        return pq.read_table(pa.BufferReader(self(*words, "-o", "parquet"))).to_pylist()

    def parquet(self, events):
        pq.write_table(events, self.folder / "events.parquet")
        return self.folder / "events.parquet"

    def ingest(self, events, *options):
        with NamedTemporaryFile(dir=self.folder, suffix=".parquet") as file:
            pq.write_table(events, file.name)
            self("ingest", USERS, file.name, "--key", "id", *options)

    def pending(self):
        return self.report("status", USERS)[0]["pending_events"]

    def catalog(self):
        return load_catalog("ziplake", type="sql", uri=f"sqlite:///{self.warehouse}/catalog.db")

    def iceberg(self, table=USERS):
        """The table as PyIceberg loads it from the SQLite catalog."""
        return self.catalog().load_table(table)

    @contextmanager
    def serving(self, *options, **environment):
        address = f"127.0.0.1:{free_port()}"

        def healthy():
            assert server.poll() is None, "the server stopped"
            with suppress(requests.ConnectionError):
                return requests.get(f"http://{address}/healthz", timeout=30).ok

        command = [*self.program, "serve", "--listen", address, *options]
        with subprocess.Popen(command, env=self.environment | environment) as server:
            self.pid = server.pid
            try:
                wait_until(healthy)
                yield f"http://{address}"
            finally:
                server.kill()

    @contextmanager
    def working(self, start=True):
        worker = Worker(self)
        if start:
            worker.start()
        try:
            yield worker
        finally:
            if worker.process:
                worker.process.kill()
                worker.process.wait()


def wait_until(condition):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up, f"waited {PATIENCE} s in vain"
        time.sleep(0.2)

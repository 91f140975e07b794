"""The binary as one of several machines: its refusals, and workers whose logs can be read. Import `ziplake` for it."""

import subprocess
import uuid
from contextlib import contextmanager

import pytest

from driver import BINARY, Ziplake


class Worker:
    def __init__(self, machine):
        self.machine, self.path, self.process = machine, machine.folder / f"{uuid.uuid4()}.log", None

    def start(self):
        environment = self.machine.environment | {"ZIPLAKE_LOG": "ziplake=debug"}
        with self.path.open("w") as log:
            self.process = subprocess.Popen([BINARY, "worker"], env=environment, stderr=log)

    def log(self):
        assert self.process.poll() is None, self.path.read_text()
        return self.path.read_text()


class Machine(Ziplake):
    def refused(self, *words, **environment):
        """All that a command which must fail prints, at the most talkative."""
        environment = self.environment | {"ZIPLAKE_LOG": "trace"} | environment
        result = subprocess.run([BINARY, *map(str, words)], env=environment, capture_output=True, timeout=600)
        assert result.returncode == 1, result
        return (result.stdout + result.stderr).decode()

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


@pytest.fixture
def ziplake(tmp_path):
    return Machine(tmp_path)

"""Debezium in a JVM of its own. It gets on only while it is polled, so a test decides where it pauses."""

import json
import queue
import signal
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from engines import LEAN_JVM, class_path, output_lines

# A connector that is not polled stops within so many messages: its queue of 8,192, and the batch that is out.
READ_AHEAD = 8192 + 2048
# Beyond its address, the connector is told only where it keeps its state, and which table has its signals.
PROPERTIES = {
    "name": "shop",
    "offset.storage": "org.apache.kafka.connect.storage.FileOffsetBackingStore",
    "offset.storage.file.filename": "offsets",
    "offset.flush.interval.ms": 0,
    "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
    "schema.history.internal.file.filename": "schemas",
}


@dataclass
class Message:
    """The key and the values are JSON as Kafka Connect writes it, or empty."""

    topic: str
    key: str
    value: str
    flattened: str
    # When a producer would have sent it, in milliseconds.
    timestamp: int

    @property
    def table(self):
        return self.topic.rpartition(".")[2]

    @cached_property
    def change(self):
        """None for a tombstone or a change of schema."""
        payload = json.loads(self.value)["payload"] if self.value else {}
        return payload if "op" in payload else None


class Connector:
    def __init__(self, process, log):
        self.process, self.log, self.lines = process, log, output_lines(process)
        # Whether the offsets of the next batches are stored. What is not, the connector sends again after a restart.
        self.commits, self.reply = True, None

    def poll(self):
        """The next batch."""
        if self.reply:
            print(self.reply, file=self.process.stdin, flush=True)
        self.reply, batch = "commit" if self.commits else "go on", []
        while (line := self._next_line()) != "\n":
            batch.append(Message(*line.removesuffix("\n").split("\t"), timestamp=time.time_ns() // 1_000_000))
        return batch

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def _next_line(self):
        try:
            line = self.lines.get(timeout=300)
        except queue.Empty:
            line = ""
        assert line, f"Debezium has stopped, or is silent:\n{self.log.read_text()[-4000:]}"
        return line


@contextmanager
def connector(database, folder):
    """Until the block ends, when it is killed."""
    properties, log = folder / "connector.properties", folder / "connector.log"
    properties.write_text("".join(f"{name}={value}\n" for name, value in (PROPERTIES | database.properties).items()))
    program = [Path(__file__).with_name("DebeziumPoll.java"), properties, database.flattened_fields]
    command = ["java", *LEAN_JVM, "-Xmx512m", "-cp", class_path("debezium"), *program]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with log.open("a") as errors, subprocess.Popen(command, stderr=errors, cwd=folder, **pipes) as process:
        try:
            yield Connector(process, log)
        finally:
            process.kill()

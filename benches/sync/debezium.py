"""Embedded Debezium as a peer, with its default tuning. It stores nothing, which favours it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from measure import ROOT, Run, execute, require

from .postgres import DATABASE, HOST, USER, Postgres
from .warehouse import PUBLICATION

JARS = ROOT / "target/jars/debezium"
PATIENCE = 900


@dataclass(frozen=True)
class Drained:
    process: Run
    # From its first batch to its last, and so without the start of the JVM and the connector.
    streaming_seconds: float


def lacks() -> str | None:
    if not shutil.which("java"):
        return "java is not on the path"
    if not any(JARS.glob("*.jar")):
        return "its jars are missing, which `mvn -f tests/interop/debezium/pom.xml validate` fetches"
    return None


def drain(source: Postgres, slot: str, ops: dict[str, int], folder: Path) -> Drained:
    """Reads a slot that holds just so many changes of each op."""
    properties = {
        "name": "bench",
        "topic.prefix": "bench",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": HOST,
        "database.port": source.port,
        "database.user": USER,
        "database.password": source.password,
        "database.dbname": DATABASE,
        "database.sslmode": "disable",
        "plugin.name": "pgoutput",
        "slot.name": slot,
        "publication.name": PUBLICATION,
        "publication.autocreate.mode": "disabled",
        "snapshot.mode": "no_data",
        "tombstones.on.delete": "false",
        "offset.storage": "org.apache.kafka.connect.storage.FileOffsetBackingStore",
        "offset.storage.file.filename": folder / "debezium.offsets",
    }
    file = folder / "debezium.properties"
    file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    program = [Path(__file__).with_name("DebeziumDrain.java"), file, sum(ops.values())]
    # It would wait for ever for a change that it has missed.
    run = execute(shutil.which("timeout"), "--foreground", PATIENCE, "java", "-cp", JARS / "*", *program)
    seconds, *lines = run.stdout.splitlines()
    counted = {op: int(count) for op, count in map(str.split, lines)}
    require(counted == ops, f"Debezium gave the changes {counted}, not {ops}")
    return Drained(run, float(seconds))

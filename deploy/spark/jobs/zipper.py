"""A zipper table's two Iceberg tables at one moment, as their metadata describes them."""

import json
from dataclasses import dataclass
from typing import Any

from pyspark.sql import SparkSession

FORMAT_VERSIONS = ("1", "2", "3")
# The field ids of ziplake's own columns. Format version 2 added the second range.
RESERVED_IDS = (range(7), range(999_001, 1_000_001))

Json = dict[str, Any]


class Refused(Exception):
    """The job has changed nothing, for this reason."""


def is_source_id(number: int) -> bool:
    return not any(number in reserved for reserved in RESERVED_IDS)


def quoted(*parts: str) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


@dataclass(frozen=True)
class Table:
    # As SQL spells it, in the session's catalog.
    name: str
    metadata: Json

    @staticmethod
    def load(spark: SparkSession, namespace: str, table: str) -> "Table":
        name = quoted(spark.catalog.currentCatalog(), namespace, table)
        if not spark.catalog.tableExists(name):
            raise Refused(f"there is no table {name}")
        spark.catalog.refreshTable(name)
        # Spark's SQL shows neither field ids nor the sequence numbers of snapshots.
        jvm: Any = spark._jvm
        loaded = jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, name)
        return Table(name, json.loads(jvm.org.apache.iceberg.TableMetadataParser.toJson(loaded.operations().current())))

    @property
    def properties(self) -> dict[str, str]:
        return dict(self.metadata.get("properties", {}))

    @property
    def snapshot(self) -> Json | None:
        current = self.metadata.get("current-snapshot-id")
        return next((each for each in self.metadata.get("snapshots", []) if each["snapshot-id"] == current), None)

    def fields(self, snapshot: Json | None = None) -> dict[int, Json]:
        """The columns by field id, now or when a snapshot was made."""
        wanted = snapshot["schema-id"] if snapshot else self.metadata["current-schema-id"]
        schema = next(each for each in self.metadata["schemas"] if each["schema-id"] == wanted)
        return {field["id"]: field for field in schema["fields"]}

    def source_fields(self) -> dict[int, Json]:
        return {number: field for number, field in self.fields().items() if is_source_id(number)}

    def listed(self, name: str) -> list[str]:
        """The names in a comma-separated property."""
        return [word.strip() for word in self.properties.get(name, "").split(",") if word.strip()]


@dataclass(frozen=True)
class Zipper:
    history: Table
    log: Table

    @staticmethod
    def load(spark: SparkSession, name: str) -> "Zipper":
        namespace, _, table = name.rpartition(".")
        # The history first: the log that is read after it then holds all that it has zipped.
        history, log = (Table.load(spark, namespace or "default", table + suffix) for suffix in ("", "__changes"))
        for side in (history, log):
            if (version := side.properties.get("ziplake.format-version")) not in FORMAT_VERSIONS:
                known = ", ".join(FORMAT_VERSIONS)
                raise Refused(f"{side.name} has the ziplake.format-version {version}, and this job knows only {known}")
        return Zipper(history, log)

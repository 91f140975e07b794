"""Compacts, with Iceberg's own procedures, each history that has the property ziplake.compaction.engine=spark."""

import argparse
import sys

from pyspark.sql import SparkSession

from zipper import Refused, Table, Zipper, quoted


def handed_over(spark: SparkSession) -> list[str]:
    names = []
    for (namespace,) in spark.sql("SHOW NAMESPACES").collect():
        tables = {row.tableName for row in spark.sql("SHOW TABLES IN IDENTIFIER(?)", [namespace]).collect()}
        for table in sorted(table for table in tables if f"{table}__changes" in tables):
            # Spark lists a namespace in quotes where it needs them.
            plain = namespace.strip("`")
            if Table.load(spark, plain, table).properties.get("ziplake.compaction.engine") == "spark":
                names.append(f"{plain}.{table}")
    return names


def compact(spark: SparkSession, name: str) -> str:
    """Returns what was done, in words."""
    history, system = Zipper.load(spark, name).history, quoted(spark.catalog.currentCatalog(), "system")
    order = [*history.listed("ziplake.key"), history.listed("ziplake.valid-columns")[0]]
    # A zip that deletes from a group's files meanwhile costs that group only, which the next run takes again.
    [rewrite] = spark.sql(
        f"""CALL {system}.rewrite_data_files(table => ?, strategy => 'sort', sort_order => ?, options => map(
            'partial-progress.enabled', 'true', 'delete-file-threshold', '5', 'remove-dangling-deletes', 'true'))""",
        [history.name, ", ".join(map(quoted, order))],
    ).collect()
    return f"Rewrote {rewrite.rewritten_data_files_count} files of {name} as {rewrite.added_data_files_count}."


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    spark = SparkSession.builder.appName("ziplake compact").getOrCreate()
    try:
        for name in handed_over(spark):
            print(compact(spark, name))
    except Refused as refusal:
        sys.exit(f"error: {refusal}")


if __name__ == "__main__":
    main()

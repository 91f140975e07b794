"""A history in SQL: what the peers run, and what every side's rows are checked against.

The queries read a view named `events`, and take its columns from a file of such events.
"""

from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from measure import require

END = "CAST('9999-12-31 00:00:00+00:00' AS TIMESTAMPTZ)"


def connect(database: Path | str = ":memory:") -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(database, config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def quoted(path: Path) -> str:
    return "'{}'".format(str(path).replace("'", "''"))


def parquet(*files: Path) -> str:
    return f"read_parquet([{', '.join(map(quoted, files))}], hive_partitioning = false)"


def source_columns(file: Path) -> list[str]:
    return [name for name in pq.read_schema(file).names if not name.startswith("_event_")]


def first_versions(file: Path) -> str:
    return f"SELECT {', '.join(source_columns(file))}, _event_time AS valid_from, {END} AS valid_to FROM events"


def new_versions(file: Path) -> str:
    """A key can change twice in a batch, so each version ends at the key's next event."""
    return f"""
        SELECT {", ".join(source_columns(file))}, valid_from, valid_to FROM (
            SELECT *, _event_time AS valid_from,
                coalesce(lead(_event_time) OVER (PARTITION BY id ORDER BY _event_time), {END}) AS valid_to
            FROM events
        ) WHERE _event_op = 'upsert'"""


def closings() -> str:
    return "SELECT id, min(_event_time) AS valid_to FROM events GROUP BY id"


def merge_source(file: Path) -> str:
    """Rows with `closes` end that key's open version; the others match nothing, and are inserted."""
    blanks = ", ".join(["NULL"] * len(source_columns(file)))
    return f"""
        SELECT NULL AS closes, * FROM ({new_versions(file)})
        UNION ALL SELECT id, id, {blanks}, valid_to FROM ({closings()})"""


def history_of(*files: Path) -> str:
    return f"WITH events AS (FROM {parquet(*files)}) {new_versions(files[0])}"


def as_of(history: Path, at: str) -> str:
    return f"FROM {parquet(history)} WHERE valid_from <= '{at}' AND valid_to > '{at}'"


def joined(facts: Path, history: Path) -> str:
    """Each order with its user's version at that time, or with nulls."""
    return f"""
        SELECT f.*, h.* EXCLUDE id FROM {parquet(facts)} f LEFT JOIN {parquet(history)} h
        ON f.user_id = h.id AND h.valid_from <= f.ordered_at AND f.ordered_at < h.valid_to"""


def fingerprint(query: str) -> tuple[int, int, list[str]]:
    """The count of a query's rows, a hash of them in any order, and their columns."""
    with connect() as db:
        columns = sorted(db.sql(query).columns)
        [(count, digest)] = db.sql(f"SELECT count(*), sum(hash({', '.join(columns)})) FROM ({query})").fetchall()
        return count, digest, columns


def require_rows(query: str, given: dict[str, list[Path]]) -> int:
    """Checks that each side's Parquet files hold just the rows of `query`, and gives their count."""
    expected = fingerprint(query)
    require(expected[0] > 0, f"there are no rows to compare in: {query}")
    for side, files in given.items():
        found = fingerprint(f"FROM {parquet(*files)}")
        require(found == expected, f"{side} gave other rows: {found}, not {expected}")
    return expected[0]

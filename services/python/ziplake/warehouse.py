"""A warehouse: the tables in a folder or a bucket, and their catalog."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

from ziplake import _join, _ziplake
from ziplake._join import PerTable
from ziplake._values import (
    Frame,
    Names,
    Path,
    Time,
    arrow_reader,
    arrow_table,
    key_parts,
    names,
    optional_text,
    parameter,
    paths,
    result,
    text,
)
from ziplake.errors import InputWarning, InvalidInputError
from ziplake.rows import Rows


def open(
    location: Path | None = None,
    *,
    catalog: str | None = None,
    create: bool = True,
    memory: int | None = None,
    cache_size: int | None = None,
    max_staleness: float = 0.01,
) -> "Warehouse":
    """Opens the warehouse in a folder, or at a URL such as `s3://bucket/folder`.

    Args:
        location: by default `ZIPLAKE_WAREHOUSE`, or else the folder `warehouse`.
        catalog: a `sqlite:`, `postgres:` or REST URL. By default `ZIPLAKE_CATALOG`, or else a file in the folder.
        create: whether to make the warehouse if there is none.
        memory: about the most bytes that one ingest, join or query may take besides its result; 1 GiB by default.
        cache_size: the most bytes of pages and indexes to keep; 512 MiB by default.
        max_staleness: for so many seconds, `get` may miss a commit that was not made through this object.
    """
    for name, size in ("memory", memory), ("cache_size", cache_size):
        if size is not None and not (isinstance(size, int) and 0 <= size < 2**64):
            raise InvalidInputError(f"`{name}` must be a number of bytes, not {size!r}")
    place = os.fspath(location or os.environ.get("ZIPLAKE_WAREHOUSE") or "warehouse")
    return Warehouse(
        {
            "location": place if "://" in place else os.path.abspath(os.path.expanduser(place)),  # noqa: PTH100, PTH111
            "catalog": catalog or os.environ.get("ZIPLAKE_CATALOG") or None,
            "create": create,
            "memory": memory,
            "cache_size": cache_size,
            "max_staleness": max_staleness,
        }
    )


class Warehouse:
    """The tables of a warehouse, from `ziplake.open`. Threads may share it, and it can be pickled for other processes.

    Every read includes the events that are not zipped yet. Its `known_at` gives the answer from only the events that
    ziplake had committed by that time.
    """

    def __init__(self, options: Mapping[str, object]) -> None:
        self._options = options
        self._native = _ziplake.Warehouse(options)

    @cached_property
    def _native(self) -> _ziplake.Warehouse:
        """A pickled warehouse opens on first use: a pool whose worker fails to unpickle a task waits for ever."""
        return _ziplake.Warehouse(self._options)

    def tables(self) -> list[str]:
        """The names of the tables, in order."""
        return self._native.tables()

    def status(self, table: str) -> dict[str, Any]:
        """A table's columns, rules, watermark and files, as `ziplake status TABLE -o json` gives them."""
        return dict(json.loads(self._native.status(table)))

    def ingest(
        self,
        table: str,
        data: Frame | Path | Sequence[Path],
        *,
        key: Names | None = None,
        at: Time | None = None,
        dump: bool = False,
        replace: tuple[Time, Time] | None = None,
        op_column: str | None = None,
        time_column: str | None = None,
        sequence_column: str | None = None,
        deleted_column: str | None = None,
        source_table: str | None = None,
        rename: Mapping[str, str] | None = None,
        on_error: Literal["fail", "quarantine"] = "fail",
        defer: bool = False,
        grain: Literal["exact", "day"] | None = None,
        timezone: str | None = None,
        rollover: Literal["none", "monthly"] | None = None,
        on_delete: Literal["close", "ignore", "flag"] | None = None,
        order: Literal["time", "position"] | None = None,
        untracked: Names | None = None,
        exclude_columns: Names | None = None,
        hash_columns: Names | None = None,
        valid_columns: tuple[str, str] | None = None,
        properties: Mapping[str, str | int] | None = None,
        format: str | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        columns: Sequence[str] | None = None,
        date_order: Literal["dmy", "mdy"] | None = None,
        decimal_comma: bool = False,
    ) -> list[dict[str, Any]]:
        """Takes the rows of a frame, or the events in files, into a table, which is created if need be.

        The options are those of `ziplake ingest`, and `properties` is its `--set`.

        Args:
            table: `namespace.table`; or `namespace.*`, which gives each source table in the files its own.
            data: a frame of pandas, Polars or PyArrow, a list of dicts, or the paths of files and folders.
            key: the columns that identify a row. A new table needs them.
            at: the time of the rows that carry none in `time_column` or `_event_time`.
            dump: whether the data is the whole table at `at`, so that the keys which it lacks have ended.

        Returns:
            A report for each table, as `ziplake ingest -o json` gives it. Its warnings are also raised as
            `InputWarning`.
        """
        options = {
            "key": names(key),
            "at": optional_text(at),
            "dump": dump,
            "replace": replace and f"{text(replace[0])}..{text(replace[1])}",
            "op_column": op_column,
            "time_column": time_column,
            "sequence_column": sequence_column,
            "deleted_column": deleted_column,
            "source_table": source_table,
            "rename": dict(rename or {}),
            "on_error": on_error,
            "defer": defer,
            "grain": grain,
            "timezone": timezone,
            "rollover": rollover,
            "on_delete": on_delete,
            "order": order,
            "untracked": names(untracked),
            "exclude_columns": names(exclude_columns),
            "hash_columns": names(hash_columns),
            "valid_columns": names(valid_columns),
            "properties": {name: text(value) for name, value in (properties or {}).items()},
            "format": format,
            "encoding": encoding,
            "delimiter": delimiter,
            "columns": names(columns),
            "date_order": date_order,
            "decimal_comma": decimal_comma,
        }
        files = paths(data)
        frame = None if files else arrow_reader(data)
        if frame is not None and not frame.schema.names and not dump and not replace:
            return []
        reports: list[dict[str, Any]] = json.loads(self._native.ingest(table, frame, files or [], options))
        for report in reports:
            for warning in report["warnings"]:
                warnings.warn(f"{report['table']}: {warning}", InputWarning, stacklevel=2)
        return reports

    def get(
        self, table: str, key: object, at: Time | None = None, *, known_at: Time | None = None
    ) -> dict[str, Any] | None:
        """The key's row at a time, or its current one; None if it had none. A key of several columns is a tuple."""
        return self._native.get(table, key_parts(key), optional_text(at), optional_text(known_at))

    def history(self, table: str, key: object, *, known_at: Time | None = None) -> Rows:
        """Every version of a key, oldest first."""
        return Rows(result(self._native.history(table, key_parts(key), optional_text(known_at))))

    def scan(
        self,
        table: str,
        at: Time | None = None,
        *,
        all: bool = False,
        where: str | None = None,
        select: Names | None = None,
        known_at: Time | None = None,
    ) -> Rows:
        """The table's rows at a time, or its current ones, in no particular order.

        Args:
            all: whether to give every version instead.
            where: a SQL condition, such as `tier = 'gold'`.
            select: only these columns.
        """
        if all and at is not None:
            raise InvalidInputError("give `at` or `all`, not both")
        return Rows(
            result(self._native.scan(table, (optional_text(at), all), where, names(select), optional_text(known_at)))
        )

    def diff(self, table: str, since: Time, until: Time | None = None, *, known_at: Time | None = None) -> Rows:
        """A row for each key that differs between two times, with `_change`: `insert`, `update` or `delete`."""
        return Rows(result(self._native.diff(table, text(since), optional_text(until), optional_text(known_at))))

    def sql(
        self,
        query: str,
        parameters: Sequence[object] = (),
        *,
        at: Time | None = None,
        known_at: Time | None = None,
    ) -> Rows:
        """Runs a query, in the dialect of `ziplake sql`.

        Args:
            parameters: the values of `$1`, `$2` and so on.
            at: the time at which to read the tables for which the query names none.
        """
        if isinstance(parameters, str | bytes | Mapping):
            raise TypeError("`parameters` must be a list of the values of $1, $2 and so on")
        values = [parameter(value) for value in parameters]
        return Rows(result(self._native.sql(query, values, optional_text(at), optional_text(known_at))))

    def join(
        self,
        labels: Frame | Path,
        tables: str | Sequence[str],
        *,
        time_column: str,
        on: PerTable = None,
        select: PerTable = None,
        known_at: Time | None = None,
    ) -> Rows:
        """Gives each label the columns of the versions that were valid at its own time, or nulls.

        The labels keep their order and their columns. A table's column whose name is taken gets the table's name before
        its own. `on` and `select` may each be a dict by the tables' names.

        Args:
            labels: a frame, or the path of a Parquet, CSV or JSON Lines file.
            tables: one table's name, or several.
            time_column: the labels' column that holds their time.
            on: the labels' columns that hold the key. By default those with the key's own names.
            select: the tables' columns to add. By default all but the key and `valid_to`, which would leak the future.
        """
        if isinstance(labels, str | os.PathLike):
            quoted = os.fspath(labels).replace("'", "''")
            labels = self.sql(f"SELECT * FROM '{quoted}'")
        frame = arrow_table(labels)
        return Rows(
            _join.join(self._native, frame, names(tables) or [], on, time_column, select, optional_text(known_at))
        )

    def __getstate__(self) -> dict[str, object]:
        return {"_options": self._options}

    def __repr__(self) -> str:
        return f"<ziplake.Warehouse at {self._options['location']}>"

    def _repr_html_(self) -> str:
        return Rows(arrow_table({"table": self.tables()}))._repr_html_()

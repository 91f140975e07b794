"""Python's values in the forms that the native part takes: text, lists of names, and Arrow streams."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time
from typing import Any, Protocol, TypeAlias
from uuid import UUID

from ziplake.errors import InvalidInputError


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Path: TypeAlias = str | os.PathLike[str]
#: A frame of pandas, Polars, PyArrow or DuckDB; or rows as dicts; or columns by their names.
Frame: TypeAlias = ArrowStream | Sequence[Mapping[str, Any]] | Mapping[str, Sequence[Any]]
#: Text such as "2025-03-01 08:00", a date, or a datetime. Without an offset, it is in the table's time zone.
Time: TypeAlias = str | date
#: One column's name, or several.
Names: TypeAlias = str | Sequence[str]


def text(value: object) -> str:
    """A key's part, a time or a parameter, spelled as on the command line."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    if value is None:
        raise InvalidInputError("a key cannot be None")
    return str(value)


def optional_text(value: object) -> str | None:
    return None if value is None else text(value)


def key_parts(key: object) -> list[str]:
    if type(key) is int:
        return [str(key)]
    return [text(part) for part in key] if isinstance(key, tuple | list) else [text(key)]


def parameter(value: object) -> Any:
    """An Arrow array of the one value. A time without a zone goes as text, to be read in its table's zone."""
    import pyarrow as pa

    is_instant = isinstance(value, datetime) and value.tzinfo is not None
    if isinstance(value, UUID | date) and not is_instant:
        value = text(value)
    try:
        return pa.array([value], pa.timestamp("us", "UTC") if is_instant else None)
    except (pa.ArrowException, OverflowError, ValueError) as error:
        raise InvalidInputError(f"a parameter cannot be {value!r}: {error}") from error


def names(given: Names | None) -> list[str] | None:
    if given is None:
        return None
    return [given] if isinstance(given, str) else list(given)


def paths(data: object) -> list[str] | None:
    """None unless the data is one or more paths."""
    several: Sequence[Any] = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(path, str | os.PathLike) for path in several):
        return [os.fspath(path) for path in several]
    return None


def _column(name: str, values: Any) -> Any:
    import pyarrow as pa

    # PyArrow would take text for a list of its characters.
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InvalidInputError(f"the column {name} is not a list of values; for a single row, write [{{...}}]")
    try:
        return pa.table({name: values}).column(0)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise InvalidInputError(f"column {name}: {error}. A missing value must be None") from error


def _as_arrow(frame: Any) -> Any:
    """A PyArrow table, or a reader if the frame gives its rows a batch at a time."""
    # Imported late throughout, so that the command starts without it.
    import pyarrow as pa

    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    try:
        if pandas and isinstance(frame, pandas.DataFrame):
            # An index that has no name only numbers the rows.
            named = [name for name in frame.index.names if name is not None and name not in frame.columns]
            return pa.Table.from_pandas(frame.reset_index(named) if named else frame, preserve_index=False)
        if polars and isinstance(frame, polars.LazyFrame):
            frame = frame.collect()
        if isinstance(frame, pa.Table):
            return frame
        if hasattr(frame, "__arrow_c_stream__"):
            return pa.RecordBatchReader.from_stream(frame)
        if isinstance(frame, Mapping):
            return pa.table({name: _column(name, values) for name, values in frame.items()})
        if isinstance(frame, Iterable):
            rows = list(frame)
            if all(isinstance(row, Mapping) for row in rows):
                # PyArrow alone would take only the columns of the first row.
                columns = dict.fromkeys(name for row in rows for name in row)
                return pa.table({name: _column(name, [row.get(name) for row in rows]) for name in columns})
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise InvalidInputError(f"the frame cannot be read: {error}") from error
    raise TypeError(f"expected a frame, a list of dicts, a dict of columns, or paths; not {type(frame).__name__}")


def arrow_reader(frame: Any) -> Any:
    import pyarrow as pa

    rows = _as_arrow(frame)
    return rows.to_reader() if isinstance(rows, pa.Table) else rows


def arrow_table(frame: Any) -> Any:
    import pyarrow as pa

    rows = _as_arrow(frame)
    try:
        return rows if isinstance(rows, pa.Table) else rows.read_all()
    except (pa.ArrowException, OSError) as error:
        raise InvalidInputError(f"the frame cannot be read: {error}") from error


def result(stream: ArrowStream) -> Any:
    """The engine's rows as a PyArrow table, with the types by which Python's libraries know them. Nothing is copied."""
    import pyarrow as pa

    def usual(column: Any) -> Any:
        # Iceberg calls the zone +00:00, which pandas would not merge with the UTC of other frames.
        if pa.types.is_timestamp(column.type) and column.type.tz == "+00:00":
            return column.cast(pa.timestamp(column.type.unit, "UTC"))
        return column.cast(pa.uuid()) if column.type == pa.binary(16) else column

    table = pa.table(stream)
    return pa.table([usual(column) for column in table.columns], names=table.column_names)

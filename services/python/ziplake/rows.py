"""The result of a read."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

SHOWN_ROWS = 20
SHOWN_CHARACTERS = 60


class Rows:
    """Rows in memory, as Arrow. Any library that reads Arrow's C stream takes them without a copy.

    Iterating gives a dict for each row.
    """

    def __init__(self, table: pyarrow.Table) -> None:
        self._table = table

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self._table.column_names)

    def to_arrow(self) -> pyarrow.Table:
        """The rows as a PyArrow table, without a copy."""
        return self._table

    def to_polars(self) -> polars.DataFrame:
        """The rows as a Polars frame."""
        import polars

        return polars.DataFrame(self._table)

    def to_pandas(self) -> pandas.DataFrame:
        """The rows as a pandas frame. Integers and booleans keep their type when they have nulls."""
        import pandas
        import pyarrow as pa

        frame = self._table.to_pandas()
        nullable = {pa.int32(): pandas.Int32Dtype(), pa.int64(): pandas.Int64Dtype(), pa.bool_(): pandas.BooleanDtype()}
        for name, column in zip(self.columns, self._table.columns, strict=True):
            if column.null_count and column.type in nullable:
                frame[name] = column.to_pandas(types_mapper=nullable.get)
        return frame

    def to_list(self) -> list[dict[str, Any]]:
        """The rows as dicts."""
        return list(self)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self._table.to_batches(max_chunksize=4096):
            yield from batch.to_pylist()

    def __repr__(self) -> str:
        lines = [[_cell(name) for name in self.columns], *self._shown()]
        widths = [max(len(cell) for cell in column) for column in zip(*lines, strict=True)]
        padded = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join([*padded, self._count()])

    def _repr_html_(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(line(cells, "td") for cells in self._shown())
        # The classes keep a notebook from typesetting what stands between two dollar signs.
        table = f'<table class="tex2jax_ignore mathjax_ignore"><thead>{line(self.columns, "th")}</thead>'
        return f"{table}<tbody>{body}</tbody></table><p>{self._count()}</p>"

    def _shown(self) -> list[list[str]]:
        columns = [[_cell(_value(cell)) for cell in column[:SHOWN_ROWS]] for column in self._table.columns]
        return [list(row) for row in zip(*columns, strict=True)]

    def _count(self) -> str:
        count = f"{len(self):,} row{'' if len(self) == 1 else 's'}"
        return f"(the first {SHOWN_ROWS} of {count})" if len(self) > SHOWN_ROWS else f"({count})"


def _value(cell: pyarrow.Scalar) -> object:
    try:
        return cell.as_py()
    except (OverflowError, ValueError):
        # Python has only the years 1 to 9999.
        return "…" if cell.type.num_fields else cell.cast("string")


def _cell(value: object) -> str:
    whole = "null" if value is None else str(value)
    cell = "".join(character if character.isprintable() else " " for character in whole[:SHOWN_CHARACTERS])
    return cell + "…" if len(whole) > SHOWN_CHARACTERS else cell

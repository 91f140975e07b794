"""The point-in-time join. The engine finds each label's versions; the labels' own columns never leave Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from ziplake import _ziplake
from ziplake._values import Names, names, result
from ziplake.errors import InvalidInputError

if TYPE_CHECKING:
    import pyarrow

#: The same for all tables, or each table's own by its name.
PerTable: TypeAlias = Names | Mapping[str, Names] | None


@dataclass
class Table:
    name: str
    columns: list[str]
    key: list[str]
    valid_to: str


def join(
    native: _ziplake.Warehouse,
    labels: pyarrow.Table,
    table_names: Sequence[str],
    on: PerTable,
    time_column: str,
    select: PerTable,
    known_at: str | None,
) -> pyarrow.Table:
    import pyarrow as pa

    tables = [Table(name, *native.columns(name)) for name in table_names]
    check_tables({"on": on, "select": select}, table_names)
    check_selected(select, tables)
    times = labels.column(label_column(labels, time_column))
    joined = labels
    for table in tables:
        key_names = key_columns(table, on)
        keys = [labels.column(label_column(labels, name)) for name in key_names]
        wanted = selected(table, select)
        if not wanted:
            continue
        facts = pa.table([*keys, times], names=[*(f"key {place}" for place in range(len(keys))), "time"])
        try:
            versions = result(native.versions_of_facts(table.name, facts.to_reader(), wanted, known_at))
        except InvalidInputError as error:
            asked = f"{table.name} on the labels' {', '.join(key_names)} at their {time_column}"
            raise InvalidInputError(f"cannot join {asked}: {error}") from None
        for name, column in zip(versions.column_names, versions.columns, strict=True):
            joined = joined.append_column(free_name(name, table, joined.column_names), column)
    return joined


def find(name: str, among: Sequence[str]) -> str | None:
    """Names compare without letter case, as everywhere in ziplake."""
    return name if name in among else next((other for other in among if other.lower() == name.lower()), None)


def check_tables(options: Mapping[str, PerTable], table_names: Sequence[str]) -> None:
    if not table_names:
        raise InvalidInputError("name at least one table to join")
    for option, given in options.items():
        for table in given if isinstance(given, Mapping) else []:
            if table not in table_names:
                raise InvalidInputError(f"`{option}` names {table}, which is not among the tables to join")


def check_selected(select: PerTable, tables: Sequence[Table]) -> None:
    """One list for several tables takes each column from those that have it."""
    for name in [] if isinstance(select, Mapping) else names(select) or []:
        if not any(find(name, table.columns) for table in tables):
            known = "; ".join(f"{table.name} has {', '.join(table.columns)}" for table in tables)
            raise InvalidInputError(f"`select` names {name!r}, which no table has: {known}")


def selected(table: Table, select: PerTable) -> list[str]:
    given = names(select.get(table.name) if isinstance(select, Mapping) else select)
    if given is None:
        # The end of a version lies in the label's future.
        return [name for name in table.columns if name not in table.key and name != table.valid_to]
    return given if isinstance(select, Mapping) else [name for name in given if find(name, table.columns)]


def key_columns(table: Table, on: PerTable) -> list[str]:
    given = names(on.get(table.name) if isinstance(on, Mapping) else on) or table.key
    if len(given) != len(table.key):
        raise InvalidInputError(
            f"`on` must name one of the labels' columns for each of the key of {table.name}: {', '.join(table.key)}"
        )
    # Columns that bear the key's own names are matched by them, in whatever order they are given.
    return table.key if all(find(name, given) for name in table.key) else given


def label_column(labels: pyarrow.Table, name: str) -> str:
    found = find(name, labels.column_names)
    if found is None:
        raise InvalidInputError(f"the labels have no column {name!r}; they have {', '.join(labels.column_names)}")
    if labels.column_names.count(found) > 1:
        raise InvalidInputError(f"the labels have several columns named {found!r}")
    return found


def free_name(name: str, table: Table, taken: Sequence[str]) -> str:
    while find(name, taken):
        name = f"{table.name.rpartition('.')[2]}_{name}"
    return name

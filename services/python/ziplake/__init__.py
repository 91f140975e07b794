"""Every version of every row, as plain Apache Iceberg tables.

>>> import ziplake
>>> lake = ziplake.open("warehouse")
>>> report = lake.ingest("shop.users", [{"id": 42, "tier": "gold"}], key="id", at="2025-03-01")
>>> lake.get("shop.users", 42, at="2025-03-02")["tier"]
'gold'
"""

from ziplake._ziplake import VERSION
from ziplake.errors import (
    ConflictError,
    CorruptError,
    Error,
    ForkError,
    InputWarning,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
)
from ziplake.rows import Rows
from ziplake.warehouse import Warehouse, open

__version__ = VERSION

__all__ = [
    "ConflictError",
    "CorruptError",
    "Error",
    "ForkError",
    "InputWarning",
    "InvalidInputError",
    "NotFoundError",
    "Rows",
    "UnavailableError",
    "Warehouse",
    "open",
]

"""The rules of a table, and the check that the backfill implements all that its properties ask for."""

import re
from dataclasses import dataclass

from zipper import Refused, Zipper

# Each with its default first.
CHOICES = {
    "ziplake.grain": ("exact", "day"),
    "ziplake.rollover": ("none", "monthly"),
    "ziplake.on-delete": ("close", "ignore", "flag"),
    "ziplake.order": ("time", "position"),
}
RULES = (*CHOICES, "ziplake.key", "ziplake.timezone", "ziplake.untracked", "ziplake.valid-columns")
RETENTION = ("ziplake.retain.", "ziplake.state.horizon", "ziplake.state.frozen", "ziplake.state.expired")
# The starts of the properties that have no bearing on the history's rows. Any other may be a newer ziplake's rule.
SETTINGS = tuple(
    f"ziplake.{start}"
    for start in (
        *("alias.", "compaction.", "expire.", "gc.", "index.", "state.", "zip."),
        *("dump.max-deleted", "format-version", "lateness", "open-codec", "skew", "sort", "watermark", "write-mode"),
        # These act on inputs: the log has no excluded column, and only the hashes of a hashed one.
        *("dropped-columns", "exclude-columns", "hash-columns"),
    )
)
# In microseconds.
UNITS = {"ms": 1000, "s": 1_000_000, "m": 60_000_000, "h": 3_600_000_000, "d": 86_400_000_000}


@dataclass(frozen=True)
class Rules:
    # Columns are known by their field ids, which outlive a rename.
    columns: list[int]
    key: list[int]
    untracked: list[int]
    timezone: str
    grain: str
    rollover: str
    on_delete: str
    order: str
    # In microseconds.
    skew: int

    @staticmethod
    def of(zipper: Zipper) -> "Rules":
        check(zipper)
        log = zipper.log
        ids = {field["name"]: number for number, field in log.source_fields().items()}
        grain, rollover, on_delete, order = (log.properties.get(name, known[0]) for name, known in CHOICES.items())
        return Rules(
            columns=list(ids.values()),
            key=[ids[name] for name in log.listed("ziplake.key")],
            untracked=[ids[name] for name in log.listed("ziplake.untracked")],
            timezone=log.properties.get("ziplake.timezone", "UTC"),
            grain=grain,
            rollover=rollover,
            on_delete=on_delete,
            order=order,
            skew=skew(log.properties.get("ziplake.skew", "1h")),
        )


def skew(text: str) -> int:
    spelled = re.fullmatch(rf"\s*(\d+)\s*({'|'.join(UNITS)})\s*", text)
    if spelled is None:
        raise Refused(f"this job does not read ziplake.skew={text}; write one number and one of {', '.join(UNITS)}")
    return int(spelled[1]) * UNITS[spelled[2]]


def check(zipper: Zipper) -> None:
    log, history = zipper.log, zipper.history
    for name, value in [*log.properties.items(), *history.properties.items()]:
        unknown = name.startswith("ziplake.") and name not in RULES and not name.startswith(SETTINGS)
        if unknown or name.startswith(RETENTION) or value not in CHOICES.get(name, [value]):
            raise Refused(f"this job does not implement {name}={value}")
    shared = (*RULES, "ziplake.state.generation")
    if log.source_fields() != history.source_fields() or any(log.listed(x) != history.listed(x) for x in shared):
        raise Refused(
            f"{log.name} has columns or rules that its history lacks; only `ziplake maintain` can bring them over"
        )

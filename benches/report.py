"""Printing figures as Markdown, and keeping them for the file of results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import quantiles


@dataclass(frozen=True)
class Target:
    what: str
    value: float
    least: float | None
    most: float | None

    @property
    def met(self) -> bool:
        return (self.least is None or self.value >= self.least) and (self.most is None or self.value <= self.most)

    @property
    def bound(self) -> str:
        return f"at most {self.most:g}" if self.most is not None else f"at least {self.least:g}"

    @property
    def verdict(self) -> str:
        return "met" if self.met else "MISSED"


@dataclass
class Figures:
    tables: list[list[list[str]]] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)


# What each benchmark has printed; the last is the one that is running.
printed: list[Figures] = []


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.2f} MB"


def gibibytes(count: float) -> str:
    return f"{count / 2**30:.2f} GiB"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms"


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} µs"
    return milliseconds(seconds) if seconds < 1 else f"{seconds:.2f} s"


def percentile(seconds: Sequence[float], rank: int) -> float:
    return quantiles(seconds, n=100, method="inclusive")[rank - 1]


def print_markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    cells = [header, ["---"] * len(header), *rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")
    print(flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    printed[-1].tables.append([list(header), *cells])
    print_markdown(header, cells)


def print_target(what: str, value: float, *, least: float | None = None, most: float | None = None) -> None:
    target = Target(what, value, least, most)
    printed[-1].targets.append(target)
    print(f"- {what}: {value:.2f} (target: {target.bound}; {target.verdict})", flush=True)

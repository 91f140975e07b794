"""5,000,000 facts joined to their versions, to a Parquet file, beside DuckDB's ASOF JOIN.

ziplake keeps the facts' order, and DuckDB is not asked to.
"""

from pathlib import Path

import pyarrow.parquet as pq

from dataset import standard
from measure import Options
from scan import race
from sql import joined, parquet


def join_words(facts: Path) -> list[object]:
    return ["join", facts, "--on", "user_id", "--time-column", "ordered_at"]


def run(options: Options) -> None:
    data = standard(options)
    facts, history = data.facts(options.scaled(5_000_000, 2_000)), data.history()
    # ASOF finds the latest version that had begun, which a delete may have ended.
    values = ", ".join(
        f"if(ordered_at < h.valid_to, h.{name}, NULL) AS {name}" for name in pq.read_schema(history).names[1:]
    )
    query = f"""
        SELECT f.*, {values} FROM {parquet(facts)} f
        ASOF LEFT JOIN {parquet(history)} h ON f.user_id = h.id AND f.ordered_at >= h.valid_from"""
    race("A join", options, join_words(facts), query, expected=joined(facts, history), repeats=3)

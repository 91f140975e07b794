"""The manual's five questions in SQL, beside DuckDB over the same rows in Parquet.

A whole ziplake process and a warm DuckDB take turns at writing the same answer to a Parquet file. Where DuckDB has
several ways to ask, its fastest counts.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from dataset import standard
from measure import BINARY, TABLE, Options, Run, execute, timed
from report import duration, gibibytes, print_table, print_target
from sql import connect, parquet, quoted, require_rows

ORDERS = "bench.orders"
REVENUE = "Revenue by the tier at the time of the order"
MONDAY = "Monday's number, and the events since"
MONTH_ENDS = """(VALUES (TIMESTAMPTZ '2025-01-31 23:59:59'), (TIMESTAMPTZ '2025-02-28 23:59:59'),
    (TIMESTAMPTZ '2025-03-31 23:59:59')) m(month_end)"""
END = "TIMESTAMPTZ '2025-04-01'"
REPEATS = 5


@dataclass(frozen=True)
class Question:
    """The times of those with one title are added up."""

    title: str
    ours: str
    theirs: list[str]


def questions(history: str, orders: str, events: str, monday: str) -> list[Question]:
    """`history`, `orders` and `events` are DuckDB's tables. `monday` is a commit time."""
    per_month = "SELECT month_end, tier, count(*) AS customers FROM"
    revenue = "SELECT tier, sum(total)::DECIMAL(38, 2) AS revenue FROM"
    downgrades = """
        SELECT free.id, free.name, free.valid_from FROM {0} gold JOIN {0} free
        ON free.id = gold.id AND free.valid_from = gold.valid_to WHERE gold.tier = 'gold' AND free.tier = 'free'"""
    hours = f"""
        SELECT tier, sum(floor(extract(epoch FROM least(valid_to, {END}) - valid_from) / 3600)) AS hours
        FROM {{0}} GROUP BY tier"""
    hours_from_microseconds = f"""
        SELECT tier, sum((epoch_us(least(valid_to, {END})) - epoch_us(valid_from)) // 3600000000)::DOUBLE AS hours
        FROM {history} GROUP BY tier"""
    later = f"SELECT id, _event_op, _event_time, tier FROM {{0}} WHERE _event_committed > '{monday}'"
    return [
        Question(
            "Customers per tier at each month end",
            f"{per_month} {MONTH_ENDS} CROSS JOIN {TABLE} FOR SYSTEM_TIME AS OF month_end GROUP BY 1, 2",
            [
                f"""{per_month} {MONTH_ENDS} JOIN {history}
                ON valid_from <= month_end AND month_end < valid_to GROUP BY 1, 2"""
            ],
        ),
        Question(
            REVENUE,
            f"{revenue} {ORDERS} JOIN {TABLE} FOR SYSTEM_TIME AS OF ordered_at ON id = user_id GROUP BY tier",
            [
                f"""{revenue} {orders} JOIN {history}
                ON id = user_id AND valid_from <= ordered_at AND ordered_at < valid_to GROUP BY tier""",
                f"""{revenue} {orders} ASOF JOIN {history} ON id = user_id AND ordered_at >= valid_from
                WHERE ordered_at < valid_to GROUP BY tier""",
            ],
        ),
        Question("Who went from gold to free", downgrades.format(f"{TABLE}__history"), [downgrades.format(history)]),
        Question(
            "Time in each tier", hours.format(f"{TABLE}__history"), [hours.format(history), hours_from_microseconds]
        ),
        Question(
            MONDAY,
            f"SET ziplake.known_at = '{monday}'; SELECT count(*) AS gold FROM {TABLE} WHERE tier = 'gold'",
            [
                f"""SELECT count(*) AS gold FROM (
                    SELECT arg_max(_event_op = 'upsert' AND tier = 'gold', _event_time) AS is_gold
                    FROM {events} WHERE _event_committed <= '{monday}' GROUP BY id
                ) WHERE is_gold"""
            ],
        ),
        Question(
            MONDAY,
            later.format(f"{TABLE}__changes"),
            [later.format(events)],
        ),
    ]


def ask(warehouse: Path, query: str, *words: object) -> Run:
    return execute(BINARY, "sql", query, "--warehouse", warehouse, *words)


def race(question: Question, warehouse: Path, folder: Path) -> tuple[float, float, int]:
    """The seconds of ziplake and of DuckDB, and ziplake's peak memory."""
    ours, theirs = folder / "ziplake.parquet", [folder / f"duckdb-{way}.parquet" for way in range(len(question.theirs))]
    copies = [f"COPY ({query}) TO {quoted(file)}" for query, file in zip(question.theirs, theirs, strict=True)]
    runs: list[Run] = []
    times: dict[str, list[float]] = {copy: [] for copy in copies}
    with connect() as db:
        db.execute("SET preserve_insertion_order = false")
        for _ in range(REPEATS):
            runs.append(ask(warehouse, question.ours, "--out", ours))
            for copy, seconds in times.items():
                seconds.append(timed(partial(db.execute, copy)))
    require_rows(f"FROM {parquet(ours)}", {file.stem: [file] for file in theirs})
    return median(run.seconds for run in runs), min(map(median, times.values())), max(run.peak_bytes for run in runs)


def run(options: Options) -> None:
    data = standard(options)
    warehouse, orders, events = (
        data.table().warehouse,
        data.facts(options.scaled(5_000_000, 2_000)),
        options.folder / "events.parquet",
    )
    # Before the last batch.
    commits = f"SELECT DISTINCT _event_committed AS at FROM {TABLE}__changes ORDER BY 1 DESC LIMIT 2"
    monday = ask(warehouse, commits, "-o", "json").records[-1]["at"]
    ask(warehouse, f"SELECT * FROM {TABLE}__changes ORDER BY _event_arrival", "--out", events)
    execute(BINARY, "ingest", ORDERS, orders, "--key", "order_id", "--at", "2025-04-01", "--warehouse", warehouse)
    try:
        results: dict[str, tuple[float, float, int]] = {}
        for question in questions(parquet(data.history()), parquet(orders), parquet(events), monday):
            ours, theirs, peak = race(question, warehouse, options.folder)
            before = results.get(question.title, (0, 0, 0))
            results[question.title] = (before[0] + ours, before[1] + theirs, max(before[2], peak))
    finally:
        execute(BINARY, "drop", ORDERS, "--warehouse", warehouse)

    print(f"Both sides gave the same rows. Medians of {REPEATS}.\n")
    print_table(
        ["", "ziplake", "Its peak memory", "DuckDB", "DuckDB / ziplake"],
        ([title, duration(a), gibibytes(peak), duration(b), f"{b / a:.2f}"] for title, (a, b, peak) in results.items()),
    )
    ratios = {title: theirs / ours for title, (ours, theirs, _) in results.items()}
    print_target("SQL questions, geometric mean of DuckDB / ziplake", geometric_mean(ratios.values()), least=1)
    print_target("The temporal join in SQL, DuckDB / ziplake", ratios[REVENUE], least=1.5)

"""200,000 Debezium messages to typed columns in memory, beside DuckDB with a typed schema."""

from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq

from dataset import standard
from generate import USER_COLUMNS
from measure import Options, Ziplake, probe, timed
from report import duration, megabytes, print_table, print_target
from sql import connect, history_of, parquet, quoted, require_rows, source_columns

BATCHES = 4
REPEATS = 7


def write_messages(file: Path, batches: list[Path], keys: int) -> None:
    """As MySQL's connector sends them, without the schema and with decimals as text: an update has both images."""
    row = """{'id': id, 'name': name, 'email': email, 'phone': phone, 'city': city, 'tier': tier,
        'balance': balance::VARCHAR, 'updated_at': strftime(updated_at, '%Y-%m-%dT%H:%M:%S.%fZ')}"""
    messages = f"""
        SELECT if(op <> 'c', image, NULL) AS before, if(op <> 'd', image, NULL) AS after,
            {{'connector': 'mysql', 'ts_ms': micros // 1000, 'ts_us': micros, 'db': 'bench', 'table': 'users',
                'file': 'binlog.000001', 'pos': 400 * row_number() OVER (ORDER BY micros), 'row': 0}} AS source,
            op, micros // 1000 + 5 AS ts_ms
        FROM (
            SELECT {row} AS image, epoch_us(_event_time) AS micros,
                CASE WHEN _event_op = 'delete' THEN 'd' WHEN id > {keys} THEN 'c' ELSE 'u' END AS op
            FROM {parquet(*batches)}
        ) ORDER BY micros"""
    with connect() as db:
        db.execute(f"COPY ({messages}) TO {quoted(file)} (FORMAT json)")


def standard_messages(options: Options) -> Path:
    data = standard(options)
    return options.cached("debezium.jsonl", lambda file: write_messages(file, data.batches()[:BATCHES], data.keys))


def typed_read(messages: Path) -> str:
    """Only the members that an event needs. ziplake also reads the old image's other values, and the position."""
    types = f"before: 'STRUCT(id BIGINT)', after: 'STRUCT({USER_COLUMNS})', source: 'STRUCT(ts_us BIGINT)', op: 'TEXT'"
    return f"""
        SELECT coalesce(after.id, before.id) AS id, after.* EXCLUDE id, if(op = 'd', 'delete', 'upsert') AS _event_op,
            make_timestamptz(source.ts_us) AS _event_time
        FROM read_json({quoted(messages)}, format = 'newline_delimited', columns = {{{types}}})"""


def run(options: Options) -> None:
    batches, folder = standard(options).batches()[:BATCHES], options.folder
    messages = standard_messages(options)

    processes = []
    for number in range(3):
        ziplake = Ziplake(folder / f"warehouse-{number}")
        ziplake("create", "--key", "id", "--columns", USER_COLUMNS)
        processes.append(ziplake("ingest", messages, "--defer").seconds)
    ziplake("scan", "--all", "--out", folder / "history.parquet", output="parquet")
    require_rows(history_of(*batches), {"`ingest --defer`": [folder / "history.parquet"]})

    ours = median(probe("decode", ziplake.warehouse, messages, REPEATS, folder / "events.arrows")["seconds"])
    columns = [*source_columns(batches[0]), "_event_op", "_event_time"]
    pq.write_table(pa.ipc.open_stream(folder / "events.arrows").read_all().select(columns), folder / "ours.parquet")
    with connect() as db:
        query = typed_read(messages)
        forms = {
            "to Arrow": lambda: db.sql(query).to_arrow_table(),
            "to its own table": lambda: db.execute(f"CREATE OR REPLACE TEMPORARY TABLE events AS {query}"),
        }
        theirs = {form: median(timed(work) for _ in range(REPEATS)) for form, work in forms.items()}
        db.table("events").write_parquet(str(folder / "theirs.parquet"))
    given = {"ziplake": [folder / "ours.parquet"], "DuckDB": [folder / "theirs.parquet"]}
    events, size = require_rows(f"FROM {parquet(*batches)}", given), messages.stat().st_size

    print(f"{events:,} messages, {megabytes(size)}. Both sides gave the same events.\n")
    rows = {
        "ziplake, in process, to Arrow": ours,
        **{f"DuckDB, in process, {form}": seconds for form, seconds in theirs.items()},
        "`ziplake ingest --defer`: also sorts, writes and commits": median(processes),
    }
    print_table(["", "Median", "MB/s"], ([title, duration(s), f"{size / s / 1e6:,.0f}"] for title, s in rows.items()))
    print_target("Decoding Debezium JSON, DuckDB / ziplake", min(theirs.values()) / ours, least=1)

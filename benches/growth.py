"""Time and peak memory at 2,000,000 and at 20,000,000 keys.

The batches and the facts grow tenfold with the keys; the small batch and the lookups do not.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from dataset import Dataset
from join import join_words
from lookup import look_up
from measure import TABLE, Options, Run, Ziplake, require
from questions import ask
from report import duration, gibibytes, print_table, print_target
from scan import export
from serve import instant
from sql import as_of, joined, parquet, quoted, require_rows

BATCHES = 3
SMALL_BATCHES = 7
# Halfway through the large batches.
AT = "2025-01-07T00:00:00Z"
# At 20,000,000 keys the pages outgrow the default cache, so this mixes the two kinds of lookup that have a target.
MIXED = "A lookup of any key, with the default cache"


@dataclass(frozen=True)
class Costs:
    bulk: dict[str, list[Run]]
    small: dict[str, float]


def lookup_seconds(options: Options, data: Dataset, ziplake: Ziplake) -> dict[str, float]:
    asks = data.asks(options.scaled(12_000, 3_000))
    # Few enough keys for their pages to fit into the cache, whatever the table's size.
    hot = asks[:300]
    processes = []
    for key, at, _ in (line.split("\t") for line in hot[:21]):
        processes.append(ziplake("get", key, "--at", instant(int(at)).isoformat()))
        require(processes[-1].records[0]["id"] == int(key), f"`get` gave another row for {key}")
    spread = look_up(options, ziplake, asks)
    return {
        "A warm lookup": median(look_up(options, ziplake, hot * 100).part(len(hot)).warm()),
        "A lookup past the cache": median(spread.misses()),
        "A cold `get`": median(run.seconds for run in processes),
        MIXED: median(spread.seconds[-2_000:]),
    }


def join_in_sql(ziplake: Ziplake, facts: Path, history: Path, out: Path) -> Run:
    revenue = "SELECT tier, sum(total)::DECIMAL(38, 2) AS revenue FROM"
    query = f"{revenue} {quoted(facts)} JOIN {TABLE} FOR SYSTEM_TIME AS OF ordered_at ON id = user_id GROUP BY tier"
    run = ask(ziplake.warehouse, query, "--out", out)
    expected = f"""{revenue} {parquet(facts)} JOIN {parquet(history)}
        ON id = user_id AND valid_from <= ordered_at AND ordered_at < valid_to GROUP BY tier"""
    require_rows(expected, {"the temporal join in SQL": [out]})
    out.unlink()
    return run


def measure(options: Options, name: str, keys: int) -> Costs:
    data = Dataset(options, name, keys, [keys // 40] * BATCHES + [100] * SMALL_BATCHES)
    load, batches, history, facts = data.load(), data.batches(), data.history(), data.facts(keys // 4)
    ziplake, out = Ziplake(options.folder / name), options.folder / "out.parquet"

    def checked(words: list[object], expected: str) -> Run:
        run = export(ziplake, words, out)
        require_rows(expected, {f"`{words[0]}` at {keys:,} keys": [out]})
        out.unlink()
        return run

    os.sync()
    bulk = {"Load": [ziplake("ingest", load, "--key", "id")]}
    bulk["Zip"] = [ziplake("ingest", file) for file in batches[:BATCHES]]
    bulk["Compaction"] = [ziplake("maintain", "--force")]
    jobs = [job for job in bulk["Compaction"][0].records if job["job"] == "compact" and job["table"] == TABLE]
    require(sum(job["rows"] for job in jobs) >= keys, f"the history was not rewritten: {jobs}")
    small = {"A batch of 100 changes": median(ziplake("ingest", file).seconds for file in batches[BATCHES:])}
    small |= lookup_seconds(options, data, ziplake)
    bulk["Scan"] = [checked(["scan", "--at", AT], as_of(history, AT))]
    bulk["Join"] = [checked(join_words(facts), joined(facts, history))]
    bulk["Temporal join in SQL"] = [join_in_sql(ziplake, facts, history, out)]
    bulk["Rebuild"] = [ziplake("rebuild")]
    checked(["scan", "--all"], data.rows())
    return Costs(bulk, small)


def run(options: Options) -> None:
    keys = options.scaled(2_000_000, 4_000)
    before, after = measure(options, "growth-1x", keys), measure(options, "growth-10x", 10 * keys)
    seconds = {name: (before.small[name], after.small[name]) for name in before.small}
    peaks = {}
    for name in before.bulk:
        both = before.bulk[name], after.bulk[name]
        seconds[name] = median(run.seconds for run in both[0]), median(run.seconds for run in both[1])
        peaks[name] = [max(run.peak_bytes for run in runs) for runs in both]

    print("A zip is an ingest of a change for every 40 keys, a join has a fact for every 4, and a compaction is")
    print("`maintain --force` on both tables. The scan, the joins, the lookups and the rebuilt history were checked.\n")
    rows = []
    for name in (*before.bulk, *before.small):
        small, large = seconds[name]
        memory = " and ".join(map(gibibytes, peaks.get(name, [])))
        rows.append([name, duration(small), duration(large), f"{large / small:.1f}", memory])
    print_table(["", f"{keys:,} keys", f"{10 * keys:,} keys", "Ratio", "Peak memory"], rows)
    for name in (*before.bulk, *before.small):
        small, large = seconds[name]
        if name != MIXED:
            print_target(f"{name}, ten times the keys / once", large / small, most=12 if name in peaks else 2)
    print_target("The highest peak of memory, GiB", max(map(max, peaks.values())) / 2**30, most=1)

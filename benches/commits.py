"""10,000 commits of 10 events, with inline maintenance: rewrites per row, and what grows."""

from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean, median

import numpy as np
from pyiceberg.catalog.sql import SqlCatalog

from generate import events, this_month
from measure import TABLE, Options, Ziplake, milliseconds, print_table, print_target, properties, require

EVENTS_A_COMMIT = 10


def footprint(warehouse: Path) -> list[str]:
    """Live files, manifests and the size of metadata.json, each as `history + log`."""
    catalog = SqlCatalog("ziplake", uri=f"sqlite:///{warehouse}/catalog.db")
    figures = []
    for table in map(catalog.load_table, (TABLE, f"{TABLE}__changes")):
        snapshot = table.current_snapshot()
        manifests = snapshot.manifests(table.io) if snapshot else []
        files = sum((manifest.added_files_count or 0) + (manifest.existing_files_count or 0) for manifest in manifests)
        figures.append((files, len(manifests), len(table.io.new_input(table.metadata_location)) // 1000))
    return [f"{history} + {log}" for history, log in zip(*figures, strict=True)]


def run(options: Options) -> None:
    commits, start = options.scaled(10_000, 200), this_month()
    random, ziplake = np.random.default_rng(10), Ziplake(options.folder / "warehouse")
    checkpoints = {100, *(commits * fifth // 5 for fifth in range(1, 6))}
    rewritten, keys, seconds = Counter[str](), 0, []
    job_seconds = defaultdict[str, float](float)
    rows, commit_times, get_times = [], {}, {}

    for commit in range(1, commits + 1):
        updates = int(random.binomial(EVENTS_A_COMMIT, options.updates)) if keys else 0
        inserted = keys + np.arange(EVENTS_A_COMMIT - updates)
        ids = np.concatenate([random.choice(keys, updates), inserted])
        keys += len(inserted)
        times = start + commit * EVENTS_A_COMMIT + np.arange(EVENTS_A_COMMIT)
        defer = ["--defer"] if commit % options.zip_every and commit not in checkpoints else []
        ingest = ziplake.ingest(events(ids, times), *defer, *properties("ziplake.compaction.inline=true"))
        seconds.append(ingest.seconds)
        for job in ingest.records[0]["jobs"]:
            rewritten[job["table"]] += job["rows"] if job["job"] == "compact" else 0
            job_seconds[job["job"]] += job["seconds"]

        if commit in checkpoints:
            commit_times[commit] = mean(seconds[-50:])
            get_times[commit] = median(ziplake("get", key).seconds for key in random.choice(keys, 21))
            rewrites = " + ".join(
                f"{rewritten[t] / commit / EVENTS_A_COMMIT:.1f}" for t in (TABLE, f"{TABLE}__changes")
            )
            costs = map(milliseconds, (commit_times[commit], get_times[commit]))
            rows.append([f"{commit:,}", rewrites, *footprint(ziplake.warehouse), *costs])

    total = commits * EVENTS_A_COMMIT
    require(ziplake.status()["versions"] == total, f"the history should have {total} versions")
    ziplake("verify")
    print(f"{options.updates:.0%} of the events update a random key; one commit in {options.zip_every} is zipped.")
    print("Pairs are the history's + the log's.\n")
    header = ["Commits", "Rewrites a row", "Files", "Manifests", "metadata.json, kB", "Commit and its jobs", "Cold get"]
    print_table(header, rows)
    jobs = ", ".join(f"{job} {spent:.1f} s" for job, spent in job_seconds.items())
    print(f"The commits took {sum(seconds):.1f} s. Their jobs: {jobs}.\n")
    print_target("Rewrites a row, over both tables", rewritten.total() / (2 * total), most=6)
    print_target("A commit at the end / after 100", commit_times[commits] / commit_times[100], most=1.5)
    print_target("A cold get at the end / after 100", get_times[commits] / get_times[100], most=1.5)

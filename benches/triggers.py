"""Steady, bursty and idle commit streams under the variance trigger, a timer and the `commits` trigger.

A stream is a number of commits for each tick. The two triggers are asked after every commit and on every idle tick.
The timer merges all small files every so many ticks. Its period is the shortest at which it keeps at least as many
files as the variance trigger did, so any rounding is in the timer's favour. Both tables are counted.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import numpy as np

from generate import events, this_month
from measure import Options, Ziplake, properties, require
from report import megabytes, print_table, print_target

ROWS_A_COMMIT = 1_000
MERGE_ALL = ["ziplake.compaction.trigger=commits", "ziplake.compaction.commits=2"]


@dataclass
class Replay:
    jobs: int = 0
    idle_jobs: int = 0
    bytes_rewritten: int = 0
    mean_files: float = 0


def streams(commits: int) -> dict[str, list[int]]:
    random, bursty = np.random.default_rng(4), list[int]()
    while sum(bursty) < commits:
        bursty += [*map(int, random.integers(2, 8, size=5)), *[0] * int(random.integers(5, 25))]
    return {"steady": [1] * commits, "bursty": bursty, "idle": [1] * (commits // 20) + [0] * (commits // 2)}


def replay(folder: Path, stream: list[int], settings: list[str], period: int | None = None) -> Replay:
    ziplake, start, result = Ziplake(folder), this_month(), Replay()
    committed, files, samples = 0, 0, []

    def maintain(*, idle: bool) -> int:
        """Gives the number of files that it saved."""
        jobs = ziplake("maintain").records
        compactions = [job for job in jobs if job["job"] == "compact"]
        result.jobs += len(compactions)
        result.idle_jobs += len(jobs) if idle else 0
        result.bytes_rewritten += sum(job["bytes_written"] for job in compactions)
        return sum(job["files_in"] - job["files_out"] for job in compactions)

    for tick, commits in enumerate(stream, 1):
        for _ in range(commits):
            ids = committed * ROWS_A_COMMIT + np.arange(ROWS_A_COMMIT)
            ziplake.ingest(events(ids, start + ids), *properties(*settings))
            committed += 1
            files += 2 - (0 if period else maintain(idle=False))
        if tick % period == 0 if period else not commits:
            files -= maintain(idle=not commits)
        samples.append(files)

    require(ziplake.total("files") == files, "the jobs' reports do not add up to the tables' files")
    require(ziplake.total("rows") == 2 * committed * ROWS_A_COMMIT, "rows were lost or repeated")
    shutil.rmtree(folder)
    result.mean_files = mean(samples)
    return result


def timer_period(stream: list[int], mean_files: float) -> int:
    def predicted(period: int) -> float:
        files, samples = 0, []
        for tick, commits in enumerate(stream, 1):
            files = files + commits if tick % period else min(1, files + commits)
            samples.append(2 * files)
        return mean(samples)

    return next((period for period in range(1, len(stream)) if predicted(period) >= mean_files), len(stream))


def run(options: Options) -> None:
    folder, rows, results = options.folder / "warehouse", [], {}
    for name, stream in streams(options.scaled(400, 40)).items():
        variance = replay(folder, stream, [])
        period = timer_period(stream, variance.mean_files)
        timer = replay(folder, stream, MERGE_ALL, period)
        counted = replay(folder, stream, ["ziplake.compaction.trigger=commits"])
        results[name] = variance, timer
        for policy, result in {"variance": variance, f"timer, {period} ticks": timer, "commits": counted}.items():
            figures = result.jobs, result.idle_jobs, megabytes(result.bytes_rewritten), f"{result.mean_files:.1f}"
            rows.append([f"{name}, {sum(stream)} commits", policy, *figures])

    print_table(["Stream", "Policy", "Compactions", "Jobs of any kind while idle", "Rewritten", "Mean files"], rows)
    for name in ("steady", "bursty"):
        variance, timer = results[name]
        ratio = variance.bytes_rewritten / max(1, timer.bytes_rewritten)
        print_target(f"Bytes rewritten, variance / timer, {name}", ratio, most=0.5)
    print_target("The variance trigger's jobs while idle", sum(ours.idle_jobs for ours, _ in results.values()), most=0)

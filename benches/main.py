"""Runs ziplake's benchmarks beside their peers, and prints each ratio with its target, as Markdown.

$ZIPLAKE and $ZIPLAKE_PROBE name ready binaries; without them the release builds are used. target/bench/scale-N/ keeps
the generated inputs, and each benchmark's latest figures in results.json.
"""

import argparse
import json
import os
import platform
import shutil
import sys
import time
import traceback
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp

import bloom
import commits
import compact
import decode
import decode_avro
import dumps
import growth
import join
import limits
import lookup
import misses
import page_codec
import planning
import push_latency
import pushes
import questions
import scan
import serve
import space
import sql_lookup
import stream
import training
import triggers
import wide
import workload
from measure import BINARY, PROBE, ROOT, Fault, Json, Options
from report import Figures, Target, print_markdown, printed
from s3 import bloom as s3_bloom
from s3 import lookup as s3_lookup
from s3 import stream as s3_stream
from sync import catch_up, latency, load, soak, tables

DEFAULT = {
    "workload": workload,
    "wide": wide,
    "decode": decode,
    "avro": decode_avro,
    "compact": compact,
    "scan": scan,
    "join": join,
    "sql": questions,
    "sql-lookup": sql_lookup,
    "lookup": lookup,
    "misses": misses,
    "http": serve,
    "push-latency": push_latency,
    "stream": stream,
    "pushes": pushes,
    "space": space,
    "growth": growth,
    "commits": commits,
    "planning": planning,
}
SYNC = {"sync-load": load, "sync-catch-up": catch_up, "sync-latency": latency, "sync-tables": tables}
S3 = {"s3-stream": s3_stream, "s3-lookup": s3_lookup, "s3-bloom": s3_bloom}
GROUPS = {"sync": SYNC, "s3": S3}
OTHERS = {
    "training": training,
    "dumps": dumps,
    "bloom": bloom,
    "triggers": triggers,
    "limits": limits,
    "page-codec": page_codec,
    "soak": soak,
}

BENCHMARKS = {**DEFAULT, **OTHERS, **SYNC, **S3}
PROBED = {"decode", "avro", "compact", "lookup", "misses", "growth", "commits", "planning"}
MACHINE = f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}"


def arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:15}{(module.__doc__ or '').splitlines()[0]}" for name, module in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "benches/run",
        description=__doc__,
        epilog=f"benchmarks:\n{listing}\n\n`sync` and `s3` stand for all that begin so.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all but {', '.join([*OTHERS, *GROUPS])}")
    parser.add_argument("--scale", type=float, default=1, help="a factor on each size, such as 0.02 for a quick run")
    parser.add_argument("--keep", action="store_true", help="leave the warehouses, for profiling")
    parser.add_argument(
        "--beside",
        type=lambda text: text.split(",") if text else [],
        default="defer,late,delta,duckdb,floor,spark",
        help="what `workload` and `wide` run beside ziplake (default: %(default)s)",
    )
    parser.add_argument(
        "--updates", type=float, default=0.2, help="the share of updates in `commits` (default: %(default)s)"
    )
    parser.add_argument(
        "--zip-every",
        type=int,
        default=10,
        metavar="N",
        help="in `commits`, defer all but every Nth, as a server does (default: %(default)s)",
    )
    given = parser.parse_args()
    names = [name for word in given.names for name in GROUPS.get(word, [word])]
    given.names = list(dict.fromkeys(names or DEFAULT))
    for word in {*given.names} - BENCHMARKS.keys() | {*given.beside} - workload.TITLES.keys():
        parser.error(f"unknown name: {word}")
    if given.scale <= 0 or given.zip_every <= 0 or not 0 <= given.updates < 1:
        parser.error("--scale and --zip-every must be above 0, and --updates from 0 to under 1")
    for binary, users in (BINARY, BENCHMARKS.keys()), (PROBE, PROBED):
        if users & {*given.names} and not binary.is_file():
            parser.error(f"no binary at {binary}")
    if {"http", "pushes"} & {*given.names} and not shutil.which("wrk"):
        parser.error("`http` and `pushes` need wrk, which Debian and Homebrew have under that name")
    return given


def targets(results: Json, names: list[str]) -> dict[str, list[Target]]:
    return {name: [Target(**target) for target in results[name]["targets"]] for name in names if name in results}


def attempt(name: str, options: Options) -> Json | None:
    """A benchmark's results, or None if it failed, which keeps none of the others from running."""
    print(f"\n## {name}\n", flush=True)
    printed.append(Figures())
    start = time.perf_counter()
    try:
        BENCHMARKS[name].run(options)
    except Exception as error:
        print(f"{name} failed: {error if isinstance(error, Fault) else traceback.format_exc()}", file=sys.stderr)
        # It may have left a shared table half built.
        shutil.rmtree(options.shared, ignore_errors=True)
        return None
    seconds = round(time.perf_counter() - start)
    print(f"\n({name} took {seconds} s)", flush=True)
    return {"date": f"{datetime.now(UTC):%FT%TZ}", "machine": MACHINE, "seconds": seconds, **asdict(printed[-1])}


def main() -> None:
    given = arguments()
    # Not in the system's temporary folder, which may be memory, where a durable commit is free.
    home = ROOT / f"target/bench/scale-{given.scale:g}"
    saved = home / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {}

    print(f"{BINARY}, scale {given.scale:g}, {MACHINE}")
    (home / "inputs").mkdir(parents=True, exist_ok=True)
    work = Path(mkdtemp(prefix="run-", dir=home))
    try:
        for name in given.names:
            (work / name).mkdir()
            folders = work / name, work / "shared", home / "inputs"
            results.pop(name, None)
            if result := attempt(name, Options(*folders, given.scale, given.beside, given.updates, given.zip_every)):
                results[name] = result
            saved.write_text(json.dumps(results, indent=1) + "\n")
            if not given.keep:
                shutil.rmtree(work / name)
    finally:
        if not given.keep:
            shutil.rmtree(work)

    print("\n## Targets\n")
    found = [(name, target) for name, some in targets(results, given.names).items() for target in some]
    rows = ([name, t.what, f"{t.value:.2f}", t.bound, t.verdict] for name, t in found)
    print_markdown(["Benchmark", "", "Figure", "Target", ""], rows)
    print(f"The results are in {home}" + (f", and the warehouses in {work}" if given.keep else ""))
    if failed := [name for name in given.names if name not in results]:
        sys.exit(f"failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()

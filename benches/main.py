"""Runs ziplake's benchmarks and prints their figures as Markdown. The binary is $ZIPLAKE, or the release build."""

import argparse
import os
import platform
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import bloom
import commits
import dumps
import triggers
import workload
from measure import BINARY, ROOT, Options

BENCHMARKS = {"workload": workload, "dumps": dumps, "bloom": bloom, "triggers": triggers, "commits": commits}


def arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:10}{(module.__doc__ or '').splitlines()[0]}" for name, module in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "benches/run",
        description=__doc__,
        epilog=f"benchmarks:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--scale", type=float, default=1, help="a factor on each size, such as 0.02 for a quick run")
    parser.add_argument(
        "--beside",
        type=lambda text: text.split(",") if text else [],
        default="defer,late,delta,duckdb,floor",
        help="what `workload` runs beside ziplake (default: %(default)s; also: spark)",
    )
    parser.add_argument(
        "--updates", type=float, default=0.2, help="the share of updates in `commits` (default: %(default)s)"
    )
    parser.add_argument(
        "--zip-every", type=int, default=1, metavar="N", help="in `commits`, defer all but every Nth, as a server does"
    )
    given = parser.parse_args()
    for word in {*given.names} - BENCHMARKS.keys() | {*given.beside} - workload.TITLES.keys():
        parser.error(f"unknown name: {word}")
    if given.scale <= 0 or given.zip_every <= 0 or not 0 <= given.updates < 1:
        parser.error("--scale and --zip-every must be above 0, and --updates from 0 to under 1")
    if not BINARY.is_file():
        parser.error(f"no binary at {BINARY}")
    return given


def main() -> None:
    given = arguments()
    print(f"{BINARY}, scale {given.scale:g}, {os.cpu_count()} cores, {platform.system()} {platform.machine()}")
    for name in given.names or BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        start = time.perf_counter()
        # Not in the system's temporary folder, which may be memory, where a durable commit is free.
        with TemporaryDirectory(prefix="bench-", dir=ROOT / "target") as folder:
            BENCHMARKS[name].run(Options(Path(folder), given.scale, given.beside, given.updates, given.zip_every))
        print(f"\n({name} took {time.perf_counter() - start:.0f} s)", flush=True)


if __name__ == "__main__":
    main()

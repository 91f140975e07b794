"""The binary under a cap on memory and processor time, and input that is small only while it is packed."""

import os

import pyarrow as pa

from driver import BINARY

MIB, GIB = 2**20, 2**30
CPU_SECONDS = 60
# The threads that run SQL reserve about this much, and hardly touch it.
SQL_STACKS = 600 * MIB


def cap(ziplake, memory):
    """From here on, a command that needs more dies of a signal."""
    # Threads' stacks and the allocator's reserve count as memory, so neither may depend on the machine.
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    ziplake.environment["MIMALLOC_ARENA_RESERVE"] = "32MiB"
    limits = [f"--data={memory}", f"--cpu={CPU_SECONDS}", "--core=0"]
    ziplake.program = ["taskset", "--cpu-list", cores, "prlimit", *limits, BINARY]


def commits(ziplake):
    return set(ziplake.warehouse.rglob("*.metadata.json"))


def packed(start, size, end=b"", filler=b"x", codec="zstd"):
    """Unpacks to `size` bytes: `start`, as much of `filler` as it takes, and `end`."""
    whole, rest = divmod(size - len(start) - len(end), MIB)
    first, middle, last = (
        pa.compress(part, codec, asbytes=True) for part in [start, filler * MIB, filler * rest + end]
    )
    return first + middle * whole + last

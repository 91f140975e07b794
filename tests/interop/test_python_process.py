"""The Python package among threads, signals and other processes."""

import os
import signal
from contextlib import contextmanager

import pytest

import ziplake
from driver import USERS, Ziplake
from python_package import lake as lake
from python_package import run_program
from python_package import shop as shop

# The second thread gets to send its signal only if the call, which never ends by itself, has released the GIL.
INTERRUPTING = """
import itertools, os, signal, sys, threading, time
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import ziplake

signal.signal(signal.SIGINT, signal.default_int_handler)

def threads_of_calls():
    threads = set()
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            if (thread / "comm").read_text() == "ziplake-call\\n":
                threads.add(thread)
    return threads

def wait_until(condition):
    while not (outcome := condition()):
        time.sleep(0.01)
    return outcome

def interrupt(call):
    # Gives the thread that did the call's work.
    earlier, working = threads_of_calls(), []

    def press_ctrl_c():
        working.append(min(wait_until(lambda: threads_of_calls() - earlier)))
        os.kill(os.getpid(), signal.SIGINT)

    try:
        threading.Thread(target=press_ctrl_c).start()
        call()
    except KeyboardInterrupt:
        print("interrupted")
    return working[0]
"""


def test_ctrl_c_ends_a_query_and_its_work(shop):
    program = """
lake = ziplake.open()
for _ in range(5):
    thread = interrupt(lambda: lake.sql("SELECT max(value) FROM generate_series(1, 1000000000000000)"))
    wait_until(lambda: not thread.exists())
print(len(lake.sql("SELECT * FROM users")))
"""
    assert run_program(INTERRUPTING + program) == ["interrupted"] * 5 + ["2"]


def test_ctrl_c_ends_an_ingest_which_commits_nothing(shop):
    program = """
lake, batch = ziplake.open(), pa.record_batch({"id": [8]})
endless = pa.RecordBatchReader.from_batches(batch.schema, itertools.repeat(batch))
thread = interrupt(lambda: lake.ingest("shop.users", endless, at="2025-03-01"))
wait_until(lambda: not thread.exists())
print(lake.get("shop.users", 8))
"""
    assert run_program(INTERRUPTING + program) == ["interrupted", "None"]


@contextmanager
def served_catalog(folder):
    binary = Ziplake(folder)
    with binary.serving() as url:
        yield f"{url}/iceberg", binary.pid


def test_ctrl_c_ends_any_call_that_waits_for_a_catalog(shop, tmp_path):
    program = """
lake, server = ziplake.open(catalog=sys.argv[1], max_staleness=0), int(sys.argv[2])
labels = pa.table({"id": [1], "at": ["2025-03-06"]})
for call in (
    lambda: lake.get("shop.users", 1),
    lambda: lake.scan("shop.users"),
    lambda: lake.join(labels, "shop.users", time_column="at"),
):
    assert call()
    os.kill(server, signal.SIGSTOP)
    wait_until(lambda: all(") T " in stat.read_text() for stat in Path(f"/proc/{server}/task").glob("*/stat")))
    interrupt(call)
    os.kill(server, signal.SIGCONT)
"""
    with served_catalog(tmp_path) as (url, server):
        assert run_program(INTERRUPTING + program, url, str(server)) == ["interrupted"] * 3


def test_a_catalog_that_has_gone_is_unavailable(shop, tmp_path):
    with served_catalog(tmp_path) as (url, server):
        remote = ziplake.open(catalog=url)
        assert remote.tables() == [USERS]
        os.kill(server, signal.SIGKILL)
        with pytest.raises(ziplake.UnavailableError):
            remote.get(USERS, 1)


@pytest.mark.parametrize(
    "call",
    [
        'lake.sql("SELECT max(value) FROM generate_series(1, 1000000000000000)")',
        'lake.get("shop.users", 1)',
        'lake.ingest("shop.users", endless, at="2025-03-01")',
    ],
)
def test_python_exits_while_a_daemon_thread_makes_calls(shop, call):
    program = f"""
lake, batch = ziplake.open(max_staleness=0), pa.record_batch(dict(id=[8]))
endless = pa.RecordBatchReader.from_batches(batch.schema, itertools.repeat(batch))

def work():
    while True:
        {call}

threading.Thread(target=work, daemon=True).start()
lake.sql("SELECT count(*) FROM users")
"""
    assert run_program(INTERRUPTING + program) == []


def test_an_exit_handler_may_wait_for_a_thread_that_makes_calls(shop):
    program = """
        import atexit, threading

        def at_exit():
            thread = threading.Thread(target=lambda: print(lake.tables()))
            thread.start()
            thread.join()

        atexit.register(at_exit)
        import ziplake
        lake = ziplake.open()
    """
    assert run_program(program) == [str([USERS])]


def test_a_forked_process_says_why_it_cannot_work(shop):
    program = """
        import gc, os, sys
        import ziplake

        lake = ziplake.open()
        rows = lake.sql("SELECT * FROM users")
        lake.get("shop.users", 1)
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
            print(lake.get("shop.users", 1)["tier"], len(lake.sql("SELECT * FROM users")))
            sys.exit()
        for call in ziplake.open, lake.tables, lambda: lake.get("shop.users", 1), lambda: lake.sql("SELECT 1"):
            try:
                call()
            except ziplake.ForkError as error:
                print('get_context("spawn")' in str(error))
        print(len(rows.to_list()))
        del lake, call
        gc.collect()
    """
    assert run_program(program) == ["True"] * 4 + ["2", "gold 2"]


@pytest.mark.parametrize(
    ("method", "opened", "printed"),
    [
        ("spawn", "before", "gold"),
        ("forkserver", "before", "gold"),
        ("fork", "after", "gold"),
        ("fork", "before", "no"),
    ],
)
def test_a_pool_of_processes_answers_or_fails_but_never_hangs(shop, method, opened, printed):
    program = """
        import multiprocessing, sys
        import ziplake

        def tier(lake):
            return lake.get("shop.users", 1)["tier"]

        if __name__ == "__main__":
            lake = ziplake.open() if sys.argv[2] == "before" else None
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                try:
                    print(pool.apply(tier, [lake or ziplake.open()]))
                except ziplake.ForkError:
                    print("no")
    """
    assert run_program(program, method, opened) == [printed]

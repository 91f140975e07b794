"""What the tests of the Python package share. They run against the wheel that `.ci/wheel` installs."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from textwrap import dedent

import pytest

import ziplake
from driver import PATIENCE, USERS

ROOT = Path(__file__).parents[2]
OPEN = datetime(9999, 12, 31, tzinfo=UTC)


def march(day):
    return datetime(2025, 3, day, tzinfo=UTC)


@pytest.fixture
def lake(tmp_path, monkeypatch):
    """An empty warehouse, in the working folder. It is the one on which the fixture `ziplake` runs the binary."""
    for name in [name for name in os.environ if name.startswith("ZIPLAKE_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    return ziplake.open("warehouse")


@pytest.fixture
def shop(lake):
    """User 1 turns gold on 5 March, user 2 leaves on 7 March, and user 3 comes on 9 March."""
    events = [(1, "upsert", 1, "free"), (1, "upsert", 2, "free"), (5, "upsert", 1, "gold"), (7, "delete", 2, None)]
    events.append((9, "upsert", 3, "trial"))
    rows = [{"_event_time": march(day), "_event_op": op, "id": key, "tier": tier} for day, op, key, tier in events]
    lake.ingest(USERS, rows, key="id")
    return lake


def run_program(text, *arguments):
    """What a program prints in a process of its own, where it must end well."""
    Path("program.py").write_text(dedent(text))
    ran = subprocess.run([sys.executable, "program.py", *arguments], capture_output=True, text=True, timeout=PATIENCE)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout.splitlines()

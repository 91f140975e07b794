"""The tutorial's commands, on a real PostgreSQL. With UPDATE_DOCS=1, the page gets what they print."""

import os
import re
import subprocess

from driver import BINARY
from engines import ROOT
from servers.postgres import PASSWORD, USER, running

PAGE = ROOT / "docs/tutorial.md"
# What differs from run to run: times, names of slots, sizes of WAL, and the widths of columns.
VARYING = re.compile(r"2\d{3}-\d\d-\d\dT[\d:.]+Z|ziplake_shop_\w+|[\d.]+ \w+ of WAL|[ ─]+")


def replay(block, folder, environment):
    """The block with the real output under each command. `$ cat FILE` creates the file."""
    replayed = ""
    for step in f"\n{block}".split("\n$ ")[1:]:
        command, _, shown = step.partition("\n")
        if command.startswith("cat "):
            (folder / command.removeprefix("cat ")).write_text(shown.rstrip("\n") + "\n")
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        ran = subprocess.run(["bash", "-c", command], cwd=folder, env=environment, timeout=300, **streams)
        assert ran.returncode == 0, f"{command}\n{ran.stdout}"
        replayed += f"$ {command}\n{ran.stdout}"
    return replayed


def test_the_tutorial_shows_what_its_commands_print(tmp_path):
    written = PAGE.read_text()
    with running() as server:
        environment = {"PATH": f"{BINARY.parent}:{server.programs}:{os.environ['PATH']}", "HOME": str(tmp_path)}
        environment |= {"PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGUSER": USER, "PGPASSWORD": PASSWORD}
        blocks = re.compile(r"(?<=```console\n).*?(?=```)", re.S)
        actual = blocks.sub(lambda block: replay(block[0], tmp_path, environment), written)
    assert "│ free │   35.00 │" in actual
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(written := actual)
    assert VARYING.sub("_", actual) == VARYING.sub("_", written)

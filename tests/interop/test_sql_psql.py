"""psql, Debian's and the newest, lists and describes the tables."""

import os
import subprocess

import pytest

from driver import PATIENCE
from servers.postgres import VERSIONS
from sql_server import READER
from sql_server import shop as shop


@pytest.fixture(params=VERSIONS.values(), ids=list(VERSIONS))
def psql(request, shop):
    def run(*commands, status=0):
        command = [request.param / "psql", "--no-psqlrc", "--no-align", shop.address]
        command += [f"--command={line}" for line in commands]
        environment = os.environ | {"PGPASSWORD": READER, "PGCLIENTENCODING": "UTF8", "LC_ALL": "C"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == status and bool(done.stderr) == bool(status), done.stderr
        return (done.stdout + done.stderr).splitlines()

    return run


def test_lists(psql):
    tables = ["shop|things", "shop|things__history", "shop|users", "shop|users__history"]
    assert psql(r"\dt shop.*")[2:-1] == [f"{table}|table|analyst" for table in tables]
    assert "crm|notes|table|analyst" in psql(r"\dt")
    assert {"shop|users|table|analyst", "shop|users__changes|view|analyst"} <= set(psql(r"\d"))
    assert psql(r"\dn")[2:-1] == ["crm|analyst", "shop|analyst"]
    assert psql(r"\l")[2].startswith("ziplake|analyst|UTF8|")
    assert psql(r"\dt+ crm.notes")[2].startswith("crm|notes|table|analyst|permanent|iceberg")
    assert psql(r"\di crm.*")[2] == "crm|notes_pkey|index|analyst|notes"


def test_describes(psql):
    assert psql(r"\d shop.users")[2:] == [
        "id|bigint||not null|",
        "tier|text|||",
        "spent|numeric(12,2)|||",
        "Indexes:",
        '    "users_pkey" PRIMARY KEY, btree (id)',
    ]
    assert '    "notes_pkey" PRIMARY KEY, btree (line, author)' in psql(r"\d+ notes")
    assert "valid_to|timestamp with time zone|||" in psql(r"\d shop.users__history")
    assert "_event_op|text|||" in psql(r"\d shop.users__changes")


def test_queries(psql):
    assert psql("SET ziplake.at = '2025-02-01'", "SELECT tier FROM shop.users WHERE id = 1")[1:3] == ["tier", "free"]
    found = psql("SELECT current_user, current_schema, current_database(), version()")
    assert found[0] == "current_user|current_schema|current_database|version"
    assert found[1].startswith("analyst|default|ziplake|PostgreSQL 15.0 (ziplake ")


def test_an_error_points_at_its_place(psql):
    line, mark = psql("SELECT 'é',\n  id, teir FROM shop.users", status=1)[1:3]
    assert line[mark.index("^") :].startswith("teir")

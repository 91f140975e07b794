"""PostgreSQL's JDBC driver, through which BI tools list the tables and query them."""

import subprocess
from pathlib import Path

from engines import LEAN_JVM, class_path
from sql_server import ENDLESS, READER
from sql_server import shop as shop

THING = (
    "[-7 -1234567890123456789012345678.9012345678 1999-12-31 1969-07-20 20:17:40.5 2025-07-01 14:00:00.0"
    ' a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11 ["a",null]]'
)
EXPECTED = {
    "wrong password": "28P01",
    "catalogs": "[ziplake]",
    "schemas": "[crm, information_schema, pg_catalog, shop]",
    "tables": "[notes TABLE, notes__history TABLE, notes__changes VIEW, notes__rejects VIEW]",
    "columns": "[id int8 0 NO, tier text 0 YES, spent numeric 2 YES]",
    "types of columns": "[int8, bool, int4, float4, float8, numeric, date, time, timestamp, timestamptz, text, bytea,"
    " uuid, json, json, json]",
    "primary key": "[line 1, author 2]",
    "imported keys": "[]",
    "exported keys": "[]",
    "indexes": "[notes_pkey line, notes_pkey author]",
    "types": "true",
    "keywords": "true",
    "procedures": "[]",
    "limits": "255 2",
    **{f"run {run}": THING for run in range(1, 8)},
    "result types": "numeric json",
    "cancel": "57014",
    "valid": "true ziplake default",
    "pages": "20000 20000 4",
}


def test_metadata_and_queries(shop):
    client = Path(__file__).with_name("JdbcClient.java")
    java = ["java", *LEAN_JVM, "-Duser.timezone=Europe/Berlin", "-cp", class_path("jdbc"), client]
    url = f"jdbc:postgresql://127.0.0.1:{shop.port}/ziplake"
    done = subprocess.run([*java, url, READER, ENDLESS], capture_output=True, text=True, timeout=600)
    print(done.stderr)
    assert dict(line.split("\t") for line in done.stdout.splitlines()) == EXPECTED

"""`ziplake sync` on a database of any kind, and the comparison of what it has stored with that database."""

import json
import sqlite3
import subprocess
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime

from driver import wait_until


def in_order(rows):
    """Without nulls, since a table keeps the columns that its source has lost."""
    rows = ({name: value for name, value in row.items() if value is not None} for row in rows)
    return sorted(rows, key=lambda row: repr(sorted(row.items())))


def now():
    return datetime.now(UTC)


class Running:
    def __init__(self, process, path):
        self.process, self.path = process, path

    def log(self):
        assert self.process.poll() is None, self.path.read_text()
        return self.path.read_text()

    def says(self, *phrases):
        wait_until(lambda: all(phrase in self.log() for phrase in phrases))


class Synced:
    """A subclass has `url` and `source_rows`. The tables go to the namespace `shop`."""

    def __init__(self, ziplake):
        self.ziplake, self.copies, self.running = ziplake, [], None

    def command(self, *options):
        if "--config" in options:
            return ["sync", *map(str, options)]
        return ["sync", self.url, "--into", "shop", *map(str, options)]

    def sync(self, *options, exits=0):
        """All that it prints."""
        result = self.ziplake.run(*self.command(*options))
        printed = (result.stdout + result.stderr).decode()
        assert result.returncode == exits, printed
        return printed

    def once(self, *options):
        return self.sync("--once", *options)

    def once_until_checkpoint(self, count, *options):
        """The checkpoint after so many fails, which leaves what a kill would. Says whether the run came that far."""
        with closing(sqlite3.connect(self.ziplake.warehouse / "catalog.db")) as catalog:
            catalog.executescript(f"""
                CREATE TABLE checkpoints (number int);
                CREATE TRIGGER failing BEFORE UPDATE ON iceberg_tables WHEN old.table_name = 'shop__source' BEGIN
                    SELECT RAISE(ABORT, 'a checkpoint too many') WHERE (SELECT count(*) FROM checkpoints) = {count};
                    INSERT INTO checkpoints VALUES (1);
                END;
            """)
            result = self.ziplake.run(*self.command("--once", *options))
            catalog.executescript("DROP TRIGGER failing; DROP TABLE checkpoints")
        assert result.returncode == 0 or b"a checkpoint too many" in result.stderr, result
        return result.returncode != 0

    def compare(self, *options, exits=0):
        """By table."""
        result = self.ziplake.run(*self.command("--compare", "-o", "json", *options))
        assert result.returncode == exits, result
        return {table["table"]: table for table in map(json.loads, result.stdout.splitlines())}

    @contextmanager
    def syncing(self, *options):
        """Until the block ends, when it is killed."""
        path = self.ziplake.folder / f"{uuid.uuid4()}.log"
        command = [*self.ziplake.program, *self.command(*options)]
        with path.open("w") as log, subprocess.Popen(command, env=self.ziplake.environment, stderr=log) as process:
            self.running = Running(process, path)
            try:
                yield self.running
            finally:
                process.kill()
                self.running = None
                print("".join(line for line in path.read_text().splitlines(True) if "files_in=" not in line))

    def status(self, table):
        """None if there is no such table."""
        result = self.ziplake.run("status", self.name(table), "-o", "json")
        return json.loads(result.stdout) if result.returncode == 0 else None

    def standing(self, table):
        if self.running:
            self.running.log()
        return (self.status(table) or {}).get("source") or {"behind": "absent"}

    def becomes(self, *tables):
        """Waits until they are current, with the source's rows."""
        for table in tables:
            wait_until(lambda t=table: not self.standing(t)["behind"] and self.rows(t) == self.source_rows(t))

    def name(self, table):
        return table if "." in table else f"shop.{table}"

    def rows(self, table, *options):
        rows = self.ziplake.rows("scan", self.name(table), *options)
        return in_order({name: row[name] for name in row if not name.startswith("valid_")} for row in rows)

    def history(self, table, *key):
        return self.ziplake.rows("history", self.name(table), *key)

    def types(self, table):
        return {column["name"]: column["type"] for column in self.status(table)["columns"]}

    def tables(self):
        return sorted(table["table"] for table in self.ziplake.report("tables"))

    def truncates(self, table):
        """How often the table has been emptied, as by a load that replaces its rows."""
        return len(self.ziplake.iceberg(f"{self.name(table)}__changes").scan("_event_op = 'truncate'").to_arrow())

    def copy(self, *tables):
        """Notes the tables as they are."""
        self.copies += [(table, now(), self.source_rows(table)) for table in tables]

    def check(self, *tables):
        """The open rows equal the source's, and the rows as of each copy equal that."""
        for table in tables:
            self.ziplake("verify", self.name(table))
            assert self.rows(table) == self.source_rows(table), table
        for number, (table, moment, rows) in enumerate(self.copies):
            assert self.rows(table, "--at", moment.isoformat()) == rows, f"copy {number}, of {table}"


def balances_by_time(synced, columns):
    """After each time at which any table changed, the sum of each table's column."""
    steps = {}
    for place, (table, column) in enumerate(columns.items()):
        select = f"{column},valid_from,valid_to"
        for version in synced.ziplake.rows("scan", synced.name(table), "--all", "--select", select):
            steps.setdefault(version["valid_from"], [0] * len(columns))[place] += version[column]
            steps.setdefault(version["valid_to"], [0] * len(columns))[place] -= version[column]
    sums = [0] * len(columns)
    for time in sorted(steps)[:-1]:
        sums = [total + step for total, step in zip(sums, steps[time], strict=True)]
        yield time, sums

"""The source's tables, which have the columns and the kinds of values of `generate.users`."""

import os

from measure import Options

from .postgres import Postgres

DEFINITIONS = """
    CREATE TYPE person AS (
        id bigint, name text, email text, phone text, city text, tier text, balance numeric(12,2),
        updated_at timestamptz
    );
    CREATE FUNCTION draw(below bigint) RETURNS bigint LANGUAGE sql RETURN floor(random() * below);
    CREATE FUNCTION any_city() RETURNS text LANGUAGE sql RETURN 'Town ' || draw(200);
    CREATE FUNCTION any_tier() RETURNS text LANGUAGE sql
        RETURN ('{free,bronze,silver,gold,platinum}'::text[])[1 + draw(5)];
    CREATE FUNCTION any_balance() RETURNS numeric LANGUAGE sql RETURN draw(10000000) / 100.0;
"""
# The columns after the id, for an INSERT.
NEW = """
    'Given' || draw(1000) || ' Kin' || draw(5000), 'm' || draw(1000000000000) || '@host' || draw(20) || '.example',
    '+1' || 2000000000 + draw(8000000000), any_city(), any_tier(), any_balance(), clock_timestamp()
"""
# For an UPDATE.
CHANGED = "city = any_city(), tier = any_tier(), balance = any_balance(), updated_at = clock_timestamp()"


def create(source: Postgres, tables: list[str], rows: int) -> None:
    """Each gets the ids from 1 to `rows`."""
    filled = (
        f"""CREATE TABLE {table} (LIKE person);
            INSERT INTO {table} SELECT id, {NEW} FROM generate_series(1, {rows}) id;
            ALTER TABLE {table} ADD PRIMARY KEY (id);"""
        for table in tables
    )
    # Without the vacuum, the first side to read would pay for marking the rows as committed.
    source.sql(f"{DEFINITIONS} SELECT setseed(0); {''.join(filled)} VACUUM (FREEZE, ANALYZE); CHECKPOINT;")
    os.sync()


def create_standard(source: Postgres, options: Options) -> int:
    """The table `users`, of the standard workload's size, which it gives."""
    keys = options.scaled(2_000_000, 2_000)
    create(source, ["users"], keys)
    return keys

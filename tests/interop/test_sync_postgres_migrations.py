"""Migrations need no hand, whether ziplake runs through them or finds them when it is back."""

from contextlib import nullcontext

import pytest

from postgres_shop import USERS, server, shop  # noqa: F401

# ruff: noqa: F811


@pytest.fixture(params=["running", "stopped"])
def migrating(request, shop):
    """Runs statements with a change to a row after each, and has ziplake follow."""

    def migrate(*steps, table="users"):
        is_running = request.param == "running"
        shop.once()
        with shop.syncing("--commit-interval", "100ms") if is_running else nullcontext():
            if is_running:
                shop.running.says("the source is running")
            shop.sql(*steps)
            if is_running:
                shop.becomes(table)
        shop.once()
        shop.check(table)

    shop.sql(USERS, "INSERT INTO users VALUES (1, 'a', 1.25), (2, 'b', 2.25), (3, 'c', 3.25)")
    return migrate


def test_columns_come_and_go_and_widen(shop, migrating):
    migrating(
        "ALTER TABLE users ADD note text, ALTER balance TYPE numeric(14,2)",
        "UPDATE users SET note = 'new' WHERE id = 1",
    )
    assert (shop.types("users")["balance"], shop.truncates("users")) == ("decimal(14,2)", 0)
    migrating(
        "ALTER TABLE users ADD tier text NOT NULL DEFAULT 'free', ADD serial serial",
        "UPDATE users SET balance = 9 WHERE id = 1",
        "ALTER TABLE users ALTER id TYPE bigint, ALTER balance TYPE numeric(20,4), DROP name",
        "INSERT INTO users (id, balance) VALUES (5000000000, 0.0001)",
    )
    assert [shop.types("users")[column] for column in ("id", "balance")] == ["bigint", "decimal(20,4)"]
    assert [version["balance"] for version in shop.history("users", 1)][:3] == [1.25, 1.25, 9]
    migrating(
        "ALTER TABLE users ADD brief int", "UPDATE users SET brief = 1", "ALTER TABLE users DROP brief, ADD b int"
    )
    migrating("ALTER TABLE users ALTER balance TYPE numeric(20,4) USING balance * 100")
    migrating("ALTER TABLE users ALTER serial TYPE text", "UPDATE users SET serial = 'x' WHERE id = 2")


def test_history_goes_on_under_new_names(shop, migrating):
    migrating(
        "UPDATE users SET name = 'first' WHERE id = 1",
        "ALTER TABLE users RENAME name TO between_names",
        "UPDATE users SET between_names = 'second' WHERE id = 1",
        "ALTER TABLE users RENAME between_names TO title; ALTER TABLE users ADD name text",
        "ALTER TABLE users RENAME id TO person; ALTER TABLE users RENAME TO people",
        "UPDATE people SET title = 'third', name = 'other' WHERE person = 1",
        table="people",
    )
    versions = [(version["title"], version["name"]) for version in shop.history("people", 1)]
    assert versions == [("a", None), ("first", None), ("second", None), ("third", "other")]
    assert (shop.tables(), shop.truncates("people")) == (["shop.people"], 0)

    shop.sql("ALTER TABLE people RENAME TO users")
    migrating("ALTER TABLE users DROP title; ALTER TABLE users RENAME name TO title")
    assert [(version["title_dropped"], version["title"]) for version in shop.history("users", 1)][-2:] == [
        ("third", "other"),
        (None, "other"),
    ]


def test_a_table_that_takes_anothers_name_takes_its_history(shop, migrating):
    migrating(
        "CREATE TABLE copy (LIKE users INCLUDING ALL); INSERT INTO copy SELECT id, upper(name), balance FROM users",
        "ALTER TABLE users RENAME TO old; ALTER TABLE copy RENAME TO users",
        "UPDATE users SET balance = 0 WHERE id = 2",
    )
    assert [version["name"] for version in shop.history("users", 1)] == ["a", "A"]
    migrating(
        "UPDATE users SET name = 'last' WHERE id = 1",
        f"DROP TABLE old, users; {USERS}",
        "INSERT INTO users VALUES (9, 'anew', 0)",
    )
    assert ([version["name"] for version in shop.history("users", 1)], shop.rows("old")) == (["a", "A", "last"], [])


def test_a_renamed_label_changes_its_rows(shop, migrating):
    shop.sql("CREATE TYPE tier AS ENUM ('free'); ALTER TABLE users ADD tier tier DEFAULT 'free'")
    migrating("ALTER TYPE tier ADD VALUE 'gold' BEFORE 'free'", "UPDATE users SET tier = 'gold' WHERE id = 1")
    assert shop.truncates("users") == 0
    migrating("ALTER TYPE tier RENAME VALUE 'free' TO 'basic'")

"""No migration gets an excluded or hashed column stored in the clear, on any database."""

import pytest

from postgres_shop import Shop, server  # noqa: F401
from servers.mysql import mysql  # noqa: F401
from test_sync_mysql import SyncedShop

# ruff: noqa: F811

USERS = "CREATE TABLE users (id int PRIMARY KEY, email text, password text)"
ROWS = "INSERT INTO users VALUES (1, 'ann@secret', 'secret 1')"
MASKS = ("--exclude-columns", "users.password", "--hash-columns", "users.email")
RENAMES = "ALTER TABLE users RENAME COLUMN password TO phrase, RENAME COLUMN email TO address"


@pytest.fixture
def on_mysql(mysql, ziplake):
    return SyncedShop(mysql, ziplake)


@pytest.fixture
def on_postgres(server, ziplake):
    return Shop(server, ziplake)


def assert_no_secret(shop):
    for table in shop.tables():
        assert "secret" not in str(shop.ziplake.iceberg(f"{table}__changes").scan().to_arrow().to_pylist()), table


def assert_masked(shop, table, hashed):
    assert [(sorted(row), len(row[hashed])) for row in shop.rows(table)] == [(sorted(["id", hashed]), 64)]
    assert_no_secret(shop)


@pytest.mark.parametrize("was_stored", [True, False])
def test_masks_follow_a_rename_while_the_table_is_parked(on_mysql, was_stored):
    shop = on_mysql
    shop.sql(USERS, ROWS, "CREATE TABLE other (id int PRIMARY KEY)")
    if was_stored:
        shop.once(*MASKS)
    shop.sql("ALTER TABLE users DROP PRIMARY KEY")
    assert "shop.users is parked" in shop.once(*MASKS)
    shop.sql(RENAMES)
    shop.once(*MASKS)
    shop.sql("ALTER TABLE users ADD PRIMARY KEY (id)")
    assert "parked" not in shop.once(*MASKS)
    assert_masked(shop, "users", "address")
    assert len(shop.history("users", 1)) == 1


def test_a_rename_within_a_gap_parks_the_table_until_the_user_decides(on_mysql):
    shop = on_mysql
    shop.sql(USERS, ROWS, "FLUSH BINARY LOGS")
    shop.once(*MASKS)
    shop.sql("ALTER TABLE users RENAME COLUMN password TO phrase, ADD tier int DEFAULT 1")
    shop.sql("RESET MASTER" if shop.server.is_mariadb else "RESET BINARY LOGS AND GTIDS")
    for _ in range(2):
        assert "column phrase is new, and may be the excluded or hashed column password" in shop.once(*MASKS)
    decided = (*MASKS, "--exclude-columns", "users.phrase")
    assert "list users.tier under" in shop.once(*decided)
    assert "parked" not in shop.once(*decided, "--unmasked-columns", "users.tier")
    assert [sorted(row) for row in shop.rows("users")] == [["email", "id", "tier"]]
    assert_no_secret(shop)


def check_a_copy_is_parked(shop, creation):
    shop.sql(USERS, ROWS, "CREATE TABLE shops (id int PRIMARY KEY, email text)")
    assert "parked" not in shop.once(*MASKS), "the patterns were written for the tables that are there at first"
    shop.sql(creation, "INSERT INTO copy SELECT * FROM users", "CREATE TABLE plain (id int PRIMARY KEY, n int)")
    for _ in range(2):
        assert "shop.copy is parked: its column email may be a copy" in shop.once(*MASKS)
    assert shop.tables() == ["shop.plain", "shop.shops", "shop.users"]

    shop.sql("ALTER TABLE copy RENAME COLUMN password TO phrase")
    decided = (*MASKS, "--hash-columns", "copy.email")
    assert "shop.copy is parked: its column phrase" in shop.once(*decided)
    assert "parked" not in shop.once(*decided, "--exclude-columns", "copy.phrase")
    assert_masked(shop, "copy", "email")


def test_a_copy_is_parked_on_mysql(on_mysql):
    check_a_copy_is_parked(on_mysql, "CREATE TABLE copy LIKE users")


def test_a_copy_is_parked_on_postgres(on_postgres):
    check_a_copy_is_parked(on_postgres, "CREATE TABLE copy (LIKE users INCLUDING ALL)")


def test_a_table_that_is_swapped_out_is_parked(on_mysql):
    shop, options = on_mysql, (*MASKS, "--exclude", "_*")
    shop.sql(USERS, ROWS)
    shop.once(*options)
    shop.sql("CREATE TABLE _new LIKE users", "INSERT INTO _new SELECT * FROM users")
    shop.sql("RENAME TABLE users TO old, _new TO users")
    printed = shop.once(*options)
    assert "shop.old is parked" in printed and "shop.users is parked" not in printed
    assert_masked(shop, "users", "email")


def check_a_swapped_in_rename_is_parked(shop, creation, swap):
    options = (*MASKS, "--exclude", "_*")
    shop.sql(USERS, ROWS)
    shop.once(*options)
    shop.sql(creation, "ALTER TABLE _new RENAME COLUMN password TO phrase", "INSERT INTO _new SELECT * FROM users")
    shop.sql(swap, "UPDATE users SET phrase = 'secret 2'")
    assert "shop.users is parked: its column phrase is new" in shop.once(*options)
    assert "parked" not in shop.once(*options, "--exclude-columns", "users.phrase")
    assert_masked(shop, "users", "email")


def test_a_column_that_was_renamed_in_a_working_copy_parks_its_table_on_mysql(on_mysql):
    swap = "RENAME TABLE users TO _old, _new TO users"
    check_a_swapped_in_rename_is_parked(on_mysql, "CREATE TABLE _new LIKE users", swap)


def test_a_column_that_was_renamed_in_a_working_copy_parks_its_table_on_postgres(on_postgres):
    swap = "ALTER TABLE users RENAME TO _old; ALTER TABLE _new RENAME TO users"
    check_a_swapped_in_rename_is_parked(on_postgres, "CREATE TABLE _new (LIKE users INCLUDING ALL)", swap)


def check_plain_migrations_need_no_hand(shop):
    shop.sql(USERS, ROWS, "CREATE TABLE shops (id int PRIMARY KEY)")
    shop.once(*MASKS)
    for migration in [
        "ALTER TABLE users RENAME COLUMN email TO address",
        "ALTER TABLE users DROP password",
        "ALTER TABLE users ADD tier int DEFAULT 1",
        "ALTER TABLE shops ADD address varchar(9) DEFAULT 'here'",
        "ALTER TABLE users RENAME TO people",
    ]:
        shop.sql(migration)
        assert "parked" not in shop.once(*MASKS), migration
    assert [sorted(row) for row in shop.rows("people")] == [["address", "id", "tier"]]
    assert_no_secret(shop)


def test_plain_migrations_of_a_masked_table_need_no_hand_on_mysql(on_mysql):
    check_plain_migrations_need_no_hand(on_mysql)


def test_plain_migrations_of_a_masked_table_need_no_hand_on_postgres(on_postgres):
    check_plain_migrations_need_no_hand(on_postgres)

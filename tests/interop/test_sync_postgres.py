"""`ziplake sync` on PostgreSQL, from the first check to `--detach`."""

import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import requests

from driver import wait_until
from postgres_shop import LARGE, OWNER_PASSWORD, USERS, Shop, server, shop  # noqa: F401
from servers.loopback import certify
from servers.postgres import running
from syncing import now

# ruff: noqa: F811


def test_every_state_can_be_looked_up(shop):
    shop.sql(USERS, "INSERT INTO users VALUES (1, 'Ada', 1.25), (2, 'Björn', 2)")
    shop.sql("CREATE SCHEMA sales", "CREATE TABLE sales.users (id uuid PRIMARY KEY)", "CREATE VIEW v AS SELECT 1")
    assert "Synced 2 tables" in shop.once("--backdate", "2020-01-01")
    assert shop.tables() == ["shop.users", "shop_sales.users"]
    for change in [
        "UPDATE users SET balance = 3 WHERE id = 1",
        "UPDATE users SET id = 3 WHERE id = 2",
        "DELETE FROM users WHERE id = 1; INSERT INTO users VALUES (1, 'again', NULL)",
        "INSERT INTO users VALUES (4, 'gone', 0); TRUNCATE users; INSERT INTO users VALUES (5, 'after', 5)",
    ]:
        shop.copy("users")
        shop.sql(change)
    shop.once()
    shop.check("users")
    assert shop.history("users", 2)[0]["valid_from"] == datetime(2020, 1, 1, tzinfo=UTC)
    assert shop.ziplake.pending() == 0
    assert len(shop.ziplake.iceberg().scan().to_arrow()) == 6, "other engines see every version"

    assert "still keeps the log" in shop.sync("--detach", "--warehouse", shop.ziplake.folder / "elsewhere")
    assert "Dropped the slot" in shop.sync("--detach")
    assert "was detached" in shop.sync("--compare", exits=1)
    assert shop.standing("users")["behind"].startswith("detached")
    assert (shop.slots(), shop.sql("SELECT * FROM pg_publication")) == ([], [])
    shop.check("users")


def test_a_dry_run_names_every_obstacle_at_once_and_changes_nothing(ziplake):
    with running(wal_level="replica") as fresh:
        shop = Shop(fresh, ziplake)
        user = shop.database
        shop.sql(USERS, "CREATE TABLE keyless (n int)", "CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY)")
        shop.as_superuser(f"ALTER ROLE {user} NOREPLICATION; CREATE TABLE theirs (id int PRIMARY KEY)")
        printed = shop.sync("--dry-run", "--exclude", "users.name,nothing", exits=1)
        mends = [
            "ALTER SYSTEM SET wal_level = logical;",
            f'ALTER ROLE "{user}" REPLICATION;',
            "ALTER TABLE public.scratch SET LOGGED;",
            f'GRANT SELECT ON public.theirs TO "{user}";',
            f'GRANT ziplake TO "{user}";',
        ]
        others = ["public.keyless ADD PRIMARY KEY", "users.name, which is a column", "nothing, which matches no table"]
        assert [phrase for phrase in mends + others if phrase not in printed] == []
        assert not ziplake.warehouse.exists()
        assert all(mend in shop.sync(*task, exits=1) for task in ([], ["--once"]) for mend in mends[:2])
        assert shop.sql("SELECT * FROM pg_publication") == []

        shop.as_superuser("\n".join(mends))
        with fresh.stopped():
            pass
        assert "Nothing is in the way of syncing 3 tables" in shop.sync("--dry-run", "--exclude", "keyless")


def test_a_table_that_cannot_be_published_is_parked_and_the_applications_writes_go_on(shop):
    shop.sql(
        USERS,
        "CREATE TABLE keyless (id int, n int)",
        "CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, n int)",
        "CREATE TABLE coded (code text NOT NULL UNIQUE, n int)",
        "CREATE TABLE hidden (id int PRIMARY KEY, n int); ALTER TABLE hidden REPLICA IDENTITY NOTHING",
    )
    awkward = ["keyless", "deferred", "coded", "hidden"]
    shop.sql(*(f"INSERT INTO {table} VALUES (1, 1), (2, 2), (3, 3)" for table in awkward))
    mends = [
        "ALTER TABLE public.deferred REPLICA IDENTITY FULL;",
        "ALTER TABLE public.coded REPLICA IDENTITY USING INDEX coded_code_key;",
        "ALTER TABLE public.hidden REPLICA IDENTITY USING INDEX hidden_pkey;",
    ]
    with shop.syncing() as sync:
        sync.says("shop.keyless is parked", *mends)
        shop.sql("INSERT INTO users VALUES (1, 'a', 1)", *(f"UPDATE {table} SET n = n + 1" for table in awkward))
        shop.becomes("users")
        assert shop.published() == ["users"]
        assert b"shop.keyless is parked: " in shop.ziplake.run("status").stderr

        shop.sql(*mends, "ALTER TABLE keyless ADD PRIMARY KEY (id)")
        shop.becomes(*awkward)
        shop.sql("UPDATE deferred SET id = id + 1", "UPDATE deferred SET id = 6 - id", "UPDATE coded SET code = -n")
        shop.sql("ALTER TABLE users DROP CONSTRAINT users_pkey")
        wait_until(lambda: "no primary key" in (shop.standing("users")["behind"] or ""))
        shop.sql("UPDATE users SET name = 'while parked'", "ALTER TABLE users ADD PRIMARY KEY (id)")
        shop.becomes("users", *awkward)
    shop.check("users", *awkward)
    assert shop.truncates("deferred") == 0, "the shifted keys came from the log"


def test_two_rows_under_a_configured_key_park_their_table(shop):
    shop.sql("CREATE TABLE visits (day int, n int); ALTER TABLE visits REPLICA IDENTITY FULL")
    shop.sql("INSERT INTO visits VALUES (1, 1), (2, 2)")
    config = shop.config(tables='[sources.shop.tables.visits]\nkey = ["day"]')
    shop.once("--config", config)
    shop.sql("UPDATE visits SET day = day + 1", "DELETE FROM visits WHERE day = 2", "INSERT INTO visits VALUES (2, 7)")
    assert "same key" not in shop.once("--config", config)
    shop.check("visits")
    # Gone again before ziplake looks, but the delete has ended the key.
    shop.sql("INSERT INTO visits VALUES (2, 8)", "DELETE FROM visits WHERE n = 8")
    assert "two rows may have had the same key (day)" in shop.once("--config", config)
    shop.check("visits")
    shop.sql("INSERT INTO visits VALUES (3, 9)")
    assert "parked: two rows of public.visits have the same key (day)" in shop.once("--config", config)
    shop.sql("DELETE FROM visits WHERE n = 2")
    shop.once("--config", config)
    shop.check("visits")


def test_a_dry_run_and_a_comparison_tell_of_tables_that_were_never_loaded(shop):
    shop.sql(USERS, "CREATE TABLE keyless (n int)", "CREATE TABLE copy (id int PRIMARY KEY, name text)")
    options = ("--exclude-columns", "users.name")
    shop.once(*options, "--exclude", "copy")
    shop.once(*options)
    compared = shop.sync("--compare", *options, exits=1)
    assert [compared.count(f"shop.{table} is parked") for table in ("keyless", "copy")] == [1, 1]

    shop.sql("ALTER TABLE keyless ADD PRIMARY KEY (n)")
    printed = shop.sync("--dry-run", *options)
    assert "public.copy is parked: its column name" in printed and "take 2 tables, and try 1 again" in printed


def test_a_dry_run_names_the_columns_that_are_called_as_ziplakes_own(shop):
    shop.sql("CREATE TABLE prices (id int PRIMARY KEY, valid_from date, valid_to date)")
    shop.sql("INSERT INTO prices VALUES (1)")
    assert "its valid_from and valid_to" in shop.sync("--dry-run", exits=1)
    mend = ("--valid-columns", "since,until")
    assert "Nothing is in the way" in shop.sync("--dry-run", *mend)
    shop.once(*mend)
    assert "Nothing is in the way" in shop.sync("--dry-run")


def test_a_task_says_that_it_waits_for_a_running_sync(shop):
    shop.sql(USERS)
    with shop.syncing() as sync:
        sync.says("the source is running")
        command, environment = [*shop.ziplake.program, *shop.command("--once")], shop.ziplake.environment
        waiting = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        first_line = waiting.stderr.readline()
    with waiting:
        waiting.kill()
    assert "waiting up to 15s" in first_line


def test_the_checkpoints_files_stay_few(shop):
    shop.sql(USERS, "INSERT INTO users VALUES (1, 'a', 0)")
    checkpoints = set()
    with shop.syncing("--commit-interval", "10ms"):
        shop.becomes("users")
        while len(checkpoints) < 20:
            shop.sql("UPDATE users SET balance = balance + 1")
            checkpoints.add(shop.standing("users")["position"])
    folder = Path(shop.ziplake.iceberg("shop.shop__source").location().removeprefix("file://"))
    # The present one, ten before it, and any of the commit that the kill cut short.
    assert 11 <= len([path for path in folder.rglob("*") if path.is_file()]) <= 13


def test_a_new_table_waits_for_its_writers_while_the_others_stream(shop):
    shop.sql(USERS, "CREATE TABLE later (id int PRIMARY KEY)")
    shop.once("--exclude", "later")
    # The log will lack this row, as the table is not published yet, and so will any snapshot before its commit.
    with shop.connect() as connection, connection.cursor() as writer:
        writer.execute("BEGIN; INSERT INTO later VALUES (1)")
        with shop.syncing():
            wait_until(lambda: shop.published() == ["later", "users"])
            shop.sql("INSERT INTO users VALUES (1, 'meanwhile', 1)")
            shop.becomes("users")
            writer.execute("COMMIT")
            shop.becomes("later")
    assert shop.rows("later") == [{"id": 1}]


def test_a_publication_of_the_users_is_used_as_it_is(shop):
    shop.sql(USERS, "INSERT INTO users VALUES (1, 'a', 1)", "CREATE TABLE private (id int PRIMARY KEY)")
    shop.sql('CREATE PUBLICATION "It\'s mine" FOR TABLE users')
    own = ["--publication", "It's mine", "--slot", shop.database]
    assert "parked" not in shop.once(*own)
    shop.sql("UPDATE users SET name = 'b'")
    assert "It's mine\" ADD TABLE ONLY public.private;" in shop.once(*own, "--tables", "users,private")
    shop.check("users")
    assert [slot["slot_name"] for slot in shop.slots()] == [shop.database]
    shop.sync("--detach", *own)
    assert (shop.slots(), shop.published()) == ([], ["users"])


def test_excluded_and_hashed_columns_are_never_stored_in_the_clear(shop):
    shop.sql("CREATE TABLE users (id int PRIMARY KEY, email text, password text, seen int)")
    shop.sql("CREATE TABLE orders (id int PRIMARY KEY, email text)", "INSERT INTO orders VALUES (1, 'ann@secret')")
    shop.sql("INSERT INTO users VALUES (1, 'ann@secret', 'secret 1', 0)")
    rules = ["--exclude-columns", "users.password", "--hash-columns", "email", "--untracked", "seen"]
    assert "pasword, which matches no column" in shop.sync("--once", "--exclude-columns", "pasword", exits=1)
    printed = shop.once(*rules)
    shop.sql(
        "UPDATE users SET seen = 1, password = 'secret 2'",
        "ALTER TABLE users RENAME password TO phrase; ALTER TABLE users RENAME email TO address",
        "ALTER TABLE users RENAME TO people",
        "INSERT INTO people VALUES (2, 'bob@secret', 'secret 3', 0)",
    )
    printed += shop.once(*rules) + shop.sync("--compare", *rules)
    people = sorted(shop.rows("people", "--all"), key=lambda row: row["id"])
    assert [sorted(row) for row in people] == [["address", "id", "seen"]] * 2
    assert shop.status("people")["rules"]["exclude-columns"] == "phrase"
    assert (people[0]["seen"], people[0]["address"]) == (1, shop.rows("orders")[0]["email"])
    logs = [shop.ziplake.iceberg(f"shop.{table}__changes").scan().to_arrow() for table in ("people", "orders")]
    assert "secret" not in printed + str([log.to_pylist() for log in logs])
    assert not [path for path in shop.ziplake.warehouse.rglob("*") if path.is_file() and b"secret" in path.read_bytes()]


def test_masking_a_stored_column_parks_even_an_idle_table(shop):
    shop.sql(USERS, "CREATE TABLE orders (id int PRIMARY KEY)", "INSERT INTO users VALUES (1, 'Ann', 0)")
    shop.once()
    for option in ("--exclude-columns", "--hash-columns"):
        assert "name is stored in the clear" in shop.once(option, "name")
        shop.once()
        shop.check("users")


def test_a_hashed_column_may_be_stored_under_another_name(shop):
    shop.sql(USERS, "INSERT INTO users VALUES (1, 'Ann', 0)")
    for _ in range(2):
        assert "parked" not in shop.once("--hash-columns", "name", "--rename", "name=person")
    assert [len(row["person"]) for row in shop.rows("users")] == [64]


def test_compare_finds_and_repairs_what_the_log_did_not_bring(shop):
    shop.sql(USERS, "INSERT INTO users SELECT n, 'user', n FROM generate_series(1, 100) n")
    shop.once()
    shop.sql("UPDATE users SET name = 'no difference, only lag' WHERE id = 9")
    assert shop.compare()["shop.users"]["rows"] == 100
    wrong = shop.ziplake.folder / "wrong.jsonl"
    wrong.write_text('{"id": 1, "name": "wrong"}\n{"id": 101, "name": "extra"}\n')
    shop.ziplake("ingest", "shop.users", wrong, "--at", now().isoformat())
    shop.ziplake("erase", "shop.users", 2)
    found = shop.compare(exits=1)["shop.users"]
    assert [found[kind] for kind in ("missing", "extra", "different")] == [1, 1, 1]
    with shop.syncing():
        shop.sql("UPDATE users SET name = 'later' WHERE id = 9")
        wait_until(lambda: shop.history("users", 9)[-1]["name"] == "later")
        assert shop.compare("--repair")["shop.users"]["repaired"] == 3
        shop.sql("UPDATE users SET balance = 0 WHERE id = 1")
        shop.compare()
    shop.check("users")


def test_idle_tables_commit_nothing_and_the_slot_moves_on(shop):
    def pointers():
        return [shop.ziplake.iceberg(f"shop.{table}").metadata_location for table in ("idle", "idle__changes")]

    shop.sql(USERS, "CREATE TABLE idle (id int PRIMARY KEY)", "CREATE TABLE other (n int)")
    shop.once("--exclude", "other")
    with shop.ziplake.serving("--config", shop.config(settings='exclude = ["other"]'), "--no-worker") as url:
        before = pointers()
        shop.sql("INSERT INTO users VALUES (1, 'a', 1)")
        shop.becomes("users")
        moment = now()
        ((end,),) = (row.values() for row in shop.sql("INSERT INTO other VALUES (1)", "SELECT pg_current_wal_lsn()"))
        passed = f"database = current_database() AND confirmed_flush_lsn >= '{end}'"
        wait_until(lambda: shop.sql(f"SELECT 1 FROM pg_replication_slots WHERE {passed}"))
        shop.ziplake("wait", "shop.idle", "--until", moment.isoformat(), "--timeout", "2m")
        assert pointers() == before

        (source,) = requests.get(f"{url}/api/v1/sources", timeout=60).json()
        assert (source["state"], source["current_tables"], source["parked"]) == ("running", 2, [])
        assert 'ziplake_source_retained_bytes{source="shop"}' in requests.get(f"{url}/metrics", timeout=60).text
    assert shop.standing("idle")["retained_bytes"] >= 0
    assert "of WAL" in shop.ziplake("status", "shop.idle").decode()


def test_a_lost_slot_is_mended_by_a_new_snapshot(shop):
    shop.sql(USERS, "INSERT INTO users VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)")
    shop.sql("CREATE TABLE dropped (id int PRIMARY KEY)", "INSERT INTO dropped VALUES (1)")
    shop.once()
    shop.copy("users", "dropped")
    slot = shop.slots()[0]["slot_name"]
    for number, (loss, cause) in enumerate(
        [
            (f"SELECT pg_drop_replication_slot('{slot}'); DROP TABLE dropped", "does not exist any more"),
            (f"SELECT pg_replication_slot_advance('{slot}', pg_current_wal_lsn())", "has been moved past"),
            (f"DROP PUBLICATION {slot}", "is not the one that was read"),
        ]
    ):
        shop.sql(f"DELETE FROM users WHERE id = {number + 1}", f"INSERT INTO users VALUES ({number + 10}, 'new', 0)")
        shop.sql(loss)
        printed = shop.once()
        assert cause in printed and "closes the gap" in printed
        shop.check("users")
    assert shop.rows("dropped") == []
    assert len(shop.history("users", 10)) == 1, "rows that did not change get no version"


def test_a_transaction_larger_than_memory_commits_whole(shop):
    shop.sql("CREATE TABLE documents (id int PRIMARY KEY, body text)")
    shop.once()
    shop.sql(f"INSERT INTO documents SELECT n, n || {LARGE} FROM generate_series(1, 6000) n")
    shop.once("--memory", "16MiB")
    times = shop.ziplake.rows("scan", "shop.documents", "--select", "valid_from")
    assert (len(times), len({row["valid_from"] for row in times})) == (6000, 1)
    shop.compare()


def test_tls_and_passwords_are_as_for_psql(shop, tmp_path):
    def synced(query, **environment):
        url = f"{shop.url}?{query}"
        result = shop.ziplake.run("sync", url, "--dry-run", ZIPLAKE_LOG="trace", **environment)
        printed = (result.stdout + result.stderr).decode()
        assert OWNER_PASSWORD not in printed and "wrong-secret" not in printed
        return result.returncode, printed

    assert synced(f"sslmode=verify-full&sslrootcert={shop.server.ca}")[0] == synced("sslmode=disable")[0] == 0
    for mode in ("require", "verify-ca", "verify-full"):
        assert "certificate" in synced(f"sslmode={mode}&sslrootcert={certify(tmp_path)}")[1]
    assert "password authentication failed" in synced("password=wrong-secret")[1]
    del shop.ziplake.environment["PGPASSWORD"]
    assert "set PGPASSWORD" in synced("", PGPASSFILE=str(tmp_path / "pgpass"))[1]
    (tmp_path / "pgpass").write_text(f"127.0.0.1:*:*:{shop.database}:{OWNER_PASSWORD}\n")
    (tmp_path / "pgpass").chmod(0o600)
    assert synced("sslmode=require", PGPASSFILE=str(tmp_path / "pgpass"))[0] == 0


def test_another_database_cannot_write_over_a_history(shop, server, ziplake):
    shop.sql(USERS)
    assert json.loads(ziplake(*shop.command("--once", "-o", "json")))["tables"] == 1
    assert f"follows the PostgreSQL database {shop.database}" in Shop(server, ziplake).sync("--once", exits=1)


def test_the_help_offers_no_order(ziplake):
    printed = ziplake("sync", "--help").decode()
    assert "--grain" in printed and "--order" not in printed

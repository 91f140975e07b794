"""Catching up on 1,000,000 changes in PostgreSQL's log, beside pg_recvlogical and Debezium.

The peers read copies of ziplake's slot, so all sides decode the same WAL. They throw their changes away.
"""

import os

from measure import Options, execute, require
from report import duration, gibibytes, print_table, print_target

from . import debezium, postgres, users
from .warehouse import PUBLICATION, SLOT, Warehouse

# Each transaction also has one insert and one delete.
UPDATES = 8


def change(source: postgres.Postgres, keys: int, transactions: int) -> None:
    """A prime shuffles the ids. The first of them are deleted in turn, and the rest updated at random."""
    source.sql(f"""
        DO $$ DECLARE place bigint; BEGIN
            FOR number IN 0..{transactions - 1} LOOP
                FOR _ IN 1..{UPDATES} LOOP
                    place := {transactions} + draw({keys - transactions});
                    UPDATE users SET {users.CHANGED} WHERE id = 1 + place * 2654435761 % {keys};
                END LOOP;
                INSERT INTO users SELECT {keys + 1} + number, {users.NEW};
                DELETE FROM users WHERE id = 1 + number * 2654435761 % {keys};
                COMMIT;
            END LOOP;
        END $$;
        CHECKPOINT;
    """)
    os.sync()


def receive_seconds(source: postgres.Postgres, slot: str) -> float:
    end = source.value("SELECT pg_current_wal_flush_lsn()")
    stream = ["--start", "--no-loop", f"--slot={slot}", f"--endpos={end}", f"--file={os.devnull}", "--fsync-interval=0"]
    plugin = ["--option=proto_version=1", f"--option=publication_names={PUBLICATION}"]
    run = execute(postgres.PROGRAMS / "pg_recvlogical", "--dbname", source.url, *stream, *plugin)
    return run.seconds


def require_decoded(source: postgres.Postgres, slot: str, transactions: int) -> None:
    decoded = int(source.value(f"SELECT total_txns FROM pg_stat_replication_slots WHERE slot_name = '{slot}'"))
    require(decoded >= transactions, f"{slot} was sent {decoded} of {transactions} transactions")


def run(options: Options) -> None:
    transactions = options.scaled(100_000, 1_000)
    ops = {"u": UPDATES * transactions, "c": transactions, "d": transactions}
    changes, lacking = sum(ops.values()), debezium.lacks()
    with postgres.running() as source:
        keys, warehouse = users.create_standard(source, options), Warehouse(options.folder / "warehouse", source)
        warehouse.sync_once(keys)
        for copy in "recvlogical", "debezium":
            source.sql(f"SELECT pg_copy_logical_replication_slot('{SLOT}', '{copy}')")
        change(source, keys, transactions)

        floor = receive_seconds(source, "recvlogical")
        require_decoded(source, "recvlogical", transactions)
        ours = warehouse.sync_once(changes)
        peer = None if lacking else debezium.drain(source, "debezium", ops, options.folder)
        print(f"{changes:,} changes to {keys:,} rows, from {source.title}.")
    print(f"Each transaction has {UPDATES} updates, an insert and a delete. Every side's result was checked.")
    print(f"Debezium was skipped: {lacking}.\n" if lacking else "")

    sides = [
        ("`sync --once`, until committed", ours.committed_seconds, ""),
        ("`sync --once`, the whole process with its zip", ours.process.seconds, gibibytes(ours.process.peak_bytes)),
        ("pg_recvlogical, pgoutput", floor, ""),
    ]
    if peer:
        sides.append(("Debezium, from its first batch to its last", peer.streaming_seconds, ""))
        sides.append(("Debezium, the whole process", peer.process.seconds, gibibytes(peer.process.peak_bytes)))
    rows = ([title, duration(seconds), f"{changes / seconds:,.0f}", memory] for title, seconds, memory in sides)
    print_table(["", "Time", "Changes a second", "Peak memory"], rows)
    for until, seconds in ("until committed", ours.committed_seconds), ("with its zip", ours.process.seconds):
        print_target(f"Catching up {until} / pg_recvlogical", seconds / floor, most=1.5)
        if peer:
            print_target(f"Debezium's streaming / catching up {until}", peer.streaming_seconds / seconds, least=5)

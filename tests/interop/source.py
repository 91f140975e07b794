"""A source database of users, which knows what history its changes must produce."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa

END = datetime(9999, 12, 31, tzinfo=UTC)
# The time that the as-of recipes ask for.
MARCH_10 = datetime(2025, 3, 10, tzinfo=UTC)
EVENT = pa.schema(
    {
        "id": pa.int64(),
        "name": pa.string(),
        "tier": pa.string(),
        "_event_op": pa.string(),
        "_event_time": pa.timestamp("us", "UTC"),
    }
)


def in_order(rows):
    return sorted(rows, key=lambda row: (row["id"], row.get("valid_from")))


class Source:
    def __init__(self):
        self.random = random.Random(2025)
        self.events = []

    def emit(self, *events):
        """Takes tuples in the order of EVENT, and gives them as a table to ingest."""
        rows = [dict(zip(EVENT.names, event, strict=True)) for event in events]
        self.events += rows
        return pa.Table.from_pylist(rows, EVENT)

    def month(self, month):
        """200 changes to 60 users in a month of 2025: inserts, updates, no-ops and deletes."""
        events = []
        for second in sorted(self.random.sample(range(28 * 86_400), 200)):
            time = datetime(2025, month, 1, tzinfo=UTC) + timedelta(seconds=second)
            upsert = (
                self.random.choice(["Ada", "Björn", "美玲"]),
                self.random.choice(["free", "gold", None]),
                "upsert",
            )
            change = (None, None, "delete") if self.random.random() < 0.15 else upsert
            events.append((self.random.randrange(60), *change, time))
        return self.emit(*events)

    def log(self):
        return sorted(self.events, key=lambda event: (event["_event_time"], event["id"]))

    def versions(self):
        versions, live = [], {}
        for event in self.log():
            state = {name: event[name] for name in ("id", "name", "tier")} if event["_event_op"] == "upsert" else None
            if before := live.get(event["id"]):
                if state and state.items() <= before.items():
                    continue
                live.pop(event["id"])["valid_to"] = event["_event_time"]
            if state:
                live[event["id"]] = state | {"valid_from": event["_event_time"], "valid_to": END}
                versions.append(live[event["id"]])
        return in_order(versions)

    def at(self, time):
        return [row for row in self.versions() if row["valid_from"] <= time < row["valid_to"]]

    def open(self):
        return [row for row in self.versions() if row["valid_to"] == END]

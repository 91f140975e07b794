"""The rule of docs/reference/order.md for one key: a connector's events follow the source's log, not their times.

Each event's place depends on those that arrived before it, so this is plain Python and no window function. It runs on
the executors, and sees no value of the source.
"""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from itertools import accumulate

# How much later than the state that it shows a snapshot row may be stamped: a day, in microseconds.
SNAPSHOT_WINDOW = 86_400_000_000
SNAPSHOTS = ("snapshot", "load")
IN_FIRST_TRANSACTION = ("first-change", "first-insert", "first-full-delete")
BRINGING_A_ROW = ("insert", "first-insert", "key-change")
LEAVING_A_SHARED_KEY = ("full-delete", "first-full-delete", "key-change")
KINDS = (*SNAPSHOTS, *IN_FIRST_TRANSACTION, *BRINGING_A_ROW, *LEAVING_A_SHARED_KEY, "change")


@dataclass(frozen=True)
class Event:
    # Its place when the key's events are sorted as plain rows are.
    rank: int
    op: str
    time: int
    position: int | None
    arrival: int
    # None for a plain row.
    kind: str | None
    server: int | None
    shard: str | None
    # Equal for events with the same op and values.
    content: int

    @property
    def stamp(self) -> tuple[int, int | None]:
        return self.time, self.position

    @property
    def is_snapshot(self) -> bool:
        return self.kind in SNAPSHOTS

    def sort_key(self) -> tuple[int, bool, int, int]:
        return self.time, self.position is not None, self.position or 0, self.arrival


def steps(events: list[Event], by_time: bool, skew: int) -> list[tuple[int, int]]:
    """The rank of each event that takes effect and the time at which it does, in their order."""
    events = sorted(events, key=lambda event: event.rank)
    timed = follow_the_log(events, skew) if by_time else [(event, event.time) for event in events]
    row, clocks = Row(), accumulate((time for _, time in timed), max)
    return [(event.rank, clock) for (event, _), clock in zip(timed, clocks, strict=True) if row.takes(event)]


def follow_the_log(events: list[Event], skew: int) -> list[tuple[Event, int]]:
    """Arranges the connectors' events, and merges them with the plain rows by the times at which they take effect."""
    plain = [event for event in events if event.kind is None]
    log = Arrangement(skew, min((event.arrival for event in plain if event.op != "truncate"), default=None))
    for event in sorted((event for event in events if event.kind is not None), key=lambda event: event.arrival):
        log.place(event)
    merged, waiting = [], plain[::-1]
    for event, time in ((event, slot.clock) for slot in log.slots for event in slot.events):
        while waiting and waiting[-1].sort_key() < replace(event, time=time).sort_key():
            row = waiting.pop()
            merged.append((row, row.time))
        merged.append((event, time))
    return merged + [(row, row.time) for row in reversed(waiting)]


def from_two_logs(old: Event, new: Event) -> bool:
    return None not in (old.server, new.server) and old.server != new.server


def from_two_partitions(old: Event, new: Event) -> bool:
    return new.position is None and from_two_logs(old, new)


def positions(old: Event, new: Event) -> tuple[int, int] | None:
    """Those of an event and of one that arrived after it, if they are places in the same log."""
    straddles_snapshot = old.is_snapshot and new.kind in IN_FIRST_TRANSACTION
    if old.position is None or new.position is None or from_two_logs(old, new) or straddles_snapshot:
        return None
    return old.position, new.position


@dataclass
class Slot:
    """One place in the log. Its events have the same time and position, and go by arrival."""

    events: list[Event]
    # A snapshot row's time is lowered to that of what follows it.
    time: int
    # When it takes effect: the latest time of this slot and those before it.
    clock: int


@dataclass
class Arrangement:
    skew: int
    # The arrival of the key's first plain row.
    first_plain: int | None
    slots: list[Slot] = field(default_factory=list)
    by_stamp: dict[tuple[int, int | None], list[tuple[Event, Slot]]] = field(default_factory=dict)

    def place(self, new: Event) -> None:
        slot = self.same_stamp_before(len(self.slots), new) or self.replayed(new)
        if slot is None and self.is_outranked(new):
            slot = self.insert(0, new)
        elif slot is None:
            index = self.index_for(new)
            slot = self.same_stamp_before(index, new) or self.insert(index, new)
        slot.events.append(new)
        self.by_stamp.setdefault(new.stamp, []).append((new, slot))

    def same_stamp_before(self, index: int, new: Event) -> Slot | None:
        return self.slots[index - 1] if index > 0 and self.slots[index - 1].events[0].stamp == new.stamp else None

    def replayed(self, new: Event) -> Slot | None:
        """The slot of the event that this one repeats. Without a position, only the values can tell."""
        earlier = self.by_stamp.get(new.stamp, [])
        if new.position is None and earlier and self.continues_past_snapshot(new, *earlier[-1]):
            return None
        return next((slot for old, slot in earlier if new.position is not None or old.content == new.content), None)

    def continues_past_snapshot(self, new: Event, latest: Event, its_slot: Slot) -> bool:
        """Whether it changes the row that `latest` left, and only snapshot rows of that row have come between."""

        def shows_nothing_new(event: Event) -> bool:
            return event.is_snapshot and event.content == latest.content

        last_news = next((slot for slot in reversed(self.slots) if not shows_nothing_new(slot.events[0])), None)
        return not new.is_snapshot and new.content != latest.content and last_news is its_slot

    def is_outranked(self, new: Event) -> bool:
        """Whether it is a row of the key's first snapshot, and only arrives after the changes made while that ran."""

        def outranks(change: Event) -> bool:
            pair = positions(change, new)
            return not change.is_snapshot and (new.kind == "load" or (pair is not None and pair[0] > pair[1]))

        if not (new.is_snapshot and self.slots):
            return False
        first = self.slots[0].events[0]
        return (
            first.time >= new.time - SNAPSHOT_WINDOW
            and first.kind not in BRINGING_A_ROW
            and (self.first_plain is None or self.first_plain > new.arrival)
            and all(outranks(slot.events[0]) for slot in self.slots)
        )

    def index_for(self, new: Event) -> int:
        """Before the first slot that is shown to be later, or else at the end."""

        def is_later_by_time(old: Event) -> bool:
            return self.is_later(old, new) if old.is_snapshot or positions(old, new) else old.time > new.time

        start = bisect_left(self.slots, new.time, key=lambda slot: slot.clock)
        rest = [(index, slot.events[0]) for index, slot in enumerate(self.slots[start:], start)]
        for index, old in rest:
            if self.is_later(old, new):
                # Without positions it is too far back for a step of the clock: it was delivered late.
                by_time = (other for other, old in rest if is_later_by_time(old))
                return index if positions(old, new) or from_two_partitions(old, new) else next(by_time, index)
        return len(self.slots)

    def is_later(self, old: Event, new: Event) -> bool:
        """Whether `old` came after `new` in the source's log, although it arrived before."""
        ahead, pair = old.time - new.time, positions(old, new)
        if pair is not None:
            return pair[0] > pair[1] if pair[0] != pair[1] else not old.is_snapshot and ahead > 0
        if new.is_snapshot or old.is_snapshot:
            return ahead > (0 if new.is_snapshot else SNAPSHOT_WINDOW)
        return ahead > (0 if from_two_partitions(old, new) else self.skew)

    def insert(self, index: int, new: Event) -> Slot:
        slots = self.slots
        time = min(new.time, slots[index].time) if new.is_snapshot and index < len(slots) else new.time
        slots.insert(index, Slot([], time, time))
        first = index
        while first > 0 and slots[first - 1].events[0].is_snapshot and slots[first - 1].time > time:
            first -= 1
        for slot in slots[first : index + 1]:
            slot.time, slot.clock = time, max(time, slots[first - 1].clock) if first > 0 else time
        return slots[index]


@dataclass
class Row:
    """What decides whether a delete or a truncate is about the key's present row."""

    is_live: bool = False
    shard: str | None = None
    # The time at which another row was moved onto the key, and pushed off one whose delete is still to come.
    displaced_at: int | None = None
    # The first row that came to the key at the latest stamp, and whether it met another.
    newcomer: tuple[Event, bool] | None = None
    # The delete that took the displaced row, if that was the event before.
    departure: Event | None = None

    def takes(self, event: Event) -> bool:
        departure, self.departure = self.departure, None
        if event.op == "upsert":
            if event.kind in BRINGING_A_ROW:
                self.displaced_at = event.time if self.meets_a_row(event) else None
            self.is_live, self.shard = True, event.shard
            return True
        if event.op == "delete":
            is_replay = departure is not None and departure.stamp == event.stamp and event.position is not None
            if event.kind in LEAVING_A_SHARED_KEY and (is_replay or self.displaced_at == event.time):
                self.displaced_at, self.departure = None, event
                return False
        elif event.shard not in (None, self.shard):
            return False
        self.is_live, self.displaced_at = False, None
        return True

    def meets_a_row(self, event: Event) -> bool:
        """A replay meets what its original met."""
        if self.newcomer is None or self.newcomer[0].stamp != event.stamp:
            self.newcomer = event, self.is_live
        return self.newcomer[1] if self.newcomer[0].content == event.content else self.is_live

"""The rules of docs/reference/rules.md as window functions over each key's events.

The result has the source's columns as the events have them, `start`, `end` and `deleted`. The session must be in UTC.
"""

from pyspark import cloudpickle
from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DoubleType, FloatType, MapType, StructType

import order
from rules import Rules

# So that the executors need no copy of the file.
cloudpickle.register_pickle_by_value(order)  # type: ignore[no-untyped-call]


def fold(events: DataFrame, rules: Rules, latest: int | None) -> DataFrame:
    """`latest` is the time of the latest event."""
    rows = versions(states(in_order(with_truncates(events, rules), rules), rules), rules)
    return cut_by_month(rows, instant(F.lit(latest), rules)) if rules.rollover == "monthly" else rows


def names(numbers: list[int]) -> list[str]:
    return [f"c{number}" for number in numbers]


def instant(time: Column, rules: Rules) -> Column:
    exact = F.timestamp_micros(time.cast("long"))
    return F.from_utc_timestamp(exact, rules.timezone).cast("date") if rules.grain == "day" else exact


def comparable(value: Column, kind: DataType, nested: bool = False) -> Column:
    """A value that Spark orders and compares as ziplake does the given one."""
    if isinstance(kind, MapType):
        entry = StructType().add("key", kind.keyType).add("value", kind.valueType)
        return comparable(F.map_entries(value), ArrayType(entry))
    if isinstance(kind, ArrayType):
        element = kind.elementType
        return F.transform(value, lambda each: comparable(each, element, nested=True))
    if isinstance(kind, StructType):
        fields = (comparable(value[field.name], field.dataType, nested=True).alias(field.name) for field in kind)
        return F.when(value.isNotNull(), F.struct(*fields))
    if nested and isinstance(kind, FloatType | DoubleType):
        # Within a nested value the two zeros differ, which only their texts show to Spark.
        return F.when(value.isNotNull(), F.struct(value.alias("number"), value.cast("string").alias("text")))
    return value


def with_truncates(events: DataFrame, rules: Rules) -> DataFrame:
    """Gives every key its own copy of each truncate."""
    key, is_truncate = names(rules.key), F.col("op") == "truncate"
    keyed, truncates = events.where(~is_truncate), events.where(is_truncate).drop(*names(rules.columns))
    if truncates.isEmpty():
        return keyed
    return keyed.unionByName(keyed.select(*key).distinct().crossJoin(F.broadcast(truncates)), allowMissingColumns=True)


def in_order(events: DataFrame, rules: Rules) -> DataFrame:
    """Adds each event's `rank` among those of its key, and its `instant`, which never steps back."""
    op = F.col("op")
    values = [comparable(F.col(name), events.schema[name].dataType) for name in names(rules.columns)]
    as_plain_rows: list[Column | str] = [
        *(["time"] if rules.order == "time" else []),
        "position",
        "arrival",
        # Two files of one commit by another engine can share an arrival.
        op != "truncate",
        "time",
        op != "upsert",
        *values,
    ]
    by_key = Window.partitionBy(*names(rules.key))
    ranked = events.withColumn("rank", F.row_number().over(by_key.orderBy(*as_plain_rows)))
    if not events.where(F.col("kind").isNotNull()).isEmpty():
        content = F.dense_rank().over(by_key.orderBy(op, F.when(op == "truncate", F.col("shard")), *values))
        ranked = in_log_order(ranked.withColumn("content", content), rules)
    so_far = by_key.orderBy("rank").rowsBetween(Window.unboundedPreceding, 0)
    return ranked.withColumn("instant", F.max(instant(F.col("time"), rules)).over(so_far))


def in_log_order(events: DataFrame, rules: Rules) -> DataFrame:
    """Gives the events the `rank` and `time` that order.py finds, and leaves out those that take no effect."""
    key, by_time, skew = names(rules.key), rules.order == "time", rules.skew

    def steps(rows: list[Row]) -> list[tuple[int, int]]:
        return order.steps([event(row) for row in rows], by_time, skew)

    def event(row: Row) -> order.Event:
        fields = row.asDict()
        fields["position"] = None if row.position is None else int(row.position)
        return order.Event(**fields)

    stamps = F.collect_list(F.struct(*order.Event.__annotations__))
    arranged = F.udf(steps, "array<struct<rank: int, time: long>>", useArrow=False)(stamps)
    places = (
        events.groupBy(*key).agg(arranged.alias("steps")).select(*key, F.posexplode("steps").alias("place", "step"))
    )
    placed = events.drop("time", "content").join(places.select(*key, "place", "step.*"), [*key, "rank"])
    return placed.withColumn("rank", F.col("place"))


def states(events: DataFrame, rules: Rules) -> DataFrame:
    """The key's last `state` of each instant, null if it has no row, and whether it is flagged as `deleted`."""
    key, upsert = names(rules.key), F.col("op") == "upsert"
    ranked = Window.partitionBy(*key).orderBy("rank")
    so_far = ranked.rowsBetween(Window.unboundedPreceding, 0)

    def live(number: int) -> Column:
        name = f"c{number}"
        if number in rules.key:
            return F.col(name)
        left_out = F.exists("unchanged", lambda entry: (entry == number) | ((entry < 0) & (entry > -number)))
        # In a struct, so that a null which an event sets differs from a value that it leaves out.
        value = F.struct(F.when(upsert, F.col(name)).alias("value"))
        setting = F.when(~(upsert & F.coalesce(left_out, F.lit(False))), value)
        return F.last(setting, ignorenulls=True).over(so_far)["value"].alias(name)

    if rules.on_delete == "ignore":
        events = events.where(upsert)
    events = events.withColumn("state", F.when(upsert, F.struct(*map(live, rules.columns))))
    if rules.on_delete == "flag":
        events = events.withColumn("state", F.last("state", ignorenulls=True).over(so_far))
    is_last = ~F.lead("instant").over(ranked).eqNullSafe(F.col("instant"))
    marked = events.select(*key, "rank", "instant", "state", (~upsert).alias("deleted"), is_last.alias("is_last"))
    return marked.where("is_last")


def versions(states: DataFrame, rules: Rules) -> DataFrame:
    """Joins neighbouring states that agree in all that is tracked."""
    ranked, state = Window.partitionBy(*names(rules.key)).orderBy("rank"), F.col("state")
    kinds = states.select("state.*").schema
    tracked = names([number for number in rules.columns if number not in rules.key + rules.untracked])
    content = F.struct("deleted", *(comparable(state[name], kinds[name].dataType).alias(name) for name in tracked))
    states = states.withColumn("content", F.when(state.isNotNull(), content))
    states = states.withColumn("opens", ~F.lag("content").over(ranked).eqNullSafe(F.col("content")))

    if rules.untracked:
        # Such a version holds the values of its last state.
        start = F.max(F.when(F.col("opens"), F.col("instant"))).over(ranked.rowsBetween(Window.unboundedPreceding, 0))
        states = states.withColumns({"instant": start, "closes": F.lead("opens", default=True).over(ranked)})
    open_end = F.lit("9999-12-31").cast(states.schema["instant"].dataType)
    ends = states.where("closes" if rules.untracked else "opens").withColumn("end", F.lead("instant").over(ranked))
    return ends.where(state.isNotNull()).select(
        "state.*", F.col("instant").alias("start"), F.coalesce("end", open_end).alias("end"), "deleted"
    )


def cut_by_month(versions: DataFrame, latest: Column) -> DataFrame:
    """Cuts at each first of the month, up to that of `latest`."""
    start, end, month, kind = F.col("start"), F.col("end"), F.col("month"), versions.schema["start"].dataType
    first, last = F.trunc(start, "month"), F.trunc(F.greatest(start, F.least(end, latest)), "month")
    pieces = versions.withColumn("month", F.explode(F.sequence(first, last, F.expr("INTERVAL 1 MONTH"))))
    cut = F.when(month < last, F.add_months(month, 1).cast(kind)).otherwise(end)
    return pieces.withColumns({"start": F.greatest(start, month.cast(kind)), "end": cut}).where(start < end)

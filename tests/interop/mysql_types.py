"""MySQL's column types with their awkward values, and how to ask the server what each should be stored as."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC
from uuid import UUID

CHARSETS = [
    *("utf8mb4", "utf8mb3", "ascii", "utf16", "utf16le", "ucs2", "utf32", "latin1", "latin2", "latin7"),
    *("cp1250", "cp1251", "cp1256", "cp1257", "koi8r", "gbk", "cp932", "euckr"),
]
TEXT = "CAST({} AS CHAR)"


@dataclass
class Column:
    type: str
    values: list[str]
    shown: str = "{}"
    read: Callable = lambda value: value
    is_text_date: bool = False


def quoted(*values):
    return [f"'{value}'" for value in values]


def without_zero(value):
    """The client gives a zero date as text."""
    return None if isinstance(value, str) else value


def instant(value):
    return without_zero(value) and value.replace(tzinfo=UTC)


def integers():
    for name, bits in [("tinyint", 8), ("smallint", 16), ("mediumint", 24), ("int", 32), ("bigint", 64)]:
        yield Column(name, quoted(-(2 ** (bits - 1)), -1, 2 ** (bits - 1) - 1))
        yield Column(f"{name} unsigned", quoted(0, 2**bits - 1))
    for bits in (1, 9, 32, 64):
        yield Column(f"bit({bits})", ["0", "1", str(2**bits - 1)], read=int.from_bytes)


def times():
    for digits in range(7):
        part = ".987654"[: digits + 1].rstrip(".")
        tiny = "." + "1".rjust(digits, "0") if digits else ""
        spans = ["-838:59:59", f"-00:00:00{tiny}", f"-01:02:03{part}", "00:00:00", f"837:59:59{part}"]
        yield Column(f"time({digits})", quoted(*spans), TEXT)
        moments = ["0000-00-00 00:00:00", f"0001-01-01 00:00:00{tiny}", f"9999-12-31 23:59:59{part}"]
        yield Column(f"datetime({digits})", quoted(*moments), read=without_zero)
        moments = ["0000-00-00 00:00:00", f"1970-01-01 00:00:01{tiny}", f"2038-01-19 03:14:07{part}"]
        yield Column(f"timestamp({digits})", quoted(*moments), read=instant)


def columns_of(server):
    many = ", ".join(f"'v{number}'" for number in range(300))
    all_64 = ", ".join(f"'m{number}'" for number in range(64))
    documents = [
        *quoted(
            '{"long name": [1, -70000, 18446744073709551615, null, true, {}], "é": "\\\\u0001\\\\n\\\\"/😀", "a": []}'
        ),
        *quoted("[1.0, -0.0, 0.1, 1e14, 1e15, 1e20, 1.5e-7, 1e-15, 1e-16, 1234567890123456.5, 12345678901234567e3]"),
        "JSON_ARRAY(1.50, -0.000000000001, DATE '2025-03-01', TIME '-01:02:03.5', TIMESTAMP '2025-03-01 08:00:00')",
        "JSON_OBJECT('large', JSON_ARRAY(REPEAT('x', 70000), 70000), 'n', 1)",
        *quoted("null"),
    ]
    own = [
        # The server keeps the groups of some versions and variants in another order.
        Column("uuid", quoted(*(f"00112233-4455-{version}677-8899-aabbccddee00" for version in "14567")), read=UUID),
        Column("uuid", quoted(*(f"00112233-4455-1677-{variant}899-aabbccddeeff" for variant in "0ce")), read=UUID),
        Column("binary(16)", ["x'00112233445516778899aabbccddee00'"]),
        Column(
            "year(2)", quoted("0000", "00", "69", "70", "1901", "2155"), "YEAR({})", lambda year: year * (year > 1900)
        ),
        Column("inet6", quoted("2001:db8::"), "INET6_ATON(CAST({} AS CHAR))"),
        Column("inet4", quoted("192.0.2.0"), "INET6_ATON(CAST({} AS CHAR))"),
        Column("text COLLATE utf8mb4_uca1400_ai_ci UNIQUE", ["UUID()"]),
    ]
    if not server.is_mariadb:
        own = [
            Column("json", ["JSON_ARRAY(CAST(REPEAT('x', 200) AS BINARY), b'101')"]),
            Column("vector(2)", ["STRING_TO_VECTOR('[1, 2]')"], "CAST({} AS BINARY)"),
        ]
    return [
        # These two come first, since the servers differ in which lists of the binlog count them.
        Column("year", ["0", "1901", "2155"]),
        Column("geometry", ["ST_GeomFromText('LINESTRING(0 0, 1 1)', 3857)", "POINT(1, 2)"]),
        *integers(),
        Column("decimal(12,2)", ["0", "-0.01", "9999999999.99", "-1000000000.10"]),
        Column("decimal(9,9)", ["0", "-0.000000001", "0.999999999"]),
        Column("decimal(38,0)", quoted("9" * 38, "-" + "9" * 38, "1")),
        Column("decimal(65,30)", quoted("9" * 35 + "." + "9" * 30, "-0." + "0" * 29 + "1", "0"), TEXT),
        Column("decimal(40,0) zerofill", ["0", "120"], "CAST({} + 0 AS CHAR)"),
        Column("float", ["3.14", "16777215", "-3.4e38", "1e-38"], "CAST({} AS DOUBLE)"),
        Column("double", ["0.1", "1.7976931348623157e308", "-5e-324"]),
        Column("date", quoted("0000-00-00", "0001-01-01", "1582-10-10", "9999-12-31"), read=without_zero),
        Column("date", quoted("0000-00-00", "1980-00-00", "2025-02-31"), TEXT, is_text_date=True),
        Column("datetime(2)", quoted("0000-00-00 01:02:03.04", "2025-02-31"), TEXT, is_text_date=True),
        *times(),
        Column("char(5) CHARSET latin1", quoted("", " é€ ")),
        Column("char(255)", ["REPEAT('😀', 255)", "'a  '"]),
        Column("char(3) CHARSET utf16", quoted("a ", "用户")),
        Column("varchar(10)", quoted("", "a  ", "\\0\ufeff")),
        Column("varchar(300) CHARSET gbk", ["REPEAT('用', 300)"]),
        Column("tinytext", quoted("t")),
        Column("longtext", ["REPEAT('long', 50000)"]),
        Column("binary(4)", ["x''", "x'ff00'", "x'00202020'"]),
        Column("varbinary(4)", ["x''", "x'ff00'"]),
        Column("mediumblob", ["x'c328'"]),
        Column("enum('é', 'a,b') CHARSET latin1", quoted("é", "a,b", "no such label")),
        Column("enum('用', 'b') CHARSET utf16", quoted("用", "b")),
        Column(f"enum({many})", quoted("v0", "v299")),
        Column("set('é', 'b', 'c')", quoted("", "c,é")),
        Column("set('', 'b')", ["1", "2", "3"]),
        Column(f"set({all_64})", quoted("m63,m0")),
        Column("json", documents),
        *own,
    ]

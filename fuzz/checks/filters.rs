//! Conditions of `--where`: each row is true, false or unknown, and just one of those, however that is asked.

use std::sync::LazyLock;

use arrow::array::RecordBatch;
use ziplake_formats::{parse_type, parse_values};

const TIMES: [&str; 3] = ["0001-01-01 00:00:00", "2018-11-04 01:00:00", "9999-12-30 23:59:59.999999"];

/// Three rows of extremes, and one of nulls.
static ROWS: LazyLock<RecordBatch> = LazyLock::new(|| {
    let columns = [
        ("n", "int", ["-2147483648", "0", "7"]),
        ("big", "bigint", ["-9223372036854775808", "1", "9223372036854775807"]),
        ("price", "decimal(38,20)", ["-0.00000000000000000001", "1.25", "999999999999999999"]),
        ("score", "double", ["-0.0", "0.1", "NaN"]),
        ("ratio", "float", ["-inf", "0.1", "3e38"]),
        ("name", "string", ["", "a%b", "Äb\n"]),
        ("ok", "boolean", ["true", "false", "true"]),
        ("day", "date", ["0001-01-01", "2018-11-04", "9999-12-31"]),
        ("at", "timestamptz", TIMES),
        ("local", "timestamp", TIMES),
        ("clock", "time", ["00:00", "12:00", "23:59:59.999999"]),
        ("raw", "binary", ["", "00", "ff61"]),
        ("u", "uuid", ["00000000-0000-0000-0000-0000000000ff"; 3]),
        ("address", "struct<zip: int>", ["{}", r#"{"zip":1}"#, r#"{"zip":2}"#]),
        ("tags", "list<int>", ["[]", "[1]", "[null]"]),
    ];
    let columns = columns.map(|(name, kind, [a, b, c])| {
        (name, parse_values(&[Some(a), Some(b), Some(c), None], &parse_type(kind).unwrap(), ZONE).unwrap())
    });
    RecordBatch::try_from_iter(columns).unwrap()
});

/// One that has skipped midnights.
const ZONE: chrono_tz::Tz = chrono_tz::America::Sao_Paulo;

fn matching(sql: &str) -> Option<Vec<bool>> {
    let filter = ziplake_sql::parse_condition(sql, ROWS.schema_ref(), ZONE).ok()?;
    Some(filter.matches(&ROWS.project(&filter.columns()).unwrap()).ok()?.values().iter().collect())
}

pub fn check(data: &[u8]) {
    // Two readings of the clock differ, as do two random values.
    let is_steady = |sql: &&str| {
        !["now", "current_", "today", "random", "uuid("].iter().any(|word| sql.to_lowercase().contains(word))
    };
    let Ok(sql) = str::from_utf8(data) else { return };
    let Some(yes) = matching(sql).filter(|_| is_steady(&sql)) else { return };
    // A line break ends any comment. The brackets may be one level too many.
    let asked = [format!("NOT ({sql}\n)"), format!("({sql}\n) IS NULL"), format!("({sql}\n) IS FALSE")];
    let [Some(no), Some(unknown), Some(is_false)] = asked.map(|sql| matching(&sql)) else { return };
    assert_eq!(no, is_false);
    for row in 0..ROWS.num_rows() {
        assert_eq!(u8::from(yes[row]) + u8::from(no[row]) + u8::from(unknown[row]), 1, "row {row}");
    }
}

//! The conditions of `--where`, row by row.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Int32Type, TimeUnit};
use itertools::Itertools;

use ziplake_sql::parse_condition;

const ZONE: chrono_tz::Tz = chrono_tz::America::New_York;

fn read(text: &str, field: &Field) -> Result<ArrayRef, String> {
    let zoned = DataType::Timestamp(TimeUnit::Microsecond, Some(ZONE.name().into()));
    let target = if matches!(field.data_type(), DataType::Timestamp(_, Some(_))) { &zoned } else { field.data_type() };
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let value = cast_with_options(&StringArray::from(vec![text]), target, &strict).map_err(|e| e.to_string())?;
    Ok(arrow::compute::cast(&value, field.data_type()).unwrap())
}

/// Five rows, of which the last is all null.
fn rows() -> RecordBatch {
    let column = |data_type: DataType, texts: [&str; 4]| {
        let field = Field::new("", data_type.clone(), true);
        let values = texts.iter().map(|text| read(text, &field).unwrap());
        let values = values.chain([new_null_array(&data_type, 1)]).collect_vec();
        arrow::compute::concat(&values.iter().map(AsRef::as_ref).collect_vec()).unwrap()
    };
    let times = ["2025-03-08 23:59:59", "2025-03-09 00:00:00", "2025-11-02 12:00:00", "9999-12-31 00:00:00"];
    let zip: ArrayRef = Arc::new(Int32Array::from(vec![Some(10), Some(20), Some(30), Some(40), None]));
    let known = Some(vec![true, true, true, true, false].into());
    let address = StructArray::new(vec![Field::new("zip", DataType::Int32, true)].into(), vec![zip], known);
    let tags = [Some(vec![]), None, Some(vec![Some(1)]), Some(vec![None]), None];
    RecordBatch::try_from_iter([
        ("n", column(DataType::Int32, ["-2", "0", "1", "2"])),
        ("big", column(DataType::Int64, ["-9223372036854775808", "0", "9007199254740993", "9223372036854775807"])),
        ("price", column(DataType::Decimal128(9, 2), ["-0.01", "0", "1.25", "2"])),
        ("score", column(DataType::Float64, ["-0.0", "0.1", "inf", "NaN"])),
        ("ratio", column(DataType::Float32, ["0.0", "0.1", "inf", "NaN"])),
        ("User", column(DataType::Utf8, ["", "a%b", "ab\n", "Äb"])),
        ("ok", column(DataType::Boolean, ["true", "false", "true", "false"])),
        ("day", column(DataType::Date32, ["2025-03-08", "2025-03-09", "2025-11-02", "9999-12-31"])),
        ("at", column(DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())), times)),
        ("local", column(DataType::Timestamp(TimeUnit::Microsecond, None), times)),
        ("raw", column(DataType::LargeBinary, ["", "\0", "a", "b"])),
        ("address", Arc::new(address)),
        ("tags", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(tags))),
    ])
    .unwrap()
}

/// The numbers of the rows that match, as digits.
fn matching(sql: &str) -> ziplake_engine::Result<String> {
    let rows = rows();
    let filter = parse_condition(sql, &rows.schema(), ZONE)?;
    Ok(filter.matches(&rows.project(&filter.columns())?)?.values().set_indices().join(""))
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let wrong = cases.iter().map(|(sql, expected)| (sql, expected, matching(sql).map_err(|error| error.to_string())));
    let wrong = wrong.filter(|(_, expected, found)| found.as_deref() != Ok(expected)).collect_vec();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn unknown_is_neither_true_nor_false() {
    check(&[
        ("n <> 1", "013"),
        ("NOT (n = 1 OR ok)", "13"),
        ("n = NULL OR NOT n = NULL", ""),
        ("n IN (1, NULL)", "2"),
        ("n NOT IN (1, NULL)", ""),
        ("n NOT IN (0, 1) OR n NOT IN (2, 3)", "0123"),
        ("NOT (n IN (0, 1) AND n IN (2, 3))", "0123"),
        ("NOT (n = 0 OR n = 1) OR 1 = 0 OR NOT (n = 2 OR n = 3)", "0123"),
        ("((n = 0 OR n = 1) AND n IN (2, 3)) IS NULL", "4"),
        ("n IN (1, 2) AND n NOT IN (2, NULL)", ""),
        ("n NOT BETWEEN 0 AND NULL", "0"),
        ("n IS DISTINCT FROM 1", "0134"),
        ("n IS NOT DISTINCT FROM price", "134"),
        ("ok IS DISTINCT FROM TRUE AND n > 0", "3"),
        ("n <=> NULL OR price IS UNKNOWN", "4"),
        ("(n > 0) IS NOT TRUE", "014"),
        ("(n > 0 AND ok) IS UNKNOWN", "4"),
        ("ok IS NOT FALSE", "024"),
        ("NOT ok", "13"),
        ("ok = (n > 0)", "12"),
        ("n > 0 OR TRUE", "01234"),
        ("NULL IS NULL AND 1 < 2 AND 'a' <> 'b'", "01234"),
        ("NULL", ""),
    ]);
}

#[test]
fn literals_are_never_rounded() {
    check(&[
        ("n > 1.5", "3"),
        ("-1.5 >= n", "0"),
        ("n = 0.5", ""),
        ("n <> 0.5", "0123"),
        ("n = 10e-1 OR n = '2'", "23"),
        ("n < 3000000000 AND n > -1e999", "0123"),
        ("big = 9007199254740992", ""),
        ("big >= 9223372036854775808", ""),
        ("big > -9223372036854775809", "0123"),
        ("big = -9223372036854775808", "0"),
        ("price > -0.000000000000000000000000000000000000000000001", "123"),
        ("price <= 1.249", "01"),
        ("price = 1.2500", "2"),
        ("price < 1e60", "0123"),
        ("raw IN (X'00', X'61')", "12"),
    ]);
}

#[test]
fn nan_equals_itself_and_sorts_last() {
    check(&[
        ("score = 'NaN'", "3"),
        ("score > 1e999", "23"),
        ("score = 0", "0"),
        ("ratio = 0.1 AND score = 0.1", "1"),
        ("ratio = 1e300", ""),
        ("score = ratio", "023"),
        ("score - score = 'NaN'", "23"),
    ]);
}

#[test]
fn arithmetic_is_exact_but_for_floats_and_quotients() {
    check(&[
        ("big + 1 > big", "0123"),
        ("big * big > 0", "023"),
        ("price * 4 = n + 4", "2"),
        ("n / 2 = 0.5", "2"),
        ("n % 2 = 0", "013"),
        ("1 / n IS NULL AND 1 % n IS NULL", "14"),
        ("-n = 2", "0"),
        ("n = 0.1 * 30 - 2", "2"),
        ("n + NULL IS NULL", "01234"),
        ("big > price", "23"),
    ]);
    assert!(matches!(matching("big * big * big > 0"), Err(ziplake_engine::Error::Invalid(_))));
}

#[test]
fn times_are_in_the_tables_zone() {
    check(&[
        ("at >= DATE '2025-03-09'", "123"),
        ("at = TIMESTAMP '2025-03-09T05:00:00Z'", "1"),
        ("day = TIMESTAMP '2025-03-09T05:00:00Z'", "1"),
        ("day >= '2025-03-09 00:00:01'", "23"),
        ("day = '2025-11-02 12:00:00'", ""),
        ("day = local", "13"),
        ("day < at", "02"),
        ("at = TIMESTAMP '2025-03-10' - INTERVAL '23 hours' AND at = '2025-03-08' + INTERVAL '1 day'", "1"),
        ("at = DATE '2025-03-09' + INTERVAL '1' MONTH - INTERVAL '1' MONTH", "1"),
        ("local < '2025-03-09 02:30:00'", "01"),
        ("local = TIMESTAMP '2025-11-02T18:00:00Z' - INTERVAL '1' HOUR", "2"),
        ("at > now() + INTERVAL '7 days' AND day > current_date AND local > current_timestamp", "3"),
    ]);
}

#[test]
fn patterns_names_and_fields() {
    check(&[
        ("user LIKE 'a%'", "12"),
        ("\"User\" NOT LIKE 'a%b'", "023"),
        ("USER LIKE 'a\\%b'", "1"),
        ("user LIKE 'a!%_' ESCAPE '!'", "1"),
        ("user LIKE 'ab_'", "2"),
        ("user LIKE ''", "0"),
        ("user ILIKE 'äB'", "3"),
        ("Address.ZIP = 10", "0"),
        ("address IS NULL AND address.zip IS NULL", "4"),
        ("tags IS NOT NULL", "023"),
        ("`user` = N'Äb' OR \"USER\" LIKE 'a\\%b' ESCAPE ''", "3"),
        ("lower(user) = 'äb' OR length(user) = 0", "03"),
    ]);
}

#[test]
fn long_conditions_are_answered_and_deep_ones_refused() {
    assert_eq!(matching(&(1..=10_000).map(|n| format!("n = {n}")).join(" OR ")).unwrap(), "23");
    assert_eq!(matching(&format!("n NOT IN ({})", (1..=10_000).join(","))).unwrap(), "01");
    let chain = format!("n{}", "+1".repeat(500_000));
    let deep = ["(".repeat(100_000), format!("{}ok", "NOT ".repeat(200)), "-(".repeat(100_000), format!("{chain} > 0")];
    for sql in deep {
        assert!(matching(&sql).unwrap_err().to_string().contains("nested"), "{sql:.20}");
    }
    assert!(matching(&format!("{chain} > ")).is_err() && matching(&format!("f({chain})")).is_err());
    assert!(matching(&chain.repeat(2)).unwrap_err().to_string().contains("longer"));
    assert_eq!(matching(&format!("{}ok{}", "NOT (".repeat(30), ")".repeat(30))).unwrap(), "02");
    assert_eq!(matching(&format!("n{} = 61", "+1".repeat(60))).unwrap(), "2");
}

#[test]
fn a_long_literal_is_not_copied_for_each_row() {
    let rows = RecordBatch::try_from_iter([("n", new_null_array(&DataType::Int32, 10_000))]).unwrap();
    let sql = format!("'{0}' > 'a' AND '{0}' LIKE '%x'", "x".repeat(500_000));
    assert_eq!(parse_condition(&sql, &rows.schema(), ZONE).unwrap().matches(&rows).unwrap().true_count(), 10_000);
}

#[test]
fn a_refusal_says_why() {
    for (sql, why) in [
        ("", "an expression"),
        ("n = 1; n = 2", "or the end"),
        ("Monthly Fee > 3", "double quotes"),
        ("user = gold", "single quotes"),
        ("user = 1", "User (string) cannot be compared with 1: text goes in single quotes"),
        ("day > 2025-03-01", "single quotes"),
        ("n = 'many'", "many"),
        ("at > '2025-03-09 02:30:00'", "America/New_York"),
        ("tags = 1", "List"),
        ("n", "neither true nor false"),
        ("n.x = 1", "n"),
        ("n LIKE '1%'", "LIKE"),
        ("lowre(user) = 'a'", "lower"),
        ("n IN (SELECT 1)", "subquery"),
    ] {
        let refusal = matching(sql).unwrap_err().to_string();
        assert!(refusal.contains(why), "{sql}: {refusal}");
    }
}

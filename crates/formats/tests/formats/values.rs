use std::sync::Arc;

use arrow::array::*;
use chrono_tz::America::New_York;
use chrono_tz::UTC;
use ziplake_formats::*;

use crate::harness::*;

#[test]
fn local_times_take_the_earlier_and_refuse_the_skipped() {
    let utc = |text| parse_time(text, UTC).unwrap();
    assert_eq!(utc("2025-01-01"), AT);
    assert_eq!(parse_time("2025-01-01T01:00:00.5+01:00", New_York), Ok(AT + 500_000));
    assert_eq!(parse_time("2025-11-02 01:30:00", New_York), Ok(utc("2025-11-02 05:30")));
    assert!(parse_time("03/02/2025", UTC).unwrap_err().ends_with("is ambiguous; write the year first"));
    assert_mentions(parse_time("2025-03-09 02:30:00", New_York).unwrap_err(), &["does not exist"]);
    for text in ["", "yesterday", "2025-02-30", "2025-01-01 24:00", "2025-01-01 10:00 EST", "03/04/2025", "2025-01-0é"]
    {
        assert!(parse_time(text, UTC).is_err(), "{text}");
    }
    assert_eq!(parse_date("2025-01-31").unwrap().to_string(), "2025-01-31");
    assert_eq!(parse_date("2025-01-31 00:00:00"), None);
}

#[test]
fn types_are_read_in_many_spellings() {
    let text = r#"id LONG, "unit price" Numeric(12, 2), s varchar(20), t timestamp(3) with time zone,
        n struct<a: int, b array<map<string, uuid>>>"#;
    assert_eq!(
        describe(&parse_columns(text).unwrap()),
        "id bigint, unit price decimal(12,2), s string, t timestamptz, n struct<a: int, b: list<map<string, uuid>>>"
    );
    for (text, cause) in
        [("id", "name and a type"), ("a int, A int", "twice"), ("a decimal(39)", "38"), ("a in", "unknown")]
    {
        assert_mentions(parse_columns(text).unwrap_err(), &[cause]);
    }
}

#[test]
fn typed_text_is_exact_or_an_error() {
    let parse =
        |kind, text| parse_values(&[Some(text), None], &parse_type(kind).unwrap(), New_York).map(|array| show(&array));
    let good = [
        ("int", "-42", "-42"),
        ("bigint", "1e3", "1000"),
        ("decimal(5,2)", "1.5", "1.50"),
        ("float", "3.140000104904175", "3.14"),
        ("double", "0.10000000000000001", "0.1"),
        ("binary", "0x00FF", "00ff"),
        ("timestamptz", "2025-01-01", "2025-01-01T05:00:00Z"),
        ("string", "", ""),
    ];
    for (kind, text, shown) in good {
        assert_eq!(parse(kind, text).unwrap(), [shown, "~"]);
    }
    for (kind, text) in
        [("int", "2147483648"), ("int", "1.5"), ("decimal(5,2)", "1.005"), ("date", "2025-01-01 10:00"), ("uuid", "x")]
    {
        assert_mentions(parse(kind, text).unwrap_err(), &[text, kind]);
    }
}

#[test]
fn arrays_convert_without_loss() {
    let to = |kind, array: ArrayRef| {
        convert(&array, &parse_type(kind).unwrap(), New_York).map(|array| show(&array).concat())
    };
    assert_eq!(to("timestamptz", Arc::new(Date32Array::from(vec![20089]))).unwrap(), "2025-01-01T05:00:00Z");
    assert_eq!(to("decimal(4,2)", Arc::new(Float32Array::from(vec![0.1]))).unwrap(), "0.10");
    assert_eq!(to("bigint", Arc::new(Float64Array::from(vec![2f64.powi(60)]))).unwrap(), "1152921504606846976");
    assert_eq!(to("string", Arc::new(Int64Array::from(vec![Some(7), None]))).unwrap(), "7~");
    assert_mentions(to("int", Arc::new(Float64Array::from(vec![1.0, 2.5]))).unwrap_err(), &["2.5"]);
    assert_mentions(to("double", Arc::new(Int64Array::from(vec![(1 << 53) + 1]))).unwrap_err(), &["9007199254740993"]);
    assert_mentions(to("int", Arc::new(StringArray::from(vec!["00501"]))).unwrap_err(), &["leading zeros"]);
}

#[test]
fn a_float_with_two_shortest_texts_reads_from_either() {
    let read = |text| parse_values(&[Some(text)], &parse_type("float").unwrap(), chrono_tz::UTC);
    assert_eq!([read("2025032.2").unwrap(), read("2025032.3").unwrap()], [0; 2].map(|_| read("2025032.25").unwrap()));
    assert!(read("2025032.24").is_err() && read("16777217").is_err());
}

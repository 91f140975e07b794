//! Times, and the other values and types that people type: each reads back from its own text, and RFC 3339 as in
//! `chrono`. Also the canonical text that a value is hashed as, and patterns of names.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::Field;
use arrow::util::display::array_value_to_string;
use chrono::{DateTime, Datelike, Timelike};
use chrono_tz::{America, Australia, Pacific, Tz};
use ziplake_formats::{
    HashKey, hash_keys, matches_pattern, parse_columns, parse_date, parse_time, parse_type, parse_values, type_name,
};

/// These have skipped a midnight, half an hour and a whole day.
const ZONES: [Tz; 4] = [Tz::UTC, America::Sao_Paulo, Australia::Lord_Howe, Pacific::Apia];

static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let columns = "a date, b time, c timestamp, d timestamptz, e int, f bigint, g float, h double, i decimal(38,9)";
    parse_columns(columns).unwrap()
});

pub fn check(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else { return };
    ZONES.into_iter().for_each(|zone| time(text, zone));
    if let Some(date) = parse_date(text) {
        assert_eq!(date.to_string(), text.trim());
    }
    for field in FIELDS.iter() {
        let Ok(value) = parse_values(&[Some(text)], field, ZONES[1]) else { continue };
        let shown = array_value_to_string(&value, 0).unwrap();
        // A lookup reads such a key with `str::parse` instead.
        if field.data_type().is_integer() && text.parse::<i64>().is_ok_and(|number| number.to_string() == text) {
            assert_eq!(shown, text);
        }
        let again = parse_values(&[Some(&shown)], field, ZONES[1]).unwrap();
        assert_eq!(array_value_to_string(&again, 0).unwrap(), shown);
    }
    if let Ok(field) = parse_type(text) {
        assert_eq!(parse_type(&type_name(field.data_type())), Ok(field));
    }
    canonical(text);
    if let Some((pattern, name)) = text.split_once(' ') {
        assert_eq!(matches_pattern(pattern, name), matches_slowly(pattern, name));
    }
}

/// Neither a zero at the end of a fraction nor a space in JSON changes a hash.
fn canonical(text: &str) {
    let hash = |text: &str| {
        let column: ArrayRef = Arc::new(StringArray::from(vec![text]));
        hash_keys(&HashKey::new(b"key"), &[column]).unwrap()
    };
    let own = hash(text);
    let is_digits = |part: &str| (1..10).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    if !text.starts_with('0') && text.split_once('.').is_some_and(|(whole, part)| is_digits(whole) && is_digits(part)) {
        assert_eq!(hash(&format!("{text}0")), own);
    }
    let is_shallow = text.starts_with(['{', '[']) && text.matches(['{', '[']).count() < 10;
    if is_shallow && serde_json::from_str::<serde_json::Value>(text).is_ok() {
        assert_eq!(hash(&format!("{} {}", &text[..1], &text[1..])), own);
    }
}

fn matches_slowly(pattern: &str, name: &str) -> bool {
    // The lengths of the name's prefixes that match the pattern so far, rising.
    let mut ends = vec![0];
    for byte in pattern.bytes() {
        ends = match (byte, ends.first()) {
            (b'*', Some(&first)) => (first..=name.len()).collect(),
            _ => ends.iter().filter(|&&end| name.as_bytes().get(end) == Some(&byte)).map(|end| end + 1).collect(),
        };
    }
    ends.contains(&name.len())
}

fn time(text: &str, zone: Tz) {
    let ours = parse_time(text, zone);
    // We take no leap second, and no minus sign but ASCII's.
    let theirs = DateTime::parse_from_rfc3339(text).ok().filter(|time| time.nanosecond() < 1_000_000_000);
    if let Some(theirs) = theirs.filter(|_| text.is_ascii() && text.len() <= "2025-01-01T00:00:00.123456789Z".len()) {
        assert_eq!(ours, Ok(theirs.timestamp_micros()));
    }
    let Ok(micros) = ours else { return };
    let time = DateTime::from_timestamp_micros(micros).unwrap();
    if (0..=9999).contains(&time.year()) {
        assert_eq!(parse_time(&time.to_rfc3339(), zone), Ok(micros));
    }
}

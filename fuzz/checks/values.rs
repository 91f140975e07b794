//! Times, and the other values and types that people type: each reads back from its own text, and RFC 3339 as in
//! `chrono`.

use std::sync::LazyLock;

use arrow::datatypes::Field;
use arrow::util::display::array_value_to_string;
use chrono::{DateTime, Datelike, Timelike};
use chrono_tz::{America, Australia, Pacific, Tz};
use ziplake_formats::{parse_columns, parse_date, parse_time, parse_type, parse_values, type_name};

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
        let again = parse_values(&[Some(&shown)], field, ZONES[1]).unwrap();
        assert_eq!(array_value_to_string(&again, 0).unwrap(), shown);
    }
    if let Ok(field) = parse_type(text) {
        assert_eq!(parse_type(&type_name(field.data_type())), Ok(field));
    }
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

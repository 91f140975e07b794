//! Dates and timestamps, counted from 1970. None for a year before 1 or after 9999, which not every engine can show.
//!
//! The infinities stay the ends of their integer's range, which an ingest knows them by.

use std::ops::Range;

use chrono::NaiveDate;

use crate::postgres::lsn::EPOCH_MICROS;

const DAY: i64 = 86_400_000_000;
/// The years 1 to 9999.
const DAYS: Range<i64> = -719_162..2_932_897;

pub(super) fn date_of_binary(days: i32) -> Option<i32> {
    match days {
        i32::MIN | i32::MAX => Some(days),
        _ => Some(i64::from(days) + EPOCH_MICROS / DAY).filter(|days| DAYS.contains(days)).map(|days| days as i32),
    }
}

pub(super) fn timestamp_of_binary(micros: i64) -> Option<i64> {
    match micros {
        i64::MIN | i64::MAX => Some(micros),
        _ => micros.checked_add(EPOCH_MICROS).filter(|micros| DAYS.contains(&micros.div_euclid(DAY))),
    }
}

/// `2025-03-01`
pub(super) fn date_of_text(text: &[u8]) -> Option<i32> {
    match text {
        b"infinity" => Some(i32::MAX),
        b"-infinity" => Some(i32::MIN),
        [year @ .., b'-', m1, m2, b'-', d1, d2] if year.len() == 4 => {
            let date = NaiveDate::from_ymd_opt(number(year)?.cast_signed(), number(&[*m1, *m2])?, number(&[*d1, *d2])?);
            date.map(|date| date.to_epoch_days())
        }
        _ => None,
    }
}

/// `2025-03-01 08:00:00.5`, and for an instant `+00` after that, as the session is in UTC.
pub(super) fn timestamp_of_text(text: &[u8]) -> Option<i64> {
    let (date, clock) = match text {
        b"infinity" => return Some(i64::MAX),
        b"-infinity" => return Some(i64::MIN),
        _ => text.strip_suffix(b"+00").unwrap_or(text).split_at_checked(10)?,
    };
    let [b' ', h1, h2, b':', m1, m2, b':', s1, s2, rest @ ..] = clock else { return None };
    let micros = match rest {
        [] => 0,
        [b'.', digits @ ..] if digits.len() <= 6 => number(digits)? * 10_u32.pow(6 - digits.len() as u32),
        _ => return None,
    };
    let seconds = (number(&[*h1, *h2])? * 60 + number(&[*m1, *m2])?) * 60 + number(&[*s1, *s2])?;
    Some(i64::from(date_of_text(date)?) * DAY + i64::from(seconds) * 1_000_000 + i64::from(micros))
}

/// Of up to six digits.
fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, &digit| Some(sum * 10 + char::from(digit).to_digit(10)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_agree_on_the_ends_of_the_range() {
        let (first, last) = (DAYS.start * DAY, DAYS.end * DAY - 1);
        assert_eq!(timestamp_of_text(b"0001-01-01 00:00:00+00"), Some(first));
        assert_eq!(timestamp_of_text(b"9999-12-31 23:59:59.999999"), Some(last));
        assert_eq!(timestamp_of_text(b"1970-01-01 00:00:01.5"), Some(1_500_000));
        let of_binary = |micros: i64| timestamp_of_binary(micros - EPOCH_MICROS);
        assert_eq!([first - 1, first, last, last + 1].map(of_binary), [None, Some(first), Some(last), None]);
        assert_eq!(date_of_binary(0), date_of_text(b"2000-01-01"));
        for text in ["0001-12-31 23:59:59+00 BC", "10000-01-01 00:00:00", "2025-02-30 00:00:00"] {
            assert_eq!(timestamp_of_text(text.as_bytes()), None, "{text}");
        }
        assert_eq!(date_of_text(b"0044-03-15 BC"), None);
    }
}

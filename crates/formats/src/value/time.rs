//! Dates and times, as machines and people spell them.

use std::ops::Range;
use std::str::FromStr;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeZone, Timelike};
use chrono_tz::Tz;
use ziplake_wording::option_with;

use crate::error::excerpt;

pub(crate) const DAY: i64 = 86_400_000_000;
/// The timestamps that every engine can show: the years 1 to 9999.
pub(crate) const DISPLAYABLE: Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// A date, with the time and the offset in seconds if they were written.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub date: NaiveDate,
    pub time: Option<NaiveTime>,
    pub offset: Option<i32>,
    /// The century was assumed, so that the text may as well be a code or a version number.
    pub short_year: bool,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Unread {
    NotADate,
    /// Day and month could be swapped.
    Ambiguous {
        short_year: bool,
    },
}

/// The zone of this name, in any letter case.
pub fn zone_named(name: &str) -> Option<Tz> {
    chrono_tz::TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(name.trim()))
}

/// Parses a time from the command line or a URL to microseconds since 1970.
///
/// Without an offset it is in `zone`: the earlier of a repeated local time, and an error for one that is skipped.
pub fn parse_time(text: &str, zone: Tz) -> Result<i64, String> {
    let explain = |unread: Unread| match unread {
        // No option gives the order of a time that is not in an input.
        Unread::Ambiguous { .. } => format!("the date \"{}\" is ambiguous; write the year first", excerpt(text)),
        Unread::NotADate => unread.explain(text),
    };
    Moment::parse(text, None).map_err(explain)?.instant(zone)
}

/// The date, if `text` is nothing but one in ISO form.
pub fn parse_date(text: &str) -> Option<NaiveDate> {
    iso_date(text.trim()).and_then(|(date, rest)| rest.is_empty().then_some(date))
}

impl Unread {
    pub fn explain(&self, text: &str) -> String {
        let text = excerpt(text);
        match self {
            Unread::NotADate => {
                format!("\"{text}\" is not a time; write it as 2025-03-01, 2025-03-01 08:00:00 or RFC 3339")
            }
            Unread::Ambiguous { .. } => format!(
                "the date \"{text}\" is ambiguous, as its day could be its month; write the year first, or pass \
                 {dmy} or mdy",
                dmy = option_with("date-order", "dmy")
            ),
        }
    }
}

impl Moment {
    pub fn parse(text: &str, order: Option<DateOrder>) -> Result<Moment, Unread> {
        let text = text.trim();
        let (date, short_year, clock_text) = match iso_date(text) {
            Some((date, rest)) => (date, false, rest.strip_prefix([' ', 'T', 't']).unwrap_or(rest)),
            None if text.len() > 64 => return Err(Unread::NotADate),
            None => return Moment::parse_spelled(text, order),
        };
        Moment::on(date, short_year, clock_text).ok_or(Unread::NotADate)
    }

    fn on(date: NaiveDate, short_year: bool, clock_text: &str) -> Option<Moment> {
        // Debezium's ISO strings end in Z, even a date.
        if matches!(clock_text, "" | "Z") {
            return Some(Moment { date, time: None, offset: None, short_year });
        }
        let (time, rest) = clock(clock_text)?;
        let offset = if rest.is_empty() { None } else { Some(offset(rest)?) };
        Some(Moment { date, time: Some(time), offset, short_year })
    }

    fn parse_spelled(text: &str, order: Option<DateOrder>) -> Result<Moment, Unread> {
        let clock_start =
            text.find(':').map(|colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let (date_text, mut clock_text) = text.split_at(clock_start.unwrap_or(text.len()));
        let date_text =
            date_text.strip_suffix('T').filter(|rest| rest.ends_with(char::is_numeric)).unwrap_or(date_text);
        let mut parts: Vec<&str> = date_text.split([' ', ',', '/', '-', '.', '年', '月', '日']).collect();
        parts.retain(|part| !part.is_empty() && name_index(&WEEKDAYS, part).is_none());
        // Postgres and C put the year after the time: Sun Apr 26 16:23:59 2020.
        if let (2, Some((before, year))) = (parts.len(), clock_text.rsplit_once(' ')) {
            parts.push(year);
            clock_text = before;
        }
        let [a, b, c] = parts[..] else { return Err(Unread::NotADate) };
        let (month_name, short_year) = (|part| name_index(&MONTHS, part), a.len() != 4 && c.len() == 2);
        let read = |year: &str, month: Option<u32>, day: &str| {
            let year = match (year.len(), number(year)?) {
                (4, year) => year,
                (2, year) => year + if year < 69 { 2000 } else { 1900 },
                _ => return None,
            };
            let day = ["st", "nd", "rd", "th"].iter().find_map(|suffix| day.strip_suffix(suffix)).unwrap_or(day);
            let day = number(day).filter(|_| day.len() <= 2)?;
            Moment::on(NaiveDate::from_ymd_opt(year as i32, month?, day)?, short_year, clock_text)
        };
        let month = |part: &str| number(part).filter(|_| part.len() <= 2);
        let moment = if month_name(a).is_some() {
            read(c, month_name(a), b)
        } else if a.len() == 4 && number(a).is_some() {
            read(a, month_name(b).or(month(b)), c)
        } else if month_name(b).is_some() {
            read(c, month_name(b), a)
        } else if date_text.trim_end().contains(' ') && !date_text.contains('.') || !text.starts_with(a) {
            None
        } else {
            match (read(c, month(b), a), read(c, month(a), b), order) {
                (dmy, _, Some(DateOrder::Dmy)) => dmy,
                (_, mdy, Some(DateOrder::Mdy)) => mdy,
                // No country writes the month first with dots.
                (dmy, _, None) if date_text.contains('.') => dmy,
                (Some(dmy), Some(mdy), None) if dmy.date != mdy.date => return Err(Unread::Ambiguous { short_year }),
                (dmy, mdy, None) => dmy.or(mdy),
            }
        };
        moment.ok_or(Unread::NotADate)
    }

    fn local(&self) -> NaiveDateTime {
        self.date.and_time(self.time.unwrap_or(NaiveTime::MIN))
    }

    /// Whether microseconds hold it.
    pub fn is_exact(&self) -> bool {
        self.time.is_none_or(|time| time.nanosecond() % 1000 == 0)
    }

    /// Microseconds since 1970, taking a missing offset as zero.
    pub fn micros(&self) -> i64 {
        self.local().and_utc().timestamp_micros() - i64::from(self.offset.unwrap_or(0)) * 1_000_000
    }

    pub fn instant(&self, zone: Tz) -> Result<i64, String> {
        let instant = match (self.offset, self.time) {
            (Some(_), _) => Some(self.micros()),
            (None, Some(_)) => localize(self.micros(), zone),
            (None, None) => start_of_day(self.date.to_epoch_days(), zone),
        };
        instant.ok_or_else(|| format!("{} does not exist in {zone}, whose clocks skip it; add an offset", self.local()))
    }
}

/// The first instant at which clocks in `zone` show `local`.
pub(crate) fn localize(local: i64, zone: Tz) -> Option<i64> {
    if zone == Tz::UTC {
        return Some(local);
    }
    let local = DateTime::from_timestamp_micros(local)?.naive_utc();
    Some(zone.from_local_datetime(&local).earliest()?.timestamp_micros())
}

/// Midnight, or an hour later in the zones that skip midnight for summer time.
pub(crate) fn start_of_day(days: i32, zone: Tz) -> Option<i64> {
    let midnight = i64::from(days).checked_mul(DAY)?;
    localize(midnight, zone).or_else(|| localize(midnight.checked_add(DAY / 24)?, zone))
}

/// What clocks in `zone` show at `instant`, unless they showed the same before.
pub(crate) fn wall_clock(instant: i64, zone: Tz) -> Option<i64> {
    let local = DateTime::from_timestamp_micros(instant)?.with_timezone(&zone).naive_local();
    Some(local.and_utc().timestamp_micros()).filter(|&local| localize(local, zone) == Some(instant))
}

pub(crate) fn is_displayable(micros: i64) -> bool {
    DISPLAYABLE.contains(&micros)
}

/// ISO text with as many groups of three fraction digits as it takes.
pub(crate) fn timestamp_text(nanos: i128, zoned: bool) -> String {
    let seconds = i64::try_from(nanos.div_euclid(1_000_000_000)).ok();
    match seconds.and_then(|seconds| DateTime::from_timestamp(seconds, nanos.rem_euclid(1_000_000_000) as u32)) {
        Some(time) => format!("{}{}", time.format("%Y-%m-%dT%H:%M:%S%.f"), if zoned { "Z" } else { "" }),
        None if nanos < 0 => "-infinity".into(),
        None => "infinity".into(),
    }
}

/// Also for MySQL's TIME, which may be negative or pass 24 hours.
pub(crate) fn clock_text(nanos: i128) -> String {
    let (seconds, fraction) = (nanos.abs() / 1_000_000_000, nanos.abs() % 1_000_000_000);
    let fraction = format!(".{fraction:09}");
    let fraction = fraction.trim_end_matches("000").trim_end_matches('.');
    let sign = if nanos < 0 { "-" } else { "" };
    format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// Microseconds since midnight.
pub(crate) fn parse_clock(text: &str) -> Option<i64> {
    let (time, _) =
        clock(text.trim()).filter(|(time, rest)| matches!(*rest, "" | "Z") && time.nanosecond() % 1000 == 0)?;
    Some(i64::from(time.num_seconds_from_midnight()) * 1_000_000 + i64::from(time.nanosecond() / 1000))
}

/// `20250301` or `20250301080000`, as Hive partitions and mainframes write them.
pub(crate) fn compact(text: &str) -> Option<Moment> {
    let part = |from, to| number(text.get(from..to)?);
    let date = NaiveDate::from_ymd_opt(part(0, 4)? as i32, part(4, 6)?, part(6, 8)?)?;
    let time = match text.len() {
        8 => None,
        14 => Some(NaiveTime::from_hms_opt(part(8, 10)?, part(10, 12)?, part(12, 14)?)?),
        _ => return None,
    };
    (date.year() >= 1000).then_some(Moment { date, time, offset: None, short_year: false })
}

fn number(digits: &str) -> Option<u32> {
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}

fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Counted from 1, for a name or at least its first three letters.
fn name_index(names: &[&str], word: &str) -> Option<u32> {
    let matches = |name: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    (word.len() >= 3).then(|| names.iter().position(matches))?.map(|index| index as u32 + 1)
}

fn iso_date(text: &str) -> Option<(NaiveDate, &str)> {
    let [_, _, _, _, b'-', _, _, b'-', _, _, ..] = text.as_bytes() else { return None };
    let part = |from, to| number(text.get(from..to)?);
    Some((NaiveDate::from_ymd_opt(part(0, 4)? as i32, part(5, 7)?, part(8, 10)?)?, text.get(10..)?))
}

fn clock(text: &str) -> Option<(NaiveTime, &str)> {
    fn two_digits(text: &str) -> Option<(u32, &str)> {
        let (digits, rest) = leading_digits(text.strip_prefix(':')?);
        Some((number(digits).filter(|_| digits.len() == 2)?, rest))
    }
    let (hour, rest) = leading_digits(text.trim_start());
    let mut hour = number(hour).filter(|_| hour.len() <= 2)?;
    let (minute, rest) = two_digits(rest)?;
    let (second, mut rest, mut nanos) = two_digits(rest).map_or((None, rest, 0), |(s, rest)| (Some(s), rest, 0));
    if let Some((digits, after)) = second.and(rest.strip_prefix(['.', ','])).map(leading_digits) {
        nanos = number(digits)? * 10u32.pow(9u32.checked_sub(digits.len() as u32)?);
        rest = after;
    }
    rest = rest.trim_start();
    let half = rest.get(..2).and_then(|word| ["am", "pm"].iter().position(|half| half.eq_ignore_ascii_case(word)));
    if let Some(half) = half {
        hour = (hour <= 12).then_some(hour % 12 + 12 * half as u32)?;
        rest = rest[2..].trim_start();
    }
    Some((NaiveTime::from_hms_nano_opt(hour, minute, second.unwrap_or(0), nanos)?, rest))
}

fn offset(text: &str) -> Option<i32> {
    let text = ["UTC", "GMT", "Z", "z"].iter().find_map(|name| text.strip_prefix(name)).unwrap_or(text);
    if text.is_empty() {
        return Some(0);
    }
    let (digits, rest) = leading_digits(text.strip_prefix(['+', '-'])?);
    let (hours, minutes) = match (digits.len(), rest.strip_prefix(':')) {
        (1 | 2, Some(minutes)) if minutes.len() == 2 => (digits, minutes),
        (1 | 2, _) if rest.is_empty() => (digits, "0"),
        (4, _) if rest.is_empty() => digits.split_at(2),
        _ => return None,
    };
    let minutes = number(hours).filter(|&hours| hours < 24)? * 60 + number(minutes).filter(|&minutes| minutes < 60)?;
    Some(minutes as i32 * if text.starts_with('-') { -60 } else { 60 })
}

/// Whether 03/04/2025 is the third of April or the fourth of March.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

impl FromStr for DateOrder {
    type Err = String;

    fn from_str(text: &str) -> Result<DateOrder, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "dmy" => Ok(DateOrder::Dmy),
            "mdy" => Ok(DateOrder::Mdy),
            _ => Err(format!("unknown date order \"{text}\"; use dmy or mdy")),
        }
    }
}
